"""Work that is put off: arrays that may not have been computed, and reductions that wait."""

import math
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count, cycle, islice
from typing import Any, ClassVar, NamedTuple, TypeAlias

import cupy

from xpmetrics._backend.cupy.fusion.c_code import DType, Shape
from xpmetrics._backend.cupy.fusion.grid import ThreadGrid
from xpmetrics._backend.cupy.fusion.kernel import Element, Kernel
from xpmetrics._backend.cupy.replay import device
from xpmetrics._backend.cupy.replay.recorder import RecordedSize
from xpmetrics._backend.standard import NativeArray

# A function that adds its lines to a kernel, and gives the CuPy arrays that the launch will fill.
Sink: TypeAlias = Callable[[Kernel], Sequence[NativeArray]]

# Each C statement of a call is given a bit, so that a set of statements is one integer. The bits
# come round again after so many. Should two statements share one, a kernel is a little longer.
_STATEMENT_BITS = range(4096)
_next_bits: ContextVar[Iterator[int]] = ContextVar("next_bits")

# The reductions of the current call that have not run yet, by the grid that they walk.
waiting_reductions: ContextVar[dict[ThreadGrid, list["weakref.ref[Reduction]"]]] = ContextVar(
    "waiting"
)
_serial = count()


@contextmanager
def deferring() -> Iterator[None]:
    """The span within which reductions may share passes: one call, on one device and stream."""
    reductions_token = waiting_reductions.set({})
    bits_token = _next_bits.set(cycle(_STATEMENT_BITS))
    try:
        yield
    finally:
        waiting_reductions.reset(reductions_token)
        _next_bits.reset(bits_token)


def fresh_statements(number: int) -> int:
    """Return a set of so many new statements, as an integer with a bit for each."""
    first, *_ = islice(_next_bits.get(), number)
    return ((1 << number) - 1) << first


class OperatorFunctions(NamedTuple):
    """The functions behind the operators of `Deferred`.

    They make deferred arrays, and so lie in modules above this one. `namespace` supplies them.
    """

    apply: Callable[..., Any]
    indexed: Callable[["Deferred", Any], Any]
    matrix_transpose: Callable[["Deferred"], Any]
    computed: Callable[["Deferred"], NativeArray]


def _operator(name: str) -> Callable[..., Any]:
    """Return a method that applies the standard's elementwise function of this name."""
    return lambda *operands: Deferred.functions.apply(name, *operands)


def _operators(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Return the method for a binary operator and its reflection, as `__add__` and `__radd__`."""
    return _operator(name), lambda right, left: Deferred.functions.apply(name, left, right)


class Filling(NamedTuple):
    """The elements of a padded vector that come before its padding, and their number."""

    stored: NativeArray
    size: RecordedSize


class Deferred:
    """Either `stored` in a CuPy array, or known by the C code of an `element`.

    It reads its inputs when it is computed, so it must not outlive the call that was given them.
    """

    __array_ufunc__ = None  # so that NumPy and CuPy operands leave the operators to this class

    functions: ClassVar[OperatorFunctions]

    # A vector with a `filling` has just that many elements, in a CuPy array, and then padding.
    filling: "Filling | None" = None
    # From here on, the last axis holds only padding, which a fold may leave out. Elementwise work
    # passes this on.
    extent: RecordedSize | None = None

    def __init__(
        self,
        shape: Shape,
        dtype: DType,
        element: Element | None,
        statements: int = 0,
        awaits: frozenset["Reduction"] = frozenset(),
        searches: bool = False,
    ) -> None:
        self.shape, self.ndim, self.size = shape, len(shape), math.prod(shape)
        self.dtype = dtype
        self.element = element
        self.stored: NativeArray = None
        # A bit for each statement that an element takes, so that shared ones count once.
        self.statements = statements | (1 << next(_next_bits.get()))
        self.awaits = awaits  # the reductions that it reads
        self.searches = searches  # its code holds a binary search, which calls for another grid

    @classmethod
    def of(cls, x: NativeArray) -> "Deferred":
        """Return `x` if it is deferred, or else a deferred array that holds it on the GPU."""
        if type(x) is cls:
            return x
        stored = device.as_array(x)
        made = cls(stored.shape, stored.dtype, None)
        made.stored = stored
        return made

    @property
    def cost(self) -> int:
        """The number of C statements that it takes to work out one element."""
        return self.statements.bit_count()

    def settle(self, stored: NativeArray) -> None:
        """Take `stored` as the array's values, and let go of all that they were computed from."""
        self.stored = stored
        self.element = None
        self.statements = 1 << next(_next_bits.get())
        self.awaits = frozenset()
        self.searches = False

    @property
    def device(self) -> Any:
        return cupy.cuda.Device()

    @property
    def mT(self) -> Any:
        return self.functions.matrix_transpose(self)

    T = mT  # the standard has it for matrices only

    def __pos__(self) -> "Deferred":
        return self

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        return self.functions.indexed(self, index)

    def __bool__(self) -> bool:
        return bool(device.read(self.functions.computed(self)))

    def __int__(self) -> int:
        return int(device.read(self.functions.computed(self)))

    def __float__(self) -> float:
        return float(device.read(self.functions.computed(self)))

    def __pow__(self, power: Any) -> Any:
        is_square = type(power) is int and power == 2
        return self * self if is_square else self.functions.apply("pow", self, power)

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


class Reduction:
    """A sink that waits for a pass. If nothing refers to it by then, it never runs."""

    def __init__(self, grid: ThreadGrid, sink: Sink, *operands: Deferred) -> None:
        self.grid = grid
        self.serial = next(_serial)  # it can await only reductions with a lower one
        self.sink: Sink | None = sink  # None once it has run
        self.awaits = awaited_by(operands)
        self.results: list[Deferred] = []
        waiting_reductions.get().setdefault(grid, []).append(weakref.ref(self))

    def result(self, shape: Shape, dtype: DType, place: int = 0) -> Deferred:
        """Return the array at `place` among those that the sink will fill, as a deferred one."""
        return Deferred(
            shape,
            dtype,
            lambda kernel, at: kernel.value(self.results[place], at),
            awaits=frozenset([self]),
        )

    @property
    def is_ready(self) -> bool:
        """Whether it has yet to run, and all that it reads has been computed."""
        return self.sink is not None and all(other.sink is None for other in self.awaits)


def awaited_by(operands: Iterable[Deferred]) -> frozenset[Reduction]:
    """Return the unfinished reductions that the operands read, with all that those await."""
    direct = [one for x in operands for one in x.awaits if one.sink is not None]
    return frozenset(direct).union(*(one.awaits for one in direct))
