"""Evaluate a language model inside `lax.scan`, from bfloat16 logits and a 0/1 mask."""

import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax

import xpmetrics as xm

STEPS, BATCH, LENGTH, VOCAB = 6, 4, 64, 1000
METRICS = ["log_loss", "accuracy_score", "perplexity", "calibration_error"]

# The model is a table of logits for the next token. The text follows it, at a higher temperature.
rng = np.random.default_rng(0)
table = 5 * rng.normal(size=(VOCAB, VOCAB))
inputs = rng.integers(VOCAB, size=(STEPS, BATCH, LENGTH))
targets = np.argmax(table[inputs] / 1.2 + rng.gumbel(size=(*inputs.shape, VOCAB)), axis=-1)
masks = (np.arange(LENGTH) < rng.integers(1, LENGTH, size=(STEPS, BATCH, 1))).astype(np.int32)
table = jnp.asarray(table, jnp.bfloat16)


@jax.jit
def evaluate(acc, table, batches):
    def step(acc, batch):
        context, tokens, mask = batch
        return acc.update(tokens, table[context], where=mask), None  # (B, T), (B, T, V), (B, T)

    return jax.lax.scan(step, acc, batches)[0]


# `axis=None` pools the tokens. `like` gives the state its shapes, as the carry of a scan needs.
empty = xm.Accumulator(
    METRICS, from_logits=True, num_classes=VOCAB, axis=None, like=table[inputs[0]]
)
acc = evaluate(empty, table, (inputs, targets, masks))

with tempfile.TemporaryDirectory() as folder:
    np.savez(Path(folder, "eval.npz"), **acc.state_dict())
    with np.load(Path(folder, "eval.npz")) as saved:
        restored = empty.load_state_dict(saved)

# The same from optax and NumPy, on the real tokens all at once.
logits, tokens = table[inputs[masks == 1]].astype(jnp.float32), targets[masks == 1]
loss = optax.softmax_cross_entropy_with_integer_labels(logits, tokens).mean()
is_right = np.argmax(np.asarray(logits), axis=-1) == tokens
confidence = np.asarray(jax.nn.softmax(logits).max(axis=-1))
bins = np.searchsorted(np.linspace(0, 1, 16)[1:-1], confidence)
expected = {
    "log_loss": loss,
    "accuracy_score": is_right.mean(),
    "perplexity": np.exp(loss),
    "calibration_error": np.abs(np.bincount(bins, is_right - confidence)).sum() / len(tokens),
}
for name, value in acc.compute().items():
    print(f"{name}: {value:.4f}")
    np.testing.assert_allclose([value, restored.compute()[name]], expected[name], rtol=1e-5)
