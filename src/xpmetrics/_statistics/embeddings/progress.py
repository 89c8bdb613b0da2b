"""A progress bar on standard error, with a line for each pass."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeAlias

from xpmetrics._intake import options

# It takes a pass's name and total work, and gives a function to call with each amount that is done.
Track: TypeAlias = Callable[[str, int], Callable[[int], None]]


@contextmanager
def progress_bar(progress: bool) -> Iterator[Track]:
    if not options.flag("progress", progress):
        yield lambda name, total: lambda done: None
        return
    try:
        from rich.console import Console
        from rich.progress import Progress
    except ImportError as error:
        raise ImportError("progress=True needs Rich: pip install rich") from error

    with Progress(console=Console(stderr=True), redirect_stdout=False) as bar:
        yield lambda name, total: partial(bar.advance, bar.add_task(name, total=total))
