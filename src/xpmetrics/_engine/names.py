"""The names that a metric goes by, in Python and on the command line."""

import re
from collections.abc import Collection
from typing import Literal, NamedTuple

SHORT_NAMES = {
    "auc": "roc_auc_score",
    "ap": "average_precision_score",
    "eer": "equal_error_rate",
    "acc": "accuracy_score",
    "mcc": "matthews_corrcoef",
    "brier": "brier_score_loss",
    "ece": "calibration_error",
    "pearson": "pearson_corrcoef",
    "spearman": "spearman_corrcoef",
    "kendall": "kendall_tau",
    "c_index": "concordance_index",
    "sensitivity": "recall_score",
    "ppv": "precision_score",
    "npv": "negative_predictive_value",
    "ari": "adjusted_rand_score",
    "ami": "adjusted_mutual_info_score",
    "nmi": "normalized_mutual_info_score",
    "ccc": "concordance_corrcoef",
    "mse": "mean_squared_error",
    "rmse": "root_mean_squared_error",
    "mae": "mean_absolute_error",
    "mape": "mean_absolute_percentage_error",
    "ndcg": "ndcg_at_k",
    "map": "average_precision_at_k",
    "mrr": "reciprocal_rank",
    "hit_rate": "hit_rate_at_k",
    "rprec": "r_precision",
}
# Before a cutoff, as in "recall@10", these stand for metrics of rankings.
_BEFORE_A_CUTOFF = {
    "ap": "average_precision_at_k",
    "p": "precision_at_k",
    "precision": "precision_at_k",
    "recall": "recall_at_k",
    "success": "hit_rate_at_k",
}
_ENDINGS = ("_score", "_loss")  # which may be left out


class Named(NamedTuple):
    """What a name stands for: a metric's own name, and the `k` that follows an `@`."""

    name: str
    cutoff: int | Literal["R"] | None = None


def resolve(given: str, known: Collection[str]) -> Named:
    """Read a name in any letter case, or raise `ValueError` with the nearest of the `known`."""
    if given in known:
        return Named(given)
    name, has_cutoff, cutoff = given.strip().lower().replace("-", "_").partition("@")
    short = SHORT_NAMES | _BEFORE_A_CUTOFF if has_cutoff else SHORT_NAMES
    candidates = (short.get(name, name), *(name + ending for ending in _ENDINGS))
    found = next((candidate for candidate in candidates if candidate in known), None)
    if found is None:
        raise ValueError(f"there is no metric named {given!r:.80}{_hint(name, known)}")
    return Named(found, _cutoff(name, found, cutoff) if has_cutoff else None)


def _cutoff(given: str, name: str, cutoff: str) -> int | Literal["R"]:
    if not (name.endswith("_at_k") or name == "reciprocal_rank"):
        raise ValueError(
            f"{given!r} takes no cutoff; those that do are ndcg, map, mrr, precision, recall and "
            "hit_rate"
        )
    if (name, cutoff) == ("average_precision_at_k", "r"):
        return "R"
    if not re.fullmatch("0*[1-9][0-9]{0,17}", cutoff):
        raise ValueError(f"a cutoff is a number of ranks, not {cutoff!r:.80}")
    return int(cutoff)


def _hint(name: str, known: Collection[str]) -> str:
    import difflib

    stem, _, ending = name.rpartition("_")
    if ending in ("macro", "micro", "weighted", "samples"):
        return f": an average is an option, so take {stem!r} with average={ending!r}"
    if ending.isdecimal():
        return f": a cutoff follows an @, as in '{stem.removesuffix('_cut')}@{ending}'"
    # Each spelling, with the metric that it stands for, so that no metric is offered twice.
    spellings = {short: own for short, own in SHORT_NAMES.items() if own in known}
    spellings |= {own.removesuffix(ending): own for own in known for ending in (*_ENDINGS, "")}
    nearest: dict[str, str] = {}
    for spelling in difflib.get_close_matches(name, spellings, n=6):
        nearest.setdefault(spellings[spelling], spelling)
    if not nearest:
        return f": choose from {', '.join(sorted(known))}"
    return f": did you mean {' or '.join(map(repr, list(nearest.values())[:3]))}?"
