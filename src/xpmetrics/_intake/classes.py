"""From a metric's options and the labels at hand to the decoder for those labels."""

import bisect
import zlib
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, TypeAlias

from xpmetrics._backend import Array, Backend, backend_for
from xpmetrics._intake import containers, decoders, limits, options, outline
from xpmetrics._intake.decoders import BinaryLabels, Classes, OpenClasses, show
from xpmetrics._intake.logits import Transformed, sigmoid
from xpmetrics._intake.outline import Meaning, Outline, meaning_of
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import PADDING, Decoder, Reader, Role, Rule, Validator
from xpmetrics._intake.spec import spec

_STANDARD = "0 and 1, -1 and 1, or booleans"
_ZERO_OR_ONE = ((0, 0), (0, 1), (1, 1))  # the spans of labels that are all 0 or 1

# How far two probabilities may sum from 1. They may have been rounded to bfloat16, or to two
# decimals, whatever type they come in.
_OFF_ONE = 2.0**-6
_NEITHER = (
    " (two columns are probabilities that sum to 1, or logits with from_logits=True; otherwise "
    "pass one score for each row, or for a system in each row of the scores, axis=1)"
)

# Which label is positive if no option says. Among the standard labels it is always 1. For others:
# - "one" refuses the call.
# - "greater" takes the greater of any two. With the labels 1 and 2, a batch of only 1s would then
#   count as positives, so this is kept for the calls that scikit-learn accepts.
# - "greater string" takes the greater of two strings, and refuses other numbers.
DefaultPositive: TypeAlias = Literal["one", "greater", "greater string"]


class ClassesUnknown(ValueError):
    """The classes would have to be found in rows that are not at hand."""


# From the labels in options to their codes in the rows


def code_of(rows: Rows | Outline, name: str, label: Any) -> int:
    """Return the integer that stands for `label` in the rows. `name` is the option that holds it.

    A number is its own code, and a string's code is its place among the rows' strings.
    """
    if isinstance(label, bytes):
        label = label.decode()
    names = rows.labels.names
    if names is not None:
        place = bisect.bisect_left(names, label) if isinstance(label, str) else len(names)
        is_there = names[place : place + 1] == [label]
        # A label that the rows lack gets a negative code, which matches no row. The checksum keeps
        # such labels apart from one another.
        return place if is_there else -2 - zlib.crc32(repr(label).encode())
    if hasattr(label, "ndim") and label.ndim == 0:
        label = _fetched(name, label).item()
    if not isinstance(label, Real) or not -(2**63) <= label < 2**63 or label % 1:  # type: ignore[operator]
        raise ValueError(f"{name} holds {label!r}, but the labels are whole numbers of 64 bits")
    return int(label)  # type: ignore[call-overload, no-any-return]


def _fetched(name: str, option: Any) -> Any:
    """Copy an option that is an array to the host."""
    try:
        return backend_for(option).to_host(option)
    except TypeError:
        raise TypeError(f"{name} must be static under a JAX trace") from None


def label_list(labels: Any) -> list[Any]:
    """The `labels` option as a list."""
    if hasattr(labels, "shape") and not hasattr(labels, "to_numpy"):
        labels = _fetched("labels", labels)
    array = containers.as_host_array(labels)
    if array.ndim != 1 or not array.size:
        raise ValueError(f"labels must be a sequence of one or more labels, not {labels!r}")
    listed: list[Any] = array.tolist()
    if len(set(listed)) < len(listed):
        raise ValueError(f"labels must not repeat a label: {listed}")
    return listed


def require_sorted(labels: Any, pred_name: str) -> None:
    """Refuse an unsorted `labels` option, which would seem to reorder the prediction's columns."""
    if labels is not None and (listed := label_list(labels)) != sorted(listed):
        raise ValueError(f"labels must be sorted, as the columns of {pred_name} are: {listed}")


def _codes(rows: Outline, labels: Sequence[Any]) -> range | tuple[int, ...]:
    """Return the code of each of the labels, in their order."""
    if rows.labels.names is None and isinstance(labels, range):
        return labels
    if rows.labels.names is not None and not all(
        isinstance(label, str | bytes) for label in labels
    ):
        raise TypeError(f"{rows.arguments[0]} holds strings, but labels holds {labels[0]!r}")
    return _compact([code_of(rows, "labels", label) for label in labels])


def _compact(codes: list[int]) -> range | tuple[int, ...]:
    """Return consecutive codes as a range, which `Classes` decodes with no search."""
    run = range(codes[0], codes[0] + len(codes))
    return run if list(run) == codes else tuple(codes)


def _limit(rows: Outline, num_classes: int | None) -> int | None:
    """Return `num_classes` after checking it."""
    if num_classes is None:
        return None
    if rows.labels.names is not None:
        raise TypeError("num_classes is for the labels 0..k-1: with strings, pass labels=")
    return options.count("num_classes", num_classes, most=limits.CLASSES)


def _is_boolean(rows: Outline, *sources: str) -> bool:
    return {rows.type_of(source).kind for source in sources} == {"bool"}


# Two classes


def two_classes(
    rows: Outline,
    pos_label: Any = None,
    *,
    labels: Any = None,
    default: DefaultPositive = "one",
    one_against_rest: bool = False,
    num_classes: int | None = None,
    advice: str = "",
    sources: tuple[str, ...] = ("truth",),
) -> BinaryLabels:
    """Return the decoder that turns the labels of a binary problem into booleans.

    The positive class is `pos_label` if that is given, or else the greater of `labels`, or else
    what `default` says. With `one_against_rest` and a `pos_label`, any other labels are negatives.

    `advice` is added to the error about a third label. The labels are looked for in `sources`; with
    none, they are checked as in a stream.
    """
    if default == "greater" and rows.is_logits:
        default = "greater string"
    limit = _limit(rows, num_classes)
    if labels is not None:
        pair = sorted(label_list(labels))
        if len(pair) != 2:
            raise ValueError(
                f"{rows.arguments[1]} is binary, so labels must hold two labels, not {pair}"
            )
        if pos_label is not None and pos_label not in pair:
            raise ValueError(f"pos_label={pos_label!r} is not among labels={pair}")
        negative, positive = _codes(rows, pair[::-1] if pos_label == pair[0] else pair)
        return BinaryLabels(positive, negative, f" ({pair[0]!r} and {pair[1]!r})", limit)

    span = None
    if pos_label is not None and one_against_rest:
        split = BinaryLabels(code_of(rows, "pos_label", pos_label), "any", limit=limit)
    else:
        if rows.search and sources and not _is_boolean(rows, *sources):
            span = rows.search.span(*sources)
        if pos_label is None:
            split = _by_default(rows, span, default, limit, advice)
        else:
            split = _by_pos_label(rows, span, pos_label, limit, advice)
    # Refuse -100 wherever it could pass for a class that the caller has not named.
    unnamed = (split.negative, split.positive) if pos_label is None else (split.negative,)
    may_be_padding = PADDING in unnamed or split.negative in ("any", "same")
    if may_be_padding and pos_label != PADDING:
        return replace(split, refuses_padding=True)
    return split


def _by_pos_label(
    rows: Outline, span: tuple[int, int] | None, pos_label: Any, limit: int | None, advice: str
) -> BinaryLabels:
    """`two_classes` for a given `pos_label`. `span` is the least and greatest label, if known."""
    positive = code_of(rows, "pos_label", pos_label)
    if span == (0, 1) and positive in span and rows.labels.names is None:
        hint = f" (two classes, 0 and 1{advice})"
        return BinaryLabels(positive, 1 - positive, hint, limit, discovered=True)
    if span is not None and span[0] < span[1]:
        low, high = (show(rows, code) for code in span)
        if positive not in span and rows.search and len(rows.search.distinct("truth")) == 2:
            raise ValueError(
                f"pos_label={pos_label!r} is not a valid label: "
                f"{rows.arguments[0]} holds {low!r} and {high!r}"
            )
        negative = span[1] if span[0] == positive else span[0]
        return BinaryLabels(
            positive,
            negative,
            f" (two classes, {pos_label!r} and {show(rows, negative)!r}{advice})",
            limit,
        )
    return BinaryLabels(
        positive, "same", f" (two classes, {pos_label!r} and one other{advice})", limit
    )


def _by_default(
    rows: Outline,
    span: tuple[int, int] | None,
    default: DefaultPositive,
    limit: int | None,
    advice: str,
) -> BinaryLabels:
    """`two_classes` with no `pos_label`. `span` is the least and greatest label, if known."""
    option = "pos_label=" if default == "one" else "labels=, or pos_label= where there is one"
    standard = f" ({_STANDARD}; others need {option}{advice})"
    if span == (-1, 1):
        standard = f" ({_STANDARD}; if -1 means no label, pass ignore_index=-1{advice})"
    if rows.labels.names is None:
        if span is None:
            return BinaryLabels(1, "signed", standard, limit)
        is_standard = span[0] >= -1 and span[1] <= 1 and span != (-1, 0)
        if is_standard or default != "greater":
            negative = -1 if span[0] == -1 else 0
            return BinaryLabels(1, negative, standard, limit, discovered=span in _ZERO_OR_ONE)
    elif span is None or default == "one" or (default == "greater string" and span[0] == span[1]):
        raise ValueError(
            f"{rows.arguments[0]} holds strings: say which is "
            "positive with pos_label= (or labels=, where the metric has that)"
        )
    low, high = (show(rows, code) for code in span)
    return BinaryLabels(
        span[1], span[0], f" (two classes, here {low!r} and {high!r}{advice})", limit
    )


# Classes that are columns of the prediction


def column_classes(rows: Outline, labels: Any = None, *, must_be_sorted: bool = False) -> Classes:
    """The decoder that gives each label its column in the prediction."""
    count, (truth_name, pred_name) = rows.pred_columns or 1, rows.arguments
    if labels is not None:
        listed = label_list(labels)
        if must_be_sorted:
            require_sorted(listed, pred_name)
        if len(listed) != count:
            raise ValueError(
                f"labels holds {len(listed)} labels, but {pred_name} has {count} columns"
            )
        return Classes(_codes(rows, sorted(listed)), hint=" (those in labels=)")
    hint = (
        f" (0 to {count - 1}, the columns of {pred_name}; others need labels=, and padding "
        "ignore_index= or where=)"
    )
    # scikit-learn takes k distinct numbers for the k columns. Beside logits, one of those may well
    # be padding such as -100, in a batch that lacks a class.
    is_text = rows.labels.names is not None
    if rows.search and (is_text or not rows.is_logits):
        if not is_text and rows.search.are_column_numbers(count):
            return Classes(range(count), hint=hint, discovered=True)
        found = rows.search.distinct("truth")
        if len(found) == count:
            return _found(_compact(found))
    if is_text:
        raise ValueError(
            f"{truth_name} holds strings: pass labels= to name the {count} columns of {pred_name}"
        )
    return Classes(range(count), hint=hint)


def _found(codes: range | tuple[int, ...]) -> Classes:
    """Return the decoder for classes that were found in the rows, and not named by the caller."""
    return Classes(codes, discovered=True, refuses_padding=PADDING in codes)


def head_classes(
    rows: Outline, pos_label: Any, labels: Any, default: Literal["one", "greater"]
) -> tuple[BinaryLabels, int]:
    """For a prediction with two columns: the decoder of the labels, and the positive column."""
    truth_name, pred_name = rows.arguments
    by_number = f"pass labels= where there is one, or {truth_name} == the second column's label"
    is_text = rows.labels.names is not None
    is_named = not is_text or labels is not None
    if not (is_named or (rows.search and len(rows.search.distinct("truth")) == 2)):
        raise ValueError(f"the strings of {truth_name} do not name both columns: {by_number}")
    columns = column_classes(rows, labels)
    codes = list(columns.codes)
    shown = [show(rows, code) for code in codes] if labels is None else sorted(label_list(labels))
    if is_text and pos_label == 1:  # the default of average precision, which no string can be
        pos_label = None
    hint = f" ({shown[0]!r} and {shown[1]!r}, the columns of {pred_name}; for others, {by_number})"
    if pos_label is not None:
        positive = code_of(rows, "pos_label", pos_label)
        if positive not in codes:
            raise ValueError(f"pos_label={pos_label!r} is not among the labels{hint}")
    elif default == "greater" or labels is not None or shown in ([0, 1], [-1, 1]):
        positive = codes[1]
    else:
        raise ValueError(f"{truth_name} holds {shown}: say which is positive with pos_label=")
    column = codes.index(positive)
    split = BinaryLabels(positive, codes[1 - column], hint, refuses_padding=columns.refuses_padding)
    return split, column


# Classes that are counted


def counted_classes(
    rows: Outline,
    labels: Any,
    num_classes: int | None,
    *,
    only_present: bool = False,
    squared: bool = False,
    sources: tuple[str, ...] = ("truth", "pred"),
) -> Classes:
    """Return the decoder for a metric that counts the rows of each class.

    The classes come from `labels`, or else `num_classes`, or else a search of `sources`. To save a
    second search, they may fill the whole span of the labels, with some that no row has.
    `only_present` forbids that, and `squared` keeps the span short enough for a matrix.
    """
    limit = _limit(rows, num_classes)
    if labels is not None:
        codes = _codes(rows, label_list(labels))
        return Classes(codes, closed=False, limit=limit, refuses_padding=PADDING not in codes)
    if limit is not None:
        return Classes(range(limit), hint=f" (0 to {limit - 1}, as num_classes={limit})")
    if rows.labels.all_labels is not None:
        codes = _codes(rows, rows.labels.all_labels)
        return Classes(codes, refuses_padding=PADDING in codes)
    if rows.search is None:
        if _is_boolean(rows, *sources):
            return Classes(range(2))
        place = "under a JAX trace" if rows.is_traced else "beside scores"
        place = "in a stream" if rows.streamed else place
        raise ClassesUnknown(
            f"the classes cannot be found from the data {place}: "
            "pass num_classes= (for labels 0..k-1) or labels="
        )
    low, high = rows.search.span(*sources)
    # A few absent classes cost less than a second look at the labels.
    if only_present:
        affordable = 2
    elif squared:
        affordable = 256
    else:
        affordable = min(max(rows.size, 256), 1 << 20)
    if high - low < affordable:
        return _found(range(low, high + 1))
    return _found(_compact(rows.search.distinct(*sources)))


def require_room_for_matrix(classes: Classes) -> None:
    if len(classes) > limits.MATRIX_CLASSES:
        raise ValueError(
            f"a matrix of {len(classes):,} classes is over the limit of "
            f"{limits.MATRIX_CLASSES:,}: choose fewer with labels= or num_classes="
        )


def categories(rows: Outline, column: str, num_groups: int | None) -> OpenClasses:
    """The decoder for a declared column that gives each row a type."""
    names = rows.labels.column_names.get(column)
    if names is not None and not rows.streamed:
        return OpenClasses(range(len(names)), closed=False)
    if num_groups is not None and names is None:
        count = options.count("num_groups", num_groups, most=limits.GROUPS)
        return OpenClasses(range(count), closed=False)
    if rows.search is None:
        raise ValueError(
            f"the {column} types cannot be found from the data in a trace or a stream: "
            "number them 0..g-1 and pass num_groups="
        )
    low, high = rows.search.span(column)
    dense = high - low < max(rows.size, 256)
    codes = range(low, high + 1) if dense else _compact(rows.search.distinct(column))
    return OpenClasses(codes, closed=False)


# The scores of a binary problem: one for each row, or a "head" of two columns


def is_binary_head(rows: Outline) -> bool:
    """Whether each row has one true label and two columns of scores."""
    return rows.truth_columns is None and meaning_of(rows, "score") is Meaning.BINARY_HEAD


def binary_reader(
    rows: Outline,
    pos_label: Any,
    *,
    labels: Any = None,
    default: Literal["one", "greater"] = "one",
    score: Decoder = decoders.score,
    **of_labels: Any,
) -> Reader:
    """Return the reader that gives a boolean truth and one score for each row.

    `score` decodes a prediction that has one score per row already. Two columns become the
    difference of their logits, or the positive class's probability. The other keywords are those of
    `two_classes`.
    """
    if not is_binary_head(rows):
        outline.require_one_per_row(rows)
        split = two_classes(rows, pos_label, labels=labels, default=default, **of_labels)
        return Reader(split, score)
    split, column = head_classes(rows, pos_label, labels, default)
    if rows.is_logits:
        return Reader(split, Transformed(_LogitDifference(column)))
    return Reader(split, _ProbabilityOf(column))


def head_probability(rows: Outline, positive_column: int) -> Decoder:
    """From two columns to the positive class's probability, in the widest float."""
    if rows.is_logits:
        return Transformed(_LogitDifference(positive_column, as_probability=True))
    return _ProbabilityOf(positive_column, for_arithmetic=True)


@spec
class _LogitDifference:
    """From two logits `(..., 2)` to the log-odds `(...)` of the positive class.

    A softmax of two logits is the sigmoid of their difference, which `as_probability` applies.
    """

    positive_column: int
    as_probability: bool = False

    def __call__(self, ops: Backend, logits: Array) -> Array:
        own, other = (logits[..., at] for at in (self.positive_column, 1 - self.positive_column))
        log_odds = ops.subtract_logits(ops.widen(own), ops.widen(other))
        return sigmoid(ops, log_odds) if self.as_probability else log_odds


@spec
class _ProbabilityOf:
    """Checks that two columns are probabilities that sum to 1, and returns the positive one."""

    positive_column: int
    for_arithmetic: bool = False  # else it is only ranked, in its own type

    def __call__(self, given: Array, role: Role, validator: Validator) -> Array:
        ops, both = validator.ops, decoders.score(given, role, validator)
        first, second = ops.widen(both[..., 0]), ops.widen(both[..., 1])
        total = first + second
        validator.require(role, Rule.DOMAIN, ops.xp.abs(total - 1) <= _OFF_ONE, total, _NEITHER)
        for column in (first, second):
            validator.require(role, Rule.PROBABILITY, (column >= 0) & (column <= 1), column)
        own = both[..., self.positive_column]
        return decoders.unchecked(own, role, validator) if self.for_arithmetic else own
