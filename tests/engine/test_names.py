import pytest

import xpmetrics as xm
from xpmetrics._engine.metric import METRICS
from xpmetrics._engine.names import SHORT_NAMES

TRUTH, SCORE = [0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9]


def test_each_short_name_stands_for_a_metric_and_hides_none():
    assert set(SHORT_NAMES.values()) <= METRICS.keys()
    assert not SHORT_NAMES.keys() & METRICS.keys()


def test_results_go_by_the_names_as_given():
    found = xm.evaluate(["auc", "Accuracy", "f1", "roc-auc"], TRUTH, SCORE, label_threshold=0.5)
    assert found == {"auc": 0.75, "Accuracy": 0.5, "f1": 0.5, "roc-auc": 0.75}


def test_a_name_may_hold_its_cutoff():
    found = xm.evaluate(["p@1", "precision@3", "recall_at_k", "map@R"], [TRUTH], [SCORE], k=2)
    assert found == {"p@1": 1, "precision@3": 2 / 3, "recall_at_k": 0.5, "map@R": 0.5}


def test_a_state_opens_under_another_name_of_its_metric():
    state = xm.Accumulator(["auc"]).update(TRUTH, SCORE).state_dict()
    assert xm.Accumulator("roc_auc_score").load_state_dict(state).compute() == 0.75


def test_the_other_takers_of_a_name():
    assert xm.metric_info("eer").name == "equal_error_rate"
    assert xm.mean_over_items("mse")([[1, 2]], [[1, 4]]) == 2
    assert repr(xm.scorer("ap")) == "scorer('average_precision_score')"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("acuracy", "did you mean 'accuracy'"),
        ("err", "did you mean .*'eer'"),
        ("ndgc@10", "did you mean 'ndcg'"),
        ("f1_macro", "'f1' with average='macro'"),
        ("ndcg_cut_10", "as in 'ndcg@10'"),
        ("xyzzy", "choose from accuracy_score"),
        ("auc@5", "takes no cutoff"),
        ("ndcg@0", "number of ranks"),
    ],
)
def test_an_unknown_name_gets_the_nearest(name, message):
    with pytest.raises(ValueError, match=message):
        xm.evaluate(name, TRUTH, SCORE)
