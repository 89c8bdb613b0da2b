"""One call on the fused route: replayed if an equal call was recorded, and else worked out."""

from collections.abc import Callable, Sequence
from typing import Any

import cupy
import numpy as np

from xpmetrics._backend.cupy.fused import FusedCuPy
from xpmetrics._backend.cupy.fusion.deferred import Deferred, deferring
from xpmetrics._backend.cupy.fusion.elementwise import as_cupy
from xpmetrics._backend.cupy.replay import device
from xpmetrics._backend.cupy.replay.recorder import Recorder
from xpmetrics._backend.cupy.replay.recordings import MISSED, remember, replay
from xpmetrics._backend.portable import PLAIN_DTYPES
from xpmetrics._backend.runner import call_key
from xpmetrics._backend.standard import NativeArray
from xpmetrics._backend.tree import Kept, map_leaves


def run_fused(ops: FusedCuPy, work: Callable[..., Any], inputs: Sequence[Any], recipe: Any) -> Any:
    """`work(ops, *inputs)` on the current device, which is that of `ops`."""
    key = None
    if recipe is not None and (moved := _on_device(ops, inputs)) is not None:
        inputs = moved
        arrays = [x for x in inputs if x is not None]
        key = call_key(recipe, inputs, (ops.device.id, *[x.strides for x in arrays]))
    if key is None:
        with ops.runner.context(), deferring():
            return ops.hand_out(work(ops, *inputs))
    result = replay(key, arrays)
    if result is MISSED:
        with ops.runner.context(), deferring():
            result = _record(ops, work, inputs, key)
    return ops.from_cupy_results(result)


def _on_device(ops: FusedCuPy, inputs: Sequence[Any]) -> list[NativeArray | None] | None:
    """Return the inputs as CuPy arrays, or None if one takes Python to read, such as a list."""
    moved, here = list(inputs), ops.device.id
    for place, x in enumerate(inputs):
        if x is None or (type(x) is cupy.ndarray and x.data.device_id == here):
            continue
        if not (x.dtype in PLAIN_DTYPES if type(x) is np.ndarray else ops.owns(x)):
            return None
        moved[place] = cupy.asarray(ops.as_cupy_input(x))
    return moved


def _record(ops: FusedCuPy, work: Callable[..., Any], inputs: Sequence[Any], key: Any) -> Any:
    """Do the work, and keep a recording of it under `key` if it can be replayed."""
    # The recorder tells arrays apart by their `base`, which two inputs might share.
    apart = [x if x is None else cupy.ndarray(x.shape, x.dtype, x.data, x.strides) for x in inputs]
    recorder = Recorder([x for x in apart if x is not None])
    with device.noted_by(recorder):
        # As deferred arrays, the inputs can only be read in ways that the recorder sees.
        result = as_cupy(work(ops, *[x if x is None else Deferred.of(x) for x in apart]))
        result = map_leaves(_with_kept_computed, result)
    if (recording := recorder.finish(result)) is not None:
        remember(key, recording)
    return result


def _with_kept_computed(leaf: NativeArray) -> Any:
    return Kept(as_cupy(leaf.tree)) if isinstance(leaf, Kept) else leaf
