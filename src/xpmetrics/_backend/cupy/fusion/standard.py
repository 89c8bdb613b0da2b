"""The whole Array API over deferred arrays, for the functions of `xpmetrics.extend`.

`namespace` takes only the arguments that this library passes. Any other call goes to CuPy.
"""

from functools import partial
from types import ModuleType
from typing import Any

import array_api_compat.cupy

from xpmetrics._backend.cupy.fusion import c_code, namespace
from xpmetrics._backend.cupy.fusion.elementwise import unrecorded

_FUSED_KEYWORDS = {
    **dict.fromkeys([*c_code.FUNCTIONS, "where", "astype", "zeros_like", "ones_like"], ()),
    **dict.fromkeys(["sum", "min", "max", "all", "any"], ("axis", "keepdims")),
    "clip": ("min", "max"),
    "stack": ("axis",),
}


class StandardNamespace:
    """The `xp` that a user's functions get. It fuses what it can, and calls CuPy for the rest."""

    def __init__(self, module: ModuleType = array_api_compat.cupy) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._module, name)
        if isinstance(found, ModuleType):
            return StandardNamespace(found)
        takes_arrays = callable(found) and not isinstance(found, type) and "info" not in name
        return partial(self._call, name) if takes_arrays else found

    def _call(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        if name in _FUSED_KEYWORDS and all(x in _FUSED_KEYWORDS[name] for x in keywords):
            return getattr(namespace, name)(*arguments, **keywords)
        return unrecorded(getattr(self._module, name), *arguments, **keywords)
