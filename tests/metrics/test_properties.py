"""Random small cases against the definitions, worked out pair by pair in exact fractions."""

from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pytest

import xpmetrics as xm

ROWS = 10
AWKWARD = np.array([-np.inf, -3e38, -1, -1e-30, -0.0, 0.0, 1e-30, 1, 1 + 2**-23, 3e38, np.inf])


class Case(NamedTuple):
    """Each class is a list of (score, weight)."""

    positives: list
    negatives: list
    largest: float  # of the floats that a result can hold

    def rates(self):
        """(threshold, FPR, FNR), from accepting nothing to accepting all."""
        scores = sorted({score for score, _ in self.positives + self.negatives}, reverse=True)
        return [(np.inf, Fraction(0), Fraction(1))] + [
            (at, share(self.negatives, at), 1 - share(self.positives, at)) for at in scores
        ]


def weight_from(rows, threshold=-np.inf):
    return sum(weight for score, weight in rows if score >= threshold)


def share(rows, threshold):
    return Fraction(weight_from(rows, threshold), weight_from(rows))


def auc_by_pairs(case):
    wins = sum(
        p_weight * n_weight * ((p > n) + (p >= n))
        for p, p_weight in case.positives
        for n, n_weight in case.negatives
    )
    return float(Fraction(wins, 2 * weight_from(case.positives) * weight_from(case.negatives)))


def mean_precision(case):
    everything = case.positives + case.negatives
    total = sum(
        weight * Fraction(weight_from(case.positives, score), weight_from(everything, score))
        for score, weight in case.positives
    )
    return float(total / weight_from(case.positives))


def nearest_eer(case):
    threshold, fpr, fnr = min(case.rates(), key=lambda point: abs(point[1] - point[2]))
    # A threshold of +inf accepts nothing, so a score of +inf needs the largest finite one.
    accepts = fpr > 0 or fnr < 1
    return float((fpr + fnr) / 2), min(threshold, case.largest) if accepts else threshold


def interpolated_eer(case):
    (_, x0, y0), (_, x1, y1) = next(
        pair for pair in pairwise(case.rates()) if pair[1][1] >= pair[1][2]
    )
    along = (y0 - x0) / ((y0 - x0) + (x1 - y1))
    return float(x0 + along * (x1 - x0)), nearest_eer(case)[1]


DEFINITIONS = {
    "auc": (xm.roc_auc_score, {}, auc_by_pairs),
    "ap": (xm.average_precision_score, {}, mean_precision),
    "nearest": (xm.equal_error_rate, {}, nearest_eer),
    "interpolated": (xm.equal_error_rate, {"method": "interpolated"}, interpolated_eer),
}


def random_rows(rng, keywords, narrow=False):
    """Arrays for one call, and the case that they amount to. The first two rows always count."""
    pool = AWKWARD if rng.random() < 0.5 else rng.normal(size=rng.integers(1, 2 * ROWS))
    score = rng.choice(pool, ROWS).astype(np.float32)
    truth = np.append([True, False], rng.random(ROWS - 2) < rng.random())
    extras = {
        "sample_weight": np.append([1, 2], rng.integers(0, 4, ROWS - 2)),
        "where": np.append([True, True], rng.random(ROWS - 2) < 0.7),
    }
    extras = {key: extras[key] for key in keywords}
    weight = np.prod([np.ones(ROWS, int), *extras.values()], axis=0)
    classes = (
        list(zip(score[rows].tolist(), weight[rows].tolist(), strict=True))
        for rows in (truth & (weight > 0), ~truth & (weight > 0))
    )
    return {"y_true": truth, "y_score": score, **extras}, Case(
        *classes, float(np.finfo(np.float32 if narrow else np.float64).max)
    )


with_keywords = pytest.mark.parametrize(
    "keywords", [(), ("where",), ("sample_weight", "where")], ids=["plain", "masked", "weighted"]
)


@with_keywords
@pytest.mark.parametrize("name", DEFINITIONS)
def test_one_case_at_a_time(backend, name, keywords):
    function, options, definition = DEFINITIONS[name]
    metric, rng = backend.bind(function, **options), np.random.default_rng(0)
    for _ in range(30):
        arrays, case = random_rows(rng, keywords, backend.narrow)
        backend.assert_close(metric(**arrays), definition(case))


@with_keywords
@pytest.mark.parametrize("name", DEFINITIONS)
def test_a_batch_of_cases(backend, name, keywords):
    function, options, definition = DEFINITIONS[name]
    rng = np.random.default_rng(1)
    calls, cases = zip(
        *(random_rows(rng, keywords, backend.narrow) for _ in range(200)), strict=True
    )
    arrays = {key: np.stack([call[key] for call in calls]) for key in calls[0]}
    actual = backend.call(function, **arrays, **options, axis=1)
    backend.assert_close(np.transpose(actual), [definition(case) for case in cases])


@with_keywords
def test_the_roc_curve_holds_the_rates_at_every_threshold(backend, keywords):
    curve, rng = backend.bind(xm.roc_curve, compact=False), np.random.default_rng(2)
    for _ in range(30):
        arrays, case = random_rows(rng, keywords)
        points = list(dict.fromkeys(zip(*curve(**arrays), strict=True)))
        expected = [(float(fpr), float(1 - fnr), at) for at, fpr, fnr in case.rates()]
        backend.assert_close(points, expected)


@pytest.mark.parametrize("name", DEFINITIONS)
@pytest.mark.parametrize("scale", [2.0**-400, 0.1, 1e150])
def test_the_scale_of_the_weights_does_not_matter(name, scale):
    function, options, definition = DEFINITIONS[name]
    rng = np.random.default_rng(3)
    for _ in range(30):
        arrays, case = random_rows(rng, ["sample_weight"])
        arrays["sample_weight"] = arrays["sample_weight"] * scale
        np.testing.assert_allclose(function(**arrays, **options), definition(case), rtol=1e-12)
