"""A list of cutoffs gives what each gives alone, for work that follows rows + queries * cutoffs."""

import sys
from functools import partial

import numpy as np
import pytest

import xpmetrics as xm
from tests.metrics.retrieval.lists import by_definition, dense, flat

FUNCTIONS = {
    "precision": xm.precision_at_k,
    "recall": xm.recall_at_k,
    "hit_rate": xm.hit_rate_at_k,
    "rr": xm.reciprocal_rank,
    "ap": xm.average_precision_at_k,
    "ndcg": xm.ndcg_at_k,
}
each_metric = pytest.mark.parametrize("name", FUNCTIONS)
each_layout = pytest.mark.parametrize("layout", ["dense", "flat", "search"])


def caller(layout, items, queries=8):
    """A function that takes a metric and its options, over lists with many ties."""
    if layout == "search":
        rng = np.random.default_rng(0)
        vectors, labels = rng.integers(-2, 3, size=(items, 3)), np.arange(items) % 3
        given = {"gallery": vectors, "gallery_labels": labels, "similarity": "dot"}
        given |= {"gallery_source": np.arange(items) % 5, "source": np.arange(queries) % 5}
        return lambda metric, k, **options: xm.evaluate_search(
            partial(metric, k=k), labels[:queries], vectors[:queries], **given, **options
        )
    grade, score, keep = dense(4, queries, items, levels=items // 4)
    given = {"where": keep}
    if layout == "flat":
        grade, score, query = flat(grade, score, keep)
        given = {"query": query}
    return lambda metric, k, **options: metric(grade, score, k=k, **given, **options)


@each_layout
@pytest.mark.parametrize("ties", ["mean", "worst", "best", "first"])
@pytest.mark.parametrize("deepest", [7, 33])
def test_each_cutoff_gives_what_it_gives_alone(layout, ties, deepest):
    call = partial(caller(layout, items=30), ties=ties, per_query=True)
    for name, metric in FUNCTIONS.items():
        cutoffs = [3, *range(deepest, 0, -2), 3]
        if deepest > 30:
            cutoffs += {"ap": ["R", None, "R"], "rr": [None], "ndcg": [None]}.get(name, [2**40])
        alone = np.stack([call(metric, k) for k in cutoffs], axis=-1)
        np.testing.assert_allclose(call(metric, cutoffs), alone, 1e-14, 1e-16, err_msg=name)


@pytest.mark.compiles
def test_cutoffs_in_any_order_on_every_backend(backend):
    (grade, score, keep), cutoffs = dense(), [4, 1, 9, 4, 2]
    metrics = {name: partial(metric, k=cutoffs) for name, metric in FUNCTIONS.items()}
    metrics["with_r"] = partial(xm.average_precision_at_k, k=[2, "R"])
    found = backend.call(partial(xm.evaluate, metrics, per_query=True), grade, score, where=keep)
    for name in FUNCTIONS:
        backend.assert_close(found[name], by_definition(name, grade, score, keep, cutoffs=cutoffs))
    with_r = [by_definition(name, grade, score, keep, cutoffs=[2]) for name in ("ap", "map_at_r")]
    backend.assert_close(found["with_r"], np.column_stack(with_r))


def test_a_perfect_ranking_scores_exactly_one_at_every_cutoff():
    grade = np.sort(np.random.default_rng(0).random((3, 200)))
    assert np.all(xm.ndcg_at_k(grade, grade, k=range(1, 201)) == 1)


def test_a_tie_that_is_read_in_several_rounds():
    labels, cutoffs = np.arange(2500), [1, 1024, 1025, 2049, 2500]
    given = {"gallery": np.ones((2500, 1)), "gallery_labels": labels}
    found = xm.evaluate_search(partial(xm.hit_rate_at_k, k=cutoffs), [0], [[1.0]], **given)
    np.testing.assert_allclose(found, np.array(cutoffs) / 2500, rtol=1e-12)


def work_of(call):
    """How many arrays the Python functions under `call` return, and how many elements in all."""
    sizes = []

    def note(frame, event, result):
        if event == "return" and isinstance(result, np.ndarray):
            sizes.append(result.size)

    earlier = sys.getprofile()
    sys.setprofile(note)
    try:
        call()
    finally:
        sys.setprofile(earlier)
    return len(sizes), sum(sizes)


@each_metric
@each_layout
def test_work_follows_rows_plus_queries_times_cutoffs(layout, name):
    queries, items = 8, 400
    call = partial(caller(layout, items, queries), FUNCTIONS[name])
    call([1, items])  # the first call also imports
    few, every = (work_of(partial(call, k)) for k in ([1, items], range(1, items + 1)))
    assert every[0] <= few[0] + 10
    # A pass over the rows for each cutoff would return thousands of elements for each value.
    assert every[1] <= few[1] + 200 * queries * items


@each_metric
@pytest.mark.parametrize("layout", ["dense", "flat"])
@pytest.mark.only("jit")
def test_a_traced_program_does_not_grow_with_the_cutoffs(backend, layout, name):
    import jax

    grade, score, keep = dense(items=100)
    given = {}
    if layout == "flat":
        grade, score, query = flat(grade, score, keep)
        given = {"query": query, "num_queries": len(keep)}

    def operations(k):
        program = jax.jit(partial(FUNCTIONS[name], k=k, **given)).lower(grade, score)
        return program.as_text().count(" = ")

    assert operations(range(1, 101)) <= operations([1, 50, 100])
