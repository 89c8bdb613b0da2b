"""The words that score files use for their columns, classes and gaps."""

import re
import unicodedata
from functools import lru_cache


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


POSITIVE_LABELS = words("bonafide bona-fide bona_fide target genuine true yes 1") | {"bona fide"}
NEGATIVE_LABELS = words("spoof nontarget non-target impostor imposter fake false no 0 -1")
LABEL_WORDS = POSITIVE_LABELS | NEGATIVE_LABELS
# In a column or its name, these tell the labels from any other column of two values.
CLASS_NAMES = words("bonafide genuine target nontarget non-target impostor imposter spoof fake")
GRADE_NAMES = words("grade rel relevance relevant rating judgment judgement")
ITEM_NAMES = words("doc docid doc_id docno document document_id item item_id")
IDENTITY_NAMES = words("identity person pid speaker speakers spk subject")
ATTRIBUTE_NAMES = words("sex gender split set subset partition phase fold usage channel")
SUMMARY_WORDS = words("total totals sum mean average avg overall") | {"grand total"}
PLACEHOLDERS = words("- bonafide") | {""}
MISSING = words("nan -nan na n/a #n/a <na> null none -") | {""}
# Fewer than `MISSING`, since `none`, `Na` and `-` can be classes.
NO_LABEL = r"^(?:NA|(?i:-?nan|#?n/a|<na>|null))$"

_ROLE_NAMES = {
    "label": words("label y y_true true truth ground_truth gt gold actual class is_target"),
    # Each of these names the label in some files and an id in others.
    "label or id": words("target key"),
    "score": words("score llr logit prob proba probability similarity confidence distance"),
    "prediction": words("pred prediction predicted y_hat yhat forecast estimate output"),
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

_ID_PARTS = _ROLE_NAMES["id"].union(
    _ROLE_NAMES["side"], IDENTITY_NAMES, ITEM_NAMES, words("claim claimed user query qid")
)

_WHOLE_NUMBER = re.compile(r"([+-]?[0-9]+)(?:[.,]0*)?|[+-]?[0-9]\.[0-9]+e[+-][0-9]{2}")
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
    """Such as `enroll_spk` or `image_id`."""
    return not _ID_PARTS.isdisjoint(name_parts(name)[-1:])


@lru_cache(maxsize=4096)
def role_of(name: str) -> str | None:
    """What a column with this header name usually holds."""
    parts = name_parts(name)
    whole = "_".join(parts)
    for role, names in _ROLE_NAMES.items():
        if whole in names or whole.removesuffix("s") in names:
            return role
    # Compound names: `cm-score`, `predicted_label`, `sasv_label`.
    for role in ("score", "prediction"):
        if not _ROLE_NAMES[role].isdisjoint(parts):
            return role
    return "label" if "label" in parts or "true" in parts else None
