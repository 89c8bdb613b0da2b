"""The ids of the queries that a stream has had, so that it can refuse one that comes again."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from xpmetrics._backend import NativeArray
from xpmetrics._engine.grouping import unwrapped
from xpmetrics._intake.containers import is_text
from xpmetrics._intake.rows import Rows

_WAY_OUT = (
    "each batch must hold whole queries: cut the batches at their boundaries, or if the ids are "
    "local to a batch, number them 0..q-1 and pass num_queries="
)


class SeenQueries:
    """An immutable set of int64 on the host, as sorted runs of falling length."""

    def __init__(self, runs: Sequence[NativeArray], given: NativeArray | None = None) -> None:
        self.runs = tuple(runs)
        self._given = given  # of one batch: the ids as the caller gave them, in the run's order

    @classmethod
    def of(cls, rows: Rows) -> "SeenQueries | None":
        """None unless these are queries whose ids were found in flat rows."""
        members = rows.origin.members
        if members is None or members.ids is None:
            return None
        given = unwrapped(members.ids)
        given = given if is_text(given) else rows.ops.to_host(given)
        ids = np.array(list(map(_digest, given.tolist())) if is_text(given) else given)
        order = np.argsort(ids := ids.astype(np.int64))
        return cls([ids[order]], given[order])

    def __eq__(self, other: object) -> bool:
        """JAX compares the static parts of two pytrees."""
        return isinstance(other, SeenQueries) and np.array_equal(self.as_array(), other.as_array())

    def __hash__(self) -> int:
        return sum(run.size for run in self.runs)

    def as_array(self) -> NativeArray:
        return np.sort(np.concatenate(self.runs))

    def joined(self, other: "SeenQueries") -> "SeenQueries":
        runs = list(self.runs)
        for new in other.runs:
            for old in self.runs:
                again = old[np.searchsorted(old, new).clip(max=old.size - 1)] == new
                if again.any():
                    raise ValueError(
                        f"{other._name(again)} has rows in two batches, but {_WAY_OUT}"
                    )
            runs.append(new)
            # Like a binary counter, so that an update need not copy all the earlier ids.
            while len(runs) > 1 and runs[-2].size <= 2 * runs[-1].size:
                runs[-2:] = [np.sort(np.concatenate(runs[-2:]))]
        return SeenQueries(runs)

    def _name(self, again: NativeArray) -> str:
        return "a query" if self._given is None else f"query {self._given[again].tolist()[0]!r}"


def joined(a: SeenQueries | None, b: SeenQueries | None) -> SeenQueries | None:
    return a.joined(b) if a and b else a or b


def _digest(text: Any) -> int:
    """Among a million strings, the chance that two share one, and are refused, is 3e-8."""
    digest = hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)
