"""`evaluate_run` against pytrec_eval."""

import numpy as np
import pytest

import xpmetrics as xm

pytrec_eval = pytest.importorskip("pytrec_eval")

THEIRS = {
    "ndcg@10": "ndcg_cut_10",
    "ndcg": "ndcg",
    "map": "map",
    "map@10": "map_cut_10",
    "mrr": "recip_rank",
    "p@5": "P_5",
    "recall@20": "recall_20",
    "success@1": "success_1",
    "rprec": "Rprec",
}


@pytest.mark.parametrize("seed", range(5))
def test_each_query_with_ties_and_gaps(seed):
    rng = np.random.default_rng(seed)

    def nested(queries, most, values):
        items = (rng.choice(60, rng.integers(most), replace=False) for _ in queries)
        return {
            f"q{q}": {f"é{x}": values() for x in own} for q, own in zip(queries, items, strict=True)
        }

    qrels = nested(range(60), 20, lambda: int(rng.integers(-1, 4)))
    run = nested(range(10, 70), 40, lambda: float(rng.integers(-3, 6)))
    if seed % 2:  # as most runs come
        run = {
            query: dict(sorted(x.items(), key=lambda item: -item[1])) for query, x in run.items()
        }
    wanted = pytrec_eval.RelevanceEvaluator(qrels, set(THEIRS.values())).evaluate(run)
    each = xm.evaluate_run(list(THEIRS), qrels, run, per_query=True)
    means = xm.evaluate_run(list(THEIRS), qrels, run)
    for ours, theirs in THEIRS.items():
        values = {query: found[theirs] for query, found in wanted.items()}
        assert each[ours] == pytest.approx(values, abs=1e-12), ours
        assert means[ours] == pytest.approx(np.mean(list(values.values())), abs=1e-12)
