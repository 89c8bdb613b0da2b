"""`--calibrate`: fit a map to ratios on one file, and apply it to another's scores."""

import math
from types import ModuleType
from typing import Any, NamedTuple

from numpy.typing import NDArray

import xpmetrics as xm
from xpmetrics.cli.backend import on_host
from xpmetrics.cli.development import described, positive_share
from xpmetrics.cli.messages import InputError
from xpmetrics.cli.request import System
from xpmetrics.cli.trials import Trials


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


class Calibrator:
    """The map that is fitted to one system's development rows. Call it to apply it."""

    def __init__(self, xp: ModuleType, dev: Trials, prior: float) -> None:
        self.xp, self.dev = xp, dev
        scores = xp.asarray(dev.predictions[0])
        try:
            self.map = xm.fit_llr(dev.truth, scores, p_target=prior, sample_weight=dev.weight)
        except ValueError as error:
            raise InputError(f"--calibrate: {dev.systems[0]}: {error}") from None
        scale, offset = on_host(self.map.scale).tolist(), float(self.map.offset)
        self.fit = Calibration(scale, offset, prior, len(dev.truth), positive_share(dev))

    def __call__(self, scores: NDArray[Any]) -> NDArray[Any]:
        return on_host(self.map(self.xp.asarray(scores)))

    def describe(self) -> str:
        scale, offset, prior, *_ = self.fit
        if isinstance(scale, list):
            terms = [f"{x:.6g} * score {at + 1}" for at, x in enumerate(scale)]
        else:
            terms = [f"{scale:.6g} * score"]
        formula = " + ".join([*terms, f"{offset:.6g}"]).replace("+ -", "- ")
        return f"{formula}, fitted at p_target={prior:g} to {described(self.dev)}"

    def notes(self, system: System) -> list[str]:
        scale, notes = self.fit.scale, list(self.dev.account.notes)
        if isinstance(scale, float) and scale * system.sign < 0:
            notes.append(f"the scale is {scale:.6g}, so the fit turns the scores round")
        return notes
