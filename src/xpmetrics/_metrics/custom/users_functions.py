"""Trials of a user's functions on a few made-up values, for mistakes that give plausible numbers.

They run on NumPy. A function that cannot, perhaps as it holds another library's array, is not
judged, and any error of its own is left for the real call to raise.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from xpmetrics._backend import HOST, NativeArray

_ROWS = 16
_SCALES = (1, -10, 30, 1e3, 1e6)  # as a term may be defined, or reduce, for only some values
_ROUNDING = 1e-6  # relative, as a function may work in float32


def _tried(function: Callable[..., Any], *arrays: NativeArray) -> NativeArray | None:
    """Return the function's result on copies of the arrays, as floats, or None if it raises."""
    try:
        with np.errstate(all="ignore"):
            return np.asarray(function(HOST.users_xp, *(x.copy() for x in arrays)), float)
    except Exception:
        return None


def _made_up_rows(columns: int | None, seed: int) -> NativeArray:
    """Return `(_ROWS,)` or `(_ROWS, columns)` values from 0 to 1.

    The first four rows are exactly 0 or 1, so that the two halves differ even for a term that looks
    for labels. The seeds 0 and 1 together give all four pairs of those labels.
    """
    values = np.random.default_rng(seed).random((_ROWS, columns or 1))
    values[:4] = (np.arange(4)[:, None] >> seed) % 2
    return values if columns else values[:, 0]


def require_term_by_row(
    term: Callable[..., Any], truth_columns: int | None, pred_columns: int | None
) -> None:
    """Raise if the term's value for a row depends on other rows.

    A term sees one block of the rows at a time, so its result would depend on the blocks.
    """
    truth, pred = _made_up_rows(truth_columns, 0), _made_up_rows(pred_columns, 1)
    for scale in _SCALES:
        _require_equal_in_halves(term, truth * scale, pred * scale)


def _require_equal_in_halves(
    term: Callable[..., Any], truth: NativeArray, pred: NativeArray
) -> None:
    whole = _tried(term, truth, pred)
    if whole is None or whole.shape[:1] != (_ROWS,):
        return
    for half in np.split(np.arange(_ROWS), 2):
        alone = _tried(term, truth[half], pred[half])
        if alone is None or alone.shape != whole[half].shape:
            return
        if not np.allclose(alone, whole[half], _ROUNDING, _ROUNDING**2, equal_nan=True):
            raise ValueError(
                "a term must work out each row by itself, as it sees only some of the rows at a "
                "time, but this one reduces or moves along them: make each mean a term of its "
                "own, and combine the means in the formula"
            )


def require_rising_cost(cost: Callable[..., Any]) -> None:
    """Raise if `cost(xp, fpr, fnr)` falls anywhere on a grid as either rate rises.

    The search for the least cost relies on that: it tries only the thresholds at positives, and
    takes a bin's bounds from its corners.
    """
    rates = np.unique(np.concat([np.linspace(0, 1, 65), 2.0 ** -np.arange(7, 30)]))
    fpr, fnr = np.meshgrid(rates, rates, indexing="ij")
    costs = _tried(cost, fpr.ravel(), fnr.ravel())
    if costs is None or costs.shape != (fpr.size,):
        return
    costs = costs.reshape(fpr.shape)
    for name, along in (("fpr", costs), ("fnr", costs.T)):
        before, after = along[:-1], along[1:]
        if np.any((after < before) & ~np.isclose(after, before, _ROUNDING, _ROUNDING**2)):
            raise ValueError(
                f"a cost must not fall as an error rate rises, but this one falls with {name}, so "
                "its least value could be missed: take it over the points of roc_curve instead"
            )
