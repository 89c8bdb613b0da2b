"""Metrics of JAX arrays whose rows are spread over several devices."""

import re
from functools import partial

import numpy as np
import pytest

import xpmetrics as xm
from tests.examples import EXAMPLES
from tests.optional import require_jax_devices
from tests.tools.streams.rows import assert_same, cut, fed, in_one_call, metric_of, rows_of

jax = pytest.importorskip("jax")
P = jax.sharding.PartitionSpec

both_meshes = pytest.mark.parametrize("axis_type", ["Auto", "Explicit"])
FAMILIES = {}
for _example in EXAMPLES.values():
    if not _example.is_text:
        _family = " ".join(_example.per_row()) or _example.make.__name__
        FAMILIES.setdefault(_family, []).append(_example)


@pytest.fixture(autouse=True)
def _without_x64():
    with jax.enable_x64(False):
        yield


def spread(arrays, axis_type, spec=None):
    require_jax_devices(4)
    mesh = jax.make_mesh((4,), ("rows",), (jax.sharding.AxisType[axis_type],))
    return jax.device_put(arrays, jax.NamedSharding(mesh, spec or P("rows")))


def family(name):
    """Metrics that take the same rows, so that one program is compiled for them all."""
    return {x.name: metric_of(x) for x in FAMILIES[name]}, rows_of(FAMILIES[name][0])


@both_meshes
@pytest.mark.parametrize("name", FAMILIES)
def test_every_metric_takes_sharded_rows_under_jit(name, axis_type):
    metrics, rows = family(name)
    call = partial(in_one_call, metrics)
    result = jax.jit(call)(spread(rows, axis_type))
    assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(result))
    assert_same(result, call(rows), 1e-6)


# Eager calls compile each operation on its own, so one metric stands for each statistic.
@pytest.mark.parametrize(
    ("name", "axis_type"),
    [("mean_squared_error", "Auto"), ("confusion_matrix", "Auto"), ("roc_auc_score", "Explicit")],
)
def test_eager_calls_take_sharded_rows(name, axis_type):
    rows = rows_of(EXAMPLES[name])
    assert_same(in_one_call(name, spread(rows, axis_type)), in_one_call(name, rows), 1e-6)


def test_the_report_takes_sharded_rows():
    rows = rows_of(EXAMPLES["classification_report"])
    report = xm.classification_report(**spread(rows, "Explicit"))
    assert report == xm.classification_report(**rows)


def row_movements(function, *arguments):
    """The collectives in the compiled program, other than sums of small arrays."""
    program = jax.jit(function).lower(*arguments).compile().as_text()
    moves = r"= (.+?) (all-gather|all-to-all|collective-permute|all-reduce)(?:-start)?\("
    sizes = [
        (np.prod([int(n) for n in shape.split(",") if n]), collective)
        for result, collective in re.findall(moves, program)
        for shape in re.findall(r"\[([\d,]*)\]", result)
    ]
    assert sizes, "the devices exchange nothing, so the rows cannot have been sharded"
    return [collective for size, collective in sizes if size > 100]


def test_gathered_rows_are_noticed():
    assert row_movements(jax.numpy.sort, spread(np.arange(4000), "Auto"))


@both_meshes
@pytest.mark.parametrize(
    "names",
    [
        ["accuracy_score", "confusion_matrix", "fbeta_score"],
        ["log_loss", "brier_score_loss"],
        ["r2_score", "max_error"],
        ["cllr", "error_rates"],
        ["top_k_accuracy_score"],
    ],
    ids=lambda names: names[0],
)
def test_sums_and_counts_do_not_gather_the_rows(names, axis_type):
    rows = rows_of(EXAMPLES[names[0]], size=4000)
    rows |= {"sample_weight": np.ones(4000), "where": np.ones(4000, bool)}
    metrics = [metric_of(EXAMPLES[name]) for name in names]
    assert not row_movements(partial(in_one_call, metrics), spread(rows, axis_type))


@both_meshes
def test_an_accumulator_takes_sharded_batches(axis_type):
    rows = rows_of(EXAMPLES["mean_squared_error"], size=96)
    first, second = spread(cut(rows, 48), axis_type)
    accumulator = fed(xm.Accumulator("mean_squared_error"), [first], lambda x: x)
    accumulator = jax.jit(lambda so_far, batch: so_far.update(**batch))(accumulator, second)
    assert_same(accumulator.compute(), in_one_call("mean_squared_error", rows), 1e-6)


def test_an_exact_stream_takes_sharded_batches():
    rows = rows_of(EXAMPLES["roc_auc_score"], size=96)
    batches = spread(cut(rows, 48), "Explicit")
    result = fed(xm.Accumulator("roc_auc_score"), batches, lambda x: x).compute()
    assert_same(result, in_one_call("roc_auc_score", rows), 1e-6)


@both_meshes
def test_models_sharded_along_a_batch_axis_with_labels_on_the_host(axis_type):
    rows = rows_of(EXAMPLES["roc_auc_score"])
    models = np.stack([np.roll(rows["y_pred"], shift) for shift in range(4)])
    score = partial(xm.roc_auc_score, rows["y_true"], axis=1)
    assert_same(jax.jit(score)(spread(models, axis_type)), score(models), 1e-6)


@both_meshes
def test_gradients_reach_sharded_predictions(axis_type):
    rows = rows_of(EXAMPLES["mean_squared_error"])
    sharded = spread(rows, axis_type)
    with jax.set_mesh(sharded["y_pred"].sharding.mesh):
        gradient = jax.jit(jax.grad(xm.mean_squared_error, 1))(sharded["y_true"], sharded["y_pred"])
    assert_same(gradient, 2 * (rows["y_pred"] - rows["y_true"]) / 48, 1e-6)
