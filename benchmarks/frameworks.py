"""Inside other frameworks, on the CPU: logits under `jit` beside optax, and PyTorch's tensors."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import xpmetrics as xm
from benchmarks.harness import (
    FLOAT32,
    Settings,
    Table,
    at_most,
    checked,
    duration,
    is_installed,
    number,
    ratio,
    timed_in_turns,
)
from benchmarks.trials import make_trials

VOCABULARY = 32_000


def run(settings: Settings) -> None:
    if settings.has_peer("optax"):
        for dtype in ("bfloat16", "float32"):
            compare_logits(settings.scaled(1024, least=16), dtype)
    if is_installed("jax"):
        compare_dispatch()
    if is_installed("torch"):
        compare_tensors(settings)


def compare_logits(rows: int, dtype: str) -> None:
    import jax
    import optax

    rng = np.random.default_rng(0)
    logits = jax.numpy.asarray(3 * rng.standard_normal((rows, VOCABULARY), np.float32), dtype)
    arrays = jax.device_put((rng.integers(VOCABULARY, size=rows), logits, rng.random(rows) < 0.9))

    def peer(labels: Any, logits: Any, where: Any) -> Any:
        losses = optax.softmax_cross_entropy_with_integer_labels(logits.astype("float32"), labels)
        return losses.mean(where=where)

    def loss(labels: Any, logits: Any, where: Any) -> Any:
        return xm.log_loss(labels, logits, from_logits=True, where=where)

    def with_top_k(labels: Any, logits: Any, where: Any) -> Any:
        return loss(labels, logits, where), xm.top_k_accuracy_score(
            labels, logits, k=5, where=where
        )

    def compiled(function: Any, *arguments: Any) -> tuple[Callable[[], Any], float]:
        program = jax.jit(function).lower(*arguments).compile()
        megabytes = round(program.memory_analysis().temp_size_in_bytes / 1e6)
        return lambda: jax.tree.leaves(jax.block_until_ready(program(*arguments)))[0], megabytes

    table = Table(
        f"{rows:,} rows of {VOCABULARY:,} {dtype} logits under `jit`",
        *("Call", "xpmetrics", "optax's loss", "Over optax", "Temporaries, MB", "optax's", "Value"),
        note="optax is given float32, which it needs for a loss that is right to 1e-6.",
    )
    for name, function, where in (
        ("Loss", loss, None),
        ("Loss and top-5 accuracy", with_top_k, None),
        ("Masked loss", loss, arrays[2]),
    ):
        calls, memory = zip(
            *(compiled(f, *arrays[:2], where) for f in (function, peer)), strict=True
        )
        ours, theirs = timed_in_turns(*calls)
        has_target = dtype == "bfloat16" and where is None
        table.row(
            *(name, duration(ours), duration(theirs)),
            at_most(ratio(ours, theirs), 1.3 if has_target else None),
            *(at_most(memory[0], memory[1] if has_target else None), number(memory[1])),
            checked(ours.value, theirs.value, FLOAT32),
        )


def compare_dispatch() -> None:
    import jax

    parameters = [jax.numpy.ones(4) * place for place in range(300)]
    labels, logits = jax.device_put((np.arange(64) % 2, np.linspace(-1, 1, 64)))

    def by_hand(labels: Any, logits: Any) -> Any:
        return jax.numpy.logaddexp(0, logits * (1 - 2 * labels)).mean()

    def stepping(loss: Any) -> Callable[[], Any]:
        step = jax.jit(lambda tree, *batch: ([x + 1 for x in tree], loss(*batch)))
        return lambda: jax.block_until_ready(step(parameters, labels, logits))[1]

    ours, floor = timed_in_turns(*map(stepping, (partial(xm.log_loss, from_logits=True), by_hand)))
    table = Table(
        f"A jitted step with {len(parameters)} parameters and one loss",
        *("With `log_loss`", "With a mean by hand", "Over that", "Value"),
    )
    table.row(
        *(duration(ours), duration(floor), at_most(ratio(ours, floor), 1.1)),
        checked(ours.value, floor.value, FLOAT32),
    )


def compare_tensors(settings: Settings) -> None:
    import torch

    table = Table(
        "CPU tensors, beside the same memory as NumPy arrays",
        *("Metric", "Rows", "Tensors", "NumPy", "Over NumPy", "Value"),
    )
    for rows in (1_000, 100_000, settings.scaled(10_000_000)):
        arrays = make_trials(rows, probabilities=True)[:2]
        for name, metric in {"ROC AUC": xm.roc_auc_score, "Log loss": xm.log_loss}.items():
            ours, floor = timed_in_turns(
                partial(metric, *map(torch.from_numpy, arrays)), partial(metric, *arrays)
            )
            table.row(
                *(name, f"{rows:,}", duration(ours), duration(floor)),
                *(at_most(ratio(ours, floor), 1.3), checked(ours.value.item(), floor.value)),
            )
