"""The confusion matrix as a heat map."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes

import xpmetrics as xm
from xpmetrics._backend import backend_for
from xpmetrics._engine.call import on_rows
from xpmetrics._intake.classes import label_list
from xpmetrics._intake.decoders import show
from xpmetrics._intake.layout import RowKind
from xpmetrics._intake.rows import Inputs, Rows, distinct_labels
from xpmetrics._types import ArrayLike, Axis, ClassWeight, Label
from xpmetrics.plot._axes import axes_or_new
from xpmetrics.plot._thinning import to_host

_MOST_ANNOTATED = 12
_MOST_TICKS = 25
_LONGEST_NAME = 20


def confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    normalize: Literal["true", "pred", "all"] | None = None,
    num_classes: int | None = None,
    class_weight: ClassWeight | None = None,
    where: ArrayLike | None = None,
    ignore_index: Label | None = None,
    axis: Axis = 0,
    display_labels: Sequence[Any] | None = None,
    ax: Axes | None = None,
    label: str | None = None,
) -> Axes:
    """Draw `confusion_matrix`, true classes down and predicted ones across.

    Parameters
    ----------
    y_true, y_pred
        The true and the predicted label of each row.
    labels, normalize, num_classes
        As in `xpmetrics.confusion_matrix`.
    display_labels
        Names to show for the classes.
    ax
        The axes to draw on; by default, those of a new figure.
    label
        The title.
    sample_weight, class_weight, where, ignore_index, axis
        The shared keywords: see `xpmetrics`.

    Returns
    -------
    Axes
        Those that were drawn on.

    Examples
    --------
    >>> ax = xm.plot.confusion_matrix(["cat", "dog"], ["cat", "cat"])
    """
    counts = xm.confusion_matrix(
        y_true,
        y_pred,
        labels=labels,
        sample_weight=sample_weight,
        normalize=normalize,
        num_classes=num_classes,
        class_weight=class_weight,
        where=where,
        ignore_index=ignore_index,
        axis=axis,
    )
    if counts.ndim != 2:
        raise ValueError(f"one plot shows one matrix, but the result has shape {counts.shape}")
    matrix = to_host(backend_for(counts), counts)
    size = len(matrix)
    if display_labels is not None:
        names = list(display_labels)
    elif labels is not None:
        names = label_list(labels)
    elif num_classes:
        names = list(range(size))
    else:
        names = _classes_present(Inputs(y_true, y_pred, None, where, {}, ignore_index), axis)
    if len(names) != size:
        raise ValueError(f"display_labels has {len(names)} names for {size} classes")

    ax = axes_or_new(ax)
    image = ax.imshow(matrix, cmap="Blues", vmin=0, interpolation="nearest")
    ticks = range(0, size, -(-size // _MOST_TICKS))
    texts = [_as_text(names[tick]) for tick in ticks]
    crowded = sum(map(len, texts)) > 36
    ax.set_xticks(ticks, texts, parse_math=False, rotation=90 if crowded else 0)
    ax.set_yticks(ticks, texts, parse_math=False)
    ax.set(xlabel="Predicted", ylabel="True")
    ax.grid(visible=False)
    if label:
        ax.set_title(label)
    if size > _MOST_ANNOTATED:
        ax.figure.colorbar(image, ax=ax)
        return ax
    whole = normalize is None and (matrix == matrix.round()).all()
    fractional = ".3g" if normalize is None or size <= 5 else ".2f"
    for (row, column), value in np.ndenumerate(matrix):
        ax.text(
            column,
            row,
            format(value, ",.0f" if whole or value >= 1000 else fractional),
            ha="center",
            va="center",
            color="white" if value > matrix.max() / 2 else "black",
            fontsize="medium" if size <= 5 else "xx-small",
        )
    return ax


def _classes_present(inputs: Inputs, axis: Axis) -> list[Any]:
    """The sorted labels of the rows that count, which are the matrix's classes."""

    def work(rows: Rows) -> list[Any]:
        found = [show(rows, code) for code in distinct_labels(rows, "truth", "pred")]
        are_flags = rows.ops.kind(rows.truth) == rows.ops.kind(rows.pred) == "bool"
        return list(map(bool, found)) if are_flags else found

    return on_rows(work, inputs, RowKind(axis), ("y_true", "y_pred"))


def _as_text(name: Any) -> str:
    text = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(name))
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 3]}..."
