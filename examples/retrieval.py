"""Compare two rankers over the same queries, whose lists differ in length."""

import numpy as np
from sklearn import metrics as sk

import xpmetrics as xm

QUERIES, K = 300, 10

rng = np.random.default_rng(0)
query = rng.permutation(np.repeat(np.arange(QUERIES), rng.integers(20, 200, QUERIES)))
grade = rng.binomial(3, 0.05, query.size)
old, new = (lift * grade + rng.normal(size=query.size) for lift in (1.0, 1.3))

names = ["ndcg_at_k", "recall_at_k", "reciprocal_rank"]
found = xm.evaluate(names, grade, new, query=query, k=K)
for name, value in found.items():
    print(f"{name}, k={K}: {value:.4f}")

gain = xm.compare("ndcg_at_k", grade, new, old, query=query, k=K, rng=0)  # draws whole queries
print(f"NDCG gain: {gain.difference:.4f}, 95% interval {gain.low:.4f} to {gain.high:.4f}")

each = [sk.ndcg_score([grade[query == q]], [new[query == q]], k=K) for q in range(QUERIES)]
np.testing.assert_allclose(found["ndcg_at_k"], np.mean(each), rtol=1e-12)
assert gain.low > 0
