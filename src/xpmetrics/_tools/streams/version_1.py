"""From a state in format version 1 to the current one."""

import math
from typing import Any

import numpy as np

from xpmetrics._backend import NativeArray

_NAMING_COLUMNS = ("accuracy_score", "hamming_loss", "zero_one_loss")
_PRECISION = "average_precision_score"
# Today's sums of each metric of moments: the place that each had, or None for a new unit.
_PAIR = (0, 1, 2, 3, None, 4, 5, 6, 7, None)  # twice the weight, mean, rounding, spread and unit
_ERRORS_AND_SPREAD = (0, None, 2, 3, 4, 5, None, 6)  # a total and its unit, those five, the rows
_MOMENTS = {
    "pearson_corrcoef": (*_PAIR, 8),
    "concordance_corrcoef": (*_PAIR, 8),
    "explained_variance_score": _PAIR,
    "r2_score": _ERRORS_AND_SPREAD,
    "d2_tweedie_score": _ERRORS_AND_SPREAD,
}


def description(own: dict[str, Any], is_given_scores: bool, of_head: bool) -> dict[str, Any]:
    """How version 1 wrote down the metric that `own` describes."""
    name, options = _inner_name(own), dict(own["options"])
    if name in _NAMING_COLUMNS and not is_given_scores:
        options.pop("labels", None)  # a tool's `labels` did not reach these
    options.pop("ignore_index", None)  # those rows were masked with `where`
    if name == _PRECISION and of_head:
        options.pop("pos_label", None)  # both classes were held
    if options.get("min_grade") == 1:
        del options["min_grade"]  # it was the default
    return {"name": own["name"], "options": options}


def is_head(header: dict[str, Any]) -> bool:
    """Whether its rows had one label and two columns."""
    rows = header["rows"]
    return rows is not None and (rows["truth_columns"], rows["pred_columns"]) == (None, 2)


def upgrade(header: dict[str, Any], arrays: dict[str, NativeArray]) -> None:
    """Bring both up to date, in place."""
    rows = header["rows"]
    if rows is None:
        return
    for key, metric in header["metrics"].items():
        name, options = metric["name"], metric["options"]
        if (weight := arrays.get(f"{key}-check_weight")) is not None:
            # The rows so far were accepted, and nothing that follows can make them a lookalike.
            arrays[f"{key}-check_evidence"] = np.where(weight > 0, -math.inf, 0.0)
        if name == "multilabel_confusion_matrix" and rows["truth_columns"] is not None:
            for part in ("sum", "residue"):  # no cell could be masked
                if (like := arrays.get(f"{key}-{part}_0")) is not None:
                    arrays[f"{key}-{part}_5"] = np.zeros_like(like)
        if name in _MOMENTS and f"{key}-sum_0" in arrays:
            _add_units(key, _MOMENTS[name], arrays)
        if is_head(header) and name in ("calibration_error", "calibration_curve"):
            options.pop("pos_label", None)  # it was ignored: these are bins of the top label


def _add_units(key: str, places: tuple[int | None, ...], arrays: dict[str, NativeArray]) -> None:
    """Every value was in a unit of 1."""
    old = {place: arrays[f"{key}-sum_{place}"] for place in places if place is not None}
    if places == _ERRORS_AND_SPREAD:  # of the sums, only the count of rows still has a residue
        old[0] = old[0] + arrays[f"{key}-residue_0"]
        arrays[f"{key}-residue_0"] = arrays[f"{key}-residue_2"]
    for at, place in enumerate(places):
        arrays[f"{key}-sum_{at}"] = (
            np.ones_like(arrays[f"{key}-sum_{at - 1}"]) if place is None else old[place]
        )


def keep_positive_column(
    header: dict[str, Any], arrays: dict[str, NativeArray], pos_labels: dict[str, Any]
) -> None:
    """Average precision held both columns of a binary head, and now needs the positive one.

    `pos_labels` holds the option of each metric, by its saved name.
    """
    before, metrics = dict(arrays), header["metrics"]
    class_axis = len(header["rows"]["batch"]) + (header["group_count"] is not None)
    # Metrics that read the rows alike stored them once, under the first of their names.
    owners: dict[str, str] = {}
    for key in sorted(metrics):
        options = metrics[key]["options"]
        if metrics[key]["name"] not in (_PRECISION, "roc_auc_score"):
            continue
        reading = repr([options.get(x) for x in ("class_weight", "from_logits", "labels")])
        sweep = [options.get("average") == "micro", options.get("multi_class") == "ovo"]
        owner = owners.setdefault(reading + repr(header["bins"] and sweep), key)
        is_mean = options.get("average", "macro") in ("macro", "weighted")
        is_binary = metrics[key]["name"] == _PRECISION and is_mean
        column = int(pos_labels[key] != min(options.get("labels", [0, 1])))
        for saved_key, x in before.items():
            part = saved_key.removeprefix(f"{owner}-")
            if part != saved_key and part.startswith(("rows_", "column_", "bins_")):
                arrays[f"{key}-{part}"] = (
                    _of_column(part, x, column, class_axis) if is_binary else x
                )


def _of_column(part: str, x: NativeArray, column: int, class_axis: int) -> NativeArray:
    if part == "rows_truth":
        return x == column
    if part == "rows_pred":
        return x[..., column]
    has_classes = part.startswith("bins_") and x.shape[class_axis : class_axis + 1] == (2,)
    return np.take(x, column, axis=class_axis) if has_classes else x


def _inner_name(metric: dict[str, Any]) -> str:
    return str(metric["name"]).removeprefix("mean_over_items(").removesuffix(")")
