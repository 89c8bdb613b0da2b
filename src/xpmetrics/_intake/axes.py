"""The rules of `axis`: which axes are a batch, which hold the rows, and how arrays fit them."""

import math
from collections.abc import Sequence
from enum import Enum
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from xpmetrics._backend import Array, Backend
from xpmetrics._intake import options
from xpmetrics._intake.rows import Inputs, Rows
from xpmetrics._types import Axis

Shape: TypeAlias = tuple[int, ...]


class Items(Enum):
    """In place of an axis: each row is an item, such as an image, along the first one."""

    FIRST_AXIS = "items"


class Regrouping:
    """In place of an axis: it makes rows of its own, such as queries, from those on `axis`."""

    axis: Axis

    def rows(self, ops: Backend, inputs: Inputs, arguments: Any, streamed: bool) -> Rows:
        raise NotImplementedError

    def joined(self, others: Sequence[Any]) -> "Regrouping":
        """One whose rows serve the metrics of all these equal ones."""
        raise NotImplementedError


RowAxis: TypeAlias = Axis | Items | Regrouping


def shared_axis(axes: Sequence[RowAxis]) -> RowAxis:
    """For metrics whose axes are equal."""
    return axes[0].joined(axes) if isinstance(axes[0], Regrouping) else axes[0]


def _position(axis: Any, name: str, shape: Shape) -> int:
    if type(axis) is not int:
        axis = options.count("axis", axis, least=-len(shape))
    if not -len(shape) <= axis < len(shape):
        raise ValueError(f"axis={axis} is out of range for {name} of shape {shape}")
    return int(axis % len(shape))


def sample_axes(axis: int | tuple[int, ...], name: str, shape: Shape) -> range:
    """The axes that hold the samples, in a prediction of this shape."""
    listed = axis if isinstance(axis, tuple) else (axis,)
    places = sorted(_position(each, name, shape) for each in listed)
    if not places or places != list(range(places[0], places[0] + len(places))):
        raise ValueError(f"axis={axis} must name one or more adjacent axes, each once")
    if len(shape) > places[-1] + 2:
        raise ValueError(
            f"{name} has shape {shape}, but at most one axis, of classes or outputs, may "
            f"follow the sample axis (axis={axis}); axis=None or a tuple pools several"
        )
    return range(places[0], places[-1] + 1)


def pooled_shape(truth: Shape, pred: Shape, arguments: tuple[str, str]) -> Shape:
    """The axes that `axis=None` flattens."""
    if pred[: len(truth)] != truth or len(pred) > len(truth) + 1:
        raise ValueError(
            f"with axis=None, {arguments[1]} must have the shape of {arguments[0]}, {truth}, and "
            f"at most one more axis; it has {pred}"
        )
    return truth


def pool(xp: Any, name: str, array: Array, pooled: Shape, depth: int = 0) -> Array:
    """A value per sample, broadcast to the pooled axes, which become one after `depth` others."""
    shape, size = tuple(array.shape), math.prod(pooled)
    if shape == (size,):
        return array
    pairs, lead = zip(shape[::-1], pooled[::-1], strict=False), shape[: -len(pooled)]
    if len(lead) > depth or any(a not in (1, b) for a, b in pairs):
        raise ValueError(f"{name} has shape {shape}, but the samples have shape {pooled}")
    fits_leading = all(a in (1, b) for a, b in zip(shape, pooled, strict=False))
    if len(shape) < len(pooled) and math.prod(shape) > 1 and fits_leading:
        added = ", ".join(["None"] * (len(pooled) - len(shape)))
        raise ValueError(
            f"{name} has shape {shape}, which fits the first axes of the samples, {pooled}, as "
            f"well as their last: pass {name}[{':, ' * len(shape)}{added}] for the first, or "
            f"{name}[{added}] for the last"
        )
    padding = (1,) * (depth - len(lead))
    return xp.reshape(xp.broadcast_to(array, (*lead, *pooled)), (*padding, *lead, size))


class Shaper(NamedTuple):
    """The rules of `axis`, applied to one array at a time."""

    xp: Any
    pred_name: str
    pred_shape: Shape
    depth: int  # the number of batch axes
    size: int
    pooled: Shape | None

    @classmethod
    def of(
        cls, xp: Any, truth: Array, pred: Array, axis: Axis, arguments: tuple[str, str]
    ) -> "Shaper":
        name, shape = arguments[1], tuple(pred.shape)
        if axis is None:
            pooled = pooled_shape(tuple(truth.shape), shape, arguments)
            return cls(xp, name, shape, 0, math.prod(pooled), pooled)
        axes = sample_axes(axis, name, shape)
        own = shape[axes.start : axes.stop]
        return cls(xp, name, shape, axes.start, math.prod(own), own if len(own) > 1 else None)

    def flatten(self, name: str, array: Array, may_have_columns: bool) -> Array:
        """With the pooled axes as one."""
        shape, pooled = tuple(array.shape), self.pooled
        if pooled is None:
            return array
        if not may_have_columns:
            return pool(self.xp, name, array, pooled, self.depth)
        start = 0 if shape == pooled else self.depth  # labels may serve the whole batch
        if shape[start : start + len(pooled)] != pooled:
            raise self._misfit(name, shape)
        return self.xp.reshape(array, (*shape[:start], self.size, *shape[start + len(pooled) :]))

    def _misfit(self, name: str, shape: Shape) -> ValueError:
        place = f"on axis {self.depth}" if self.pooled is None else f"of shape {self.pooled}"
        return ValueError(
            f"{name} has shape {shape}, which does not fit {self.pred_name} of shape "
            f"{self.pred_shape} with samples {place}"
        )

    def fit(self, name: str, array: Array, may_have_columns: bool = False) -> Array:
        shape, array = tuple(array.shape), self.flatten(name, array, may_have_columns)
        if array.ndim == 1 and self.depth:
            array = self.xp.reshape(array, (1,) * self.depth + tuple(array.shape))
        if array.ndim == self.depth + 2 and array.shape[-1] == 1:
            array = array[..., 0]
        if not self.depth + 1 <= array.ndim <= self.depth + 1 + may_have_columns:
            raise self._misfit(name, shape)
        if array.shape[self.depth] != self.size:
            hint = "; is axis right?" if array.shape[self.depth] in self.pred_shape else ""
            raise ValueError(
                f"{name} and {self.pred_name} must have the same length, but have "
                f"{array.shape[self.depth]} and {self.size} rows{hint}"
            )
        return array

    def batch(self, arrays: dict[str, Array]) -> Shape:
        if not self.depth:
            return ()
        leads = {name: tuple(array.shape[: self.depth]) for name, array in arrays.items()}
        try:
            return np.broadcast_shapes(*leads.values())
        except ValueError:
            listed = ", ".join(f"{name} {lead}" for name, lead in leads.items())
            raise ValueError(f"the batch axes do not broadcast: {listed}") from None
