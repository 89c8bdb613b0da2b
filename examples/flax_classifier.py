"""Evaluate a Flax classifier on four devices, with a padded last batch and a resume from Orbax."""

import tempfile
from functools import partial
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import optax
import orbax.checkpoint as ocp
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from sklearn import metrics as sk
from sklearn.datasets import load_digits

import xpmetrics as xm

jax.config.update("jax_num_cpu_devices", 4)
mesh = Mesh(np.array(jax.devices("cpu")), "rows")
BATCH = 128

images, labels = load_digits(return_X_y=True)
train_x, test_x = np.split(images.astype(np.float32) / 16, [1000])
train_y, test_y = np.split(labels, [1000])

model = nn.Sequential([nn.Dense(32), nn.relu, nn.Dense(10)])
optimizer = optax.adam(0.01)


@jax.jit
def train_step(params, state, x, y):
    def loss(params):
        return xm.log_loss(y, model.apply(params, x), from_logits=True)

    updates, state = optimizer.update(jax.grad(loss)(params), state)
    return optax.apply_updates(params, updates), state


params = model.init(jax.random.key(0), train_x)
state = optimizer.init(params)
for _ in range(100):
    params, state = train_step(params, state, train_x, train_y)

metrics = {
    "loss": xm.log_loss,
    "accuracy": xm.accuracy_score,
    "f1": partial(xm.f1_score, average="macro"),
}
# With its shapes fixed by `like`, and a copy on each device, the state needs one compilation.
empty = xm.Accumulator(metrics, from_logits=True, num_classes=10, like=model.apply(params, test_x))
on_each_device = NamedSharding(mesh, P())


@jax.jit
def eval_step(acc, params, x, y):
    @jax.shard_map(mesh=mesh, in_specs=(P(), P("rows"), P("rows")), out_specs=P())
    def of_batch(params, x, y):
        # From empty: all_reduce would count the rows of earlier batches once for each device.
        return empty.update(y, model.apply(params, x), where=y >= 0).all_reduce("rows")

    return acc.merge(of_batch(params, x, y))


# 797 rows: the last batch is filled up with the label -1, so that every step has one shape.
missing = -len(test_y) % BATCH
xs = np.pad(test_x, [(0, missing), (0, 0)]).reshape(-1, BATCH, 64)
ys = np.pad(test_y, (0, missing), constant_values=-1).reshape(-1, BATCH)

with tempfile.TemporaryDirectory() as folder, ocp.StandardCheckpointer() as checkpointer:
    acc = jax.device_put(empty, on_each_device)
    for step in range(3):
        acc = eval_step(acc, params, xs[step], ys[step])
    checkpointer.save(Path(folder, "eval"), {"done": 3, "metrics": acc.state_dict()})
    checkpointer.wait_until_finished()
    del acc  # as if the job had stopped here

    saved = checkpointer.restore(Path(folder, "eval"))
    acc = jax.device_put(empty.load_state_dict(saved["metrics"]), on_each_device)
    for step in range(saved["done"], len(xs)):
        acc = eval_step(acc, params, xs[step], ys[step])

proba = np.asarray(nn.softmax(model.apply(params, test_x)))
expected = {
    "loss": sk.log_loss(test_y, proba),
    "accuracy": sk.accuracy_score(test_y, proba.argmax(axis=1)),
    "f1": sk.f1_score(test_y, proba.argmax(axis=1), average="macro"),
}
for name, value in acc.compute().items():
    print(f"{name}: {value:.4f}")
    np.testing.assert_allclose(value, expected[name], rtol=1e-5)
