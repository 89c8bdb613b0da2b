"""C for NumPy's types, casts and elementwise functions. None means that no kernel does it."""

from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
Coordinates: TypeAlias = tuple[str, ...]  # the C name of an index for each axis

BOOL, INT, FLOAT32, FLOAT = map(np.dtype, ("bool", "int64", "float32", "float64"))

_TYPES = {
    "bool": "bool",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "i64",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned",
    "uint64": "u64",
    # These two are moved as bits, and become float32 to be looked at.
    "float16": "unsigned short",
    "bfloat16": "unsigned short",
    "float32": "float",
    "float64": "double",
}
_TESTS = {
    "equal": "{0} == {1}",
    "not_equal": "{0} != {1}",
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "greater": "{0} > {1}",
    "greater_equal": "{0} >= {1}",
    "isnan": "{0} != {0}",
    "isfinite": "is_finite({0})",
    "isinf": "{0} == {0} && !is_finite({0})",
}
_EXTREMES = {"minimum": "minimum({0}, {1})", "maximum": "maximum({0}, {1})"}
_BITWISE = {"bitwise_and": "{0} & {1}", "bitwise_or": "{0} | {1}", "bitwise_xor": "{0} ^ {1}"}
_OF_BOOLEANS = _TESTS | _EXTREMES | _BITWISE | {"bitwise_invert": "!{0}"}
# `U` is an unsigned type, where overflow wraps as in NumPy and is not undefined.
_OF_INTEGERS = (_TESTS | _EXTREMES | _BITWISE) | {
    "add": "(U){0} + (U){1}",
    "subtract": "(U){0} - (U){1}",
    "multiply": "(U){0} * (U){1}",
    "negative": "-(U){0}",
    "abs": "{0} > 0 ? (U){0} : -(U){0}",
    "bitwise_invert": "~{0}",
    "bitwise_left_shift": "(U){0} << {1}",
    "bitwise_right_shift": "{0} >> {1}",
}
_OF_FLOATS = (_TESTS | _EXTREMES) | {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "negative": "-{0}",
    "abs": "fabs({0})",
    "pow": "pow({0}, {1})",
    "logaddexp": "logaddexp({0}, {1})",
    **{name: name + "({0})" for name in ("floor", "ceil", "sqrt", "exp", "log", "log1p", "log2")},
}
# C's own operators would flush float32 denormals: see `prelude.cuh`.
_OF_SINGLES = _OF_FLOATS | {
    "equal": "is_equal({0}, {1})",
    "not_equal": "!is_equal({0}, {1})",
    "less": "is_less({0}, {1})",
    "less_equal": "is_at_most({0}, {1})",
    "greater": "is_less({1}, {0})",
    "greater_equal": "is_at_most({1}, {0})",
    "add": "plus({0}, {1})",
    "subtract": "minus({0}, {1})",
    "multiply": "times({0}, {1})",
    "divide": "over({0}, {1})",
    "negative": "minus(-0.0f, {0})",
    "abs": "bitcast<float>(bitcast<unsigned>({0}) & 0x7fffffff)",
}
FUNCTIONS = frozenset(_OF_INTEGERS | _OF_FLOATS)


class ElementwiseCode(NamedTuple):
    """The C expression of an elementwise function, with `{0}` and so on for its operands."""

    template: str
    operands: list[DType]  # the types that Python's numbers take
    result: DType


@cache
def c_type(dtype: DType) -> str:
    return _TYPES[dtype.name]


@cache
def is_half(dtype: DType) -> bool:
    return dtype.name in ("float16", "bfloat16")


@cache
def cast(source: DType, target: DType, code: str = "{0}") -> str | None:
    """Return C code that converts `code` from one type to another, or None if no kernel does."""
    if source == target:
        return code
    if is_half(target):
        return None
    if is_half(source):
        return cast(FLOAT32, target, f"from_{source.name}({code})")
    if (source, target) == (FLOAT32, FLOAT):
        return f"widened({code})"
    if (source, target) == (FLOAT, FLOAT32):
        return f"narrowed({code})"
    if (source, target) == (FLOAT32, BOOL):
        return f"!is_equal({code}, 0.0f)"
    if source.kind == "f" and target.kind in "iu":
        return None if target == np.uint64 else f"({c_type(target)})truncated({code})"
    return f"({c_type(target)}){code}"


@cache
def operation(name: str, *kinds: DType | type) -> ElementwiseCode | None:
    """Return the code of the standard's function `name`, or None if no kernel does it.

    `kinds` are the operands' dtypes or Python types, which are promoted by NumPy's rules.
    """
    if name not in FUNCTIONS:
        return None
    halves = [isinstance(kind, np.dtype) and is_half(kind) for kind in kinds]
    if any(halves) and name not in _TESTS:
        return None  # its result would have to be rounded to 16 bits
    # `resolve_dtypes` takes Python's int and float, but not its bool.
    seen = [BOOL if kind is bool else kind for kind in kinds]
    seen = [FLOAT32 if half else kind for kind, half in zip(seen, halves, strict=True)]
    *operands, result = getattr(np, name).resolve_dtypes((*seen, None))
    common = operands[0]
    table = {"b": _OF_BOOLEANS, "f": _OF_FLOATS}.get(common.kind, _OF_INTEGERS)
    table = _OF_SINGLES if common == FLOAT32 else table
    if name not in table or len(set(operands)) > 1 or is_half(common):
        return None
    codes = [
        cast(kind if isinstance(kind, np.dtype) else common, common, f"{{{place}}}")
        for place, kind in enumerate(kinds)
    ]
    template = table[name].replace("U", "u64" if common.itemsize == 8 else "unsigned")
    return ElementwiseCode(template.format(*codes), operands, result)
