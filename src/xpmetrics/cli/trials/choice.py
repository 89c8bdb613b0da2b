"""Settling every column's job, from the flags first and by detection for the rest."""

from typing import Any

import polars as pl

from xpmetrics.cli.files import Table
from xpmetrics.cli.messages import InputError
from xpmetrics.cli.request import Request, Task
from xpmetrics.cli.trials import columns, ids
from xpmetrics.cli.trials.classes import Categories, filtered_columns, lacks_label
from xpmetrics.cli.vocabulary import ITEM_NAMES, fold, may_name_id

_SCORE_FLAGS = ("--score", "--score-b")


class ColumnRoles:
    """The job of each column.

    `key` is the table with the labels: the first score file, where no key is given. `joined`
    holds the id columns of each system whose rows must be looked up in it.
    """

    def __init__(self, request: Request, tables: list[Table], key: Table) -> None:
        self.request, self.tables, self.key = request, tables, key
        self.weight, self.by, self.attack, self.query, self.event = (
            None if (name := getattr(request, flag)) is None else key.find(name, f"--{flag}")
            for flag in ("weight", "by", "attack", "query", "event")
        )
        self.groups = _given(self.by, self.attack) + filtered_columns(key, request.filters)
        self.same = key.find_all(request.same, "--same") if request.same else []
        self.label = self.label_of_same(key) if request.same else self._find_label()
        self.scores = [self._find_scores(system) for system in range(len(tables))]
        self.key_ids, self.joined = self._find_ids()
        self._load()

    def _load(self) -> None:
        for table in dict.fromkeys([*self.tables, self.key]):
            systems = [system for system, each in enumerate(self.tables) if each is table]
            scores = [column for system in systems for column in self.scores[system]]
            texts = [column for system in systems for column in self.joined.get(system, [])]
            numbers: dict[int, Any] = dict.fromkeys(scores, pl.Float64)
            if table is self.key:
                texts += [*_given(self.weight, self.query, self.event), *self.groups, *self.key_ids]
                if set(table.sample(self.label)) <= {"0", "1"}:
                    numbers[self.label] = pl.Int8
                else:
                    texts.append(self.label)
            table.load(texts + scores * self.request.task.predicts_labels, numbers)

    def _given_ids(self, table: Table) -> list[int] | None:
        is_key = table is self.key and self.request.key
        wanted, flag = (self.request.key_id, "--key-id") if is_key else (self.request.id, "--id")
        if wanted is None:
            return None
        return [] if wanted == "none" else table.find_all(wanted, flag)

    def _given_scores(self, system: int) -> list[int] | None:
        wanted = self.request.score_columns[system]
        if wanted is None:
            return None
        return self.tables[system].find_all(wanted, _SCORE_FLAGS[system])

    def label_of_same(self, table: Table) -> int:
        same = table.find_all(self.request.same or "", "--same")
        if len(same) != 2:
            raise InputError("--same takes two columns with a comma between, such as --same 1,2")
        a, b = table.frame(same)
        codes = Categories.of(pl.concat([a, b])).codes
        is_equal = pl.Series(codes[: len(a)] == codes[len(a) :])
        words = pl.Series(["nontarget", "target"]).gather(is_equal.cast(pl.UInt8))
        words = words.set(lacks_label(a) | lacks_label(b), None)
        return table.derive(words, f"the equality of {table.title(*same)}")

    def _find_label(self) -> int:
        request = self.request
        if request.label is not None:
            return self.key.find(request.label, "--label")
        taken = [*(self._given_ids(self.key) or []), *_given(self.weight, self.query, self.event)]
        for system, table in enumerate(self.tables):
            if table is self.key:
                taken += self._given_scores(system) or []
        return columns.find_label(
            self.key,
            taken,
            request.task,
            key_flag=None if request.key else request.key_format.flag_prefix.rstrip("-"),
            has_scores=not request.key and request.score_columns[0] is None,
            groups=self.groups,
            predicted=[name for x in self.tables if x is not self.key for name in x.header or []],
        )

    def _find_scores(self, system: int) -> list[int]:
        table, task, is_keyed = self.tables[system], self.request.task, bool(self.request.key)
        if given := self._given_scores(system):
            if table is self.key and self.label in given:
                raise InputError(f"{table.name}: {table.title(self.label)} is both label and score")
            return given
        taken = self._given_ids(table) or []
        if table is self.key or (not is_keyed and table.header is None):
            taken += _given(
                self.label, self.weight, self.by, self.attack, self.query, self.event, *self.same
            )
        elif is_keyed and table.header is None and not taken:
            if task is Task.LABELS:
                return [table.indices[-1]]  # An id and a class can look alike; the id comes first.
            taken = self._numeric_id(table)
        classes = set(
            Categories.of(self.key.cells(self.label)).words if task is Task.LABELS else ()
        )
        flag = _SCORE_FLAGS[system]
        return [columns.find_score(table, taken, flag, task, is_keyed=is_keyed, classes=classes)]

    def _numeric_id(self, table: Table) -> list[int]:
        """An id and a score can both be whole numbers, but only the id is in the key."""
        free = columns.free_columns(table, ())
        if len(free) != 2 or not all(c.holds_integers for c in free):
            return []
        theirs = [column.index for column in columns.free_columns(self.key, [self.label])]
        shared = [c for c in table.indices if ids.is_found_in(table, c, self.key, theirs)]
        return shared if len(shared) == 1 else []

    def _taken(self, table: Table) -> list[int]:
        taken = _given(self.label, self.weight, self.event) if table is self.key else []
        for other, scores in zip(self.tables, self.scores, strict=True):
            taken += scores if other is table else []
        return taken

    def _items(self, table: Table) -> list[int]:
        """The columns that are named for the items of a query."""
        if self.query is None:
            return []
        named = (column for column in table.indices if fold(table.name_of(column)) in ITEM_NAMES)
        return [column for column in named if table is not self.key or column != self.query]

    def _own_ids(self) -> list[int]:
        key, may_repeat = self.key, bool(self.request.aggregate)
        if items := self._items(key):
            return items
        found = ids.own_ids(key, self._taken(key), may_repeat=may_repeat)
        if found == [self.by] and key.role(found[0]) != "id" and not may_repeat:
            return []  # Groups are meant to repeat.
        # A probe is named once for each model that it meets.
        return found and sorted({*found, *(() if may_repeat else self.same)})

    def _find_ids(self) -> tuple[list[int], dict[int, list[int]]]:
        """The id columns of the key, and those of each other file."""
        request, key, key_ids = self.request, self.key, self._given_ids(self.key)
        if not request.key and key_ids is None:
            key_ids = self._own_ids()
        joined = {}
        for system, table in enumerate(self.tables):
            if table is key or request.by_position:
                continue
            if key_ids == [] and not request.key:
                raise InputError(
                    f"{key.name}: found no ids to pair its rows with those of {table.name};"
                    " pass --id, or --by-position if both list the same rows in the same order"
                )
            ours, theirs = self._pair(table, key_ids)
            if key_ids and set(theirs) != set(key_ids):
                raise columns.ask_for(table, f"ids that match {key.name}", "--id", [])
            key_ids = key_ids or theirs
            joined[system] = [ours[theirs.index(column)] for column in key_ids]
        if request.aggregate and not key_ids:
            raise columns.ask_for(key, "ids for --aggregate", "--id", [])
        if key_ids and request.query and self.query is not None and self.query not in key_ids:
            key_ids = [*key_ids, self.query]  # An item is named within its query.
            for system, own in joined.items():
                own.append(self.tables[system].find(request.query, "--query"))
        return key_ids or [], joined

    def _pair(self, table: Table, key_ids: list[int] | None) -> tuple[list[int], list[int]]:
        given, free = self._given_ids(table), columns.free_columns(self.key, self._taken(self.key))
        if self.request.is_trec and given and key_ids:
            return given, key_ids
        theirs = key_ids or [c.index for c in free if c.role not in ("score", "weight")]
        if self._items(table) and not given:
            ours = [column for column in table.indices if may_name_id(table.name_of(column))]
        else:
            ours = given or ids.ids_to_join(table, self._taken(table), self.key, theirs)
        return ids.pair_columns(table, ours, self.key, theirs, all_of_ours=bool(given))

    def system_names(self) -> list[str]:
        names = [table.name for table in self.tables]
        if len(set(names)) == len(names):
            return names
        return [f"{t.name}, {t.title(c[0])}" for t, c in zip(self.tables, self.scores, strict=True)]

    def describe(self) -> dict[str, str]:
        choices = {}
        systems = ["scores"] if len(self.tables) == 1 else ["scores A", "scores B"]
        for system, table, scores in zip(systems, self.tables, self.scores, strict=True):
            choices[system] = table.source(*scores)
        choices["labels"] = self.key.source(self.label)
        if self.key_ids:
            sides = [self.tables[system].source(*found) for system, found in self.joined.items()]
            choices["ids"] = " = ".join([*sides, self.key.source(*self.key_ids)])
        if self.weight is not None:
            choices["weights"] = self.key.source(self.weight)
        if self.event is not None:
            choices["events"] = self.key.source(self.event)
        return choices | self.request.describe()


def _given(*columns: int | None) -> list[int]:
    return [column for column in columns if column is not None]
