"""An accumulator as a metric of torchmetrics.

The state is not declared with `add_state`. torchmetrics would then cast it with the model, add up
its moments across ranks, and take two metrics with equal sums for one. So each method that walks
the declared states has its counterpart here.
"""

import io
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any, Self

import numpy as np
import torch
from torchmetrics import Metric
from torchmetrics.utilities.exceptions import TorchMetricsUserError

from xpmetrics._backend import NativeArray, map_arrays
from xpmetrics._backend.torch import placed_on
from xpmetrics._engine.conclusion import NoRowsError
from xpmetrics._statistics.questions import value_of
from xpmetrics._tools.results import Grouped
from xpmetrics._tools.selection import Metrics
from xpmetrics._tools.streams.accumulator import Accumulator, selection_of

_OF_TORCHMETRICS = (
    "compute_with_cache",
    "dist_sync_fn",
    "dist_sync_on_step",
    "distributed_available_fn",
    "process_group",
    "sync_on_compute",
)
_PER_ROW = ("preds", "target", "where", "sample_weight", "groups", "clusters")
_KEY = "accumulator"  # in a checkpoint


class TorchMetric(Metric):  # type: ignore[misc]
    """What `torch_metric` makes."""

    is_differentiable = False
    full_state_update = False
    accumulator: Accumulator
    _cache: dict[str, Any] | None

    def __init__(self, metrics: Metrics, **options: Any) -> None:
        own = {name: options.pop(name) for name in _OF_TORCHMETRICS if name in options}
        # A rank with no new rows would answer from its cache, and leave the others waiting.
        super().__init__(**{"compute_with_cache": False, **own})
        self._empty = self.accumulator = Accumulator(metrics, **options)
        self._is_persistent = False
        selection = selection_of(self._empty)
        self._keywords = {*_PER_ROW, *selection.column_names}
        if selection.single:  # torchmetrics refuses to set this, as it expects a class per metric
            only = selection.configured[0]
            self.__dict__["higher_is_better"] = only.metric.direction(only.options)

    def update(
        self,
        preds: NativeArray,
        target: NativeArray | None = None,
        where: NativeArray | None = None,
        sample_weight: NativeArray | None = None,
        **per_row: Any,
    ) -> None:
        """Add a batch. `Accumulator.update` describes the keywords."""
        updated = self.accumulator.update(target, preds, sample_weight, where, **per_row)
        self.__dict__["accumulator"] = (
            updated  # a module's own `setattr` would take a tenth of this
        )

    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        """Add a batch, and return the result of that batch alone: NaN if all of it is masked."""
        if self._is_synced:
            raise TorchMetricsUserError(
                "this metric is synced: call unsync() before the next batch"
            )
        before, self.accumulator = self.accumulator, self._empty
        try:
            self.update(*arguments, **keywords)
            batch = self.accumulator
        finally:
            self.accumulator = before
        self.accumulator = before.merge(batch)
        with self._showing(batch):
            try:
                self._forward_cache = self.compute()
            except NoRowsError:
                selection, nan = selection_of(batch), torch.tensor(math.nan, device=self.device)
                self._forward_cache = selection.pack([nan] * len(selection.items))
        return self._forward_cache

    @contextmanager
    def _showing(self, batch: Accumulator) -> Iterator[None]:
        """Within this, `compute` sees just the batch, and syncs only if each step should."""
        whole, self.accumulator, self._to_sync = self.accumulator, batch, self.dist_sync_on_step
        try:
            yield
        finally:
            self.accumulator, self._to_sync = whole, self.sync_on_compute
            self._computed, self._cache, self._is_synced = None, None, False

    def compute(self) -> Any:
        """The result of all the rows so far, of every rank."""
        try:
            return map_arrays(self._as_tensor, _values(self.accumulator.compute()))
        except NoRowsError:
            raise NoRowsError(
                "there is no data: no row has been added since the last reset, or all were masked. "
                "Note that this metric cannot share its state, as in compute_groups= or Running."
            ) from None

    def extra_repr(self) -> str:
        return ", ".join(str(item.key) for item in selection_of(self._empty).items)

    def _as_tensor(self, x: NativeArray) -> NativeArray:
        """A state that was gathered, loaded or moved lies on the host, and gives NumPy arrays."""
        return x if torch.is_tensor(x) else placed_on(self.device, torch.tensor(x))

    def reset(self) -> None:
        super().reset()
        self.accumulator = self._empty

    def merge_state(self, incoming_state: Any) -> None:
        """Add the rows of another such metric, or of its `metric_state`."""
        state = getattr(incoming_state, "metric_state", incoming_state)
        if not isinstance(state, dict) or _KEY not in state:
            raise TypeError("only another metric from torch_metric, or its state, can be merged")
        self._take(self.accumulator.merge(self._from_bytes(state[_KEY])))

    @property
    def metric_state(self) -> dict[str, NativeArray]:
        return {_KEY: self._as_bytes()}

    def _filter_kwargs(self, **keywords: Any) -> dict[str, Any]:
        """A collection offers each metric the keywords of all of them."""
        return {name: value for name, value in keywords.items() if name in self._keywords}

    # Devices and ranks

    def _apply(self, fn: Callable[..., Any], *arguments: Any, **keywords: Any) -> Self:
        """Behind `to`, `half` and the like. No cast reaches the state."""
        device = self.device
        super()._apply(fn, *arguments, **keywords)
        if self.device != device:  # the state waits on the host, and follows the next batch
            self.accumulator = self._empty.load_state_dict(self.accumulator.state_dict())
        return self

    def _sync_dist(self, dist_sync_fn: Callable[..., Any], process_group: Any = None) -> None:
        """Each rank sends one tensor, so the calls match even if its state is empty or longer."""
        own = self._as_bytes().to(self.device)
        gathered = dist_sync_fn(own, group=process_group or self.process_group)
        self._cache = {"accumulator": self.accumulator}  # the attributes that `unsync` restores
        self.accumulator = reduce(Accumulator.merge, map(self._from_bytes, gathered))

    # Checkpoints

    def persistent(self, mode: bool = False) -> None:
        """Say whether `state_dict` holds the state."""
        self._is_persistent = mode

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        if self._is_persistent:
            destination[prefix + _KEY] = self._as_bytes()

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
        if prefix + _KEY in state_dict:
            self._take(self._from_bytes(state_dict.pop(prefix + _KEY)))
        super()._load_from_state_dict(state_dict, prefix, *others)

    def _take(self, accumulator: Accumulator) -> None:
        self.accumulator, self._computed = accumulator, None
        self._update_count += 1  # or `compute` would warn that there has been no update

    def _as_bytes(self) -> NativeArray:
        """The accumulator's `state_dict` as an `.npz` file, in a tensor that no cast changes."""
        file = io.BytesIO()
        arrays: dict[str, Any] = self.accumulator.state_dict()
        np.savez(file, **arrays)
        return torch.frombuffer(file.getbuffer(), dtype=torch.uint8).clone()

    def _from_bytes(self, saved: NativeArray) -> Accumulator:
        with np.load(io.BytesIO(saved.numpy(force=True).tobytes())) as arrays:
            return self._empty.load_state_dict(arrays)


def _values(result: Any) -> Any:
    """The result without its thresholds, as Lightning logs only a tensor."""
    if isinstance(result, Grouped):
        return result._replace(values=_values(result.values))
    if isinstance(result, dict):
        return {key: value_of(each) for key, each in result.items()}
    return value_of(result)
