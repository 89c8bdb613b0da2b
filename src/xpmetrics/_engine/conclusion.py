"""From statistics to a result: the formula, then errors, warnings and NaN for bad slices."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import compress
from operator import or_
from typing import Any, NamedTuple, NoReturn

import numpy as np

from xpmetrics._backend import Array, Backend, arrays_in, map_arrays, warn_caller
from xpmetrics._engine.metric import ConfiguredMetric
from xpmetrics._engine.plan import Plan
from xpmetrics._intake import limits
from xpmetrics._intake.class_weight import class_factor
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import CLEAN, MIXED_STATE, PRED_FAULTS, Validity, describe
from xpmetrics._statistics.questions import OperatingPoint


class UndefinedMetricWarning(UserWarning):
    """A metric has no value for this input, and gives NaN or a stated substitute."""


class NoRowsError(ValueError):
    """There is no row, or none that carries weight."""


def warn(message: str, category: type[Warning] = UndefinedMetricWarning) -> None:
    warn_caller(message, category)


class Caution(str):
    """A warning about a value that is defined, and so no `UndefinedMetricWarning`."""


class Context:
    """What a formula works with: the backend, and a way to object without waiting for it."""

    def __init__(self, ops: Backend, batch: tuple[int, ...], keeps_undefined: bool = False) -> None:
        self.ops, self.batch, self._keeps_undefined = ops, batch, keeps_undefined
        self.xp = ops.xp
        self.warnings: list[tuple[Any, str]] = []
        self.refusals: list[tuple[Any, str]] = []

    def stand_in(self, customary: float) -> float:
        """What to give for an undefined value: NaN if a mean over items will leave it out."""
        return math.nan if self._keeps_undefined else customary

    def warn(self, undefined: Array | bool, message: str) -> None:
        """Warn, when eager, if any element is true."""
        self.warnings.append((undefined, message))

    def distrust(self, arbitrary: Array, message: str) -> None:
        """Warn of a value that looks like an answer. Under a trace, which cannot warn, give NaN."""
        (self.warn if self.ops.runner.can_read else self.refuse)(arbitrary, message)

    def refuse(self, bad: Array | bool, message: str) -> None:
        """Raise if this holds for every batch slice; else, or under a trace, give NaN."""
        if bad is not False:
            self.refusals.append((bad, message))


class Conclusion:
    """How one metric's statistics become its result. A joint plan keeps one for each metric."""

    def __init__(self, metric: ConfiguredMetric, plan: Plan) -> None:
        self.name, self.class_weight = metric.metric.name, metric.class_weight
        # Each call reads these fields of the plan, which is quicker here than in a named tuple.
        self.plan, self.formula, self.lookalike = plan, plan.formula, plan.reader.lookalike
        self.may_be_empty, self.ragged = plan.may_be_empty, plan.ragged
        self.low, self.high = metric.range(plan)

    def result(
        self,
        rows: Rows,
        validity: Validity,
        values: Sequence[Any],
        quiet: bool = False,
        subsets: tuple[int, ...] = (),
    ) -> Any:
        """Apply the formula. On a device, this is where a metric waits to learn of bad input.

        `quiet` neither waits nor warns: bad slices are just NaN, as they are under a trace.
        `subsets` extend the batch shape.
        """
        ops = rows.ops
        context, speaks = Context(ops, rows.batch + subsets), not quiet and ops.runner.can_read
        if self.may_be_empty:
            validity = validity._replace(weight=1.0)
        if (lookalike := self.lookalike) is not None:
            objection = context.warn if lookalike.only_warns else context.refuse
            objection(validity.evidence >= lookalike.enough, lookalike.message)
        if self.ragged and speaks:
            # Its formula reads values, so it must not meet bad ones.
            self._objections(rows, validity, context)
        result = self.formula(context, *values)
        # NumPy's scalars are floats, which are free to look at. One in its range is not NaN either.
        if not (isinstance(result, float) and self.low <= result <= self.high):
            result = _within(ops, result, self.low, self.high)
            if speaks and (why := self.plan.undefined) is not None:
                for leaf in arrays_in(result):
                    context.warn(leaf != leaf, f"{self.name} is undefined (NaN): {why}")
        if validity is CLEAN and not (context.warnings or context.refusals):
            return result
        return self._reported(result, rows, validity, context, speaks)

    def _reported(
        self, result: Any, rows: Rows, validity: Validity, context: Context, speaks: bool
    ) -> Any:
        """Raise or warn of what was flagged, if it `speaks`, and make the bad slices NaN."""
        if speaks:
            is_spoilt, messages = self._objections(rows, validity, context)
            for text in messages:
                warn(text, UserWarning if isinstance(text, Caution) else UndefinedMetricWarning)
            if not is_spoilt:
                return result
        spoilt = [bad for bad, _ in context.refusals] + _spoilt_slices(validity)
        if not spoilt:
            return result
        ops = rows.ops
        message = "{}: bad values in {}, {} or the weights".format(self.name, *rows.arguments)
        bad = reduce(or_, (ops.runner.report(ops.asarray(flag), message) for flag in spoilt))
        return map_arrays(lambda leaf: _spoil(ops, leaf, bad), result)

    def _objections(
        self, rows: Rows, validity: Validity, context: Context
    ) -> tuple[bool, list[str]]:
        """After one wait: raise, or say whether some slices must be NaN, and what to warn of."""
        flags = [] if validity is CLEAN else list(_Findings.of(validity, is_batch=bool(rows.batch)))
        of_validity = len(flags)
        for bad, _ in context.refusals:
            flags += ~bad, bad
        for undefined, _ in context.warnings:
            flags.append(undefined)
        holds = _any_of_each(rows.ops, flags)
        if not of_validity and True not in holds:
            return False, []
        spoilt = []
        if of_validity:
            rows = rows if self.class_weight is None else rows.weighted_by(self.class_weight)
            found = _Findings(*holds[:of_validity])
            spoilt = _spoilt_by_input(rows, self.name, self.plan, validity, found)
        rest = iter(holds[of_validity:])
        for _, message in context.refusals:
            any_passes, any_fails = next(rest), next(rest)
            if not any_passes:
                raise ValueError(message)
            if any_fails:
                spoilt.append(message)
        if spoilt:  # what else is undefined there follows from the first cause
            return True, [f"{self.name} is NaN for some slices or groups: {spoilt[0]}"]
        messages = [message for _, message in compress(context.warnings, rest)]
        return False, list(dict.fromkeys(messages))


def _within(ops: Backend, result: Any, low: float, high: float) -> Any:
    """The result clipped to the metric's range, as a share can round past its whole.

    A range with an open end holds by construction.
    """
    result = result[()] if type(result) is np.ndarray else result
    if high - low == math.inf:
        return result
    if isinstance(result, OperatingPoint):
        return result._replace(value=_within(ops, result.value, low, high))
    return map_arrays(lambda leaf: ops.clip(leaf, low, high), result)


def _spoilt_slices(validity: Validity) -> list[Array]:
    """Flags for the slices that must be NaN. Those known on the host to be false are left out."""
    faults, weight, low, high, _ = validity
    flags = [faults != 0, (weight <= 0) | _is_past_limits(weight), low < high]
    return [flag for flag in flags if flag is not False]


def _is_past_limits(weight: Array) -> Array:
    """Whether a total weight is NaN, too heavy to add up, or so light that it loses digits."""
    is_too_light = (weight > 0) & (weight < limits.LEAST_TOTAL_WEIGHT)
    return is_too_light | (weight > limits.TOTAL_WEIGHT) | (weight != weight)


def _spoil(ops: Backend, leaf: Array, bad: Array) -> Array:
    """One array of a result, `(*batch, ...)`, with NaN in the batch slices that are `bad`."""
    bad = ops.xp.reshape(bad, (*bad.shape, *[1] * (leaf.ndim - bad.ndim)))
    if ops.kind(leaf) != "float":
        return ops.xp.where(bad, -1, leaf)  # no count is negative
    # A product, so that the gradient is NaN too.
    return leaf * ops.xp.where(bad, math.nan, ops.full((), 1.0))


class _Findings(NamedTuple):
    """What a `Validity` comes to: first a flag for each slice, then whether any slice has it."""

    is_fatal: Any  # a bad value that fails the whole call
    has_two_negatives: Any
    is_past_limits: Any
    has_weight: Any
    has_fault: Any
    is_empty: Any

    @classmethod
    def of(cls, validity: Validity, is_batch: bool) -> "_Findings":
        faults, weight, low, high, _ = validity
        is_fatal, is_past_limits = _fatal(faults, is_batch) != 0, _is_past_limits(weight)
        return cls(is_fatal, low < high, is_past_limits, weight > 0, faults != 0, weight <= 0)


def _fatal(faults: Array, is_batch: bool) -> Array:
    """In a batch, one model's bad prediction spoils only its own slice."""
    return faults & ~PRED_FAULTS if is_batch else faults


def _spoilt_by_input(
    rows: Rows, name: str, plan: Plan, validity: Validity, found: _Findings
) -> list[str]:
    """Raise for what fails the whole call. Otherwise say why some slices are NaN, if any are."""
    if found.is_fatal:
        _raise_fault(rows, plan, _fatal(validity.faults, bool(rows.batch)))
    if found.has_two_negatives and rows.truth_columns is not None:
        raise ValueError(
            f"{rows.arguments[0]} has a column per class, and holds both -1 and 0: if -1 "
            "means that a cell is not annotated, pass ignore_index=-1, or a where= of its shape"
        )
    if found.has_two_negatives:
        either = " or ".join(rows.arguments)
        raise ValueError(
            f"{name} needs two classes, but {either} holds more than one negative label"
        )
    if found.is_past_limits:
        raise ValueError(
            "sample_weight, times any class_weight, has a total under the limit of "
            f"{limits.LEAST_TOTAL_WEIGHT:g} or over the limit of {limits.TOTAL_WEIGHT:g}: "
            "scale the weights"
        )
    if not found.has_weight:
        raise NoRowsError(_nothing_left(rows))
    if found.has_fault:
        return [_faults_in(rows, validity.faults)]
    return ["their rows are all masked or weightless"] if found.is_empty else []


def _any_of_each(ops: Backend, flags: list[Any]) -> list[bool]:
    """Whether each flag holds anywhere. Some are Python's own booleans; the rest take one wait."""
    unknown = [flag for flag in flags if type(flag) is not bool]
    read = ops.read_flags(unknown) if unknown else []
    if len(read) == len(flags):
        return read
    supply = iter(read)
    return [flag if type(flag) is bool else next(supply) for flag in flags]


def _faults_in(rows: Rows, faults: Array) -> str:
    """In words, the rules that the fault bits of any slice say were broken."""
    bits = reduce(int.__or__, rows.ops.to_host(rows.ops.asarray(faults)).ravel().tolist())
    return "; ".join(describe(bits, rows))


def _raise_fault(rows: Rows, plan: Plan, faults: Array) -> NoReturn:
    if rows.streamed and rows.ops.xp.any(rows.ops.asarray(faults) & MIXED_STATE != 0):
        raise ValueError(*describe(MIXED_STATE, rows))
    if not rows.streamed:  # read the rows again, to raise the error with its position
        plan.reader.read(rows.whole(), class_factor(rows, plan.reader), may_wait=True)
    raise ValueError(f"an earlier batch held bad values: {_faults_in(rows, faults)}")


def _nothing_left(rows: Rows) -> str:
    """The message for an input in which no row carries weight."""
    if rows.streamed:
        return "there is no data: every row so far was masked or had no weight"
    given = {"sample_weight": rows.weight, "class_weight": rows.class_weight}
    weights = [name for name, value in given.items() if value is not None]
    causes = [f"{' times '.join(weights)} is all zero"] if weights else []
    causes += ["where masks every row"] if rows.keep is not None else []
    return f"the input is empty: {', or '.join(causes)}"
