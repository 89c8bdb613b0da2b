"""The score files of one command, and the flags that are about one of them."""

from argparse import Namespace
from dataclasses import replace

from xpmetrics.cli.messages import InputError, counted, first_few, quoted
from xpmetrics.cli.request import System

_DIRECTIONS = ("higher", "lower")


def systems_of(arguments: Namespace) -> list[System]:
    paths = arguments.scores or [""]
    names = arguments.names.split(",") if arguments.names else [None] * len(paths)
    if arguments.names and not len(paths) == len(names) == len(set(names) - {""}):
        raise InputError(f"--names takes {counted(len(paths), 'name')}, which must differ")
    direction = "lower" if arguments.lower_is_positive else None
    systems = [System(*x, arguments.score, direction) for x in zip(paths, names, strict=True)]
    for given in [f"2={arguments.score_b}"] * bool(arguments.score_b) + arguments.score_of:
        which, has_column, column = given.partition("=")
        if not has_column:
            raise InputError(f"--score-of takes SYSTEM=COL, such as 2=llr, found {quoted(given)}")
        at = find_system(systems, which, "--score-of")
        systems[at] = replace(systems[at], score=column)
    for given in arguments.direction:
        for at, direction in _directions(systems, given).items():
            systems[at] = replace(systems[at], direction=direction)
    return systems


def _directions(systems: list[System], given: str) -> dict[int, str]:
    """Read `lower`, `higher,lower` or `b.txt=lower`."""
    which, has_system, listed = given.rpartition("=")
    places = [find_system(systems, which, "--direction")] if has_system else range(len(systems))
    directions = listed.lower().split(",")
    directions *= len(places) if len(directions) == 1 else 1
    if len(directions) != len(places) or not set(directions) <= set(_DIRECTIONS):
        raise InputError(
            "--direction takes higher or lower, one of those for each score file, or"
            f" SYSTEM=lower; found {quoted(given)}"
        )
    return dict(zip(places, directions, strict=True))


def find_system(systems: list[System], wanted: str, flag: str) -> int:
    """The place of the system that has this name, this file, or this number from 1."""
    numbers = [str(at + 1) for at in range(len(systems))]
    for spellings in ([x.name for x in systems], [x.path for x in systems], numbers):
        if spellings.count(wanted) == 1:
            return spellings.index(wanted)
    listed = first_few(f"{at + 1} {quoted(x.name or x.path)}" for at, x in enumerate(systems))
    raise InputError(f"{flag}: {quoted(wanted)} does not name one system; they are {listed}")
