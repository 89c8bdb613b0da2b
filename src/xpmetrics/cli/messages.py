"""The error that users see, and safe ways to put a file's text into a message."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

_LONGEST_QUOTE = 60


class InputError(Exception):
    """Bad input or usage: one message on standard error, and exit status 2."""


def printable(text: str) -> str:
    """Spell out control characters, so that a file cannot drive the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def quoted(value: object) -> str:
    text = "" if value is None else str(value)
    if len(text) > _LONGEST_QUOTE:
        half = _LONGEST_QUOTE // 2
        text = f"{text[:half]}...{text[-half:]}"
    return f"'{printable(text)}'"


def first_few(items: Iterable[str], limit: int = 5) -> str:
    shown = list(islice(items, limit + 1))
    return ", ".join(shown[:limit] + ["..."] * (len(shown) > limit))


@contextmanager
def prefixing_errors(prefix: str) -> Iterator[None]:
    """Say which flag an error within this block is about."""
    try:
        yield
    except InputError as error:
        error.args = (f"{prefix}: {error}",)
        raise


@contextmanager
def noting_warnings(notes: list[str]) -> Iterator[None]:
    """The library's warnings become notes of the report."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    messages = (str(warning.message).replace("y_true lacks", "the rows lack") for warning in caught)
    notes += dict.fromkeys(messages)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
