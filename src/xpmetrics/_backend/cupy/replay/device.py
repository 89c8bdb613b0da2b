"""All that the fused route asks of CuPy. Each request is carried out, and noted by any recorder."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import cupy
import numpy as np

from xpmetrics._backend import runner
from xpmetrics._backend.cupy.replay.recorder import RecordedSize, Recorder
from xpmetrics._backend.standard import NativeArray

_recorder: ContextVar[Recorder | None] = ContextVar("recorder", default=None)


@contextmanager
def noted_by(recorder: Recorder) -> Iterator[None]:
    """Within this context, `recorder` notes every request and every warning."""
    token = _recorder.set(recorder)
    try:
        with runner.listening(recorder.warnings):
            yield
    finally:
        _recorder.reset(token)


def _active() -> Recorder | None:
    recorder = _recorder.get()
    return None if recorder is None or recorder.is_spoilt else recorder


def forgo_replay() -> None:
    """Keep this call from being replayed. Work whose shapes follow the data must call it."""
    if recorder := _active():
        recorder.is_spoilt = True


def allocate(
    shape: tuple[int, ...] | RecordedSize, dtype: Any, zeroed: bool = False
) -> NativeArray:
    """Return a new CuPy array. A `RecordedSize` as its shape gives a vector of that length."""
    length = shape if isinstance(shape, RecordedSize) else None
    array = (cupy.zeros if zeroed else cupy.empty)(shape if length is None else length.value, dtype)
    if recorder := _active():
        recorder.allocated(array, length, zeroed)
    return array


def as_array(value: Any) -> NativeArray:
    """Return `value` as a CuPy array on the current device.

    A value from the host becomes part of the recording, so it must follow from the options alone.
    """
    if isinstance(value, cupy.ndarray):
        return cupy.asarray(value)
    host = np.asarray(value, order="C")
    array = cupy.asarray(host)
    if recorder := _active():
        recorder.uploaded(host, array)
    return array


def launch(
    kernel: Any, blocks: int, threads: int, shared_bytes: int, arguments: Sequence[Any]
) -> None:
    """Launch on the current stream. An argument is an array, a NumPy number or a `RecordedSize`."""
    given = tuple(x.value if type(x) is RecordedSize else x for x in arguments)
    kernel((blocks,), (threads,), given, shared_mem=shared_bytes)
    if recorder := _active():
        recorder.launched(kernel, blocks, threads, shared_bytes, arguments)


def call(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Call a function of CuPy arrays. It gives None, or one array whose shape no value decides."""
    made = function(*arguments, **keywords)
    if recorder := _active():
        recorder.called(function, arguments, keywords, made)
    return made


def read(array: NativeArray) -> NativeArray:
    """The array on the host, after a wait."""
    values = array.get()
    if recorder := _active():
        recorder.read(array, values, size_count=0)
    return values


def read_sizes(array: NativeArray, count: int) -> tuple[list[RecordedSize], list[int]]:
    """Read some integers in one wait. Return the first `count` as row counts, and the rest."""
    values, first = array.get(), 0
    if recorder := _active():
        first = recorder.size_count
        recorder.read(array, values, count)
    sizes = [
        RecordedSize(value, place) for place, value in enumerate(values[:count].tolist(), first)
    ]
    return sizes, values[count:].tolist()
