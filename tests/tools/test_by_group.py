"""Results per group equal a loop over the groups."""

from functools import partial

import numpy as np
import pytest

import xpmetrics as xm
from tests.backends import leaves
from tests.examples import ALL_EXAMPLES, EXAMPLES, binary_scores

Y, SCORE = binary_scores(np.random.default_rng(0), 60)
GROUPS = np.arange(60) % 3
NUMERIC = [example for example in ALL_EXAMPLES if not (example.is_text or example.is_curve)]


def _groups_with_every_class(example, sizes):
    """Shuffled labels, predictions, per-row keywords and ids."""
    parts = [example.inputs(seed, size) for seed, size in enumerate(sizes)]
    order = np.random.default_rng(0).permutation(sum(sizes))
    y, pred = (np.concat(arrays)[order] for arrays in zip(*parts, strict=True))
    return y, pred, example.per_row(0, order.size), np.repeat(range(len(sizes)), sizes)[order]


def _assert_is_a_loop(values, metric, y, pred, per_row, members, rtol=1e-12):
    for group, rows in enumerate(members):
        alone = metric(y[rows], pred[rows], **{key: x[rows] for key, x in per_row.items()})
        own = leaves(values[group]) if type(values) is list else [x[group] for x in leaves(values)]
        assert own
        for found, expected in zip(own, leaves(alone), strict=True):
            np.testing.assert_allclose(found, expected, rtol=rtol, atol=1e-14)


@pytest.mark.parametrize("everything", [False, True], ids=["plain", "shared-weighted-masked"])
@pytest.mark.parametrize("example", [e for e in ALL_EXAMPLES if not e.is_text], ids=str)
def test_every_metric(example, everything):
    y, pred, per_row, groups = _groups_with_every_class(example, [24, 90, 30])
    options, shared, place = dict(example.options), None, np.arange(groups.size)
    if everything:
        shared, per_row["where"] = place % 7 == 0, place % 5 > 0
        if example.takes("sample_weight"):
            per_row["sample_weight"] = place % 4
        if example.takes("class_weight") and y.ndim == 1 and example.variant != "asvspoof":
            options["class_weight"] = "balanced"
    metric = partial(example.function, **options)
    ids, values = xm.by_group(metric, y, pred, groups=groups, shared=shared, **per_row)
    assert ids.tolist() == [0, 1, 2]
    members = [(groups == group) | (everything and shared) for group in ids]
    _assert_is_a_loop(values, metric, y, pred, per_row, members)


@pytest.mark.parametrize("example", NUMERIC, ids=str)
def test_the_groups_come_after_the_batch_axes(example):
    y, pred, per_row, groups = _groups_with_every_class(example, [24, 36])
    metric, preds = partial(example.function, **example.options), np.stack([pred, pred[::-1]])
    table = partial(xm.by_group, metric, groups=groups, **per_row, **example.static)
    batch = table(y[None], preds, axis=1).values
    for model in range(2):
        for found, alone in zip(leaves(batch), leaves(table(y, preds[model]).values), strict=True):
            np.testing.assert_allclose(found[model], alone, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize(
    "name", ["equal_error_rate", "apcer_bpcer", "fbeta_score", "log_loss", "median_absolute_error"]
)
def test_each_kind_of_statistic_on_every_backend(backend, name):
    example = EXAMPLES[name]
    y, pred, per_row, groups = _groups_with_every_class(example, [12, 50, 18])
    metric, place = partial(example.function, **example.options, **example.static), np.arange(80)
    per_row["sample_weight"], shared = place % 4, place % 7 == 0
    keywords = {"groups": groups, "shared": shared, "num_groups": 3, **per_row}
    ids, values = backend.call(xm.by_group, metric, y, pred, **keywords)
    members = [(groups == group) | shared for group in ids]
    _assert_is_a_loop(values, metric, y, pred, per_row, members, backend.rtol)


def test_a_report_for_each_group():
    pred = (SCORE > 0).astype(int)
    found = xm.by_group("classification_report", Y, pred, groups=GROUPS).values
    assert found == [xm.classification_report(Y[g == GROUPS], pred[g == GROUPS]) for g in range(3)]


@pytest.mark.parametrize(
    "names",
    [
        np.array(["b", "a10", "a9"]),
        np.array([10**15, -7, 3]),
        np.array([5, 0, 2], np.int8),
        np.array([2**63 + 5, 1, 2**63], np.uint64),
    ],
    ids=["strings", "sparse", "gaps", "hashes"],
)
def test_ids_come_back_sorted(names):
    ids, values = xm.by_group("cllr", Y, SCORE, groups=names[GROUPS])
    assert ids.tolist() == sorted(names.tolist())
    _assert_is_a_loop(values, xm.cllr, Y, SCORE, {}, [names[GROUPS] == name for name in ids])


def test_undefined_and_empty_groups_leave_the_others(backend):
    y, groups = np.array([0, 1, 1, 1, 1, 0]), np.array([0, 0, 1, 1, 3, 3])
    with backend.warns():
        found = backend.call(
            xm.by_group, "roc_auc_score", y, np.arange(6.0), groups=groups, num_groups=4
        )
    backend.assert_close(found, ([0, 1, 2, 3], [1, np.nan, np.nan, 0]))


@pytest.mark.filterwarnings("ignore::xpmetrics.UndefinedMetricWarning")
def test_a_weightless_group_does_not_fail_the_curves_of_the_others():
    curves = xm.by_group("roc_curve", Y, SCORE, groups=GROUPS, sample_weight=GROUPS).values
    np.testing.assert_equal(curves[1], xm.roc_curve(Y[GROUPS == 1], SCORE[GROUPS == 1]))


def test_very_uneven_sizes():
    example = EXAMPLES["roc_auc_score"]
    y, score, _, groups = _groups_with_every_class(example, [2, 70_000, *range(3, 40), 900])
    ids, values = xm.by_group(xm.roc_auc_score, y, score, groups=groups)
    _assert_is_a_loop(values, xm.roc_auc_score, y, score, {}, [groups == group for group in ids])


def test_a_function_of_the_user_beside_a_metric():
    metrics = {"margin": lambda y, score: np.mean(score[y == 1]), "cllr": xm.cllr}
    values = xm.by_group(metrics, Y, SCORE, groups=GROUPS).values
    for key, metric in metrics.items():
        _assert_is_a_loop(values[key], metric, Y, SCORE, {}, [g == GROUPS for g in range(3)])


def test_an_id_outside_num_groups(backend):
    call = partial(backend.call, xm.by_group, "cllr", Y, SCORE, groups=GROUPS, num_groups=2)
    backend.assert_refused(lambda: call().values, "groups")


@pytest.mark.only("jit")
def test_a_trace_needs_num_groups(backend):
    with pytest.raises(ValueError, match="num_groups"):
        backend.call(xm.by_group, "cllr", Y, SCORE, groups=GROUPS)


@pytest.mark.parametrize(
    "keywords",
    [{"groups": GROUPS[1:]}, {"groups": GROUPS / 2}, {"shared": Y}, {"shared": Y >= 0}],
    ids=["short", "fractions", "not a mask", "all shared"],
)
def test_refusals(keywords):
    with pytest.raises((ValueError, TypeError), match=next(iter(keywords))):
        xm.by_group("cllr", Y, SCORE, **{"groups": GROUPS} | keywords)
