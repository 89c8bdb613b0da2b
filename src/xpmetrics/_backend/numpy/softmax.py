"""The log-sum-exp of rows of logits on the CPU, with no temporary as large as they are."""

from collections.abc import Iterator

import numpy as np

from xpmetrics._backend.numpy.arrays import BLOCK
from xpmetrics._backend.portable import Backend
from xpmetrics._backend.runner import blocks_of
from xpmetrics._backend.standard import NativeArray

_TASK = 8 * BLOCK  # the logits that a thread takes at a time
_LONG_ROW = 256  # logits
# The powers to add in float32 before going on in float64. The roundings of equal terms add up, so a
# longer sum could be off by over 1e-6.
_NARROW_TERMS = 8


def of_labels(
    ops: Backend, logits: NativeArray, labels: NativeArray
) -> tuple[NativeArray, NativeArray]:
    """`Backend.softmax_of_labels` of a matrix of floats."""

    def of_task(rows: slice) -> tuple[NativeArray, NativeArray]:
        some, columns = logits[rows], labels[rows]
        top: NativeArray = ops.working_float(_largest_of_each_row(some))
        if not np.isfinite(top).all():
            return _joined(
                Backend.softmax_of_labels(ops, some[few], columns[few])
                for few in _rows_by(some, BLOCK)
            )
        shift, row_numbers = ops.softmax_shift(top), np.arange(len(some))
        rivals = _sums_of_rivals(some, columns, shift)
        own, top = ops.widen(some[row_numbers, columns]), ops.widen(top)
        # exp(logit - top) = exp(logit - shift) * exp(shift - top)
        gap: NativeArray = ops.widen(shift) - top
        return own - top, rivals * np.exp(gap)

    return _joined(ops.runner.map(of_task, _rows_by(logits, _TASK)))


def _largest_of_each_row(logits: NativeArray) -> NativeArray:
    """NaN counts as the largest. On short rows, `argmax` is several times as fast as `max`."""
    if logits.shape[1] >= _LONG_ROW:
        return logits.max(axis=1)
    return logits[np.arange(len(logits)), logits.argmax(axis=1)]


def _sums_of_rivals(logits: NativeArray, labels: NativeArray, shift: NativeArray) -> NativeArray:
    """Each row's sum of exp(logit - shift) outside the column of its label, in float64."""
    count, classes = logits.shape
    # A long row is folded onto itself, which leaves fewer numbers to be widened. Zeros pad it.
    folds = _NARROW_TERMS if classes >= _LONG_ROW else 1
    width, ones = -(-classes // folds), np.ones(folds, shift.dtype)
    ranges, is_shifted = _rows_by(logits, BLOCK // 2), shift.any()
    buffer = np.zeros((ranges[0].stop, folds * width), shift.dtype)  # shared, so it stays in cache
    folded = np.empty((count, width), shift.dtype)
    row_numbers = np.arange(len(buffer))
    for rows in ranges:
        given = logits[rows]
        padded = buffer[: len(given)] if folds > 1 else folded[rows]
        powers = padded[:, :classes]
        if is_shifted or given.dtype != powers.dtype:
            given = np.subtract(given.astype(powers.dtype, copy=False), shift[rows, None], powers)
        np.exp(given, powers)
        powers[row_numbers[: len(powers)], labels[rows]] = 0
        if folds > 1:
            np.matmul(ones, padded.reshape(-1, folds, width), out=folded[rows])
    return folded.sum(axis=1, dtype=np.float64)


def _rows_by(logits: NativeArray, size: int) -> list[slice]:
    """Cut the rows into ranges of about `size` logits each."""
    count, classes = logits.shape
    return blocks_of(count, max(1, size // classes))


def _joined(parts: Iterator[tuple[NativeArray, NativeArray]]) -> tuple[NativeArray, NativeArray]:
    own, rivals = map(np.concatenate, zip(*parts, strict=True))
    return own, rivals
