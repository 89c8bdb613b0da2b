"""The `xpmetrics` command. Each command imports what it needs when it runs, to start quickly."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec

from xpmetrics.cli.arguments import build_parser
from xpmetrics.cli.messages import InputError, printable
from xpmetrics.cli.questions import Ambiguity

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status: 0, or 2 for bad input."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may lack a file's letters.
    try:
        _run(argv)
        sys.stdout.flush()
    except InputError as error:
        print(f"xpmetrics: error: {printable(str(error))}", file=sys.stderr)
        if isinstance(error, Ambiguity):
            sys.stderr.write(error.offers(sys.argv[1:] if argv is None else argv))
        return 2
    except SystemExit as stop:  # argparse, after --help or --version
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0


def _run(argv: Sequence[str] | None) -> None:
    parser = build_parser()
    arguments = parser.parse_args(argv)
    if arguments.command is None:
        parser.print_help()
    elif arguments.command == "demo":
        from xpmetrics.cli import demo

        demo.run(arguments.backend, arguments.utterances, arguments.seed)
    else:
        needed = dict.fromkeys(("polars", "rich", "bs4", "python_calamine"), "cli")
        needed |= {"matplotlib": "plot"} if arguments.plot else {}
        if absent := [module for module in needed if find_spec(module) is None]:
            extras = ",".join(sorted({needed[module] for module in absent}))
            raise InputError(
                f"this needs {' and '.join(absent)}; install the extra with"
                f" pip install 'xpmetrics[{extras}]'"
            )
        module = "embeddings" if arguments.command == "embeddings" else "commands"
        import_module(f"xpmetrics.cli.{module}").run(arguments)
