"""A user's own metric works wherever a built-in one does."""

import inspect
import pickle
from functools import partial

import numpy as np
import pytest

import cuda_stand_in
import xpmetrics as xm
from tests.examples import binary_labels, binary_scores, positive_values
from xpmetrics._backend import map_leaves
from xpmetrics.extend import from_counts, from_means, from_thresholds

SIZE = 48


def squared_error(xp, y_true, y_pred):
    return (y_true - y_pred) ** 2


def root(xp, mean):
    return xp.sqrt(mean)


def f1(xp, tp, fp, fn, tn):
    return 2 * tp / (2 * tp + fp + fn)


def detection_cost(xp, fpr, fnr):
    return fnr + 3 * fpr


def minus_youden(xp, fpr, fnr):
    return fpr + fnr - 1


RMSE = from_means("rmse", squared_error, root, greater_is_better=False)
F1 = from_counts("f1", f1, greater_is_better=True)
DCF = from_thresholds("dcf", detection_cost)
TWINS = {
    RMSE: (xm.root_mean_squared_error, positive_values),
    F1: (xm.f1_score, binary_labels),
    DCF: (partial(xm.min_dcf, p_target=0.25), binary_scores),
}
each_kind = pytest.mark.parametrize("own", TWINS, ids=lambda metric: metric.__name__)
GROUPS, WEIGHT, KEEP = np.arange(SIZE) % 3, np.arange(SIZE) % 4 / 2, np.arange(SIZE) % 7 > 0


def rows_for(own):
    return TWINS[own][1](np.random.default_rng(0), SIZE)


def in_a_batch(metric, truth, pred, **per_row):
    return metric(truth[None, :], pred[None, :], axis=1, **per_row)


def in_groups(metric, truth, pred, **per_row):
    return xm.by_group(metric, truth, pred, groups=GROUPS, num_groups=3, **per_row).values


def in_a_stream(metric, truth, pred, **per_row):
    bins = np.arange(-12, 12) / 4 if xm.metric_info(metric).prediction == "score" else None
    half = xm.Accumulator(metric, bins=bins).update(truth, pred, **per_row)
    return half.merge(half).compute()


def in_resamples(metric, truth, pred, **per_row):
    return xm.bootstrap(metric, truth, pred, n_resamples=9, stratify=False, rng=0, **per_row)


@each_kind
@pytest.mark.core
@pytest.mark.parametrize("use", [xm.evaluate, in_a_batch, in_groups, in_a_stream, in_resamples])
def test_it_equals_its_built_in_twin(backend, own, use):
    found, expected = (
        backend.call(partial(use, metric), *rows_for(own), sample_weight=WEIGHT, where=KEEP)
        for metric in (own, TWINS[own][0])
    )
    backend.assert_close(found, expected)


@each_kind
def test_pickled_streams_and_dask(own):
    array = pytest.importorskip("dask.array")
    truth, pred = rows_for(own)
    expected = pytest.approx(TWINS[own][0](truth, pred), rel=1e-12)
    first = pickle.loads(pickle.dumps(xm.Accumulator(own).update(truth[:9], pred[:9])))
    assert first.merge(xm.Accumulator(own).update(truth[9:], pred[9:])).compute() == expected
    assert own(*(array.from_array(x, 10) for x in (truth, pred))).compute() == expected


def test_dask_takes_a_lambda():
    array = pytest.importorskip("dask.array")
    bias = from_means("bias", lambda xp, y, p: p - y, greater_is_better=None)
    assert bias([0, 0, 0], array.from_array(np.array([1, 2, 6]), 2)).compute() == 3


@each_kind
@pytest.mark.only("cupy", "standin")
@pytest.mark.never("unfused")
def test_it_is_fused_like_its_twin(backend, own):
    arrays, meters = map_leaves(backend.array, rows_for(own)), []
    for metric in (own, own, TWINS[own][0]):
        with cuda_stand_in.metering() as meter:
            metric(*arrays)
        meters.append(meter)
    assert 0 < meters[1].generated <= meters[1].launches <= meters[2].launches + 2


def correlation(xp, y, p, yy, pp, yp):
    return (yp - y * p) / xp.sqrt((yy - y * y) * (pp - p * p))


def test_several_terms_and_columns(backend):
    terms = [
        lambda xp, y, p, a=a, b=b: y**a * p**b for a, b in ((1, 0), (0, 1), (2, 0), (0, 2), (1, 1))
    ]
    truth, pred = rows_for(RMSE)
    pearson = from_means("pearson", terms, correlation, greater_is_better=True)
    backend.assert_close(backend.call(pearson, truth, pred), np.corrcoef(truth, pred)[0, 1])

    def distance(xp, y, p):
        return xp.linalg.vector_norm(xp.clip(y - p, -1.0, 1.0), axis=-1) + xp.mean(
            xp.tanh(p), axis=-1
        )

    truth, pred = truth.reshape(-1, 3), pred.reshape(-1, 3)
    found = backend.call(from_means("distance", distance, greater_is_better=False), truth, pred)
    backend.assert_close(found, distance(np, truth, pred).mean())


OF_TWO_COLUMNS = [
    "xp.sum(p, axis=-1, dtype=p.dtype) + xp.mean(p, axis=1, keepdims=True)[:, 0]",
    "xp.zeros_like(p, dtype=p.dtype) + xp.ones_like(p) + xp.full_like(p, fill_value=2)",
    "xp.full((2,), fill_value=3.0, dtype=p.dtype, device=p.device) * p",
    "abs(-p) + (+p) + p // 2 + p % 2 + 2**p + 1 / (1 + p) + xp.pow(p, y)",
    "xp.astype(p > y, p.dtype) + xp.sign(p - y) * xp.square(p) + xp.expm1(p) + xp.round(p)",
    "xp.flip(p, axis=(1,)) + xp.sort(p, axis=-1) + xp.cumulative_sum(p, axis=-1) + p.mT.T",
    "xp.reshape(p, (-1, 2), copy=True) @ xp.eye(2, dtype=p.dtype, device=p.device)",
    "xp.vecdot(p, y) + xp.prod(p, axis=-1) + xp.std(p, axis=-1) + xp.max(p, axis=-1)",
    "xp.take_along_axis(y, xp.argmax(p, axis=-1, keepdims=True), axis=-1)[:, 0]",
    "xp.concat((p[..., :1], xp.expand_dims(y[..., 0], axis=-1)), axis=-1) * xp.pi",
    "xp.where(xp.logical_and(p > 3, xp.logical_not(y > 5)), xp.hypot(p, y), xp.atan2(p, y))",
    "xp.clip(p, min=y) + xp.clip(p, max=4.0) + xp.finfo(p.dtype).eps + xp.asarray(p, copy=True)",
]


@pytest.mark.compiles
@pytest.mark.parametrize("code", OF_TWO_COLUMNS)
def test_a_term_may_use_the_whole_array_api(backend, code):
    term = eval(f"lambda xp, y, p: {code}")
    truth, pred = (x.reshape(-1, 2) for x in rows_for(RMSE))
    if backend.library == "jax":
        term = eval(
            f"lambda xp, y, p: {code.replace(', device=p.device', '')}"
        )  # tracers have none
    found = backend.call(mean_metric(term), truth, pred)
    backend.assert_close(found, term(np, truth, pred).mean(0))


@pytest.mark.only("jit")
def test_the_gradient_leaves_masked_rows_out(backend):
    import jax

    error = from_means("log", lambda xp, y, p: xp.log(p - y), greater_is_better=False)
    loss = partial(error, np.zeros(3), where=np.array([True, True, False]))
    value, slope = jax.jit(jax.value_and_grad(loss))(np.array([1.0, 2.0, np.nan]))
    np.testing.assert_allclose([value, *slope], [np.log(2) / 2, 1 / 2, 1 / 4, 0], rtol=1e-6)


def test_labels_and_class_weights():
    assert F1(["a", "b", "b"], ["b", "b", "b"], pos_label="b", class_weight={"a": 4}) == 0.5
    assert DCF(["a", "b"], [2, 1], pos_label="a") == (0, 2)
    assert RMSE([0, 0, 0, 1], [0, 0, 0, 3], class_weight="balanced") == pytest.approx(2**0.5)


def test_bounds_hold_a_value_outside_zero_and_one():
    rng = np.random.default_rng(0)
    truth = rng.random(5000) < 0.5
    score = truth + rng.normal(size=5000)
    for cost in (minus_youden, lambda xp, fpr, fnr: 5 + xp.maximum(fpr, fnr)):
        metric = from_thresholds("cost", cost)
        low, high = xm.Accumulator(metric, bins=64).update(truth, score).bounds()
        assert high - 0.2 < low <= metric(truth, score).value <= high


def test_a_cost_is_undefined_for_one_class_whichever_rate_it_reads():
    with pytest.warns(xm.UndefinedMetricWarning, match="misses"):
        assert np.isnan(from_thresholds("misses", lambda xp, fpr, fnr: fnr)([1, 1], [1, 2])).all()


def test_a_name_never_replaces_the_built_in_metric():
    impostor = from_thresholds("roc_auc_score", minus_youden)
    assert xm.evaluate("roc_auc_score", [0, 1], [1, 2]) == xm.roc_auc_score([0, 1], [1, 2]) == 1
    assert xm.evaluate([impostor], [0, 1], [1, 2]) == {"roc_auc_score": (-1, 2)}
    assert xm.metric_info(impostor) == ("roc_auc_score", False, "score")
    with pytest.raises(ValueError, match="do not fit"):
        xm.Accumulator(impostor).merge(xm.Accumulator("roc_auc_score"))


@each_kind
def test_it_has_the_usual_signature_and_is_not_stratified(own):
    assert list(inspect.signature(own).parameters)[-4:] == [
        "sample_weight",
        "class_weight",
        "where",
        "axis",
    ]
    default, plain = (
        xm.bootstrap(own, *rows_for(own), n_resamples=9, rng=0, stratify=x) for x in (None, False)
    )
    assert default == plain


def scaled_error(xp, y_true, y_pred, scale):
    y_pred -= y_true
    return scale * xp.max(xp.abs(xp.stack([y_pred, 0 * y_true], axis=-1)), axis=-1)


def scaled_metric(scale):
    return mean_metric(partial(scaled_error, scale=np.asarray(scale)))


def test_a_term_may_work_in_place_and_sees_the_truth_of_each_slice():
    truth, pred = np.array([1.0, 2.0]), np.array([[2.0, 5.0], [1.0, 2.0]])
    found = xm.evaluate([scaled_metric(2), "mean_absolute_error"], truth, pred, axis=1)
    assert [x.tolist() for x in found.values()] == [[4, 0], [2, 0]]
    assert pred.tolist() == [[2, 5], [1, 2]]


def test_streams_of_a_partial_merge_after_pickling():
    sent = pickle.loads(pickle.dumps(xm.Accumulator(scaled_metric(2)).update([0], [1])))
    assert sent.merge(xm.Accumulator(scaled_metric(2)).update([0], [2])).compute() == 3
    with pytest.raises(ValueError, match="do not fit"):
        sent.merge(xm.Accumulator(scaled_metric(3)))


def test_a_single_column_stays_one():
    summed = mean_metric(lambda xp, y, p: xp.sum(p - y, axis=-1))
    assert summed([[0], [0]], [[1], [3]]) == RMSE([[0], [0]], [[2], [2]]) == 2


def mean_metric(terms, formula=None):
    return from_means("own", terms, formula, greater_is_better=True)


@pytest.mark.parametrize(
    ("call", "error", "match"),
    [
        (lambda: mean_metric([squared_error] * 2), ValueError, "several and a formula"),
        (lambda: mean_metric([], root), ValueError, "found 0"),
        (lambda: mean_metric(3), TypeError, "terms must be a function"),
        (lambda: from_counts(f1, f1, greater_is_better=True), TypeError, "name must be"),
        (lambda: from_counts("f1", f1, greater_is_better="yes"), TypeError, "greater_is_better"),
        (lambda: mean_metric(lambda xp, y, p: xp.mean(p))([1, 2], [1, 2]), ValueError, "per row"),
        (
            lambda: mean_metric(squared_error, lambda xp, x: xp.sum(x))([1, 2], [[1, 2]], axis=1),
            ValueError,
            "batch axes",
        ),
        (lambda: RMSE([1, 2], [1, np.nan]), ValueError, "y_pred must be finite.*position 1"),
        (lambda: RMSE([0, 1, 2], np.eye(3)), ValueError, "per row"),
        (lambda: RMSE(np.ones((3, 2)), np.eye(3)), ValueError, "same number of columns"),
        (lambda: mean_metric(squared_error, lambda xp, x: None)([1], [1]), TypeError, "return"),
        (
            lambda: from_thresholds("t", lambda xp, a, b: xp.min(a + b))([0, 1], [1, 2]),
            ValueError,
            "reduce",
        ),
        (lambda: F1([0, 1, 2], [0, 1, 2]), ValueError, "expected labels"),
    ],
)
def test_mistakes_are_named(call, error, match):
    with pytest.raises(error, match=match):
        call()


@pytest.mark.parametrize(
    "code",
    ["(p - xp.mean(p)) ** 2", "xp.cumulative_sum(p, axis=0)", "p / xp.max(y)", "xp.flip(p) * y"],
)
@pytest.mark.parametrize("shape", [(-1,), (-1, 1), (-1, 2)], ids=str)
def test_a_term_that_looks_at_other_rows_is_refused(backend, code, shape):
    metric = mean_metric(eval(f"lambda xp, y, p: {code}"))
    with pytest.raises(ValueError, match="each row by itself"):
        backend.call(metric, *(x.reshape(shape) for x in rows_for(RMSE)))


@pytest.mark.parametrize(
    ("code", "rate"), [("xp.abs(fpr - fnr)", "fpr"), ("fpr - fnr / 100", "fnr"), ("-fpr", "fpr")]
)
def test_a_cost_that_falls_as_a_rate_rises_is_refused(code, rate):
    with pytest.raises(ValueError, match=f"falls with {rate}.*roc_curve"):
        from_thresholds("gap", eval(f"lambda xp, fpr, fnr: {code}"))


def test_a_cost_may_be_flat_or_infinite():
    def miss_rate_within_limit(xp, fpr, fnr):
        return xp.where(fpr > 0.25, xp.inf, fnr)

    rows = [0, 1, 0, 1], [1, 2, 3, 4]
    assert from_thresholds("miss", miss_rate_within_limit)(*rows).value == 0.5
