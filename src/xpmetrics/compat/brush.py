"""The fitness functions of the Brush symbolic regression library.

Each takes labels, predictions and optional class weights indexed by label, and gives a score and
a loss per sample for lexicase selection. One more axis in front of the predictions scores a whole
population, and everything runs under `jit`.

Predictions never raise or warn: an individual with a NaN scores NaN, and other values are ranked,
clipped or squared as they are. Binary labels are ``p > 0.5``, and multiclass labels the first
largest column. Log losses clip probabilities to [1e-6, 1 - 1e-6].
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from xpmetrics._backend import Array, Backend, named_result
from xpmetrics._engine.call import on_rows, refuse_lazy, run_plan
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.plan import Plan
from xpmetrics._intake import containers, decoders, outline
from xpmetrics._intake.decoders import BinaryLabels, Classes
from xpmetrics._intake.layout import RowKind
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Inputs, Rows
from xpmetrics._intake.samples import Reader, Samples
from xpmetrics._metrics import terms
from xpmetrics._metrics.classification.per_class import PRECISION, RECALL, Ratio, RatioAverager
from xpmetrics._metrics.classification.predict import hard_labels
from xpmetrics._metrics.ranking.areas import PRECISION_AREA, ROC_AREA, each_against_rest
from xpmetrics._statistics import sweep
from xpmetrics._statistics.base import SAMPLES
from xpmetrics._statistics.counts import ClassCounts, Counts
from xpmetrics._statistics.questions import Question
from xpmetrics._statistics.sums import LogSum
from xpmetrics._statistics.sweep import by_score
from xpmetrics._types import ArrayLike, Numbers, ResultArray

__all__ = [
    "ScoreAndLoss",
    "average_precision_score",
    "bal_zero_one_loss",
    "log_loss",
    "mean_log_loss",
    "mean_multi_log_loss",
    "mse",
    "multi_average_precision_score",
    "multi_bal_zero_one_loss",
    "multi_log_loss",
    "multi_precision_score",
    "multi_recall_score",
    "multi_roc_auc_score",
    "multi_zero_one_loss",
    "precision_score",
    "recall_score",
    "roc_auc_score",
    "zero_one_loss",
]

_EPSILON = 1e-6


@named_result
class ScoreAndLoss(NamedTuple):
    """A fitness, and a loss for each sample."""

    score: ResultArray
    loss: ResultArray


def mse(y: ArrayLike, yhat: ArrayLike, class_weights: Numbers | None = None) -> ScoreAndLoss:
    """The mean squared error, and each squared error. Class weights are ignored."""
    return _fitness("value", _mse, y, yhat)


def log_loss(
    y: ArrayLike, predict_proba: ArrayLike, class_weights: Numbers | None = None
) -> ResultArray:
    """The log loss of each sample, unweighted."""
    return _fitness("binary", _mean_log_loss, y, predict_proba).loss


def multi_log_loss(
    y: ArrayLike, predict_proba: ArrayLike, class_weights: Numbers | None = None
) -> ResultArray:
    """The log loss of each sample, unweighted."""
    return _fitness("multi", _mean_log_loss, y, predict_proba).loss


def mean_log_loss(
    y: ArrayLike, predict_proba: ArrayLike, class_weights: Numbers | None = None
) -> ScoreAndLoss:
    """The weighted mean log loss, and each log loss."""
    return _fitness("binary", _mean_log_loss, y, predict_proba, class_weights)


def mean_multi_log_loss(
    y: ArrayLike, predict_proba: ArrayLike, class_weights: Numbers | None = None
) -> ScoreAndLoss:
    """The weighted mean log loss, or 0 if the weights sum to 0, and each log loss."""
    return _fitness("multi", _mean_log_loss, y, predict_proba, class_weights)


def zero_one_loss(
    y: ArrayLike, predict_proba: ArrayLike, class_weights: Numbers | None = None
) -> ScoreAndLoss:
    """The weighted *accuracy*, and each miss times its class weight."""
    return _fitness("binary", _accuracy, y, predict_proba, class_weights)


def multi_zero_one_loss(
    y: ArrayLike, predict_proba: ArrayLike, class_weights: Numbers | None = None
) -> ScoreAndLoss:
    """The weighted *accuracy*, or 0 if the weights sum to 0, and each miss."""
    return _fitness("multi", _accuracy, y, predict_proba, class_weights)


def bal_zero_one_loss(
    y: ArrayLike, predict_proba: ArrayLike, class_weights: Numbers | None = None
) -> ScoreAndLoss:
    """The balanced accuracy, where an absent class has recall 1, and each miss. No weights."""
    return _fitness("binary", _balanced_accuracy, y, predict_proba)


def multi_bal_zero_one_loss(
    y: ArrayLike, predict_proba: ArrayLike, class_weights: Numbers | None = None
) -> ScoreAndLoss:
    """The balanced accuracy over the classes present, and each miss. No weights."""
    return _fitness("multi", _balanced_accuracy, y, predict_proba)


def precision_score(
    y: ArrayLike, predict_proba: ArrayLike, class_weights: Numbers | None = None
) -> ScoreAndLoss:
    """The precision of class 1, where 0 / 0 is 0, and each miss."""
    return _fitness("binary", partial(_ratio, PRECISION), y, predict_proba, class_weights)


def recall_score(
    y: ArrayLike, predict_proba: ArrayLike, class_weights: Numbers | None = None
) -> ScoreAndLoss:
    """The recall of class 1, where 0 / 0 is 0, and each miss."""
    return _fitness("binary", partial(_ratio, RECALL), y, predict_proba, class_weights)


def multi_precision_score(
    y: ArrayLike, predict_proba: ArrayLike, class_weights: Numbers | None = None
) -> ScoreAndLoss:
    """The mean precision of the classes that are true or predicted, and each miss."""
    return _fitness("multi", partial(_ratio, PRECISION), y, predict_proba, class_weights)


def multi_recall_score(
    y: ArrayLike, predict_proba: ArrayLike, class_weights: Numbers | None = None
) -> ScoreAndLoss:
    """The mean recall of the classes that are true or predicted, and each miss."""
    return _fitness("multi", partial(_ratio, RECALL), y, predict_proba, class_weights)


def roc_auc_score(
    y: ArrayLike, predict_proba: ArrayLike, class_weights: Numbers | None = None
) -> ScoreAndLoss:
    """The ROC AUC, or 0.5 for one class, and each log loss."""
    return _fitness("binary", partial(_area, ROC_AREA, 0.5), y, predict_proba, class_weights)


def average_precision_score(
    y: ArrayLike, predict_proba: ArrayLike, class_weights: Numbers | None = None
) -> ScoreAndLoss:
    """The average precision, or 0 with no positive, and each log loss."""
    return _fitness("binary", partial(_area, PRECISION_AREA, 0.0), y, predict_proba, class_weights)


def multi_roc_auc_score(
    y: ArrayLike, predict_proba: ArrayLike, class_weights: Numbers | None = None
) -> ScoreAndLoss:
    """The mean one-vs-rest AUC of the classes that have one, else 0.5, and each log loss."""
    return _fitness("multi", partial(_area, ROC_AREA, 0.5), y, predict_proba, class_weights)


def multi_average_precision_score(
    y: ArrayLike, predict_proba: ArrayLike, class_weights: Numbers | None = None
) -> ScoreAndLoss:
    """The mean one-vs-rest average precision of the classes present, and each log loss."""
    return _fitness("multi", partial(_area, PRECISION_AREA, 0.0), y, predict_proba, class_weights)


class _PopulationRows(RowKind):
    """A population may come as a list of arrays, one for each program."""

    def lay_out(
        self, ops: Backend, inputs: Inputs, arguments: tuple[str, str], streamed: bool = False
    ) -> Rows:
        pred = containers.to_numbers(ops, arguments[1], inputs.pred)
        return super().lay_out(ops, inputs._replace(pred=pred), arguments, streamed)


def _fitness(
    kind: str,
    scorer: Callable[[Context, Samples], tuple[Array, Array]],
    y: ArrayLike,
    pred: ArrayLike,
    class_weights: Any = None,
) -> ScoreAndLoss:
    if class_weights is not None and not (
        math.prod(class_weights.shape) if hasattr(class_weights, "shape") else len(class_weights)
    ):
        class_weights = None
    refuse_lazy("a Brush fitness function", y, pred, class_weights)
    name = "yhat" if kind == "value" else "predict_proba"
    pred, shape = containers.numeric_option(name, pred)
    if kind == "multi" and len(shape) < 2:
        raise ValueError(f"{name} must have a column per class, but has shape {shape}")

    def work(rows: Rows) -> ScoreAndLoss:
        origin = replace(rows.origin, class_weight="class_weights")
        rows = replace(rows, origin=origin, class_weight=class_weights)
        truth: Any = decoders.finite if kind == "value" else BinaryLabels(1, 0, " (0 and 1)")
        if kind == "multi":
            count = shape[-1]
            truth = Classes(range(count), hint=f" (0 to {count - 1}, the columns of {name})")
            rows = replace(rows, pred=rows.pred[..., None]) if origin.was_column else rows
        if rows.truth_columns is not None:
            outline.require_one_per_row(Outline.of(rows))

        def formula(ctx: Context, samples: Samples) -> ScoreAndLoss:
            xp = ctx.xp
            score, loss = scorer(ctx, samples)
            broken = samples.pred != samples.pred
            broken = xp.any(broken, axis=-1) if kind == "multi" else broken
            score = xp.where(xp.any(broken, axis=-1), math.nan, score)
            return ScoreAndLoss._make((score, xp.where(broken, math.nan, ctx.ops.widen(loss))))

        statistics = (SAMPLES,)
        plan = Plan(Reader(truth, decoders.ignored), statistics, formula, None, may_be_empty=True)
        found: ScoreAndLoss = run_plan(rows, "the fitness", plan)
        return found

    smooth = scorer in (_mse, _mean_log_loss)
    row_kind = _PopulationRows(-2 if kind == "multi" else -1)
    return on_rows(
        work, Inputs(y, pred), row_kind, ("y", name), options=[class_weights], differentiable=smooth
    )


def _is_binary(samples: Samples) -> bool:
    return bool(samples.pred.ndim == samples.truth.ndim)


def _mean(samples: Samples, per_row: Array) -> Array:
    mass = samples.mass()
    if not _is_binary(samples):
        mass = samples.xp.where(mass > 0, mass, 1.0)
    return samples.ops.divide(samples.total(per_row), mass)


def _log_losses(samples: Samples) -> Array:
    ops, term = samples.ops, terms.binary_likelihood if _is_binary(samples) else terms.likelihood
    within = samples._replace(pred=ops.clip(ops.widen(samples.pred), 0.0, 1.0))
    return LogSum(term, (_EPSILON,)).per_row(within)


def _labelled(samples: Samples) -> tuple[ClassCounts, Array]:
    """The counts of the predicted labels, and the misses."""
    truth, labels = (samples.ops.as_int(x) for x in (samples.truth, hard_labels(samples, 0.5)))
    classes = 2 if _is_binary(samples) else samples.pred.shape[-1]
    return Counts(classes).build(samples._replace(truth=truth, pred=labels)), truth != labels


def _mse(ctx: Context, samples: Samples) -> tuple[Array, Array]:
    loss = terms.squared_error(ctx.ops, samples.truth, ctx.ops.widen(samples.pred))
    return _mean(samples, loss), loss


def _mean_log_loss(ctx: Context, samples: Samples) -> tuple[Array, Array]:
    loss = _log_losses(samples)
    return _mean(samples, loss), loss


def _accuracy(ctx: Context, samples: Samples) -> tuple[Array, Array]:
    misses = samples.truth != hard_labels(samples, 0.5)
    loss = samples.weighted(misses) if _is_binary(samples) else misses
    return _mean(samples, ~misses), loss


def _balanced_accuracy(ctx: Context, samples: Samples) -> tuple[Array, Array]:
    counts, misses = _labelled(samples)
    every = counts._replace(seen=ctx.xp.ones_like(counts.seen))
    absent = RatioAverager(1.0 if _is_binary(samples) else math.nan, ())
    return absent.over_classes(ctx, RECALL, every, "macro"), misses


def _ratio(ratio: Ratio, ctx: Context, samples: Samples) -> tuple[Array, Array]:
    (counts, misses), averager = _labelled(samples), RatioAverager(0.0, ())
    if _is_binary(samples):
        return averager.over_classes(ctx, ratio, counts, None)[..., 1], misses
    return averager.over_classes(ctx, ratio, counts, "macro"), misses


def _area(area: Question, otherwise: float, ctx: Context, samples: Samples) -> tuple[Array, Array]:
    ops, xp, binary = ctx.ops, ctx.xp, _is_binary(samples)
    problems = by_score(samples) if binary else each_against_rest(samples)
    areas = sweep.answer(ops, problems, [area])[0]
    areas = areas[..., None] if binary else areas
    count = ops.sum(areas == areas)
    mean = ops.divide(ops.sum(xp.where(areas == areas, areas, 0.0)), count)
    return xp.where(count > 0, mean, otherwise), _log_losses(samples)
