"""A common anti-spoofing helper interface.

Scores come first. Label 1 is spoof, and a high score means spoof: the opposite of the ASVspoof
score files. Inputs of any shape are flattened, and scalars come back as Python floats.
"""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from xpmetrics._backend import backend_for
from xpmetrics._engine.call import on_rows, refuse_lazy, run_planner
from xpmetrics._engine.conclusion import Context
from xpmetrics._engine.metric import metric_of
from xpmetrics._engine.plan import Plan
from xpmetrics._intake import containers, options
from xpmetrics._intake.layout import RowKind
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Inputs, Rows
from xpmetrics._metrics.families import ONE_CLASS
from xpmetrics._metrics.ranking.areas import roc_auc_score
from xpmetrics._metrics.ranking.curves import CurvePoints, curve_planner
from xpmetrics._tools.aggregate import aggregate
from xpmetrics._types import ArrayLike, ResultArray

__all__ = ["aggregate_window_scores_to_utterance", "compute_auc", "compute_eer"]


def compute_eer(scores: ArrayLike, labels: ArrayLike) -> tuple[float, float]:
    """The EER and its threshold, as read off scikit-learn's default ROC curve.

    That curve has its collinear points dropped, so this can miss the true crossing, as in the
    example. It is kept to reproduce published figures; otherwise use `equal_error_rate`.

    Examples
    --------
    >>> scores, labels = [0, 1, 2, 3, 4, 5, 6, 7], [0, 0, 1, 1, 1, 1, 0, 0]
    >>> xm.compat.antispoof.compute_eer(scores, labels)
    (0.75, 6.0)
    >>> float(xm.equal_error_rate(labels, scores).value)
    0.5
    """
    result: tuple[float, float] = _on_flat(
        "compute_eer", curve_planner(1, True, _closest), scores, labels
    )
    return result


def _closest(ctx: Context, points: CurvePoints) -> tuple[float, float]:
    ops, (*_, threshold, tp, fp) = ctx.ops, points.without_straights().from_origin()
    past = max(1, int(ops.count(fp * tp[-1] < (tp[-1] - tp) * fp[-1])))
    around = ctx.xp.stack([x[i] for i in (past - 1, past, -1) for x in (threshold, tp, fp)])
    *candidates, (_, positives, negatives) = ops.to_host(around).reshape(3, 3).tolist()
    if not (positives and negatives):
        ctx.warn(True, f"compute_eer is undefined (NaN): {ONE_CLASS}")
        return float("nan"), float("nan")
    # When the two are equally close, the float64 rounding of these very expressions decides.
    rates = [(fp / negatives, 1 - tp / positives, at) for at, tp, fp in candidates]
    fpr, fnr, at = min(rates, key=lambda point: abs(point[0] - point[1]))
    return (fpr + fnr) / 2, at


def compute_auc(scores: ArrayLike, labels: ArrayLike) -> float:
    """The area under the ROC curve.

    Examples
    --------
    >>> xm.compat.antispoof.compute_auc([0.1, 0.6, 0.5, 0.9], [0, 0, 1, 1])
    0.75
    """
    result: float = _on_flat(
        "compute_auc", metric_of(roc_auc_score).configure().planner, scores, labels
    )
    return result


def aggregate_window_scores_to_utterance(
    window_scores: ArrayLike, window_utt_ids: ArrayLike, method: Literal["mean", "max"] = "mean"
) -> tuple[ResultArray, list[Any]]:
    """One score per utterance, and the utterance ids as a sorted list.

    Examples
    --------
    >>> xm.compat.antispoof.aggregate_window_scores_to_utterance([1, 2, 4], ["b", "a", "a"])
    (array([3., 1.]), ['a', 'b'])
    """
    options.one_of("method", method, "mean", "max")
    refuse_lazy("aggregate_window_scores_to_utterance", window_scores, window_utt_ids)
    scores, ids = aggregate(_flat(window_scores), _flat(window_utt_ids), method)
    return scores, backend_for(ids).to_host(ids).tolist()


def _on_flat(
    name: str, planner: Callable[[Outline], Plan], scores: ArrayLike, labels: ArrayLike
) -> Any:
    def work(rows: Rows) -> Any:
        result = run_planner(rows, name, planner)
        # Before the result is narrowed to the caller's floats.
        return result if isinstance(result, tuple) else min(float(result), 1.0)

    refuse_lazy(name, scores, labels)  # before they are flattened
    return on_rows(work, Inputs(_flat(labels), _flat(scores)), RowKind(), ("labels", "scores"))


def _flat(value: Any) -> Any:
    if isinstance(value, np.ndarray):  # a masked array keeps its mask
        return value.reshape(-1)
    if getattr(value, "ndim", None) == 1:  # a pandas column keeps its index
        return value
    ops = backend_for(value)
    return ops.xp.reshape(containers.to_array(ops, "the input", value)[0], (-1,))
