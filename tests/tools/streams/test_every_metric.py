"""However the rows are split and merged, an accumulator gives what `evaluate` gives."""

import pickle
from functools import partial, reduce

import numpy as np
import pytest

import xpmetrics as xm
from tests.examples import ALL_EXAMPLES, BY_QUERY, CLASSES, EXAMPLES
from tests.tools.streams.rows import assert_same, cut, fed, in_one_call, metric_of, pick, rows_of
from xpmetrics._engine.metric import METRICS

every_example = pytest.mark.parametrize("example", ALL_EXAMPLES, ids=str)


def empty_accumulator(example, **keywords):
    classes = {"num_classes": CLASSES} if example.is_text else {}
    return xm.Accumulator(metric_of(example), **classes, **keywords)


def padding(rows, size):
    """Masked rows that would be refused if they were read."""
    batch = {
        name: np.full_like(values[:size], np.nan if values.dtype.kind == "f" else -100)
        for name, values in rows.items()
    }
    return batch | {"where": np.zeros(size, bool)}


def with_padding(rows, size):
    """For one call. Masked rows still count in the length of a curve with `compact=False`."""
    rows = rows | {"where": np.ones(len(rows["y_true"]), bool)}
    return {name: np.concat([rows[name], x]) for name, x in padding(rows, size).items()}


def test_the_examples_cover_the_registry():
    assert EXAMPLES.keys() == METRICS.keys() - BY_QUERY


@every_example
@pytest.mark.never("jit", "device")
def test_batches_give_the_one_shot_result(backend, example):
    rows = rows_of(example)
    batches = [*cut(rows, 0, 1), padding(rows, 3)]
    result = fed(empty_accumulator(example), batches, backend.array).compute()
    if not example.is_text:
        result = backend.to_numpy(result)
    assert_same(result, in_one_call(metric_of(example), with_padding(rows, 3)), backend.rtol)


@every_example
def test_any_split_merges_in_any_order(example):
    rows, rng = rows_of(example), np.random.default_rng(1)
    expected = in_one_call(metric_of(example), with_padding(rows, 2))
    for _ in range(2):
        batches = cut(pick(rows, rng.permutation(48)), *np.sort(rng.integers(49, size=4)))
        parts = [fed(empty_accumulator(example), [batch]) for batch in batches]
        parts += [empty_accumulator(example), fed(empty_accumulator(example), [padding(rows, 2)])]
        while len(parts) > 1:
            first, second = (parts.pop(rng.integers(len(parts))) for _ in range(2))
            parts.append(first.merge(second))
        assert_same(parts[0].compute(), expected)


@every_example
def test_two_parts_with_no_row_that_counts_merge(example):
    rows = rows_of(example)
    first, second = (fed(empty_accumulator(example), [padding(rows, 2)]) for _ in range(2))
    result = fed(first.merge(second), [padding(rows, 2), rows]).compute()
    assert_same(result, in_one_call(metric_of(example), with_padding(rows, 6)))


@every_example
def test_batches_of_one_class(example):
    rows = rows_of(example)
    rows = pick(rows, np.argsort(rows["y_true"].reshape(48, -1)[:, 0], stable=True))
    result = fed(empty_accumulator(example), cut(rows, 8, 16, 40)).compute()
    assert_same(result, in_one_call(metric_of(example), rows))


@every_example
@pytest.mark.parametrize("unit", [1, 0.375], ids=["integer", "float"])
def test_weights_and_masks_in_only_some_batches(example, unit):
    rows, place = rows_of(example), np.arange(48)
    if example.needs_whole_weights:  # which may be of either type
        unit *= 8
    rows["sample_weight"] = np.where((place >= 12) & (place < 30), place % 4 * unit, 1)
    rows["sample_weight"][12:14] = 0
    rows["where"] = (place < 30) | (place % 5 > 0)
    plain, weightless, weighted, masked = cut(rows, 12, 14, 30)
    del plain["sample_weight"], plain["where"], weighted["where"], masked["sample_weight"]
    result = fed(empty_accumulator(example), [plain, weightless, weighted, masked]).compute()
    assert_same(result, in_one_call(metric_of(example), rows))


@pytest.mark.parametrize("example", [x for x in ALL_EXAMPLES if not x.is_text], ids=str)
def test_batch_axes_give_a_result_per_model(example):
    rows = rows_of(example)
    models = np.stack([rows["y_pred"], np.roll(rows["y_pred"], 1, axis=0)])
    truth = rows["y_true"] if rows["y_true"].ndim == 1 else rows["y_true"][None]
    accumulator = empty_accumulator(example, axis=1)
    for part in (slice(5), slice(5, 48)):
        its_truth = truth[part] if truth.ndim == 1 else truth[:, part]
        accumulator = fed(
            accumulator, [pick(rows, part) | {"y_true": its_truth, "y_pred": models[:, part]}]
        )
    expected = in_one_call(metric_of(example), rows | {"y_true": truth, "y_pred": models}, axis=1)
    assert_same(accumulator.compute(), expected)


@pytest.mark.parametrize("example", [x for x in ALL_EXAMPLES if x.inputs()[0].ndim == 1], ids=str)
def test_axis_none_pools_batches_of_different_shapes(example):
    rows = rows_of(example)
    batches = [
        {name: x.reshape(height, -1, *x.shape[1:]) for name, x in batch.items()}
        for height, batch in zip((2, 4), cut(rows, 20), strict=True)
    ]
    result = fed(empty_accumulator(example, axis=None), batches).compute()
    assert_same(result, in_one_call(metric_of(example), rows))


@every_example
def test_a_pickled_accumulator_goes_on_and_merges(example):
    rows = rows_of(example)
    first, second, third = cut(rows, 10, 30)
    sent = pickle.loads(pickle.dumps(fed(empty_accumulator(example), [first])))
    result = fed(sent, [second]).merge(fed(empty_accumulator(example), [third])).compute()
    assert_same(result, in_one_call(metric_of(example), rows))


@every_example
def test_the_caller_may_reuse_its_buffers(example):
    rows = rows_of(example) | {"sample_weight": np.arange(48) % 3 + 1.0}
    rows["where"] = np.arange(48) % 7 > 0
    accumulator, buffers = empty_accumulator(example), {k: x[:24].copy() for k, x in rows.items()}
    for batch in cut(rows, 24):
        for name, values in batch.items():
            buffers[name][...] = values
        accumulator = accumulator.update(**buffers)
    for buffer in buffers.values():
        buffer[...] = 0
    assert_same(accumulator.compute(), in_one_call(metric_of(example), rows))


@every_example
def test_like_adds_no_rows(example):
    rows = rows_of(example)
    accumulator = empty_accumulator(example, like=rows["y_pred"][:5])
    result = fed(accumulator, cut(rows, 20)).compute()
    assert_same(result, in_one_call(metric_of(example), rows))


@pytest.mark.parametrize(
    "make",
    dict.fromkeys(x.make for x in ALL_EXAMPLES if not x.per_row()),
    ids=lambda make: make.__name__,
)
def test_a_dict_of_all_the_metrics_that_take_the_same_rows(make):
    examples = [x for x in ALL_EXAMPLES if x.make is make and not x.per_row() and not x.is_text]
    metrics, rows = {str(x): metric_of(x) for x in examples}, rows_of(examples[0])
    parts = [fed(xm.Accumulator(metrics), [batch]) for batch in cut(rows, 7, 30)]
    expected = {name: in_one_call(metric, rows) for name, metric in metrics.items()}
    assert_same(reduce(xm.Accumulator.merge, parts).compute(), expected)


@pytest.mark.parametrize("container", [np.asarray, np.ndarray.tolist], ids=["array", "list"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("accuracy_score", {}),
        ("confusion_matrix", {"labels": ["wolf", "ant", "bee"]}),
        ("f1_score", {"labels": ["ant", "bee", "wolf"], "average": None}),
        ("cohen_kappa_score", {"labels": ["ant", "bee", "wolf"]}),
        ("classification_report", {"labels": ["ant", "bee", "wolf"]}),
        ("log_loss", {"labels": ["ant", "bee", "wolf"]}),
        ("top_k_accuracy_score", {"labels": ["ant", "bee", "wolf"]}),
        ("roc_auc_score", {"pos_label": "ant"}),
        ("equal_error_rate", {"pos_label": "bee"}),
        ("precision_score", {"pos_label": "bee"}),
    ],
)
def test_string_labels_that_come_a_class_at_a_time(name, options, container):
    multiclass = {x.name: x for x in ALL_EXAMPLES if x.variant == "multiclass"}
    rows = rows_of((EXAMPLES if "pos_label" in options else EXAMPLES | multiclass)[name])
    rows = pick(rows, np.argsort(-rows["y_true"], stable=True))
    words = np.array(["ant", "bee", "wolf"])
    rows = {key: words[x] if x.dtype.kind == "i" else x for key, x in rows.items()}
    metric = partial(getattr(xm, name), **options)
    result = fed(xm.Accumulator(metric), cut(rows, 1, 16, 32), container).compute()
    assert_same(result, in_one_call(metric, rows))


@pytest.mark.parametrize("class_weight", [[1, 3], {0: 0.25, 1: 2}], ids=["sequence", "mapping"])
def test_a_list_of_metrics_with_class_weights(class_weight):
    metrics = ["log_loss", "average_precision_score", xm.brier_score_loss, "roc_curve"]
    rows = rows_of(EXAMPLES["log_loss"])
    result = fed(xm.Accumulator(metrics, class_weight=class_weight), cut(rows, 3, 20)).compute()
    assert_same(result, in_one_call(metrics, rows, class_weight=class_weight))


@pytest.mark.parametrize("example", [x for x in EXAMPLES.values() if x.is_curve], ids=str)
def test_curves_are_compact_by_default(example):
    rows, metric = rows_of(example), partial(example.function, **example.options)
    assert_same(fed(xm.Accumulator(metric), cut(rows, 9)).compute(), in_one_call(metric, rows))
