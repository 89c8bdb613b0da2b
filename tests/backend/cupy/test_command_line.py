"""The README's demo and the official ASVspoof figures, on CuPy's generated kernels."""

import json
import warnings

import pytest

from tests.backend.cupy.spying import fused_runs
from tests.optional import polars
from xpmetrics.cli import main

pytestmark = [pytest.mark.core, pytest.mark.only("cupy"), pytest.mark.never("unfused", "portable")]


def test_the_demo_is_fused(backend, capsys):
    """A GPU draws other scores than NumPy does, so they are held against the closed form."""
    with fused_runs() as runs:
        assert main(["demo", "--backend", "cupy", "--utterances", "20000"]) == 0
    lines = capsys.readouterr().out.splitlines()
    figures = [line.split()[-2:] for line in lines if line.startswith(("ROC AUC", "EER"))]
    for measured, closed_form in figures:
        assert float(measured) == pytest.approx(float(closed_form), abs=0.01)  # five deviations
    assert len(figures) == 2 <= len(runs)


def test_the_command_line_gives_the_official_figures(backend, reference_data, monkeypatch, capsys):
    polars()
    monkeypatch.chdir(reference_data / "asvspoof2019-la")
    command = "evaluate cm_mul.txt --key cm_eval_protocol.txt --asv asv_eval_scores.txt --by 4"
    with fused_runs() as runs, warnings.catch_warnings(action="error"):
        assert main([*command.split(), "--backend=cupy", "--eer-method=asvspoof", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    official = json.loads((reference_data / "asvspoof2019-la/expected.json").read_text())
    found = {name: result["value"] for name, result in report["metrics"].items()}
    assert found["equal_error_rate"] == pytest.approx(official["eer"]["asvspoof"], rel=1e-12)
    assert found["min_tdcf"] == pytest.approx(official["min_tdcf"]["2021"], rel=1e-12)
    by_attack = {name: x["equal_error_rate"]["value"] for name, x in report["groups"].items()}
    assert by_attack == pytest.approx(official["eer_asvspoof_by_attack"], rel=1e-12)
    assert runs
