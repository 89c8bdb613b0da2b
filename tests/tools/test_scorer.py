"""Scorers give the metric of the right response, with the right sign, wherever they are put."""

import pickle
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import xpmetrics as xm
from tests.examples import EXAMPLES
from xpmetrics._engine.metric import METRICS
from xpmetrics._statistics.questions import value_of

SIZE = 90
RNG = np.random.default_rng(0)
X = RNG.normal(size=(SIZE, 3))
NOISY = X + RNG.normal(size=X.shape)
WEIGHT, IS_SPOOF = RNG.integers(1, 5, SIZE) / 2, np.arange(SIZE) % 3 == 0
TWO, THREE = np.array(["fake", "real"]), np.array(["ant", "bee", "cat"])
CODES = {"binary": (NOISY[:, 0] > 0).astype(int), "multiclass": NOISY.argmax(axis=1)}
TARGETS = {
    "binary": TWO[CODES["binary"]],
    "multiclass": THREE[CODES["multiclass"]],
    "multilabel": (NOISY > 0).astype(int),
    "graded": np.clip(np.round(NOISY + 2), 0, 4),
    "values": 10 + NOISY[:, 0],
}
Y = TARGETS["binary"]
TRAIN, TEST = np.arange(50), np.arange(50, SIZE)
SPLIT = [(TRAIN, TEST)]
SCALAR = [
    name
    for name, x in EXAMPLES.items()
    if METRICS[name].greater_is_better is not None and not x.is_of_clusters
]


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def kind_of(name):
    """The kind of target in the metric's example."""
    if METRICS[name].prediction == "value":
        return "values"
    truth, _ = EXAMPLES[name].inputs()
    if truth.ndim == 2:
        return "graded" if truth.max() > 1 else "multilabel"
    return "multiclass" if truth.max() > 1 else "binary"


def model_for(kind):
    if kind in CODES:
        return LogisticRegression()
    return RidgeClassifier() if kind == "multilabel" else Ridge()


def by_hand(name, kind, model):
    """On labels 0..k-1, for which the metric needs no word about the classes."""
    metric = METRICS[name]
    if metric.prediction == "probability":
        pred = model.predict_proba(X[TEST])[:, 1 if kind == "binary" else slice(None)]
    elif metric.prediction in ("score", "llr") and kind != "graded":
        pred = model.decision_function(X[TEST])
    else:
        pred = model.predict(X[TEST])
    pred = np.searchsorted(model.classes_, pred) if pred.dtype.kind == "U" else pred
    truth, columns = CODES.get(kind, TARGETS[kind]), dict.fromkeys(metric.columns, IS_SPOOF[TEST])
    found = metric.function(
        truth[TEST], pred, sample_weight=WEIGHT[TEST], **columns, **EXAMPLES[name].options
    )
    return value_of(found) * (1 if metric.greater_is_better else -1)


@pytest.mark.parametrize("kind", TARGETS)
def test_every_scalar_metric_in_a_search_with_strings_weights_and_two_jobs(kind, routing):
    names = [name for name in SCALAR if kind_of(name) == kind]
    scoring = {
        name: xm.scorer(name, **EXAMPLES[name].options).set_score_request(sample_weight=True)
        for name in names
    }
    model = model_for(kind).set_fit_request(sample_weight=False)
    key = "C" if kind in CODES else "alpha"
    search = GridSearchCV(
        model, {key: [0.1, 10]}, scoring=scoring, cv=SPLIT, refit=False, n_jobs=2
    ).fit(
        X,
        TARGETS[kind],
        sample_weight=WEIGHT,
        **{column: IS_SPOOF for name in names for column in METRICS[name].columns},
    )
    for place, params in enumerate(search.cv_results_["params"]):
        fitted = clone(model).set_params(**params).fit(X[TRAIN], TARGETS[kind][TRAIN])
        found = {name: search.cv_results_[f"mean_test_{name}"][place] for name in names}
        assert found == pytest.approx({name: by_hand(name, kind, fitted) for name in names})


def namesakes():
    """Each metric that scikit-learn has a scorer of, with that scorer's name."""
    known = set(get_scorer_names())
    for name in SCALAR:
        stem = name.removesuffix("_score").removesuffix("_loss")
        for theirs in known & {name, stem, f"neg_{name}", f"neg_{stem}_score"}:
            yield kind_of(name), name, {}, theirs


THEIRS = [
    *namesakes(),
    ("multiclass", "roc_auc_score", {"multi_class": "ovr"}, "roc_auc_ovr"),
    ("multiclass", "roc_auc_score", {"multi_class": "ovo"}, "roc_auc_ovo"),
    ("multiclass", "average_precision_score", {}, "average_precision"),
    ("multiclass", "f1_score", {"average": "macro"}, "f1_macro"),
    ("multiclass", "log_loss", {}, "neg_log_loss"),
    ("multiclass", "brier_score_loss", {}, "neg_brier_score"),
    ("binary", "f1_score", {"average": "weighted"}, "f1_weighted"),
    ("multilabel", "f1_score", {"average": "micro"}, "f1_micro"),
    ("multilabel", "roc_auc_score", {}, "roc_auc"),
]


@pytest.mark.parametrize(
    ("kind", "name", "options", "theirs"), THEIRS, ids=[f"{x[0]}-{x[3]}" for x in THEIRS]
)
def test_it_equals_the_scorer_of_scikit_learn(kind, name, options, theirs):
    codes, y = CODES.get(kind, TARGETS[kind]), TARGETS[kind]
    found = xm.scorer(name, **options)(model_for(kind).fit(X, y), X, y)
    assert type(found) is float
    assert found == pytest.approx(get_scorer(theirs)(model_for(kind).fit(X, codes), X, codes))


@pytest.mark.parametrize("pair", [(1, 2), (-1, 1), (False, True)], ids=str)
def test_the_default_positive_class_is_that_of_scikit_learn(pair):
    y = np.array(pair)[CODES["binary"]]
    model = LogisticRegression().fit(X, y)
    for name in ("f1", "average_precision", "roc_auc"):
        assert xm.scorer(f"{name}_score")(model, X, y) == pytest.approx(
            get_scorer(name)(model, X, y)
        )


@pytest.mark.parametrize(
    "name", [x for x in SCALAR if "pos_label" in METRICS[x].parameters and kind_of(x) == "binary"]
)
def test_pos_label_turns_the_response_to_that_class(name):
    options, columns = EXAMPLES[name].options, dict.fromkeys(METRICS[name].columns, IS_SPOOF)
    fake = Y == "fake"
    for model in [LogisticRegression(), GaussianNB()][: 1 + (METRICS[name].prediction != "llr")]:
        found = xm.scorer(name, pos_label="fake", **options)(model.fit(X, Y), X, Y, **columns)
        expected = xm.scorer(name, **options)(model.fit(X, fake), X, fake, **columns)
        assert found == pytest.approx(expected)


@pytest.mark.parametrize("kind", CODES)
def test_logits_and_a_fold_that_lacks_a_class(kind):
    y = TARGETS[kind]
    model, rows = LogisticRegression().fit(X, y), CODES[kind] > 0
    expected = np.log(model.predict_proba(X)[rows, CODES[kind][rows]]).mean()
    assert xm.scorer("log_loss")(model, X[rows], y[rows]) == pytest.approx(expected)
    logits = SimpleNamespace(classes_=model.classes_, decision_function=model.decision_function)
    assert xm.scorer("log_loss", from_logits=True)(logits, X[rows], y[rows]) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("kind", CODES)
def test_a_column_per_class_in_any_order(kind):
    y = TARGETS[kind]
    model = LogisticRegression().fit(X, y)
    backwards = SimpleNamespace(
        classes_=model.classes_[::-1],
        predict_proba=lambda X: model.predict_proba(X)[:, ::-1],
        decision_function=lambda X: model.predict_log_proba(X)[:, ::-1],
    )
    for one in (
        xm.scorer("log_loss"),
        xm.scorer("log_loss", from_logits=True),
        xm.scorer("brier_score_loss"),
        xm.scorer("hinge_loss"),
    ):
        assert one(backwards, X, y) == pytest.approx(one(model, X, y))


@pytest.mark.parametrize(
    ("kind", "name", "options"),
    [
        ("binary", "accuracy_score", {}),
        ("binary", "f1_score", {"pos_label": "fake"}),
        ("binary", "calibration_error", {"pos_label": "fake"}),
        ("multiclass", "f1_score", {"average": "macro"}),
        ("multiclass", "roc_auc_score", {"multi_class": "ovr"}),
        ("multilabel", "f1_score", {"average": "macro"}),
    ],
)
def test_logits_give_what_the_usual_response_does(kind, name, options):
    y = TARGETS[kind]
    model = model_for(kind).fit(X, y)
    found = xm.scorer(name, from_logits=True, **options)(model, X, y)
    assert found == pytest.approx(xm.scorer(name, **options)(model, X, y))


@pytest.mark.parametrize("labels", [2, 3])
@pytest.mark.parametrize(
    "model", [DecisionTreeClassifier(max_depth=2), OneVsRestClassifier(GaussianNB())], ids=str
)
def test_multilabel_probabilities(model, labels):
    y = TARGETS["multilabel"][:, :labels]
    model = clone(model).fit(X, y)
    proba = model.predict_proba(X)
    proba = np.stack(proba)[..., 1].T if isinstance(proba, list) else proba
    assert xm.scorer("roc_auc_score")(model, X, y) == pytest.approx(xm.roc_auc_score(y, proba))


def test_an_output_that_had_one_class_in_training():
    y = TARGETS["multilabel"]
    model = DecisionTreeClassifier().fit(X, y * [1, 0, 0] + [0, 0, 1])
    expected = xm.label_ranking_loss(y, model.predict(X))  # its leaves are pure
    assert xm.scorer("label_ranking_loss")(model, X, y) == pytest.approx(-expected)


@pytest.mark.parametrize("in_dict", [False, True])
def test_a_search_passes_weights_without_routing(in_dict):
    def search(one):
        scoring = {"score": one} if in_dict else one
        grid = GridSearchCV(LogisticRegression(), {"C": [0.01, 1]}, scoring=scoring, cv=SPLIT)
        return grid.set_params(refit=False).fit(X, Y, sample_weight=WEIGHT).cv_results_

    found, expected = search(xm.scorer("log_loss")), search("neg_log_loss")
    np.testing.assert_allclose(found["mean_test_score"], expected["mean_test_score"])


def test_a_pipeline_with_pandas():
    pd = pytest.importorskip("pandas")
    model = make_pipeline(StandardScaler(), LogisticRegression())
    run = partial(cross_val_score, model, pd.DataFrame(X), pd.Series(Y, dtype="category"), cv=2)
    np.testing.assert_allclose(run(scoring=xm.scorer(xm.roc_auc_score)), run(scoring="roc_auc"))


def test_requests_by_alias_declined_and_unset(routing):
    def run(one, **params):
        model = LogisticRegression().set_fit_request(sample_weight=False)
        return cross_validate(model, X, Y, scoring=one, cv=SPLIT, params=params)["test_score"][0]

    model, keep = LogisticRegression().fit(X[TRAIN], Y[TRAIN]), ~IS_SPOOF
    theirs = partial(get_scorer("accuracy"), model, X[TEST], Y[TEST])
    one = xm.scorer("accuracy_score")
    with pytest.raises(UnsetMetadataPassedError, match="accuracy_score"):
        run(one, sample_weight=WEIGHT)
    one.set_score_request(sample_weight="cost").set_score_request(where=True)
    expected = theirs(sample_weight=(WEIGHT * keep)[TEST])
    assert run(pickle.loads(pickle.dumps(one)), cost=WEIGHT, where=keep) == pytest.approx(expected)
    both = {"score": one.set_score_request(sample_weight=False)}
    both["weighted"] = xm.scorer("accuracy_score").set_score_request(sample_weight=True)
    assert run(both, sample_weight=WEIGHT) == pytest.approx(theirs())


def test_bad_requests():
    one = xm.scorer("f1_score")
    with pytest.raises(RuntimeError, match="enable_metadata_routing"):
        one.set_score_request(sample_weight=True)
    with sklearn.config_context(enable_metadata_routing=True):
        with pytest.raises(TypeError, match="not is_spoof"):
            one.set_score_request(is_spoof=True)
        with pytest.raises(ValueError, match="sample_weight"):
            one.set_score_request(sample_weight="no name")
    assert one.get_metadata_routing().score.requests["sample_weight"] is None


def mean_rate(xp, fpr, fnr):
    return (fpr + fnr) / 2


def true_negative_rate(xp, tp, fp, fn, tn):
    return tn / (tn + fp)


def test_partials_and_metrics_of_ones_own_survive_pickling():
    model = LogisticRegression().fit(X, Y)
    hter = xm.extend.from_thresholds("hter", mean_rate)
    tnr = xm.extend.from_counts("tnr", true_negative_rate, greater_is_better=True)
    cases = [
        (hter, -hter(Y == "real", model.decision_function(X)).value),
        (tnr, xm.recall_score(Y, model.predict(X), pos_label="fake")),
        (partial(xm.fbeta_score, beta=1), xm.f1_score(Y, model.predict(X), pos_label="real")),
    ]
    for metric, expected in cases:
        assert pickle.loads(pickle.dumps(xm.scorer(metric)))(model, X, Y) == pytest.approx(expected)


def test_repr():
    one = xm.scorer(partial(xm.min_dcf, p_target=0.05), pos_label="real")
    assert repr(one) == "scorer('min_dcf', p_target=0.05, pos_label='real')"


@pytest.mark.parametrize("name", [x for x in EXAMPLES if METRICS[x].greater_is_better is None])
def test_what_is_no_figure_of_merit_is_refused(name):
    with pytest.raises(ValueError, match=f"{name} is not one figure of merit"):
        xm.scorer(name)


@pytest.mark.parametrize(
    ("metric", "options", "error", "message"),
    [
        (np.mean, {}, TypeError, "plain function"),
        (["f1_score"], {}, TypeError, "a function or its name"),
        ("roc_auc_scor", {}, ValueError, "did you mean 'roc_auc_score'"),
        ("f1_score", {"averge": "macro"}, TypeError, "averge"),
        ("f1_score", {"average": "mean"}, ValueError, "average"),
        ("min_dcf", {}, TypeError, "p_target"),
        ("f1_score", {"sample_weight": WEIGHT}, TypeError, "set_score_request"),
        ("min_adcf", {"is_spoof": IS_SPOOF}, TypeError, "set_score_request"),
    ],
)
def test_mistakes_are_refused_at_once(metric, options, error, message):
    with pytest.raises(error, match=message):
        xm.scorer(metric, **options)


@pytest.mark.parametrize(
    ("metric", "options", "model", "error", "message"),
    [
        ("f1_score", {"average": None}, GaussianNB, ValueError, r"one number.*\(2,\)"),
        ("min_cllr", {"pos_label": "odd"}, GaussianNB, ValueError, "'odd' is not among"),
        ("min_adcf", {}, GaussianNB, TypeError, "needs is_spoof.*enable_metadata_routing"),
        ("cllr", {}, GaussianNB, TypeError, "decision_function, which GaussianNB lacks"),
        ("hinge_loss", {}, GaussianNB, TypeError, "decision_function, which GaussianNB lacks"),
        ("log_loss", {}, RidgeClassifier, TypeError, "predict_proba, which RidgeClassifier lacks"),
    ],
)
def test_mistakes_that_show_in_the_call(metric, options, model, error, message):
    one, fitted = xm.scorer(metric, **options), model().fit(X, Y)
    with pytest.raises(error, match=message):
        one(fitted, X, Y)


def test_several_outputs_of_many_classes_are_refused():
    model = DecisionTreeClassifier(max_depth=1).fit(X, TARGETS["graded"])
    with pytest.raises(ValueError, match="must be 0 or 1"):
        xm.scorer("ndcg_score")(model, X, TARGETS["graded"])


def test_making_a_scorer_does_not_import_scikit_learn():
    code = "import sys, xpmetrics as xm; xm.scorer('f1_score'); "
    code += "print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize("classes", [(0, 1), ("bonafide", "spoof")])
@pytest.mark.parametrize(
    ("metric", "options"),
    [
        ("f1_score", {}),
        ("f1_score", {"pos_label": 0}),
        ("zero_one_loss", {}),
        ("fbeta_score", {"beta": 2}),
    ],
)
def test_it_tunes_a_threshold_as_scikit_learns_own_scorer_does(classes, metric, options):
    from sklearn import linear_model, metrics, model_selection

    rng = np.random.default_rng(0)
    place = (rng.random(200) < 0.3).astype(int)
    X, y = rng.normal(size=(200, 2)) + place[:, None], np.array(classes)[place]
    options = options | ({"pos_label": classes[0]} if "pos_label" in options else {})
    is_loss = metric == "zero_one_loss"
    theirs = metrics.make_scorer(
        getattr(metrics, metric),
        greater_is_better=not is_loss,
        **({} if is_loss else {"pos_label": classes[1]}) | options,
    )
    ours, wanted = (
        model_selection.TunedThresholdClassifierCV(
            linear_model.LogisticRegression(), scoring=scoring, thresholds=20, cv=3
        ).fit(X, y)
        for scoring in (xm.scorer(metric, **options), theirs)
    )
    assert ours.best_threshold_ == wanted.best_threshold_
    assert ours.best_score_ == pytest.approx(wanted.best_score_)
    assert ours.predict(X).tolist() == wanted.predict(X).tolist()
    with pytest.raises(TypeError, match="does not depend on a threshold"):
        ours.set_params(scoring=xm.scorer("auc")).fit(X, y)


def test_a_clustering_is_scored_against_the_true_labels():
    from sklearn.cluster import KMeans

    model = KMeans(3, random_state=0).fit(X)
    assert xm.scorer("ari")(model, X, Y) == pytest.approx(
        get_scorer("adjusted_rand_score")(model, X, Y)
    )
    with pytest.raises(ValueError, match="scores points"):
        xm.scorer("silhouette")
