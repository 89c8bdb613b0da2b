"""What tells one metric of a stream from another: in a saved state, and in its arrays' names."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from xpmetrics._engine.options import as_json, constants_in
from xpmetrics._tools.selection import SelectedMetric


def description(item: SelectedMetric) -> dict[str, Any]:
    """As JSON: its name, its options, and a digest of the constants in a user's functions."""
    metric, options = item.configured.metric, _options(item)
    described: dict[str, Any] = {"name": metric.name, "options": _chosen_options(item)}
    if metric.definition is not None:
        described["options"]["definition"] = as_json(metric.definition)
    if constants := constants_in([metric.definition, *filter(callable, options.values())]):
        described["constants"] = _digest(constants)
    return described


def state_names(items: Sequence[SelectedMetric]) -> tuple[list[str], str]:
    """The name of each metric's arrays, and a digest of them all. Neither depends on their order.

    A name is the metric's in lower case, with `-2`, `-3` and so on if it recurs.
    """
    described = [
        (x.configured.metric.name, json.dumps(_chosen_options(x), sort_keys=True), repr(x.key))
        for x in items
    ]
    names, seen = [""] * len(items), Counter[str]()
    for place in sorted(range(len(items)), key=described.__getitem__):
        name = "_".join(re.findall("[A-Za-z0-9]+", described[place][0])).lower() or "metric"
        seen[name] += 1
        names[place] = name if seen[name] == 1 else f"{name}-{seen[name]}"
    return names, _digest(sorted(described))


def is_given_scores(item: SelectedMetric) -> bool:
    """Whether it is a metric of labels that is told how to make them from scores."""
    decision, from_logits = item.decision, item.configured.options.get("from_logits")
    return decision is not None and bool(from_logits or decision.label_threshold is not None)


def _options(item: SelectedMetric) -> dict[str, Any]:
    configured = item.configured
    options = {"class_weight": configured.class_weight, **configured.options}
    if is_given_scores(item):
        given = ("label_threshold", "pos_label", "labels")
        options = {name: getattr(item.decision, name) for name in given} | options
        if configured.metric.labels_only_name_columns and options["labels"] is None:
            options["labels"] = item.decision and item.decision.labels
    return options


def _chosen_options(item: SelectedMetric) -> dict[str, Any]:
    """Defaults are left out, so that a later release may add options."""
    defaults = {name: x.default for name, x in item.configured.metric.parameters.items()}
    plain = {name: as_json(x, name == "class_weight") for name, x in _options(item).items()}
    return {name: x for name, x in plain.items() if x != as_json(defaults.get(name))}


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
