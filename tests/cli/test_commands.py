"""Metrics, options, comparisons and output."""

import re
import subprocess
import sys
from functools import partial
from unittest import mock

import numpy as np
import pytest
from sklearn import metrics as sk

import xpmetrics as xm

RNG = np.random.default_rng(0)
Y = RNG.integers(0, 2, 200)
A = 1 / (1 + np.exp(1 - 2 * Y - RNG.normal(size=200)))
B = 1 / (1 + np.exp(1 - Y - RNG.normal(size=200)))
WEIGHT = 2 * RNG.random(200)
SITE = RNG.choice(["north", "south"], 200)
IDS = np.array([f"u{i}" for i in range(200)])


def write_columns(command, name, **columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    return command.write(name, "\n".join(",".join(map(str, row)) for row in rows))


@pytest.fixture
def scores(command):
    return write_columns(command, "a.csv", id=IDS, label=Y, score=A, w=WEIGHT, site=SITE)


def exactly(value):
    return pytest.approx(value, rel=1e-12)


def test_calibration_and_correlations(command, scores):
    flags = ["--metrics", "ece,perplexity", "--bins", "4", "--norm", "max"]
    assert command.values("evaluate", scores, *flags, "--binning", "quantile") == {
        "calibration_error": exactly(
            xm.calibration_error(Y, A, n_bins=4, strategy="quantile", norm="max")
        ),
        "perplexity": exactly(np.exp(sk.log_loss(Y, A))),
    }
    assert command.values("evaluate", scores, "--metrics", "pearson,spearman,ccc") == {
        "pearson_corrcoef": exactly(np.corrcoef(Y, A)[0, 1]),
        "spearman_corrcoef": exactly(xm.spearman_corrcoef(Y, A)),
        "concordance_corrcoef": exactly(xm.concordance_corrcoef(Y, A)),
    }


def test_default_metrics(command, scores):
    assert command.values("evaluate", scores) == {
        "roc_auc_score": exactly(sk.roc_auc_score(Y, A)),
        "average_precision_score": exactly(sk.average_precision_score(Y, A)),
        "equal_error_rate": exactly(xm.equal_error_rate(Y, A).value),
    }


def test_scores_probabilities_and_labels_in_one_run(command, scores):
    found = command.values(
        "evaluate", scores, "--weight w --metrics auc,log_loss,f1 --threshold .4"
    )
    assert found == {
        "roc_auc_score": exactly(sk.roc_auc_score(Y, A, sample_weight=WEIGHT)),
        "log_loss": exactly(sk.log_loss(Y, A, sample_weight=WEIGHT)),
        "f1_score": exactly(sk.f1_score(Y, A >= 0.4, sample_weight=WEIGHT)),
    }


def test_every_offered_metric_runs(command, scores):
    from xpmetrics.cli import catalogue

    write_columns(command, "values.csv", y_true=A, y_pred=B)
    needs = {
        "min_dcf": "--p-target .1",
        "actual_dcf": "--p-target .1",
        "tpr_at_fpr": "--max-fpr .1",
        "error_rates": "--threshold .5",
        "apcer_bpcer": "--threshold .5 --attack site",
        "fbeta_score": "--beta 2",
        "top_k_accuracy_score": "--top-k 1",
        "recall_at_precision": "--min-precision .5",
        "fpr_at_tpr": "--min-tpr .5",
    }
    for name in set(catalogue.available()) - {"min_adcf", "min_tdcf"}:
        kind = xm.metric_info(name).prediction
        sources = {"value": "values.csv", "label": f"{scores} --threshold .5"}
        source = (sources | {"cluster": f"{scores} --label label --score site"}).get(kind, scores)
        found = command.values("evaluate", source, "--metrics", name, needs.get(name, ""))
        assert found[name] is not None, name


def test_groups_with_intervals(command, scores):
    report = command.json("evaluate", scores, "--by site --ci --resamples 50 --threshold .5")
    assert list(report["groups"]) == ["north", "south"]
    for site, found in report["groups"].items():
        y, a = Y[site == SITE], A[site == SITE]
        delong = xm.delong(y, a)
        resampled = xm.bootstrap(xm.equal_error_rate, y, a, n_resamples=50, rng=0)
        assert found["roc_auc_score"]["value"] == exactly(sk.roc_auc_score(y, a))
        assert found["roc_auc_score"]["low"] == exactly(delong.low)
        assert found["equal_error_rate"]["high"] == exactly(resampled.high)
        assert found["error_rates"]["value"]["fpr"] == exactly(np.mean(a[y == 0] >= 0.5))


@pytest.mark.parametrize("flag", ["--confidence 0.9", "--resamples 20", "--seed 1"])
def test_interval_flags_without_intervals_get_a_note(command, scores, flag):
    assert "without --ci" in command.json("evaluate", scores, flag)["notes"][0]
    assert not command.json("evaluate", scores, flag, "--ci --metrics auc")["notes"]


def test_polarity_is_hinted_and_never_flipped(command):
    command.write("s", "label,score / 1,1 / 1,2 / 0,3 / 0,4")
    assert command.values("evaluate s")["roc_auc_score"] == 0
    assert "pass --lower-is-positive" in command.text("evaluate s --metrics eer")
    found = command.json("evaluate s --lower-is-positive --threshold 3")["metrics"]
    assert found["roc_auc_score"]["value"] == 1
    assert found["equal_error_rate"]["threshold"] == 2
    assert found["error_rates"]["value"] == {"fpr": 0.5, "fnr": 0}


def test_undefined_and_infinite_are_null(command):
    report = command.json("evaluate", command.write("one", "label,score / 1,1 / 1,2"), "--ci")
    assert report["metrics"]["roc_auc_score"] == {"value": None, "low": None, "high": None}
    assert report["notes"]
    tied = command.json("evaluate", command.write("tied", "label,score / 1,1 / 0,1"))
    assert tied["metrics"]["equal_error_rate"]["threshold"] is None


def test_options_are_shown_with_their_defaults(command, scores):
    text = command.text("evaluate", scores, "--p-target 0.05")
    assert "method=nearest" in text
    assert "p_target=0.05, c_miss=1, c_fa=1" in text
    assert f"{100 * xm.equal_error_rate(Y, A).value:.3f}%" in text


def test_a_threshold_may_be_any_negative_number(command, scores):
    for threshold in ("-1e-3", "-.5", "-inf"):
        found = command.values("evaluate", scores, "--threshold", threshold)
        assert found["error_rates"] == {"fpr": 1, "fnr": 0}


def test_groups_with_one_class_are_named(command):
    command.write("s", "label,score,g / 1,1,a / 0,0,a / 1,2,b")
    assert "1 group with an undefined result: 'b'" in command.json("evaluate s --by g")["notes"]


def test_tables_fit_a_narrow_terminal_with_their_numbers_whole(command, scores, monkeypatch):
    arguments = "evaluate", scores, "--by site --ci --resamples 20 --p-target .01"
    piped = command.text(*arguments)
    assert not re.search(r" $", piped, re.MULTILINE)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    shown = re.sub(r"\x1b\[[0-9;]*m", "", command.text(*arguments))
    assert max(map(len, shown.splitlines())) <= 80
    intervals = re.findall(r"\[.*?\]", piped)
    assert len(intervals) == 12
    assert re.findall(r"\[.*?\]", shown) == intervals
    assert "p_target=0.01, c_miss=1, c_fa=1" in shown


def test_predicted_labels(command):
    true, predicted = RNG.choice(["cat", "dog", "eel"], (2, 60))
    write_columns(command, "s", label=true, predicted_label=np.char.upper(predicted))
    assert command.values("evaluate s --metrics accuracy,f1 --average macro") == {
        "accuracy_score": exactly(sk.accuracy_score(true, predicted)),
        "f1_score": exactly(sk.f1_score(true, predicted, average="macro")),
    }
    found = command.values("evaluate s --metrics recall --positive dog")
    assert found["recall_score"] == exactly(sk.recall_score(true == "dog", predicted == "dog"))
    assert "--average" in command.error("evaluate s --metrics f1")


def test_a_score_column_for_each_class(command):
    true, p = RNG.choice(["cat", "dog", "eel"], 60), RNG.dirichlet([1, 1, 1], 60)
    write_columns(command, "s", label=true, p_eel=p[:, 2], p_cat=p[:, 0], p_dog=p[:, 1])
    found = command.values("evaluate s --score p_eel,p_cat,p_dog")
    assert found["roc_auc_score"] == exactly(sk.roc_auc_score(true, p, multi_class="ovr"))
    assert found["accuracy_score"] == exactly(np.mean(np.unique(true)[p.argmax(1)] == true))


def test_regression(command):
    write_columns(command, "s", price=A, guess=B, site=SITE)
    report = command.json("evaluate s --label price --metrics rmse,r2 --by site")
    north = SITE == "north"
    assert report["metrics"]["r2_score"]["value"] == exactly(sk.r2_score(A, B))
    assert report["groups"]["north"]["r2_score"]["value"] == exactly(
        sk.r2_score(A[north], B[north])
    )


def test_compare_pairs_rows_by_id(command, scores):
    write_columns(command, "b.csv", id=IDS[::-1], label=Y[::-1], score=B[::-1])
    write_columns(command, "bare.csv", id=IDS[::-1], score=B[::-1])
    write_columns(command, "key.csv", id=IDS, label=Y)
    write_columns(command, "both.csv", label=Y, old=A, new=B)
    delong = xm.delong_test(Y, A, B)
    resampled = xm.compare(partial(xm.equal_error_rate), Y, A, B, n_resamples=50, rng=3)
    for files in (
        "a.csv b.csv",
        "a.csv bare.csv --key key.csv",
        "both.csv both.csv --score old --score-b new",
    ):
        found = command.json("compare", files, "--resamples 50 --seed 3")["metrics"]
        assert found["roc_auc_score"]["b"] == exactly(sk.roc_auc_score(Y, B))
        for name, expected in (("roc_auc_score", delong), ("equal_error_rate", resampled)):
            assert [found[name][field] for field in expected._fields] == exactly(list(expected))
    text = command.text("compare a.csv b.csv --by site --resamples 20")
    assert len(re.findall(r"(north|south) +\d+ +ROC AUC", text)) == 2


def test_compare_never_pairs_by_position_unasked(command):
    write_columns(command, "a", label=Y, score=A)
    write_columns(command, "b", label=Y, score=B)
    write_columns(command, "reversed", label=Y[::-1], score=B[::-1])
    assert "--by-position" in command.error("compare a b")
    found = command.values("compare a b --by-position --metrics auc")
    assert found["roc_auc_score"] == exactly(sk.roc_auc_score(Y, A) - sk.roc_auc_score(Y, B))
    assert "the label is" in command.error("compare a reversed --by-position")


def test_compare_needs_the_same_rows_and_labels(command, scores):
    write_columns(command, "fewer", id=IDS[1:], label=Y[1:], score=B[1:])
    write_columns(command, "flipped", id=IDS, label=1 - Y, score=B)
    assert "1 row without a score in fewer" in command.error("compare a.csv fewer")
    report = command.json("compare a.csv fewer --drop-missing --metrics auc")
    assert report["metrics"]["roc_auc_score"]["a"] == exactly(sk.roc_auc_score(Y[1:], A[1:]))
    assert "flipped, line 2: the label is" in command.error("compare a.csv flipped")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--metrics equal_eror_rate", "did you mean 'equal_error_rate'"),
        ("--metrics roc_curve", "from Python"),
        ("--metrics min_dcf", "needs --p-target"),
        ("--metrics min_tdcf", "needs --asv"),
        ("--metrics auc,mse", "is for regression"),
        ("--metrics accuracy", "--threshold"),
        ("--metrics auc,accuracy", "--threshold"),
        ("--metrics auc --p-target .1", "--p-target is not an option"),
        ("--p-target 2", "error: --p-target: "),
        ("--confidence 95", "between 0 and 1"),
        ("--filter site", "COL=VALUE"),
        ("--positives a.csv", "either"),
        ("--plot a.csv", ".png"),
        ("--nonsense", "unrecognized"),
    ],
)
def test_bad_flags(command, scores, flags, message):
    if "--plot" in flags:
        pytest.importorskip("matplotlib")
    assert message in command.error("evaluate", scores, flags)


def test_text_from_a_file_is_never_markup_or_control_codes(command):
    command.write(
        "s", "label,score,g / 1,1,[bold]a[/] / 0,0,[bold]a[/] / 1,1,\x1b[2J / 0,0,:smile:"
    )
    text = command.text("evaluate s --by g")
    assert all(shown in text for shown in ("[bold]a[/]", "\\x1b[2J", ":smile:"))
    assert "\x1b" not in text + command.error("evaluate s --score g")


@pytest.mark.parametrize(
    ("arguments", "start"),
    [
        ("evaluate a.csv --plot out.PNG", b"\x89PNG"),
        ("compare a.csv $\\bad{$.csv --metrics auc --lower-is-positive --plot out.svg", b"<?xml"),
        ("evaluate classes --metrics accuracy --plot out.pdf", b"%PDF"),
    ],
)
def test_plot(command, scores, arguments, start):
    pytest.importorskip("matplotlib")
    write_columns(command, "$\\bad{$.csv", id=IDS, score=B)
    command.write("classes", "label,pred / $\\bad{$,b / b,b / \u732b,b")
    command.text(arguments)
    assert (command.folder / arguments.split()[-1]).read_bytes().startswith(start)


def test_the_plot_names_the_classes_and_the_reported_threshold(command):
    pytest.importorskip("matplotlib")
    command.write("s", "label,score / target,1 / target,3 / target,5 / $a$,0 / $a$,2 / $a$,2.5")
    nearest = command.json("evaluate s")["metrics"]["equal_error_rate"]["threshold"]
    report = command.json("evaluate s --eer-method asvspoof --plot out.svg")
    threshold = report["metrics"]["equal_error_rate"]["threshold"]
    assert threshold != nearest
    picture = (command.folder / "out.svg").read_text()
    for text in ("positive: target", "negative: $a$", f"threshold {threshold:g}"):
        assert f"<!-- {text} -->" in picture


def test_jax_keeps_float64_scores_apart(command):
    pytest.importorskip("jax")
    command.write("s", "label,score / 0,1 / 1,1.000000000000001")
    report = command.json("evaluate s --backend jax")
    assert (report["backend"], report["metrics"]["roc_auc_score"]["value"]) == ("jax", 1)
    assert report["metrics"]["equal_error_rate"]["threshold"] == 1.000000000000001


def test_progress_goes_to_a_terminal(command, scores, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    status, out, err = command.run("evaluate", scores, "--json")
    assert (status, out[0]) == (0, "{")
    assert "Computing" in err


def test_demo_matches_the_closed_forms(base_command):
    text = base_command.text("demo --utterances 100000 --backend numpy")
    for name, true in (("ROC AUC", 0.95837), ("EER", 0.11034)):
        measured, closed_form = map(float, re.search(rf"{name} +(\S+) +(\S+)", text).groups())
        assert closed_form == true
        assert measured == pytest.approx(true, abs=0.004)  # Four standard errors of the EER.
    assert "Backend: numpy" in text


def test_help_has_examples(base_command):
    for name in ("", "evaluate", "compare"):
        assert "examples:" in base_command.text(name, "--help")


def test_the_base_install_runs_the_demo_and_names_the_extra():
    script = (
        "import sys, runpy\n"
        "absent = 'polars rich scipy matplotlib jax cupy'.split()\n"
        "sys.modules.update(dict.fromkeys(absent))\n"
        "from xpmetrics.cli import main\n"
        "assert main(['demo', '--utterances', '1000']) == 0\n"
        "assert main(['demo', '--backend', 'cupy']) == 2\n"
        "sys.argv[1:] = ['evaluate', 'scores.csv']\n"
        "runpy.run_module('xpmetrics', run_name='__main__')\n"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 2, done.stderr
    assert "closed form" in done.stdout
    assert "pip install 'xpmetrics[cli]'" in done.stderr


def test_large_integer_targets_are_not_rounded(command):
    t = 1700000000000000001
    command.write("t.csv", f"label,score / {t},{t + 99} / {t + 99},{t + 99}")
    flags = "--label label --score score --metrics max_error"
    assert command.values("evaluate t.csv", flags) == {"max_error": 99}


def test_the_headings_of_the_tables(command):
    command.write("t.csv", "label,score,codec / 0,1,a / 1,2,a / 0,3,b / 1,4,b")
    lines = [line.split() for line in command.text("evaluate t.csv --by codec").splitlines()]
    assert ["Metric", "Value"] in [line[:2] for line in lines]
    assert ["Group", "Rows"] in [line[:2] for line in lines]


@pytest.mark.parametrize(("flags", "asked"), [("", "numpy"), ("--ci", "auto")])
def test_a_gpu_is_sought_only_for_work_that_outlasts_its_start(command, monkeypatch, flags, asked):
    select = mock.Mock(return_value=np)
    monkeypatch.setattr(xm, "select_backend", select)
    monkeypatch.setattr("xpmetrics.cli.backend._WORTH_A_GPU", 50)
    command.write("s", "label score / 0 1 / 1 2 / 0 3 / 1 4 / 0 0 / 1 5")
    command.json(f"evaluate s {flags}")
    select.assert_called_once_with(asked)


def test_a_maximum_has_no_interval_and_the_other_metrics_keep_theirs(command):
    command.write(
        "values.csv", "label,prediction" + "".join(f" / {x / 7},{x / 6}" for x in range(30))
    )
    report = command.json("evaluate values.csv --metrics max_error,mae --ci")
    assert "low" not in report["metrics"]["max_error"]
    assert report["metrics"]["mean_absolute_error"]["low"] > 0
    assert "max_error is a maximum" in str(report["notes"])
