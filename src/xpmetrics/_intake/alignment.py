"""Inputs that label their rows or axes: pandas' and xarray's.

Inputs are paired by position. Where their labels show that this pairs the wrong values, the call is
refused.
"""

import sys
from collections.abc import Mapping
from itertools import combinations, permutations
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
        if axis is None or isinstance(axis, tuple):
            _refuse_wrong_broadcast(labelled)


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
                f"are in another order: call {name}.transpose() with that of {first_name}"
            )
        for dim in shared:
            is_indexed = dim in first.indexes and dim in array.indexes
            if is_indexed and _first_shuffled(first.indexes[dim], array.indexes[dim]) is not None:
                raise ValueError(
                    f"{first_name} and {name} hold the same coordinates of {dim!r} in another "
                    f"order: align them with {name}.reindex_like({first_name})"
                )


def _refuse_wrong_broadcast(arrays: Mapping[str, Any]) -> None:
    """An input with fewer axes is broadcast along the last pooled ones, whatever their names."""
    for (full_name, full), (name, array) in permutations(arrays.items(), 2):
        if name in ("sample_weight", "where") or name.startswith(("groups", "clusters")):
            last = slice(full.ndim - array.ndim, None)
            fits = set(array.dims) < set(full.dims) and full.shape[last] == array.shape
            if fits and full.dims[last] != array.dims and full_name == next(iter(arrays)):
                raise ValueError(
                    f"{name} has the dimensions {array.dims}, but by position it would go along "
                    f"{full.dims[last]}: pass {name}.broadcast_like({full_name})"
                )
