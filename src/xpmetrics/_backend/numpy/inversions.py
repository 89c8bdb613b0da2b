"""Counting the inversions of a permutation on the CPU."""

import numpy as np

from xpmetrics._backend.numpy.runner import map_in_order
from xpmetrics._backend.standard import NativeArray

_IN_CACHE = 1 << 16  # elements; their values then fit 16 bits
_FEW = 16  # elements, among which every pair is compared


def count(permutation: NativeArray) -> int:
    """`Backend.inversions` of a vector of the numbers 0..n-1, without weights.

    A stable partition by the top bit of the values shows the inversions between the two halves.
    Those within each half are counted in turn.
    """
    total, parts = 0, [permutation.astype(np.int32 if permutation.size < 1 << 31 else np.int64)]
    while any(part.size > _IN_CACHE for part in parts):
        halved = list(map_in_order(_halved, parts))
        total += sum(between for between, _ in halved)
        parts = [half for _, halves in halved for half in halves]
    return total + sum(map_in_order(_count_in_cache, parts))


def _halved(values: NativeArray) -> tuple[int, list[NativeArray]]:
    """The inversions between the low and the high values, and each of those as a permutation."""
    if values.size <= _IN_CACHE:
        return 0, [values]
    half = 1 << (values.size - 1).bit_length() - 1
    is_low = values < half
    low, high = is_low.nonzero()[0], (~is_low).nonzero()[0]
    # The k-th low value has k low ones before it, so the rest of its place is taken by high ones.
    return int(low.sum()) - half * (half - 1) // 2, [values.take(low), values.take(high) - half]


def _count_in_cache(permutation: NativeArray) -> int:
    """The same for all the groups of one level at once, each of which is a run of equal length.

    To partition the whole array keeps each group's low values together, and its high ones too.
    """
    size = max(1 << (permutation.size - 1).bit_length(), _FEW)
    values = np.arange(size, dtype=np.uint16)  # the padding rises, and so adds no inversion
    values[: permutation.size] = permutation
    total, half, lows = 0, size // 2, size // 2
    while half >= _FEW:
        is_low = (values & half) == 0
        low, high = is_low.nonzero()[0], (~is_low).nonzero()[0]
        groups = lows // half
        # Less the high values of the earlier groups: `half` for each, before each of `half` lows.
        total += int(low.sum()) - lows * (lows - 1) // 2 - half * half * groups * (groups - 1) // 2
        values, half = np.concat([values.take(low), values.take(high)]), half // 2
    columns = np.ascontiguousarray((values.reshape(-1, _FEW) % _FEW).astype(np.uint8).T)
    within = (np.count_nonzero(columns[at] > columns[at + 1 :]) for at in range(_FEW - 1))
    return total + int(sum(within))
