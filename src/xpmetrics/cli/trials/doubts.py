"""Signs that a file holds something other than it seems to. Each is a question for a flag."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from xpmetrics.cli.files import Table
from xpmetrics.cli.files.table import EDGE_ROWS
from xpmetrics.cli.messages import quoted
from xpmetrics.cli.questions import Ambiguity, Answer, ask_among, with_value
from xpmetrics.cli.request import Request
from xpmetrics.cli.trials.classes import Mask, filtered_columns
from xpmetrics.cli.trials.columns import Column, free_columns
from xpmetrics.cli.trials.labels import classes_of_columns
from xpmetrics.cli.vocabulary import LOW_IS_GOOD, SUMMARY_WORDS, fold, name_parts

_FEWEST_TO_SUM = 3  # rows, so that one is not the sum of the others by chance


# Columns


def ask_if_there_are_no_scores(table: Table) -> None:
    """The default metrics are for scores, and a file of words alone can only predict classes."""
    free = free_columns(table, ())
    if any(column.holds_numbers or column.role == "score" for column in free):
        return
    if any(column.holds_classes for column in free):
        raise Ambiguity(
            f"{table.name} has no column of numbers, and the default metrics need scores; choose"
            " others with --metrics",
            [Answer("It holds predicted classes", ["--metrics", "accuracy"])],
        )


def ask_if_scores_are_classes(score: Column, label: Column, flag: str) -> None:
    is_like_the_labels = set(score.words) <= set(label.words) and len(set(score.words)) > 1
    if is_like_the_labels and not score.holds_fractions and fold(score.name) != "score":
        argument = score.table.as_argument(score.index)
        raise Ambiguity(
            f"{score.table.source(score.index)} holds classes, and the default metrics need"
            " scores; choose others with --metrics",
            [
                Answer("They are predicted classes", ["--metrics", "accuracy"]),
                Answer("Take them as scores all the same", with_value(flag, argument)),
            ],
        )


def ask_if_regression(key: Table) -> None:
    """For a table with no classes, when the metrics are the default ones."""
    if sum(column.holds_fractions for column in free_columns(key, ())) > 1:
        raise Ambiguity(
            f"{key.name} has no column of labels, and the default metrics need classes; name one"
            " with --label, pass a --key file, or choose others with --metrics",
            [Answer("It holds true and predicted numbers", ["--metrics", "rmse,r2"])],
        )


def offer_a_column_for_each_class(
    question: Ambiguity, others: list[Column], label: Column, flag: str
) -> None:
    """Add that answer to a question about the scores, if some columns add up to 1 in each row."""
    shares = [c for c in others if c.holds_probabilities and not c.role]
    if len(shares) < 2 or len({len(c.numbers) for c in shares}) > 1:
        return
    is_whole = np.allclose(np.sum([c.numbers for c in shares], axis=0), 1, atol=0.02)
    if is_whole and classes_of_columns([fold(c.name) for c in shares], sorted(set(label.words))):
        argument = shares[0].table.as_argument(*(c.index for c in shares))
        question.answers.insert(0, Answer("A column for each class", with_value(flag, argument)))


def ask_if_low_is_good(request: Request, system: int, table: Table, column: int) -> None:
    if not LOW_IS_GOOD.isdisjoint(name_parts(table.name_of(column))):
        ask_for_direction(
            request, system, f"{table.source(column)} is named like a distance or a rank"
        )


def ask_for_direction(request: Request, system: int, cause: str) -> None:
    """Raise, unless the flags say which way this system's scores run."""
    if request.systems[system].direction or request.is_calibrated:
        return
    lower, higher = ["--lower-is-positive"], ["--direction", "higher"]
    if len(request.systems) > 1:
        lower, higher = (["--direction", f"{system + 1}={x}"] for x in ("lower", "higher"))
    raise Ambiguity(
        f"{cause}; say which way it runs with {lower[0]}",
        [
            Answer("A low number is positive, or ranks first", lower),
            Answer("A high one is", higher),
        ],
    )


def ask_if_weighted(request: Request, key: Table, taken: list[int]) -> None:
    flag = f"{request.prefix}weight"
    for column in free_columns(key, taken):
        if request.weight is None and column.role == "weight":
            title, argument = key.title(column.index), key.as_argument(column.index)
            raise ask_among(
                f"{key.name}: {title} may hold the weights of the rows; say so with {flag}",
                flag,
                {argument: key.with_examples(column.index), "none": "All rows count alike"},
            )


# Rows


def ask_if_rows_belong(request: Request, key: Table, evaluated: Mask, by: int | None) -> None:
    """About ASVspoof's progress rows, and about a row of totals."""
    if request.all_rows:
        return
    places = key.sample_places.to_numpy()
    is_edge = (places < EDGE_ROWS) | (places >= key.height - EDGE_ROWS)
    chosen = [by, *filtered_columns(key, request.filters)]
    for column in (column for column in key.indices if key.types[column] == pl.String):
        cells = [cell for (cell,) in key.sampled_rows(column)]
        if {"eval", "progress"} <= set(cells) and column not in chosen:
            cause = f"{key.source(column)} mixes evaluation and progress rows"
            raise _ask_to_filter(
                request, cause, "Keep the former", f"{key.as_argument(column)}=eval"
            )
        for at in np.flatnonzero(is_edge & evaluated[places]):
            if fold(cells[at]).rstrip(":") in SUMMARY_WORDS and cells.count(cells[at]) == 1:
                raise _ask_if_summary(request, key, int(places[at]), column)


def ask_if_a_row_is_a_sum(
    request: Request,
    key: Table,
    label: int,
    keep: Mask,
    arrays: list[NDArray[np.float64]],
) -> None:
    """A row of totals shows in true and predicted values alike, whatever it is called."""
    rows = np.flatnonzero(keep)
    if request.all_rows or len(rows) <= _FEWEST_TO_SUM:
        return
    for end in (-1, 0):  # The sum of the others is half of that of all.
        if all(
            np.all(x[end] != 0) and np.allclose(2 * x[end], x.sum(axis=0), 1e-4, 0) for x in arrays
        ):
            raise _ask_if_summary(request, key, int(rows[end]), label)


def _ask_if_summary(request: Request, key: Table, row: int, column: int) -> Ambiguity:
    cell = key.text(column)[row]
    cause = f"{key.place(row)}, with {quoted(cell)}, looks like a summary of the other rows"
    return _ask_to_filter(request, cause, "Leave it out", f"{key.as_argument(column)}!={cell}")


def _ask_to_filter(request: Request, cause: str, meaning: str, condition: str) -> Ambiguity:
    flag = f"{request.prefix}filter"
    # A development file's own filters take the place of the others, so those are said again.
    conditions = [condition] if flag == "--filter" else [*request.filters, condition]
    words = [word for each in conditions for word in with_value(flag, each)]
    return Ambiguity(
        f"{cause}; choose the rows with {flag} or --all-rows",
        [Answer(meaning, words), Answer("Evaluate all the rows", ["--all-rows"])],
    )
