"""Which columns name a row, in one file or in two that are joined; and numbering the ids."""

import re
from collections.abc import Collection
from itertools import chain, islice, product

import numpy as np
import polars as pl
from numpy.typing import NDArray

from xpmetrics.cli.files import Table
from xpmetrics.cli.messages import InputError, first_few, quoted
from xpmetrics.cli.questions import Ambiguity, Answer, with_value
from xpmetrics.cli.trials.columns import Column, ask_which, free_columns, none_found
from xpmetrics.cli.vocabulary import fold, may_name_id

Codes = NDArray[np.int64]

_MOST_ID_COLUMNS = 4
_MOST_COLUMN_PAIRS = 200
_MOST_PAIRINGS = 24
_FEWEST_SURE_IDS = 100
_MOST_RUNS = 10


def _as_ids(table: Table, flag: str, columns: list[int]) -> Answer:
    meaning = f"All of {table.title(*columns)}" if columns[1:] else table.with_examples(columns[0])
    return Answer(meaning, with_value(flag, table.as_argument(*columns)))


def _ask_for_ids(table: Table, flag: str, candidates: list[int]) -> Ambiguity:
    """Each of these columns may name a row by itself, or they may do so together."""
    question = ask_which(table, "ids", flag, candidates)
    question.answers.append(_as_ids(table, flag, candidates))
    return question


def ask_how_to_pair(table: Table, key: Table) -> Ambiguity:
    """For two files that have no ids to join them by."""
    answers = [Answer("The rows are in the same order", ["--by-position"])] * (
        table.height == key.height
    )
    if all(len(free_columns(each, ())) < len(each.indices) for each in (table, key)):
        flags = ["--id", "1"] + ["--key-id", "1"] * (key.form.flag_prefix != table.form.flag_prefix)
        answers.insert(0, Answer("The row numbers in the first column are the ids", flags))
    return Ambiguity(
        f"{key.name}: found no ids to pair its rows with those of {table.name}; pass --id, or"
        " --by-position if both list the same rows in the same order",
        answers,
    )


def _named(free: list[Column]) -> list[int]:
    """One side of a trial names a row only together with another id."""
    named = [column for column in free if column.role in ("id", "side")]
    return [column.index for column in named] if any(c.role == "id" for c in named) else []


def own_ids(table: Table, taken: Collection[int], *, may_repeat: bool) -> list[int]:
    """The columns that together name a row, in a file that has no key. There may be none."""
    free = free_columns(table, taken)
    if named := _named(free):
        if may_repeat and sum(table.role(column) == "id" for column in named) > 1:
            raise _ask_for_ids(table, "--id", named)
        return named
    if table.header and not may_repeat and sum(column.role == "side" for column in free) < 2:
        return []
    texts = [c.index for c in free if not c.holds_categories and not c.holds_fractions]
    if may_repeat:
        if len(texts) != 1:
            raise _ask_for_ids(table, "--id", texts) if texts else none_found(table, "ids", "--id")
        return texts
    has_digits = any(re.search("[0-9]", "".join(table.sample(column))) for column in texts)
    return texts if texts and (table.header or has_digits) and _names_rows(table, texts) else []


def _distinct(table: Table, columns: list[int]) -> int:
    return table.frame(columns).hash_rows().n_unique()


def _names_rows(table: Table, columns: list[int]) -> bool:
    """Whether these are ids rather than groups, even if several runs appended to the file."""
    count = _distinct(table, columns)
    if 3 * count > 2 * table.height:
        return True
    most_runs = _MOST_RUNS if count >= _FEWEST_SURE_IDS else 2
    # A trial keeps its label from run to run, where a speaker has rows of both classes.
    classes = [column.index for column in free_columns(table, ()) if column.holds_categories]
    return most_runs * count >= table.height and _distinct(table, columns + classes) == count


def ids_to_join(table: Table, taken: Collection[int], key: Table, theirs: list[int]) -> list[int]:
    """The columns of a score file that may be ids. `theirs` are those of the key."""
    free = free_columns(table, taken)
    if not (named := _named(free)):
        return [c.index for c in free if not c.holds_categories] or [c.index for c in free]
    partners = {c.index: _same_name(table, c.index, key, theirs) for c in free}
    known = [other for column in named for other in partners[column]]
    is_whole = not known or _distinct(key, known) == key.height
    shared = (c for c in free if partners[c.index] and not c.holds_fractions)
    return sorted({*named, *(c.index for c in shared if may_name_id(c.name) or not is_whole)})


def pair_columns(
    scores: Table, ours: list[int], key: Table, theirs: list[int], *, all_of_ours: bool
) -> tuple[list[int], list[int]]:
    """The columns of `scores` and of `key` that hold the same kinds of id, in matching order.

    Two columns are a pair by their values, or else by their names or spelling. So a column stays
    in the join even if few of its ids are in the key, and the rows that differ are reported.
    """
    if len(ours) * len(theirs) > _MOST_COLUMN_PAIRS:
        raise InputError(
            f"{scores.name} and {key.name} have too many columns to try as ids; name them with"
            " --id and --key-id"
        )
    key.load(theirs)
    overlaps = {(a, b): _overlap(scores, a, key, b) for a in ours for b in theirs}
    chance = [(a, b) for a, b in overlaps if _meet_by_chance(Column(scores, a), Column(key, b))]
    if not all_of_ours and any(x >= 0.5 for pair, x in overlaps.items() if pair not in chance):
        overlaps |= dict.fromkeys(chance, 0.0)
    pairs = _pairs_by_value(scores, ours, key, theirs, overlaps)
    for (a, b), overlap in sorted(overlaps.items(), key=lambda item: -item[1]):
        if a in pairs or b in pairs.values():
            continue
        is_sure = overlap > 0 and (all_of_ours or not pairs)
        if is_sure or _are_alike(Column(scores, a), Column(key, b), overlap):
            pairs[a] = b
    if not any(map(overlaps.get, pairs.items())) or (all_of_ours and len(pairs) < len(ours)):
        raise InputError(
            f"{scores.name}: none of its ids are in {key.name}. It has columns"
            f" {_examples(scores, ours)}, against {_examples(key, theirs)}. Ids are compared"
            " as exact text; --id and --key-id choose the columns"
        )
    return sorted(pairs), [pairs[column] for column in sorted(pairs)]


def _pairs_by_value(
    scores: Table,
    ours: list[int],
    key: Table,
    theirs: list[int],
    overlaps: dict[tuple[int, int], float],
) -> dict[int, int]:
    """Of the columns whose ids are mostly in the key. The pairing that joins most rows wins."""
    options = {}
    for column in sorted(ours, key=lambda c: -len(set(scores.sample(c)))):
        if matches := [other for other in theirs if overlaps[column, other] >= 0.5]:
            options[column] = _same_name(scores, column, key, matches) or matches
    if len(options) > _MOST_ID_COLUMNS:
        raise _ask_for_ids(scores, "--id", sorted(options))
    # Two of our columns may compete for one of the key's: the more varied one keeps it.
    while True:
        columns = sorted(options)
        choices = product(*(options[column] for column in columns))
        pairings = list(islice((c for c in choices if len(set(c)) == len(c)), _MOST_PAIRINGS))
        if pairings:
            break
        options.popitem()
    if len(pairings) > 1:
        rows = scores.frame(columns)
        found = [rows.join(key.frame(p), on=rows.columns, how="semi").height for p in pairings]
        pairings = [p for p, count in zip(pairings, found, strict=True) if count == max(found)]
        first = key.frame(pairings[0])
        if any(set(p) != set(pairings[0]) and not key.frame(p).equals(first) for p in pairings):
            rivals = list(dict.fromkeys(tuple(sorted(pairing)) for pairing in pairings))
            raise Ambiguity(
                f"{key.name}: the ids could be in {key.list_columns(sorted(set(chain(*rivals))))};"
                " choose with --key-id",
                (_as_ids(key, "--key-id", list(rival)) for rival in rivals),
            )
    return dict(zip(columns, pairings[0], strict=True))


def _meet_by_chance(a: Column, b: Column) -> bool:
    """As a rank does a month."""
    is_other = a.name and b.name and fold(a.name) != fold(b.name)
    return bool(is_other and a.holds_numbers and not (may_name_id(a.name) or may_name_id(b.name)))


def _are_alike(a: Column, b: Column, overlap: float) -> bool:
    """Whether these hold one kind of id, though they share few of them or none."""
    if any(c.holds_fractions or c.holds_categories or len(set(c.words)) < 2 for c in (a, b)):
        return False
    are_ids = all(not c.name or may_name_id(c.name) for c in (a, b))
    if a.holds_numbers:
        return are_ids and (overlap > 0 or (bool(a.name) and fold(a.name) == fold(b.name)))
    ours, theirs = ({re.sub("[0-9]+", "0", word) for word in c.words} for c in (a, b))
    is_spelt_alike = any(re.search("[a-z]{2}|^[a-z]", pattern) for pattern in ours & theirs)
    return (is_spelt_alike or (are_ids and overlap > 0)) and (
        are_ids or fold(a.name) == fold(b.name)
    )


def is_found_in(
    table: Table, column: int, other: Table, among: list[int], share: float = 0.5
) -> bool:
    """Whether one of the `other` table's columns has this `share` of the column's values."""
    return any(_overlap(table, column, other, each) >= share for each in among)


def ask_if_one_id_is_enough(
    table: Table, ours: list[int], key: Table, theirs: list[int], unmatched: int
) -> None:
    """Raise if rows that do not match by all these columns would match by one of them.

    The files may then be of different lists of trials, or just spell a column in two ways.
    """
    for own, other in zip(ours, theirs, strict=True):
        a, b = table.text(own), key.text(other)
        names_each_row = a.n_unique() == len(a) and b.n_unique() == len(b)
        if names_each_row and (~a.is_in(b.implode())).sum() < unmatched:
            alone, together = (_as_ids(table, "--id", x).words for x in ([own], ours))
            raise Ambiguity(
                f"{table.name}: {unmatched:,} of {len(a):,} rows do not match by"
                f" {table.title(*ours)}, though {table.title(own)} alone finds them in {key.name};"
                " check that this is the right key, and choose with --id",
                [
                    Answer(f"Only {table.title(own)} names a row", alone),
                    Answer(
                        "They are other trials, so leave them out", [*together, "--drop-missing"]
                    ),
                ],
            )


def _overlap(scores: Table, column: int, key: Table, other: int) -> float:
    values = list(set(scores.sample(column)))
    cells = key.text(other)
    return cells.filter(cells.is_in(values)).n_unique() / len(values) if values else 0.0


def _same_name(scores: Table, column: int, key: Table, others: list[int]) -> list[int]:
    name = fold(scores.name_of(column))
    return [other for other in others if name and fold(key.name_of(other)) == name]


def _examples(table: Table, columns: list[int]) -> str:
    return first_few(
        f"{column + 1} ({first_few(map(quoted, table.sample(column)), 2)})" for column in columns
    )


def first_rows(ids: pl.DataFrame) -> Codes:
    """For each row, the first row that has the same id."""
    hashes = np.sort(ids.hash_rows().to_numpy())
    if (hashes[1:] != hashes[:-1]).all():
        return np.arange(ids.height)
    numbered = ids.with_row_index("row").select(pl.col("row").min().over(ids.columns))
    return numbered.to_series().to_numpy().astype(np.int64)


def look_up(ids: pl.DataFrame, known: pl.DataFrame, codes: Codes) -> Codes:
    """The code that each id has in `known`, or -1."""
    if ids.equals(known):
        return codes
    directory = known.with_columns(code=codes).filter(codes == np.arange(len(codes)))
    joined = ids.join(directory, on=ids.columns, how="left", maintain_order="left")
    return joined["code"].fill_null(-1).to_numpy()
