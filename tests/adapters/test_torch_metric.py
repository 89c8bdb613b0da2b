"""`torch_metric` in the real torchmetrics and Lightning, and under DDP on two processes."""

import copy
import io
import pickle
import sys
from functools import partial

import numpy as np
import pytest
from sklearn import metrics as sk

import xpmetrics as xm

torchmetrics = pytest.importorskip("torchmetrics")
torch = pytest.importorskip("torch")

RNG = np.random.default_rng(0)
LABELS = torch.tensor(RNG.integers(3, size=101))
LOGITS = (torch.tensor(RNG.normal(size=(101, 3))) + torch.eye(3)[LABELS]).float()
METRICS = {
    "loss": "log_loss",
    "f1": partial(xm.f1_score, average="macro"),
    "auc": partial(xm.roc_auc_score, multi_class="ovr"),
}


def expected(rows=slice(None)):
    labels, proba = LABELS[rows], LOGITS[rows].double().softmax(dim=1).numpy()
    return {
        "loss": sk.log_loss(labels, proba),
        "f1": sk.f1_score(labels, proba.argmax(axis=1), average="macro"),
        "auc": sk.roc_auc_score(labels, proba, multi_class="ovr"),
    }


def assert_gives(found, wanted):
    assert all(torch.is_tensor(x) for x in found.values())
    assert {name: float(x) for name, x in found.items()} == pytest.approx(wanted, rel=1e-6)


def metric_of(rows=slice(None), **options):
    metric = xm.adapters.torch_metric(METRICS, from_logits=True, **options)
    metric.update(LOGITS[rows], LABELS[rows])
    return metric


def test_forward_gives_the_batch_and_compute_all_the_rows_until_a_reset():
    metric = xm.adapters.torch_metric(METRICS, from_logits=True)
    assert isinstance(metric, torchmetrics.Metric)
    for rows in (slice(0, 40), slice(40, None)):
        assert_gives(metric(LOGITS[rows].requires_grad_(), LABELS[rows]), expected(rows))
    assert_gives(metric.compute(), expected())
    metric.reset()
    metric.update(LOGITS[:30], LABELS[:30])
    assert_gives(metric.compute(), expected(slice(30)))


def test_a_masked_batch_is_nan_and_a_bad_one_loses_nothing():
    metric = metric_of()
    found = metric(LOGITS, LABELS, where=torch.zeros(101, dtype=torch.bool))
    assert all(x.isnan() for x in found.values())
    assert metric(LOGITS[:0], LABELS[:0])["loss"].isnan()
    with pytest.raises(ValueError, match=r"NaN|nan"):
        metric(LOGITS * torch.nan, LABELS)
    assert_gives(metric.compute(), expected())


def test_a_collection_keeps_metrics_with_equal_states_apart_and_sorts_out_keywords():
    collection = torchmetrics.MetricCollection(
        {
            "precision": xm.adapters.torch_metric("precision"),
            "recall": xm.adapters.torch_metric("recall"),
            "eer": xm.adapters.torch_metric("eer"),
            "theirs": torchmetrics.retrieval.RetrievalMRR(),
        }
    )
    truth, pred = torch.tensor([1, 0, 1, 1, 0]), torch.tensor([1.0, 0, 0, 0, 1])
    for rows in (slice(0, 2), slice(2, 5)):
        collection.update(pred[rows], truth[rows], indexes=torch.zeros(5, dtype=int)[rows])
    found = collection.clone(prefix="val_").compute()
    assert (found["val_precision"], found["val_recall"]) == (1 / 2, 1 / 3)
    assert found["val_eer"] == xm.equal_error_rate(truth, pred).value
    assert collection["recall"].higher_is_better
    assert not collection["eer"].higher_is_better


@pytest.mark.parametrize(
    "cast", [lambda x: x.half(), lambda x: x.to(torch.bfloat16), lambda x: x.type(torch.float16)]
)
def test_half_precision_leaves_the_counts_whole(cast):
    model = torch.nn.ModuleDict(
        {"table": xm.adapters.torch_metric("confusion_matrix", labels=[0, 1])}
    )
    ones = torch.ones(70_001, dtype=torch.int64)
    model["table"].update(ones, ones)
    cast(model)["table"].update(ones[:2], ones[:2])
    assert model["table"].compute().tolist() == [[0, 0], [0, 70_003]]


def test_results_follow_the_metric_to_another_device():
    metric = metric_of().to("meta")
    assert metric.compute()["auc"].device.type == "meta"
    assert metric.accumulator.compute() == pytest.approx(expected(), rel=1e-6)


@pytest.mark.parametrize("copier", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_goes_on_alone(copier):
    metric = metric_of(slice(50))
    other = copier(metric)
    other.update(LOGITS[50:], LABELS[50:])
    assert_gives(other.compute(), expected())
    assert_gives(metric.compute(), expected(slice(50)))


def test_merge_state():
    metric = metric_of(slice(30))
    metric.merge_state(metric_of(slice(30, 60)))
    metric.merge_state(metric_of(slice(60, None)).metric_state)
    assert_gives(metric.compute(), expected())
    with pytest.raises(TypeError, match="torch_metric"):
        metric.merge_state(torchmetrics.MeanMetric())


def test_a_checkpoint_opens_with_the_defaults_of_torch_load():
    model, file = torch.nn.ModuleDict({"metric": metric_of(slice(50))}), io.BytesIO()
    assert not model.state_dict()
    model["metric"].persistent(True)
    torch.save(model.state_dict(), file)
    saved = torch.load(io.BytesIO(file.getvalue()))
    fresh = torch.nn.ModuleDict({"metric": xm.adapters.torch_metric(METRICS, from_logits=True)})
    fresh.load_state_dict(saved)
    assert_gives(fresh["metric"].compute(), expected(slice(50)))
    fresh["metric"].update(LOGITS[50:], LABELS[50:])
    assert_gives(fresh["metric"].compute(), expected())
    with pytest.raises(ValueError, match="the state"):
        torch.nn.ModuleDict({"metric": xm.adapters.torch_metric("mse")}).load_state_dict(saved)


def validate_in_lightning(rows):
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.unused = torch.nn.Linear(1, 1)
            each = {x: xm.adapters.torch_metric(m, from_logits=True) for x, m in METRICS.items()}
            self.scores = torchmetrics.MetricCollection(each)
            self.accuracy = xm.adapters.torch_metric("accuracy", from_logits=True)

        def validation_step(self, batch):
            self.scores.update(*batch)
            self.log_dict(self.scores)
            self.accuracy(*batch)
            self.log("accuracy", self.accuracy, on_step=True, on_epoch=True)

    quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
    trainer, model, found = lightning.Trainer(accelerator="cpu", **quiet), Model(), []
    for some in rows:
        data = torch.utils.data.TensorDataset(LOGITS[some], LABELS[some])
        found += trainer.validate(model, torch.utils.data.DataLoader(data, 16), verbose=False)
    return found


@pytest.mark.filterwarnings("ignore:::lightning", "ignore:.*does not have many workers")
def test_lightning_logs_and_resets():
    pytest.importorskip("lightning")
    rounds = [slice(None), slice(40)]
    for rows, found in zip(rounds, validate_in_lightning(rounds), strict=True):
        accuracy = sk.accuracy_score(LABELS[rows], LOGITS[rows].argmax(dim=1))
        assert found == pytest.approx(expected(rows) | {"accuracy_epoch": accuracy}, rel=1e-6)


def on_one_rank(rank, rendezvous):
    torch.distributed.init_process_group("gloo", init_method=rendezvous, rank=rank, world_size=2)
    for cut in (70, 101, 0):  # unequal shares, and a rank with none
        metric = xm.adapters.torch_metric(METRICS, from_logits=True)
        model = torch.nn.ModuleDict({"layer": torch.nn.Linear(1, 1), "metric": metric})
        torch.nn.parallel.DistributedDataParallel(model)
        for rows in torch.arange(101).tensor_split([cut])[rank].split(32):
            if len(rows):
                metric.update(LOGITS[rows], LABELS[rows])
        assert_gives(metric.compute(), expected())
        assert_gives(metric.compute(), expected())  # the other rank's rows did not stay
        if rank == 0:
            metric(LOGITS[:20], LABELS[:20])
        assert_gives(metric.compute(), expected([*range(101), *range(20)]))
    own = slice(50 * rank, 50 * rank + 50)
    metric = xm.adapters.torch_metric(METRICS, from_logits=True, dist_sync_on_step=True)
    assert_gives(metric(LOGITS[own], LABELS[own]), expected(slice(100)))
    assert_gives(metric.compute(), expected(slice(100)))
    assert_gives(metric_of(own, sync_on_compute=False).compute(), expected(own))
    torch.distributed.destroy_process_group()


def test_two_processes_give_what_one_gives(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    ranks = torch.multiprocessing.spawn(on_one_rank, ((tmp_path / "meet").as_uri(),), 2, join=False)
    while not ranks.join():
        pass
    assert [process.exitcode for process in ranks.processes] == [0, 0]


@pytest.mark.parametrize("metric", ["mean_squared_error", "roc_auc_score"])
def test_a_stream_cannot_mix_tensors_with_another_library(metric):
    truth, score = [0, 1, 1], [0.1, 0.7, 0.4]
    other = pytest.importorskip("jax.numpy").asarray(score)
    empty = xm.Accumulator(metric)
    of_tensors, of_others = empty.update(truth, torch.tensor(score)), empty.update(truth, other)
    for step in (
        lambda: of_tensors.update(truth, other),
        lambda: of_others.update(truth, torch.tensor(score)),
        lambda: of_tensors.merge(of_others),
        lambda: of_others.merge(of_tensors),
    ):
        with pytest.raises(TypeError, match="cannot mix jax and torch"):
            step()
