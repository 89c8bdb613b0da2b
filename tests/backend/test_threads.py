"""NumPy's threads change nothing but the time."""

import operator
import os
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import xpmetrics as xm
from tests.backend.fresh_process import printed_by
from xpmetrics._backend.numpy import runner
from xpmetrics._backend.numpy.blas import blas_on_one_thread

ROWS = 600_000
COUNT_THREADS = """
    import os, threading
    os.sched_getaffinity = lambda pid: range({cores})
    rows = np.arange({rows})
    xm.roc_auc_score(rows % 2, rows / 7)
    xm.mean_squared_error(rows, rows / 7)
    print(threading.active_count() - 1)
"""


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(8), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.mark.usefixtures("eight_cores")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "metric",
    [xm.roc_auc_score, xm.average_precision_score, xm.equal_error_rate, xm.log_loss, xm.r2_score],
)
def test_results_are_the_same_to_the_bit_on_any_number_of_threads(monkeypatch, metric, weighted):
    rng = np.random.default_rng(0)
    truth, score = rng.integers(0, 2, ROWS), rng.integers(1, 50_000, ROWS) / 50_000
    weight = rng.random(ROWS) if weighted else None
    results = set()
    for count in (1, 2, 5):
        monkeypatch.setenv("OMP_NUM_THREADS", str(count))
        assert runner.thread_count() == count
        results.add(metric(truth, score, sample_weight=weight))
    assert len(results) == 1


@pytest.mark.usefixtures("eight_cores")
@pytest.mark.parametrize(
    ("setting", "expected"), [("3", 3), ("2,4", 2), ("64", 8), ("", 8), ("0", 8), ("many", 8)]
)
def test_omp_num_threads_and_affinity_limit_the_threads(monkeypatch, setting, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert runner.thread_count() == expected


@pytest.mark.parametrize(
    ("rows", "cores", "setting", "started"),
    [(1000, 4, "4", [0]), (ROWS, 4, "1", [0]), (ROWS, 1, "4", [0]), (ROWS, 4, "2", [1, 2])],
)
def test_threads_start_only_where_they_are_wanted(rows, cores, setting, started):
    code = COUNT_THREADS.format(rows=rows, cores=cores)
    assert int(printed_by(code, OMP_NUM_THREADS=setting)) in started


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_forked_child_computes_too():
    code = f"""
        import multiprocessing, os
        os.sched_getaffinity = lambda pid: range(2)
        rows = np.arange({ROWS})
        here = xm.roc_auc_score(rows % 2, rows % 7)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply(xm.roc_auc_score, (rows % 2, rows % 7)) == here)
    """
    # From 3.12, Python warns of any fork in a process with threads.
    settings = {"OMP_NUM_THREADS": "2", "PYTHONWARNINGS": "ignore::DeprecationWarning"}
    assert printed_by(code, **settings) == "True"


@pytest.mark.usefixtures("eight_cores")
def test_callers_may_use_threads_of_their_own():
    truth, scores = np.arange(ROWS) % 2, np.random.default_rng(0).random((4, ROWS), np.float32)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(xm.roc_auc_score, [truth] * 4, scores))
    assert together == [xm.roc_auc_score(truth, score) for score in scores]
    assert together == xm.roc_auc_score(truth, scores, axis=1).tolist()


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_blas_gets_its_threads_back_when_two_jobs_overlap():
    first, second = blas_on_one_thread(), blas_on_one_thread()
    with threadpool_limits(2, "blas"):
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == {2}


def test_blas_is_limited_and_freed_by_whichever_thread_comes_first_and_last():
    before = blas_threads()
    with ThreadPoolExecutor(1) as pool:

        def on_other_thread(step, *arguments):
            pool.submit(step, *arguments).result()

        for enter, leave in permutations([operator.call, on_other_thread]):
            job = blas_on_one_thread()
            enter(job.__enter__)
            assert blas_threads() == {1}
            leave(job.__exit__, None, None, None)
            assert blas_threads() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
def test_blas_gets_its_threads_back_in_a_child_forked_during_a_job():
    code = f"""
        import os, warnings
        from {__name__} import blas_on_one_thread, blas_threads, threadpool_limits
        warnings.simplefilter("ignore")  # of a fork beside threads
        with threadpool_limits(2, "blas"), blas_on_one_thread():
            if not os.fork():
                print(*blas_threads(), flush=True)
                os._exit(0)
            os.wait()
            print(*blas_threads())
    """
    assert printed_by(code).split() == ["2", "1"]
