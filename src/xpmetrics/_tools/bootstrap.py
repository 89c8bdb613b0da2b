"""Bootstrap intervals for any metric, and paired comparisons of two systems."""

from typing import Any, Literal, TypeAlias

import numpy as np

from xpmetrics._backend import is_lazy
from xpmetrics._intake import keys
from xpmetrics._intake.alignment import refuse_misaligned
from xpmetrics._intake.rows import Inputs, Rows
from xpmetrics._tools.intervals.methods import cluster_ids, intervals_of_systems
from xpmetrics._tools.intervals.settings import BootstrapSettings
from xpmetrics._tools.selection import Metrics, Selection, given, select
from xpmetrics._tools.systems import arguments_of_first, with_rival
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label

Method: TypeAlias = Literal["auto", "percentile", "bca", "BCa"]


def bootstrap(
    metric: Metrics,
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    n_resamples: int = 1000,
    confidence_level: float = 0.95,
    method: Method = "auto",
    clusters: ArrayLike | None = None,
    rng: "int | np.random.Generator | None" = None,
    stratify: bool | None = None,
    num_groups: int | None = None,
    sample_weight: ArrayLike | None = None,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
    **options: Any,
) -> Any:
    """A confidence interval for a metric, from resamples of the rows.

    It holds its estimate, and is wide where there is little to go on. A row keeps its
    `sample_weight`: unlike in `delong`, a weight is not a number of repeats.

    Parameters
    ----------
    metric, **options
        As in `evaluate`. Of an operating point, the interval covers the value.
    y_true, y_pred
        As the metrics take them.
    n_resamples
        How many resamples to draw. With fewer than 100, no p-value is under 2 / (n_resamples + 1).
    confidence_level
        Between 0 and 1.
    method
        ``"auto"`` allows for errors that the sample lacks, for few rows and for bias, and so also
        covers for good systems and rare errors. ``"percentile"`` and ``"bca"`` are the usual
        bootstrap intervals, for matching other tools.
    clusters
        A string or an integer for each row, such as its speaker. Pass it if rows share a source,
        as the interval is otherwise too narrow.
    rng
        A seed or a NumPy generator. A seed gives the same result each time on one backend.
    stratify
        Whether each class keeps its number of rows. Pass True only if your design fixes those.
    num_groups
        Says that the clusters are just 0..g-1, as a trace needs.
    sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    Interval
        ``estimate``, ``low``, ``high`` and ``standard_error``, each shaped like the metric's
        result; a dict of those for several metrics. For Dask arrays it is delayed.

    References
    ----------
    Efron (1979), Bootstrap methods: another look at the jackknife. doi:10.1214/aos/1176344552

    Rubin (1981), for the default's weights. doi:10.1214/aos/1176345338

    Efron (1987), for BCa. doi:10.1080/01621459.1987.10478410

    Examples
    --------
    >>> y = np.arange(200) % 2
    >>> score = y + np.random.default_rng(0).normal(size=200)
    >>> found = xm.bootstrap("roc_auc_score", y, score, rng=0)
    >>> bool(found.low < found.estimate < found.high)
    True
    """
    selection, columns = select(
        metric, {**options, **given(class_weight=class_weight, ignore_index=ignore_index)}
    )
    inputs = selection.inputs(y_true, y_pred, sample_weight, where, columns)
    settings = BootstrapSettings(confidence_level, rng, n_resamples, method, stratify, num_groups)

    return _resample("bootstrap", selection, settings, inputs, None, clusters, axis)


def compare(
    metric: Metrics,
    y_true: ArrayLike,
    y_pred_a: ArrayLike,
    y_pred_b: ArrayLike,
    *,
    n_resamples: int = 1000,
    confidence_level: float = 0.95,
    method: Method = "auto",
    clusters: ArrayLike | None = None,
    rng: "int | np.random.Generator | None" = None,
    stratify: bool | None = None,
    num_groups: int | None = None,
    sample_weight: ArrayLike | None = None,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
    **options: Any,
) -> Any:
    """The metric of system a minus that of system b, with both on the same resamples.

    The p-value is two-sided. By default, a difference must survive one more row in favour of the
    other system.

    Parameters
    ----------
    metric, y_true, **options
        As in `bootstrap`.
    y_pred_a, y_pred_b
        The two systems' predictions, of one shape.
    n_resamples, confidence_level, method, clusters, rng, stratify, num_groups
        As in `bootstrap`.
    sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    Comparison
        ``difference``, ``low``, ``high`` and ``pvalue``, each shaped like the metric's result; a
        dict of those for several metrics. For Dask arrays it is delayed.

    References
    ----------
    Efron (1979), Bootstrap methods: another look at the jackknife. doi:10.1214/aos/1176344552

    Examples
    --------
    >>> y = np.arange(200) % 2
    >>> noise = np.random.default_rng(0).normal(size=200)
    >>> bool(xm.compare("roc_auc_score", y, 3 * y + noise, y + noise, rng=0).pvalue < 0.01)
    True
    """
    selection, columns = select(
        metric, {**options, **given(class_weight=class_weight, ignore_index=ignore_index)}
    )
    inputs = selection.inputs(y_true, y_pred_a, sample_weight, where, columns)
    settings = BootstrapSettings(confidence_level, rng, n_resamples, method, stratify, num_groups)

    if y_pred_b is None:
        raise TypeError("y_pred_b must be an array or a sequence, not None")
    return _resample("compare", selection, settings, inputs, y_pred_b, clusters, axis)


def _resample(
    tool: str,
    selection: Selection,
    settings: BootstrapSettings,
    inputs: Inputs,
    rival: Any,
    clusters: Any,
    axis: Axis,
) -> Any:
    """The body of `bootstrap`, and of `compare`, whose second prediction is the `rival`."""
    settings = settings.checked()
    cluster_keys = keys.several("clusters", clusters)
    if is_lazy(*inputs.arrays, rival, *cluster_keys.values()):
        from xpmetrics._tools.intervals.lazy import resample_lazily  # which imports Dask

        return resample_lazily(tool, selection, settings, inputs, rival, clusters, axis)
    named = {
        "y_true": inputs.truth,
        "y_pred" if rival is None else "y_pred_a": inputs.pred,
        "y_pred_b": rival,
        **cluster_keys,
    }
    refuse_misaligned(named, axis)

    def work(first: Rows, rival: Any, clusters: Any, *arrays: Any) -> list[Any]:
        systems = with_rival(first, inputs.holding(arrays), rival, selection.row_kind(axis))
        return intervals_of_systems(selection, settings, systems, cluster_ids(systems[0], clusters))

    arguments = arguments_of_first(("y_true", "y_pred"), rival)
    others = rival, clusters, *inputs.arrays  # the rival is laid out beside the same arrays
    found = selection.on_rows(
        tool, work, inputs, axis, *others, arguments=arguments, differentiable=False
    )
    return selection.pack(found)
