"""A user's program, which must pass strict mypy. It is not run."""

import jax
import numpy as np
from numpy.typing import NDArray

import xpmetrics as xm

y, score = np.array([0, 1]), np.array([0.2, 0.7])
best: float = max(0.5, xm.roc_auc_score(y, score))
matrix: NDArray[np.int64] = xm.confusion_matrix([0, 1], y, class_weight={0: 2.0})
empty_cells = (xm.confusion_matrix(y, y) == 0).sum() + (xm.confusion_matrix(y, y) // 2)[0, 0]
labels = xm.predict_labels(score, threshold=xm.equal_error_rate(y, score).threshold)
rates = xm.tpr_at_fpr(y, score, max_fpr=np.float32(0.1)), xm.error_rates(y, score, threshold=[0.5])
cost = xm.extend.from_thresholds("cost", lambda xp, fpr, fnr: fpr + fnr)(y, score).threshold


def loss(proba: jax.Array) -> jax.Array:
    return jax.numpy.sqrt(xm.log_loss(y, proba))


# Strict mypy reports an ignore that is not needed, so each of these must be an error.
xm.mean_squared_error(y, score, multioutput="variance_weighted")  # type: ignore[arg-type]
xm.roc_auc_score(y, 0.5)  # type: ignore[arg-type]
