"""A fitted map keeps its columns' names, and its digits where JAX narrows it to float32."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest

import xpmetrics as xm

RNG = np.random.default_rng(0)
Y = RNG.random(400) < 0.4
SCORE, OTHER = 2 * Y + RNG.normal(size=400), 100 * (Y + RNG.normal(size=400))
WHOLE = (2**25 + np.round(4 * SCORE)).astype(np.int32)


@pytest.fixture
def jax():
    jax = pytest.importorskip("jax")
    with jax.enable_x64(False):
        yield jax


@pytest.fixture(params=["pandas", "polars"])
def frame(request):
    return pytest.importorskip(request.param).DataFrame({"a": SCORE, "b": OTHER})


def applied(fitted, scores):
    return fitted(scores)


def test_columns_are_matched_by_name(frame):
    fitted = xm.fit_llr(Y, frame)
    expected = fitted(frame.to_numpy())
    copies = [pickle.loads(pickle.dumps(fitted)), copy.deepcopy(fitted)]
    for each in [fitted, *copies, fitted._replace(offset=fitted.offset)]:
        np.testing.assert_array_equal(each(frame[["b", "a"]]), expected)
    scale, offset = fitted
    assert isinstance(fitted, xm.Affine)
    assert repr(fitted) == repr(xm.Affine(scale, offset))


def test_names_hold_across_libraries_and_for_one_row(frame):
    fitted, other = xm.fit_llr(Y, frame), pytest.importorskip("pandas").DataFrame()
    other["b"], other["a"] = OTHER, SCORE
    np.testing.assert_array_equal(fitted(other), fitted(frame))
    assert fitted(other.iloc[3]) == fitted(frame)[3]


@pytest.mark.parametrize("names", ["ac", "a", "abc"])
def test_other_names_are_refused(frame, names):
    with pytest.raises(ValueError, match=r"fitted to the columns \['a', 'b'\].*to_numpy"):
        xm.fit_llr(Y, frame)(type(frame)(dict.fromkeys(names, SCORE)))


def test_a_map_with_names_is_a_pytree(jax, frame):
    fitted, scores = xm.fit_llr(Y, frame), frame.to_numpy()
    assert len(jax.tree.leaves(fitted)) == 2
    moved = jax.tree.map(np.asarray, jax.jit(lambda same: same)(fitted))
    np.testing.assert_allclose(moved(frame[["b", "a"]]), fitted(frame), atol=1e-5)
    slopes = jax.grad(lambda each: each(scores).mean())(fitted)
    np.testing.assert_allclose(slopes.scale, scores.mean(0), rtol=1e-5)


@pytest.mark.parametrize(
    "scores",
    [WHOLE, 1 + SCORE * 1e-7, np.exp(100 * SCORE - 400), np.exp(100 * SCORE)],
    ids=["int32", "close", "tiny", "huge"],
)
def test_an_isotonic_map_as_an_argument_of_jit(jax, scores):
    fitted = xm.fit_isotonic(Y, scores)
    at = scores if scores.dtype == np.int32 else np.clip(scores, 0, 1e38).astype(np.float32)
    at = np.where(at < 1e-37, 0, at)  # XLA takes denormal scores for 0
    with np.errstate(over="ignore"):  # in JAX's own cast of the arguments
        found = jax.jit(applied)(fitted, at)
    np.testing.assert_allclose(found, fitted(at), atol=1e-6)


@pytest.mark.parametrize("fit", [xm.fit_llr, xm.fit_temperature])
def test_the_other_maps_of_large_integers_as_arguments_of_jit(jax, fit):
    scores = WHOLE if fit is xm.fit_llr else (WHOLE - 2**25 - 4) * 2**22
    fitted = fit(Y, scores)
    np.testing.assert_allclose(jax.jit(applied)(fitted, scores), fitted(scores), atol=1e-5)


def test_an_affine_fit_of_large_integers(backend):
    found = backend.call(lambda y, x: xm.fit_llr(y, x)(x), Y, WHOLE)
    np.testing.assert_allclose(found, xm.fit_llr(Y, WHOLE)(WHOLE), atol=1e-5)


@pytest.mark.never("jit")
def test_an_isotonic_fit_of_large_integers(backend):
    found = backend.call(lambda y, x: xm.fit_isotonic(y, x)(x), Y, WHOLE)
    backend.assert_close(found, xm.fit_isotonic(Y, WHOLE)(WHOLE))


def test_a_batch_of_such_maps_under_vmap_grad_and_export(jax):
    pytest.importorskip("flatbuffers")
    scores = np.stack([WHOLE, WHOLE + 1000])
    fitted = jax.jit(jax.vmap(lambda x: xm.fit_llr(Y, x)))(scores)
    expected = xm.fit_llr(Y, scores, axis=1)(scores, axis=1)
    np.testing.assert_allclose(jax.vmap(applied)(fitted, scores), expected, atol=1e-5)
    assert jax.grad(lambda each: each(scores, axis=1).sum())(fitted).offset.tolist() == [400, 400]
    exported = jax.export.export(jax.jit(jax.vmap(applied)))(fitted, scores).serialize()
    found = jax.export.deserialize(exported).call(fitted, scores)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_an_ordinary_affine_map_is_a_plain_named_tuple():
    assert type(xm.fit_llr(Y, SCORE)) is xm.Affine


def test_a_map_from_before_jax_was_imported_warns_once(jax):
    program = """if True:
        import warnings, numpy as np, xpmetrics as xm
        scores = np.arange(4, dtype=np.int32) + 2**25
        fitted = xm.fit_isotonic([0, 1, 0, 1], scores)
        import jax
        step = jax.jit(lambda each, x: each(x))
        with warnings.catch_warnings(record=True) as caught:
            step(fitted, scores)
            assert step(fitted, scores).tolist() == [0, 0.5, 0.5, 1]
        assert ["before JAX" in str(each.message) for each in caught] == [True]
    """
    subprocess.run([sys.executable, "-c", program], check=True)
