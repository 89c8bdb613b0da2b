"""Small descriptions, such as a decoder or a statistic, that are compared by value."""

from dataclasses import dataclass
from typing import TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True)
def spec(kind: type[T]) -> type[T]:
    """Make a class a dataclass that is compared and hashed by its fields.

    Only the type checker keeps it frozen, as that halves the time to import.
    """
    kind.__doc__ = kind.__doc__ or kind.__name__  # or `dataclass` works one out, slowly
    return dataclass(unsafe_hash=True, repr=False)(kind)
