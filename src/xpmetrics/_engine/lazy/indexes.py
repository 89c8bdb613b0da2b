"""Whether the indexes of Dask's series, chunk by chunk, let their rows be paired by position."""

from itertools import combinations
from typing import Any, NamedTuple

import dask
import numpy as np

WAY_OUT = "pass columns of one Dask dataframe as they are, and persist the frame, not its columns"


class _Difference(NamedTuple):
    """Between two indexes, in one chunk."""

    differs: bool
    checksum: int  # of the keys of one less those of the other, in any order


def require_rising(name: str, index: Any) -> list[Any]:
    """Delayed values that raise unless the index alone fixes the order of the rows."""
    return [dask.delayed(_require_rising)(name, x) for x in index.to_delayed(optimize_graph=False)]


def _require_rising(name: str, keys: Any) -> None:
    if not np.all(keys[1:] > keys[:-1]):
        raise ValueError(
            f"the rows of {name} cannot be shown to belong together with the others, as they were "
            f"shuffled or persisted apart, and repeat a key or are not sorted: {WAY_OUT}"
        )


def check(indexes: dict[str, list[Any]], apart: list[str]) -> list[Any]:
    """Delayed values that raise, as pandas inputs do. Those shuffled `apart` must be equal."""
    checks = []
    for a, b in combinations(indexes, 2):
        chunks = map(dask.delayed(_compare), indexes[a], indexes[b])
        checks.append(dask.delayed(_judge)(a, b, a in apart and b in apart, *chunks))
    return checks


def _compare(a: Any, b: Any) -> _Difference:
    import pandas

    if np.array_equal(a, b):
        return _Difference(False, 0)
    a, b = (pandas.util.hash_array(np.asarray(pandas.Index(x).infer_objects())) for x in (a, b))
    return _Difference(not np.array_equal(a, b), int(a.sum()) - int(b.sum()))


def _judge(a: str, b: str, must_match: bool, *chunks: _Difference) -> None:
    differs = any(chunk.differs for chunk in chunks)
    if must_match and differs:
        raise ValueError(
            f"the rows of {a} and {b} cannot be shown to belong together, as they were shuffled "
            f"or persisted apart, and their indexes differ: {WAY_OUT}"
        )
    if differs and sum(chunk.checksum for chunk in chunks) % 2**64 == 0:
        raise ValueError(
            f"the indexes of {a} and {b} hold the same keys in another order: join them into one "
            "Dask dataframe, or pass .to_dask_array() to pair rows by position"
        )
