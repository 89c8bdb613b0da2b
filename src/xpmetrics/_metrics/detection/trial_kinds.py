"""Scores that come as a vector for each kind of trial, joined into rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

from xpmetrics._backend import Array, Backend, backend_for
from xpmetrics._engine.call import refuse_lazy
from xpmetrics._intake import decoders, outline
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Inputs, Rows
from xpmetrics._intake.samples import Reader


class JoinedTrials(NamedTuple):
    """Several vectors of scores, end to end. Each array is `(sum(sizes),)`."""

    ops: Backend
    kind: Array  # the number of the vector that each row came from
    score: Array
    keep: Array
    sizes: list[int]


def on_trials(name: str, compute: Callable[[JoinedTrials], Any], vectors: dict[str, Any]) -> Any:
    """Check and join vectors of scores, and return `compute` of them, run on their backend.

    `name` is the public function's, and each vector's key is what errors call it. This stands in
    for `on_rows`, whose inputs must all have the same rows, as these vectors differ in length.
    """
    refuse_lazy(name, *vectors.values())

    def work(ops: Backend, *scores: Array) -> Any:
        names = zip(vectors, scores, strict=True)
        parts = [lay_out(ops, Inputs(x, x), 0, (name, name)) for name, x in names]
        for part in parts:
            outline.require_one_per_row(Outline.of(part))
            if part.labels.names is not None:
                raise TypeError(f"{part.arguments[0]} must hold numbers, not strings")
            if part.keep is not None and not ops.runner.read(ops.xp.any(part.keep), otherwise=True):
                raise ValueError(f"{part.arguments[0]} is empty: every score is masked")
        try:
            return compute(_join(ops, parts))
        except ValueError:
            # If a score was bad, reading each vector alone raises an error that names it.
            for part in parts:
                Reader(decoders.score, decoders.score).read(part, may_wait=True)
            raise

    return backend_for(*vectors.values()).runner.run(work, list(vectors.values()))


def _join(ops: Backend, parts: list[Rows]) -> JoinedTrials:
    xp, scores = ops.xp, ops.in_one_type([part.pred for part in parts])
    kinds = [ops.full((part.size,), kind, ops.int) for kind, part in enumerate(parts)]
    keeps = [ops.full((p.size,), True, xp.bool) if p.keep is None else p.keep for p in parts]
    sizes = [part.size for part in parts]
    return JoinedTrials(ops, xp.concat(kinds), xp.concat(scores), xp.concat(keeps), sizes)
