"""Where the tasks of a job over tiles run: at once in this process, or in a Dask graph.

A task is a function of a backend and its arguments. The two schedules have the same methods. Those
of `OnDask` give delayed values where those of `InProcess` give the values themselves.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from xpmetrics._backend import (
    HOST,
    Array,
    Backend,
    NativeArray,
    arrays_in,
    backend_for,
    backend_for_state,
)
from xpmetrics._statistics.embeddings.progress import Track
from xpmetrics._statistics.embeddings.vectors import Scoring, rows_of
from xpmetrics._tools.embeddings import survey
from xpmetrics._tools.embeddings.tiles import Patch

Task = Callable[..., Any]

# A band is a run of blocks, and one task takes the tiles between a left and a right band.
_BANDS = 32  # the most that a set has in a graph, which bounds the tasks of a pass
_WIDEST_BAND = 8  # blocks; the progress bar and Ctrl-C wait for a task, so for 8 x 8 tiles


class InProcess:
    """Runs each task as it is called, and reports the progress of each pass."""

    def __init__(self, ops: Backend, track: Track) -> None:
        self.ops, self.track = ops, track

    def band(self, blocks: int) -> int:
        """How many of a set's `blocks` make a band."""
        return min(max(blocks // 4, 1), _WIDEST_BAND)

    def surveyed(
        self, plain: Scoring, matrices: dict[str, Array], keep: NativeArray | None
    ) -> tuple[Any, list[Array]]:
        """Check the rows, and return the scoring that they call for and the matrices to use."""
        return survey.checked_scoring(self.ops, plain, matrices, keep), list(matrices.values())

    def gathered(self, matrix: Array, rows: NativeArray) -> Any:
        """A block of the matrix for each row of the 2-D row numbers `rows`."""
        return (rows_of(self.ops, matrix, some) for some in rows)

    def call(self, task: Task, *arguments: Any) -> Any:
        return task(self.ops, *arguments)

    def over(
        self, name: str, patches: Sequence[Any], task: Task, merge: Task, *arguments: Any
    ) -> Any:
        """Run `task(ops, *arguments, patch)` on each patch, and merge the results.

        The first argument is the job, and results are joined by `merge(ops, job, a, b)`.
        """
        ops = self.ops
        made = [Patch(*patch) for patch in patches]
        sizes = [sum(1 for _ in patch.tiles()) for patch in made]
        advance = self.track(name, sum(sizes))
        total = None
        with ops.runner.mapping_products(len(made)):
            found = ops.runner.map(partial(task, ops, *arguments), made)
            for size, part in zip(sizes, found, strict=True):
                total = part if total is None else merge(ops, arguments[0], total, part)
                total = ops.runner.finished(total)
                advance(size)
        return total

    def shared(self, job: Any) -> Any:
        """The job in the form in which it is passed to many tasks."""
        return job


class OnDask:
    """Adds each task to a graph. `example` is an array of the library of the chunks."""

    def __init__(self, example: Array) -> None:
        import dask

        self.ops, self._delayed = backend_for(example), dask.delayed

    def band(self, blocks: int) -> int:
        return max(-(-blocks // _BANDS), min(max(blocks // 4, 1), _WIDEST_BAND))

    def surveyed(
        self, plain: Scoring, matrices: dict[str, NativeArray], keep: NativeArray | None
    ) -> tuple[Any, list[Array]]:
        """A graph cannot skip a step, so it surveys every set in full."""
        checked, samples = [], []
        for (name, given), kept in zip(matrices.items(), (keep, None), strict=False):
            check = partial(_checked_chunk, plain, name, kept)
            matrix = given.rechunk({1: -1}).map_blocks(check, dtype=given.dtype, meta=given._meta)
            checked.append(matrix)
            samples += list(self.gathered(matrix, survey.sampled_rows(matrix.shape[0], kept)[None]))
        coded = self.call(survey.with_unit, plain, self.call(survey.unit_of, plain, *samples))
        chunks = [x for matrix in checked for x in matrix.to_delayed(optimize_graph=False).ravel()]
        surveys = [self.call(survey.survey_rows, coded, chunk) for chunk in chunks]
        sizes = [matrix.shape[0] for matrix in checked]
        return self.call(partial(survey.decide, keep=keep), coded, sizes, surveys), checked

    def gathered(self, matrix: NativeArray, rows: NativeArray) -> Any:
        taken = matrix[rows.ravel()].rechunk({0: rows.shape[1]})
        return taken.to_delayed(optimize_graph=False).ravel()

    def call(self, task: Task, *arguments: Any) -> Any:
        return self._delayed(_run)(task, *arguments)

    def over(
        self, name: str, patches: Sequence[Any], task: Task, merge: Task, *arguments: Any
    ) -> Any:
        from xpmetrics._engine.lazy.graph import in_a_tree

        parts = [self.call(_on_patch, task, *patch, *arguments) for patch in patches]
        return in_a_tree(_run, parts, _merged, merge, arguments[0])

    def shared(self, job: Any) -> Any:
        """A copy, as a worker would get: the caller may change an option before the graph runs."""
        import cloudpickle

        return self._delayed(cloudpickle.loads(cloudpickle.dumps(job)), traverse=False)


def _run(task: Task, *arguments: Any) -> Any:
    """Run a task on a worker, with the backend that its arguments' arrays belong to."""
    arrays = arrays_in(arguments)
    ops = backend_for_state(arrays) if arrays else HOST
    return ops.runner.run_task(task, arguments)


def _on_patch(ops: Backend, task: Task, lefts: Any, rights: Any, *arguments: Any) -> Any:
    return task(ops, *arguments, Patch(lefts, rights))


def _merged(ops: Backend, merge: Task, job: Any, *parts: Any) -> Any:
    return reduce(partial(merge, ops, job), parts)


def _checked_chunk(
    scoring: Scoring, name: str, keep: NativeArray | None, chunk: Array, block_info: Any = None
) -> Array:
    """Return the chunk if its rows are sound. Dask's `block_info` tells where they lie."""
    start = int(np.asarray(block_info[0]["array-location"])[0, 0])
    backend_for(chunk).runner.run_task(scoring.check, [name, chunk, keep, start])
    return chunk
