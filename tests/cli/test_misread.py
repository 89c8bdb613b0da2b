"""Made-up rows in layouts that are easy to misread. Each gives its right result, or a question."""

import shutil
from pathlib import Path

import pytest

RANKED = "--metrics ndcg@10,map"


@pytest.fixture(autouse=True)
def _files(command):
    shutil.copytree(Path(__file__).parent / "misread", command.folder, dirs_exist_ok=True)


def assert_gives(command, arguments, expected):
    found = list(command.values("evaluate", arguments).values())
    assert found[: len(expected)] == pytest.approx(expected, abs=5e-6)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (f"03_run.tsv --key 03_qrels.tsv {RANKED}", [0.73937, 0.58333]),
        ("03_double_tab.run --key 03_plain.qrels", [0.70022, 0.54102]),
        ("05_rows_lost.csv", [0.875]),
        ("05_heading_last.csv", [0.875]),
        ("05_fence_inside.csv", [0.875]),
        ("06_classes.csv --score p_bot,p_person,p_hand_fixed_text --metrics log_loss", [0.69488]),
        ("07.run --key 07.qrels", [0.81855, 0.64484]),
        ("08_run.json --key 08_qrels.json", [0.76199, 0.59524]),
        ("08_run.json --key 08_marco.qrels", [0.76199, 0.59524]),
        ("08_run.parquet --key 08_qrels.parquet --query q_id", [0.76199, 0.59524]),
        ("09_scores.txt --key 09_true.txt --query 1 --metrics hit_rate@1", [0.8]),
        ("12_predictions.xlsx --key 12_key.csv --metrics accuracy", [0.9]),
    ],
)
def test_it_is_read(command, arguments, expected):
    assert_gives(command, arguments, expected)
    assert not any("skipped" in note for note in command.json("evaluate", arguments)["notes"])


@pytest.mark.parametrize(
    ("arguments", "answers", "expected"),
    [
        ("01_churn.csv", ["--label groundtruth"], [0.94949]),
        ("02_players.csv --label target", ["--predicted Label"], [0.89975]),
        ("02_three.csv --positive person", ["--score p_person"], [0.955]),
        ("04_backtest.csv --label label_true --metrics accuracy", ["--score verdict"], [0.73333]),
        ("08_marco.tsv --key 08_marco.qrels", ["--lower-is-positive"], [0.76199, 0.59524]),
        ("11_numbers.csv", ["--metrics accuracy"], [0.76667]),
        ("11_words.csv", ["--metrics accuracy", "--label verdict_label"], [0.76667]),
        (
            "11_power.csv --metrics rmse",
            ["--label actual_OUTPUT", "--score predicted_OUTPUT"],
            [28.61789],
        ),
    ],
)
def test_it_asks_and_offers_the_right_command(command, arguments, answers, expected):
    for answer in answers:
        assert answer in command.answers("evaluate", arguments)
        arguments += f" {answer}"
    assert_gives(command, arguments, expected)
