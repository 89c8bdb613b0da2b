"""A file's cells, with enough about their origin to name them in a message."""

import random
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from xpmetrics.cli.messages import InputError, first_few, quoted
from xpmetrics.cli.questions import Ambiguity, Answer
from xpmetrics.cli.vocabulary import fold, is_number, role_of

MAX_COLUMNS = 10_000
EXACT_IN_FLOAT64 = 2**53
POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
_SAMPLE_ROWS = 500
EDGE_ROWS = 4  # so many at each end are always in the sample


@dataclass(frozen=True)
class Format:
    """What the user said about a text file. `None` leaves the choice to detection."""

    separator: str | None = None
    header: bool | None = None
    decimal: str | None = None
    skip_lines: int = 0
    encoding: str | None = None
    comments: bool | None = None
    sheet: str | None = None
    flag_prefix: str = "--"
    lone_column_is_enough: bool = False

    def flag(self, name: str) -> str:
        return self.flag_prefix + name


@dataclass(eq=False)
class Table:
    """Columns, numbered from 0, each read when it is first needed.

    Text formats give strings, with null for an empty cell.
    """

    name: str
    scan: pl.LazyFrame  # its columns are named by their numbers
    header: list[str] | None
    lines: pl.Series
    form: Format
    damage: Callable[[BaseException], InputError] | None = None  # its own word for a failed read
    is_text: bool = True
    notes: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)  # the names of columns that hold no plain cells

    def __post_init__(self) -> None:
        self.types = self.scan.collect_schema().dtypes()
        self.indices = range(len(self.types))
        self._cells: dict[int, pl.Series] = {}
        self._samples: dict[int, pl.Series] = {}
        self._derived: dict[int, str] = {}

    @property
    def height(self) -> int:
        return len(self.lines)

    @property
    def line_word(self) -> str:
        return "line" if self.is_text else "row"

    def _collect(self, query: pl.LazyFrame) -> pl.DataFrame:
        try:
            return query.collect(engine="streaming")
        except POLARS_ERRORS as error:
            if self.damage is not None:
                raise self.damage(error) from None
            raise InputError(f"{self.name}: cannot read it as a table ({error})") from None

    def load(self, columns: Iterable[int], numbers: Mapping[int, Any] = {}) -> None:
        """In one pass. The `numbers` are never held as text if every cell fits the given type."""
        wanted, parsed = set(columns) - self._cells.keys(), {}
        for column in numbers.keys() - wanted - self._cells.keys():
            if self.types[column] == pl.String and self.form.decimal != ",":
                parsed[column] = pl.col(str(column)).cast(numbers[column], strict=False)
            else:
                wanted.add(column)
        if not wanted and not parsed:
            return
        for cells in self._collect(self.scan.select(*map(str, wanted), *parsed.values())):
            if int(cells.name) in wanted or _is_exact(cells):
                self._cells[int(cells.name)] = cells
        self.load(parsed)

    def cells(self, column: int) -> pl.Series:
        self.load([column])
        return self._cells[column]

    def derive(self, cells: pl.Series, title: str) -> int:
        """The number of a new column, which is not among the file's own `indices`."""
        column = len(self.indices) + len(self._derived)
        self._cells[column], self._derived[column] = cells, title
        self._samples[column] = cells.gather(self.sample_places).cast(pl.String)
        return column

    def text(self, column: int) -> pl.Series:
        return self.cells(column).cast(pl.String)

    def frame(self, columns: Collection[int]) -> pl.DataFrame:
        """These columns as text, named by position so that two files' frames can be joined."""
        self.load(columns)
        return pl.DataFrame({str(i): self.text(column) for i, column in enumerate(columns)})

    @cached_property
    def sample_places(self) -> pl.Series:
        """From all over the file, which may be sorted. The `EDGE_ROWS` are among them."""
        if self.height <= _SAMPLE_ROWS:
            return line_numbers(0, self.height)
        some = random.Random(0).choices(range(self.height), k=_SAMPLE_ROWS)
        edges = [*range(EDGE_ROWS), *range(self.height - EDGE_ROWS, self.height)]
        return pl.Series(sorted({*some, *edges}), dtype=pl.UInt32)

    def _sample(self, column: int) -> pl.Series:
        if column not in self._samples:
            # Text is parsed a line at a time. Elsewhere, a name or a type spares the other columns.
            kinds = [None if self.is_text else (self.role(c), self.types[c]) for c in self.indices]
            alike = (c for c in self.indices if kinds[c] == kinds[column])
            is_sampled = pl.col("row").is_in(self.sample_places.implode())
            query = self.scan.with_row_index("row").filter(is_sampled)
            # A copy, or each cell would keep its whole chunk of the file alive.
            copies = (pl.col(str(c)).cast(pl.String) + "" for c in alike)
            self._samples |= {int(x.name): x for x in self._collect(query.select(copies))}
        return self._samples[column]

    def sample(self, column: int) -> list[str]:
        """The filled cells of some rows."""
        return self._sample(column).drop_nulls().to_list()

    def sampled_rows(self, *columns: int) -> list[tuple[str, ...]]:
        """The same rows, with their gaps."""
        return list(zip(*(self._sample(column).fill_null("") for column in columns), strict=True))

    def name_of(self, column: int) -> str:
        return self.header[column] if self.header and column in self.indices else ""

    def role(self, column: int) -> str | None:
        return role_of(self.name_of(column))

    def title(self, *columns: int) -> str:
        if columns[0] in self._derived:
            return self._derived[columns[0]]
        names = [quoted(name) if (name := self.name_of(c)) else str(c + 1) for c in columns]
        return f"column{'s' * (len(names) > 1)} {first_few(names, limit=12)}"

    def source(self, *columns: int) -> str:
        return f"{self.title(*columns)} of {self.name}"

    def list_columns(self, columns: Iterable[int]) -> str:
        return first_few(map(self._describe, columns), limit=12)

    def _describe(self, column: int) -> str:
        if name := self.name_of(column):
            return f"{column + 1} {quoted(name)}"
        return f"{column + 1} (such as {quoted(next(iter(self.sample(column)), ''))})"

    def with_examples(self, column: int) -> str:
        """Such as `Column 'label', which holds '1', '0'`."""
        examples = first_few(map(quoted, dict.fromkeys(self.sample(column))), limit=3)
        return f"C{self.title(column)[1:]}, which holds {examples or 'nothing'}"

    def as_argument(self, *columns: int) -> str:
        """What to give a flag for these columns: their names where those are unambiguous."""

        def word(column: int) -> str:
            name = self.name_of(column)
            is_unique = [fold(x) for x in self.header or []].count(fold(name)) == 1
            is_plain = name.isprintable() and name != "none" and not set(name) & set(",=!")
            return name if name and is_unique and is_plain else str(column + 1)

        return ",".join(map(word, columns))

    def place(self, row: int) -> str:
        return f"{self.name}, {self.line_word} {self.lines[row]}"

    def has(self, wanted: str) -> bool:
        """Whether `find` would find some column."""
        is_place = wanted.isdecimal() and len(wanted) < 10 and int(wanted) - 1 in self.indices
        return is_place or fold(wanted) in map(fold, self.header or [])

    def ask_if_header(self, doubt: str, otherwise: Answer | None = None) -> Ambiguity:
        """For a sign that the first row, which was read as data, names the columns."""
        flag = self.form.flag("header")
        answers = [Answer("It is a header", [flag, "yes"]), *filter(None, [otherwise])]
        return Ambiguity(
            f"{doubt}; if {self.line_word} {self.lines[0]} is a header, pass {flag} yes", answers
        )

    @property
    def may_have_header(self) -> bool:
        """Whether the first row could be a header that was not known for one."""
        if not self.is_text or self.header or self.form.header is not None:
            return False
        return not any(map(is_number, self.sampled_rows(*self.indices)[0]))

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
        if self.has(wanted):
            return int(wanted) - 1
        absent = f"{self.name}: there is no column {quoted(wanted)} for {flag}"
        if self.may_have_header and fold(wanted) in map(fold, self.sampled_rows(*self.indices)[0]):
            raise self.ask_if_header(absent)
        raise InputError(f"{absent}; the columns are {self.list_columns(self.indices)}")

    def find_all(self, wanted: str, flag: str) -> list[int]:
        """Like `find`, for a list with commas."""
        if fold(wanted) in map(fold, self.header or []):
            return [self.find(wanted, flag)]
        return list(dict.fromkeys(self.find(part.strip(), flag) for part in wanted.split(",")))


def _is_exact(numbers: pl.Series) -> bool:
    ends: Any = numbers.min(), numbers.max()
    return not numbers.has_nulls() and -EXACT_IN_FLOAT64 < ends[0] <= ends[1] < EXACT_IN_FLOAT64


def check_column_count(count: int, place: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"{place}: {count:,} columns is past the limit of {MAX_COLUMNS:,}")


def line_numbers(first: int, count: int) -> pl.Series:
    return pl.int_range(first, first + count, dtype=pl.UInt32, eager=True)


def tidied(scan: pl.LazyFrame) -> pl.LazyFrame:
    """Trim text, make empty cells null, and spell each accented letter one way."""
    return scan.with_columns(
        pl.col(pl.String).str.strip_chars().str.normalize("NFC").replace("", None)
    )
