"""Binary ranking problems, and the ways to make them from samples."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from xpmetrics._backend import Array, Backend, map_leaves
from xpmetrics._intake.samples import Samples


class Problems(NamedTuple):
    """Binary ranking problems, one per slice along the last axis. Leading axes broadcast."""

    positive: Array
    score: Array
    weight: Array | None = None
    keep: Array | None = None

    @property
    def live(self) -> Array | None:
        """The problems that carry weight, or None for all."""
        return self.keep if self.weight is None else self.weight > 0

    def among(self, ops: Backend, kept: Array) -> "Problems":
        """With the rows that are not `kept` masked too."""
        weight = None if self.weight is None else ops.masked(kept, self.weight, 0.0)
        return self._replace(weight=weight, keep=kept if self.keep is None else self.keep & kept)


def by_score(samples: Samples) -> Problems:
    """The problems of a binary problem."""
    return Problems(samples.truth, samples.pred, samples.weight, samples.keep)


def by_column(samples: Samples, positive: Array, score: Array) -> Problems:
    """A problem for each column of `score`. `positive` has its columns before its rows."""
    weights = (None if x is None else x[..., None, :] for x in (samples.weight, samples.keep))
    problems = Problems(positive, samples.xp.matrix_transpose(score), *weights)
    kept = samples.kept_cells
    return (
        problems if kept is None else problems.among(samples.ops, samples.xp.matrix_transpose(kept))
    )


def by_value(samples: Samples, values: Array) -> Problems:
    """All rows as positives, so that the sweep is the distribution of each column of `values`."""
    xp, depth = samples.xp, len(samples.batch)
    positive = samples.ops.full((*[1] * (values.ndim - 1), samples.size), True, xp.bool)
    if values.ndim > depth + 1:
        return by_column(samples, positive, values)
    return Problems(positive, values, samples.weight, samples.keep)


def slices_of(problems: Problems) -> tuple[int, ...]:
    if problems.score.ndim == problems.positive.ndim == 1:
        return ()
    leads = {tuple(x.shape[:-1]) for x in problems if x is not None}
    return leads.pop() if len(leads) == 1 else np.broadcast_shapes(*leads)


def each_slice(problems: Problems) -> Iterator[Problems]:
    """The 1-D problems, in row-major order."""
    for index in np.ndindex(slices_of(problems)):
        yield Problems._make(
            x
            if x is None
            else x[(*(min(i, n - 1) for i, n in zip(index, x.shape, strict=False)), ...)]
            for x in problems
        )


def stack_slices(ops: Backend, lead: tuple[int, ...], answers: Iterable[Any]) -> Any:
    """Join the answers for `each_slice`."""
    return map_leaves(lambda *parts: ops.xp.reshape(ops.xp.stack(parts), lead), *answers)
