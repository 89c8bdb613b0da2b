"""The default method of `bootstrap` and `compare`: its known values, and what always holds."""

from functools import partial
from unittest import mock

import numpy as np
import pytest
from scipy import optimize, stats

import xpmetrics as xm
from tests.backends import leaves
from tests.examples import ALL_EXAMPLES, EXAMPLES, binary_scores
from xpmetrics._engine.metric import find
from xpmetrics._statistics import units
from xpmetrics._tools.intervals import rule

WITH_INTERVALS = [x for x in ALL_EXAMPLES if not (x.is_text or x.is_curve or x.name == "max_error")]
WITH_INTERVALS.remove(EXAMPLES["calibration_curve"])  # which is NaN in a bin without rows
RNG = np.random.default_rng(0)
TRUTH = (RNG.random(3000) < 0.3).astype(np.int8)
SCORE, RIVAL = 1.5 * TRUTH + RNG.normal(size=(2, 3000))
bootstrap, compare = partial(xm.bootstrap, rng=0), partial(xm.compare, rng=0)


def flat(result):
    return np.concat([np.ravel(x) for x in leaves(result)])


def width(found):
    return flat(found.high) - flat(found.low)


# Known values


@pytest.mark.parametrize(("hits", "rows"), [(10, 10), (19, 20), (99, 100), (50, 100), (998, 1000)])
def test_a_proportion_has_about_the_mid_p_interval(hits, rows):
    def mid_tail(rate):
        return stats.binom.sf(hits, rows, rate) + stats.binom.pmf(hits, rows, rate) / 2

    low = optimize.brentq(lambda rate: mid_tail(rate) - 0.025, 0, 1)
    high = 1 if hits == rows else optimize.brentq(lambda rate: mid_tail(rate) - 0.975, 0, 1)
    truth, pred = np.ones(rows, int), np.arange(rows) < hits
    for name in ("recall_score", "accuracy_score"):
        found = bootstrap(name, truth, pred, n_resamples=10_000)
        assert found[1:3] == pytest.approx((low, high), abs=0.1 * (high - low))


def _squared_error(xp, truth, pred):
    return (truth - pred) ** 2


def _is_right(xp, y_true, y_pred):
    return xp.astype(y_true == y_pred, y_pred.dtype)


def _recall(xp, tp, fp, fn, tn):
    return tp / (tp + fn)


@pytest.mark.parametrize(
    "metric",
    [
        "roc_auc_score",
        "recall_score",
        partial(xm.recall_score, average=None, labels=[1]),
        partial(xm.tpr_at_fpr, max_fpr=0.1),
        xm.extend.from_counts("own recall", _recall, greater_is_better=True),
    ],
)
def test_a_perfect_system_on_ten_positives(metric):
    truth = (np.arange(1010) < 10).astype(int)
    found = bootstrap(metric, truth, truth)
    assert found.estimate == found.high == 1
    assert 0.68 < found.low < 0.77


@pytest.mark.parametrize("hits", [0, 1, 9, 10])
def test_flags_that_declare_no_range_stay_between_0_and_1(hits):
    truth, pred = np.ones(10), 1.0 * (np.arange(10) < hits)
    own = bootstrap(
        xm.extend.from_means("own accuracy", _is_right, greater_is_better=True), truth, pred
    )
    assert own == pytest.approx(bootstrap("mean_value", None, pred))
    assert 0 <= own.low <= hits / 10 <= own.high <= 1
    assert own.high - own.low > 0.25


@pytest.mark.parametrize("mean", np.linspace(0.6, 0.95, 8))
def test_a_loss_that_declares_no_range_does_not_stop_at_1(mean):
    errors = np.random.default_rng(0).uniform(0.3, 1.7, 40)
    errors *= np.sqrt(mean / np.mean(errors**2))
    own = xm.extend.from_means("own", _squared_error, greater_is_better=False)
    expected = bootstrap("mse", np.zeros(40), errors)
    assert bootstrap(own, np.zeros(40), errors) == pytest.approx(expected)


@pytest.mark.parametrize("differing", [4, 5, 8])
def test_two_accuracies_are_compared_about_as_by_mcnemar(differing):
    truth = np.arange(100) % 2
    worse = np.where(np.arange(100) < differing, 1 - truth, truth)
    found = compare("accuracy_score", truth, truth, worse, n_resamples=20_000)
    assert 0.9 < found.pvalue / 2.0 ** (1 - differing) < 2


def test_a_clear_difference_has_a_p_value_below_what_can_be_counted():
    found = compare("roc_auc_score", TRUTH, SCORE + 0.3 * TRUTH, RIVAL)
    assert xm.delong_test(TRUTH, SCORE + 0.3 * TRUTH, RIVAL).pvalue / 3 < found.pvalue < 1e-3


@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
def test_the_calibration_error_of_a_calibrated_model_may_be_0(strategy):
    rng = np.random.default_rng(0)
    probability = rng.random(500)
    metric, truth = partial(xm.calibration_error, strategy=strategy), rng.random(500) < probability
    found = bootstrap(metric, truth, probability)
    assert 0 == found.low < found.estimate < found.high
    assert bootstrap(metric, truth, probability**3).low > 0.15


def test_rows_beyond_the_highest_negative_are_unknown():
    """1,000 negatives cannot say where the threshold for one in 1,000 lies."""
    truth = np.arange(2000) % 2
    found = bootstrap("tpr_at_fpr", truth, RNG.normal(size=2000) + 4 * truth, max_fpr=1e-3)
    assert found.low < 0.01 < 0.6 < found.estimate


def test_too_little_to_go_on_gives_a_wide_interval():
    assert bootstrap("accuracy_score", [1], [1])[1:3] == (0, 1)
    assert bootstrap("roc_auc_score", [0, 0, 0, 1], [1, 2, 3, 4])[1:3] == (0, 1)
    assert bootstrap("median_absolute_error", [0, 0, 0], [1, 2, 3])[1:3] == (0, np.inf)
    assert bootstrap("mean_squared_error", np.zeros(9), np.full(9, 2.0)).high == np.inf
    assert bootstrap("spearman_corrcoef", np.arange(9), np.arange(9) ** 2).low < 0.5
    one_speaker_has_the_positives = np.where(TRUTH, 9, np.arange(3000) % 9)
    for name in ("roc_auc_score", "equal_error_rate"):
        assert bootstrap(name, TRUTH, SCORE, clusters=one_speaker_has_the_positives)[1:3] == (0, 1)


def test_a_perfect_system_on_ten_speakers_may_fail_on_the_next():
    found = bootstrap("accuracy_score", TRUTH, TRUTH, clusters=np.arange(3000) % 10)
    assert 0.68 < found.low < 0.77


@pytest.mark.parametrize(
    "metric", ["balanced_accuracy_score", partial(xm.recall_score, average="macro")]
)
def test_one_row_of_each_class_has_the_spread_of_a_proportion(metric):
    truth = np.arange(100)
    found = bootstrap(metric, truth, np.where(truth < 80, truth, 0))
    assert found[:3] == pytest.approx((0.8, 0.715, 0.88), abs=0.02)


@pytest.mark.parametrize("name", ["roc_auc_score", "average_precision_score"])
@pytest.mark.parametrize("count", [20, 100])
def test_clusters_with_many_errors_need_no_unseen_cluster(name, count):
    keywords = {"clusters": np.arange(3000) % count}
    found, drawn = (
        bootstrap(name, TRUTH, SCORE, method=x, **keywords) for x in ("auto", "percentile")
    )
    assert width(found) < (1.4 if count == 20 else 1.2) * width(drawn)
    assert compare(name, TRUTH, SCORE + 0.3 * TRUTH, SCORE, **keywords).pvalue < 0.01


@pytest.mark.parametrize("error", [0, 1])
def test_equal_errors_of_any_size_say_nothing_of_the_next(error):
    assert bootstrap("mean_absolute_error", np.zeros(20), np.full(20, error)).high == np.inf
    assert bootstrap("median_absolute_error", np.zeros(20), np.zeros(20)).high == np.inf


def test_a_count_of_hits_has_the_interval_of_their_share():
    count, share = (
        bootstrap("accuracy_score", [1] * 10, [1] * 10, normalize=x) for x in (False, True)
    )
    assert count[:3] == pytest.approx([10 * x for x in share[:3]])


def test_the_partial_auc_stays_above_that_of_the_worst_system():
    worst = xm.roc_auc_score(TRUTH, -TRUTH, max_fpr=0.01)
    assert bootstrap("roc_auc_score", TRUTH[:300], SCORE[:300], max_fpr=0.01).low == pytest.approx(
        worst
    )


def test_a_high_level_goes_on_widening_and_agrees_with_the_p_value():
    truth, pred = np.ones(100, int), np.arange(100) < 80
    for level in (0.999, 0.999999):
        exact = stats.beta.ppf((1 - level) / 2, 80, 21)
        assert (
            exact - 0.08
            < bootstrap("recall_score", truth, pred, confidence_level=level).low
            < exact + 0.02
        )
    arguments = "roc_auc_score", TRUTH, SCORE + 0.3 * TRUTH, RIVAL
    level = 1 - compare(*arguments).pvalue
    assert compare(*arguments, confidence_level=level).low == pytest.approx(0, abs=1e-9)


def test_the_interval_of_a_ratio_leans_up():
    truth, pred = (
        np.repeat([1, 1, 0, 0], [142, 21, 17, 120]),
        np.repeat([1, 0, 1, 0], [142, 21, 17, 120]),
    )
    estimate, low, high, _ = (x.positive for x in bootstrap("class_likelihood_ratios", truth, pred))
    assert (
        3.9 < low < 4.5 < 11 < high < 12.5
    )  # the usual interval of its logarithm gives 4.5 and 11
    assert high - estimate > 1.3 * (estimate - low)


@pytest.mark.parametrize("size", [300, 3000])
def test_integer_scores_that_floats_would_round_stay_apart(size):
    ranks = np.argsort(np.argsort(SCORE[:size]))
    found, expected = (bootstrap("roc_auc_score", TRUTH[:size], x) for x in (ranks + 2**62, ranks))
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_an_infinite_mean_and_an_undefined_one():
    assert bootstrap("mean_value", None, [1.0, np.inf, 3.0])[:3] == (np.inf,) * 3
    with pytest.warns(xm.UndefinedMetricWarning):
        assert np.isnan(bootstrap("roc_auc_score", [1, 1, 1], [1, 2, 3])).all()


def test_a_maximum_is_refused():
    with pytest.raises(ValueError, match="max_error is a maximum"):
        bootstrap("max_error", SCORE, RIVAL)
    with pytest.raises(ValueError, match="max_error is a maximum"):
        xm.Accumulator("max_error", intervals=True)
    assert np.isfinite(bootstrap("max_error", SCORE, RIVAL, method="percentile")).all()


# Plain functions


def test_a_plain_function_gets_a_wider_bca_interval():
    def mean_error(y_true, y_pred):
        return np.mean(np.abs(y_true - y_pred))

    found, bca = (bootstrap(mean_error, SCORE[:12], RIVAL[:12], method=x) for x in ("auto", "bca"))
    assert found.low < bca.low < bca.high < found.high
    both = bootstrap([mean_error, "mean_absolute_error"], SCORE[:12], RIVAL[:12])
    assert both["mean_error"] == found


def test_a_plain_functions_difference_must_survive_a_row_for_the_other_system():
    truth = np.arange(300) % 2
    worse = np.where(np.arange(300) < 4, 1 - truth, truth)
    found = compare(lambda y_true, y_pred: np.mean(y_true == y_pred), truth, truth, worse)
    assert 0.1 < found.pvalue < 0.25
    assert found.low <= 0


def test_a_plain_function_with_no_spread_is_refused():
    with pytest.raises(ValueError, match=r"no width.*xpmetrics\.extend"):
        bootstrap(lambda y_true, y_pred: np.mean(y_true == y_pred), TRUTH[:20], TRUTH[:20])


def test_a_statistic_with_its_own_merge_is_not_reweighed_as_a_sum(monkeypatch):
    monkeypatch.delattr(units.TotalError, "reweighed")
    with pytest.raises(NotImplementedError, match="needs its own reweighed"):
        bootstrap(xm.r2_score, SCORE, RIVAL)


# Over all the metrics


@pytest.mark.filterwarnings("ignore::xpmetrics.UndefinedMetricWarning")
@pytest.mark.parametrize("size", [12, 700])
@pytest.mark.parametrize("example", WITH_INTERVALS, ids=str)
def test_reweighed_units_give_the_metric_under_those_weights(example, size):
    """The tables are exact, but for a sweep of many rows, whose thresholds are thinned."""
    inputs, per_row = example.inputs(0, size), example.per_row(0, size)
    metric, clusters = partial(example.function, **example.options), np.arange(size) % 4
    weight = np.arange(size) % 3 + 1.0
    with mock.patch.object(rule, "interval_of") as interval_of:
        bootstrap(metric, *inputs, clusters=clusters, sample_weight=weight, **per_row)
    (by_unit,) = interval_of.call_args.args[0]
    # Units of equal size, with weights of mean 1, leave the number of rows as it is.
    of_units = np.array([[2.0, 0, 1, 1]])
    with np.errstate(all="ignore"):
        (found,) = by_unit.under(of_units)
    expected = metric(*inputs, sample_weight=weight * of_units[0, clusters], **per_row)
    expected = expected.value if isinstance(expected, xm.OperatingPoint) else expected
    has_sweep = any(statistic.problems for statistic in by_unit.plan.statistics)
    # These two weigh the classes by their sizes, which are taken from the whole sample.
    is_balanced = example.variant == "ovo" or example.name == "min_adcf"
    tolerance = 0.02 if has_sweep and size > 640 else 1e-11
    if is_balanced:
        tolerance = 0.02 if size > 640 else 0.2
    np.testing.assert_allclose(flat(found), flat(expected), rtol=tolerance, atol=tolerance)


@pytest.mark.filterwarnings("ignore::xpmetrics.UndefinedMetricWarning")
@pytest.mark.parametrize("example", WITH_INTERVALS, ids=str)
def test_it_holds_its_estimate_and_lies_in_the_range(example):
    metric, least, most = partial(example.function, **example.options), *find(example.name).range
    for size, keywords in ((6, {}), (30, {"clusters": np.arange(30) % 3}), (60, {})):
        inputs, per_row = example.inputs(size, size), example.per_row(0, size)
        found = bootstrap(metric, *inputs, n_resamples=100, **per_row, **keywords)
        expected = metric(*inputs, **per_row)
        expected = flat(expected.value if isinstance(expected, xm.OperatingPoint) else expected)
        np.testing.assert_array_equal(flat(found.estimate), expected)
        estimate, low, high = (flat(x)[expected == expected] for x in found[:3])
        assert np.all((least <= low) & (low <= estimate) & (estimate <= high) & (high <= most))
        assert np.all(low < high) or example.name == "median_absolute_error"  # of tied errors


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("roc_auc_score", marks=pytest.mark.core),
        "equal_error_rate",
        "f1_score",
        *("cllr", "min_dcf", "error_rates", "log_loss", "calibration_error", "r2_score"),
        *("matthews_corrcoef", "confusion_matrix", "pearson_corrcoef", "spearman_corrcoef"),
    ],
)
def test_every_backend_gives_about_the_same_interval(backend, name):
    example = EXAMPLES[name]
    metric, inputs = (
        partial(example.function, **example.options, **example.static),
        example.inputs(0, 60),
    )
    tool = partial(bootstrap, metric, n_resamples=400)
    found, expected = backend.call(tool, *inputs), tool(*inputs)
    backend.assert_close(found.estimate, expected.estimate)
    for own, other in zip(found[1:3], expected[1:3], strict=True):
        assert np.all(np.abs(flat(own) - flat(other)) < 0.2 * width(expected))


def test_a_comparison_of_many_rows_in_clusters_on_every_backend(backend):
    tool = partial(compare, "equal_error_rate", n_resamples=200, num_groups=25)
    inputs, keywords = (TRUTH[:700], SCORE[:700], RIVAL[:700]), {"clusters": np.arange(700) % 25}
    found, expected = backend.call(tool, *inputs, **keywords), tool(*inputs, **keywords)
    assert found[:3] == pytest.approx(expected[:3], abs=0.25 * width(expected)[0])


@pytest.mark.parametrize(
    "name", ["roc_auc_score", "average_precision_score", "equal_error_rate", "cllr"]
)
def test_with_many_errors_it_is_about_as_wide_as_the_percentile_interval(name):
    ours = np.mean([width(xm.bootstrap(name, TRUTH, SCORE, rng=seed)) for seed in range(5)])
    percentile = bootstrap(name, TRUTH, SCORE, method="percentile", n_resamples=3000)
    assert 0.9 < ours / width(percentile)[0] < 1.1


@pytest.mark.parametrize("metric", ["equal_error_rate", partial(xm.tpr_at_fpr, max_fpr=0.01)])
def test_a_crossing_moves_within_a_step_of_the_table(metric):
    """With a million rows, the spread is a small part of a step. It must shrink as 1 / sqrt(n)."""
    rng = np.random.default_rng(0)
    truth = rng.random(1_000_000) < 0.5
    score = rng.normal(size=truth.size).astype(np.float32) + 2 * truth
    large = bootstrap(metric, truth, score)
    small = np.mean([width(bootstrap(metric, truth[at::25], score[at::25])) for at in range(4)])
    assert 5 * width(large)[0] == pytest.approx(small, rel=0.15)


# Weights, masks, strata and batches


@pytest.mark.parametrize("name", ["roc_auc_score", "cllr"])
@pytest.mark.parametrize("scale", [1e-130, 1e-3, 1e130])
def test_the_scale_of_the_weights_does_not_matter(name, scale):
    weight = np.random.default_rng(0).lognormal(size=200)
    found, expected = (
        bootstrap(name, TRUTH[:200], SCORE[:200], sample_weight=x * weight) for x in (scale, 1)
    )
    np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_weights_that_cannot_be_squared_are_refused(scale):
    with pytest.raises(ValueError, match="scale sample_weight"):
        bootstrap("cllr", TRUTH, SCORE, sample_weight=np.full(3000, scale))


@pytest.mark.parametrize("name", ["recall_score", "roc_auc_score"])
@pytest.mark.parametrize("of_positives", [0.01, 100])
def test_an_unseen_row_weighs_as_its_class_does(name, of_positives):
    truth = (np.arange(1010) < 10).astype(int)
    found = bootstrap(name, truth, truth, sample_weight=np.where(truth, of_positives, 1))
    assert 0.66 < found.low < 0.77


def test_a_mean_over_many_classes_gets_one_unseen_row_and_each_class_its_own():
    truth = np.arange(1000) % 100
    assert bootstrap("recall_score", truth, truth, average="macro").low > 0.995
    each = bootstrap("recall_score", truth, truth, average=None).low
    assert np.all((each > 0.68) & (each < 0.77))


def test_strata_hold_the_classes_shares():
    constant = 0 * TRUTH
    free, held = (bootstrap("accuracy_score", TRUTH, constant, stratify=x) for x in (None, True))
    assert width(held) < width(free) / 10
    rare = TRUTH * (np.arange(3000) % 3 == 0)
    free, held = (
        bootstrap("average_precision_score", rare, 0 * SCORE, stratify=x) for x in (None, True)
    )
    assert held.estimate - held.low < (free.estimate - free.low) / 10


def test_balanced_classes_are_balanced_in_each_resample():
    pred = np.where(TRUTH, SCORE > 1.5, SCORE > 3)
    found = bootstrap("accuracy_score", TRUTH, pred, class_weight="balanced")
    expected = bootstrap("balanced_accuracy_score", TRUTH, pred)
    assert found[:3] == pytest.approx(expected[:3], abs=0.05 * width(expected)[0])


@pytest.mark.parametrize("size", [60, 900])
def test_each_slice_of_a_batch_gets_the_interval_that_it_would_alone(size):
    truth, scores = TRUTH[:size], np.stack([SCORE[:size], RIVAL[:size]])
    tool = partial(bootstrap, ["roc_auc_score", "equal_error_rate", "cllr"], n_resamples=50)
    clusters = np.arange(size) % 20
    found = tool(truth, scores, axis=1, clusters=clusters)
    for at, score in enumerate(scores):
        for name, alone in tool(truth, score, clusters=clusters).items():
            np.testing.assert_allclose(np.array(found[name])[:, at], alone, rtol=1e-9)


def test_swapping_the_systems_mirrors_the_comparison():
    truth, score = binary_scores(np.random.default_rng(0), 60)
    for name in ("cllr", "roc_auc_score", "equal_error_rate"):
        difference, low, high, pvalue = compare(name, truth, score, RIVAL[:60])
        mirrored = compare(name, truth, RIVAL[:60], score)
        np.testing.assert_allclose(mirrored, (-difference, -high, -low, pvalue), atol=1e-12)
        same = compare(name, truth, score, score)
        assert (same.difference, same.pvalue) == (0, 1)
        assert same.low < 0 < same.high


def test_a_seed_repeats_its_result_with_any_number_of_threads(monkeypatch):
    found = []
    for threads in ("1", "2"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        found.append(bootstrap(["roc_auc_score", "equal_error_rate", "cllr"], TRUTH, SCORE))
    assert found[0] == found[1] != xm.bootstrap(list(found[0]), TRUTH, SCORE, rng=1)


def test_a_rows_loss_is_computed_for_the_estimate_and_once_for_all_the_resamples():
    sizes = []

    def squared_error(xp, y_true, y_pred):
        sizes.append(y_pred.size)
        return (y_true - y_pred) ** 2

    bootstrap(xm.extend.from_means("own", squared_error, greater_is_better=False), SCORE, RIVAL)
    assert [size for size in sizes if size > 16] == [SCORE.size] * 2  # a few rows try the term
