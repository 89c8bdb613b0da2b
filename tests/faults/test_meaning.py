"""What a call means follows from its shapes, types and options, and never from its values."""

import itertools
import warnings
from functools import partial

import numpy as np
import pytest

import xpmetrics as xm
from tests.examples import EXAMPLES, binary_scores
from tests.tools.streams.rows import assert_same
from xpmetrics._engine.metric import find

OF_ONE_SCORE = [
    example
    for example in EXAMPLES.values()
    if example.make is binary_scores and example.name != "hinge_loss"
]
TRUTH, SCORE = binary_scores(np.random.default_rng(0), 24)
OFFSET = np.arange(24) % 5 - 2.0
LOGITS = np.stack([OFFSET, OFFSET + SCORE], axis=1)
CHANCE = (SCORE + 2) / 4
CHANCES = np.stack([1 - CHANCE, CHANCE], axis=1)


@pytest.mark.parametrize("example", OF_ONE_SCORE, ids=str)
def test_two_columns_are_one_binary_problem(backend, example):
    options = example.options | example.static | example.per_row()
    call = partial(backend.call, example.function, TRUTH, **options)
    assert_same(call(LOGITS, from_logits=True), call(SCORE), backend.rtol)


@pytest.mark.parametrize("example", OF_ONE_SCORE, ids=str)
def test_two_columns_are_probabilities_or_logits(example):
    call = partial(example.function, **example.options | example.per_row())
    with pytest.raises(ValueError, match="from_logits=True"):
        call(TRUTH, LOGITS)
    if find(example.name).prediction == "llr":
        with pytest.raises(ValueError, match="from_logits=True"):
            call(TRUTH, CHANCES)
        return
    assert_same(call(TRUTH, CHANCES), call(TRUTH, CHANCE))
    if example.takes("pos_label"):
        names = np.array(["bonafide", "spoof"])[TRUTH]
        assert_same(call(names, CHANCES, pos_label="bonafide"), call(1 - TRUTH, 1 - CHANCE))
        assert_same(call(TRUTH, LOGITS, pos_label=0, from_logits=True), call(1 - TRUTH, -SCORE))


def test_two_columns_in_the_tools():
    metrics = ["average_precision_score", "roc_auc_score", "equal_error_rate", "accuracy_score"]

    def streamed(metrics, truth, pred, **options):
        stream = xm.Accumulator(metrics, **options)
        return stream.update(truth[:7], pred[:7]).update(truth[7:], pred[7:]).compute()

    def lazily(metrics, truth, pred, **options):
        da = pytest.importorskip("dask.array")
        return xm.evaluate(metrics, truth, da.from_array(pred, 5), **options).compute()

    tools = [
        *(xm.evaluate, streamed, partial(streamed, bins=8), lazily),
        partial(xm.by_group, groups=np.arange(24) // 12),
        partial(xm.bootstrap, n_resamples=9, rng=0),
    ]
    for tool in tools:
        call = partial(tool, metrics, TRUTH, from_logits=True)
        assert_same(call(LOGITS), call(SCORE))
    assert_same(xm.delong(TRUTH, LOGITS, from_logits=True), xm.delong(TRUTH, SCORE))
    tested = xm.delong_test(TRUTH, LOGITS, LOGITS[::-1], from_logits=True)
    assert_same(tested, xm.delong_test(TRUTH, SCORE, SCORE[::-1]))


@pytest.mark.parametrize("plot", ["roc", "precision_recall", "det", "score_distribution"])
def test_two_columns_in_a_plot(plot):
    figure = pytest.importorskip("matplotlib.figure")
    draw = getattr(xm.plot, plot)
    padded = np.append(TRUTH, -100), np.vstack([LOGITS, [0, 9]])
    a = draw(*padded, from_logits=True, ignore_index=-100, ax=figure.Figure().subplots())
    b = draw(TRUTH, SCORE, ax=figure.Figure().subplots())
    assert a.get_legend_handles_labels()[1] == b.get_legend_handles_labels()[1]
    np.testing.assert_array_equal(a.lines[0].get_xydata(), b.lines[0].get_xydata())


@pytest.mark.parametrize("metric", [xm.average_precision_score, xm.roc_auc_score])
def test_each_of_two_classes_can_be_asked_for(metric):
    expected = [metric(1 - TRUTH, 1 - CHANCE), metric(TRUTH, CHANCE)]
    np.testing.assert_allclose(metric(TRUTH, CHANCES, average=None), expected)


@pytest.mark.parametrize("metric", [xm.calibration_error, xm.calibration_curve])
def test_calibration_of_two_columns_follows_pos_label(metric):
    assert_same(metric(TRUTH, CHANCES, pos_label=1), metric(TRUTH, CHANCE))
    logits = metric(TRUTH, LOGITS, pos_label=0, from_logits=True)
    assert_same(logits, metric(1 - TRUTH, -SCORE, from_logits=True))


@pytest.mark.parametrize("negative", [0, -1, False])
def test_specificity_of_scores_is_refused_and_each_way_out_works(negative):
    truth = np.array([negative] * 4 + [type(negative)(1)] * 2)
    scores, specificity = (
        np.array([1, 2, 3, 7, 8, 9]) / 10,
        partial(xm.recall_score, pos_label=negative),
    )
    with pytest.raises(ValueError, match="predict_labels"):
        specificity(truth, scores - 0.5, from_logits=True)
    with pytest.raises(ValueError, match="predict_labels"):
        xm.Accumulator(specificity, label_threshold=0.5).update(truth, scores)
    with pytest.raises(ValueError, match="predict_labels") as refusal:
        xm.evaluate(specificity, truth, scores, label_threshold=0.5)
    calls = str(refusal.value).split("pass labels: ")[1].split(", or ")
    names = {"predict_labels": xm.predict_labels, "scores": scores, "t": 0.5}
    found = [specificity(truth, eval(x.split(" if ")[0], names)) for x in calls]
    assert found == [0.75, 0.25]
    call = partial(xm.evaluate, specificity, truth, scores, label_threshold=0.5)
    assert (call(pos_label=1), call(pos_label=negative)) == (0.75, 0.25)


def test_a_tool_s_pos_label_counts_where_a_partial_says_logits():
    metric = partial(xm.recall_score, pos_label=0, from_logits=True)
    assert xm.evaluate(metric, [0, 0, 0, 0, 1], [-1, -1, -1, 1, 1], pos_label=1) == 0.75


ONE_HOT = np.eye(3)[np.arange(100) % 3]


@pytest.mark.parametrize("metric", [xm.accuracy_score, partial(xm.f1_score, average="micro")])
def test_a_one_hot_truth_is_not_read_as_multilabel(backend, metric):
    call = partial(backend.call, metric, from_logits=True)
    backend.assert_refused(partial(call, ONE_HOT, ONE_HOT + 1), "argmax.*predict_labels")
    multilabel = ONE_HOT.copy()
    multilabel[77] = 1
    assert call(multilabel, multilabel - 0.5) == 1


def test_a_one_hot_truth_in_the_tools():
    with pytest.raises(ValueError, match="argmax"):
        xm.evaluate(["accuracy_score", "log_loss"], ONE_HOT[:3], ONE_HOT[:3], from_logits=True)
    stream = xm.Accumulator("accuracy_score", from_logits=True).update(ONE_HOT[:99], ONE_HOT[:99])
    assert stream.compute() == 1
    stream = stream.update(ONE_HOT[99:], ONE_HOT[99:])
    with pytest.raises(ValueError, match="argmax"):
        stream.compute()
    assert stream.update([[1, 1, 0]], [[1, 1, 0]]).compute() == 1
    assert xm.roc_auc_score(ONE_HOT, ONE_HOT, from_logits=True) == 1
    labels = xm.predict_labels(ONE_HOT - 0.5, from_logits=True, axis=-1)
    assert xm.accuracy_score(ONE_HOT, labels) == 1


def test_grades_between_whole_ones_need_min_grade(backend):
    grades, scores = np.array([[0.25, 0.75, 0]]), np.array([[3.0, 2, 1]])
    call = partial(backend.call, xm.reciprocal_rank, grades, scores)
    backend.assert_refused(call, "min_grade=")
    assert call(min_grade=0.5) == 0.5
    backend.assert_close(backend.call(xm.ndcg_at_k, grades, scores), xm.ndcg_score(grades, scores))
    with backend.warns("no query has a relevant item"):
        assert call(min_grade=1) == 0


def test_a_stream_warns_only_if_no_batch_had_a_relevant_item():
    stream = xm.Accumulator("reciprocal_rank").update([[0, 0]], [[2, 1]])
    with pytest.warns(xm.UndefinedMetricWarning, match="no query"):
        stream.compute()
    assert stream.update([[1, 0]], [[2, 1]]).compute() == 0.5


def test_an_item_with_no_defined_value_is_left_out():
    masks = np.array([[1, 1, 0], [0, 0, 0]])
    for name in ("f1_score", "average_precision_score", "matthews_corrcoef"):
        assert xm.mean_over_items(name)(masks, masks) == pytest.approx(1)
    assert xm.evaluate(xm.mean_over_items("jaccard_score"), masks, masks) == 1
    assert xm.mean_over_items("f1_score")(masks, masks, zero_division=0) == 0.5
    assert xm.mean_over_items(partial(xm.f1_score, zero_division=0))(masks, masks) == 0.5


# A part of the rows is read as the whole is

LABEL_SETS = [
    *([0, 1], [-1, 1], [1, 2], [2, 5], [-1, 0], [-100, 1], [False, True], ["a", "b"]),
    *([0, 1, 2], [1, 2, 3], [-1, 0, 1], [0, 1, 255], [-100, 0, 1], ["a", "b", "c"]),
]
# Each is a weighted mean over the rows, or made of the rows' counts. So rows of no weight add
# nothing to it, but still show their labels: with those, a part is read as the whole is.
OF_CLASSES = [
    *(xm.accuracy_score, xm.hamming_loss, xm.log_loss, xm.perplexity, xm.brier_score_loss),
    *(xm.hinge_loss, xm.calibration_error, xm.roc_auc_score, xm.average_precision_score),
    *(xm.equal_error_rate, xm.cllr, xm.matthews_corrcoef, xm.f1_score, xm.recall_score),
    partial(xm.f1_score, average="micro"),
    partial(xm.top_k_accuracy_score, k=1),
    partial(xm.error_rates, threshold=0.0),
]


def outcome(call):
    """Its result, or None if it is refused."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return call()
    except (ValueError, TypeError):
        return None


def in_one_call(metric, truth, pred, **options):
    return metric(truth, pred, from_logits=True, **options)


def at_a_threshold(metric, truth, pred, **options):
    if find(metric).prediction != "label":
        return in_one_call(metric, truth, pred - 0.5, **options)
    return xm.evaluate(metric, truth, pred, label_threshold=0.5, **options)


def in_a_stream(metric, truth, pred, sample_weight=None, **options):
    return xm.Accumulator(metric, **options).update(truth, pred, sample_weight).compute()


@pytest.mark.parametrize("evaluated", [in_one_call, at_a_threshold, in_a_stream])
@pytest.mark.parametrize("metric", OF_CLASSES, ids=lambda x: find(x).name)
def test_a_part_of_the_rows_is_read_as_the_whole_is_or_refused(metric, evaluated):
    """One eager call without logits is scikit-learn's, which finds its classes in the rows."""
    rng, compared = np.random.default_rng(0), 0
    for names, form in itertools.product(LABEL_SETS, ("one", "columns", "labels")):
        place = rng.permutation(np.arange(12) % len(names))
        truth = np.array(names)[place]
        pred = {
            "one": rng.random(12),
            "columns": rng.dirichlet(np.ones(len(names)), 12),
            "labels": rng.choice(names, 12),
        }[form]
        pred = pred - 0.5 if evaluated is in_one_call and form != "labels" else pred
        for options in ({}, {"pos_label": names[0]}, {"pos_label": names[-1]}, {"labels": names}):
            call = partial(evaluated, metric, **options)
            if outcome(partial(call, truth, pred)) is None:
                continue
            for part in (place == 0, place != 0, place == len(names) - 1, rng.random(12) < 0.3):
                found = outcome(partial(call, truth[part], pred[part]))
                expected = outcome(partial(call, truth, pred, sample_weight=part / 1))
                if found is not None and expected is not None:
                    message = f"{names}, {form}, {options}"
                    np.testing.assert_allclose(found, expected, atol=1e-12, err_msg=message)
                    compared += 1
    assert compared > 20


def test_labels_of_logits_in_another_order_than_the_columns_are_refused():
    with pytest.raises(ValueError, match="sorted"):
        xm.log_loss(["b", "a"], [[2, 0], [0, 2]], labels=["b", "a"], from_logits=True)


def test_one_logit_speaks_for_1_unless_an_option_says_otherwise():
    with pytest.raises(ValueError, match="labels="):
        xm.log_loss([1, 2], [0.5, 1], from_logits=True)
    named = xm.log_loss([1, 2], [0.5, 1], from_logits=True, labels=[1, 2])
    assert named == xm.log_loss([0, 1], [0.5, 1], from_logits=True)


@pytest.mark.parametrize("metric", [xm.d2_log_loss_score, xm.d2_brier_score])
def test_d2_of_a_softmax_refuses_a_multi_hot_truth(metric):
    truth = np.array([[1, 1, 0], [0, 1, 1], [1, 0, 0]])
    with pytest.raises(ValueError, match="axis=None"):
        metric(truth, 6.0 * truth - 3, from_logits=True)


def test_a_stream_of_two_named_columns():
    names, call = np.array(["a", "b"])[TRUTH], partial(xm.Accumulator, "average_precision_score")
    found = call(labels=["a", "b"]).update(names, CHANCES).compute()
    assert found == xm.average_precision_score(TRUTH, CHANCE)
    with pytest.raises(ValueError, match="'a' and 'b'"):
        call(labels=["a", "b"], pos_label="c").update(names, CHANCES)


@pytest.mark.parametrize(
    "term",
    [
        lambda xp, a, b: (xp.log(a - 5) - xp.mean(xp.log(a - 5))) ** 2,
        lambda xp, a, b: xp.where(a > 100, a - xp.mean(a), 0.0),
    ],
)
def test_a_term_that_reduces_only_large_values_is_refused(term):
    with pytest.raises(ValueError, match="each row by itself"):
        xm.extend.from_means("spread", term, greater_is_better=False)([6, 700], [1, 2])
