"""Segmentation: IoU and Dice of pooled pixels, and of each image."""

import pickle
from functools import partial

import numpy as np
import pytest
from sklearn import metrics as sk

import xpmetrics as xm
from tests.peers import peer_case

VOID, CLASSES = 255, 4
OPTIONS = {"average": "macro", "num_classes": CLASSES, "zero_division": np.nan}
DICE = xm.mean_over_items(partial(xm.f1_score, **OPTIONS))


def images(count=7):
    """The second is wholly void, and the third lacks a class."""
    rng = np.random.default_rng(0)
    truth, noise = rng.integers(CLASSES, size=(2, count, 5, 6))
    pred = np.where(rng.random(truth.shape) < 0.4, noise, truth)
    truth[2], pred[2] = truth[2] % 3, pred[2] % 3
    truth[rng.random(truth.shape) < 0.2] = truth[1] = VOID
    return truth, pred


def dice_of_each(truth, pred):
    return np.array(
        [
            sk.f1_score(t[t != VOID], p[t != VOID], average="macro") if t.min() < VOID else np.nan
            for t, p in zip(truth, pred, strict=True)
        ]
    )


@pytest.mark.core
def test_the_mean_of_the_images_that_have_a_value(backend):
    truth, pred = images()
    found = backend.call(DICE, truth, pred, where=truth != VOID)
    backend.assert_close(found, np.nanmean(dice_of_each(truth, pred)))


def test_a_weight_per_item_and_a_mask_of_numbers(backend):
    (truth, pred), weights = images(), np.array([1, 5, 2, 0, 1, 3, 1]) / 2
    found = backend.call(DICE, truth, pred, where=(truth != VOID) / 1.0, sample_weight=weights)
    each = dice_of_each(truth, pred)
    backend.assert_close(found, np.average(np.delete(each, 1), weights=np.delete(weights, 1)))


def test_logits_with_a_class_axis(backend):
    truth, pred = images()
    found = backend.call(DICE, truth, np.eye(CLASSES)[pred], where=truth != VOID, from_logits=True)
    backend.assert_close(found, np.nanmean(dice_of_each(truth, pred)))


def test_a_value_per_class(backend):
    truth, pred = (x[[0, 2]] % CLASSES for x in images())
    truth[1] %= 3
    options = {"average": None, "zero_division": np.nan}
    found = backend.call(
        xm.mean_over_items("f1_score"), truth, pred, num_classes=CLASSES, **options
    )
    each = [
        sk.f1_score(t.ravel(), p.ravel(), labels=range(CLASSES), **options)
        for t, p in zip(truth, pred, strict=True)
    ]
    backend.assert_close(found, np.nanmean(each, axis=0))


@pytest.mark.parametrize("name", ["roc_auc_score", "root_mean_squared_error", "r2_score"])
def test_other_kinds_of_metric(backend, name):
    truth, pred = images()
    truth, pred = (truth % 2)[2:], (pred % 2 + pred / 4)[2:]
    each = [getattr(sk, name)(t.ravel(), p.ravel()) for t, p in zip(truth, pred, strict=True)]
    backend.assert_close(backend.call(xm.mean_over_items(name), truth, pred), np.mean(each))


def test_a_tuple_of_axes_gives_a_value_per_image(backend):
    truth, pred = (x[2:] for x in images())
    found = backend.call(xm.f1_score, truth, pred, where=truth != VOID, axis=(1, 2), **OPTIONS)
    backend.assert_close(found, dice_of_each(truth, pred))


def test_a_stream_with_a_short_last_batch(backend):
    def streamed(*parts):
        pooled = xm.Accumulator("jaccard_score", axis=None, average="macro", num_classes=CLASSES)
        by_image = xm.Accumulator(DICE)
        for truth, pred, keep in (parts[::2], parts[1::2]):
            pooled, by_image = (x.update(truth, pred, where=keep) for x in (pooled, by_image))
        return pooled.compute(), by_image.compute()

    truth, pred = images()
    keep = truth != VOID
    iou = sk.jaccard_score(truth[keep], pred[keep], average="macro")
    expected = iou, np.nanmean(dice_of_each(truth, pred))
    parts = [part for x in (truth, pred, keep) for part in np.split(x, [4])]
    backend.assert_close(backend.call(streamed, *parts), expected)


def test_a_stream_takes_images_of_other_sizes_and_can_be_sent_and_saved():
    truth, pred = images()
    parts = [(truth[:3], pred[:3]), (truth[3:, :2], pred[3:, :2])]
    first, second = (xm.Accumulator(DICE).update(t, p, where=t != VOID) for t, p in parts)
    first = pickle.loads(pickle.dumps(first))
    both = xm.Accumulator(DICE).load_state_dict(second.state_dict()).merge(first)
    expected = np.nanmean(np.concat([dice_of_each(*part) for part in parts]))
    assert both.compute() == pytest.approx(expected, 1e-12)


def test_groups_and_intervals_take_whole_items():
    (truth, pred), groups = images(40), np.arange(40) % 3
    each, keep = dice_of_each(truth, pred), truth != VOID
    expected = [np.nanmean(each[groups == group]) for group in range(3)]
    found = xm.by_group(DICE, truth, pred, groups=groups, where=keep)
    np.testing.assert_allclose(found.values, expected, 1e-12)
    stream = xm.Accumulator(DICE, group_count=3).update(truth, pred, where=keep, groups=groups)
    np.testing.assert_allclose(stream.compute().values, expected, 1e-12)

    drawn = {"method": "percentile", "rng": 0}  # the default also uses the range of the Dice score
    interval = xm.bootstrap(DICE, truth[2:], pred[2:], where=keep[2:], **drawn)
    expected = xm.bootstrap("mean_value", None, each[2:], **drawn)
    np.testing.assert_allclose(interval[:3], expected[:3], 1e-12)


def test_dask_arrays_in_chunks_of_any_shape():
    dask_array = pytest.importorskip("dask.array")
    truth, pred = (dask_array.from_array(x, chunks=(3, 2, 6)) for x in images())
    found = DICE(truth, pred, where=truth != VOID).compute()
    assert found == pytest.approx(np.nanmean(dice_of_each(*images())), 1e-12)


def test_an_unmasked_void_label_is_refused(backend):
    backend.assert_refused(lambda: backend.call(DICE, *images()), "255")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda t, p: xm.mean_over_items("roc_curve"), TypeError, "no figure of merit"),
        (lambda t, p: xm.mean_over_items(sk.f1_score), TypeError, "xpmetrics.extend"),
        (lambda t, p: DICE(t[0, 0], p[0, 0]), ValueError, "an axis of items"),
        (lambda t, p: DICE(t, p, sample_weight=t), ValueError, "each of 7 items"),
        (lambda t, p: DICE(t, p, where=np.ones(6, bool)), ValueError, "per element"),
        (lambda t, p: DICE(t, p, axis=1), ValueError, "first axis"),
        (lambda t, p: xm.bootstrap([DICE, "f1_score"], t, p), ValueError, "compute them apart"),
        (lambda t, p: xm.accuracy_score(t, p, axis=(0, 2)), ValueError, "adjacent"),
    ],
)
def test_misuse_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call(*images())


@pytest.mark.parametrize("case", ["void255", "void0", "no_void"])
def test_the_peers_values(reference_data, case):
    arrays, values = peer_case(reference_data, "models", f"segmentation_{case}")
    truth, pred = arrays["label"], arrays["prediction"]
    metrics = {"iou_macro": xm.jaccard_score, "dice_macro": xm.f1_score}
    stream = xm.Accumulator(metrics, axis=None, **OPTIONS | {"num_classes": 6})
    for part in (slice(0, 3), slice(3, 5)):
        stream = stream.update(truth[part], pred[part], where=truth[part] != values["void"])
    for name, found in stream.compute().items():
        assert found == pytest.approx(values["sklearn"][name], 1e-12)
