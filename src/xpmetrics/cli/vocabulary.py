"""The words that score files use for their columns, classes and gaps."""

import re
import unicodedata
from functools import lru_cache


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


POSITIVE_LABELS = words("bonafide bona-fide bona_fide target genuine true yes 1") | {"bona fide"}
NEGATIVE_LABELS = words("spoof nontarget non-target impostor imposter fake false no 0 -1")
LABEL_WORDS = POSITIVE_LABELS | NEGATIVE_LABELS
# These tell the labels from any other column of two values. `bonafide` alone does not, as
# ASVspoof 2021 writes it among the attacks too.
CLASS_NAMES = words("genuine target nontarget non-target impostor imposter spoof fake")
GRADE_NAMES = words("grade rel relevance relevant rating judgment judgement")
QUERY_NAMES = words("q qid q_id query queryid query_id topic topic_id user user_id probe")
ITEM_NAMES = words(
    "doc docid doc_id docno document document_id item item_id corpus_id pid passage_id"
)
IDENTITY_NAMES = words("identity person pid speaker speakers spk subject")
LOW_IS_GOOD = words("dist distance distances rank ranks")
SUMMARY_WORDS = words("total totals sum mean average avg overall all") | {"grand total"}
# What a column of attacks holds for a row that is no attack.
PLACEHOLDERS = words("- bonafide a00") | {""}
MISSING = words("nan -nan na n/a #n/a <na> null none -") | {""}
# Fewer than `MISSING`, since `none`, `Na` and `-` can be classes.
NO_LABEL = r"^(?:NA|(?i:-?nan|#?n/a|<na>|null))$"
# Of those, the ones that are also people's names.
NAMES_LIKE_NO_LABEL = ["Nan", "Null"]

# `docs/command-line.md` lists these, and a test holds it to them.
ROLE_NAMES = {
    "label": words(
        "label y y_true y_test true true_label label_true true_class truth ground_truth groundtruth"
        " gt gold gold_label actual actual_label class is_target cm_label asv_label sasv_label"
    ),
    # Each of these names the label in some files and an id in others.
    "label or id": words("target key"),
    "score": words(
        "score y_score cm_score asv_score sasv_score llr logit prob proba probability y_prob"
        " y_proba pred_prob pred_proba pred_score similarity confidence distance"
    ),
    "prediction": words(
        "pred prediction predicted y_pred y_hat yhat pred_label predicted_label label_pred"
        " pred_class predicted_class forecast estimate output"
    ),
    "weight": words("weight sample_weight"),
    "id": words(
        "id uid utt utt_id uttid utterance utterance_id file filename file_name file_id path"
        " trial trial_id sample_id audio wav"
    ),
    # One side of a trial, which names a row only together with another id.
    "side": words(
        "spk spk_id speaker speaker_id enroll enrol enroll_id enrollment model model_id modelid"
        " test test_id segment segment_id segmentid"
    ),
}

_ID_PARTS = ROLE_NAMES["id"].union(
    ROLE_NAMES["side"], IDENTITY_NAMES, ITEM_NAMES, words("claim claimed user query qid")
)

_WHOLE_NUMBER = re.compile(r"([+-]?[0-9]+)(?:[.,]0*)?|[+-]?[0-9](?:\.[0-9]*)?e[+-][0-9]{1,2}")
NUMBER = r"[-+\u2212]?(([0-9][0-9.,\u00a0\u202f]*|[.,][0-9]+)(e[-+]?[0-9]+)?|inf|infinity)"
_NUMBER = re.compile(NUMBER, re.IGNORECASE)


def is_number(text: str) -> bool:
    """Whether the text looks like a number, with either decimal mark."""
    return _NUMBER.fullmatch(text) is not None


@lru_cache(maxsize=4096)
def fold(value: str | None) -> str:
    """One spelling for a label or a group: `TRUE` is `true`, and `1.0` is `1`."""
    text = unicodedata.normalize("NFKC", value or "").strip().casefold().replace("\u2212", "-")
    if match := _WHOLE_NUMBER.fullmatch(text):
        if match[1]:
            return match[1].removeprefix("+")
        if float(text).is_integer():
            return str(int(float(text)))
    return text


def name_parts(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())


def may_name_id(name: str) -> bool:
    """Whether a name, such as `enroll_spk` or `image_id`, ends in a word for an id."""
    return not _ID_PARTS.isdisjoint(name_parts(name)[-1:])


@lru_cache(maxsize=4096)
def role_of(name: str) -> str | None:
    """What a column of this name holds. The whole name counts, but not its case or punctuation."""
    whole = "_".join(name_parts(name))
    for role, names in ROLE_NAMES.items():
        if whole in names or whole.removesuffix("s") in names:
            return role
    return None


def looks_like_a_name(cell: str) -> bool:
    """Whether a cell may well be of a header, as it has a word such as `score` or `id` in it."""
    # A single letter, such as `y`, is as likely to be a value.
    return bool(cell[1:] and role_of(cell)) or any(
        role_of(part) in ("score", "prediction") or part in ("label", "true")
        for part in name_parts(cell)
    )
