"""A metric must not change how the caller's own JAX code is run, exported or differentiated."""

import subprocess
import sys
from functools import partial
from unittest import mock

import numpy as np
import pytest

import xpmetrics as xm
from tests.examples import EXAMPLES

pytestmark = pytest.mark.only("jit")
TRUTH, PROBA = EXAMPLES["log_loss"].inputs()


@pytest.fixture
def jax(backend):
    import jax

    return jax


def serialised(jax, function, *arrays):
    pytest.importorskip("flatbuffers")
    return jax.export.export(jax.jit(function))(*arrays).serialize()


@pytest.mark.parametrize("example", [e for e in EXAMPLES.values() if not e.is_text], ids=str)
def test_a_metric_leaves_no_effect_and_its_export_can_be_saved(jax, example):
    metric = partial(example.function, **example.options, **example.static, **example.per_row())
    assert not jax.make_jaxpr(metric)(*example.inputs()).effects
    restored = jax.export.deserialize(serialised(jax, metric, *example.inputs()))
    assert restored.out_tree == jax.tree.structure(metric(*example.inputs()))


def test_named_results_are_read_back_by_another_process(jax, tmp_path):
    def step(truth, score):
        binned = xm.Accumulator("roc_auc_score", bins=8).update(truth, score)
        groups = {"groups": truth * 0, "num_groups": 1}
        return xm.by_group("equal_error_rate", truth, score, **groups), binned.bounds()

    (tmp_path / "step").write_bytes(serialised(jax, step, TRUTH, PROBA))
    program = (
        "import pathlib, sys, jax, xpmetrics\n"
        "print(jax.export.deserialize(bytearray(pathlib.Path(sys.argv[1]).read_bytes())).out_tree)"
    )
    shown = subprocess.run([sys.executable, "-c", program, tmp_path / "step"], capture_output=True)
    assert all(name in shown.stdout for name in (b"Grouped", b"OperatingPoint", b"Bounds"))


@pytest.mark.parametrize("taught", [True, False])
@pytest.mark.parametrize("wrap", ["jit", "vmap", "grad", "scan"])
def test_checkify_reports_through_any_transformation(jax, wrap, taught):
    from jax.experimental import checkify

    def loss(proba):
        return xm.log_loss(TRUTH, proba)

    function = {
        "jit": jax.jit(loss),
        "vmap": lambda p: jax.vmap(loss)(p[None]),
        "grad": jax.grad(loss),
        "scan": lambda p: jax.lax.map(loss, p[None]),
    }[wrap]
    with mock.patch("xpmetrics._backend.jax.reporting._IS_TAUGHT", taught):
        checked = jax.jit(checkify.checkify(function))
        assert checked(PROBA)[0].get() is None
        assert "log_loss: bad values" in checked(PROBA + 1)[0].get()


WITH_TRACED_OPTIONS = {
    "multioutput": lambda p, x: xm.mean_squared_error(
        np.eye(2)[TRUTH], p[:, None] * np.ones((1, 2)), multioutput=x
    ),
    "list": lambda p, x: xm.log_loss(TRUTH, p, class_weight=[x[0], x[1]]),
    "dict": lambda p, x: xm.log_loss(TRUTH, p, class_weight={0: x[0], 1: x[1]}),
    "threshold": lambda p, x: xm.evaluate(
        ["cllr", "error_rates", "min_tdcf"], TRUTH, p, threshold=x, asv=(x[0] / 9, 0.1, 0.5)
    )["cllr"],
}


@pytest.mark.parametrize("wrap", ["jit", "scan", "checkpoint"])
@pytest.mark.parametrize("option", WITH_TRACED_OPTIONS)
def test_gradients_with_traced_options(jax, option, wrap):
    loss, value = WITH_TRACED_OPTIONS[option], np.array([0.25, 0.75])
    wrapped = {
        "jit": jax.jit(loss),
        "scan": lambda p, x: jax.lax.map(lambda x: loss(p, x), x[None]).sum(),
        "checkpoint": jax.checkpoint(loss),
    }[wrap]
    with jax.checking_leaks():
        slopes = jax.jit(jax.grad(wrapped, (0, 1)))(PROBA, value)
    for slope, step in zip(slopes, np.eye(2) * 1e-6, strict=True):
        ahead, behind = (
            loss(
                PROBA + side * step[0] * (np.arange(PROBA.size) == 0),
                value + side * step[1] * np.array([1, 0]),
            )
            for side in (1, -1)
        )
        assert slope[0] == pytest.approx((ahead - behind) / 2e-6, rel=1e-5, abs=1e-9)


@pytest.mark.parametrize("name", ["log_loss", "r2_score", "max_error"])
def test_a_stream_has_the_gradient_of_one_call(backend, jax, name):
    def streamed(proba):
        start = xm.Accumulator([name, "roc_auc_score"], bins=8, like=proba[:6])
        batches = TRUTH.reshape(4, 6), proba.reshape(4, 6)
        total, _ = jax.lax.scan(lambda acc, batch: (acc.update(*batch), None), start, batches)
        return total.merge(start).compute()[name]

    proba = PROBA + np.arange(PROBA.size) / 1024  # so that one error is the largest
    expected = jax.grad(partial(getattr(xm, name), TRUTH))(proba)
    assert np.any(expected)
    np.testing.assert_allclose(jax.jit(jax.grad(streamed))(proba), expected, rtol=10 * backend.rtol)


def test_a_stream_has_a_gradient_across_devices(backend, jax):
    def on_each(truth, proba):
        return xm.Accumulator("log_loss").update(truth, proba).all_reduce("rows").compute()

    mesh, spec = jax.sharding.Mesh(np.array(jax.devices()), "rows"), jax.sharding.PartitionSpec
    sharded = jax.shard_map(on_each, mesh=mesh, in_specs=spec("rows"), out_specs=spec())
    found, expected = (jax.jit(jax.grad(f, 1))(TRUTH, PROBA) for f in (sharded, xm.log_loss))
    np.testing.assert_allclose(found, expected, rtol=backend.rtol)


@pytest.mark.parametrize("bins", [None, 16])
def test_leaves_restored_by_key_path_reach_their_own_metric(jax, bins):
    metrics = {"a": "mean_squared_error", "b": "mean_absolute_error", "c": "roc_auc_score"}
    saved = xm.Accumulator(metrics, bins=bins).update(TRUTH, PROBA)
    by_path = dict(jax.tree.leaves_with_path(saved))

    def restored(metrics):
        fresh = xm.Accumulator(metrics, bins=bins).update(TRUTH, 0 * PROBA)
        return jax.tree.map_with_path(lambda path, _: by_path[path], fresh)

    assert restored(dict(reversed(metrics.items()))).compute() == saved.compute()
    with pytest.raises(KeyError):
        restored(dict(zip("bac", metrics.values(), strict=True)))


def test_debug_nans_does_not_see_the_inner_workings(jax):
    with jax.debug_nans(True), jax.debug_infs(True):
        found = jax.vmap(xm.precision_score)(TRUTH[None], 0 * TRUTH[None])
        slope = jax.grad(xm.log_loss, 1)(TRUTH, PROBA)
    assert found.tolist() == [0]
    assert np.isfinite(slope).all()


def test_a_device_without_float64_is_not_chosen_and_says_what_to_do(jax):
    with pytest.raises(TypeError, match=r"no float64.*cpu"):
        jax.jit(xm.log_loss).trace(TRUTH, PROBA).lower(lowering_platforms=("tpu",))
    jax.export.export(jax.jit(xm.log_loss), platforms=["cpu", "tpu"])(TRUTH, PROBA)
    with mock.patch.object(jax, "default_backend", return_value="tpu"):
        assert xm.select_backend() is not jax.numpy


@pytest.mark.parametrize("power", [1, 1.5, 2])
def test_the_gradient_of_a_deviance_at_a_close_prediction(jax, power):
    truth, pred = np.full(6, 1e4), 1e4 + np.array([-30.0, -2, -1, 1, 3, 30])
    slope = jax.jit(jax.grad(lambda p: xm.mean_tweedie_deviance(truth, p, power=power)))(pred)
    np.testing.assert_allclose(slope, (pred - truth) / pred**power / 3, rtol=1e-3)


@pytest.mark.parametrize(
    "step",
    [
        lambda y, proba: xm.Accumulator("log_loss").update(y, proba),
        lambda y, proba: xm.Accumulator("roc_auc_score", bins=8).update(y, proba),
        lambda y, proba: xm.accuracy_score(y, y),
        lambda y, proba: xm.mean_absolute_error(y, 2 * y),
        lambda y, proba: xm.confusion_matrix(y > 0, y > 0),
        lambda y, proba: xm.Affine(2.0, 1.0)(proba),
    ],
    ids=["update", "bins", "accuracy", "error", "counts", "map"],
)
def test_work_that_checks_no_value_is_refused_without_float64_too(jax, step):
    with pytest.raises(TypeError, match=r"no float64.*cpu"):
        jax.jit(step).trace(TRUTH, PROBA).lower(lowering_platforms=("tpu",))
    with (
        mock.patch("xpmetrics._backend.jax.sharding.platform_of", return_value="tpu"),
        pytest.raises(TypeError, match=r"no float64.*cpu"),
    ):
        jax.vmap(step)(TRUTH[None], PROBA[None])
