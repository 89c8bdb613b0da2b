"""Workbooks, nested JSON, lists of true pairs, and the limit on compressed files."""

import gzip
import json
import zipfile

import numpy as np
import pytest

import xpmetrics as xm
from tests.cli.test_layouts import assert_three_quarters
from tests.cli.test_rankings import QRELS, RUN

TABLE = [["id", "label", "score"], [1, True, 0.9], [2, False, 0.1], [3, False, 0.6], [4, True, 0.5]]


def write_workbook(name, **sheets):
    with pytest.importorskip("xlsxwriter").Workbook(name) as workbook:
        for title, rows in sheets.items():
            sheet = workbook.add_worksheet(title)
            for at, row in enumerate(rows):
                sheet.write_row(at, 1, row)
    return name


def test_a_sheet_is_read_like_text(command):
    write_workbook("s.xlsx", empty=[], scores=[[], ["Results of run 2"], [], *TABLE, []])
    assert_three_quarters(command, "s.xlsx")
    assert_three_quarters(
        command, "s.xlsx --key", command.write("k", "4 yes / 3 no / 2 no / 1 yes")
    )
    write_workbook("s.xlsx", scores=[[], *TABLE, [5, True, "oops"]])
    assert "line 7: 'oops'" in command.error("evaluate s.xlsx")


def test_a_sheet_keeps_all_the_digits(command):
    write_workbook("s.xlsx", scores=[["label", "score"], [0, 1e-13], [1, 1.00000000001e-13]])
    assert command.values("evaluate s.xlsx --metrics auc") == {"roc_auc_score": 1}


def test_several_filled_sheets(command):
    write_workbook("s.xlsx", **{"First run": TABLE[:4], "Second": TABLE, "Empty": []})
    assert command.answers("evaluate s.xlsx") == ["--sheet First run", "--sheet Second"]
    assert_three_quarters(command, "s.xlsx --sheet second")
    assert_three_quarters(command, "s.xlsx --sheet 2 --key s.xlsx --key-sheet 2")
    assert "no sheet 'x'" in command.error("evaluate s.xlsx --sheet x")
    assert "--sheet is for a workbook" in command.error(
        "evaluate", command.write("t", "1 .5"), "--sheet 1"
    )


def test_a_stray_cell_far_away(command):
    with pytest.importorskip("xlsxwriter").Workbook("s.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("XFD1000000", 1)
    assert "cell XFD1000000, which is past the limit" in command.error("evaluate s.xlsx")


def test_a_file_that_expands_too_far(command, monkeypatch):
    import polars as pl

    monkeypatch.setattr("xpmetrics.cli.files.unpacking._ALWAYS_ALLOWED", 2**20)
    text = b"1,0.5\n" * 2**22
    command.write("s.gz", gzip.compress(text, 1) * 2)
    np.savez_compressed("s.npz", label=np.zeros(2**20))
    pl.DataFrame({"label": np.zeros(2**22, bool)}).write_parquet("s.parquet")
    with zipfile.ZipFile("s.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", text)
    for name in ("s.gz", "s.npz", "s.parquet", "s.xlsx"):
        assert "expands past the limit" in command.error("evaluate", name)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(" Q0 ", "\t Q0\t\t").replace(" 0 ", "\t 0 "),
        lambda text: text.replace("\n", "\t\n"),
        lambda text: text.replace(" x\n", " x and, more; fields\n", 2),
        lambda text: text.replace(" a ", ' "a '),
        lambda text: text.replace(" a ", " a,1;2 "),
        lambda text: text.replace(" ", "\t").replace("\ta\t", "\ta a\t"),
    ],
)
def test_trec_files_are_split_at_any_white_space(command, change):
    files = command.write("run", RUN), "--key", command.write("qrels", QRELS)
    expected = command.values("evaluate", *files)
    for name in ("run", "qrels"):
        command.write(name, change((command.folder / name).read_text()).encode())
    assert command.values("evaluate", *files) == expected


def test_a_short_line_of_a_run(command):
    files = command.write("run", RUN + " / 3 Q0 b 2"), "--key", command.write("qrels", QRELS)
    assert "run, line 6: expected 6 fields" in command.error("evaluate", *files)


def test_a_run_with_no_judged_item(command):
    files = command.write("run", "1 Q0 A 1 2.0 x"), "--key", command.write("qrels", QRELS)
    assert "it has '1 A', for example, and the key has '1 d'" in command.error("evaluate", *files)


def test_nested_json_gives_the_values_of_the_dicts(command):
    qrels = {"1": {"a": 2, "d": 1}, "2": {"a": 1}, "3": {"a": 1}, "4": {}}
    run = {"1": {"a": 2, "b": 2.0, "c": 3.5}, "2": {}, "4": {"a": 1.0}}
    files = (
        command.write("run", json.dumps(run)),
        "--key",
        command.write("qrels", json.dumps(qrels)),
    )
    expected = xm.evaluate_run(["ndcg@10", "map", "mrr", "recall@100"], qrels, run)
    assert list(command.values("evaluate", *files).values()) == pytest.approx(
        list(expected.values())
    )


@pytest.mark.parametrize(
    ("run", "message"),
    [
        ('{"1": {"a": 0.5, "a": 0.7}}', "2 rows with a repeated id"),
        ('{"1": {"a": [1]}}', "'a' of '1' holds no number"),
        ('{"1": {"a": "high"}}', "row 1: 'high' in column 'value' is not a number"),
        ('{"1": {"a": NaN}}', "NaN score"),
        ('{"1": {"a": 0.5, / "b"}}', "line 2: broken JSON"),
    ],
)
def test_bad_nested_json(command, run, message):
    files = command.write("run", run), "--key", command.write("qrels", QRELS)
    assert message in command.error("evaluate", *files)


def test_a_key_of_the_true_pairs_alone(command):
    command.write("s", "p1 r1 .9 / p1 r2 .1 / p2 r1 .6 / p2 r2 .5")
    report = assert_three_quarters(command, "s --key", command.write("k", "p2 r2 / p1 r1"))
    assert report["choices"]["labels"] == "the listed pairs of k"
    command.write("k", "probe,ref / p2,r2 / p1,r1")
    assert_three_quarters(command, "s --key k", command.answers("evaluate s --key k")[0])
    command.write("k", "p2 r2 / p1 r1 / p1 r3")
    assert "1 row without a score in s: 'p1 r3'" in command.error("evaluate s --key k")
    command.write("k", "p1 r1 / p1 r2 / p2 r1 / p2 r2")
    assert "it has every pair of s" in command.error("evaluate s --key k")


def test_true_pairs_that_are_listed_in_one_order_only(command):
    command.write("s", "ann bo .9 / bo ann .9 / ann cy .1 / cy ann .1")
    assert "list both orders" in command.error("evaluate s --key", command.write("k", "ann bo"))
