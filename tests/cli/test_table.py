"""Several systems, the table of a paper, and thresholds from a development file."""

from functools import partial

import numpy as np
import pytest

import xpmetrics as xm
from tests.cli.test_commands import IDS, A, B, Y, exactly, write_columns

RNG = np.random.default_rng(1)
SPEAKER = np.char.add("S", (np.arange(200) % 10).astype(str))
ATTACK = np.where(Y == 1, "-", RNG.choice(["A01", "A02"], 200))
DISTANCE = 3 - Y + RNG.normal(size=200)
SYSTEMS = {"a": A, "b": B, "c": -DISTANCE}
FILES = "evaluate a b c --key key --direction c=lower --resamples 30"
DEV = slice(0, 120)


def write_lines(command, name, *columns):
    return command.write(name, "\n".join(" ".join(map(str, x)) for x in zip(*columns, strict=True)))


@pytest.fixture(autouse=True)
def _files(command):
    words = np.where(Y == 1, "bonafide", "spoof")
    write_lines(command, "key", SPEAKER, IDS, ["-"] * 200, ATTACK, words)
    for name, scores in {"a": A, "b": B, "c": DISTANCE}.items():
        write_lines(command, name, IDS[::-1], scores[::-1])
        write_columns(command, f"dev_{name}", label=Y[DEV], score=scores[DEV])


@pytest.mark.parametrize("form", ["markdown", "latex", "html"])
def test_it_prints_the_librarys_table(command, form):
    flags = "--metrics auc,eer --by 4 --ci --clusters 1 --baseline a --format"
    status, out, err = command.run(FILES, flags, form)
    options = {"groups": ATTACK, "shared": Y == 1, "clusters": SPEAKER, "baseline": "a"}
    metrics = {"ROC AUC": "auc", "EER": "eer"}
    table = xm.results_table(metrics, Y, SYSTEMS, **options, n_resamples=30, rng=0)
    assert (status, out) == (0, table.to_text(form))
    assert "column 5 of key" in err


def test_json_and_csv_keep_every_digit(command):
    metrics = ["roc_auc_score", "error_rates"]
    table = xm.results_table(
        metrics, Y, {"x": A, "y": B}, threshold=0.4, baseline="all", n_resamples=30, rng=0
    )
    arguments = "evaluate a b --key key --names x,y --metrics auc,error_rates --threshold .4"
    arguments += " --baseline all --ci --resamples 30"
    report = command.json(arguments)
    for records, columns in (("results", table.columns), ("comparisons", table.comparisons)):
        for name, expected in columns.items():
            assert [record[name] for record in report[records]] == expected
    assert len(command.run(arguments, "--format csv")[1].splitlines()) == 1 + 2 * 3


def test_the_best_is_marked_in_a_terminal(command):
    lines = command.text(FILES, "--metrics eer").splitlines()
    best = min(SYSTEMS, key=lambda name: xm.equal_error_rate(Y, SYSTEMS[name]).value)
    assert [line.split()[0] for line in lines if "*" in line] == [best]


def test_a_distance_is_compared_with_a_similarity(command):
    found = command.json("compare a c --key key --direction higher,lower --metrics auc")["metrics"]
    assert found["roc_auc_score"]["pvalue"] == exactly(xm.delong_test(Y, A, -DISTANCE).pvalue)
    assert "--direction 2=lower" in command.json("compare a c --key key")["notes"][0]


def test_clusters_reach_the_interval(command):
    found = command.json("evaluate a --key key --ci --clusters 1 --metrics auc")["metrics"]
    expected = xm.bootstrap("auc", Y, A, clusters=SPEAKER, rng=0)
    assert found["roc_auc_score"]["low"] == exactly(expected.low)


@pytest.mark.parametrize(
    ("flags", "choose"),
    [
        ("", xm.equal_error_rate),
        ("--eer-method asvspoof --metrics eer,error_rates,f1", xm.equal_error_rate),
        ("--threshold-by mcc", partial(xm.best_threshold, criterion="mcc")),
        ("--threshold-by tpr_at_fpr --max-fpr .1", partial(xm.tpr_at_fpr, max_fpr=0.1)),
    ],
)
def test_each_system_has_its_own_threshold(command, flags, choose):
    chosen = "--threshold-from dev_a --threshold-from dev_b --threshold-from dev_c"
    report = command.json(FILES, "--metrics error_rates,f1", chosen, flags)
    found = {(x["system"], x["metric"]): x["value"] for x in report["results"]}
    for (name, scores), shown in zip(SYSTEMS.items(), report["threshold"], strict=True):
        threshold = choose(Y[DEV], scores[DEV]).threshold
        assert shown == (-threshold if name == "c" else threshold)
        assert found[name, "error_rates.fpr"] == exactly(np.mean(scores[Y == 0] >= threshold))
        assert found[name, "f1_score"] == exactly(xm.f1_score(Y, scores >= threshold))


def test_one_file_with_both_parts(command):
    write_columns(command, "parts", id=IDS, label=Y, part=["dev"] * 120 + ["test"] * 80)
    arguments = "evaluate a --key parts --filter part=test --threshold-from a"
    assert "It was read without --key" in command.error(arguments)
    report = command.json(arguments, "--threshold-key parts --threshold-filter part=dev")
    assert report["threshold"] == xm.equal_error_rate(Y[DEV], A[DEV]).threshold
    assert not report["notes"]
    assert "flatters" in command.json(arguments, "--threshold-key parts")["notes"][0]


def test_too_few_resamples_for_a_test(command):
    assert "no p-value can be under 0.065" in command.json(FILES, "--baseline a")["notes"][0]


def test_a_threshold_is_chosen_on_the_calibrated_scale(command):
    arguments = "evaluate a --key key --threshold-from dev_a --metrics error_rates"
    assert command.values(arguments, "--calibrate dev_a") == command.values(arguments)


def test_each_attack_has_its_own_spoof_rate(command):
    kinds = np.repeat(["target", "nontarget", "spoof", "spoof"], 50)
    attacks = np.repeat(["bonafide", "bonafide", "A01", "A02"], 50)
    scores = np.repeat([3, 0, 3, 1], 50) + np.random.default_rng(0).normal(size=200)
    write_lines(command, "asv", attacks, kinds, scores)
    arguments = "evaluate a --key key --by 4 --metrics min_tdcf --asv asv"
    for flags, is_pooled in (("", False), ("--asv-by none", True)):
        groups = command.json(arguments, "--ci --resamples 30", flags)["groups"]
        assert list(groups) == ["A01", "A02"]
        for attack, found in groups.items():
            spoof = scores[100:] if is_pooled else scores[attacks == attack]
            asv, rows = (
                xm.asv_error_rates(scores[:50], scores[50:100], spoof),
                np.isin(ATTACK, ["-", attack]),
            )
            expected = xm.bootstrap("min_tdcf", Y[rows], A[rows], asv=asv, n_resamples=30, rng=0)
            assert [found["min_tdcf"][x] for x in ("value", "high")] == exactly(
                [expected.estimate, expected.high]
            )
    alone = command.values("evaluate a --key key --filter 4=A02,- --metrics min_tdcf --asv asv")
    assert alone["min_tdcf"] == command.json(arguments)["groups"]["A02"]["min_tdcf"]["value"]
    write_lines(command, "asv", kinds, scores)
    assert command.answers(arguments) == ["--asv-by none"]


def test_a_plot_of_three_systems(command):
    pytest.importorskip("matplotlib")
    command.text(FILES, "--plot out.svg")
    assert "<!-- c -->" in (command.folder / "out.svg").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--baseline d", "'d' does not name one system; they are 1 'a', 2 'b', 3 'c'"),
        ("--names x,y", "--names takes 3 names"),
        ("--direction higher,lower", "--direction takes"),
        ("--score-of 2", "SYSTEM=COL"),
        ("--clusters 1", "without --ci"),
        ("--threshold-from dev_a", "1 time for 3 score files"),
        ("--threshold-by f1", "without --threshold-from"),
        ("--format csv --json", "--format does not apply"),
    ],
)
def test_bad_flags(command, flags, message):
    assert message in command.error(FILES, flags)
