"""The mutual information of two labellings that are paired at random, with their sizes kept.

A class of `a` and a cluster of `b` among `n` rows then share `k` rows with a hypergeometric
probability. The sum over all k is taken outwards from the likeliest, each probability from the one
before. That needs no factorial, and it can stop where the terms no longer change a float64.
"""

import math
from functools import reduce
from itertools import product
from operator import add
from typing import NamedTuple

from xpmetrics._backend import Array, Backend, blocks_of
from xpmetrics._intake import limits

_TERMS_AT_ONCE = 1 << 16
_FEWEST_STEPS, _MOST_STEPS = 8, 256  # of k at a time
_NEGLIGIBLE = -45.0  # the logarithm of a probability over the greatest
_MOST_ROUNDS = 1 << 24


def expected_mutual_information(
    ops: Backend, classes: Array, clusters: Array, most_sizes: int
) -> Array:
    """From the sizes `(*batch, some number)` of each labelling, compute `(*batch,)` nats."""
    total = ops.sum(classes)[..., None, None]
    (a, a_count), (b, b_count) = (_distinct_sizes(ops, x, most_sizes) for x in (classes, clusters))
    # Sizes come in order, so those of one tile need about as many rounds.
    slices = math.prod(total.shape)
    side = max(math.isqrt(_TERMS_AT_ONCE // _FEWEST_STEPS // slices), 8)
    if ops.runner.row_block is None:
        side = 2048 if ops.runner.can_read else limits.CLUSTER_SIZES

    def of_tile(tile: tuple[slice, slice]) -> Array:
        rows, columns = tile
        each = _expected_of_cell(ops, a[..., rows, None], b[..., None, columns], total)
        return ops.sum(ops.sum(each * b_count[..., None, columns]) * a_count[..., rows])

    tiles = list(product(blocks_of(a.shape[-1], side), blocks_of(b.shape[-1], side)))
    return reduce(add, ops.runner.map(of_tile, tiles)) / total[..., 0, 0]


def _distinct_sizes(ops: Backend, sizes: Array, most: int) -> tuple[Array, Array]:
    """The distinct sizes above 0, falling, and how many have each. Both are padded with zeros."""
    falling = 0.0 - ops.sort(0.0 - sizes)
    is_new = ops.prepend(True, falling[..., 1:] != falling[..., :-1]) & (falling > 0)
    count = min(most, sizes.shape[-1])
    if count > _FEWEST_STEPS:
        count = max(int(ops.runner.read(ops.xp.max(ops.count(is_new)), otherwise=count)), 1)
    if count > limits.CLUSTER_SIZES:
        raise ValueError(
            f"the clusters may have {count:,} distinct sizes, which is over the limit of "
            f"{limits.CLUSTER_SIZES:,}: under a JAX trace, pass num_classes="
        )
    place = ops.clip(ops.as_int(ops.running_sum(is_new)) - 1, 0, count - 1)
    distinct = ops.scatter_add(place, falling * ops.widen(is_new), count)
    return distinct, ops.scatter_add(place, falling > 0, count)


class _Walk(NamedTuple):
    """Sums over the values of k so far. Each field is `(2, ...)`: upwards, and downwards."""

    k: Array  # the last one
    height: Array  # the logarithm of its probability over that of the likeliest k
    mass: Array  # the sum of those ratios
    moment: Array  # and of each times its term


def _expected_of_cell(ops: Backend, a: Array, b: Array, n: Array) -> Array:
    """The mean of k log(k n / (a b)) for each class and cluster. The arguments broadcast."""
    xp = ops.xp
    mean, rest = a * (b / n), (n - a) - b
    mode = xp.minimum(xp.floor((a + 1) * ((b + 1) / (n + 2))), xp.minimum(a, b))
    mode = xp.maximum(mode, -rest)
    length = min(max(_TERMS_AT_ONCE // math.prod(mean.shape), _FEWEST_STEPS), _MOST_STEPS)
    ones = [1] * mean.ndim
    direction = xp.reshape(1.0 - 2.0 * ops.widen(ops.arange(2)), (2, *ones, 1))
    strides = direction * xp.reshape(ops.widen(ops.arange(length)) + 1, (1, *ones, length))
    wide_a, wide_b, wide_mean, wide_rest = (x[None, ..., None] for x in (a, b, mean, rest))

    def term(k: Array, mean: Array) -> Array:
        # The mean of k - mean is 0. With it taken off, no term is negative, so none cancels.
        is_some = (k > 0) & (mean > 0)
        return k * xp.log(xp.where(is_some, k / mean, 1.0)) - (k - mean)

    def further(walk: _Walk) -> _Walk:
        k = walk.k[..., None] + strides
        low = k - (direction + 1) / 2  # the lesser of k and the one before it
        # P(k + 1) / P(k) = (a - k)(b - k) / ((k + 1)(n - a - b + k + 1)), or `gains` over `losses`
        # at k = `low`. Past either end, one of the two is 0.
        gains = ops.clip(wide_a - low, 0.0) * ops.clip(wide_b - low, 0.0)
        losses = ops.clip(low + 1, 0.0) * ops.clip(wide_rest + low + 1, 0.0)
        is_inside = (gains > 0) & (losses > 0)
        falls = xp.where(is_inside, direction * xp.log(gains / losses), 20 * _NEGLIGIBLE)
        height = walk.height[..., None] + ops.running_sum(falls)
        ratio = xp.exp(height)
        mass, moment = ops.sum(ratio), ops.sum(ratio * term(k, wide_mean))
        return _Walk(k[..., -1], height[..., -1], walk.mass + mass, walk.moment + moment)

    start = xp.stack([mode, mode])
    zeros = xp.zeros_like(start)
    walk = ops.runner.repeat_while(
        lambda walk: xp.any(walk.height > _NEGLIGIBLE),
        further,
        _Walk(start, zeros, zeros, zeros),
        _MOST_ROUNDS,
    )
    return (term(mode, mean) + ops.sum(walk.moment, 0)) / (1 + ops.sum(walk.mass, 0))
