"""The shapes and kinds of rows that come in parts, as in a stream or on Dask."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from xpmetrics._backend import Backend
from xpmetrics._intake.rows import KnownLabels, Origin, Rows


class RowFormat(NamedTuple):
    """All that a plan may depend on in a stream. It holds no array."""

    batch: tuple[int, ...]
    truth_columns: int | None
    pred_columns: int | None
    truth_kind: str  # "bool", "integer", "float" or "text"
    pred_kind: str

    @classmethod
    def of(cls, rows: Rows) -> "RowFormat":
        truth_kind = rows.ops.kind(rows.truth) if rows.labels.names is None else "text"
        pred_kind = "text" if rows.labels.text_pred else rows.ops.kind(rows.pred)
        return cls(rows.batch, rows.truth_columns, rows.pred_columns, truth_kind, pred_kind)

    def require_fit(self, other: "RowFormat") -> None:
        """Raise if rows of the `other` format cannot follow rows of this one."""
        if (self.batch, self.pred_columns) != (other.batch, other.pred_columns):
            raise ValueError(
                f"these rows do not fit the earlier ones: batch axes {other.batch} and "
                f"{other.pred_columns or 1} columns, against {self.batch} and "
                f"{self.pred_columns or 1}"
            )

    def example_rows(
        self,
        ops: Backend,
        arguments: tuple[str, str],
        columns: Iterable[str],
        *,
        size: int = 0,
        weight_kind: str | None = None,
        all_labels: list[Any] | None = None,
    ) -> Rows:
        """Return `size` rows of this format, all zero and all masked, to plan a metric by."""

        def zeros(kind: str, width: int | None = None) -> Any:
            dtype = {"bool": ops.xp.bool, "float": ops.float}.get(kind, ops.int)
            return ops.full((*self.batch, size, *([width] if width else [])), 0, dtype)

        names: list[str] | None = [] if self.truth_kind == "text" else None
        return Rows(
            ops,
            Origin(arguments, is_example=True),
            KnownLabels(names, self.pred_kind == "text", all_labels=all_labels),
            self.batch,
            size,
            zeros(self.truth_kind, self.truth_columns),
            zeros(self.pred_kind, self.pred_columns),
            weight=None if weight_kind is None else zeros(weight_kind),
            keep=zeros("bool"),
            columns={name: zeros("integer") for name in columns},
            streamed=True,
        )
