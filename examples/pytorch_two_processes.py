"""Evaluate a PyTorch model on two processes, then gather their states and merge them."""

import os
import sys
import tempfile
from functools import partial, reduce
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from sklearn import metrics as sk
from torch.utils.data import DataLoader, TensorDataset

import xpmetrics as xm

PROCESSES = 2
METRICS = {
    "loss": xm.log_loss,
    "accuracy": xm.accuracy_score,
    "auc": partial(xm.roc_auc_score, multi_class="ovr"),  # exact, so its state holds the rows
}


@torch.no_grad()
def evaluate(rank, rendezvous):
    dist.init_process_group("gloo", init_method=rendezvous, rank=rank, world_size=PROCESSES)
    torch.manual_seed(0)  # the same model and data in each process
    model, x = torch.nn.Linear(16, 4), 3 * torch.randn(1001, 16)
    y = torch.distributions.Categorical(logits=model(x)).sample()

    # Not DistributedSampler, which repeats rows to make the shares equal. These need not be.
    share = TensorDataset(x[rank::PROCESSES], y[rank::PROCESSES])
    acc = empty = xm.Accumulator(METRICS, from_logits=True, num_classes=4)
    for features, labels in DataLoader(share, batch_size=64):
        acc = acc.update(labels, model(features))

    states = [None] * PROCESSES
    dist.all_gather_object(states, acc.state_dict())
    dist.destroy_process_group()
    result = reduce(xm.Accumulator.merge, map(empty.load_state_dict, states)).compute()

    proba = model(x).double().softmax(dim=1).numpy()
    expected = {
        "loss": sk.log_loss(y, proba),
        "accuracy": sk.accuracy_score(y, proba.argmax(axis=1)),
        "auc": sk.roc_auc_score(y, proba, multi_class="ovr"),
    }
    for name, value in result.items():
        if rank == 0:
            print(f"{name}: {value:.4f}")
        np.testing.assert_allclose(value, expected[name], rtol=1e-5)


if __name__ == "__main__":
    # The processes find each other through a file, and talk over loopback only.
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    with tempfile.TemporaryDirectory() as folder:
        rendezvous = Path(folder, "rendezvous").as_uri()
        torch.multiprocessing.spawn(evaluate, args=(rendezvous,), nprocs=PROCESSES)
