"""Scores of a clustering from the points that it divides, with no true labels."""

from collections.abc import Callable
from typing import Any

import numpy as np

from xpmetrics._backend import Array
from xpmetrics._engine.call import measure, on_rows, run_plan
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import planner_of
from xpmetrics._engine.plan import NOT_NEGATIVE, Plan, Planner
from xpmetrics._intake import decoders, options
from xpmetrics._intake.decoders import Classes
from xpmetrics._intake.labellings import LabelledPoints, distances_to_all, numbered_clusters
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Inputs, Rows
from xpmetrics._intake.samples import Decoder, Reader, Role, Rule, Validator
from xpmetrics._metrics.families import Traits
from xpmetrics._statistics.base import Statistic
from xpmetrics._statistics.clusters import Dispersions, Judged, Overlaps
from xpmetrics._statistics.silhouettes import Distance, Silhouettes
from xpmetrics._types import ArrayLike, Axis, Label, ResultArray

_OF_POINTS: Traits = {"row_kind_type": LabelledPoints}
_FEW_CLUSTERS = 64  # up to this span, labels that no row has cost less than a search for them


def _of_points(
    rows: Outline,
    num_classes: int | None,
    statistic_for: Callable[[int | None], Statistic],
    points: Decoder = decoders.finite,
    counts_rows: bool = True,
    row_power: int = 0,
) -> Plan:
    """A plan for a `Judged` statistic, which is made from a bound on the numbered labels."""
    if rows.pred_columns is not None:
        raise ValueError(
            f"labels must have one value per row, but has {rows.pred_columns} columns: the points "
            "come first, and for several clusterings, pass X[None] and axis=1"
        )
    labels, bound = numbered_clusters(rows, ("pred",), num_classes, _FEW_CLUSTERS)
    if bound is None and rows.search is not None and rows.pred_type.is_signed_integer:
        found = tuple(rows.search.distinct("pred"))
        labels, bound = Classes(found, discovered=True), len(found)
    if bound is None and rows.is_traced:
        raise ValueError("the clusters cannot be found under a JAX trace: pass num_classes=")

    def formula(ctx: Context, judged: Judged) -> Array:
        ctx.refuse(~judged.is_divided, "labels must hold two clusters or more, and fewer than rows")
        return judged.value

    reader = Reader(points, labels, whole_weights=counts_rows)
    return Plan(reader, (statistic_for(bound),), formula, row_power=row_power)


def _directions(values: Array, role: Role, validator: Validator) -> Array:
    """Accept finite vectors other than 0, which has no cosine."""
    points, xp = decoders.finite(values, role, validator), validator.ops.xp
    is_matrix = points.ndim > len(validator.rows.batch) + 1
    largest = xp.max(xp.abs(points), axis=-1) if is_matrix else xp.abs(points)
    validator.require(role, Rule.DOMAIN, largest > 0, largest, " (no zero vector, for a cosine)")
    return points


def _silhouette_planner(
    metric: Distance, num_classes: int | None, progress: bool, **others: Any
) -> Planner:
    options.one_of("metric", metric, "euclidean", "sqeuclidean", "cosine", "precomputed")
    progress = options.flag("progress", progress)
    points = {"cosine": _directions, "precomputed": distances_to_all}.get(metric, decoders.finite)

    def plan(rows: Outline) -> Plan:
        if metric == "precomputed" and (rows.streamed or rows.truth_columns != rows.size):
            raise ValueError(
                "with metric='precomputed', X needs a column for each row, so it cannot come in "
                "batches, chunks or groups: pass one square matrix"
            )
        found = _of_points(
            rows, num_classes, lambda bound: Silhouettes(bound, metric, progress, **others), points
        )
        return found._replace(ragged=metric == "precomputed" and not rows.batch)

    return plan


def silhouette_score(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    metric: Distance = "euclidean",
    sample_size: int | None = None,
    random_state: "int | np.random.RandomState | None" = None,
    progress: bool = False,
    num_classes: int | None = None,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """How much nearer the points lie to their own cluster than to the next, from -1 to 1.

    ::

        mean((b - a) / max(a, b))

    Here ``a`` is a point's mean distance to the others of its cluster, and ``b`` its least
    mean distance to another cluster. A point that is alone in its cluster has 0.

    Parameters
    ----------
    X
        A point in each row. With ``"precomputed"``, its distance to each row.
        The result lies on its device.
    labels
        Each point's cluster: any integers or strings, of which there are from 2 to rows - 1.
    metric
        ``"euclidean"``, ``"sqeuclidean"``, ``"cosine"`` or ``"precomputed"``. The time of the
        first goes as rows², in bounded memory, and that of the next two as rows times clusters.
    sample_size, random_state
        Score just so many rows, which are those that scikit-learn draws with this seed.
    progress
        Show a bar on standard error. It needs the extra ``progress``.
    num_classes
        Says that the labels are 0..k-1, as a trace needs.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`. Weights must be whole. Here ``ignore_index`` masks the
        rows with that label, such as the -1 of noise.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Rousseeuw (1987), Silhouettes: a graphical aid to the interpretation and validation of cluster
    analysis. doi:10.1016/0377-0427(87)90125-7

    Examples
    --------
    >>> round(float(xm.silhouette_score([[0], [1], [4], [6]], [0, 0, 1, 1])), 3)
    0.654
    """
    return measure(silhouette_score, locals())


@planner_of(silhouette_score, "cluster", greater_is_better=True, range=(-1.0, 1.0), **_OF_POINTS)
def _plan_silhouette(
    metric: Distance,
    sample_size: int | None,
    random_state: Any,
    progress: bool,
    num_classes: int | None,
) -> Planner:
    if sample_size is not None:
        sample_size = options.count("sample_size", sample_size)
    if not (random_state is None or hasattr(random_state, "permutation")):
        random_state = options.count("random_state", random_state, least=0, most=2**32 - 1)
    return _silhouette_planner(
        metric, num_classes, progress, sample_size=sample_size, random_state=random_state
    )


def silhouette_samples(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    metric: Distance = "euclidean",
    progress: bool = False,
    num_classes: int | None = None,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """Each point's silhouette, from -1 to 1.

    ::

        (b - a) / max(a, b)

    Here ``a`` is a point's mean distance to the others of its cluster, and ``b`` its least
    mean distance to another cluster. A point that is alone in its cluster has 0.

    Parameters
    ----------
    X
        A point in each row. With ``"precomputed"``, its distance to each row.
        The result lies on its device.
    labels
        Each point's cluster: any integers or strings, of which there are from 2 to rows - 1.
    metric
        ``"euclidean"``, ``"sqeuclidean"``, ``"cosine"`` or ``"precomputed"``. The time of the
        first goes as rows², in bounded memory, and that of the next two as rows times clusters.
    progress
        Show a bar on standard error. It needs the extra ``progress``.
    num_classes
        Says that the labels are 0..k-1, as a trace needs.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`. Weights must be whole. Here ``ignore_index`` masks the
        rows with that label, such as the -1 of noise.

    Returns
    -------
    array
        Of the shape of `labels`, with NaN at the rows that are masked or have no weight.

    References
    ----------
    Rousseeuw (1987), Silhouettes: a graphical aid to the interpretation and validation of cluster
    analysis. doi:10.1016/0377-0427(87)90125-7

    Examples
    --------
    >>> xm.silhouette_samples([[0], [1], [4], [6]], [0, 0, 1, 1]).round(2)
    array([0.8 , 0.75, 0.43, 0.64])
    """
    planner = _silhouette_planner(metric, num_classes, progress, per_row=True)

    def work(rows: Rows) -> Any:
        plan = planner(Outline.of(rows))._replace(undefined=None)
        each = run_plan(rows, "silhouette_samples", plan)
        return rows.ops.xp.reshape(each, (*rows.batch, *(rows.origin.pooled or (rows.size,))))

    inputs = Inputs(X, labels, sample_weight, where, ignore_index=ignore_index)
    result: ResultArray = on_rows(
        work, inputs, LabelledPoints(axis), ("X", "labels"), name="silhouette_samples"
    )
    return result


def calinski_harabasz_score(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    num_classes: int | None = None,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """The variance between the clusters over that within them. Greater is better.

    ::

        (squares between / (clusters - 1)) / (squares within / (rows - clusters))

    As in scikit-learn, it is 1 if every point lies on its cluster's centroid.

    Parameters
    ----------
    X
        A point in each row. The result lies on its device.
    labels
        Each point's cluster: any integers or strings, of which there are from 2 to rows - 1.
    num_classes
        Says that the labels are 0..k-1, as a trace needs.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`. Weights must be whole. Here ``ignore_index`` masks the
        rows with that label, such as the -1 of noise.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Calinski and Harabasz (1974), A dendrite method for cluster analysis.
    doi:10.1080/03610927408827101

    Examples
    --------
    >>> round(float(xm.calinski_harabasz_score([[0], [1], [4], [6]], [0, 0, 1, 1])), 3)
    16.2
    """
    return measure(calinski_harabasz_score, locals())


@planner_of(
    calinski_harabasz_score, "cluster", greater_is_better=True, range=NOT_NEGATIVE, **_OF_POINTS
)
def _plan_calinski_harabasz(num_classes: int | None) -> Planner:
    return lambda rows: _of_points(rows, num_classes, Dispersions, row_power=1)


def davies_bouldin_score(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    num_classes: int | None = None,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
) -> ResultArray:
    """How much each cluster overlaps the one most like it, on average. Less is better.

    ::

        mean over i of max over j of (radius(i) + radius(j)) / distance(i, j)

    A radius is the mean distance of a cluster's points from its centroid, and the distance is that
    of two centroids.

    Parameters
    ----------
    X
        A point in each row. The result lies on its device.
    labels
        Each point's cluster: any integers or strings, of which there are from 2 to rows - 1.
    num_classes
        Says that the labels are 0..k-1, as a trace needs.
    sample_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`. Here ``ignore_index`` masks the
        rows with that label, such as the -1 of noise.

    Returns
    -------
    array
        Of shape ``batch``: a scalar, unless there are batch axes.

    References
    ----------
    Davies and Bouldin (1979), A cluster separation measure. doi:10.1109/TPAMI.1979.4766909

    Examples
    --------
    >>> round(float(xm.davies_bouldin_score([[0], [1], [4], [6]], [0, 0, 1, 1])), 3)
    0.333
    """
    return measure(davies_bouldin_score, locals())


@planner_of(
    davies_bouldin_score, "cluster", greater_is_better=False, range=NOT_NEGATIVE, **_OF_POINTS
)
def _plan_davies_bouldin(num_classes: int | None) -> Planner:
    return lambda rows: _of_points(rows, num_classes, Overlaps, counts_rows=False)
