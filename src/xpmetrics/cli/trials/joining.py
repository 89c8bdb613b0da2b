"""Deciding which rows are evaluated, and finding each one's scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

import xpmetrics as xm
from xpmetrics.cli.files import Table
from xpmetrics.cli.files.numbers import read_numbers
from xpmetrics.cli.messages import InputError, counted, first_few, quoted
from xpmetrics.cli.questions import Answer
from xpmetrics.cli.request import Aggregation
from xpmetrics.cli.trials import ids
from xpmetrics.cli.trials.classes import Mask, lacks_label
from xpmetrics.cli.trials.ids import Codes


@dataclass(frozen=True)
class KeyedTable:
    """A table, and the columns that name its rows."""

    table: Table
    id_columns: list[int]

    def describe(self, row: int) -> str:
        place = f"{self.table.line_word} {self.table.lines[row]}"
        if not self.id_columns:
            return place
        name = " ".join(str(self.table.cells(column)[row] or "") for column in self.id_columns)
        return quoted(name) if self.table.lines[row] is None else f"{quoted(name)} ({place})"


class Faults:
    """Refuses rows that cannot be evaluated, or with `--drop-missing` keeps count of them."""

    def __init__(self, drop: bool) -> None:
        self.drop = drop
        self.notes: list[str] = []
        self.dropped = 0

    def found(self, side: KeyedTable, rows: Mask, cause: str, remedy: str = "") -> None:
        count = int(np.count_nonzero(rows))
        if count == 0:
            return
        what = f"{counted(count, 'row')} {cause}"
        if not self.drop:
            examples = first_few(side.describe(int(row)) for row in np.flatnonzero(rows)[:6])
            found = f"{side.table.name}: {what}: {examples}"
            if count == 1 and rows[0] and side.table.may_have_header:
                raise side.table.ask_if_header(
                    found, Answer("Leave the row out", ["--drop-missing"])
                )
            raise InputError(f"{found}; {remedy}--drop-missing leaves them out")
        self.dropped += count
        self.notes.append(f"{side.table.name}: dropped {what}")


@dataclass(frozen=True)
class Predictions:
    """One system's cells, and for each the row of the truth that it belongs to."""

    columns: list[pl.Series]
    owners: Codes

    def gather(self, keep: Mask, method: Aggregation | None) -> list[pl.Series]:
        """One value for each kept row of the truth, in its order."""
        columns, owners = self.columns, self.owners
        if not keep.all() and not (used := keep[owners]).all():
            columns, owners = [cells.filter(used) for cells in columns], owners[used]
        if method:
            return [pl.Series(xm.aggregate(c.to_numpy(), owners, method).values) for c in columns]
        if (owners[1:] > owners[:-1]).all():
            return columns
        position = np.empty(len(keep), dtype=np.int64)
        position[owners] = np.arange(len(owners))
        return [cells.gather(position[keep]) for cells in columns]


class Truth:
    """The table that holds the labels, and which of its rows are still to be evaluated.

    A row's code is the number of the first row with its id. Rows that share an id are
    represented by the first of them that is kept.
    """

    def __init__(self, side: KeyedTable, keep: Mask, faults: Faults) -> None:
        self.side, self.keep, self.faults = side, keep.copy(), faults
        self.table = table = side.table
        if side.id_columns:
            self.ids = table.frame(side.id_columns)
            self.require(_has_gap(self.ids), "with an empty id")
            self.codes = ids.first_rows(self.ids)

    def require(self, bad: Mask, cause: str, remedy: str = "") -> None:
        self.faults.found(self.side, bad & self.keep, cause, remedy)
        self.keep &= ~bad

    def require_labels(self, column: int) -> None:
        unlabelled = lacks_label(self.table.cells(column)).to_numpy()
        self.require(unlabelled, f"with no label in {self.table.title(column)}")

    def require_same_height(self, other: Table) -> None:
        if other.height != self.table.height:
            raise InputError(
                f"--by-position: {self.table.name} has {self.table.height:,} rows and"
                f" {other.name} has {other.height:,}"
            )

    def numbers(self, column: int, what: str) -> NDArray[Any]:
        rows = np.flatnonzero(self.keep)
        read = read_numbers(self.table, column, pl.Series(rows)).to_numpy()
        # Integers that float64 would round stay integers, as they do among the predictions.
        is_whole = read.dtype.kind == "i" and what == "label"
        numbers = (
            np.zeros(self.table.height, read.dtype)
            if is_whole
            else np.full(self.table.height, np.nan)
        )
        numbers[rows] = read
        self.require(np.isnan(numbers), f"with no {what} in {self.table.title(column)}")
        if (infinite := np.isinf(numbers)).any():
            raise InputError(
                f"{self.table.place(int(infinite.argmax()))}: the {what} is not finite"
            )
        return numbers

    def weights(self, column: int) -> NDArray[np.float64]:
        weights = self.numbers(column, "weight")
        if (bad := weights < 0).any():
            row = int(bad.argmax())
            raise InputError(f"{self.table.place(row)}: the weight {weights[row]:g} is negative")
        return weights

    def refuse_repeats(self, remedy: str) -> None:
        if self.side.id_columns and (self.codes != np.arange(len(self.codes))).any():
            self.require(_repeated(self.codes, self.keep), "with a repeated id", remedy)

    def merge_repeats(self, constant: list[tuple[int, NDArray[Any]]]) -> Codes:
        """Keep one row for each id, and return the row that now stands for each.

        Each `(column, values)` in `constant` must not vary within an id.
        """
        rows = np.flatnonzero(self.keep)
        first = np.full(len(self.keep), len(self.keep))
        np.minimum.at(first, self.codes[rows], rows)
        owners = np.where(self.keep, first[self.codes], np.arange(len(self.keep)))
        for column, values in constant:
            differs = values[rows] != values[owners[rows]]
            if differs.any():
                row = int(rows[differs.argmax()])
                table = self.table
                raise InputError(
                    f"{table.place(row)}: {table.title(column)} differs from that of"
                    f" {self.side.describe(int(owners[row]))}, which has the same id;"
                    " --aggregate needs one value for each id"
                )
        self.keep &= owners == np.arange(len(self.keep))
        return owners

    def own_predictions(
        self, table: Table, columns: list[int], as_text: bool
    ) -> tuple[list[pl.Series], Codes]:
        """Predictions from a table with the truth's rows, and the numbers of the rows read."""
        cells, rows, empty = _read_predictions(table, columns, self.keep, as_text)
        side = self.side if table is self.table else KeyedTable(table, [])
        self.faults.found(side, empty, "with an empty or NaN score")
        self.keep &= ~empty
        return cells, rows

    def rows_of(self, side: KeyedTable) -> Codes:
        """The kept row that has each of another file's ids, or -1."""
        return self._kept_rows(self._codes_of(side))

    def _codes_of(self, side: KeyedTable) -> Codes:
        return ids.look_up(side.table.frame(side.id_columns), self.ids, self.codes)

    def _kept_rows(self, codes: Codes) -> Codes:
        row_of_code = np.full(len(self.keep) + 1, -1)  # The spare place answers for -1.
        row_of_code[self.codes[self.keep]] = np.flatnonzero(self.keep)
        return row_of_code[codes]

    def joined_predictions(
        self,
        side: KeyedTable,
        columns: list[int],
        *,
        as_text: bool,
        may_repeat: bool,
        are_ids_guessed: bool,
    ) -> Predictions:
        """Predictions from another file, matched by id."""
        codes = self._codes_of(side)
        unmatched = int(np.count_nonzero(codes < 0))
        if unmatched and are_ids_guessed and len(side.id_columns) > 1:
            ids.ask_if_one_id_is_enough(
                side.table, side.id_columns, self.table, self.side.id_columns, unmatched
            )
        share = (
            f"{unmatched:,} of {len(codes):,} rows do not match by"
            f" {side.table.title(*side.id_columns)}; --id chooses other columns, and "
        )
        self.faults.found(side, codes < 0, f"with an id that is not in {self.table.name}", share)
        owners = self._kept_rows(codes)
        usable = owners >= 0
        self.require(~self._covered(owners[usable]), f"without a score in {side.table.name}")

        cells, rows, empty = _read_predictions(side.table, columns, usable, as_text)
        self.faults.found(side, empty, "with an empty or NaN score")
        if not may_repeat:
            repeated = _repeated(owners, usable)
            remedy = "--aggregate combines their scores, and "
            self.faults.found(side, repeated & ~empty, "with a repeated id", remedy)
            usable &= ~repeated
        usable &= ~empty
        self.keep &= self._covered(owners[usable])
        return Predictions([column.filter(usable[rows]) for column in cells], owners[usable])

    def _covered(self, owners: Codes) -> Mask:
        covered = np.zeros(len(self.keep), dtype=bool)
        covered[owners] = True
        return covered


def _has_gap(frame: pl.DataFrame) -> Mask:
    return frame.select(pl.any_horizontal(pl.all().is_null())).to_series().to_numpy()


def _repeated(codes: Codes, among: Mask) -> Mask:
    repeated = np.zeros(len(codes), dtype=bool)
    repeated[among] = np.bincount(codes[among])[codes[among]] > 1
    return repeated


def _read_predictions(
    table: Table, columns: list[int], wanted: Mask, as_text: bool
) -> tuple[list[pl.Series], Codes, Mask]:
    """The cells in the wanted rows, those rows' numbers, and which rows have a gap."""
    rows = np.flatnonzero(wanted)
    chosen = None if len(rows) == table.height else pl.Series(rows)
    if as_text:
        cells = [table.text(c) if chosen is None else table.text(c).gather(chosen) for c in columns]
        cells = [column.set(lacks_label(column), None) for column in cells]
    else:
        cells = [read_numbers(table, column, chosen) for column in columns]
    empty = np.zeros(table.height, dtype=bool)
    for column in cells:
        if column.has_nulls():
            empty[rows] |= column.is_null().to_numpy()
    return cells, rows, empty
