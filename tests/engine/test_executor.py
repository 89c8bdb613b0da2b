"""What the one executor offers beyond a call: sources that are never held, and declared columns."""

import ast
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import xpmetrics as xm
from xpmetrics._backend import HOST
from xpmetrics._engine.executor import Executor
from xpmetrics._engine.registry import find
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.rows import Inputs


def made_up(index):
    truth = index % 3 == 0
    return truth, truth + np.sin(index * 12.9898)


class Generated:
    """Rows that are made as they are asked for."""

    size = 1 << 20

    def is_one_block(self):
        return False

    def blocks(self, least=0):
        return map(self.only, np.arange(self.size).reshape(16, -1))

    def only(self, index):
        return lay_out(HOST, Inputs(*made_up(index)), 0, ("y_true", "y_score"), streamed=True)

    def whole(self):
        raise MemoryError("these rows cannot be held")


def run_on(source, name):
    like = replace(source.only(np.arange(1)), size=0)
    return HOST.runner.run(lambda ops: Executor([find(name).configure()], like).run(source))[0]


@pytest.mark.parametrize("name", ["cllr", "equal_error_rate"])
def test_a_source_that_is_replayed_but_never_held(name):
    expected = xm.evaluate(name, *made_up(np.arange(Generated.size)))
    assert run_on(Generated(), name) == pytest.approx(expected, rel=1e-12)


def test_a_source_decides_whether_it_can_be_held():
    with pytest.raises(MemoryError):
        run_on(Generated(), "roc_auc_score")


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
