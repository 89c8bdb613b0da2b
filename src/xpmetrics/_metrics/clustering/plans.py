"""How the scores of two labellings get their contingency table."""

from collections.abc import Callable
from typing import Any

from xpmetrics._backend import Array
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.plan import Plan, Planner
from xpmetrics._intake import outline
from xpmetrics._intake.labellings import Labellings, numbered_clusters
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.samples import Reader
from xpmetrics._metrics.families import Traits
from xpmetrics._statistics.contingency import Contingency, FromContingency, Information, Pairs
from xpmetrics._statistics.counts import Matrix

OF_LABELLINGS: Traits = {"row_kind_type": Labellings}
AGREEMENT: Traits = OF_LABELLINGS | {"greater_is_better": True}

_SMALL_MATRIX = 32  # clusters, whose matrix is cheap however few the rows are
_STREAMED_MATRIX = 1024  # with more, a stream holds the rows, as its state could outweigh them


def of_labellings(
    num_classes: int | None,
    formula: Callable[[Context, Pairs, Information], Any],
    *,
    counts_rows: bool = False,
    with_chance: bool = False,
    in_integers: bool = False,
    row_power: int = 0,
) -> Planner:
    """A planner for a formula of the table's sums.

    One that `counts_rows` depends on their number, so it takes only whole weights.
    """

    def plan(rows: Outline) -> Plan:
        outline.require_one_per_row(rows)
        labels, side = numbered_clusters(
            rows, ("truth", "pred"), num_classes, max(rows.size, _SMALL_MATRIX)
        )
        reader = Reader(labels, labels, whole_weights=counts_rows)
        table = FromContingency(side, in_integers and rows.has_whole_weights, with_chance)
        # A whole matrix is quicker and can be merged, but it must not outweigh the rows.
        most = _STREAMED_MATRIX if rows.streamed else max(rows.size**0.5, _SMALL_MATRIX)
        if side is None or side > most:
            return Plan(
                reader, (table,), lambda ctx, sums: formula(ctx, *sums), row_power=row_power
            )

        def of_matrix(ctx: Context, matrix: Array) -> Any:
            return formula(
                ctx, *table.summary(ctx.ops, Contingency.of_matrix(ctx.ops, matrix), side)
            )

        return Plan(reader, (Matrix(side),), of_matrix, row_power=row_power)

    return plan
