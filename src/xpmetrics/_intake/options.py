"""Checks on the options of a metric."""

import math
import operator
from typing import Any

import numpy as np

_FLAGS = (bool, np.bool_)
_PLAIN = (str, int, type(None), np.bool_)


def one_of(name: str, value: Any, *choices: Any) -> None:
    if not isinstance(value, _PLAIN) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}, not {value!r}")


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, _FLAGS):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, ends: str = "()"
) -> float:
    """`value` as a float within an interval; `ends` holds its two brackets."""
    try:
        if isinstance(value, str | bytes):
            raise TypeError
        result = float(value)
    except TypeError:
        raise TypeError(f"{name} must be a plain number, not {value!r}") from None
    except OverflowError:
        raise ValueError(f"{name} is too large for float64") from None
    above = result >= low if ends[0] == "[" else result > low
    below = result <= high if ends[1] == "]" else result < high
    if not (above and below):
        raise ValueError(f"{name} must lie in {ends[0]}{low:g}, {high:g}{ends[1]}, not {value!r}")
    return result


def count(name: str, value: Any, least: int = 1, most: int | None = None) -> int:
    """Return `value` as a plain integer from `least` to `most`. A boolean is refused."""
    try:
        if isinstance(value, bool):
            raise TypeError
        result = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a plain integer, not {value!r}") from None
    if result < least:
        raise ValueError(f"{name} must be at least {least}, not {result}")
    if most is not None and result > most:
        raise ValueError(f"{name} is over its limit of {most:,}")
    return result


def sequence(name: str, value: Any, length: int | None = None) -> list[Any]:
    """Return the items of a sequence or a vector, of which there must be some, or `length`."""
    if isinstance(value, list | tuple) or hasattr(value, "to_list"):
        items = list(value)
    elif getattr(value, "ndim", 0) == 1:
        items = [value[i] for i in range(value.shape[0])]
    else:
        raise TypeError(f"{name} must be a sequence of numbers, not {value!r}")
    if not items or length not in (None, len(items)):
        raise ValueError(f"{name} must hold {length or 'some'} numbers, but holds {len(items)}")
    return items
