"""The public score sets, as labels and scores beside their expected figures."""

import json
from functools import cache

import numpy as np
import pandas as pd

SCORE_SETS = ["asvspoof2019-la", "evalita2009", "integer-scores"]


def expected_figures(folder):
    return json.loads((folder / "expected.json").read_text())


@cache
def trials(folder):
    """Whether each trial is bona fide or a target, and its score."""
    if folder.name == "asvspoof2019-la":
        table = pd.read_csv(folder / "cm_mul.txt", sep=" ", header=None)
        return np.array(table[2] == "bonafide"), np.array(table[3])
    if folder.name == "evalita2009":
        table = pd.read_csv(folder / "ru.2009.table.gz", sep="\t")
        return np.array(table["target"]), np.array(table["score"])
    classes = [np.loadtxt(folder / f"exp3_{name}.txt", int) for name in ("true", "false")]
    return np.repeat([True, False], [scores.size for scores in classes]), np.concat(classes)
