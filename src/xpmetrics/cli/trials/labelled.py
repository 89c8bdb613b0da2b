"""Trials from score files whose labels are in a column, their own or a key's."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from xpmetrics.cli.files import Table
from xpmetrics.cli.files.numbers import read_numbers
from xpmetrics.cli.messages import InputError, quoted
from xpmetrics.cli.questions import Ambiguity, Answer, with_value
from xpmetrics.cli.request import Request, Task
from xpmetrics.cli.trials import doubts
from xpmetrics.cli.trials.classes import Categories, Mask, apply_filters, filtered_columns
from xpmetrics.cli.trials.joining import Faults, KeyedTable, Predictions, Truth
from xpmetrics.cli.trials.labels import Labels
from xpmetrics.cli.trials.model import Account, Files, Trials
from xpmetrics.cli.trials.roles import ColumnRoles
from xpmetrics.cli.vocabulary import PLACEHOLDERS, fold, is_number


def load(request: Request, files: Files) -> Trials:
    return _Loader(request, files).load()


class _Loader:
    def __init__(self, request: Request, files: Files) -> None:
        self.request, self.tables, self.key = request, files.tables, files.key
        self.roles = ColumnRoles(request, files)
        self.account = Account(self.roles.describe())
        self.faults = Faults(request.drop_missing)

    def load(self) -> Trials:
        request, key = self.request, self.key
        truth = Truth(
            KeyedTable(key, self.roles.key_ids), apply_filters(key, request.filters), self.faults
        )
        values = truth.numbers(self.roles.label, "label") if request.task is Task.VALUES else None
        if values is None:
            truth.require_labels(self.roles.label)
        weights = None if self.roles.weight is None else truth.weights(self.roles.weight)
        for column in (self.roles.event, self.roles.clusters):
            if column is not None:
                truth.require_labels(column)
        doubts.ask_if_rows_belong(request, key, truth.keep, self.roles.by)
        predictions = self._predictions(truth, values, weights)

        if not truth.keep.any():
            raise InputError(f"no rows are left to evaluate: {'; '.join(self.faults.notes)}")
        gathered = [system.gather(truth.keep, request.aggregate) for system in predictions]
        del predictions  # Their row numbers take as much memory as the scores.
        keep = truth.keep
        if request.needs_probabilities or values is not None:
            self._check_ranges(gathered)
        trials = self._make_trials(keep, gathered, values)
        trials.weight = None if weights is None else weights[keep]
        if values is not None:
            arrays = [trials.truth, *trials.predictions]
            doubts.ask_if_a_row_is_a_sum(request, key, self.roles.label, keep, arrays)
        if self.roles.attack is not None:
            trials.attacks = self._names_in(self.roles.attack, keep)
        for column in filtered_columns(key, request.filters):
            trials.filtered_to.append(key.text(column).filter(keep).drop_nulls().unique().to_list())
        if self.roles.clusters is not None:
            trials.clusters = self._names_in(self.roles.clusters, keep)
        if self.roles.event is not None:
            trials.events = Labels(key, self.roles.event, keep).as_flags()
        if self.roles.by is not None:
            self._group(trials, self.roles.by, keep)
        self.account.notes += self.roles.notes() + self.faults.notes
        self.account.dropped = self.faults.dropped
        return trials

    def _check_ranges(self, gathered: list[list[pl.Series]]) -> None:
        """The library would refuse these values too, but could not name their line."""
        for table, chosen, system in zip(self.tables, self.roles.scores, gathered, strict=True):
            for column, numbers in zip(chosen, system, strict=True):
                if self._out_of_range(numbers).any():
                    row = self._out_of_range(read_numbers(table, column)).arg_true()[0]
                    need = "between 0 and 1" if self.request.needs_probabilities else "finite"
                    raise InputError(
                        f"{table.place(row)}: {quoted(table.cells(column)[row])} in"
                        f" {table.title(column)} is not {need}, as these metrics need"
                    )

    def _out_of_range(self, numbers: pl.Series) -> pl.Series:
        return (
            ~numbers.is_between(0, 1) if self.request.needs_probabilities else numbers.is_infinite()
        )

    def _predictions(
        self,
        truth: Truth,
        values: NDArray[np.float64] | None,
        weights: NDArray[np.float64] | None,
    ) -> list[Predictions]:
        request, joined = self.request, self.roles.joined
        as_text = request.task.predicts_labels and len(self.roles.scores[0]) == 1
        if as_text and request.aggregate:
            raise InputError("--aggregate combines scores, not predicted labels; pass --threshold")
        merges = bool(request.aggregate) and not request.key
        if request.key:
            truth.refuse_repeats("--id and --key-id choose the id columns, and ")
        elif not merges:
            truth.refuse_repeats("--aggregate combines them, --id none allows them, and ")
        own = {
            system: truth.own_predictions(
                self._aligned(truth, system), self.roles.scores[system], as_text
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
                self.roles.scores[system],
                as_text=as_text,
                may_repeat=bool(request.aggregate),
                are_ids_guessed=not (request.id or request.key_id or self.roles.files.ids),
            )
        for system, id_columns in joined.items():
            side = KeyedTable(self.tables[system], id_columns)
            if request.key:
                self._ask_about_other_labels(truth, side)
            else:
                self._compare_labels(side.table, truth.rows_of(side))
        return [found[system] for system in sorted(found)]

    def _aligned(self, truth: Truth, system: int) -> Table:
        """A table whose rows are the key's rows, by identity or because the user says so."""
        table = self.tables[system]
        if table is not self.key:
            truth.require_same_height(table)
            if not self.request.key:
                self._compare_labels(table, np.arange(table.height))
        return table

    def _ask_about_other_labels(self, truth: Truth, side: KeyedTable) -> None:
        """A score file whose labels contradict the key may have been made for another protocol."""
        table = side.table
        labels = set(map(fold, self.key.sample(self.roles.label)))
        alike = [
            column
            for column in table.indices
            if table.role(column) in (None, "label", "label or id")
            and (table.is_text or table.role(column))
            and set(map(fold, table.sample(column))) == labels
            and (table.role(column) or not any(map(is_number, labels)))
        ]
        if len(alike) != 1 or self.request.task is not Task.SCORES or self.request.predicted:
            return
        if (clash := self._first_clash(table, alike[0], truth.rows_of(side))) is None:
            return
        if self.request.label or self.roles.label not in self.key.indices:
            self.account.notes.append(f"{clash}; the key's labels are used")
            return
        flag = f"{self.request.prefix}label"
        words = with_value(flag, self.key.as_argument(self.roles.label))
        raise Ambiguity(
            f"{clash}; check that this is the right key, and confirm its labels with {flag}",
            [Answer(f"The labels of {self.key.name} are right", words)],
        )

    def _compare_labels(self, table: Table, key_rows: NDArray[np.int64]) -> None:
        """Refuse a second score file whose own labels contradict the first's."""
        column: int | None
        if self.request.same:
            has_them = table.header == self.key.header and table.indices == self.key.indices
            column = self.roles.label_of_same(table) if has_them else None
        elif table.header and self.key.header:
            name = self.key.header[self.roles.label]
            column = table.header.index(name) if name in table.header else None
        else:
            column = self.roles.label if len(table.indices) == len(self.key.indices) else None
        if column is not None and (clash := self._first_clash(table, column, key_rows)):
            raise InputError(clash)

    def _first_clash(self, table: Table, column: int, key_rows: NDArray[np.int64]) -> str | None:
        rows = np.flatnonzero(key_rows >= 0)
        ours, theirs = table.text(column)[rows], self.key.text(self.roles.label)[key_rows[rows]]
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
        known = {self.roles.label: values, self.roles.weight: weights}
        return [
            (column, Categories.of(self.key.cells(column)).codes if numbers is None else numbers)
            for column in (
                self.roles.label,
                self.roles.weight,
                self.roles.by,
                self.roles.attack,
                self.roles.clusters,
                self.roles.event,
            )
            if column is not None
            for numbers in [known.get(column)]
        ]

    def _make_trials(
        self,
        keep: Mask,
        gathered: list[list[pl.Series]],
        values: NDArray[np.float64] | None,
    ) -> Trials:
        widths = {len(system) for system in gathered}
        if len(widths) > 1 or (self.request.task is Task.CLUSTERS and widths != {1}):
            raise InputError("--score names several columns, which works only as one per class")
        trials = Trials(np.empty(0), [], self.roles.system_names(), self.account)
        if widths != {1}:
            trials.predictions = [np.stack([c.to_numpy() for c in s], axis=1) for s in gathered]
        if values is not None:
            trials.predictions = trials.predictions or [system[0].to_numpy() for system in gathered]
            return replace(trials, truth=values[keep])
        labels = Labels(self.key, self.roles.label, keep)
        if widths != {1} and self.request.is_calibrated:
            labels.for_scores(trials, self.request)
        elif widths != {1}:
            headings = [
                [table.name_of(column) for column in scores]
                for table, scores in zip(self.tables, self.roles.scores, strict=True)
            ]
            labels.for_class_scores(trials, headings, self.request)
        elif self.request.task is Task.CLUSTERS:
            labels.for_clusters(trials, [system[0] for system in gathered], self.request)
        elif self.request.task is Task.LABELS:
            labels.for_predicted_labels(trials, [system[0] for system in gathered], self.request)
        else:
            trials.predictions = [system[0].to_numpy() for system in gathered]
            labels.for_scores(trials, self.request)
        return trials

    def _names_in(self, column: int, keep: Mask) -> Categories:
        cells, source = self.key.cells(column).filter(keep), self.key.source(column)
        return Categories.of_names(cells, self.request.letter_case, source)

    def _group(self, trials: Trials, column: int, keep: Mask) -> None:
        groups = trials.groups = self._names_in(column, keep)
        title = self.key.title(column)
        if trials.is_binary and trials.classes:
            for code in (1, 0):
                members: Mask = trials.truth == code
                used = np.unique(groups.codes[members])
                is_shared = len(used) and {fold(groups.names[c]) for c in used} <= PLACEHOLDERS
                if is_shared and not np.isin(groups.codes[~members], used).all():
                    trials.shared = members
                    title += f"; every group shares the {quoted(trials.classes[code])} rows"
                    break
        self.account.choices["groups"] = title
