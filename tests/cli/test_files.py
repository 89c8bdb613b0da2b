"""A file as people save it gives the clean file's result, or a message that names the cause."""

import gzip
import io
import json
import sys

import numpy as np
import pytest

CLEAN = (
    "id,label,score\nE_1,bonafide,1.5\nE_2,spoof,-2.25\nE_3,spoof,0.5\n"
    "E_4,bonafide,1200.25\nE_5,bonafide,0.125\n"
)
IDS = ["E_1", "E_2", "E_3", "E_4", "E_5"]
LABELS = [1, 0, 0, 1, 1]
SCORES = [1.5, -2.25, 0.5, 1200.25, 0.125]
BODY = CLEAN.partition("\n")[2]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
QUOTED = "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines())


def assert_clean_result(command, *arguments):
    report = command.json("evaluate", *arguments, "--metrics auc,eer,cllr")
    scores, labels = np.array(SCORES), np.array(LABELS)
    cllr = (
        np.logaddexp(0, -scores[labels == 1]).mean() + np.logaddexp(0, scores[labels == 0]).mean()
    )
    assert report["rows"] == 5
    assert report["metrics"]["roc_auc_score"]["value"] == pytest.approx(5 / 6, rel=1e-12)
    assert report["metrics"]["equal_error_rate"]["threshold"] in SCORES
    assert report["metrics"]["cllr"]["value"] == pytest.approx(cllr / np.log(4), rel=1e-6)


SAME_RESULT = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " "),
    "runs of spaces": CLEAN.replace(",", "   \t ").replace("\n", "  \n  "),
    "spaces around values": CLEAN.replace(",", " , "),
    "decimal commas": EUROPEAN,
    "decimal commas between spaces": EUROPEAN.replace(";", " "),
    "decimal commas with no header": EUROPEAN.replace(";", " ").partition("\n")[2],
    "decimal commas in quotes": QUOTED.replace(".", ","),
    "thousands points": EUROPEAN.replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"'),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "quotes": QUOTED,
    "quotes after spaces": QUOTED.replace(",", ", "),
    "separator in quotes": CLEAN.replace("E_3", '"E,3"'),
    "line break in quotes": CLEAN.replace("E_3", '"E\n3"'),
    "quote inside an id": CLEAN.replace("E_3", 'E"3').replace("E_5", 'E"5'),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.replace("E_", "É_").encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Results, second run\n\n" + CLEAN,
    "title as wide as the table": "Results of run\n" + CLEAN.replace(",", " "),
    "padded title": "Results,,\n,,\n" + CLEAN,
    "comments": "# epoch 5\n#lr=0.1\n" + CLEAN + "# done\n",
    "comments with no header": "# epoch 5\n#lr=0.1\n" + BODY,
    "header in a comment": "# " + CLEAN,
    "excel separator line": "sep=|\n" + CLEAN.replace(",", "|"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n") + "  \n,,\n",
    "no header": BODY,
    "upper case": CLEAN.upper(),
    "mixed case": CLEAN.replace("bonafide", "BonaFide", 1),
    "unknown names": "clip,verdict,out\n" + BODY,
    "empty last column": CLEAN.replace("\n", ",\n"),
    "id that starts with a hash": BODY.replace("E_", "#"),
    "pandas index": ",label,score\n" + BODY.replace("E_", ""),
    "r row names": '"label" "score"\n' + BODY.replace("E_", "").replace(",", " "),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "json lines": "# run 2\n"
    + "".join(
        json.dumps({"id": name, "label": bool(label), "score": score}) + "\n\n"
        for name, label, score in zip(IDS, LABELS, SCORES, strict=True)
    ),
}


@pytest.mark.parametrize("content", SAME_RESULT.values(), ids=SAME_RESULT)
def test_saved_another_way(command, content):
    data = content if isinstance(content, bytes) else content.encode()
    assert_clean_result(command, command.write("scores[1].csv", data))


def test_parquet(command):
    import polars as pl

    frame = pl.DataFrame({"id": IDS, "label": LABELS, "score": SCORES, "embedding": [[1]] * 5})
    frame.cast({"label": pl.Boolean, "score": pl.Float32}).write_parquet("s.parquet")
    assert_clean_result(command, "s.parquet")


def test_numpy_files(command):
    np.save("plain.npy", np.column_stack([LABELS, SCORES]))
    np.save("records.npy", np.rec.fromarrays([LABELS, SCORES], "i1,>f8", names="label,score"))
    np.savez("named.npz", y_true=LABELS, y_score=SCORES, ids=np.array(IDS, "S"), epoch=3)
    for name in ("plain.npy", "records.npy", "named.npz"):
        assert_clean_result(command, name)


def test_standard_input(command, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode()))))
    assert_clean_result(command, "-")


def test_one_column_of_decimal_commas(command):
    command.write("p", "1,5 / 1200,25 / 0,125")
    command.write("n", "-2,25 / 0,5")
    assert "--decimal comma" in command.error("evaluate --positives p --negatives n")
    assert_clean_result(command, "--positives p --negatives n --decimal comma")
    command.write("evident", "0,05 / 0,75")
    assert command.json("evaluate --positives evident --negatives evident")["rows"] == 4


def test_large_integers_stay_distinct(command):
    command.write("s", f"label,score / 0,{2**60} / 1,{2**60 + 1}")
    assert command.values("evaluate s")["roc_auc_score"] == 1


LONG = "label,score\n" + "1,0.5\n0,0.25\n" * 300
BAD = {
    "empty": ("", "no rows"),
    "no bytes": (b"", "no rows"),
    "header alone": ("label,score", "no rows"),
    "word for a score": (CLEAN.replace("0.5", "abc"), "line 4: 'abc' in column 'score' is not a"),
    "line count with gaps": (
        "# a\n\n" + CLEAN.replace("0.5", "x").replace("\n", "\n\n"),
        "line 9:",
    ),
    "word far down": (LONG + "1,oops", "line 602: 'oops'"),
    "word in the first row": (BODY.replace("1.5", "abc"), "line 1: 'abc' does not fit"),
    "long row": (LONG + "1,0,93", "line 602: 3 fields where the table has 2"),
    "short row": (CLEAN.replace("E_3,", ""), "line 4: 2 fields where the table has 3"),
    "short first row": (BODY.replace("E_1,", ""), "line 1: 2 fields"),
    "short row before an unused column": ("label score n / 1 .5 7 / 0 8 / 0 .1 9", "line 3: 2 f"),
    "repeated header": (CLEAN + CLEAN.replace("E_", "F_"), "line 7: 'score'"),
    "open quote": ('label,score,note / 1,1,"a / 0,0,b / 1,2,c', "line 2: a quote opens"),
    "totals row": (CLEAN + "Total,,1200.125", "'Total' (line 7)"),
    "thousands or decimals": ("label;score / 1;1,234 / 0;2,345", "--decimal comma or"),
    "both decimal marks": ("label;score / 1;0,5 / 0;0.25", "line 2: '0,5'"),
    "pandas column numbers": ("0,1 / 1,.5 / 0,.1 / 1,.7 / 0,.2", "--header yes"),
    "broken json": ('{"label": 1, "score": 2} / {"label": 0,', "line 2: expected one whole JSON"),
    "nul": (CLEAN.replace("E_3", "E\0"), "line 4: a NUL"),
    "binary": (bytes(range(256)), "not text"),
    "utf-16 with no mark": (CLEAN.encode("utf-16-le"), "pass --encoding utf-16-le"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-9], "cut short"),
    "cut parquet": (b"PAR1 and no more", "Parquet data is damaged"),
    "cut npy": (b"\x93NUMPY\x01", "NumPy"),
    "long line": (b"label,score\n" + b"1" * (2**20 + 1), "line 2: the line is longer"),
    "many columns": ("a," * 10_001 + "a", "limit of 10,000"),
}


@pytest.mark.parametrize(("content", "message"), BAD.values(), ids=BAD)
def test_bad_file(command, content, message):
    error = command.error("evaluate", command.write("bad.csv", content))
    assert "bad.csv" in error
    assert message in error


def test_unreadable_paths(command):
    assert "absent.csv: cannot read it" in command.error("evaluate absent.csv")
    assert "cannot read it" in command.error("evaluate .")


def test_pickled_arrays_are_not_loaded(command):
    np.save("objects.npy", np.array([{}, {}]))
    assert "cannot read it as NumPy" in command.error("evaluate objects.npy")


@pytest.mark.parametrize(
    ("content", "flags", "threshold"),
    [
        ("label;score / 1;2,345 / 0;1,234", "--decimal comma", 2.345),
        ("label;score / 1;2,345 / 0;1,234", "--decimal point", 2345),
        ("0,1 / 1,.5 / 0,.1 / 1,.7 / 0,.2", "--header yes", 0.5),
        ("1,.5\n0,.1\n".encode("utf-16-be"), "--encoding utf-16-be", 0.5),
        ("run 7 / 1 .5 / 0 .1", "--skip-lines 1", 0.5),
        ("1|.5 / 0|.1", "--separator |", 0.5),
    ],
)
def test_a_flag_settles_it(command, content, flags, threshold):
    eer = command.json("evaluate", command.write("s", content), flags)["metrics"][
        "equal_error_rate"
    ]
    assert (eer["value"], eer["threshold"]) == (0, threshold)


def test_skipped_lines_are_reported(command):
    command.write("s", "Title\n# comment\n" + CLEAN)
    assert command.json("evaluate s")["notes"] == ["s: skipped 2 title or comment lines"]


@pytest.mark.parametrize("group", ["Zürich", "5 €", "µ", "x\N{EN DASH}y"])
@pytest.mark.parametrize("encoding", ["utf-8", "windows-1252", "utf-16le", "utf-16be", "utf-32le"])
def test_text_survives_and_any_encoding_but_utf_8_is_named(command, encoding, group):
    mark = "\N{BYTE ORDER MARK}" * encoding.endswith("e")
    command.write("s", f"{mark}label,score,g\n1,.5,{group}\n0,.1,{group}\n".encode(encoding))
    report = command.json("evaluate s --by g")
    assert list(report["groups"]) == [group]
    named = [f"s: read as {encoding}; --encoding sets another"]
    assert report["notes"] == named * (encoding != "utf-8")


def test_a_given_encoding(command):
    command.write("s", "label,score,g\n1,.5,Łódź\n0,.1,Łódź\n".encode("cp1250"))
    assert list(command.json("evaluate s --by g --encoding cp1250")["groups"]) == ["Łódź"]
    assert "s, line 2: this is not text in utf-8" in command.error("evaluate s --encoding utf-8")
    assert "no text encoding 'hex'" in command.error("evaluate s --encoding hex")


@pytest.mark.parametrize(
    ("content", "group"),
    [
        ('label  score  g / 1  .5  "a  b" / 0   .1  "a  b"', "a  b"),
        ('label,score,g / 1,.5, "a,""b" / 0,.1,"a,""b" ', 'a,"b'),
        ('label,score,g,n / 1,.5,5" disk,"x" / 0,.1,"5"" disk",y', '5" disk'),
        ('label,score,g / 1,.5,"a / b" /  / 0,.1,"a / b"', "a\nb"),
    ],
)
def test_quoted_text_stays_as_it_is(command, content, group):
    assert command.json("evaluate", command.write("s", content), "--by g")["group_rows"] == {
        group: 2
    }


def test_lines_are_counted_past_a_cell_of_several(command):
    command.write("s", 'label,score,g / 1,.5,"a / b" / 0,.1,c / 0,oops,c')
    assert "line 5: 'oops'" in command.error("evaluate s --by g")


def test_json_lines_as_python_writes_them(command):
    rows = [
        {"label": 1, "score": float("inf"), "more": [1, -np.inf, np.nan]},
        {"label": True, "score": "0.5", "more": {"a": ': NaN"'}},
        {"label": 0, "score": [0.6]},
        {"score": float("nan"), "label": 0},
    ]
    command.write("s", "\n\n".join(map(json.dumps, rows)))
    assert "NaN score: line 7" in command.error("evaluate s")
    found = command.values("evaluate s --drop-missing --positive 1,true")
    assert found["roc_auc_score"] == 0.5


def test_spaces_in_the_header_and_in_the_ids_do_not_hide_the_commas(command):
    command.write("s", "name ,y_true ,y_pred / house 1,2.5,3.5 / house 2,1.5,0.5")
    assert command.values("evaluate s --metrics mae") == {"mean_absolute_error": 1}
