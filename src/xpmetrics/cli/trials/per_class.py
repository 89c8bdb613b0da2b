"""Trials from one file of positive scores and one of negative scores."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xpmetrics.cli.files import read_table
from xpmetrics.cli.messages import InputError
from xpmetrics.cli.request import Request
from xpmetrics.cli.trials import columns, doubts, ids
from xpmetrics.cli.trials.classes import apply_filters
from xpmetrics.cli.trials.joining import Faults, KeyedTable, Predictions, Truth
from xpmetrics.cli.trials.model import Account, Trials


def load(request: Request) -> Trials:
    positives, negatives = request.positives, request.negatives
    assert positives is not None
    assert negatives is not None
    account, faults = Account(), Faults(request.drop_missing)
    scores = [
        _read_class(path, name, request, account, faults)
        for name, path in (("positive", positives), ("negative", negatives))
    ]
    account.choices |= request.describe()
    account.notes += faults.notes
    account.dropped = faults.dropped
    truth = np.repeat(np.array([1, 0], dtype=np.int8), [len(part) for part in scores])
    classes = ["negative", "positive"]
    name = f"{positives} against {negatives}"
    return Trials(truth, [np.concatenate(scores)], [name], account, classes, is_binary=True)


def _read_class(
    path: str, name: str, request: Request, account: Account, faults: Faults
) -> NDArray[Any]:
    table = read_table(path, replace(request.score_format, lone_column_is_enough=True))
    if wanted := request.systems[0].score:
        column = table.find(wanted, "--score")
    elif table.header:
        column = columns.find_score(table, [], "--score")
    else:
        column = len(table.indices) - 1
    doubts.ask_if_low_is_good(request, 0, table, column)
    id_columns = []
    if request.id not in (None, "none"):
        id_columns = table.find_all(request.id, "--id")
    elif request.aggregate:
        id_columns = ids.own_ids(table, [column], may_repeat=True)
    truth = Truth(KeyedTable(table, id_columns), apply_filters(table, request.filters), faults)
    doubts.ask_if_rows_belong(request, table, truth.keep, None)
    if not request.aggregate:
        truth.refuse_repeats("--aggregate combines them, and ")
    cells, rows = truth.own_predictions(table, [column], as_text=False)
    usable = truth.keep[rows]
    if not usable.any():
        raise InputError(f"{table.name}: no rows are left to evaluate")
    owners = rows[usable]
    if request.aggregate:
        owners = truth.merge_repeats([])[owners]
    found = Predictions([cells[0].filter(usable)], owners)
    account.choices[name] = table.source(column)
    account.notes += table.notes
    return found.gather(truth.keep, request.aggregate)[0].to_numpy()
