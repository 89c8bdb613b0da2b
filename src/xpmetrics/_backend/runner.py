"""How work is run on a backend: in what blocks, on what threads, and when values may be read.

Work that depends only on options and shapes is done once. The end of this file has the keys and the
cache by which it is found again.
"""

import sys
import threading
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from enum import Enum
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import numpy as np

from xpmetrics._backend.standard import Array, Namespace, NativeArray
from xpmetrics._backend.tree import arrays_in, map_arrays

T = TypeVar("T")
U = TypeVar("U")

_MOST_ITEMS = 4096  # a longer option is data, which a key must not hold
_EXACT_TYPES = frozenset([type(None), bool, int, str, bytes, range])  # a key holds them as they are


# Running work


def blocks_of(size: int, step: int) -> list[slice]:
    """The places `0..size-1` cut into ranges of `step`, of which the last may be shorter."""
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


class RunnersBackend(Protocol):
    """The part of `Backend` that runners use. `Backend` documents each method."""

    xp: Namespace
    device: Any

    def export(self, x: Array) -> Array: ...
    def stored(self, tree: Any) -> Any: ...
    def asarray(self, value: Any) -> Array: ...
    def to_host(self, x: Array) -> NativeArray: ...
    def read_flags(self, flags: Sequence[Array]) -> list[bool]: ...
    def arange(self, stop: int) -> Array: ...
    def all(self, mask: Array) -> Array: ...
    def true_places(self, mask: Array) -> Array: ...


class Runner:
    """The strategy for running work on a backend, which each library may override.

    These defaults suit a device: it takes all the rows at once, and reading a value waits.
    """

    can_read = True  # false under a trace, where no shape may follow the data
    differentiates = True  # a derivative may be taken of the work, so NaN must not enter it
    drops_rows = False  # a wait to leave rows out costs less than carrying them along
    compiles_its_steps = False  # so a shortcut for few rows would cost more kernels than it saves
    row_block: int | None = None  # elements to reduce at a time; None takes the whole array
    step_block = 1 << 25  # thresholds to score at a time, which bounds the temporaries
    slab_size = 1 << 24  # elements of stacked groups or resamples at a time
    long_row = 1 << 18  # from here on, slices of a batch are sorted one by one
    # Rows from which one crossing is bracketed rather than sorted for. None: never, as it must be
    # where `sort_classes` sorts its padding.
    least_bracketed: int | None = None
    tile_side = 1 << 13  # the rows of a block of embeddings
    row_limit: int | None = None
    stores_words = False  # `store` gives each float64 as two 32-bit words
    keeps_state_on_host = False  # as NumPy arrays, which need no `store` whoever the caller is

    def __init__(self, ops: RunnersBackend) -> None:
        self.ops = ops

    @property
    def sort_block(self) -> int | None:
        """The elements of a batch's slices to sort at a time, or None for all."""
        return self.row_block

    # Entering and leaving

    def context(self) -> AbstractContextManager[Any]:
        """Return the context for all arithmetic. It silences NumPy, as formulas divide by zero."""
        return np.errstate(all="ignore")

    def run(
        self,
        work: Callable[..., Any],
        inputs: Sequence[Any] = (),
        differentiable: bool = False,
        calls_user: bool = False,
        recipe: Any = None,
    ) -> Any:
        """Call `work(ops, *inputs)` and return its arrays as the caller should see them.

        With `calls_user`, it hands arrays to the caller's own code, so they must keep their type.
        `ops` may be a faster backend than this one. If that gives up, `work` is called again.

        A `recipe` holds the metrics and options that `work` closes over, for `call_key`. Give one
        only if `work` depends on nothing else but its inputs, and has no effect but its result and
        warnings. A backend may then repeat what it did for an equal key, and not call it at all.
        """
        with self.context():
            return map_arrays(self.ops.export, work(self.ops, *inputs))

    def run_task(self, work: Callable[..., Any], inputs: Sequence[Any] = ()) -> Any:
        """Like `run`, for one step of a longer job: results are not narrowed for the caller."""
        with self.context():
            return work(self.ops, *inputs)

    # Reading values

    @property
    def reads_without_waiting(self) -> bool:
        """Whether the values lie in the host's memory, and are there as soon as asked for."""
        return False

    def checks_at_once(self, may_wait: bool) -> bool:
        """Whether a bad value raises where it is met, or is noted for the end of the call."""
        return may_wait and self.can_read

    def if_free(self, shortcut: Callable[..., T], *arguments: Any) -> T | None:
        """Return `shortcut(*arguments)`, which reads NumPy's arrays, or None on other backends."""
        return None

    def quick_or_sure(
        self, quick: Callable[[], T], is_right: Callable[[T], Array], sure: Callable[[], T]
    ) -> T:
        """Return the result of `quick` if `is_right` holds for all of it, and else that of `sure`.

        Where that test would wait for a device, only `sure` runs.
        """
        found = self.if_free(quick)
        return found if found is not None and self.ops.all(is_right(found)) else sure()

    def read(self, scalar: Array, otherwise: float) -> float:
        """Return the scalar as a float, after a wait. Under a trace, return `otherwise`."""
        return float(scalar) if self.can_read else otherwise

    def places_of(self, mask: Array) -> Array | None:
        """Return the indices at which a 1-D mask is true, after a wait, or None under a trace."""
        return self.ops.true_places(mask) if self.can_read else None

    def refuse_trace(self, error: Exception) -> None:
        """Raise `error` under a trace. Work whose shapes follow the data calls this first."""
        if not self.can_read:
            raise error

    def report(self, failed: Array, message: str) -> Array:
        """Return `failed`, having shown it to the library's checks of traced code, if any."""
        return failed

    # Dividing work

    def sorts_by_class(self, slices: int, rows: int) -> bool:
        """Whether to sort slice by slice and class by class, rather than all in one array."""
        return slices == 1 or rows >= self.long_row

    def compiled(self, function: Callable[..., T], *arguments: Any) -> T:
        """The call, as one program where a library would compile each of its steps apart.

        It must not read values. The program is found again by the function and by the values in
        the arguments, so these hold no function that is made anew for each call.
        """
        return function(*arguments)

    def map(self, function: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
        """Return the results in order. The items must be independent, as they may run at once."""
        return map(function, items)

    def mapping_products(self, count: int) -> AbstractContextManager[Any]:
        """Return the context for a `map` over `count` items that mostly multiply matrices."""
        return nullcontext()

    def repeatable_products(self) -> AbstractContextManager[Any]:
        """Return the context in which products are rounded alike with any number of threads."""
        return nullcontext()

    def finished(self, tree: T) -> T:
        """Return `tree` once the device has computed it.

        A long job waits like this so that its progress is true, and Ctrl-C leaves no queue of work.
        """
        tree = self.ops.stored(tree)
        if arrays := arrays_in(tree):
            # A device works in order, so one element of the last array is enough to wait for.
            last = arrays[-1]
            self.ops.to_host(last[(0,) * last.ndim])
        return tree

    def for_each(self, function: Callable[[Array], Array], values: Array) -> Array:
        """`function` of each element of a 1-D array, stacked. It may call the caller's code."""
        return self.ops.xp.stack([function(values[place]) for place in range(values.shape[0])])

    def repeat(self, step: Callable[[T], T], state: T, times: int, may_settle: bool = True) -> T:
        """Apply `step` `times` times. If it `may_settle`, may stop once it changes nothing."""
        for _ in range(times):
            state = step(state)
        return state

    def repeat_while(
        self, goes_on: Callable[[T], Array], step: Callable[[T], T], state: T, most: int
    ) -> T:
        """Apply `step` while a boolean scalar holds. That takes a wait each time, unless traced."""
        for _ in range(most):
            state = self.ops.stored(state)
            if not goes_on(state):
                break
            state = step(state)
        return state

    # Keeping state from one call to the next

    def store(self, x: Array) -> Array:
        """Return a float array in a form that keeps its 64 bits outside `context`."""
        return x

    def load(self, stored: Array) -> Array:
        """The inverse of `store`."""
        return self.ops.asarray(stored)

    def derivatives_of(self, sums: Any) -> Any:
        """Return arrays that carry the derivatives of `sums`, or None if `store` keeps those.

        Their values are zero. Only traced JAX needs them, since its stored words are integers.
        """
        return None

    def with_derivatives(self, sums: Any, derivatives: Any) -> Any:
        """Return the loaded `sums` with the result of `derivatives_of` attached again."""
        return sums

    def gather_devices(self, stored: Array, axis_name: Any) -> list[Array]:
        """The `stored` array of every device along a mapped axis."""
        raise TypeError("all_reduce works on JAX arrays, inside shard_map or pmap")


# Finding the work of an earlier call again


class Key(frozenset[Any]):
    """The result of `key_of`. An object that remembers its key can give it as its `key_parts`.

    It is a set of one tuple because a frozen set, unlike a tuple, works out its hash only once.
    """


class NoKey:
    """The `key_parts` of an object that has found that it has no key."""


class _HasNoKey(Exception):
    """Raised within `_frozen` at a value that cannot be part of a key."""

    pass


def key_of(recipe: Any, *, with_arrays: bool = True) -> Key | None:
    """A hashable copy of the metrics and options of a call, equal only for the same ones.

    It tells 1, 1.0 and True apart. An object takes part through its `key_parts`. The key is None
    if there is any other object, such as a user's function or an array on a device, since that
    could mean something else at the next call. Small NumPy arrays count only `with_arrays`.
    """
    try:
        return Key([_frozen(recipe, with_arrays)])
    except _HasNoKey:
        return None


def key_of_options(values: tuple[Any, ...]) -> Hashable | None:
    """Like `key_of` without arrays. Most options are names, flags or None, and need no copy."""
    kinds = tuple(map(type, values))
    return (kinds, values) if _EXACT_TYPES.issuperset(kinds) else key_of(values, with_arrays=False)


def _frozen(value: Any, with_arrays: bool) -> tuple[Any, ...]:
    """The value's type, followed by what tells it from the other values of that type."""
    kind = type(value)
    if kind in _EXACT_TYPES or kind is Key:
        return kind, value
    if kind is dict:
        value = (*value, *value.values())
    elif kind is not tuple and hasattr(kind, "key_parts"):
        return kind, _frozen(value.key_parts, with_arrays)
    if isinstance(value, (tuple, list)) and len(value) <= _MOST_ITEMS:
        kinds = tuple(map(type, value))
        if _EXACT_TYPES.issuperset(kinds):
            return kind, kinds, tuple(value)
        return kind, *[_frozen(item, with_arrays) for item in value]
    if kind is float:
        return kind, value.hex()  # so that NaN equals NaN, and -0.0 differs from 0.0
    if isinstance(value, Enum):
        return kind, value
    is_numpy = isinstance(value, np.generic) or (with_arrays and kind is np.ndarray)
    if is_numpy and value.size <= _MOST_ITEMS and not value.dtype.hasobject:
        return kind, value.dtype, value.shape, value.tobytes()
    raise _HasNoKey


def call_key(recipe: Any, arrays: Iterable[Array | None], placement: Hashable) -> Hashable | None:
    """The key of a call: its recipe, its arrays' shapes and types, and where those lie.

    `placement` is the backend's part, such as the device. None means that the call has no key.
    """
    options = key_of(recipe)
    if options is None:
        return None
    return options, placement, *[None if x is None else (x.shape, x.dtype) for x in arrays]


class BoundedCache(Generic[T]):
    """A mapping that keeps only its `size` newest entries. Any thread may use it.

    It does not note which entries are used, as lookups are the common case and must be quick. An
    entry that is still needed is made once more after `size` others have been.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self._entries: dict[Hashable, T] = {}
        self._lock = threading.Lock()
        # It gives the value, or None. It takes no lock, as one lookup in a dict is atomic.
        self.get: Callable[[Hashable], T | None] = self._entries.get

    def __len__(self) -> int:
        return len(self._entries)

    def values(self) -> list[T]:
        with self._lock:
            return list(self._entries.values())

    def put(self, key: Hashable, value: T) -> None:
        with self._lock:
            self._entries[key] = value
            while len(self._entries) > self.size:
                del self._entries[next(iter(self._entries))]

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()


# Warnings, which point at the caller's own line

Issued: TypeAlias = list[tuple[str, type[Warning]]]

_PASSED_OVER = ("xpmetrics.", "numpy.")
_listeners: ContextVar[tuple[Issued, ...]] = ContextVar("listeners", default=())


@contextmanager
def listening(issued: Issued) -> Iterator[None]:
    """Within this context, also append each warning to `issued`.

    Work that is cached is not done again, so its owner must know whether it warned.
    """
    token = _listeners.set((*_listeners.get(), issued))
    try:
        yield
    finally:
        _listeners.reset(token)


def warn_caller(message: str, category: type[Warning]) -> None:
    """Warn at the first frame outside this package and NumPy, whose `errstate` wraps a call."""
    for issued in _listeners.get():
        issued.append((message, category))
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_PASSED_OVER):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
