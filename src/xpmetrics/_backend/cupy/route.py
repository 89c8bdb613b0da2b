"""Which way a call on CuPy arrays goes: through generated kernels if they work on its device."""

import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

from xpmetrics._backend.cupy.calls import run_fused
from xpmetrics._backend.cupy.fused import FusedCuPy
from xpmetrics._backend.cupy.fusion.deferred import Deferred
from xpmetrics._backend.cupy.fusion.template import KernelError
from xpmetrics._backend.cupy.self_check import check_kernels
from xpmetrics._backend.cupy.unfused import CuPyRunner, PortableCuPy, UnfusedCuPy
from xpmetrics._backend.portable import Backend
from xpmetrics._backend.runner import warn_caller
from xpmetrics._backend.standard import NativeArray

_kernels_work: dict[int, bool] = {}  # by device
_lock = threading.RLock()


def cupy_backend(arrays: list[NativeArray], portable: bool) -> Backend:
    """Return the backend for these CuPy or deferred arrays, on the device of the first."""
    device = arrays[0].device
    if any(type(x) is Deferred for x in arrays):
        return FusedCuPy(device)  # one metric calls another
    return PortableCuPy(device) if portable else CuPy(device)


class _FusingRunner(CuPyRunner):
    """It runs work as generated kernels, and call by call where those cannot be used."""

    ops: "CuPy"

    def run(
        self,
        work: Callable[..., Any],
        inputs: Sequence[Any] = (),
        differentiable: bool = False,
        calls_user: bool = False,
        recipe: Any = None,
    ) -> Any:
        return super().run_task(work, inputs) if calls_user else self._fuse(work, inputs, recipe)

    def run_task(self, work: Callable[..., Any], inputs: Sequence[Any] = ()) -> Any:
        return self._fuse(work, inputs, recipe=None)

    def _fuse(self, work: Callable[..., Any], inputs: Sequence[Any], recipe: Any) -> Any:
        if os.environ.get("XPMETRICS_FUSE") != "0" and _kernels_work.get(self.ops.device.id, True):
            fused = self.ops.fused(self.ops.device)
            try:
                with self.ops.device:
                    if self._passes_check():
                        return run_fused(fused, work, inputs, recipe)
            except KernelError as error:
                self._give_up(error)
        return super().run_task(work, inputs)

    def _passes_check(self) -> bool:
        """Whether the kernels work on this device. The first call tries them against NumPy.

        If the GPU runs out of memory in that check, the next call tries it again.
        """
        with _lock:
            if self.ops.device.id not in _kernels_work:
                run_fused(FusedCuPy(self.ops.device), check_kernels, (), recipe=None)
                _kernels_work[self.ops.device.id] = True
            return _kernels_work[self.ops.device.id]

    def _give_up(self, error: KernelError) -> None:
        """Stop using generated kernels on this device, and warn the first time."""
        with _lock:
            is_news = _kernels_work.get(self.ops.device.id, True)
            _kernels_work[self.ops.device.id] = False
        if is_news:
            warn_caller(
                f"xpmetrics takes its slower, unfused route on GPU {self.ops.device.id}, as "
                f"{error}. Set XPMETRICS_FUSE=0 to choose that route without this warning.",
                RuntimeWarning,
            )


class CuPy(UnfusedCuPy):
    """The backend that CuPy arrays get. Its runner hands the work to a backend of class `fused`."""

    runner_type = _FusingRunner
    fused = FusedCuPy
