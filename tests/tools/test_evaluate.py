"""Several metrics at once equal the separate calls, for the price of one sort."""

from functools import partial
from unittest import mock

import numpy as np
import pytest

import xpmetrics as xm
from tests.examples import ALL_EXAMPLES, binary_scores
from xpmetrics._backend import backend_for

Y, SCORE = binary_scores(np.random.default_rng(0), 24)
WEIGHT, KEEP = np.arange(24) % 3 + 1, np.arange(24) % 5 > 0
SORTING = {
    "auc": xm.roc_auc_score,
    "ap": xm.average_precision_score,
    "eer": xm.equal_error_rate,
    "dcf": partial(xm.min_dcf, p_target=0.3),
    "tpr": partial(xm.tpr_at_fpr, max_fpr=[0.1, 0.5]),
    "min_cllr": xm.min_cllr,
}


@pytest.mark.parametrize("make", dict.fromkeys(example.make for example in ALL_EXAMPLES))
def test_all_the_metrics_of_one_kind_of_input_together(make):
    examples = [example for example in ALL_EXAMPLES if example.make is make]
    metrics = {str(e): partial(e.function, **e.options) for e in examples}
    extra = {key: value for e in examples for key, value in e.per_row().items()}
    found = xm.evaluate(metrics, *examples[0].inputs(), where=KEEP, **extra)
    assert list(found) == list(metrics)
    for example in examples:
        alone = metrics[str(example)](*example.inputs(), where=KEEP, **example.per_row())
        np.testing.assert_equal(found[str(example)], alone)


def test_a_dict_with_all_four_keywords(backend):
    scores = np.stack([SCORE, -SCORE])
    keywords = {"sample_weight": WEIGHT, "where": KEEP, "class_weight": "balanced", "axis": 1}
    found = backend.call(xm.evaluate, SORTING, Y, scores, **keywords)
    for key, metric in SORTING.items():
        backend.assert_close(found[key], metric(Y, scores, **keywords))


def test_one_sort():
    kind = type(backend_for(SCORE))
    original = kind.sort_classes
    with mock.patch.object(kind, "sort_classes", autospec=True, side_effect=original) as sort:
        xm.evaluate(SORTING, Y, SCORE)
    assert sort.call_count == 1


@pytest.mark.only("jit")
def test_one_sort_in_a_trace(backend):
    import jax

    program = jax.jit(partial(xm.evaluate, SORTING)).lower(Y, SCORE).as_text()
    # The portable scatter, which min Cllr's hull uses, is itself a sort of indices.
    assert program.count("stablehlo.sort") == 1 + ("portable" in backend.modes)


def test_one_metric_gives_its_result_and_a_list_a_dict():
    expected = xm.cllr(Y, SCORE)
    for metric in ("cllr", xm.cllr, partial(xm.cllr)):
        assert xm.evaluate(metric, Y, SCORE) == expected
        assert xm.evaluate([metric], Y, SCORE) == {"cllr": expected}


def test_an_option_goes_to_those_that_take_it_and_have_not_set_it():
    metrics = {"open": "min_dcf", "set": partial(xm.min_dcf, p_target=0.9), "other": "cllr"}
    assert xm.evaluate(metrics, Y, SCORE, p_target=0.1) == {
        "open": xm.min_dcf(Y, SCORE, p_target=0.1),
        "set": xm.min_dcf(Y, SCORE, p_target=0.9),
        "other": xm.cllr(Y, SCORE),
    }


def test_a_function_of_the_user_gets_the_live_rows_and_their_weights():
    def total(y, score, sample_weight):
        return np.sum(y * score * sample_weight)

    found = xm.evaluate([total, "cllr"], Y, SCORE, sample_weight=WEIGHT, where=KEEP)
    assert found["total"] == total(Y[KEEP], SCORE[KEEP], WEIGHT[KEEP])


@pytest.mark.parametrize(
    ("metrics", "options", "match"),
    [
        ([], {}, "empty"),
        ("roc_auc_scor", {}, "roc_auc_score"),
        (3, {}, "function or its name"),
        (["cllr", xm.cllr], {}, "dict"),
        ("cllr", {"p_target": 0.1}, "p_target"),
        ("min_dcf", {}, "p_target"),
        (partial(xm.cllr, sample_weight=WEIGHT), {}, "sample_weight"),
        (partial(xm.cllr, where=KEEP), {}, "where"),
        (partial(xm.apcer_bpcer, attack=Y, threshold=0), {}, "attack"),
        (["roc_auc_score", "brier_score_loss"], {}, r"\[0, 1\]"),
    ],
)
def test_refusals(metrics, options, match):
    with pytest.raises((ValueError, TypeError), match=match):
        xm.evaluate(metrics, Y, SCORE, **options)
