"""From rows to the values of the statistics that some plans need, each computed once."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from xpmetrics._backend import Backend
from xpmetrics._engine.plan import Need, Plan
from xpmetrics._intake.audit import Findings
from xpmetrics._intake.class_weight import class_factor
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Decoder, Reader, Samples
from xpmetrics._intake.values import ignored
from xpmetrics._statistics import sweep
from xpmetrics._statistics.mergeable import Mergeable
from xpmetrics._statistics.sums import Sum
from xpmetrics._statistics.sweep import Ask, Whole

_UNCHECKED = Reader(ignored, ignored)


class Share(NamedTuple):
    """Plans that decode the rows alike, and so can share statistics."""

    readers: list[Reader]
    needs: list[Need]

    def read(
        self, rows: Rows, immediate: bool, factor: Decoder | None
    ) -> tuple[Samples, list[Findings]]:
        """Every reader checks the rows in its own way."""
        found = []
        for reader in self.readers:
            samples, findings = reader.read(rows, immediate, factor)
            found.append(findings)
        return samples, found


class Gathered(NamedTuple):
    """What a share yields: findings for each reader, and a value for each need."""

    findings: list[Findings]
    values: list[Any]


class Shares:
    def __init__(self, plans: Sequence[Plan]) -> None:
        self.all: list[Share] = []
        self._places: list[tuple[int, int, list[int]]] = []
        meanings: list[Any] = []
        for plan in plans:
            place = _place(meanings, plan.reader.meaning)
            if place == len(self.all):
                self.all.append(Share([], []))
            share = self.all[place]
            needs = [_place(share.needs, need) for need in plan.needs]
            self._places.append((place, _place(share.readers, plan.reader), needs))

    def per_plan(self, gathered: Sequence[Gathered]) -> list[tuple[Findings, list[Any]]]:
        return [
            (gathered[share].findings[reader], [gathered[share].values[need] for need in needs])
            for share, reader, needs in self._places
        ]


def _place(items: list[Any], item: Any) -> int:
    if item not in items:
        items.append(item)
        return len(items) - 1
    return items.index(item)


def gather(rows: Rows, share: Share, immediate: bool = False) -> Gathered:
    """The findings of the share's readers on the rows, and the values of its needs."""
    if _checks_itself(rows, share):
        found = _in_blocks(rows, Share([_UNCHECKED], share.needs), immediate)
        if rows.ops.all(rows.ops.xp.isfinite(found.values[0].total)):
            return found
    return _in_blocks(rows, share, immediate)


def _in_blocks(rows: Rows, share: Share, immediate: bool) -> Gathered:
    """Block by block where every statistic can be merged, so that memory stays bounded."""
    ops, needs, factor = rows.ops, share.needs, class_factor(rows, share.readers[0])

    def of_block(block: Rows) -> Gathered:
        samples, findings = share.read(block, immediate or ops.on_host, factor)
        return Gathered(findings, compute(samples, needs))

    if not rows.is_one_block():
        mergeable = [need for need in needs if isinstance(need, Mergeable)]
        if len(mergeable) == len(needs):
            blocks = rows.blocks(max([need.least_block for need in mergeable], default=0))
            return merge_all(ops, mergeable, ops.map(of_block, blocks))
    return of_block(rows.block(0, rows.size))


def _checks_itself(rows: Rows, share: Share) -> bool:
    """Whether a finite sum would prove the input good, which spares the host the dearer checks."""
    need, ops = share.needs[0] if share.needs else None, rows.ops
    return (
        len(share.needs) == len(share.readers) == 1
        and isinstance(need, Sum)
        and need.self_checking
        and ops.on_host
        and rows.weight is rows.keep is rows.names is None
        and rows.truth.dtype.kind == rows.pred.dtype.kind == "f"
    )


def merge_all(ops: Backend, needs: Sequence[Mergeable], parts: Iterable[Gathered]) -> Gathered:
    """Merge pairwise, so that rounding error grows with the logarithm of their number."""

    def merge(a: Gathered, b: Gathered) -> Gathered:
        return Gathered(
            [x.merge(ops, y) for x, y in zip(a.findings, b.findings, strict=True)],
            [need.merge(ops, x, y) for need, x, y in zip(needs, a.values, b.values, strict=True)],
        )

    pending: list[Gathered] = []
    for count, part in enumerate(parts, 1):
        while count % 2 == 0:
            part, count = merge(pending.pop(), part), count // 2
        pending.append(part)
    return reduce(merge, pending)


def compute(
    samples: Samples, needs: Sequence[Need], sorts: dict[Any, Any] | None = None
) -> list[Any]:
    """The value of each need. `sorts` carries sorts between calls that differ only in weights."""
    ops = samples.ops
    values: list[Any] = [None] * len(needs)
    asked: dict[Any, list[int]] = {}
    for place, need in enumerate(needs):
        if isinstance(need, Ask):
            asked.setdefault(need.trials, []).append(place)
        else:
            values[place] = (
                need.compute(samples) if isinstance(need, Whole) else need.build(samples)
            )
    for make_trials, places in asked.items():
        trials = make_trials(samples)
        questions = [need.question for i in places if isinstance(need := needs[i], Ask)]
        if sorts is None:
            answers = sweep.answer(ops, trials, questions)
        else:
            if make_trials not in sorts:
                sorts[make_trials] = sweep.sort_for_reuse(ops, trials, questions)
            steps = sorts[make_trials].steps(trials)
            answers = [question.answer(steps) for question in questions]
        for place, found in zip(places, answers, strict=True):
            values[place] = found
    return values
