"""Scores of forecasts that are given as an ensemble of values."""

from xpmetrics._backend import Array
from xpmetrics._engine.call import measure
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import Plan, Planner
from xpmetrics._intake import options
from xpmetrics._intake.outline import Outline
from xpmetrics._metrics.families import LOSS, NUMBERS
from xpmetrics._statistics.ensembles import EnsembleDistances, EnsembleSums
from xpmetrics._types import ArrayLike, Axis, Label, ResultArray


def crps(
    y_true: ArrayLike,
    members: ArrayLike,
    *,
    fair: bool = False,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The continuous ranked probability score of an ensemble.

    ::

        mean(sum(abs(x - y_true)) / m - sum(abs(x - x')) / (2 * m ** 2))

    The sums are over a row's m members x, and over all their ordered pairs. The members are sorted,
    so a row takes a time of m log m. For one member it is `mean_absolute_error`.

    Parameters
    ----------
    y_true
        A true number per row.
    members
        A column per member, in any order, on the axis after the samples. One number per row is one
        member.
    fair
        Divide the sum over the pairs by ``2 * m * (m - 1)`` instead. That estimates, with no bias,
        the score of the distribution that the members were drawn from. It needs two or more.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Gneiting and Raftery (2007), Strictly proper scoring rules, prediction, and estimation.
    doi:10.1198/016214506000001437

    Ferro (2014), Fair scores for ensemble forecasts. doi:10.1002/qj.2270

    Examples
    --------
    >>> float(xm.crps([0], [[1, 3]]))
    1.5
    >>> float(xm.crps([0], [[1, 3]], fair=True))
    1.0
    """
    return measure(crps, locals())


@planner_of(crps, "value", **LOSS)
def _plan_crps(fair: bool) -> Planner:
    fair = options.flag("fair", fair)

    def plan(rows: Outline) -> Plan:
        (truth, members), count = rows.arguments, rows.pred_columns or 1
        if rows.truth_columns is not None:
            raise ValueError(
                f"{truth} must have one value per row, but has {rows.truth_columns} columns; to "
                f"pool several outputs, put the members last in {members} and pass axis=None"
            )
        if fair and count == 1:
            raise ValueError(f"fair=True needs two or more members, but {members} has one per row")

        def formula(ctx: Context, sums: EnsembleSums) -> Array:
            return ctx.ops.divide(sums.fair if fair else sums.plain, sums.weight)

        return Plan(NUMBERS, (EnsembleDistances(),), formula)

    return plan
