"""`--plot`: one figure of the curves."""

import io
import math
import warnings
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

import xpmetrics as xm
from xpmetrics import plot
from xpmetrics.cli.computing import Calculator
from xpmetrics.cli.messages import InputError, printable

_PANEL_INCHES = (4.3, 3.9)
_LONGEST_NAME = 32
_FEWEST_BINS, _MOST_BINS = 10, 80


def write(path: str, calculator: Calculator, has_curves: bool, eer_method: Any) -> None:
    rows, trials, systems = calculator.rows, calculator.trials, len(calculator.scales)
    names: list[str | None] = [None] if systems == 1 else list(map(_literal, trials.systems))
    if systems == 2:
        names = [f"{letter}: {name}" for letter, name in zip("AB", names, strict=True)]
    shape = (2, max(3, systems)) if has_curves else (1, systems)
    size = (_PANEL_INCHES[0] * shape[1], _PANEL_INCHES[1] * shape[0])
    figure = Figure(figsize=size, layout="constrained")
    if not has_curves:
        for place, (name, prediction) in enumerate(zip(names, rows.predictions, strict=True)):
            labels = calculator.predicted_labels(prediction, 1, None)
            _confusion(figure.add_subplot(1, systems, place + 1), calculator, labels, name)
    else:
        # Three curves lie above each system's distributions. One system also gets its confusions.
        grid = figure.add_gridspec(2, 1)
        curves, panels = (
            grid[0].subgridspec(1, 3),
            grid[1].subgridspec(1, 3 if systems == 1 else systems),
        )
        roc, precision_recall, det = (figure.add_subplot(curves[at]) for at in range(3))
        for system, (name, scores) in enumerate(zip(names, rows.predictions, strict=True)):
            common: dict[str, Any] = {"sample_weight": rows.weight, "label": name}
            plot.roc(rows.truth, scores, ax=roc, **common)
            plot.precision_recall(rows.truth, scores, ax=precision_recall, **common)
            plot.det(rows.truth, scores, ax=det, method=eer_method, **common)
            sign, threshold, _ = calculator.scales[system]
            if threshold is None:
                point = xm.equal_error_rate(
                    rows.truth, scores, method=eer_method, sample_weight=rows.weight
                )
                cut = sign * float(point.threshold)
            else:
                cut = threshold
            ax = figure.add_subplot(panels[:2] if systems == 1 else panels[system])
            as_stored = scores if sign > 0 else -scores
            _distribution(ax, calculator, as_stored, cut, name)
            if systems == 1:
                labels = calculator.predicted_labels(scores, sign, cut)
                _confusion(figure.add_subplot(panels[2]), calculator, labels, None)

    picture = io.BytesIO()  # A failed drawing must not replace an earlier picture.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(picture, format=Path(path).suffix[1:].lower(), dpi=120)
    try:
        Path(path).write_bytes(picture.getvalue())
    except OSError as error:
        raise InputError(f"--plot: cannot write {path}: {error.strerror}") from None


def _distribution(
    ax: Axes, calculator: Calculator, scores: Any, cut: float, name: str | None
) -> None:
    rows = calculator.rows
    bins = min(max(math.isqrt(scores.shape[0]), _FEWEST_BINS), _MOST_BINS)
    plot.score_distribution(
        rows.truth, scores, threshold=cut, bins=bins, sample_weight=rows.weight, ax=ax
    )
    ax.set_title(name or "", fontsize="medium")
    classes = dict(zip(("negative", "positive"), calculator.trials.classes or [], strict=True))
    legend = ax.get_legend()
    for entry in legend.get_texts() if legend else []:
        side = entry.get_text()
        if classes.get(side, side) != side:
            entry.set_text(f"{side}: {_literal(classes[side])}")


def _confusion(ax: Axes, calculator: Calculator, predicted: Any, name: str | None) -> None:
    classes = calculator.trials.classes or []
    plot.confusion_matrix(
        calculator.rows.truth,
        predicted,
        num_classes=len(classes),
        display_labels=classes,
        sample_weight=calculator.rows.weight,
        ax=ax,
        label=name,
    )


def _literal(text: str) -> str:
    short = text if len(text) <= _LONGEST_NAME else f"...{text[-_LONGEST_NAME:]}"
    return printable(short).replace("$", r"\$")  # Dollars would start mathtext.
