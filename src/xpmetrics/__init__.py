"""Exact, fast evaluation metrics for NumPy, CuPy and JAX.

The metrics share these keywords:

sample_weight
    A finite weight of 0 or more for each row. A whole weight equals repeating the row.
class_weight
    For metrics of class labels: a sequence indexed by label, a mapping, or ``"balanced"``.
where
    A mask, of booleans or of 0 and 1. A row that it masks out does not exist, whatever it holds.
    For a multilabel truth, it may have a value for each cell.
ignore_index
    A true label, such as -100, that masks its row, or its cell of a multilabel truth.
axis
    The prediction's sample axis. Axes before it are a batch, and one after it holds classes or
    outputs. A tuple pools adjacent axes as samples, and None all the axes of ``y_true``.
from_logits
    For metrics of class labels: the prediction holds logits. With a class axis they are read
    through a softmax, and else through a sigmoid. A label is the first largest column, or
    ``logit > 0``. Thresholds stay on the scale of the logits. To a binary metric of scores, two
    columns are one score: the logits' difference, or else the positive class's probability.

Each mean, sum and count in a formula is weighted. ``tp``, ``fp``, ``fn`` and ``tn`` are the weights
of the true and false positives and the false and true negatives. A result lies in the prediction's
namespace and on its device. In a shape, ``batch`` stands for any axes before `axis`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from xpmetrics._backend import select_backend
from xpmetrics._engine.conclusion import UndefinedMetricWarning
from xpmetrics._engine.metric import MetricInfo, metric_info
from xpmetrics._metrics.classification.accuracy import accuracy_score, hamming_loss, zero_one_loss
from xpmetrics._metrics.classification.agreement import (
    LikelihoodRatios,
    balanced_accuracy_score,
    class_likelihood_ratios,
    cohen_kappa_score,
    matthews_corrcoef,
)
from xpmetrics._metrics.classification.confusion import (
    confusion_matrix,
    multilabel_confusion_matrix,
)
from xpmetrics._metrics.classification.negatives import negative_predictive_value, specificity_score
from xpmetrics._metrics.classification.precision_recall import (
    PrecisionRecallFScoreSupport,
    f1_score,
    fbeta_score,
    jaccard_score,
    precision_recall_fscore_support,
    precision_score,
    recall_score,
)
from xpmetrics._metrics.classification.predict import predict_labels
from xpmetrics._metrics.classification.report import classification_report
from xpmetrics._metrics.clustering.information import (
    adjusted_mutual_info_score,
    mutual_info_score,
    normalized_mutual_info_score,
)
from xpmetrics._metrics.clustering.pairs import (
    adjusted_rand_score,
    fowlkes_mallows_score,
    pair_confusion_matrix,
    rand_score,
)
from xpmetrics._metrics.clustering.points import (
    calinski_harabasz_score,
    davies_bouldin_score,
    silhouette_samples,
    silhouette_score,
)
from xpmetrics._metrics.clustering.v_measure import (
    VMeasure,
    completeness_score,
    homogeneity_completeness_v_measure,
    homogeneity_score,
    v_measure_score,
)
from xpmetrics._metrics.custom.mean import mean_value
from xpmetrics._metrics.detection.cllr import cllr, min_cllr
from xpmetrics._metrics.detection.costs import actual_dcf, min_dcf, min_tdcf
from xpmetrics._metrics.detection.equal_error import equal_error_rate
from xpmetrics._metrics.detection.error_rates import (
    ErrorRates,
    PadRates,
    apcer_bpcer,
    error_rates,
    tpr_at_fpr,
)
from xpmetrics._metrics.detection.operating_points import (
    best_threshold,
    fpr_at_tpr,
    recall_at_precision,
)
from xpmetrics._metrics.detection.verification import AsvErrorRates, asv_error_rates, min_adcf
from xpmetrics._metrics.probability.calibration import (
    CalibrationCurve,
    calibration_curve,
    calibration_error,
)
from xpmetrics._metrics.probability.scoring_rules import (
    brier_score_loss,
    hinge_loss,
    log_loss,
    perplexity,
)
from xpmetrics._metrics.probability.skill_scores import d2_brier_score, d2_log_loss_score
from xpmetrics._metrics.ranking.areas import average_precision_score, roc_auc_score
from xpmetrics._metrics.ranking.at_thresholds import ThresholdValues, metric_at_thresholds
from xpmetrics._metrics.ranking.curves import (
    DetCurve,
    PrecisionRecallCurve,
    RocCurve,
    ThresholdCounts,
    confusion_matrix_at_thresholds,
    det_curve,
    precision_recall_curve,
    roc_curve,
)
from xpmetrics._metrics.ranking.label_ranking import (
    coverage_error,
    dcg_score,
    label_ranking_average_precision_score,
    label_ranking_loss,
    ndcg_score,
    top_k_accuracy_score,
)
from xpmetrics._metrics.ranking.trapezoids import auc
from xpmetrics._metrics.regression.concordance import concordance_index, kendall_tau
from xpmetrics._metrics.regression.correlation import (
    concordance_corrcoef,
    pearson_corrcoef,
    spearman_corrcoef,
)
from xpmetrics._metrics.regression.deviances import (
    mean_gamma_deviance,
    mean_poisson_deviance,
    mean_tweedie_deviance,
)
from xpmetrics._metrics.regression.ensembles import crps
from xpmetrics._metrics.regression.errors import (
    max_error,
    mean_absolute_error,
    mean_absolute_percentage_error,
    mean_pinball_loss,
    mean_squared_error,
    mean_squared_log_error,
    median_absolute_error,
    root_mean_squared_error,
    root_mean_squared_log_error,
)
from xpmetrics._metrics.regression.explained import (
    d2_absolute_error_score,
    d2_pinball_score,
    d2_tweedie_score,
    explained_variance_score,
    r2_score,
)
from xpmetrics._metrics.retrieval.functions import (
    average_precision_at_k,
    hit_rate_at_k,
    ndcg_at_k,
    precision_at_k,
    r_precision,
    recall_at_k,
    reciprocal_rank,
)
from xpmetrics._old_pickles import register_old_modules as _register_old_modules
from xpmetrics._statistics.questions import OperatingPoint
from xpmetrics._tools.results import Aggregated, Bounds, Comparison, Grouped, Interval

if TYPE_CHECKING:
    from xpmetrics import adapters as adapters
    from xpmetrics import compat as compat
    from xpmetrics import extend as extend
    from xpmetrics import losses as losses
    from xpmetrics import plot as plot
    from xpmetrics._metrics.custom.items import mean_over_items
    from xpmetrics._metrics.detection.tandem import TandemRates, tandem_eer
    from xpmetrics._tools.aggregate import aggregate
    from xpmetrics._tools.bootstrap import bootstrap, compare
    from xpmetrics._tools.by_group import by_group
    from xpmetrics._tools.calibrators.affine import Affine, fit_llr
    from xpmetrics._tools.calibrators.isotonic import Isotonic, fit_isotonic
    from xpmetrics._tools.calibrators.temperature import Temperature, fit_temperature
    from xpmetrics._tools.delong import delong, delong_test
    from xpmetrics._tools.embeddings.listed import pair_scores
    from xpmetrics._tools.embeddings.open_set import fnir_at_fpir
    from xpmetrics._tools.embeddings.pairs import evaluate_pairs
    from xpmetrics._tools.embeddings.search import evaluate_search
    from xpmetrics._tools.evaluate import evaluate
    from xpmetrics._tools.runs import evaluate_run
    from xpmetrics._tools.scorer import scorer
    from xpmetrics._tools.streams import Accumulator
    from xpmetrics._tools.tables import ResultsTable, results_table

__version__ = "0.3.0"

__all__ = [
    "Accumulator",
    "Affine",
    "Aggregated",
    "AsvErrorRates",
    "Bounds",
    "CalibrationCurve",
    "Comparison",
    "DetCurve",
    "ErrorRates",
    "Grouped",
    "Interval",
    "Isotonic",
    "LikelihoodRatios",
    "MetricInfo",
    "OperatingPoint",
    "PadRates",
    "PrecisionRecallCurve",
    "PrecisionRecallFScoreSupport",
    "ResultsTable",
    "RocCurve",
    "TandemRates",
    "Temperature",
    "ThresholdCounts",
    "ThresholdValues",
    "UndefinedMetricWarning",
    "VMeasure",
    "accuracy_score",
    "actual_dcf",
    "adjusted_mutual_info_score",
    "adjusted_rand_score",
    "aggregate",
    "apcer_bpcer",
    "asv_error_rates",
    "auc",
    "average_precision_at_k",
    "average_precision_score",
    "balanced_accuracy_score",
    "best_threshold",
    "bootstrap",
    "brier_score_loss",
    "by_group",
    "calibration_curve",
    "calibration_error",
    "calinski_harabasz_score",
    "class_likelihood_ratios",
    "classification_report",
    "cllr",
    "cohen_kappa_score",
    "compare",
    "completeness_score",
    "concordance_corrcoef",
    "concordance_index",
    "confusion_matrix",
    "confusion_matrix_at_thresholds",
    "coverage_error",
    "crps",
    "d2_absolute_error_score",
    "d2_brier_score",
    "d2_log_loss_score",
    "d2_pinball_score",
    "d2_tweedie_score",
    "davies_bouldin_score",
    "dcg_score",
    "delong",
    "delong_test",
    "det_curve",
    "equal_error_rate",
    "error_rates",
    "evaluate",
    "evaluate_pairs",
    "evaluate_run",
    "evaluate_search",
    "explained_variance_score",
    "f1_score",
    "fbeta_score",
    "fit_isotonic",
    "fit_llr",
    "fit_temperature",
    "fnir_at_fpir",
    "fowlkes_mallows_score",
    "fpr_at_tpr",
    "hamming_loss",
    "hinge_loss",
    "hit_rate_at_k",
    "homogeneity_completeness_v_measure",
    "homogeneity_score",
    "jaccard_score",
    "kendall_tau",
    "label_ranking_average_precision_score",
    "label_ranking_loss",
    "log_loss",
    "matthews_corrcoef",
    "max_error",
    "mean_absolute_error",
    "mean_absolute_percentage_error",
    "mean_gamma_deviance",
    "mean_over_items",
    "mean_pinball_loss",
    "mean_poisson_deviance",
    "mean_squared_error",
    "mean_squared_log_error",
    "mean_tweedie_deviance",
    "mean_value",
    "median_absolute_error",
    "metric_at_thresholds",
    "metric_info",
    "min_adcf",
    "min_cllr",
    "min_dcf",
    "min_tdcf",
    "multilabel_confusion_matrix",
    "mutual_info_score",
    "ndcg_at_k",
    "ndcg_score",
    "negative_predictive_value",
    "normalized_mutual_info_score",
    "pair_confusion_matrix",
    "pair_scores",
    "pearson_corrcoef",
    "perplexity",
    "precision_at_k",
    "precision_recall_curve",
    "precision_recall_fscore_support",
    "precision_score",
    "predict_labels",
    "r2_score",
    "r_precision",
    "rand_score",
    "recall_at_k",
    "recall_at_precision",
    "recall_score",
    "reciprocal_rank",
    "results_table",
    "roc_auc_score",
    "roc_curve",
    "root_mean_squared_error",
    "root_mean_squared_log_error",
    "scorer",
    "select_backend",
    "silhouette_samples",
    "silhouette_score",
    "spearman_corrcoef",
    "specificity_score",
    "tandem_eer",
    "top_k_accuracy_score",
    "tpr_at_fpr",
    "v_measure_score",
    "zero_one_loss",
]


# Loaded on first use, which keeps `import xpmetrics` quick.
_SUBMODULES = ("adapters", "compat", "extend", "losses", "plot")
_TOOLS = {
    "aggregate": "_tools.aggregate",
    "bootstrap": "_tools.bootstrap",
    "compare": "_tools.bootstrap",
    "by_group": "_tools.by_group",
    "delong": "_tools.delong",
    "delong_test": "_tools.delong",
    "evaluate": "_tools.evaluate",
    "evaluate_run": "_tools.runs",
    "Accumulator": "_tools.streams",
    "mean_over_items": "_metrics.custom.items",
    "results_table": "_tools.tables",
    "ResultsTable": "_tools.tables",
    "scorer": "_tools.scorer",
    "evaluate_pairs": "_tools.embeddings.pairs",
    "evaluate_search": "_tools.embeddings.search",
    "fnir_at_fpir": "_tools.embeddings.open_set",
    "pair_scores": "_tools.embeddings.listed",
    "tandem_eer": "_metrics.detection.tandem",
    "TandemRates": "_metrics.detection.tandem",
    "fit_llr": "_tools.calibrators.affine",
    "Affine": "_tools.calibrators.affine",
    "fit_isotonic": "_tools.calibrators.isotonic",
    "Isotonic": "_tools.calibrators.isotonic",
    "fit_temperature": "_tools.calibrators.temperature",
    "Temperature": "_tools.calibrators.temperature",
}

if not TYPE_CHECKING:  # so that a type checker still reports a misspelt name

    def __getattr__(name: str) -> Any:
        if name in _SUBMODULES:
            return import_module(f"xpmetrics.{name}")
        if name not in _TOOLS:
            raise AttributeError(f"module 'xpmetrics' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"xpmetrics.{_TOOLS[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBMODULES, "__version__"])


_register_old_modules()
