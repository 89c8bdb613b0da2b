"""Settling every column's job, from the flags first and by detection for the rest."""

from typing import Any

import polars as pl

from xpmetrics.cli.files import Table
from xpmetrics.cli.messages import InputError
from xpmetrics.cli.questions import Ambiguity
from xpmetrics.cli.request import Request, Task
from xpmetrics.cli.trials import columns, confidences, doubts, ids
from xpmetrics.cli.trials.classes import Categories, filtered_columns, lacks_label
from xpmetrics.cli.trials.columns import Column
from xpmetrics.cli.trials.model import Files
from xpmetrics.cli.vocabulary import ITEM_NAMES, fold, may_name_id


class ColumnRoles:
    """The job of each column.

    `key` is the table with the labels: the first score file, where no key is given. `joined`
    holds the id columns of each system whose rows must be looked up in it.
    """

    def __init__(self, request: Request, files: Files) -> None:
        self.request, self.files, self.tables, self.key = request, files, files.tables, files.key
        key, systems = files.key, range(len(files.tables))
        # The order matters: each role is sought among the columns that the earlier ones have left.
        self.by, self.clusters, self.attack, self.event = (
            None if (name := getattr(request, flag)) is None else key.find(name, f"--{flag}")
            for flag in ("by", "clusters", "attack", "event")
        )
        self.weight = None
        if request.weight not in (None, "none"):
            self.weight = key.find(str(request.weight), f"{request.prefix}weight")
        self.query = self._find_query() if request.task is Task.RANKINGS else None
        self.predicted = [self._find_predicted(table) for table in self.tables]
        self.groups = _given(self.by, self.clusters, self.attack)
        self.groups += filtered_columns(key, request.filters)
        if request.has_default_metrics and request.task is Task.SCORES:
            doubts.ask_if_there_are_no_scores(self.tables[0])
        self.same = key.find_all(request.same, "--same") if request.same else []
        self.label = self.label_of_same(key) if request.same else self._find_label()
        self.scores = [self._find_scores(system) for system in systems]
        doubts.ask_if_weighted(request, key, self._taken(key) + self.groups)
        for system in systems:
            self._ask_about_scores(system)
        self.key_ids, self.joined = self._find_ids()
        self._load()
        for system, predicted in enumerate(self.predicted):
            if predicted is not None:
                table, label = self.tables[system], Column(key, self.label)
                self.scores[system] = [
                    confidences.as_scores(
                        table, self.scores[system], predicted, label, request.positive
                    )
                ]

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

    def _find_query(self) -> int:
        if self.files.are_runs:
            return self.files.ids[self.key][0]
        if self.request.query is not None:
            return self.key.find(self.request.query, "--query")
        free = columns.free_columns(self.key, ())
        if candidates := [c.index for c in free if c.holds_classes and c.role != "label"]:
            raise columns.ask_which(self.key, "query ids", "--query", candidates)
        raise columns.none_found(self.key, "query ids", "--query")

    # Labels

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
        request, key, flag = self.request, self.key, f"{self.request.prefix}label"
        if request.label is not None:
            return key.find(request.label, flag)
        if key in self.files.values:
            return self.files.values[key]
        taken = [*(self._given_ids(key) or []), *_given(self.weight, self.query, self.event)]
        given_scores = [self._given_scores(system) or [] for system in range(len(self.tables))]
        for table, scores, predicted in zip(self.tables, given_scores, self.predicted, strict=True):
            taken += scores + _given(predicted) if table is key else []
        found = columns.find_label(
            key,
            taken,
            flag,
            request.task,
            positive=request.positive,
            groups=self.groups,
            has_many_classes=request.task is Task.LABELS or len(given_scores[0]) > 1,
        )
        if found is None:
            if request.has_default_metrics and request.task is Task.SCORES and not request.key:
                doubts.ask_if_regression(key)
            others = "" if request.key else f" or --same, or pass a {request.prefix}key file"
            raise columns.none_found(key, "labels", flag + others)
        return found

    # Scores

    def _find_predicted(self, table: Table) -> int | None:
        """Each file takes the first value of `--predicted` that it has, as its files may differ."""
        request = self.request
        given = [name for name in request.predicted if name != "none"]
        is_only_file = len(set(self.tables)) == 1 and not request.has_development
        found = [name for name in given if is_only_file or table.has(name)]
        return table.find(found[0], "--predicted") if found else None

    def _score_flag(self, system: int) -> str:
        """The flag for this system's scores. One serves all the files, if they look alike."""
        first, is_own = self.tables[0], len(set(self.tables)) == len(self.tables)
        if is_own and all(
            (x.header, x.indices) == (first.header, first.indices) for x in self.tables
        ):
            return f"{self.request.prefix}score"
        return f"--score-of {system + 1}="

    def _given_scores(self, system: int) -> list[int] | None:
        table, wanted = self.tables[system], self.request.systems[system].score
        if wanted is None:
            return [self.files.values[table]] if table in self.files.values else None
        return table.find_all(wanted, self._score_flag(system).split()[0])

    def _find_scores(self, system: int) -> list[int]:
        table, task, is_keyed = self.tables[system], self.request.task, bool(self.request.key)
        if given := self._given_scores(system):
            if table is self.key and self.label in given:
                raise InputError(f"{table.name}: {table.title(self.label)} is both label and score")
            return given
        taken = (self._given_ids(table) or []) + _given(self.predicted[system])
        if table is self.key or (not is_keyed and table.header == self.key.header):
            taken += _given(self.label, self.weight, self.by, self.clusters, self.attack)
            taken += _given(self.query, self.event, *self.same)
        elif is_keyed and not self.files.are_runs:
            taken += [table.find(self.request.query, "--query")] if self.request.query else []
            taken += self._ids_among_numbers(table, taken)
        labels = Categories.of(self.key.cells(self.label)).words if task is Task.LABELS else ()
        flag = self._score_flag(system)
        try:
            found = columns.find_score(
                table, taken, flag, task, is_keyed=is_keyed, classes=set(labels)
            )
        except Ambiguity as question:
            if task is Task.SCORES and not (self.request.positive or self.request.is_calibrated):
                others, label = columns.free_columns(table, taken), Column(self.key, self.label)
                doubts.offer_a_column_for_each_class(question, others, label, flag)
            raise
        return [found]

    def _ids_among_numbers(self, table: Table, taken: list[int]) -> list[int]:
        """An id and a prediction can look alike, but only the id names the rows of the key."""
        free = columns.free_columns(table, taken)
        unnamed = [c for c in free if not c.role and not c.holds_fractions]
        if len(free) < 2 or not any(c.holds_integers for c in unnamed):
            return []
        theirs = [column.index for column in columns.free_columns(self.key, [self.label])]
        shared = [
            c.index
            for c in unnamed
            if len(set(c.words)) == len(c.words)
            and ids.is_found_in(table, c.index, self.key, theirs, 1)
        ]
        return shared if len(shared) < len(free) else []

    def _ask_about_scores(self, system: int) -> None:
        request, table, (column, *more) = self.request, self.tables[system], self.scores[system]
        if more or request.task not in (Task.SCORES, Task.RANKINGS):
            return
        doubts.ask_if_low_is_good(request, system, table, column)
        if request.task is Task.SCORES:
            score, label = Column(table, column), Column(self.key, self.label)
            if request.has_default_metrics and self._given_scores(system) is None:
                doubts.ask_if_scores_are_classes(score, label, self._score_flag(system))
            if self.predicted[system] is None and "none" not in request.predicted:
                taken = self._taken(table) + (self.groups if table is self.key else [])
                others = columns.free_columns(table, taken)
                # A second score file may repeat the first one's labels.
                if not request.key and table is not self.key:
                    others = [c for c in others if c.name != label.name]
                confidences.ask_if_confidences(score, label, others)

    # Ids

    def _given_ids(self, table: Table) -> list[int] | None:
        if table in self.files.ids:
            return self.files.ids[table]
        is_key = table is self.key and self.request.key
        wanted, flag = (self.request.key_id, "--key-id") if is_key else (self.request.id, "--id")
        if wanted is None:
            return None
        return [] if wanted == "none" else table.find_all(wanted, flag)

    def _taken(self, table: Table) -> list[int]:
        taken = _given(self.label, self.weight, self.event) if table is self.key else []
        for other, scores, predicted in zip(self.tables, self.scores, self.predicted, strict=True):
            taken += scores + _given(predicted) if other is table else []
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
        if found and set(found) <= {self.by, self.clusters} and not may_repeat:
            is_named = key.role(found[0]) == "id" and found != [self.clusters]
            return found if is_named else []  # Groups and clusters are meant to repeat.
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
                raise ids.ask_how_to_pair(table, key)
            ours, theirs = self._pair(table, key_ids)
            if key_ids and set(theirs) != set(key_ids):
                raise columns.none_found(table, f"ids that match {key.name}", "--id")
            key_ids = key_ids or theirs
            joined[system] = [ours[theirs.index(column)] for column in key_ids]
        if request.aggregate and not key_ids:
            raise columns.none_found(key, "ids for --aggregate", "--id")
        if key_ids and request.query and self.query is not None and self.query not in key_ids:
            key_ids = [*key_ids, self.query]  # An item is named within its query.
            for system, own in joined.items():
                own.append(self.tables[system].find(request.query, "--query"))
        return key_ids or [], joined

    def _pair(self, table: Table, key_ids: list[int] | None) -> tuple[list[int], list[int]]:
        given, free = self._given_ids(table), columns.free_columns(self.key, self._taken(self.key))
        if self.files.are_runs and given and key_ids:
            return given, key_ids
        free = [c for c in free if c.role not in ("score", "weight")]
        # A key's attacks may be in the score file too, but they do not name its rows.
        no_attacks = [
            c for c in free if given or c.name or c.holds_numbers or not c.holds_categories
        ]
        theirs = key_ids or [c.index for c in no_attacks or free]
        if self._items(table) and not given:
            ours = [column for column in table.indices if may_name_id(table.name_of(column))]
        else:
            ours = given or ids.ids_to_join(table, self._taken(table), self.key, theirs)
        if not (ours and theirs):
            raise ids.ask_how_to_pair(table, self.key)
        return ids.pair_columns(table, ours, self.key, theirs, all_of_ours=bool(given))

    # For the report

    def system_names(self) -> list[str]:
        names = [table.name for table in self.tables]
        if len(set(names)) == len(names):
            return names
        return [f"{t.name}, {t.title(c[0])}" for t, c in zip(self.tables, self.scores, strict=True)]

    def notes(self) -> list[str]:
        return [note for table in dict.fromkeys([*self.tables, self.key]) for note in table.notes]

    def describe(self) -> dict[str, str]:
        choices, count = {}, len(self.tables)
        marks = {1: [""], 2: [" A", " B"]}.get(count, [f" {at + 1}" for at in range(count)])
        for mark, table, scores in zip(marks, self.tables, self.scores, strict=True):
            choices[f"scores{mark}"] = table.source(*scores)
        choices["labels"] = self.key.source(self.label)
        if self.key_ids:
            sides = [self.tables[system].source(*found) for system, found in self.joined.items()]
            choices["ids"] = " = ".join([*sides, self.key.source(*self.key_ids)])
        others = {"weights": self.weight, "events": self.event, "resampled": self.clusters}
        choices |= {name: self.key.source(x) for name, x in others.items() if x is not None}
        return choices | self.request.describe()


def _given(*columns: int | None) -> list[int]:
    return [column for column in columns if column is not None]
