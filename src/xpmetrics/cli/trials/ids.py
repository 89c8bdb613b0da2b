"""Matching two files' id columns, and numbering the ids."""

from itertools import islice, product

import numpy as np
import polars as pl
from numpy.typing import NDArray

from xpmetrics.cli.files import Table
from xpmetrics.cli.messages import InputError, first_few, quoted
from xpmetrics.cli.trials.columns import ask_for, holds_categories
from xpmetrics.cli.vocabulary import fold

Codes = NDArray[np.int64]

_MOST_ID_COLUMNS = 4
_MOST_COLUMN_PAIRS = 200
_MOST_PAIRINGS = 24


def likely_ids(table: Table, free: list[int]) -> list[int]:
    named = [column for column in free if table.role(column) in ("id", "side")]
    if any(table.role(column) == "id" for column in named):
        return named
    return [column for column in free if not holds_categories(table.samples[column])] or free


def pair_columns(
    scores: Table, ours: list[int], key: Table, theirs: list[int], *, all_of_ours: bool
) -> tuple[list[int], list[int]]:
    """The columns of `scores` and of `key` that hold the same ids, in matching order."""
    if not ours:
        raise ask_for(scores, "ids", "--id", [])
    if not theirs:
        raise ask_for(key, "ids", "--key-id", [])
    if len(ours) * len(theirs) > _MOST_COLUMN_PAIRS:
        raise ask_for(scores, "ids", "--id and --key-id", ours)

    options = {}
    overlaps = {(a, b): _overlap(scores, a, key, b) for a in ours for b in theirs}
    for column in sorted(ours, key=lambda c: -len(set(scores.samples[c]))):
        if matches := [other for other in theirs if overlaps[column, other] >= 0.5]:
            options[column] = _same_name(scores, column, key, matches) or matches
    if not options or (all_of_ours and len(options) < len(ours)):
        best = {a: max(theirs, key=lambda b: overlaps[a, b]) for a in ours}
        options = {a: [b] for a, b in best.items() if overlaps[a, b] > 0}
        if not options or (all_of_ours and len(options) < len(ours)):
            raise InputError(
                f"{scores.name}: none of its ids are in {key.name}. It has columns"
                f" {_examples(scores, ours)}, against {_examples(key, theirs)}. Ids are compared"
                " as exact text; --id and --key-id choose the columns"
            )
    if len(options) > _MOST_ID_COLUMNS:
        raise ask_for(scores, "ids", "--id", sorted(options))

    # Two of our columns may compete for one of the key's: the more varied one keeps it.
    while True:
        columns = sorted(options)
        choices = product(*(options[column] for column in columns))
        pairings = list(islice((c for c in choices if len(set(c)) == len(c)), _MOST_PAIRINGS))
        if pairings:
            break
        if all_of_ours:
            raise ask_for(key, "ids", "--key-id", theirs)
        options.popitem()
    if len(pairings) == 1:
        return columns, list(pairings[0])
    rows = scores.frame(columns)
    found = [rows.join(key.frame(p), on=rows.columns, how="semi").height for p in pairings]
    winners = [p for p, count in zip(pairings, found, strict=True) if count == max(found)]
    rivals = {column for pairing in winners for column in pairing}
    first = key.frame(winners[0])
    if any(set(p) != set(winners[0]) and not key.frame(p).equals(first) for p in winners):
        raise ask_for(key, "ids", "--key-id", sorted(rivals))
    return columns, list(winners[0])


def is_found_in(scores: Table, column: int, key: Table, others: list[int]) -> bool:
    return any(_overlap(scores, column, key, other) == 1 for other in others)


def _overlap(scores: Table, column: int, key: Table, other: int) -> float:
    values = list(set(scores.samples[column]))
    cells = key.text(other)
    return cells.filter(cells.is_in(values)).n_unique() / len(values) if values else 0.0


def _same_name(scores: Table, column: int, key: Table, others: list[int]) -> list[int]:
    if not scores.header or not key.header:
        return []
    return [other for other in others if fold(key.header[other]) == fold(scores.header[column])]


def _examples(table: Table, columns: list[int]) -> str:
    return first_few(
        f"{column + 1} ({first_few(map(quoted, table.samples[column]), 2)})" for column in columns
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
