"""Recognising runs and their judgments, whose columns need no names.

A run is TREC's `query Q0 item rank score tag`, nested JSON, or `query item number`. Judgments are
TREC's `query 0 item grade`, nested JSON, `query item grade`, or `query item`. Any table may have
two or three columns, so at least one of the files must be in a form that only rankings have.
"""

import re
from typing import NamedTuple

from xpmetrics.cli.files import Source, Table
from xpmetrics.cli.files.nested import NestedTable
from xpmetrics.cli.files.numbers import read_numbers
from xpmetrics.cli.request import Request
from xpmetrics.cli.trials.columns import Column
from xpmetrics.cli.trials.model import Files
from xpmetrics.cli.trials.true_pairs import all_true
from xpmetrics.cli.vocabulary import is_number

RUN_FIELDS = 6
_RANK, SCORE = 3, 4  # their places among those
_ITERATION = re.compile(r"q?0+", re.IGNORECASE)  # the second field, which trec_eval ignores
_WHOLE = re.compile(r"[-+]?[0-9]+(\.0*)?")


class _Layout(NamedTuple):
    table: Table
    ids: list[int]  # the query and the item
    value: int  # the score or the grade
    is_telling: bool  # only rankings are written like this


def recognise(request: Request, sources: list[Source], key: Source) -> Files | None:
    """The files with their columns, or None if they are not runs and judgments."""
    if request.key_id or request.id not in (None, "1,3"):
        return None
    by_source = {source: _run(source) for source in dict.fromkeys(sources)}
    runs = [run for source in sources if (run := by_source[source])]
    if len(runs) < len(sources):
        return None
    are_telling = any(run.is_telling for run in runs)
    judged = _judgments(key, are_telling)
    if judged is None:
        return None
    # Some tasks put their own words in the second fields, and only the widths are left to tell.
    widths = {_width(run.table) for run in runs}, _width(judged.table)
    if not (are_telling or judged.is_telling or widths == ({RUN_FIELDS}, 4)):
        return None
    return Files(
        [run.table for run in runs],
        judged.table,
        ids={x.table: x.ids for x in (*runs, judged)},
        values={x.table: x.value for x in (*runs, judged)},
        is_trec=True,
    )


def _run(source: Source) -> _Layout | None:
    lines = source.opening_fields()
    if lines and _are_of_a_run(lines):
        table = source.as_fields(RUN_FIELDS, ignores_more=True)
        read_numbers(table, _RANK)  # An id with a space in it would put a word here.
    else:
        table = source.table
    if _width(table) == 3:
        return _Layout(table, [0, 1], 2, isinstance(table, NestedTable))
    if _width(table) != RUN_FIELDS or not Column(table, SCORE).holds_numbers:
        return None
    is_telling = _has_iterations(table)
    if is_telling or (table.header is None and Column(table, _RANK).holds_integers):
        return _Layout(table, [0, 2], SCORE, is_telling)
    return None


def _are_of_a_run(lines: list[list[str]]) -> bool:
    """A short line is reported when it is read, and does not hide what the file is."""
    whole = [fields for fields in lines if len(fields) >= RUN_FIELDS]
    if len(lines[0]) < RUN_FIELDS or not all(_WHOLE.fullmatch(x[_RANK]) for x in whole):
        return False
    return 2 * sum(is_number(fields[SCORE]) for fields in whole) > len(lines)


def _width(table: Table) -> int:
    """Without the empty column that a separator at the end of each line makes."""
    return len(table.indices) - (not table.sample(table.indices[-1]))


def _has_iterations(table: Table) -> bool:
    """Under a name, a column of zeros may be anything."""
    cells = table.sample(1)
    is_plain = table.header is None or all(cell.upper() == "Q0" for cell in cells)
    return bool(cells) and is_plain and all(map(_ITERATION.fullmatch, cells))


def _judgments(source: Source, has_run: bool) -> _Layout | None:
    lines = source.opening_fields()
    widths = {len(fields) for fields in lines}
    if (widths == {4} or (widths == {3} and has_run)) and all(
        _WHOLE.fullmatch(x[-1]) for x in lines
    ):
        table = source.as_fields(widths.pop(), ignores_more=False)
    else:
        table = source.table
    width = _width(table)
    if isinstance(table, NestedTable):
        return _Layout(table, [0, 1], 2, is_telling=True)
    if width == 2 and has_run:
        return _Layout(table, [0, 1], all_true(table), is_telling=False)
    if width not in (3, 4) or not Column(table, width - 1).holds_integers:
        return None
    is_telling = width == 4 and _has_iterations(table)
    return _Layout(table, [0, width - 2], width - 1, is_telling)
