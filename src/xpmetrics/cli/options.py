"""The flags that set a metric's keywords and its interval."""

import argparse
import math
from collections.abc import Callable
from typing import Any, NamedTuple


def number(text: str) -> float:
    value = float(text)
    if math.isnan(value):
        raise ValueError(text)
    return value


def numbers(text: str) -> tuple[float, ...]:
    return tuple(map(number, text.split(",")))


def at_least(smallest: int, most: int | None = None) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < smallest:
            raise argparse.ArgumentTypeError(f"must be at least {smallest}")
        if most is not None and int(text) > most:
            raise argparse.ArgumentTypeError(f"is over its limit of {most:,}")
        return int(text)

    return integer


def ranks(text: str) -> tuple[int, ...]:
    return tuple(map(at_least(1), text.split(",")))


class Uncertainty(NamedTuple):
    confidence: float = 0.95
    resamples: int = 1000
    seed: int = 0
    prefers_delong: bool = True  # for the AUC, where that method applies


class Option(NamedTuple):
    flag: str
    keyword: str
    parse: Callable[[str], Any] | None  # None for a switch, which takes no value
    help: str
    choices: tuple[Any, ...] | None = None
    adds: str | None = None  # The metric that this flag adds to the default ones.

    @property
    def attribute(self) -> str:
        return self.flag.removeprefix("--").replace("-", "_")


OPTIONS = (
    Option(
        "--eer-method",
        "method",
        str,
        "how the EER is read off the curve (default: nearest)",
        ("nearest", "interpolated", "convex_hull", "asvspoof"),
    ),
    Option("--p-target", "p_target", number, "the target prior of the DCFs", adds="min_dcf"),
    Option("--c-miss", "c_miss", number, "the cost of a miss (default: 1)"),
    Option("--c-fa", "c_fa", number, "the cost of a false accept (default: 1)"),
    Option("--tdcf-version", "version", int, "the t-DCF's form (default: 2021)", (2019, 2021)),
    Option("--priors", "priors", numbers, "t-DCF and a-DCF priors: TARGET,NONTARGET,SPOOF"),
    Option("--costs", "costs", numbers, "t-DCF and a-DCF costs, in the same order"),
    Option(
        "--max-fpr", "max_fpr", number, "the FPR for tpr_at_fpr or a partial AUC", adds="tpr_at_fpr"
    ),
    Option(
        "--criterion",
        "criterion",
        str,
        "what best_threshold optimises (default: f1)",
        adds="best_threshold",
    ),
    Option(
        "--min-precision",
        "min_precision",
        number,
        "for recall_at_precision",
        adds="recall_at_precision",
    ),
    Option("--min-tpr", "min_tpr", number, "for fpr_at_tpr", adds="fpr_at_tpr"),
    Option(
        "--threshold",
        "threshold",
        number,
        "accept scores at or above this, for error rates and metrics on labels",
        adds="error_rates",
    ),
    Option(
        "--average",
        "average",
        str,
        "how to average over classes",
        ("binary", "micro", "macro", "weighted"),
    ),
    Option("--multi-class", "multi_class", str, "multiclass AUC (default: ovr)", ("ovr", "ovo")),
    Option("--beta", "beta", number, "beta of fbeta_score or v_measure_score"),
    Option("--top-k", "k", at_least(1), "k for top_k_accuracy_score (default: 2), or a cutoff"),
    Option("--min-grade", "min_grade", number, "the least grade that is relevant (default: 1)"),
    Option(
        "--gain", "gain", str, "of a grade in NDCG (default: linear)", ("linear", "exponential")
    ),
    Option(
        "--ties",
        "ties",
        str,
        "the order of a query's tied items (default: mean; for a TREC run, trec_eval's)",
        ("mean", "worst", "best"),
    ),
    Option(
        "--no-relevant",
        "no_relevant",
        str,
        "what a query with no relevant item counts as (default: zero)",
        ("zero", "skip"),
    ),
    Option("--bins", "n_bins", at_least(1), "the bins of calibration_error (default: 15)"),
    Option(
        "--binning",
        "strategy",
        str,
        "how those are cut (default: uniform)",
        ("uniform", "quantile"),
    ),
    Option("--norm", "norm", str, "how their gaps are joined (default: l1)", ("l1", "l2", "max")),
    Option(
        "--average-method",
        "average_method",
        str,
        "the mean of the entropies in NMI and AMI (default: arithmetic)",
        ("arithmetic", "geometric", "min", "max"),
    ),
    Option("--fair", "fair", None, "the fair crps, which does not favour large ensembles"),
    Option("--alpha", "alpha", number, "the quantile of the pinball metrics (default: 0.5)"),
    Option("--power", "power", number, "the power of the Tweedie metrics (default: 0)"),
)
