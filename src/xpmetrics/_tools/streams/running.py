"""Moving an accumulator's state onto a backend for one step, and off it again."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from xpmetrics._backend import (
    Backend,
    arrays_in,
    backend_for_state,
    map_arrays,
    map_leaves,
    safe_from_narrowing,
    with_arrays,
)
from xpmetrics._intake.validation import MIXED_STATE
from xpmetrics._tools.streams.seal import is_broken, plain_seal, seal_of
from xpmetrics._tools.streams.setup import Setup
from xpmetrics._tools.streams.state import Fixed


class Stored(NamedTuple):
    """The fixed part of the state, as `Runner.store` leaves it."""

    fixed: Fixed
    # JAX stores integers, which no derivative passes through. So under a trace each sum of a
    # differentiable metric has zeros of its shape beside it, which carry its derivative.
    derivatives: dict[str, Any] | None = None
    seal: Any = None  # for a state that has been, or may become, the leaves of a pytree

    def as_leaves(self, setup: Setup) -> "Stored":
        """With the same structure and types, whichever backend made it."""
        fixed, derivatives = map_arrays(safe_from_narrowing, self.fixed), self.derivatives
        if derivatives is None:
            derivatives = map_leaves(_zeros_for, _differentiable_sums(setup, fixed))
        seal = seal_of(fixed) if self.seal is None else self.seal
        return Stored(fixed, derivatives, plain_seal() if seal is None else seal)


def _zeros_for(words: Any) -> Any:
    return np.zeros(words.shape[:-1])


def _differentiable_sums(setup: Setup, fixed: Fixed) -> dict[str, Any]:
    return {key: fixed.tallies[key].values for key in setup.differentiable}


def run(
    setup: Setup,
    work: Callable[..., Any],
    states: list[Stored | None],
    *inputs: Any,
    recipe: Any = None,
) -> Any:
    """`work(ops, *states, *inputs)`, with the states loaded."""
    arrays = [*inputs, *arrays_in(states)]

    def loading(ops: Backend, *arrays: Any) -> Any:
        loaded = [
            state and _load(ops, state) for state in with_arrays(states, arrays[len(inputs) :])
        ]
        return work(ops, *loaded, *arrays[: len(inputs)])

    runner = backend_for_state(arrays).runner
    return runner.run(loading, *arrays, differentiable=bool(setup.differentiable), recipe=recipe)


def run_beside(state: Stored | None, inputs: Sequence[Any], work: Callable[..., Any]) -> Any:
    """`work(ops, *arrays)` on the backend that `run` takes for this state and these inputs."""
    arrays = [*inputs, None if state is None else state.fixed.weights]  # it lies with the rest
    return backend_for_state(arrays).runner.run(work, *arrays)


def store(ops: Backend, setup: Setup, fixed: Fixed) -> Stored:
    derivatives = ops.runner.derivatives_of(_differentiable_sums(setup, fixed))
    stored = map_arrays(ops.runner.store, fixed)
    return Stored(stored, derivatives, seal_of(stored))


def _load(ops: Backend, state: Stored) -> Fixed:
    broken = is_broken(state.seal)
    fixed: Fixed = map_arrays(ops.runner.load, state.fixed)
    if broken is not None:  # a device cannot raise, so it becomes a fault like any other
        for key, tally in fixed.tallies.items():
            faults = ops.xp.where(broken, float(MIXED_STATE), tally.validity.faults)
            fixed.tallies[key] = tally._replace(validity=tally.validity._replace(faults=faults))
        fixed = fixed._replace(weights=ops.xp.where(broken, 0.0, fixed.weights))
    for key, derivatives in (state.derivatives or {}).items():
        values = ops.runner.with_derivatives(fixed.tallies[key].values, derivatives)
        fixed.tallies[key] = fixed.tallies[key]._replace(values=values)
    return fixed
