"""Rows of logits so long that each backend sums their exponentials in its own way."""

import numpy as np
import pytest
from scipy.special import log_softmax, softmax

import xpmetrics as xm

ROWS, CLASSES = 70, 2_051  # no multiple of the stretches that JAX sums in
RNG = np.random.default_rng(0)
LABELS = np.array([0, CLASSES - 1, *RNG.integers(CLASSES, size=ROWS - 2)])
LOGITS = 3 * RNG.standard_normal((ROWS, CLASSES), np.float32)
LOGITS[2] += 500
LOGITS[3] -= 500
LOGITS[4, LABELS[4]] = 40  # so confident that 1 - p is lost in float64
LOGITS[5, LABELS[5] - 1] = -np.inf
OWN = np.arange(CLASSES) == LABELS[:, None]
DIRECTION = RNG.standard_normal(LOGITS.shape, np.float32)


def shares():
    return softmax(LOGITS.astype(float), axis=1)


def gradient_of_the_sum():
    rivals = np.where(OWN, 0, shares())
    return rivals - OWN * rivals.sum(axis=1, keepdims=True)


def second_derivative_along_the_direction():
    return shares() * (DIRECTION - (shares() * DIRECTION).sum(axis=1, keepdims=True))


def summed(logits):
    return xm.log_loss(LABELS, logits, from_logits=True, normalize=False)


@pytest.mark.core
def test_each_loss(backend):
    expected = -log_softmax(LOGITS.astype(float), axis=1)[OWN]
    expected[4] = np.where(OWN, 0, shares())[4].sum()
    found = backend.call(xm.losses.log_loss, LABELS, LOGITS, from_logits=True)
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_an_infinite_logit_takes_the_whole_probability(backend):
    logits = np.where(OWN, np.inf, LOGITS)
    assert backend.call(xm.log_loss, LABELS, logits, from_logits=True) == 0


def test_equal_infinite_logits_share_the_probability(backend):
    logits = LOGITS.copy()
    logits[0, [0, 7, 2_000]], logits[1], logits[6, LABELS[6] - 1] = np.inf, -np.inf, np.inf
    expected = xm.losses.log_loss(LABELS, LOGITS, from_logits=True)
    expected[[0, 1, 6]] = np.log(3), np.log(CLASSES), np.inf
    found = backend.call(xm.losses.log_loss, LABELS, logits, from_logits=True)
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_a_row_with_no_possible_rival_has_no_loss(backend):
    logits = np.where(OWN, LOGITS, -np.inf)
    assert backend.call(xm.log_loss, LABELS, logits, from_logits=True) == 0


@pytest.mark.parametrize("lead", [0, 30])
@pytest.mark.parametrize(("rows", "others"), [(20, 126), (600, 257), (2, 2_000), (20, 40_000)])
def test_equal_rivals_whose_roundings_all_add_up(backend, lead, rows, others):
    """One rival stands out, and all the others lie at one distance below it."""
    rng = np.random.default_rng(0)
    for _ in range(10):
        top_rival = rng.normal(0, 6, rows).astype(np.float32)
        own, rest = top_rival + lead, top_rival - rng.uniform(0, 19, rows).astype(np.float32)
        odds = sum(n * np.exp(x.astype(float) - own) for n, x in ((1, top_rival), (others, rest)))
        logits = np.column_stack([own, top_rival, rest[:, None].repeat(others, axis=1)])
        found = backend.call(xm.losses.log_loss, np.zeros(rows, int), logits, from_logits=True)
        np.testing.assert_allclose(found, np.log1p(odds), rtol=1e-6)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_tensors_of_16_bits_are_worked_on_in_float32(dtype):
    torch = pytest.importorskip("torch")
    narrow = torch.tensor(LOGITS).to(getattr(torch, dtype)).requires_grad_()
    wide = narrow.detach().float().requires_grad_()
    assert summed(narrow.detach()).item() == pytest.approx(summed(wide).item(), rel=1e-6)
    (found,), (expected,) = (torch.autograd.grad(summed(x), x) for x in (narrow, wide))
    torch.testing.assert_close(found, expected.to(narrow.dtype))


def test_a_retained_graph_gives_its_gradient_twice():
    torch = pytest.importorskip("torch")
    logits = torch.tensor(LOGITS, requires_grad=True)
    loss = summed(logits)
    for _ in range(2):
        loss.backward(retain_graph=True)
    np.testing.assert_allclose(logits.grad, 2 * gradient_of_the_sum(), rtol=1e-5, atol=1e-37)


def test_nan_is_named_unless_its_row_is_masked():
    logits = LOGITS.copy()
    logits[7, 100] = np.nan
    with pytest.raises(ValueError, match=r"NaN.*\(7, 100\)"):
        summed(logits)
    kept = np.arange(ROWS) != 7
    found = xm.log_loss(LABELS, logits, from_logits=True, where=kept)
    assert found == pytest.approx(xm.log_loss(LABELS[kept], LOGITS[kept], from_logits=True))


def test_nan_beside_a_gradient_is_named_unless_its_row_is_masked():
    torch = pytest.importorskip("torch")
    logits = torch.tensor(LOGITS)
    logits[7, 100] = np.nan
    with pytest.raises(ValueError, match=r"NaN.*\(7, 100\)"):
        summed(logits.requires_grad_())
    kept = np.arange(ROWS) != 7
    xm.log_loss(LABELS, logits, from_logits=True, normalize=False, where=kept).backward()
    np.testing.assert_allclose(logits.grad, gradient_of_the_sum() * kept[:, None], atol=1e-6)


def test_derivatives_in_pytorch():
    torch = pytest.importorskip("torch")
    logits = torch.tensor(LOGITS, requires_grad=True)
    (gradient,) = torch.autograd.grad(summed(logits), logits)
    np.testing.assert_allclose(gradient, gradient_of_the_sum(), rtol=1e-5, atol=1e-37)
    (gradient,) = torch.autograd.grad(summed(logits), logits, create_graph=True)
    (second,) = torch.autograd.grad(gradient, logits, torch.tensor(DIRECTION))
    np.testing.assert_allclose(second, second_derivative_along_the_direction(), atol=1e-6)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
@pytest.mark.parametrize("label", [0, 1, 3])
def test_second_derivatives_where_the_top_logit_is_tied_in_pytorch(dtype, label):
    torch = pytest.importorskip("torch")
    logits = torch.tensor([[1, 1, 1, -0.5]], dtype=getattr(torch, dtype))
    found = torch.autograd.functional.hessian(
        lambda x: xm.log_loss([label], x, from_logits=True), logits
    )
    share = softmax([1, 1, 1, -0.5])
    expected = torch.tensor(np.diag(share) - np.outer(share, share)).to(logits.dtype)
    torch.testing.assert_close(found.reshape(4, 4), expected)


@pytest.mark.parametrize("create_graph", [False, True])
def test_a_hook_on_the_logits_runs_once(create_graph):
    torch = pytest.importorskip("torch")
    logits = torch.tensor(LOGITS, requires_grad=True)
    logits.register_hook(lambda slope: slope / 2)
    (gradient,) = torch.autograd.grad(summed(logits), logits, create_graph=create_graph)
    np.testing.assert_allclose(2 * gradient.detach(), gradient_of_the_sum(), atol=1e-6)


def test_the_gradient_ignores_the_default_device():
    torch = pytest.importorskip("torch")
    logits = torch.tensor(LOGITS, requires_grad=True)
    with torch.device("meta"):
        summed(logits).backward()
    np.testing.assert_allclose(logits.grad, gradient_of_the_sum(), atol=1e-6)


@pytest.mark.filterwarnings("ignore:`torch.jit.script`")  # which forward mode itself calls
def test_a_tangent_on_the_incoming_slope_is_carried_along():
    torch = pytest.importorskip("torch")
    forward = torch.autograd.forward_ad
    logits, one = torch.tensor(LOGITS, requires_grad=True), torch.ones((), dtype=torch.float64)
    with forward.dual_level():
        (gradient,) = torch.autograd.grad(summed(logits), logits, forward.make_dual(one, one))
        tangent = forward.unpack_dual(gradient).tangent
    np.testing.assert_allclose(tangent, gradient_of_the_sum(), atol=1e-6)


def test_the_confidence_keeps_its_gradient_in_pytorch():
    torch = pytest.importorskip("torch")
    logits = torch.tensor(LOGITS[6:12, :5], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda x: xm.calibration_error(np.arange(6) % 5, x, from_logits=True), logits
    )


def test_derivatives_in_jax():
    jax = pytest.importorskip("jax")

    @jax.jit
    def derivatives(logits, direction):
        forward = jax.jvp(summed, (logits,), (direction,))[1]
        return forward, *jax.jvp(jax.grad(summed), (logits,), (direction,))

    forward, gradient, second = derivatives(LOGITS, DIRECTION)
    np.testing.assert_allclose(gradient, gradient_of_the_sum(), rtol=1e-5, atol=1e-37)
    np.testing.assert_allclose(forward, (gradient_of_the_sum() * DIRECTION).sum(), rtol=1e-5)
    np.testing.assert_allclose(second, second_derivative_along_the_direction(), atol=1e-6)
    nothing_likely = np.full_like(LOGITS, -np.inf)
    assert not derivatives(nothing_likely, DIRECTION)[1].any()


def test_an_infinite_logit_puts_no_nan_into_the_derivatives_in_jax():
    jax = pytest.importorskip("jax")
    logits = LOGITS.copy()
    logits[0, :2], logits[1] = np.inf, -np.inf
    gradient = jax.grad(summed)
    second = jax.jit(jax.grad(lambda x: (gradient(x) * DIRECTION).sum()))(logits)
    assert not second[:2].any()
    np.testing.assert_allclose(second[2:], second_derivative_along_the_direction()[2:], atol=1e-6)


def test_long_rows_under_vmap_and_across_devices_in_jax():
    jax = pytest.importorskip("jax")
    logits = np.stack([LOGITS, LOGITS])
    logits[1, 0, :2] = np.inf
    expected, mapped = list(map(summed, logits)), jax.vmap(summed)
    np.testing.assert_allclose(jax.jit(mapped)(logits), expected, rtol=1e-6)
    mesh, each = jax.sharding.Mesh(jax.devices()[:2], "cards"), jax.sharding.PartitionSpec("cards")
    across = jax.shard_map(lambda x: summed(x[0])[None], mesh=mesh, in_specs=each, out_specs=each)
    count = mesh.size
    np.testing.assert_allclose(jax.jit(across)(logits[-count:]), expected[-count:], rtol=1e-6)


def test_the_sum_that_a_gpu_takes_in_jax_gives_the_same(monkeypatch):
    jax = pytest.importorskip("jax")
    from xpmetrics._backend.jax import softmax as in_jax

    monkeypatch.setattr(in_jax, "_summed_in_stretches", in_jax._summed_with_a_mask)
    loss, gradient = jax.jit(jax.value_and_grad(lambda logits: summed(logits)))(LOGITS)
    np.testing.assert_allclose(loss, summed(LOGITS), rtol=1e-6)
    np.testing.assert_allclose(gradient, gradient_of_the_sum(), rtol=1e-5, atol=1e-37)
