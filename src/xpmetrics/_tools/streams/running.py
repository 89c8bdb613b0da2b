"""Moving an accumulator's state onto a backend for one step, and off it again.

Between steps the arrays are as `Runner.store` leaves them. JAX stores each float64 as two 32-bit
words, and its state has two more kinds of array: the seal of `seal.py`, and the derivatives. No
derivative passes through integers, so under a trace each sum of a differentiable metric has zeros
of its shape beside it, which carry its derivative.

The state of CPU tensors stays in NumPy, as to convert every array at every update would cost more
than the update. Beside it lies a "marker": one tensor, whose value means nothing. It makes later
steps run on the backend of tensors, so that `compute` returns tensors.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from xpmetrics._backend import (
    Backend,
    Kept,
    backend_for_state,
    foreign_arrays,
    is_foreign,
    require_one_library,
    safe_from_narrowing,
)
from xpmetrics._intake.samples import MIXED_STATE
from xpmetrics._tools.streams.names import WEIGHT_KIND
from xpmetrics._tools.streams.seal import is_broken, plain_seal, seal_of
from xpmetrics._tools.streams.setup import Setup
from xpmetrics._tools.streams.state import State

_MARKER = "marker"


def run(
    setup: Setup,
    work: Callable[..., Any],
    states: list[State],
    *inputs: Any,
    marker: Any = None,
    recipe: Any = None,
) -> Any:
    """`work(ops, *states, *inputs)`, with the states loaded."""
    arrays, passed = list(inputs), []
    for state in states:
        # NumPy arrays need no help to reach a backend, and a small update would feel their passage.
        passed.append(foreign := foreign_arrays(state))
        arrays += foreign.values()
        if len(foreign) < len(state):
            recipe = None  # as `work` then depends on more than the runner sees

    def loading(ops: Backend, *arrays: Any) -> Any:
        supply, loaded = iter(arrays[len(inputs) :]), []
        for foreign, state in zip(passed, states, strict=True):
            moved = state | dict(zip(foreign, supply, strict=False)) if foreign else state
            loaded.append(load(ops, setup, moved))
        return work(ops, *loaded, *arrays[: len(inputs)])

    runner = backend_for_state([marker, *arrays]).runner
    return runner.run(loading, arrays, differentiable=bool(setup.differentiable), recipe=recipe)


def store(ops: Backend, setup: Setup, state: State, findings: Any, has_marker: bool) -> Any:
    """The result of a step that changes the state, for `stored_in` to read outside `run`.

    Its first part is a dict of arrays for the runner to convert. Its second part passes as it is: a
    state that stays in NumPy, and the step's other `findings`.
    """
    runner = ops.runner
    if runner.keeps_state_on_host:
        return {} if has_marker else {_MARKER: ops.full((), 0.0)}, Kept((state, findings))
    stored = {name: runner.store(x) for name, x in state.items()}
    if runner.stores_words:
        stored[setup.seal_name] = seal_of(stored)
    if not runner.can_read:
        for name, derivative in _derivative_names(setup, state).items():
            stored[derivative] = runner.derivatives_of(state[name])
    return dict(sorted(stored.items())), Kept(({}, findings))


def stored_in(result: Any, earlier_marker: Any) -> tuple[State, Any, Any]:
    """From the result of `store`: the state, its marker or None, and the findings."""
    converted, kept = result
    in_numpy, findings = kept.tree
    if not in_numpy:
        require_one_library(earlier_marker, converted[WEIGHT_KIND])
        return converted, None, findings
    has_new_marker = _MARKER in converted and is_foreign(converted[_MARKER])
    return in_numpy, converted[_MARKER] if has_new_marker else earlier_marker, findings


def load(ops: Backend, setup: Setup, stored: State) -> State:
    """The float64 arrays of a stored state."""
    runner, derivatives, broken = ops.runner, {}, None
    if setup.seal_name in stored:
        stored = stored.copy()
        broken = is_broken(stored.pop(setup.seal_name))
        names = _derivative_names(setup, stored)
        derivatives = {name: stored.pop(own) for name, own in names.items() if own in stored}
    elif runner.keeps_state_on_host:
        return stored  # only a sealed state holds words
    state = dict(zip(stored, map(runner.load, stored.values()), strict=True))
    for name, derivative in derivatives.items():
        state[name] = runner.with_derivatives(state[name], derivative)
    if broken is not None:  # a device cannot raise, so it becomes a fault like any other
        for name in (f"{metric}-check_faults" for metric in setup.names):
            state[name] = ops.xp.where(broken, float(MIXED_STATE), state[name])
        state[WEIGHT_KIND] = ops.xp.where(broken, 0.0, state[WEIGHT_KIND])
    return state


def as_leaves(setup: Setup, stored: State) -> State:
    """For a pytree: with the same names and types, whichever backend made the state."""
    if not stored:
        return {}
    leaves = {
        name: x if "-derivative_" in name else safe_from_narrowing(x) for name, x in stored.items()
    }
    if setup.seal_name not in leaves:
        is_words = all(str(x.dtype) == "uint32" for x in leaves.values())
        leaves[setup.seal_name] = seal_of(leaves) if is_words else plain_seal()
    for name, derivative in _derivative_names(setup, stored).items():
        if derivative not in leaves:
            leaves[derivative] = np.zeros(leaves[name].shape[:-1])
    return leaves


def _derivative_names(setup: Setup, state: State) -> dict[str, str]:
    """For each sum of a differentiable metric, the name of the array with its derivative."""
    sums = (name for name in state if name.partition("-sum_")[0] in setup.differentiable)
    return {name: name.replace("-sum_", "-derivative_") for name in sums}
