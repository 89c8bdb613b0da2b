"""`xpmetrics embeddings`."""

import sys

import numpy as np
import pytest

import xpmetrics as xm
from tests.cli.test_commands import exactly

RNG = np.random.default_rng(0)
LABEL = np.arange(60) % 12
VECTORS = RNG.normal(size=(12, 8))[LABEL] + RNG.normal(size=(60, 8))
NAMES, IDS = np.char.add("p", LABEL.astype(str)), np.array([f"u{i}.wav" for i in range(60)])
LEFT, RIGHT = RNG.integers(60, size=(2, 300))


@pytest.fixture(autouse=True)
def _files(command):
    import polars as pl

    np.save("e.npy", VECTORS)
    np.savez("named.npz", x=VECTORS, speaker=NAMES, epoch=3)
    np.savez("by_id.npz", **dict(zip(IDS, VECTORS, strict=True)))
    frame = pl.DataFrame({"path": IDS, "label": LABEL, "v": VECTORS})
    frame.write_parquet("arrays.parquet")
    frame.cast({"v": pl.List(pl.Float64)}).drop("label").write_parquet("lists.parquet")
    pl.DataFrame(VECTORS).with_columns(person=1.0 * LABEL, seconds=2.5).write_parquet(
        "wide.parquet"
    )
    np.save("labels.npy", LABEL)
    command.write("names", "\n".join(NAMES))
    command.write("in_order", "\n".join(map(" ".join, zip(IDS, NAMES, strict=True))))
    command.write("utt2spk", "\n".join(map(" ".join, zip(IDS[::-1], NAMES[::-1], strict=True))))


@pytest.mark.parametrize(
    "files",
    [
        "e.npy --labels names",
        "e.npy --labels labels.npy",
        "e.npy --labels in_order",
        "named.npz",
        "by_id.npz --labels utt2spk",
        "arrays.parquet",
        "lists.parquet --labels utt2spk",
        "wide.parquet",
    ],
)
def test_all_pairs(command, files):
    report = command.json("embeddings", files)
    assert (report["rows"], report["positives"]) == (1770, 120)
    tar = xm.evaluate_pairs("tpr_at_fpr", LABEL, VECTORS, max_fpr=[1e-2, 1e-3]).value
    hits = xm.evaluate_search("hit_rate_at_k", LABEL, VECTORS, k=[1, 5, 10])
    assert {name: found["value"] for name, found in report["metrics"].items()} == {
        "equal_error_rate": exactly(xm.evaluate_pairs("equal_error_rate", LABEL, VECTORS).value),
        "tpr_at_fpr@0.01": exactly(tar[0]),
        "tpr_at_fpr@0.001": exactly(tar[1]),
        **{f"hit_rate_at_k@{k}": exactly(hit) for k, hit in zip((1, 5, 10), hits, strict=True)},
    }


def test_a_gallery(command):
    np.savez("g.npz", x=VECTORS[:11], label=NAMES[:11])
    flags = "--gallery g.npz --similarity dot --top-k 2 --max-fpr 1e-6"
    report = command.json("embeddings named.npz", flags)
    options = {"gallery": VECTORS[:11], "gallery_labels": LABEL[:11], "similarity": "dot"}
    hits = xm.evaluate_search("hit_rate_at_k", LABEL, VECTORS, k=2, **options)
    assert (report["rows"], report["metrics"]["hit_rate_at_k"]["value"]) == (660, exactly(hits))
    assert "no mate" in report["notes"][0]
    assert "finer than the negatives" in report["notes"][1]


@pytest.mark.parametrize(
    ("files", "line"),
    [
        ("by_id.npz", "{same} u{a}.wav u{b}.wav"),
        ("e.npy --labels in_order", "u{a}.wav,u{b}.wav"),
        ("e.npy", "{a} {b} {same}"),
    ],
)
def test_listed_trials(command, files, line):
    same = LABEL[LEFT] == LABEL[RIGHT]
    trials = zip(LEFT, RIGHT, 1 * same, strict=True)
    command.write("t", "\n".join(line.format(a=a, b=b, same=y) for a, b, y in trials))
    found = command.values("embeddings", files, "--trials t --p-target .1")
    scores = xm.pair_scores(VECTORS, LEFT, RIGHT)
    assert found["min_dcf"] == exactly(xm.min_dcf(same, scores, p_target=0.1).value)


def test_a_terminal_gets_a_bar(command, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    status, out, err = command.run("embeddings named.npz")
    assert status == 0
    assert "All pairs" in err
    assert "Hit rate@5" in out
    assert "TPR at FPR 0.001" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("e.npy", "pass --labels"),
        ("names --labels names", "must be in a .npy"),
        ("labels.npy --labels names", "found no matrix"),
        ("two.npz", "'a', 'b'; choose with --vectors"),
        ("zero.npy --labels names", "zero vector, which has no cosine: see row 0"),
        ("e.npy --labels short", "has 2 labels, and e.npy has 60 vectors"),
        ("by_id.npz --labels short", "58 ids not in short: 'u2.wav'"),
        ("e.npy --trials trials", "trials, line 2: '60' is not a row number"),
        ("by_id.npz --trials trials", "trials, line 1: '3' is not an id"),
        ("named.npz --gallery e.npy", "pass --gallery-labels"),
        ("arrays.parquet --id nope", "no column 'nope'"),
        ("named.npz --max-fpr 2", "--max-fpr must"),
        ("ragged.parquet --labels short", "row 2: 1 numbers"),
    ],
)
def test_bad_input(command, arguments, message):
    import polars as pl

    np.savez("two.npz", a=VECTORS, b=VECTORS)
    np.save("zero.npy", 0 * VECTORS)
    pl.DataFrame({"v": [[1.0, 2.0], [3.0]]}).write_parquet("ragged.parquet")
    command.write("short", "u0.wav p1 / u1.wav p1")
    command.write("trials", "3 4 target / 60 5 nontarget")
    assert message in command.error("embeddings", arguments)


def test_a_gallerys_columns_are_matched_by_name(command):
    import polars as pl

    frame = pl.DataFrame(VECTORS).with_columns(label=LABEL)
    frame.write_parquet("same.parquet")
    frame.select(frame.columns[::-1]).write_parquet("turned.parquet")
    expected = command.values("embeddings wide.parquet --gallery same.parquet")
    assert command.values("embeddings wide.parquet --gallery turned.parquet") == expected
    error = command.error("embeddings arrays.parquet --gallery turned.parquet")
    assert "not in the order of their numbers" in error


def test_a_person_may_be_called_nan(command):
    command.write("people", "\n".join(np.where(LABEL == 0, "Nan", NAMES)))
    assert command.values("embeddings e.npy --labels people") == command.values(
        "embeddings named.npz"
    )
