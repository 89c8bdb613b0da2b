"""Rows that come in parts: what the accumulator and Dask have in common."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from xpmetrics._backend import Backend
from xpmetrics._engine.gather import Gathered, Share, gather
from xpmetrics._engine.plan import Plan
from xpmetrics._intake.class_weight import class_factor
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Samples
from xpmetrics._statistics.mergeable import Mergeable
from xpmetrics._statistics.sweep import Ask


class Form(NamedTuple):
    """All that a plan may depend on in a stream. It holds no array."""

    batch: tuple[int, ...]
    truth_columns: int | None
    pred_columns: int | None
    truth_kind: str  # "bool", "integer", "float" or "text"
    pred_kind: str

    @classmethod
    def of(cls, rows: Rows) -> "Form":
        truth_kind = rows.ops.kind(rows.truth) if rows.names is None else "text"
        pred_kind = "text" if rows.text_pred else rows.ops.kind(rows.pred)
        return cls(rows.batch, rows.truth_columns, rows.pred_columns, truth_kind, pred_kind)

    def require_fit(self, other: "Form") -> None:
        if (self.batch, self.pred_columns) != (other.batch, other.pred_columns):
            raise ValueError(
                f"these rows do not fit the earlier ones: batch axes {other.batch} and "
                f"{other.pred_columns or 1} columns, against {self.batch} and "
                f"{self.pred_columns or 1}"
            )

    def specimen(
        self,
        ops: Backend,
        arguments: tuple[str, str],
        size: int = 0,
        weight_kind: str | None = None,
    ) -> Rows:
        """Rows of this form, all masked, to plan by."""

        def zeros(kind: str, columns: int | None = None) -> Any:
            dtype = {"bool": ops.xp.bool, "float": ops.float}.get(kind, ops.int)
            return ops.full((*self.batch, size, *([columns] if columns else [])), 0, dtype)

        return Rows(
            ops,
            arguments,
            self.batch,
            size,
            zeros(self.truth_kind, self.truth_columns),
            zeros(self.pred_kind, self.pred_columns),
            weight=None if weight_kind is None else zeros(weight_kind),
            keep=zeros("bool"),
            attack=zeros("integer"),
            names=[] if self.truth_kind == "text" else None,
            text_pred=self.pred_kind == "text",
            streamed=True,
        )


def mergeable_needs(plan: Plan) -> list[Mergeable]:
    return [need for need in plan.needs if isinstance(need, Mergeable)]


def is_distributable(plan: Plan) -> bool:
    return all(isinstance(x, Mergeable) or (isinstance(x, Ask) and x.rowwise) for x in plan.needs)


def read_part(rows: Rows, plan: Plan, immediate: bool) -> tuple[Gathered, Any]:
    """The mergeable statistics of one part, and its samples if the plan needs more than those."""
    needs = mergeable_needs(plan)
    if len(needs) == len(plan.needs):
        return gather(rows, Share([plan.reader], list(needs)), immediate), None
    whole = rows.block(0, rows.size)
    samples, findings = plan.reader.read(whole, immediate, class_factor(rows, plan.reader))
    return Gathered([findings], [need.build(samples) for need in needs]), samples


def sample_owners(plans: Sequence[Plan], class_weights: Sequence[Any]) -> list[int | None]:
    """For each plan that needs its samples, the first such plan whose samples are the same."""
    keys = [
        None if len(mergeable_needs(plan)) == len(plan.needs) else (plan.reader.meaning, weights)
        for plan, weights in zip(plans, class_weights, strict=True)
    ]
    return [None if key is None else keys.index(key) for key in keys]


class Sweep(NamedTuple):
    """One sort of one plan's samples, and every question about it."""

    owner: int
    trials: Callable[[Samples], Any]
    asks: list[tuple[int, int]]  # the places of a plan and of one of its needs


def sweeps_of(plans: Sequence[Plan], owners: Sequence[int | None]) -> list[Sweep]:
    sweeps: dict[Any, Sweep] = {}
    for at, (plan, owner) in enumerate(zip(plans, owners, strict=True)):
        for place, need in enumerate(plan.needs):
            if isinstance(need, Ask) and owner is not None:
                sweep = sweeps.setdefault((owner, need.trials), Sweep(owner, need.trials, []))
                sweep.asks.append((at, place))
    return list(sweeps.values())


def question_at(plans: Sequence[Plan], at: tuple[int, int]) -> Any:
    need = plans[at[0]].needs[at[1]]
    assert isinstance(need, Ask)
    return need.question


def answers_of(answers: dict[tuple[int, int], Any], plan: int) -> Iterator[Any]:
    return iter([answers[at] for at in sorted(answers) if at[0] == plan])


def in_order(plan: Plan, merged: Sequence[Any], others: Iterator[Any]) -> list[Any]:
    """The value of each need, from those of the mergeable ones and those of the others."""
    supply = iter(merged)
    return [next(supply if isinstance(need, Mergeable) else others) for need in plan.needs]
