"""Evaluation loops: a language model's four metrics under `jit`, correlations and calibration."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import xpmetrics as xm
from benchmarks.harness import (
    FLOAT32,
    Settings,
    Table,
    at_least,
    at_most,
    checked,
    duration,
    ratio,
    timed,
    timed_in_turns,
)

VOCABULARY = 32_000
LANGUAGE_MODEL = ["log_loss", "accuracy_score", "perplexity", "calibration_error"]


def run(settings: Settings) -> None:
    if all(map(settings.has_peer, ("sklearn", "torchmetrics"))):
        for dtype in ("float32", "float64"):
            compare_on_numpy(settings.scaled(5_000_000), dtype)
    if settings.has_peer("optax"):
        compare_language_model(settings.scaled(256, least=4))


def compare_language_model(length: int) -> None:
    import jax
    import optax

    rng, shape = np.random.default_rng(0), (4, length)
    logits = jax.numpy.asarray(3 * rng.standard_normal((*shape, VOCABULARY), "float32"), "bfloat16")
    mask = (rng.random(shape) < 0.9).astype(np.int32)
    batch = jax.device_put((rng.integers(VOCABULARY, size=shape), logits, mask))
    empty = xm.Accumulator(
        LANGUAGE_MODEL, from_logits=True, num_classes=VOCABULARY, axis=None, like=logits
    )

    def update(stream: Any, tokens: Any, logits: Any, mask: Any) -> Any:
        return stream.update(tokens, logits, where=mask)

    def by_hand(sums: Any, tokens: Any, logits: Any, mask: Any) -> Any:
        losses = optax.softmax_cross_entropy_with_integer_labels(logits.astype("float32"), tokens)
        parts = losses * mask, (logits.argmax(-1) == tokens) * mask, mask
        return [total + part.sum() for total, part in zip(sums, parts, strict=True)]

    def compiled(step: Any, start: Any) -> tuple[Callable[[], Any], int]:
        start = jax.device_put(start)
        program = jax.jit(step).lower(start, *batch).compile()
        temporaries = program.memory_analysis().temp_size_in_bytes
        return lambda: jax.block_until_ready(program(start, *batch)), temporaries

    calls, memory = zip(compiled(update, empty), compiled(by_hand, [0.0, 0, 0]), strict=True)
    ours, theirs = timed_in_turns(*calls)
    table = Table(
        f"A step of loss, accuracy, perplexity and ECE, on {logits.shape} bfloat16 logits",
        *("xpmetrics", "optax's loss and an argmax", "Over that"),
        *("Temporaries, MB", "Over theirs", "Value"),
    )
    table.row(
        *(duration(ours), duration(theirs), at_most(ratio(ours, theirs), 1.5)),
        *(f"{memory[0] / 1e6:.0f}", at_most(memory[0] / memory[1], 1.5)),
        checked(ours.value.compute()["log_loss"], theirs.value[0] / theirs.value[2], FLOAT32),
    )


def compare_on_numpy(rows: int, dtype: str) -> None:
    import torch
    from scipy import stats
    from sklearn import calibration
    from torchmetrics import functional

    rng = np.random.default_rng(0)
    x, noise = rng.standard_normal((2, rows), dtype)
    pairs, sure = (x, x + noise), rng.random(rows, dtype)
    forecasts = (rng.random(rows) < sure**2).astype(np.int64), sure

    def scipys(function: Any) -> Callable[..., Any]:
        return lambda *arrays: function(*arrays).statistic

    def torchs(function: Any, **options: Any) -> Callable[..., Any]:
        return lambda *arrays: function(*map(torch.from_numpy, arrays[::-1]), **options).item()

    def curves(strategy: str) -> tuple[Any, ...]:
        ours, theirs = (
            partial(module.calibration_curve, n_bins=15, strategy=strategy)
            for module in (xm, calibration)
        )
        return ours, forecasts, 1, {"scikit-learn": theirs}

    def correlation(name: str, target: float, **peers: Any) -> tuple[Any, ...]:
        peers["torchmetrics"] = torchs(getattr(functional, name))
        return getattr(xm, name), pairs, target, peers

    error = torchs(functional.calibration_error, task="binary", validate_args=False)
    cases = {
        "Pearson": correlation("pearson_corrcoef", 1, SciPy=scipys(stats.pearsonr)),
        "Spearman": correlation("spearman_corrcoef", 5, SciPy=scipys(stats.spearmanr)),
        "Concordance": correlation("concordance_corrcoef", 1),
        "Calibration error": (xm.calibration_error, forecasts, 1, {"torchmetrics": error}),
        "Calibration curve": curves("uniform"),
        "Calibration curve by quantile": curves("quantile"),
    }
    table = Table(
        f"{rows:,} rows of {dtype} on NumPy",
        *("Metric", "xpmetrics", "Fastest peer", "Its time", "Times that peer", "Value"),
        note="A value is checked against a peer's in float64.",
    )
    for name, (metric, arrays, target, peers) in cases.items():
        ours = timed(partial(metric, *arrays), even_if_slow=True)
        times = {peer: timed(partial(call, *arrays)) for peer, call in peers.items()}
        fastest = min(times, key=lambda peer: times[peer].seconds)
        wide = (each.astype(float) if each.dtype.kind == "f" else each for each in arrays)
        table.row(
            *(name, duration(ours), fastest, duration(times[fastest])),
            at_least(ratio(times[fastest], ours), target),
            checked(ours.value, next(iter(peers.values()))(*wide), FLOAT32),
        )
