"""Metrics of rows that come a batch at a time."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple

from xpmetrics._backend import (
    Array,
    Backend,
    arrays_in,
    backend_for,
    map_arrays,
    register_pytree,
    with_arrays,
)
from xpmetrics._engine import stream
from xpmetrics._engine.gather import compute
from xpmetrics._engine.run import refuse_lazy
from xpmetrics._engine.stream import Form
from xpmetrics._engine.verdict import conclude
from xpmetrics._intake.rows import Inputs, Rows, lay_out
from xpmetrics._statistics.mergeable import Mergeable
from xpmetrics._statistics.questions import OperatingPoint
from xpmetrics._tools import retained
from xpmetrics._tools.selection import Metrics, given, select
from xpmetrics._tools.stream_setup import Layout, Setup
from xpmetrics._tools.stream_state import WEIGHT_KINDS, Fixed, Tally


class Bounds(NamedTuple):
    low: Array
    high: Array


class _State(NamedTuple):
    fixed: Fixed  # as `Backend.store` left it
    held: dict[int, retained.Chunks]  # the rows of an exact stream, by their owner


class _Sealed:
    """Carries the held rows past `Backend.run`, which would narrow them."""

    def __init__(self, held: dict[int, retained.Chunks]) -> None:
        self.held = held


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

    __slots__ = ("_form", "_setup", "_state")
    _setup: Setup
    _form: Form | None
    _state: _State | None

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
        setup = Setup(
            select(metrics, keywords, if_taken=given(num_classes=num_classes)), bins, axis
        )
        self.__setstate__((setup, None, None))
        if like is not None:
            self.__setstate__(self._shaped_like(like).__getstate__())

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

        def rows_of(ops: Backend, *arrays: Any) -> Rows:
            return lay_out(
                ops, Inputs(*arrays), setup.axis, setup.selection.arguments, streamed=True
            )

        return self._adding(rows_of, y_pred, *inputs)

    def merge(self, other: "Accumulator") -> "Accumulator":
        """With the rows of another accumulator of the same metrics."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"only an Accumulator can be merged, not {type(other).__name__}")
        if other._setup != self._setup:
            raise ValueError(
                "these accumulators do not fit: their metrics, options, bins or axis differ"
            )
        if self._state is None or other._state is None:
            return other if self._state is None else self
        self._require_fit(other._form)
        mine, theirs = self._state, other._state

        def work(ops: Backend, a: Fixed, b: Fixed) -> tuple[Fixed, _Sealed]:
            held = self._joined(ops, mine.held, theirs.held)
            return self._merged(ops, self._layout(ops), a, b), _Sealed(held)

        return self._after(self._form, self._run(work, [mine.fixed, theirs.fixed], store=True))

    def all_reduce(self, axis_name: Any) -> "Accumulator":
        """Inside `shard_map` or `pmap`: merged over the devices along `axis_name`, on each of them."""
        state = self._filled()
        ops = backend_for(*arrays_in(state.fixed))
        self._joined(ops, state.held, {})
        gathered = [ops.gather_devices(leaf, axis_name) for leaf in arrays_in(state.fixed)]
        parts = [with_arrays(state.fixed, leaves) for leaves in zip(*gathered, strict=True)]

        def work(ops: Backend, *parts: Fixed) -> tuple[Fixed, _Sealed]:
            layout = self._layout(ops)
            return reduce(lambda a, b: self._merged(ops, layout, a, b), parts), _Sealed({})

        return self._after(self._form, self._run(work, parts, store=True))

    def compute(self) -> Any:
        """What `evaluate` gives on all the rows so far. With bins, a bin counts as a tie."""
        state, bins = self._filled(), self._setup.bins

        def work(ops: Backend, fixed: Fixed) -> list[Any]:
            rows = self._specimen(ops, fixed)
            layout = self._setup.layout(rows)
            if bins is None:
                return self._conclude(rows, layout, fixed, self._from_rows(ops, layout, state.held))
            return self._conclude(rows, layout, fixed, self._from_bins(ops, layout, fixed, None))

        return self._setup.selection.pack(self._run(work, [state.fixed]))

    def bounds(self) -> Any:
        """With bins: `(low, high)` for each metric, sure to hold its value on the exact scores."""
        if self._setup.bins is None:
            raise ValueError("bounds are for an accumulator with bins: without, compute is exact")
        state = self._filled()
        # Rounding, of the sums and of the result's type, must not carry a limit past the value.
        slack = max(2.0**-40, backend_for(*arrays_in(state.fixed)).result_epsilon)

        def work(ops: Backend, fixed: Fixed) -> list[Any]:
            rows = self._specimen(ops, fixed)
            layout, results = self._setup.layout(rows), []
            ends = [
                self._conclude(
                    rows, layout, fixed, self._from_bins(ops, layout, fixed, side), side == 1
                )
                for side in (0, 1)
            ]
            for plan, a, b in zip(layout.plans, *ends, strict=True):
                a, b = (x.value if isinstance(x, OperatingPoint) else x for x in (a, b))
                if plan.binnable:
                    low, high = ops.xp.minimum(a, b), ops.xp.maximum(a, b)
                    a, b = low * (1 - slack), ops.clip(high * (1 + slack), None, 1.0)
                results.append(Bounds(a, b))
            return results

        return self._setup.selection.pack(self._run(work, [state.fixed]))

    def __repr__(self) -> str:
        names = ", ".join(str(choice.key) for choice in self._setup.selection.choices)
        return f"<Accumulator of {names}{', with bins' if self._setup.bins else ''}>"

    # As a value for pickle and JAX

    def __getstate__(self) -> tuple[Any, ...]:
        return self._setup, self._form, self._state

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        register_pytree(Accumulator)
        self._setup, self._form, self._state = state

    def tree_flatten(self) -> tuple[tuple[Any], tuple[Setup, Form | None]]:
        return (self._state,), (self._setup, self._form)

    @classmethod
    def tree_unflatten(cls, static: tuple[Any, ...], children: tuple[Any]) -> "Accumulator":
        made = object.__new__(cls)
        made.__setstate__((*static, *children))
        return made

    # Moving the state in and out

    def _filled(self) -> _State:
        if self._state is None:
            raise ValueError(
                "there is no data: update returns a new accumulator, so keep its result"
            )
        return self._state

    def _run(
        self, work: Callable[..., Any], states: list[Any], *inputs: Any, store: bool = False
    ) -> Any:
        """`work(ops, *states, *inputs)` on the backend of the first array that is not on the host."""
        leaves = arrays_in(states)
        everything = [*inputs, *leaves]
        outer = backend_for(
            next((x for x in everything if not backend_for(x).on_host), None), *everything
        )

        def loading(ops: Backend, *arrays: Any) -> Any:
            loaded = with_arrays(states, map(ops.load, arrays[len(inputs) :]))
            result = work(ops, *loaded, *arrays[: len(inputs)])
            return map_arrays(outer.store, result) if store else result

        return outer.run(loading, *everything)

    def _after(self, form: Form | None, result: tuple[Fixed, _Sealed]) -> "Accumulator":
        return self.tree_unflatten((self._setup, form), (_State(result[0], result[1].held),))

    def _layout(self, ops: Backend) -> Layout:
        assert self._form is not None
        return self._setup.layout(self._setup.specimen(ops, self._form))

    def _specimen(self, ops: Backend, fixed: Fixed) -> Rows:
        assert self._form is not None
        kind = "float" if ops.traced else WEIGHT_KINDS[int(fixed.weights)]
        return self._setup.specimen(ops, self._form, weight_kind=kind)

    # Adding and merging

    def _shaped_like(self, like: Array) -> "Accumulator":
        setup = self._setup

        def rows_of(ops: Backend, like: Any) -> Rows:
            forms = []
            # With axis=None, nothing but the labels says whether the last axis holds classes.
            for axis in (0, -2) if setup.axis is None else (setup.axis,):
                if setup.axis is None:
                    xp, like = ops.xp, ops.asarray(like)
                    example = xp.reshape(
                        like, (-1, like.shape[-1]) if axis and like.ndim > 1 else (-1,)
                    )
                else:
                    example = like
                rows = lay_out(
                    ops,
                    Inputs(example, example),
                    0 if setup.axis is None else axis,
                    ("like", "like"),
                    True,
                )
                form = Form.of(rows)
                kind = form.pred_kind if form.pred_kind != "float" else "integer"
                forms += [
                    form._replace(truth_columns=n, truth_kind=kind)
                    for n in (None, form.pred_columns)
                ]
            if setup.axis is None and ops.kind(like) == "float" and like.ndim > 2:
                forms.reverse()
            return setup.specimen(ops, setup.first_that_fits(forms), size=1)

        return self._adding(rows_of, like, like)

    def _adding(self, rows_of: Callable[..., Rows], pred: Any, *inputs: Any) -> "Accumulator":
        setup, state, forms = self._setup, self._state, []

        def work(ops: Backend, before: Fixed | None, _: Any, *arrays: Any) -> Any:
            rows = rows_of(ops, *arrays)
            if not rows.size:
                return None
            self._require_fit(Form.of(rows))
            forms.append(self._form or Form.of(rows))
            layout = setup.layout(setup.specimen(ops, forms[0]))
            setup.refuse_unbinnable(layout.plans)
            tallies, samples = [], []
            for weighted, plan in zip(setup.weighted(rows), setup.plans(rows), strict=True):
                gathered, read = stream.read_part(weighted, plan, ops.on_host)
                tallies.append(Tally.of(ops, plan, gathered, rows.batch))
                samples.append(read)
            kind = (
                None
                if rows.weight is None
                else "float"
                if ops.kind(rows.weight) == "float"
                else "integer"
            )
            fixed = Fixed(tallies, [], ops.full((), float(WEIGHT_KINDS.index(kind))))
            if before is not None:
                fixed = self._merged(ops, layout, before._replace(binned=[]), fixed)
            if setup.bins is not None:
                earlier = before.binned if before else [None] * len(layout.sweeps)
                binned = [
                    setup.bins.add(ops, so_far, sweep.trials(samples[sweep.owner]))
                    for so_far, sweep in zip(earlier, layout.sweeps, strict=True)
                ]
                return fixed._replace(binned=binned), _Sealed({})
            owners = {owner for owner in layout.owners if owner is not None}
            held = {owner: (retained.chunk_of(samples[owner], rows),) for owner in owners}
            return fixed, _Sealed(
                self._joined(ops, state.held if state else {}, held, len(rows.batch))
            )

        result = self._run(work, [state and state.fixed], pred, *inputs, store=True)
        return self if result is None else self._after(forms[0], result)

    def _require_fit(self, form: Form | None) -> None:
        mine = self._form
        if mine and form and (mine.batch, mine.pred_columns) != (form.batch, form.pred_columns):
            raise ValueError(
                f"these rows do not fit the earlier ones: batch axes {form.batch} and "
                f"{form.pred_columns or 1} columns, against {mine.batch} and {mine.pred_columns or 1}"
            )

    def _merged(self, ops: Backend, layout: Layout, a: Fixed, b: Fixed) -> Fixed:
        if [x.shape for x in arrays_in(a)] != [x.shape for x in arrays_in(b)]:
            raise ValueError("these rows do not fit the earlier ones: their classes differ")
        bins, triples = self._setup.bins, zip(layout.plans, a.tallies, b.tallies, strict=True)
        return Fixed(
            [x.merge(ops, plan, y) for plan, x, y in triples],
            [bins.merge(ops, *pair) for pair in zip(a.binned, b.binned, strict=True) if bins],
            ops.xp.maximum(a.weights, b.weights),
        )

    def _joined(
        self, ops: Backend, a: dict[int, Any], b: dict[int, Any], depth: int | None = None
    ) -> dict[int, retained.Chunks]:
        if ops.traced and (a or b):
            raise ValueError(
                "an exact rank metric holds its scores, so its state grows, which a JAX trace "
                "cannot do: pass bins= for a state of fixed size, or update outside the trace"
            )
        depth = len(self._form.batch) if self._form else depth or 0
        return {key: retained.extended(ops, a.get(key, ()), b.get(key, ()), depth) for key in a | b}

    # Computing

    def _from_rows(self, ops: Backend, layout: Layout, held: dict[int, Any]) -> list[Iterator[Any]]:
        """For each plan, the values of its needs that are not mergeable."""
        assert self._form is not None
        found: dict[int, Iterator[Any]] = {}
        for owner, chunks in self._joined(ops, held, {}).items():
            plans = [
                plan for plan, its in zip(layout.plans, layout.owners, strict=True) if its == owner
            ]
            needs = [
                need for plan in plans for need in plan.needs if not isinstance(need, Mergeable)
            ]
            found[owner] = iter(compute(retained.as_samples(ops, chunks, self._form.batch), needs))
        return [iter(()) if owner is None else found[owner] for owner in layout.owners]

    def _from_bins(
        self, ops: Backend, layout: Layout, fixed: Fixed, limit: int | None
    ) -> list[Iterator[Any]]:
        """Likewise, or with `limit` 0 or 1, the values that give one of the bounds."""
        assert self._setup.bins is not None
        answers = {}
        for sweep, binned in zip(layout.sweeps, fixed.binned, strict=True):
            steps = self._setup.bins.steps(ops, binned, split_at_edges=limit is not None)
            for ask in sweep.asks:
                question = stream.question_at(layout.plans, ask)
                answers[ask] = (question if limit is None else question.limits()[limit]).answer(
                    steps
                )
        return [stream.answers_of(answers, place) for place in range(len(layout.plans))]

    def _conclude(
        self,
        rows: Rows,
        layout: Layout,
        fixed: Fixed,
        others: list[Iterator[Any]],
        quiet: bool = False,
    ) -> list[Any]:
        results = []
        for recipe, plan, tally, rest in zip(
            self._setup.recipes, layout.plans, fixed.tallies, others, strict=True
        ):
            values, name = stream.in_order(plan, tally.totals(), rest), recipe.metric.info.name
            results.append(conclude(rows, name, plan, tally.found(rows.ops), values, quiet=quiet))
        return results
