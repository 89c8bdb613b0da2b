"""Categoricals, dates and tuples of keys, as groups and as clusters."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

import xpmetrics as xm
from tests.optional import polars

RNG = np.random.default_rng(0)
TRUTH, PRED = RNG.normal(size=(2, 60))
CODE, OTHER = RNG.integers(3, size=60), RNG.integers(2, size=60) * 10**15
DAYS = np.array(["2024-02-29", "2024-03-01", "2025-01-01"], "M8[D]")
SIZES = ["low", "mid", "high"]

# Each makes a key that orders the rows as `CODE` does.
KEYS = {
    "days": lambda: DAYS[CODE],
    "nanoseconds": lambda: pd.Series(DAYS[CODE].astype("M8[ns]")),
    "zoned": lambda: pd.Series(DAYS[CODE]).dt.tz_localize("UTC"),
    "periods": lambda: pd.Series(DAYS[CODE]).dt.to_period("M"),
    "dates": lambda: DAYS[CODE].tolist(),
    "durations": lambda: CODE.astype("m8[h]"),
    "ordered": lambda: pd.Categorical.from_codes(CODE, [*SIZES, "unused"], ordered=True),
    "unordered": lambda: pd.Series(pd.Categorical.from_codes(2 - CODE, ["c", "b", "a"])),
    "integers": lambda: pd.Categorical(CODE),
    "falling": lambda: pd.Categorical.from_codes(CODE, [3, 2, 1], ordered=True),
    "polars zoned": lambda: (
        polars().Series(DAYS[CODE].astype("M8[us]")).dt.replace_time_zone("Asia/Tokyo")
    ),
    "fractions": lambda: pd.Categorical(CODE + 0.5),
    "intervals": lambda: pd.cut(CODE, [-1, 0, 1, 10]),
    "enum": lambda: polars().Series([SIZES[x] for x in CODE], dtype=polars().Enum(SIZES)),
    "polars": lambda: polars().Series(["abc"[x] for x in CODE], dtype=polars().Categorical),
    "polars dates": lambda: polars().Series(DAYS[CODE]),
}


def error_of(rows):
    return np.mean((TRUTH[rows] - PRED[rows]) ** 2)


@pytest.mark.parametrize("kind", KEYS)
def test_a_key_groups_and_clusters_as_its_codes_do(kind):
    key = KEYS[kind]()
    found = xm.by_group("mse", TRUTH, PRED, groups=key)
    assert list(found.ids) == [list(key)[np.argmax(at == CODE)] for at in range(3)]
    np.testing.assert_allclose(found.values, [error_of(at == CODE) for at in range(3)])
    interval = xm.bootstrap("mse", TRUTH, PRED, clusters=key, rng=0)
    assert interval == xm.bootstrap("mse", TRUTH, PRED, clusters=CODE, rng=0)


@pytest.mark.never("jit")
def test_a_tuple_groups_by_each_combination_that_occurs(backend):
    kept = ~((CODE == 1) & (OTHER > 0))
    keys = backend.array(CODE.astype(np.int32)), np.where(OTHER > 0, "b", "a")
    found = xm.by_group("mse", TRUTH, backend.array(PRED), groups=keys, where=kept)
    assert found.ids.tolist() == [(0, "a"), (0, "b"), (1, "a"), (2, "a"), (2, "b")]
    wanted = [error_of((a == CODE) & (keys[1] == b)) for a, b in found.ids]
    np.testing.assert_allclose(backend.to_numpy(found.values), wanted, rtol=1e-5)


def test_a_tuple_of_clusters_is_one_cluster_for_each_combination():
    joint = xm.bootstrap("mse", TRUTH, PRED, clusters=2 * CODE + (OTHER > 0), rng=0)
    assert xm.bootstrap("mse", TRUTH, PRED, clusters=(DAYS[CODE], OTHER), rng=0) == joint


def test_a_tuple_of_scalars_is_still_one_key():
    assert xm.by_group("mse", [0, 0, 0], [1, 2, 2], groups=(7, 5, 5)).ids.tolist() == [5, 7]


def test_keys_broadcast_along_pooled_axes_unless_they_could_be_one_key():
    truth, pred = TRUTH.reshape(2, 30), PRED.reshape(2, 30)
    found = xm.by_group("mse", truth, pred, groups=(DAYS[:2, None], CODE[None, :30]), axis=None)
    assert found.ids[-1] == (DAYS[1], 2)
    assert found.values[-1] == pytest.approx(error_of(30 + np.flatnonzero(CODE[:30] == 2)))
    with pytest.raises(ValueError, match="could be 2 keys"):
        xm.by_group("mse", truth, pred, groups=tuple(CODE.reshape(2, 30)), axis=None)


@pytest.mark.parametrize(
    "key",
    [
        np.array(["2024-01-01", "NaT", "2024-01-02"], "M8[D]"),
        [date(2024, 1, 1), None, date(2024, 1, 2)],
        pd.Categorical(["a", None, "b"]),
        pd.Categorical([1, None, 2]),
        pd.cut([1, 99, 2], [0, 1, 2]),
        ([1, 1, 1], ["a", None, "b"]),
    ],
)
def test_a_missing_key_is_an_error_unless_its_row_is_masked(key):
    for tool, name in ((xm.by_group, "groups"), (xm.bootstrap, "clusters")):
        with pytest.raises(ValueError, match=rf"{name}.*(missing|NaN|nan).* position 1"):
            tool("mse", [0, 0, 0], [1, 2, 3], **{name: key})
    found = xm.by_group("mse", [0, 0, 0], [1, 2, 3], groups=key, where=[True, False, True])
    assert found.values.tolist() == [1, 9]


def test_keys_whose_indexes_are_shuffled_are_refused():
    frame = pd.DataFrame({"y": TRUTH, "a": CODE, "b": OTHER})
    with pytest.raises(ValueError, match=r"groups\[1\] hold the same keys in another order"):
        xm.by_group("mse", frame.y, PRED, groups=(frame.a, frame.b[::-1]))


def test_a_cluster_is_the_same_in_each_batch_whatever_holds_its_date():
    days = DAYS[0] + (np.arange(60) % 20).astype("timedelta64[D]")
    whole = stream = xm.Accumulator("mse", intervals=True)
    for rows, kind in zip(
        np.split(np.arange(60), 3), (list, pd.Series, np.ndarray.tolist), strict=True
    ):
        own = kind(days[rows]), OTHER[rows]
        stream = stream.update(TRUTH[rows], PRED[rows], clusters=own)
    wanted = whole.update(TRUTH, PRED, clusters=(days, OTHER)).interval(rng=0)
    assert stream.interval(rng=0) == pytest.approx(wanted)


def test_lazy_clusters_of_several_keys():
    da = pytest.importorskip("dask.array")
    days = DAYS[0] + (np.arange(60) % 20).astype("timedelta64[D]")
    truth, pred, *keys = (da.from_array(x, 25) for x in (TRUTH, PRED, days, OTHER))
    found = xm.bootstrap("mse", truth, pred, clusters=tuple(keys), rng=0).compute()
    stream = xm.Accumulator("mse", intervals=True).update(TRUTH, PRED, clusters=(days, OTHER))
    assert found == pytest.approx(stream.interval(rng=0))
    at_hand = xm.bootstrap("mse", truth, pred, clusters=days, rng=0).compute()
    assert at_hand == xm.bootstrap("mse", truth, pred, clusters=np.arange(60) % 20, rng=0).compute()
    with pytest.raises(TypeError, match="will not collect"):
        xm.by_group("mse", TRUTH, PRED, groups=tuple(keys))


def test_a_table_names_its_groups():
    keys = pd.Series(DAYS[CODE].astype("M8[ns]")), KEYS["ordered"]()
    table = xm.results_table("mse", TRUTH, {"model": PRED}, groups=keys, confidence_level=None)
    assert table.columns["group"] == [None, *zip(DAYS, SIZES, strict=True)]
    assert "2024-02-29, low" in table.to_text("csv")


def test_a_fixed_count_of_groups_needs_numbers():
    with pytest.raises(TypeError, match=r"group_count is for the ids 0\.\.g-1"):
        xm.Accumulator("mse", group_count=3).update(TRUTH, PRED, groups=DAYS[CODE])


def test_an_instant_is_one_cluster_in_any_time_zone():
    times = pd.Series(DAYS[0] + (np.arange(60) % 20).astype("timedelta64[D]")).dt.tz_localize("UTC")
    first = xm.Accumulator("mse", intervals=True).update(TRUTH, PRED, clusters=times)
    found = [
        first.update(TRUTH, PRED, clusters=x) for x in (times, times.dt.tz_convert("Asia/Tokyo"))
    ]
    assert found[0].interval(rng=0) == found[1].interval(rng=0)
