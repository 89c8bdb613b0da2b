"""All that the fused route asks of CuPy. Each request is carried out, and noted by any recorder."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import cupy
import numpy as np

from xpmetrics._backend import warning
from xpmetrics._backend.cupy.replay.recorder import Recorder, Size
from xpmetrics._backend.standard import NativeArray

_recorder: ContextVar[Recorder | None] = ContextVar("recorder", default=None)


@contextmanager
def noted_by(recorder: Recorder) -> Iterator[None]:
    token = _recorder.set(recorder)
    try:
        with warning.listening(recorder.warnings):
            yield
    finally:
        _recorder.reset(token)


def _active() -> Recorder | None:
    recorder = _recorder.get()
    return None if recorder is None or recorder.is_spoilt else recorder


def forgo_replay() -> None:
    """For work whose shapes follow the data."""
    if recorder := _active():
        recorder.is_spoilt = True


def allocate(shape: tuple[int, ...] | Size, dtype: Any, zeroed: bool = False) -> NativeArray:
    length = shape if isinstance(shape, Size) else None
    array = (cupy.zeros if zeroed else cupy.empty)(shape if length is None else length.value, dtype)
    if recorder := _active():
        recorder.allocated(array, length, zeroed)
    return array


def as_array(value: Any) -> NativeArray:
    """On the current device. What comes from the host is taken to follow from the options."""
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
    """On the current stream. An argument is an array, a NumPy number or a `Size`."""
    given = tuple(x.value if type(x) is Size else x for x in arguments)
    kernel((blocks,), (threads,), given, shared_mem=shared_bytes)
    if recorder := _active():
        recorder.launched(kernel, blocks, threads, shared_bytes, arguments)


def call(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """A function of CuPy arrays that gives one array or None, and whose shape no value decides."""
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


def read_sizes(array: NativeArray, count: int) -> tuple[list[Size], list[int]]:
    """In one wait for a vector of integers: its first `count` as sizes, and the others."""
    values, first = array.get(), 0
    if recorder := _active():
        first = recorder.size_count
        recorder.read(array, values, count)
    sizes = [Size(value, place) for place, value in enumerate(values[:count].tolist(), first)]
    return sizes, values[count:].tolist()
