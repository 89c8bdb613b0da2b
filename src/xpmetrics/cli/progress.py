"""Progress while a command works."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from xpmetrics.cli.messages import printable


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A function that names the current step beside a spinner, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda step: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("Starting") as status:
        yield lambda step: status.update(Text(printable(step)))
