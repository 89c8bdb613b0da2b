"""The list of all metrics. Tools, tests and the support table are driven from it."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

Prediction: TypeAlias = Literal["label", "score", "llr", "probability", "value"]
Function = TypeVar("Function", bound=Callable[..., Any])


class MetricInfo(NamedTuple):
    """What a metric is. `greater_is_better` is None for curves, tables and pairs of ratios."""

    name: str
    greater_is_better: bool | None
    prediction: Prediction


class Metric(NamedTuple):
    info: MetricInfo
    function: Callable[..., Any]
    arguments: tuple[str, str]
    differentiable: bool


METRICS: dict[str, Metric] = {}


def metric(
    prediction: Prediction, greater_is_better: bool | None, *, differentiable: bool = False
) -> Callable[[Function], Function]:
    """Register a function of `(y_true, y_pred, ...)` that ends in `measure`. It is not wrapped."""

    def register(function: Function) -> Function:
        info = MetricInfo(function.__name__, greater_is_better, prediction)
        truth, pred = function.__code__.co_varnames[:2]
        METRICS[info.name] = Metric(info, function, (truth, pred), differentiable)
        return function

    return register


def registered(function: Callable[..., Any]) -> Metric:
    return METRICS[function.__name__]


def find(metric: Any) -> Metric | None:
    """The entry for a metric, its name or a partial of it; None for a user's own function."""
    while isinstance(metric, partial):
        metric = metric.func
    if isinstance(metric, str):
        if metric not in METRICS:
            import difflib

            close = difflib.get_close_matches(metric, METRICS, cutoff=0.5)
            hint = f": did you mean {' or '.join(map(repr, close))}?" if close else ""
            raise ValueError(f"there is no metric named {metric!r}{hint}")
        return METRICS[metric]
    if not callable(metric):
        raise TypeError(f"a metric is a function or its name, not {metric!r}")
    entry = METRICS.get(getattr(metric, "__name__", ""))
    return entry if entry and entry.function is metric else None


def metric_info(metric: str | Callable[..., Any]) -> MetricInfo:
    """A metric's name, whether greater is better, and what it takes as a prediction.

    Parameters
    ----------
    metric
        A metric of this library, its name, or a `functools.partial` of it.

    Returns
    -------
    MetricInfo
        ``prediction`` is ``"label"``, ``"score"`` (anything that ranks), ``"llr"`` (a natural
        log-likelihood ratio), ``"probability"`` or ``"value"``. ``greater_is_better`` is None
        where the result is not one figure of merit.

    Examples
    --------
    >>> xm.metric_info("log_loss")
    MetricInfo(name='log_loss', greater_is_better=False, prediction='probability')
    """
    entry = find(metric)
    if entry is None:
        raise ValueError(f"{metric!r} is not a metric of (y_true, y_pred) from xpmetrics")
    return entry.info
