"""The hull, groups and resamples stay on the device inside a trace."""

from functools import partial

import numpy as np
import pytest

import xpmetrics as xm
from tests.metrics.detection import brute_force as brute
from tests.metrics.detection.trials import awkward_trials

pytestmark = pytest.mark.only("jit")
HULL = partial(xm.equal_error_rate, method="convex_hull")


@pytest.fixture
def jax(backend):
    import jax

    return jax


def _cuda_program(jax, function, size):
    shapes = [jax.ShapeDtypeStruct((size,), dtype) for dtype in (bool, np.float32)]
    anew = partial(function)  # or JAX would reuse a trace made with another backend's primitives
    return jax.jit(anew).trace(*shapes).lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.parametrize("metric", [HULL, xm.min_cllr, xm.delong], ids=["hull", "cllr", "delong"])
def test_lowers_for_cuda_with_one_sort_and_no_loop_over_rows(backend, jax, metric):
    small, large = (_cuda_program(jax, metric, size) for size in (1000, 10**8))
    # The hull scatters. The standard has no scatter, so the portable one is a sort by index.
    scatters_by_sorting = "portable" in backend.modes and metric is not xm.delong
    assert large.count("stablehlo.sort") == 1 + scatters_by_sorting
    assert "custom_call" not in large
    assert large.count("\n") < 2 * small.count("\n")


def test_the_exported_hull_runs(backend, jax):
    _, (y, score, _) = awkward_trials(0, 50, levels=8)
    arrays = backend.array(y), backend.array(score)
    exported = jax.export.export(jax.jit(HULL), platforms=["cpu", "cuda"])(*arrays)
    backend.assert_close(backend.to_numpy(exported.call(*arrays)).value, brute.hull_eer(y, score))


def test_the_hull_under_vmap(backend, jax):
    problems = [awkward_trials(seed, 20)[1][:2] for seed in range(5)]
    found = backend.call(jax.vmap(xm.min_cllr), *map(np.stack, zip(*problems, strict=True)))
    backend.assert_close(found, [brute.min_cllr(*problem) for problem in problems])


def test_a_traced_program_does_not_grow_with_the_groups(jax):
    def lines(count):
        def table(y, score):
            groups = jax.numpy.arange(y.size) % count
            return xm.by_group("roc_auc_score", y, score, groups=groups, num_groups=count)

        return _cuda_program(jax, table, 10**5).count("\n")

    assert lines(1000) < 5 * lines(10)
