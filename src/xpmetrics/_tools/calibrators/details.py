"""What a fitted map may hold beside its documented fields.

That is the names of the columns that it fuses, and the digits that float32 would drop from its
fields. JAX without x64 narrows every argument of `jit` and every result, which would merge the
knots of an isotonic map, or cancel the digits of an affine one whose scores lie far from 0.
"""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from xpmetrics._backend import Array, Backend, is_traced, register_map, warn_caller


def remainder_of(ops: Backend, x: Array) -> Array:
    """What `x` has beyond its float32, as a last axis of a mantissa and an exponent.

    Those two fit float32 even where `x` itself is too large or too small for it.
    """
    xp = ops.xp
    rest = x - _as_single(ops, x)
    exponent = ops.clip(xp.floor(xp.log2(xp.where(rest != 0, xp.abs(rest), 1.0))), -1000.0, 1000.0)
    return xp.stack([rest * 2.0**-exponent, exponent], axis=-1)


def restored(ops: Backend, field: Array, remainder: Array | None) -> Array:
    """The field in the widest float, with its remainder added if it has been narrowed."""
    if remainder is None or ops.epsilon(field) <= 2.0**-52:
        return ops.widen(field)
    mantissa, exponent = (ops.widen(remainder[..., at]) for at in (0, 1))
    # The exponent is whole already. `floor` keeps a derivative from reaching it.
    return _as_single(ops, ops.widen(field)) + mantissa * 2.0 ** ops.xp.floor(exponent)


def _as_single(ops: Backend, x: Array) -> Array:
    """`x` rounded to float32, but 0 outside its normal range, where devices round differently."""
    single = ops.rounded_to_float32(x)
    size = ops.xp.abs(single)
    return ops.xp.where((size < 2.0**-125) | ops.xp.isinf(size), 0.0, single)


class MapDetails:
    """A mixin that gives a fitted map its column names and remainders.

    List it before the map's named tuple among the bases. The map then still unpacks as that tuple
    does. To JAX, its remainders are further leaves, and the names of its columns are static.
    """

    _fields: ClassVar[tuple[str, ...]]
    _was_made_without_jax = False
    _columns: tuple[str, ...] | None = None
    _remainders: tuple[Array | None, ...] = (None, None)  # one for each field

    def __new__(cls, *fields: Any, **named: Any) -> Self:
        is_registered = register_map(cls, cls.__name__.lstrip("_"))
        if is_registered and cls._was_made_without_jax and is_traced(*fields):
            # JAX took it apart as a plain named tuple, and is now putting that together again.
            warn_caller(
                "this map was made before JAX was imported, so this one trace has only its fields, "
                "in JAX's precision: import JAX first, or call the function again",
                RuntimeWarning,
            )
        cls._was_made_without_jax = not is_registered
        return super().__new__(cls, *fields, **named)

    @classmethod
    def of(
        cls,
        fields: Sequence[Array],
        remainders: Sequence[Array | None] | None,
        columns: tuple[str, ...] | None = None,
    ) -> Self:
        made = cls(*fields)
        made._columns, made._remainders = columns, tuple(remainders or made._remainders)
        return made

    def _replace(self, **changes: Any) -> Self:
        """As for any named tuple. A new field does not take the old one's remainder."""
        fields = super()._replace(**changes)  # type: ignore[misc]
        pairs = zip(self._fields, self._remainders, strict=True)
        return self.of(fields, [None if name in changes else x for name, x in pairs], self._columns)

    def __repr__(self) -> str:
        return repr(type(self).__bases__[-1](*self))  # type: ignore[misc]

    def tree_flatten(self) -> tuple[dict[str, Any], tuple[str, ...] | None]:
        return {name: getattr(self, name) for name in (*self._fields, "_remainders")}, self._columns

    @classmethod
    def tree_unflatten(cls, columns: tuple[str, ...] | None, parts: Sequence[Any]) -> Self:
        *fields, remainders = parts
        return cls.of(fields, remainders, columns)
