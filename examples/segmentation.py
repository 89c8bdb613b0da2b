"""Stream IoU and Dice, pooled and per image, with a void label and a short last batch."""

import numpy as np
from sklearn import metrics as sk

import xpmetrics as xm

IMAGES, BATCH, CLASSES, VOID = 22, 8, 5, 255

# Each image has only some of the classes, and its own share of wrong and of void pixels.
rng = np.random.default_rng(0)
shape = (IMAGES, 32, 32)
present = rng.integers(2, CLASSES + 1, size=(IMAGES, 1, 1))
truth, noise = rng.integers(present, size=(2, *shape))
pred = np.where(rng.random(shape) < rng.random((IMAGES, 1, 1)), noise, truth)
truth[rng.random(shape) < rng.random((IMAGES, 1, 1))] = VOID

# A class that is neither true nor predicted stays out of the mean over classes.
options = {"num_classes": CLASSES, "average": "macro"}
metrics = {"IoU": xm.jaccard_score, "Dice": xm.f1_score}
pooled = xm.Accumulator(metrics, axis=None, **options)
per_image = xm.Accumulator({name: xm.mean_over_items(f) for name, f in metrics.items()}, **options)

for start in range(0, IMAGES, BATCH):  # 8, 8 and 6 images
    y, guess = truth[start : start + BATCH], pred[start : start + BATCH]
    pooled = pooled.update(y, guess, where=y != VOID)
    per_image = per_image.update(y, guess, where=y != VOID)


def without_void(metric, y, guess):
    return metric(y[y != VOID], guess[y != VOID], average="macro")


for name, reference in {"IoU": sk.jaccard_score, "Dice": sk.f1_score}.items():
    of_pixels, of_images = pooled.compute()[name], per_image.compute()[name]
    print(f"{name}: {of_pixels:.4f} pooled, {of_images:.4f} per image")
    each = [without_void(reference, y, guess) for y, guess in zip(truth, pred, strict=True)]
    np.testing.assert_allclose(of_pixels, without_void(reference, truth, pred), rtol=1e-12)
    np.testing.assert_allclose(of_images, np.mean(each), rtol=1e-12)
