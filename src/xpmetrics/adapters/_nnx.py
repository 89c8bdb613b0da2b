"""An accumulator as a metric of Flax NNX."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from xpmetrics._backend import NativeArray
from xpmetrics._backend.jax.sharding import place_for_results
from xpmetrics._tools.selection import Metrics, given
from xpmetrics._tools.streams.accumulator import Accumulator, emptied, selection_of


class NnxMetric(nnx.Metric):  # type: ignore[misc]
    """What `nnx_metric` makes. Its one variable holds the accumulator, which is a pytree."""

    def __init__(self, metrics: Metrics, like: Any, options: dict[str, Any]) -> None:
        if isinstance(like, jax.ShapeDtypeStruct):
            like = jnp.zeros(like.shape, like.dtype, device=like.sharding)
        like = jnp.asarray(like)
        shaped = Accumulator(metrics, like=like, **options)
        self.state = nnx.metrics.MetricState(_placed_beside(like, shaped))
        # Other metrics of a `MultiMetric` may take groups or clusters that this one does not.
        ids = ["groups"] * bool(options.get("group_count"))
        ids += ["clusters"] * bool(options.get("intervals"))
        self._keywords = ("sample_weight", *ids, *sorted(selection_of(shaped).column_names))

    @property
    def accumulator(self) -> Accumulator:
        """The rows so far, for an interval, or a `state_dict` that every later release opens."""
        accumulator: Accumulator = self.state.get_value()
        return accumulator

    def update(
        self,
        *,
        logits: NativeArray | None = None,
        labels: NativeArray | None = None,
        where: NativeArray | None = None,
        mask: NativeArray | None = None,
        **others: Any,
    ) -> None:
        """Add a batch. `Accumulator.update` describes the keywords."""
        if where is not None and mask is not None:
            raise TypeError("where and mask are the same thing: pass one, such as where & mask")
        if all(x.metric and x.metric.ignores_truth for x in selection_of(self.accumulator).items):
            labels, logits = None, others.get("values", logits)  # as `nnx.metrics.Average` names it
        if logits is None:
            raise TypeError("update needs the prediction as logits=, or for mean_value as values=")
        per_row = given(**{name: others.get(name) for name in self._keywords})
        kept = mask if where is None else where
        self.state.set_value(self.accumulator.update(labels, logits, where=kept, **per_row))

    def compute(self) -> Any:
        return self.accumulator.compute()

    def reset(self) -> None:
        """Start again, on the same devices, so that a step is not compiled anew."""
        present = jax.tree.leaves(self.accumulator)[0]
        self.state.set_value(_placed_beside(present, emptied(self.accumulator)))


def _placed_beside(x: NativeArray, accumulator: Accumulator) -> Accumulator:
    """With its state where a step on `x` would leave it: a copy on each of the devices of `x`."""
    is_placed = isinstance(x, jax.Array) and not isinstance(x, jax.core.Tracer)
    placed: Accumulator = jax.device_put(accumulator, place_for_results(x) if is_placed else None)
    return placed
