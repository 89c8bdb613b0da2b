"""Small integer embeddings, whose scores are exact in any tiling, and their whole matrix."""

import numpy as np


def people(seed=0, rows=41, labels=7, width=4, spread=3, dtype=np.float32):
    rng = np.random.default_rng(seed)
    label = rng.permutation(np.arange(rows) % labels)
    centres = np.random.default_rng(99).integers(-spread, spread + 1, (labels, width))
    vectors = centres[label] + rng.integers(-spread, spread + 1, (rows, width))
    return label, np.where(vectors.any(1, keepdims=True), vectors, 1).astype(dtype)


def matrix(left, right, similarity):
    left, right = left.astype(float), right.astype(float)
    if similarity == "sqeuclidean":
        return 0 - ((left[:, None] - right) ** 2).sum(-1)
    if similarity == "cosine":
        left, right = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (left, right))
    return left @ right.T


def all_pairs(label, vectors, similarity, gallery_labels=None, gallery=None):
    if gallery is not None:
        return (label[:, None] == gallery_labels).ravel(), matrix(
            vectors, gallery, similarity
        ).ravel()
    upper = np.triu_indices(len(label), 1)
    return (label[:, None] == label)[upper], matrix(vectors, vectors, similarity)[upper]
