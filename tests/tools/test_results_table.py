"""`results_table`: its numbers are those of the other tools, and names stay text in each format."""

import io
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import xpmetrics as xm
from tests.reference_scores import expected_figures

RNG = np.random.default_rng(0)
ATTACK = RNG.choice(["-", "A01", "A02"], 300)
TRUTH, SPEAKER = ATTACK == "-", RNG.integers(15, size=300)
SYSTEMS = {
    name: gap * TRUTH + RNG.normal(size=300) for name, gap in (("a", 1), ("b", 3), ("c", 1.2))
}
METRICS = {"AUC": "roc_auc_score", "EER": "equal_error_rate"}
AWKWARD = [
    "=1+1",
    "-2",
    "@x",
    "a|b",
    "<b>&amp;",
    r"_50% {of} \it $x$ #1 ~^",
    "[x]*",
    'say "hi"\nnow',
]


@pytest.fixture(scope="module")
def table():
    keywords = {"groups": ATTACK, "shared": TRUTH, "clusters": SPEAKER, "n_resamples": 200}
    return xm.results_table(METRICS, TRUTH, SYSTEMS, baseline="a", rng=0, **keywords)


@pytest.fixture(scope="module")
def awkward():
    systems = dict.fromkeys(AWKWARD, SYSTEMS["a"])
    groups = np.array(AWKWARD[::-1])[np.arange(300) % 2]
    keywords = {"groups": groups, "baseline": AWKWARD[0], "n_resamples": 20, "rng": 0}
    return xm.results_table({AWKWARD[5]: "roc_auc_score"}, TRUTH, systems, **keywords)


def records(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def of_group(group):
    rows = TRUTH | (group == ATTACK) if group else np.ones(300, bool)
    return {"where": rows, "clusters": SPEAKER, "n_resamples": 200, "rng": 0}


def test_each_cell_is_what_the_bootstrap_gives(table):
    assert list(table.columns) == [
        "system",
        "group",
        "metric",
        "rows",
        "value",
        "threshold",
        "low",
        "high",
    ]
    assert len(records(table.columns)) == 3 * 3 * 2
    for cell in records(table.columns):
        metric, score, keywords = (
            METRICS[cell["metric"]],
            SYSTEMS[cell["system"]],
            of_group(cell["group"]),
        )
        expected = xm.bootstrap(metric, TRUTH, score, **keywords)
        assert (cell["value"], cell["low"], cell["high"]) == pytest.approx(expected[:3], rel=1e-12)
        assert cell["rows"] == keywords["where"].sum()
        plain = xm.evaluate(metric, TRUTH, score, where=keywords["where"])
        assert cell["threshold"] == getattr(plain, "threshold", None)


def test_the_p_values_have_holms_correction_over_the_whole_table(table):
    found = records(table.comparisons)
    assert [x["system"] for x in found[:4]] == ["b", "b", "c", "c"]
    expected = [
        xm.compare(
            METRICS[x["metric"]], TRUTH, SYSTEMS[x["system"]], SYSTEMS["a"], **of_group(x["group"])
        )
        for x in found
    ]
    for own, other in zip(found, expected, strict=True):
        assert (own["difference"], own["low"], own["high"]) == pytest.approx(other[:3], rel=1e-12)
    plain = np.array([x.pvalue for x in expected])
    for own, pvalue in zip(found, plain, strict=True):
        holm = max(other * np.sum(plain >= other) for other in plain[plain <= pvalue])
        assert own["pvalue"] == pytest.approx(min(holm, 1))


def test_every_pair_and_no_intervals():
    table = xm.results_table("cllr", TRUTH, SYSTEMS, baseline="all", confidence_level=None, rng=0)
    assert table.columns["low"] == table.comparisons["high"] == [None] * 3
    assert (table.comparisons["system"], table.comparisons["baseline"]) == (
        list("bcc"),
        list("aab"),
    )
    assert "[" not in repr(table)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_dataframes_go_in_and_come_out(library):
    module = pytest.importorskip(library)
    table = xm.results_table(METRICS, TRUTH, module.DataFrame(SYSTEMS), confidence_level=None)
    assert table.columns == xm.results_table(METRICS, TRUTH, SYSTEMS, confidence_level=None).columns
    assert module.DataFrame(table.columns).shape == (6, 8)
    assert module.DataFrame(table.comparisons).shape == (0, 8)
    read = module.read_csv(io.StringIO(table.to_text("csv")))
    assert list(read["threshold"])[1] == pytest.approx(table.columns["threshold"][1], rel=1e-15)


def test_a_result_of_several_numbers_gets_a_column_for_each():
    table = xm.results_table(
        ["error_rates", "tpr_at_fpr"], TRUTH, SYSTEMS, threshold=0.5, max_fpr=[0.1, 0.2], rng=0
    )
    names = ["error_rates.fpr", "error_rates.fnr", "tpr_at_fpr[0.1]", "tpr_at_fpr[0.2]"]
    assert table.columns["metric"][:4] == names
    assert table.columns["value"][:2] == list(xm.error_rates(TRUTH, SYSTEMS["a"], threshold=0.5))


def test_a_column_for_each_class_has_its_name_and_holds_no_other_class():
    truth = ["cat", "cat", "emu", "emu"]
    systems = {"a": truth, "b": ["cat", "dog", "emu", "emu"]}
    keywords = {"average": None, "zero_division": 0, "confidence_level": None}
    with pytest.raises(ValueError, match="different classes: list them with labels="):
        xm.results_table("recall_score", truth, systems, **keywords)
    table = xm.results_table("recall_score", truth, systems, labels=["emu", "cat"], **keywords)
    assert table.columns["metric"][2:] == ["recall_score[emu]", "recall_score[cat]"]
    assert table.columns["value"][2:] == [1, 0.5]
    table = xm.results_table("recall_score", [1, 3, 3], {"a": [1, 3, 1]}, **keywords)
    assert table.columns["metric"] == ["recall_score[1]", "recall_score[3]"]


def test_an_undefined_group_and_one_of_a_single_cluster():
    with pytest.warns(xm.UndefinedMetricWarning):
        table = xm.results_table("roc_auc_score", TRUTH, SYSTEMS, groups=TRUTH, baseline="a", rng=0)
    assert np.isnan(table.columns["value"][3:]).all()
    assert "for 2 tests" in repr(table)
    table = xm.results_table(
        "roc_auc_score", TRUTH, SYSTEMS, groups=SPEAKER % 2, clusters=SPEAKER % 2
    )
    assert (table.columns["low"][3:], table.columns["high"][3:]) == ([0] * 6, [1] * 6)


@pytest.mark.never("jit")  # a table holds Python's numbers, so it refuses a trace
def test_on_every_eager_backend(backend):
    systems = {name: backend.array(x) for name, x in SYSTEMS.items()}
    keywords = {"groups": ATTACK, "shared": TRUTH, "confidence_level": None}
    found = xm.results_table(METRICS, backend.array(TRUTH), systems, **keywords)
    expected = xm.results_table(METRICS, TRUTH, SYSTEMS, **keywords)
    assert found.columns["value"] == pytest.approx(expected.columns["value"], rel=1e-12)


# How it looks


def test_the_best_is_marked_by_the_metrics_own_direction(table):
    lines = table.to_text("markdown").splitlines()[2:11]
    assert [line.count("**") for line in lines] == [0, 4, 0] * 3
    assert table._repr_html_().count("<b>") == table.to_text("latex").count("boldmath") == 6
    assert repr(table).count("*") == 6


@pytest.mark.parametrize(
    ("scale", "shown"),
    [(1, "1.00 [0.9"), (1e-3, "0.00100 [0.0009"), (1e4, "10000 [9"), (1e-20, "1.00e-20 [9.")],
)
def test_the_digits_follow_the_intervals_width(scale, shown):
    values = scale * (1 + np.linspace(-0.6, 0.6, 100))
    assert shown in repr(xm.results_table("mean_value", None, {"a": values}, rng=0))


def test_names_stay_text_in_csv(awkward):
    read = pd.read_csv(io.StringIO(awkward.to_text("csv")))
    assert list(read["system"][:8]) == [f"'{x}" for x in AWKWARD[:3]] + AWKWARD[3:]
    assert set(read["baseline"].dropna()) == {"'=1+1"}
    assert list(read["value"]) == pytest.approx(awkward.columns["value"], rel=1e-15)


def cells_of(page):
    """The text of each cell, and the tags that the page holds."""
    cells, tags, parser = [], set(), HTMLParser()

    def start(tag, attributes):
        tags.add(tag)
        cells.extend([""] * (tag in ("td", "th", "table")))

    def add_text(text):
        cells[-1] += text.strip("\n")

    parser.handle_starttag, parser.handle_data = start, add_text
    parser.feed(page)
    return cells, tags


def test_names_stay_text_in_html(awkward):
    cells, _ = cells_of(awkward.to_text("html"))
    assert {name.replace("\n", " ") for name in AWKWARD} <= set(cells)


def test_names_stay_text_in_markdown(awkward):
    renderer = pytest.importorskip("markdown_it").MarkdownIt().enable("table")
    cells, tags = cells_of(renderer.render(awkward.to_text("markdown")))
    assert {name.replace("\n", " ") for name in AWKWARD} <= set(cells)
    assert tags == {"table", "thead", "tbody", "tr", "th", "td", "strong", "p"}


def test_a_name_cannot_steer_the_terminal():
    table = xm.results_table("cllr", TRUTH, {"\x1b[2Ja\nb": SYSTEMS["a"]}, confidence_level=None)
    assert " [2Ja b" in repr(table)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_compiles(table, awkward, tmp_path):
    extreme = xm.results_table(
        "mean_value", None, {"a": [1e-30, 3e-30, 4e-30], "λ ≤ Ω, é": [2.0] * 3}
    )
    body = "\n".join(x.to_text("latex") for x in (table, awkward, extreme))
    preamble = "\\documentclass{article}\\usepackage{booktabs}\\begin{document}\n"
    (tmp_path / "paper.tex").write_text(f"{preamble}{body}\\end{{document}}\n")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-2000:]


@pytest.mark.parametrize(
    ("systems", "keywords", "match"),
    [
        (SYSTEMS["a"], {}, "mapping or a dataframe"),
        ({}, {}, "one or more names"),
        (SYSTEMS, {"baseline": "d"}, "one of the systems"),
        ({"all": SYSTEMS["a"]}, {"baseline": "all"}, "rename"),
        (SYSTEMS, {"shared": TRUTH}, "goes with groups"),
        (SYSTEMS, {"confidence_level": 95}, "confidence_level"),
        (SYSTEMS | {"d": SYSTEMS["a"][1:]}, {}, r"systems\['d'\]"),
        (SYSTEMS | {"d": SYSTEMS["a"] * np.nan}, {}, r"systems\['d'\] must not hold NaN"),
        ({"a": np.stack(list(SYSTEMS.values()))}, {"axis": 1}, "batch axes"),
    ],
)
def test_refusals(systems, keywords, match):
    with pytest.raises((TypeError, ValueError), match=match):
        xm.results_table("roc_auc_score", TRUTH, systems, **keywords)


def test_the_table_by_attack_of_asvspoof_2019(reference_data):
    folder = reference_data / "asvspoof2019-la"
    trials = pd.read_csv(folder / "cm_mul.txt", sep=" ", names=["id", "attack", "key", "score"])
    bona_fide, expected = trials["key"] == "bonafide", expected_figures(folder)
    keywords = {"groups": trials["attack"], "shared": bona_fide, "method": "asvspoof", "rng": 0}
    table = xm.results_table("equal_error_rate", bona_fide, trials[["score"]], **keywords)
    official = {None: expected["eer"]["asvspoof"], **expected["eer_asvspoof_by_attack"]}
    assert table.columns["group"] == list(official)
    assert table.columns["value"] == pytest.approx(list(official.values()), rel=1e-12)
    assert all(x["low"] < x["value"] < x["high"] < 4 * x["value"] for x in records(table.columns))
