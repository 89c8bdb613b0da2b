"""One prediction, of logits or probabilities, serves a list of metrics."""

from functools import partial

import numpy as np
import pytest
from scipy.special import expit, log_softmax, softmax
from sklearn import metrics as sk

import xpmetrics as xm
from tests.examples import ALL_EXAMPLES
from tests.optional import require_jax_devices
from tests.peers import peer_case
from tests.tools.streams.rows import assert_same, metric_of
from xpmetrics._engine.metric import find

LANGUAGE_MODEL = ["log_loss", "accuracy_score", "perplexity", "calibration_error"]
TAKE_LOGITS = [
    example
    for example in ALL_EXAMPLES
    if example.takes("from_logits") and "from_logits" not in example.options and not example.is_text
]


def tokens(vocabulary=11, shape=(4, 6)):
    rng = np.random.default_rng(0)
    truth = rng.integers(vocabulary, size=shape)
    logits = rng.normal(size=(*shape, vocabulary)) + 2 * np.eye(vocabulary)[truth]
    mask = (rng.random(shape) < 0.8).astype(np.int32)
    return np.where(mask, truth, -100), logits.astype(np.float32), mask


def language_model_by_hand(truth, logits, mask):
    truth, logits = truth[mask == 1], logits[mask == 1].astype(float)
    loss = -log_softmax(logits, axis=1)[np.arange(truth.size), truth].mean()
    error = xm.calibration_error(truth, softmax(logits, axis=1))
    values = loss, np.mean(logits.argmax(axis=1) == truth), np.exp(loss), error
    return dict(zip(LANGUAGE_MODEL, values, strict=True))


def language_model(vocabulary=11, **keywords):
    return xm.Accumulator(
        LANGUAGE_MODEL, from_logits=True, num_classes=vocabulary, axis=None, **keywords
    )


@pytest.mark.core
def test_a_language_models_loop(backend):
    def loop(*halves):
        stream = language_model()
        for truth, logits, mask in (halves[::2], halves[1::2]):
            stream = stream.update(truth, logits, where=mask)
        return stream.compute()

    halves = [half for x in tokens() for half in np.split(x, 2)]
    assert_same(backend.call(loop, *halves), language_model_by_hand(*tokens()), 1e-6)


@pytest.mark.parametrize("spread", [False, True], ids=["scan", "shard_map"])
def test_a_language_models_loop_in_one_program(spread):
    jax = pytest.importorskip("jax")
    truth, logits, mask = tokens(shape=(4, 3, 2, 6))
    logits = logits.astype(jax.numpy.bfloat16)

    def step(stream, batch):
        return stream.update(*batch[:2], where=batch[2]), None

    def loop(*batches):
        batches = [x.reshape(-1, *x.shape[2:]) for x in batches]
        stream = jax.lax.scan(step, language_model(like=batches[1][0]), batches)[0]
        return stream.all_reduce("devices") if spread else stream

    if spread:
        require_jax_devices(4)
        mesh = jax.make_mesh((4,), ("devices",), (jax.sharding.AxisType.Auto,))
        loop = jax.shard_map(loop, mesh=mesh, in_specs=jax.P("devices"), out_specs=jax.P())
    found = jax.jit(loop)(truth, logits, mask).compute()
    assert_same(found, language_model_by_hand(truth, logits, mask), 1e-6)


def test_the_state_does_not_grow_with_the_vocabulary():
    def size(vocabulary):
        truth, logits, mask = tokens(vocabulary)
        state = language_model(vocabulary).update(truth, logits, where=mask).state_dict()
        return sum(x.size for key, x in state.items() if key != "header")

    assert size(5) == size(3000)


@pytest.mark.parametrize("example", TAKE_LOGITS, ids=str)
def test_logits_give_what_their_probabilities_or_labels_give(example):
    truth, pred = example.inputs()
    kind, metric = find(example.name).prediction, metric_of(example)
    is_multiclass = truth.ndim == 1 and truth.max() > 1
    rng, per_row = np.random.default_rng(0), example.per_row()
    if kind == "label":
        logits = np.eye(3)[pred] if is_multiclass else pred - 0.5
        logits = logits + rng.uniform(-0.4, 0.4, logits.shape)
    elif kind == "probability":
        logits = np.log(pred) if is_multiclass else np.log(pred / (1 - pred))
    elif example.name == "hinge_loss":  # whose margins are never transformed
        logits = pred
    else:
        logits = pred + rng.random(pred.shape) * is_multiclass
        pred = softmax(logits, axis=1) if is_multiclass else logits  # thresholds keep their scale
    if is_multiclass:
        logits = logits + rng.normal(size=(len(truth), 1)) * 30
    found = metric(truth, logits, from_logits=True, **per_row)
    assert_same(found, metric(truth, pred, **per_row), 1e-11)


@pytest.mark.parametrize("columns", [False, True])
def test_saturation_merges_no_ranks(backend, columns):
    truth, logits = np.array([0, 0, 1, 1, 2, 2]), np.array([50.0, 60, 70, 80, -900, -800])
    if columns:
        logits = np.stack([np.zeros(6), logits, np.zeros(6)], axis=1)
        options = {"multi_class": "ovr", "average": None}
    else:
        truth, options = truth == 1, {}
    found = backend.call(xm.roc_auc_score, truth, logits, from_logits=True, **options)
    assert (found[1] if columns else found) == 1


def test_label_metrics_beside_scores_get_the_first_largest_column(backend):
    truth, shares = np.array([0, 1, 2, 1]), np.array([[2, 1, 1], [2, 2, 0], [1, 1, 2], [0, 3, 1]])
    found = backend.call(xm.evaluate, ["accuracy_score", "brier_score_loss"], truth, shares / 4)
    backend.assert_close(found["accuracy_score"], 0.75)


@pytest.mark.parametrize(
    ("keywords", "accuracy"), [({"label_threshold": 0}, 0.75), ({"from_logits": True}, 0.5)]
)
def test_a_threshold_accepts_its_equal_and_a_logit_of_zero_does_not(backend, keywords, accuracy):
    truth, scores = np.array([0, 1, 1, 1]), np.array([-1.0, -0.5, 0, 2])
    for metrics in (["accuracy_score"], ["accuracy_score", "roc_auc_score"]):
        found = backend.call(xm.evaluate, metrics, truth, scores, **keywords)
        backend.assert_close(found["accuracy_score"], accuracy)


def test_the_tools_positive_label_says_whose_the_scores_are():
    metrics = {"sensitivity": xm.recall_score, "specificity": partial(xm.recall_score, pos_label=0)}
    rows, keywords = ([0, 0, 1, 1], [0.1, 0.6, 0.8, 0.9]), {"label_threshold": 0.5, "pos_label": 1}
    streamed = xm.Accumulator(metrics, **keywords).update(*rows).compute()
    assert streamed == xm.evaluate(metrics, *rows, **keywords)
    assert streamed == {"sensitivity": 1, "specificity": 0.5}


@pytest.mark.parametrize(
    ("metrics", "truth", "keywords"),
    [
        (["accuracy_score", partial(xm.recall_score, pos_label=0)], [0, 1], {}),
        (["accuracy_score", "f1_score"], [1, 2], {}),
        (["accuracy_score", partial(xm.roc_auc_score, pos_label="a")], ["a", "b"], {}),
        (["accuracy_score", "log_loss"], ["a", "b"], {"pos_label": "a"}),
    ],
)
def test_metrics_that_read_a_score_in_opposite_ways_are_refused(metrics, truth, keywords):
    with pytest.raises(ValueError, match="reads a high score as"):
        xm.evaluate(metrics, truth, [-1.0, 1.0], from_logits=True, **keywords)


def test_the_labels_of_a_partial_name_the_columns_for_all():
    metrics = [partial(xm.log_loss, labels=[1, 2, 3]), "accuracy_score"]
    assert xm.evaluate(metrics, [1, 2], [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1]])["accuracy_score"] == 1


@pytest.mark.parametrize(
    ("count", "message"), [(3, r"y_true.*-100 at position 2"), (7, "3 columns")]
)
def test_num_classes_names_the_columns(count, message):
    with pytest.raises(ValueError, match=message):
        xm.f1_score([0, 1, -100], np.eye(3), from_logits=True, average="macro", num_classes=count)


def test_an_inclusive_threshold_accepts_as_the_metrics_do():
    scores = np.float32([0.7, 0.1, 0.75, np.inf])
    for threshold in (0.1, 0.7, 0.75, np.inf):
        labels = xm.predict_labels(scores, threshold=threshold, inclusive=True)
        assert xm.evaluate("accuracy_score", labels, scores, label_threshold=threshold) == 1


def test_one_score_per_row_is_not_guessed_at():
    with pytest.raises(ValueError, match="label_threshold"):
        xm.evaluate(["accuracy_score", "roc_auc_score"], [0, 1, 1], [0.2, 0.7, 0.9])


def test_string_labels_in_each_tool():
    rng = np.random.default_rng(0)
    truth, logits = rng.choice(["real", "spoof"], 60), rng.normal(size=60)
    decided, groups = np.where(logits > 0, "real", "spoof"), np.arange(60) % 2
    for tool, keywords in [(xm.by_group, {"groups": groups}), (xm.bootstrap, {"rng": 0})]:
        keywords = keywords | {"pos_label": "real"}
        found = tool(["f1_score"], truth, logits, from_logits=True, **keywords)
        assert_same(found, tool(["f1_score"], truth, decided, **keywords))
    stream = xm.Accumulator("f1_score", from_logits=True, pos_label="real").update(truth, logits)
    assert stream.compute() == pytest.approx(sk.f1_score(truth, decided, pos_label="real"))


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_a_mask_may_hold_only_zeros_and_ones(backend, dtype):
    truth, pred, mask = np.array([0, 1, 1]), np.array([0, 1, 0]), np.array([1, 0, 1], dtype)
    backend.assert_close(backend.call(xm.accuracy_score, truth, pred, where=mask), 0.5)
    backend.assert_refused(
        lambda: backend.call(xm.accuracy_score, truth, pred, where=2 * mask), "where"
    )


@pytest.mark.parametrize("from_logits", [False, True])
def test_class_probabilities_as_the_truth(backend, from_logits):
    rng = np.random.default_rng(0)
    truth, pred = (1 + rng.multinomial(13, [0.5, 0.3, 0.2], (2, 4, 5))) / 16
    given = 4 * pred if from_logits else pred
    pred = softmax(given, axis=-1) if from_logits else pred
    metrics = ["log_loss", "brier_score_loss"]
    found = backend.call(xm.evaluate, metrics, truth, given, axis=(0, 1), from_logits=from_logits)
    expected = (-truth * np.log(pred)).sum(-1).mean(), ((truth - pred) ** 2).sum(-1).mean()
    assert_same(found, dict(zip(metrics, expected, strict=True)), 1e-6)


def test_a_running_mean_takes_a_batchs_mean_with_its_size(backend):
    def loop(loss):
        stream = xm.Accumulator("mean_value").update(None, loss, sample_weight=3)
        return stream.update(None, 6.0).compute()

    backend.assert_close(backend.call(loop, np.array(2.0)), 3.0)


def test_perplexity_is_not_clipped(backend):
    found = backend.call(xm.perplexity, np.array([1, 0]), np.array([2.0**-80, 0]))
    np.testing.assert_allclose(found, 2.0**40, 1e-6)


@pytest.mark.parametrize("case", ["perplexity", "perplexity_wide_logits"])
def test_the_peers_perplexity(reference_data, case):
    arrays, values = peer_case(reference_data, "models", case)
    truth, logits = arrays["label"], arrays["logits"].astype(float)
    found = xm.perplexity(truth, logits, from_logits=True, axis=None, where=truth != -100)
    assert found == pytest.approx(values["torch_cross_entropy"], 1e-12)


def test_predicted_labels_take_their_threshold_as_a_probability(backend):
    logits = np.array([-1.0, 0, 0.5, 1])
    for keywords, expected in [
        ({}, [0, 0, 1, 1]),
        ({"inclusive": True}, [0, 1, 1, 1]),
        ({"threshold": float(expit(0.75))}, [0, 0, 0, 1]),
    ]:
        found = backend.call(xm.predict_labels, logits, from_logits=True, **keywords)
        assert found.tolist() == expected


def test_an_operating_point_reads_as_its_value():
    point = xm.equal_error_rate([0, 0, 1, 1], [0.1, 0.6, 0.5, 0.9])
    assert (float(point), f"{point:.3f}") == (point.value, "0.500")
    with pytest.raises(TypeError, match=r"\.value"):
        100 * point
