"""Trials from score files whose labels are in a column, their own or a key's."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from xpmetrics.cli.files import Table, read_table
from xpmetrics.cli.files.numbers import read_numbers
from xpmetrics.cli.messages import InputError, quoted
from xpmetrics.cli.request import Request, Task
from xpmetrics.cli.trials.choice import ColumnRoles
from xpmetrics.cli.trials.classes import Categories, Mask, apply_filters
from xpmetrics.cli.trials.joining import Faults, KeyedTable, Predictions, Truth
from xpmetrics.cli.trials.labels import Labels
from xpmetrics.cli.trials.model import Account, Trials
from xpmetrics.cli.vocabulary import NO_LABEL, PLACEHOLDERS, fold, is_number


def load(request: Request) -> Trials:
    first = read_table(request.files[0], request.score_format)
    tables = [first] + [
        first if _same_file(path, request.files[0]) else read_table(path, request.score_format)
        for path in request.files[1:]
    ]
    key = read_table(request.key, request.key_format) if request.key else first
    return _Loader(request, tables, key).load()


def _same_file(a: str, b: str) -> bool:
    return a == b or (os.path.exists(a) and os.path.exists(b) and os.path.samefile(a, b))


class _Loader:
    def __init__(self, request: Request, tables: list[Table], key: Table) -> None:
        self.request, self.tables, self.key = request, tables, key
        self.choice = ColumnRoles(request, tables, key)
        self.account = Account(self.choice.describe())
        self.faults = Faults(request.drop_missing)

    def load(self) -> Trials:
        request, key = self.request, self.key
        truth = Truth(
            KeyedTable(key, self.choice.key_ids), apply_filters(key, request.filters), self.faults
        )
        values = (
            self._numbers(self.choice.label, truth, "label")
            if request.task is Task.VALUES
            else None
        )
        if values is None:
            cells = key.columns[self.choice.label]
            unlabelled = cells.is_null()
            if not cells.dtype.is_integer():
                unlabelled |= cells.cast(pl.String).str.contains(NO_LABEL)
            truth.require(unlabelled.to_numpy(), f"with no label in {key.title(self.choice.label)}")
        weights = None if self.choice.weight is None else self._weights(self.choice.weight, truth)
        predictions = self._predictions(truth, values, weights)

        rows = np.flatnonzero(truth.keep)
        if len(rows) == 0:
            raise InputError(f"no rows are left to evaluate: {'; '.join(self.faults.notes)}")
        gathered = [system.gather(truth.keep, request.aggregate) for system in predictions]
        if request.probabilities or values is not None:
            self._check_ranges(gathered)
        trials = self._make_trials(rows, gathered, values)
        trials.weight = None if weights is None else weights[rows]
        if self.choice.attack is not None:
            trials.attacks = Categories.of(key.columns[self.choice.attack].gather(rows))
        if self.choice.by is not None:
            self._group(trials, self.choice.by, rows)
        self._record_notes()
        return trials

    def _check_ranges(self, gathered: list[list[pl.Series]]) -> None:
        """The library would refuse these values too, but could not name their line."""
        for table, chosen, system in zip(self.tables, self.choice.scores, gathered, strict=True):
            for column, numbers in zip(chosen, system, strict=True):
                if self._out_of_range(numbers).any():
                    row = self._out_of_range(read_numbers(table, column)).arg_true()[0]
                    need = "between 0 and 1" if self.request.probabilities else "finite"
                    raise InputError(
                        f"{table.place(row)}: {quoted(table.columns[column][row])} in"
                        f" {table.title(column)} is not {need}, as these metrics need"
                    )

    def _out_of_range(self, numbers: pl.Series) -> pl.Series:
        return ~numbers.is_between(0, 1) if self.request.probabilities else numbers.is_infinite()

    def _numbers(self, column: int, truth: Truth, what: str) -> NDArray[Any]:
        rows = np.flatnonzero(truth.keep)
        read = read_numbers(self.key, column, pl.Series(rows)).to_numpy()
        # Integers that float64 would round stay integers, as they do among the predictions.
        is_whole = read.dtype.kind == "i" and what == "label"
        numbers = (
            np.zeros(self.key.height, read.dtype) if is_whole else np.full(self.key.height, np.nan)
        )
        numbers[rows] = read
        truth.require(np.isnan(numbers), f"with no {what} in {self.key.title(column)}")
        if (infinite := np.isinf(numbers)).any():
            raise InputError(f"{self.key.place(int(infinite.argmax()))}: the {what} is not finite")
        return numbers

    def _weights(self, column: int, truth: Truth) -> NDArray[np.float64]:
        weights = self._numbers(column, truth, "weight")
        if (bad := weights < 0).any():
            row = int(bad.argmax())
            raise InputError(f"{self.key.place(row)}: the weight {weights[row]:g} is negative")
        return weights

    def _predictions(
        self,
        truth: Truth,
        values: NDArray[np.float64] | None,
        weights: NDArray[np.float64] | None,
    ) -> list[Predictions]:
        request, joined = self.request, self.choice.joined
        as_text = request.task is Task.LABELS and len(self.choice.scores[0]) == 1
        if as_text and request.aggregate:
            raise InputError("--aggregate combines scores, not predicted labels; pass --threshold")
        merges = bool(request.aggregate) and not request.key
        if request.key:
            truth.refuse_repeats("--id and --key-id choose the id columns, and ")
        elif not merges:
            truth.refuse_repeats("--aggregate combines them, --id none allows them, and ")
        own = {
            system: truth.own_predictions(
                self._aligned(system), self.choice.scores[system], as_text
            )
            for system in range(len(self.tables))
            if system not in joined
        }
        kept_before_merging = truth.keep.copy()
        owners = truth.merge_repeats(self._constant_within_ids(values, weights)) if merges else None

        found = {}
        for system, (cells, rows) in own.items():
            if not (usable := kept_before_merging[rows]).all():
                cells, rows = [column.filter(usable) for column in cells], rows[usable]
            found[system] = Predictions(cells, rows if owners is None else owners[rows])
        for system, id_columns in joined.items():
            found[system] = truth.joined_predictions(
                KeyedTable(self.tables[system], id_columns),
                self.choice.scores[system],
                as_text=as_text,
                may_repeat=bool(request.aggregate),
            )
        for system, id_columns in joined.items():
            side = KeyedTable(self.tables[system], id_columns)
            if request.key:
                self._note_other_labels(truth, side)
            else:
                self._compare_labels(side.table, truth.rows_of(side))
        return [found[system] for system in sorted(found)]

    def _aligned(self, system: int) -> Table:
        """A table whose rows are the key's rows, by identity or because the user says so."""
        table = self.tables[system]
        if table is not self.key:
            if table.height != self.key.height:
                raise InputError(
                    f"--by-position: {self.key.name} has {self.key.height:,} rows and"
                    f" {table.name} has {table.height:,}"
                )
            self._compare_labels(table, np.arange(table.height))
        return table

    def _note_other_labels(self, truth: Truth, side: KeyedTable) -> None:
        """A score file whose labels contradict the key may have been made for another protocol."""
        table = side.table
        labels = set(map(fold, self.key.samples[self.choice.label]))
        alike = [
            column
            for column in table.indices
            if table.role(column) in (None, "label", "label or id")
            and set(map(fold, table.samples[column])) == labels
            and (table.role(column) or not any(map(is_number, labels)))
        ]
        if len(alike) == 1 and self.request.task is Task.SCORES:
            clash = self._first_clash(table, alike[0], truth.rows_of(side))
            self.account.notes += [f"{clash}; the key's labels are used"] if clash else []

    def _compare_labels(self, table: Table, key_rows: NDArray[np.int64]) -> None:
        """Refuse a second score file whose own labels contradict the first's."""
        if table.header and self.key.header:
            name = self.key.header[self.choice.label]
            column = table.header.index(name) if name in table.header else None
        else:
            column = self.choice.label if len(table.columns) == len(self.key.columns) else None
        if column is not None and (clash := self._first_clash(table, column, key_rows)):
            raise InputError(clash)

    def _first_clash(self, table: Table, column: int, key_rows: NDArray[np.int64]) -> str | None:
        rows = np.flatnonzero(key_rows >= 0)
        ours, theirs = table.text(column)[rows], self.key.text(self.choice.label)[key_rows[rows]]
        if ours.equals(theirs):
            return None
        a, b = np.split(Categories.of(pl.concat([ours, theirs])).codes, 2)
        if (a == b).all():
            return None
        at = int((a != b).argmax())
        return (
            f"{table.place(int(rows[at]))}: the label is {quoted(ours[at])}, but it is"
            f" {quoted(theirs[at])} at {self.key.place(int(key_rows[rows[at]]))}"
        )

    def _constant_within_ids(
        self, values: NDArray[np.float64] | None, weights: NDArray[np.float64] | None
    ) -> list[tuple[int, NDArray[Any]]]:
        known = {self.choice.label: values, self.choice.weight: weights}
        return [
            (column, Categories.of(self.key.columns[column]).codes if numbers is None else numbers)
            for column in (
                self.choice.label,
                self.choice.weight,
                self.choice.by,
                self.choice.attack,
            )
            if column is not None
            for numbers in [known.get(column)]
        ]

    def _make_trials(
        self,
        rows: NDArray[np.intp],
        gathered: list[list[pl.Series]],
        values: NDArray[np.float64] | None,
    ) -> Trials:
        widths = {len(system) for system in gathered}
        if len(widths) > 1 or (values is not None and widths != {1}):
            raise InputError("--score names several columns, which works only as one per class")
        names = [table.name for table in self.tables]
        if len(set(names)) < len(names):
            names = [
                f"{t.name}, {t.title(c[0])}"
                for t, c in zip(self.tables, self.choice.scores, strict=True)
            ]
        trials = Trials(np.empty(0), [], names, self.account)
        if values is not None:
            trials.predictions = [system[0].to_numpy() for system in gathered]
            return replace(trials, truth=values[rows])
        labels = Labels(self.key, self.choice.label, rows)
        if widths != {1}:
            trials.predictions = [np.stack([c.to_numpy() for c in s], axis=1) for s in gathered]
            headings = [
                [table.header[column] if table.header else "" for column in scores]
                for table, scores in zip(self.tables, self.choice.scores, strict=True)
            ]
            labels.for_class_scores(trials, headings)
        elif self.request.task is Task.LABELS:
            labels.for_predicted_labels(trials, [system[0] for system in gathered], self.request)
        else:
            trials.predictions = [system[0].to_numpy() for system in gathered]
            labels.for_scores(trials, self.request)
        return trials

    def _group(self, trials: Trials, column: int, rows: NDArray[np.intp]) -> None:
        groups = trials.groups = Categories.of(self.key.columns[column].gather(rows))
        choice = self.key.title(column)
        if groups.merged_spellings:
            self.account.notes.append(f"groups in {choice} that differ only in spelling are one")
        if trials.is_binary and trials.classes:
            for code in (1, 0):
                members: Mask = trials.truth == code
                used = np.unique(groups.codes[members])
                is_shared = len(used) and {fold(groups.names[c]) for c in used} <= PLACEHOLDERS
                if is_shared and not np.isin(groups.codes[~members], used).all():
                    trials.shared = members
                    choice += f"; every group shares the {quoted(trials.classes[code])} rows"
                    break
        self.account.choices["groups"] = choice

    def _record_notes(self) -> None:
        notes, key = self.account.notes, self.key
        for table in {id(table): table for table in [*self.tables, key]}.values():
            notes += table.notes
        notes += self.faults.notes
        self.account.dropped = self.faults.dropped
        for column in key.indices:
            if self.choice.weight is None and key.role(column) == "weight":
                notes.append(f"{key.title(column)} is not used; --weight would apply it")
            is_phase = {"eval", "progress"} <= set(key.samples[column])
            if is_phase and not self.request.filters and column != self.choice.by:
                notes.append(
                    f"{key.title(column)} mixes evaluation and progress rows;"
                    f" --filter {column + 1}=eval keeps the former"
                )
