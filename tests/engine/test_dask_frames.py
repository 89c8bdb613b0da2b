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


def halves(partitions=8):
    scores = dd.from_pandas(TABLE[["id", "s", "w"]], partitions)
    key = TABLE[["id", "y", "tie"]].sample(frac=1, random_state=0).reset_index(drop=True)
    return scores, dd.from_pandas(key, partitions)


def joined(partitions=8):
    scores, key = halves(partitions)
    return scores.merge(key, on="id")


SHUFFLED = {
    "merge": joined,
    "sort": lambda: dd.from_pandas(TABLE, 8).sort_values("tie"),
    "index": lambda: dd.from_pandas(TABLE, 8).set_index("tie"),
}


def assert_right(truth, score, **others):
    assert xm.roc_auc_score(truth, score, **others).compute() == pytest.approx(AUC, rel=1e-12)


def assert_refused(truth, score, **others):
    with pytest.raises(ValueError, match=r"belong together.*persist the frame, not its columns"):
        xm.roc_auc_score(truth, score, **others).compute()


def assert_persisted_frames_are_paired_and_columns_refused():
    frame = joined(2)
    held, truth, score = frame.persist(), frame.y.persist(), frame.s.persist()
    assert_right(held.y, 2 * held.s, where=held.w >= 0)
    assert_right(held.y, held.s.values)
    assert_refused(truth, score)
    assert_refused(*dask.persist(frame.y, frame.s))
    assert_refused(truth, frame.s)
    assert_refused(truth.values, score.values)
    assert_refused(TABLE.y.to_numpy(), held.s)
    assert_refused(held.y, held.s, sample_weight=frame.w.persist())
    assert_refused(held.y, held.s, where=(frame.w > 0.5).persist())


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
        assert_persisted_frames_are_paired_and_columns_refused()
        plain = [da.from_array(TABLE[x].to_numpy(), 1000) for x in "ys"]
        assert_right(plain[0].persist(), plain[1].rechunk(700, method="p2p"))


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


def test_an_index_as_labels():
    by_label = dd.from_pandas(TABLE.set_index("y"), 2)
    assert_right(by_label.index, by_label.s)


def test_a_column_that_is_persisted_after_a_step_of_its_own_is_refused():
    frame = dd.from_pandas(TABLE, 2).clear_divisions()
    assert_refused(frame.y, frame.s.sample(frac=1, random_state=0).reset_index(drop=True).persist())


def test_a_frame_may_be_persisted_but_not_its_columns():
    assert_persisted_frames_are_paired_and_columns_refused()
    held = joined(2).persist()
    assert_right(held.y.values, held.s.values)
    assert_right(joined(2).persist().y, joined(2).persist().s)


def test_query_ids_must_come_from_the_same_frame():
    frame = joined(2)
    with pytest.raises(ValueError, match="cannot be shown to belong together"):
        xm.ndcg_at_k(frame.y, frame.s, query=frame.tie.persist())


def test_persisted_columns_are_paired_by_an_index_without_repeats():
    by_id, by_tie = joined(2).set_index("id"), joined(2).set_index("tie")
    assert_right(by_id.y.persist(), by_id.s.persist())
    assert_refused(by_tie.y.persist(), by_tie.s.persist())


@pytest.mark.parametrize("partitions", [2, 3])
def test_a_shared_join_runs_once(partitions):
    (scores, key), seen = halves(2), []

    def note(part):
        seen.append(len(part))
        return part

    frame = scores.merge(key, on="id").map_partitions(note, meta=joined(2)._meta)
    lazy = xm.roc_auc_score(frame.y, frame.s.repartition(npartitions=partitions))
    assert lazy.compute() == pytest.approx(AUC, rel=1e-12)
    assert sum(seen) == ROWS * (1 if partitions == 2 else 3)  # unequal cuts are measured first


def test_a_shared_join_runs_once_where_the_optimiser_would_split_it():
    frame, shuffles = joined(2), set()
    lazy = xm.roc_auc_score(frame[frame.w >= 0].y, frame[frame.tie >= 0].s)
    for collection in (frame, lazy):
        names = {key if isinstance(key, str) else key[0] for key in collection.__dask_graph__()}
        shuffles.add(sum(name.startswith("diskshuffle") for name in names))
    assert shuffles == {2}  # one for each side
    assert lazy.compute() == pytest.approx(AUC, rel=1e-12)


def test_a_shared_join_leaves_out_the_unused_columns():
    read = set()

    def load(start, columns=None):
        part = TABLE.iloc[start : start + 500][columns or list(TABLE)]
        read.update(part)
        return part

    scores = dd.from_map(load, range(0, ROWS, 500), meta=TABLE.iloc[:0])[["id", "s", "w"]]
    frame = scores.merge(halves(2)[1], on="id")
    assert_right(frame.y, frame.s)
    assert read == {"id", "s"}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Frames of fixed order, whose divisions are unknown, so that no index can vouch for them."""
    folder = tmp_path_factory.mktemp("table")
    TABLE.to_csv(folder / "table.csv", index=False, float_format="%.17g")
    dd.from_pandas(TABLE, 4).to_parquet(folder / "parquet", write_index=False)
    parts = [TABLE.iloc[start : start + 500] for start in range(0, ROWS, 500)]
    columns = da.from_array(TABLE.to_numpy(), (300, 2)).rechunk((500, -1))
    sources = {
        "csv": lambda: dd.read_csv(folder / "table.csv", blocksize=30_000),
        "parquet": lambda: dd.read_parquet(folder / "parquet"),
        "listed": lambda: dd.read_parquet(folder / "parquet", filesystem="arrow"),
        "pandas": lambda: dd.from_pandas(TABLE, 4),
        "delayed": lambda: dd.from_delayed([dask.delayed(pd.DataFrame)(x) for x in parts]),
        "array": lambda: dd.from_dask_array(columns, columns=list(TABLE)),
    }
    return lambda source: sources[source]().clear_divisions()


@pytest.mark.parametrize("source", ["csv", "parquet", "pandas", "delayed", "array"])
def test_sources_of_fixed_order_pair_with_anything(read, source):
    frame = read(source)
    for score in (frame.s, frame.s.values):
        assert_right(TABLE.y.to_numpy(), score)


def test_files_that_are_read_in_the_order_of_their_listing(read):
    frame = read("listed")
    assert_right(frame.y, frame.s)
    assert_refused(read("parquet").y, frame.s)


ORDERLY = {
    "arithmetic": lambda x: np.exp(x.s.astype(float).clip(-50, 50).fillna(0) / 2),
    "scaled": lambda x: (x.s - x.s.mean()) / x.s.max(),
    "scaled_columns": lambda x: (x[["s", "w"]] - x[["s", "w"]].mean()).s,
    "filtered": lambda x: x[x.tie.isin(range(5))].query("w >= 0").dropna().s.dropna(),
    "located": lambda x: x.loc[x.w >= 0, "s"],
    "assigned": lambda x: x.assign(z=x.s.where(x.w >= 0, 0)).reset_index().z,
    "by_row": lambda x: x[["s"]].sum(axis=1),
    "own_function": lambda x: x.map_partitions(lambda part: part.s * 2),
    "neighbours": lambda x: x.s + 0 * (x.w.cumsum() + x.w.shift().fillna(0)),
    "fewer": lambda x: x.repartition(npartitions=2).s,
    "more": lambda x: x.repartition(npartitions=5).s,
    "stacked": lambda x: dd.concat([x.partitions[:1], x.partitions[1:]]).s,
    "side_by_side": lambda x: dd.concat([x.s, x.w], axis=1, ignore_unknown_divisions=True).s,
    "lookup": lambda x: x.merge(pd.DataFrame({"tie": range(5)}), on="tie", how="left").s,
}


@pytest.mark.parametrize("step", ORDERLY)
def test_steps_that_keep_the_order(read, step):
    score = ORDERLY[step](read("parquet"))
    assert_right(TABLE.y.to_numpy(), score)
    assert_right(TABLE.y.to_numpy(), score.values)


@pytest.mark.parametrize("step", sorted(set(ORDERLY) - {"stacked"}))
def test_steps_that_keep_the_order_of_a_join(step):
    frame = joined(2)
    assert_right(frame.y, ORDERLY[step](frame))


def test_a_rolling_window_keeps_the_order_of_an_index_with_repeats():
    frame = dd.from_pandas(TABLE.set_index("tie"), 3)
    assert_right(frame.y, frame.s.rolling(1).max())


def test_a_lookup_in_a_shuffled_table_runs_that_shuffle_once():
    frame = dd.from_pandas(pd.DataFrame({"tie": range(5)}), 2)
    frame = frame.merge(joined(2).repartition(npartitions=1), on="tie")
    assert_right(frame.y, frame.s)
    assert_refused(frame.y.persist(), frame.s)


def test_columns_of_several_files_may_be_combined(read):
    first, second = read("parquet"), read("delayed")
    assert_right(first.y, first.s + second.s.reset_index(drop=True))


REORDERING = {
    "sample": lambda x: x.sample(frac=1, random_state=0),
    "shuffle": lambda x: x.shuffle("id", shuffle_method="tasks"),
    "sort": lambda x: x.sort_values("s"),
    "join": lambda x: x.merge(halves(2)[1][["id"]], on="id"),
    "groups": lambda x: x.groupby("id").max(),
}


@pytest.mark.parametrize("step", REORDERING)
def test_other_steps_are_refused_unless_they_are_shared(read, step):
    frame = read("parquet")
    moved = REORDERING[step](frame).reset_index(drop=True)
    assert_refused(frame.y, moved.s)
    assert_right(moved.y, moved.s)


def test_a_step_that_dask_renames_is_refused(read):
    frame = read("parquet")
    score = frame.s.dropna()
    assert_right(frame.y, score)
    step = type(score.expr)
    name, step.__name__ = step.__name__, "Renamed"
    try:
        assert_refused(frame.y, score)
    finally:
        step.__name__ = name


DETOURS = {
    "array": lambda x: (x.to_dask_array(lengths=True).rechunk(300) + 0).astype(float),
    "optimised_array": lambda x: dask.optimize(x.to_dask_array(lengths=True) + 0)[0],
    "numbered_series": lambda x: dd.from_dask_array(x.to_dask_array(lengths=True)),
    "delayed_series": lambda x: dd.from_delayed(x.to_delayed(), meta=x._meta),
    "delayed_array": lambda x: da.concatenate(
        [da.from_delayed(part.values, (np.nan,), x.dtype) for part in x.to_delayed()],
        allow_unknown_chunksizes=True,
    ),
}


@pytest.mark.parametrize("detour", DETOURS)
def test_the_columns_of_a_join_are_refused_in_any_other_form(detour):
    frame = joined(2)
    assert_refused(DETOURS[detour](frame.y), DETOURS[detour](frame.s))
