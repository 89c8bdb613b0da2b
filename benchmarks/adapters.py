"""What an adapter adds to an accumulator's update, and nested dicts against pytrec_eval."""

from collections.abc import Callable
from typing import Any

import numpy as np

import xpmetrics as xm
from benchmarks.harness import FLOAT32, Settings, Table, at_most, checked, duration, ratio
from benchmarks.training import BATCH, CLASSES, UPDATES, Call, side_by_side

METRICS, OPTIONS = ["accuracy", "precision"], {"average": "macro", "from_logits": True}
RUN_METRICS = {"ndcg@10": "ndcg_cut_10", "map": "map", "recall@100": "recall_100"}


def run(settings: Settings) -> None:
    table = Table(
        "Adapters, and runs in nested dicts",
        *("Case", "Beside", "xpmetrics", "The other", "Over the other", "Value"),
    )

    def compare(case: str, beside: str, target: float, ours: Call, theirs: Call) -> None:
        own, other = side_by_side(ours, theirs)
        table.row(
            *(case, beside, duration(own), duration(other), at_most(ratio(own, other), target)),
            checked(own.value, other.value, FLOAT32),
        )

    rng = np.random.default_rng(0)
    labels = rng.integers(CLASSES, size=(UPDATES, BATCH))
    logits = rng.standard_normal((UPDATES, BATCH, CLASSES), np.float32)
    for module, prepare in (("torchmetrics", in_torch), ("torch", in_trainer), ("flax", in_nnx)):
        if settings.has_peer(module):
            case, ours, bare = prepare(labels, logits)
            compare(f"{UPDATES} updates of {case}", "The accumulator", 1.2, ours, bare)
    if settings.has_peer("pytrec_eval"):
        for queries, items in (
            (settings.scaled(10_000, 20), 100),
            (settings.scaled(1_000, 2), 1_000),
        ):
            case = f"`evaluate_run` of {queries:,} queries of {items:,} items"
            compare(case, "pytrec_eval", 1, *nested_run(queries, items))


def tensors(labels: Any, logits: Any) -> list[tuple[Any, Any]]:
    import torch

    return list(zip(torch.from_numpy(labels), torch.from_numpy(logits), strict=True))


def accumulated(batches: list[Any], update: Callable[..., Any], **options: Any) -> Call:
    def call() -> float:
        stream = empty
        for batch in batches:
            stream = update(stream, *batch)
        return float(stream.compute()["precision"])

    empty = xm.Accumulator(METRICS, **OPTIONS, **options)
    return call


def in_torch(labels: Any, logits: Any) -> tuple[str, Call, Call]:
    batches, metric = tensors(labels, logits), xm.adapters.torch_metric(METRICS, **OPTIONS)

    def adapted() -> float:
        metric.reset()
        for target, preds in batches:
            metric.update(preds, target)
        return float(metric.compute()["precision"])

    return "`torch_metric`", adapted, accumulated(batches, xm.Accumulator.update)


def in_trainer(labels: Any, logits: Any) -> tuple[str, Call, Call]:
    batches, compute = tensors(labels, logits), xm.adapters.trainer_metrics(METRICS, **OPTIONS)

    def adapted() -> float:
        for place, (label_ids, predictions) in enumerate(batches, 1):
            found = compute((predictions, label_ids), compute_result=place == len(batches))
        return float(found["precision"])

    bare = accumulated(batches, xm.Accumulator.update, ignore_index=-100)
    return "`trainer_metrics`", adapted, bare


def in_nnx(labels: Any, logits: Any) -> tuple[str, Call, Call]:
    """Both go through `nnx.jit`, which has a cost of its own for any argument."""
    import jax
    from flax import nnx

    batches = [jax.device_put(batch) for batch in zip(labels, logits, strict=True)]
    metric = xm.adapters.nnx_metric(METRICS, like=batches[0][1], **OPTIONS)
    step = nnx.jit(lambda metric, labels, logits: metric.update(labels=labels, logits=logits))

    def adapted() -> float:
        metric.reset()
        for batch in batches:
            step(metric, *batch)
        return float(metric.compute()["precision"])

    bare = accumulated(batches, nnx.jit(xm.Accumulator.update), like=batches[0][1])
    return "`nnx_metric` under `nnx.jit`", adapted, bare


def nested_run(queries: int, items: int) -> tuple[Call, Call]:
    """Each query's items come by falling score, with some ties, and 20 are judged."""
    import pytrec_eval

    rng, qrels, run = np.random.default_rng(0), {}, {}
    for query in range(queries):
        ids = [f"doc{x}" for x in rng.choice(10**7, items + 10, replace=False)]
        scores = np.sort(rng.integers(20 * items, size=items) / 64)[::-1].tolist()
        run[f"q{query}"] = dict(zip(ids, scores, strict=False))
        judged = rng.choice(ids[:items], 10, replace=False).tolist() + ids[items:]
        qrels[f"q{query}"] = dict(zip(judged, rng.integers(3, size=20).tolist(), strict=True))

    def theirs() -> list[float]:
        found = pytrec_eval.RelevanceEvaluator(qrels, set(RUN_METRICS.values())).evaluate(run)
        return [np.mean([x[name] for x in found.values()]) for name in RUN_METRICS.values()]

    return lambda: list(xm.evaluate_run(list(RUN_METRICS), qrels, run).values()), theirs
