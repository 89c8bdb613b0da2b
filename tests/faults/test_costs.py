"""Memory that must not grow as a product, sizes past the limits, and Python's own shutdown."""

import subprocess
import sys
import tracemalloc
from functools import partial

import numpy as np
import pytest
import sklearn.metrics

import xpmetrics as xm
from xpmetrics._backend import backend_for
from xpmetrics.cli import main

RNG = np.random.default_rng(0)
ROWS, CLASSES = 30_000, 3_000
TRUTH = RNG.integers(CLASSES, size=ROWS)
PRED = np.where(RNG.random(ROWS) < 0.6, TRUTH, RNG.integers(CLASSES, size=ROWS))
OF_SEEN_CLASSES = [
    ("f1_score", {"average": "macro", "zero_division": 0}),
    ("precision_score", {"average": "weighted", "zero_division": 0}),
    ("matthews_corrcoef", {}),
    ("cohen_kappa_score", {}),
    ("cohen_kappa_score", {"weights": "linear"}),
    ("cohen_kappa_score", {"weights": "quadratic"}),
]


def within_megabytes(limit, call):
    tracemalloc.start()
    try:
        result = call()
        assert tracemalloc.get_traced_memory()[1] < limit * 1e6
    finally:
        tracemalloc.stop()
    return result


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")


@pytest.mark.parametrize(("name", "options"), OF_SEEN_CLASSES, ids=str)
def test_groups_and_slices_do_not_multiply_with_classes(name, options):
    metric = partial(getattr(xm, name), **options)
    groups = np.arange(ROWS) // 10
    grouped = within_megabytes(30, partial(xm.by_group, metric, TRUTH, PRED, groups=groups)).values
    sliced = within_megabytes(
        30, partial(metric, TRUTH.reshape(-1, 10), PRED.reshape(-1, 10), axis=1)
    )
    np.testing.assert_allclose(grouped, sliced, rtol=1e-12)
    for group in range(20):
        expected = getattr(sklearn.metrics, name)(
            TRUTH[groups == group], PRED[groups == group], **options
        )
        assert grouped[group] == pytest.approx(expected, rel=1e-12)
    within_megabytes(30, partial(metric, TRUTH, PRED))
    within_megabytes(1, partial(metric, TRUTH[:99], PRED[:99], num_classes=10**8))


@pytest.mark.parametrize(("name", "options"), OF_SEEN_CLASSES, ids=str)
def test_a_few_rows_of_many_classes(backend, name, options):
    truth, pred, weight = TRUTH[:40] % 50 * 9, PRED[:40] % 50 * 9, np.arange(40) % 4 / 2
    keep = np.arange(40) % 7 > 0
    peer = getattr(sklearn.metrics, name)
    expected = peer(truth[keep], pred[keep], sample_weight=weight[keep], **options)
    found = backend.call(
        getattr(xm, name), truth, pred, sample_weight=weight, where=keep, num_classes=999, **options
    )
    backend.assert_close(found, expected)


def test_listed_classes_are_counted_a_few_groups_at_a_time():
    options = {"average": "macro", "labels": range(CLASSES), "zero_division": 0}
    call = partial(xm.by_group, "f1_score", TRUTH, PRED, groups=np.arange(ROWS) // 10, **options)
    assert within_megabytes(30, call).values[0] == xm.f1_score(TRUTH[:10], PRED[:10], **options)


def test_rows_do_not_multiply_with_thresholds():
    score, at = RNG.random(ROWS), RNG.random(3_000)
    rates = within_megabytes(5, partial(xm.error_rates, TRUTH % 2, score, threshold=at))
    assert rates.fpr[7] == np.mean(score[TRUTH % 2 == 0] >= at[7])
    within_megabytes(5, partial(xm.apcer_bpcer, TRUTH % 2, score, attack=PRED % 3, threshold=at))


@pytest.mark.parametrize("grids", [1, 3])
def test_many_thresholds_give_what_each_gives_alone(backend, grids):
    rng, pool = np.random.default_rng(1), np.array([-np.inf, -1, -0.0, 0, 0.5, 2, np.inf])
    truth, score, at = np.arange(50) % 2, rng.choice(pool, (3, 50)), rng.choice(pool, (grids, 11))
    weight = rng.integers(0, 5, 50) / 4
    accepted = (score[:, None] >= at[..., None]) & (at[..., None] < np.inf)
    expected = tuple(
        np.average(flags[..., rows], axis=-1, weights=weight[rows])
        for flags, rows in ((accepted, truth == 0), (~accepted, truth == 1))
    )
    found = backend.call(xm.error_rates, truth, score, threshold=at, sample_weight=weight, axis=1)
    backend.assert_close(found, expected)


@pytest.mark.parametrize(
    "form", [list, tuple, lambda x: [[y] for y in x], lambda x: list(map(str.encode, x))]
)
def test_one_long_label_does_not_pad_the_others(form):
    labels = form([*"ab" * (ROWS // 2), "c" * 2_000])
    assert within_megabytes(10, partial(xm.accuracy_score, labels, labels)) == 1


def test_one_long_id_does_not_pad_the_others():
    ids = [*map(str, range(ROWS - 1)), "c" * 2_000]
    assert within_megabytes(15, partial(xm.aggregate, TRUTH, ids)).ids[-1] == ids[-1]


Y = [0, 1, 0, 1]
SIZES = {
    "num_classes": partial(xm.f1_score, Y, Y, average=None),
    "num_groups": partial(xm.aggregate, Y, Y),
    "bins": partial(xm.Accumulator, "roc_auc_score"),
    "n_resamples": partial(xm.bootstrap, "roc_auc_score", Y, Y),
    "digits": partial(xm.classification_report, Y, Y),
}


@pytest.mark.parametrize("size", [10**9, 10**30])
@pytest.mark.parametrize("option", SIZES)
def test_a_size_past_its_limit_is_refused_by_name(option, size):
    def refused():
        with pytest.raises(ValueError, match=f"{option} is over its limit of 1"):
            SIZES[option](**{option: size})

    within_megabytes(5, refused)


def test_other_huge_options():
    with pytest.raises(ValueError, match=r"beta is over its limit of 1e\+150"):
        xm.fbeta_score(Y, Y, beta=1e200)
    assert xm.fbeta_score(Y, [1, 1, 0, 0], beta=1e150, sample_weight=[1e300] * 4) == 0.5
    with pytest.raises(ValueError, match="limit of 65,536"):
        xm.confusion_matrix(Y, Y, num_classes=10**6)
    with pytest.raises(ValueError, match="num_groups is over"):
        xm.apcer_bpcer(Y, Y, attack=Y, threshold=1, num_groups=10**9)
    with pytest.raises(ValueError, match="c_miss is too large"):
        xm.min_dcf(Y, Y, p_target=0.5, c_miss=10**400)
    with pytest.warns(xm.UndefinedMetricWarning):
        assert xm.top_k_accuracy_score([0, 1], np.eye(2), k=10**30) == 1


@pytest.mark.parametrize("flags", ["--ci --resamples 10000000000", "--metrics fbeta --beta 1e200"])
def test_the_command_line_names_a_limit(tmp_path, capsys, flags):
    pytest.importorskip("polars")
    (tmp_path / "a.csv").write_text("label,score\n0,0\n1,1\n0,1\n1,1\n")
    assert main(["evaluate", str(tmp_path / "a.csv"), *flags.split()]) == 2
    assert "over its limit" in capsys.readouterr().err


@pytest.mark.only("portable")
@pytest.mark.never("jit")
def test_an_exact_stream_refuses_to_outgrow_its_backend(backend, monkeypatch):
    labels = backend.array(Y)
    monkeypatch.setattr(backend_for(labels).runner_type, "row_limit", 10)
    stream = xm.Accumulator("roc_auc_score").update(labels, labels).update(labels, labels)
    for grow in (partial(stream.update, labels, labels), partial(stream.merge, stream)):
        with pytest.raises(ValueError, match="at most 10 scores"):
            grow()
    assert stream.compute() == 1


@pytest.mark.parametrize("pool_exists", [False, True])
def test_calls_work_after_the_main_thread_has_ended(pool_exists):
    program = f"""
import atexit, threading
import numpy as np
import xpmetrics as xm

def report():
    labels = np.arange(300_000) % 2
    scores = labels + np.random.rand(labels.size)
    print(xm.roc_auc_score(labels, scores), xm.max_error(labels, labels))

if {pool_exists}:
    report()
atexit.register(report)
threading.Thread(target=lambda: (threading.main_thread().join(), report())).start()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("1.0 0.0\n" * (2 + pool_exists), "")
