"""A key that lists only the true pairs, as two ids on each line. Every other pair is false."""

import polars as pl

from xpmetrics.cli.files import Table
from xpmetrics.cli.messages import InputError, quoted
from xpmetrics.cli.request import Request, Task
from xpmetrics.cli.trials import ids
from xpmetrics.cli.trials.columns import Column, free_columns
from xpmetrics.cli.trials.model import Files

_TITLE = "the listed pairs"


def all_true(key: Table) -> int:
    """A new column of the key, which is 1 in every row."""
    return key.derive(pl.repeat("1", key.height, eager=True), _TITLE)


def with_labels(request: Request, files: Files) -> Files:
    """The files as they are, or with a column of labels if the key is such a list."""
    key, scores = files.key, files.tables[0]
    if not request.key or request.label or files.are_runs or len(key.indices) != 2:
        return files
    if request.task is Task.RANKINGS:  # A query and an item leave no column for a grade.
        return Files(files.tables, key, values={key: all_true(key)})
    if request.task is not Task.SCORES or request.same:
        return files
    free = [column.index for column in free_columns(scores, ()) if not column.holds_fractions]
    for side in (Column(key, 0), Column(key, 1)):
        if (
            side.role == "label"
            or side.holds_flags
            or not ids.is_found_in(key, side.index, scores, free)
        ):
            return files
    columns = scores.find_all(request.id, "--id") if request.id else free
    _, paired = ids.pair_columns(key, [0, 1], scores, columns, all_of_ours=True)
    whole = _with_false_pairs(key, scores, paired)
    is_listed = whole.lines.is_not_null().cast(pl.Int8)
    return Files(
        files.tables, whole, ids={whole: [0, 1]}, values={whole: whole.derive(is_listed, _TITLE)}
    )


def _with_false_pairs(key: Table, scores: Table, columns: list[int]) -> Table:
    """The key, and after it each scored pair that it lacks. Those have no line number."""
    listed = key.frame([0, 1])
    scored = scores.frame(columns).unique(maintain_order=True)
    others = scored.join(listed, on=listed.columns, how="anti", maintain_order="left")
    if others.is_empty():
        raise InputError(
            f"{key.name} has no column of labels, and it is no list of the true pairs either, as it"
            f" has every pair of {scores.name}"
        )
    mirrored = others.join(listed, left_on=["0", "1"], right_on=["1", "0"], how="semi")
    if 2 * mirrored.height > listed.height:
        a, b = mirrored.row(0)
        raise InputError(
            f"{scores.name} scores both orders of each pair, but {key.name} lists"
            f" {quoted(f'{b} {a}')} and not {quoted(f'{a} {b}')}; list both orders, or add labels"
        )
    lines = key.lines.extend_constant(None, others.height)
    pairs = pl.concat([listed, others]).lazy()
    return Table(key.name, pairs, key.header, lines, key.form, is_text=key.is_text, notes=key.notes)
