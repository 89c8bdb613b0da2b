"""Small lists with many ties, and each metric by its definition, over every order of those."""

from functools import partial
from itertools import groupby, permutations, product

import numpy as np

import xpmetrics as xm

CUTOFFS = [1, 2, 4, 9]
METRICS = {
    "precision": partial(xm.precision_at_k, k=CUTOFFS),
    "recall": partial(xm.recall_at_k, k=CUTOFFS),
    "hit_rate": partial(xm.hit_rate_at_k, k=CUTOFFS),
    "rr": partial(xm.reciprocal_rank, k=CUTOFFS),
    "ap": partial(xm.average_precision_at_k, k=CUTOFFS),
    "ndcg": partial(xm.ndcg_at_k, k=CUTOFFS),
    "ndcg_exp": partial(xm.ndcg_at_k, k=CUTOFFS, gain="exponential"),
    "r_precision": xm.r_precision,
    "map_at_r": partial(xm.average_precision_at_k, k="R"),
}


def dense(seed=0, queries=12, items=6, levels=3):
    """Grades, scores and a mask. Every query keeps an item, and the second has no relevant one."""
    rng, shape = np.random.default_rng(seed), (queries, items)
    grade, score = (
        rng.choice([-1, 0, 0, 1, 1, 3], shape),
        rng.integers(levels, size=shape) / 2 - 0.5,
    )
    keep = (rng.random(shape) < 0.85) | (np.arange(items) == 0)
    grade[1] = 0
    return grade, np.where(rng.random(shape) < 0.1, -np.inf, score), keep


def flat(grade, score, keep):
    """The same rows, with the queries interleaved and each one's items in their order."""
    ids = np.broadcast_to(np.arange(len(grade))[:, None], grade.shape)
    return [x.T[keep.T] for x in (grade, score, ids)]


def _of_order(name, ranked, grades, k):
    relevant, total = [g >= 1 for g in ranked[:k]], sum(g >= 1 for g in grades)
    ranks = [rank for rank, is_so in enumerate(relevant, 1) if is_so]
    if not total:
        return 0.0

    def dcg(order):
        gains = [max(g, 0) if name == "ndcg" else 2.0 ** max(g, 0) - 1 for g in order[:k]]
        return sum(gain / np.log2(rank + 1) for rank, gain in enumerate(gains, 1))

    if name.startswith("ndcg"):
        return dcg(ranked) / dcg(sorted(grades, reverse=True))
    ap = sum(hits / rank for hits, rank in enumerate(ranks, 1)) / total
    return {
        "precision": len(ranks) / k,
        "recall": len(ranks) / total,
        "r_precision": len(ranks) / total,
        "hit_rate": float(bool(ranks)),
        "rr": 1 / ranks[0] if ranks else 0.0,
        "ap": ap,
        "map_at_r": ap,
    }[name]


def _orders(grades, scores, ties):
    pairs = sorted(((s, g) for s, g in zip(scores, grades, strict=True)), key=lambda x: -x[0])
    groups = [[g for _, g in tie] for s, tie in groupby(pairs, lambda x: x[0]) if s > -np.inf]
    choices = {
        "mean": permutations,
        "first": lambda tie: [tie],
        "worst": lambda tie: [sorted(tie)],
        "best": lambda tie: [sorted(tie, reverse=True)],
    }[ties]
    return [[g for tie in order for g in tie] for order in product(*map(choices, groups))]


def by_definition(name, grade, score, keep, ties="mean", cutoffs=CUTOFFS):
    """A value for each query, and for each cutoff if the metric takes those."""
    found = []
    for grades, scores, kept in zip(grade, score, keep, strict=True):
        grades = grades[kept].tolist()
        orders, at_r = _orders(grades, scores[kept], ties), name in ("r_precision", "map_at_r")
        ks = [sum(g >= 1 for g in grades)] if at_r else cutoffs
        values = [np.mean([_of_order(name, order, grades, k) for order in orders]) for k in ks]
        found.append(values[0] if at_r else values)
    return np.array(found)
