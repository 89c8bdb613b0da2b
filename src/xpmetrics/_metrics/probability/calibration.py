"""Whether predicted probabilities come true as often as they say."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

from xpmetrics._backend import Array, Backend, named_result
from xpmetrics._engine.call import measure
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import ZERO_TO_ONE, Plan, Planner
from xpmetrics._intake import decoders, limits, options
from xpmetrics._intake.classes import head_classes, head_probability
from xpmetrics._intake.logits import Transformed, sigmoid
from xpmetrics._intake.outline import Meaning, Outline, meaning_of
from xpmetrics._intake.samples import Decoder, Reader, Samples
from xpmetrics._metrics import terms
from xpmetrics._metrics.probability.row_losses import (
    checking_row_sums,
    class_of_probability,
    true_classes,
    with_softmax_sums,
)
from xpmetrics._metrics.ranking.curves import require_static_length
from xpmetrics._statistics.reliability import EvenBins, QuantileBins, Reliability
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label, ResultArray

Strategy: TypeAlias = Literal["uniform", "quantile"]


# Each `_of_` function gives two arrays of `(*batch, rows)`: whether the forecast event happened,
# and the probability that it was given. With several classes, the event is "the top one is right".


def _of_positive(samples: Samples) -> tuple[Array, Array]:
    return samples.truth, samples.pred


def _of_largest(samples: Samples) -> tuple[Array, Array]:
    top = samples.ops.argmax(samples.pred)
    return top == samples.truth, samples.ops.pick(samples.pred, top)


def _of_largest_logit(samples: Samples) -> tuple[Array, Array]:
    is_right = samples.ops.argmax(samples.pred) == samples.truth
    # The top probability is 1 / sum(exp(logit - top)), and that sum is 1 + excess.
    return is_right, 1 / (1 + samples.only_live(samples.columns["excess"], 0.0))


class _EvenBinsOfLogits(EvenBins):
    prepare = staticmethod(with_softmax_sums)


def _top_and_confidence(ops: Backend, logits: Array) -> Array:
    """Reduce logits to `(..., rows, 2)`: the top class and its probability.

    Quantile bins need all the rows, and this is all that a stream must keep of each.
    """
    top = ops.argmax(logits)
    return ops.xp.stack(
        [ops.widen(top), 1 / (1 + terms.softmax_sums(ops, top, logits)[1])], axis=-1
    )


def _of_summary(samples: Samples) -> tuple[Array, Array]:
    return samples.ops.as_int(samples.pred[..., 0]) == samples.truth, samples.pred[..., 1]


def binned_planner(
    formula: Callable[[Context, Reliability], Any],
    n_bins: int,
    strategy: Strategy,
    pos_label: Any,
    labels: Any,
    from_logits: bool,
) -> Planner:
    """Return a planner for a formula over bins of confidence, for any kind of prediction."""
    count = options.count("n_bins", n_bins, most=limits.DRAWN_BINS)
    options.one_of("strategy", strategy, "uniform", "quantile")

    def plan(rows: Outline) -> Plan:
        bins: Any = EvenBins if strategy == "uniform" else QuantileBins
        truth: Decoder
        pred: Decoder = decoders.probability
        if rows.truth_columns is not None:
            raise ValueError(
                f"y_true must have one label per row, but has {rows.truth_columns} columns; "
                "axis=None pools a multilabel problem"
            )
        meaning = meaning_of(rows, "probability", each_class=pos_label is None)
        if meaning is Meaning.BINARY_HEAD:
            truth, column = head_classes(rows, pos_label, labels, "greater")
            pred, forecasts = head_probability(rows, column), _of_positive
        elif meaning is Meaning.BINARY:
            truth, forecasts = class_of_probability(rows, pos_label, labels), _of_positive
            pred = Transformed(sigmoid) if from_logits else pred
        elif pos_label not in (None, 1):
            raise ValueError(f"pos_label={pos_label!r} is for a binary problem")
        else:
            truth, forecasts = true_classes(rows, labels), _of_largest
            if from_logits and strategy == "uniform":
                pred, bins, forecasts = decoders.logits, _EvenBinsOfLogits, _of_largest_logit
            elif from_logits:
                pred, forecasts = Transformed(_top_and_confidence), _of_summary
        binned = Plan(Reader(truth, pred), (bins(forecasts, count),), formula, None)
        return checking_row_sums(rows, binned)

    return plan


def calibration_error(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    n_bins: int = 15,
    strategy: Strategy = "uniform",
    norm: Literal["l1", "l2", "max"] = "l1",
    pos_label: Label | None = None,
    labels: ArrayLike | None = None,
    from_logits: bool = False,
    sample_weight: ArrayLike | None = None,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The expected calibration error (ECE): how far confidence lies from the rate of being right.

    ::

        sum over bins of share * abs(mean(outcome) - mean(confidence))

    With one probability per row, the outcome is the positive class. With a column per class, the
    confidence is the largest probability, and the outcome is that the first such column is right.

    Parameters
    ----------
    y_true
        A label per row.
    y_proba
        The probability of the positive class, or a column per class.
    n_bins
        How many bins. Each holds its upper edge, and the first also 0.
    strategy
        ``"uniform"`` for bins of one width, or ``"quantile"`` for bins of about one weight. There,
        a weight is a number of repeats; if the lightest is below 1, it counts as one.
    norm
        ``"l2"`` gives the root of the weighted mean square, and ``"max"`` the worst bin's gap.
    pos_label, labels
        As in `brier_score_loss`.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Guo, Pleiss, Sun and Weinberger (2017), On calibration of modern neural networks.
    arXiv:1706.04599

    Examples
    --------
    >>> float(xm.calibration_error([1, 0], [0.25, 0.5], n_bins=2))
    0.125
    """
    return measure(calibration_error, locals())


@planner_of(calibration_error, "probability", greater_is_better=False, range=ZERO_TO_ONE)
def _plan_calibration_error(
    n_bins: int, strategy: Strategy, norm: str, pos_label: Any, labels: Any, from_logits: bool
) -> Planner:
    options.one_of("norm", norm, "l1", "l2", "max")

    def formula(ctx: Context, bins: Reliability) -> Array:
        xp, ops = ctx.xp, ctx.ops
        gap = xp.abs(bins.outcome - bins.confidence) / xp.where(bins.weight > 0, bins.weight, 1.0)
        if norm == "max":
            return xp.max(gap, axis=-1)
        mean = ops.sum(bins.weight * (gap if norm == "l1" else gap**2)) / ops.sum(bins.weight)
        return mean if norm == "l1" else xp.sqrt(mean)

    return binned_planner(formula, n_bins, strategy, pos_label, labels, from_logits)


@named_result
class CalibrationCurve(NamedTuple):
    """The mean outcome and the mean confidence of each bin, from `calibration_curve`."""

    prob_true: ResultArray
    prob_pred: ResultArray


def calibration_curve(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    pos_label: Label | None = None,
    n_bins: int = 5,
    strategy: Strategy = "uniform",
    compact: bool = True,
    labels: ArrayLike | None = None,
    from_logits: bool = False,
    sample_weight: ArrayLike | None = None,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> CalibrationCurve:
    """The points of a reliability diagram.

    ::

        mean(outcome), mean(confidence), for each bin

    Parameters
    ----------
    y_true, y_prob, pos_label, n_bins, strategy, labels
        As in `calibration_error`.
    compact
        Leave out empty bins. False keeps them, as NaN, as batch axes and JAX traces need.
    from_logits, sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    CalibrationCurve
        ``prob_true`` and ``prob_pred``, each of shape ``(*batch, bins)``.

    References
    ----------
    Niculescu-Mizil and Caruana (2005), Predicting good probabilities with supervised learning.
    doi:10.1145/1102351.1102430

    Examples
    --------
    >>> xm.calibration_curve([0, 1, 1], [0.25, 0.25, 0.9], n_bins=3)
    CalibrationCurve(prob_true=array([0.5, 1. ]), prob_pred=array([0.25, 0.9 ]))
    """
    return measure(calibration_curve, locals())


@planner_of(calibration_curve, "probability", range=ZERO_TO_ONE)
def _plan_calibration_curve(
    pos_label: Any, n_bins: int, strategy: Strategy, compact: bool, labels: Any, from_logits: bool
) -> Planner:
    def formula(ctx: Context, bins: Reliability) -> CalibrationCurve:
        weight = ctx.xp.where(bins.weight > 0, bins.weight, math.nan)
        means = [ctx.ops.divide(total, weight) for total in (bins.outcome, bins.confidence)]
        return CalibrationCurve._make(
            ctx.ops.compress(bins.weight > 0, *means) if compact else means
        )

    binned = binned_planner(formula, n_bins, strategy, pos_label, labels, from_logits)

    def plan(rows: Outline) -> Plan:
        require_static_length(rows, compact)
        return binned(rows)._replace(ragged=compact)

    return plan
