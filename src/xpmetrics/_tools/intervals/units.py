"""The independent units that a resample weighs: rows, clusters, or buckets of either.

If there are many rows or clusters, they are dealt at random into a few hundred buckets. The buckets
are independent too, so to reweigh them gives the same spread, at a cost that no longer grows.
"""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xpmetrics._backend import Array, Backend, blocks_of
from xpmetrics._engine.group_ids import group_ids
from xpmetrics._intake import decoders
from xpmetrics._intake.ids import in_any_slice
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import BAD_ID, Reader

# With 512 buckets, the dealing changes the width of an interval by about 3%, and with 256 by 4%.
_MOST_BUCKETS, _USUAL_BUCKETS, _FEWEST_BUCKETS = 512, 256, 32
# Where the tables of the buckets are stored or sent: in a stream, on Dask and for all pairs.
STORED_BUCKETS = 128

# Elements of the tables: past the first they cost time, and past the second too much memory.
_QUICK_TABLES, _LARGEST_TABLES = 1 << 19, 1 << 25
_WORD = (1 << 31) - 1


@dataclass(frozen=True)
class Units:
    """What the `count` units are, and how to weigh them."""

    count: int
    # Whether rows were given in clusters. Under a trace this may be a boolean scalar.
    are_clusters: Array | bool = False
    clusters_in_each: float = 1.0  # the mean, if clusters were dealt into buckets

    def random_weights(self, ops: Backend, seed: int, resamples: int) -> Array:
        """Independent exponential weights, `(resamples, count)`, as in Rubin's Bayesian bootstrap.

        They are never 0, so no resample lacks a class.
        """
        logs = ops.xp.log(1 - ops.random_uniform(seed, (resamples, self.count)))
        # With each unit's mean weight at just 1, chance cannot pass for a bias of the metric.
        return logs / ops.xp.mean(logs, axis=0)

    def random_halves(self, ops: Backend, seed: int, resamples: int) -> Array:
        """Weights of `(resamples, count)` that are 1 for a random half of the units, and else 0."""
        numbers = ops.random_uniform(seed, (resamples, self.count))
        return ops.widen(numbers < ops.sort(numbers)[:, self.count // 2, None])

    def left_out(self, ops: Backend) -> Array:
        """The weights of the jackknife, `(count, count)`. Row i leaves out unit i."""
        place = ops.arange(self.count)
        return ops.widen(place[:, None] != place)

    def ones(self, ops: Backend) -> Array:
        """The weights of the data as it is, `(1, count)`."""
        return ops.full((1, self.count), 1.0)


def bucket_count(elements: int) -> int:
    """How many buckets to use if each takes so many `elements`, so that the tables stay small."""
    quick = min(max(_QUICK_TABLES // elements, _USUAL_BUCKETS), _MOST_BUCKETS)
    return max(min(quick, _LARGEST_TABLES // elements), _FEWEST_BUCKETS)


def dealt(ops: Backend, seed: int, items: int, most: int) -> Array:
    """A unit for each of so many items: its own if there are at most `most`, else a random one."""
    if items <= most:
        return ops.arange(items)

    def of_block(block: slice) -> Array:
        own_seed, size = seed + (block.start << 16), block.stop - block.start
        return ops.random_index(own_seed, most, size)

    blocks = blocks_of(items, ops.runner.row_block or items)
    return ops.join(ops.runner.map(of_block, blocks), items)


def hashed(ids: Array, count: int) -> Array:
    """A bucket for each of the int64 `ids`, which looks random but is the same on any machine.

    It is fixed, as saved streams rest on it. Each product has under 63 bits, so none overflows.
    """
    mixed = ids & _WORD
    for extra in ((ids >> 31) & _WORD, 0x3C6EF372, 0):
        mixed = (((mixed ^ (mixed >> 15)) * 0x45D9F3B) & _WORD) ^ extra
    return (mixed ^ (mixed >> 15)) % count


def buckets_of_clusters(rows: Rows, clusters: Any, may_wait: bool) -> tuple[Array, Any]:
    """Each row's stored bucket, which follows from the id of its cluster alone.

    So a cluster may be spread over batches or chunks. The second result is `BAD_ID` if an id was
    bad and could not raise at once, and else 0.
    """
    ops, ids = rows.ops, group_ids(rows, "clusters", clusters, in_any_slice(rows))
    if ids.truth.dtype == ops.xp.uint64:  # as hashes may lie past the greatest int64
        ids = replace(ids, truth=~ops.keys(ids.truth) ^ -(1 << 63))
    read, validity = Reader(decoders.integers, decoders.ignored).read(ids, may_wait=may_wait)
    numbers = ops.as_int(read.truth)
    if ids.labels.names:
        digests = [hashlib.sha256(x.encode(errors="replace")).digest() for x in ids.labels.names]
        of_names = np.array([int.from_bytes(x[:4], "little") & _WORD for x in digests], np.int64)
        numbers = ops.take(ops.asarray(of_names), ops.clip(numbers, 0, len(digests) - 1))
    # The usual small ids each get a bucket to themselves, as two that share one count as one.
    is_small = ops.is_index(numbers, STORED_BUCKETS)
    bucket = ops.xp.where(is_small, numbers, hashed(numbers, STORED_BUCKETS))
    return bucket, ops.as_int(ops.asarray(validity.faults != 0)) * BAD_ID
