"""Seeded properties of every metric, one for each kind of fault that real use has found."""

import copy
import warnings
from functools import partial

import numpy as np
import pytest

import xpmetrics as xm
from tests.backends import leaves
from tests.examples import ALL_EXAMPLES, CLASSES, EXAMPLES, SIZE, Example, multiclass_labels
from xpmetrics._backend import HOST, map_leaves
from xpmetrics._engine.metric import find
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Inputs
from xpmetrics._statistics.questions import value_of

COUNTED = {"num_classes": CLASSES}
NUMERIC = [example for example in ALL_EXAMPLES if not example.is_text] + [
    Example(name, multiclass_labels, options, COUNTED, str(next(iter(options.values()))))
    for name, options in [
        ("recall_score", {"average": "macro"}),
        ("recall_score", {"average": "micro"}),
        ("cohen_kappa_score", {"weights": "linear"}),
        ("confusion_matrix", {"normalize": "true"}),
    ]
]
OF_FIXED_SHAPE = [example for example in NUMERIC if not example.is_curve]

UNBOUNDED = """log_loss hinge_loss cllr actual_dcf dcg_score max_error median_absolute_error
    confusion_matrix multilabel_confusion_matrix class_likelihood_ratios crps
    pair_confusion_matrix mutual_info_score calinski_harabasz_score davies_bouldin_score"""
RANGES = {
    **dict.fromkeys(EXAMPLES, (0, 1)),
    **dict.fromkeys(UNBOUNDED.split(), (0, np.inf)),
    **{name: (0, np.inf) for name in EXAMPLES if name.startswith(("mean_", "root_"))},
    **{name: (-np.inf, 1) for name in EXAMPLES if name.startswith(("d2_", "r2_", "explained"))},
    **dict.fromkeys(
        ["cohen_kappa_score", "kendall_tau", "adjusted_rand_score", "silhouette_score"], (-1, 1)
    ),
    "adjusted_mutual_info_score": (-np.inf, 1),
    **{name: (-1, 1) for name in EXAMPLES if name.endswith("_corrcoef")},
    "perplexity": (1, np.inf),
    "coverage_error": (0, CLASSES),
    "brier_score_loss": (0, 2),
}
SHIFT_FREE = """mean_squared_error root_mean_squared_error mean_absolute_error median_absolute_error
    max_error mean_pinball_loss r2_score explained_variance_score d2_pinball_score
    d2_absolute_error_score crps"""


def over(examples):
    return pytest.mark.parametrize("example", examples, ids=str)


def configured(example):
    return partial(example.function, **example.options, **example.static)


def extreme_predictions(example, truth, pred):
    """As good and as bad as can be, where rounding is likeliest to leave the range."""
    kind = xm.metric_info(example.name).prediction
    if truth.ndim > pred.ndim:  # points and their clusters
        return [pred, np.roll(pred, 1)]
    if kind == "value":
        best = np.broadcast_to(truth.T, pred.T.shape).T  # for an ensemble, in every member
        return [best * (1 + 2.0**-23), best, pred]
    best = np.eye(CLASSES)[truth] if pred.ndim > truth.ndim else truth.astype(pred.dtype)
    worst = np.roll(best, 1, axis=1) if best.ndim > 1 else (best + 1) % (best.max() + 1)
    return [best, worst, np.ones_like(best) if best.ndim == 1 else pred]


@pytest.mark.filterwarnings("ignore::xpmetrics.UndefinedMetricWarning")
@over(OF_FIXED_SHAPE)
def test_no_result_leaves_its_range(backend, example):
    (truth, pred), rng, tries = example.inputs(), np.random.default_rng(0), 300
    weight = rng.random((tries, SIZE)) * 10.0 ** rng.integers(-3, 3, (tries, SIZE))
    weight = np.ceil(weight) if example.needs_whole_weights else weight
    metric = backend.bind(configured(example), axis=1, **example.per_row())
    low, high = RANGES[example.name]
    for extreme in extreme_predictions(example, truth, pred):
        result = metric(truth[None], extreme[None].astype(pred.dtype), sample_weight=weight)
        result = result[:3] if hasattr(result, "support") else value_of(result)
        for leaf in leaves(result):
            assert not np.any((leaf < low) | (leaf > high))


def in_a_stream(metric, *arrays, cuts, **per_row):
    parts = zip(*(np.split(x, cuts) for x in (*arrays, *per_row.values())), strict=True)
    streams = [
        xm.Accumulator(metric).update(truth, pred, **dict(zip(per_row, rest, strict=True)))
        for truth, pred, *rest in parts
    ]
    while len(streams) > 1:
        streams = [*streams[2:], streams[1].merge(streams[0])]
    return streams[0].compute()


@pytest.mark.parametrize("name", SHIFT_FREE.split())
@pytest.mark.parametrize("shift", [1.7e9, -(2.0**40), 1_700_000_000_000_000_001])
def test_a_shift_of_the_targets_changes_nothing(name, shift):
    rng, metric = np.random.default_rng(0), configured(EXAMPLES[name])
    truth = np.sort(rng.integers(4096, size=300_000))
    members = EXAMPLES[name].inputs()[1].shape[1:]
    pred = (truth + rng.integers(-900, 900, (*members, truth.size))).T
    if isinstance(shift, float):
        truth, pred = truth / 4096, pred / 4096  # still exact when shifted
    elif name.startswith("d2_"):
        with pytest.raises(ValueError, match="subtract an offset"):
            metric(truth + shift, pred + shift)
        return
    expected = pytest.approx(metric(truth, pred), rel=1e-12)
    assert metric(truth + shift, pred + shift) == expected
    cuts = np.sort(rng.integers(truth.size, size=30))
    assert in_a_stream(metric, truth + shift, pred + shift, cuts=cuts) == expected


@over(OF_FIXED_SHAPE)
def test_any_cut_into_batches_blocks_or_partitions_gives_the_value_of_one_call(
    example, monkeypatch
):
    array = pytest.importorskip("dask.array")
    size, rng, metric = 700, np.random.default_rng(1), configured(example)
    truth, pred = example.inputs(size=size)
    per_row = example.per_row(size=size) | {"sample_weight": rng.integers(0, 4, size)}
    expected = leaves(metric(truth, pred, **per_row))
    cuts = np.sort(rng.integers(size, size=5))
    found = [in_a_stream(metric, truth, pred, cuts=cuts, **per_row)]
    if example.is_distributable:
        sizes = tuple(np.diff([0, *cuts, size]).tolist())
        lazy = map_leaves(
            lambda x: array.from_array(x, (sizes, *x.shape[1:])), [truth, pred, per_row]
        )
        found.append(metric(*lazy[:2], **lazy[2]).compute(scheduler="sync"))
    monkeypatch.setattr(HOST.runner_type, "row_block", int(rng.integers(20, 99)))
    for result in [*found, metric(truth, pred, **per_row)]:
        for pair in zip(leaves(result), expected, strict=True):
            np.testing.assert_allclose(*pair, rtol=1e-12)


POINTS = {
    "eer": (xm.equal_error_rate, lambda fpr, fnr: (fpr + fnr) / 2),
    "dcf": (partial(xm.min_dcf, p_target=0.25), lambda fpr, fnr: fnr + 3 * fpr),
    "tpr": (partial(xm.tpr_at_fpr, max_fpr=0.3), lambda fpr, fnr: 1 - fnr),
    "tdcf": (partial(xm.min_tdcf, asv=(0, 0, 1)), lambda fpr, fnr: fnr * 0.9405 / 0.5 + fpr),
}


@pytest.mark.parametrize("name", POINTS)
def test_a_reported_threshold_reproduces_its_value(backend, name):
    (metric, of_rates), rng = POINTS[name], np.random.default_rng(2)
    truth = np.arange(8) % 2
    pool = np.array([-np.inf, -1, -0.0, 0, 0.1, 3e38, np.inf, np.inf], np.float32)
    score = np.vstack([rng.choice(pool, (400, 8)), np.where(truth, np.inf, 0).astype(np.float32)])
    point = backend.call(metric, truth, score, axis=1)
    rates = backend.call(xm.error_rates, truth, score, threshold=point.threshold, axis=1)
    np.testing.assert_allclose(point.value, of_rates(*rates), rtol=backend.rtol, atol=backend.rtol)


def with_mutable_options(example, pred):
    given = {
        "class_weight": np.arange(1.0, 4),
        "threshold": np.array([0.25, 0.5]),
        "max_fpr": [0.3] if example.name == "tpr_at_fpr" else None,
        "asv": [0.03, 0.06, 0.75],
        "multioutput": np.arange(1.0, 3) if pred.ndim > 1 else None,
        "labels": [0, 1, 2] if example.make is multiclass_labels else None,
    }
    if example.inputs()[0].ndim > 1:
        del given["class_weight"]
    return {key: x for key, x in given.items() if x is not None and example.takes(key)}


def overwrite(values):
    for value in values:
        value[:] = value[::-1] if isinstance(value, list) and len(value) > 1 else [0] * len(value)


@over(NUMERIC)
@pytest.mark.parametrize("route", ["call", "stream", "dask"])
def test_nothing_passed_in_or_handed_out_is_shared(example, route):
    truth, pred = example.inputs()
    options = example.options | example.static | with_mutable_options(example, pred)
    per_row = example.per_row() | {"sample_weight": np.ones(SIZE), "where": np.arange(SIZE) > 0}
    truth, pred = truth[None], np.stack([pred, pred])
    expected = copy.deepcopy(example.function(truth, pred, axis=1, **options, **per_row))
    if route == "stream":
        compute = (
            xm.Accumulator(example.name, axis=1, **options).update(truth, pred, **per_row).compute
        )
        for leaf in leaves(compute()):
            if leaf.flags.writeable:
                leaf[...] = 7
    elif route == "dask" and example.is_distributable:
        lazy = pytest.importorskip("dask.array").from_array(pred, -1)
        compute = example.function(truth, lazy, axis=1, **options, **per_row).compute
    else:
        compute = partial(lambda x: x, example.function(truth, pred, axis=1, **options, **per_row))
    mutable = [x for x in options.values() if isinstance(x, list | np.ndarray)]
    overwrite([truth.ravel(), pred.ravel(), *per_row.values(), *mutable])
    for pair in zip(leaves(compute()), leaves(expected), strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-12)


@over([e for e in OF_FIXED_SHAPE if e.takes("class_weight") and e.inputs()[0].ndim == 1])
def test_each_metric_knows_whether_it_depends_on_the_shares_of_the_classes(example):
    (truth, pred), metric = example.inputs(size=300), configured(example)
    per_row = example.per_row(size=300)
    rows = lay_out(HOST, Inputs(truth, pred, columns=per_row), 0, ("a", "b"))
    own = find(example.function).configure(**example.options, **example.static)
    declared = own.depends_on_shares(own.plan(Outline.of(rows)))
    with warnings.catch_warnings(action="ignore"):
        even, uneven = (
            leaves(value_of(metric(truth, pred, class_weight=weights, **per_row)))
            for weights in ([1, 1, 1], [4, 1, 16])
        )
    assert declared != all(map(partial(np.allclose, rtol=1e-12, atol=0), even, uneven))
