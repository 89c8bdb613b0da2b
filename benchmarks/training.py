"""Inside a training loop, where batches are small and a call's fixed cost is what counts."""

import statistics
from collections.abc import Callable
from typing import Any

import numpy as np

import xpmetrics as xm
from benchmarks import contestants
from benchmarks.harness import (
    FLOAT32,
    Settings,
    Table,
    Timed,
    at_most,
    checked,
    correctness,
    duration,
    ratio,
    timed,
)
from benchmarks.trials import make_trials

ROUNDS = 7
UPDATES, BATCH, CLASSES = 200, 48, 12
TOKENS, VOCABULARY = 200, 40_000

Call = Callable[[], Any]


def run(settings: Settings) -> None:
    table = Table(
        "Small batches, with the checks of the input on",
        *("Case", "Peer", "xpmetrics", "The peer", "Over the peer", "Value"),
    )

    def compare(case: str, peer: str, target: float, ours: Call, theirs: Call) -> None:
        own, other = side_by_side(ours, theirs)
        table.row(
            *(case, peer, duration(own), duration(other), at_most(ratio(own, other), target)),
            checked(own.value, other.value, 10 * FLOAT32),  # the peers add up in float32
        )

    rng = np.random.default_rng(0)
    vocabulary = settings.scaled(VOCABULARY)
    logits = 3 * rng.standard_normal((TOKENS, vocabulary), np.float32)
    tokens, shape = rng.integers(vocabulary, size=TOKENS), f"{TOKENS} x {vocabulary:,}"
    if settings.has_peer("torchmetrics"):
        case = f"{UPDATES} updates of accuracy and macro precision, and the result"
        compare(case, "torchmetrics", 1, *updates())
    if settings.has_peer("torch"):
        compare(f"Perplexity of {shape} logits", "PyTorch", 1.3, *perplexity(tokens, logits))
        compare("Their log loss, with `backward`", "PyTorch", 1.5, *backward(tokens, logits))
    if settings.has_peer("optax"):
        compare("Under `jit`, with its gradient", "optax", 1.5, *jitted(tokens, logits, True))
        compare("Under `jit`, alone", "optax", 1.3, *jitted(tokens, logits, False))
    if settings.has_peer("scors"):
        compare("ROC AUC of 1,000 rows", "scors", 2, *small_auc())
    own, exact = side_by_side(*binned_update())
    low, high = own.value.bounds()
    table.row(
        *("An update of 100,000 rows with 65,536 bins", "Our exact AUC of them"),
        *(duration(own), duration(exact), at_most(ratio(own, exact), 1)),
        correctness(low <= exact.value <= high),
    )


def side_by_side(*calls: Call) -> list[Timed]:
    """The median over some rounds of each call's best time.

    A round repeats one call before it turns to the next, as a library's threads go on spinning for
    a while after it returns, and would slow the other's first call.
    """
    rounds = [[timed(call) for call in calls] for _ in range(ROUNDS)]
    return [
        Timed(statistics.median(found.seconds for found in each), each[0].value)
        for each in zip(*rounds, strict=True)
    ]


def updates() -> tuple[Call, Call]:
    import torch
    from torchmetrics.classification import MulticlassAccuracy, MulticlassPrecision

    rng = np.random.default_rng(0)
    labels = torch.from_numpy(rng.integers(CLASSES, size=(UPDATES, BATCH)))
    logits = torch.from_numpy(rng.standard_normal((UPDATES, BATCH, CLASSES), np.float32))
    batches = list(zip(labels, logits, strict=True))

    def ours() -> list[float]:
        metrics = ["accuracy_score", "precision_score"]
        stream = xm.Accumulator(metrics, average="macro", from_logits=True)
        for batch in batches:
            stream = stream.update(*batch)
        return [float(value) for value in stream.compute().values()]

    def theirs() -> list[float]:
        metrics = MulticlassAccuracy(CLASSES, average="micro"), MulticlassPrecision(CLASSES)
        for labels, logits in batches:
            for metric in metrics:
                metric.update(logits, labels)
        return [float(metric.compute()) for metric in metrics]

    return ours, theirs


def perplexity(tokens: Any, logits: Any) -> tuple[Call, Call]:
    import torch

    tokens, logits = torch.from_numpy(tokens), torch.from_numpy(logits)
    return (
        lambda: float(xm.perplexity(tokens, logits, from_logits=True)),
        lambda: float(torch.nn.functional.cross_entropy(logits, tokens).exp()),
    )


def backward(tokens: Any, logits: Any) -> tuple[Call, Call]:
    import torch

    tokens, logits = torch.from_numpy(tokens), torch.from_numpy(logits).requires_grad_()

    def gradient(loss: Any) -> float:
        logits.grad = None
        loss.backward()
        return float(logits.grad[0, 0])

    return (
        lambda: gradient(xm.log_loss(tokens, logits, from_logits=True)),
        lambda: gradient(torch.nn.functional.cross_entropy(logits, tokens)),
    )


def jitted(tokens: Any, logits: Any, with_gradient: bool) -> tuple[Call, Call]:
    import jax
    import optax

    arrays = jax.device_put((logits, tokens))

    def compiled(loss: Callable[..., Any]) -> Call:
        step = jax.jit(jax.value_and_grad(loss) if with_gradient else loss)
        return lambda: float(jax.tree.leaves(jax.block_until_ready(step(*arrays)))[0])

    return (
        compiled(lambda logits, tokens: xm.log_loss(tokens, logits, from_logits=True)),
        compiled(lambda *both: optax.softmax_cross_entropy_with_integer_labels(*both).mean()),
    )


def small_auc() -> tuple[Call, Call]:
    trials = make_trials(1_000)
    theirs = contestants.scors("AUC", trials)
    return lambda: xm.roc_auc_score(trials.labels, trials.scores), theirs


def binned_update() -> tuple[Call, Call]:
    labels, scores = make_trials(100_000)[:2]
    stream = xm.Accumulator("roc_auc_score", bins=65_536).update(labels, scores)
    return lambda: stream.update(labels, scores), lambda: xm.roc_auc_score(labels, scores)
