"""Inputs that label their rows or axes: pandas' and xarray's.

Inputs are paired by position. Where their labels show that this pairs the wrong values, the call is
refused.
"""

import sys
from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from xpmetrics._backend import are_plain


def is_data_array(value: Any) -> bool:
    """Whether it is xarray's."""
    return isinstance(value, getattr(sys.modules.get("xarray"), "DataArray", ()))


def data_of(value: Any) -> Any:
    """The array within a `DataArray`, which may be any library's. Other values stay as they are."""
    return value.data if is_data_array(value) else value


def may_be_labelled() -> bool:
    """A quick test for the calls that need not look for a `DataArray`."""
    return "xarray" in sys.modules


def refuse_misaligned(inputs: Mapping[str, Any], axis: object = 0) -> None:
    """Raise if the labels of two named inputs disagree with their positions.

    The truth comes first. `axis` is that of the samples.
    """
    pandas = sys.modules.get("pandas")  # which xarray imports
    if pandas is None or are_plain(inputs.values()):
        return
    indexes = [
        (name, value.axes[-1 if axis in (1, -1) else 0])
        for name, value in inputs.items()
        if isinstance(value, (pandas.Series, pandas.DataFrame))
    ]
    for (first_name, first), (name, index) in combinations(indexes, 2):
        if (place := _first_shuffled(first, index)) is not None:
            raise ValueError(
                f"the indexes of {first_name} and {name} hold the same keys in another order, "
                f"first at position {place}: align them with "
                f"{name}.loc[{first_name}.index], or pass .to_numpy() to pair rows by position"
            )
    if labelled := {name: value for name, value in inputs.items() if is_data_array(value)}:
        _refuse_other_dimensions(labelled)
        truth = next(iter(inputs.values()))
        _refuse_other_places(labelled, axis, len(getattr(truth, "shape", ())))


def _first_shuffled(first: Any, second: Any) -> int | None:
    """If two pandas indexes hold the same keys in another order: the first place that differs."""
    if len(first) != len(second) or first.equals(second):
        return None
    keys = first.to_flat_index().astype(object).append(second.to_flat_index().astype(object))
    a, b = sys.modules["pandas"].factorize(keys)[0].reshape(2, -1)
    is_shuffled = np.array_equal(np.sort(a), np.sort(b)) and (a != b).any()
    return int(np.argmax(a != b)) if is_shuffled else None


def _refuse_other_dimensions(arrays: Mapping[str, Any]) -> None:
    for (first_name, first), (name, array) in combinations(arrays.items(), 2):
        shared = [dim for dim in first.dims if dim in array.dims]
        is_moved = first.ndim == array.ndim and any(
            first.dims.index(dim) != array.dims.index(dim) for dim in shared
        )
        if is_moved or shared != [dim for dim in array.dims if dim in shared]:
            raise ValueError(
                f"{first_name} has the dimensions {first.dims} and {name} has {array.dims}, which "
                f"are in another order: call .transpose() on one of them"
            )
        for dim in shared:
            is_indexed = dim in first.indexes and dim in array.indexes
            if is_indexed and _first_shuffled(first.indexes[dim], array.indexes[dim]) is not None:
                raise ValueError(
                    f"{first_name} and {name} hold the same coordinates of {dim!r} in another "
                    f"order: align them with .reindex_like()"
                )


def _refuse_other_places(arrays: Mapping[str, Any], axis: Any, truth_axes: int) -> None:
    """Raise if an input with fewer dimensions would be read along others than its own.

    It is read along the first dimensions of the largest input, or along the last of its samples.
    """
    full_name, full = max(arrays.items(), key=lambda named: named[1].ndim)
    is_pooled = axis is None or isinstance(axis, tuple)
    places = range(truth_axes or full.ndim) if axis is None else axis if is_pooled else [axis]
    if not all(isinstance(at, int) and -full.ndim <= at < full.ndim for at in places):
        return  # the layout says what is wrong with the axis
    samples = tuple(full.dims[at] for at in places)
    for name, array in arrays.items():
        if not array.dims or not set(array.dims) < set(full.dims):
            continue
        leads = array.dims == full.dims[: array.ndim] and (is_pooled or samples[0] in array.dims)
        if not (leads or array.dims == samples[-array.ndim :]):
            raise ValueError(
                f"{name} has the dimensions {array.dims}, but by position it would go along "
                f"{samples[-array.ndim :]}, of those of {full_name}, {full.dims}: transpose that, "
                "pass another axis=, or use broadcast_like"
            )
