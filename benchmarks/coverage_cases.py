"""The cases of the coverage study, and the simulation of one."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import xpmetrics as xm
from benchmarks.populations import Population, identities

_POPULATION_ROWS = 4_000_000
_PERCENTILE_RESAMPLES = 500

# A name, the metric, and the form of its prediction.
METRICS: dict[str, tuple[Any, str]] = {
    "AUC": ("roc_auc_score", "score"),
    "Average precision": ("average_precision_score", "score"),
    "EER": ("equal_error_rate", "score"),
    "minDCF, p = 0.01": (partial(xm.min_dcf, p_target=0.01), "score"),
    "minDCF, p = 0.5": (partial(xm.min_dcf, p_target=0.5), "score"),
    "Actual DCF, p = 0.05": (partial(xm.actual_dcf, p_target=0.05), "llr"),
    "TPR at FPR 0.001": (partial(xm.tpr_at_fpr, max_fpr=0.001), "score"),
    "TPR at FPR 0.1": (partial(xm.tpr_at_fpr, max_fpr=0.1), "score"),
    "Cllr": ("cllr", "llr"),
    "minCllr": ("min_cllr", "score"),
    "Accuracy": ("accuracy_score", "label"),
    "Recall": ("recall_score", "label"),
    "F1": ("f1_score", "label"),
    "Matthews": ("matthews_corrcoef", "label"),
    "Macro F1": (partial(xm.f1_score, average="macro"), "label"),
    "Balanced accuracy": ("balanced_accuracy_score", "label"),
    "Macro AUC": (partial(xm.roc_auc_score, multi_class="ovr"), "score"),
    "Log loss": ("log_loss", "probability"),
    "Brier": ("brier_score_loss", "probability"),
    "Calibration error": ("calibration_error", "probability"),
    "Calibration error, overconfident": ("calibration_error", "overconfident"),
    "MSE": ("mean_squared_error", "value"),
    "MAE": ("mean_absolute_error", "value"),
    "Median error": ("median_absolute_error", "value"),
    "R²": ("r2_score", "value"),
    "Pearson": ("pearson_corrcoef", "value"),
    "Spearman": ("spearman_corrcoef", "value"),
    "Reciprocal rank": ("reciprocal_rank", "queries"),
}


class Case(NamedTuple):
    """A tool on samples of a population. "compare" and "delong_test" get two equal systems."""

    metric: str
    population: Population
    tool: str = "bootstrap"
    beside_percentile: bool = False
    is_promised: bool = True  # false for a mean of unbounded, very skewed values

    def __str__(self) -> str:
        return f"{self.tool}, {self.metric}, {self.population}"

    @property
    def is_paired(self) -> bool:
        return self.tool in ("compare", "delong_test")

    def true_value(self, rows: int = _POPULATION_ROWS) -> float:
        """The metric of a very large sample, unless it is known to be 0."""
        if self.is_paired or self.metric == "Calibration error":
            return 0.0
        metric, form = METRICS[self.metric]
        large = self.population.enlarged(rows // max(self.population.classes // 4, 1))
        sample = large.draw(np.random.default_rng(0))
        return float(xm.evaluate(metric, *sample.inputs(form), sample_weight=sample.weight))

    def simulate(self, seeds: range, method: str = "auto") -> np.ndarray:
        """For each seed, a line of the four fields of the tool's result."""
        metric, form = METRICS[self.metric]
        tool: Callable[..., Any] = (
            _streamed if self.tool == "Accumulator" else getattr(xm, self.tool)
        )
        found = []
        for seed in seeds:
            # A stream apart from that of the bootstrap with this seed.
            sample = self.population.draw(np.random.default_rng([seed, 1]), 1 + self.is_paired)
            arguments, keywords = sample.inputs(form), {"sample_weight": sample.weight}
            if not self.tool.startswith("delong"):
                arguments = [metric, *arguments]
                keywords |= {"clusters": sample.cluster, "rng": seed}
            if method == "percentile":
                keywords["n_resamples"] = _PERCENTILE_RESAMPLES
            with warnings.catch_warnings(action="ignore"):
                found.append(tool(*arguments, method=method, **keywords))
        return np.array(found, float)


def _streamed(
    metric: Any, truth: Any, pred: Any, *, method: str, rng: int, **per_row: Any
) -> xm.Interval:
    stream = xm.Accumulator(metric, intervals=True)
    return stream.update(truth, pred, **per_row).interval(rng=rng)


class IdentitiesCase(NamedTuple):
    """A case of the embeddings' tools, with the methods of `Case`."""

    tool: str
    metric: str
    people: int = 80
    each: int = 4
    beside_percentile = is_paired = False
    is_promised = True

    def __str__(self) -> str:
        return f"{self.tool}, {self.metric}, {self.population}"

    @property
    def population(self) -> str:
        return f"{self.people} identities of {self.each} rows"

    def _of(self, rng: np.random.Generator, people: int, /, **keywords: Any) -> Any:
        tool = getattr(xm, self.tool)
        return tool(METRICS[self.metric][0], *identities(rng, people, self.each), **keywords)

    def true_value(self, rows: int = _POPULATION_ROWS) -> float:
        """That of very many identities or, as a search depends on their number, a mean of many."""
        rng = np.random.default_rng(0)
        people, times = (3000, 8) if self.tool == "evaluate_pairs" else (self.people, 500)
        return float(np.mean([float(self._of(rng, people)) for _ in range(times)]))

    def simulate(self, seeds: range, method: str = "auto") -> np.ndarray:
        rngs = (np.random.default_rng([seed, 1]) for seed in seeds)
        return np.array(
            [self._of(x, self.people, confidence_level=0.95, rng=x) for x in rngs], float
        )


def _numbers(rows: int, **others: Any) -> Population:
    return Population(rows, classes=0, **others)


_wide = partial(Case, beside_percentile=True)
_compare = partial(Case, tool="compare")

CASES: list[Case | IdentitiesCase] = [
    # Ranking and detection
    Case("AUC", Population(110, 10, 3.29)),
    Case("AUC", Population(210, 10, 1.19)),
    Case("AUC", Population(230, 30, 3, "skewed")),
    Case("AUC", Population(120, 20, 2, "tied", weighted=True)),
    Case("AUC", Population(250, 125, 2.5, clusters=10)),
    _wide("AUC", Population(2000, 600, 1.5)),
    _wide("AUC", Population(2000, 1000, 1.5, clusters=100)),
    Case("Macro AUC", Population(60, separation=2.5, classes=3)),
    Case("Average precision", Population(250, 10, 2.5)),
    _wide("Average precision", Population(3000, 900, 1.5)),
    Case("EER", Population(250, 30, 4.65)),
    Case("EER", Population(110, 10, 1.5, "skewed")),
    Case("EER", Population(250, 125, 2.56, weighted=True)),
    Case("EER", Population(1000, 500, 4, clusters=20)),
    _wide("EER", Population(2000, 1000, 2.2)),
    Case("minDCF, p = 0.01", Population(2000, 1000, 3.76)),
    Case("minDCF, p = 0.01", Population(20_000, 10_000, 3.76)),
    Case("minDCF, p = 0.5", Population(200, 100, 2, "tied")),
    Case("minDCF, p = 0.5", Population(250, 125, 1)),
    Case("minDCF, p = 0.01", Population(2000, 1000, 3.76, clusters=50)),
    Case("TPR at FPR 0.001", Population(2000, 1000, 3.76)),
    Case("TPR at FPR 0.1", Population(120, 20, 2, "skewed")),
    Case("Actual DCF, p = 0.05", Population(200, 100, 4)),
    Case("Cllr", Population(200, 100, 2)),
    Case("minCllr", Population(60, 30, 2)),
    # Labels
    Case("Accuracy", Population(100, 50, 4.65)),
    Case("Accuracy", Population(1000, 500, 4.65, clusters=10)),
    Case("Accuracy", Population(2000, 1000, 5.5, clusters=30)),
    Case("Accuracy", Population(100, 50, 3.5, weighted=True)),
    _wide("Accuracy", Population(2000, 1000, 2.5)),
    _wide("Accuracy", Population(3000, 1500, 2.5, clusters=100)),
    Case("Recall", Population(200, 20, 3.29)),
    Case("F1", Population(500, 10, 5)),
    _wide("F1", Population(3000, 600, 2.5, weighted=True)),
    Case("Matthews", Population(100, 20, 3, "skewed")),
    Case("Balanced accuracy", Population(250, separation=3, classes=20)),
    Case("Macro F1", Population(250, separation=3, classes=20)),
    _wide("Macro F1", Population(2000, separation=2.5, classes=10)),
    # Probabilities
    Case("Log loss", Population(100, 20, 2)),
    _wide("Log loss", Population(2000, 600, 2)),
    Case("Brier", Population(500, 10, 3)),
    _wide("Brier", Population(2000, 600, 2)),
    Case("Calibration error", Population(500, 250, 1.5)),
    Case("Calibration error, overconfident", Population(500, 250, 2.5)),
    _wide("Calibration error, overconfident", Population(5000, 2500, 1.5)),
    # Numbers and queries
    Case("MSE", _numbers(10)),
    Case("MSE", _numbers(50)),
    Case("MSE", _numbers(500, clusters=20)),
    _wide("MSE", _numbers(2000)),
    Case("MAE", _numbers(30, noise="skewed", weighted=True)),
    Case("Median error", _numbers(20, noise="lognormal")),
    Case("R²", _numbers(30)),
    _wide("R²", _numbers(2000)),
    Case("Pearson", _numbers(15, separation=3)),
    Case("Spearman", _numbers(30, noise="tied")),
    Case("Reciprocal rank", Population(30, separation=3.5, classes=5)),
    _wide("Reciprocal rank", Population(2000, separation=2, classes=10)),
    # Means of unbounded, very skewed values
    Case("Log loss", Population(100, 50, 5), is_promised=False),
    Case("MAE", _numbers(30, noise="lognormal"), is_promised=False),
    Case("MSE", _numbers(30, noise="lognormal"), is_promised=False),
    Case("MSE", _numbers(1000, noise="lognormal"), is_promised=False),
    # Streams, whose tables are those of Dask too, and embeddings
    Case("AUC", Population(110, 10, 2.5), "Accumulator"),
    Case("Accuracy", Population(10_000, 5000, 2.5), "Accumulator"),
    Case("Log loss", Population(1000, 300, 2, clusters=30), "Accumulator"),
    IdentitiesCase("evaluate_pairs", "EER"),
    IdentitiesCase("evaluate_pairs", "AUC"),
    IdentitiesCase("evaluate_pairs", "TPR at FPR 0.001"),
    IdentitiesCase("evaluate_search", "Reciprocal rank"),
    # DeLong
    Case("AUC", Population(110, 10, 3.29), "delong"),
    Case("AUC", Population(210, 10, 1.19), "delong"),
    Case("AUC", Population(230, 30, 3, "skewed"), "delong"),
    Case("AUC", Population(120, 20, 2, "tied"), "delong"),
    Case("AUC", Population(20_000, 10_000, 1.5), "delong"),
    # Two equally good systems
    Case("AUC", Population(110, 10, 2.33), "delong_test"),
    Case("AUC", Population(60, 30, 1, "skewed"), "delong_test"),
    Case("AUC", Population(20_000, 10_000, 1.5), "delong_test"),
    _compare("AUC", Population(110, 10, 2.33)),
    _compare("AUC", Population(250, 125, 1.5, clusters=10)),
    _compare("EER", Population(200, 100, 2.5, "tied")),
    _compare("minDCF, p = 0.01", Population(250, 125, 3)),
    _compare("Accuracy", Population(100, 50, 4)),
    _compare("Accuracy", Population(20_000, 10_000, 2)),
    _compare("F1", Population(2000, 200, 3, weighted=True, clusters=30)),
    _compare("Log loss", Population(100, 20, 2)),
    _compare("Calibration error", Population(500, 250, 1.5)),
    _compare("MSE", _numbers(10)),
    _compare("Reciprocal rank", Population(50, separation=2, classes=5)),
    # These played no part in choosing the constants of the default method.
    Case("Accuracy", Population(600, 300, 3.5, "skewed", clusters=15)),
    Case("F1", Population(800, 40, 3, "tied", weighted=True, clusters=40)),
    Case("Brier", Population(300, 60, 2, clusters=10)),
    Case("Recall", Population(2000, 200, 3, clusters=20)),
    Case("AUC", Population(200, 40, 1.5, "skewed", weighted=True, clusters=20)),
    Case("Average precision", Population(200, 40, 2, "tied", clusters=12)),
    Case("EER", Population(200, 100, 1.5, "tied")),
    Case("TPR at FPR 0.1", Population(200, 50, 2, weighted=True)),
    Case("Cllr", Population(60, 10, 2.5)),
    Case("Actual DCF, p = 0.05", Population(2000, 500, 3.5, clusters=25)),
    Case("MAE", _numbers(200, clusters=10)),
    Case("R²", _numbers(200, noise="skewed", separation=3)),
    Case("Spearman", _numbers(100, clusters=10)),
    Case("Matthews", Population(3000, 30, 3)),
    Case("Log loss", Population(500, 25, 2, weighted=True)),
    Case("Accuracy", Population(500, 250, 2.5, clusters=10), "compare"),
    Case("Brier", Population(200, 20, 2, "skewed"), "compare"),
    Case("MAE", _numbers(300, clusters=12), "compare"),
    Case("Average precision", Population(200, 30, 2), "compare"),
]
