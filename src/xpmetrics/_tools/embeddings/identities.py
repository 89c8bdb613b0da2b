"""The labels of embeddings. They decide which products are made, so they are read on the host."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from xpmetrics._backend import HOST, Array, NativeArray, backend_for, is_traced
from xpmetrics._intake import containers, decoders
from xpmetrics._intake.alignment import refuse_misaligned
from xpmetrics._intake.decoders import integers
from xpmetrics._intake.layout import lay_out
from xpmetrics._intake.rows import Inputs
from xpmetrics._intake.samples import Reader


class RowsByLabel(NamedTuple):
    """The rows of one set that are not masked, in the order of their labels."""

    rows: NativeArray  # their numbers in the input
    codes: NativeArray  # their labels as integers, numbered alike in both sets


def refuse_trace(name: str, *given: Any) -> None:
    if is_traced(*given):
        raise TypeError(f"{name} plans its work by the labels, so call it outside a JAX trace")


def refuse_shuffled(own: dict[str, Any], of_gallery: dict[str, Any]) -> None:
    """Refuse pandas indexes that disagree within a set. Each dict has one set's arrays by name."""
    for arrays in (own, of_gallery):
        refuse_misaligned({k: x for k, x in arrays.items() if x is not None})


def without_ignored(ignore_index: Any, labels: Any, gallery_labels: Any, where: Any) -> Any:
    """`where`, which also masks the rows whose label is `ignore_index`."""
    if ignore_index is None:
        return where

    def kept(name: str, given: Any, mask: Any = None) -> NativeArray:
        given, mask = (_fetched(backend_for(x), x) for x in (given, mask))
        rows = lay_out(HOST, Inputs(given, given, None, mask, {}, ignore_index), 0, (name, name))
        return Reader(decoders.ignored, decoders.ignored).read(rows)[0].keep

    if gallery_labels is not None and not kept("gallery_labels", gallery_labels).all():
        raise ValueError("gallery_labels holds ignore_index: leave those rows out of the gallery")
    return kept("labels", labels, where)


def read_mask(where: Any, matrices: dict[str, Array]) -> NativeArray | None:
    """Check `where`, and return it as NumPy booleans with one for each row of the embeddings."""
    if where is None:
        return None
    mask = _per_row("where", where, "embeddings", matrices)
    if containers.is_text(mask) or not ((mask == 0) | (mask == 1)).all():
        raise TypeError("where must be a boolean mask, or 0 and 1, with no missing value")
    if not mask.any():
        raise ValueError("the input is empty: where masks every row")
    return mask != 0


def sides_of(
    labels: Any, gallery_labels: Any, matrices: dict[str, Array], keep: NativeArray | None
) -> list[RowsByLabel]:
    """Sort each set's rows by label: those of the embeddings, then those of any gallery."""
    sides = []
    given = {"labels": labels, "gallery_labels": gallery_labels}
    for codes, kept in zip(numbered(given, matrices, keep), (keep, None), strict=False):
        rows = np.argsort(codes, stable=True)
        rows = rows if kept is None else rows[kept[rows]]
        sides.append(RowsByLabel(rows, codes[rows]))
    return sides


def numbered(
    given: dict[str, Any], matrices: dict[str, Array], keep: NativeArray | None
) -> list[NativeArray]:
    """Number the ids of both sets together from 0, and return a 1-D array for each set.

    `given` has two arguments by name: the embeddings' ids, and the gallery's or None.
    """
    own, other = given
    if (given[other] is None) != (len(matrices) == 1):
        raise TypeError(f"with {own}, gallery= and {other}= go together")
    arrays = [
        _per_row(name, given[name], of, matrices) for name, of in zip(given, matrices, strict=False)
    ]
    if containers.is_text(arrays[0]) != containers.is_text(arrays[-1]):
        raise TypeError(f"{own} and {other} must both hold strings, or both numbers")
    if containers.is_text(arrays[0]):
        arrays = containers.number_strings(*arrays)[1]
    found: list[NativeArray] = []
    for name, array, kept in zip(given, arrays, (keep, None), strict=False):
        rows = replace(lay_out(HOST, Inputs(array, array), 0, (name, name)), keep=kept)
        found.append(Reader(integers, decoders.ignored).read(rows)[0].truth)
    codes = np.unique(np.concat(found), return_inverse=True)[1]
    return np.split(codes, [found[0].size])[: len(found)]


def _per_row(name: str, value: Any, of: str, matrices: dict[str, Array]) -> NativeArray:
    """The argument `name` as a 1-D NumPy array, with a value for each row of the matrix `of`."""
    ops = backend_for(value)
    array, hidden = containers.to_array(HOST, name, value if ops is HOST else _fetched(ops, value))
    size = matrices[of].shape[0]
    if hidden is not None:
        raise ValueError(f"{name} cannot have masked elements: leave those rows out with where=")
    if array.shape not in ((size,), (size, 1)):
        raise ValueError(
            f"{name} must have one value for each of the {size} rows of {of}, but has shape "
            f"{array.shape}"
        )
    on_host: NativeArray = array
    return on_host.reshape(-1)


def _fetched(ops: Any, value: Any) -> Any:
    """Copy a device's array to the host. Anything else stays as it is."""
    return ops.to_host(value) if ops.owns(value) and not isinstance(value, np.ndarray) else value
