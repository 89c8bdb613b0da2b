"""`xpmetrics embeddings`."""

import sys
from argparse import Namespace
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

import xpmetrics as xm
from xpmetrics._backend.namespaces import name_of
from xpmetrics._intake import limits
from xpmetrics.cli import backend
from xpmetrics.cli.catalogue import RequestedMetric, named_apart
from xpmetrics.cli.embeddings.listed import load_trials
from xpmetrics.cli.embeddings.sets import EmbeddingSet, load_set, match_dimensions
from xpmetrics.cli.flags import check_p_target
from xpmetrics.cli.messages import InputError, noting_warnings
from xpmetrics.cli.progress import progress
from xpmetrics.cli.report import Report
from xpmetrics.cli.showing import show
from xpmetrics.cli.trials.classes import Categories
from xpmetrics.cli.trials.model import Account

_RATES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
_RANKS = (1, 5, 10)
_PAIRS_TO_A_ROW = 100  # that take as long as one row of a score file


def run(arguments: Namespace) -> None:
    _check_flags(arguments)
    account = Account()
    with progress() as announce:
        announce("Reading")
        sets = [load_set(arguments.embeddings, arguments.labels, "vectors", arguments, account)]
        if arguments.gallery:
            sets += [
                load_set(arguments.gallery, arguments.gallery_labels, "gallery", arguments, account)
            ]
            match_dimensions(*sets)
        trials = load_trials(arguments, sets, account) if arguments.trials else None
    if not arguments.clustering:
        account.choices["score"] = arguments.similarity
    pairs = len(trials[0]) if trials else len(sets[0].vectors) * len(sets[-1].vectors)
    with (
        backend.namespace(arguments.backend, pairs / _PAIRS_TO_A_ROW) as xp,
        noting_warnings(account.notes),
    ):
        job = _Evaluation(xp, sets, arguments, account)
        try:
            if arguments.clustering:
                report = job.of_clusters()
            else:
                report = job.of_trials(*trials) if trials else job.of_all_pairs()
        except (ValueError, TypeError) as error:  # The library's word on bad input.
            raise InputError(f"{' and '.join(x.name for x in sets)}: {error}") from None
    show(report, "json" if arguments.json else "text")


def _check_flags(arguments: Namespace) -> None:
    for flag in ("gallery", "trials", "max-fpr", "top-k", "p-target"):
        if arguments.clustering and getattr(arguments, flag.replace("-", "_")) is not None:
            raise InputError(f"--{flag} does not apply with --clustering")
    if arguments.gallery_labels and not arguments.gallery:
        raise InputError("--gallery-labels does not apply without --gallery")
    if arguments.top_k and arguments.trials:
        raise InputError("--top-k does not apply with --trials, which hold no search")
    if (arguments.positive or arguments.trials_label) and not arguments.trials:
        raise InputError("--positive and --trials-label do not apply without --trials")
    if not all(0 <= rate <= 1 for rate in arguments.max_fpr or ()):
        raise InputError("--max-fpr must lie from 0 to 1, such as 1e-4")
    check_p_target(arguments)


class _Evaluation:
    def __init__(
        self, xp: ModuleType, sets: list[EmbeddingSet], arguments: Namespace, account: Account
    ) -> None:
        self.xp, self.sets, self.arguments, self.account = xp, sets, arguments, account
        self.vectors = [xp.asarray(each.vectors) for each in sets]
        self.options: dict[str, Any] = {"similarity": arguments.similarity}
        self.options["gallery"] = self.vectors[1] if len(sets) > 1 else None

    def _labels(self) -> list[NDArray[Any]]:
        """Of each set, as integers."""
        cells = []
        for each, flag in zip(self.sets, ("--labels", "--gallery-labels"), strict=False):
            if each.labels is None:
                raise InputError(f"{each.name}: found no labels in it; pass {flag} FILE or --label")
            cells.append(each.labels)
        source = self.account.choices["labels"]
        labels = Categories.of_names(pl.concat(cells), self.arguments.letter_case, source)
        return np.split(labels.codes, [len(cells[0])])[: len(cells)]

    def _of_pairs(self, negatives: int) -> list[RequestedMetric]:
        rates = self.arguments.max_fpr or [rate for rate in _RATES if rate * negatives >= 1]
        metrics = [RequestedMetric("equal_error_rate", {"method": "nearest"})]
        if self.arguments.p_target is not None:
            metrics += [RequestedMetric("min_dcf", {"p_target": self.arguments.p_target})]
        return metrics + [
            RequestedMetric(f"tpr_at_fpr@{rate:g}", {"max_fpr": rate})
            for rate in dict.fromkeys(rates)
        ]

    def of_trials(self, left: Any, right: Any, truth: Any) -> Report:
        if truth is None:
            labels = self._labels()
            truth = labels[0][left] == labels[-1][right]
        positives = int(np.count_nonzero(truth))
        metrics = self._of_pairs(len(truth) - positives)
        with progress() as announce:
            announce("Scoring")
            scores = xm.pair_scores(self.vectors[0], left, right, **self.options)
            found = xm.evaluate(_functions(metrics), truth, scores)
        return self._report(len(truth), positives, metrics, found)

    def of_all_pairs(self) -> Report:
        labels = self._labels()
        counts = [np.bincount(x, minlength=max(int(y.max()) for y in labels) + 1) for x in labels]
        pairs, positives = len(labels[0]) * len(labels[-1]), int(counts[0] @ counts[-1])
        if len(labels) == 1:
            pairs, positives = ((count - len(labels[0])) // 2 for count in (pairs, positives))
        if positives > limits.POSITIVE_PAIRS:
            raise InputError(
                f"{self.sets[0].name}: {positives:,} positive pairs is past the limit of"
                f" {limits.POSITIVE_PAIRS:,}; keep fewer rows of each label, or list some --trials"
            )
        options: dict[str, Any] = {**self.options, "progress": sys.stderr.isatty()}
        options["gallery_labels"] = labels[1] if len(labels) > 1 else None
        of_pairs, ranks = self._of_pairs(pairs - positives), self.arguments.top_k or _RANKS
        of_ranks = [RequestedMetric(f"hit_rate_at_k@{k}", {"k": k}) for k in dict.fromkeys(ranks)]
        found = xm.evaluate_pairs(_functions(of_pairs), labels[0], self.vectors[0], **options)
        found |= xm.evaluate_search(_functions(of_ranks), labels[0], self.vectors[0], **options)
        if unmated := int(counts[0][counts[-1] <= (len(labels) == 1)].sum()):
            self.account.notes.append(
                f"rows with no mate are left out of the hit rates: {unmated:,}"
            )
        return self._report(pairs, positives, of_pairs + of_ranks, found)

    def of_clusters(self) -> Report:
        (labels,), shows_progress = self._labels(), sys.stderr.isatty()
        metrics = [
            RequestedMetric("silhouette_score", {"metric": self.arguments.clustering}),
            RequestedMetric("calinski_harabasz_score", {}),
            RequestedMetric("davies_bouldin_score", {}),
        ]
        found = xm.evaluate(_functions(metrics), self.vectors[0], labels, progress=shows_progress)
        results = {name: {"value": float(value)} for name, value in found.items()}
        self.account.choices["clusters"] = f"{int(labels.max()) + 1:,}"
        return Report(len(labels), None, name_of(self.xp), self.account, metrics, results)

    def _report(
        self, pairs: int, positives: int, metrics: list[RequestedMetric], found: dict[str, Any]
    ) -> Report:
        results, named = {}, named_apart(metrics)
        for metric, shown in zip(metrics, named, strict=True):
            result = found[metric.name]
            parts = result._asdict() if isinstance(result, xm.OperatingPoint) else {"value": result}
            results[shown.name] = {name: float(part) for name, part in parts.items()}
        counts = positives, pairs - positives
        return Report(
            pairs, counts, name_of(self.xp), self.account, named, results, row_word="pairs"
        )


def _functions(metrics: list[RequestedMetric]) -> dict[str, Any]:
    return {metric.name: partial(metric.function, **metric.options) for metric in metrics}
