"""Rows by the names that `update` and `evaluate` share, and ways to cut and compare them."""

from functools import partial
from itertools import pairwise

import numpy as np

import xpmetrics as xm


def rows_of(example, seed=0, size=48):
    y_true, y_pred = example.inputs(seed, size)
    return {"y_true": y_true, "y_pred": y_pred, **example.per_row(seed, size)}


def metric_of(example):
    return partial(example.function, **example.options, **example.static)


def pick(rows, index):
    return {name: values[index] for name, values in rows.items()}


def cut(rows, *edges):
    """Batches that start at each edge. A repeated edge makes an empty batch."""
    return [pick(rows, slice(*ends)) for ends in pairwise([0, *edges, None])]


def in_one_call(metrics, rows, **keywords):
    rows = dict(rows)
    return xm.evaluate(metrics, rows.pop("y_true"), rows.pop("y_pred"), **rows, **keywords)


def fed(accumulator, batches, move=np.asarray):
    for batch in batches:
        accumulator = accumulator.update(**{name: move(x) for name, x in batch.items()})
    return accumulator


def scored_trials(size, seed=0, dtype=np.float32):
    """Two overlapping classes, of which 30% is positive."""
    rng = np.random.default_rng(seed)
    truth = (rng.random(size) < 0.3).astype(np.int64)
    return {"y_true": truth, "y_pred": (rng.normal(size=size) + truth).astype(dtype)}


def assert_same(actual, expected, rtol=1e-12):
    """The same structure, shapes and kinds of number, and the same values within `rtol`."""
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        for key in expected:
            try:
                assert_same(actual[key], expected[key], rtol)
            except AssertionError as error:
                error.add_note(f"in {key}")
                raise
    elif isinstance(expected, tuple | list):
        assert type(actual) is type(expected)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, rtol)
    elif expected is None or isinstance(expected, str):
        assert actual == expected
    else:
        actual, expected = np.asarray(actual), np.asarray(expected)
        assert (actual.shape, actual.dtype.kind) == (expected.shape, expected.dtype.kind)
        # A value that is 0 but for rounding has no relative error to speak of.
        np.testing.assert_allclose(actual, expected, rtol=rtol, atol=1e-15)
