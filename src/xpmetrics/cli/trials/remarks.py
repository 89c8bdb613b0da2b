"""Notes on what the files hold, and the user may not have meant to evaluate that way."""

from xpmetrics.cli.trials.choice import ColumnRoles
from xpmetrics.cli.trials.classes import Mask
from xpmetrics.cli.vocabulary import SUMMARY_WORDS, fold


def remarks(choice: ColumnRoles, evaluated: Mask) -> list[str]:
    key = choice.key
    notes = [note for table in dict.fromkeys([*choice.tables, key]) for note in table.notes]
    for column in key.indices:
        if choice.weight is None and key.role(column) == "weight":
            notes.append(f"{key.title(column)} is not used; --weight would apply it")
        if not key.is_text:
            continue  # Its other columns have not been read.
        sample, (last,) = key.sample(column), key.sampled_rows(column)[-1]
        if {"eval", "progress"} <= set(sample) and not (
            choice.request.filters or column == choice.by
        ):
            notes.append(
                f"{key.title(column)} mixes evaluation and progress rows;"
                f" --filter {column + 1}=eval keeps the former"
            )
        if evaluated[-1] and fold(last).rstrip(":") in SUMMARY_WORDS and sample.count(last) == 1:
            notes.append(
                f"{key.place(key.height - 1)} looks like a summary of the other rows, and is"
                f" evaluated with them; --filter '{column + 1}!={last}' leaves it out"
            )
    return notes
