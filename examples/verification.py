"""Verify speakers over all the pairs of their embeddings, and check against the whole matrix."""

from functools import partial

import numpy as np
from sklearn import metrics as sk

import xpmetrics as xm

SPEAKERS, RECORDINGS, WIDTH, FAR = 300, 3000, 64, 1e-4

rng = np.random.default_rng(0)
speaker = rng.integers(SPEAKERS, size=RECORDINGS)
voices = rng.normal(size=(SPEAKERS, WIDTH))[speaker] + rng.normal(size=(RECORDINGS, WIDTH))

metrics = {
    "AUC": xm.roc_auc_score,
    "EER": xm.equal_error_rate,
    "minDCF": partial(xm.min_dcf, p_target=0.01),
    "TAR": partial(xm.tpr_at_fpr, max_fpr=FAR),
}
found = xm.evaluate_pairs(metrics, speaker, voices)
for name, result in found.items():
    print(f"{name}: {float(result):.5f}")

# At this size the matrix still fits.
upper = np.triu_indices(RECORDINGS, 1)
same, score = (speaker[:, None] == speaker)[upper], sk.pairwise.cosine_similarity(voices)[upper]
far, tar, _ = sk.roc_curve(same, score, drop_intermediate=False)
np.testing.assert_allclose(found["AUC"], sk.auc(far, tar), rtol=1e-9)
np.testing.assert_allclose(found["TAR"].value, tar[far <= FAR].max(), rtol=1e-9)
