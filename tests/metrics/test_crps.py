"""The CRPS of an ensemble, against the table of all its pairs."""

import tracemalloc
from functools import partial

import numpy as np
import pytest

import xpmetrics as xm

each_kind = pytest.mark.parametrize("fair", [False, True], ids=["plain", "fair"])


def brute_force(truth, members, fair=False, weight=None):
    count = members.shape[-1]
    pairs = np.abs(members[:, :, None] - members[:, None, :]).sum(axis=(1, 2))
    error = np.abs(members - truth[:, None]).mean(axis=1)
    return np.average(error - pairs / (2 * count * (count - fair)), weights=weight)


def whole_numbers(count, size=40):
    """With ties among the members, and between them and the truth."""
    rng = np.random.default_rng(count)
    return rng.integers(-9, 10, size), rng.integers(-9, 10, (size, count))


@each_kind
@pytest.mark.parametrize("count", [2, 3, 33])
def test_against_brute_force(backend, count, fair):
    truth, members = (x / 8 for x in whole_numbers(count))
    weight = np.arange(truth.size) % 4 / 2
    found = backend.call(xm.crps, truth, members, fair=fair, sample_weight=weight)
    backend.assert_close(found, brute_force(truth, members, fair, weight))


@pytest.mark.parametrize("shape", [(40,), (40, 1)], ids=["vector", "column"])
def test_one_member_gives_the_absolute_error_and_cannot_be_fair(backend, shape):
    truth, members = whole_numbers(1)
    call = partial(backend.call, xm.crps, truth, members.reshape(shape))
    backend.assert_close(call(), np.abs(members[:, 0] - truth).mean())
    with pytest.raises(ValueError, match="two or more members"):
        call(fair=True)


@each_kind
@pytest.mark.parametrize("shift", [2.0**52, -(2**62) - 1])
def test_values_far_from_0_keep_their_digits(backend, shift, fair):
    truth, members = whole_numbers(7)
    if backend.narrow:
        shift = 2.0**23 if isinstance(shift, float) else -(2**30) - 1
    found = backend.call(xm.crps, truth + shift, members + shift, fair=fair)
    backend.assert_close(found, brute_force(truth, members, fair))


def test_a_fair_score_of_0_is_not_rounded_below_it(backend):
    """It is 0 if at most one member lies on each side of the truth."""
    members = np.random.default_rng(0).random((200, 1, 3)) * [-1, 0, 1]
    found = backend.call(xm.crps, np.zeros(1), members, fair=True, axis=1)
    assert np.all((found >= 0) & (found < 1e-15))


def test_a_stream_gives_both_scores_and_keeps_to_one_number_of_members():
    truth, members = whole_numbers(5)
    stream = xm.Accumulator({"plain": xm.crps, "fair": partial(xm.crps, fair=True)})
    stream = stream.update(truth[:9], members[:9]).update(truth[9:], members[9:])
    expected = {"plain": brute_force(truth, members), "fair": brute_force(truth, members, True)}
    assert stream.compute() == pytest.approx(expected, rel=1e-12)
    with pytest.raises(ValueError, match="do not fit"):
        stream.update(truth, members[:, :4])


def test_no_table_of_the_pairs_is_made():
    truth, members = whole_numbers(4000, size=2)
    xm.crps(truth, members)
    tracemalloc.start()
    try:
        xm.crps(truth, members)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20 * members.nbytes


def test_refusals():
    truth, members = whole_numbers(3)
    with pytest.raises(ValueError, match="y_true must have one value per row"):
        xm.crps(members, members)
    with pytest.raises(TypeError, match="fair must be True or False"):
        xm.crps(truth, members, fair="yes")
    with pytest.raises(ValueError, match="members must be finite"):
        xm.crps([0], [[1, np.inf]])


@each_kind
@pytest.mark.only("torch")
def test_gradient_of_tensors(backend, fair):
    rng = np.random.default_rng(0)
    truth, members = rng.normal(size=6), rng.normal(size=(6, 5))
    leaf = backend.array(members).requires_grad_()
    xm.crps(backend.array(truth), leaf, fair=fair).backward()
    pairs = np.sign(members[:, :, None] - members[:, None, :]).sum(axis=2)
    expected = (np.sign(members - truth[:, None]) / 5 - pairs / (5 * (5 - fair))) / 6
    backend.assert_close(leaf.grad.cpu().numpy(), expected)


@pytest.mark.only("torch")
def test_a_perfect_member_has_no_slope(backend):
    leaf = backend.array(np.array([[2.0]])).requires_grad_()
    xm.crps(backend.array(np.array([2.0])), leaf).backward()
    assert leaf.grad.item() == 0


def test_an_error_near_the_greatest_float_does_not_overflow():
    assert xm.crps([0.0], [[1e308]]) == 1e308
    assert xm.crps([0.0], [[1, 2, 1e308]], fair=True) == pytest.approx(4 / 3, rel=1e-15)


def test_one_member_far_off_costs_the_fair_score_no_digits(backend):
    backend.assert_close(
        backend.call(xm.crps, np.zeros(1), np.array([[1, 2, 1e17]]), fair=True), 4 / 3
    )
