"""The mean of a value that the caller has computed."""

from xpmetrics._engine.call import measure
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import Plan, Planner
from xpmetrics._intake import decoders
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.samples import Reader
from xpmetrics._metrics import terms
from xpmetrics._metrics.families import mean_of
from xpmetrics._statistics.sums import Sum
from xpmetrics._types import ArrayLike, Axis, Label, ResultArray


def mean_value(
    y_true: ArrayLike | None,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The mean of your own value for each row, such as a loss, as a metric that every tool takes.

    ::

        mean(y_pred)

    Parameters
    ----------
    y_true
        Ignored, but for its shape. It may be None, and then `y_pred` may be a scalar, as one row.
    y_pred
        A number per row, or a column for each of several. It may be infinite, but not NaN.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``, or ``(*batch, columns)``.

    Examples
    --------
    >>> acc = xm.Accumulator("mean_value").update(None, [1.0, 2.0]).update(None, [6.0])
    >>> float(acc.compute())
    3.0
    """
    return measure(mean_value, locals())


@planner_of(mean_value, "value", differentiable=True, ignores_truth=True)
def _plan_mean_value() -> Planner:
    def plan(rows: Outline) -> Plan:
        summed = Sum(terms.prediction_itself, unbounded=True)
        reader = Reader(decoders.ignored, decoders.unbounded)
        return Plan(reader, (summed,), mean_of, "y_pred holds both inf and -inf")

    return plan
