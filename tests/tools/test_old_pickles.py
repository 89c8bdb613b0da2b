"""Pickles that an earlier version wrote still load, although they name modules that have moved.

`pickled_by_0_2_0.pkl` holds `contents()`, as version 0.2.0 pickled it with protocol 4. It must not
be written again by a later version. It names the three functions below, so they must stay here.
"""

import pickle
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import xpmetrics as xm

FIXTURE = Path(__file__).with_name("pickled_by_0_2_0.pkl")
TRUTH, SCORE = np.array([0, 1, 0, 1, 1, 0]), np.array([0.1, 0.4, 0.5, 0.8, 0.7, 0.2])


def squared_error(xp, y_true, y_pred):
    return (y_true - y_pred) ** 2


def specificity(xp, tp, fp, fn, tn):
    return tn / (tn + fp)


def total_rate(xp, fpr, fnr):
    return fpr + fnr


class Classifier:
    classes_ = (0, 1)

    def predict(self, X):
        return (X > 0.45).astype(int)

    def decision_function(self, X):
        return X - 0.45


def users_metrics():
    return [
        xm.extend.from_means("squared_error", squared_error, greater_is_better=False),
        xm.extend.from_counts("specificity", specificity, greater_is_better=True),
        xm.extend.from_thresholds("total_rate", total_rate),
        xm.mean_over_items("jaccard_score"),
        xm.mean_over_items(partial(xm.fbeta_score, beta=2)),
    ]


def scorers():
    used = xm.scorer("min_dcf", p_target=0.1)
    used(Classifier(), SCORE, TRUTH)
    with_options = xm.scorer(partial(xm.fbeta_score, beta=2), average="macro")
    return [xm.scorer("roc_auc_score"), used, with_options, xm.scorer(users_metrics()[1])]


def contents():
    public = {name: getattr(xm, name) for name in xm.__all__}
    # Results and fitted maps hold plain floats, as NumPy's own pickles vary with its version.
    tuples = {
        name: kind._make(float(at + 1) for at in range(len(kind._fields)))
        for name, kind in public.items()
        if hasattr(kind, "_fields")
    }
    return {"public": public, "tuples": tuples, "metrics": users_metrics(), "scorers": scorers()}


@pytest.fixture(scope="module")
def loaded():
    return pickle.loads(FIXTURE.read_bytes())


def test_functions_and_classes_load_as_themselves(loaded):
    assert {"f1_score", "error_rates", "tandem_eer", "RocCurve"} <= loaded["public"].keys()
    assert [name for name, x in loaded["public"].items() if x is not getattr(xm, name)] == []


def test_results_and_fitted_maps_keep_their_types_and_values(loaded):
    for name, result in loaded["tuples"].items():
        assert type(result) is getattr(xm, name)
        assert result == tuple(range(1, len(result._fields) + 1))
    assert float(loaded["tuples"]["Affine"](3.0)) == 5.0


def test_metrics_equal_new_ones(loaded):
    assert loaded["metrics"] == users_metrics()


def test_scorers_score_as_new_ones(loaded):
    for old, new in zip(loaded["scorers"], scorers(), strict=True):
        assert vars(old) == vars(new)
        assert old(Classifier(), SCORE, TRUTH) == new(Classifier(), SCORE, TRUTH)


def test_a_pickle_may_be_the_first_to_import_the_package_and_loads_only_what_it_names():
    code = (
        "import pickle, sys\n"
        "loaded = pickle.loads(b'cxpmetrics._metrics.precision_recall\\nf1_score\\n.')\n"
        "assert loaded is sys.modules['xpmetrics'].f1_score\n"
        "assert 'xpmetrics._metrics.detection.tandem' not in sys.modules\n"
        "assert 'xpmetrics._metrics.custom.items' not in sys.modules\n"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
