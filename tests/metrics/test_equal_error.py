"""The equal error rate by its `"nearest"` and `"interpolated"` methods."""

import numpy as np
import pandas as pd
import pytest

import xpmetrics as xm
from tests.reference_scores import SCORE_SETS, expected_figures, trials

# Positives, negatives, the nearest EER, its threshold and the interpolated EER, all by hand.
WORKED = {
    "no ties": ([6, 8], [1, 2, 7], 5 / 12, 7, 1 / 3),
    "a tie across the crossing": ([1, 1, 1, 1], [0, 0, 1, 1], 1 / 4, 1, 1 / 3),
    "constant scores": ([1, 1, 1, 1], [1, 1, 1, 1], 1 / 2, np.inf, 1 / 2),
    "a point that thinning drops": ([2, 3, 4, 5], [0, 1, 6, 7], 1 / 2, 4, 1 / 2),
    "beyond a sigmoid's reach": ([30], [20], 0, 30, 0),
    "inverted": ([1, 2], [3, 4], 1, 3, 1),
    "two equally close": ([1, 3], [0, 2, 4], 5 / 12, 3, 1 / 2),
    "infinite": ([np.inf], [-np.inf], 0, "largest", 0),
    "all infinite": ([np.inf], [np.inf], 1 / 2, np.inf, 1 / 2),
    "signed zeros": ([0.0], [-0.0], 1 / 2, np.inf, 1 / 2),
}
both_methods = pytest.mark.parametrize("method", ["nearest", "interpolated"])


def as_number(backend, threshold):
    """A threshold of +inf accepts nothing, so a score of +inf gets the largest finite one."""
    return np.finfo("f4" if backend.narrow else "f8").max if threshold == "largest" else threshold


@both_methods
def test_worked_examples(backend, method):
    eer = backend.bind(xm.equal_error_rate, method=method)
    for positives, negatives, nearest, threshold, interpolated in WORKED.values():
        # Masked padding gives all the cases one shape.
        scores, place = np.resize(np.array(positives + negatives, float), 8), np.arange(8)
        actual = eer(place < len(positives), scores, where=place < len(positives + negatives))
        value = nearest if method == "nearest" else interpolated
        backend.assert_close(actual, (value, as_number(backend, threshold)))


@pytest.mark.never("jit")
@pytest.mark.parametrize("case", WORKED)
def test_nearest_is_the_default(backend, case):
    positives, negatives, value, threshold, _ = WORKED[case]
    truth = np.repeat([1, 0], [len(positives), len(negatives)])
    actual = backend.call(xm.equal_error_rate, truth, np.array(positives + negatives))
    assert isinstance(actual, xm.OperatingPoint)
    backend.assert_close((actual.value, actual.threshold), (value, as_number(backend, threshold)))


@both_methods
@pytest.mark.parametrize("name", SCORE_SETS)
def test_public_scores(backend, reference_data, name, method):
    expected = expected_figures(reference_data / name)["eer"]
    actual = backend.call(xm.equal_error_rate, *trials(reference_data / name), method=method)
    backend.assert_close(actual.threshold, expected["nearest_threshold"])
    if method == "nearest":
        backend.assert_close(actual.value, expected[method])
    else:
        np.testing.assert_allclose(actual.value, expected[method], rtol=1e-6)  # from a root finder


def test_speaker_and_spoof_trials(backend, reference_data):
    folder = reference_data / "sasv2022-dev"
    table = pd.read_csv(folder / "dev_scores_label.csv")
    label = table["sasv_label"].to_numpy()
    eer = backend.bind(xm.equal_error_rate, method="interpolated")
    for column, figures in expected_figures(folder).items():
        for task, keep in {"sasv": label >= 0, "sv": label != 0, "spf": label != 2}.items():
            actual = eer(label == 1, np.array(table[column]), where=keep).value
            np.testing.assert_allclose(actual, figures["eer_interpolated"][task], rtol=1e-6)


def test_the_published_asvspoof_figure(reference_data):
    eer = xm.equal_error_rate(*trials(reference_data / "asvspoof2019-la"))
    assert f"{eer.value:.2%}" == "1.06%"


@both_methods
def test_one_class_is_nan(backend, method):
    eer = backend.bind(xm.equal_error_rate, method=method)
    for label in (0, 1):
        with backend.warns("equal_error_rate"):
            assert np.isnan(eer(np.full(3, label), np.arange(3.0))).all()


def test_other_labels_need_pos_label(backend):
    truth, score = np.array([2, 1, 2, 1]), np.array([1.0, 4, 2, 3])
    backend.assert_refused(lambda: backend.call(xm.equal_error_rate, truth, score), "pos_label")
    backend.assert_close(backend.call(xm.equal_error_rate, truth, score, pos_label=1), (0, 3))


def test_string_labels():
    truth, score = ["spoof", "bonafide", "spoof"], [1, 3, 2]
    assert xm.equal_error_rate(truth, score, pos_label="bonafide") == (0, 3)
    with pytest.raises(ValueError, match="pos_label"):
        xm.equal_error_rate(truth, score)


def test_an_unknown_method_lists_the_known():
    with pytest.raises(ValueError, match=r"method.*nearest.*interpolated"):
        xm.equal_error_rate([0, 1], [0, 1], method="brent")
