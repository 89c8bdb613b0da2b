"""Which metrics to compute, and with which options."""

import inspect
from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import xpmetrics as xm
from xpmetrics._engine.metric import METRICS
from xpmetrics._engine.names import resolve
from xpmetrics.cli.messages import InputError
from xpmetrics.cli.options import OPTIONS
from xpmetrics.cli.questions import ask_among
from xpmetrics.cli.request import Task
from xpmetrics.cli.trials import Trials
from xpmetrics.cli.vocabulary import words

_DEFAULTS = ("roc_auc_score", "average_precision_score", "equal_error_rate")
_RETRIEVAL_DEFAULTS = "ndcg@10,map,mrr,recall@100"
RETRIEVAL = frozenset(name for name, metric in METRICS.items() if metric.by_query)
# Their results or their inputs do not fit one number for one column of labels.
_OF_POINTS = words("silhouette_score calinski_harabasz_score davies_bouldin_score")
_LIBRARY_ONLY = _OF_POINTS | words(
    "roc_curve precision_recall_curve det_curve confusion_matrix_at_thresholds"
    " metric_at_thresholds confusion_matrix multilabel_confusion_matrix classification_report"
    " precision_recall_fscore_support dcg_score ndcg_score coverage_error label_ranking_loss"
    " label_ranking_average_precision_score calibration_curve pair_confusion_matrix"
)
_OPTION_OF_KEYWORD = {option.keyword: option for option in OPTIONS}
_WITH_A_THRESHOLD = words(
    "equal_error_rate min_dcf tpr_at_fpr fpr_at_tpr recall_at_precision best_threshold"
)
_TITLES = {
    "roc_auc_score": "ROC AUC",
    "average_precision_score": "Average precision",
    "equal_error_rate": "EER",
    "min_dcf": "min DCF",
    "actual_dcf": "actual DCF",
    "min_tdcf": "min t-DCF",
    "min_adcf": "min a-DCF",
    "tpr_at_fpr": "TPR at FPR",
    "cllr": "Cllr",
    "min_cllr": "min Cllr",
    "ndcg_at_k": "NDCG",
    "average_precision_at_k": "MAP",
    "reciprocal_rank": "MRR",
    "precision_at_k": "Precision",
    "recall_at_k": "Recall",
    "hit_rate_at_k": "Hit rate",
    "r_precision": "R-precision",
}


@dataclass(frozen=True)
class RequestedMetric:
    name: str  # the function's, with `@` and a cutoff if it is asked for at several
    options: dict[str, Any]

    @property
    def function_name(self) -> str:
        return function_name(self.name)

    @property
    def function(self) -> Callable[..., Any]:
        function: Callable[..., Any] = getattr(xm, self.function_name)
        return function

    @property
    def prediction(self) -> str:
        return prediction_of(self.name)

    @property
    def takes_decisions(self) -> bool:
        """Whether it sees only which class each row is given."""
        return self.prediction == "label" or "threshold" in self.options

    @property
    def title(self) -> str:
        """Its name in a table that people read."""
        title = _TITLES.get(self.function_name, self.function_name)
        if self.function_name == "tpr_at_fpr" and self.name != self.function_name:
            return f"{title} {self.options['max_fpr']:g}"
        is_cut = self.function_name in RETRIEVAL and "k" in self.options
        return f"{title}@{self.options['k']}" if is_cut else title


def function_name(name: str) -> str:
    return name.partition("@")[0]


def named_apart(metrics: list[RequestedMetric]) -> list[RequestedMetric]:
    """A name keeps its cutoff only where that tells it from another."""
    uses = Counter(metric.function_name for metric in metrics)
    return [x if uses[x.function_name] > 1 else replace(x, name=x.function_name) for x in metrics]


def prediction_of(name: str) -> str:
    return xm.metric_info(function_name(name)).prediction


def available() -> list[str]:
    """The metrics of rows."""
    return sorted(METRICS.keys() - _LIBRARY_ONLY - RETRIEVAL)


def has_threshold(arguments: Namespace) -> bool:
    return arguments.threshold is not None or bool(arguments.threshold_from)


def metric_names(arguments: Namespace, is_trec: bool = False) -> list[str]:
    given = (option for option in OPTIONS if getattr(arguments, option.attribute) is not None)
    added = [option.adds for option in given if option.adds]
    added += ["error_rates"] * bool(arguments.threshold_from)
    asks_of_rows = added or arguments.drop_missing or arguments.calibrate
    ranks = arguments.query or (is_trec and not asks_of_rows)
    if arguments.metrics is not None or ranks:
        listed = _RETRIEVAL_DEFAULTS if arguments.metrics is None else arguments.metrics
        names = [_resolve(name.strip()) for name in listed.split(",")]
    elif arguments.event is not None:
        names = ["concordance_index"]
    else:
        names = [*_DEFAULTS, *added]
        if arguments.calibrate:
            names += ["actual_dcf"] * ("min_dcf" in names) + ["min_cllr", "cllr"]
    if arguments.asv:
        names.append("min_tdcf")
    for name, flag in (("min_tdcf", "asv"), ("apcer_bpcer", "attack")):
        if name in names and getattr(arguments, flag) is None:
            raise InputError(f"{name} needs --{flag}")
    for name, flag in (
        ("min_adcf", "spoof"),
        ("apcer_bpcer", "attack"),
        ("concordance_index", "event"),
    ):
        if name not in names and getattr(arguments, flag) is not None:
            raise InputError(f"--{flag} is for {name}, which is not among the --metrics")
    return list(dict.fromkeys(names))


def _resolve(given: str, flag: str = "--metrics") -> str:
    """The metric's own name, with `@` and its cutoff if it has one."""
    try:
        name, cutoff = resolve(given, METRICS)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None
    if name in _OF_POINTS:
        raise InputError(f"{flag}: {name} is of points: use `xpmetrics embeddings --clustering`")
    if name in _LIBRARY_ONLY:
        raise InputError(f"{flag}: {name} does not fit a table of numbers; call it from Python")
    return name if cutoff is None else f"{name}@{cutoff}"


def task_of(names: list[str], arguments: Namespace) -> Task:
    if by_query := [name for name in names if function_name(name) in RETRIEVAL]:
        for other in (name for name in names if name not in by_query):
            raise InputError(f"--metrics: {by_query[0]} is for queries, and {other} for rows")
        return Task.RANKINGS
    if of_clusters := [name for name in names if prediction_of(name) == "cluster"]:
        for other in (name for name in names if name not in of_clusters):
            raise InputError(f"--metrics: {of_clusters[0]} is for clusters, and {other} is not")
        return Task.CLUSTERS
    regression = [name for name in names if prediction_of(name) == "value"]
    if regression and len(regression) < len(names):
        other = next(name for name in names if name not in regression)
        raise InputError(f"--metrics: {regression[0]} is for regression, and {other} for classes")
    if regression:
        return Task.VALUES
    only_labels = all(prediction_of(name) == "label" for name in names)
    return Task.LABELS if only_labels and not has_threshold(arguments) else Task.SCORES


def threshold_criterion(arguments: Namespace, trials: Trials) -> RequestedMetric:
    """The metric whose threshold `--threshold-from` takes."""
    name = _resolve(arguments.threshold_by or "eer", "--threshold-by")
    if prediction_of(name) == "label":
        return RequestedMetric("best_threshold", {"criterion": name})
    if name not in _WITH_A_THRESHOLD:
        raise InputError(
            f"--threshold-by: {name} has no threshold; take a metric of labels such as f1, or one"
            f" of {', '.join(sorted(_WITH_A_THRESHOLD))}"
        )
    options = _options(name, [name], arguments, trials)
    options.pop("method", None)  # That of ASVspoof gives the last rejected score, not a threshold.
    return RequestedMetric(name, options)


def bind(
    names: list[str],
    arguments: Namespace,
    trials: Trials,
    task: Task,
    is_trec: bool,
    thresholds: list[float | None],
) -> list[RequestedMetric]:
    """Give each metric its options, the defaults too, so that the report can show them."""
    threshold = thresholds[0] if len(set(thresholds)) == 1 else tuple(thresholds)
    arguments = Namespace(**vars(arguments) | {"threshold": threshold})
    choosing = [threshold_criterion(arguments, trials)] if arguments.threshold_from else []
    per_class = trials.predictions[0].ndim == 2 and not arguments.calibrate
    if per_class and task is Task.VALUES and names != ["crps"]:
        raise InputError("--score names several columns, which here only crps takes, as members")
    if per_class and arguments.metrics is None:
        names = [name for name in names if name != "equal_error_rate"] + ["accuracy_score"]
    thresholded = [name for name in names if prediction_of(name) == "label"]
    if task is not Task.SCORES or per_class:
        thresholded = []
    if thresholded and arguments.threshold is None:
        raise InputError(f"{thresholded[0]} needs --threshold to turn the scores into labels")

    in_use = names + [metric.name for metric in choosing]
    metrics = [RequestedMetric(name, _options(name, in_use, arguments, trials)) for name in names]
    for metric in metrics:
        if metric.name in thresholded:
            metric.options["threshold"] = arguments.threshold
        if is_trec and "ties" in metric.options and arguments.ties is None:
            metric.options["ties"] = "first"
            trials.account.choices["ties"] = "by falling document id, as in trec_eval"
    used = {keyword for metric in metrics + choosing for keyword in metric.options}
    used -= {"k"} if all("@" in x.name for x in metrics if "k" in x.options) else set()
    used |= {"p_target"} if arguments.calibrate else set()
    used |= {"threshold"} if arguments.plot and task is Task.SCORES else set()
    for option in OPTIONS:
        if getattr(arguments, option.attribute) is not None and option.keyword not in used:
            flag = "--threshold-from" if choosing and option.flag == "--threshold" else option.flag
            raise InputError(f"{flag} is not an option of {', '.join(names)} on this data")
    return named_apart(metrics)


def _options(name: str, names: list[str], arguments: Namespace, trials: Trials) -> dict[str, Any]:
    options, (name, _, cutoff) = {}, name.partition("@")
    for keyword, parameter in inspect.signature(getattr(xm, name)).parameters.items():
        option = _OPTION_OF_KEYWORD.get(keyword)
        if option is None:
            continue
        value = getattr(arguments, option.attribute)
        if keyword == "k" and cutoff:
            value = cutoff if cutoff == "R" else int(cutoff)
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
            raise ask_among(
                f"{name} needs --average macro, micro or weighted over the classes"
                f" {trials.account.choices['classes']}, or one of them as --positive",
                "--average",
                {"macro": "Each class counts alike", "weighted": "Each counts by its rows"},
            )
        if value is not None:
            options[keyword] = value
    return options | _positive_of_two_columns(name, trials)


def _positive_of_two_columns(name: str, trials: Trials) -> dict[str, int]:
    """The option that picks the column of a binary metric. The AUC is the same for both."""
    metric = METRICS[name]
    is_binary = metric.prediction in ("score", "llr") and "pos_label" in metric.parameters
    is_head = trials.predictions[0].shape[1:] == (2,) and not trials.is_binary  # nor fused systems
    if not (is_head and is_binary) or name == "roc_auc_score":
        return {}
    if trials.positive_column is None:
        raise InputError(
            f"{name} needs --positive, to choose among the classes"
            f" {trials.account.choices['classes']}"
        )
    return {"pos_label": trials.positive_column}
