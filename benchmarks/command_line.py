"""Time `xpmetrics evaluate` from start to exit, beside pandas with scikit-learn.

    python benchmarks/command_line.py [--rows N] [--repeats N] [--asvspoof SCORES KEY]

Each run is a fresh process. Needs the extra `cli`, pandas and scikit-learn, on Linux or macOS.
"""

import argparse
import json
import math
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

ASVSPOOF_TRIALS = 71_237

PEER = """
import json, sys
import numpy as np, pandas as pd
from sklearn import metrics

if len(sys.argv) == 2:
    table = pd.read_csv(sys.argv[1])
    y = table["label"]
else:
    scores, key = (pd.read_csv(path, sep=" ", header=None) for path in sys.argv[1:])
    scores = pd.DataFrame({"id": scores[0], "score": scores.iloc[:, -1]})
    table = scores.merge(key, left_on="id", right_on=1, validate="one_to_one")
    y = table[4] == "bonafide"
s = table["score"]
fpr, tpr, _ = metrics.roc_curve(y, s, drop_intermediate=False)
nearest = np.argmin(np.abs(fpr - (1 - tpr)))
values = {
    "roc_auc_score": metrics.auc(fpr, tpr),  # from the EER's curve, to spare a sort
    "average_precision_score": metrics.average_precision_score(y, s),
    "equal_error_rate": (fpr[nearest] + 1 - tpr[nearest]) / 2,
}
print(json.dumps({"metrics": {name: {"value": float(v)} for name, v in values.items()}}))
"""


class Run(NamedTuple):
    seconds: float
    peak_bytes: int
    values: dict[str, float]


def run(command: list[str]) -> Run:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    seconds = time.perf_counter() - start
    if process.returncode:
        raise SystemExit(f"a timed command exited with status {process.returncode}")
    values = {name: found["value"] for name, found in json.loads(output)["metrics"].items()}
    return Run(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), values)


def write_csv(path: Path, rows: int) -> None:
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(0)
    labels = rng.integers(0, 2, rows)
    pl.DataFrame({"label": labels, "score": rng.normal(size=rows) + labels}).write_csv(path)


def write_asvspoof_layout(scores: Path, key: Path) -> None:
    import numpy as np

    rng = np.random.default_rng(0)
    with scores.open("w") as score_file, key.open("w") as key_file:
        for trial in rng.permutation(ASVSPOOF_TRIALS):
            genuine = trial % 10 == 0
            truth = "- bonafide" if genuine else f"A{7 + trial % 13:02} spoof"
            print(f"LA_E_{trial:07} {truth} {rng.normal() + 4 * genuine}", file=score_file)
            print(f"LA_{trial % 67:04} LA_E_{trial:07} - {truth}", file=key_file)


def in_another_process(work: Callable[..., None], *arguments: object) -> None:
    """A child's peak memory starts at its parent's, so the parent must stay small."""
    process = multiprocessing.get_context("spawn").Process(target=work, args=arguments)
    process.start()
    process.join()
    if process.exitcode:
        raise SystemExit("could not write the input files")


def compare(title: str, files: Sequence[Path], repeats: int) -> Run:
    paths = [str(path) for path in files]
    key = ["--key", paths[1]] if len(paths) == 2 else []
    evaluate = ["-m", "xpmetrics", "evaluate", paths[0], *key, "--json"]
    ours, theirs = (
        min((run([sys.executable, *command]) for _ in range(repeats)), key=lambda r: r.seconds)
        for command in (evaluate, ["-c", PEER, *paths])
    )
    for name, value in theirs.values.items():
        if not math.isclose(ours.values[name], value, rel_tol=1e-9):
            raise SystemExit(f"{title}: {name} is {ours.values[name]}, but the peer has {value}")
    cells = [f"{r.seconds:.2f} s, {r.peak_bytes / 1e6:,.0f} MB" for r in (ours, theirs)]
    print(f"| {title} | {' | '.join(cells)} | {theirs.seconds / ours.seconds:.1f} |", flush=True)
    return ours


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Time the command line, start-up included.")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=2, help="the best run is shown")
    parser.add_argument(
        "--asvspoof",
        nargs=2,
        type=Path,
        metavar=("SCORES", "KEY"),
        help="ASVspoof 2019 files (default: generated ones of the same size and layout)",
    )
    arguments = parser.parse_args(argv)

    print("| AUC, AP and EER of | xpmetrics | pandas + scikit-learn | Times faster |")
    print("|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = arguments.asvspoof or [folder / "scores.txt", folder / "key.txt"]
        if not arguments.asvspoof:
            in_another_process(write_asvspoof_layout, *files)
        kind = "ASVspoof 2019" if arguments.asvspoof else "Generated ASVspoof"
        compare(f"{kind} scores, joined to a key", files, arguments.repeats)

        peaks = {}
        for rows in (arguments.rows // 10, arguments.rows):
            in_another_process(write_csv, folder / "scores.csv", rows)
            found = compare(f"A CSV of {rows:,} rows", [folder / "scores.csv"], arguments.repeats)
            peaks[rows] = found.peak_bytes
    (few, low), (many, high) = peaks.items()
    print(
        f"\nThe values agree. Peak memory grows by {(high - low) / (many - few):.0f} bytes a row."
    )


if __name__ == "__main__":
    main()
