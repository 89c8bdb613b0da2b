"""A speaker verifier's scores, which the t-DCF needs."""

from argparse import Namespace
from functools import partial

import numpy as np

import xpmetrics as xm
from xpmetrics.cli.files import Format, Table, read_table
from xpmetrics.cli.files.numbers import read_numbers
from xpmetrics.cli.messages import InputError, first_few, quoted
from xpmetrics.cli.questions import Ambiguity, Answer
from xpmetrics.cli.trials import columns
from xpmetrics.cli.trials.classes import Categories
from xpmetrics.cli.trials.joining import Faults, KeyedTable
from xpmetrics.cli.trials.model import Trials
from xpmetrics.cli.vocabulary import PLACEHOLDERS, fold

_CLASSES = ("target", "nontarget", "spoof")


class Verifier:
    """The file of `--asv`. Making it adds to the account of the `trials`.

    If those are grouped by attack, `attacks` has the attack of each of its spoof scores.
    """

    def __init__(self, arguments: Namespace, form: Format, trials: Trials) -> None:
        table, faults = read_table(arguments.asv, form), Faults(arguments.drop_missing)
        label, score = _find_columns(table, arguments)
        labels, scores = _labels(table, label), read_numbers(table, score)
        is_empty = scores.is_null().to_numpy()
        faults.found(KeyedTable(table, []), is_empty, "with an empty or NaN score")
        members = [labels.among({word}) & ~is_empty for word in _CLASSES]
        for word, rows in zip(_CLASSES, members, strict=True):
            if not rows.any():
                raise InputError(f"{table.name}: --asv needs {word} scores, and there are none")
        self._target, self._nontarget, self._spoof = (scores.filter(x).to_numpy() for x in members)

        # ASVspoof takes the verifier's spoof rate on the very attacks that are evaluated.
        self.attacks: Categories | None = None
        counted, remark = self._spoof, "; every group has these rates" * bool(trials.groups)
        if found := _find_attacks(table, arguments.asv_by, [label, score], trials):
            column, evaluated = found
            attacks = Categories.of(table.cells(column).filter(members[-1]))
            if absent := first_few(quoted(x) for x in evaluated if fold(x) not in attacks.words):
                raise _ask_to_pool(f"{table.name} has no spoof scores of {absent}")
            counted = self._spoof[attacks.among(map(fold, evaluated))]
            remark += f"; the spoofs are those of the evaluated attacks, by {table.title(column)}"
            if trials.shared is not None:
                self.attacks = attacks
                remark = f"; each attack has its own spoof rate, by {table.title(column)}"
        pooled = xm.asv_error_rates(self._target, self._nontarget, counted)
        self._rates: dict[str | None, xm.AsvErrorRates] = {None: pooled}
        rates = (f"{name} {100 * x:.3f}%" for name, x in pooled._asdict().items())
        words = f"{table.source(score)} ({', '.join(rates)}){remark}"
        trials.account.choices["verifier"] = words
        trials.account.notes += table.notes + faults.notes
        trials.account.dropped += faults.dropped

    def rates(self, group: str | None) -> xm.AsvErrorRates:
        """The error rates for a group. Its threshold is always that of all the trials."""
        if self.attacks is None or group is None:
            return self._rates[None]
        if group not in self._rates:
            spoof = self._spoof[self.attacks.among({fold(group)})]
            self._rates[group] = xm.asv_error_rates(self._target, self._nontarget, spoof)
        return self._rates[group]


def _find_columns(table: Table, arguments: Namespace) -> tuple[int, int]:
    """Those of the labels and of the scores."""
    if arguments.asv_label:
        label: int | None = table.find(arguments.asv_label, "--asv-label")
    else:
        label = columns.find_label(table, [], "--asv-label")
    if label is None:
        raise columns.none_found(table, "labels", "--asv-label")
    if arguments.asv_score:
        return label, table.find(arguments.asv_score, "--asv-score")
    return label, columns.find_score(table, [label], "--asv-score")


def _labels(table: Table, column: int) -> Categories:
    labels = Categories.of(table.cells(column))
    for row in np.flatnonzero(~labels.among(_CLASSES))[:1].tolist():
        raise InputError(
            f"{table.place(row)}: {quoted(table.cells(column)[row])} in {table.title(column)} is"
            " not target, nontarget or spoof, as --asv needs"
        )
    return labels


def _find_attacks(
    table: Table, given: str | None, taken: list[int], trials: Trials
) -> tuple[int, list[str]] | None:
    """The verifier's column of attacks, and the evaluated ones, if `--by` or a filter has them."""
    if given == "none":
        return None
    groups, shared, free = trials.groups, trials.shared, columns.free_columns(table, taken)
    # Groups are attacks if all of them share the bona fide rows.
    lists = [[x for x in names if fold(x) not in PLACEHOLDERS] for names in trials.filtered_to]
    if groups is not None and shared is not None:
        lists = [[groups.names[code] for code in np.unique(groups.codes[~shared])]]
    if given is not None:
        free = [columns.Column(table, table.find(given, "--asv-by"))]
    for names in lists:
        holds_them = partial(columns.Column.share_among, words=set(map(fold, names)))
        if (found := columns.choose(free, "attacks", "--asv-by", [holds_them])) is not None:
            return found, names
    if shared is not None:
        raise _ask_to_pool(f"{table.name} has no column of attacks such as {quoted(lists[0][0])}")
    return None


def _ask_to_pool(cause: str) -> Ambiguity:
    return Ambiguity(
        f"{cause}, and the t-DCF of an attack takes the verifier's rate for that attack; add them,"
        " or pass --asv-by none",
        [Answer("Give every attack the pooled rate, unlike ASVspoof", ["--asv-by", "none"])],
    )
