"""Keeps pickles from earlier versions loadable, such as that of a fitted search with a scorer.

A pickle names each function and class by the module that defined it, which for ours is a private
one. Every such module that has since moved is listed here, and looks its names up in the public
API. To move a module that defines something public, add its old name to `_MOVED`.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

_MOVED = (
    "_engine.registry",
    "_metrics.accuracy",
    "_metrics.agreement",
    "_metrics.area",
    "_metrics.at_thresholds",
    "_metrics.calibration",
    "_metrics.cllr",
    "_metrics.confusion",
    "_metrics.correlation",
    "_metrics.costs",
    "_metrics.curves",
    "_metrics.equal_error",
    "_metrics.explained",
    "_metrics.items",
    "_metrics.label_ranking",
    "_metrics.mean",
    "_metrics.precision_recall",
    "_metrics.predict",
    "_metrics.report",
    "_metrics.tandem",
    "_metrics.verification",
    # These names belong to packages, which get the look-up beside their own modules.
    "_metrics.detection",
    "_metrics.probability",
    "_metrics.ranking",
    "_metrics.regression",
    "_metrics.retrieval",
)

# The private names that `__reduce__` methods write into pickles, and the modules that have them.
_PRIVATE = {"find": "xpmetrics._engine.metric", "MeanOverItems": "xpmetrics._metrics.custom.items"}


def _look_up(name: str) -> Any:
    """The `__getattr__` of an old module. It imports a lazily loaded tool only when asked to."""
    if name in _PRIVATE:
        return getattr(import_module(_PRIVATE[name]), name)
    package = sys.modules["xpmetrics"]
    if name not in package.__all__:
        raise AttributeError(f"this module of xpmetrics has no attribute {name!r}")
    return getattr(package, name)


def register_old_modules() -> None:
    """Make the old names importable. The packages among them must have been imported already."""
    for old in _MOVED:
        name = f"xpmetrics.{old}"
        module = sys.modules.setdefault(name, ModuleType(name))
        vars(module)["__getattr__"] = _look_up
    # This function shares its name with a module of the package, which a pickle would silently get
    # in its place. `from xpmetrics._metrics.detection.error_rates import ...` is not affected.
    vars(sys.modules["xpmetrics._metrics.detection"])["error_rates"] = _look_up("error_rates")
