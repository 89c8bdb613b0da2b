"""The fits against scikit-learn's, and the growth of the t-EER."""

from functools import partial
from typing import Any

import numpy as np

import xpmetrics as xm
from benchmarks.harness import Settings, Table, at_least, checked, duration, ratio, timed


def run(settings: Settings) -> None:
    if settings.has_peer("sklearn"):
        fits(settings.scaled(10_000_000))
    table = Table("The t-EER", "Rows of each system", "Time")
    for rows in (settings.scaled(500_000), settings.scaled(5_000_000)):
        rng = np.random.default_rng(0)
        asv = [rng.normal(mean, 1, rows // 3) for mean in (3, 0, 2)]
        cm = [rng.normal(mean, 1, rows // 2) for mean in (3, 0)]
        table.row(f"{rows:,}", duration(timed(partial(xm.tandem_eer, asv=asv, cm=cm))))


def fits(rows: int) -> None:
    from sklearn.isotonic import IsotonicRegression
    from sklearn.linear_model import LogisticRegression

    table = Table(
        f"Fits to {rows:,} scores",
        *("Fit", "Scores", "Positives", "xpmetrics", "scikit-learn", "Times ours", "Value"),
        note="Its logistic regression has no penalty, balanced classes and its default solver, "
        "which stops early: so the Cllr of both is checked, to 1e-4.",
    )
    rng = np.random.default_rng(0)
    for dtype, share in (("float64", 0.5), ("float32", 0.5), ("float64", 0.01)):
        y = rng.random(rows) < share
        score = (2 * y + rng.standard_normal(rows)).astype(dtype)
        model = LogisticRegression(C=np.inf, class_weight="balanced")
        ours = timed(partial(xm.fit_llr, y, score))
        theirs = timed(partial(model.fit, score[:, None], y), even_if_slow=True)
        llrs: Any = ours.value(score), model.decision_function(score[:, None])
        table.row(
            *("fit_llr", dtype, f"{share:.0%}", duration(ours), duration(theirs)),
            *(at_least(ratio(theirs, ours), 5), checked(*(xm.cllr(y, x) for x in llrs), 1e-4)),
        )
    ours = timed(partial(xm.fit_isotonic, y, score))
    theirs = timed(partial(IsotonicRegression(out_of_bounds="clip").fit, score, y))
    table.row(
        *("fit_isotonic", dtype, f"{share:.0%}", duration(ours), duration(theirs)),
        at_least(ratio(theirs, ours), None),
        checked(ours.value(score[:999]) + 1, theirs.value.predict(score[:999]) + 1, 1e-12),
    )
