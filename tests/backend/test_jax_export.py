"""Traced metrics are plain XLA programs: they export, and lower for CUDA without running there."""

from functools import partial

import numpy as np
import pytest

import xpmetrics as xm
from tests.examples import EXAMPLES
from xpmetrics._backend import map_leaves

pytestmark = pytest.mark.only("jit")
TRUTH, SCORE = EXAMPLES["roc_auc_score"].inputs()


@pytest.fixture
def jax(backend):
    import jax

    return jax


@pytest.mark.parametrize("example", [e for e in EXAMPLES.values() if not e.is_text], ids=str)
def test_exports_for_cuda_with_no_host_callback(backend, jax, example):
    metric = jax.jit(partial(example.function, **example.options, **example.static))
    arrays, keywords = map_leaves(backend.array, (example.inputs(), example.per_row()))
    program = jax.export.export(metric, platforms=["cuda"])(*arrays, **keywords).mlir_module()
    assert "stablehlo." in program
    assert "stablehlo.custom_call" not in program


@pytest.mark.parametrize("metric", [xm.roc_auc_score, xm.equal_error_rate])
def test_an_exported_metric_runs(backend, jax, metric):
    arrays = backend.array(TRUTH), backend.array(SCORE)
    exported = jax.export.export(jax.jit(metric))(*arrays)
    backend.assert_close(backend.to_numpy(exported.call(*arrays)), metric(TRUTH, SCORE))


@pytest.mark.parametrize(
    "metric", [xm.roc_auc_score, xm.average_precision_score, xm.equal_error_rate]
)
def test_a_billion_rows_lower_for_cuda_with_one_sort(jax, metric):
    shapes = [jax.ShapeDtypeStruct((10**9,), dtype) for dtype in (bool, np.float32)]
    program = jax.jit(metric).trace(*shapes).lower(lowering_platforms=("cuda",)).as_text()
    assert program.count("stablehlo.sort") == 1
    assert len(program) < 10**6  # no constant as long as the data


def test_sizes_past_the_limit_are_refused(jax):
    shapes = [jax.ShapeDtypeStruct((2**31,), dtype) for dtype in (bool, np.float32)]
    with pytest.raises(ValueError, match="2,147,483,647"):
        jax.eval_shape(xm.roc_auc_score, *shapes)


def test_checkify_reports_bad_values(backend, jax):
    from jax.experimental import checkify

    checked = jax.jit(checkify.checkify(xm.roc_auc_score))
    error, value = checked(TRUTH, SCORE)
    assert error.get() is None
    backend.assert_close(backend.to_numpy(value), xm.roc_auc_score(TRUTH, SCORE))
    error, value = checked(TRUTH, np.where(TRUTH, SCORE, np.nan))
    assert "y_score" in error.get()
    assert np.isnan(value)


def test_the_x64_setting_of_the_caller_is_left_alone(backend, jax):
    def then_make_an_array(truth, score):
        return xm.roc_auc_score(truth, score), jax.numpy.zeros(1)

    shapes = jax.eval_shape(then_make_an_array, TRUTH, SCORE)
    assert {shape.dtype.itemsize for shape in shapes} == {4 if backend.narrow else 8}
