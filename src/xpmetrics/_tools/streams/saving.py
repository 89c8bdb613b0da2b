"""`state_dict`: an accumulator's state as a flat dict of arrays. `docs/loops.md` has the format."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from xpmetrics._backend import HOST, Array, Backend, arrays_in, backend_for_state, with_arrays
from xpmetrics._engine import retained
from xpmetrics._engine.options import as_json, constants_in, fetched
from xpmetrics._intake.axes import Items, Regrouping
from xpmetrics._intake.row_format import RowFormat
from xpmetrics._tools.selection import Selected
from xpmetrics._tools.streams import state, version_1
from xpmetrics._tools.streams.running import Stored
from xpmetrics._tools.streams.seal import is_broken
from xpmetrics._tools.streams.seen_queries import SeenQueries
from xpmetrics._tools.streams.setup import Setup, StreamLayout
from xpmetrics._tools.streams.state import Fixed, Held
from xpmetrics._tools.streams.tally import Tally

VERSION = 2

_ROWS = ("batch", "truth_columns", "pred_columns", "truth_kind", "pred_kind")
_CHECKS = ("faults", "weight", "least_negative", "greatest_negative", "evidence")
_BINS = ("low", "high", "fixed", "even")
_HELD = ("truth", "pred", "weight", "where")


def save(
    setup: Setup,
    row_format: RowFormat | None,
    stored: Stored | None,
    held: Held,
    queries: SeenQueries | None,
) -> dict[str, Any]:
    ops = backend_for_state(arrays_in((stored, held)))
    ops.runner.refuse_trace(TypeError("state_dict copies to the host: call it outside the trace"))
    metrics, names = _described(setup)
    arrays: dict[str, Array] = {}
    if row_format is not None and stored is not None:
        is_broken(fetched(stored.seal))
        layout = setup.layout(HOST, row_format)
        fixed = with_arrays(
            stored.fixed, (HOST.runner.load(fetched(x)) for x in arrays_in(stored.fixed))
        )
        _each_array(layout, names, fixed, arrays.setdefault)
        for key, chunks in held.items():
            arrays |= _rows_on_host(_shared_name(layout, names, key), chunks, len(row_format.batch))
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
) -> tuple[RowFormat | None, Stored | None, Held, SeenQueries | None]:
    if not isinstance(saved, Mapping):
        raise TypeError(f"state must be what state_dict gave, not {type(saved).__name__}")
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
        return None, None, {}, None
    batch, *rest = (header["rows"][name] for name in _ROWS)
    row_format = RowFormat(tuple(batch), *rest)
    layout = setup.layout(HOST, row_format)

    def saved_as(key: str, example: Array) -> Array:
        if key not in arrays or arrays[key].shape != example.shape:
            raise ValueError(
                f"the state has no {key!r} of shape {example.shape}, as these metrics need"
            )
        return arrays[key]

    fixed = _each_array(layout, names, blank(setup, row_format), saved_as)
    held = {
        key: _held_rows(_shared_name(layout, names, key), arrays) for key in sorted(layout.held)
    }
    held = {key: chunks for key, chunks in held.items() if chunks}
    queries = SeenQueries([arrays["queries"]]) if "queries" in arrays else None
    return row_format, Stored(fixed), held, queries


def blank(setup: Setup, row_format: RowFormat) -> Fixed:
    """The state of no rows, on the host."""

    def work(ops: Backend) -> Fixed:
        rows = row_format.example_rows(ops, setup.arguments, setup.columns, size=1)
        return state.add(setup.layout(ops, row_format), None, rows, setup.grouping(rows, None))[0]

    fixed: Fixed = HOST.runner.run(work)
    return fixed


# What the state is of


def _settings(setup: Setup) -> dict[str, Any]:
    axis = setup.axis.value if isinstance(setup.axis, Items) else setup.axis
    axis = axis.axis if isinstance(axis, Regrouping) else axis
    settings = {"axis": axis, "bins": setup.given_bins, "group_count": setup.group_count}
    return {name: as_json(value) for name, value in settings.items()}


def _description(item: Selected) -> dict[str, Any]:
    """Defaults are left out, so that a later release may add options."""
    metric, configured = item.configured.metric, item.configured
    options = {"class_weight": configured.class_weight, **configured.options}
    defaults = {name: x.default for name, x in metric.parameters.items()}
    if _is_given_scores(item):
        given = ("label_threshold", "pos_label", "labels")
        options = {name: getattr(item.decision, name) for name in given} | options
        if metric.labels_only_name_columns and options["labels"] is None:
            options["labels"] = item.decision and item.decision.labels
    plain = {name: as_json(value, name == "class_weight") for name, value in options.items()}
    chosen = {name: x for name, x in plain.items() if x != as_json(defaults.get(name))}
    if metric.definition is not None:
        chosen["definition"] = as_json(metric.definition)
    described = {"name": metric.name, "options": chosen}
    if constants := constants_in([metric.definition, *filter(callable, options.values())]):
        described["constants"] = hashlib.sha256(json.dumps(constants).encode()).hexdigest()[:16]
    return described


def _is_given_scores(item: Selected) -> bool:
    decision, from_logits = item.decision, item.configured.options.get("from_logits")
    return decision is not None and bool(from_logits or decision.label_threshold is not None)


def _described(setup: Setup) -> tuple[dict[str, Any], list[str]]:
    """Each metric by the name of its arrays, which its place does not change; and those names."""
    described = [_description(item) for item in setup.selection.items]
    metrics, names, seen = {}, [""] * len(described), Counter[str]()
    for place, each in sorted(enumerate(described), key=lambda x: json.dumps(x[1], sort_keys=True)):
        name = "_".join(re.findall("[A-Za-z0-9]+", each["name"])).lower() or "metric"
        seen[name] += 1
        names[place] = name if seen[name] == 1 else f"{name}-{seen[name]}"
        metrics[names[place]] = each
    return metrics, names


def _matched(setup: Setup, header: dict[str, Any], version: int) -> list[str]:
    """The saved name of each metric."""
    saved = header["metrics"]
    left, names, seen = dict(saved), [], dict[str, Any]()
    for item in setup.selection.items:
        own = _description(item)
        if version == 1:
            own = version_1.description(own, _is_given_scores(item), version_1.is_head(header))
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
        header = json.loads(text)
        return version[0], {
            key: header[key] for key in ("axis", "bins", "group_count", "metrics", "rows", "arrays")
        }
    except (ValueError, KeyError, TypeError):
        raise ValueError("the state's 'header' is truncated or damaged") from None


# The arrays


def _shared_name(layout: StreamLayout, names: list[str], key: str) -> str:
    """What several metrics share is saved under the first of their names."""
    return min(names[place] for place in layout.users[key])


def _each_array(
    layout: StreamLayout, names: list[str], fixed: Fixed, visit: Callable[[str, Array], Array]
) -> Fixed:
    """With each array replaced by `visit(its key, it)`."""

    def part(prefix: str, tree: Any, fields: Any = None) -> Any:
        leaves = arrays_in(tree)
        keys = (f"{prefix}_{field}" for field in fields or range(len(leaves)))
        return with_arrays(
            tree, [visit(key, np.asarray(x)) for key, x in zip(keys, leaves, strict=False)]
        )

    tallies, name_of = {}, dict(zip(layout.setup.keys, names, strict=True))
    for key, (validity, values, residues) in fixed.tallies.items():
        tallies[key] = Tally(
            part(f"{name_of[key]}-check", validity, _CHECKS),
            part(f"{name_of[key]}-sum", values),
            part(f"{name_of[key]}-residue", residues),
        )
    binned = {
        key: part(f"{_shared_name(layout, names, key)}-bins", each, _BINS)
        for key, each in fixed.binned.items()
    }
    return Fixed(tallies, binned, visit("weight_kind", np.asarray(fixed.weights)))


def _rows_on_host(name: str, chunks: retained.Chunks, depth: int) -> dict[str, Array]:
    def on_host(x: Array) -> Array:
        x = np.asarray(fetched(x))
        return x.astype(np.float32) if x.dtype.name == "bfloat16" else x

    chunks = with_arrays(chunks, map(on_host, arrays_in(chunks)))
    *parts, columns = retained.joined(HOST, chunks, depth)
    arrays = {
        f"{name}-rows_{part}": x for part, x in zip(_HELD, parts, strict=True) if x is not None
    }
    return arrays | {f"{name}-column_{column}": x for column, x in columns.items()}


def _held_rows(name: str, arrays: dict[str, Array]) -> retained.Chunks:
    parts, prefix = [arrays.get(f"{name}-rows_{part}") for part in _HELD], f"{name}-column_"
    columns = {key.removeprefix(prefix): x for key, x in arrays.items() if key.startswith(prefix)}
    return () if parts[0] is None else (retained.Chunk._make([*parts, columns]),)


def _words(dtype: np.dtype[Any]) -> int:
    """How many int32 an element is saved as; 0 if it is narrow enough as it is."""
    return dtype.itemsize // 4 if dtype.itemsize > 4 else 0


def _packed(x: Array) -> Array:
    flat = np.array(x, x.dtype.newbyteorder("<"), order="C").reshape(-1)
    return flat.view("<i4") if _words(x.dtype) else flat


def _unpacked(saved: Mapping[str, Any], key: str, type_name: str, shape: list[int]) -> Array:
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


def _on_host(saved: Mapping[str, Any], key: str) -> Array:
    if key not in saved:
        raise ValueError(f"the state lacks the key {key!r}")
    return np.asarray(fetched(saved[key]))
