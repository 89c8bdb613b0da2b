"""The log-sum-exp of rows of logits on the CPU, with no temporary as large as they are."""

from collections.abc import Iterator

import numpy as np

from xpmetrics._backend.numpy.arrays import BLOCK
from xpmetrics._backend.portable import Backend
from xpmetrics._backend.runner import blocks_of
from xpmetrics._backend.standard import NativeArray

_TASK = 8 * BLOCK  # the logits that a thread takes at a time
_LONG_ROW = 256  # logits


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
        shift, rivals = ops.softmax_shift(top), np.empty(len(some))
        row_numbers = np.arange(len(some))
        for few, powers in _exponentials(some, shift):
            powers[row_numbers[: len(powers)], columns[few]] = 0
            rivals[few] = _sum_of_each_row(powers)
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


def _sum_of_each_row(powers: NativeArray) -> NativeArray:
    """A long row is summed in a tree, so float32 keeps its digits. A short one takes float64."""
    if powers.shape[1] >= _LONG_ROW:
        return np.add.reduce(powers, axis=1)
    return np.vecdot(powers, np.ones(powers.shape[1]))


def _rows_by(logits: NativeArray, size: int) -> list[slice]:
    """Cut the rows into ranges of about `size` logits each."""
    count, classes = logits.shape
    return blocks_of(count, max(1, size // classes))


def _joined(parts: Iterator[tuple[NativeArray, NativeArray]]) -> tuple[NativeArray, NativeArray]:
    own, rivals = map(np.concatenate, zip(*parts, strict=True))
    return own, rivals


def _exponentials(logits: NativeArray, shift: NativeArray) -> Iterator[tuple[slice, NativeArray]]:
    """Yield ranges of rows, each with its exp(logits - shift).

    All share one buffer, which so stays in cache. Use each before asking for the next.
    """
    ranges = _rows_by(logits, BLOCK // 2)
    is_shifted = shift.any()
    buffer = np.empty(logits[ranges[0]].shape, shift.dtype)
    for rows in ranges:
        powers, given = buffer[: rows.stop - rows.start], logits[rows]
        if is_shifted or given.dtype != powers.dtype:
            given = np.subtract(given.astype(powers.dtype, copy=False), shift[rows, None], powers)
        yield rows, np.exp(given, powers)
