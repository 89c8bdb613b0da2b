"""All the pairs against their bare products, search against its peer, and listed trials."""

from functools import partial
from typing import Any

import numpy as np

import cuda_stand_in
import xpmetrics as xm
from benchmarks.harness import (
    Settings,
    Table,
    at_least,
    at_most,
    checked,
    duration,
    in_fresh_process,
    number,
    peak_bytes,
    ratio,
    timed,
)
from xpmetrics._backend import HOST

ROWS_PER_LABEL = 10
TAR = partial(xm.tpr_at_fpr, max_fpr=1e-6)
TOGETHER = ["roc_auc_score", "equal_error_rate", partial(xm.min_dcf, p_target=0.01)]
SEARCH = {
    "precision_at_1": partial(xm.precision_at_k, k=1),
    "r_precision": xm.r_precision,
    "mean_average_precision_at_r": partial(xm.average_precision_at_k, k="R"),
}


def people(rows: int, width: int) -> tuple[Any, Any]:
    """Unit vectors in a random order, whose EER is near 2% at any width."""
    rng = np.random.default_rng(0)
    label = rng.permutation(rows) // ROWS_PER_LABEL
    shared = np.float32(4 / width**0.5)
    centres = rng.standard_normal((label.max() + 1, width), np.float32)
    vectors = shared**0.5 * centres[label]
    vectors += (1 - shared) ** 0.5 * rng.standard_normal((rows, width), np.float32)
    return label, vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def run(settings: Settings) -> None:
    all_pairs(settings)
    if settings.has_peer("sklearn"):
        usual_recipe(settings.scaled(8_000))
    if all(map(settings.has_peer, ("pytorch_metric_learning", "faiss"))):
        search(settings.scaled(20_000))
    listed(settings.scaled(15_000_000))
    if not cuda_stand_in.why_unavailable():
        traffic()


def bare_products(vectors: Any) -> None:
    blocks = np.array_split(vectors, -(-len(vectors) // HOST.runner.tile_side))
    for at, left in enumerate(blocks):
        for right in blocks[at:]:
            left @ right.T


def all_pairs(settings: Settings) -> None:
    table = Table(
        f"All the pairs of float32 embeddings, {ROWS_PER_LABEL} to a label",
        *("Embeddings", "Pairs", "The bare products", "TAR at FAR 1e-6, over those"),
        *("AUC, EER and minDCF, over those", "Extra memory, MB"),
    )
    for rows, width, memory in ((20_000, 256, 300), (200_000, 128, None)):
        label, vectors = people(rows := settings.scaled(rows), width)
        calls = [partial(xm.evaluate_pairs, x, label, vectors) for x in (TAR, TOGETHER)]
        floor, tar, together = (
            timed(call, even_if_slow=memory is not None)
            for call in (partial(bare_products, vectors), *calls)
        )
        table.row(
            *(f"{rows:,} x {width}", f"{rows * (rows - 1) / 2:.0e}", duration(floor)),
            *(at_most(ratio(tar, floor), 1.6), at_most(ratio(together, floor), 4)),
            at_most(peak_bytes(calls[1]) / 1e6, memory),
        )


def usual_recipe(rows: int) -> None:
    from sklearn.metrics import auc, roc_curve

    label, vectors = people(rows, 256)

    def recipe() -> float:
        upper = np.triu(np.ones((rows, rows), bool), 1)
        return auc(*roc_curve((label[:, None] == label)[upper], (vectors @ vectors.T)[upper])[:2])

    ours, theirs = timed(partial(xm.evaluate_pairs, TOGETHER, label, vectors)), timed(recipe)
    table = Table(
        f"Against the whole matrix and scikit-learn's `roc_curve`, {rows:,} x 256",
        *("AUC, EER and minDCF", "The recipe", "Times ours", "Value"),
    )
    agreement = checked(ours.value["roc_auc_score"], theirs.value, 1e-6)
    table.row(duration(ours), duration(theirs), number(ratio(theirs, ours)), agreement)


def search(rows: int) -> None:
    import torch
    from pytorch_metric_learning.utils.accuracy_calculator import AccuracyCalculator

    label, vectors = people(rows, 128)
    ours = timed(partial(xm.evaluate_search, SEARCH, label, vectors), even_if_slow=True)
    table = Table(
        f"Precision@1, R-precision and MAP@R of {rows:,} x 128",
        *("xpmetrics", "AccuracyCalculator's k", "Its time", "Times ours", "Value"),
        note="A near tie may round either way, so values are checked to 1e-3.",
    )
    for k in ("max_bin_count", 2047):
        calculator = AccuracyCalculator(tuple(SEARCH), k=k, device=torch.device("cpu"))
        call = partial(calculator.get_accuracy, *map(torch.from_numpy, (vectors, label)))
        theirs = timed(call, even_if_slow=k == "max_bin_count")
        table.row(
            *(duration(ours), str(k), duration(theirs), at_least(ratio(theirs, ours), 2)),
            checked(list(ours.value.values()), [theirs.value[name] for name in SEARCH], 1e-3),
        )


def listed(trials: int) -> None:
    vectors = people(20_000, 256)[1]
    left, right = np.random.default_rng(0).integers(len(vectors), size=(2, trials))
    call = partial(xm.pair_scores, vectors, left, right)
    found = timed(call)
    expected = np.vecdot(vectors[left[-999:]], vectors[right[-999:]].astype(float))
    table = Table(
        f"{trials:,} listed trials of 20,000 x 256",
        *("Time", "The result, MB", "Peak memory, MB", "Value"),
    )
    table.row(
        *(duration(found), number(found.value.nbytes / 1e6), number(peak_bytes(call) / 1e6)),
        checked(found.value[-999:] + 1, expected + 1, 1e-6),
    )


def count_tile(side: int, width: int) -> dict[str, tuple[int, int, int]]:
    """Launches, waits and bytes of one tile, with few edges and with many."""
    cuda_stand_in.install()
    import cupy

    from xpmetrics._backend import backend_for
    from xpmetrics._tools.embeddings import tiles

    label, vectors = people(2 * side, width)
    edges = {"TAR at FAR 1e-6": np.linspace(0.5, 0.2, 10**4), "AUC": np.linspace(0.5, -0.05, 10**6)}

    def work(ops: Any, edges: Any) -> tuple[int, int, int]:
        scoring = tiles.Scoring.plain(ops, "dot", {"embeddings": ops.asarray(vectors[:1])})
        left, right = (
            tiles.Factors(
                *(ops.asarray(x[at : at + side]) for x in (vectors, label, np.arange(2 * side))),
                scoring,
            )
            for at in (0, side)
        )
        keys = ops.stored(ops.keys(ops.asarray(edges.astype(np.float32))))
        counts = ops.stored(ops.full((2 * edges.size,), 0, ops.int))
        with cuda_stand_in.metering(traffic=True) as meter:
            tiles.count_negatives(ops, counts, left, right, keys)
        return meter.launches, meter.waits, meter.bytes

    return {name: backend_for(cupy.zeros(1)).runner.run(work, [x]) for name, x in edges.items()}


def traffic() -> None:
    side, width, rows = 8192, 512, 10**6
    blocks = -(-rows // side)
    tiles = blocks * (blocks + 1) // 2
    table = Table(
        f"One pass over {rows:,} x {width} on CuPy's route: {tiles:,} tiles of {side} x {side}",
        *("Edges for", "Launches a tile", "Waits a tile", "Bytes a pair", "TB in all"),
        note="One tile is counted over the stand-in for the driver. Nothing here ran on a GPU. "
        f"The products are {2 * tiles * side**2 * width:.1e} operations.",
    )
    for name, (launches, waits, moved) in in_fresh_process(count_tile, side, width).items():
        table.row(
            name, str(launches), str(waits), number(moved / side**2), number(moved * tiles / 1e12)
        )
