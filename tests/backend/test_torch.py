"""Tensors that need no gradient take NumPy's or CuPy's road, and come back as tensors."""

import pickle
import weakref

import numpy as np
import pytest

import xpmetrics as xm
from tests.examples import EXAMPLES
from xpmetrics._backend.numpy import NumPy

torch = pytest.importorskip("torch")
TRUTH, SCORE = EXAMPLES["roc_auc_score"].inputs()
AUC = xm.roc_auc_score(TRUTH, SCORE)


@pytest.fixture
def sorted_by_numpy(monkeypatch):
    seen, sort_classes = [], NumPy.sort_classes

    def spy(ops, scores, *others):
        seen.append(scores)
        return sort_classes(ops, scores, *others)

    monkeypatch.setattr(NumPy, "sort_classes", spy)
    return seen


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_numpy_reads_the_tensors_own_memory(sorted_by_numpy, dtype):
    score = torch.tensor(SCORE, dtype=getattr(torch, dtype), requires_grad=True)
    with torch.no_grad():
        found = xm.roc_auc_score(torch.tensor(TRUTH), score)
    assert (type(found), found.dtype, found.shape, found) == (torch.Tensor, torch.float64, (), AUC)
    assert [x.ctypes.data for x in sorted_by_numpy] == [score.data_ptr()]


def test_a_stream_holds_tensors_of_its_own():
    score = torch.tensor(SCORE, dtype=torch.bfloat16)
    stream = xm.Accumulator("roc_auc_score").update(TRUTH, score)
    score[:] = 0
    assert stream._streams[0].held["roc_auc_score"][0].pred.dtype == torch.bfloat16
    assert stream.update(TRUTH, torch.tensor(SCORE, requires_grad=True)).compute() == AUC


@pytest.mark.filterwarnings("ignore:`torch.jit.script`")  # which forward mode itself calls
def test_every_kind_of_derivative_still_works():
    truth, pred, ones = torch.zeros(2), torch.tensor([1.0, 2.0]), torch.ones(2)

    def loss(pred):
        return xm.mean_squared_error(truth, pred)

    leaf = pred.clone().requires_grad_()
    assert torch.autograd.grad(loss(leaf), leaf)[0].tolist() == [1, 2]
    assert torch.func.grad(loss)(pred).tolist() == [1, 2]
    with torch.autograd.forward_ad.dual_level():
        dual = loss(torch.autograd.forward_ad.make_dual(pred, ones))
        assert torch.autograd.forward_ad.unpack_dual(dual).tangent == 3
    weight = ones.clone().requires_grad_()
    assert xm.mean_squared_error(truth, pred, sample_weight=weight).requires_grad
    assert xm.mean_squared_error(truth[None], pred[None], multioutput=weight).requires_grad


def test_a_users_function_gets_tensors():
    seen = set()

    def hits(y_true, y_pred):
        seen.update(map(type, (y_true, y_pred)))
        return (y_true == y_pred).double().mean()

    tensors = torch.tensor(TRUTH), torch.tensor(SCORE)
    assert torch.is_tensor(xm.metric_at_thresholds(*tensors, hits).metric_values)
    xm.by_group(hits, *tensors, groups=TRUTH)
    assert seen == {torch.Tensor}


@pytest.mark.parametrize("dtype", [torch.uint16, torch.uint32, torch.uint64])
@pytest.mark.parametrize("needs_gradient", [False, True])
def test_unsigned_labels(dtype, needs_gradient):
    proba = torch.tensor([0.25, 0.5], requires_grad=needs_gradient)
    found = xm.brier_score_loss(torch.tensor([0, 1]).to(dtype), proba)
    assert found.item() == (0.25**2 + 0.5**2) / 2


def test_a_bfloat16_tensor_beside_a_numpy_prediction():
    assert xm.max_error(torch.tensor([1, 2], dtype=torch.bfloat16), np.array([1.0, 5.0])) == 3


def test_a_stream_lets_go_of_each_graph():
    weight = torch.ones(2, requires_grad=True)
    hidden = torch.tensor([0.25, 0.5])
    seen = weakref.ref(hidden)
    stream = xm.Accumulator(["log_loss", "roc_auc_score"]).update([0, 1], hidden * weight)
    del hidden
    assert seen() is None
    assert not stream.compute()["log_loss"].requires_grad


@pytest.mark.parametrize("metric", ["mean_squared_error", "roc_auc_score"])
def test_a_stream_that_has_had_tensors_gives_tensors(metric):
    empty = xm.Accumulator(metric)
    of_tensors, of_arrays = empty.update(TRUTH, torch.tensor(SCORE)), empty.update(TRUTH, SCORE)
    expected = of_arrays.update(TRUTH, SCORE).compute()
    for stream in (
        of_tensors.update(TRUTH, SCORE),
        of_arrays.update(TRUTH, torch.tensor(SCORE)),
        of_tensors.merge(of_arrays),
        of_arrays.merge(of_tensors),
        pickle.loads(pickle.dumps(of_tensors.merge(of_tensors))),
        xm.Accumulator(metric, like=torch.tensor(SCORE)).merge(of_arrays).update(TRUTH, SCORE),
    ):
        assert torch.is_tensor(found := stream.compute())
        assert found.item() == pytest.approx(expected, rel=1e-12)
    assert not torch.is_tensor(of_arrays.merge(of_arrays).compute())


@pytest.mark.parametrize("metric", [xm.mean_squared_error, xm.mean_absolute_error])
def test_bad_values_beside_a_gradient_are_named_unless_masked(metric):
    pred = torch.tensor([1.0, np.nan, 3.0], requires_grad=True)
    with pytest.raises(ValueError, match="found nan at position 1"):
        metric(torch.zeros(3), pred)
    metric(torch.zeros(3), pred, where=[True, False, True]).backward()
    assert pred.grad.isfinite().all()
    assert pred.grad[1] == 0


def test_plain_tensors_inside_a_transform_and_results_that_can_be_resized():
    truth, score = torch.tensor(TRUTH), torch.tensor(SCORE)
    slope = torch.func.grad(lambda x: x * xm.roc_auc_score(truth, score))(torch.tensor(1.0))
    assert slope == pytest.approx(AUC)
    assert xm.roc_curve(truth, score).fpr.resize_(10_000).shape == (10_000,)


def test_large_unsigned_ids_beside_a_gradient():
    ids = np.array([2**63 + 5, 1, 1, 2**63 + 5], np.uint64)
    values = torch.arange(4.0, requires_grad=True) ** 2
    assert xm.aggregate(values, ids).values.tolist() == [2.5, 4.5]


@pytest.mark.parametrize("metric", [xm.mean_squared_error, xm.roc_auc_score, xm.fit_llr])
def test_vmap_of_a_metric_names_axis(metric):
    truth, scores = torch.tensor(TRUTH), torch.tensor(np.stack([SCORE, SCORE]))
    with pytest.raises(TypeError, match=r"torch\.func\.vmap.*axis="):
        torch.func.vmap(lambda score: metric(truth, score))(scores)


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_vmap_around_a_gradient_and_of_work_that_reads_no_value():
    truth, preds = torch.zeros(2), torch.tensor([[1.0, 2.0], [3.0, 4.0]])
    with pytest.raises(TypeError, match="axis="):
        torch.func.vmap(torch.func.grad(lambda x: xm.mean_squared_error(truth, x)))(preds)
    assert xm.mean_squared_error(truth, preds, axis=1).tolist() == [2.5, 12.5]
    assert torch.func.jacfwd(lambda x: xm.mean_squared_error(truth, x))(preds[0]).tolist() == [1, 2]
    assert torch.func.vmap(xm.Affine(2.0, 1.0))(preds).tolist() == [[3, 5], [7, 9]]


# PyTorch gives itself this warning at any break in a graph, and does not show it.
@pytest.mark.filterwarnings("ignore:The .grad attribute of a Tensor that is not a leaf")
@pytest.mark.parametrize("loss", [xm.log_loss, xm.losses.hinge])
def test_a_loss_with_class_weights_runs_within_torch_compile(loss):
    labels, scores = torch.tensor([0, 1, 1]), torch.tensor([0.2, 0.5, 0.9], requires_grad=True)

    def step(scores):
        return loss(labels, scores, class_weight=[1, 2]).sum()

    expected, found = step(scores), torch.compile(step, backend="eager")(scores)
    assert torch.equal(found, expected)
    assert torch.equal(*(torch.autograd.grad(x, scores)[0] for x in (found, expected)))
