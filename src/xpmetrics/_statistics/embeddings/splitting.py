"""Products of float64 rows that do not depend on the order in which their terms are added.

A matrix product adds in an order that varies with a row's place in the tile, so equal rows get
unequal scores. But sums of short enough numbers are exact in any order. So each row is split into
a leading part and the rest, as in Ozaki, Ogita, Oishi and Rump, "Error-free transformations of
matrix multiplication by using fast routines of matrix multiplication and its applications" (2012).
"""

from xpmetrics._backend import Array, Backend


def leading_part(ops: Backend, vectors: Array) -> Array:
    """Round each row to whole multiples of a power of two, about 2**-25 of its length.

    By the Cauchy-Schwarz inequality, no partial sum of the product of two such rows passes 2**51
    of their units, so float64 holds it exactly.
    """
    length = ops.clip(ops.xp.sqrt(ops.sum(vectors * vectors)), 2.0**-500)
    scale = 2.0**24 * ops.rescaling(length)[..., None]
    return ops.xp.round(vectors * scale) / scale


def split(ops: Backend, vectors: Array, for_distances: bool) -> Array:
    """Return the two parts of each row side by side, and for distances their three products."""
    high = leading_part(ops, vectors)
    low = vectors - high
    if not for_distances:
        # The rest stays whole, as a product of sparse rows may consist of their smallest values.
        # What its products round off lies some 25 bits below the last bit of a score.
        return ops.xp.concat([high, low], axis=-1)
    low = leading_part(ops, low)  # a distance of 0 leaves no room for any rounding
    own = [ops.sum(a * b)[..., None] for a, b in ((high, high), (2 * high, low), (low, low))]
    return ops.xp.concat([high, low, *own], axis=-1)


def split_scores(ops: Backend, left: Array, right: Array, for_distances: bool) -> Array:
    """Return the products, or the negated squared distances, of two sets of `split` rows."""
    own_products = 3 if for_distances else 0  # the columns after the two parts
    width = (left.shape[-1] - own_products) // 2
    (a, a_low), (b, b_low) = ((x[..., :width], x[..., width : 2 * width]) for x in (left, right))

    def term(order: int, products: Array) -> Array:
        if not for_distances:
            return products
        # -|a - b|² = 2ab - (a² + b²), part by part, so that what cancels does so exactly.
        at = 2 * width + order
        return 2 * products - (left[..., at][..., None] + right[..., at][..., None, :])

    small = term(1, ops.products(a, b_low) + ops.products(a_low, b))
    small = small + term(2, ops.products(a_low, b_low))
    return term(0, ops.products(a, b)) + small
