"""Pairs of `y_true` and a prediction. Every float is exact in float32, as JAX without x64 needs."""

import numpy as np

ROWS = 40
_rng = np.random.default_rng(7)

COUNTS = _rng.integers(1, 5, ROWS)
WEIGHTS = _rng.integers(0, 12, ROWS) / 4
POSITIVE_WEIGHTS = WEIGHTS + 0.25
WEIGHT_CHOICES = [None, COUNTS, WEIGHTS]


def _labels(values, columns=()):
    y_true = _rng.choice(values, (ROWS, *columns))
    guesses = _rng.choice(values, y_true.shape)
    return y_true, np.where(_rng.random(y_true.shape) < 0.6, y_true, guesses)


def _indicators():
    y_true, y_pred = _labels([0, 1], columns=[4])
    # Each row has a true and a predicted label, so the averages over samples are defined.
    y_true[y_true.sum(axis=1) == 0, 0] = 1
    y_pred[y_pred.sum(axis=1) == 0, 1] = 1
    return y_true, y_pred


def _probabilities(classes):
    """Rows of 64ths that sum to 1 and lean towards the true class."""
    y_true = _rng.permutation(np.arange(ROWS) % classes)
    shares = _rng.multinomial(48 - classes, _rng.dirichlet(np.ones(classes), ROWS)) + 1
    return y_true, (shares + 16 * np.eye(classes)[y_true]) / 64


def _values(*columns):
    y_true = _rng.integers(32, 256, (ROWS, *columns)) / 16
    return y_true, y_true + _rng.integers(-24, 40, y_true.shape) / 16


def _arrays(*values):
    return tuple(map(np.array, values))


LABELS = {
    "binary": _labels([0, 1]),
    "booleans": _labels([False, True]),
    "signs": _labels([-1, 1]),
    "two_others": _labels([3, 8]),
    "whole_floats": _labels([0.0, 1.0]),
    "two_words": _labels(["ham", "spam"]),
    "multiclass": _labels([0, 1, 2, 3]),
    "scattered": _labels([-7, 2, 40, 1000]),
    "words": _labels(["ant", "bee", "cow"]),
    "multilabel": _indicators(),
    "all_negative": _arrays([0, 0, 0], [0, 0, 0]),
    "all_positive": _arrays([1, 1, 1], [1, 1, 1]),
    "all_wrong": _arrays([0, 1, 1], [1, 0, 0]),
    "none_predicted": _arrays([0, 1, 1], [0, 0, 0]),
    "none_true": _arrays([0, 0, 0], [0, 1, 0]),
    "one_row": _arrays([1], [0]),
    "lopsided": _arrays([0, 0, 1, 1, 2], [0, 3, 1, 0, 0]),
    "empty_rows": _arrays([[0, 0, 0], [1, 0, 0], [0, 0, 0]], [[0, 0, 0], [1, 1, 0], [1, 0, 0]]),
}
DEGENERATE_BINARY = [
    "all_negative",
    "all_positive",
    "all_wrong",
    "none_predicted",
    "none_true",
    "one_row",
]

_two, _four = _probabilities(2), _probabilities(4)
PROBABILITIES = {
    "binary": (_two[0], _two[1][:, 1]),
    "booleans": (_two[0] == 1, _two[1][:, 1]),
    "signs": (2 * _two[0] - 1, _two[1][:, 1]),
    "two_others": (5 * _two[0] + 3, _two[1][:, 1]),
    "two_words": (np.array(["ham", "spam"])[_two[0]], _two[1][:, 1]),
    "two_columns": _two,
    "multiclass": _four,
    "scattered": (np.array([-7, 2, 40, 1000])[_four[0]], _four[1]),
    "words": (np.array(["ant", "bee", "cow", "doe"])[_four[0]], _four[1]),
    "one_hot": (np.eye(4, dtype=int)[_four[0]], _four[1]),
    "class_absent": (np.minimum(_four[0], 2), _four[1]),
}

VALUES = {
    "single": _values(),
    "column": _values(1),
    "outputs": _values(3),
    "integers": (_rng.integers(1, 30, ROWS), _rng.integers(1, 30, ROWS)),
    "signed": tuple(each - 8 for each in _values()),
    "perfect": _arrays([1.0, 2.5, 4.0], [1.0, 2.5, 4.0]),
    "constant": _arrays([2.0, 2.0, 2.0], [1.0, 2.0, 4.0]),
    "constant_perfect": _arrays([2.0, 2.0, 2.0], [2.0, 2.0, 2.0]),
    "constant_shifted": _arrays([2.0, 2.0, 2.0], [3.0, 3.0, 3.0]),
    "constant_output": _arrays([[1.0, 2], [3, 2], [8, 2]], [[1.5, 2], [3, 1], [7, 4]]),
    "zeros": _arrays([0.0, 0.0, 3.0], [0.5, 2.0, 2.0]),
    "one_row": _arrays([1.0], [2.0]),
}


def weight_choices(y_true):
    """No weights, whole ones, and fractions: with zeros only where there are rows to spare."""
    return WEIGHT_CHOICES if len(y_true) == ROWS else [None, COUNTS[: len(y_true)] / 4]
