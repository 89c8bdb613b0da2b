"""NDCG@10 for each query, against torchmetrics, pytrec_eval and ranx; and uneven queries."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import xpmetrics as xm
from benchmarks.harness import (
    Settings,
    Table,
    at_least,
    checked,
    duration,
    number,
    peak_bytes,
    peer_duration,
    ratio,
    timed,
)

ITEMS, K = 100, 10


def run(settings: Settings) -> None:
    rng, queries = np.random.default_rng(0), settings.scaled(10_000, least=100)
    grade = rng.choice(4, (queries, ITEMS), p=[0.85, 0.08, 0.05, 0.02])
    # No two of a query's scores tie, even in float32, as each peer has its own rule for that.
    score = (grade + 2 * rng.standard_normal(grade.shape)).argsort().argsort().astype("f4") + 1
    query = np.repeat(np.arange(queries), ITEMS)
    ours = {
        "dense": partial(xm.ndcg_at_k, grade, score, k=K),
        "flat": partial(xm.ndcg_at_k, grade.ravel(), score.ravel(), k=K, query=query),
    }
    dense, flat = map(timed, ours.values())
    table = Table(
        f"NDCG@{K} of {queries:,} queries of {ITEMS} items",
        *("Peer", "Its time", "Times ours, dense", "flat", "Value"),
        note=f"xpmetrics takes {duration(dense)} on dense rows, and {duration(flat)} on flat ones.",
    )
    for module, prepare, target in (
        ("torchmetrics", with_torchmetrics, 10),
        ("pytrec_eval", with_pytrec_eval, 1),
        ("ranx", with_ranx, 1),
    ):
        if settings.has_peer(module):
            call = prepare(grade, score)
            call()  # ranx compiles
            peer = timed(call)
            table.row(
                *(module, peer_duration(peer, dense.value)),
                *(at_least(ratio(peer, each), target) for each in (dense, flat)),
                checked([dense.value, flat.value], [peer.value] * 2, 1e-6),
            )
    uneven(settings)


def with_torchmetrics(grade: Any, score: Any) -> Callable[[], float]:
    import torch
    from torchmetrics.retrieval import RetrievalNormalizedDCG

    query = np.repeat(np.arange(len(grade)), ITEMS)
    tensors = [torch.from_numpy(x.ravel()) for x in (score, grade, query)]

    def call() -> float:
        metric = RetrievalNormalizedDCG(top_k=K)
        metric.update(*tensors)
        return float(metric.compute())

    return call


def as_dicts(grade: Any, score: Any) -> list[dict[str, dict[str, Any]]]:
    return [
        {
            f"q{q}": {f"d{d}": x for d, x in enumerate(row) if x or not d}
            for q, row in enumerate(rows)
        }
        for rows in (grade.tolist(), score.tolist())
    ]


def with_pytrec_eval(grade: Any, score: Any) -> Callable[[], float]:
    import pytrec_eval

    judged, ranked = as_dicts(grade, score)
    evaluator = pytrec_eval.RelevanceEvaluator(judged, {f"ndcg_cut.{K}"})
    return lambda: np.mean([x[f"ndcg_cut_{K}"] for x in evaluator.evaluate(ranked).values()])


def with_ranx(grade: Any, score: Any) -> Callable[[], float]:
    import ranx

    judged, ranked = as_dicts(grade, score)
    return partial(ranx.evaluate, ranx.Qrels(judged), ranx.Run(ranked), f"ndcg@{K}")


def uneven(settings: Settings) -> None:
    rng = np.random.default_rng(0)
    table = Table(
        "One long query beside as many rows in queries of ten, shuffled",
        *("Rows", "NDCG and MAP of all ranks", "Extra bytes a row"),
    )
    for size in (settings.scaled(100_000), settings.scaled(1_000_000)):
        query = rng.permutation(np.concat([np.zeros(size, int), np.arange(size) // 10 + 1]))
        rows = rng.integers(3, size=query.size), rng.random(query.size)
        call = partial(xm.evaluate, ["ndcg_at_k", "average_precision_at_k"], *rows, query=query)
        table.row(f"{query.size:,}", duration(timed(call)), number(peak_bytes(call) / query.size))
