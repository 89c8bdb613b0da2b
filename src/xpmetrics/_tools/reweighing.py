"""A metric read once, then computed on many subsets of its rows: groups, or resamples."""

from collections.abc import Callable
from typing import Any, NamedTuple

from xpmetrics._backend import Array
from xpmetrics._engine.gather import Gathered, Share, compute
from xpmetrics._intake import values
from xpmetrics._intake.audit import Findings
from xpmetrics._intake.class_weight import balanced, class_factor, classes_to_balance, is_balanced
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Reader, Samples


class Prepared(NamedTuple):
    share: Share
    samples: Samples
    findings: list[Findings]
    classes: Array | None  # of each row, if the classes are to be balanced within each subset
    class_count: int

    @classmethod
    def of(cls, rows: Rows, share: Share) -> "Prepared":
        rows, reader = rows.block(0, rows.size), share.readers[0]
        classes, count = None, 0
        if is_balanced(rows.class_weight) and rows.truth_columns is None:
            decoder = classes_to_balance(rows, reader)
            classes = Reader(decoder, values.ignored).read(rows, immediate=False)[0].truth
            rows, count = rows.weighted_by(None), len(decoder) + 1
            if any(reader.whole_weights for reader in share.readers):
                raise ValueError("class_weight='balanced' does not give the whole weights needed")
        samples, findings = share.read(rows, rows.ops.on_host, class_factor(rows, reader))
        return cls(share, samples, findings, classes, count)

    def compute(
        self,
        subsets: Samples,
        arrange: Callable[[Array], Array],
        sorts: dict[Any, Any] | None = None,
    ) -> tuple[list[Any], Array]:
        """The value of each need, and whether a subset has any weight."""
        if self.classes is not None:
            subsets = balanced(subsets, arrange(self.classes), self.class_count)
        return compute(subsets, self.share.needs, sorts), subsets.mass() > 0

    def gathered(self, found: list[Any], live: Array) -> Gathered:
        """With the findings spread over the subsets."""

        def spread(findings: Findings) -> Findings:
            wider = Findings._make(x[..., None] if hasattr(x, "ndim") else x for x in findings)
            return wider._replace(live=live)

        return Gathered([spread(findings) for findings in self.findings], found)
