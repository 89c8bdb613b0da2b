"""TREC runs, and other tables with a query in each row."""

import numpy as np
import pytest

import xpmetrics as xm
from tests.cli.test_commands import exactly, write_columns
from tests.peers import peer_case

# Query 1 ranks c (unjudged), b, a, as ties fall by id, and misses d. Query 2 has nothing relevant.
# Query 3 is not judged, and query 4 not answered.
RUN = "1 Q0 a 1 2.0 x / 1 Q0 b 2 2.0 x / 1 Q0 c 3 3.0 x / 2 Q0 a 1 1.0 x / 3 Q0 a 1 1.0 x"
QRELS = "1 0 a 2 / 1 0 b 0 / 1 0 d 1 / 2 0 a 0 / 4 0 a 1"
NDCG = 2 / np.log2(4) / (2 + 1 / np.log2(3))


@pytest.fixture
def trec(command):
    return command.write("run", RUN), "--key", command.write("qrels", QRELS)


def test_a_run_needs_no_flags(command, trec):
    report = command.json("evaluate", *trec)
    assert {name: found["value"] for name, found in report["metrics"].items()} == {
        "ndcg_at_k": exactly(NDCG / 2),
        "average_precision_at_k": exactly(1 / 12),
        "reciprocal_rank": exactly(1 / 6),
        "recall_at_k": 0.25,
    }
    assert report["queries"] == 2
    assert report["notes"] == [
        "queries not in qrels, and left out (1): '3'",
        "queries judged but not answered, and left out (1): '4'",
    ]
    assert "NDCG@10" in command.text("evaluate", *trec)


def test_cutoffs_and_options(command, trec):
    assert command.values("evaluate", *trec, "--metrics P@2,p@3,map@R --no-relevant skip") == {
        "precision_at_k@2": 0,
        "precision_at_k@3": exactly(1 / 3),
        "average_precision_at_k": 0,
    }
    assert command.values("evaluate", *trec, "--metrics mrr --ties best") == {
        "reciprocal_rank": 0.25
    }
    found = command.values(
        "evaluate", *trec, "--metrics recall@9 --min-grade 2 --lower-is-positive"
    )
    assert found == {"recall_at_k": 0.5}


def test_qrels_with_a_header_and_three_columns(command, trec):
    command.write(
        "beir",
        "query-id\tcorpus-id\tscore\n"
        + QRELS.replace(" 0 a", " a")
        .replace(" 0 b", " b")
        .replace(" 0 d", " d")
        .replace(" / ", "\n")
        .replace(" ", "\t"),
    )
    assert command.values("evaluate run --key beir") == command.values("evaluate", *trec)


def test_a_query_that_one_run_lacks_counts_as_zero(command, trec):
    command.write("other", "1 Q0 d 1 1 y / 4 Q0 a 1 1 y")
    report = command.json("compare run other --key qrels --metrics mrr --resamples 20")
    found = report["metrics"]["reciprocal_rank"]
    assert (found["a"], found["b"]) == (exactly(1 / 9), exactly(2 / 3))
    assert "queries not in run, which gets 0 (1): '4'" in report["notes"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--metrics ndcg@0", "a cutoff is a number of ranks"),
        ("--metrics auc@3", "takes no cutoff"),
        ("--metrics map,auc", "is for queries"),
        ("--metrics recall_at_k", "needs --top-k"),
        ("--metrics ndcg@5 --top-k 3", "--top-k is not an option"),
        ("--metrics auc --query 1", "--query does not apply"),
        ("--aggregate max", "--aggregate does not apply"),
        ("--metrics map --by 3", "several values for the query '1'"),
    ],
)
def test_bad_flags(command, trec, flags, message):
    assert message in command.error("evaluate", *trec, flags)


def test_bad_runs(command, trec):
    command.write("run", RUN + " / 1 Q0 a 4 0.5 x")
    assert "2 rows with a repeated id: '1 a' (line 1)" in command.error("evaluate", *trec)
    command.write("run", "9 Q0 a 1 1.0 x")
    assert "no query of run is in qrels" in command.error("evaluate", *trec)


def test_other_tables(command):
    rng = np.random.default_rng(0)
    query, doc = np.divmod(rng.permutation(200), 10)
    grade, weight = rng.integers(3, size=200), 1 + query % 3
    a, b = (np.round(lift * grade + rng.normal(size=200), 1) for lift in (1, 0.2))
    own = {"topic": query, "doc": doc}
    write_columns(command, "t", **own, rel=grade, a=a, b=b, w=weight, lang=query % 2)
    write_columns(command, "a", **own, score=a)
    write_columns(command, "k", **{name: x[::-1] for name, x in own.items()}, rel=grade[::-1])
    options = {"query": query, "k": 5}
    for files in ("t --score a", "a --key k"):
        found = command.values("evaluate", files, "--query topic --metrics ndcg@5")
        assert found["ndcg_at_k"] == exactly(xm.ndcg_at_k(grade, a, **options))
    flags = "--query topic --metrics ndcg@5 --score a"
    report = command.json("evaluate t", flags, "--weight w --by lang")
    expected = xm.ndcg_at_k(grade, a, **options, sample_weight=weight, where=query % 2 == 1)
    assert report["groups"]["1"]["ndcg_at_k"]["value"] == exactly(expected)
    assert "choose with --query" in command.error("evaluate t --metrics map")

    report = command.json("compare t t", flags, "--score-b b --resamples 50")
    named = {"query": query.astype(str), "k": 5}
    tested = xm.compare("ndcg_at_k", grade, a, b, **named, n_resamples=50, rng=0)
    assert [report["metrics"]["ndcg_at_k"][field] for field in tested._fields] == exactly(
        list(tested)
    )


@pytest.mark.parametrize(
    "key",
    [
        "user,item,rating,time / 1,b,1,7 / 2,a,1,8 / 2,z,0,9",
        "user-id,corpus-id,rel,month / 1,b,1,3 / 2,a,1,3 / 2,z,0,4",
    ],
)
def test_only_the_query_and_the_item_are_joined(command, key):
    items = "1,a,1,.9,7 / 1,b,2,.5,8 / 1,c,3,.4,9 / 1,d,4,.3,9 / 1,e,5,.2,9 / 2,a,1,.4,7"
    command.write("r", "user,item,rank,score,time / " + items)
    found = command.values("evaluate r --key", command.write("k", key), "--query 1 --metrics mrr")
    assert found == {"reciprocal_rank": 0.75}


def test_labels_in_words(command):
    command.write("t", "q,label,score / a,no,.9 / a,yes,.5 / b,YES,.4 / b,no,.1")
    assert command.values("evaluate t --query q --metrics mrr") == {"reciprocal_rank": 0.75}


@pytest.mark.parametrize("name", ["trec_adhoc", "trec_rag2024"])
def test_trec_evals_values(command, reference_data, name):
    rows, values = peer_case(reference_data, "retrieval", name)
    items = list(zip(*(rows[x].tolist() for x in ("query", "doc", "grade", "score")), strict=True))
    command.write("run", "\n".join(f"{q} Q0 {d:07} 1 {s} x" for q, d, _, s in items if s > -np.inf))
    command.write("qrels", "\n".join(f"{q} 0 {d:07} {g}" for q, d, g, _ in items if g or d % 2))
    peer = values["pytrec_eval"]
    assert list(command.values("evaluate run --key qrels").values()) == [
        exactly(np.mean(peer[measure])) for measure in ("ndcg@10", "ap", "rr", "recall@100")
    ]


@pytest.mark.parametrize(
    ("run", "key", "flags"),
    [
        ("doc_id,query_id,score / 1,1,.9 / 2,1,.8 / 1,2,.9 / 2,2,.95", "1 0 1 1 / 2 0 1 1", ""),
        (
            "qid,docno,rank,score / 1,1,0,.9 / 1,2,1,.8 / 2,2,0,.9 / 2,1,1,.7",
            "1 0 1 1 / 2 0 1 1",
            "--query qid",
        ),
        ("1 1 1 .9 / 1 2 2 .8 / 2 2 1 .9 / 2 1 2 .7", "1 0 1 1 / 2 0 1 1", ""),
        (
            "b,a,score / 1,1,.9 / 2,1,.8 / 1,2,.9 / 2,2,.95",
            '{"1": {"1": 1}, "2": {"1": 1}}',
            "--id a,b",
        ),
        (
            "1 Q0 1 1 .9 s / 2 Q0 4 1 .9 s / 2 Q0 6 2 .1 s",
            "qid,docid,relevance,judge / 1,1,2,1 / 2,4,0,2 / 2,6,1,2",
            "",
        ),
        (
            "1 1 1 / 2 4 1 / 2 6 2",
            "query-id,corpus-id,score / 1,1,1 / 2,6,1",
            "--lower-is-positive",
        ),
    ],
)
def test_the_query_and_the_item_of_other_tables(command, run, key, flags):
    files = command.write("run", run), "--key", command.write("key", key)
    assert command.values("evaluate", *files, flags, "--metrics mrr") == {"reciprocal_rank": 0.75}


def test_a_header_that_names_neither(command):
    files = (
        command.write("run", "b,a,score / 1,1,.9 / 2,1,.8"),
        "--key",
        command.write("k", "1 0 1 1"),
    )
    assert command.answers("evaluate", *files) == ["--id b,a", "--id a,b"]
