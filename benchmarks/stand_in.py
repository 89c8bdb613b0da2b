"""Our CuPy backend over a NumPy stand-in, which counts what a GPU would be asked to do.

CuPy runs each call as it comes and fuses nothing, so the calls are the passes over memory. This
shows our own logic and its traffic. It shows nothing about CuPy itself, or about time.
"""

import importlib.util
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from types import ModuleType
from typing import Any
from unittest import mock

import array_api_compat
import numpy as np

from xpmetrics._backend import arrays_in, map_arrays

_KINDS = {"sort": "sorts", "argsort": "sorts", "searchsorted": "searches"}
_LOOKUPS = ("take", "take_along_axis", "searchsorted")
_LONG = 10_000  # elements; a shorter call costs its launch, not its traffic

_tally: Counter[str] = Counter()


class DeviceArray(np.ndarray):
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        return _launch(getattr(ufunc, method), *inputs, **keywords)

    def __getitem__(self, index: Any) -> Any:
        return _launch(np.ndarray.__getitem__, self, index)

    def __bool__(self) -> bool:
        return bool(_to_host(self))

    def __int__(self) -> int:
        return int(_to_host(self))

    def __float__(self) -> float:
        return float(_to_host(self))


def _to_host(x: Any) -> np.ndarray:
    _tally["waits"] += 1
    return np.asarray(x)


def _launch(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    arguments = map_arrays(_plain, arguments)
    result = function(*arguments, **keywords)
    _tally["waits"] += function is np.nonzero  # for the size of its result
    read, written = (
        [x for x in arrays_in(tree) if isinstance(x, np.ndarray)] for tree in (arguments, result)
    )
    is_view = any(np.may_share_memory(a, b) for a in read for b in written)
    if function.__name__ in _LOOKUPS and read[0].size > written[0].size:
        read[0] = written[0]  # only the elements that are looked up
    if not is_view and any(x.size >= _LONG for x in read + written):
        kind = _KINDS.get(function.__name__, "passes")
        _tally[kind] += 1
        if kind == "passes":
            _tally["bytes"] += sum(map(_stored_bytes, read + written))
    return map_arrays(_on_device, result)


def _plain(x: Any) -> Any:
    return np.asarray(x) if isinstance(x, DeviceArray) else x


def _on_device(x: Any) -> Any:
    return np.asarray(x).view(DeviceArray) if isinstance(x, np.ndarray | np.generic) else x


def _stored_bytes(x: np.ndarray) -> int:
    """A broadcast axis is read once."""
    return x[tuple(slice(None if stride else 1) for stride in x.strides)].nbytes


def _atomic_maximum(best: np.ndarray, index: np.ndarray, values: np.ndarray) -> None:
    """CuPy 14 takes the atomic maximum of doubles in float32, and has none for int64."""
    assert best.dtype != np.int64
    np.maximum.at(best, index, values.astype(np.float32) if best.dtype == np.float64 else values)


def _attribute(name: str) -> Any:
    found = getattr(np, name)
    if not callable(found) or isinstance(found, type):
        return found
    function: Any = partial(_launch, found)
    if name in ("add", "maximum"):
        function.at = partial(_launch, np.add.at if name == "add" else _atomic_maximum)
    return function


@cache
def _backend() -> Any:
    library = ModuleType("cupy")
    library.__getattr__, library.ndarray, library.asnumpy = _attribute, DeviceArray, _to_host
    spec = importlib.util.find_spec("xpmetrics._backend.cupy")
    module = importlib.util.module_from_spec(spec)
    with (
        mock.patch.dict(sys.modules, {"cupy": library, "array_api_compat.cupy": library}),
        mock.patch.object(array_api_compat, "cupy", library, create=True),
    ):
        spec.loader.exec_module(module)
        ops = module.CuPy("cpu")
    ops.session, ops.export = partial(np.errstate, all="ignore"), _plain
    return ops


@contextmanager
def as_cupy() -> Iterator[Counter[str]]:
    """NumPy arrays take CuPy's route. Counts `waits`, `sorts`, `searches`, `passes` and `bytes`."""
    _tally.clear()
    with mock.patch("xpmetrics._backend.dispatch.HOST", _backend()):
        yield _tally
