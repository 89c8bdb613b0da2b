"""Operating points, concordance, the CRPS and the clustering scores on the command line."""

import numpy as np
import pytest

import xpmetrics as xm


def test_a_flag_adds_its_operating_point(command):
    command.write("a.csv", "label,score / 0,1 / 1,2 / 0,3 / 1,4")
    found = command.json("evaluate a.csv --criterion f1 --min-precision 0.9 --min-tpr 0.95")[
        "metrics"
    ]
    points = [(found[x]["value"], found[x]["threshold"]) for x in list(found)[3:]]
    assert points == [(0.8, 2), (0.5, 4), (0.5, 2)]
    flags = "--metrics specificity,npv --threshold 2"
    assert list(command.values("evaluate a.csv", flags).values()) == [0.5, 1]
    assert "--criterion" in command.error("evaluate a.csv --criterion auc")


def test_concordance_with_and_without_events(command):
    command.write("a.csv", "days,risk,died,sex / 2,9,yes,1 / 4,3,no,2 / 6,1,yes,1 / 8,5,yes,2")
    columns = "evaluate a.csv --label days --score risk"
    assert command.values(columns, "--event died") == {"concordance_index": 0.75}
    assert command.values(columns, "--metrics kendall") == {"kendall_tau": pytest.approx(-1 / 3)}
    assert "0, false or no" in command.error(columns, "--metrics c-index --event sex")
    assert "--event is for" in command.error(columns, "--metrics kendall --event died")


def test_the_members_of_an_ensemble_are_score_columns(command):
    command.write("a.csv", "seen,a,b / 0,1,3 / 0,3,1")
    columns = "evaluate a.csv --label seen --score a,b"
    assert command.values(columns, "--metrics crps") == {"crps": 1.5}
    assert command.values(columns, "--metrics crps --fair") == {"crps": 1}
    assert "only crps" in command.error(columns, "--metrics mse")


def test_two_labellings_with_names_of_their_own(command):
    command.write("a.csv", "type,leiden,umap / T,0,0.5 / T,0,0.1 / B,1,0.2 / B,2,0.7")
    flags = "--metrics ari,nmi,homogeneity_completeness_v_measure"
    found = command.values("evaluate a.csv --label type --score leiden", flags)
    assert found["adjusted_rand_score"] == pytest.approx(4 / 7)
    assert found["homogeneity_completeness_v_measure"]["v_measure"] == pytest.approx(0.8)
    assert "--label and --score" in command.error("evaluate a.csv", flags)
    assert "not a cluster" in command.error("evaluate a.csv --label type --score umap", flags)
    assert "embeddings --clustering" in command.error("evaluate a.csv --metrics silhouette_score")
    assert "is for clusters" in command.error("evaluate a.csv --metrics ari,accuracy")


def test_the_clusters_of_embeddings(command):
    points, labels = np.random.default_rng(0).normal(size=(9, 3)), list("aaabbbccc")
    np.save("points.npy", points)
    command.write("labels.txt", " / ".join(labels))
    found = command.values("embeddings points.npy --labels labels.txt --clustering euclidean")
    assert found == pytest.approx(xm.evaluate(list(found), points, labels))
    assert len(found) == 3
    assert "--top-k" in command.error("embeddings points.npy --clustering cosine --top-k 1")
