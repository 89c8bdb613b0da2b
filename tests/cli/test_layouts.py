"""Detecting columns, and joining to a key."""

import pytest

# In each, one of the four pairs of a positive and a negative is in the wrong order.
ALONE = {
    "asvspoof 2019": "E_1 A11 spoof -8.7 / E_2 - bonafide 3.1 / E_3 A07 spoof 4 / E_4 - bonafide 5",
    "speaker trials": "S1 E1 6.9 target / S2 E1 1 nontarget / S1 E2 2 nontarget / S2 E2 1.7 target",
    "kaldi": "2.5 target / -1.0 nontarget / 0.5 nontarget / 0.1 target",
    "kaldi with a header": "score target / 2.5 true / -1.0 false / 0.5 false / 0.1 true",
    "float labels": "1.0,0.9 / 0.0,0.1 / 0.0,0.6 / 1.0,0.5",
    "savetxt": "1.000e+00 9.0e-01 / 0.000e+00 1.0e-01 / 0.000e+00 6.0e-01 / 1.000e+00 5.0e-01",
    "signs": "+1 9 / -1 2 / -1 6 / +1 5",
    "trailing commas": "label,score / 1,.9, / 0,.1, / 0,.6, / 1,.5,",
    "speakers are not ids": "S1 .9 target / S1 .1 nontarget / S2 .6 nontarget / S2 .5 target",
    "integer ids": "11 yes .9 / 12 no .1 / 13 no .6 / 14 yes .5",
    "score beside a decision": "y_true,y_pred,y_prob / 1,1,.9 / 0,0,.1 / 0,1,.6 / 1,0,.5",
}
SCORES = "E_4 5.0 / E_1 -5.8 / E_3 4.0 / E_2 2.2"
KEY = "LA_1 E_1 - A11 spoof / LA_2 E_2 - - bonafide / LA_1 E_3 - A07 spoof / LA_2 E_4 - - bonafide"
JOINED = {
    "asvspoof 2019": (SCORES, KEY),
    "four columns": (ALONE["asvspoof 2019"], KEY),
    "asvspoof 5": (
        "filename\tcm-score / " + SCORES.replace(" ", "\t").replace("\t/\t", " / "),
        "filename\tcm-label / E_1\tspoof / E_2\tbonafide / E_3\tspoof / E_4\tbonafide",
    ),
    "a flag beside the label": (
        SCORES,
        "E_1 0 spoof / E_2 0 bonafide / E_3 1 spoof / E_4 1 bonafide",
    ),
    "voxceleb": (
        "0.1 b/1.wav a/1.wav / 0.7 a/1.wav b/1.wav / 0.4 b/1.wav c/1.wav / 0.5 c/1.wav a/1.wav",
        "1 a/1.wav b/1.wav / 0 b/1.wav a/1.wav / 0 c/1.wav a/1.wav / 1 b/1.wav c/1.wav",
    ),
    "two ids in another order": (
        "E_1 S1 6.9 / E_1 S2 1.5 / E_2 S1 2.0 / E_2 S2 1.7",
        "S1 E_1 target / S1 E_2 nontarget / S2 E_1 nontarget / S2 E_2 target",
    ),
    "ids are text": ("007 .9 / 7 .1 / 07 .6 / 7.0 .5", "7 no / 7.0 yes / 07 no / 007 yes"),
    "integer ids and scores": ("1 90 / 2 1 / 3 60 / 4 50", "4 yes / 3 no / 2 no / 1 yes"),
    "an attack above a run of bona fide": (
        SCORES,
        "L1 E_1 A07 spoof / L1 E_3 A08 spoof / L1 E_2 bonafide bonafide / L1 E_4 bonafide bonafide",
    ),
    "small integer ids": ("0,.9 / 1,.1 / 2,.6 / 3,.5", "3,1 / 2,0 / 1,0 / 0,1"),
    "pandas indexes": (
        ",name,score / 0,a,.9 / 1,b,.1 / 2,c,.6 / 3,d,.5",
        ",clip,label / 0,d,1 / 1,c,0 / 2,b,0 / 3,a,1",
    ),
    "accents": ("e\u0301 .9 / b .1 / c .6 / d .5", "\u00e9 yes / b no / c no / d yes"),
}


def assert_three_quarters(command, *arguments):
    report = command.json("evaluate", *arguments)
    assert (report["rows"], report["metrics"]["roc_auc_score"]["value"]) == (4, 0.75)
    return report


@pytest.mark.parametrize("scores", ALONE.values(), ids=ALONE)
def test_one_file(command, scores):
    assert_three_quarters(command, command.write("s", scores))


@pytest.mark.parametrize(("scores", "key"), JOINED.values(), ids=JOINED)
def test_with_a_key(command, scores, key):
    assert_three_quarters(command, command.write("s", scores), "--key", command.write("k", key))


def test_one_file_per_class_has_the_score_last(command):
    command.write("p", "a 0.1 0.957 / b 0.1 0.3")
    command.write("n", "0.212 / 0.5")
    assert_three_quarters(command, "--positives p --negatives n")


def test_the_report_says_what_was_chosen(command):
    report = assert_three_quarters(
        command, command.write("s", SCORES), "--key", command.write("k", KEY)
    )
    assert report["choices"] == {
        "scores": "column 2 of s",
        "labels": "column 5 of k",
        "ids": "column 1 of s = column 2 of k",
        "positive": "'bonafide'",
        "negative": "'spoof'",
    }


def test_filtered_key_rows_need_no_score(command):
    command.write(
        "k",
        "LA_9 E_1 alaw ita_tx A07 spoof notrim eval / LA_9 E_2 none - bonafide bonafide notrim eval"
        " / LA_9 E_3 ulaw loc_tx A08 spoof notrim eval / LA_9 E_4 gsm - bonafide bonafide notrim"
        " eval / LA_9 E_5 gsm sin_tx A07 spoof notrim progress"
        " / LA_9 E_6 gsm - A09 spoof notrim hidden",
    )
    command.write("s", SCORES + " / E_5 nan")
    for filters in ("8=EVAL", "8!=progress,hidden", "8=eval --filter 7=notrim"):
        assert_three_quarters(command, "s --key k --filter", filters)
    assert "found 'eval', 'hidden', 'progress'" in command.error("evaluate s --key k --filter 8=x")
    report = command.json("evaluate s --key k --filter 8=eval --by 5")
    assert report["group_rows"] == {"A07": 3, "A08": 3}
    assert command.answers("evaluate s --key k --drop-missing")[0] == "--filter 8=eval"


FAULTS = {
    "key row without a score": (
        SCORES,
        KEY + " / LA_1 E_5 - A07 spoof / LA_1 E_6 - A07 spoof",
        "k: 2 rows without a score in s: 'E_5' (line 5), 'E_6' (line 6)",
        2,
    ),
    "score without a key row": (
        SCORES + " / E_9 1",
        KEY,
        "s: 1 row with an id that is not in k",
        1,
    ),
    "repeated score": (
        SCORES + " / E_5 1 / E_5 2",
        KEY + " / LA_1 E_5 - A07 spoof",
        "s: 2 rows with a repeated id: 'E_5' (line 5), 'E_5' (line 6); --aggregate",
        2,
    ),
    "repeated key row": (
        SCORES + " / E_5 1",
        KEY + " / LA_1 E_5 - A07 spoof / LA_1 E_5 - - bonafide",
        "k: 2 rows with a repeated id",
        2,
    ),
    "nan": (SCORES + " / E_5 NaN", KEY + " / LA_1 E_5 - A07 spoof", "NaN score: 'E_5' (line 5)", 1),
    "empty": (SCORES + " / E_5", KEY + " / LA_1 E_5 - A07 spoof", "NaN score: 'E_5' (line 5)", 1),
}


@pytest.mark.parametrize(("scores", "key", "message", "dropped"), FAULTS.values(), ids=FAULTS)
def test_faults_are_refused_or_counted(command, scores, key, message, dropped):
    files = command.write("s", scores), "--key", command.write("k", key)
    assert message in command.error("evaluate", *files)
    assert assert_three_quarters(command, *files, "--drop-missing")["dropped"] == dropped
    assert f"dropped {dropped} row" in command.text("evaluate", *files, "--drop-missing")


def test_a_repeated_id_with_no_key(command):
    command.write("s", ALONE["asvspoof 2019"] + " / E_4 - bonafide 6")
    assert "2 rows with a repeated id" in command.error("evaluate s")
    assert command.json("evaluate s --id none")["rows"] == 5
    assert_three_quarters(command, "s --aggregate max")


@pytest.mark.parametrize(("method", "auc"), [("mean", 1), ("max", 0.75), ("min", 1)])
def test_aggregate(command, method, auc):
    command.write("s", "E_3 -9 / E_4 5 / E_1 -5.8 / E_3 4 / E_2 2.2 / E_2 2.4")
    command.write("k", KEY)
    report = command.json("evaluate s --key k --aggregate", method)
    assert (report["rows"], report["metrics"]["roc_auc_score"]["value"]) == (4, auc)


def test_aggregate_drops_only_the_missing_windows(command):
    command.write("s", "utt,label,score / a,1, / b,0,1 / a,1,3 / a,1,5 / c,0,nan")
    report = command.json("evaluate s --aggregate mean --drop-missing")
    assert (report["rows"], report["dropped"]) == (2, 2)
    assert report["metrics"]["equal_error_rate"]["threshold"] == 4


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (
            "a_score,b_score,label / .1,.2,1 / .3,.4,0",
            "",
            "1 'a_score', 2 'b_score'; choose with --score",
        ),
        ("1 yes .5 / 0 no .1", "", "choose with --label"),
        ("E_1 .5 / E_2 .1", "", "--key"),
        (
            "label,score / cat,.5 / dog,.1",
            "",
            "'cat', 'dog'; say which is positive with --positive",
        ),
        ("label,score / 1,.5 / 0,.1 / 2,.3", "", "--positive"),
        ("label,score / 1,.5 / 0,.1", "--positive cat", "no row has the value 'cat'"),
        ("label,score / 1,.5 / 0,.1", "--score 3", "no column '3' for --score"),
        ("label,score / 1,.5 / ,.1", "", "no label in column 'label': line 3"),
        ("label,score / 1.5,.5 / 0.2,.1 / 2.5,.3", "", "regression"),
        ("label,score,w / 1,.5,1 / 0,.1,-1", "--weight w", "line 3: the weight -1"),
        ("id,label,score / a,1,.5 / a,0,.1", "--aggregate mean", "line 3: column 'label' differs"),
        ("label,score / 1,.5 / 0,1.1", "--metrics log_loss", "line 3: '1.1'"),
        ("label,score / 1,.5 / NAN,.1 / Null,.2", "", "2 rows with no label"),
        ("label,pred / a,a / b,NULL", "--metrics accuracy", "1 row with an empty or NaN"),
        ("y_true,y_pred / 1.5,1 / inf,2", "--metrics mse", "line 3: the label is not finite"),
        ("label|score / 1|.5 / 0|.1", "", "pass --separator"),
        ("label,score / 1,0,9 / 0,0,1 / 1,0,5", "", "a comma in it needs quotes"),
        ("label,score / 1,nan / 0,nan", "--drop-missing", "no rows are left"),
    ],
)
def test_what_cannot_be_decided_names_the_cause(command, content, flags, message):
    assert message in command.error("evaluate", command.write("s", content), flags)


def test_ids_that_never_match_are_shown(command):
    command.write("s", "E_1.flac .5 / E_2.flac .1")
    error = command.error("evaluate s --key", command.write("k", KEY))
    assert "'E_1.flac'" in error
    assert "'E_1'" in error


@pytest.mark.parametrize(("trials", "runs"), [(4, 2), (120, 5)])
def test_runs_appended_to_one_file_are_repeated_ids(command, trials, runs):
    kinds = ("A07 spoof", "- bonafide")
    rows = [f"E_{i} {kinds[i % 2]} {i}.{run}" for run in range(runs) for i in range(trials)]
    command.write("s", " / ".join(rows))
    assert f"{trials * runs} rows with a repeated id" in command.error("evaluate s")
    assert command.json("evaluate s --aggregate mean")["rows"] == trials


def test_a_group_column_may_repeat(command):
    assert_three_quarters(
        command, command.write("s", "g1 yes .9 / g2 no .1 / g3 no .6 / g1 yes .5"), "--by 1"
    )


def test_labels_that_contradict_the_key(command):
    command.write("k", KEY)
    command.write("s", ALONE["asvspoof 2019"])
    assert assert_three_quarters(command, "s --key k")["notes"] == []
    command.write("s", ALONE["asvspoof 2019"].replace("A07 spoof", "- bonafide"))
    assert command.answers("evaluate s --key k") == ["--label 5"]
    assert assert_three_quarters(command, "s --key k --label 5")["notes"] == [
        "s, line 3: the label is 'bonafide', but it is 'spoof' at k, line 3;"
        " the key's labels are used"
    ]


def test_a_comment_that_could_be_a_row(command):
    command.write("s", "id,label,score / # 5,1,.4 / a,1,.9 / b,0,.1 / c,0,.6 / d,1,.5")
    assert "line 2: '# 5,1,.4' could be a comment or a row" in command.error("evaluate s")
    assert_three_quarters(command, "s --comments yes")
    assert command.json("evaluate s --comments no")["rows"] == 5


def test_a_mistyped_first_score_is_not_a_header(command):
    command.write("p", "O.957 / 0.3 / 0.5")
    command.write("n", "0.1 / 0.2")
    assert "p, line 1: 'O.957'" in command.error("evaluate --positives p --negatives n")


def test_placeholders_may_be_mixed(command):
    command.write("s", "label,score,g / 1,1,- / 1,2, / 0,0,A1 / 0,0,A2")
    assert command.json("evaluate s --by g")["group_rows"] == {"A1": 3, "A2": 3}


def test_a_filter_on_one_file_per_class_is_reported(command):
    command.write("p", "x 0.957 / x 0.3 / y 0.0")
    command.write("n", "x 0.212 / x 0.5")
    report = assert_three_quarters(command, "--positives p --negatives n --filter 1=x")
    assert report["choices"]["filter"] == "1=x"
