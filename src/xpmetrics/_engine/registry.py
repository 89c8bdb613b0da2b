"""The built-in metrics by name. Tools, tests and the support table are driven from this."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from xpmetrics._engine.metric import Metric, Prediction
from xpmetrics._engine.plan import Planner

MakesPlanner = TypeVar("MakesPlanner", bound=Callable[..., Planner])

METRICS: dict[str, Metric] = {}
_BY_FUNCTION: dict[int, Metric] = {}  # by identity, as a caller's function may not be hashable


class _BuiltIn(Metric):
    @property
    def key_parts(self) -> str:
        """A user's metric has none, as its functions may read values that change between calls."""
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return find, (self.name,)


def planner_of(
    function: Callable[..., Any],
    prediction: Prediction,
    *,
    known_as: Callable[..., Any] | None = None,
    **traits: Any,
) -> Callable[[MakesPlanner], MakesPlanner]:
    """Make a metric of a function that calls `measure`, and of the decorated one, which plans it.

    `traits` are fields of `Metric`. It is `known_as` a public function that takes no rows.
    """

    def register(planner: MakesPlanner) -> MakesPlanner:
        public = known_as or function
        metric = _BuiltIn(public.__name__, function, planner, prediction, **traits)
        METRICS[metric.name] = _BY_FUNCTION[id(function)] = _BY_FUNCTION[id(public)] = metric
        return planner

    return register


def metric_of(function: Any) -> Metric:
    """For a built-in metric's function. Any other metric stands for itself."""
    return _BY_FUNCTION.get(id(function), function)


def find(metric: Any) -> Metric | None:
    """The object for a metric, its name or a partial of it; None for a user's plain function."""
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
    return metric if isinstance(metric, Metric) else _BY_FUNCTION.get(id(metric))


class MetricInfo(NamedTuple):
    """What a metric is. `greater_is_better` is None for curves, tables and pairs of ratios."""

    name: str
    greater_is_better: bool | None
    prediction: Prediction


def metric_info(metric: str | Callable[..., Any]) -> MetricInfo:
    """A metric's name, whether greater is better, and what it takes as a prediction.

    Parameters
    ----------
    metric
        A metric of this library or of `xpmetrics.extend`, its name, or a `functools.partial` of it.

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
    found = find(metric)
    if found is None:
        raise ValueError(f"{metric!r} is not a metric of (y_true, y_pred) from xpmetrics")
    return MetricInfo(found.name, found.greater_is_better, found.prediction)
