"""`--calibrate`."""

import numpy as np
import pytest

import xpmetrics as xm
from tests.cli.test_commands import IDS, A, B, Y, exactly, write_columns

DEV, EVAL = slice(0, 120), slice(120, None)
FIT = xm.fit_llr(Y[DEV], 50 * A[DEV], p_target=0.2)
LLR = FIT(50 * A[EVAL])


@pytest.fixture(autouse=True)
def _files(command):
    for name, rows in (("dev", DEV), ("eval", EVAL)):
        columns = {"id": IDS[rows], "label": Y[rows], "score": 50 * A[rows], "b": 2 * B[rows]}
        write_columns(command, name, **columns)
        write_columns(command, f"{name}_scores", id=IDS[rows], distance=-50 * A[rows])
    write_columns(command, "key", id=IDS, label=Y, part=["dev"] * 120 + ["eval"] * 80)


def test_the_fit_is_applied_and_reported(command):
    report = command.json("evaluate eval --calibrate dev --p-target .2")
    found = {name: result["value"] for name, result in report["metrics"].items()}
    assert found["cllr"] == exactly(xm.cllr(Y[EVAL], LLR))
    assert found["actual_dcf"] == exactly(xm.actual_dcf(Y[EVAL], LLR, p_target=0.2).value)
    assert found["min_dcf"] == exactly(xm.min_dcf(Y[EVAL], A[EVAL], p_target=0.2).value)
    fit = report["calibration"]
    assert (fit["scale"], fit["offset"], fit["rows"]) == (
        exactly(FIT.scale),
        exactly(FIT.offset),
        120,
    )
    assert f"{FIT.scale:.6g} * score - " in command.text(
        "evaluate eval --calibrate dev --p-target .2"
    )


def test_keys_filters_and_polarity(command):
    flags = "eval_scores --key key --filter part=eval --metrics cllr --p-target .2"
    both = "--calibrate dev_scores --calibrate-key key --calibrate-filter part=dev"
    for polarity, notes in (("--lower-is-positive", 0), ("", 1)):
        report = command.json("evaluate", flags, both, polarity)
        assert report["metrics"]["cllr"]["value"] == exactly(xm.cllr(Y[EVAL], LLR))
        assert sum("turns the scores round" in note for note in report["notes"]) == notes
    assert "pass a --calibrate-key file" in command.error(
        "evaluate", flags, "--calibrate dev_scores"
    )


def test_fusing_and_probabilities(command):
    scores = np.stack([50 * A, 2 * B], axis=1)
    llr, share = xm.fit_llr(Y[DEV], scores[DEV])(scores[EVAL]), Y[DEV].mean()
    expected = xm.log_loss(Y[EVAL], llr + np.log(share / (1 - share)), from_logits=True)
    found = command.values("evaluate eval --calibrate dev --score score,b --metrics log_loss")
    assert found == {"log_loss": exactly(expected)}


def test_development_rows_that_allow_no_fit(command):
    command.write("apart", "label,score / 1,2 / 0,1")
    assert "no finite answer" in command.json("evaluate eval --calibrate apart")["notes"][0]
    command.write("one", "label,score / 1,2 / 1,1")
    assert "both positive and negative" in command.error("evaluate eval --calibrate one")
    assert "does not apply" in command.error("evaluate eval --calibrate dev --metrics mse")
