"""Axes, legends and the probit scale."""

from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, FuncFormatter, NullLocator
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

RATE_LIMITS = (-0.02, 1.02)
_NORMAL = NormalDist()
_SMALLEST_RATE = 1e-12  # Rates of 0 and 1 lie at infinity; this puts them far off the axes.
_LOW_TICKS = (*(10.0**-power for power in range(10, 1, -1)), 0.05, 0.2)
_PROBIT_TICKS = (*_LOW_TICKS, 0.5, 0.8, 0.95, 0.99, 0.999)


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def captioned(label: str | None, caption: str) -> str:
    return f"{label} ({caption})" if label else caption


def finish(ax: Axes, xlabel: str, ylabel: str, legend_at: Any) -> Axes:
    ax.set(xlabel=xlabel, ylabel=ylabel, axisbelow=True)
    ax.grid(visible=True, alpha=0.3)
    ax.legend(loc=legend_at, fontsize="small")
    return ax


def _probit(rates: ArrayLike) -> Floats:
    inside = np.clip(np.asarray(rates, dtype=np.float64), _SMALLEST_RATE, 1 - _SMALLEST_RATE)
    deviates = [rate if np.isnan(rate) else _NORMAL.inv_cdf(rate) for rate in inside.flat]
    return np.reshape(deviates, inside.shape)


def _rate(deviates: ArrayLike) -> Floats:
    values = np.asarray(deviates, dtype=np.float64)
    return np.reshape([_NORMAL.cdf(value) for value in values.flat], values.shape)


def use_probit_scale(ax: Axes, low: float, high: float) -> None:
    """Show rates from `low` to `high`, or over more where an earlier curve needs it."""
    if ax.get_xscale() == "function":
        low, high = min(low, ax.get_xlim()[0]), max(high, ax.get_xlim()[1])
    ax.set_xscale("function", functions=(_probit, _rate))
    ax.set_yscale("function", functions=(_probit, _rate))
    # The decades crowd together towards zero.
    ticks = [t for t in _PROBIT_TICKS if t >= 1e-4 or (low < 1e-5 and round(np.log10(t)) % 2 == 0)]
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(FixedLocator(ticks))
        axis.set_major_formatter(FuncFormatter(lambda rate, _: f"{100 * rate:g}"))
        axis.set_minor_locator(NullLocator())
    ax.set(xlim=(low, high), ylim=(low, high))
