"""The padding label -100, `ignore_index`, and masks with a value for each multilabel cell."""

from functools import partial

import numpy as np
import pytest
from sklearn import metrics as sk

import xpmetrics as xm
from tests.backends import assert_spoilt
from tests.examples import ALL_EXAMPLES, EXAMPLES, multilabel_scores
from tests.tools.streams.rows import assert_same
from xpmetrics._engine.metric import find

OF_ONE_LABEL = [
    example
    for example in ALL_EXAMPLES
    if find(example.name).prediction not in ("value", "cluster") and example.inputs()[0].ndim == 1
]
REAL = np.arange(24) % 6 != 2


def padded(example):
    truth, pred = example.inputs()
    if example.is_of_clusters and truth.ndim > 1:  # points, whose labels come second
        return truth, np.where(REAL, pred, -100)
    return np.where(REAL.reshape(-1, *[1] * (truth.ndim - 1)), truth, -100), pred


@pytest.mark.parametrize("example", OF_ONE_LABEL, ids=str)
def test_an_unmasked_padding_label_is_refused_and_the_way_out_is_named(example):
    options = example.options | example.per_row()
    extras = [{}, {"pos_label": 1}, {"labels": np.unique(example.inputs()[0])}]
    for extra in (x for x in extras if all(map(example.takes, x))):
        with pytest.raises(ValueError, match="ignore_index"):
            example.function(*padded(example), **options | extra)
    stream = xm.Accumulator(example.name, **example.options | example.static, **classes(example))
    with pytest.raises(ValueError, match="ignore_index"):
        stream.update(*padded(example), **example.per_row()).compute()


def classes(example):
    return {"num_classes": 3} if example.is_text else {}


@pytest.mark.parametrize(
    ("metric", "pred"),
    [
        (xm.accuracy_score, [0, 0, 1]),
        (partial(xm.f1_score, labels=[0, 1], average="macro"), [0, 0, 1]),
        (partial(xm.equal_error_rate, pos_label=0), [0.5, 0.25, 1]),
        (xm.log_loss, [[0.75, 0.25]] * 3),
        (xm.log_loss, [0.75, 0.25, 0.5]),
        (xm.average_precision_score, [[0.75, 0.25]] * 3),
    ],
)
def test_padding_does_not_pass_for_a_class_that_is_absent(backend, metric, pred):
    call = partial(backend.call, metric, np.array([1, 1, -100]), np.array(pred))
    backend.assert_refused(call, "ignore_index=-100")


def test_labels_can_list_it_as_a_class():
    truth, pred, listed = [0, -100, -100, 0], [0, -100, 0, 0], [-100, 0]
    assert xm.accuracy_score(truth, pred, labels=listed) == 0.75
    assert xm.recall_score(truth, pred, labels=listed, average=None).tolist() == [0.5, 1]
    assert xm.recall_score(truth, pred, pos_label=-100) == 0.5
    assert xm.log_loss(truth, [[0.5, 0.5]] * 4, labels=listed) == pytest.approx(np.log(2))
    assert xm.by_group("accuracy_score", [0, 1], [0, 0], groups=[-100, 3]).ids[0] == -100


@pytest.mark.parametrize("example", EXAMPLES.values(), ids=str)
def test_ignore_index_leaves_the_rows_out(backend, example):
    if example.is_text and backend.traced:
        backend.traced = False  # a report is text, which no trace can give
    options, (truth, pred) = example.options | example.static, example.inputs()
    call = partial(backend.call, example.function, **options, **example.per_row())
    found, expected = call(*padded(example), ignore_index=-100), call(truth, pred, where=REAL)
    assert_same(found, expected, backend.rtol)


def test_ignore_index_in_the_tools():
    truth, logits = padded(next(x for x in ALL_EXAMPLES if x.variant == "logits"))
    metrics, groups = ["accuracy_score", "log_loss"], np.arange(24) % 2

    def streamed(metrics, *rows, where=None, **options):
        return xm.Accumulator(metrics, **options).update(*rows, where=where).compute()

    def lazily(metrics, truth, logits, **options):
        da = pytest.importorskip("dask.array")
        return xm.evaluate(metrics, da.from_array(truth, 5), logits, **options).compute()

    def compared(metrics, truth, logits, **options):
        return xm.compare(metrics, truth, logits, logits[::-1], n_resamples=9, rng=0, **options)

    resampled = partial(xm.bootstrap, n_resamples=9, rng=0)
    grouped = partial(xm.by_group, groups=groups)
    for tool in (xm.evaluate, grouped, resampled, compared, streamed, lazily):
        call = partial(tool, metrics, truth, logits, from_logits=True)
        assert_same(call(ignore_index=-100), call(where=REAL))
    assert xm.evaluate(sk.accuracy_score, [0, 1, -100], [0, 0, 0], ignore_index=-100) == 0.5
    with pytest.raises(ValueError, match="share one ignore_index"):
        xm.evaluate([partial(xm.f1_score, ignore_index=-100), "accuracy_score"], [1], [1])


def test_ignore_index_in_the_other_functions():
    truth, score = padded(EXAMPLES["log_loss"])
    tested = partial(xm.delong_test, y_score_b=score[::-1])
    for function in (xm.losses.log_loss, xm.delong, tested, xm.fit_llr, xm.fit_temperature):
        assert_same(function(truth, score, ignore_index=-100), function(truth, score, where=REAL))
    images = xm.mean_over_items("accuracy_score")
    assert images([[1, 255], [0, 1]], [[1, 0], [1, 1]], ignore_index=255) == 0.75
    assert xm.accuracy_score(["a", "?", "b"], ["a", "a", "a"], ignore_index="?") == 0.5
    assert xm.reciprocal_rank([[-1, 1, 0]], [[3, 2, 1]], ignore_index=-1) == 1


@pytest.mark.parametrize("label", [1.5, True, [0], "void"])
def test_an_ignore_index_that_can_be_no_label_is_refused(label):
    with pytest.raises(TypeError, match="ignore_index"):
        xm.accuracy_score([0, 1], [0, 1], ignore_index=label)


def test_labels_name_the_columns_of_the_three_accuracies():
    truth, logits = [5, 7, 7, 7], [[1, 0], [0, 1], [0, 1], [1, 0]]
    for metric, value in ((xm.accuracy_score, 0.75), (xm.hamming_loss, 0.25)):
        assert metric(truth, logits, from_logits=True, labels=[5, 7]) == value
    with pytest.raises(ValueError, match="sorted"):
        xm.zero_one_loss(truth, logits, from_logits=True, labels=[7, 5])


# Multilabel cells

TRUTH, SCORE = multilabel_scores(np.random.default_rng(0), 48)
FLAGS, WEIGHT = (SCORE > 0.5).astype(int), np.arange(48) % 3 + 1.0
KEPT = np.random.default_rng(1).random(TRUTH.shape) < 0.8
KEPT[5] = False
PARTLY_ANNOTATED = np.where(KEPT, TRUTH, -1)


def by_column(metric, pred):
    columns = zip(TRUTH.T, pred.T, KEPT.T, strict=True)
    return np.array([metric(y[at], p[at], sample_weight=WEIGHT[at]) for y, p, at in columns])


def pooled(metric, pred):
    weight = np.broadcast_to(WEIGHT[:, None], KEPT.shape)
    return metric(TRUTH[KEPT], pred[KEPT], sample_weight=weight[KEPT])


def by_row(of_row, pred):
    rows = np.flatnonzero(KEPT.any(axis=1))
    found = [of_row(TRUTH[at, KEPT[at]], pred[at, KEPT[at]]) for at in rows]
    return np.average(found, weights=WEIGHT[rows])


def ranked(metric, if_alone):
    return lambda y, s: metric([y], [s]) if len(y) > 1 else if_alone(y[0])


OF_CELLS = {
    "accuracy": (xm.accuracy_score, FLAGS, by_row(np.array_equal, FLAGS)),
    "hamming": (xm.hamming_loss, FLAGS, pooled(sk.hamming_loss, FLAGS)),
    "f1": (partial(xm.f1_score, average=None), FLAGS, by_column(sk.f1_score, FLAGS)),
    "logits": (
        partial(xm.f1_score, average="micro", from_logits=True),
        SCORE - 0.5,
        pooled(sk.f1_score, FLAGS),
    ),
    "tables": (xm.multilabel_confusion_matrix, FLAGS, by_column(sk.confusion_matrix, FLAGS)),
    "auc": (partial(xm.roc_auc_score, average=None), SCORE, by_column(sk.roc_auc_score, SCORE)),
    "ap": (
        partial(xm.average_precision_score, average="micro"),
        SCORE,
        pooled(sk.average_precision_score, SCORE),
    ),
    "coverage": (xm.coverage_error, SCORE, by_row(ranked(sk.coverage_error, float), SCORE)),
    "ndcg": (xm.ndcg_score, SCORE, by_row(ranked(sk.ndcg_score, float), SCORE)),
    "misordered": (
        xm.label_ranking_loss,
        SCORE,
        by_row(ranked(sk.label_ranking_loss, lambda y: 0), SCORE),
    ),
}
each_of_cells = pytest.mark.parametrize(
    ("metric", "pred", "expected"), OF_CELLS.values(), ids=OF_CELLS
)


@each_of_cells
def test_a_masked_cell_does_not_exist(backend, metric, pred, expected):
    call = partial(backend.call, metric, sample_weight=WEIGHT)
    backend.assert_close(call(PARTLY_ANNOTATED, np.where(KEPT, pred, np.nan), where=KEPT), expected)
    backend.assert_close(call(PARTLY_ANNOTATED, pred, ignore_index=-1), expected)


@each_of_cells
def test_masked_cells_in_the_tools(metric, pred, expected):
    rows = {"y_true": PARTLY_ANNOTATED, "y_pred": pred, "sample_weight": WEIGHT}
    stream = empty = xm.Accumulator(metric)
    is_whole = KEPT.all(axis=1)
    for some, where in ((is_whole, None), (~is_whole, KEPT[~is_whole])):
        stream = stream.update(**{name: x[some] for name, x in rows.items()}, where=where)
    np.testing.assert_allclose(empty.load_state_dict(stream.state_dict()).compute(), expected)
    grouped = xm.by_group(metric, **rows, groups=np.zeros(48, int), ignore_index=-1)
    np.testing.assert_allclose(grouped.values[0], expected)
    interval = xm.bootstrap(metric, **rows, where=KEPT, n_resamples=5, rng=0)
    np.testing.assert_allclose(interval.estimate, expected)
    batch = metric(
        PARTLY_ANNOTATED[None], np.stack([pred] * 2), sample_weight=WEIGHT, ignore_index=-1, axis=1
    )
    np.testing.assert_allclose(batch, [expected] * 2)
    da = pytest.importorskip("dask.array")
    lazy = {name: da.from_array(x, 10) for name, x in (rows | {"where": KEPT}).items()}
    np.testing.assert_allclose(xm.evaluate(metric, **lazy).compute(), expected)


@pytest.mark.parametrize("metric", [xm.hamming_loss, xm.roc_auc_score, xm.coverage_error])
def test_minus_one_beside_zero_is_refused(backend, metric):
    call = partial(backend.call, metric, PARTLY_ANNOTATED, FLAGS)
    backend.assert_refused(call, "ignore_index=-1")
    backend.assert_close(backend.call(metric, 2 * TRUTH - 1, FLAGS), metric(TRUTH, FLAGS))


def test_minus_one_and_zero_are_refused_in_two_batches_too():
    stream = xm.Accumulator("hamming_loss").update([[1, 0]], [[1, 0]])
    with pytest.raises(ValueError, match="ignore_index=-1"):
        stream.update([[1, -1]], [[1, 0]]).compute()


def test_a_metric_with_no_cells_refuses_a_row_that_is_masked_in_part(backend):
    call = partial(backend.call, xm.mean_squared_error, SCORE, SCORE, where=KEPT)
    backend.assert_refused(call, "whole rows")


def test_each_row_s_table_leaves_out_its_masked_cells():
    found = xm.multilabel_confusion_matrix(
        [[1, -1, 0]], [[1, 1, 0]], samplewise=True, ignore_index=-1
    )
    assert found.tolist() == [[[1, 0], [0, 1]]]


@pytest.mark.parametrize(
    "metric",
    [xm.matthews_corrcoef, xm.accuracy_score, xm.cohen_kappa_score, xm.balanced_accuracy_score],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_individual_that_predicts_nan_has_no_score_of_labels(metric):
    truth, scores = [0, 1, 1, 0], np.array([[0.25, 1, 0, 0], [0, np.nan, 1, 0]])
    found = metric(truth, xm.predict_labels(scores, axis=1), axis=1)
    assert found[0] == metric(truth, [0, 1, 0, 0])
    assert_spoilt(found[1])
    assert xm.accuracy_score([1, 1], [[-1, -1]], axis=1) == 0
    assert xm.accuracy_score([0, 1], [[-1, 1]], axis=1) == 0.5


@pytest.mark.parametrize(
    "tool",
    [partial(xm.evaluate_pairs, "roc_auc_score"), partial(xm.evaluate_search, "r_precision")],
)
def test_ignore_index_leaves_embeddings_out(tool):
    labels, vectors = np.arange(24) % 4 - 1, np.random.default_rng(0).normal(size=(24, 3))
    found = tool(labels, vectors, ignore_index=-1, where=REAL)
    assert found == tool(labels, vectors, where=REAL & (labels != -1))
    with pytest.raises(ValueError, match="out of the gallery"):
        tool(labels, vectors, gallery=vectors, gallery_labels=labels, ignore_index=-1)


def test_padding_is_no_grade():
    with pytest.raises(ValueError, match="ignore_index=-100"):
        xm.reciprocal_rank([[-100, 1, 0]], [[3, 2, 1]])
