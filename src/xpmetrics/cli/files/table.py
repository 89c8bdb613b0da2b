"""A file's cells, with enough about their origin to name them in a message."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from xpmetrics.cli.messages import InputError, first_few, quoted
from xpmetrics.cli.vocabulary import fold, role_of

MAX_COLUMNS = 10_000
_SAMPLE_ROWS = 500


@dataclass(frozen=True)
class Format:
    """What the user said about a text file. `None` leaves the choice to detection."""

    separator: str | None = None
    header: bool | None = None
    decimal: str | None = None
    skip_lines: int = 0
    flag_prefix: str = "--"
    lone_column_is_enough: bool = False

    def flag(self, name: str) -> str:
        return self.flag_prefix + name


@dataclass
class Table:
    """Columns, numbered from 0. Text formats give strings, with null for an empty cell."""

    name: str
    columns: list[pl.Series]
    header: list[str] | None
    lines: pl.Series
    form: Format
    line_word: str = "line"
    notes: list[str] = field(default_factory=list)

    @property
    def height(self) -> int:
        return len(self.lines)

    @property
    def indices(self) -> range:
        return range(len(self.columns))

    def text(self, column: int) -> pl.Series:
        return self.columns[column].cast(pl.String)

    def frame(self, columns: Iterable[int]) -> pl.DataFrame:
        """These columns as text, named by position so that two files' frames can be joined."""
        return pl.DataFrame({str(i): self.text(column) for i, column in enumerate(columns)})

    @cached_property
    def samples(self) -> list[list[str]]:
        """Each column's filled cells in some rows from all over the file, which may be sorted."""
        rows = pl.int_range(self.height, dtype=pl.UInt32, eager=True)
        if self.height > _SAMPLE_ROWS:
            rows = rows.sample(_SAMPLE_ROWS, with_replacement=True, seed=0).unique().sort()
        return [cells.gather(rows).cast(pl.String).drop_nulls().to_list() for cells in self.columns]

    def role(self, column: int) -> str | None:
        return role_of(self.header[column]) if self.header else None

    def title(self, *columns: int) -> str:
        names = [
            quoted(self.header[column]) if self.header and self.header[column] else str(column + 1)
            for column in columns
        ]
        return f"column{'s' * (len(names) > 1)} {first_few(names, limit=12)}"

    def source(self, *columns: int) -> str:
        return f"{self.title(*columns)} of {self.name}"

    def list_columns(self, columns: Iterable[int]) -> str:
        return first_few(map(self._describe, columns), limit=12)

    def _describe(self, column: int) -> str:
        if self.header and self.header[column]:
            return f"{column + 1} {quoted(self.header[column])}"
        return f"{column + 1} (such as {quoted(next(iter(self.samples[column]), ''))})"

    def place(self, row: int) -> str:
        return f"{self.name}, {self.line_word} {self.lines[row]}"

    def find(self, wanted: str, flag: str) -> int:
        """The column with this header name, or this number from 1."""
        for spelling in (str, fold):
            named = [i for i, n in enumerate(self.header or []) if spelling(n) == spelling(wanted)]
            if len(named) == 1:
                return named[0]
            if named:
                raise InputError(
                    f"{self.name}: several columns are named {quoted(wanted)}; give {flag} one of"
                    f" the numbers {first_few(str(i + 1) for i in named)}"
                )
        if wanted.isdecimal() and len(wanted) < 10 and 1 <= int(wanted) <= len(self.columns):
            return int(wanted) - 1
        raise InputError(
            f"{self.name}: there is no column {quoted(wanted)} for {flag}; the columns are"
            f" {self.list_columns(self.indices)}"
        )

    def find_all(self, wanted: str, flag: str) -> list[int]:
        """Like `find`, for a list with commas."""
        if fold(wanted) in map(fold, self.header or []):
            return [self.find(wanted, flag)]
        return list(dict.fromkeys(self.find(part.strip(), flag) for part in wanted.split(",")))


def check_column_count(count: int, place: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"{place}: {count:,} columns is past the limit of {MAX_COLUMNS:,}")


def line_numbers(first: int, count: int) -> pl.Series:
    return pl.int_range(first, first + count, dtype=pl.UInt32, eager=True)


def tidy(cells: pl.Series) -> pl.Series:
    """Trim text, make empty cells null, and spell each accented letter one way."""
    return cells.str.strip_chars().str.normalize("NFC").replace("", None)
