"""The caller's arguments that say how to resample."""

from typing import Any, NamedTuple

import numpy as np

from xpmetrics._intake import limits
from xpmetrics._intake import options as checks
from xpmetrics._tools.intervals.rule import Resampling

RESAMPLES = 1000


class BootstrapSettings(NamedTuple):
    level: float
    rng: Any
    resamples: int = RESAMPLES
    method: str = "auto"
    stratify: bool | None = None
    num_groups: int | None = None

    def checked(self) -> "BootstrapSettings":
        resamples = checks.count("n_resamples", self.resamples, 2, limits.RESAMPLES)
        level = checks.number("confidence_level", self.level, 0, 1)
        if self.method not in ("auto", "percentile", "bca", "BCa"):
            raise ValueError(
                f"method must be 'auto', 'percentile' or 'bca', not {self.method!r}; a metric's "
                "own method goes in a functools.partial"
            )
        checks.one_of("stratify", self.stratify, None, True, False)
        self.generator()
        return self._replace(resamples=resamples, level=level)

    def generator(self) -> Any:
        try:
            return np.random.default_rng(self.rng)
        except (TypeError, ValueError) as error:
            message = f"rng must be a seed of 0 or more or a NumPy generator, not {self.rng!r}"
            raise (TypeError if isinstance(error, TypeError) else ValueError)(message) from None

    def resampling(self) -> Resampling:
        """The settings of the default method, with a seed drawn from `rng`."""
        return Resampling(self.resamples, 1 + int(self.generator().integers(1 << 62)), self.level)


def settings_for(confidence_level: float | None, rng: Any) -> BootstrapSettings | None:
    """The checked settings of a tool that gives intervals only if it is given a level."""
    return None if confidence_level is None else BootstrapSettings(confidence_level, rng).checked()
