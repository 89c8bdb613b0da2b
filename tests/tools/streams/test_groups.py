"""An accumulator with groups gives what `by_group` gives."""

import numpy as np
import pytest

import xpmetrics as xm
from tests.examples import ALL_EXAMPLES, EXAMPLES
from tests.tools.streams.rows import assert_same, cut, fed, metric_of, rows_of

GROUPS = 3


def grouped_rows(example):
    """The groups come one after another, so each batch lacks some."""
    return rows_of(example, size=144) | {"groups": np.arange(144) * GROUPS // 144}


def in_one_call(metrics, rows):
    rows = dict(rows)
    return xm.by_group(metrics, rows.pop("y_true"), rows.pop("y_pred"), **rows)


@pytest.mark.parametrize(
    "example", [x for x in ALL_EXAMPLES if not (x.is_text or x.is_curve)], ids=str
)
def test_every_metric(example):
    rows = grouped_rows(example)
    rows |= {"sample_weight": np.arange(144) % 3 + 1, "where": np.arange(144) % 7 > 0}
    empty = xm.Accumulator(metric_of(example), group_count=GROUPS)
    first, *others = cut(rows, 30, 100)
    found = fed(empty, others).merge(fed(empty, [first])).compute()
    assert_same(found, in_one_call(metric_of(example), rows))


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("matthews_corrcoef", marks=pytest.mark.core),
        *("calibration_error", "pearson_corrcoef", "max_error"),
        *(
            pytest.param(x, marks=pytest.mark.never("jit"))
            for x in ("min_dcf", "spearman_corrcoef")
        ),
    ],
)
def test_each_kind_of_state(backend, name):
    metric, rows = metric_of(EXAMPLES[name]), grouped_rows(EXAMPLES[name])

    def streamed(*halves):
        batches = [dict(zip(rows, halves[first::2], strict=True)) for first in (0, 1)]
        return fed(xm.Accumulator(metric, group_count=GROUPS), batches, lambda x: x).compute()

    halves = [half for x in rows.values() for half in np.split(x, 2)]
    assert_same(backend.call(streamed, *halves), in_one_call(metric, rows), backend.rtol)


def test_bins_by_group(backend):
    rows, edges = grouped_rows(EXAMPLES["roc_auc_score"]), np.arange(-17, 18, 2) / 8

    def streamed(**rows):
        stream = xm.Accumulator("roc_auc_score", bins=edges, group_count=GROUPS).update(**rows)
        return stream.compute(), stream.bounds()

    found, bounds = backend.call(streamed, **rows)
    exact = in_one_call("roc_auc_score", rows)
    assert_same(found, exact, backend.rtol)  # each score has a bin of its own
    assert np.all((bounds.values.low <= exact.values) & (exact.values <= bounds.values.high))


def test_as_the_carry_of_a_scan():
    jax = pytest.importorskip("jax")
    rows = grouped_rows(EXAMPLES["log_loss"])
    batches = {name: x.reshape(6, 24) for name, x in rows.items()}
    start = xm.Accumulator("log_loss", group_count=GROUPS, like=batches["y_pred"][0])
    stream = jax.lax.scan(lambda so_far, batch: (so_far.update(**batch), None), start, batches)[0]
    assert_same(stream.compute(), in_one_call("log_loss", rows), 1e-6)


@pytest.mark.parametrize("name", ["accuracy_score", "roc_auc_score"])
def test_a_group_with_no_rows_is_nan(name):
    stream = xm.Accumulator(name, group_count=2).update([0, 1], [0, 1], groups=[1, 1])
    with pytest.warns(xm.UndefinedMetricWarning):
        np.testing.assert_array_equal(stream.compute().values, [np.nan, 1])


@pytest.mark.parametrize("bad", [-1, 2])
def test_an_id_out_of_range_is_refused_unless_it_is_masked(backend, bad):
    def streamed(labels, groups, where):
        stream = xm.Accumulator("accuracy_score", group_count=2)
        return stream.update(labels, labels, groups=groups, where=where).compute().values

    labels, groups = np.array([0, 1, 1]), np.array([0, 1, bad])
    backend.assert_close(backend.call(streamed, labels, groups, groups != bad), [1.0, 1.0])
    backend.assert_refused(lambda: backend.call(streamed, labels, groups, labels < 2), "group")


def test_ids_and_their_count_go_together():
    for count, groups in [(2, None), (None, [0])]:
        with pytest.raises(TypeError, match="go together"):
            xm.Accumulator("accuracy_score", group_count=count).update([1], [1], groups=groups)
