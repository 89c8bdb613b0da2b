"""Dask's series and dataframes as arrays whose rows stay together.

Dask optimises each column for itself, so after a join or a sort each would get a shuffle of its
own, and with it its own order of rows. So each input is traced back through the steps that are
known to keep the order. Any other step, and any persisted frame, is an *origin* of an order.
Inputs are paired if they have the same origins, or none, or if a sorted index orders their rows.

The lists below name only what is safe. What Dask renames or adds is an origin, and is refused.
"""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.core import get_dependencies, istask

from xpmetrics._backend import HOST
from xpmetrics._engine.lazy.indexes import WAY_OUT
from xpmetrics._intake import containers

# Classes of Dask's expressions. A family stands for its subclasses too.
_FIXED_SOURCES = {
    *("FromArray", "FromMap", "FromMapProjectable", "FromPandas", "FromPandasDivisions"),
    # Parquet's other reader, for filesystem="arrow", takes the files in the order of their listing.
    *("ReadParquetFSSpec", "Timeseries"),
}
_SOURCES_WITH_A_GRAPH = {"FromDelayed", "FromGraph"}
_ORDERLY_FAMILIES = {"CumulativeAggregations", "Elemwise", "Repartition"}
_ORDERLY_STEPS = {
    *("Categorize", "GetDummies", "UFuncElemwise", "BFill", "Diff", "FFill", "FillnaCheck"),
    *("Shift", "DropnaFrame", "DropnaSeries", "Filter", "Query", "Partitions"),
    *("Loc", "LocSlice", "LocUnknown", "ConcatIndexed", "ConcatUnindexed"),
    # The caller's own function answers for its rows, as in pandas. The indexes are still compared.
    *("MapOverlap", "MapPartitions"),
}

# An array keeps only the tasks of the dataframe that it was made from. These are their names.
_JOINS_IN_ORDER = {"_concat", "concat"}
_REDUCTIONS = {"aggregate", "combine"}
_PANDAS_SOURCE = "frompandas"


class _RowOrder(NamedTuple):
    """What the order of an input's rows depends on."""

    origins: tuple[Any, ...] = ()  # their names; there are none if the order is fixed
    has_own_index: bool = True  # it is not just a count of the rows, made after the origins


def is_frame(value: Any) -> bool:
    return hasattr(value, "to_dask_array")


def ordered_by_index(inputs: dict[str, Any]) -> list[str]:
    """Return the inputs that only their index can pair with the others, and refuse if none can.

    Whether such an index is sorted and has no repeats shows only when the graph runs.
    """
    orders = {name: _order_of_input(value) for name, value in inputs.items()}
    apart = []
    for name, value in inputs.items():
        origins = orders[name].origins
        other = next((x for x in inputs if orders[x].origins != origins), None)
        if origins and other is not None:
            if not (is_frame(value) and value.known_divisions and orders[name].has_own_index):
                raise ValueError(
                    f"the rows of {name} and {other} cannot be shown to belong together, as {name} "
                    "was persisted apart, or went through a step of its own that may reorder rows, "
                    f"such as a join or a sort: {WAY_OUT}"
                )
            apart.append(name)
    return apart


def cut_alike(inputs: dict[str, Any]) -> dict[str, Any]:
    """With sorted frames cut at the same keys, if they span the same."""
    cuts = {name: x.divisions for name, x in inputs.items() if is_frame(x) and x.known_divisions}
    # Dask may work out a frame's divisions anew, and then repeat rows, so none is cut for nothing.
    if len(cuts) == 1 or len({(ends[0], ends[-1]) for ends in cuts.values()}) > 1:
        return inputs
    divisions = max(cuts.values(), key=len)
    return inputs | {name: inputs[name].repartition(divisions=divisions) for name in cuts}


def _order_of_input(value: Any) -> _RowOrder:
    if is_frame(value):
        return _order_of(value.expr, {})
    # Without that module, no array can have been made from a dataframe.
    if dask.is_dask_collection(value) and "dask.dataframe" in sys.modules:
        return _RowOrder(_origins_in_graph(value.__dask_graph__(), is_of_frame=False))
    return _RowOrder()


def _order_of(expression: Any, seen: dict[str, _RowOrder]) -> _RowOrder:
    """Trace an expression back to its origins. `seen` holds the steps that were traced already."""
    # A stack, as a frame that was built in a loop can be deeper than Python's recursion limit.
    waiting = [(expression, _orderly_parents(expression))]
    while waiting:
        step, parents = waiting[-1]
        untraced = next((parent for parent in parents if parent._name not in seen), None)
        if untraced is not None:
            waiting.append((untraced, _orderly_parents(untraced)))
        else:
            seen[step._name] = _order_after(step, [seen[parent._name] for parent in parents])
            waiting.pop()
    return seen[expression._name]


def _is_a(step: Any, families: set[str]) -> bool:
    return any(kind.__name__ in families for kind in type(step).__mro__)


def _orderly_parents(step: Any) -> list[Any]:
    """The expressions whose rows a step is known to pass on in their order, if there are any."""
    kind = type(step).__name__
    if kind == "Merge":  # a lookup in a small table needs no shuffle
        is_lookup = step.right.npartitions == 1 and step.how in ("left", "inner")
        is_by_column = not (step.left_index or step.right_index)
        return [step.left, step.right] if is_lookup and is_by_column else []
    if kind == "Concat" and step.axis == 0:
        return [] if step.interleave_partitions else list(step.dependencies())
    if _is_a(step, {"Concat", "MaybeAlignPartitions"}):
        return [step._lower()]  # only Dask knows whether it takes a shuffle to align the columns
    is_rolling = _is_a(step, {"RollingReduction"}) and step.groupby_kwargs is None
    if not (is_rolling or kind in _ORDERLY_STEPS or _is_a(step, _ORDERLY_FAMILIES)):
        return []
    # A scalar, or a value for each column such as their means, is the same for every row.
    parents = [x for x in step.dependencies() if x.ndim]
    return [x for x in parents if x.npartitions > 1 or x.ndim >= step.ndim] or parents


def _order_after(step: Any, parents: list[_RowOrder]) -> _RowOrder:
    """The order of a step's rows, given that of its `_orderly_parents`."""
    kind = type(step).__name__
    if kind in _FIXED_SOURCES:
        return _RowOrder()
    if kind in _SOURCES_WITH_A_GRAPH:
        graph = step.__dask_graph__()
        origins = _origins_in_graph(graph, is_of_frame=True)
        # `from_dask_array` numbers the rows in whatever order they come. `persist` has no tasks.
        is_numbered = kind == "FromGraph" and any(map(_function_of, graph.values()))
        return _RowOrder(origins, has_own_index=not (origins and is_numbered))
    if kind == "Merge" and parents and not parents[1].origins:
        return parents[0]
    inherited = tuple(parent.origins for parent in parents)
    has_own_index = all(parent.has_own_index for parent in parents)
    if kind == "Concat" and step.axis == 0 and any(inherited):
        return _RowOrder(inherited, has_own_index)
    return _RowOrder(inherited[0] if len(set(inherited)) == 1 else (step._name,), has_own_index)


def _origins_in_graph(graph: Mapping[Any, Any], is_of_frame: bool) -> tuple[str, ...]:
    """The origins among the tasks that came from a dataframe. Plain arrays have none.

    A shuffle has to gather from several partitions, so every task that does so is an origin,
    unless it is known to be harmless.
    """
    tasks: dict[Any, Any] = {}
    for layer in getattr(graph, "layers", {"": graph}).values():
        # Dask writes out the tasks of a dataframe, so a layer that is left implicit is an array's.
        if getattr(layer, "is_materialized", lambda: True)():
            modules = set(map(_module_of, _functions_in(layer.values())))
            is_persisted_frame = is_of_frame and not modules
            if is_persisted_frame or any(name.startswith("dask.dataframe") for name in modules):
                tasks.update(layer)
    keys = dict.fromkeys(graph) if tasks else {}  # a search of the layers for each key is slow
    origins = {
        str(key[0] if isinstance(key, tuple) else key)
        for key, task in tasks.items()
        if _is_persisted(key, task) or _may_shuffle(task, get_dependencies(keys, task=[task]))
    }
    return tuple(sorted(origins))


def _is_persisted(key: Any, task: Any) -> bool:
    """Whether this is a partition in memory, here or on a cluster, with no trace of its making."""
    if not isinstance(key, tuple) or str(key[0]).rpartition("-")[0] == _PANDAS_SOURCE:
        return False
    held = task.value if type(task).__name__ == "DataNode" else task
    # pandas' and cuDF's frames, series and indexes all have the first; a future has the second.
    return hasattr(type(held), "dropna") or hasattr(type(held), "result")


def _may_shuffle(task: Any, needs: set[Any]) -> bool:
    """Whether a task gathers several partitions of one step, in a way not known to be harmless."""
    if not _gathers(needs):
        return False
    fused = [x for arg in getattr(task, "args", ()) if isinstance(arg, dict) for x in arg.values()]
    if inner := [x for x in fused if _gathers(getattr(x, "dependencies", ()))]:
        return any(_may_shuffle(x, x.dependencies) for x in inner)
    function = _function_of(task)
    name = getattr(function, "__name__", "")
    # A whole partition has one number. The pieces that a shuffle joins have two.
    joins_in_order = name in _JOINS_IN_ORDER and all(len(key) == 2 for key in needs)
    is_of_arrays = _module_of(function).startswith(("dask.array", "numpy"))
    return not (joins_in_order or name in _REDUCTIONS or is_of_arrays)


def _gathers(needs: Iterable[Any]) -> bool:
    """Whether some of the keys are partitions of one step."""
    steps = [key[0] for key in needs if isinstance(key, tuple)]
    return len(set(steps)) < len(steps)


def _function_of(task: Any) -> Any:
    """What a task calls, or None for data. A task is an object, or in the older form a tuple."""
    if not istask(task):
        return None
    if isinstance(task, tuple):
        function = task[1] if task[0] is dask.utils.apply else task[0]
    else:
        function = getattr(task, "func", None)
    return getattr(function, "func", function)  # of a `partial`


def _module_of(function: Any) -> str:
    return getattr(function, "__module__", None) or ""


def _functions_in(tasks: Iterable[Any]) -> Iterator[Any]:
    """The functions that some tasks call, also within tasks that were fused into one."""
    for task in tasks:
        if (function := _function_of(task)) is not None:
            yield function
            yield from _functions_in(task[1:] if isinstance(task, tuple) else task.args)
        elif isinstance(task, dict):
            yield from _functions_in(task.values())


def as_arrays(frames: dict[str, Any], alone: bool) -> dict[str, tuple[Any, Any]]:
    """The values and the index of each. `alone` says that there is no other input."""
    partitions = _partitions(list(frames.values()))
    # To join chunks, Dask takes the type of the first. A nullable column's follows its values.
    boxed = not alone or len(set(map(len, partitions))) > 1
    found = {}
    for (name, frame), parts in zip(frames.items(), partitions, strict=True):
        values = [dask.delayed(_values)(name, part, boxed) for part in parts]
        indexes = [dask.delayed(_index)(part) for part in parts]
        width = () if frame.ndim == 1 else (len(frame.columns),)
        found[name] = _joined(values, width, _declared_type(frame)), _joined(indexes, (), object)
    return found


def _partitions(frames: Sequence[Any]) -> list[list[Any]]:
    """The partitions of each frame, in one graph in which an origin that they share runs once."""
    orders = [_order_of(frame.expr, {}).origins for frame in frames]
    if len({frame.npartitions for frame in frames}) == 1:
        import dask.dataframe as dd

        # One expression is optimised as a whole, so that unused columns are still not read.
        settings = {"enforce_metadata": False, "align_dataframes": False}
        whole = dd.map_partitions(_together, *frames, meta=(None, object), **settings)
        if any(orders):
            # The optimiser may give each column a join of its own, so its work is traced too.
            whole = whole.optimize(fuse=False)
        if not any(orders) or _count_orders(whole.expr.dependencies()) <= len(set(orders)):
            parts = whole.to_delayed(optimize_graph=not any(orders))
            return [[part[place] for part in parts] for place in range(len(frames))]
    # Left as they were written, the frames name a shared origin by the same keys.
    return [
        frame.to_delayed(optimize_graph=not origins)
        for frame, origins in zip(frames, orders, strict=True)
    ]


def _count_orders(expressions: Sequence[Any]) -> int:
    seen: dict[str, _RowOrder] = {}
    return len({_order_of(expression, seen).origins for expression in expressions})


def _together(*partitions: Any) -> tuple[Any, ...]:
    return partitions


def _types(frame: Any) -> list[Any]:
    return [frame.dtype] if frame.ndim == 1 else list(frame.dtypes)


def _declared_type(frame: Any) -> Any:
    types = [x.categories.dtype if hasattr(x, "categories") else x for x in _types(frame)]
    if any(getattr(x, "kind", "O") not in "biuf" for x in types):
        return object
    return np.result_type(*(getattr(x, "numpy_dtype", getattr(x, "subtype", x)) for x in types))


def _values(name: str, partition: Any, boxed: bool) -> Any:
    if all(isinstance(dtype, np.dtype) for dtype in _types(partition)):
        return partition.values  # on a GPU, these stay there
    return partition.to_numpy(object) if boxed else containers.to_array(HOST, name, partition)[0]


def _index(partition: Any) -> Any:
    return getattr(partition, "index", partition).to_numpy()  # it may be an index itself


def _joined(parts: list[Any], width: tuple[int, ...], dtype: Any) -> Any:
    arrays = [da.from_delayed(part, (np.nan, *width), dtype) for part in parts]
    return da.concatenate(arrays, allow_unknown_chunksizes=True)
