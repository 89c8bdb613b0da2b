"""An accumulator as a JAX value: under `jit`, as a scan's carry, and joined across devices."""

from functools import partial

import numpy as np
import pytest

import xpmetrics as xm
from tests.examples import CLASSES, EXAMPLES
from tests.optional import require_jax_devices
from tests.tools.streams.rows import assert_same, cut, fed, in_one_call, rows_of, scored_trials

jax = pytest.importorskip("jax")
P = jax.sharding.PartitionSpec

STREAMS = {
    "sums": ("r2_score", {"metrics": ["r2_score", "max_error"]}),
    "counts": ("confusion_matrix", {"metrics": "confusion_matrix", "num_classes": CLASSES}),
    "bins": ("roc_auc_score", {"metrics": ["roc_auc_score", "equal_error_rate"], "bins": 8}),
}


@pytest.fixture(autouse=True)
def _without_x64():
    with jax.enable_x64(False):
        yield


def stream(kind):
    """A maker of accumulators, and weighted, masked rows for them."""
    name, keywords = STREAMS[kind]
    rows = rows_of(EXAMPLES[name]) | {"where": np.arange(48) % 5 > 0}
    return partial(xm.Accumulator, **keywords), rows | {"sample_weight": np.arange(48) % 4 / 2}


def stacked(rows, count):
    return {name: x.reshape(count, -1, *x.shape[1:]) for name, x in rows.items()}


def scanned(accumulator, batches):
    return jax.lax.scan(lambda carry, batch: (carry.update(**batch), None), accumulator, batches)[0]


def on_one_device(accumulator):
    return jax.device_put(accumulator, jax.devices()[0])


@pytest.mark.parametrize(
    ("kind", "x64"), [("sums", False), ("sums", True), ("counts", False), ("bins", False)]
)
def test_an_accumulator_is_the_carry_of_a_scan(kind, x64):
    start, rows = stream(kind)
    with jax.enable_x64(x64):
        batches = jax.device_put(stacked(rows, 4))
        result = scanned(start(like=batches["y_pred"][0]), batches).compute()
    assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(result))
    assert_same(result, fed(start(), [rows]).compute(), 1e-12 if x64 else 1e-6)


def test_a_state_made_on_numpy_goes_into_a_scan():
    rows = rows_of(EXAMPLES["mean_squared_error"])
    first, rest = cut(rows, 12)
    start = fed(xm.Accumulator("mean_squared_error", like=first["y_pred"]), [first])
    result = scanned(start, stacked(rest, 3)).compute()
    assert_same(result, in_one_call("mean_squared_error", rows), 1e-6)


def test_a_whole_evaluation_of_logits_is_one_jitted_function():
    rows = rows_of(EXAMPLES["top_k_accuracy_score"])
    metrics = [partial(xm.log_loss, from_logits=True), "top_k_accuracy_score"]
    batches = {name: x.reshape(4, 2, 6, *x.shape[1:]) for name, x in rows.items()}

    @jax.jit
    def evaluation(batches):
        start = xm.Accumulator(metrics, axis=None, like=batches["y_pred"][0])
        return scanned(start, batches).compute()

    assert_same(evaluation(batches), in_one_call(metrics, rows), 1e-6)


def test_jit_traces_once_for_all_steps_and_all_equal_accumulators():
    rows, traces = rows_of(EXAMPLES["fbeta_score"]), []

    def metric():
        return partial(xm.fbeta_score, beta=2, labels=[0, 1, 2], average=None)

    @jax.jit
    def step(accumulator, batch):
        traces.append(batch)
        return accumulator.update(**batch)

    for _ in range(2):
        batches = jax.device_put(cut(rows, 16, 32))
        accumulator = xm.Accumulator(metric(), like=batches[0]["y_pred"])
        for batch in batches:
            accumulator = step(accumulator, batch)
        assert_same(accumulator.compute(), in_one_call(metric(), rows), 1e-6)
    assert len(traces) == 1


def test_traced_counts_stay_exact_past_two_to_the_32():
    labels = jax.device_put(np.array([0, 1, 1]))

    @jax.jit
    def count(labels):
        once = xm.Accumulator("confusion_matrix", num_classes=2).update(labels, labels)
        return jax.lax.fori_loop(0, 33, lambda _, so_far: so_far.merge(so_far), once).merge(once)

    assert np.asarray(count(labels).compute()).tolist() == [[2**33 + 1, 0], [0, 2**34 + 2]]


def test_traced_sums_do_not_drift():
    # In float32, each of the later errors would vanish against the first.
    errors = np.concat([[2.0**24], np.full(20_000, 0.75)]).astype(np.float32)[:, None]
    start = xm.Accumulator("mean_absolute_error", like=jax.device_put(errors[0]))
    result = scanned(start, {"y_true": np.zeros_like(errors), "y_pred": errors}).compute()
    assert_same(result, errors.mean(dtype=np.float64), 1e-6)


@pytest.mark.parametrize("name", ["roc_auc_score", "median_absolute_error"])
def test_a_growing_state_under_a_trace_points_to_bins(name):
    rows = jax.device_put(scored_trials(8))
    with pytest.raises(ValueError, match="bins"):
        jax.jit(lambda rows: xm.Accumulator(name).update(**rows))(rows)
    with pytest.raises(ValueError, match="bins"):
        scanned(xm.Accumulator(name, like=rows["y_pred"]), stacked(rows, 2))


def test_a_bad_value_in_a_traced_update_is_raised_by_compute_and_is_nan_in_a_trace():
    rows = scored_trials(8)
    rows["y_pred"][2] = np.nan
    start = xm.Accumulator("cllr", like=jax.device_put(rows["y_pred"]))
    accumulator = scanned(start, stacked(rows, 4))
    assert np.isnan(jax.jit(xm.Accumulator.compute)(accumulator))
    with pytest.raises(ValueError, match="NaN"):
        accumulator.compute()


@pytest.mark.parametrize(
    ("kind", "axis_type"), [("sums", "Auto"), ("counts", "Explicit"), ("bins", "Explicit")]
)
def test_all_reduce_in_shard_map(kind, axis_type):
    start, rows = stream(kind)
    rows["where"][12:24] = False  # one device has nothing but padding
    require_jax_devices(4)
    mesh = jax.make_mesh((4,), ("rows",), (jax.sharding.AxisType[axis_type],))

    @jax.jit
    @partial(jax.shard_map, mesh=mesh, in_specs=P("rows"), out_specs=P())
    def joined(rows):
        return start().update(**rows).all_reduce("rows")

    accumulator = joined(jax.device_put(rows, jax.NamedSharding(mesh, P("rows"))))
    assert_same(on_one_device(accumulator).compute(), fed(start(), [rows]).compute(), 1e-6)


def test_a_scan_on_each_device_of_a_grid_then_all_reduce():
    rows = rows_of(EXAMPLES["mean_squared_error"])
    require_jax_devices(4)
    mesh, axes = jax.make_mesh((2, 2), ("hosts", "cards")), ("hosts", "cards")

    @jax.jit
    @partial(jax.shard_map, mesh=mesh, in_specs=P(axes), out_specs=P())
    def joined(rows):
        batches = stacked(rows, 3)
        start = xm.Accumulator("mean_squared_error", like=batches["y_pred"][0])
        return scanned(start, batches).all_reduce(axes)

    result = joined(jax.device_put(rows, jax.NamedSharding(mesh, P(axes)))).compute()
    assert_same(result, in_one_call("mean_squared_error", rows), 1e-6)


def test_all_reduce_in_pmap_does_not_count_padding():
    def accuracy(rows):
        return xm.Accumulator("accuracy_score").update(**rows).all_reduce("devices").compute()

    rows = {"y_true": [1, 1, 1, 1], "y_pred": [1, 0, 0, 1], "where": [True, True, True, False]}
    rows = stacked({name: np.array(values) for name, values in rows.items()}, 2)
    require_jax_devices(2)
    assert_same(jax.pmap(accuracy, "devices")(rows), np.full(2, 1 / 3), 1e-6)
