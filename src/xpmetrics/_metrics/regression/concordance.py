"""How often a prediction orders two rows as the truth does."""

import math

from xpmetrics._backend import Array
from xpmetrics._engine.call import measure
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import ZERO_TO_ONE, Plan, Planner
from xpmetrics._intake import decoders, limits, outline
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.samples import Reader
from xpmetrics._statistics.ordered_pairs import EVENT, OrderedPairs, PairCounts
from xpmetrics._types import ArrayLike, Axis, Label, ResultArray

_RANKED = Reader(decoders.score, decoders.score)


def _require_pairs_of(rows: Outline) -> None:
    outline.require_one_per_row(rows)
    if rows.size > limits.PAIRED_ROWS:
        raise ValueError(f"{rows.size:,} rows are over the limit of {limits.PAIRED_ROWS:,}")


def kendall_tau(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """Kendall's tau-b: how many more pairs of rows are in the same order than in the opposite one.

    ::

        (concordant - discordant) / sqrt(pairs untied in y_true * pairs untied in y_pred)

    A pair weighs the product of its rows' weights. It is NaN, with a warning, if either input is
    constant. The time goes as n log n.

    Parameters
    ----------
    y_true, y_pred
        A true and a predicted number per row.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Kendall (1945), The treatment of ties in ranking problems. doi:10.1093/biomet/33.3.239

    Examples
    --------
    >>> float(xm.kendall_tau([1, 2, 3, 4, 5], [1, 3, 2, 4, 5]))
    0.8
    """
    return measure(kendall_tau, locals())


@planner_of(kendall_tau, "value", greater_is_better=True, range=(-1.0, 1.0))
def _plan_kendall_tau() -> Planner:
    def formula(ctx: Context, pairs: PairCounts) -> Array:
        both = pairs.ordered * pairs.told_apart
        excess = pairs.ordered - pairs.tied - 2 * pairs.opposed
        return ctx.xp.where(both > 0, ctx.ops.divide(excess, ctx.xp.sqrt(both)), math.nan)

    def plan(rows: Outline) -> Plan:
        _require_pairs_of(rows)
        return Plan(_RANKED, (OrderedPairs(),), formula, "y_true or y_pred is constant")

    return plan


def concordance_index(
    time: ArrayLike,
    risk: ArrayLike,
    *,
    event: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """Harrell's C: the share of the pairs in which the row with the earlier event has more risk.

    ::

        (pairs whose earlier row has the higher risk + pairs of equal risk / 2) / pairs

    A pair counts if its earlier time is an event. At equal times, an event is earlier than a
    censored row, and two events make no pair. A pair weighs the product of its rows' weights.

    Parameters
    ----------
    time
        For each row, the time of its event or of its censoring.
    risk
        A score per row; a high one predicts an early event. Negate a predicted time.
    event
        True or 1 where the event was seen, and false or 0 where the row is censored. By default
        every event was seen.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Harrell, Califf, Pryor, Lee and Rosati (1982), Evaluating the yield of medical tests.
    doi:10.1001/jama.1982.03320430047030

    Examples
    --------
    >>> float(xm.concordance_index([2, 4, 6, 8], [9, 3, 1, 5], event=[1, 0, 1, 1]))
    0.75
    """
    return measure(concordance_index, locals())


@planner_of(
    concordance_index,
    "value",
    greater_is_better=True,
    range=ZERO_TO_ONE,
    columns=(EVENT,),
    has_optional_columns=True,
)
def _plan_concordance_index() -> Planner:
    with_events = _RANKED._replace(columns=((EVENT, decoders.indicator),))

    def formula(ctx: Context, pairs: PairCounts) -> Array:
        # A high risk should go with a low time, so it is the opposed pairs that are concordant.
        share = ctx.ops.divide(pairs.opposed + pairs.tied / 2, pairs.ordered)
        return ctx.xp.where(pairs.ordered > 0, share, math.nan)

    def plan(rows: Outline) -> Plan:
        _require_pairs_of(rows)
        # In a stream, a later batch may be the first to have the column.
        reader = with_events if rows.streamed or EVENT in dict(rows.columns) else _RANKED
        return Plan(reader, (OrderedPairs(),), formula, "no event comes before another row's time")

    return plan
