"""`state_dict`: an accumulator's state as a flat dict of arrays. `docs/loops.md` has the format."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from xpmetrics._backend import HOST, Backend, NativeArray, arrays_in, backend_for_state, map_arrays
from xpmetrics._engine import retained
from xpmetrics._engine.options import as_json, fetched
from xpmetrics._intake.row_format import RowFormat
from xpmetrics._tools.streams import held_arrays, running, state, version_1
from xpmetrics._tools.streams.descriptions import description, is_given_scores
from xpmetrics._tools.streams.seen_queries import SeenQueries
from xpmetrics._tools.streams.setup import Setup
from xpmetrics._tools.streams.state import Held, State

VERSION = 2

_ROWS = ("batch", "truth_columns", "pred_columns", "truth_kind", "pred_kind")


def save(
    setup: Setup,
    row_format: RowFormat | None,
    stored: State,
    held: Held,
    queries: SeenQueries | None,
) -> dict[str, Any]:
    """The state on the host, each array flat and under its name, with a version and a header."""
    ops = backend_for_state(arrays_in((stored, held)))
    ops.runner.refuse_trace(TypeError("state_dict copies to the host: call it outside the trace"))
    metrics = dict(zip(setup.names, map(description, setup.selection.items), strict=True))
    arrays: dict[str, NativeArray] = {}
    if row_format is not None:
        on_host = running.load(HOST, setup, {name: fetched(x) for name, x in stored.items()})
        arrays = {name: np.asarray(x) for name, x in on_host.items()}
        for name, chunks in held.items():
            arrays |= held_arrays.by_name(name, _joined_on_host(chunks, len(row_format.batch)))
    if queries is not None:
        arrays["queries"] = queries.as_array()
    header = {
        **_settings(setup),
        "metrics": metrics,
        "rows": row_format and dict(zip(_ROWS, row_format, strict=True)),
        "arrays": {key: [x.dtype.name, list(x.shape)] for key, x in sorted(arrays.items())},
    }
    text = json.dumps(header, sort_keys=True).encode()
    saved = {
        "version": np.array([VERSION], np.int32),
        "header": np.frombuffer(text, np.uint8).copy(),
    }
    return saved | {key: _packed(x) for key, x in sorted(arrays.items())}


def load(
    setup: Setup, saved: Mapping[str, Any]
) -> tuple[RowFormat | None, State, Held, SeenQueries | None]:
    """The inverse of `save`, for any format version so far."""
    version, header = _header(saved)
    for name, own in _settings(setup).items():
        if header[name] != own:
            raise ValueError(f"the state has {name}={header[name]}, but this accumulator {own}")
    if others := sorted(saved.keys() - {"version", "header", *header["arrays"]}):
        raise ValueError(f"the state has keys that state_dict did not give it: {others}")
    arrays = {key: _unpacked(saved, key, *form) for key, form in header["arrays"].items()}
    if version == 1:
        version_1.upgrade(header, arrays)
    names = _matched(setup, header, version)
    if version == 1 and version_1.is_head(header):
        pos_labels = (metric.options.get("pos_label") for metric in setup.metrics)
        version_1.keep_positive_column(header, arrays, dict(zip(names, pos_labels, strict=True)))
    if header["rows"] is None:
        return None, {}, {}, None
    batch, *rest = (header["rows"][name] for name in _ROWS)
    row_format = RowFormat(tuple(batch), *rest)
    own, saved_name = setup.state_names(row_format), dict(zip(setup.names, names, strict=True))

    def first_saved_name(metrics: list[int]) -> str:
        return min(names[place] for place in metrics)

    fixed = blank(setup, row_format)
    for name, example in fixed.items():
        metric, _, part = name.rpartition("-")
        if part.startswith("bins_"):
            key = f"{first_saved_name(own.sweeps[metric].metrics)}-{part}"
        else:
            key = f"{saved_name[metric]}-{part}" if metric else name
        if key not in arrays or arrays[key].shape != example.shape:
            raise ValueError(
                f"the state has no {key!r} of shape {example.shape}, as these metrics need"
            )
        fixed[name] = arrays[key]
    chunks = {
        name: held_arrays.chunk_in(first_saved_name(metrics), arrays)
        for name, metrics in sorted(own.held.items())
    }
    held: Held = {name: (chunk,) for name, chunk in chunks.items() if chunk is not None}
    queries = SeenQueries([arrays["queries"]]) if "queries" in arrays else None
    return row_format, fixed, held, queries


def blank(setup: Setup, row_format: RowFormat) -> State:
    """The state of no rows, on the host."""

    def work(ops: Backend) -> State:
        rows = row_format.example_rows(ops, setup.arguments, setup.columns, size=1)
        names, grouping = setup.state_names(row_format), setup.grouping(rows, None)
        return state.add(setup, names, {}, rows, grouping)[0]

    fixed: State = HOST.runner.run(work)
    return fixed


# What the state is of


def _settings(setup: Setup) -> dict[str, Any]:
    axis = "items" if setup.row_kind.unit == "item" else setup.row_kind.axis
    settings = {"axis": axis, "bins": setup.given_bins, "group_count": setup.group_count}
    settings["intervals"] = setup.intervals
    return {name: as_json(value) for name, value in settings.items()}


def _matched(setup: Setup, header: dict[str, Any], version: int) -> list[str]:
    """The name under which each of the accumulator's metrics was saved. A misfit raises."""
    saved = header["metrics"]
    left, names, seen = dict(saved), [], dict[str, Any]()
    for item in setup.selection.items:
        own = description(item)
        if version == 1:
            own = version_1.description(own, is_given_scores(item), version_1.is_head(header))
        # Such as two lambdas, which one name cannot tell apart.
        if seen.setdefault(json.dumps(own, sort_keys=True), item.metric) != item.metric:
            raise ValueError(f"two metrics of your own are named {own['name']!r}: name them apart")
        name = next((name for name, each in left.items() if each == own), None)
        if name is None:
            listed = ", ".join(map(_shown, saved.values()))
            raise ValueError(f"the state lacks {_shown(own)}: it holds {listed}")
        names.append(name)
        del left[name]
    if left:
        raise ValueError(f"the state also holds {', '.join(map(_shown, left.values()))}")
    return names


def _shown(metric: dict[str, Any]) -> str:
    options = ", ".join(f"{name}={x!r:.80}" for name, x in sorted(metric["options"].items()))
    constants = f" with the constants {metric['constants']}" if "constants" in metric else ""
    return f"{metric['name']}({options}){constants}"


def _header(saved: Mapping[str, Any]) -> tuple[int, dict[str, Any]]:
    version = _on_host(saved, "version").ravel().tolist()
    if len(version) != 1:
        raise ValueError("the state's 'version' is truncated or damaged")
    if version[0] not in range(1, VERSION + 1):
        raise ValueError(
            f"the state has format version {version[0]}, but this release of "
            f"xpmetrics reads versions 1 to {VERSION}: a newer one needs an upgrade"
        )
    text = _on_host(saved, "header").astype(np.uint8).tobytes()
    try:
        header = {"intervals": False} | json.loads(text)  # which version 1 did not have
        keys = ("axis", "bins", "group_count", "intervals", "metrics", "rows", "arrays")
        return version[0], {key: header[key] for key in keys}
    except (ValueError, KeyError, TypeError):
        raise ValueError("the state's 'header' is truncated or damaged") from None


# The arrays


def _joined_on_host(chunks: retained.Chunks, depth: int) -> retained.Chunk:
    def on_host(x: NativeArray) -> NativeArray:
        x = np.asarray(fetched(x))
        return x.astype(np.float32) if x.dtype.name == "bfloat16" else x

    return retained.joined(HOST, map_arrays(on_host, chunks), depth)


def _words(dtype: np.dtype[Any]) -> int:
    """How many int32 an element is saved as; 0 if it is narrow enough as it is."""
    return dtype.itemsize // 4 if dtype.itemsize > 4 else 0


def _packed(x: NativeArray) -> NativeArray:
    """Flat and little-endian, and in 32-bit words if it is wider, which JAX cannot narrow."""
    flat = np.array(x, x.dtype.newbyteorder("<"), order="C").reshape(-1)
    return flat.view("<i4") if _words(x.dtype) else flat


def _unpacked(saved: Mapping[str, Any], key: str, type_name: str, shape: list[int]) -> NativeArray:
    packed, dtype = _on_host(saved, key), np.dtype(type_name)
    size = int(np.prod(shape)) * (_words(dtype) or 1)
    expected = np.dtype(np.int32) if _words(dtype) else dtype
    if packed.shape != (size,) or packed.dtype.name != expected.name:
        raise ValueError(
            f"the state's {key!r} is truncated or changed: it must hold {size} values of "
            f"{expected}, but has shape {packed.shape} and type {packed.dtype}"
        )
    flat = packed.astype(expected.newbyteorder("<")).view(dtype.newbyteorder("<"))
    return flat.astype(dtype, copy=False).reshape(shape)


def _on_host(saved: Mapping[str, Any], key: str) -> NativeArray:
    if key not in saved:
        raise ValueError(f"the state lacks the key {key!r}")
    return np.asarray(fetched(saved[key]))
