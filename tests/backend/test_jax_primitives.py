"""JAX's own primitives against their portable twins, with a GPU's branches run on the CPU."""

from functools import partial
from unittest import mock

import numpy as np
import pytest

import xpmetrics as xm
from xpmetrics._backend import HOST, EdgeGrid, backend_for

pytestmark = [pytest.mark.only("jit"), pytest.mark.never("portable")]


@pytest.fixture
def as_on_a_gpu(backend):
    """Every choice by platform takes the branch that is not the CPU's."""

    def take_default(*arrays, default, cpu):
        return default(*arrays)

    with mock.patch("jax.lax.platform_dependent", take_default):
        yield


def run(work, *arrays):
    return backend_for(*arrays).runner.run(work, arrays)


def scans(ops, flags, weight):
    stops = ops.last_stops(flags)
    return stops, ops.flag_counter(~flags)(stops), *ops.class_sums(ops.widen(weight), ~flags, flags)


@pytest.mark.parametrize("shape", [(3, 32), (3, 70), (3, 0), (0, 40)], ids=str)
def test_scans_under_vmap_and_of_nothing(backend, shape):
    import jax

    rng = np.random.default_rng(0)
    flags, weight = rng.random(shape) < 0.2, rng.integers(0, 9, shape) / 4
    for batched in (partial(run, scans), jax.vmap(partial(run, scans))):
        np.testing.assert_equal(backend.call(batched, flags, weight), scans(HOST, flags, weight))


def test_the_minimum_under_vmap(backend):
    import jax

    x = np.random.default_rng(0).integers(0, 9, (3, 70)) / 4
    mapped = jax.vmap(partial(run, lambda ops, x: ops.minimum_and_place(ops.widen(x))))
    np.testing.assert_equal(backend.call(mapped, x), HOST.minimum_and_place(x))


@pytest.mark.only("x64")
@pytest.mark.parametrize(("power", "first"), [(1023, -1), (1023, -2), (1000, -1), (-1000, 2**50)])
def test_an_even_grid_at_the_ends_of_float64(backend, power, first):
    """Edges overflow, a step's reciprocal is denormal, and a score over a step underflows."""
    with np.errstate(over="ignore"):
        edges = np.ldexp(first + np.arange(4.0), power)
    sizes = np.array([0, 1e-300, 1, 1.7e308, np.inf])
    scores = np.concatenate([edges, sizes, -sizes])

    def work(ops, edges, scores):
        return ops.edges_up_to(
            EdgeGrid(edges, ops.full((), 2.0**power), ops.full((), first)), scores
        )

    found = backend.call(partial(run, work), edges, scores)
    np.testing.assert_equal(found, HOST.edges_up_to(EdgeGrid(edges), scores))


@pytest.mark.usefixtures("as_on_a_gpu")
@pytest.mark.parametrize("count", [1, 2, 32, 33, 64, 940, 1024, 1025])
@pytest.mark.parametrize("is_bounded", [False, True])
def test_a_gpus_search(backend, count, is_bounded):
    edges = np.arange(count) - 9.0
    scores = np.stack([np.append(edges, [np.inf, -np.inf]) + shift for shift in (-0.5, 0, 0.5)])
    if is_bounded:
        edges[0], edges[-1] = -np.inf, np.inf

    def work(ops, edges, scores):
        return ops.edges_up_to(EdgeGrid(ops.widen(edges)), ops.widen(scores))

    found = backend.call(partial(run, work), edges, scores)
    np.testing.assert_equal(found, work(HOST, edges, scores))


@pytest.mark.usefixtures("as_on_a_gpu")
@pytest.mark.parametrize(("slices", "size"), [(1, 1), (1, 32), (3, 5)])
def test_a_gpus_sums_into_few_cells(backend, slices, size):
    rng, shape = np.random.default_rng(0), (slices, 70_000)
    index, values = rng.integers(size, size=shape), rng.integers(-9, 9, shape) / 4
    values[0, 0] = np.nan  # it must stay in its own cell

    def work(ops, index, values):
        index = ops.as_int(index)
        return [ops.scatter_add(index, amounts, size) for amounts in (values, values > 0, None)]

    found = backend.call(partial(run, work), index, values)
    np.testing.assert_equal(found, work(HOST, index, values))


@pytest.mark.usefixtures("as_on_a_gpu")
def test_a_gpu_finds_nan_among_infinite_logits(backend):
    logits = np.zeros((3, 3000), np.float32)
    logits[:, 1], logits[:, 2], logits[1, -1] = np.inf, -np.inf, np.nan
    found = backend.call(partial(run, lambda ops, x: ops.is_number(x)), logits)
    np.testing.assert_equal(found, [[True], [False], [True]])


def binned_auc(truth, score):
    return xm.Accumulator("roc_auc_score", bins=4096).update(truth, score).compute()


@pytest.mark.usefixtures("as_on_a_gpu")
@pytest.mark.parametrize("metric", [xm.calibration_error, xm.roc_auc_score, binned_auc])
def test_a_gpus_program_gives_numpys_value(backend, metric):
    rng = np.random.default_rng(0)
    score = rng.random(70_000, np.float32).round(3)
    truth = rng.random(score.size) < score
    backend.assert_close(backend.call(metric, truth, score), metric(truth, score))


def weighted_min_dcf(truth, score):
    return xm.min_dcf(truth, score, p_target=0.3, sample_weight=score).value


@pytest.mark.usefixtures("as_on_a_gpu")
@pytest.mark.parametrize("metric", [xm.calibration_error, weighted_min_dcf, binned_auc])
def test_a_gpus_program_inside_shard_map(backend, metric):
    import jax

    devices, rng = jax.device_count(), np.random.default_rng(0)
    score = rng.random((devices, 70_000), np.float32).round(3)
    truth = rng.random(score.shape) < score
    by_device = jax.sharding.PartitionSpec("devices")
    mapped = jax.shard_map(
        lambda truth, score: metric(truth[0], score[0])[None],
        mesh=jax.sharding.Mesh(jax.devices(), ("devices",)),
        in_specs=by_device,
        out_specs=by_device,
    )
    expected = np.array(list(map(metric, truth, score)))
    backend.assert_close(np.asarray(jax.jit(mapped)(truth, score)), expected)
