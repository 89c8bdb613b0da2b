"""`xpmetrics demo`: generated scores whose true AUC and EER have a closed form."""

import math
import time
from statistics import NormalDist

import xpmetrics as xm
from xpmetrics._backend.namespaces import name_of, standard_normal
from xpmetrics.cli import backend

WINDOWS = 8
SEPARATION = 3.0
WINDOW_NOISE = 2.0


def run(backend_name: backend.Name, utterances: int, seed: int) -> None:
    with backend.namespace(backend_name) as xp:
        labels = xp.arange(utterances) % 2
        owners = xp.arange(utterances * WINDOWS) // WINDOWS
        noise = standard_normal(xp, utterances * (1 + WINDOWS), seed)
        centres = noise[:utterances] + SEPARATION * labels.astype(xp.float32)
        windows = centres[owners] + WINDOW_NOISE * noise[utterances:]
        float(windows[-1])  # Wait for the device, so that generating is not timed.

        start = time.perf_counter()
        scores = xm.aggregate(windows, owners, "mean").values
        results = xm.evaluate([xm.roc_auc_score, xm.equal_error_rate], labels, scores)
        auc, eer = float(results["roc_auc_score"]), float(results["equal_error_rate"].value)
        seconds = time.perf_counter() - start

    # Each class's utterance means are normal, with this many standard deviations between them.
    d_prime = SEPARATION / math.sqrt(1 + WINDOW_NOISE**2 / WINDOWS)
    cdf = NormalDist().cdf
    print(
        f"Averaged {utterances * WINDOWS:,} generated window scores into {utterances:,}"
        " utterances, half of them positive.\n\n"
        f"{'':8}{'measured':>10}{'closed form':>14}\n"
        f"{'ROC AUC':8}{auc:>10.5f}{cdf(d_prime / math.sqrt(2)):>14.5f}\n"
        f"{'EER':8}{eer:>10.5f}{cdf(-d_prime / 2):>14.5f}\n\n"
        "The two columns differ by sampling noise.\n"
        f"Backend: {name_of(xp)}. Aggregating and scoring took {seconds:.3f} s."
    )
