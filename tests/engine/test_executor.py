"""Declared columns, which the one executor carries along, and the names of the source's classes."""

import ast
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import xpmetrics as xm


def test_min_adcf_takes_rows_in_the_tools():
    rng = np.random.default_rng(0)
    kind = np.arange(60) % 3
    score = rng.normal(size=60) - kind
    expected = xm.min_adcf(*(score[kind == x] for x in range(3)), costs=(1, 2, 3))
    for metric in ("min_adcf", xm.min_adcf):
        assert (
            xm.evaluate(metric, kind == 0, score, is_spoof=kind == 2, costs=(1, 2, 3)) == expected
        )
    with pytest.warns(xm.UndefinedMetricWarning, match="spoof trials"):
        assert np.isnan(xm.evaluate("min_adcf", kind == 0, score, is_spoof=0 * kind)).all()
    with pytest.raises(TypeError, match="needs is_spoof="):
        xm.Accumulator("min_adcf").update(kind == 0, score)
    with pytest.raises(ValueError, match=r"is_spoof must .* found 2 at position 2"):
        xm.evaluate("min_adcf", kind == 0, score, is_spoof=kind)
    with pytest.raises(TypeError, match="is_spof"):
        xm.Accumulator("min_adcf").update(kind == 0, score, is_spof=kind == 2)


def test_a_column_of_one_metric_is_a_free_name_for_the_others():
    def own(y_true, y_pred, is_spoof):
        return float(is_spoof)

    assert xm.by_group(own, [0, 1], [0, 1], groups=[0, 1], is_spoof=True).values.tolist() == [1, 1]


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_bytes()) for path in Path(xm.__file__).parent.rglob("*.py"))
    classes = (x for tree in trees for x in ast.walk(tree) if isinstance(x, ast.ClassDef))
    counts = Counter(x.name.lstrip("_") for x in classes)
    assert [name for name, count in counts.items() if count > 1] == []
