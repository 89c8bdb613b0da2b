"""Curves of very many rows, at the cost of one sort: exact points, but only at chosen ranks."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import xpmetrics as xm
from xpmetrics._backend import Array, Backend
from xpmetrics._engine.plan import Plan
from xpmetrics._engine.run import backend_of, run_plan
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.rows import Inputs
from xpmetrics._metrics.detection import detection_reader
from xpmetrics._statistics.sorted_classes import Side, SortedClasses
from xpmetrics._statistics.sweep import Whole
from xpmetrics._statistics.trials import Trials, by_score

LONG = 1 << 20
# Shares of a class: far finer than what thinning keeps, evenly and towards both ends.
_TAIL = np.geomspace(1e-11, 0.01, 4000)
_SHARES = np.concatenate([np.linspace(0, 1, 20_001), _TAIL, 1 - _TAIL])


def roc_points(y_true: Array, y_score: Array, thin: bool, keywords: dict[str, Any]) -> Any:
    """`roc_curve`, or for long inputs some of its points."""
    if not _is_long(y_score):
        return xm.roc_curve(y_true, y_score, drop_intermediate=thin, **keywords)

    def rates(ops: Backend, trials: Trials) -> tuple[Array, ...]:
        threshold, tp, fp = _counts(ops, trials)
        return fp / fp[-1], tp / tp[-1], threshold

    return _on_trials(rates, y_true, y_score, **keywords)


def precision_points(y_true: Array, y_score: Array, thin: bool, keywords: dict[str, Any]) -> Any:
    """The same for `precision_recall_curve`."""
    if not _is_long(y_score):
        return xm.precision_recall_curve(y_true, y_score, drop_intermediate=thin, **keywords)

    def rates(ops: Backend, trials: Trials) -> tuple[Array, ...]:
        _, tp, fp = (ops.xp.flip(x) for x in _counts(ops, trials))
        return ops.xp.where(tp + fp > 0, tp / (tp + fp), 1.0), tp / tp[0]

    return _on_trials(rates, y_true, y_score, **keywords)


def shares_from(edges: Array, y_true: Array, y_score: Array, keywords: dict[str, Any]) -> Array:
    """For the positives and the negatives, the share of their weight from each edge up."""

    def shares(ops: Backend, trials: Trials) -> Array:
        grid = ops.asarray(np.concatenate([[-math.inf], edges]))
        tails = ops.class_tails(trials.score, trials.positive, *trials[2:], [grid])[0][..., 0]
        return tails[:, 1:] / tails[:, :1]

    return _on_trials(shares, y_true, y_score, **keywords)


def _is_long(y_score: Any) -> bool:
    return (math.prod(y_score.shape) if hasattr(y_score, "shape") else len(y_score)) > LONG


def _counts(ops: Backend, trials: Trials) -> list[Array]:
    """Thresholds and counts from the origin on: just above, and at, each chosen score."""
    xp, classes = ops.xp, SortedClasses.of(ops, trials)
    chosen = [_keys_at_shares(ops, side) for side in (classes.positive, classes.negative)]
    steps = classes.at(ops.sort(xp.concat(chosen)))
    pairs = (steps.above, steps.threshold), (steps.tp_before, steps.tp), (steps.fp_before, steps.fp)
    threshold, tp, fp = (xp.reshape(xp.stack(pair, axis=1), (-1,)) for pair in pairs)
    # A score chosen twice would step back to just above itself.
    tp, fp = ops.running_max(tp), ops.running_max(fp)
    moves = ops.prepend(True, (tp[1:] > tp[:-1]) | (fp[1:] > fp[:-1]))
    return ops.compress(moves, threshold, tp, fp)


def _keys_at_shares(ops: Backend, side: Side) -> Array:
    wanted = ops.asarray(_SHARES) * side.weight(ops)
    if side.cumulative is not None:
        wanted = ops.xp.searchsorted(side.cumulative, wanted, side="right") - 1
    return ops.take(side.keys, ops.clip(ops.clip(ops.as_int(wanted), None, side.count - 1), 0))


def _on_trials(
    compute: Callable[[Backend, Trials], Any],
    y_true: Array,
    y_score: Array,
    *,
    sample_weight: Any,
    class_weight: Any,
    where: Any,
    axis: int | None,
    pos_label: Any = None,
) -> Any:
    inputs = Inputs(y_true, y_score, sample_weight, where, class_weight=class_weight)

    def work(ops: Backend, *arrays: Any) -> Any:
        rows = lay_out(ops, Inputs(*arrays), axis, ("y_true", "y_score"))
        if rows.batch:
            raise ValueError("a plot draws one system, so it takes no batch axes")
        needs = (Whole(lambda samples: compute(ops, by_score(samples))),)
        plan = Plan(detection_reader(rows, pos_label), needs, lambda ctx, found: found, None)
        return run_plan(rows, "the plot", plan)

    return backend_of(inputs).run(work, *inputs)
