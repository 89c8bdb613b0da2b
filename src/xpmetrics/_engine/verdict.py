"""From statistics to a result: the formula, then errors, warnings and NaN for bad slices."""

import math
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NoReturn

import numpy as np

from xpmetrics._backend import Array, Backend, arrays_in, map_arrays
from xpmetrics._engine.plan import Context, Plan
from xpmetrics._intake.audit import CLEAN, PRED_FAULTS, Findings, describe
from xpmetrics._intake.rows import Rows


class UndefinedMetricWarning(UserWarning):
    """A metric has no value for this input, and gives NaN or a stated substitute."""


def warn(message: str, category: type[Warning] = UndefinedMetricWarning) -> None:
    """Warn at the first frame outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("xpmetrics."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def conclude(
    rows: Rows,
    name: str,
    plan: Plan,
    findings: Findings,
    values: Sequence[Any],
    explain: Callable[[], Any] | None = None,
    quiet: bool = False,
) -> Any:
    """Apply the formula. On a device, this is where a metric waits to learn of bad input.

    `explain` reads the rows again to raise the error with its position. `quiet` neither waits
    nor warns: bad slices are just NaN.
    """
    ops = rows.ops
    context = Context(ops)
    if plan.may_be_empty:
        findings = findings._replace(live=True)
    if plan.ragged and not ops.traced:
        # Its formula reads values, so it must not meet bad ones.
        _objections(rows, name, findings, context, explain)
    result = plan.formula(context, *values)
    if findings is CLEAN and ops.on_host and _is_plainly_fine(result, context):
        return result
    spoilt = [bad for bad, _ in context.refusals] + _spoilt_slices(findings)
    spoilt = [ops.asarray(bad) for bad in spoilt]
    if ops.traced:
        for bad in spoilt:
            ops.report(bad, "{}: bad values in {}, {} or the weights".format(name, *rows.arguments))
    elif not quiet:
        if plan.undefined is not None:
            for leaf in arrays_in(result):
                context.warn(leaf != leaf, f"{name} is undefined (NaN): {plan.undefined}")
        is_spoilt, messages = _objections(rows, name, findings, context, explain)
        for message in messages:
            warn(message)
        if not is_spoilt:
            return result
    if not spoilt:
        return result
    bad = reduce(lambda a, b: a | b, spoilt)
    return map_arrays(lambda leaf: _spoil(ops, leaf, bad), result)


def _is_plainly_fine(result: Any, context: Context) -> bool:
    """The usual end on the host, told apart at no cost: for few rows, the rest would dominate."""
    result = result[()] if type(result) is np.ndarray else result
    fine = isinstance(result, float) and result == result and not context.refusals
    return fine and not (context.warnings and any(np.count_nonzero(x) for x, _ in context.warnings))


def _spoilt_slices(findings: Findings) -> list[Array]:
    faults, live, low, high = findings
    flags = [faults != 0, live ^ True, low < high]
    return [flag for flag in flags if flag is not False]


def _spoil(ops: Backend, leaf: Array, bad: Array) -> Array:
    bad = ops.xp.reshape(bad, (*bad.shape, *[1] * (leaf.ndim - bad.ndim)))
    if ops.kind(leaf) != "float":
        return ops.xp.where(bad, -1, leaf)  # no count is negative
    # A product, so that the gradient is NaN too.
    return leaf * ops.xp.where(bad, math.nan, ops.full((), 1.0))


def _objections(
    rows: Rows, name: str, findings: Findings, context: Context, explain: Callable[[], Any] | None
) -> tuple[bool, list[str]]:
    """After one wait: raise, or say whether some slices must be NaN, and what to warn of."""
    ops, (faults, live, low, high) = rows.ops, findings
    fatal = faults & ~PRED_FAULTS if rows.batch else faults
    flags = [fatal != 0, low < high, live, faults != 0, live ^ True]
    flags += [flag for bad, _ in context.refusals for flag in (~bad, bad)]
    flags += [undefined for undefined, _ in context.warnings]
    unknown = [flag for flag in flags if not isinstance(flag, bool)]
    read = iter(ops.read_flags(unknown) if unknown else ())
    is_fatal, is_mixed, any_live, any_fault, any_empty, *rest = (
        flag if isinstance(flag, bool) else next(read) for flag in flags
    )
    if is_fatal:
        _raise_fault(rows, fatal, explain)
    if is_mixed:
        raise ValueError(
            f"{name} needs two classes, but {rows.arguments[0]} or {rows.arguments[1]} holds "
            "more than one negative label"
        )
    if not any_live:
        raise ValueError(_nothing_left(rows))
    messages = []
    if any_fault:
        messages.append(f"{name} is NaN for some slices or groups: {_faults_in(rows, faults)}")
    if any_empty:
        messages.append(
            f"{name} is NaN for some slices or groups: their rows are all masked or weightless"
        )
    for _, message in context.refusals:
        any_passes, any_fails, *rest = rest
        if not any_passes:
            raise ValueError(message)
        if any_fails:
            messages.append(f"{name} is NaN for some slices or groups: {message}")
    if messages:
        return True, messages[:1]  # what else is undefined there follows from this
    notes = zip(context.warnings, rest, strict=True)
    return False, list(dict.fromkeys(message for (_, message), is_so in notes if is_so))


def _faults_in(rows: Rows, faults: Array) -> str:
    bits = reduce(int.__or__, rows.ops.to_host(rows.ops.asarray(faults)).ravel().tolist())
    return "; ".join(describe(bits, rows.arguments))


def _raise_fault(rows: Rows, faults: Array, explain: Callable[[], Any] | None) -> NoReturn:
    if explain is not None:
        explain()
    raise ValueError(f"an earlier batch held bad values: {_faults_in(rows, faults)}")


def _nothing_left(rows: Rows) -> str:
    if rows.streamed:
        return "there is no data: every row so far was masked or had no weight"
    given = {"sample_weight": rows.weight, "class_weight": rows.class_weight}
    weights = [name for name, value in given.items() if value is not None]
    causes = [f"{' times '.join(weights)} is all zero"] if weights else []
    causes += ["where masks every row"] if rows.keep is not None else []
    return f"the input is empty: {', or '.join(causes)}"
