"""`--threshold-from`: choosing a threshold on a development file."""

from types import ModuleType

from xpmetrics.cli.catalogue import RequestedMetric
from xpmetrics.cli.computing import signed
from xpmetrics.cli.development import described
from xpmetrics.cli.trials import Trials


def choose_threshold(
    xp: ModuleType, dev: Trials, metric: RequestedMetric, sign: int
) -> tuple[float, str]:
    """The threshold of `metric` on the scale of the file, and the report's words for it."""
    scores = xp.asarray(signed(dev.predictions[0], sign))
    point = metric.function(dev.truth, scores, sample_weight=dev.weight, **metric.options)
    threshold = sign * float(point.threshold) + 0.0
    options = ", ".join(f"{name}={value}" for name, value in metric.options.items())
    criterion = f"{metric.name}({options})" if options else metric.name
    return threshold, (
        f"{threshold:.7g}, where {criterion} is {float(point.value):.5f} on {described(dev)}"
    )
