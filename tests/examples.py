"""Example inputs and options for every metric, for tests that run over all of them.

`EXAMPLES` has one entry per metric of rows, by name. `ALL_EXAMPLES` adds the other input forms and
options that take another route through a metric. Every value is exact in float32, every class is
present, and scores have ties.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

import xpmetrics as xm
from xpmetrics._engine.metric import METRICS, find

SIZE = 24
CLASSES = 3
ATTACK_TYPES = 2
MEMBERS = 5
# Their sample is a query, so they have tests of their own.
BY_QUERY = [name for name, metric in METRICS.items() if metric.by_query]


def _labels(rng, size, classes):
    return rng.permutation(np.arange(size) % classes)


def _indicator(rng, size):
    """Each row and each column holds both 0 and 1."""
    patterns = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [0, 1, 1], [1, 0, 1]])
    return patterns[_labels(rng, size, len(patterns))]


def _noisy(rng, signal):
    return signal + rng.integers(-6, 7, signal.shape) / 4


def _mistaken(rng, truth, classes):
    """Every third row of each class takes the next label, and a few more are drawn anew."""
    pred = np.where(rng.random(truth.shape) < 0.2, rng.integers(classes, size=truth.shape), truth)
    for label in range(classes):
        pred.ravel()[np.flatnonzero(truth == label)[::3]] = (label + 1) % classes
    return pred


def binary_labels(rng, size):
    truth = _labels(rng, size, 2)
    return truth, _mistaken(rng, truth, 2)


def multiclass_labels(rng, size):
    truth = _labels(rng, size, CLASSES)
    return truth, _mistaken(rng, truth, CLASSES)


def multilabel_labels(rng, size):
    truth = _indicator(rng, size)
    return truth, _mistaken(rng, truth, 2)


def binary_scores(rng, size):
    truth = _labels(rng, size, 2)
    return truth, _noisy(rng, truth - 0.5)


def multiclass_scores(rng, size):
    truth = _labels(rng, size, CLASSES)
    return truth, _noisy(rng, np.eye(CLASSES)[truth])


def multilabel_scores(rng, size):
    truth = _indicator(rng, size)
    return truth, _noisy(rng, truth)


def graded_scores(rng, size):
    relevance = _indicator(rng, size) * rng.integers(1, 4, (size, CLASSES)) / 1.0
    return relevance, _noisy(rng, relevance / 2)


def binary_probabilities(rng, size):
    truth = _labels(rng, size, 2)
    return truth, (4 * truth + rng.integers(1, 12, size)) / 16


def multiclass_probabilities(rng, size):
    truth = _labels(rng, size, CLASSES)
    shares = 1 + 2 * np.eye(CLASSES)[truth] + rng.multinomial(11, [1 / CLASSES] * CLASSES, size)
    return truth, shares / 16


def positive_values(rng, size):
    truth = rng.integers(16, 80, size) / 8
    return truth, _noisy(rng, truth)


def several_outputs(rng, size):
    truth = rng.integers(16, 80, (size, 2)) / 8
    return truth, _noisy(rng, truth)


def ensembles(rng, size):
    truth = rng.integers(16, 80, size) / 8
    return truth, _noisy(rng, np.repeat(truth[:, None], MEMBERS, axis=1))


def clusterings(rng, size):
    truth, pred = multiclass_labels(rng, size)
    return truth, (pred + 1) % CLASSES


def clustered_points(rng, size):
    labels = _labels(rng, size, CLASSES)
    return 0.125 + _noisy(rng, 3 * np.eye(CLASSES)[labels]), labels


def survival_times(rng, size):
    time, pred = positive_values(rng, size)
    return time, -pred


@dataclass(frozen=True)
class Example:
    """A metric, a maker of `(y_true, y_pred)`, and keywords.

    `options` suit any call. `static` are the ones that a trace, a batch or a stream needs too.
    """

    name: str
    make: Callable
    options: dict = field(default_factory=dict)
    static: dict = field(default_factory=dict)
    variant: str = ""

    def __str__(self):
        return f"{self.name}.{self.variant}" if self.variant else self.name

    @property
    def function(self):
        return find(self.name).function

    @property
    def is_curve(self):
        """Whether the length of the result follows the data, unless `compact=False`."""
        return self.takes("compact") and "compact" not in self.options

    @property
    def is_text(self):
        """Whether the result is for reading, and so exempt from traces and batches."""
        return self.name == "classification_report"

    @property
    def is_distributable(self):
        return not (self.is_curve or self.variant == "ovo" or self.name == "min_adcf")

    @property
    def is_of_clusters(self):
        return find(self.name).prediction == "cluster"

    @property
    def needs_whole_weights(self):
        counts_rows = ("rand_score", "fowlkes", "pair_", "adjusted_", "silhouette", "calinski")
        return self.variant == "asvspoof" or self.name.startswith(counts_rows)

    def takes(self, keyword):
        return keyword in inspect.signature(self.function).parameters

    def inputs(self, seed=0, size=SIZE):
        """`(y_true, y_pred)` as NumPy arrays. From 6 rows on, every class is present."""
        return self.make(np.random.default_rng(seed), size)

    def per_row(self, seed=0, size=SIZE):
        """The required keywords that hold a value for each row."""
        types = _labels(np.random.default_rng([seed, 1]), size, ATTACK_TYPES)
        return dict.fromkeys(find(self.name).columns, types)


def _each(names, make, options=None, static=None, variant=""):
    return [Example(name, make, options or {}, static or {}, variant) for name in names.split()]


_COUNTED = {"num_classes": CLASSES}
_PER_CLASS = "precision_score recall_score f1_score jaccard_score"
_CURVES = "roc_curve precision_recall_curve det_curve confusion_matrix_at_thresholds"
_AREAS = "roc_auc_score average_precision_score"
_PROBABILITY = "log_loss brier_score_loss d2_log_loss_score d2_brier_score"
_ASV = xm.AsvErrorRates(miss=1 / 32, false_accept=1 / 16, spoof_accept=3 / 4)

_FIRST = [
    *_each("accuracy_score zero_one_loss hamming_loss", multiclass_labels),
    *_each(
        "balanced_accuracy_score matthews_corrcoef cohen_kappa_score confusion_matrix "
        "multilabel_confusion_matrix precision_recall_fscore_support",
        multiclass_labels,
        static=_COUNTED,
    ),
    *_each(f"{_PER_CLASS} class_likelihood_ratios", binary_labels),
    Example("fbeta_score", multiclass_labels, {"beta": 2, "average": "macro"}, _COUNTED),
    Example("classification_report", multiclass_labels, {"output_dict": True}),
    *_each(f"{_AREAS} equal_error_rate cllr min_cllr hinge_loss", binary_scores),
    *_each(_CURVES, binary_scores, static={"compact": False}),
    Example(
        "metric_at_thresholds",
        binary_scores,
        {"metric_func": xm.accuracy_score},
        {"compact": False},
    ),
    Example("tpr_at_fpr", binary_scores, {"max_fpr": 0.3}),
    Example("error_rates", binary_scores, {"threshold": 0.25}),
    Example("apcer_bpcer", binary_scores, {"threshold": 0.25}, {"num_groups": ATTACK_TYPES}),
    *_each("min_dcf actual_dcf", binary_scores, {"p_target": 0.37}),
    Example("min_adcf", binary_scores),
    Example("min_tdcf", binary_scores, {"asv": _ASV}),
    Example("top_k_accuracy_score", multiclass_scores),
    *_each("dcg_score ndcg_score", graded_scores),
    *_each(
        "coverage_error label_ranking_loss label_ranking_average_precision_score", multilabel_scores
    ),
    *_each(f"{_PROBABILITY} perplexity calibration_error", binary_probabilities),
    Example("calibration_curve", binary_probabilities, {"compact": False, "n_bins": 2}),
    *_each("pearson_corrcoef spearman_corrcoef concordance_corrcoef mean_value", positive_values),
    *_each(
        "mean_squared_error root_mean_squared_error mean_absolute_error median_absolute_error "
        "max_error mean_absolute_percentage_error mean_squared_log_error "
        "root_mean_squared_log_error r2_score explained_variance_score mean_poisson_deviance "
        "mean_gamma_deviance d2_absolute_error_score",
        positive_values,
    ),
    *_each("mean_pinball_loss d2_pinball_score", positive_values, {"alpha": 0.25}),
    *_each("mean_tweedie_deviance d2_tweedie_score", positive_values, {"power": 1.5}),
    Example("crps", ensembles),
    *_each("specificity_score negative_predictive_value", binary_labels),
    Example("best_threshold", binary_scores),
    Example("recall_at_precision", binary_scores, {"min_precision": 0.7}),
    Example("fpr_at_tpr", binary_scores, {"min_tpr": 0.7}),
    Example("kendall_tau", positive_values),
    Example("concordance_index", survival_times),
    *_each(
        "rand_score adjusted_rand_score fowlkes_mallows_score pair_confusion_matrix "
        "mutual_info_score normalized_mutual_info_score adjusted_mutual_info_score "
        "homogeneity_score completeness_score v_measure_score homogeneity_completeness_v_measure",
        clusterings,
        static=_COUNTED,
    ),
    *_each(
        "silhouette_score calinski_harabasz_score davies_bouldin_score",
        clustered_points,
        static=_COUNTED,
    ),
]

VARIANTS = [
    Example("roc_auc_score", binary_scores, {"max_fpr": 0.4}, variant="partial"),
    Example("roc_auc_score", multiclass_scores, {"multi_class": "ovr"}, variant="ovr"),
    Example(
        "roc_auc_score",
        multiclass_scores,
        {"multi_class": "ovo", "average": "weighted"},
        variant="ovo",
    ),
    Example("average_precision_score", multiclass_scores, {"average": None}, variant="multiclass"),
    *(
        example
        for average in ("micro", "weighted", "samples")
        for example in _each(_AREAS, multilabel_scores, {"average": average}, variant=average)
    ),
    *(
        Example("equal_error_rate", binary_scores, {"method": method}, variant=method)
        for method in ("interpolated", "convex_hull", "asvspoof")
    ),
    *_each(_PER_CLASS, multiclass_labels, {"average": "weighted"}, _COUNTED, "multiclass"),
    Example("f1_score", multilabel_labels, {"average": "micro"}, variant="multilabel"),
    *_each(
        "accuracy_score hamming_loss multilabel_confusion_matrix",
        multilabel_labels,
        variant="multilabel",
    ),
    *_each(_PROBABILITY, multiclass_probabilities, variant="multiclass"),
    *_each(
        "log_loss brier_score_loss d2_log_loss_score perplexity calibration_error accuracy_score "
        "matthews_corrcoef average_precision_score",
        multiclass_scores,
        {"from_logits": True},
        variant="logits",
    ),
    *_each("f1_score calibration_error", binary_scores, {"from_logits": True}, variant="logit"),
    *_each("perplexity calibration_error", multiclass_probabilities, variant="multiclass"),
    Example(
        "calibration_error",
        binary_probabilities,
        {"strategy": "quantile", "n_bins": 4, "norm": "l2"},
        variant="quantile",
    ),
    Example("hinge_loss", multiclass_scores, variant="multiclass"),
    *_each(
        "mean_squared_error median_absolute_error r2_score d2_absolute_error_score",
        several_outputs,
        {"multioutput": "raw_values"},
        variant="outputs",
    ),
    Example("crps", ensembles, {"fair": True}, variant="fair"),
    Example("crps", positive_values, variant="one_member"),
    Example(
        "specificity_score", multiclass_labels, {"average": "weighted"}, _COUNTED, "multiclass"
    ),
    Example("adjusted_mutual_info_score", clusterings, variant="unbounded"),
    Example("silhouette_score", clustered_points, {"metric": "cosine"}, _COUNTED, "cosine"),
]

EXAMPLES = {example.name: example for example in _FIRST}
ALL_EXAMPLES = [*EXAMPLES.values(), *VARIANTS]


def is_replayed(example):
    """The scores of points rest on matrix products, which are not recorded."""
    return not (has_hull(example) or example.name.startswith(("silhouette", "calinski", "davies")))


def extra_waits(example):
    """The adjusted mutual information asks before each round of its sum whether it has ended."""
    return 2 * (example.name == "adjusted_mutual_info_score")


def has_hull(example):
    """On a device, the number of its rounds and their sizes follow the data."""
    return example.name == "min_cllr" or example.variant == "convex_hull"
