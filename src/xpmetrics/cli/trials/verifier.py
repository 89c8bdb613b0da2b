"""A speaker verifier's scores, which the t-DCF needs."""

from typing import Any

from numpy.typing import NDArray

from xpmetrics.cli.files import Format, read_table
from xpmetrics.cli.files.numbers import read_numbers
from xpmetrics.cli.messages import InputError, quoted
from xpmetrics.cli.request import Task
from xpmetrics.cli.trials import columns
from xpmetrics.cli.trials.classes import Categories
from xpmetrics.cli.trials.joining import Faults, KeyedTable
from xpmetrics.cli.trials.model import Account

_CLASSES = ("target", "nontarget", "spoof")


def load_verifier(
    path: str, form: Format, drop_missing: bool, account: Account
) -> list[NDArray[Any]]:
    """The target, nontarget and spoof scores."""
    table = read_table(path, form)
    label = columns.find_label(table, [], Task.SCORES)
    score = columns.find_score(table, [label], "a header that says 'score'")
    labels = Categories.of(table.cells(label))
    if (unknown := ~labels.among(_CLASSES)).any():
        row = int(unknown.argmax())
        raise InputError(
            f"{table.place(row)}: {quoted(table.cells(label)[row])} in {table.title(label)} is"
            " not target, nontarget or spoof, as --asv needs"
        )
    scores = read_numbers(table, score)
    faults = Faults(drop_missing)
    faults.found(KeyedTable(table, []), scores.is_null().to_numpy(), "with an empty or NaN score")
    by_class = [scores.filter(labels.among({word})).drop_nulls().to_numpy() for word in _CLASSES]
    for word, found in zip(_CLASSES, by_class, strict=True):
        if len(found) == 0:
            raise InputError(f"{table.name}: --asv needs {word} scores, and there are none")
    account.choices["verifier"] = table.source(score)
    account.notes += table.notes + faults.notes
    account.dropped += faults.dropped
    return by_class
