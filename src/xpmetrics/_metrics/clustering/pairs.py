"""Scores of two labellings that count the pairs of rows that each puts together."""

from xpmetrics._backend import Array
from xpmetrics._engine.call import measure
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import NOT_NEGATIVE, ZERO_TO_ONE, Planner
from xpmetrics._metrics.clustering.plans import AGREEMENT, OF_LABELLINGS, of_labellings
from xpmetrics._statistics.contingency import Information, Pairs
from xpmetrics._types import ArrayLike, Axis, Label, ResultArray


def pair_confusion_matrix(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    num_classes: int | None = None,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The ordered pairs of rows, by whether each labelling puts the two together.

    ::

        [[apart in both, together only in labels_pred],
         [together only in labels_true, together in both]]

    Parameters
    ----------
    labels_true, labels_pred
        Two labels for each row: any integers or strings, whose names mean nothing.
    num_classes
        Says that both hold only 0..k-1. Up to 1,024, it gives a stream a state of fixed size.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`. Weights must be whole.

    Returns
    -------
    array
        Of shape ``(*batch, 2, 2)``: integers, unless the weights are floats.

    References
    ----------
    Hubert and Arabie (1985), Comparing partitions. doi:10.1007/BF01908075

    Examples
    --------
    >>> xm.pair_confusion_matrix([0, 0, 1, 1], [0, 0, 1, 2])
    array([[8, 0],
           [2, 2]])
    """
    return measure(pair_confusion_matrix, locals())


@planner_of(pair_confusion_matrix, "cluster", range=NOT_NEGATIVE, **OF_LABELLINGS)
def _plan_pair_confusion_matrix(num_classes: int | None) -> Planner:
    def formula(ctx: Context, pairs: Pairs, _: Information) -> Array:
        ops, xp = ctx.ops, ctx.xp
        cells = xp.stack(pairs[:4], axis=-1)
        if ops.kind(cells) == "float":
            cells = cells / pairs.scale[..., None] / pairs.scale[..., None]
        else:
            ctx.refuse(
                pairs.scale < 2.0**-30.5, "the pairs overflow int64: give sample_weight as floats"
            )
        return xp.reshape(cells, (*cells.shape[:-1], 2, 2))

    return of_labellings(num_classes, formula, counts_rows=True, in_integers=True, row_power=2)


def rand_score(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    num_classes: int | None = None,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The share of the pairs of rows that two labellings treat alike.

    ::

        (together in both + apart in both) / pairs

    Parameters
    ----------
    labels_true, labels_pred
        Two labels for each row: any integers or strings, whose names mean nothing.
    num_classes
        Says that both hold only 0..k-1. Up to 1,024, it gives a stream a state of fixed size.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`. Weights must be whole.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Rand (1971), Objective criteria for the evaluation of clustering methods.
    doi:10.1080/01621459.1971.10482356

    Examples
    --------
    >>> round(float(xm.rand_score([0, 0, 1, 1], [0, 0, 1, 2])), 3)
    0.833
    """
    return measure(rand_score, locals())


@planner_of(rand_score, "cluster", range=ZERO_TO_ONE, **AGREEMENT)
def _plan_rand(num_classes: int | None) -> Planner:
    def formula(ctx: Context, pairs: Pairs, _: Information) -> Array:
        alike, unlike = pairs.both + pairs.neither, pairs.only_true + pairs.only_predicted
        return ctx.xp.where(unlike > 0, ctx.ops.divide(alike, alike + unlike), 1.0)

    return of_labellings(num_classes, formula, counts_rows=True)


def adjusted_rand_score(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    num_classes: int | None = None,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The Rand index, scaled so that chance gives 0 and equal labellings give 1.

    ::

        (rand - expected) / (1 - expected)

    Parameters
    ----------
    labels_true, labels_pred
        Two labels for each row: any integers or strings, whose names mean nothing.
    num_classes
        Says that both hold only 0..k-1. Up to 1,024, it gives a stream a state of fixed size.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`. Weights must be whole.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Hubert and Arabie (1985), Comparing partitions. doi:10.1007/BF01908075

    Examples
    --------
    >>> round(float(xm.adjusted_rand_score([0, 0, 1, 1], [0, 0, 1, 2])), 3)
    0.571
    """
    return measure(adjusted_rand_score, locals())


@planner_of(adjusted_rand_score, "cluster", range=(-1.0, 1.0), **AGREEMENT)
def _plan_adjusted_rand(num_classes: int | None) -> Planner:
    def formula(ctx: Context, pairs: Pairs, _: Information) -> Array:
        tn, fp, fn, tp = pairs[:4]
        spread = (tp + fn) * (fn + tn) + (tp + fp) * (fp + tn)
        return ctx.xp.where(fp + fn > 0, ctx.ops.divide(2 * (tp * tn - fn * fp), spread), 1.0)

    return of_labellings(num_classes, formula, counts_rows=True)


def fowlkes_mallows_score(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    num_classes: int | None = None,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The geometric mean of the precision and the recall of the pairs that are put together.

    ::

        together in both / sqrt(together in labels_true * together in labels_pred)

    Parameters
    ----------
    labels_true, labels_pred
        Two labels for each row: any integers or strings, whose names mean nothing.
    num_classes
        Says that both hold only 0..k-1. Up to 1,024, it gives a stream a state of fixed size.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`. Weights must be whole.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Fowlkes and Mallows (1983), A method for comparing two hierarchical clusterings.
    doi:10.1080/01621459.1983.10478008

    Examples
    --------
    >>> round(float(xm.fowlkes_mallows_score([0, 0, 1, 1], [0, 0, 1, 2])), 3)
    0.707
    """
    return measure(fowlkes_mallows_score, locals())


@planner_of(fowlkes_mallows_score, "cluster", range=ZERO_TO_ONE, **AGREEMENT)
def _plan_fowlkes_mallows(num_classes: int | None) -> Planner:
    def formula(ctx: Context, pairs: Pairs, _: Information) -> Array:
        recall = ctx.ops.divide(pairs.both, pairs.both + pairs.only_true)
        precision = ctx.ops.divide(pairs.both, pairs.both + pairs.only_predicted)
        return ctx.xp.where(pairs.both > 0, ctx.xp.sqrt(precision * recall), 0.0)

    return of_labellings(num_classes, formula, counts_rows=True)
