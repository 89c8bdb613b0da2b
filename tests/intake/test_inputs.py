"""The rules for input that all metrics share: containers, types, places and errors."""

import inspect
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics as sk

import xpmetrics as xm
from tests.backends import assert_spoilt
from tests.examples import EXAMPLES
from tests.optional import polars, polars_frame, polars_series

TRUTH = np.array([0, 1, 1, 0, 1, 0, 0, 1])
SCORE = np.array([1.0, 4, 2, 2, 7, 5, 0, 3])
WEIGHT = np.array([1.0, 2, 1, 3, 1, 1, 2, 4])
KEEP = np.arange(8) != 5
NAMES = np.array(["no", "yes"])[TRUTH]
AUC = sk.roc_auc_score(TRUTH, SCORE)


def close(expected):
    return pytest.approx(expected, rel=1e-12)


def with_value(array, position, value):
    array = array.astype(type(value))
    array[position] = value
    return array


# The call of scikit-learn


@pytest.mark.parametrize("name", [name for name in [*EXAMPLES, "auc"] if hasattr(sk, name)])
def test_signatures_extend_those_of_sklearn(name):
    ours, theirs = (inspect.signature(getattr(lib, name)).parameters for lib in (xm, sk))
    left_out = {"y_pred", "y_prob"} if "y_proba" in theirs else set()
    left_out |= {"kwds"}  # which are for the distances that the silhouette does not offer
    for key, parameter in theirs.items():
        if key not in left_out and str(parameter.default) != "deprecated":
            assert key in ours
            if key != "y_proba":  # optional there only for the sake of its old spelling
                np.testing.assert_equal(ours[key].default, parameter.default, err_msg=key)
    positional = [key for key, p in theirs.items() if p.kind is p.POSITIONAL_OR_KEYWORD]
    assert [key for key, p in ours.items() if p.kind is p.POSITIONAL_OR_KEYWORD] == positional


CONTAINERS = {
    "list": np.ndarray.tolist,
    "tuple": lambda array: tuple(array.tolist()),
    "pandas": pd.Series,
    "nullable": lambda array: pd.Series(array).convert_dtypes(),
    "categorical": lambda array: pd.Series(array, dtype="category"),
    "index": pd.Index,
    "polars": polars_series,
    "objects": lambda array: array.astype(object),
    "strided": lambda array: np.repeat(array, 2)[::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "big-endian": lambda array: array.astype(array.dtype.newbyteorder(">")),
    "column": lambda array: array[:, None],
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("truth", [TRUTH, TRUTH == 1, NAMES], ids=["int", "bool", "str"])
def test_containers(container, truth):
    truth, score, weight, keep = map(CONTAINERS[container], (truth, SCORE, WEIGHT, KEEP))
    actual = xm.roc_auc_score(truth, score, sample_weight=weight, where=keep)
    assert type(actual) is np.float64
    assert actual == close(sk.roc_auc_score(TRUTH, SCORE, sample_weight=WEIGHT * KEEP))


@pytest.mark.parametrize("frame", [pd.DataFrame, polars_frame])
def test_dataframes_hold_a_column_per_class(frame):
    truth, score = EXAMPLES["coverage_error"].inputs()
    actual = xm.roc_auc_score(frame(truth), frame(score), average=None)
    assert actual == close(sk.roc_auc_score(truth, score, average=None))


def test_polars_categories_are_labels():
    assert xm.roc_auc_score(polars_series(NAMES, dtype=polars().Categorical), SCORE) == close(AUC)


# Arrays stay where they are


@pytest.mark.parametrize("container", ["list", "pandas", "reversed"])
def test_host_inputs_move_to_the_prediction(backend, container):
    truth, weight, keep = map(CONTAINERS[container], (TRUTH, WEIGHT, KEEP))
    metric = partial(xm.roc_auc_score, truth, sample_weight=weight, where=keep)
    expected = sk.roc_auc_score(TRUTH, SCORE, sample_weight=WEIGHT * KEEP)
    backend.assert_close(backend.call(metric, SCORE), expected)


def test_string_labels_go_with_any_prediction(backend):
    backend.assert_close(backend.call(xm.roc_auc_score, NAMES, SCORE, pos_label="no"), 1 - AUC)


@pytest.mark.only("jax")
@pytest.mark.never("jit")
@pytest.mark.core
def test_the_result_is_on_the_device_of_the_prediction(backend):
    import jax

    first, *_, last = jax.devices("cpu")
    assert first != last
    result = xm.roc_auc_score(TRUTH, jax.device_put(SCORE, last))
    assert result.devices() == {last}
    backend.assert_close(np.asarray(result), AUC)


@pytest.mark.never("numpy", "jit")
def test_two_array_libraries_do_not_mix(backend):
    class Foreign:
        def __array_namespace__(self, api_version=None):
            return stats

    with pytest.raises(TypeError, match="mix"):
        xm.roc_auc_score(Foreign(), backend.array(SCORE))


# The four keywords


@pytest.mark.parametrize(
    ("class_weight", "factors"),
    [({0: 3, 1: 0.5}, [3, 0.5]), ({1: 4}, [1, 4]), (np.array([2.0, 5.0]), [2, 5])],
    ids=["mapping", "part", "array"],
)
def test_forms_of_class_weight(backend, class_weight, factors):
    actual = backend.call(xm.average_precision_score, TRUTH, SCORE, class_weight=class_weight)
    weight = np.array(factors)[TRUTH]
    backend.assert_close(actual, sk.average_precision_score(TRUTH, SCORE, sample_weight=weight))


def test_class_weight_by_string_label():
    actual = xm.average_precision_score(NAMES, SCORE, pos_label="yes", class_weight={"no": 3})
    assert actual == close(sk.average_precision_score(TRUTH, SCORE, sample_weight=3 - 2 * TRUTH))


def test_balanced_weights_are_per_slice(backend):
    truth = np.stack([TRUTH, np.arange(8) == 4])
    scores = np.stack([SCORE, -SCORE])
    metric = partial(xm.average_precision_score, class_weight="balanced", axis=1)
    expected = [
        sk.average_precision_score(y, score, sample_weight=1 / np.bincount(y)[y])
        for y, score in zip(truth, scores, strict=True)
    ]
    backend.assert_close(backend.call(metric, truth, scores), expected)


@pytest.mark.parametrize("bad", ["even", [1], [1, -1], [1, np.nan], {0: np.inf}, [0, 0], [], 2])
def test_bad_class_weight(bad):
    with pytest.raises(ValueError, match="class_weight"):
        xm.average_precision_score(TRUTH, SCORE, class_weight=bad)


@pytest.mark.never("jit")
def test_a_zero_weight_keeps_its_class_and_a_mask_does_not(backend):
    truth, live = np.array([0, 1, 2]), np.array([True, True, False])
    count = partial(backend.call, xm.confusion_matrix, truth, truth)
    backend.assert_close(count(sample_weight=live / 1.0), np.diag([1, 1, 0]))
    backend.assert_close(count(where=live), np.eye(2))


@pytest.mark.parametrize("masked", ["y_true", "y_score", "sample_weight"])
def test_masked_arrays_act_as_where(masked):
    arrays = {"y_true": TRUTH, "y_score": SCORE, "sample_weight": WEIGHT}
    arrays[masked] = np.ma.array(with_value(arrays[masked], 5, np.nan), mask=~KEEP)
    keep = np.arange(8) != 0
    expected = sk.roc_auc_score(TRUTH, SCORE, sample_weight=WEIGHT * KEEP * keep)
    assert xm.roc_auc_score(**arrays, where=keep) == close(expected)


@pytest.mark.parametrize(
    "name", [n for n, e in EXAMPLES.items() if "squared" in n or n == "log_loss"]
)
@pytest.mark.only("jit")
def test_a_mask_leaves_gradients_finite(backend, name):
    import jax

    truth, pred = EXAMPLES[name].inputs(size=8)

    def loss(pred, keep):
        return EXAMPLES[name].function(truth, pred, where=keep)

    gradient = backend.call(jax.grad(loss), with_value(pred, 5, np.nan), KEEP)
    assert np.isfinite(gradient).all()
    assert gradient[5] == 0
    assert gradient.any()


def test_a_wholly_masked_slice_is_nan(backend):
    keep = np.array([[True], [False]]).repeat(8, axis=1)
    with backend.warns("masked"):
        actual = backend.call(xm.roc_auc_score, TRUTH, np.stack([SCORE] * 2), where=keep, axis=1)
    backend.assert_close(actual, [AUC, np.nan])


def test_a_slice_may_lack_a_class(backend):
    truth = np.stack([TRUTH, 0 * TRUTH])
    with backend.warns():
        actual = backend.call(xm.roc_auc_score, truth, np.stack([SCORE] * 2), axis=1)
    backend.assert_close(actual, [AUC, np.nan])


def test_the_last_axis_makes_a_statistic_for_scipy():
    truth, score = EXAMPLES["roc_auc_score"].inputs(size=80)
    resample = partial(stats.bootstrap, (truth, score), paired=True, n_resamples=20, rng=0)
    ours = resample(xm.roc_auc_score, vectorized=True, method="percentile")
    theirs = resample(sk.roc_auc_score, vectorized=False, method="percentile")
    assert ours.bootstrap_distribution == close(theirs.bootstrap_distribution)


# Traces


@pytest.mark.only("jit")
@pytest.mark.parametrize("name", ["confusion_matrix", "matthews_corrcoef", "fbeta_score"])
def test_a_trace_names_the_static_keyword_that_it_lacks(backend, name):
    example = EXAMPLES[name]
    with pytest.raises(ValueError, match="num_classes"):
        backend.call(example.function, *example.inputs(), **example.options)


# Types


@pytest.mark.parametrize(
    "dtype", ["float16", "float32", "int8", "uint8", "int16", "uint16", "int32", "bool"]
)
def test_types_of_score(backend, dtype):
    score = (SCORE > 2 if dtype == "bool" else SCORE - 3 * (dtype[0] != "u")).astype(dtype)
    if backend.library == "strict" and dtype == "float16":
        score = score.astype(np.float32)  # the standard has no half precision

    def several(truth, score):
        return xm.roc_auc_score(truth, score), xm.equal_error_rate(truth, score)

    wide = score.astype(float)
    expected = sk.roc_auc_score(TRUTH, wide), xm.equal_error_rate(TRUTH, wide)
    backend.assert_close(backend.call(several, TRUTH, score), expected)


@pytest.mark.never("numpy", "strict", "cupy")
def test_bfloat16_scores(backend):
    def in_bfloat16(truth, score):
        narrow = score.bfloat16() if backend.library == "torch" else score.astype("bfloat16")
        return xm.roc_auc_score(truth, narrow)

    backend.assert_close(backend.call(in_bfloat16, TRUTH, SCORE), AUC)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "float32"])
def test_types_of_label_and_weight(backend, dtype):
    weight = (KEEP if dtype == "bool" else 30 * WEIGHT).astype(dtype)
    actual = backend.call(xm.roc_auc_score, TRUTH.astype(dtype), SCORE, sample_weight=weight)
    backend.assert_close(actual, sk.roc_auc_score(TRUTH, SCORE, sample_weight=weight / 1.0))


def test_one_is_positive_beside_zero_or_minus_one(backend):
    auc = backend.bind(xm.roc_auc_score)
    for truth in (TRUTH, 2 * TRUTH - 1):
        backend.assert_close(auc(truth, SCORE), AUC)
    for third in (-1, 2):
        backend.assert_refused(partial(auc, with_value(TRUTH, 3, third), SCORE), "y_true")


@pytest.mark.only("jax")
def test_host_labels_are_not_narrowed(backend):
    """Without x64, JAX itself would turn both of these into 0."""
    metric = partial(xm.roc_auc_score, TRUTH * 2**32, pos_label=2**32)
    backend.assert_close(backend.call(metric, SCORE), AUC)


@pytest.mark.never("jit")
def test_many_small_weights_add_up(backend):
    size = 200_000
    truth, weight = np.arange(size) % 2, np.full(size, 0.1, np.float32)
    counts = backend.call(xm.confusion_matrix_at_thresholds, truth, truth, sample_weight=weight)
    backend.assert_close(counts.tps[-1], size / 2 * float(weight[0]))


# Bad input

BAD_VALUES = {
    "continuous label": (
        xm.roc_auc_score,
        with_value(TRUTH, 2, 0.5),
        SCORE,
        {},
        r"y_true.*0\.5.* 2",
    ),
    "NaN label": (xm.roc_auc_score, with_value(TRUTH, 6, np.nan), SCORE, {}, r"y_true.*nan.* 6"),
    "first of two": (xm.roc_auc_score, TRUTH, with_value(SCORE, [3, 6], np.nan), {}, "position 3"),
    "label past the columns": (
        xm.roc_auc_score,
        with_value(TRUTH, 4, 3),
        np.eye(3)[TRUTH],
        {"multi_class": "ovr", "labels": [0, 1, 2]},
        r"y_true.*found 3.* 4",
    ),
    "label past num_classes": (
        xm.confusion_matrix,
        TRUTH,
        with_value(TRUTH, 1, 2),
        {"num_classes": 2},
        r"y_pred.*found 2.* 1",
    ),
    "negative label": (
        xm.confusion_matrix,
        with_value(TRUTH, 7, -1),
        TRUTH,
        {"num_classes": 2},
        r"y_true.*found -1.* 7",
    ),
    "probability": (xm.log_loss, TRUTH, SCORE / 4, {}, r"y_proba.*1\.75.* 4"),
    "infinite value": (xm.r2_score, SCORE, with_value(SCORE, 0, np.inf), {}, r"y_pred.*inf.* 0"),
}


@pytest.mark.parametrize("case", BAD_VALUES)
def test_errors_name_the_argument_the_value_and_the_place(backend, case):
    metric, truth, pred, options, message = BAD_VALUES[case]
    backend.assert_refused(partial(backend.call, metric, truth, pred, **options), message)


@pytest.mark.parametrize("metric", [xm.roc_auc_score, xm.mean_squared_error, xm.accuracy_score])
def test_the_position_counts_from_the_start_of_long_input(metric):
    truth = np.arange(400_000) % 2
    with pytest.raises(ValueError, match="position 270001"):
        metric(truth, with_value(truth, [270_001, 399_999], np.nan))


def test_a_bad_label_is_no_fault_of_one_model(backend):
    arrays = with_value(TRUTH, 2, 0.5), np.stack([SCORE] * 2)
    backend.assert_refused(partial(backend.call, xm.roc_auc_score, *arrays, axis=1), "y_true")


@pytest.mark.only("jit")
def test_under_vmap_a_bad_value_spoils_only_its_slice(backend):
    import jax

    scores = np.stack([SCORE, with_value(SCORE, 1, np.nan)])
    actual = backend.call(jax.vmap(partial(xm.roc_auc_score, TRUTH)), scores)
    backend.assert_close(actual[0], AUC)
    assert_spoilt(actual[1])


@pytest.mark.parametrize(
    ("score", "keywords", "error", "named"),
    [
        (SCORE, {"sample_weight": WEIGHT[1:]}, ValueError, "sample_weight"),
        (SCORE, {"sample_weight": np.ones((8, 2))}, ValueError, "sample_weight"),
        (SCORE, {"where": KEEP[1:]}, ValueError, "where"),
        # A trace cannot tell these from a mask of 0 and 1, and gives NaN as for any bad value.
        pytest.param(SCORE, {"where": WEIGHT}, TypeError, "where", marks=pytest.mark.never("jit")),
        (SCORE, {"axis": 1}, ValueError, "axis"),
        (SCORE, {"axis": 0.5}, (TypeError, ValueError), "axis"),
        (np.ones((8, 2, 2)), {}, ValueError, "y_score"),
        (np.ones((4, 2)), {"axis": None}, ValueError, "axis=None"),
        (np.ones((3, 8)), {"axis": 1, "where": np.ones((2, 8), bool)}, ValueError, "where"),
        (np.array(1.0), {}, ValueError, "y_score"),
        (SCORE.astype(np.complex64), {}, TypeError, "y_score"),
    ],
)
def test_bad_shapes_and_types_always_raise(backend, score, keywords, error, named):
    with pytest.raises(error, match=named):
        backend.call(xm.roc_auc_score, TRUTH, score, **keywords)


@pytest.mark.parametrize(
    "score",
    [None, "scores", NAMES, [[1], [2, 3]], [*SCORE[1:], None], set(SCORE), iter(SCORE)],
    ids=["none", "text", "strings", "ragged", "missing", "set", "iterator"],
)
def test_things_that_are_not_scores(score):
    with pytest.raises((TypeError, ValueError), match="y_score"):
        xm.roc_auc_score(TRUTH, score)


@pytest.mark.parametrize(
    "column", [list, pd.Series, partial(pd.Series, dtype="string"), polars_series], ids=range(4)
)
def test_a_missing_string_label_is_no_class(column):
    with pytest.raises(ValueError, match=r"y_true.*position 7"):
        xm.roc_auc_score(column([*NAMES[:7].tolist(), None]), SCORE)


@pytest.mark.parametrize("shuffled", ["y_score", "sample_weight", "where"])
def test_pandas_rows_in_another_order_are_refused(shuffled):
    arrays = {"y_true": TRUTH, "y_score": SCORE, "sample_weight": WEIGHT, "where": KEEP}
    columns = {name: pd.Series(array) for name, array in arrays.items()}
    columns[shuffled] = columns[shuffled][::-1]
    with pytest.raises(ValueError, match=f"{shuffled}.*align"):
        xm.roc_auc_score(**columns)


def test_unrelated_pandas_indexes_pair_by_position():
    score = pd.Series(SCORE, index=np.arange(100, 108))
    assert xm.roc_auc_score(pd.Series(TRUTH), score) == close(AUC)


def test_a_warning_points_at_the_caller():
    with pytest.warns(xm.UndefinedMetricWarning) as caught:
        xm.roc_auc_score([1, 1], [0.2, 0.4])
    assert [warning.filename for warning in caught] == [__file__]
