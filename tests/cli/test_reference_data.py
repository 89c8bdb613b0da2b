"""Public score files give their reference figures."""

import json
from pathlib import Path

import pytest

ASVSPOOF = "asvspoof2019-la"
EVALITA = "evalita2009/ru.2009.table.gz"
INTEGERS = "--positives integer-scores/exp3_true.txt --negatives integer-scores/exp3_false.txt"
SASV = "sasv2022-dev/dev_scores_label.csv"
WITH_KEY = (f"{ASVSPOOF}/cm_mul.txt", "--key", f"{ASVSPOOF}/cm_eval_protocol.txt")


@pytest.fixture(autouse=True)
def _in_the_data_folder(command, reference_data, monkeypatch):
    monkeypatch.chdir(reference_data)


def reference(folder):
    return json.loads(Path(folder, "expected.json").read_text())


def exactly(value):
    return pytest.approx(value, rel=1e-12)


def flags_for(expected):
    cost = expected["dcf"][0]
    return (
        "--metrics auc,eer,cllr,min_cllr,min_dcf,actual_dcf,tpr_at_fpr --max-fpr 0.001"
        f" --p-target {cost['p_target']} --c-miss {cost['c_miss']} --c-fa {cost['c_fa']}"
    )


def assert_matches(found, expected):
    assert {name: result["value"] for name, result in found.items()} == {
        "roc_auc_score": exactly(expected["roc_auc"]),
        "equal_error_rate": exactly(expected["eer"]["nearest"]),
        "cllr": exactly(expected["cllr"]),
        "min_cllr": exactly(expected["min_cllr"]),
        "min_dcf": exactly(expected["dcf"][0]["min"]),
        "actual_dcf": exactly(expected["dcf"][0]["actual"]),
        "tpr_at_fpr": exactly(expected["tpr_at_fpr"]["0.001"]),
    }
    assert found["equal_error_rate"]["threshold"] == expected["eer"]["nearest_threshold"]


@pytest.mark.parametrize(
    ("folder", "files"),
    [
        ("asvspoof2019-la", WITH_KEY[:1]),
        ("asvspoof2019-la", WITH_KEY),
        ("evalita2009", (EVALITA,)),
        ("integer-scores", (INTEGERS,)),
    ],
)
def test_pooled(command, folder, files):
    expected = reference(folder)
    report = command.json("evaluate", *files, flags_for(expected))
    assert (report["positives"], report["negatives"]) == (
        expected["positives"],
        expected["negatives"],
    )
    assert_matches(report["metrics"], expected)


def test_per_attack(command):
    report = command.json("evaluate", *WITH_KEY, "--by 4 --eer-method asvspoof")
    found = {name: group["equal_error_rate"]["value"] for name, group in report["groups"].items()}
    assert found == exactly(reference("asvspoof2019-la")["eer_asvspoof_by_attack"])


@pytest.mark.parametrize("version", ["2019", "2021"])
def test_tandem_cost(command, version):
    verifier = f"{ASVSPOOF}/asv_eval_scores.txt"
    found = command.values("evaluate", *WITH_KEY, "--asv", verifier, "--tdcf-version", version)
    assert found["min_tdcf"] == exactly(reference("asvspoof2019-la")["min_tdcf"][version])


def test_per_gender(command):
    expected = reference("evalita2009")["by_gender"]
    groups = command.json("evaluate", EVALITA, "--by gender", flags_for(expected["f"]))["groups"]
    assert list(groups) == ["f", "m"]
    for gender, found in groups.items():
        assert_matches(found, expected[gender])


@pytest.mark.parametrize("column", ["asv_score", "cm_score"])
def test_three_classes(command, column):
    expected = reference("sasv2022-dev")[column]
    chosen = ("evaluate", SASV, f"--score {column} --positive 1")
    for task, labels in {"sasv": "0,1,2", "sv": "1,2", "spf": "0,1"}.items():
        found = command.values(*chosen, f"--filter sasv_label={labels} --eer-method interpolated")
        root = expected["eer_interpolated"][task]
        assert found["equal_error_rate"] == pytest.approx(root, rel=1e-6)
    found = command.values(*chosen, "--metrics min_adcf --spoof 0")
    assert found["min_adcf"] == exactly(expected["min_adcf"])


def test_tandem_cost_by_attack(command):
    verifier = f"{ASVSPOOF}/asv_eval_scores.txt"
    groups = command.json("evaluate", *WITH_KEY, "--by 4 --asv", verifier)["groups"]
    found = [groups[attack]["min_tdcf"]["value"] for attack in ("A09", "A17", "A18")]
    assert found == pytest.approx([0.18193, 0.55381, 0.34241], abs=5e-6)
