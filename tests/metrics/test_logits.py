"""Logits of 32 bits or fewer are worked on in float32, and stay within the contract's 1e-6."""

import math
from decimal import Decimal, localcontext

import numpy as np
import pytest

import xpmetrics as xm

CLASSES = 3000


def exact_losses(truth, logits):
    with localcontext(prec=60):
        powers = [[Decimal(float(x)).exp() for x in row] for row in logits]
        return [float((sum(row) / row[own]).ln()) for row, own in zip(powers, truth, strict=True)]


def losses(backend, truth, logits):
    return backend.call(xm.losses.log_loss, truth, logits, from_logits=True)


@pytest.mark.core
@pytest.mark.parametrize(
    "dtype", [pytest.param("float16", marks=pytest.mark.never("strict")), "float32"]
)
def test_confident_rows_keep_their_small_losses(backend, dtype):
    rng = np.random.default_rng(0)
    levels, margins = np.meshgrid(
        [-300.3, -41.7, -20.1, 0, 0.37, 13.3, 33.1, 70.9, 900.7], [20, 35]
    )
    logits = levels.reshape(-1, 1) + rng.normal(size=(levels.size, 3)) / 4
    truth = np.arange(levels.size) % 3
    logits[np.arange(levels.size), truth] += margins.ravel()
    logits = logits.astype(dtype)
    np.testing.assert_allclose(losses(backend, truth, logits), exact_losses(truth, logits), 1e-6)


@pytest.mark.parametrize("margin", [-20, 0, 20])
def test_many_classes(backend, margin):
    logits, truth = np.random.default_rng(0).normal(size=(2, CLASSES)).astype(np.float32), [5, 2999]
    logits[[0, 1], truth] += margin
    found = losses(backend, np.array(truth), logits)
    np.testing.assert_allclose(found, exact_losses(truth, logits), 1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("as_columns", [False, True])
def test_infinite_huge_and_tied_logits(backend, dtype, as_columns):
    inf, ln = math.inf, math.log
    rows = [
        ([inf, 0, 1], 0),
        ([inf, inf, 1], ln(2)),
        ([0, inf, 1], inf),
        ([-inf, 0, 1], inf),
        ([-inf, -inf, -inf], ln(3)),
        ([2, -inf, 2], ln(2)),
        ([2.0**126, 2.0**126, -(2.0**126)], ln(2)),
        ([2.0**29 + 64, 2.0**29 + 128, 0], 64),
    ]
    logits, expected = zip(*rows, strict=True)
    truth = np.array([[1, 0, 0]] * len(rows)) if as_columns else np.zeros(len(rows), int)
    np.testing.assert_allclose(losses(backend, truth, np.array(logits, dtype)), expected, 1e-6)


def test_integer_logits_are_not_rounded(backend):
    logits = np.array([[2**30 + 1, 2**30]], np.int32)
    backend.assert_close(losses(backend, np.array([0]), logits), [math.log1p(1 / math.e)])


@pytest.mark.parametrize("column", [0, 1500, CLASSES - 1])
@pytest.mark.parametrize("metric", [xm.log_loss, xm.top_k_accuracy_score])
def test_nan_anywhere_in_a_long_row_is_found(backend, metric, column):
    logits = np.zeros((8, CLASSES), np.float32)
    logits[:, 1], logits[:, 2], logits[3, column] = np.inf, -np.inf, np.nan
    options = {"from_logits": True} if metric is xm.log_loss else {}
    backend.assert_refused(
        lambda: backend.call(metric, np.ones(8, int), logits, **options), rf"\(3, {column}\)"
    )


def test_top_k_counts_more_columns_than_a_byte_holds(backend):
    logits, truth = np.tile(np.arange(CLASSES, dtype=np.float32), (3, 1)), np.array([0, 999, 1000])
    backend.assert_close(backend.call(xm.top_k_accuracy_score, truth, logits, k=2000), 1 / 3)


@pytest.mark.only("jit")
def test_first_and_second_derivatives_at_tied_and_large_logits(backend):
    import jax

    logits = np.array([[0, 0, 0], [50, 50, 49], [-70, -71, -69]], np.float32)
    shares = np.exp(logits.astype(float)) / np.exp(logits.astype(float)).sum(1, keepdims=True)

    def loss(row):
        return xm.log_loss([0], row[None], from_logits=True)

    slopes, bends = (jax.jit(jax.vmap(of(loss)))(logits) for of in (jax.grad, jax.hessian))
    np.testing.assert_allclose(slopes, shares - [1, 0, 0], atol=1e-6)
    np.testing.assert_allclose(bends, [np.diag(p) - np.outer(p, p) for p in shares], atol=1e-6)


@pytest.mark.only("jit")
@pytest.mark.never("portable")  # whose every sum is in float64
@pytest.mark.parametrize("metric", [xm.log_loss, xm.top_k_accuracy_score])
def test_no_logit_is_widened_to_64_bits(backend, metric):
    import jax

    options = {"from_logits": True} if metric is xm.log_loss else {}
    shapes = jax.ShapeDtypeStruct((64,), "int32"), jax.ShapeDtypeStruct((64, 32_000), "bfloat16")
    program = jax.jit(lambda *arrays: metric(*arrays, **options)).lower(*shapes).as_text()
    assert "64x32000xf32" in program
    assert "64x32000xf64" not in program
