"""Exact values from worker processes on this machine, also when one of them is lost."""

import os
import signal
from functools import partial

import numpy as np
import pytest

import xpmetrics as xm
from tests.tools.streams.rows import assert_same, in_one_call, scored_trials

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

METRICS = [
    "roc_auc_score",
    "average_precision_score",
    "equal_error_rate",
    partial(xm.min_dcf, p_target=0.05),
    "cllr",
]
PATIENCE = 120  # seconds: turns a hang into a failure


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            # Without a dashboard the scheduler still serves HTTP, by default on a fixed port.
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def rows():
    rows = scored_trials(60_000, dtype=np.float64)
    rows["y_pred"][::3] = 0.5
    return rows | {"sample_weight": np.arange(60_000) % 4 / 2}


def chunked(rows):
    return {name: da.from_array(values, 10_000) for name, values in rows.items()}


def test_a_cluster_gives_the_exact_values(client, rows):
    result = client.compute(in_one_call(METRICS, chunked(rows))).result(PATIENCE)
    assert_same(result, in_one_call(METRICS, rows))


def test_a_cluster_gives_the_interval_that_one_process_does(client, rows):
    lazy = xm.bootstrap(METRICS, **chunked(rows), clusters=np.arange(60_000) % 50, rng=0)
    assert_same(client.compute(lazy).result(PATIENCE), lazy.compute(scheduler="sync"))


def test_a_cluster_finds_the_classes(client):
    labels = np.array(["ant", "bee", "wolf"])[np.arange(90) // 30]
    rows = {"y_true": labels, "y_pred": np.roll(labels, 7)}
    lazy = xm.confusion_matrix(*(da.from_array(values, 20) for values in rows.values()))
    assert_same(client.compute(lazy).result(PATIENCE), xm.confusion_matrix(**rows))


def with_the_last_chunk_held(array):
    last = array.numblocks[0] - 1

    def hold(chunk, block_id=None):
        if block_id[0] == last:
            distributed.Queue("holders").put(os.getpid())
            distributed.Event("released").wait(PATIENCE)
        return chunk

    return array.map_blocks(hold, meta=array._meta)


def computed_while_its_holder_is_ended(client, lazy):
    distributed.Event("released", client).clear()
    holders = distributed.Queue("holders", client)
    future = client.compute(lazy)
    victim = holders.get(PATIENCE)
    assert victim in [nanny.pid for nanny in client.cluster.workers.values()]
    assert not future.done()
    os.kill(victim, signal.SIGTERM)
    assert holders.get(PATIENCE) != victim
    distributed.Event("released", client).set()
    return future.result(PATIENCE)


def test_the_values_are_exact_after_a_worker_is_ended_mid_run(client, rows):
    lazy = chunked(rows)
    lazy["y_pred"] = with_the_last_chunk_held(lazy["y_pred"])
    result = computed_while_its_holder_is_ended(client, in_one_call(METRICS, lazy))
    assert_same(result, in_one_call(METRICS, rows))


def test_so_are_those_of_all_the_pairs(client):
    label, rng = np.arange(3000) % 500, np.random.default_rng(0)
    vectors = rng.integers(-3, 4, (500, 8))[label] + rng.integers(-2, 3, (3000, 8))
    call = partial(xm.evaluate_pairs, METRICS, label, similarity="dot")
    lazy = call(with_the_last_chunk_held(da.from_array(vectors, (700, 8))))
    assert_same(computed_while_its_holder_is_ended(client, lazy), call(vectors))
