"""The accumulator as users see it: an immutable value, whose streams do the work."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from xpmetrics._backend import detached, register_pytree
from xpmetrics._engine.call import refuse_lazy
from xpmetrics._intake import keys
from xpmetrics._intake.alignment import data_of, refuse_misaligned
from xpmetrics._tools.intervals.settings import BootstrapSettings
from xpmetrics._tools.results import Grouped
from xpmetrics._tools.selection import Metrics, Selection, given, select
from xpmetrics._tools.streams.setup import Setup
from xpmetrics._tools.streams.stream import Computed, Stream
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label

# Before the names of the second stream's arrays. No metric's name has two hyphens in a row.
_OF_ITEMS = "items--"


class Accumulator:
    """Metrics of rows that come a batch at a time, in any split and any order.

    It is immutable: `update` and `merge` return a new one. It is a JAX pytree. To keep it, use
    `state_dict`: a pickle is for transport within one version of xpmetrics.

    Parameters
    ----------
    metrics, **options
        As in `evaluate`, but no plain functions: see `xpmetrics.extend`. Beside a
        `mean_over_items`, weights, groups and clusters have a value for each item.
    bins
        None keeps rank metrics exact, by holding the scores. A count, or rising edges, gives them
        a state of fixed size in which a bin counts as a tie, and `bounds` for the exact value.
    num_classes
        Says that the labels are 0..k-1. Counts over several classes need this or ``labels``.
    like
        An example prediction. It fixes the state's shapes before any update, as the carry of
        `lax.scan` needs.
    group_count
        Keeps each metric apart for so many groups, whose ids 0..g-1 `update` takes.
    intervals
        Also keeps what `interval` needs: each statistic for each of 128 buckets of the rows.
    class_weight, ignore_index, axis
        The shared keywords: see `xpmetrics`. The classes cannot be ``"balanced"`` in a stream.

    Examples
    --------
    >>> acc = xm.Accumulator("accuracy_score").update([1, 1, 1], [1, 1, 1]).update([1], [0])
    >>> float(acc.compute())
    0.75
    """

    __slots__ = ("_selection", "_streams")
    _selection: Selection
    # One, or two if there are means over items beside other metrics, as their rows differ.
    _streams: tuple[Stream, ...]

    def __init__(
        self,
        metrics: Metrics,
        *,
        bins: int | ArrayLike | None = None,
        num_classes: int | None = None,
        axis: Axis = 0,
        like: ArrayLike | None = None,
        group_count: int | None = None,
        intervals: bool = False,
        class_weight: ClassWeight | None = None,
        ignore_index: Label | None = None,
        **options: Any,
    ) -> None:
        keywords = {**options, **given(class_weight=class_weight, ignore_index=ignore_index)}
        selection, columns = select(metrics, keywords, given(num_classes=num_classes))
        for name in columns:
            raise TypeError(f"{name} has a value per row: pass it to update")
        streams = [Stream.of(x) for x in _setups(selection, bins, axis, group_count, intervals)]
        if like is not None:
            streams = [stream.shaped_like(detached(data_of(like))) for stream in streams]
        # The setups hold copies of the options, so the caller's own need not be kept.
        copied = {item.key: item for stream in streams for item in stream.setup.selection.items}
        selection = selection._replace(items=[copied[item.key] for item in selection.items])
        self.__setstate__((selection, tuple(streams)))

    def update(
        self,
        y_true: ArrayLike | None,
        y_pred: ArrayLike,
        sample_weight: ArrayLike | None = None,
        where: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        clusters: ArrayLike | None = None,
        **columns: ArrayLike | None,
    ) -> "Accumulator":
        """With one more batch, which may be empty, wholly masked, or of one class.

        In host memory, bad values raise at once. On a device the update does not wait: they are
        remembered, and `compute` raises. PyTorch tensors are detached from their graphs.

        Parameters
        ----------
        y_true, y_pred
            As the metrics take them.
        sample_weight, where
            The shared keywords: see `xpmetrics`.
        groups
            With ``group_count``: the id of each row's group. An eager update then waits for the
            device.
        clusters
            With ``intervals``: a key for each row, such as its speaker, or a tuple of several
            keys. A cluster may be spread over batches, and over accumulators that are merged.
        **columns
            A metric's own arrays with a value per row, such as ``attack=``.

        Returns
        -------
        Accumulator
            A new one. This one is unchanged.
        """
        selection, setup = self._selection, self._streams[0].setup
        taken = selection.take_columns(columns)
        inputs = selection.inputs(y_true, y_pred, sample_weight, where, taken)
        for name in columns:
            raise TypeError(f"update() got an unexpected keyword argument {name!r}")
        refuse_lazy("Accumulator.update, unlike evaluate,", *inputs.arrays, groups, clusters)
        if (groups is None) != (setup.group_count is None):
            raise TypeError("groups= in update and group_count= in Accumulator go together")
        if clusters is not None and not setup.intervals:
            raise TypeError("clusters= is for intervals: pass intervals=True to Accumulator")
        if groups is not None or clusters is not None:
            ids = keys.several("groups", groups) | keys.several("clusters", clusters)
            refuse_misaligned({"y_true": y_true, "y_pred": y_pred, **ids}, setup.row_kind.axis)
            groups, clusters = data_of(groups), data_of(clusters)
        inputs = inputs.unlabelled(setup.arguments, setup.row_kind.axis)
        return self._with([stream.updated(inputs, groups, clusters) for stream in self._streams])

    def merge(self, other: "Accumulator") -> "Accumulator":
        """With the rows of another accumulator of the same metrics."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"only an Accumulator can be merged, not {type(other).__name__}")
        if [x.setup for x in other._streams] != [x.setup for x in self._streams]:
            raise ValueError(
                "these accumulators do not fit: their metrics, options, bins, groups or axis differ"
            )
        return self._with(map(Stream.merged, self._streams, other._streams))

    def all_reduce(self, axis_name: Any) -> "Accumulator":
        """Inside `shard_map` or `pmap`: merged over the devices along `axis_name`, on each one."""
        return self._with(stream.reduced_over(axis_name) for stream in self._streams)

    def compute(self) -> Any:
        """What `evaluate`, or `by_group`, gives on all the rows so far. A bin counts as a tie."""
        return self._results(Stream.values)

    def interval(
        self, confidence_level: float = 0.95, rng: "int | np.random.Generator | None" = None
    ) -> Any:
        """With ``intervals=True``: what `bootstrap` gives on all the rows so far.

        With bins, the limits also allow for the `bounds` of the exact value. With groups, the
        result is `Grouped`, as that of `compute` is.

        Parameters
        ----------
        confidence_level, rng
            As in `bootstrap`.
        """
        if not self._streams[0].setup.intervals:
            raise ValueError("this accumulator has kept nothing for intervals: pass intervals=True")
        resampling = BootstrapSettings(confidence_level, rng).checked().resampling()
        return self._results(lambda stream: stream.intervals(resampling))

    def bounds(self) -> Any:
        """With bins: `(low, high)` for each metric, sure to hold its value on the exact scores."""
        if self._streams[0].setup.bins is None:
            raise ValueError("bounds are for an accumulator with bins: without, compute is exact")
        return self._results(Stream.bounds)

    def state_dict(self) -> dict[str, np.ndarray[Any, Any]]:
        """The state as a flat dict of NumPy arrays, in a format that every later release opens.

        No array is wider than 32 bits, so JAX without x64 leaves them whole. This copies the state,
        with the rows of an exact stream, to the host.
        """
        return _joined([stream.saved() for stream in self._streams])

    def load_state_dict(self, state: Mapping[str, Any]) -> "Accumulator":
        """A new accumulator of these metrics, whose rows are those of a `state_dict`.

        The arrays may be any library's. Metrics are matched by name and options, in any order, and
        any other difference is a `ValueError`. The state lies on the host until the next update.
        """
        if not isinstance(state, Mapping):
            raise TypeError(f"state must be what state_dict gave, not {type(state).__name__}")
        parts = _parted(state)
        if len(parts) != len(self._streams):
            raise ValueError(
                "the state is of other metrics: just one of the two has means over items beside "
                "other metrics"
            )
        return self._with(map(Stream.loaded, self._streams, parts))

    def __repr__(self) -> str:
        names = ", ".join(str(selected.key) for selected in self._selection.items)
        return f"<Accumulator of {names}{', with bins' if self._streams[0].setup.bins else ''}>"

    # As a value for pickle and JAX

    def __getstate__(self) -> tuple[Any, ...]:
        return self._selection, self._streams

    def __setstate__(self, parts: tuple[Any, ...]) -> None:
        register_pytree(Accumulator)
        self._selection, self._streams = parts

    def tree_flatten(self) -> tuple[dict[str, Any], tuple[Any, ...]]:
        """The arrays by the names that `state_dict` gives them, and all that is not an array."""
        arrays = dict(sorted(_joined([stream.as_leaves() for stream in self._streams]).items()))
        streams = tuple((x.setup, x.format, x.queries) for x in self._streams)
        return arrays, (_Order(self._selection), streams, tuple(arrays))

    @classmethod
    def tree_unflatten(cls, static: tuple[Any, ...], children: Iterable[Any]) -> "Accumulator":
        order, streams, names = static
        leaves = [*_parted(dict(zip(names, children, strict=True))), {}]
        filled = [
            Stream(setup, row_format, queries, {}, {}).holding(own)
            for (setup, row_format, queries), own in zip(streams, leaves, strict=False)
        ]
        made = object.__new__(cls)
        made.__setstate__((order.selection, tuple(filled)))
        return made

    def _with(self, streams: Iterable[Stream]) -> "Accumulator":
        """Another accumulator of the same metrics."""
        made = object.__new__(type(self))
        made.__setstate__((self._selection, tuple(streams)))
        return made

    def _results(self, read: Callable[[Stream], Computed]) -> Any:
        by_key: dict[Any, Any] = {}
        for stream in self._streams:
            ids, results = read(stream)
            by_key |= stream.setup.selection._replace(single=False).pack(results)
        packed = self._selection.pack([by_key[item.key] for item in self._selection.items])
        return packed if ids is None else Grouped(ids, packed)


def emptied(accumulator: Accumulator) -> Accumulator:
    """One of the same metrics and shapes, with no rows. Its state lies on the host."""
    return accumulator._with(stream.emptied() for stream in accumulator._streams)


def selection_of(accumulator: Accumulator) -> Selection:
    return accumulator._selection


class _Order:
    """A selection that JAX compares by its keys. The streams' setups compare all the rest."""

    def __init__(self, selection: Selection) -> None:
        self.selection, self._keys = selection, tuple([item.key for item in selection.items])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Order) and self._keys == other._keys

    def __hash__(self) -> int:
        return hash(self._keys)


def _setups(
    selection: Selection, bins: Any, axis: Axis, group_count: Any, intervals: Any
) -> list[Setup]:
    """That of all the metrics, or if only some are means over items, that of the others first."""
    units = {place: each.row_kind.unit for place, each in selection.configured.items()}
    if selection.calls_user or set(units.values()) != {"sample", "item"}:
        return [Setup(selection, bins, axis, group_count, intervals)]
    pooled, of_items = (
        selection.only(place for place in units if units[place] == unit)
        for unit in ("sample", "item")
    )
    return [
        Setup(pooled, bins, axis, group_count, intervals, beside_items=True),
        Setup(of_items, None, axis, group_count, intervals),
    ]


def _joined(parts: list[dict[str, Any]]) -> dict[str, Any]:
    """The named arrays of one stream or two, in one dict."""
    first, *second = parts
    return first | {_OF_ITEMS + name: x for part in second for name, x in part.items()}


def _parted(arrays: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The inverse of `_joined`."""
    of_items = [name for name in arrays if str(name).startswith(_OF_ITEMS)]
    if not of_items:
        return [arrays]
    first = {name: x for name, x in arrays.items() if name not in of_items}
    return [first, {name.removeprefix(_OF_ITEMS): arrays[name] for name in of_items}]
