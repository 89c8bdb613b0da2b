"""Rows that are items, such as images, and the elements within them."""

import math
from dataclasses import replace
from typing import Any

from xpmetrics._backend import Array, Backend
from xpmetrics._intake import containers
from xpmetrics._intake.ids import per_row
from xpmetrics._intake.layout import RowKind, lay_out
from xpmetrics._intake.outline import LabelSearch, Outline
from xpmetrics._intake.rows import Inputs, Rows

_MASK = "where"  # the column that holds the mask of the elements


class ItemRows(RowKind):
    """Each row is an item along the first axis, and holds all its elements."""

    unit = "item"

    def lay_out(
        self, ops: Backend, inputs: Inputs, arguments: tuple[str, str], streamed: bool = False
    ) -> Rows:
        elements = lay_out(ops, inputs._replace(weight=None), None, arguments, streamed)
        return _as_items(elements, inputs)


class ElementRows(RowKind):
    """Each row is an element of an item, and takes its weight and ids from that item.

    These are the rows of pooled metrics that share an accumulator with means over items.
    """

    def lay_out(
        self, ops: Backend, inputs: Inputs, arguments: tuple[str, str], streamed: bool = False
    ) -> Rows:
        rows = super().lay_out(ops, inputs._replace(weight=None), arguments, streamed)
        if rows.origin.pooled is None:
            return rows  # which `ItemRows` refuses
        weight = _weight_of_items(ops, inputs.weight, rows.origin.pooled[0])
        rows = replace(rows, origin=replace(rows.origin, ids_by_item=True))
        if weight is None:
            return rows
        return replace(rows, weight=per_row(rows, "sample_weight", weight).truth)

    @property
    def key_parts(self) -> tuple[Any, ...]:
        return (*super().key_parts, "elements")


def _weight_of_items(ops: Backend, given: Any, count: int) -> Array | None:
    if given is None:
        return None
    weight = containers.to_numbers(ops, "sample_weight", given)
    if tuple(weight.shape) != (count,):
        raise ValueError(
            f"sample_weight must have a value for each of {count} items, but has shape "
            f"{tuple(weight.shape)}"
        )
    return weight


def _as_items(elements: Rows, inputs: Inputs) -> Rows:
    """Fold pooled elements, which have no weights, into a row for each item.

    Arrays go from `(elements[, columns])` to `(items, *item[, columns])`. The elements' mask
    becomes a column, and an item is masked only if all its elements are.
    """
    ops, shape, name = elements.ops, elements.origin.pooled, elements.arguments[0]
    if shape is None or len(shape) < 2:
        raise ValueError(f"{name} needs an axis of items and one or more of their elements")
    where = inputs.keep
    if where is not None and containers.to_array(ops, _MASK, where)[0].ndim < len(shape):
        raise ValueError(
            f"where is per element, so it needs all the axes of {name}, {shape}; to mask whole "
            "items, give the others a length of 1"
        )
    weight = _weight_of_items(ops, inputs.weight, shape[0])

    def folded(x: Array) -> Array:
        return ops.xp.reshape(x, (*shape, *x.shape[1:]))

    columns, keep = {key: folded(x) for key, x in elements.columns.items()}, elements.keep
    if keep is not None:
        numbers = elements.numeric_keep
        columns[_MASK] = folded(keep if numbers is None else ops.masked(keep, numbers, 0))
        keep = ops.xp.any(folded(keep), axis=tuple(range(1, len(shape))))
    origin = replace(elements.origin, pooled=None, item=shape[1:])
    truth, pred = folded(elements.truth), folded(elements.pred)
    size = shape[0] if elements.size else 0
    return Rows(
        ops,
        origin,
        elements.labels,
        (),
        size,
        truth,
        pred,
        weight,
        keep,
        columns,
        elements.streamed,
    )


def elements_of(items: Rows) -> Rows:
    """Undo `_as_items`: return a row for each element, without the weights.

    Plain rows count as items of one element.
    """
    ops, item = items.ops, items.origin.item
    each = math.prod(item)

    def flat(x: Array) -> Array:
        return ops.xp.reshape(x, (items.size * each, *x.shape[1 + len(item) :]))

    columns = {key: flat(x) for key, x in items.columns.items()}
    keep, numeric_keep = columns.pop(_MASK, None if item else items.keep), None
    if keep is not None and ops.kind(keep) != "bool":
        keep, numeric_keep = keep != 0, keep
    start = items.origin.start
    return replace(
        items,
        origin=replace(
            items.origin, pooled=(start + items.size, *item), item=(), start=start * each
        ),
        size=items.size * each,
        truth=flat(items.truth),
        pred=flat(items.pred),
        weight=None,
        keep=keep,
        columns=columns,
        numeric_keep=numeric_keep,
    )


def outline_of_elements(items: Outline) -> Outline:
    """The outline of `elements_of` those items."""
    return items._replace(
        size=items.size * math.prod(items.item),
        item=(),
        weight_type=None,
        columns=tuple(column for column in items.columns if column[0] != _MASK),
        search=items.search and LabelSearch(elements_of(items.search.rows)),
    )
