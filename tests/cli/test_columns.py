"""The rule that chooses columns, on made-up rows in layouts that people publish."""

import decimal
import shutil
import uuid
from pathlib import Path

import pandas as pd
import pytest

from tests.cli.test_layouts import assert_three_quarters


@pytest.fixture
def published(command):
    shutil.copytree(Path(__file__).parent / "published", command.folder, dirs_exist_ok=True)
    return command


@pytest.mark.parametrize(
    "arguments",
    [
        "hard_pred_beside_probability.csv",
        "correct_col.csv --label diagnosis --positive malignant",
        "trec_run.txt --key trec_qrels.txt --drop-missing",
        "kaggle_sub.csv --key kaggle_sol.csv",
        "tidymodels.csv --positive female",
        "pan_answers.jsonl --key pan_truth.jsonl",
        "bob_4col.txt --same 1,2",
        "scored_class.csv",
    ],
)
def test_scores(published, arguments):
    assert published.values("evaluate", arguments, "--metrics auc") == {"roc_auc_score": 0.875}


@pytest.mark.parametrize(
    "arguments",
    [
        "kaggle_label_sub.csv --key kaggle_label_sol.csv",
        "scored_class.csv",
        "tidymodels.csv",
        "hard_pred_beside_probability.csv",
    ],
)
def test_predicted_labels(published, arguments):
    assert published.values("evaluate", arguments, "--metrics accuracy") == {
        "accuracy_score": 0.625
    }


def test_two_columns_of_two_values(published):
    assert "2 'diagnosis', 4 'correct'; choose with --label" in published.error(
        "evaluate correct_col.csv"
    )


def test_a_join_keeps_every_id_column(published):
    error = published.error("evaluate other_list_scores.txt --key other_list_key.txt")
    assert "6 of 8 rows do not match" in error
    published.write("s", " / ".join(f"spk{50 + i} utt{i} 0.{i}" for i in range(8)))
    assert "8 of 8 rows do not match" in published.error("evaluate s --key other_list_key.txt")


def test_a_row_of_totals_is_named(published):
    arguments = "evaluate total_row.tsv --label price --score estimate --metrics rmse"
    assert "line 26, with 'Total'" in published.error(arguments)
    report = published.json(arguments, published.answers(arguments)[0])
    assert report["metrics"]["root_mean_squared_error"]["value"] == pytest.approx(51.5, abs=0.05)
    assert not report["notes"]


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ("label,score,length / 1,90,1.5 / 0,10,2.5 / 0,60,3.5 / 1,50,4.5", ""),
        ("label,pred,age / 1,1,30 / 0,0,40 / 0,0,50 / 1,0,60", "--metrics auc"),
        ("arm,died,score / a,1,.9 / b,0,.1 / a,0,.6 / b,1,.5", "--by arm"),
        ("label,pred,logit2 / 1,1,9.5 / 0,0,-1.5 / 0,1,6.5 / 1,1,5.5", ""),
        ("label,pred,seconds / 1,1,1.5 / 0,0,1.1 / 0,0,2.5 / 1,0,3.5", "--metrics auc"),
        ("a,b,score / Ann,ANN,.9 / Ann,Bo,.1 / Bo,Ann,.6 / Bo,Bo,.5", "--same a,b"),
        ("7 7 9 / 7 8 1 / 8 7 6 / 8 8 5", "--same 1,2"),
    ],
)
def test_one_candidate_is_taken(command, content, flags):
    assert_three_quarters(command, command.write("s", content), flags)


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("label,pred,t / 1,1,.5 / 0,0,.1 / 0,0,.7", "", "2 'pred', 3 't'; choose with --score"),
        ("sex,is_fake,score / m,1,.9 / f,0,.1 / m,0,.6 / f,1,.5", "", "choose with --label"),
        ("m 1 .9 / f 0 .1 / m 0 .6 / f 1 .5", "", "choose with --label"),
        ("label,pred,confidence / 1,.9,.9 / 0,.2,.8", "", "choose with --score"),
        ("true_score,prediction,age / 1.5,2,30 / 2.5,2,40", "--metrics mse", "choose with --label"),
        ("sex,p_male,correct / male,.9,1 / female,.6,0 / male,.7,1", "", "choose with --label"),
        ("target,use,p / 1,a,.9 / 0,b,.1 / inf,a,.2", "", "has the labels '0', '1', 'inf'"),
        ("label,score,epoch / 1,93%,3 / 0,10%,4", "", "line 2: '93%' in column 'score'"),
        ("cost,forecast,holiday / 1.5,2,0 / 2.5,2,1", "--metrics mse", "choose with --label"),
        (
            "a,b,score / x,x,.9 / x,,.1",
            "--same a,b",
            "no label in the equality of columns 'a', 'b'",
        ),
        ("a,b,score / x,x,.9 / x,y,.1", "--same a", "--same takes two columns"),
        ("a,b,score / x,x,.9 / x,y,.1", "--same a,b --label a", "--label does not apply"),
    ],
)
def test_several_candidates_or_none(command, content, flags, message):
    assert message in command.error("evaluate", command.write("s", content), flags)


def test_a_shared_column_completes_an_id_that_repeats(command):
    command.write("s", "utt,claim,score / u,Al,.9 / u,Bo,.1 / v,Al,.6 / v,Bo,.5")
    command.write("k", "utt,claim,label / v,Bo,1 / v,Al,0 / u,Bo,0 / u,Al,1")
    assert_three_quarters(command, "s --key k")


@pytest.mark.parametrize(
    ("scores", "key"),
    [
        (
            "name,score,rank / a,.9,1 / b,.1,4 / c,.6,2 / d,.5,3",
            "name,label,age / d,1,1 / c,0,2 / b,0,3 / a,1,9",
        ),
        (
            "id,score,path / a,.9,x/a / b,.1,x/b / c,.6,x/c / d,.5,x/d",
            "id,label,path / d,1,y/d / c,0,y/c / b,0,y/b / a,1,y/a",
        ),
        (
            "id,isFraud / 1,.9 / 2,.1 / 3,.6 / 4,.5",
            "id,isFraud,card / 4,1,visa / 3,0,amex / 2,0,jcb / 1,1,amex",
        ),
    ],
)
def test_other_columns_stay_out_of_a_join(command, scores, key):
    assert_three_quarters(command, command.write("s", scores), "--key", command.write("k", key))


def test_a_second_id_is_used_though_the_first_names_each_row(command):
    command.write("s", "enroll_spk,file,score / Al,u,.9 / Bo,v,.1 / Cy,w,.6")
    command.write("k", "enroll_spk,file,label / Al,u,1 / Bo,v,0 / Al,w,0")
    assert "1 of 3 rows do not match by columns 'enroll_spk', 'file'" in command.error(
        "evaluate s --key k"
    )


def test_unused_parquet_columns_may_be_of_any_type(command):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    columns = {
        "month": pa.array(pd.period_range("2020", periods=4, freq="M").array),
        "at": pa.array(range(4), pa.timestamp("s", "+05:30")),
        "cost": pa.array([decimal.Decimal(1)] * 4, pa.decimal256(50, 2)),
        "run": pa.array([uuid.UUID(int=2**127 + i).bytes for i in range(4)], pa.uuid()),
        "y": [1, 0, 0, 1],
        "^out.*$": [0.9, 0.1, 0.6, 0.5],
    }
    pq.write_table(pa.table(columns), "s.parquet")
    (note,) = assert_three_quarters(command, "s.parquet")["notes"]
    assert "ignored 'month', 'at', 'cost', 'run'" in note


def test_two_columns_of_scores_follow_the_positive_class(command):
    command.write(
        "w", "label,p_fraud,p_ok / ok,.1,.9 / fraud,.9,.1 / fraud,.4,.6 / ok,.5,.5 / ok,.2,.8"
    )
    given = "evaluate w --score p_fraud,p_ok --metrics ap"
    found = command.values(given, "--positive fraud")["average_precision_score"]
    assert found == pytest.approx(5 / 6)
    assert "needs --positive" in command.error(given)


@pytest.mark.parametrize("flags", ["--metrics accuracy", "--metrics auc --positive 1"])
def test_a_padding_label_is_refused_and_the_filter_that_is_named_works(command, flags):
    command.write("p", "label,pred / 0,0 / 1,1 / -100,2 / 0,0")
    way_out = command.answers("evaluate p --score pred", flags)[0]
    assert list(command.values("evaluate p --score pred", flags, way_out).values()) == [1]
