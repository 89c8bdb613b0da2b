"""Asking instead of guessing: an error that comes with the commands that would settle it."""

import os
import shlex
import subprocess
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from xpmetrics.cli.messages import InputError, counted, printable

_MOST_ANSWERS = 8


class Answer(NamedTuple):
    """One way to read the input, and the words to add to the command for it."""

    meaning: str
    words: Sequence[str]


class Ambiguity(InputError):
    """The input can be read in several ways, and a flag must say which is meant."""

    def __init__(self, message: str, answers: Iterable[Answer]) -> None:
        super().__init__(message)
        self.answers = list(answers)

    def offers(self, command: Sequence[str]) -> str:
        """Each answer, with the user's `command` and that answer's flags as a line to paste."""
        # Whatever follows `--` is a file's name, so the flags go before it.
        end = command.index("--") if "--" in command else len(command)
        join = subprocess.list2cmdline if os.name == "nt" else shlex.join
        text = ""
        for meaning, words in self.answers[:_MOST_ANSWERS]:
            line = join(["xpmetrics", *command[:end], *words, *command[end:]])
            text += f"\n  {printable(meaning)}:\n    {printable(line)}\n"
        if (others := len(self.answers) - _MOST_ANSWERS) > 0:
            text += (
                f"\n  There {'is' if others == 1 else 'are'} {counted(others, 'more choice')}.\n"
            )
        return text


def with_value(flag: str, value: str) -> list[str]:
    """The words of a flag and its value, whose start may come with the flag: `--score-of 2=`."""
    flag, _, start = flag.partition(" ")
    value = start + value
    # By itself, a value that starts with a dash would be taken for a flag.
    return [f"{flag}={value}"] if value.startswith("-") else [flag, value]


def ask_among(message: str, flag: str, meanings: dict[str, str]) -> Ambiguity:
    """A question whose answers are the values of one flag, each with its meaning."""
    return Ambiguity(message, (Answer(x, with_value(flag, value)) for value, x in meanings.items()))
