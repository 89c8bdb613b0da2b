"""Calling the library: pooled values, groups, intervals and comparisons."""

import math
import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import xpmetrics as xm
from xpmetrics._backend import Array, NativeArray, backend_for
from xpmetrics._intake.logits import sigmoid
from xpmetrics._tools.intervals.rule import NoInterval
from xpmetrics.cli.backend import on_host
from xpmetrics.cli.catalogue import RequestedMetric
from xpmetrics.cli.messages import InputError
from xpmetrics.cli.options import Uncertainty
from xpmetrics.cli.report import Result, Results
from xpmetrics.cli.trials import Trials, Verifier

_BETWEEN_DECISIONS = 0.5  # the threshold for scores that have already become 0 and 1


class Scale(NamedTuple):
    """How to read one system's scores."""

    sign: int  # -1 if a low score means positive
    threshold: float | None  # as the scores are stored
    prior_odds: float | None  # their logarithm, if the scores are fitted ratios


@dataclass(frozen=True)
class TrialArrays:
    """The trials on the chosen backend, with a high score meaning positive."""

    predictions: list[Array]
    truth: Array
    weight: Array | None
    attacks: Array | None
    clusters: Array | None
    spoof: Array | None
    queries: Array | None
    events: Array | None

    @classmethod
    def of(cls, xp: ModuleType, trials: Trials, scales: list[Scale]) -> "TrialArrays":
        pairs = zip(trials.predictions, scales, strict=True)
        attacks, clusters = (
            None if x is None else x.codes for x in (trials.attacks, trials.clusters)
        )
        others = trials.weight, attacks, clusters, trials.spoof, trials.queries, trials.events
        return cls(
            [xp.asarray(signed(scores, scale.sign)) for scores, scale in pairs],
            xp.asarray(trials.truth),
            *(x if x is None else xp.asarray(x) for x in others),
        )

    def keywords_for(self, names: Collection[str]) -> dict[str, Any]:
        spoof = {"is_spoof": self.spoof} if "min_adcf" in names else {}
        query = {} if self.queries is None else {"query": self.queries}
        event = {"event": self.events} if "concordance_index" in names else {}
        attack = {"attack": self.attacks} if "apcer_bpcer" in names else {}
        return {"sample_weight": self.weight, **attack, **spoof, **query, **event}

    def subset(self, mask: Array) -> "TrialArrays":
        others = (getattr(self, each.name) for each in fields(self)[1:])
        taken: list[Any] = [x if x is None else x[mask] for x in others]
        return TrialArrays([prediction[mask] for prediction in self.predictions], *taken)


class Part(NamedTuple):
    """All the rows, or one group of them."""

    group: str | None
    size: int
    values: list[Results]  # of each system
    rows: Callable[[], TrialArrays]  # a group's are picked out only if they are needed


class Calculator:
    def __init__(
        self,
        xp: ModuleType,
        trials: Trials,
        metrics: list[RequestedMetric],
        scales: list[Scale],
        verifier: Verifier | None,
        uncertainty: Uncertainty,
        announce: Callable[[str], None],
    ) -> None:
        self.xp, self.trials, self.metrics, self.scales = xp, trials, metrics, scales
        self.verifier, self.uncertainty, self.announce = verifier, uncertainty, announce
        self.methods: set[str] = set()  # of the intervals so far
        if any(metric.name == "min_adcf" for metric in metrics):
            if trials.spoof is None:
                raise InputError(
                    "min_adcf needs rows labelled spoof; name their label with --spoof"
                )
            if trials.weight is not None:
                raise InputError("min_adcf takes no --weight")
        self.rows = TrialArrays.of(xp, trials, scales)
        self._systems = range(len(scales))

    # Values

    def pooled(self) -> Part:
        self.announce("Computing")
        values = [self._values(self.metrics, self.rows, system) for system in self._systems]
        return Part(None, len(self.trials.truth), values, lambda: self.rows)

    def groups(self) -> list[Part]:
        if self.trials.groups is None:
            return []
        self.announce("Computing each group")
        names, codes = self.trials.groups.names, self.trials.groups.codes
        shared = self.trials.shared
        sizes = np.bincount(codes if shared is None else codes[~shared], minlength=len(names))
        groups = self.xp.asarray(codes.astype(np.int32))
        everywhere = None if shared is None else self.xp.asarray(shared)
        # With a verifier for each attack, the t-DCF has other options in each group.
        has_own_rates = self.verifier is not None and self.verifier.attacks is not None
        apart = [x for x in self.metrics if has_own_rates and x.name == "min_tdcf"]
        together = [x for x in self.metrics if x not in apart]
        by_system = [self._by_group(together, x, groups, everywhere) for x in self._systems]

        def rows_of(code: int) -> TrialArrays:
            members = groups == code
            return self.rows.subset(members if everywhere is None else members | everywhere)

        parts, shared_count = [], 0 if shared is None else int(shared.sum())
        for code in np.flatnonzero(sizes).tolist():
            values = [found[code] for found in by_system]
            for system in self._systems if apart else ():
                values[system] |= self._values(apart, rows_of(code), system, names[code])
            size = int(sizes[code]) + shared_count
            parts.append(Part(names[code], size, values, partial(rows_of, code)))
        return parts

    def full_aucs(self, pooled: Part) -> list[float]:
        """Each system's AUC, from the results where it is among them."""
        rows = self.rows
        if RequestedMetric("roc_auc_score", {}) in self.metrics:
            return [values["roc_auc_score"]["value"] for values in pooled.values]
        return [
            float(xm.roc_auc_score(rows.truth, scores, sample_weight=rows.weight))
            for scores in rows.predictions
        ]

    def predicted_labels(
        self, prediction: NativeArray, sign: int, cut: float | None
    ) -> NativeArray:
        """`cut` is a threshold on the scale of the file, or None for labels or classes' scores."""
        if prediction.ndim == 2:
            return self.xp.argmax(prediction, axis=1)
        if cut is None:
            return prediction
        return xm.predict_labels(prediction, threshold=sign * cut, inclusive=True)

    def _input(self, metric: RequestedMetric, rows: TrialArrays, system: int) -> Array:
        prediction, (sign, threshold, prior_odds) = rows.predictions[system], self.scales[system]
        if metric.takes_decisions:
            labels: Array = self.predicted_labels(prediction, sign, threshold)
            return labels
        if metric.prediction == "probability" and prior_odds is not None:
            run = backend_for(prediction).runner.run
            probability: Array = run(lambda ops, llr: sigmoid(ops, llr + prior_odds), [prediction])
            return probability
        if metric.prediction == "probability" and sign < 0:
            return 1 + prediction  # Already negated.
        return prediction

    def _function(self, metric: RequestedMetric, group: str | None) -> Callable[..., Any]:
        options = dict(metric.options)
        # Each system has its own threshold, which `_input` applies.
        if options.pop("threshold", None) is not None and metric.prediction != "label":
            options["threshold"] = _BETWEEN_DECISIONS
        if metric.name == "min_tdcf" and self.verifier is not None:
            options["asv"] = self.verifier.rates(group)
        return partial(metric.function, **options)

    def _batches(
        self, metrics: list[RequestedMetric], rows: TrialArrays, system: int, group: str | None
    ) -> list[tuple[dict[str, Callable[..., Any]], Array]]:
        """Metrics that take the same input go together, and so share one sort."""
        batches: dict[tuple[str, bool], list[RequestedMetric]] = {}
        for metric in metrics:
            kind = "score" if metric.prediction == "llr" else metric.prediction
            batches.setdefault((kind, metric.takes_decisions), []).append(metric)
        return [
            ({x.name: self._function(x, group) for x in batch}, self._input(batch[0], rows, system))
            for batch in batches.values()
        ]

    def _values(
        self,
        metrics: list[RequestedMetric],
        rows: TrialArrays,
        system: int,
        group: str | None = None,
    ) -> Results:
        found: dict[str, Any] = {}
        for functions, prediction in self._batches(metrics, rows, system, group):
            found |= xm.evaluate(functions, rows.truth, prediction, **rows.keywords_for(functions))
        return {name: self._result(value, system) for name, value in found.items()}

    def _by_group(
        self, metrics: list[RequestedMetric], system: int, groups: NativeArray, shared: Array | None
    ) -> dict[int, Results]:
        found: dict[int, Results] = {code: {} for code in range(int(groups.max()) + 1)}
        rows = self.rows
        for functions, prediction in self._batches(metrics, rows, system, None):
            grouped = xm.by_group(
                functions,
                rows.truth,
                prediction,
                groups=groups,
                shared=shared,
                **rows.keywords_for(functions),
            )
            for name, values in grouped.values.items():
                is_tuple = isinstance(values, tuple)
                parts = [on_host(part) for part in (values if is_tuple else [values])]
                for place, code in enumerate(on_host(grouped.ids).tolist()):
                    picked = [part[place] for part in parts]
                    value = type(values)(*picked) if is_tuple else picked[0]
                    found[code][name] = self._result(value, system)
        return found

    def _result(self, value: Any, system: int) -> Result:
        result = {"value": _numbers(value)}
        if isinstance(value, xm.OperatingPoint):
            result["threshold"] = self.scales[system].sign * float(value.threshold) + 0.0
        return result

    # Intervals and differences

    def of_system(
        self, metric: RequestedMetric, part: Part, system: int, has_interval: bool
    ) -> Result:
        result = part.values[system][metric.name]
        return result | self._interval(metric, part, result, system) if has_interval else result

    def of_pair(self, metric: RequestedMetric, part: Part, first: int, second: int) -> Result:
        """The first system's value less the second's, with its interval and p-value."""
        a, b = (part.values[system][metric.name]["value"] for system in (first, second))
        value = {name: a[name] - b[name] for name in a} if isinstance(a, dict) else a - b
        result = {"value": value, "difference": value, "a": a, "b": b}
        return result | self._interval(metric, part, result, first, second)

    def _interval(
        self, metric: RequestedMetric, part: Part, result: Result, *systems: int
    ) -> Result:
        wanted, value = ("low", "high", "pvalue")[: 1 + len(systems)], result["value"]
        if all(map(math.isnan, value.values() if isinstance(value, dict) else [value])):
            return dict.fromkeys(wanted, value)
        self.announce(f"Interval for {metric.name}" + f" in {part.group}" * bool(part.group))
        rows, how, is_paired = part.rows(), self.uncertainty, len(systems) == 2
        inputs = [self._input(metric, rows, system) for system in systems]
        is_plain = not metric.options and rows.weight is None and rows.clusters is None
        if how.prefers_delong and metric.name == "roc_auc_score" and is_plain:
            delong: Callable[..., Any] = xm.delong_test if is_paired else xm.delong
            method, found = "DeLong", delong(rows.truth, *inputs, confidence_level=how.confidence)
        else:
            resample: Callable[..., Any] = xm.compare if is_paired else xm.bootstrap
            try:
                method, found = (
                    "bootstrap",
                    resample(
                        self._function(metric, part.group),
                        rows.truth,
                        *inputs,
                        **rows.keywords_for([metric.name]),
                        clusters=rows.clusters,
                        n_resamples=how.resamples,
                        confidence_level=how.confidence,
                        rng=how.seed,
                    ),
                )
            except NoInterval as refusal:  # It becomes a note, and the other metrics stand.
                warnings.warn(str(refusal), stacklevel=1)
                return {}
        self.methods.add(method)
        return {name: _numbers(getattr(found, name)) for name in wanted} | {"interval": method}


def _numbers(value: Any) -> Any:
    """A float, or a dict of them for a result of two parts."""
    if not isinstance(value, tuple) or isinstance(value, xm.OperatingPoint):
        return float(value)
    names = getattr(value, "_fields", ("positive", "negative"))
    return dict(zip(names, map(float, value), strict=True))


def signed(scores: NDArray[Any], sign: int) -> NDArray[Any]:
    if sign > 0:
        return scores
    return -scores.astype(np.float64 if scores.dtype.kind == "u" else scores.dtype, copy=False)
