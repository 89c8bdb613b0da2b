"""The figures that the challenges' own scoring gives on public score files."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest

import xpmetrics as xm
from tests.reference_scores import SCORE_SETS, expected_figures, trials
from xpmetrics.compat import antispoof

ROOT_FOUND = 1e-6  # the precision of the reference's root finder


@cache
def _table(path, sep, header="infer"):
    return pd.read_csv(path, sep=sep, header=header)


def _metrics(figures):
    """The metrics behind the figures of one set of trials."""
    metrics = {name: name for name in ("roc_auc_score", "cllr", "min_cllr")}
    for method in ("nearest", "interpolated", "convex_hull", "asvspoof"):
        metrics[method] = partial(xm.equal_error_rate, method=method)
    for place, entry in enumerate(figures["dcf"]):
        costs = {key: entry[key] for key in ("p_target", "c_miss", "c_fa")}
        metrics[f"min {place}"] = partial(xm.min_dcf, **costs)
        metrics[f"actual {place}"] = partial(xm.actual_dcf, **costs)
    metrics["tpr"] = partial(xm.tpr_at_fpr, max_fpr=[float(x) for x in figures["tpr_at_fpr"]])
    return metrics


def _assert_figures(backend, found, figures, group=()):
    eer = figures["eer"]
    backend.assert_close(found["roc_auc_score"][group], figures["roc_auc"])
    for name in ("cllr", "min_cllr"):
        backend.assert_close(found[name][group], figures[name])
    for method in ("nearest", "asvspoof"):
        backend.assert_close(found[method].value[group], eer[method])
    for method in ("interpolated", "convex_hull"):
        np.testing.assert_allclose(found[method].value[group], eer[method], rtol=ROOT_FOUND)
    for method in ("nearest", "interpolated", "convex_hull"):
        backend.assert_close(found[method].threshold[group], eer["nearest_threshold"])
    for place, entry in enumerate(figures["dcf"]):
        for kind in ("min", "actual"):
            backend.assert_close(found[f"{kind} {place}"].value[group], entry[kind])
    backend.assert_close(found["tpr"].value[group], list(figures["tpr_at_fpr"].values()))


@pytest.mark.parametrize("name", SCORE_SETS)
def test_pooled_figures(backend, reference_data, name):
    figures, (y, score) = expected_figures(reference_data / name), trials(reference_data / name)
    assert (y.sum(), (~y).sum()) == (figures["positives"], figures["negatives"])
    _assert_figures(backend, backend.call(xm.evaluate, _metrics(figures), y, score), figures)


def _genders(folder):
    return np.array(_table(folder / "ru.2009.table.gz", "\t")["gender"], str)


def test_figures_by_gender(backend, reference_data):
    folder = reference_data / "evalita2009"
    figures = expected_figures(folder)["by_gender"]
    keywords = {"groups": (_genders(folder) == "m").astype(int), "num_groups": 2}
    found = backend.call(xm.by_group, _metrics(figures["f"]), *trials(folder), **keywords)
    for group, gender in enumerate("fm"):
        _assert_figures(backend, found.values, figures[gender], group)


@pytest.mark.never("jit")  # it returns Python floats
@pytest.mark.parametrize("gender", "fm")
def test_the_helper_interface_by_gender(backend, reference_data, gender):
    folder = reference_data / "evalita2009"
    y, score = (backend.array(x[_genders(folder) == gender]) for x in trials(folder))
    expected = expected_figures(folder)["by_gender"][gender]["compute_eer"]
    backend.assert_close(antispoof.compute_eer(score, y), tuple(expected))


def test_equal_error_rate_by_attack(backend, reference_data):
    folder = reference_data / "asvspoof2019-la"
    expected, (y, score) = expected_figures(folder)["eer_asvspoof_by_attack"], trials(folder)
    attack = _table(folder / "cm_mul.txt", " ", None)[1]
    groups, ids = {"groups": attack}, list(expected)
    if backend.traced:  # a trace cannot return strings
        groups = {"groups": np.searchsorted(ids, np.array(attack, str)), "num_groups": len(ids)}
        ids = list(range(len(ids)))
    keywords = {"method": "asvspoof", "shared": y, **groups}
    found = backend.call(xm.by_group, "equal_error_rate", y, score, **keywords)
    assert found.ids.tolist() == ids
    backend.assert_close(found.values.value, list(expected.values()))


def test_tandem_costs(backend, reference_data):
    folder = reference_data / "asvspoof2019-la"
    figures, table = expected_figures(folder), _table(folder / "asv_eval_scores.txt", " ", None)
    verifier = [np.array(table[2][table[1] == kind]) for kind in ("target", "nontarget", "spoof")]

    def tandem(y, score, *verifier):
        asv = xm.asv_error_rates(*verifier)
        return asv, [xm.min_tdcf(y, score, asv=asv, version=v).value for v in (2019, 2021)]

    asv, costs = backend.call(tandem, *trials(folder), *verifier)
    backend.assert_close(asv, xm.AsvErrorRates(**figures["asv_error_rates"]))
    backend.assert_close(costs, [figures["min_tdcf"][version] for version in ("2019", "2021")])


def test_agnostic_cost(backend, reference_data):
    folder = reference_data / "sasv2022-dev"
    table, bound = _table(folder / "dev_scores_label.csv", ","), backend.bind(xm.min_adcf)
    for system, figures in expected_figures(folder).items():
        kinds = [np.array(table[system][table["sasv_label"] == label]) for label in (1, 2, 0)]
        backend.assert_close(bound(*kinds).value, figures["min_adcf"])
