"""Which metrics to compute, and with which options."""

import difflib
import inspect
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import xpmetrics as xm
from xpmetrics._engine.registry import METRICS
from xpmetrics.cli.messages import InputError, quoted
from xpmetrics.cli.options import OPTIONS
from xpmetrics.cli.request import Task
from xpmetrics.cli.trials import Trials
from xpmetrics.cli.vocabulary import words

_DEFAULTS = ("roc_auc_score", "average_precision_score", "equal_error_rate")
_SHORT_NAMES = {
    "auc": "roc_auc_score",
    "ap": "average_precision_score",
    "eer": "equal_error_rate",
    "mcc": "matthews_corrcoef",
    "ece": "calibration_error",
    "pearson": "pearson_corrcoef",
    "spearman": "spearman_corrcoef",
    "ccc": "concordance_corrcoef",
    "mse": "mean_squared_error",
    "rmse": "root_mean_squared_error",
    "mae": "mean_absolute_error",
}
# Their results or their inputs do not fit one number for one column of labels.
_LIBRARY_ONLY = words(
    "roc_curve precision_recall_curve det_curve confusion_matrix_at_thresholds"
    " metric_at_thresholds confusion_matrix multilabel_confusion_matrix classification_report"
    " precision_recall_fscore_support dcg_score ndcg_score coverage_error label_ranking_loss"
    " label_ranking_average_precision_score auc asv_error_rates calibration_curve"
    " precision_at_k recall_at_k hit_rate_at_k r_precision reciprocal_rank average_precision_at_k"
    " ndcg_at_k"
)
_OPTION_OF_KEYWORD = {option.keyword: option for option in OPTIONS}


@dataclass(frozen=True)
class RequestedMetric:
    name: str
    options: dict[str, Any]

    @property
    def function(self) -> Callable[..., Any]:
        function: Callable[..., Any] = getattr(xm, self.name)
        return function

    @property
    def prediction(self) -> str:
        return prediction_of(self.name)


def prediction_of(name: str) -> str:
    return xm.metric_info(name).prediction


def available() -> list[str]:
    return sorted(METRICS.keys() - _LIBRARY_ONLY)


def metric_names(arguments: Namespace) -> list[str]:
    if arguments.metrics is None:
        given = (option for option in OPTIONS if getattr(arguments, option.attribute) is not None)
        names = [*_DEFAULTS, *(option.adds for option in given if option.adds)]
    else:
        names = [_resolve(name.strip()) for name in arguments.metrics.split(",")]
    if arguments.asv:
        names.append("min_tdcf")
    for name, flag in (("min_tdcf", "asv"), ("apcer_bpcer", "attack")):
        if name in names and getattr(arguments, flag) is None:
            raise InputError(f"{name} needs --{flag}")
    for name, flag in (("min_adcf", "spoof"), ("apcer_bpcer", "attack")):
        if name not in names and getattr(arguments, flag) is not None:
            raise InputError(f"--{flag} is for {name}, which is not among the --metrics")
    return list(dict.fromkeys(names))


def _resolve(given: str) -> str:
    name = given.lower().replace("-", "_")
    known = available()
    for candidate in (_SHORT_NAMES.get(name, name), f"{name}_score", f"{name}_loss"):
        if candidate in known:
            return candidate
    if name in _LIBRARY_ONLY:
        raise InputError(f"--metrics: {name} does not fit a table of numbers; call it from Python")
    close = difflib.get_close_matches(name, [*known, *_SHORT_NAMES])
    advice = f"did you mean {' or '.join(close)}?" if close else f"choose from {', '.join(known)}"
    raise InputError(f"--metrics: there is no metric {quoted(given)}; {advice}")


def task_of(names: list[str], arguments: Namespace) -> Task:
    regression = [name for name in names if prediction_of(name) == "value"]
    if regression and len(regression) < len(names):
        other = next(name for name in names if name not in regression)
        raise InputError(f"--metrics: {regression[0]} is for regression, and {other} for classes")
    if regression:
        return Task.VALUES
    only_labels = all(prediction_of(name) == "label" for name in names)
    return Task.LABELS if only_labels and arguments.threshold is None else Task.SCORES


def bind(
    names: list[str], arguments: Namespace, trials: Trials, task: Task
) -> list[RequestedMetric]:
    """Give each metric its options, the defaults too, so that the report can show them."""
    per_class = trials.predictions[0].ndim == 2
    if per_class and arguments.metrics is None:
        names = [name for name in names if name != "equal_error_rate"] + ["accuracy_score"]
    thresholded = [name for name in names if prediction_of(name) == "label"]
    if task is not Task.SCORES or per_class:
        thresholded = []
    if thresholded and arguments.threshold is None:
        raise InputError(f"{thresholded[0]} needs --threshold to turn the scores into labels")

    metrics = [RequestedMetric(name, _options(name, names, arguments, trials)) for name in names]
    for metric in metrics:
        if metric.name in thresholded:
            metric.options["threshold"] = arguments.threshold
    used = {keyword for metric in metrics for keyword in metric.options}
    used |= {"threshold"} if arguments.plot and task is Task.SCORES else set()
    for option in OPTIONS:
        if getattr(arguments, option.attribute) is not None and option.keyword not in used:
            raise InputError(f"{option.flag} is not an option of {', '.join(names)} on this data")
    return metrics


def _options(name: str, names: list[str], arguments: Namespace, trials: Trials) -> dict[str, Any]:
    options = {}
    for keyword, parameter in inspect.signature(getattr(xm, name)).parameters.items():
        option = _OPTION_OF_KEYWORD.get(keyword)
        if option is None:
            continue
        value = getattr(arguments, option.attribute)
        ranks_two_classes = trials.is_binary and prediction_of(name) != "label"
        if keyword in ("average", "multi_class") and ranks_two_classes:
            continue
        if keyword == "max_fpr" and name != "tpr_at_fpr" and "tpr_at_fpr" in names:
            continue  # The flag was meant for that metric, not to make the AUC partial.
        if value is None:
            value = "ovr" if keyword == "multi_class" else parameter.default
        if value is inspect.Parameter.empty:
            raise InputError(f"{name} needs {option.flag}")
        if value == "binary" and not trials.is_binary:
            raise InputError(
                f"{name} needs --average macro, micro or weighted over the classes"
                f" {trials.account.choices['classes']}, or one of them as --positive"
            )
        if value is not None:
            options[keyword] = value
    return options
