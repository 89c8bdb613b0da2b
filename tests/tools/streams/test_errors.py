"""What an accumulator refuses, and when it says so."""

from functools import partial

import numpy as np
import pytest

import xpmetrics as xm

LABELS, SCORES = [0, 1, 0, 1], [0.125, 0.25, 0.5, 0.75]
kinds_of_state = pytest.mark.parametrize(
    ("name", "bins"), [("log_loss", None), ("roc_auc_score", None), ("roc_auc_score", 64)]
)


@kinds_of_state
def test_computing_with_no_data_is_an_error(name, bins):
    new = xm.Accumulator(name, bins=bins)
    for accumulator in (
        new,
        new.merge(new),
        new.update([], []),
        new.update(LABELS, SCORES, where=[False] * 4),
        xm.Accumulator(name, bins=bins, like=np.zeros(4)),
    ):
        with pytest.raises(ValueError, match=r"no data|empty|no row"):
            accumulator.compute()


@kinds_of_state
def test_only_zero_weights_are_an_error(name, bins):
    accumulator = xm.Accumulator(name, bins=bins).update(LABELS, SCORES, [0] * 4)
    with pytest.raises(ValueError, match="weight"):
        accumulator.compute()


@kinds_of_state
@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (([0, 1], [0.5, np.nan]), "(?i)nan"),
        (([0, 1], [0.5]), "length"),
        (([0, 1], [0.5, 0.5], [1, -1]), "sample_weight"),
        (([0, 0.5], [0.5, 0.5]), "y_true"),
        (([0, 1], [[0.5, 0.25, 0.25]] * 2), "do not fit"),
    ],
    ids=["nan", "lengths", "weight", "continuous", "columns"],
)
def test_a_failed_update_leaves_the_old_state_usable(name, bins, batch, message):
    accumulator = xm.Accumulator(name, bins=bins).update(LABELS, SCORES)
    with pytest.raises(ValueError, match=message):
        accumulator.update(*batch)
    result = accumulator.update(LABELS, SCORES).compute()
    assert result == pytest.approx(xm.evaluate(name, LABELS, SCORES), rel=1e-12)


@pytest.mark.parametrize(
    ("mine", "theirs"),
    [
        ({"metrics": "roc_auc_score"}, {"metrics": "average_precision_score"}),
        ({"metrics": ["cllr"]}, {"metrics": ["cllr", "log_loss"]}),
        ({"metrics": "roc_auc_score"}, {"metrics": "roc_auc_score", "bins": 64}),
        ({"metrics": "roc_auc_score", "bins": 32}, {"metrics": "roc_auc_score", "bins": 64}),
        (
            {"metrics": "roc_auc_score", "bins": [0, 1]},
            {"metrics": "roc_auc_score", "bins": [0, 2]},
        ),
        ({"metrics": "min_dcf", "p_target": 0.1}, {"metrics": partial(xm.min_dcf, p_target=0.2)}),
        ({"metrics": "log_loss"}, {"metrics": "log_loss", "class_weight": [1, 2]}),
    ],
    ids=["metric", "list", "exact", "count", "edges", "option", "class_weight"],
)
def test_different_accumulators_do_not_merge(mine, theirs):
    a, b = (xm.Accumulator(**keywords).update(LABELS, SCORES) for keywords in (mine, theirs))
    with pytest.raises(ValueError, match="do not fit"):
        a.merge(b)


@pytest.mark.parametrize("name", ["mean_squared_error", "median_absolute_error"])
@pytest.mark.parametrize("shape", [(3, 4), (1, 4), (2, 4, 2)], ids=str)
def test_states_of_different_shapes_do_not_merge(name, shape):
    start = xm.Accumulator(name, axis=1)
    a, b = (start.update(np.zeros(each), np.ones(each)) for each in ((2, 4), shape))
    with pytest.raises(ValueError, match="do not fit"):
        a.merge(b)


def test_only_accumulators_merge():
    with pytest.raises(TypeError, match="Accumulator"):
        xm.Accumulator("cllr").merge(0.5)


@pytest.mark.parametrize(
    "metric",
    [
        "median_absolute_error",
        "roc_curve",
        "mean_squared_error",
        ["roc_auc_score", "roc_curve"],
    ],
    ids=str,
)
def test_a_metric_with_no_bounds_refuses_bins(metric):
    with pytest.raises(ValueError, match="bins"):
        xm.Accumulator(metric, bins=64)


@pytest.mark.parametrize("bins", [0, -4, 2.5, True, "auto", [], [1, 1], [2, 1], [0, np.nan], [[0]]])
def test_bad_bins_are_refused(bins):
    with pytest.raises((ValueError, TypeError), match="bins"):
        xm.Accumulator("roc_auc_score", bins=bins)


def test_bounds_need_bins():
    with pytest.raises(ValueError, match="bins"):
        xm.Accumulator("roc_auc_score").update(LABELS, SCORES).bounds()


def test_balanced_class_weights_are_refused():
    with pytest.raises(ValueError, match="balanced"):
        xm.Accumulator("log_loss", class_weight="balanced").update(LABELS, SCORES)


def test_counts_need_their_classes_named():
    with pytest.raises(ValueError, match=r"num_classes.*labels|labels.*num_classes"):
        xm.Accumulator("confusion_matrix").update([0, 1, 2], [0, 1, 1])


def test_a_label_outside_num_classes_is_refused():
    with pytest.raises(ValueError, match=r"y_true.*3"):
        xm.Accumulator("confusion_matrix", num_classes=3).update([0, 3], [0, 1])


def test_string_labels_need_a_positive_label():
    with pytest.raises(ValueError, match="pos_label"):
        xm.Accumulator("roc_auc_score").update(["a", "b"], [0.25, 0.5])


@pytest.mark.parametrize(
    ("options", "first", "second"),
    [({}, [0, 1], [-1, 1]), ({"pos_label": 5}, [5, 6], [5, 7]), ({"pos_label": "a"}, "ab", "ac")],
    ids=["signs", "integers", "strings"],
)
@pytest.mark.parametrize("name", ["roc_auc_score", "average_precision_score"])
def test_a_third_class_in_a_later_batch_is_refused_as_in_one_call(name, options, first, second):
    with pytest.raises(ValueError, match="y_true"):
        xm.evaluate(name, [*first, *second], SCORES, **options)
    accumulator = xm.Accumulator(name, **options).update([*first], SCORES[:2])
    with pytest.raises(ValueError, match="y_true"):
        accumulator.update([*second], SCORES[2:]).compute()


def test_arrays_of_rows_inside_a_partial_are_refused():
    with pytest.raises((TypeError, ValueError), match="sample_weight"):
        xm.Accumulator(partial(xm.log_loss, sample_weight=np.ones(4)))


def test_a_function_of_the_user_is_refused():
    with pytest.raises(TypeError, match="not a metric of xpmetrics"):
        xm.Accumulator(lambda y_true, y_pred: 0.0)


@pytest.mark.parametrize("bins", [None, 64])
def test_one_class_in_all_is_undefined(bins):
    accumulator = xm.Accumulator("roc_auc_score", bins=bins).update([1], [0.5]).update([1], [2.0])
    with pytest.warns(xm.UndefinedMetricWarning):
        assert np.isnan(accumulator.compute())


@kinds_of_state
def test_a_broken_model_spoils_only_its_own_result(name, bins):
    broken = [SCORES, [0.5, np.nan, 0.5, 0.5]]
    accumulator = xm.Accumulator(name, bins=bins, axis=1).update(LABELS, broken)
    with pytest.warns(Warning, match="NaN"):
        result = accumulator.update(LABELS, [SCORES] * 2).compute()
    np.testing.assert_allclose(result, [xm.evaluate(name, LABELS, SCORES), np.nan], rtol=1e-12)
