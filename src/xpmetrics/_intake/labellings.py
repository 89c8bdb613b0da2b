"""The inputs of the clustering scores, whose labels only tell rows apart."""

import hashlib
from typing import Any, ClassVar

import numpy as np

from xpmetrics._backend import HOST, Array, Backend, NativeArray, is_foreign, is_sparse, warn_caller
from xpmetrics._intake import containers, decoders, limits, masks, options
from xpmetrics._intake.alignment import refuse_misaligned
from xpmetrics._intake.decoders import Classes
from xpmetrics._intake.layout import RowKind
from xpmetrics._intake.outline import Outline
from xpmetrics._intake.rows import Inputs, Rows
from xpmetrics._intake.samples import Decoder, Role, Rule, Validator


class Labellings(RowKind):
    """Rows with two labels that have nothing to do with each other: one may be a string alone."""

    labelled: ClassVar[tuple[int, ...]] = (0, 1)  # the places in `Inputs` of those that are labels

    def lay_out(
        self, ops: Backend, inputs: Inputs, arguments: tuple[str, str], streamed: bool = False
    ) -> Rows:
        refuse_misaligned(inputs.by_name(arguments), self.axis)
        if isinstance(inputs.ignore_index, str):  # which must be looked for before the strings go
            given = containers.as_host_array(inputs[self.labelled[0]])
            inputs = _without(ops, inputs, ops.asarray(given != inputs.ignore_index))
        arrays = list(inputs.arrays)
        for at in self.labelled:
            arrays[at] = _without_strings(arguments[at], arrays[at], streamed)
        prepared = self._prepared(ops, inputs.holding(arrays), streamed)
        return super().lay_out(ops, prepared, arguments, streamed)

    def _prepared(self, ops: Backend, inputs: Inputs, streamed: bool) -> Inputs:
        """Two empty labellings agree, in scikit-learn, as those of one row do."""
        if streamed or not all(tuple(x.shape) == (0,) for x in inputs[:2]):
            return inputs
        warn_caller("both labellings are empty, and count as equal", UserWarning)
        return Inputs(ops.arange(1), ops.arange(1))

    def joined(self, other: Any) -> Any:
        """Beside another kind of metric, the rows are laid out as that needs them."""
        plain = RowKind(self.axis, self.masks_cells)
        return RowKind.joined(self if type(other) is type(self) else plain, other)


class LabelledPoints(Labellings):
    """Rows whose truth is a point, or its distances, and whose prediction is its cluster."""

    labelled = (1,)
    follows_truth = True

    def _prepared(self, ops: Backend, inputs: Inputs, streamed: bool) -> Inputs:
        points = inputs.truth
        if is_sparse(points) and points.shape[0] * points.shape[1] > limits.SPARSE_CELLS:
            raise ValueError(
                f"a sparse matrix is made dense, and its shape {points.shape} is over the limit of "
                f"{limits.SPARSE_CELLS:,} cells: reduce its columns first"
            )
        if inputs.ignore_index is None:
            return inputs
        # The label to ignore lies among the clusters, as there is no true one.
        labels = containers.to_numbers(ops, "labels", inputs.pred)
        return _without(ops, inputs, masks.not_ignored(ops, labels, None, inputs.ignore_index))


def _without(ops: Backend, inputs: Inputs, kept: Array) -> Inputs:
    """With the mask that stands for `ignore_index` folded into `where`."""
    if inputs.keep is not None:
        where = containers.to_numbers(ops, "where", inputs.keep)
        kept = ops.xp.where(kept, where, ops.xp.zeros_like(where))
    return inputs._replace(keep=kept, ignore_index=None)


def _without_strings(name: str, labels: Any, streamed: bool) -> Any:
    """The labels as an array of numbers. A masked array of those stays one."""
    if is_foreign(labels):
        return labels
    array, hidden = containers.to_array(HOST, name, labels)
    if containers.is_text(array):
        names, (array,) = containers.number_strings(array)
        if streamed:
            array = _digests(name, names, array)
    return array if hidden is None else np.ma.MaskedArray(array, hidden)


def _digests(name: str, names: list[str], places: NativeArray) -> NativeArray:
    """Each string's 62-bit digest, which unlike its place is the same in every batch.

    Among a million strings, the chance that two share one is 1e-7.
    """
    if places.dtype.kind == "f" and places.size:
        raise ValueError(f"{name} has a missing label at position {np.argmax(places != places)}")
    digests = (hashlib.blake2b(x.encode(errors="surrogatepass"), digest_size=8) for x in names)
    numbers = [int.from_bytes(digest.digest(), "little") >> 2 for digest in digests]
    return np.array(numbers, np.int64)[places.astype(np.int64)]


def any_labels(values: Array, role: Role, validator: Validator) -> Array:
    """Accept any whole numbers, and return int64 that are equal just where they are."""
    if values.dtype == validator.ops.xp.uint64:
        return validator.ops.as_int(values)
    return decoders.integers(values, role, validator)


def numbered_clusters(
    rows: Outline, sources: tuple[str, ...], num_classes: int | None, most: int
) -> tuple[Decoder, int | None]:
    """One decoder for the `sources`, ``"truth"`` or ``"pred"``, and a bound on its labels.

    The bound is `num_classes`, or the span of the labels if that is at most `most`. With none, the
    labels stay as they are.
    """
    if rows.labels.names is not None and rows.streamed:
        raise TypeError("beside other metrics in a stream, the clusters' labels must be integers")
    if num_classes is not None:
        count = options.count("num_classes", num_classes, most=limits.CLASSES)
        hint = f" (the integers 0 to {count - 1}, as num_classes={count}; strings take none)"
        return Classes(range(count), hint=hint), count
    kinds = map(rows.type_of, sources)
    if rows.search is not None and all(x.is_signed_integer or x.integer_bits < 64 for x in kinds):
        low, high = rows.search.span(*sources)
        if high - low < most:
            return Classes(range(low, high + 1), discovered=True), high - low + 1
    return any_labels, None


def distances_to_all(values: Array, role: Role, validator: Validator) -> Array:
    """Accept a square matrix of distances, `(*batch, rows, rows)`, and leave it in its type."""
    ops, xp = validator.ops, validator.ops.xp
    ok = (values >= 0) & xp.isfinite(values) if ops.kind(values) != "bool" else values | ~values
    if (keep := validator.rows.keep) is not None:  # a masked row has a column too
        kept = keep[..., None] & keep[..., None, :]
        ok, values = ok | ~kept, xp.where(kept, values, xp.zeros_like(values))
    validator.require(role, Rule.DOMAIN, ok, values, " (finite distances of 0 or more)")
    place = xp.reshape(ops.arange(values.shape[-1]), (*[1] * (values.ndim - 2), -1))
    diagonal = ops.widen(ops.pick(values, place))
    is_zero = diagonal <= 100 * ops.epsilon(values)
    validator.require(role, Rule.DOMAIN, is_zero, diagonal, " (zeros on the diagonal)")
    return values
