"""JAX as on an accelerator: what is lowered for CUDA, and what an eager call compiles."""

import re
from functools import partial

import numpy as np
import pytest

import xpmetrics as xm
from tests.examples import ALL_EXAMPLES, EXAMPLES

pytestmark = pytest.mark.never("portable")


def lowered(function, platform, *dtypes):
    import jax

    shapes = [jax.ShapeDtypeStruct((10**8,), dtype) for dtype in dtypes]
    return jax.jit(function).trace(*shapes).lower(lowering_platforms=(platform,)).as_text()


def operand_types(program, operation):
    found = re.findall(rf'"stablehlo\.{operation}".*?\}}\) : \((.*?)\) ->', program, re.DOTALL)
    return [re.findall(r"x(\w+?\d+)>", operands.replace("x1x", "x")) for operands in found]


def weighted_auc(truth, score, weight):
    return xm.roc_auc_score(truth, score, sample_weight=weight)


@pytest.mark.core
@pytest.mark.only("jit")
def test_each_platform_gets_the_sort_that_it_is_fast_at(backend):
    def sorts(platform, function, *dtypes):
        return operand_types(lowered(function, platform, bool, *dtypes), "sort")

    assert sorts("cpu", xm.roc_auc_score, "float32") == [["i64"]]
    assert sorts("cuda", xm.roc_auc_score, "float32") == [["ui32", "ui16"]]
    assert sorts("cuda", xm.roc_auc_score, "bfloat16") == [["ui32", "ui16"]]
    assert sorts("cuda", weighted_auc, "float32", "float32") == [["ui32", "ui32"]]
    if not backend.narrow:
        assert sorts("cuda", xm.roc_auc_score, "float64") == [["ui64", "ui16"]]


@pytest.mark.only("jit", "x64")
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_the_accelerators_sort_is_right(backend, dtype):
    from xpmetrics._backend.jax.sorting import _as_unsigned_pair

    keys = np.array([0, np.iinfo(dtype).max, -1, np.iinfo(dtype).min, 1], dtype)
    found = backend.call(_as_unsigned_pair, keys, np.arange(5, dtype=np.uint16))
    np.testing.assert_equal(found, (np.sort(keys), np.argsort(keys)))


@pytest.mark.only("jit")
@pytest.mark.parametrize(
    "metric",
    [
        partial(xm.f1_score, average="macro", num_classes=10),
        partial(xm.f1_score, average="macro", num_classes=1000),
        partial(xm.confusion_matrix, num_classes=10),
        partial(xm.cohen_kappa_score, labels=[0, 1, 2, 3, 4, 5]),
    ],
    ids=["few classes", "many classes", "matrix", "listed classes"],
)
def test_unweighted_scatters_count_in_integers(backend, metric):
    def masked(truth, pred, where):
        return metric(truth, pred, where=where)

    for program in (
        lowered(metric, "cuda", "int32", "int32"),
        lowered(masked, "cuda", "int32", "int32", bool),
    ):
        assert {types[0] for types in operand_types(program, "scatter")} == {"i32"}


@pytest.mark.only("jit")
def test_a_gpu_counts_into_few_cells_in_integers_and_with_no_scatter(backend):
    metric = partial(xm.cohen_kappa_score, labels=[0, 1, 2])
    on_cpu, on_gpu = (lowered(metric, platform, "int32", "int32") for platform in ("cpu", "cuda"))
    assert {types[0] for types in operand_types(on_cpu, "scatter")} == {"i32"}
    assert "stablehlo.scatter" not in on_gpu
    (of_many_sums,) = (line for line in on_gpu.splitlines() if line.count(" init: ") > 2)
    assert set(re.findall(r"<100000000x(\w+)>", of_many_sums)) == {"i32"}


@pytest.fixture
def compilations(backend, caplog):
    """A function that counts what a call traces or compiles."""
    import jax

    def count(call):
        caplog.clear()
        with jax.log_compiles():
            call()
        return [record.getMessage() for record in caplog.records if "Compiling" in record.msg]

    return count


@pytest.mark.only("device")
@pytest.mark.parametrize("example", [x for x in ALL_EXAMPLES if not x.is_curve], ids=str)
def test_a_second_eager_call_compiles_nothing(backend, compilations, example):
    def call(seed):
        weights = {"class_weight": {1: 2.0 + seed}} if example.name == "log_loss" else {}
        keywords = example.per_row(seed) | example.options | weights
        return partial(backend.call, example.function, *example.inputs(seed), **keywords)

    call(0)()
    assert compilations(call(1)) == []


@pytest.mark.core
@pytest.mark.only("device")
@pytest.mark.parametrize("name", ["roc_auc_score", "min_dcf", "log_loss", "r2_score", "f1_score"])
@pytest.mark.never("guarded")  # the leak checker turns off JAX's caches of programs
def test_an_eager_call_compiles_its_row_work_whole(backend, compilations, name):
    example = EXAMPLES[name]

    def call(size, seed=0):
        inputs = example.inputs(seed, size)
        return partial(backend.call, example.function, *inputs, **example.options)

    call(24)()
    assert 1 <= len(compilations(call(1234))) <= 2  # and before it, the search for the labels
    assert compilations(call(1234, seed=1)) == []
