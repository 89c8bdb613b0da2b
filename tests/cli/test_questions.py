"""Where a guess could make the number wrong, the command asks, and each answer works."""

import subprocess
import sys

import numpy as np
import pytest

from tests.cli.test_layouts import KEY, SCORES, assert_three_quarters

ROWS = "1,.9 / 0,.1 / 0,.6 / 1,.5"


def test_a_shell_runs_the_offered_command(command):
    name = command.write("it's $a file.csv", "label,-$(x) 'b',p / 1,.9,.2 / 0,.1,.3")
    error = command.error(["evaluate", name, "--json"])
    assert "which holds '.9', '.1'" in error
    line = next(line for line in error.splitlines() if line.startswith("    xpmetrics"))
    line = line.replace("xpmetrics", f'"{sys.executable}" -m xpmetrics', 1)
    done = subprocess.run(line, shell=True, capture_output=True, text=True, check=True)
    assert "-$(x) 'b'" in done.stdout


@pytest.mark.parametrize(
    ("content", "flags", "answers"),
    [
        (
            "label,p,prediction_time / 1,.9,1.5 / 0,.1,2.5",
            "",
            ["--score p", "--score prediction_time"],
        ),
        ("label,score,p / 1,.9,.2 / 0,.1,.3", "", ["--score score", "--score p"]),
        (
            "sick,true_positive,p / 1,1,.9 / 0,0,.1 / 1,0,.3",
            "",
            ["--label sick", "--label true_positive"],
        ),
        ("sick 1 .9 / well 0 .1 / well 1 .3", "", ["--label 1", "--label 2"]),
        ("label,p,left / 1,.9,1 / 0,.1,1 / 1,.7,0 / 0,.3,0", "", ["--label label", "--label left"]),
        ("label,x,x / 1,.9,.2 / 0,.1,.3", "", ["--score 2", "--score 3"]),
        ("label,score / cat,.5 / dog,.1", "", ["--positive cat", "--positive dog"]),
        (f"label,distance / {ROWS}", "", ["--lower-is-positive", "--direction higher"]),
        (f"label,l2_dist / {ROWS}", "--score 2", ["--lower-is-positive", "--direction higher"]),
        ("label,score,weight / 1,.9,2 / 0,.1,1", "", ["--weight weight", "--weight none"]),
        ("label,pred / 1,1 / 0,0 / 0,1", "", ["--metrics accuracy", "--score pred"]),
        (
            "label,score,g / 1,.9,a / 0,.1,a / 1,.2,A / 0,.3,A",
            "--by g",
            ["--letter-case ignore", "--letter-case keep"],
        ),
        (
            "label,score,set / 1,.2,eval / 0,.1,eval / 0,.3,progress",
            "",
            ["--filter set=eval", "--all-rows"],
        ),
        (
            "name,y,pred / Mean,2,3 / a,1,2 / b,3,4",
            "--metrics mae",
            ["--filter name!=Mean", "--all-rows"],
        ),
        (
            "name,y,pred / a,1,2 / b,2,2 / c,3,4 / d,5,5 / Summe,11,13",
            "--metrics mae",
            ["--filter y!=11", "--all-rows"],
        ),
        ("id,label,score / # 5,1,.4 / a,1,.9 / b,0,.1", "", ["--comments yes", "--comments no"]),
        ("label;score / 1;1,234 / 0;2,345", "", ["--decimal comma", "--decimal point"]),
        ("q,label,score / a,0,.9 / a,1,.5 / b,1,.4", "--metrics mrr", ["--query q"]),
    ],
)
def test_the_answers(command, content, flags, answers):
    assert command.answers("evaluate", command.write("s", content), flags) == answers


@pytest.mark.parametrize(
    "content",
    [
        "label,score,prediction_time / 1,.9,1.5 / 0,.1,2.5 / 0,.6,3.5 / 1,.5,1.5",
        "true_positive,label,score / 1,1,.9 / 0,0,.1 / 0,0,.6 / 0,1,.5",
        "label,score / 1e+00,.9 / 0e+00,.1 / 0e+00,.6 / 1E+00,.5",
    ],
)
def test_a_whole_name_wins(command, content):
    assert_three_quarters(command, command.write("s", content))


def test_letter_case(command):
    command.write("s", "label,score,g / 1,.9,a / 0,.1,a / 1,.2,A / 0,.3,A")
    assert command.json("evaluate s --by g --letter-case keep")["group_rows"] == {"A": 2, "a": 2}
    assert command.json("evaluate s --by g --letter-case ignore")["group_rows"] == {"A": 4}


def test_confidences_become_probabilities_of_the_positive_class(command):
    command.write("s", "id,pred,confidence / a,yes,.9 / b,no,.9 / c,yes,.6 / d,no,.55")
    command.write("k", "id,label / d,yes / c,no / b,no / a,yes")
    assert command.answers("evaluate s --key k") == ["--predicted pred", "--predicted none"]
    found = command.values("evaluate s --key k --predicted pred --metrics auc,log_loss")
    assert list(found.values()) == pytest.approx([0.75, -np.log([0.9, 0.9, 0.4, 0.45]).mean()])


@pytest.mark.parametrize("name", ["rank", "distance", "place"])
def test_a_rank_is_not_read_as_a_score(command, name):
    command.write("s", f"query,doc,label,{name} / a,7,1,1 / a,8,0,2 / b,7,0,1 / b,8,1,2 / b,9,0,3")
    arguments = "evaluate s --query query --metrics mrr"
    assert command.answers(arguments)[0] == "--lower-is-positive"
    assert command.values(arguments, "--lower-is-positive") == {"reciprocal_rank": 0.75}


def test_attacks_are_no_part_of_the_id(command):
    command.write(
        "s", "E_1 A11 spoof -8 / E_2 A00 bonafide 3 / E_3 A07 spoof 4 / E_4 A00 bonafide 5"
    )
    report = assert_three_quarters(command, "s --key", command.write("k", KEY))
    assert report["choices"]["ids"] == "column 1 of s = column 2 of k"
    assert command.json("evaluate s --by 2")["group_rows"] == {"A07": 3, "A11": 3}


def test_a_column_that_is_spelled_in_two_ways_drops_no_rows_unasked(command):
    command.write("s", "E_1 A11 -8 / E_2 A00 3 / E_3 A07 4 / E_4 A00 5")
    command.write("k", "E_1 A11 spoof / E_2 A99 bonafide / E_3 A07 spoof / E_4 A99 bonafide")
    assert command.answers("evaluate s --key k --drop-missing")[0] == "--id 1"
    assert_three_quarters(command, "s --key k --id 1")


def test_a_question_about_one_system_offers_the_flag_for_that_one(command):
    command.write("k", KEY)
    command.write("a", SCORES)
    command.write("b", "id,p,distance / E_1,.1,4 / E_2,.2,3 / E_3,.3,2 / E_4,.4,1")
    assert command.answers("evaluate a b --key k") == ["--score-of 2=p", "--score-of 2=distance"]
    found = command.answers("evaluate a b --key k --score-of b=distance")
    assert found == ["--direction 2=lower", "--direction 2=higher"]


def test_a_question_about_a_development_file_offers_its_own_flag(command):
    command.write("s", f"label,score / {ROWS}")
    command.write("dev", "label,truth,score / 1,1,.9 / 0,1,.1 / 0,0,.6 / 1,0,.5")
    found = command.answers("evaluate s --threshold-from dev")
    assert found == ["--threshold-label label", "--threshold-label truth"]


def test_a_header_of_unknown_words(command):
    command.write("s", "human,system / n,y / n,n / y,y / y,n / n,n / y,y")
    arguments = "evaluate s --label 1 --score 2 --metrics accuracy"
    assert command.answers(arguments) == ["--header yes", "--header no"]
    command.write("s", "human,system / a,b / c,c / d,d")
    assert command.answers("evaluate s --label human --metrics accuracy") == ["--header yes"]


@pytest.mark.parametrize(
    "rows",
    [
        "1,POSITIVE,.9 / 0,NEGATIVE,.9 / 0,POSITIVE,.6 / 1,NEGATIVE,.55",
        "1,1,90 / 0,0,90 / 0,1,60 / 1,0,55",
    ],
)
def test_confidences_as_other_tools_write_them(command, rows):
    command.write("s", f"y_test,label,score / {rows}")
    assert command.answers("evaluate s")[0] == "--label y_test"
    assert command.answers("evaluate s --label y_test")[0] == "--predicted label"
    assert_three_quarters(command, "s --label y_test --predicted label")


def test_confidences_in_one_file_of_several(command):
    command.write("a", "id,y,pred,confidence / a,1,1,.9 / b,0,0,.9 / c,0,1,.6 / d,1,0,.55")
    command.write("b", "id,y,score / a,1,.9 / b,0,.1 / c,0,.6 / d,1,.5")
    report = command.json("evaluate a b --predicted pred --metrics auc")
    assert [x["value"] for x in report["results"]] == [0.75, 0.75]
    assert command.json("evaluate b --threshold-from a --predicted pred")["threshold"] == 0.6


@pytest.mark.parametrize(
    ("content", "flags", "answer"),
    [
        ("label,p0,p1,p2 / 0,.7,.2,.1 / 1,.1,.6,.3 / 2,.2,.2,.6", "", "--score p0,p1,p2"),
        ("observed,predicted / 1.5,2.5 / 3.5,2.25 / 1.25,1.5", "", "--metrics rmse,r2"),
        ("r,y,pred / Alles,6,7 / a,1,2 / b,2,2 / c,3,3", "--metrics mae", "--filter y!=6"),
        ("q,label,place / a,1,1 / a,0,2 / a,0,2", "--query q --metrics mrr", "--lower-is-positive"),
    ],
)
def test_the_first_answer(command, content, flags, answer):
    assert command.answers("evaluate", command.write("s", content), flags)[0] == answer


def test_a_key_with_no_ids(command):
    files = command.write("s", ".9 / .1 / .6 / .5"), "--key", command.write("k", "1 / 0 / 0 / 1")
    assert command.answers("evaluate", *files) == ["--by-position"]
    assert_three_quarters(command, *files, "--by-position")
    command.write("s", ",pred / 0,.9 / 1,.1 / 2,.6 / 3,.5")
    command.write("k", ",label / 3,1 / 1,0 / 0,1 / 2,0")
    assert_three_quarters(command, *files, command.answers("evaluate", *files)[0])
