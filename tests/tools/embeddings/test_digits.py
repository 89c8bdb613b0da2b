"""Sets whose ties or whose order plain products would lose."""

from fractions import Fraction
from functools import partial

import numpy as np
import pytest

import cuda_stand_in
import xpmetrics as xm
from tests.tools.embeddings.sets import matrix
from tests.tools.embeddings.test_search import open_set_by_definition
from xpmetrics._backend import HOST, backend_for
from xpmetrics._statistics.embeddings.vectors import Scoring
from xpmetrics._tools.embeddings import survey

ROWS = 91
LABEL = np.arange(ROWS) % 13
PAIRS = {"auc": "roc_auc_score", "ap": "average_precision_score"}
SIMILARITIES = ["cosine", "dot", "sqeuclidean"]
eager = pytest.mark.never("jit")


def noisy(width=24, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(13, width))[LABEL] + 1.5 * rng.normal(size=(ROWS, width))


def order_of_codes(whole, similarity):
    """Whole numbers in the exact order of the scores."""
    if similarity != "cosine":
        return matrix(whole, whole, similarity)
    dots = (whole @ whole.T).astype(int).tolist()
    signed_squares = [
        [Fraction(x * abs(x), dots[i][i] * dots[j][j]) for j, x in enumerate(row)]
        for i, row in enumerate(dots)
    ]
    return np.unique(signed_squares, return_inverse=True)[1].reshape(ROWS, ROWS).astype(float)


def codes(kind, scale, dtype, similarity):
    whole = {"signs": np.sign(noisy()), "bits": 1.0 * (noisy() > 0), "levels": noisy(8).round()}[
        kind
    ]
    if scale == "normalised":
        scale = 1 / np.linalg.norm(whole, axis=1, keepdims=True)
    return (whole * scale).astype(dtype), order_of_codes(whole, similarity)


def duplicates(distinct, offset, dtype, similarity):
    """Rows drawn from a few vectors, whatever their labels."""
    few = (noisy(40)[:distinct] + offset).astype(dtype)
    which = np.random.default_rng(1).integers(distinct, size=ROWS)
    scores = matrix(few, few, similarity)
    scores = np.maximum(scores, scores.T)
    if similarity == "cosine":
        np.fill_diagonal(scores, 1)
    return few[which], scores[which][:, which]


def crowded(clusters, offset, dtype, similarity):
    centres = np.random.default_rng(1).normal(size=(clusters, 24))
    vectors = (noisy() + offset * centres[LABEL % clusters]).astype(dtype)
    return vectors, matrix(vectors, vectors, similarity)


def tiny(dtype, similarity):
    vectors = (noisy() * 1e-25).astype(dtype)
    return vectors, matrix(vectors, vectors, similarity)


def case(make, *arguments):
    name = "-".join(map(str, [make.__name__, *arguments]))
    return pytest.param(partial(make, *arguments), arguments[-1], id=name)


ONE_OF_EACH = [
    case(codes, "signs", 1, "f4", "cosine"),
    case(codes, "levels", 0.1, "f4", "sqeuclidean"),
    case(duplicates, 9, 0, "f4", "cosine"),
    case(duplicates, 9, 3000, "f4", "sqeuclidean"),
    case(crowded, 1, 3000, "f4", "cosine"),
]
ALL_SETS = [
    *(
        case(make, *arguments, dtype, similarity)
        for make, *arguments in [
            *((codes, kind, x) for kind in ("signs", "bits", "levels") for x in (1, 0.1, 4097)),
            *((duplicates, *x) for x in [(1, 0), (9, 0), (80, 0), (9, 3000)]),
            (crowded, 1, 3000),
            (crowded, 4, 3000),
            (tiny,),
        ]
        for dtype in ("f4", "f8")
        for similarity in SIMILARITIES
    ),
    case(codes, "bits", "normalised", "f4", "cosine"),
    case(codes, "levels", 1, "i1", "cosine"),
    case(codes, "signs", 0.3, "f2", "dot"),
    case(crowded, 4, 1e8, "f8", "sqeuclidean"),
]


def check_pairs_and_search(call, close, vectors, scores, similarity):
    is_mate, upper = LABEL[:, None] == LABEL, np.triu_indices(ROWS, 1)
    found = call(xm.evaluate_pairs, PAIRS, LABEL, vectors, similarity=similarity)
    for name, value in xm.evaluate(PAIRS, is_mate[upper], scores[upper]).items():
        close(found[name], value)
    found = call(
        xm.evaluate_search, "average_precision_at_k", LABEL, vectors, similarity=similarity
    )
    close(found, xm.average_precision_at_k(is_mate, scores, where=~np.eye(ROWS, dtype=bool)))


@eager
@pytest.mark.parametrize(("make", "similarity"), ONE_OF_EACH)
def test_on_every_backend(backend, make, similarity):
    check_pairs_and_search(backend.call, backend.assert_close, *make(), similarity)


@pytest.mark.parametrize(("make", "similarity"), ALL_SETS)
def test_every_tool_keeps_the_ties_and_the_order(small_tiles, make, similarity):
    (vectors, scores), close = make(), partial(np.testing.assert_allclose, rtol=1e-12)
    check_pairs_and_search(lambda f, *a, **k: f(*a, **k), close, vectors, scores, similarity)
    enrolled = (np.arange(ROWS) < 50) & (LABEL < 9)
    probes, across = (LABEL[~enrolled], vectors[~enrolled]), scores[~enrolled][:, enrolled]
    other = {"gallery": vectors[enrolled], "gallery_labels": LABEL[enrolled]}
    truth = probes[0][:, None] == LABEL[enrolled]
    expected = xm.roc_auc_score(truth.ravel(), across.ravel())
    close(xm.evaluate_pairs("roc_auc_score", *probes, **other, similarity=similarity), expected)
    listed = np.indices(truth.shape).reshape(2, -1)
    found = xm.pair_scores(probes[1], *listed, gallery=other["gallery"], similarity=similarity)
    close(xm.roc_auc_score(truth.ravel(), found), expected)
    found = xm.fnir_at_fpir(*probes, **other, max_fpir=0.5, similarity=similarity)
    close(found.value, open_set_by_definition(probes[0], across, LABEL[enrolled], 0.5, 1)[0])


@pytest.mark.parametrize(("make", "similarity"), ONE_OF_EACH)
def test_listed_pairs(backend, make, similarity):
    (vectors, scores), upper = make(), np.triu_indices(ROWS, 1)
    call = partial(backend.call, xm.pair_scores, vectors, *upper, similarity=similarity)
    if backend.narrow and make.func is crowded:  # a float32 result cannot hold these cosines
        backend.assert_refused(call, "enable JAX's x64")
        return
    truth = (LABEL[:, None] == LABEL)[upper]
    backend.assert_close(xm.roc_auc_score(truth, call()), xm.roc_auc_score(truth, scores[upper]))


@pytest.mark.parametrize(("make", "similarity"), ONE_OF_EACH)
def test_dask_and_masked_rows(small_tiles, make, similarity):
    da = pytest.importorskip("dask.array")
    vectors, keep = make()[0], np.arange(ROWS) % 5 > 0
    call = partial(xm.evaluate_pairs, "equal_error_rate", similarity=similarity)
    expected, masked = call(LABEL[keep], vectors[keep]), np.where(keep[:, None], vectors, np.nan)
    assert call(LABEL, masked, where=keep) == expected
    assert call(LABEL, da.from_array(masked, chunks=(30, 5)), where=keep).compute() == expected


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_a_collapsed_model_gets_chance(dtype, similarity):
    vectors = np.tile(noisy(128)[0].astype(dtype), (1001, 1))
    call = partial(xm.evaluate_pairs, similarity=similarity)
    assert call("roc_auc_score", np.arange(1001) // 11, vectors) == 0.5


def test_a_stray_row_does_not_cost_the_codes_their_ties():
    vectors = np.sign(noisy()).astype("f4")
    vectors[0] = noisy()[0]
    upper = np.triu_indices(ROWS, 1)
    expected = matrix(vectors, vectors, "cosine").round(12)[upper]
    found = xm.evaluate_pairs("roc_auc_score", LABEL, vectors)
    assert found == xm.roc_auc_score((LABEL[:, None] == LABEL)[upper], expected)


@pytest.mark.parametrize(
    ("vectors", "similarity", "match"),
    [(noisy() + 1e9, "cosine", "subtract their mean"), (noisy() * 1e-170, "dot", "scale them up")],
)
def test_what_float64_cannot_tell_apart_is_refused(vectors, similarity, match):
    with pytest.raises(ValueError, match=match):
        xm.evaluate_search("r_precision", LABEL, vectors, similarity=similarity)


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("offset", [0, 3])
def test_ordinary_embeddings_stay_in_float32(similarity, offset):
    vectors = (np.random.default_rng(0).normal(size=(20_000, 32)) + offset).astype("f4")
    plain = Scoring.plain(HOST, similarity, {"embeddings": vectors})
    assert survey.checked_scoring(HOST, plain, {"embeddings": vectors}, None) is plain


def test_one_duplicate_among_many_rows_is_found():
    vectors = np.random.default_rng(0).normal(size=(20_000, 32)).astype("f4")
    matrices = {"embeddings": vectors[:50], "gallery": vectors[49:]}
    plain = Scoring.plain(HOST, "cosine", matrices)
    assert survey.checked_scoring(HOST, plain, matrices, None).precision == "rounded"


@pytest.mark.only("cupy", "standin")
@pytest.mark.never("unfused")
def test_ordinary_embeddings_are_checked_and_surveyed_in_one_wait(backend):
    def work(ops, vectors):
        matrices = {"embeddings": vectors}
        with cuda_stand_in.metering() as meter:
            survey.checked_scoring(ops, Scoring.plain(ops, "cosine", matrices), matrices, None)
        return meter.waits

    vectors = backend.array(noisy().astype("f4"))
    assert backend_for(vectors).runner.run(work, [vectors]) == 1
