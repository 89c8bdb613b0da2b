"""`trainer_metrics` in the real Trainer, on tiny models that are built from a config."""

import json
import pickle
from functools import partial

import numpy as np
import pytest
from sklearn import metrics as sk

import xpmetrics as xm

transformers = pytest.importorskip("transformers")
import torch  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:.*pin_memory")

RNG = np.random.default_rng(0)
SEQUENCES = [RNG.integers(1, 20, size=RNG.integers(2, 12)).tolist() for _ in range(22)]
MODES = {
    "whole": {},
    "by batch": {"batch_eval_metrics": True},
    "listed": {"eval_do_concat_batches": False},
}
each_mode = pytest.mark.parametrize("mode", MODES)


def bert(head, **options):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.BertConfig(
        vocab_size=20, num_hidden_layers=1, initializer_range=1.0, **sizes, **options
    )
    return getattr(transformers, f"BertFor{head}Classification")(config).eval()


def padded(rows):
    def stack(name, value):
        tensors = [torch.tensor(row[name]) for row in rows]
        if tensors[0].ndim == 0:
            return torch.stack(tensors)
        return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=value)

    tokens = stack("input_ids", 0)
    return {"input_ids": tokens, "attention_mask": tokens != 0, "labels": stack("labels", -100)}


@pytest.fixture
def trainer_of(tmp_path):
    def make(model, labels, compute_metrics, mode, **keywords):
        data = [{"input_ids": x, "labels": y} for x, y in zip(SEQUENCES, labels, strict=True)]
        quiet = {"report_to": [], "disable_tqdm": True, "use_cpu": True}
        arguments = transformers.TrainingArguments(
            tmp_path, per_device_eval_batch_size=5, **quiet, **MODES[mode]
        )
        keywords |= {"eval_dataset": data, "compute_metrics": compute_metrics}
        return transformers.Trainer(model, arguments, padded, **keywords)

    return make


@torch.no_grad()
def logits_of_each(model):
    return [model(torch.tensor([tokens])).logits[0].double() for tokens in SEQUENCES]


@each_mode
def test_classification_starts_afresh_each_time(trainer_of, mode):
    model, labels = bert("Sequence", output_hidden_states=True), RNG.integers(2, size=22).tolist()
    compute = xm.adapters.trainer_metrics(["accuracy", "auc", "eer", "log_loss"])
    trainer = trainer_of(model, labels, compute, mode)
    proba = torch.stack(logits_of_each(model)).softmax(dim=1).numpy()
    for count in (22, 13):
        found, truth, own = (
            trainer.evaluate(trainer.eval_dataset[:count]),
            labels[:count],
            proba[:count],
        )
        assert found["eval_accuracy"] == sk.accuracy_score(truth, own.argmax(axis=1))
        assert found["eval_auc"] == pytest.approx(sk.roc_auc_score(truth, own[:, 1]))
        assert found["eval_log_loss"] == pytest.approx(sk.log_loss(truth, own), rel=1e-5)
        assert {"eval_eer", "eval_eer_threshold"} <= json.loads(json.dumps(found)).keys()


def test_an_evaluation_that_was_cut_off_leaves_no_rows(trainer_of):
    class CutOff(transformers.TrainerCallback):
        steps = 0

        def on_prediction_step(self, *_, **__):
            self.steps += 1
            if self.steps == 3:
                raise RuntimeError("out of memory")

    compute = xm.adapters.trainer_metrics("confusion_matrix")
    trainer = trainer_of(bert("Sequence"), [0, 1] * 11, compute, "by batch", callbacks=[CutOff()])
    with pytest.raises(RuntimeError, match="out of memory"):
        trainer.evaluate()
    assert np.sum(trainer.evaluate()["eval_confusion_matrix"]) == 22


@each_mode
@pytest.mark.parametrize("takes_argmax", [False, True])
def test_token_classification(trainer_of, mode, takes_argmax):
    model = bert("Token", num_labels=4)
    labels = [[-100, *RNG.integers(4, size=len(x) - 1).tolist()] for x in SEQUENCES]
    metrics = {"accuracy": "accuracy", "f1": partial(xm.f1_score, average="macro", num_classes=4)}
    before = (lambda logits, _: logits.argmax(dim=-1)) if takes_argmax else None
    compute = xm.adapters.trainer_metrics(metrics)
    found = trainer_of(
        model, labels, compute, mode, preprocess_logits_for_metrics=before
    ).evaluate()
    truth = np.concatenate([x[1:] for x in labels])
    pred = np.concatenate([x[1:].argmax(dim=1) for x in logits_of_each(model)])
    assert found["eval_accuracy"] == sk.accuracy_score(truth, pred)
    assert found["eval_f1"] == pytest.approx(sk.f1_score(truth, pred, average="macro"))


@each_mode
def test_a_language_model(trainer_of, mode):
    torch.manual_seed(0)
    sizes = {"n_embd": 8, "n_layer": 1, "n_head": 1, "bos_token_id": 0, "eos_token_id": 0}
    config = transformers.GPT2Config(vocab_size=20, initializer_range=1.0, **sizes)
    model = transformers.GPT2LMHeadModel(config).eval()
    compute = xm.adapters.trainer_metrics(["perplexity", "accuracy"], shift=True)
    found = trainer_of(model, SEQUENCES, compute, mode).evaluate()
    truth = torch.cat([torch.tensor(x[1:]) for x in SEQUENCES])
    logits = torch.cat([x[:-1] for x in logits_of_each(model)])
    loss = torch.nn.functional.cross_entropy(logits, truth)
    assert found["eval_perplexity"] == pytest.approx(float(loss.exp()), rel=1e-5)
    assert found["eval_accuracy"] == sk.accuracy_score(truth, logits.argmax(dim=1))


@each_mode
def test_regression_keeps_a_value_of_minus_100(trainer_of, mode):
    model, labels = bert("Sequence", num_labels=1), [-100.0, *RNG.normal(size=21).tolist()]
    found = trainer_of(model, labels, xm.adapters.trainer_metrics("mse"), mode).evaluate()
    wanted = sk.mean_squared_error(labels, torch.cat(logits_of_each(model)))
    assert found["eval_mse"] == pytest.approx(wanted, rel=1e-5)


@each_mode
def test_multilabel(trainer_of, mode):
    model = bert("Sequence", num_labels=3, problem_type="multi_label_classification")
    labels = RNG.integers(2, size=(22, 3)).astype(float)
    compute = xm.adapters.trainer_metrics("f1", average="macro")
    found = trainer_of(model, labels.tolist(), compute, mode).evaluate()
    wanted = sk.f1_score(labels, torch.stack(logits_of_each(model)) > 0, average="macro")
    assert found["eval_f1"] == pytest.approx(wanted)


def test_by_batch_its_memory_does_not_grow():
    compute, sizes = xm.adapters.trainer_metrics(["perplexity", "accuracy"], shift=True), []
    for _ in range(30):
        batch = torch.randn(4, 9, 50), torch.randint(50, (4, 9))
        assert compute(batch, compute_result=False) == {}
        sizes.append(len(pickle.dumps(compute)))
    assert max(sizes[1:]) <= sizes[1] + 64


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="did you mean 'accuracy'"):
        xm.adapters.trainer_metrics("acuracy")
    logits, labels = np.zeros((2, 3)), np.array([0, 1])
    with pytest.raises(ValueError, match="shift=True needs"):
        xm.adapters.trainer_metrics("accuracy", shift=True)((logits, labels))
    with pytest.raises(TypeError, match="several heads"):
        xm.adapters.trainer_metrics("accuracy")(((logits, logits), (labels, labels)))


def test_a_float_for_each_token_needs_the_axis_and_then_leaves_out_the_padding():
    batch = np.array([[1.0, 2, 0]]), np.array([[1.0, 0, -100]])
    assert xm.adapters.trainer_metrics("mse", axis=None)(batch) == {"mse": 2}
    for metric, labels in (("mse", batch[1]), ("accuracy", np.array([[1, 0, 1]]))):
        with pytest.raises(ValueError, match="pass axis=None if each cell is a token"):
            xm.adapters.trainer_metrics(metric)((batch[0], labels))
