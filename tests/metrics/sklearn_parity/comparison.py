"""Run one call through scikit-learn and through this library, and compare."""

import itertools
import warnings

import numpy as np
import pytest
import sklearn.exceptions
import sklearn.metrics

import xpmetrics as xm
from tests.backends import Target

NUMPY = Target("numpy")


def assert_matches(backend, name, *arrays, ours=None, nan_warns=False, **options):
    """The same result and, when eager, the same warnings.

    `ours` holds keywords for this library alone. `nan_warns` is for calls where scikit-learn
    returns NaN in silence.
    """
    expected, their_warnings = record(getattr(sklearn.metrics, name), *arrays, **options)
    actual, our_warnings = record(backend.call, getattr(xm, name), *arrays, **options, **ours or {})
    try:
        backend.assert_close(actual, expected)
        if backend.traced:
            assert not our_warnings
        elif nan_warns and np.isnan(expected).any():
            assert [each.category for each in our_warnings] == [xm.UndefinedMetricWarning]
        else:
            assert_same_warnings(our_warnings, their_warnings)
    except AssertionError as error:
        error.add_note(f"{name} of {arrays} with {options}")
        raise
    return actual


def assert_both_refuse(name, *arrays, match, **options):
    with pytest.raises((ValueError, TypeError)):
        record(getattr(sklearn.metrics, name), *arrays, **options)
    with pytest.raises((ValueError, TypeError), match=match):
        getattr(xm, name)(*arrays, **options)


def record(function, *args, **keywords):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return function(*args, **keywords), caught


def assert_same_warnings(ours, theirs):
    assert all(issubclass(each.category, UserWarning) for each in ours), _texts(ours)
    # NumPy's complaints about a division, and advice on a matrix's shape, say nothing of a metric.
    meant = [
        each
        for each in theirs
        if issubclass(each.category, UserWarning) and "single label" not in str(each.message)
    ]
    if any(each.category is sklearn.exceptions.UndefinedMetricWarning for each in meant):
        assert any(each.category is xm.UndefinedMetricWarning for each in ours), _texts(meant)
    assert bool(ours) == bool(meant), _texts(ours + meant)


def _texts(caught):
    return [str(each.message) for each in caught]


def combinations(**choices):
    """Every way to choose one value for each keyword."""
    return [dict(zip(choices, each, strict=True)) for each in itertools.product(*choices.values())]


def cases(*rows):
    """Parametrize `name, data, options`, with ids that spell out the call."""

    def spell(name, data, options):
        settings = (
            key if isinstance(value, np.ndarray) else f"{key}={value}"
            for key, value in options.items()
        )
        return "-".join([name, data, *settings]).replace(" ", "")

    return pytest.mark.parametrize(
        ("name", "data", "options"), [pytest.param(*row, id=spell(*row)) for row in rows]
    )
