"""The sweep's primitives on the CPU: sorting each class, and finding places in sorted keys."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from xpmetrics._backend.numpy.arrays import BLOCK, accumulate_in_place, take_unchecked
from xpmetrics._backend.numpy.runner import map_in_order, thread_count
from xpmetrics._backend.numpy.sorting import as_integers, from_integers, sort_in_place, sort_order
from xpmetrics._backend.portable import Backend, Runs, SortedClass
from xpmetrics._backend.runner import blocks_of
from xpmetrics._backend.standard import NativeArray

# For the hash table of scores that repeat.
_TALLIED_ROWS = 2 * BLOCK  # to tally at a time; fewer are sorted as fast
_SLOT_BITS = 13
_CELLS = 2 << _SLOT_BITS  # each slot has a cell for each class
_HIGH_BITS = -(1 << 26)  # masks off the lower half of a float64's digits
_SAMPLE = 4096  # rows that fill the table, and as many again that try it
_LEAST_HITS = 0.95  # the share of the tried rows that the table must hold
_GOLDEN = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio: it scatters bits and rows evenly

# For searches in sorted keys.
_MANY_NEEDLES = 1024  # fewer are simply searched for
_MOST_KEYS_PER_NEEDLE = 4  # beyond this, merging touches too many keys that a search skips

# A function that gives a value for each row of a block.
ValuesAt: TypeAlias = Callable[[slice], NativeArray]
# A function of such values and a padding value, which gives a vector for each class.
SplitByClass: TypeAlias = Callable[[ValuesAt, NativeArray], list[NativeArray]]


# Sorting each class


def sort_classes(
    ops: Backend,
    scores: NativeArray,
    positive: NativeArray,
    weight: NativeArray | None,
    keep: NativeArray | None,
) -> list[SortedClass]:
    """`Backend.sort_classes`. Each class has just its own keys, and at most one of padding."""
    if weight is None and scores.size <= BLOCK // 2:
        keys, (positives, negatives) = ops.keys(scores), _members(positive, keep)
        return [_sort_in_cache(ops, keys, positives), _sort_in_cache(ops, keys, negatives)]
    table = common_scores(scores)
    if table is not None:
        weight = keep if weight is None else weight
        scores, positive, weight = tallied(table, scores, positive, weight)
    live = keep if weight is None else weight > 0
    padding = _padding(ops, ops.keys(scores[:0]))

    def keys_at(rows: slice) -> NativeArray:
        return ops.keys(scores[rows])

    split = _splitter(positive, live)
    if weight is None:
        classes = split(keys_at, padding)
        sort_in_place(*(keys[1:-1] for keys in classes))
        return [ops.sorted_class(keys[1:], keys.size - 2) for keys in classes]
    if padding.itemsize == 4 and _fits_float32(weight):
        sides = _sort_packed(split, keys_at, weight, padding)
    else:
        sides = _sort_by_order(split, keys_at, weight, padding)
    return [ops.sorted_class(keys, keys.size - 1, accumulate_in_place(x)) for keys, x in sides]


def _sort_in_cache(ops: Backend, keys: NativeArray, member: NativeArray) -> SortedClass:
    """Sort the keys of one class with no blocks or threads. Only an empty class is padded."""
    own = keys.compress(member)
    own.sort()
    count, cumulative = len(own), None
    total: NativeArray = np.float64(count)
    return SortedClass(own if count else _padding(ops, keys), count, cumulative, own, total)


def _padding(ops: Backend, keys: NativeArray) -> NativeArray:
    """Return a vector of one key of this type, which sorts after all others."""
    return np.array([ops.last_key(keys)], keys.dtype)


def _members(positive: NativeArray, live: NativeArray | None) -> tuple[NativeArray, NativeArray]:
    """Return the masks of the positive and of the negative rows, among those that are `live`."""
    return (positive, ~positive) if live is None else (positive & live, ~positive & live)


def _splitter(positive: NativeArray, live: NativeArray | None) -> SplitByClass:
    """Return a function that divides the values of the live rows between the two classes.

    That gives a new vector for the positives and one for the negatives, each with an element of
    padding at both ends. The rows are counted first, so that threads can fill blocks at once.
    """
    blocks = blocks_of(positive.size, BLOCK)

    def members(rows: slice) -> tuple[NativeArray, NativeArray]:
        return _members(positive[rows], None if live is None else live[rows])

    counts = [[np.count_nonzero(member) for member in members(rows)] for rows in blocks]
    starts = np.cumsum([[1, 1], *counts], axis=0)

    def split(values_at: ValuesAt, padding: NativeArray) -> list[NativeArray]:
        classes = [np.empty(stop + 1, padding.dtype) for stop in starts[-1]]
        for own in classes:
            own[:1] = own[-1:] = padding

        def fill(block: int) -> None:
            values, bounds = values_at(blocks[block]), starts[block : block + 2]
            for own, member, (start, stop) in zip(
                classes, members(blocks[block]), bounds.T, strict=True
            ):
                if stop - start > 0.95 * BLOCK:  # a mask is fast only where it has long runs
                    own[start:stop] = values[member]
                else:
                    values.take(member.nonzero()[0], out=own[start:stop], mode="wrap")

        list(map_in_order(fill, range(len(blocks))))
        return classes

    return split


def _fits_float32(weight: NativeArray) -> bool:
    """Whether float32 holds every weight exactly."""

    def fits(rows: slice) -> bool:
        return bool((weight[rows].astype(np.float32) == weight[rows]).all())

    return all(map_in_order(fits, blocks_of(weight.size, BLOCK)))


def _sort_packed(
    split: SplitByClass, keys_at: ValuesAt, weight: NativeArray, padding: NativeArray
) -> list[tuple[NativeArray, NativeArray]]:
    """Sort 32-bit keys with float32 weights, packed in one int64 with the key above.

    That saves fetching the weights in random order. For each class of `n` rows, it returns the keys
    `(n + 1,)`, which end in padding, and float64 weights `(n + 2,)`, with 0 at both ends.
    """

    def packed_at(rows: slice) -> NativeArray:
        packed = as_integers(keys_at(rows)).astype(np.int64)
        packed <<= 32
        packed |= weight[rows].astype(np.float32).view(np.uint32)
        return packed

    def unpack(packed: NativeArray) -> tuple[NativeArray, NativeArray]:
        """Return the keys and weights. The weights overwrite `packed`, to save new memory."""
        keys = np.empty(packed.size - 1, padding.dtype)
        keys[-1:] = padding

        def fill(rows: slice) -> None:
            both = packed[1:][rows]
            keys[rows] = from_integers(both >> 32, keys.dtype)
            both.view(np.float64)[:] = both.astype(np.uint32).view(np.float32)

        list(map_in_order(fill, blocks_of(keys.size - 1, BLOCK)))
        return keys, packed.view(np.float64)

    classes = split(packed_at, np.zeros(1, np.int64))
    sort_in_place(*(packed[1:-1] for packed in classes))
    return [unpack(packed) for packed in classes]


def _sort_by_order(
    split: SplitByClass, keys_at: ValuesAt, weight: NativeArray, padding: NativeArray
) -> list[tuple[NativeArray, NativeArray]]:
    """Give the same as `_sort_packed` for keys and weights of any type, by an argsort."""

    def sort(both: tuple[NativeArray, NativeArray]) -> tuple[NativeArray, NativeArray]:
        keys, unsorted = (x[1:] for x in both)
        keys[:-1], order = sort_order(keys[:-1])
        weights = np.zeros(keys.size + 1)

        def fetch(rows: slice) -> None:
            unsorted.take(order[rows], out=weights[1:][rows], mode="wrap")

        list(map_in_order(fetch, blocks_of(order.size, BLOCK)))
        return keys, weights

    keys, weights = split(keys_at, padding), split(weight.__getitem__, np.zeros(1))
    # With two threads, classes of like size take one each. Else each shares its own work out.
    small, large = sorted(map(len, keys))
    one_each = thread_count() == 2 and small > BLOCK // 4 and 4 * small > 3 * large
    return list((map_in_order if one_each else map)(sort, zip(keys, weights, strict=True)))


# Merging rows with equal scores before the sort


def common_scores(scores: NativeArray) -> NativeArray | None:
    """Return a hash table of scores if a sample says that it holds nearly all, or else None.

    The table is a vector with one score in each slot. A wrong guess costs only time.
    """
    if scores.size < _TALLIED_ROWS or scores.itemsize > 8:
        return None
    # The fractional parts of multiples of the golden ratio cover [0, 1) evenly, with no period.
    spread = np.arange(2 * _SAMPLE, dtype=np.uint64) * _GOLDEN / 2.0**64
    kept, tried = _bits(scores)[(spread * scores.size).astype(np.intp)].reshape(2, -1)
    table = np.full(1 << _SLOT_BITS, kept[0])
    table[_slots(kept)] = kept
    hits = np.count_nonzero(table[_slots(tried)] == tried)
    return table.view(scores.dtype) if hits >= _LEAST_HITS * _SAMPLE else None


def tallied(
    table: NativeArray, scores: NativeArray, positive: NativeArray, weight: NativeArray | None
) -> tuple[NativeArray, NativeArray, NativeArray]:
    """Return scores, classes and weights of fewer rows, which give the same curve.

    All the rows of one class with one score of the `table` become a single row with their total
    weight. The rows whose score is not in the table follow as they are.
    """
    score_of_cell = np.repeat(table, 2)

    def tally(rows: slice) -> tuple[NativeArray, NativeArray]:
        bits = _bits(scores[rows])
        cells = (2 * _slots(bits) + positive[rows]).astype(np.intp)
        missed = (take_unchecked(_bits(score_of_cell), cells) != bits).nonzero()[0]
        cells[missed] = _CELLS  # a spare cell, which is dropped
        return _totals(cells, None if weight is None else weight[rows])[:-1], missed + rows.start

    totals, missed = np.zeros(_CELLS), []
    for some, rows in map_in_order(tally, blocks_of(scores.size, _TALLIED_ROWS)):
        totals += some
        missed.append(rows)
    cells, rest = totals.nonzero()[0], np.concatenate(missed)
    return (
        np.concatenate([score_of_cell[cells], scores[rest]]),
        np.concatenate([cells % 2 == 1, positive[rest]]),
        np.concatenate([totals[cells], np.ones(rest.size) if weight is None else weight[rest]]),
    )


def _bits(scores: NativeArray) -> NativeArray:
    return scores.view(f"u{scores.itemsize}")


def _slots(bits: NativeArray) -> NativeArray:
    """Return the slot of each score: the top bits of its product with an odd constant."""
    width = 64 if bits.itemsize == 8 else 32
    mixed = np.multiply(bits, _GOLDEN >> (64 - width), dtype=f"u{width // 8}")
    mixed >>= width - _SLOT_BITS
    return mixed.astype(np.uint16)


def _totals(cells: NativeArray, weight: NativeArray | None) -> NativeArray:
    """Return the weight, or else the row count, of each cell and the spare: `(_CELLS + 1,)`."""
    if weight is None or weight.dtype == bool:
        return np.bincount(cells, weight, _CELLS + 1)
    # `bincount` adds row by row. Weights cut to half their bits leave it room not to round.
    high = (weight.view(np.int64) & _HIGH_BITS).view(np.float64)
    totals, low = np.bincount(cells, high, _CELLS + 1), weight - high
    return totals + np.bincount(cells, low, _CELLS + 1) if low.any() else totals


# Finding places in sorted keys


def locate(keys: NativeArray, needles: NativeArray) -> tuple[NativeArray, NativeArray]:
    """`Backend.locate`. Without a tie, both results are the same object."""
    if len(needles) < _MANY_NEEDLES:
        left = keys.searchsorted(needles)
        # For few values, looking for a true byte is faster than `any`.
        is_tied = len(keys) and 1 in _is_at(keys, left, needles).tobytes()
        return left, keys.searchsorted(needles, "right") if is_tied else left
    # Only this stretch of the keys can be hit.
    start, stop = keys.searchsorted(needles[0]), keys.searchsorted(needles[-1], "right")
    if start >= stop:
        left = np.full(needles.size, start)
        return left, left
    if stop - start <= _MOST_KEYS_PER_NEEDLE * needles.size and _direction_of_bits(needles):
        distinct, bounds, _ = runs(keys, start, stop)
        places = _merged_places(distinct, needles)
        left, tied = take_unchecked(bounds, places), _is_at(distinct, places, needles)
        return left, take_unchecked(bounds, places + tied) if tied.any() else left
    left = keys[start:stop].searchsorted(needles) + start
    tied = _is_at(keys, left, needles).nonzero()[0]
    if not tied.size:
        return left, left
    right = left.copy()
    right[tied] = keys[start:stop].searchsorted(needles.take(tied), "right") + start
    return left, right


def _is_at(keys: NativeArray, places: NativeArray, needles: NativeArray) -> NativeArray:
    """Whether each needle equals the key at its place, as found by a search from the left."""
    # A place past the end wraps to the first key, which is then lower than the needle.
    return keys.take(places, mode="wrap") == needles


def _merged_places(keys: NativeArray, needles: NativeArray) -> NativeArray:
    """Return `keys.searchsorted(needles)` for sorted needles, by sorting both together.

    A search mispredicts its branches, but a vectorised sort in cache has none. The keys must lie
    within the needles' range, and `_direction_of_bits(needles)` must not be 0.
    """
    merged = np.concatenate([needles, keys]).view(f"i{needles.itemsize}")
    # The lowest bit puts a needle ahead of the key that equals it, and tells it from the keys.
    merged -= merged[0]
    merged *= 2 * _direction_of_bits(needles)
    merged[needles.size :] |= 1
    merged.sort()
    merged &= 1
    places = (merged == 0).nonzero()[0]
    places -= np.arange(needles.size)  # what remains is the number of keys before each needle
    return places


def _direction_of_bits(needles: NativeArray) -> int:
    """Return 1 if the sorted needles rise when their bits are read as integers, or -1 if they fall.

    Return 0 if they may do neither, or if their range leaves no bit to spare.
    """
    ends = needles[:: needles.size - 1]  # the first and the last
    if ends.itemsize not in (4, 8) or (ends.dtype.kind == "f" and ends[0] <= 0 <= ends[1]):
        return 0
    first, last = ends.view(f"i{ends.itemsize}").tolist()
    if abs(last - first) >= 1 << (8 * ends.itemsize - 2):
        return 0
    return 1 if last >= first else -1


def runs(keys: NativeArray, start: int, stop: int) -> Runs:
    """`Backend.runs`, with one for each distinct key."""
    part = keys[start:stop]
    edge = np.empty(part.size + 1, bool)
    edge[0] = edge[-1] = True
    np.not_equal(part[1:], part[:-1], out=edge[1:-1])
    bounds: NativeArray = edge.nonzero()[0]
    distinct = part if bounds.size == edge.size else take_unchecked(part, bounds[:-1])
    if start:
        bounds += start

    def ties() -> tuple[NativeArray, NativeArray]:
        extent = bounds.copy()
        extent[0], extent[-1] = keys.searchsorted(part[0]), keys.searchsorted(part[-1], "right")
        return extent[:-1], extent[1:]

    return Runs(distinct, bounds, ties)
