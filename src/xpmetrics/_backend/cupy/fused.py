"""The primitives over deferred arrays. Most portable ones fuse as they are."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import Any, cast

import cupy
import numpy as np

from xpmetrics._backend.cupy import sorting
from xpmetrics._backend.cupy.fusion import elementwise, folds, namespace, one_pass, padded, views
from xpmetrics._backend.cupy.fusion.deferred import Deferred
from xpmetrics._backend.cupy.fusion.passes import compute, computed, new_copy
from xpmetrics._backend.cupy.fusion.scatter import Partition, count_at_edges, scatter
from xpmetrics._backend.cupy.fusion.search import SortedKeys
from xpmetrics._backend.cupy.fusion.standard import StandardNamespace
from xpmetrics._backend.cupy.replay import device
from xpmetrics._backend.cupy.unfused import CuPyRunner, PortableCuPy
from xpmetrics._backend.portable import Runs, SortedClass
from xpmetrics._backend.runner import T, U
from xpmetrics._backend.standard import Namespace, NativeArray
from xpmetrics._backend.tree import arrays_in


class FusedRunner(CuPyRunner):
    drops_rows = True
    compiles_its_steps = True
    # A bracket's shapes follow the data, so it cannot be replayed, and its Python takes as long as
    # a fast card needs to sort about this many rows.
    least_bracketed = 1 << 29
    long_row = 1 << 24  # its sort outlasts by far the wait that each such slice adds
    step_block = 1 << 62  # there are no temporaries to bound

    @property
    def sort_block(self) -> int:
        return 1 << 27  # a batch of that size takes about 3 GB to sort

    def map(self, function: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
        """Each result is computed before the next is begun, so that what it reads can be freed."""
        result: Any = None
        for item in items:
            compute(x for x in arrays_in(result) if type(x) is Deferred)
            result = function(item)
            yield result

    def repeat(self, step: Callable[[T], T], state: T, times: int, may_settle: bool = True) -> T:
        """A wait after each step costs less than the steps that it saves."""
        if not may_settle:
            return super().repeat(step, state, times, may_settle)
        for _ in range(times):
            before, state = state, step(state)
            pairs = list(zip(arrays_in(before), arrays_in(state), strict=True))
            changes = [self.ops.xp.any(old != new) for old, new in pairs]
            compute(new for _, new in pairs)
            if not any(self.ops.read_flags(changes)):
                break
        return state


class FusedCuPy(PortableCuPy):
    """It works within `deferring`, and takes CuPy's own arrays as well as deferred ones."""

    runner_type = FusedRunner

    def __init__(self, gpu: Any) -> None:
        super().__init__(gpu)
        self.xp = cast(Namespace, namespace)

    @property
    def users_xp(self) -> Any:
        return StandardNamespace()

    def hand_out(self, tree: Any) -> Any:
        return elementwise.as_cupy(tree)

    def as_cupy_input(self, value: Any) -> Any:
        """Return an array that this backend `owns`, or NumPy's, as `cupy.asarray` takes it."""
        return value

    def from_cupy_results(self, tree: Any) -> Any:
        """Like `hand_out`, for a result that has no deferred arrays left."""
        return tree

    def stored(self, tree: Any) -> Any:
        compute(x for x in arrays_in(tree) if type(x) is Deferred)
        return tree

    def owns(self, value: Any) -> bool:
        return isinstance(value, Deferred | cupy.ndarray)

    def asarray(self, value: Any) -> NativeArray:
        if type(value) in (bool, int, float) or isinstance(value, np.generic):
            return self.full((), value, np.result_type(value))  # an argument, and so no upload
        return Deferred.of(value)

    def to_host(self, x: NativeArray) -> NativeArray:
        return device.read(computed(Deferred.of(x)))

    def read_flags(self, flags: Sequence[NativeArray]) -> list[bool]:
        bits = [self.as_int(self.xp.any(flag)) << place for place, flag in enumerate(flags)]
        packed = int(reduce(lambda a, b: a | b, bits))
        return [bool((packed >> place) & 1) for place in range(len(flags))]

    def arange(self, stop: int) -> NativeArray:
        return elementwise.positions(stop)

    def bitcast(self, x: NativeArray, dtype: Any) -> NativeArray:
        return elementwise.bitcast(x, dtype)

    def sum(self, x: NativeArray, axis: int = -1) -> NativeArray:
        # Many cards add integers far faster than float64.
        return self.widen(self.xp.sum(x if x.dtype == bool else self.widen(x), axis=axis))

    def count(self, mask: NativeArray) -> NativeArray:
        return self.xp.sum(mask, axis=-1)

    def sum_of_logs(self, x: NativeArray) -> NativeArray:
        if not x.size:
            return self.sum(x)
        wide: NativeArray = self.widen(x)
        return one_pass.sum_of_logs(wide)[..., 0]

    def softmax_rivals(
        self, logits: NativeArray, is_own: NativeArray
    ) -> tuple[NativeArray, NativeArray]:
        if not logits.size:
            return super().softmax_rivals(logits, is_own)
        shape = np.broadcast_shapes(logits.shape, is_own.shape)
        logits = self.xp.broadcast_to(self.working_float(logits), shape)
        top, rivals = one_pass.softmax_rivals(logits, self.asarray(~is_own))
        return top, rivals[..., 0]

    def divide(self, a: NativeArray, b: Any) -> NativeArray:
        # A divisor that is broadcast needs only one reciprocal for many elements of `a`.
        are_deferred = type(a) is Deferred and type(b) is Deferred
        are_wide = are_deferred and a.dtype == self.float and b.dtype == self.float
        return elementwise.divided(a, b) if are_wide and b.size < a.size else a / b

    def argmin(self, x: NativeArray) -> NativeArray:
        return folds.argmin(self.asarray(x))[..., 0]

    def running_sum(self, x: NativeArray) -> NativeArray:
        wide: NativeArray = self.widen(x)
        return folds.scan("add", wide)

    def running_max(self, x: NativeArray) -> NativeArray:
        return folds.scan("maximum", self.asarray(x))

    def sort(self, keys: NativeArray) -> NativeArray:
        if keys.ndim > 1 and sorting.can_pack(keys):
            return sorting.sort_with(keys, self.full((), 0, self.int), 0)[0]
        return sorting.sorted_in_place(new_copy(self.asarray(keys)))

    def sort_order(self, keys: NativeArray) -> tuple[NativeArray, NativeArray]:
        if not sorting.can_pack(keys):
            order = sorting.order_of(self.asarray(keys))
            return self.take(keys, order), order
        length = keys.shape[-1]
        keys, order = sorting.sort_with(keys, self.arange(length), sorting.place_bits(length))
        return keys, self.as_int(order)

    def sort_flagged(
        self, keys: NativeArray, flags: NativeArray
    ) -> tuple[NativeArray, NativeArray]:
        if not sorting.can_pack(keys) or flags.size > keys.size:
            return super().sort_flagged(keys, flags)
        keys, flags = sorting.sort_with(keys, flags, 1)
        return keys, flags != 0

    def sort_classes(
        self,
        scores: NativeArray,
        positive: NativeArray,
        weight: NativeArray | None,
        keep: NativeArray | None,
    ) -> list[SortedClass]:
        """Each class holds just its own rows. Its padding takes no memory and no work."""
        if not scores.size:
            scores, positive = self.full((1,), 0, scores.dtype), self.full((1,), False, bool)
            weight, keep = None, positive
        keys: NativeArray = self.keys(scores)
        live = keep if weight is None else weight > 0
        masks = [self.asarray(m if live is None else m & live) for m in (positive, ~positive)]
        sums: list[NativeArray | None] = [None, None]
        if weight is None:
            fillings = sorting.sort_members(keys, masks)
        else:
            sides = sorting.sort_weighted_members(keys, self.asarray(weight), masks)
            fillings = [own for own, _ in sides]
            for side, (own, weights) in enumerate(sides):
                wide: NativeArray = self.widen(weights)
                sums[side] = padded.cumulative(wide, own)
        return [
            self.sorted_class(
                padded.padded(own, keys.size, self.last_key(keys)), padded.size_of(own), cumulative
            )
            for own, cumulative in zip(fillings, sums, strict=True)
        ]

    def locate(self, keys: NativeArray, needles: NativeArray) -> tuple[NativeArray, NativeArray]:
        return SortedKeys(self.asarray(keys)).locate(self.asarray(needles))

    def runs(self, keys: NativeArray, start: int, stop: int) -> Runs:
        keys = self.asarray(keys)
        table = SortedKeys(keys)
        part, bounds = keys[start:stop], self.arange(stop + 1)[start:]
        if keys.filling is not None and not start:
            part = padded.with_extent(part, keys.filling)
        return Runs(part, bounds, lambda: table.ties(bounds[:-1], part))

    def products(self, a: NativeArray, b: NativeArray) -> NativeArray:
        return elementwise.unrecorded(super().products, a, b)

    def count_at_edges(
        self, counts: NativeArray, scores: NativeArray, keep: NativeArray | None, edges: NativeArray
    ) -> NativeArray:
        keep = self.full((), True, bool) if keep is None else keep
        return count_at_edges(*map(self.asarray, (counts, self.keys(scores), keep, edges)))

    def take(self, x: NativeArray, index: NativeArray) -> NativeArray:
        return views.take_along_axis(x, index)

    def scatter_add(self, index: NativeArray, values: NativeArray | None, size: int) -> NativeArray:
        values = self.full((), True, bool) if values is None else self.asarray(values)
        amounts: NativeArray = values if values.dtype == bool else self.widen(values)
        return scatter("add", self.asarray(index), amounts, size)

    def scatter_max(self, index: NativeArray, values: NativeArray, size: int) -> NativeArray:
        ranks = scatter("maximum", self.asarray(index), self.as_ranks(self.widen(values)), size)
        return self.from_ranks(ranks)

    def compress(self, mask: NativeArray, *arrays: NativeArray) -> list[NativeArray]:
        if not mask.size:
            return list(arrays)
        device.forgo_replay()
        partition = Partition([self.asarray(mask)])
        if all(x.ndim == 1 for x in arrays):
            return list(map(self.asarray, partition.select(*map(self.asarray, arrays))[0]))
        index = partition.select(self.arange(mask.size))[0][0]
        return [self.take(x, index) for x in arrays]
