"""`nnx_metric` in the real Flax NNX and Orbax, on four devices."""

from functools import partial

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

import xpmetrics as xm
from tests.optional import require_jax_devices

nnx = pytest.importorskip("flax.nnx")
import jax  # noqa: E402

RNG = np.random.default_rng(0)
LABELS = RNG.integers(3, size=(3, 32)).astype(np.int32)
LOGITS = (RNG.normal(size=(3, 32, 3)) + np.eye(3)[LABELS]).astype(np.float32)
KEPT = RNG.random((3, 32)) < 0.8
METRICS = {"loss": "log_loss", "f1": partial(xm.f1_score, average="macro")}


def expected(kept):
    labels, proba = LABELS[kept], softmax(LOGITS[kept].astype(float), axis=1)
    f1 = sk.f1_score(labels, proba.argmax(axis=1), average="macro")
    return pytest.approx({"loss": sk.log_loss(labels, proba), "f1": f1}, rel=1e-6)


def numbers(found):
    return {name: float(x) for name, x in found.items()}


def metric_like(like=LOGITS[0]):
    return xm.adapters.nnx_metric(METRICS, like=like, from_logits=True)


def test_in_a_multi_metric_beside_those_of_flax():
    metrics = nnx.MultiMetric(ours=metric_like(), mean=nnx.metrics.Average("values"))
    assert isinstance(metrics.ours, nnx.Metric)
    for labels, logits, kept in zip(LABELS, LOGITS, KEPT, strict=True):
        metrics.update(labels=labels, logits=logits, values=jax.numpy.ones(32), mask=kept)
    assert numbers(metrics.compute()["ours"]) == expected(KEPT)
    metrics.reset()
    metrics.update(labels=LABELS[0], logits=LOGITS[0], values=1.0, groups="for another")
    assert numbers(metrics.compute()["ours"]) == expected(0)
    with pytest.raises(TypeError, match="same thing"):
        metrics.ours.update(labels=LABELS[0], logits=LOGITS[0], where=KEPT[0], mask=KEPT[0])


@pytest.fixture
def compilations():
    seen = []

    def note(event, *_, **__):
        seen.extend([event] * event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(note)
    yield seen
    jax.monitoring.unregister_event_duration_listener(note)


@pytest.mark.parametrize("axes", [None, "Auto", "Explicit"])
@pytest.mark.parametrize("is_abstract", [False, True])
def test_a_step_compiles_once_across_resets(compilations, axes, is_abstract):
    place = None
    if axes is not None:
        require_jax_devices(4)
        mesh = jax.make_mesh((4,), ("rows",), (jax.sharding.AxisType[axes],))
        place = jax.NamedSharding(mesh, jax.P("rows"))
    batches = [jax.device_put(batch, place) for batch in zip(LABELS, LOGITS, KEPT, strict=True)]
    like = jax.ShapeDtypeStruct((32, 3), np.float32, sharding=place)
    metrics = nnx.MultiMetric(ours=metric_like(like if is_abstract else batches[0][1]))

    @nnx.jit
    def step(metrics, labels, logits, kept):
        metrics.update(labels=labels, logits=logits, where=kept)

    counts = []
    for _ in range(2):
        for batch in batches:
            before = len(compilations)
            step(metrics, *batch)
            counts.append(len(compilations) - before)
        assert numbers(metrics.compute()["ours"]) == expected(KEPT)
        metrics.reset()
    assert counts == [1, 0, 0, 0, 0, 0]


def test_reset_and_compute_inside_a_step():
    @nnx.jit
    def alone(metric, labels, logits):
        metric.reset()
        metric.update(labels=labels, logits=logits)
        return metric.compute()

    metric = metric_like()
    for at in range(2):
        assert numbers(alone(metric, LABELS[at], LOGITS[at])) == expected(at)


def test_an_exact_rank_metric_works_eagerly_and_asks_for_bins_under_jit():
    metric = xm.adapters.nnx_metric("auc", like=LOGITS[0, :, 0])
    truth, score = LABELS == 0, jax.numpy.asarray(LOGITS[..., 0])
    with pytest.raises(ValueError, match="bins="):
        nnx.jit(lambda metric: metric.update(labels=truth[0], logits=score[0]))(metric)
    for at in range(3):
        metric.update(labels=truth[at], logits=score[at])
    assert metric.compute() == pytest.approx(sk.roc_auc_score(truth.ravel(), score.ravel()))


@pytest.mark.parametrize("as_dict", [False, True])
def test_an_orbax_checkpoint_goes_on_to_the_same_result(tmp_path, as_dict):
    orbax = pytest.importorskip("orbax.checkpoint")
    metrics, fresh = nnx.MultiMetric(ours=metric_like()), nnx.MultiMetric(ours=metric_like())
    metrics.update(labels=LABELS[0], logits=jax.numpy.asarray(LOGITS[0]), where=KEPT[0])
    form = nnx.to_pure_dict if as_dict else lambda state: state
    with orbax.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "state", form(nnx.state(metrics)))
        checkpointer.wait_until_finished()
        nnx.update(fresh, checkpointer.restore(tmp_path / "state", form(nnx.state(fresh))))
    for at in (1, 2):
        fresh.update(labels=LABELS[at], logits=LOGITS[at], where=KEPT[at])
    assert numbers(fresh.compute()["ours"]) == expected(KEPT)


def test_a_mean_of_values_beside_a_metric_of_logits():
    loss = xm.adapters.nnx_metric("mean_value", like=LOGITS[0, :, 0])
    metrics = nnx.MultiMetric(ours=metric_like(), loss=loss)
    metrics.update(labels=LABELS[0], logits=LOGITS[0], values=np.arange(32.0), mask=KEPT[0])
    assert metrics.compute()["loss"] == pytest.approx(np.flatnonzero(KEPT[0]).mean())
