"""A resample that ties with the estimate, or with 0, does so however its sums were rounded."""

import numpy as np
import pytest

from xpmetrics._backend import HOST
from xpmetrics._tools.intervals.percentiles import Replicates


@pytest.mark.parametrize("estimate", [0.0, 1 / 36, 0.75])
@pytest.mark.parametrize("acceleration", [None, np.float64(0.02)])
@pytest.mark.parametrize("error", [-1e-16, 1e-16])
def test_an_error_in_the_last_digit_moves_no_limit_or_p_value(estimate, acceleration, error):
    values = estimate + np.random.default_rng(0).integers(-3, 5, 999) / 36

    def compared(values):
        return Replicates(HOST, np.float64(estimate), values, acceleration).comparison(0.5)

    np.testing.assert_allclose(compared(values + error), compared(values), atol=1e-12)


def test_a_small_spread_far_from_zero_is_no_tie():
    noise = np.random.default_rng(0).exponential(size=999)
    near, far = (Replicates(HOST, at + 1, at + noise, np.float64(0)) for at in np.array([0, 1e9]))
    assert near.bias == far.bias > 0.2
