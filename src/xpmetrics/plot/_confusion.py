"""The confusion matrix as a heat map."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes

import xpmetrics as xm
from xpmetrics._backend import Array, backend_for
from xpmetrics._intake.classes import label_list
from xpmetrics._types import ArrayLike, Axis, ClassWeight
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
    sample_weight, class_weight, where, axis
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
    else:
        names = list(range(size)) if num_classes else _classes_present(y_true, y_pred, where)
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


def _classes_present(y_true: Array, y_pred: Array, where: Array | None) -> list[Any]:
    """The sorted labels of the rows that count, which are the matrix's classes."""
    arrays = (y_true, y_pred)
    masks = [~np.ma.getmaskarray(y) for y in (*arrays, where) if np.ma.isMaskedArray(y)]
    masks += [] if where is None else [where]
    ops = backend_for(y_pred, y_true, where)
    found = []
    with ops.runner.context():
        xp = ops.xp
        for labels in arrays:
            values = xp.reshape(ops.asarray(labels), (-1,))
            if masks:
                keep = ops.full(values.shape, True, xp.bool)
                for mask in masks:
                    shaped = xp.broadcast_to(ops.asarray(mask), ops.asarray(labels).shape)
                    keep = keep & xp.reshape(xp.astype(shaped, xp.bool), (-1,))
                values = ops.compress(keep, values)[0]
            if not isinstance(values, np.ndarray):
                values = ops.to_host(ops.distinct(ops.as_int(values)))
            found += np.unique(values).tolist()
    return sorted(set(found))


def _as_text(name: Any) -> str:
    text = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(name))
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 3]}..."
