"""The caller's `groups` or `clusters`, of any kind, as one id for each row."""

from dataclasses import replace
from typing import Any

import numpy as np

from xpmetrics._backend import Array, NativeArray
from xpmetrics._engine.call import refuse_lazy
from xpmetrics._engine.grouping import Grouping, unwrapped
from xpmetrics._intake import containers, keys
from xpmetrics._intake.ids import per_row
from xpmetrics._intake.rows import KnownLabels, Rows


def group_ids(rows: Rows, name: str, value: Any, keep: Array | None) -> Rows:
    """As `per_row`, but also for a categorical, dates, or a tuple of several keys.

    Those are numbered as strings are: the result's truth holds places among its `labels`.
    """
    named = keys.several(name, value)
    if name in named:
        return _of_one_key(rows, name, value, keep)
    refuse_lazy(f"a tuple of {name}", *value)
    _refuse_stacked_rows(rows, name, value)
    rows.ops.runner.refuse_trace(
        ValueError(f"the keys of {name} cannot be combined under a JAX trace: pass one integer id")
    )
    each = [_of_one_key(rows, own_name, key, keep) for own_name, key in named.items()]
    ops, first = rows.ops, replace(each[0], origin=replace(each[0].origin, arguments=(name, name)))
    if keep is not None and not ops.runner.read(ops.xp.any(keep), otherwise=True):
        return replace(first, truth=ops.full((rows.size,), 0, ops.int), labels=KnownLabels())

    # One key is added at a time, and the pairs that occur are numbered again, so none overflows.
    place, combinations = ops.full((rows.size,), 0, ops.int), [()]
    for ids in each:
        own = Grouping(ids, None)
        pair_codes = place * own.count + own.group_of_row()
        pairs = Grouping(replace(first, truth=pair_codes, labels=KnownLabels()), None)
        before, added = np.divmod(ops.to_host(pairs.ids), own.count)
        values = ids_on_host(own)
        combinations = [(*combinations[a], values[b]) for a, b in zip(before, added, strict=True)]
        place = pairs.group_of_row()
    return replace(first, truth=place, labels=_labels_for(keys.objects(combinations)))


def ids_on_host(grouping: Grouping) -> list[Any]:
    """Each group's id as a value of Python's. It waits."""
    ids = unwrapped(grouping.ids)
    return keys.as_python(ids if isinstance(ids, np.ndarray) else grouping.ops.to_host(ids))


def _of_one_key(rows: Rows, name: str, value: Any, keep: Array | None) -> Rows:
    found, ops = keys.numbered(name, value), rows.ops
    try:
        ids = per_row(rows, name, value if found is None else found.places, keep)
    except (TypeError, ValueError) as error:
        error.add_note(f"Several keys go in a tuple of columns: {name}=(first, second).")
        raise
    if found is None:
        return ids
    if ops.kind(ids.truth) == "float":
        is_missing = ids.truth != ids.truth if keep is None else (ids.truth != ids.truth) & keep
        if ops.runner.read(ops.xp.any(is_missing), otherwise=False):
            raise ValueError(
                f"{name} has a missing key at position {int(ops.argmin(ops.as_int(~is_missing)))}: "
                "fill it in, or leave its row out with where="
            )
    return replace(ids, labels=_labels_for(found.values))


def _labels_for(values: NativeArray) -> KnownLabels:
    items = keys.as_python(values)
    names = list(map(keys.as_text, items))
    are_strings = all(isinstance(item, str) for item in items)
    return KnownLabels(names, keys=containers.text_array(names) if are_strings else values)


def _refuse_stacked_rows(rows: Rows, name: str, value: tuple[Any, ...]) -> None:
    """Where axes are pooled, a tuple of arrays could also be one key, listed along the first."""
    pooled = rows.origin.pooled
    if pooled is not None and (len(value), *np.shape(value[0])) == pooled:
        raise ValueError(
            f"{name} could be {len(value)} keys, or one key of shape {pooled}: pass one key as an "
            "array or a list, and give each of several keys all the pooled axes"
        )
