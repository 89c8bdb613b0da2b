"""Several metrics of the same rows."""

from typing import Any

from xpmetrics._backend import is_lazy
from xpmetrics._engine.call import on_rows, refuse_lazy, run
from xpmetrics._engine.metric import ConfiguredMetric
from xpmetrics._intake.layout import RowKind
from xpmetrics._intake.rows import Inputs, Rows
from xpmetrics._tools.calling import call_on
from xpmetrics._tools.selection import Metrics, SelectedMetric, given, select
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label


def evaluate(
    metrics: Metrics,
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
    **options: Any,
) -> Any:
    """Compute several metrics at once. Those that rest on the same statistic share its sort.

    Parameters
    ----------
    metrics
        A metric, its name, a `functools.partial` of one, a plain function of ``(y_true, y_pred)``,
        or a list or dict of those.
    y_true, y_pred
        As the metrics take them.
    **options
        Each goes to the metrics that take it, unless a partial has set it. That holds for a
        metric's own column too, such as ``attack=``. Beside a metric of scores, metrics of labels
        take the largest column. With one score per row, or a multilabel truth, they need
        ``from_logits=True``, or ``label_threshold=``, which accepts at ``>=``.
    sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    result or dict
        One metric's result, or for a list or dict, a dict by name. For Dask arrays it is delayed.

    Examples
    --------
    >>> found = xm.evaluate(["roc_auc_score", "min_dcf"], [0, 1, 0, 1], [1, 2, 3, 4], p_target=0.05)
    >>> float(found["roc_auc_score"]), float(found["min_dcf"].value)
    (0.75, 0.5)
    """
    selection, columns = select(
        metrics,
        {**options, **given(class_weight=class_weight, ignore_index=ignore_index)},
        {"axis": axis},
    )
    inputs = selection.inputs(y_true, y_pred, sample_weight, where, columns)

    results: dict[int, Any] = {}
    # Metrics that agree on what a row is run together, and share their statistics.
    together: dict[Any, dict[int, ConfiguredMetric]] = {}
    for place, selected in enumerate(selection.items):
        if selected.metric is None:
            results[place] = _call(selected, inputs, axis)
        else:
            together.setdefault(selected.configured.row_kind, {})[place] = selected.configured
    for some in together.values():
        results.update(zip(some, run(list(some.values()), inputs), strict=True))
    found = [results[place] for place in sorted(results)]
    if is_lazy(*inputs.arrays) and not selection.single:
        import dask

        return dask.delayed(lambda *values: selection.pack(values))(*found)
    return selection.pack(found)


def _call(selected: SelectedMetric, inputs: Inputs, axis: Axis) -> Any:
    """Call a plain function: on the inputs as given if it takes their mask and axis.

    Otherwise the rows are laid out first, so that the masked ones can be dropped.
    """
    refuse_lazy(f"{selected.key}, a plain function (see xpmetrics.extend),", *inputs.arrays)
    takes_mask = inputs.ignore_index is None and (inputs.keep is None or selected.takes("where"))
    if takes_mask and (axis == 0 or selected.takes("axis")):
        columns = {name: x for name, x in inputs.columns.items() if selected.takes(name)}
        per_row = given(sample_weight=inputs.weight, where=inputs.keep, **columns)
        return selected.function(inputs.truth, inputs.pred, **selected.options, **per_row)

    def call(rows: Rows) -> Any:
        return call_on(selected, rows, None)

    return on_rows(call, inputs, RowKind(axis), ("y_true", "y_pred"), calls_user=True)
