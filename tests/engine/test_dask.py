"""Dask arrays give a lazy result, which is the one-shot result."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import xpmetrics as xm
from tests.examples import ALL_EXAMPLES, EXAMPLES
from tests.tools.streams.rows import assert_same, in_one_call, pick, rows_of, scored_trials
from xpmetrics._backend import arrays_in

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
callbacks = pytest.importorskip("dask.callbacks")

RANKS = {
    "auc": xm.roc_auc_score,
    "partial_auc": partial(xm.roc_auc_score, max_fpr=0.3),
    "ap": xm.average_precision_score,
    "min_dcf": partial(xm.min_dcf, p_target=0.2),
    "tpr": partial(xm.tpr_at_fpr, max_fpr=[0.0, 0.1, 0.5]),
    "min_cllr": xm.min_cllr,
    **{
        method: partial(xm.equal_error_rate, method=method)
        for method in ("nearest", "interpolated", "convex_hull", "asvspoof")
    },
}
# Medians and quantiles of all the rows, and results as long as the rows.
MAY_REFUSE = {"median_absolute_error", "d2_absolute_error_score", "d2_pinball_score"} | {
    example.name for example in EXAMPLES.values() if example.is_curve
}


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def chunked(rows, chunks):
    return {name: da.from_array(x, {0: chunks}) for name, x in rows.items()}


def graph_only(call, *arguments, **keywords):
    """The lazy result of a call that may run no task."""
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("the call computed something")):
        result = call(*arguments, **keywords)
    assert dask.is_dask_collection(result)
    return result


@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
@pytest.mark.parametrize("example", ALL_EXAMPLES, ids=str)
def test_every_metric_is_exact_or_says_that_it_cannot_be_distributed(example, weighted):
    rows = rows_of(example)
    if weighted:
        unit = 1.0 if example.needs_whole_weights else 0.5
        # The first two chunks are masked whole, so two empty statistics meet in a merge.
        rows |= {"sample_weight": np.arange(48) % 4 * unit, "where": np.arange(48) > 5}
    static = example.static if weighted or example.per_row() else {}
    metric = partial(example.function, **example.options, **static)

    def call(rows):
        y_true, y_pred, *_ = rows.values()
        return metric(y_true, y_pred, **dict(list(rows.items())[2:]))

    try:
        lazy = graph_only(call, chunked(rows, (2, 3, 0, 30, 13)))
    except TypeError as error:
        refusal = str(error)
    else:
        assert_same(lazy.compute(), call(rows))
        return
    assert example.name in MAY_REFUSE or not example.is_distributable, refusal
    assert refusal.startswith(example.name)
    assert "cannot be distributed" in refusal


@pytest.mark.parametrize("order", ["shuffled", "by_score", "by_class"])
@pytest.mark.parametrize("scores", ["distinct", "ties", "constant", "infinite", "integers"])
@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
def test_rank_metrics_are_exact(scores, order, weighted):
    rows = scored_trials(600)
    drawn = rows["y_pred"]
    rows["y_pred"] = {
        "distinct": drawn,
        "ties": np.round(drawn),
        "constant": np.zeros(600),
        "infinite": np.where(np.abs(drawn) > 1, drawn * np.inf, drawn),
        "integers": (drawn * 50).astype(np.int64) + 2**60,
    }[scores]
    if weighted:
        rows |= {"sample_weight": np.arange(600) % 5.0, "where": np.arange(600) % 7 > 0}
    key = {"shuffled": np.arange(600), "by_score": drawn, "by_class": rows["y_true"]}[order]
    rows = pick(rows, np.argsort(key))
    lazy = graph_only(in_one_call, RANKS, chunked(rows, (1, 250, 0, 49, 300)))
    assert_same(lazy.compute(), in_one_call(RANKS, rows))


def test_more_chunks_than_one_merge_or_one_shuffle_takes():
    rows, metrics = scored_trials(700, dtype=np.float64), [xm.roc_auc_score, xm.cllr]
    assert_same(in_one_call(metrics, chunked(rows, 10)).compute(), in_one_call(metrics, rows))


@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
@pytest.mark.parametrize("tied", [0.0, 0.5, 100.0])
def test_no_task_holds_a_tie_of_a_third_of_the_rows(tied, weighted):
    size, sizes = 300_000, []
    rows = scored_trials(size)
    rows["y_pred"][::3] = tied
    if weighted:
        rows["sample_weight"] = np.arange(size) % 4 + 1.0

    def floats_and_keys_in(value):
        if isinstance(value, np.ndarray):
            return value.size if value.dtype.itemsize == 4 else 0
        if isinstance(value, dict):
            value = list(value.values())
        return sum(map(floats_and_keys_in, value)) if isinstance(value, list | tuple) else 0

    def record(key, result, *_):
        sizes.append(floats_and_keys_in(result))

    with callbacks.Callback(posttask=record):
        result = in_one_call(RANKS, chunked(rows, size // 12)).compute(optimize_graph=False)
    assert_same(result, in_one_call(RANKS, rows))
    assert size // 12 <= max(sizes) < size // 3


def test_inputs_may_be_cut_differently_or_be_in_memory():
    rows, weights = scored_trials(100), np.arange(100) % 3
    truth, scores = da.from_array(rows["y_true"], 30), da.from_array(rows["y_pred"], ((1, 99),))
    expected = in_one_call(RANKS, rows, sample_weight=weights)
    for pair in [(truth, scores), (rows["y_true"].tolist(), scores), (truth, rows["y_pred"])]:
        lazy = graph_only(xm.evaluate, RANKS, *pair, sample_weight=weights)
        assert_same(lazy.compute(), expected)


def test_chunks_of_unknown_sizes():
    rows = scored_trials(200)
    kept = (rows["y_pred"] > -0.5) & (np.arange(200) >= 50)
    filtered = {name: x[da.from_array(kept, 50)] for name, x in chunked(rows, 50).items()}
    assert np.isnan(filtered["y_pred"].shape[0])
    expected = in_one_call(RANKS, pick(rows, kept))
    assert_same(graph_only(in_one_call, RANKS, filtered).compute(), expected)
    known_labels = filtered | {"y_true": rows["y_true"][kept]}
    assert_same(in_one_call(RANKS, known_labels).compute(), expected)


def test_unknown_chunks_that_do_not_pair_up_are_refused():
    values = da.arange(8, chunks=4)
    with pytest.raises(ValueError, match="length"):
        xm.mean_squared_error(values[values != 0], values[values != 7]).compute()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("confusion_matrix", {}),
        ("f1_score", {"average": None}),
        ("accuracy_score", {}),
        ("top_k_accuracy_score", {"labels": ...}),
        ("roc_auc_score", {"pos_label": ...}),
        ("equal_error_rate", {"pos_label": ...}),
    ],
)
@pytest.mark.parametrize("classes", [["wolf", "ant", "bee"], [30, -4, 7]], ids=["text", "sparse"])
def test_classes_are_found_for_counts_and_named_for_scores(name, options, classes):
    rows = rows_of(EXAMPLES[name])
    rows = pick(rows, np.argsort(rows["y_true"], stable=True))
    rows = {key: np.array(classes)[x] if x.dtype.kind == "i" else x for key, x in rows.items()}
    named = {"pos_label": classes[1], "labels": sorted(classes)}
    options = {key: named.get(key, value) for key, value in options.items()}
    lazy = graph_only(in_one_call, name, chunked(rows, 16), **options)
    assert_same(lazy.compute(), in_one_call(name, rows, **options))


@pytest.mark.parametrize("labels", [["ant", "bee"], [30, -4]], ids=["text", "sparse"])
def test_scores_need_unusual_labels_named(labels):
    with pytest.raises(ValueError, match="pos_label="):
        xm.roc_auc_score(da.from_array(np.array(labels), 1), da.arange(2.0, chunks=1)).compute()


def test_dataframe_columns():
    dataframe = pytest.importorskip("dask.dataframe")
    rows = scored_trials(120)
    table = pd.DataFrame(rows).assign(key=np.where(rows["y_true"], "bonafide", "spoof"))
    frame = dataframe.from_pandas(table, npartitions=4)
    frame, table = frame[frame.y_pred > -1], table[table.y_pred > -1]
    expected = xm.equal_error_rate(table.y_true, table.y_pred)
    assert_same(graph_only(xm.equal_error_rate, frame.y_true, frame.y_pred).compute(), expected)
    named = graph_only(xm.equal_error_rate, frame.key, frame.y_pred, pos_label="bonafide")
    assert_same(named.compute(), expected)


@pytest.mark.parametrize("axis", [1, -1, None])
def test_batch_axes_and_pooling(axis):
    rows = {name: x.reshape(3, 40) for name, x in scored_trials(120, dtype=np.float64).items()}
    metrics = [xm.roc_auc_score, xm.equal_error_rate, xm.cllr]
    lazy = {name: da.from_array(x, (2, 15)) for name, x in rows.items()}
    result = graph_only(in_one_call, metrics, lazy, axis=axis).compute()
    assert_same(result, in_one_call(metrics, rows, axis=axis))


def test_each_input_chunk_is_made_once_for_several_metrics():
    rows, made = scored_trials(100), []

    def load(scores):
        made.append(scores.size)
        return scores

    lazy = chunked(rows, 25)
    lazy["y_pred"] = lazy["y_pred"].map_blocks(load, meta=rows["y_pred"][:0])
    assert arrays_in(in_one_call(RANKS | {"cllr": xm.cllr}, lazy).compute())
    assert made == [25] * 4


@pytest.mark.parametrize("name", ["cllr", "roc_auc_score"])
def test_a_bad_value_is_reported_by_its_place_in_the_whole(name):
    rows = scored_trials(100)
    rows["y_pred"][73] = np.nan
    lazy = graph_only(in_one_call, name, chunked(rows, 25))
    with pytest.raises(ValueError, match=r"NaN.*73"):
        lazy.compute()


@pytest.mark.parametrize("name", ["cllr", "roc_auc_score"])
def test_no_rows_and_unequal_lengths_are_refused(name):
    rows = chunked(scored_trials(20), 10)
    with pytest.raises(ValueError, match="empty"):
        in_one_call(name, pick(rows, slice(0))).compute()
    with pytest.raises(ValueError, match="no data"):
        in_one_call(name, rows, where=np.zeros(20, bool)).compute()
    with pytest.raises(ValueError, match="length"):
        xm.evaluate(name, rows["y_true"][1:], rows["y_pred"])


def test_one_class_is_undefined():
    with pytest.warns(xm.UndefinedMetricWarning):
        assert np.isnan(xm.roc_auc_score(da.ones(8, dtype=int), da.arange(8, chunks=4)).compute())


@pytest.mark.parametrize(
    "tool",
    [
        lambda y, score: xm.results_table("roc_auc_score", y, {"a": score}),
        partial(xm.by_group, "roc_auc_score", groups=np.arange(20) % 2),
        xm.Accumulator("roc_auc_score").update,
    ],
    ids=["results_table", "by_group", "update"],
)
def test_other_tools_do_not_collect_the_rows_silently(tool):
    with pytest.raises(TypeError, match="Dask"):
        graph_only(tool, *chunked(scored_trials(20), 10).values())


def test_delong_is_lazy_and_exact():
    rows = scored_trials(200)
    rows["y_pred"] = np.round(rows["y_pred"], 1)
    lazy = graph_only(xm.delong, *chunked(rows, 60).values())
    assert_same(lazy.compute(), xm.delong(*rows.values()))
