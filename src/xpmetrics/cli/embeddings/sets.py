"""A set of embeddings, with the id and the label of each row where they are known."""

import re
from argparse import Namespace
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from xpmetrics.cli.embeddings.files import read_vectors
from xpmetrics.cli.files import Table, read_table
from xpmetrics.cli.flags import format_of
from xpmetrics.cli.messages import InputError, counted, first_few, quoted
from xpmetrics.cli.questions import Ambiguity, Answer
from xpmetrics.cli.trials.classes import lacks_label
from xpmetrics.cli.trials.columns import LABEL_ROLES, Column, choose, free_columns, none_found
from xpmetrics.cli.trials.ids import look_up
from xpmetrics.cli.trials.model import Account
from xpmetrics.cli.vocabulary import IDENTITY_NAMES, name_parts


@dataclass
class EmbeddingSet:
    name: str
    vectors: NDArray[Any]
    dimensions: list[str]  # their names, if the file has a column for each
    ids: pl.Series | None = None
    labels: pl.Series | None = None


def rows_of(wanted: pl.Series, ids: pl.Series) -> NDArray[np.int64]:
    """The place of each among the distinct `ids`, or -1."""
    return look_up(wanted.to_frame("id"), ids.to_frame("id"), np.arange(len(ids)))


def labels_in(table: Table, column: int) -> pl.Series:
    labels = table.text(column)
    for row in lacks_label(labels).arg_true().head(1):
        raise InputError(f"{table.place(row)}: there is no label in {table.title(column)}")
    return labels


def load_set(
    path: str, labels: str | None, role: str, arguments: Namespace, account: Account
) -> EmbeddingSet:
    """`role` is the report's word for it."""
    vectors, dimensions, own = read_vectors(path, arguments.vectors)
    account.choices[role] = "{:,} x {:,} in {}".format(*vectors.shape, own.name)
    table = own if labels is None else read_table(labels, format_of(arguments, "labels-"))
    label = _find_label(table, arguments.label, is_needed=labels is not None)
    found = EmbeddingSet(
        own.name, vectors, dimensions, _ids(own, label if own is table else None, arguments.id)
    )
    if arguments.id not in (None, "none") and arguments.id not in (own.header or []):
        table.find(arguments.id, "--id")
    if label is None:
        return found
    found.labels, source = labels_in(table, label), table.source(label)
    if table is not own:
        source += _match(found, table, _ids(table, label, arguments.id))
        account.notes += table.notes
    account.choices["labels" if role == "vectors" else "its labels"] = source
    return found


def match_dimensions(first: EmbeddingSet, gallery: EmbeddingSet) -> None:
    """Put the gallery's columns in the order of the first set's, by their names."""
    if first.dimensions == gallery.dimensions:
        return
    if set(first.dimensions) == set(gallery.dimensions):
        order = [gallery.dimensions.index(name) for name in first.dimensions]
        gallery.vectors = gallery.vectors.take(order, axis=1)
        return
    for each, other in ((first, gallery), (gallery, first)):
        numbers = [list(map(int, re.findall("[0-9]+", name))) for name in each.dimensions]
        if numbers != sorted(numbers):
            raise InputError(
                f"{each.name}: the columns {first_few(map(quoted, each.dimensions))} are not in the"
                f" order of their numbers, and {other.name} has no such names to match them by;"
                " save both files with their columns in one order"
            )


def _match(found: EmbeddingSet, table: Table, ids: pl.Series | None) -> str:
    """Put the labels in the order of the vectors, and say how."""
    assert found.labels is not None
    if found.ids is None or ids is None:
        if table.height != len(found.vectors):
            raise InputError(
                f"{table.name} has {counted(table.height, 'label')}, and {found.name} has"
                f" {counted(len(found.vectors), 'vector')}"
                + "; check --labels-header"
                * (abs(table.height - len(found.vectors)) == 1)
            )
        found.ids = ids if found.ids is None else found.ids
        return ", by position"
    rows = rows_of(found.ids, ids)
    if len(unknown := found.ids.filter(rows < 0)):
        raise InputError(
            f"{found.name}: {counted(len(unknown), 'id')} not in {table.name}:"
            f" {first_few(map(quoted, unknown))}; --id none takes the labels by position"
        )
    found.labels = found.labels.gather(rows)
    return ", by id"


def _is_distinct(column: Column) -> bool:
    return column.table.cells(column.index).n_unique() == column.table.height


def _find_label(table: Table, given: str | None, is_needed: bool) -> int | None:
    if given is not None and (is_needed or table.indices):
        return table.find(given, "--label")
    free = [column for column in free_columns(table, ()) if column.role != "id" or is_needed]

    def is_named(c: Column) -> bool:
        is_identity = "_".join(name_parts(c.name)).removesuffix("_id") in IDENTITY_NAMES
        return is_identity or (c.role in LABEL_ROLES and c.name.casefold() not in ("key", "keys"))

    # A file of labels is a label on each line, or an id and a label.
    kinds = [is_named, lambda c: not _is_distinct(c), lambda c: len(free) <= 2 and c is free[-1]]
    try:
        found = choose(free, "labels", "--label", kinds if is_needed else kinds[:1])
    except Ambiguity as question:
        if not table.header:
            question.answers.append(Answer("Each line is one label", ["--labels-separator", "tab"]))
        raise
    if found is None and is_needed:
        raise none_found(table, "labels", "--label")
    return found


def _ids(table: Table, label: int | None, given: str | None) -> pl.Series | None:
    free = free_columns(table, [] if label is None else [label])
    if given == "none" or not free:
        return None
    if given is not None and (given.isdecimal() or given in (table.header or [])):
        column: int | None = table.find(given, "--id")
    else:
        column = choose(
            free,
            "ids",
            "--id",
            [lambda c: c.role == "id", lambda c: not c.holds_fractions and _is_distinct(c)],
        )
    if column is None:
        return None
    ids = table.text(column)
    for row in (ids.is_null() | ~ids.is_first_distinct()).arg_true().head(1):
        raise InputError(
            f"{table.place(row)}: the id {quoted(ids[row])} in {table.title(column)} is empty or"
            " repeated; --id chooses another column, or none"
        )
    return ids
