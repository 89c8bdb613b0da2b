"""The tools that take any metric: several at once, groups, intervals, and `aggregate`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import xpmetrics as xm
from benchmarks.contestants import as_polars
from benchmarks.harness import (
    FLOAT32,
    NOT_MEASURED,
    Settings,
    Table,
    Timed,
    at_least,
    at_most,
    checked,
    correctness,
    duration,
    in_fresh_process,
    number,
    peak_bytes,
    ratio,
    timed,
    timed_once,
)
from benchmarks.reference import exact_values
from benchmarks.trials import Trials, draw_scores, make_trials


def run(settings: Settings) -> None:
    trials = make_trials(settings.scaled(10_000_000))
    several_metrics(trials)
    delong(trials)
    groups_against_a_loop(settings)
    many_groups(settings)
    bootstrap(settings)
    aggregate(settings)


def several_metrics(trials: Trials) -> None:
    metrics = {
        "AUC": xm.roc_auc_score,
        "AP": xm.average_precision_score,
        "EER": xm.equal_error_rate,
        "minDCF": partial(xm.min_dcf, p_target=0.05),
    }
    table = Table(
        f"Four metrics from one `evaluate`, {trials.scores.size:,} rows",
        *(*metrics, "Together", "Together over the slowest", "Value"),
    )
    alone = [timed(partial(metric, trials.labels, trials.scores)) for metric in metrics.values()]
    together = timed(partial(xm.evaluate, metrics, trials.labels, trials.scores))
    values = np.hstack([together.value[name] for name in metrics])
    table.row(
        *map(duration, [*alone, together]),
        at_most(min(ratio(together, found) for found in alone), 2),
        checked(values, np.hstack([found.value for found in alone])),
    )


def delong(trials: Trials) -> None:
    table = Table(
        f"DeLong's interval, {trials.scores.size:,} rows",
        *("`delong`", "One AUC", "`delong` over one AUC", "Value"),
    )
    interval = timed(partial(xm.delong, trials.labels, trials.scores))
    auc = timed(partial(xm.roc_auc_score, trials.labels, trials.scores))
    table.row(
        *(duration(interval), duration(auc), at_most(ratio(interval, auc), 4)),
        checked(interval.value.estimate, auc.value),
    )


def grouped_trials(groups: int, group_rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Labels, scores and group ids in random order, with both classes in every group."""
    rng = np.random.default_rng(0)
    ids, place = np.divmod(rng.permutation(groups * group_rows), group_rows)
    labels = (place % 2).astype(np.int8)
    return labels, draw_scores(rng, labels), ids


def groups_against_a_loop(settings: Settings) -> None:
    groups, group_rows = settings.scaled(1_000, least=10), 100
    table = Table(
        f"AUC of {groups:,} groups of {group_rows} rows",
        *("`by_group`", "scikit-learn loop", "Times the loop", "Value"),
        note="`by_group` gets shuffled rows, and the loop gets them already split.",
    )
    labels, scores, ids = grouped_trials(groups, group_rows)
    ours = timed(partial(xm.by_group, xm.roc_auc_score, labels, scores, groups=ids))
    loop = None
    if settings.has_peer("sklearn"):
        from sklearn.metrics import roc_auc_score

        members = np.argsort(ids).reshape(groups, group_rows)
        split = labels[members], scores[members]
        loop = timed(lambda: list(map(roc_auc_score, *split)))
    table.row(
        *(duration(ours), duration(loop), at_least(ratio(loop, ours), 100)),
        checked(ours.value.values, loop and loop.value),
    )


def many_groups(settings: Settings) -> None:
    most, group_rows = settings.scaled(1_000_000), 10
    table = Table(
        f"AUC of many groups of {group_rows} shuffled rows",
        *("Groups", "`by_group`", "ns a row", "Growth in time a row", "Value"),
        note="Linear time would be a growth of 1; the target allows for the sort and the cache. "
        "Values are checked on a few groups.",
    )
    first = None
    for groups in (most // 10, most):
        labels, scores, ids = grouped_trials(groups, group_rows)
        ours = timed(partial(xm.by_group, xm.roc_auc_score, labels, scores, groups=ids))
        sample = np.linspace(0, groups - 1, 5, dtype=int)
        expected = [exact_values(labels[ids == id_], scores[ids == id_])["AUC"] for id_ in sample]
        nanoseconds = ours.seconds / ids.size * 1e9
        table.row(
            *(f"{groups:,}", duration(ours), number(nanoseconds)),
            at_most(first and nanoseconds / first, 2),
            checked(ours.value.values[sample], expected),
        )
        first = first or nanoseconds


def bootstrap(settings: Settings) -> None:
    trials, resamples = make_trials(settings.scaled(100_000)), 1_000
    table = Table(
        f"{resamples:,} bootstrap AUCs of {trials.scores.size:,} rows",
        *("Resampling", "Time", "95% interval", "Times xpmetrics' time", "Value"),
        note="Each end must be within half a standard error of DeLong's. rapidstats resamples rows "
        "by default, and offers Poisson weights as a faster approximation.",
    )
    arrays = trials.labels, trials.scores
    expected = xm.delong(*arrays, method="normal")

    def agrees(low: float, high: float) -> bool:
        return max(abs(low - expected.low), abs(high - expected.high)) < expected.standard_error / 2

    call = partial(xm.bootstrap, xm.roc_auc_score, *arrays, n_resamples=resamples, rng=0)
    ours = timed(call)
    _, low, high, _ = ours.value
    value = correctness(agrees(low, high))
    table.row("xpmetrics", duration(ours), f"{low:.4f} to {high:.4f}", number(1), value)
    if settings.has_peer("rapidstats"):
        for sampling in ("multinomial", "poisson"):
            # Poisson sampling in rapidstats 0.4.2 can end in a segmentation fault.
            peer = in_fresh_process(rapidstats_bootstrap, trials, resamples, sampling)
            if peer is None:
                table.row(f"rapidstats, {sampling}", *[NOT_MEASURED] * 3, "crashed")
                continue
            low, _, high = peer.value
            table.row(
                *(f"rapidstats, {sampling}", duration(peer), f"{low:.4f} to {high:.4f}"),
                at_least(ratio(peer, ours), 3),
                "agrees" if agrees(low, high) else "differs",
            )
    print(f"\nxpmetrics takes {number(peak_bytes(call) / 1e6)} MB at its peak.")
    eer = timed(partial(xm.bootstrap, xm.equal_error_rate, *arrays, n_resamples=resamples, rng=0))
    print(f"For the EER it takes {duration(eer)}, {number(ratio(eer, ours))} times as long.")


def rapidstats_bootstrap(trials: Trials, resamples: int, sampling: str) -> Timed:
    from rapidstats import Bootstrap

    resampler = Bootstrap(resamples, sampling_method=sampling, seed=0)
    return timed_once(partial(resampler.roc_auc, *as_polars(trials)))


def aggregate(settings: Settings) -> None:
    windows = settings.scaled(10_000_000)
    utterances = windows // 50
    table = Table(
        f"`aggregate` of {windows:,} float32 windows into {utterances:,} utterances",
        *("Integer ids", "Method", "xpmetrics", "pandas `groupby`", "Times pandas", "Value"),
    )
    scores = make_trials(windows, probabilities=True).scores
    shuffled = np.random.default_rng(1).integers(0, utterances, windows)
    for order, ids in (("in runs", np.sort(shuffled)), ("shuffled", shuffled)):
        for method in ("mean", "max"):
            ours = timed(partial(xm.aggregate, scores, ids, method))
            peer = (
                timed(pandas_groupby(scores, ids, method)) if settings.has_peer("pandas") else None
            )
            table.row(
                *(order, method, duration(ours), duration(peer)),
                at_least(ratio(peer, ours), 1),
                checked(ours.value.values, peer and peer.value, FLOAT32),
            )


def pandas_groupby(scores: np.ndarray, ids: np.ndarray, method: str) -> Callable[[], Any]:
    import pandas as pd

    frame = pd.DataFrame({"id": ids, "score": scores})
    return lambda: frame.groupby("id")["score"].agg(method)
