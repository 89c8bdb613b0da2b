"""Which backend a call runs on, and which library an array belongs to.

No library is imported unless the caller has loaded it. That is why each library's backend is
imported inside `backend_for`.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from xpmetrics._backend.numpy import HOST, PortableNumPy
from xpmetrics._backend.numpy.runner import to_words
from xpmetrics._backend.portable import NO_FLOAT64, Backend

# The commonest types of input that belong to no other library. They are tested first, for speed.
_HOST_TYPES = frozenset([np.ndarray, np.float64, list, tuple, type(None), str, int, float])
# A library's name, a module, and the name there of an array type. Only loaded modules are asked.
_ARRAY_TYPES = [
    ("jax", "jax", "Array"),
    ("cupy", "cupy", "ndarray"),
    ("cupy", "xpmetrics._backend.cupy.fusion.deferred", "Deferred"),
    ("torch", "torch", "Tensor"),
]
_library_of_type: dict[type, str] = {}
_types_in_memory = set(_HOST_TYPES)  # and those of `_library_of_type`: none is Dask's
_torch_backends: dict[bool, Callable[[list[Any]], Backend]] = {}  # by whether it is portable
_portable = ContextVar("portable", default=False)


# Choosing a backend


def backend_for(prediction: Any, *others: Any) -> Backend:
    """Return the backend of the prediction, to which the other inputs will be moved.

    If the prediction is on the host, that is NumPy's, unless another input is traced by JAX. It
    raises `TypeError` if the inputs mix two libraries other than NumPy, or if it would have to
    fetch one from a device.
    """
    if type(prediction) in _HOST_TYPES and are_plain(others):
        return host_backend()
    library, arrays = _foreign_among((prediction, *others))
    if arrays and arrays[0] is not prediction and not _is_any_traced(library, arrays):
        if not all(map(_is_in_host_memory, arrays)):
            raise TypeError(
                f"the prediction is on the host, but another input is a {library} array on a "
                "device: move the prediction there, or that input to the host"
            )
        return host_backend()
    return _backend_of(library, arrays)


def host_backend() -> Backend:
    """Return NumPy's backend."""
    return PortableNumPy() if _portable.get() else HOST


def backend_for_state(arrays: Sequence[Any]) -> Backend:
    """Return the backend of the first array that is not NumPy's, so a state stays on its device."""
    return _backend_of(*_foreign_among(arrays))


def require_one_library(*values: Any) -> None:
    """Raise `TypeError` if there are arrays of two libraries other than NumPy."""
    _foreign_among(values)


def _foreign_among(values: Iterable[Any]) -> tuple[str | None, list[Any]]:
    """The one library other than NumPy that some values are arrays of, and those values."""
    library, arrays = None, []
    for value in values:
        if type(value) not in _HOST_TYPES and (own := _library(value)) is not None:
            if library is not None and own != library:
                mixed = " and ".join(sorted((library, own)))
                raise TypeError(f"one call cannot mix {mixed} arrays: convert one kind")
            library = own
            arrays.append(value)
    return library, arrays


def _is_any_traced(library: str | None, arrays: list[Any]) -> bool:
    return library == "jax" and any(isinstance(x, sys.modules["jax"].core.Tracer) for x in arrays)


def _backend_of(library: str | None, arrays: list[Any]) -> Backend:
    """The backend for the result of `_foreign_among`, on the device of the first array."""
    if library is None:
        return host_backend()
    lead = arrays[0]
    if library == "jax":
        from xpmetrics._backend.jax import Jax, PortableJax

        return (PortableJax if _portable.get() else Jax)(lead, _is_any_traced(library, arrays))
    if library == "cupy":
        from xpmetrics._backend.cupy import cupy_backend

        return cupy_backend(arrays, portable=_portable.get())
    if library == "torch":
        return _torch_backend(_portable.get())(arrays)
    import array_api_compat

    xp, device = array_api_compat.array_namespace(lead), array_api_compat.device(lead)
    info = getattr(xp, "__array_namespace_info__", None)
    if info and "float64" not in info().dtypes(device=device, kind="real floating"):
        raise TypeError(NO_FLOAT64.format("move the arrays to one that has, such as the CPU"))
    return Backend(xp, device)


def _torch_backend(portable: bool) -> Callable[[list[Any]], Backend]:
    """It is remembered, since an import statement takes a share of a small update.

    `torch.compile` would warn of a `functools.cache` here.
    """
    if not _torch_backends:
        from xpmetrics._backend.torch import PortableTorch, Torch

        _torch_backends.update({True: PortableTorch, False: Torch})
    return _torch_backends[portable]


@contextmanager
def portable_only() -> Iterator[None]:
    """Leave every tuned primitive aside, so that tests can compare the two."""
    token = _portable.set(True)
    try:
        yield
    finally:
        _portable.reset(token)


# Asking about inputs


def is_lazy(*values: Any) -> bool:
    """Whether any of `values` is a Dask collection."""
    if _types_in_memory.issuperset(map(type, values)):
        return False
    # A `DataArray` has the method whatever it holds.
    return any(hasattr(x, "__dask_graph__") and x.__dask_graph__() is not None for x in values)


def is_sparse(value: Any) -> bool:
    """Whether it is one of SciPy's sparse matrices."""
    return hasattr(value, "tocsr")


def are_plain(values: Iterable[Any]) -> bool:
    """A quick test that there are only NumPy arrays and Python's own values."""
    return _HOST_TYPES.issuperset(map(type, values))


def is_foreign(value: Any) -> bool:
    """Whether it is an array of another library than NumPy."""
    return type(value) not in _HOST_TYPES and _library(value) is not None


def foreign_arrays(arrays: dict[str, Any]) -> dict[str, Any]:
    """Those of the named arrays that are not NumPy's."""
    if are_plain(arrays.values()):
        return {}
    return {name: x for name, x in arrays.items() if type(x) not in _HOST_TYPES}


def is_traced(*values: Any) -> bool:
    """Whether any of `values` is JAX's stand-in for a value, or would become one if used."""
    return not backend_for(*values).runner.can_read


# Preparing arrays to be kept


def detached(value: Any) -> Any:
    """Return a PyTorch tensor without its graph, and any other value as it is.

    The graph would live as long as anything that is computed from the tensor.
    """
    if type(value) in _HOST_TYPES or _library(value) != "torch" or not value.requires_grad:
        return value
    if sys.modules["torch"]._C._functorch.is_functorch_wrapped_tensor(value):
        return value  # the graph of `torch.func` ends with its call
    return value.detach()


def safe_from_narrowing(stored: Any) -> Any:
    """Return a stored array in a form that JAX keeps whole even with 64-bit types off.

    A NumPy float64 array `(...)` becomes uint32 words `(..., 2)`. Any other is returned as it is.
    """
    is_host_float = isinstance(stored, np.ndarray | np.generic) and stored.dtype == np.float64
    return to_words(stored) if is_host_float else stored


# Telling the libraries apart


def _library(value: Any) -> str | None:
    """The name of the library whose array this is. None for NumPy, and for what is no array."""
    if (name := _library_of_type.get(type(value))) is None:
        name = _find_library(value)
        if name is not None and name != "jax":  # a tracer's type says nothing of what it stands for
            _library_of_type[type(value)] = name
            _types_in_memory.add(type(value))
    return name


def _find_library(value: Any) -> str | None:
    """The work of `_library` for a type that it has not remembered."""
    for name, module, array_type in _ARRAY_TYPES:
        if isinstance(value, getattr(sys.modules.get(module), array_type, ())):
            return name
    if hasattr(type(value), "__array_namespace__") and not isinstance(
        value, np.ndarray | np.generic
    ):
        return str(value.__array_namespace__().__name__)
    return None


def _is_in_host_memory(array: Any) -> bool:
    """Whether it is a JAX array or a PyTorch tensor on the CPU, which NumPy can read."""
    if _library(array) == "jax":
        return all(device.platform == "cpu" for device in array.devices())
    return _library(array) == "torch" and array.device.type == "cpu"
