"""`--calibrate`: fit a map to ratios on one file, and apply it to another's scores."""

import math
from argparse import Namespace
from dataclasses import replace
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

import xpmetrics as xm
from xpmetrics.cli.backend import on_host
from xpmetrics.cli.flags import format_of
from xpmetrics.cli.messages import InputError
from xpmetrics.cli.request import Request
from xpmetrics.cli.trials import Trials, load_trials, open_files


class Calibration(NamedTuple):
    """The report's account of the fit. `scale` is a list where several columns are fused."""

    scale: float | list[float]
    offset: float
    p_target: float
    rows: int
    positive_share: float

    @property
    def prior_odds(self) -> float:
        """The logarithm of those of the development rows, at which ratios become probabilities."""
        return math.log(self.positive_share) - math.log1p(-self.positive_share)


def load_development(request: Request, arguments: Namespace) -> Trials:
    """It is read with the flags of the scores, but those of a key hold only for a key."""
    key = arguments.calibrate_key
    own = replace(request, files=[arguments.calibrate], positives=None, negatives=None, key=key)
    own = replace(own, by=None, attack=None, event=None, spoof=None)
    own = replace(own, score_format=format_of(arguments, "calibrate-", like=""))
    own = replace(own, key_format=format_of(arguments, "calibrate-key-", like="key-"))
    if request.key and not key:
        own = replace(own, key_id=None, label=None, same=None, weight=None, filters=[])
    own = replace(own, filters=arguments.calibrate_filter or own.filters)
    try:
        return load_trials(own, open_files(own))
    except InputError as error:
        raise InputError(f"--calibrate: {error}") from None


def calibrate(xp: ModuleType, trials: Trials, dev: Trials, arguments: Namespace) -> Calibration:
    """Replace the scores of `trials` by ratios, and add the fit to their account."""
    account, name, prior = trials.account, dev.systems[0], arguments.p_target or 0.5
    weight = np.ones(len(dev.truth)) if dev.weight is None else dev.weight
    share = float(weight @ dev.truth / (weight.sum() or 1))
    if not 0 < share < 1:
        raise InputError(f"--calibrate: {name} must have both positive and negative rows")
    scores: list[Any] = [xp.asarray(each.predictions[0]) for each in (dev, trials)]
    try:
        fitted = xm.fit_llr(dev.truth, scores[0], p_target=prior, sample_weight=dev.weight)
    except ValueError as error:
        raise InputError(f"--calibrate: {name}: {error}") from None
    trials.predictions = [on_host(fitted(scores[1]))]
    scale, offset = on_host(fitted.scale), float(fitted.offset)
    terms = [f"{x:.6g} * score" + f" {at + 1}" * scale.ndim for at, x in enumerate(scale.flat)]
    formula = " + ".join([*terms, f"{offset:.6g}"]).replace("+ -", "- ")
    account.choices["llr"] = (
        f"{formula}, fitted at p_target={prior:g} to {len(dev.truth):,} rows:"
        f" {dev.account.choices['scores']}, with the labels in {dev.account.choices['labels']}"
    )
    account.notes += dev.account.notes
    if not scale.ndim and scale != 0 and (scale < 0) != arguments.lower_is_positive:
        account.notes.append(f"the scale is {scale:.6g}, so the fit turns the scores round")
    return Calibration(scale.tolist(), offset, prior, len(dev.truth), share)
