"""Rows and states are put together rightly, or refused."""

import pickle
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

import xpmetrics as xm
from tests.tools.streams.saved_states import FOLDER, KINDS, power_loss

TRUTH = np.arange(40).reshape(4, 10) % 2
PRED = np.where(np.arange(10) < np.array([[1], [2], [4], [5]]), 1 - TRUTH, TRUTH)


def on_each_replica(combine):
    jax = pytest.importorskip("jax")

    def step(truth, pred):
        return combine(jax, xm.Accumulator("accuracy_score").update(truth, pred))

    return jax, jax.vmap(step, axis_name="i")(TRUTH, PRED)


@pytest.mark.parametrize("collective", ["pmean", "psum", "pmax", "pmin"])
def test_a_collective_over_the_leaves_is_refused(collective):
    jax, stack = on_each_replica(lambda jax, acc: getattr(jax.lax, collective)(acc, "i"))
    mixed = jax.tree.map(lambda x: x[0], stack)
    for use in (xm.Accumulator.compute, xm.Accumulator.state_dict, lambda x: x.update([1], [1])):
        with pytest.raises(ValueError, match="all_reduce"):
            use(mixed)
    if collective == "pmean":
        with pytest.raises(ValueError, match="all_reduce"):
            jax.jit(xm.Accumulator.compute)(mixed)
        return
    assert np.isnan(jax.jit(xm.Accumulator.compute)(mixed))
    with pytest.raises(ValueError, match="all_reduce"):
        jax.jit(xm.Accumulator.update)(mixed, TRUTH[0], PRED[0]).compute()


def test_adding_the_leaves_of_host_states_is_refused():
    jax = pytest.importorskip("jax")
    a, b = (xm.Accumulator("accuracy_score").update(TRUTH[at], PRED[at]) for at in (0, 1))
    with pytest.raises(ValueError, match="merge"):
        jax.tree.map(np.add, a, b).compute()


def test_one_replica_can_be_taken_and_a_stack_says_what_to_do():
    jax, stack = on_each_replica(lambda jax, acc: acc.all_reduce("i"))
    assert jax.tree.map(lambda x: x[0], stack).compute() == pytest.approx(0.7)
    jax, stack = on_each_replica(lambda jax, acc: acc)
    with pytest.raises(ValueError, match=r"jax\.vmap\(xm\.Accumulator\.compute\)"):
        stack.compute()
    np.testing.assert_allclose(jax.vmap(xm.Accumulator.compute)(stack), [0.9, 0.8, 0.6, 0.5])


@pytest.mark.parametrize("ids", [[7, 8, 9], ["a", "b", "c"], np.uint64([1 << 63, 5, 6])])
def test_a_query_in_two_batches_is_refused(ids):
    empty = xm.Accumulator("reciprocal_rank")
    first = empty.update([1, 1], [2, 1], query=ids[:2])
    loaded = empty.load_state_dict(first.state_dict())
    for stream in (first, loaded, pickle.loads(pickle.dumps(first))):
        with pytest.raises(ValueError, match=f"query '?{ids[1]}'? has rows in two batches"):
            stream.update([0, 1], [2, 1], query=ids[1:])
        with pytest.raises(ValueError, match="num_queries="):
            stream.merge(empty.update([0], [1], query=ids[:1]))
        assert stream.update([0, 1], [2, 1], query=ids[1:], where=[False, True]).compute() == 1


def test_a_query_is_remembered_after_many_batches(backend):
    backend.traced = False  # a trace needs num_queries
    stream = xm.Accumulator("reciprocal_rank")

    def fed(stream, query):
        return stream.update(*map(backend.array, ([1], [1.0])), query=backend.array([query]))

    for query in (5, 3, 9, 1, 7):
        stream = fed(stream, query)
    for query in (5, 1, 7):
        with pytest.raises(ValueError, match="two batches"):
            fed(stream, query)


def test_num_queries_makes_ids_local_to_a_batch():
    stream = xm.Accumulator("reciprocal_rank", num_queries=1).update([1], [1], query=[0])
    assert stream.update([0, 1], [2, 1], query=[0, 0]).compute() == 0.75


@pytest.mark.parametrize("ids", [[1, 2, 2, 3, 3], list("abbcc"), [1.0, 2, np.nan, 3, 3]])
def test_a_masked_query_keeps_its_place(ids):
    kept = [True, False, False, True, True]
    found = xm.reciprocal_rank(
        [1, 1, 0, 0, 1], [5, 4, 3, 2, 1], query=ids, where=kept, per_query=True
    )
    np.testing.assert_array_equal(found, [1, np.nan, 0.5])


@dataclass
class Settings:
    power: float


def with_settings(xp, y_true, y_pred, settings):
    return xp.abs(y_true - y_pred) ** settings.power


def by_dataclass(power):
    term = partial(with_settings, settings=Settings(power))
    return xm.extend.from_means("power_loss", term, greater_is_better=False)


def by_default_argument(power):
    def term(xp, y_true, y_pred, power=power):
        return xp.abs(y_true - y_pred) ** power

    return xm.extend.from_means("power_loss", term, greater_is_better=False)


def by_global(power):
    term = eval("lambda xp, a, b: xp.abs(a - b) ** POWER", {"POWER": power})
    return xm.extend.from_means("power_loss", term, greater_is_better=False)


def by_global_settings(power):
    known = {"CONFIG": {"loss": Settings(power)}}
    known["helper"] = eval("lambda x: x ** CONFIG['loss'].power", known)
    term = eval("lambda xp, a, b: helper(xp.abs(a - b))", known)
    return xm.extend.from_means("power_loss", term, greater_is_better=False)


@pytest.mark.parametrize(
    "make", [power_loss, by_dataclass, by_default_argument, by_global, by_global_settings]
)
def test_a_state_of_your_own_metric_with_another_constant_is_refused(make):
    state = xm.Accumulator(make(2)).update([0], [3]).state_dict()
    assert xm.Accumulator(make(2.0)).load_state_dict(state).compute() == 9
    with pytest.raises(ValueError, match="constants"):
        xm.Accumulator(make(3)).load_state_dict(state)


def test_a_state_of_version_1_gains_the_constants_when_it_is_saved_again():
    with np.load(FOLDER / "version1-own.npz") as file:
        state = xm.Accumulator(power_loss(3)).load_state_dict(file).state_dict()
    with pytest.raises(ValueError, match="constants"):
        xm.Accumulator(power_loss(2)).load_state_dict(state)


def test_a_state_of_version_1_opens_with_ignore_index():
    metrics, options, _ = KINDS["logits"]
    with np.load(FOLDER / "version1-logits.npz") as file:
        plain = xm.Accumulator(metrics, **options).load_state_dict(file)
        masking = xm.Accumulator(metrics, **options, ignore_index=-100).load_state_dict(file)
    assert masking.update([-100], [[0.0, 1, 2]]).compute() == plain.compute()


def test_accumulators_of_the_same_queries_have_one_structure():
    jax = pytest.importorskip("jax")
    a, b = (xm.Accumulator("reciprocal_rank").update([1], [1], query=[7]) for _ in range(2))
    assert jax.tree.structure(a) == jax.tree.structure(b)
