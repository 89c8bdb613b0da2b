"""Operating points, concordance, the CRPS and the clustering scores, beside their fastest peers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import xpmetrics as xm
from benchmarks.harness import (
    EXACT,
    FLOAT32,
    NOT_MEASURED,
    Settings,
    Table,
    at_most,
    checked,
    duration,
    number,
    peak_bytes,
    ratio,
    timed,
)
from benchmarks.trials import make_trials

Call = Callable[[], Any]
OF_LABELLINGS = (
    "rand_score adjusted_rand_score fowlkes_mallows_score pair_confusion_matrix mutual_info_score "
    "normalized_mutual_info_score homogeneity_score completeness_score v_measure_score "
    "homogeneity_completeness_v_measure adjusted_mutual_info_score"
)


class Comparisons:
    """A table of our time over a peer's. A peer that is not installed leaves its cells empty."""

    def __init__(self, settings: Settings, title: str) -> None:
        self.settings = settings
        self.table = Table(title, "Case", "Peer", "xpmetrics", "The peer", "Over the peer", "Value")

    def add(
        self,
        case: str,
        ours: Call,
        peer: str,
        prepare: Callable[[], Call],
        target: float | None = None,
        tolerance: float = EXACT,
    ) -> None:
        """`peer` is the module that `prepare` imports."""
        own = timed(ours)
        if not self.settings.has_peer(peer):
            self.table.row(case, peer, duration(own), NOT_MEASURED, NOT_MEASURED, "unchecked")
            return
        other = timed(prepare())
        self.table.row(
            *(case, peer, duration(own), duration(other), at_most(ratio(own, other), target)),
            checked(own.value, other.value, tolerance),
        )


def run(settings: Settings) -> None:
    operating_points(settings)
    concordance(settings)
    ensembles(settings)
    clusterings(settings)


def in_scikit_learn(name: str, *arguments: Any, **options: Any) -> Callable[[], Call]:
    def prepare() -> Call:
        from sklearn import metrics

        return partial(getattr(metrics, name), *arguments, **options)

    return prepare


def operating_points(settings: Settings) -> None:
    size = settings.scaled(10_000_000)
    table = Table(
        f"Operating points of {size:,} float32 rows",
        *(
            "Metric",
            "Positives",
            "xpmetrics",
            "Over np.sort",
            "Times scikit-learn's curve",
            "Value",
        ),
    )
    for share in (0.5, 0.05):
        labels, scores = make_trials(size, positive_share=share)[:2]
        expected, curve = dict[str, Any](), None
        if settings.has_peer("sklearn"):
            curve = timed(in_scikit_learn("confusion_matrix_at_thresholds", labels, scores)())
            expected = points_of(*(x.astype(float) for x in curve.value[:4]))
        for name, metric in {
            "Best F1": xm.best_threshold,
            "Best balanced accuracy": partial(xm.best_threshold, criterion="balanced_accuracy"),
            "Best MCC": partial(xm.best_threshold, criterion="mcc"),
            "Recall at a precision of 0.9": partial(xm.recall_at_precision, min_precision=0.9),
            "FPR at a TPR of 0.95": partial(xm.fpr_at_tpr, min_tpr=0.95),
        }.items():
            own, sort = timed(partial(metric, labels, scores)), timed(partial(np.sort, scores))
            table.row(
                *(name, f"{share:.0%}", duration(own), at_most(ratio(own, sort), 3)),
                *(number(ratio(curve, own)), checked(own.value.value, expected.get(name))),
            )
    predicted = (scores > 0).astype(labels.dtype)
    rates = Comparisons(settings, f"Ratios of the negatives, of {size:,} rows")
    for ours, theirs in (
        (xm.specificity_score, "recall"),
        (xm.negative_predictive_value, "precision"),
    ):
        peer = in_scikit_learn(f"{theirs}_score", labels, predicted, pos_label=0)
        rates.add(f"`{ours.__name__}`", partial(ours, labels, predicted), "sklearn", peer)


def points_of(tn: Any, fp: Any, fn: Any, tp: Any) -> dict[str, float]:
    recall, fpr = tp / (tp + fn), fp / (fp + tn)
    with np.errstate(all="ignore"):
        mcc = (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
    return {
        "Best F1": np.max(2 * tp / (2 * tp + fp + fn)),
        "Best balanced accuracy": np.max(recall + 1 - fpr) / 2,
        "Best MCC": np.nanmax(mcc),
        "Recall at a precision of 0.9": np.max(recall[tp / (tp + fp) >= 0.9], initial=0),
        "FPR at a TPR of 0.95": np.min(fpr[recall >= 0.95]),
    }


def concordance(settings: Settings) -> None:
    rng, table = np.random.default_rng(0), Comparisons(settings, "Concordance")
    size = settings.scaled(1_000_000)
    truth = rng.normal(size=size)
    pred = truth + rng.normal(size=size)

    def with_scipy(x: Any, y: Any) -> Call:
        from scipy.stats import kendalltau

        return lambda: kendalltau(x, y).statistic

    for kind, (x, y) in {
        "distinct": (truth, pred),
        "with one decimal": (truth.round(1), pred.round(1)),
        "with two decimals": (truth.round(2), pred.round(2)),
        "with three decimals": (truth.round(3), pred.round(3)),
        "with four decimals": (truth.round(4), pred.round(4)),
    }.items():
        case = f"Kendall's tau of {size:,} rows, {kind}"
        table.add(case, partial(xm.kendall_tau, x, y), "scipy", partial(with_scipy, x, y), 0.5)

    time, risk, event = np.exp(truth).round(2), -pred, rng.random(size) < 0.7

    def with_lifelines(rows: slice) -> Call:
        from lifelines.utils import concordance_index

        return partial(concordance_index, time[rows], -risk[rows], event[rows])

    def with_sksurv(rows: slice) -> Call:
        from sksurv.metrics import concordance_index_censored

        return lambda: concordance_index_censored(event[rows], time[rows], risk[rows], tied_tol=0)[
            0
        ]

    # scikit-survival takes a time of rows squared.
    for peer, prepare, count in (
        ("lifelines", with_lifelines, size),
        ("sksurv", with_sksurv, size // 50),
    ):
        rows = slice(count)
        ours = partial(xm.concordance_index, time[rows], risk[rows], event=event[rows])
        table.add(f"Harrell's C of {count:,} rows", ours, peer, partial(prepare, rows))


def ensembles(settings: Settings) -> None:
    rng, table = np.random.default_rng(0), Comparisons(settings, "The CRPS")
    size = settings.scaled(100_000)
    truth, members = rng.normal(size=size), rng.normal(size=(size, 50))

    def warmed(call: Call) -> Call:
        call()  # Numba compiles
        return call

    def with_scoringrules() -> Call:
        import scoringrules

        return warmed(lambda: scoringrules.crps_ensemble(truth, members, estimator="qd").mean())

    def with_properscoring() -> Call:
        import properscoring

        return warmed(lambda: properscoring.crps_ensemble(truth, members).mean())

    for peer, prepare in (
        ("scoringrules", with_scoringrules),
        ("properscoring", with_properscoring),
    ):
        table.add(f"{size:,} x 50 members", partial(xm.crps, truth, members), peer, prepare, 1)


def blobs(size: int, width: int, clusters: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    labels = rng.integers(clusters, size=size)
    centres = rng.standard_normal((clusters, width), np.float32)
    return centres[labels] + rng.standard_normal((size, width), np.float32), labels


def clusterings(settings: Settings) -> None:
    rng, table = np.random.default_rng(0), Comparisons(settings, "Clustering")
    size = settings.scaled(200_000)
    truth = rng.integers(700, size=size)
    pred = np.where(rng.random(size) < 0.5, truth, rng.integers(700, size=size))
    for name in OF_LABELLINGS.split():
        table.add(
            f"`{name}` of {size:,} rows in 700 clusters",
            *(
                partial(getattr(xm, name), truth, pred),
                "sklearn",
                in_scikit_learn(name, truth, pred),
            ),
            target=0.1 if name == "adjusted_mutual_info_score" else None,
            tolerance=1e-9,
        )
    size = settings.scaled(15_000, 500)
    points, labels = blobs(size, 64, 20)
    for name, options, target in (
        ("silhouette_score", {}, 0.25),
        ("silhouette_score", {"metric": "cosine"}, None),
        ("calinski_harabasz_score", {}, None),
        ("davies_bouldin_score", {}, None),
    ):
        table.add(
            f"`{name}` of {size:,} x 64 in float32" + ", cosine" * bool(options),
            partial(getattr(xm, name), points, labels, **options),
            *("sklearn", in_scikit_learn(name, points, labels, **options), target),
            tolerance=10 * FLOAT32,  # the peer adds up in float32
        )

    size = settings.scaled(1_000_000)
    points, labels = blobs(size, 50, 30)
    large = Table(f"Silhouettes of {size:,} x 50 in 30 clusters", "Distance", "Time", "Peak MB")
    for metric in ("cosine", "sqeuclidean"):
        call = partial(xm.silhouette_score, points, labels, metric=metric)
        large.row(metric, duration(timed(call)), number(peak_bytes(call) / 1e6))
