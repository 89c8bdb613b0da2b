"""`--trials`: the rows of each listed pair, and whether it is positive."""

from argparse import Namespace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from xpmetrics.cli.embeddings.sets import EmbeddingSet, labels_in, rows_of
from xpmetrics.cli.files import Table, read_table
from xpmetrics.cli.flags import format_of
from xpmetrics.cli.messages import InputError, counted, quoted
from xpmetrics.cli.trials.classes import Categories, positive_labels
from xpmetrics.cli.trials.columns import ask_which, find_label, free_columns
from xpmetrics.cli.trials.model import Account


def load_trials(
    arguments: Namespace, sets: list[EmbeddingSet], account: Account
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any] | None]:
    """The left and the right rows, and the labels if the file has them."""
    table = read_table(arguments.trials, format_of(arguments, "trials-"))
    sides = [column.index for column in free_columns(table, ())]
    if len(sides) not in (2, 3):
        raise InputError(
            f"{table.name}: a trial is two ids and perhaps a label, but the columns are"
            f" {table.list_columns(table.indices)}"
        )
    table.load(sides)
    truth = None
    if len(sides) == 3:
        given, flag = arguments.trials_label, "--trials-label"
        label = table.find(given, flag) if given else find_label(table, (), flag)
        if label not in sides:
            raise ask_which(table, "labels", flag, sides)
        sides.remove(label)
        truth = _truth(table, label, arguments.positive, account)
    kind = "row numbers from 0" if sets[0].ids is None else "ids"
    account.choices["trials"] = f"{kind} in {table.source(*sides)}"
    account.notes += table.notes
    return _rows(table, sides[0], sets[0]), _rows(table, sides[1], sets[-1]), truth


def _truth(table: Table, column: int, given: str | None, account: Account) -> NDArray[Any]:
    labels = Categories.of(labels_in(table, column))
    positive = positive_labels(labels, given, table.source(column))
    account.choices.pop("its labels", None)
    account.choices["labels"] = table.source(column)
    account.choices["positive"] = labels.listing(positive) or "none"
    return labels.among(positive)


def _rows(table: Table, column: int, found: EmbeddingSet) -> NDArray[Any]:
    size = len(found.vectors)
    if found.ids is None:
        numbers = table.text(column).cast(pl.Float64, strict=False).to_numpy()
        rows = np.where(
            (numbers >= 0) & (numbers < size) & (numbers == numbers.round()), numbers, -1
        )
        what = f"a row number of {found.name}, from 0 to {size - 1}, and no ids were found for it"
    else:
        rows = rows_of(table.text(column), found.ids)
        what = f"an id of {found.name}, such as {quoted(found.ids[0])}"
    if (unknown := np.flatnonzero(rows < 0)).size:
        row = int(unknown[0])
        raise InputError(
            f"{table.place(row)}: {quoted(table.cells(column)[row])} is not {what}"
            + f" (and {counted(unknown.size - 1, 'more trial')})" * (unknown.size > 1)
        )
    return rows.astype(np.int64)
