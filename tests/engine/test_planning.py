"""Plans are made once and found again, and nothing of a call stays in them."""

import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pytest

import xpmetrics as xm
from tests.examples import EXAMPLES
from xpmetrics._backend import HOST
from xpmetrics._engine import planning
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Inputs

TRUTH, SCORE = np.array([0, 1, 1, 0, 1]), np.array([0.1, 0.8, 0.3, 0.4, 0.9])


@pytest.fixture
def plans_made(monkeypatch):
    """A list that grows with each joint plan that is worked out, starting from an empty cache."""
    made, work_out = [], planning.JointPlan.__init__

    def counted(*arguments):
        made.append(1)
        work_out(*arguments)

    planning.PLANS.clear()
    monkeypatch.setattr(planning.JointPlan, "__init__", counted)
    return made


def test_other_values_of_the_same_shape_are_not_planned_again(plans_made):
    assert xm.roc_auc_score(TRUTH, SCORE) == pytest.approx(5 / 6)
    assert xm.roc_auc_score(1 - TRUTH, SCORE) == pytest.approx(1 / 6)
    assert len(plans_made) == 1


def test_a_loss_of_each_sample_is_planned_once_for_its_options(plans_made):
    for _ in range(2):
        for alpha in (0.25, 0.5):
            assert xm.losses.pinball([1.0], [0.0], alpha=alpha).tolist() == [alpha]
    assert len(plans_made) == 2


def test_a_loss_may_be_wrapped_under_its_own_name(monkeypatch):
    monkeypatch.setattr(xm.losses, "hinge", partial(xm.losses.hinge))
    assert xm.losses.hinge([0, 1], [0.5, 0.5]).tolist() == [1.5, 0.5]


def test_class_weights_that_the_caller_changes_later_change_no_loss():
    weights = {0: 2.0, 1: 3.0}
    assert xm.losses.zero_one([0, 1], [1, 0], class_weight=weights).tolist() == [2, 3]
    weights[1] = 5.0
    assert xm.losses.zero_one([0, 1], [1, 0], class_weight=weights).tolist() == [2, 5]
    assert xm.losses.zero_one([0, 1], [1, 0], class_weight={0: 2.0, 1: 3.0}).tolist() == [2, 3]


def test_a_stream_plans_once_for_batches_of_any_size(plans_made):
    stream = xm.Accumulator("log_loss").update(TRUTH, SCORE)
    before = len(plans_made)
    for size in (1, 2, 3):
        stream = stream.update(TRUTH[:size], SCORE[:size])
    assert len(plans_made) == before


def test_other_labels_get_a_plan_of_their_own():
    for _ in range(2):
        for labels in (TRUTH, 2 * TRUTH - 1, TRUTH + 1, TRUTH * 10**9):
            assert xm.roc_auc_score(labels, SCORE) == pytest.approx(5 / 6)
        with pytest.raises(ValueError, match="two classes"):
            xm.roc_auc_score(np.array([0, 1, 2, 0, 1]), SCORE)


def test_equal_options_of_other_types_are_told_apart():
    assert xm.accuracy_score(TRUTH, TRUTH, normalize=True) == 1
    with pytest.raises(TypeError, match="True or False"):
        xm.accuracy_score(TRUTH, TRUTH, normalize=1)
    batch = np.stack([SCORE, SCORE])
    assert xm.roc_auc_score(TRUTH, batch, axis=1).shape == (2,)
    for axis in (True, 1.0, (True,)):
        with pytest.raises(TypeError, match="plain integer"):
            xm.roc_auc_score(TRUTH, batch, axis=axis)


def test_a_list_that_the_caller_changes_later_changes_no_plan():
    labels = [0, 1]
    xm.recall_score(TRUTH, 0 * TRUTH, labels=labels, average=None)
    labels.reverse()
    longer = np.tile(TRUTH, 2)
    assert xm.recall_score(longer, 0 * longer, labels=[0, 1], average=None).tolist() == [1, 0]


def test_a_warning_about_options_is_given_at_every_call():
    for _ in range(2):
        with pytest.warns(UserWarning, match="pos_label is ignored"):
            xm.f1_score(TRUTH, TRUTH, average="macro", pos_label=0)
        with pytest.warns(UserWarning, match="sorted order"):
            xm.log_loss(TRUTH, SCORE, labels=[1, 0])


@pytest.mark.parametrize("name", EXAMPLES)
def test_no_plan_keeps_an_input_alive(name):
    example = EXAMPLES[name]
    inputs = [np.array(x) for x in example.inputs()]
    references = list(map(weakref.ref, inputs))
    xm.evaluate(name, *inputs, **example.options, **example.per_row())
    del inputs
    if any(reference() is not None for reference in references):
        gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_no_prepared_call_keeps_an_input_alive():
    inputs = [x.copy() for x in (TRUTH, SCORE, SCORE, SCORE > 0)]
    references = list(map(weakref.ref, inputs))
    # An option that no other test passes makes this the call that is kept.
    xm.roc_auc_score(*inputs[:2], sample_weight=inputs[2], where=inputs[3], max_fpr=0.987)
    del inputs
    assert [reference() for reference in references] == [None] * 4


def test_a_prepared_call_takes_inputs_of_any_kind_later():
    kinds = np.array, list, np.ma.array, lambda x: x[:, None], lambda x: x.astype(">f8")
    for make_truth, make_score in product(kinds, repeat=2):
        assert xm.roc_auc_score(make_truth(TRUTH), make_score(SCORE)) == 5 / 6
    assert xm.roc_auc_score(TRUTH, SCORE, where=SCORE != 0.3) == 1
    for inputs, name in (((None, SCORE), "y_true"), ((TRUTH, None), "y_score")):
        with pytest.raises(TypeError, match=f"{name} must be an array"):
            xm.roc_auc_score(*inputs)


def test_a_metric_alone_and_in_a_list_are_told_apart(backend):
    for _ in range(3):  # a GPU replays a call that it has seen before
        alone = backend.call(xm.roc_auc_score, TRUTH, SCORE)
        listed = backend.call(partial(xm.evaluate, ["roc_auc_score"]), TRUTH, SCORE)
        backend.assert_close(alone, 5 / 6)
        backend.assert_close(listed["roc_auc_score"], 5 / 6)


def test_the_key_of_a_layout_settles_the_outline():
    arrays = [
        np.ones(shape, dtype)
        for shape in ((2,), (3,), (2, 1), (2, 2), (2, 3), (3, 2))
        for dtype in (bool, np.int8, np.float32)
    ]
    outlines = {}
    for truth, pred, weight, axis, streamed in product(
        arrays, arrays, [None, *arrays[:3]], (0, 1, None), (False, True)
    ):
        try:
            rows = lay_out(HOST, Inputs(truth, pred, weight), axis, ("a", "b"), streamed)
        except ValueError:
            continue
        outlines.setdefault(rows.layout_key, set()).add(Outline.shapes_and_types(rows))
    assert len(outlines) > 500
    assert {len(alike) for alike in outlines.values()} == {1}


def test_changed_rows_lose_the_key_of_their_layout():
    rows = lay_out(HOST, Inputs(TRUTH, SCORE), 0, ("a", "b"))
    assert rows.layout_key is not None
    changed = replace(rows, weight=SCORE), rows.weighted_by("balanced"), rows.first()
    assert [each.layout_key for each in changed] == [None] * 3


def test_a_first_auc_crosses_at_most_24_files():
    program = """
import sys, numpy, xpmetrics
auc, files = xpmetrics.roc_auc_score, set()
sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
auc(numpy.array([0, 1, 1]), numpy.array([0.1, 0.2, 0.3]))
sys.setprofile(None)
print(sum(name.startswith(xpmetrics.__path__[0]) for name in files))
"""
    assert 0 < int(subprocess.check_output([sys.executable, "-c", program])) <= 24


def test_names_and_ids_of_classes_are_not_kept(plans_made):
    for labels in (np.array(["ann", "bob"]), np.array([0, 123_456_789])):
        assert xm.f1_score(labels, labels, average="macro") == 1
    assert len(planning.PLANS) == 0


def test_the_cache_is_bounded_and_serves_threads(monkeypatch):
    planning.PLANS.clear()
    monkeypatch.setattr(planning.PLANS, "size", 8)

    def auc_of(copies):
        return xm.roc_auc_score(np.tile(TRUTH, copies), np.tile(SCORE, copies))

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(auc_of, [*range(1, 40)] * 5))
    np.testing.assert_allclose(found, 5 / 6)
    assert len(planning.PLANS) == 8
