"""The primitives of a sweep, which lowers a threshold through the scores of two classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xpmetrics._backend.portable.sorting import Sorting
from xpmetrics._backend.standard import Array


@dataclass
class SortedClass:
    """The rows of one class by falling score. See also `Sweeping.sorted_class`."""

    keys: Array  # (length,), rising. They are never empty, and may end in padding.
    count: Array | int  # the number of keys before the padding
    cumulative: Array | None  # (..., length + 1), the weight before each key; None without weights
    searchable: Array  # the keys without the padding, or all if only a device knows `count`
    total: Array  # the weight of the class in the whole problem
    # If these are only the rows of a range of scores: the weight of the class above that range.
    ahead: Array | None = None


class Runs(NamedTuple):
    """Stretches of equal keys in a sorted array. A tie may be cut into several."""

    keys: Array
    bounds: Array  # where each starts, and where the last stops
    ties: Callable[[], tuple[Array, Array]]  # the extent of the whole tie that each belongs to


class EdgeGrid(NamedTuple):
    """The rising edges of some bins. An even grid has edge `i` at `(first + i) * step`."""

    edges: Array
    step: Array | None = None  # a power of two, or None if the grid is not even
    first: Array | None = None  # a whole number, or None likewise


class Sweeping(Sorting):
    """`_statistics/sweep.py` says when each way to sort is taken."""

    # With each class sorted apart

    def sort_classes(
        self, scores: Array, positive: Array, weight: Array | None, keep: Array | None
    ) -> list[SortedClass]:
        """Sort the positive and then the negative rows apart. All the arguments are `(rows,)`.

        `keep` is read only if there are no weights: otherwise a row is left out by a weight of 0.

        Keys past the count are padding. Before it there may be rows of the other class, with no
        weight. Padding both classes to full length costs less than a wait for their sizes.
        """
        xp, keys = self.xp, self.keys(scores)
        last = self.last_key(keys)
        if weight is None:
            members = [m if keep is None else m & keep for m in (positive, ~positive)]
            return [
                self.sorted_class(self.sort(xp.where(m, keys, last)), self.count(m))
                for m in members
            ]
        live = weight > 0
        keys, order = self.sort_order(xp.where(live, keys, last))
        positive, weight = self.take(positive, order), self.take(weight, order)
        shares = [xp.where(member, weight, 0.0) for member in (positive, ~positive)]
        count, sums = self.count(live), [self.prepend(0.0, self.running_sum(x)) for x in shares]
        return [self.sorted_class(keys, count, cumulative) for cumulative in sums]

    def sorted_class(
        self, keys: Array, count: Array | int, cumulative: Array | None = None
    ) -> SortedClass:
        """Return the `SortedClass` of a whole problem with these first three fields."""
        if cumulative is not None:
            total = cumulative[-1]
        else:
            total = self.full((), count) if isinstance(count, int) else self.widen(count)
        searchable = keys[:count] if isinstance(count, int) else keys
        return SortedClass(keys, count, cumulative, searchable, total)

    def runs(self, keys: Array, start: int, stop: int) -> Runs:
        """Cover the sorted `keys[start:stop]` with runs. With static shapes, each row is one run.

        Runs in the padding of `sort_classes` add no weight, and a reduction may leave them out.
        """
        part = keys[start:stop]
        bounds = self.xp.arange(start, stop + 1, dtype=self.int, device=self.device)
        return Runs(part, bounds, lambda: self.locate(keys, part))

    # With all the rows sorted together

    def flag_counter(self, flags: Array) -> Callable[[Array], Array]:
        """A function that counts the true `flags`, of shape `(..., rows)`, before given places.

        The places run from 0 to `rows`, and broadcast as in `take`. The counts are floats.
        """
        counts = self.running_sum(self.prepend(False, flags))
        return lambda places: self.take(counts, places)

    def last_stops(self, ends: Array) -> Array:
        """Return for each row the place after the last true one of `ends` so far, or 0 if none.

        For example, `ends` of `[False, True, False, True]` give `[0, 2, 2, 4]`.
        """
        return self.running_max(self.xp.where(ends, self.arange(ends.shape[-1]) + 1, 0))

    def class_sums(self, weight: Array, positive: Array, ends: Array) -> tuple[Array, Array]:
        """For each row, the positive and the negative weight before its stop in `last_stops(ends)`.

        The weights are finite, not negative, and in the widest float. The sums never step back,
        even on a device whose `running_sum` does.
        """
        # The sums are zeroed except at the ends. A running maximum carries each to the next end.
        share, at_ends = self.widen(positive), self.widen(ends)
        tp, fp = (
            self.running_max(self.running_sum(weight * own) * at_ends)
            for own in (share, 1.0 - share)
        )
        return tp, fp

    # With given edges, and no sort

    def step_finder(self, edges: Array, rows: int) -> Callable[[Array], Array]:
        """A function that gives each of some scores, `(..., m)`, its step among falling `edges`.

        Step `2 * i + 1` is for a score on edge `i`, and `2 * i` for one between that and the edge
        before. Of equal edges the last counts. A score beyond the edges counts as on the nearest.
        The edges are `(..., n)`, in the widest float. About `rows` scores will be asked in all.
        The steps' type may be as narrow as int16.
        """
        rising, last = -edges, 2 * edges.shape[-1] - 1

        def steps_of(scores: Array) -> Array:
            shape = (*edges.shape[:-1], scores.shape[-1])
            negated = self.xp.broadcast_to(-self.widen(scores), shape)
            edge = self.clip(self.count_up_to(rising, negated) - 1, 0)  # the last at or above it
            is_below = self.take(rising, edge) < negated
            return self.clip(2 * edge + 1 + self.as_int(is_below), None, last)

        return steps_of

    def edges_up_to(self, grid: EdgeGrid, scores: Array) -> Array:
        """How many of the edges are at most each of the scores, which are in the widest float.

        NaN gives any count from 0 to that of all the edges.
        """
        found = self.xp.searchsorted(grid.edges, self.xp.reshape(scores, (-1,)), side="right")
        return self.xp.reshape(self.as_int(found), scores.shape)

    def class_tails(
        self,
        scores: Array,
        positive: Array,
        weight: Array | None,
        keep: Array | None,
        grids: Sequence[EdgeGrid],
    ) -> list[Array]:
        """For each grid, return the weight of each class from each edge up: `(..., 2, edges, 2)`.

        The rows are `(..., rows)`. The last three axes of a result are: positives, then negatives;
        the edges; scores at or above the edge, then those strictly above it.
        """
        xp = self.xp
        tails = []
        weight = keep if weight is None else weight
        rounding = self.rounding(scores) if self.exceeds_float(scores) else None
        scores = self.widen(scores)
        for grid in grids:
            size = grid.edges.shape[0]
            above = self.edges_up_to(grid, scores)
            on_edge = self.take(grid.edges, self.clip(above - 1, 0)) == scores
            # A class has 2 * size + 1 cells: below all the edges, then on and above each in turn.
            cell = 2 * above - self.as_int(on_edge) + self.as_int(~positive) * (2 * size + 1)
            if rounding is not None:  # a score that is rounded onto an edge lies beside it
                cell = cell + xp.where(on_edge, self.as_int(xp.sign(rounding)), 0)
            cells = self.scatter_add(cell, weight, 4 * size + 2)
            cells = xp.reshape(cells, (*cells.shape[:-1], 2, 2 * size + 1))[..., 1:]
            summed = xp.flip(self.running_sum(xp.flip(cells, axis=-1)), axis=-1)
            tails.append(xp.reshape(summed, (*summed.shape[:-1], size, 2)))
        return tails
