"""Groups of rows, laid out as batches.

Groups of like size are padded to one length and stacked, so that every metric gets groups from
its batch axes, and the loop runs over a few size classes rather than over the groups.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from xpmetrics._backend import Array, NativeArray, map_leaves
from xpmetrics._intake import containers, decoders, limits, options
from xpmetrics._intake.decoders import Classes, integers
from xpmetrics._intake.rows import Rows, label_span
from xpmetrics._intake.samples import Reader, Samples

# A size class spans a ratio of 1.5, which bounds the padding.
_SIZE_CLASSES = np.ceil(1.5 ** np.arange(100))


class Grouping:
    """Which group each row is in, given rows whose truth holds the ids.

    `codes`, of shape `(rows,)`, numbers the ids in their order from 0 to `span - 1`, and is `span`
    at a row of no group. To number dense ids by subtraction saves a sort, so not every code need be
    a group: `chosen` lists the `count` codes that are, or is None if all are. `option` is the
    caller's name for `num_groups`.
    """

    def __init__(self, ids: Rows, num_groups: int | None, option: str = "num_groups") -> None:
        ops, xp, name = ids.ops, ids.ops.xp, ids.arguments[0]
        self.ops = ops
        if ids.labels.names is not None and num_groups is not None:
            held = "strings" if ids.labels.keys is None else "categories, dates or tuples"
            raise TypeError(f"{option} is for the ids 0..g-1, but {name} holds {held}")
        decoder: Any = integers
        self._is_unsigned = num_groups is None and ids.truth.dtype == xp.uint64
        if self._is_unsigned:  # hashes, say: shifted into the signed range, in their order
            ids = replace(ids, truth=~ops.keys(ids.truth))
        if num_groups is not None:
            self.span = options.count(option, num_groups, most=limits.GROUPS)
            hint = f" (0 to {self.span - 1}, as {option}={self.span})"
            decoder = Classes(range(self.span), hint=hint)
        elif ids.labels.names is None:
            advice = f"pass {option}=, with ids 0..g-1"
            ops.runner.refuse_trace(
                ValueError(f"the groups cannot be found under a JAX trace: {advice}")
            )
        read, validity = Reader(decoder, decoders.ignored).read(ids, may_wait=True)
        self.has_bad_id = validity.faults != 0  # only under a trace; else that has raised
        codes = read.truth
        if num_groups is not None:
            labels = ops.arange(self.span)
        elif ids.labels.names is not None:
            labels = ops.arange(len(ids.labels.names))
        else:
            labels, codes = _numbered(ids, codes)
        self.span = labels.shape[0]
        self.codes = codes if ids.keep is None else xp.where(ids.keep, codes, self.span)
        self.sizes = ops.scatter_add(self.codes, None, self.span + 1)[:-1]
        self.chosen = None
        if num_groups is None and not ops.runner.read(ops.all(self.sizes > 0), otherwise=True):
            self.chosen, labels = ops.compress(self.sizes > 0, ops.arange(self.span), labels)
        self.count: int = labels.shape[0]
        if not self.count:
            raise ValueError(f"{name} gives no group: every row is masked or shared")
        self._names, self._keys, self._labels = ids.labels.names, ids.labels.keys, labels
        self._is_boolean = (
            num_groups is None and ids.labels.names is None and ops.kind(ids.truth) == "bool"
        )

    @property
    def ids(self) -> Any:
        """Any but numbers come wrapped, so that they pass a backend and stay on the host."""
        if self._is_unsigned:
            # Flipping the sign bit undoes the shift into the signed range.
            return self.ops.xp.astype(self._labels ^ -(1 << 63), self.ops.xp.uint64)
        if self._names is None:
            return self._labels != 0 if self._is_boolean else self._labels
        shown = slice(None) if self.chosen is None else self.ops.to_host(self.chosen)
        keys = containers.text_array(self._names) if self._keys is None else self._keys
        return _OnHost(keys[shown])

    def select(self, per_code: Array) -> Array:
        """From a last axis of codes to one of groups."""
        if self.chosen is None:
            return per_code[..., : self.span]
        return self.ops.xp.take(per_code, self.chosen, axis=per_code.ndim - 1)

    def group_of_row(self) -> Array:
        """The place of each row's group. A row of none has any place."""
        codes = self.ops.clip(self.codes, None, self.span - 1)
        if self.chosen is None:
            return codes
        places = self.ops.as_int(self.ops.running_sum(self.sizes > 0)) - 1
        return self.ops.take(self.ops.clip(places, 0), codes)

    def members(self) -> Iterator[Array]:
        """The rows of each group in turn, in their own order. Waits."""
        order = self.ops.xp.argsort(self.codes, stable=True)
        stops = np.cumsum(self.ops.to_host(self.select(self.sizes))).astype(int).tolist()
        return (order[start:stop] for start, stop in zip([0, *stops], stops, strict=False))

    def apply(
        self,
        samples: Samples,
        function: Callable[[Samples, Callable[[Array], Array]], Any],
        shared: Array | None = None,
        cells: Callable[[int], int] = lambda rows: 0,
    ) -> Any:
        """`function` of the groups as a last batch axis. The rows marked `shared` join each.

        It is also given the way to bring any other per-row array into that layout. `cells` is the
        size of what it builds for a group of so many rows.
        """
        ops, xp, depth = self.ops, self.ops.xp, len(samples.batch)
        order = ops.sort_order(self.codes)[1]
        sizes = ops.as_int(self.select(self.sizes))
        starts = ops.as_int(ops.running_sum(sizes)) - sizes
        by_size = ops.sort_order(-sizes)[1]
        common = None if shared is None else ops.runner.places_of(shared)
        if common is not None:
            shared = None
        elif shared is not None:  # under a trace, all the rows join each group, behind a mask
            common = ops.arange(samples.size)

        def of_slab(slab: _Slab) -> Any:
            groups, place = by_size[slab.first : slab.stop], ops.arange(slab.length)
            size = ops.take(sizes, groups)[:, None]
            # Padding repeats the group's own last row, so that it brings in no strange value.
            index = ops.take(starts, groups)[:, None] + xp.minimum(place, size - 1)
            index, member = ops.take(order, ops.clip(index, 0)), place < size
            if common is not None:
                shape = (index.shape[0], common.shape[0])
                joins = (
                    ops.full(shape, True, xp.bool)
                    if shared is None
                    else xp.broadcast_to(shared, shape)
                )
                index = xp.concat([index, xp.broadcast_to(common, shape)], axis=-1)
                member = xp.concat([member, joins], axis=-1)

            def arrange(x: Array) -> Array:
                taken = xp.take(x, xp.reshape(index, (-1,)), axis=depth)
                return xp.reshape(taken, (*x.shape[:depth], *index.shape, *x.shape[depth + 1 :]))

            stacked = samples.rearranged((*samples.batch, index.shape[0]), arrange)
            if slab.padded:
                stacked = stacked.among(xp.reshape(member, (*[1] * depth, *member.shape)))
            return function(stacked, arrange)

        def elements(length: int) -> int:
            rows = length + (0 if common is None else common.shape[0])
            columns = math.prod(samples.pred.shape[depth + 1 :])
            return math.prod(samples.batch) * ((rows + 1) * columns + cells(rows))

        slabs = self._slabs(ops.take(sizes, by_size), samples.size, elements)
        parts = list(ops.runner.map(of_slab, slabs))
        back = ops.sort_order(by_size)[1]
        return map_leaves(lambda *xs: xp.take(xp.concat(xs, axis=depth), back, axis=depth), *parts)

    def split(
        self, samples: Samples, function: Callable[..., Any], cells: Callable[[int], int]
    ) -> Any:
        """`apply` with no shared rows."""
        return self.apply(samples, function, None, cells)

    def _slabs(
        self, falling: Array, rows: int, elements: Callable[[int], int]
    ) -> Iterator["_Slab"]:
        """Cut the groups, whose sizes are `falling`, into slabs that are each padded to one length.

        `elements` gives the memory that one group of so many rows takes.
        """
        ops = self.ops
        if not ops.runner.can_read:
            # The sizes are unknown, but the j-th largest group has at most rows / j.
            first = 0
            while first < self.count:
                stop = min(4 * first + 3, self.count)
                yield _Slab(first, stop, max(1, rows // (first + 1)), True)
                first = stop
            return
        found = ops.locate(-falling, ops.as_int(ops.asarray(-_SIZE_CLASSES[::-1])))[1]
        bounds = np.unique(np.concat([[0], ops.to_host(found), [self.count]])).astype(np.int64)
        ends = np.stack([bounds[:-1], bounds[1:] - 1])
        longest, shortest = ops.to_host(ops.take(falling, ops.asarray(ends))).tolist()
        for first, stop, length, least in zip(
            bounds.tolist(), bounds[1:].tolist(), longest, shortest, strict=False
        ):
            step = max(1, ops.runner.slab_size // elements(length))
            for at in range(first, stop, step):
                yield _Slab(at, min(at + step, stop), max(length, 1), least < max(length, 1))


class _Slab(NamedTuple):
    """Some groups, by their rank in size, and the length to pad them to."""

    first: int
    stop: int
    length: int
    padded: bool


class _OnHost:
    """Strings or other keys, which a backend must not try to export with the arrays of a result."""

    def __init__(self, array: NativeArray) -> None:
        self.array = array


def unwrapped(ids: Any) -> Any:
    """`Grouping.ids` as the caller gets them: an array of the backend, or else one on the host."""
    return ids.array if isinstance(ids, _OnHost) else ids


def _numbered(ids: Rows, labels: Array) -> tuple[Array, Array]:
    """Rising candidates for the ids, and each row's place among them."""
    ops = ids.ops
    low, high = label_span(ids, "truth")
    if high - low < 2 * ids.size:
        return ops.arange(high - low + 1) + low, labels - low if low else labels
    ordered, order = ops.sort_order(labels)
    starts = ops.prepend(True, ordered[1:] != ordered[:-1])
    # `order` is a permutation, so this scatter just puts each rank back at its row.
    places = ops.scatter_add(order, ops.running_sum(starts) - 1, ids.size)
    return ops.compress(starts, ordered)[0], ops.as_int(places)
