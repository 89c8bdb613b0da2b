import numpy as np
from scipy import stats

from xpmetrics._backend import HOST
from xpmetrics._statistics.normal import normal_cdf, normal_quantile


def test_the_distribution_function_holds_its_digits_in_the_tail():
    z = np.append(np.linspace(-30, 8, 761), [-np.inf, np.inf, np.nan])
    with HOST.runner.context():
        np.testing.assert_allclose(normal_cdf(HOST, z), stats.norm.cdf(z), rtol=1e-12)


def test_the_quantile_function():
    tail = np.geomspace(1e-9, 0.5, 200)
    shares = np.append(tail, 1 - tail)
    expected = stats.norm.ppf(shares)
    np.testing.assert_allclose(normal_quantile(HOST, shares), expected, rtol=1e-12, atol=1e-15)
