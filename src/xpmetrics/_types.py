"""The types of the public signatures: protocols, as the array libraries share no base class."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias

_ANY: Any = None


class ArrayLike(Protocol):
    """An array of NumPy, CuPy, JAX, PyTorch or Dask, a list, or a pandas or Polars column."""

    def __getitem__(self, index: Any, /) -> Any: ...


class Shaped(Protocol):
    """An array of any library."""

    @property
    def shape(self) -> Any: ...


class ResultArray(float, Any):  # type: ignore[misc]
    """An array of the prediction's library, on its device. A NumPy scalar is a `numpy.float64`.

    For Dask inputs, the whole result is a `dask.delayed` of this. Its bases make a type
    checker take it for a float, or for the caller's own kind of array.
    """

    shape: tuple[int, ...]
    ndim: int
    dtype: Any
    # Element by element, unlike those of a float.
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __neg__ = __abs__ = _ANY
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _ANY
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = _ANY


Axis: TypeAlias = int | tuple[int, ...] | None
Label: TypeAlias = int | float | str | bytes | Shaped
Numbers: TypeAlias = Sequence[float] | Shaped
ClassWeight: TypeAlias = Literal["balanced"] | Mapping[Any, float] | Numbers
