"""Dask's series and dataframes as arrays whose rows stay together.

Dask optimises each column for itself, so after a join or a sort each would get a shuffle of its
own, and with it its own order of rows.
"""

from collections.abc import Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np

from xpmetrics._backend import HOST
from xpmetrics._intake import containers

# The tasks of the shuffles whose order of rows changes from run to run: on disk, and peer to peer.
_UNORDERED = ("diskshuffle-", "shuffle-barrier-")


def is_frame(value: Any) -> bool:
    return hasattr(value, "to_dask_array")


def shuffled_apart(inputs: dict[str, Any]) -> list[str]:
    """The inputs that went through shuffles that some others did not.

    Only a sorted index with no repeats gives the rows of those an order to rely on.
    """
    shuffles = {name: _shuffles_in(value) for name, value in inputs.items()}
    apart = []
    for name, value in inputs.items():
        other = next((x for x in inputs if shuffles[x] != shuffles[name]), None)
        if shuffles[name] and other is not None:
            if not (is_frame(value) and value.known_divisions):
                raise ValueError(
                    f"the rows of {name} and {other} cannot be shown to belong together, as they "
                    "do not come out of the same join or sort, whose order of rows varies: pass "
                    "columns of one Dask dataframe, as they are"
                )
            apart.append(name)
    return apart


def cut_alike(inputs: dict[str, Any]) -> dict[str, Any]:
    """With sorted frames cut at the same keys, if they span the same."""
    cuts = {name: x.divisions for name, x in inputs.items() if is_frame(x) and x.known_divisions}
    if len({(ends[0], ends[-1]) for ends in cuts.values()}) > 1:
        return inputs
    divisions = max(cuts.values(), key=len)
    return inputs | {name: inputs[name].repartition(divisions=divisions) for name in cuts}


def _shuffles_in(value: Any) -> set[str]:
    graph = value.__dask_graph__() if dask.is_dask_collection(value) else {}
    layers = getattr(graph, "layers", {"": graph})
    names = {
        key if isinstance(key, str) else key[0]
        for name, layer in layers.items()
        if "rechunk" not in name and getattr(layer, "is_materialized", lambda: True)()
        for key in layer
        if isinstance(key, str | tuple)
    }
    return {name for name in names if isinstance(name, str) and name.startswith(_UNORDERED)}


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
    """Of one graph, in which a shuffle that the frames share runs once."""
    if len({frame.npartitions for frame in frames}) == 1:
        import dask.dataframe as dd

        # One expression is optimised as a whole, so that unused columns are still not read.
        settings = {"enforce_metadata": False, "align_dataframes": False}
        whole = dd.map_partitions(_together, *frames, meta=(None, object), **settings)
        parts = whole.to_delayed()
        if len(_shuffles_in(parts[0])) <= len(_shuffles_in(whole)):
            return [[part[place] for part in parts] for place in range(len(frames))]
    return [frame.to_delayed(optimize_graph=not _shuffles_in(frame)) for frame in frames]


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
