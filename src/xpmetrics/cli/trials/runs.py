"""Runs and their judgments: which columns hold the query and the item.

TREC's forms and nested JSON say that by themselves, and only rankings are written like them. In
any other table, the header names the two. Without a header, they come first.
"""

import re
from itertools import permutations
from typing import NamedTuple

from xpmetrics.cli.files import Source, Table
from xpmetrics.cli.files.nested import NestedTable
from xpmetrics.cli.files.numbers import read_numbers
from xpmetrics.cli.messages import InputError
from xpmetrics.cli.questions import ask_among
from xpmetrics.cli.request import Request, Task
from xpmetrics.cli.trials.columns import Column, free_columns
from xpmetrics.cli.trials.model import Files
from xpmetrics.cli.trials.true_pairs import all_true
from xpmetrics.cli.vocabulary import ITEM_NAMES, QUERY_NAMES, is_number, name_parts

# A run's line is `query Q0 item rank score tag`, and a judgment's is `query 0 item grade`.
_RUN_FIELDS, _JUDGMENT_FIELDS = 6, 4
_RANK, SCORE = 3, 4
_ITERATION = re.compile(r"q?0+", re.IGNORECASE)  # the second field, which trec_eval ignores
_WHOLE = re.compile(r"[-+]?[0-9]+(\.0*)?")
_MOST_TO_OFFER = 4  # columns, in each order of two


class _Form(NamedTuple):
    """The columns of a file that is in one of those forms."""

    ids: list[int]  # the query and the item
    value: int  # the score or the grade
    is_sure: bool  # Some tasks put their own words in the second field, and leave only the width.


def recognise(request: Request, sources: list[Source], key_source: Source) -> Files | None:
    """The files with their queries and items, or None if they are to be joined like any others."""
    by_source = {source: _read_run(source) for source in dict.fromkeys(sources)}
    runs = [by_source[source] for source in sources]
    forms = {run: _form_of_run(run) for run in runs}
    are_all_runs = all(forms.values())
    key = _read_judgments(key_source, any(form and form.is_sure for form in forms.values()))
    forms[key] = _form_of_judgments(key)

    is_trec = all(forms.values()) or any(form and form.is_sure for form in forms.values())
    if not (is_trec or _lacks_a_query(request, list(forms))):
        return None
    if (are_all_runs and request.id not in (None, "1,3")) or (forms[key] and request.key_id):
        return None  # The flags ask for another join.
    ids, values = {}, {}
    for table, form in forms.items():
        flag, given = ("--key-id", request.key_id) if table is key else ("--id", request.id)
        ids[table] = form.ids if form else _query_and_item(table, flag, given, request.query)
        if form or (table.header is None and _width(table) == 3 and ids[table] == [0, 1]):
            values[table] = form.value if form else 2
    if _width(key) == 2:
        values[key] = all_true(key)
    return Files(runs, key, ids, values, are_runs=True, is_trec=is_trec)


def _lacks_a_query(request: Request, tables: list[Table]) -> bool:
    """Whether the metrics need queries, and `--query` does not name those of every table."""
    if request.task is not Task.RANKINGS or request.by_position:
        return False
    return request.query is None or not all(table.has(request.query) for table in tables)


def _read_run(source: Source) -> Table:
    lines = source.opening_fields()
    # A short line is reported when it is read, and does not hide what the file is.
    whole = [fields for fields in lines if len(fields) >= _RUN_FIELDS]
    has_ranks = whole and whole[0] is lines[0] and all(_WHOLE.fullmatch(x[_RANK]) for x in whole)
    if not has_ranks or 2 * sum(is_number(fields[SCORE]) for fields in whole) <= len(lines):
        return source.table
    table = source.as_fields(_RUN_FIELDS, ignores_more=True)
    read_numbers(table, _RANK)  # An id with a space in it would put a word here.
    return table


def _read_judgments(source: Source, has_run: bool) -> Table:
    lines = source.opening_fields()
    widths = {len(fields) for fields in lines}
    fits = widths == {_JUDGMENT_FIELDS} or (widths == {3} and has_run)
    if fits and all(_WHOLE.fullmatch(fields[-1]) for fields in lines):
        return source.as_fields(widths.pop(), ignores_more=False)
    return source.table


def _form_of_run(table: Table) -> _Form | None:
    if isinstance(table, NestedTable):
        return _Form([0, 1], 2, is_sure=True)
    if _width(table) != _RUN_FIELDS or not Column(table, SCORE).holds_numbers:
        return None
    is_sure = _has_iterations(table)
    fits = is_sure or (table.header is None and Column(table, _RANK).holds_integers)
    return _Form([0, 2], SCORE, is_sure) if fits else None


def _form_of_judgments(table: Table) -> _Form | None:
    if isinstance(table, NestedTable):
        return _Form([0, 1], 2, is_sure=True)
    if _width(table) != _JUDGMENT_FIELDS or not Column(table, 3).holds_integers:
        return None
    is_sure = _has_iterations(table)
    return _Form([0, 2], 3, is_sure) if is_sure or table.header is None else None


def _width(table: Table) -> int:
    """Without the empty column that a separator at the end of each line makes."""
    return len(table.indices) - (table.is_text and not table.sample(table.indices[-1]))


def _has_iterations(table: Table) -> bool:
    """Under a name, a column of zeros may be anything."""
    cells = table.sample(1)
    is_plain = table.header is None or all(cell.upper() == "Q0" for cell in cells)
    return bool(cells) and is_plain and all(map(_ITERATION.fullmatch, cells))


def _query_and_item(table: Table, flag: str, given: str | None, query: str | None) -> list[int]:
    if given is not None:
        if len(columns := table.find_all(given, flag)) != 2:
            raise InputError(f"{flag} takes the query and the item here, such as {flag} 1,2")
        return columns
    free = [column.index for column in free_columns(table, ()) if not column.holds_fractions]
    if len(free) < 2:
        raise InputError(
            f"{table.name}: found no query and item among {table.list_columns(table.indices)}"
        )
    names = {column: "_".join(name_parts(table.name_of(column))) for column in free}
    queries = [column for column in free if names[column] in QUERY_NAMES]
    if query is not None and table.has(query):
        queries = [table.find(query, "--query")]
    items = [column for column in free if names[column] in ITEM_NAMES and column not in queries]
    if table.header is None:
        return sorted(free[:2], key=lambda column: column not in queries)
    if len(queries) == len(items) == 1:
        return queries + items
    pairs = [x for x in permutations(free[:_MOST_TO_OFFER], 2) if x[0] in (queries or free)]
    raise ask_among(
        f"{table.name}: cannot tell the query and the item among {table.list_columns(free)}; name"
        f" the two with {flag}",
        flag,
        {
            table.as_argument(a, b): f"{table.with_examples(a)}, is the query, and"
            f" {table.title(b)} the item"
            for a, b in [x for x in pairs if x[1] in (items or free)] or pairs
        },
    )
