"""The graph: sums merge in a tree, and a sweep is shuffled by ranges of scores."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import dask
import dask.bag

from xpmetrics._backend import HOST
from xpmetrics._engine import stream
from xpmetrics._engine.lazy import chunks, tasks
from xpmetrics._intake.class_weight import class_factor
from xpmetrics._intake.classes import ClassesUnknown
from xpmetrics._intake.rows import Inputs

if TYPE_CHECKING:
    from xpmetrics._engine.run import Recipe

_FAN_IN = 8


def run_lazily(recipes: Sequence["Recipe"], inputs: Inputs, axis: int | None) -> list[Any]:
    """A `dask.delayed` result for each recipe."""
    parts = chunks.split(inputs, axis)
    job = tasks.Job(recipes, parts, inputs.class_weight)
    shared, census, example = dask.delayed(job, traverse=False), None, None
    try:
        job.sweeps(HOST, None)
    except ClassesUnknown:
        seen = [dask.delayed(tasks.labels_of)(shared, *part) for part in parts.parts]
        census = dask.delayed(sorted)(_in_a_tree(set.union, seen))
        example = ["", " "] if job.form.truth_kind == "text" else [0, 1]
    plans, sweeps = job.sweeps(HOST, example)
    for name, plan in zip(job.names, plans, strict=True):
        class_factor(job.specimen(HOST, example), plan.reader)  # refuses what a stream refuses
        if not stream.is_distributable(plan):
            raise TypeError(
                f"{name} needs all the rows in one place with these options, so it cannot be "
                "distributed: if the arrays fit in memory, call .compute() on them first"
            )

    read = [
        dask.delayed(tasks.read, nout=3)(shared, census, place, start, *part)
        for place, (start, part) in enumerate(zip(parts.starts, parts.parts, strict=True))
    ]
    sums = _in_a_tree(tasks.merge_sums, [summed for summed, _, _ in read], shared, census)
    answers = _sweep_lazily(shared, census, read) if sweeps else []
    results = dask.delayed(tasks.finish)(shared, census, sums, *answers)
    return [results[place] for place in range(len(recipes))]


def _in_a_tree(merge: Callable[..., Any], items: list[Any], *first: Any) -> Any:
    while True:
        starts = range(0, len(items), _FAN_IN)
        items = [dask.delayed(merge)(*first, *items[at : at + _FAN_IN]) for at in starts]
        if len(items) == 1:
            return items[0]


def _sweep_lazily(job: Any, census: Any, read: list[Any]) -> list[Any]:
    cuts = dask.delayed(tasks.choose_cuts)(*(samples for _, samples, _ in read))
    cut = [dask.delayed(tasks.cut, nout=2)(problems, cuts) for _, _, problems in read]
    outlines = _in_a_tree(tasks.merge_outlines, [outline for _, outline in cut])
    by_range = dask.bag.from_delayed([parts for parts, _ in cut]).groupby(
        itemgetter(0), shuffle="tasks"
    )
    return [
        dask.delayed(tasks.ask_ranges)(job, census, cuts, outlines, groups)
        for groups in by_range.to_delayed(optimize_graph=False)
    ]
