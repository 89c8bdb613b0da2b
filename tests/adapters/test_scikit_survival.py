"""Harrell's C against scikit-survival, which is installed beside the frameworks."""

import pytest

import xpmetrics as xm
from tests.metrics.test_concordance import sample

metrics = pytest.importorskip("sksurv.metrics")


@pytest.mark.parametrize("levels", [3, 12, 10**6])
def test_ties_and_censoring(levels):
    time, risk, event, _ = sample(levels, 400, levels)
    wanted = metrics.concordance_index_censored(event, time, risk, tied_tol=0)[0]
    assert xm.concordance_index(time, risk, event=event) == pytest.approx(wanted, rel=1e-13)
