"""Columns of Dask dataframes keep their rows together, or are refused."""

import numpy as np
import pandas as pd
import pytest

import xpmetrics as xm

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")
da = pytest.importorskip("dask.array")

RNG, ROWS = np.random.default_rng(0), 2_000
TABLE = pd.DataFrame({"id": RNG.permutation(ROWS), "y": RNG.integers(2, size=ROWS)})
TABLE = TABLE.assign(s=TABLE.y + RNG.normal(size=ROWS), w=RNG.random(ROWS), tie=TABLE.id % 5)
AUC = xm.roc_auc_score(TABLE.y, TABLE.s)


def halves():
    scores = dd.from_pandas(TABLE[["id", "s", "w"]], 8)
    key = TABLE[["id", "y", "tie"]].sample(frac=1, random_state=0).reset_index(drop=True)
    return scores, dd.from_pandas(key, 8)


def joined():
    scores, key = halves()
    return scores.merge(key, on="id")


SHUFFLED = {
    "merge": joined,
    "sort": lambda: dd.from_pandas(TABLE, 8).sort_values("tie"),
    "index": lambda: dd.from_pandas(TABLE, 8).set_index("tie"),
}


def assert_rows_stay_together(frame):
    assert xm.roc_auc_score(frame.y, frame.s).compute() == pytest.approx(AUC, rel=1e-12)
    derived = [
        xm.roc_auc_score(x.y[x.w < 0.9] == 1, (2 * x.s)[x.w < 0.9], sample_weight=x[x.w < 0.9].w)
        for x in (frame, TABLE)
    ]
    assert derived[0].compute() == pytest.approx(derived[1], rel=1e-12)
    recut = xm.roc_auc_score(frame.y, frame.s.repartition(npartitions=2), where=frame.w >= 0)
    assert recut.compute() == pytest.approx(AUC, rel=1e-12)


@pytest.mark.parametrize("method", ["disk", "tasks"])
@pytest.mark.parametrize("how", SHUFFLED)
def test_rows_stay_together_through_a_shuffle(how, method):
    with dask.config.set({"dataframe.shuffle.method": method}):
        assert_rows_stay_together(SHUFFLED[how]())


def test_rows_stay_together_on_a_cluster():
    from distributed import Client

    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None}
    http = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=2, scheduler_kwargs=http, **loopback):
        frame = joined()
        assert_rows_stay_together(frame)
        with pytest.raises(ValueError, match="belong together"):
            xm.roc_auc_score(frame.y.values, frame.s.values)


def test_columns_from_different_shuffles_are_refused():
    frame, (scores, key) = joined(), halves()
    for pair in [
        (frame.y.to_dask_array(), frame.s.to_dask_array()),
        (frame.y.to_dask_array(lengths=True), frame.s),
        (TABLE.y.to_numpy(), frame.s),
        (key.shuffle("id").y, scores.shuffle("id").s),
    ]:
        with pytest.raises(ValueError, match="cannot be shown to belong together"):
            xm.roc_auc_score(*pair)
    both = frame[["y", "s"]].to_dask_array()
    assert xm.roc_auc_score(both[:, 0], both[:, 1]).compute() == pytest.approx(AUC, rel=1e-12)


def test_an_index_without_repeats_pairs_rows_that_were_shuffled_apart():
    scores, key = (half.set_index("id") for half in halves())
    assert xm.roc_auc_score(key.y, scores.s).compute() == pytest.approx(AUC, rel=1e-12)
    a, b = (dd.from_pandas(TABLE[["tie", x]], 8).set_index("tie")[x] for x in "ys")
    with pytest.raises(ValueError, match="repeat a key"):
        xm.roc_auc_score(a, b).compute()


@pytest.mark.parametrize("partitions", [4, 3, None])
@pytest.mark.parametrize("key", [int, str])
def test_the_same_keys_in_another_order_are_refused(partitions, key):
    table = TABLE.rename(index=key)
    score = dd.from_pandas(table.s, 4, sort=False)

    def with_truth(series):
        truth = series if partitions is None else dd.from_pandas(series, partitions, sort=False)
        return xm.roc_auc_score(truth, score).compute()

    with pytest.raises(ValueError, match="same keys in another order"):
        with_truth(table.y[::-1])
    assert with_truth(table.y) == pytest.approx(AUC, rel=1e-12)
    assert with_truth(table.y.rename(lambda x: x * 2)) == pytest.approx(AUC, rel=1e-12)


@pytest.mark.parametrize("partitions", [2, 3])
def test_nullable_columns_are_read_as_in_pandas(partitions):
    def lazy(values, dtype, count=2):
        return dd.from_pandas(pd.Series(values, dtype=dtype), count)

    labels = 2**53 + np.arange(6) % 2
    truth, pred = lazy(labels, "Int64"), lazy(labels[::-1], "Int64", partitions)
    assert xm.accuracy_score(truth, pred).compute() == 0
    keep = lazy([True] * 5 + [False], "boolean")
    truth, pred = (
        lazy([0, 1, 0, 1, 1, None], "Int8"),
        lazy([1, 4, 3, 2, 5, None], "Int64", partitions),
    )
    assert xm.roc_auc_score(truth, pred, where=keep).compute() == pytest.approx(5 / 6)
    with pytest.raises(TypeError, match="missing"):
        xm.roc_auc_score(truth, pred, where=lazy([True] * 5 + [None], "boolean")).compute()


def declared(dtype, *chunks):
    parts = [da.from_delayed(dask.delayed(np.array)(x), (len(x),), dtype) for x in chunks]
    return da.concatenate(parts)


@pytest.mark.parametrize("chunks", [3, 2])
def test_chunks_of_another_type_than_declared(chunks):
    truth, score = np.array([0, 1, 1, 0, 1, 0]), declared(float, [1, 2, 3], [1.5, 0.5, 2.0])
    metrics = [xm.roc_auc_score, xm.equal_error_rate]
    expected = xm.evaluate(metrics, truth, [1, 2, 3, 1.5, 0.5, 2])
    assert xm.evaluate(metrics, da.from_array(truth, chunks), score).compute() == expected


def test_chunks_that_no_one_type_holds_are_refused():
    with pytest.raises(ValueError, match="differ in type"):
        xm.roc_auc_score([0, 1, 0], declared(float, [2**53, 2**53 + 1], [0.5])).compute()
    weight = declared(int, [1], [0.5])
    assert xm.confusion_matrix([0, 1], [0, 1], sample_weight=weight).compute()[1, 1] == 0.5


def test_a_sorted_index_without_repeats_fixes_the_order_for_other_inputs():
    lazy, table = joined().set_index("id"), TABLE.set_index("id").sort_index()
    for truth in (table.y, table.y.to_numpy()):
        assert xm.roc_auc_score(truth, lazy.s).compute() == pytest.approx(AUC, rel=1e-12)
    with pytest.raises(ValueError, match="repeat a key"):
        xm.roc_auc_score(table.y.to_numpy(), joined().set_index("tie").s).compute()


def test_columns_that_are_persisted_together_and_an_index_as_labels():
    frame, by_label = joined(), dd.from_pandas(TABLE.set_index("y"), 2)
    for pair in (dask.persist(frame.y, frame.s), (by_label.index, by_label.s)):
        assert xm.roc_auc_score(*pair).compute() == pytest.approx(AUC, rel=1e-12)
