"""An array that may not have been computed yet."""

import math
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import cupy

from xpmetrics._backend.cupy.fusion.c_code import DType
from xpmetrics._backend.cupy.replay import device
from xpmetrics._backend.cupy.replay.recorder import Size
from xpmetrics._backend.standard import NativeArray

if TYPE_CHECKING:
    from xpmetrics._backend.cupy.fusion.kernel import Kernel
    from xpmetrics._backend.cupy.fusion.passes import Reduction

Shape: TypeAlias = tuple[int, ...]
Coordinates: TypeAlias = tuple[str, ...]  # the C name of an index for each axis
Element: TypeAlias = Callable[["Kernel", Coordinates], str]

# A call's supply of bit positions. Should two statements share one, a kernel is a little longer.
MARKS = range(4096)
marks: ContextVar[Iterator[int]] = ContextVar("marks")


def fresh_statements(count: int) -> int:
    first, *_ = islice(marks.get(), count)
    return ((1 << count) - 1) << first


@cache
def _namespace() -> Any:
    return import_module("xpmetrics._backend.cupy.fusion.namespace")  # which imports this module


def _operator(name: str) -> Callable[..., Any]:
    return lambda *operands: _namespace().apply(name, *operands)


def _operators(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operator(name), lambda right, left: _namespace().apply(name, left, right)


class Filling(NamedTuple):
    stored: NativeArray
    size: Size


class Deferred:
    """Either `stored` in a CuPy array, or known by the C code of an `element`.

    It reads its inputs when it is computed, so it must not outlive the call that was given them.
    """

    __array_ufunc__ = None  # so that NumPy and CuPy operands leave the operators to this class

    # A vector with a `filling` has just that many elements, in a CuPy array, and then padding.
    filling: "Filling | None" = None
    # From here on, the last axis holds only padding, which a fold may leave out. Elementwise work
    # passes this on.
    extent: Size | None = None

    def __init__(
        self,
        shape: Shape,
        dtype: DType,
        element: Element | None,
        statements: int = 0,
        awaits: frozenset["Reduction"] = frozenset(),
        searches: bool = False,
    ) -> None:
        self.shape, self.ndim, self.size, self.dtype = shape, len(shape), math.prod(shape), dtype
        self.element, self.stored = element, None
        # A bit for each statement that an element takes, so that shared ones count once.
        self.statements = statements | 1 << next(marks.get())
        self.awaits = awaits  # the reductions that it reads
        self.searches = searches

    @classmethod
    def of(cls, x: NativeArray) -> "Deferred":
        if type(x) is cls:
            return x
        stored = device.as_array(x)
        made = cls(stored.shape, stored.dtype, None)
        made.stored = stored
        return made

    @property
    def cost(self) -> int:
        return self.statements.bit_count()

    def settle(self, stored: NativeArray) -> None:
        """Let go of all that it was computed from."""
        self.stored, self.element, self.searches = stored, None, False
        self.statements, self.awaits = 1 << next(marks.get()), frozenset()

    @property
    def device(self) -> Any:
        return cupy.cuda.Device()

    @property
    def mT(self) -> Any:
        return _namespace().matrix_transpose(self)

    T = mT  # the standard has it for matrices only

    def __pos__(self) -> "Deferred":
        return self

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        return _namespace().indexed(self, index)

    def __bool__(self) -> bool:
        return bool(device.read(_namespace().computed(self)))

    def __int__(self) -> int:
        return int(device.read(_namespace().computed(self)))

    def __float__(self) -> float:
        return float(device.read(_namespace().computed(self)))

    def __pow__(self, power: Any) -> Any:
        is_square = type(power) is int and power == 2
        return self * self if is_square else _namespace().apply("pow", self, power)

    __rpow__ = _operators("pow")[1]
    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("subtract")
    __mul__, __rmul__ = _operators("multiply")
    __truediv__, __rtruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__ = _operators("floor_divide")
    __mod__, __rmod__ = _operators("remainder")
    __matmul__, __rmatmul__ = _operators("matmul")
    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__ = _operators("bitwise_right_shift")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __neg__, __invert__ = _operator("negative"), _operator("bitwise_invert")
    __abs__ = _operator("abs")
