"""The accumulator itself: an immutable value that moves its state on and off a backend."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from xpmetrics._backend import (
    Array,
    Backend,
    arrays_in,
    backend_for,
    map_arrays,
    register_pytree,
    safe_from_narrowing,
    with_arrays,
)
from xpmetrics._engine.run import refuse_lazy
from xpmetrics._engine.stream import Form
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.rows import Inputs, Rows
from xpmetrics._tools.selection import Metrics, given, select
from xpmetrics._tools.streams import state
from xpmetrics._tools.streams.results import NO_DATA, Results
from xpmetrics._tools.streams.setup import Setup
from xpmetrics._tools.streams.state import Fixed, Held


class Accumulator:
    """Metrics of rows that come a batch at a time, in any split and any order.

    It is immutable: `update` and `merge` return a new one. It is a JAX pytree, and can be
    pickled for transport within one version of xpmetrics.

    Parameters
    ----------
    metrics, **options
        As in `evaluate`, but only this library's metrics.
    bins
        None keeps rank metrics exact, by holding the scores. A count, or rising edges, gives them
        a state of fixed size in which a bin counts as a tie, and `bounds` for the exact value.
    num_classes
        Says that the labels are 0..k-1. Counts over several classes need this or ``labels``.
    like
        An example prediction. It fixes the state's shapes before any update, as the carry of
        `lax.scan` needs.

    Examples
    --------
    >>> acc = xm.Accumulator("accuracy_score").update([1, 1, 1], [1, 1, 1]).update([1], [0])
    >>> float(acc.compute())
    0.75
    """

    __slots__ = ("_fixed", "_form", "_held", "_setup")
    _setup: Setup
    _form: Form | None  # None until the first batch
    _fixed: Fixed | None  # as `Backend.store` left it
    _held: Held

    def __init__(
        self,
        metrics: Metrics,
        *,
        bins: Any = None,
        num_classes: int | None = None,
        axis: int | None = 0,
        like: Array | None = None,
        class_weight: Any = None,
        **options: Any,
    ) -> None:
        keywords = {**options, **given(class_weight=class_weight)}
        setup = Setup(select(metrics, keywords, given(num_classes=num_classes)), bins, axis)
        self.__setstate__((setup, None, None, {}))
        if like is not None:
            shaped = self._adding(setup.rows_like, like)
            self._form, self._fixed = shaped._form, shaped._fixed

    def update(
        self,
        y_true: Array,
        y_pred: Array,
        sample_weight: Array | None = None,
        where: Array | None = None,
        *,
        attack: Array | None = None,
    ) -> "Accumulator":
        """With one more batch, which may be empty, wholly masked, or of one class.

        In host memory, bad values raise at once. On a device the update does not wait: they are
        remembered, and `compute` raises.
        """
        inputs, setup = Inputs(y_true, y_pred, sample_weight, where, attack), self._setup
        refuse_lazy("Accumulator.update, unlike evaluate,", *inputs)

        def rows_of(ops: Backend, y_pred: Any, y_true: Any, *others: Any) -> Rows:
            batch = Inputs(y_true, y_pred, *others)
            return lay_out(ops, batch, setup.axis, setup.arguments, streamed=True)

        return self._adding(rows_of, y_pred, y_true, sample_weight, where, attack)

    def merge(self, other: "Accumulator") -> "Accumulator":
        """With the rows of another accumulator of the same metrics."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"only an Accumulator can be merged, not {type(other).__name__}")
        if other._setup != self._setup:
            raise ValueError(
                "these accumulators do not fit: their metrics, options, bins or axis differ"
            )
        if self._form is None or other._form is None:
            return other if self._form is None else self
        self._form.require_fit(other._form)
        return self._merged([self._fixed, other._fixed], other._held)

    def all_reduce(self, axis_name: Any) -> "Accumulator":
        """Inside `shard_map` or `pmap`: merged over the devices along `axis_name`, on each one."""
        self._require_data()
        leaves = arrays_in(self._fixed)
        ops = backend_for(*leaves)
        state.refuse_growth_in_trace(ops, self._held)
        per_device = zip(*(ops.gather_devices(leaf, axis_name) for leaf in leaves), strict=True)
        return self._merged([with_arrays(self._fixed, some) for some in per_device], {})

    def compute(self) -> Any:
        """What `evaluate` gives on all the rows so far. With bins, a bin counts as a tie."""
        return self._results(lambda results: results.values(self._held))

    def bounds(self) -> Any:
        """With bins: `(low, high)` for each metric, sure to hold its value on the exact scores."""
        if self._setup.bins is None:
            raise ValueError("bounds are for an accumulator with bins: without, compute is exact")
        # Rounding, of the sums and of the result's type, must not carry a limit past the value.
        slack = max(2.0**-40, _backend_of(arrays_in(self._fixed)).result_epsilon)
        return self._results(lambda results: results.bounds(slack))

    def __repr__(self) -> str:
        names = ", ".join(str(choice.key) for choice in self._setup.selection.choices)
        return f"<Accumulator of {names}{', with bins' if self._setup.bins else ''}>"

    # As a value for pickle and JAX

    def __getstate__(self) -> tuple[Any, ...]:
        return self._setup, self._form, self._fixed, self._held

    def __setstate__(self, parts: tuple[Any, ...]) -> None:
        register_pytree(Accumulator)
        self._setup, self._form, self._fixed, self._held = parts

    def tree_flatten(self) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        return (map_arrays(safe_from_narrowing, self._fixed), self._held), (self._setup, self._form)

    @classmethod
    def tree_unflatten(cls, static: tuple[Any, ...], children: tuple[Any, ...]) -> "Accumulator":
        made = object.__new__(cls)
        made.__setstate__((*static, *children))
        return made

    # Each step runs on a backend. Held rows leave by a side door, as results may be narrowed.

    def _adding(self, rows_of: Callable[..., Rows], *inputs: Any) -> "Accumulator":
        form, held = self._form, self._held

        def work(ops: Backend, before: Fixed | None, *arrays: Any) -> Fixed | None:
            nonlocal form, held
            rows = rows_of(ops, *arrays)
            if not rows.size:
                return None
            form = form or Form.of(rows)
            form.require_fit(Form.of(rows))
            layout = self._setup.layout(ops, form)
            fixed, more = state.add(layout, before, rows)
            held = state.merge_held(ops, layout, held, more)
            return fixed

        fixed = _run(work, [self._fixed], *inputs, store=True)
        return self if fixed is None else self.tree_unflatten((self._setup, form), (fixed, held))

    def _merged(self, parts: list[Any], more: Held) -> "Accumulator":
        form, held = self._require_data(), self._held

        def work(ops: Backend, *parts: Fixed) -> Fixed:
            nonlocal held
            layout = self._setup.layout(ops, form)
            held = state.merge_held(ops, layout, held, more)
            return reduce(lambda a, b: state.merge(ops, layout, a, b), parts)

        fixed = _run(work, parts, store=True)
        return self.tree_unflatten((self._setup, form), (fixed, held))

    def _results(self, read: Callable[[Results], list[Any]]) -> Any:
        form, setup = self._require_data(), self._setup
        found = _run(lambda ops, fixed: read(Results(ops, setup, form, fixed)), [self._fixed])
        return setup.selection.pack(found)

    def _require_data(self) -> Form:
        if self._form is None:
            raise ValueError(NO_DATA)
        return self._form


def _backend_of(arrays: list[Any]) -> Backend:
    """That of the first array that is not on the host, so that a state never leaves its device."""
    return backend_for(next((x for x in arrays if not backend_for(x).on_host), None), *arrays)


def _run(work: Callable[..., Any], states: list[Any], *inputs: Any, store: bool = False) -> Any:
    """`work(ops, *states, *inputs)`, with the states loaded and, if `store`, the result stored."""
    arrays = [*inputs, *arrays_in(states)]
    outer = _backend_of(arrays)

    def loading(ops: Backend, *arrays: Any) -> Any:
        loaded = with_arrays(states, map(ops.load, arrays[len(inputs) :]))
        result = work(ops, *loaded, *arrays[: len(inputs)])
        return map_arrays(outer.store, result) if store else result

    return outer.run(loading, *arrays)
