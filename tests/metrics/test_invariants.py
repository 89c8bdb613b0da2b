"""What holds for every metric in the registry.

The expected value is the plain call on NumPy, which other files compare with scikit-learn.
"""

from functools import partial

import numpy as np
import pytest

import xpmetrics as xm
from tests.backends import assert_spoilt, leaves
from tests.examples import ALL_EXAMPLES, BY_QUERY, EXAMPLES, SIZE, VARIANTS
from xpmetrics._backend import backend_for, map_leaves
from xpmetrics._engine.metric import METRICS

NUMERIC = [example for example in ALL_EXAMPLES if not example.is_text]
ONE_EACH = [example for example in EXAMPLES.values() if not example.is_text]
WITH_CLASSES = [e for e in NUMERIC if e.takes("class_weight") and e.inputs()[0].ndim == 1]
NOT_OF_PAIRS = {
    *("auc", "asv_error_rates", "predict_labels", "select_backend", "metric_info"),
    *("aggregate", "evaluate", "by_group", "bootstrap", "compare", "delong", "delong_test"),
    *("silhouette_samples", "mean_over_items", "scorer", "results_table"),
    *("evaluate_run", "evaluate_pairs", "evaluate_search", "fnir_at_fpir", "pair_scores"),
    *("fit_llr", "fit_temperature", "fit_isotonic", "tandem_eer"),
}


def over(examples):
    return pytest.mark.parametrize("example", examples, ids=str)


def on_numpy(example, *arrays, **keywords):
    return example.function(*arrays, **example.options, **keywords)


def with_static_shapes(backend, example, **keywords):
    return backend.bind(example.function, **example.options, **example.static, **keywords)


def assert_same(backend, example, actual, expected):
    """A curve of static length holds the same points as a compact one, some of them repeated."""
    if example.is_curve:
        actual, expected = distinct_points(actual), distinct_points(expected)
    backend.assert_close(actual, expected)


def distinct_points(curve):
    thresholds = curve.thresholds
    is_new = np.append(True, thresholds[1:] != thresholds[:-1])
    return tuple(np.concat([part[: is_new.size][is_new], part[is_new.size :]]) for part in curve)


def whole_curve(example):
    return {"drop_intermediate": False} if example.takes("drop_intermediate") else {}


def expected_for(example, rows, truth, pred, per_row, **keywords):
    """The result on the chosen rows, with no static keyword."""
    chosen = {key: value[rows] for key, value in (per_row | keywords).items()}
    return on_numpy(example, truth[rows], pred[rows], **chosen, **whole_curve(example))


def stacked(results):
    return map_leaves(lambda *parts: np.stack(parts), *results)


def slice_of(result, index):
    return map_leaves(lambda leaf: leaf[index], result)


def name_of_prediction(example):
    return example.function.__code__.co_varnames[1]


def test_every_metric_has_an_example():
    assert set(EXAMPLES) == set(METRICS) - set(BY_QUERY)


def test_every_public_metric_is_registered():
    functions = {name for name in xm.__all__ if name.islower()}
    assert functions - NOT_OF_PAIRS == set(METRICS)


@over(EXAMPLES.values())
def test_takes_the_common_keywords(example):
    assert all(map(example.takes, ["sample_weight", "where", "axis"]))
    has_class_labels = example.inputs()[0].ndim == 1 and example.inputs()[0].dtype.kind == "i"
    assert example.takes("class_weight") == (has_class_labels and not example.is_of_clusters)


@over(EXAMPLES.values())
def test_metric_info_by_function_name_and_partial(example):
    info = xm.metric_info(example.function)
    assert info.name == example.name
    assert xm.metric_info(example.name) == info
    assert xm.metric_info(partial(example.function, **example.options)) == info


@over([e for e in ONE_EACH if xm.metric_info(e.name).greater_is_better is not None])
def test_greater_is_better_points_the_right_way(example):
    truth, pred = example.inputs(size=600)
    keywords = example.per_row(size=600)
    useless = np.random.default_rng(0).permutation(pred)
    good, bad = (leaves(on_numpy(example, truth, p, **keywords))[0] for p in (pred, useless))
    assert (good > bad) == xm.metric_info(example.name).greater_is_better


@pytest.mark.never("jax")  # whose arrays cannot change
@over(ALL_EXAMPLES)
def test_inputs_are_not_modified(backend, example):
    extras = {"sample_weight": np.arange(SIZE) % 3 + 1.0, "where": np.arange(SIZE) != 4}
    for keywords in (example.per_row(), example.per_row() | extras):
        before = [*example.inputs(), keywords]
        truth, pred, given = arrays = map_leaves(lambda x: backend.array(x.copy()), before)
        example.function(truth, pred, **given, **example.options)
        after = map_leaves(lambda x: backend_for(x).to_host(x), arrays)
        np.testing.assert_equal(after, before)


@over([pytest.param(example, marks=pytest.mark.core) for example in ONE_EACH] + list(VARIANTS))
def test_agrees_with_numpy_in_any_row_order(backend, example):
    metric = with_static_shapes(backend, example)
    for seed in range(2):
        (truth, pred), per_row = example.inputs(seed), example.per_row(seed)
        order = np.random.default_rng(seed).permutation(SIZE)
        shuffled = {key: value[order] for key, value in per_row.items()}
        expected = expected_for(example, ..., truth, pred, per_row)
        assert_same(backend, example, metric(truth[order], pred[order], **shuffled), expected)


@over(NUMERIC)
def test_weight_is_repetition_and_bad_values_are_refused(backend, example):
    (truth, pred), per_row = example.inputs(), example.per_row()
    pred, weight = pred.astype(float), np.random.default_rng(1).integers(0, 4, SIZE) / 1.0
    metric = partial(with_static_shapes(backend, example), **per_row)

    actual = metric(truth, pred, sample_weight=weight)
    repeats = np.repeat(np.arange(SIZE), weight.astype(int))
    assert_same(backend, example, actual, expected_for(example, repeats, truth, pred, per_row))

    is_fifth = np.arange(SIZE) == 5
    for bad in (-1.0, np.nan, np.inf):
        spoilt = np.where(is_fifth, bad, weight)
        call = partial(metric, truth, pred, sample_weight=spoilt)
        backend.assert_refused(call, rf"sample_weight.*{bad}.*position 5")
    backend.assert_refused(partial(metric, truth, pred, sample_weight=0 * weight), "sample_weight")
    pred[5] = np.nan
    call = partial(metric, truth, pred, sample_weight=weight + 1)
    backend.assert_refused(call, rf"{name_of_prediction(example)}.*nan.*position \(?5")


@over(NUMERIC)
def test_masked_rows_do_not_exist(backend, example):
    (truth, pred), per_row = example.inputs(), example.per_row()
    keep = np.arange(SIZE) % 4 != 1
    expected = expected_for(example, keep, truth, pred, per_row)
    for array in (truth, pred, *per_row.values()):
        array[~keep] = np.nan if array.dtype.kind == "f" else -100
    metric = partial(with_static_shapes(backend, example), truth, pred, **per_row)
    assert_same(backend, example, metric(where=keep), expected)
    backend.assert_refused(partial(metric, where=np.zeros(SIZE, bool)), "where")


@over(WITH_CLASSES)
@pytest.mark.parametrize("form", ["sequence", "balanced"])
def test_class_weight_multiplies_sample_weight(backend, example, form):
    (truth, pred), per_row = example.inputs(), example.per_row()
    weight, keep = np.arange(SIZE) % 3 + 1.0, np.arange(SIZE) % 5 != 0
    totals = np.bincount(truth[keep], weight[keep])
    if form == "balanced":
        factors, class_weight = totals.sum() / (totals.size * totals), form
    else:
        factors = np.array([3.0, 1.0, 2.0])[: totals.size]
        class_weight = factors.tolist()
    metric = with_static_shapes(backend, example, class_weight=class_weight)
    call = partial(metric, truth, pred, sample_weight=weight, where=keep, **per_row)
    if example.variant == "asvspoof" and form == "balanced":
        backend.assert_refused(call, "whole")
        return
    product = weight * factors[truth]
    expected = expected_for(example, keep, truth, pred, per_row, sample_weight=product)
    assert_same(backend, example, call(), expected)


@over(NUMERIC)
def test_a_batch_is_a_loop_and_a_broken_model_spoils_only_itself(backend, example):
    truth, per_row = example.inputs()[0], example.per_row()
    pred = np.stack([example.inputs(seed)[1] for seed in range(3)]).astype(float)
    metric = with_static_shapes(backend, example, axis=1)
    # Labels with columns cannot be 1-D, so they get a batch axis to broadcast.
    shared = truth if truth.ndim == 1 else truth[None]
    expected = stacked([on_numpy(example, truth, p, **per_row, **example.static) for p in pred])
    backend.assert_close(metric(shared, pred, **per_row), expected)

    pred[1, 7] = np.nan
    with backend.warns(name_of_prediction(example)):
        actual = metric(shared, pred, **per_row)
    assert_spoilt(slice_of(actual, 1))
    backend.assert_close(slice_of(actual, [0, 2]), slice_of(expected, [0, 2]))


@over(ONE_EACH)
def test_each_slice_may_have_its_own_labels_weights_and_mask(backend, example):
    """Two batch axes, counted from the end: weights vary along one, and masks along the other."""
    truth, pred = map(np.stack, zip(*map(example.inputs, range(4)), strict=True))
    truth, pred = (array.reshape(2, 2, *array.shape[1:]) for array in (truth, pred))
    rng, per_row = np.random.default_rng(2), example.per_row()
    weight, keep = rng.integers(1, 9, (2, 1, SIZE)) / 4, rng.random((1, 2, SIZE)) < 0.85
    weight = np.ceil(weight) if example.needs_whole_weights else weight
    keep[..., :3], weight[..., :3] = False, [np.nan, -1, np.inf]
    metric = with_static_shapes(backend, example, axis=2 - pred.ndim)
    actual = metric(truth, pred, sample_weight=weight, where=keep, **per_row)
    for i, j in np.ndindex(2, 2):
        expected = expected_for(
            example, keep[0, j], truth[i, j], pred[i, j], per_row, sample_weight=weight[i, 0]
        )
        assert_same(backend, example, slice_of(actual, (i, j)), expected)


@over([example for example in NUMERIC if example.inputs()[0].ndim == 1])
def test_axis_none_pools_the_axes_of_the_labels(backend, example):
    (truth, pred), per_row = example.inputs(), example.per_row()
    keep = np.arange(SIZE) % 7 != 0

    def folded(array):
        return array.reshape(4, SIZE // 4, *array.shape[1:])

    keywords = map_leaves(folded, per_row | {"where": keep})
    actual = with_static_shapes(backend, example, axis=None)(
        *map(folded, (truth, pred)), **keywords
    )
    assert_same(backend, example, actual, expected_for(example, keep, truth, pred, per_row))


@pytest.mark.only("jit")
@over(ONE_EACH)
def test_vmap_is_a_loop(backend, example):
    import jax

    truth, pred = map(np.stack, zip(*map(example.inputs, range(3)), strict=True))
    metric = partial(example.function, **example.options, **example.static, **example.per_row())
    expected = stacked([metric(*pair) for pair in zip(truth, pred, strict=True)])
    backend.assert_close(backend.call(jax.vmap(metric), truth, pred), expected)


@over(ONE_EACH)
def test_unequal_lengths_and_empty_input_always_raise(backend, example):
    (truth, pred), per_row = example.inputs(), example.per_row()
    metric = with_static_shapes(backend, example)
    with pytest.raises(ValueError, match=f"{SIZE - 1} and {SIZE}"):
        metric(truth[1:], pred, **per_row)
    # scikit-learn takes two empty labellings for equal, so those get a warning instead.
    objection = UserWarning if example.is_of_clusters and truth.ndim == 1 else ValueError
    with pytest.raises(objection, match="empty"):
        metric(truth[:0], pred[:0], **map_leaves(lambda array: array[:0], per_row))


@pytest.mark.only("numpy")
@over(NUMERIC)
def test_many_blocks_of_rows_equal_one_with_weights(backend, example):
    """Long input is cut into blocks and sorted on threads; short input is not."""
    (truth, pred), per_row, times = example.inputs(), example.per_row(), 6000
    times = 100 if str(example) == "silhouette_score" else times  # whose time goes as rows squared
    rows = np.random.default_rng(0).permutation(SIZE * times) % SIZE
    expected = expected_for(example, ..., truth, pred, per_row, sample_weight=np.full(SIZE, times))
    backend.assert_close(expected_for(example, rows, truth, pred, per_row), expected)
