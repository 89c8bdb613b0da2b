"""Settling every column's job, from the flags first and by detection for the rest."""

from xpmetrics.cli.files import Table
from xpmetrics.cli.messages import InputError
from xpmetrics.cli.request import Request, Task
from xpmetrics.cli.trials import columns, ids

_SCORE_FLAGS = ("--score", "--score-b")


class ColumnRoles:
    """The job of each column.

    `key` is the table with the labels: the first score file, where no key is given. `joined`
    holds the id columns of each system whose rows must be looked up in it.
    """

    def __init__(self, request: Request, tables: list[Table], key: Table) -> None:
        self.request, self.tables, self.key = request, tables, key
        self.weight, self.by, self.attack = (
            None if name is None else key.find(name, flag)
            for name, flag in (
                (request.weight, "--weight"),
                (request.by, "--by"),
                (request.attack, "--attack"),
            )
        )
        self.label = self._find_label()
        self.scores = [self._find_scores(system) for system in range(len(tables))]
        self.key_ids, self.joined = self._find_ids()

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

    def _find_label(self) -> int:
        if self.request.label is not None:
            return self.key.find(self.request.label, "--label")
        taken = [
            *(self._given_ids(self.key) or []),
            *([] if self.weight is None else [self.weight]),
        ]
        for system, table in enumerate(self.tables):
            if table is self.key:
                taken += self._given_scores(system) or []
        return columns.find_label(self.key, taken, is_key=bool(self.request.key))

    def _find_scores(self, system: int) -> list[int]:
        table = self.tables[system]
        if given := self._given_scores(system):
            if table is self.key and self.label in given:
                raise InputError(f"{table.name}: {table.title(self.label)} is both label and score")
            return given
        taken = self._given_ids(table) or []
        if table is self.key or (not self.request.key and table.header is None):
            taken += [c for c in (self.label, self.weight, self.by, self.attack) if c is not None]
        as_labels = self.request.task is Task.LABELS
        if as_labels and self.request.key and table.header is None and not taken:
            return [len(table.columns) - 1]  # An id and a class can look alike; the id comes first.
        if self.request.key and table.header is None and len(table.columns) == 2 and not taken:
            # An id and a score can both be whole numbers, but only the id is in the key.
            theirs = columns.free_columns(self.key, [self.label])
            shared = [c for c in table.indices if ids.is_found_in(table, c, self.key, theirs)]
            taken = shared if len(shared) == 1 and columns.only_integers(table) else []
        return [columns.find_score(table, taken, _SCORE_FLAGS[system], predicted_labels=as_labels)]

    def _free_columns(self, table: Table) -> list[int]:
        taken = [self.label] if table is self.key else []
        taken += [self.weight] if table is self.key and self.weight is not None else []
        for other, scores in zip(self.tables, self.scores, strict=True):
            taken += scores if other is table else []
        return columns.free_columns(table, taken)

    def _find_ids(self) -> tuple[list[int], dict[int, list[int]]]:
        """The id columns of the key, and those of each other file."""
        key_ids = self._given_ids(self.key)
        if not self.request.key and key_ids is None:
            taken = set(self.key.indices) - set(self._free_columns(self.key))
            may_repeat = bool(self.request.aggregate)
            key_ids = columns.find_ids(self.key, taken, may_repeat=may_repeat)
            if key_ids == [self.by] and self.key.role(key_ids[0]) != "id" and not may_repeat:
                key_ids = []  # Groups are meant to repeat.
        joined = {}
        for system, table in enumerate(self.tables):
            if table is self.key or self.request.by_position:
                continue
            if key_ids == [] and not self.request.key:
                raise InputError(
                    f"{self.key.name}: found no ids to pair its rows with those of {table.name};"
                    " pass --id, or --by-position if both list the same rows in the same order"
                )
            given = self._given_ids(table)
            ours = given or ids.likely_ids(table, self._free_columns(table))
            free = self._free_columns(self.key)
            theirs = key_ids or [c for c in free if self.key.role(c) not in ("score", "weight")]
            ours, theirs = ids.pair_columns(table, ours, self.key, theirs, all_of_ours=bool(given))
            if key_ids and set(theirs) != set(key_ids):
                raise columns.ask_for(table, f"ids that match {self.key.name}", "--id", [])
            key_ids = key_ids or theirs
            joined[system] = [ours[theirs.index(column)] for column in key_ids]
        if self.request.aggregate and not key_ids:
            raise columns.ask_for(self.key, "ids for --aggregate", "--id", [])
        return key_ids or [], joined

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
        return choices | self.request.describe()
