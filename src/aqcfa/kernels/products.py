"""A matrix product in lanes."""

from aqcfa.kernels.arrays import LaneArray
from aqcfa.kernels.compilation import inline, routine
from aqcfa.kernels.lanes import HAS_AVX512

# Products are summed in tiles of four columns, and as many rows as the registers can hold.
_ROWS = 2 if HAS_AVX512 else 1
OVERHANG = 3  # how far a tile may reach past the end


@inline
def _add_tile(products: LaneArray, left: LaneArray, right: LaneArray, f: int, g: int) -> None:
    """Add to a tile of products at once, so that each number loaded is used several times."""
    top, bottom = products[f], products[f + 1]
    t0, t1, t2, t3 = top[g], top[g + 1], top[g + 2], top[g + 3]
    b0, b1, b2, b3 = bottom[g], bottom[g + 1], bottom[g + 2], bottom[g + 3]
    for i in range(len(left)):
        t, b = left[i, f], left[i, f + 1]
        r0, r1, r2, r3 = right[i, g], right[i, g + 1], right[i, g + 2], right[i, g + 3]
        t0, t1, t2, t3 = t0 + t * r0, t1 + t * r1, t2 + t * r2, t3 + t * r3
        b0, b1, b2, b3 = b0 + b * r0, b1 + b * r1, b2 + b * r2, b3 + b * r3
    top[g], top[g + 1], top[g + 2], top[g + 3] = t0, t1, t2, t3
    if _ROWS == 2:
        bottom[g], bottom[g + 1], bottom[g + 2], bottom[g + 3] = b0, b1, b2, b3


@routine
def add_products(
    products: LaneArray,
    left: LaneArray,
    right: LaneArray,
    first: int,
    end: int,
    columns: int,
    skipped: int,
) -> None:
    """Add `left.T @ right` to the rows from `first` to `end`, from the diagonal to `columns`.

    The first `skipped` columns are left out, and what lies below the diagonal is undefined.
    Both factors must be zero for `OVERHANG` columns beyond.
    """
    for f in range(first, end, _ROWS):
        for g in range(max(f, skipped), columns, 4):
            _add_tile(products, left, right, f, g)
