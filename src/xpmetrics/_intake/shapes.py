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
