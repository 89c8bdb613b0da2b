"""The shapes of problem that a metric can ask for."""

from xpmetrics._intake.rows import Rows


def require_one_per_row(rows: Rows) -> None:
    if rows.truth.ndim == rows.pred.ndim == len(rows.batch) + 1:
        return
    for name, count in zip(
        rows.origin.arguments, (rows.truth_columns, rows.pred_columns), strict=True
    ):
        if count is not None:
            raise ValueError(
                f"{name} must have one value per row, but has {count} columns; if those are the "
                "samples of several models, pass axis"
            )


def require_same_columns(rows: Rows, advice: str = "") -> None:
    if rows.truth.shape != rows.pred.shape and rows.truth_columns != rows.pred_columns:
        truth, pred = rows.origin.arguments
        raise ValueError(
            f"{truth} and {pred} must have the same number of columns, but have "
            f"{rows.truth_columns or 1} and {rows.pred_columns or 1}{advice}"
        )


def require_columns(rows: Rows) -> int:
    require_same_columns(rows)
    if rows.pred_columns is None:
        raise ValueError("{} and {} must have two or more columns".format(*rows.origin.arguments))
    return rows.pred_columns


def holds_indicators(rows: Rows) -> bool:
    """For predicted labels: check that both sides are alike, and say if they are multilabel."""
    require_same_columns(rows, "; for a score per class, pass from_logits=True or predict_labels")
    if rows.labels.names is not None and not rows.labels.text_pred:
        raise TypeError("{} holds strings, but {} holds numbers".format(*rows.origin.arguments))
    return rows.truth_columns is not None


def require_single_labels(rows: Rows) -> None:
    require_one_per_row(rows)
    holds_indicators(rows)
