"""One accumulator for means over items and for metrics that pool the items' elements."""

import pickle

import numpy as np
import pytest

import xpmetrics as xm

RNG = np.random.default_rng(0)
TRUTH = RNG.integers(2, size=(8, 4, 4))
SCORE = (RNG.normal(size=TRUTH.shape) + TRUTH - 0.5).astype(np.float32)
KEPT, WEIGHT, GROUP = RNG.random(TRUTH.shape) < 0.9, RNG.random(8), np.arange(8) % 2
DICE = xm.mean_over_items("f1")
METRICS = {"dice": DICE, "iou": "jaccard", "auc": "auc"}
OPTIONS = {"from_logits": True, "axis": None}


def expected(rows=slice(None)):
    arrays, mask, weight = (TRUTH[rows], SCORE[rows]), KEPT[rows], WEIGHT[rows]
    pooled = {"where": mask, "sample_weight": weight[:, None, None], **OPTIONS}
    return {
        "dice": DICE(*arrays, where=mask, sample_weight=weight, from_logits=True),
        "iou": xm.jaccard_score(*arrays, **pooled),
        "auc": xm.roc_auc_score(*arrays, **pooled),
    }


def filled(stream, rows, **ids):
    ids = {name: x[rows] for name, x in ids.items()}
    return stream.update(TRUTH[rows], SCORE[rows], WEIGHT[rows], KEPT[rows], **ids)


def test_updates_merges_and_saved_states():
    empty = xm.Accumulator(METRICS, **OPTIONS)
    first = pickle.loads(
        pickle.dumps(filled(empty, slice(4)))
    )  # as many items as each axis is long
    second = empty.load_state_dict(filled(empty, slice(4, 8)).state_dict())
    found = first.merge(second).compute()
    assert list(found) == list(METRICS)
    assert found == pytest.approx(expected())
    with pytest.raises(ValueError, match="other metrics"):
        xm.Accumulator(DICE, from_logits=True).load_state_dict(first.state_dict())


def test_groups_and_clusters_have_an_id_for_each_item():
    empty = xm.Accumulator(METRICS, group_count=2, intervals=True, **OPTIONS)
    stream = filled(empty, slice(None), groups=GROUP, clusters=np.array(list("abcdefgh")))
    found, intervals = stream.compute().values, stream.interval(rng=0).values
    for group in range(2):
        assert {key: x[group] for key, x in found.items()} == pytest.approx(
            expected(group == GROUP)
        )
    assert all((x.low < found[key]).all() for key, x in intervals.items())


def test_in_a_scan_with_bins():
    jax = pytest.importorskip("jax")
    empty = xm.Accumulator(METRICS, bins=64, like=SCORE[:2], **OPTIONS)
    batches = [x.reshape(4, 2, *x.shape[1:]) for x in (TRUTH, SCORE, WEIGHT, KEPT)]
    stream, _ = jax.lax.scan(lambda acc, batch: (acc.update(*batch), None), empty, batches)
    for key, wanted in expected().items():
        low, high = stream.bounds()[key]
        assert low - 1e-6 <= wanted <= high + 1e-6
        assert (low == high) == (key != "auc")


def test_the_interval_of_a_pooled_metric_resamples_whole_items():
    rng = np.random.default_rng(0)
    is_right = rng.random((40, 20, 20)) < rng.random((40, 1, 1))
    metrics = {"pooled": "accuracy", "each": xm.mean_over_items("accuracy")}
    stream = xm.Accumulator(metrics, axis=None, intervals=True)
    for some in np.split(is_right, 4):
        stream = stream.update(np.ones_like(some), some)
    of_items = is_right.mean(axis=(1, 2)).std(ddof=1) / 40**0.5
    assert 0.8 < stream.interval(rng=0)["pooled"].standard_error / of_items < 1.25
