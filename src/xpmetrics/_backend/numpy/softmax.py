"""The log-sum-exp of rows of logits on the CPU, with no temporary as large as they are."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from xpmetrics._backend.numpy.arrays import BLOCK
from xpmetrics._backend.portable import Backend
from xpmetrics._backend.runner import blocks_of
from xpmetrics._backend.standard import NativeArray


class RowKernels(NamedTuple):
    """The functions that pass over a matrix of logits, and how many logits they take at a time."""

    largest: Callable[[NativeArray], NativeArray]  # of each row
    exp: Callable[[NativeArray, NativeArray], Any]  # into the second array
    multiply: Callable[[NativeArray, NativeArray, NativeArray], Any]  # into the third
    add_up: Callable[[NativeArray], NativeArray]  # each row, in a tree, so float32 keeps its digits
    at_a_time: int  # logits
    task_size: int | None  # logits for each of our threads; None if the passes have their own


NUMPY_KERNELS = RowKernels(
    largest=partial(np.max, axis=1),
    exp=np.exp,
    multiply=np.multiply,
    add_up=partial(np.add.reduce, axis=1),
    at_a_time=BLOCK // 2,
    task_size=8 * BLOCK,
)


def of_labels(
    ops: Backend, kernels: RowKernels, logits: NativeArray, labels: NativeArray
) -> tuple[NativeArray, NativeArray]:
    """`Backend.softmax_of_labels` of a matrix of floats."""

    def of_task(rows: slice) -> tuple[NativeArray, NativeArray]:
        some, columns = logits[rows], labels[rows]
        top: NativeArray = ops.working_float(kernels.largest(some))
        if not np.isfinite(top).all():
            return _joined(
                Backend.softmax_of_labels(ops, some[few], columns[few])
                for few in _rows_by(some, BLOCK)
            )
        shift, rivals = ops.softmax_shift(top), np.empty(len(some))
        row_numbers = np.arange(len(some))
        for few, powers in _exponentials(kernels, some, shift):
            powers[row_numbers[: len(powers)], columns[few]] = 0
            rivals[few] = kernels.add_up(powers)
        own, top = ops.widen(some[row_numbers, columns]), ops.widen(top)
        # exp(logit - top) = exp(logit - shift) * exp(shift - top)
        gap: NativeArray = ops.widen(shift) - top
        return own - top, rivals * np.exp(gap)

    return _joined(ops.runner.map(of_task, _rows_by(logits, kernels.task_size)))


def scaled_softmax(
    ops: Backend,
    kernels: RowKernels,
    logits: NativeArray,
    top: NativeArray,
    scale: NativeArray,
    out: NativeArray,
) -> None:
    """Fill `out` with exp(logits - top) * scale, which is the gradient of a sum of those powers.

    `logits` and `out` are `(rows, classes)`. `top` and `scale` are `(rows,)`.
    """
    shift = ops.softmax_shift(top)
    gap: NativeArray = ops.widen(shift) - ops.widen(top)
    factor = (scale * np.exp(gap)).astype(out.dtype)

    def fill(rows: slice) -> None:
        for few, powers in _exponentials(kernels, logits[rows], shift[rows]):
            kernels.multiply(powers, factor[rows][few, None], out[rows][few])

    list(ops.runner.map(fill, _rows_by(logits, kernels.task_size)))


def _rows_by(logits: NativeArray, size: int | None) -> list[slice]:
    """Cut the rows into ranges of about `size` logits each. None gives one range."""
    count, classes = logits.shape
    return blocks_of(count, count if size is None else max(1, size // classes))


def _joined(parts: Iterator[tuple[NativeArray, NativeArray]]) -> tuple[NativeArray, NativeArray]:
    own, rivals = map(np.concatenate, zip(*parts, strict=True))
    return own, rivals


def _exponentials(
    kernels: RowKernels, logits: NativeArray, shift: NativeArray
) -> Iterator[tuple[slice, NativeArray]]:
    """Yield ranges of rows, each with its exp(logits - shift).

    All share one buffer, which so stays in cache. Use each before asking for the next.
    """
    ranges = _rows_by(logits, kernels.at_a_time)
    is_shifted = shift.any()
    buffer = np.empty(logits[ranges[0]].shape, shift.dtype)
    for rows in ranges:
        powers, given = buffer[: rows.stop - rows.start], logits[rows]
        if is_shifted or given.dtype != powers.dtype:
            given = np.subtract(given.astype(powers.dtype, copy=False), shift[rows, None], powers)
        kernels.exp(given, powers)
        yield rows, powers
