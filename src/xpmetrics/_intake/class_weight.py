"""`class_weight`, as a factor for each row."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np

from xpmetrics._backend import Array, Backend, NativeArray, is_traced
from xpmetrics._intake import containers, decoders
from xpmetrics._intake.classes import code_of, counted_classes
from xpmetrics._intake.decoders import BinaryLabels, Classes, Ranks
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Rows
from xpmetrics._intake.samples import Decoder, Reader, Role, Rule, Samples, Validator
from xpmetrics._intake.spec import spec


def is_balanced(class_weight: Any) -> bool:
    if isinstance(class_weight, str) and class_weight != "balanced":
        raise ValueError(
            f"class_weight must be 'balanced', a sequence or a mapping, not {class_weight!r}"
        )
    return isinstance(class_weight, str)


def class_factor(rows: Rows, reader: Reader) -> Decoder | None:
    """A decoder from the labels of any block of `rows` to their class weights."""
    if rows.class_weight is None:
        return None
    if rows.truth_columns is not None:
        raise ValueError(
            f"class_weight needs one label per row, but {rows.arguments[0]} has "
            f"{rows.truth_columns} columns"
        )
    return _balanced(rows, reader) if is_balanced(rows.class_weight) else _given(rows)


@spec
class _ClassWeightDecoder:
    """Decodes the true labels `(*batch, rows)` to the weight of each row's class."""

    classes: Classes
    table: Array  # (*batch, classes) or (classes,), the weight of each class number
    is_checked: bool  # false if the weights are traced, and so must be checked with the rows

    def __call__(self, labels: Array, role: Role, validator: Validator) -> Array:
        ops, table = validator.ops, self.table
        factors = ops.take(table, self.classes(labels, role, validator))
        if not self.is_checked:
            # The second term gives the one verdict on the table the shape of the rows.
            ok = ops.xp.all((table >= 0) & (table < np.inf)) & (factors == factors)
            validator.require(Role.CLASS_WEIGHT, Rule.WEIGHT, ok, factors)
        return factors


def _given(rows: Rows) -> _ClassWeightDecoder:
    """Return the decoder for weights that the caller gave.

    A mapping or a pandas series goes by label, and other labels weigh 1. A sequence has a weight
    for each of the labels `0..k-1`.
    """
    ops, given, name = rows.ops, rows.class_weight, rows.origin.class_weight
    if hasattr(given, "to_list") and not hasattr(given, "iloc"):
        given = given.to_list()
    if isinstance(given, Mapping) or hasattr(given, "iloc"):
        keys, weights = zip(*given.items(), strict=True) if len(given) else ((0,), (1.0,))
        if (
            rows.labels.names is not None
            and len(given)
            and not all(isinstance(key, str) for key in keys)
        ):
            raise TypeError(
                f"{rows.arguments[0]} holds strings, but class_weight has the keys {keys}"
            )
        codes = tuple(code_of(rows, "class_weight", key) for key in keys)
        if rows.labels.names is not None and not rows.streamed and len(given) and max(codes) < 0:
            raise ValueError(f"no key of {name} is a label of {rows.arguments[0]}: {keys}")
        classes, given = Classes(codes, closed=False), [*weights, 1.0]
    elif rows.labels.names is not None:
        raise TypeError(f"{rows.arguments[0]} holds strings, so class_weight must be a mapping")
    else:
        is_flat = isinstance(given, list | tuple | range) or getattr(given, "ndim", 0) == 1
        count = (given.shape[0] if hasattr(given, "shape") else len(given)) if is_flat else 0
        if not count:
            raise ValueError(f"{name} must have one weight for each class, not be {given!r}")
        keys = tuple(range(count))
        classes = Classes(range(count), hint=f" (0 to {count - 1}, which {name} covers)")
    table = ops.widen(containers.to_numbers(ops, name, given))
    on_device = any(map(ops.owns, given if isinstance(given, list | tuple) else [given]))
    is_checked = not (on_device and is_traced(table))
    if is_checked:
        checked: NativeArray = ops.to_host(table) if on_device else np.asarray(given, float)
        for key, weight in zip(keys, checked.tolist(), strict=False):
            if not 0 <= weight < np.inf:
                raise ValueError(f"{name} {Rule.WEIGHT.value}: found {weight} for {key!r}")
    return _ClassWeightDecoder(classes, table, is_checked=is_checked)


def _balanced(rows: Rows, reader: Reader) -> _ClassWeightDecoder:
    """Return the decoder for `class_weight="balanced"`, after a pass that weighs the classes."""
    if rows.streamed:
        raise ValueError(
            "class_weight='balanced' needs all the rows at once: in a stream, give the weights"
        )
    classes = classes_to_balance(rows, reader)
    counting = Reader(classes, decoders.ignored)

    def totals(block: Rows) -> Array:
        samples, _ = counting.read(block, defer=True)
        return rows.ops.scatter_add(samples.truth, samples.weight_or_mask, len(classes) + 1)

    table = _balance(rows.ops, cast(Array, sum(rows.ops.runner.map(totals, rows.blocks()))))
    return _ClassWeightDecoder(classes, table, is_checked=True)


def classes_to_balance(rows: Rows, reader: Reader) -> Classes:
    """A decoder that tells all the true classes apart."""
    decoder = reader.truth
    if isinstance(decoder, BinaryLabels):
        return Classes((decoder.positive,), closed=False)
    if isinstance(decoder, Classes) and decoder.closed:
        return decoder
    limit = decoder.limit if isinstance(decoder, Classes) else None
    if limit is None and not rows.shows_all_labels:
        return Ranks(range(rows.size))
    # Whether -100 is a class is for the metric's own decoder to say.
    classes = counted_classes(Outline.of(rows), None, limit, sources=("truth",))
    return replace(classes, refuses_padding=False)


def balanced(samples: Samples, codes: Array, size: int) -> Samples:
    """Reweigh the rows so that the classes of each slice have equal total weight.

    `codes` is `(*batch, rows)`, and holds each row's class number, which is below `size`.
    """
    totals = samples.ops.scatter_add(codes, samples.weight_or_mask, size)
    return samples.scaled(samples.ops.take(_balance(samples.ops, totals), codes))


def _balance(ops: Backend, totals: Array) -> Array:
    """From the weights `(..., classes)` to the factors that make them equal, and keep their sum.

    An absent class gets 0.
    """
    present = totals > 0
    share = ops.sum(totals) / ops.clip(ops.sum(present), 1.0)
    return ops.xp.where(present, share[..., None] / ops.xp.where(present, totals, 1.0), 0.0)
