"""Trials for the retrieval metrics: each query's items, joined to its judgments as by trec_eval."""

import math

import numpy as np
import polars as pl

from xpmetrics.cli.files.nested import NestedTable
from xpmetrics.cli.messages import InputError, counted, first_few, quoted
from xpmetrics.cli.request import Request
from xpmetrics.cli.trials import doubts
from xpmetrics.cli.trials.classes import Categories, apply_filters, positive_labels
from xpmetrics.cli.trials.columns import Column
from xpmetrics.cli.trials.joining import Faults, KeyedTable, Truth
from xpmetrics.cli.trials.model import Account, Files, Trials
from xpmetrics.cli.trials.roles import ColumnRoles
from xpmetrics.cli.trials.runs import SCORE


def load(request: Request, files: Files) -> Trials:
    return _Rankings(ColumnRoles(request, files)).load()


class _Rankings:
    def __init__(self, roles: ColumnRoles) -> None:
        assert roles.query is not None
        self.roles, self.request, self.key = roles, roles.request, roles.key
        self.query, self.account = roles.query, Account(roles.describe())
        self.faults = Faults(self.request.drop_missing)
        self.systems = [f"system {at}" for at in range(len(roles.tables))]
        self.ids = [str(at) for at in range(len(roles.key_ids))]

    def load(self) -> Trials:
        roles, request, account = self.roles, self.request, self.account
        if any(len(columns) > 1 for columns in roles.scores):
            raise InputError("--score names several columns, and these metrics take one")
        side = KeyedTable(self.key, roles.key_ids)
        truth = Truth(side, apply_filters(self.key, request.filters), self.faults)
        doubts.ask_if_rows_belong(request, self.key, truth.keep, roles.by)
        rows = self._judged(truth)
        for system, columns in roles.joined.items():
            rows = rows.join(self._run(system, columns), on=self.ids, how="full", coalesce=True)
        if roles.joined:
            rows = rows.with_columns(query=pl.col(str(roles.key_ids.index(self.query))))
        for system in range(len(roles.tables)):
            self._ask_if_ranks(rows, system)
        if roles.joined:
            # trec_eval breaks ties by falling document id.
            rows = self._of_shared_queries(rows).sort(self.ids, descending=True)
            self._require_a_judged_item(rows)
        rows = rows.filter(pl.col("is_kept").fill_null(True))
        if rows.is_empty():
            raise InputError(f"no rows are left to evaluate: {'; '.join(self.faults.notes)}")
        account.notes += roles.notes() + self.faults.notes
        account.dropped = self.faults.dropped
        return self._trials(rows)

    def _judged(self, truth: Truth) -> pl.DataFrame:
        """The key's rows, with the scores of the systems that lie in them."""
        roles, key = self.roles, self.key
        truth.require(key.cells(self.query).is_null().to_numpy(), "with no query")
        truth.refuse_repeats("--id chooses the id columns, and ")
        columns = {"query": key.text(self.query), "grade": self._grades(truth)}
        if roles.weight is not None:
            columns["weight"] = pl.Series(truth.weights(roles.weight))
        if roles.by is not None:
            columns["group"] = key.text(roles.by).fill_null("")
        if roles.clusters is not None:
            truth.require_labels(roles.clusters)
            columns["cluster"] = key.text(roles.clusters)
        for system, table in enumerate(roles.tables):
            if system not in roles.joined:
                truth.require_same_height(table)
                (cells,), rows = truth.own_predictions(table, roles.scores[system], as_text=False)
                blank = cells.clear(key.height)
                columns[self.systems[system]] = blank.scatter(rows, cells)
        return pl.DataFrame(columns | {"is_kept": truth.keep}).hstack(
            list(key.frame(roles.key_ids))
        )

    def _grades(self, truth: Truth) -> pl.Series:
        label, given = self.roles.label, self.request.positive
        if given is None and Column(self.key, label).holds_numbers:
            return pl.Series(truth.numbers(label, "label"))
        truth.require_labels(label)
        labels = Categories.of(self.key.cells(label).filter(truth.keep))
        relevant = positive_labels(labels, given, self.key.source(label))
        self.account.choices["positive"] = labels.listing(relevant) or "none"
        grades = np.zeros(self.key.height)
        grades[truth.keep] = labels.among(relevant)
        return pl.Series(grades)

    def _run(self, system: int, id_columns: list[int]) -> pl.DataFrame:
        table = self.roles.tables[system]
        run = Truth(KeyedTable(table, id_columns), np.ones(table.height, bool), self.faults)
        run.refuse_repeats("")
        (cells,), rows = run.own_predictions(table, self.roles.scores[system], as_text=False)
        return run.ids[rows].with_columns(cells.alias(self.systems[system])).drop_nulls()

    def _ask_if_ranks(self, rows: pl.DataFrame, system: int) -> None:
        """Ranks are whole numbers that start at 0 or 1 in most queries, and seldom repeat."""
        table, (column,) = self.roles.tables[system], self.roles.scores[system]
        is_trec_score = self.roles.files.is_trec and column == SCORE
        if is_trec_score or not Column(table, column).holds_integers:
            return
        score = pl.col(self.systems[system])
        counts_up = score.min().is_between(0, 1) & (2 * score.n_unique() > pl.len())
        queries = rows.filter(score.is_not_null()).group_by("query").agg(counts_up=counts_up)
        if 2 * queries["counts_up"].sum() > queries.height:
            cause = f"{table.source(column)} counts up in each query, as a rank does"
            doubts.ask_for_direction(self.request, system, cause)

    def _require_a_judged_item(self, rows: pl.DataFrame) -> None:
        """Without one, every metric would be 0, and most likely the files spell ids in two ways."""
        roles, is_judged = self.roles, pl.col("grade").is_not_null()
        for system, name in zip(self.systems, roles.system_names(), strict=True):
            retrieved = rows.filter(pl.col(system).is_not_null())
            if retrieved.height and retrieved.filter(is_judged).is_empty():
                ours, theirs = (
                    quoted(" ".join(x.select(self.ids).row(0)))
                    for x in (retrieved, rows.filter(is_judged))
                )
                raise InputError(
                    f"no item that {name} retrieves is judged in {self.key.name}; it has {ours},"
                    f" for example, and the key has {theirs}. Ids are compared as exact text"
                )

    def _of_shared_queries(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Those that are judged, and that some system answers."""
        names = dict(zip(self.systems, self.roles.system_names(), strict=True))
        queries = rows.group_by("query").agg(
            pl.col(self.systems).is_not_null().any(),
            is_judged=pl.col("is_kept").any(),
            is_known=pl.col("is_kept").is_not_null().any(),
        )
        for system, table in zip(self.systems, self.roles.tables, strict=True):
            if isinstance(table, NestedTable):  # To retrieve nothing is an answer too.
                is_empty = pl.col("query").is_in(table.empty_queries)
                queries = queries.with_columns(pl.col(system) | is_empty)
        is_judged, is_answered = pl.col("is_judged"), pl.any_horizontal(self.systems)
        shared = queries.filter(is_judged & is_answered)
        if shared.is_empty():
            raise InputError(f"no query of {' or '.join(names.values())} is in {self.key.name}")
        apart = {
            f"not in {self.key.name}, and left out": queries.filter(~pl.col("is_known")),
            "judged but not answered, and left out": queries.filter(is_judged & ~is_answered),
            **{f"not in {x}, which gets 0": shared.filter(~pl.col(c)) for c, x in names.items()},
        }
        for remark, found in apart.items():
            if found.height:
                examples = first_few(map(quoted, found["query"].sort().head(6)))
                self.account.notes.append(f"queries {remark} ({found.height:,}): {examples}")
        return rows.join(shared, on="query", how="semi")

    def _trials(self, rows: pl.DataFrame) -> Trials:
        roles, choices = self.roles, self.account.choices
        queries = (rows["query"].rank("dense") - 1).cast(pl.Int32).to_numpy()
        choices["queries"] = f"{int(queries.max()) + 1:,}, in {self.key.source(self.query)}"
        if roles.joined:
            missed = rows.filter(
                pl.col("grade") > 0, pl.all_horizontal(pl.col(self.systems).is_null())
            )
            choices["items"] = (
                f"{counted(rows['grade'].null_count(), 'unjudged item')} of grade 0;"
                f" {counted(missed.height, 'relevant item')} not retrieved"
            )
        scores = rows.select(
            pl.col(name).cast(pl.Float64).fill_null(-system.sign * math.inf)  # not retrieved
            for name, system in zip(self.systems, self.request.systems, strict=True)
        )
        predictions = [cells.to_numpy() for cells in scores]
        trials = Trials(
            rows["grade"].fill_null(0).to_numpy(), predictions, roles.system_names(), self.account
        )
        trials.queries = queries
        if roles.weight is not None:
            trials.weight = self._of_each_query(rows, "weight", roles.weight).to_numpy()
        if roles.by is not None:
            trials.groups = self._names_of_queries(rows, "group", roles.by)
            choices["groups"] = self.key.title(roles.by)
        if roles.clusters is not None:
            trials.clusters = self._names_of_queries(rows, "cluster", roles.clusters)
        return trials

    def _names_of_queries(self, rows: pl.DataFrame, name: str, column: int) -> Categories:
        cells = self._of_each_query(rows, name, column)
        return Categories.of_names(cells, self.request.letter_case, self.key.source(column))

    def _of_each_query(self, rows: pl.DataFrame, name: str, column: int) -> pl.Series:
        """Unjudged items take their query's value."""
        given = pl.col(name).drop_nulls()
        for query in rows.filter(given.n_unique().over("query") > 1)["query"].head(1):
            raise InputError(
                f"{self.key.source(column)} has several values for the query {quoted(query)},"
                f" and a query has one {name}"
            )
        return rows.select(given.first().over("query")).to_series()
