"""Calling the library: pooled values, groups, intervals and comparisons."""

import math
import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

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
from xpmetrics.cli.request import Task
from xpmetrics.cli.trials import Trials


@dataclass(frozen=True)
class TrialArrays:
    """The trials on the chosen backend, with a high score meaning positive."""

    truth: Array
    predictions: list[Array]
    weight: Array | None
    attacks: Array | None
    spoof: Array | None
    queries: Array | None
    events: Array | None

    def keywords_for(self, names: Collection[str]) -> dict[str, Any]:
        spoof = {"is_spoof": self.spoof} if "min_adcf" in names else {}
        query = {} if self.queries is None else {"query": self.queries}
        event = {"event": self.events} if "concordance_index" in names else {}
        return {"sample_weight": self.weight, "attack": self.attacks, **spoof, **query, **event}

    def subset(self, mask: Array) -> "TrialArrays":
        def take(array: Array | None) -> Array | None:
            return None if array is None else array[mask]

        return TrialArrays(
            self.truth[mask],
            [prediction[mask] for prediction in self.predictions],
            *map(take, (self.weight, self.attacks, self.spoof, self.queries, self.events)),
        )


class Calculator:
    def __init__(
        self,
        xp: ModuleType,
        trials: Trials,
        metrics: list[RequestedMetric],
        task: Task,
        *,
        lower_is_positive: bool,
        prior_odds: float | None,
        verifier: list[NDArray[Any]] | None,
        uncertainty: Uncertainty | None,
        announce: Callable[[str], None],
    ) -> None:
        self.xp, self.trials, self.metrics, self.task = xp, trials, metrics, task
        self.sign = -1 if lower_is_positive else 1
        self.prior_odds = prior_odds  # their logarithm, if the scores are fitted ratios
        self.uncertainty, self.announce = uncertainty, announce
        self.asv = xm.asv_error_rates(*map(xp.asarray, verifier)) if verifier else None
        if any(metric.name == "min_adcf" for metric in metrics):
            if trials.spoof is None:
                raise InputError(
                    "min_adcf needs rows labelled spoof; name their label with --spoof"
                )
            if trials.weight is not None:
                raise InputError("min_adcf takes no --weight")
        attacks = trials.attacks.codes if trials.attacks else None
        others = trials.weight, attacks, trials.spoof, trials.queries, trials.events
        self.rows = TrialArrays(
            xp.asarray(trials.truth),
            [xp.asarray(_negated(p) if lower_is_positive else p) for p in trials.predictions],
            *(x if x is None else xp.asarray(x) for x in others),
        )

    def pooled(self) -> Results:
        self.announce("Computing")
        values = [self._values(self.rows, system) for system in range(len(self.rows.predictions))]
        return self._complete(values, lambda: self.rows, "")

    def grouped(self) -> tuple[dict[str, Results], dict[str, int]]:
        """Each group's results, and its number of rows."""
        assert self.trials.groups is not None
        self.announce("Computing each group")
        names, codes, shared = (
            self.trials.groups.names,
            self.trials.groups.codes,
            self.trials.shared,
        )
        sizes = np.bincount(codes if shared is None else codes[~shared], minlength=len(names))
        groups = self.xp.asarray(codes.astype(np.int32))
        everywhere = None if shared is None else self.xp.asarray(shared)
        by_system = [
            self._values_by_group(system, groups, everywhere)
            for system in range(len(self.rows.predictions))
        ]

        def rows_of(code: int) -> TrialArrays:
            members = groups == code
            return self.rows.subset(members if everywhere is None else members | everywhere)

        results, counts = {}, {}
        for code in np.flatnonzero(sizes).tolist():
            values = [system[code] for system in by_system]
            results[names[code]] = self._complete(values, partial(rows_of, code), names[code])
            counts[names[code]] = int(sizes[code]) + (0 if shared is None else int(shared.sum()))
        return results, counts

    def full_aucs(self, pooled: Results) -> list[float]:
        """Each system's AUC, from the results where it is among them."""
        rows = self.rows
        if RequestedMetric("roc_auc_score", {}) in self.metrics:
            auc = pooled["roc_auc_score"]
            return [auc["a"], auc["b"]] if "a" in auc else [auc["value"]]
        return [
            float(xm.roc_auc_score(rows.truth, scores, sample_weight=rows.weight))
            for scores in rows.predictions
        ]

    def predicted_labels(self, prediction: NativeArray, threshold: float | None) -> NativeArray:
        if prediction.ndim == 2:
            return self.xp.argmax(prediction, axis=1)
        if threshold is None:
            return prediction
        # A Python float would be rounded to float32 scores' precision.
        cut = self.xp.asarray([self.sign * threshold], dtype=self.xp.float64)
        return (prediction >= cut).astype(self.xp.int8)

    def _input(self, metric: RequestedMetric, prediction: Array) -> Array:
        if metric.prediction == "label":
            labels: Array = self.predicted_labels(prediction, metric.options.get("threshold"))
            return labels
        if metric.prediction == "probability" and (odds := self.prior_odds) is not None:
            run = backend_for(prediction).runner.run
            probability: Array = run(lambda ops, llr: sigmoid(ops, llr + odds), prediction)
            return probability
        if metric.prediction == "probability" and self.sign < 0:
            return 1 + prediction  # Already negated.
        return prediction

    def _function(self, metric: RequestedMetric) -> Callable[..., Any]:
        options = dict(metric.options)
        if metric.prediction == "label":
            options.pop("threshold", None)
        elif "threshold" in options:
            options["threshold"] *= self.sign
        if metric.name == "min_tdcf":
            options["asv"] = self.asv
        return partial(metric.function, **options)

    def _batches(self, prediction: Array) -> list[tuple[dict[str, Callable[..., Any]], Array]]:
        """Metrics that take the same input go together, and so share one sort."""
        batches: dict[str, list[RequestedMetric]] = {}
        for metric in self.metrics:
            kind = "score" if metric.prediction == "llr" else metric.prediction
            batches.setdefault(kind, []).append(metric)
        return [
            ({m.name: self._function(m) for m in batch}, self._input(batch[0], prediction))
            for batch in batches.values()
        ]

    def _values(self, rows: TrialArrays, system: int) -> Results:
        found: dict[str, Any] = {}
        for functions, prediction in self._batches(rows.predictions[system]):
            found |= xm.evaluate(functions, rows.truth, prediction, **rows.keywords_for(functions))
        return {name: self._result(value) for name, value in found.items()}

    def _values_by_group(
        self, system: int, groups: NativeArray, shared: Array | None
    ) -> dict[int, Results]:
        found: dict[int, Results] = {code: {} for code in range(int(groups.max()) + 1)}
        rows = self.rows
        for functions, prediction in self._batches(rows.predictions[system]):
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
                    found[code][name] = self._result(
                        type(values)(*picked) if is_tuple else picked[0]
                    )
        return found

    def _result(self, value: Any) -> Result:
        if not isinstance(value, tuple):
            return {"value": float(value)}
        fields = getattr(value, "_fields", ("positive", "negative"))
        parts = dict(zip(fields, map(float, value), strict=True))
        if "value" not in parts:
            return {"value": parts}
        return parts | {"threshold": self.sign * parts["threshold"] + 0.0}

    def _complete(
        self, values: list[Results], get_rows: Callable[[], TrialArrays], group: str
    ) -> Results:
        """Add what the shared pass does not give: intervals and differences."""
        rows = get_rows() if self.uncertainty else self.rows
        results = {}
        for metric in self.metrics:
            each = [found[metric.name] for found in values]
            result = each[0] if len(each) == 1 else _difference(*(one["value"] for one in each))
            if self.uncertainty and isinstance(result["value"], float):
                self.announce(f"Interval for {metric.name}" + f" in {group}" * bool(group))
                try:
                    result |= self._interval(metric, rows, self.uncertainty, result["value"])
                except NoInterval as refusal:  # it becomes a note, and the other metrics stand
                    warnings.warn(str(refusal), stacklevel=1)
            results[metric.name] = result
        return results

    def _interval(
        self, metric: RequestedMetric, rows: TrialArrays, how: Uncertainty, value: float
    ) -> Result:
        inputs = [self._input(metric, prediction) for prediction in rows.predictions]
        paired = len(inputs) == 2
        fields = ("low", "high", "pvalue") if paired else ("low", "high")
        if math.isnan(value):
            return dict.fromkeys(fields, math.nan)
        found: Any
        if metric.name == "roc_auc_score" and not metric.options and rows.weight is None:
            delong: Callable[..., Any] = xm.delong_test if paired else xm.delong
            method = "DeLong"
            found = delong(rows.truth, *inputs, confidence_level=how.confidence)
        else:
            resample: Callable[..., Any] = xm.compare if paired else xm.bootstrap
            method = "bootstrap"
            found = resample(
                self._function(metric),
                rows.truth,
                *inputs,
                **rows.keywords_for([metric.name]),
                n_resamples=how.resamples,
                confidence_level=how.confidence,
                rng=how.seed,
            )
        return {name: float(getattr(found, name)) for name in fields} | {"interval": method}


def _difference(a: Any, b: Any) -> Result:
    value = {name: a[name] - b[name] for name in a} if isinstance(a, dict) else a - b
    return {"value": value, "difference": value, "a": a, "b": b}


def _negated(scores: NDArray[Any]) -> NDArray[Any]:
    return -scores.astype(np.float64 if scores.dtype.kind == "u" else scores.dtype, copy=False)
