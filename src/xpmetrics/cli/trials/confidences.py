"""Scores that are the confidence in a predicted class, and not in the positive one.

Many tools write those. Taken for scores, they give an AUC near 0.5 whatever the model is worth.
"""

import polars as pl

from xpmetrics.cli.files import Table
from xpmetrics.cli.files.numbers import read_numbers
from xpmetrics.cli.messages import InputError
from xpmetrics.cli.questions import Ambiguity, Answer, with_value
from xpmetrics.cli.trials.classes import Categories, lacks_label, positive_labels
from xpmetrics.cli.trials.columns import Column
from xpmetrics.cli.vocabulary import POSITIVE_LABELS, words

_PERCENT = 100
_SAY_POSITIVE = POSITIVE_LABELS | words("positive pos label_1")


def ask_if_confidences(score: Column, label: Column, others: list[Column]) -> None:
    """A confidence is never under 1 / classes, and comes with a column of predicted classes."""
    classes, table = set(label.words), score.table
    if len(classes) < 2 or not score.numbers or max(score.numbers) > _PERCENT:
        return
    least = (1 if score.holds_probabilities else _PERCENT) / len(classes)
    if min(score.numbers) < least:
        return
    for other in others:
        is_named = other.role in ("prediction", "label") and len(set(other.words)) <= len(classes)
        is_alike = score.holds_probabilities and set(other.words) <= classes
        if other.holds_classes and (is_named or is_alike):
            column, title = table.as_argument(other.index), table.title(other.index)
            if len(classes) == 2:
                first = Answer("It is that confidence", with_value("--predicted", column))
            else:
                flags = ["--metrics", "accuracy", *with_value("--score", column)]
                first = Answer("It is, so evaluate the predicted classes", flags)
            raise Ambiguity(
                f"{table.source(score.index)} is never under {least:.2g}, so it may be the"
                f" confidence in the class that {title} predicts; say so with --predicted",
                [first, Answer("A high score means the positive class", ["--predicted", "none"])],
            )


def as_scores(
    table: Table, columns: list[int], predicted: int, label: Column, given: str | None
) -> int:
    """A new column with the positive class's probability. `given` is the value of `--positive`."""
    said, truth = table.text(predicted), label.table.text(label.index)
    guesses, classes = (Categories.of(x.filter(~lacks_label(x))) for x in (said, truth))
    confidence = read_numbers(table, columns[0])
    if columns[1:] or len(classes.names) != 2 or not confidence.is_between(0, _PERCENT).all():
        raise InputError(
            "--predicted needs two classes and one column of probabilities; found"
            f" {classes.listing()} beside {table.source(*columns)}"
        )
    positive = positive_labels(classes, given, label.table.source(label.index))
    if not set(guesses.words) <= set(classes.words):
        ours, theirs = (_SAY_POSITIVE.intersection(x.words) for x in (classes, guesses))
        if not (len(ours) == len(theirs) == 1 and len(guesses.words) == 2):
            raise InputError(
                f"--predicted: cannot tell which of {guesses.listing()} stands for"
                f" {classes.listing(positive)}; spell the predicted classes as the labels are"
            )
        positive = set(theirs) if positive == ours else set(guesses.words) - theirs
    confidence = confidence / (_PERCENT if (confidence > 1).any() else 1)
    is_positive = pl.Series(Categories.of(said).among(positive))
    scores = confidence.zip_with(is_positive, 1 - confidence).set(lacks_label(said), None)
    title = f"{table.title(*columns)}, as the confidence in {table.title(predicted)},"
    return table.derive(scores, title)
