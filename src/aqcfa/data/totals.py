"""Spot a row of totals or means under the people's rows."""

import numpy as np
from numpy.typing import NDArray

from aqcfa.errors import DataError

_LAST_ROWS, _FEWEST_PEOPLE = 5, 10


def refuse_totals(numbers: NDArray[np.float64]) -> None:
    """Raise if one of the last rows sums up those above it. `numbers` has NaN for other cells."""
    present = np.isfinite(numbers)
    filled = np.flatnonzero(present.any(axis=1))[_FEWEST_PEOPLE:][-_LAST_ROWS:]
    if not len(filled):
        return
    last, before = numbers[filled], np.abs(numbers[max(filled[0] - 200, 0) : filled[0]])
    if not (
        (last > np.floor(last)).any() or (np.abs(last) > np.fmax.reduce(before, initial=0)).any()
    ):
        return  # they look like the answers before them, which spares a pass over all rows
    known = np.where(present[: filled[0]], numbers[: filled[0]], 0)
    with np.errstate(all="ignore"):
        sums, squares = known.sum(axis=0), np.einsum("ij,ij->j", known, known)
        counts, highest = present[: filled[0]].sum(axis=0), np.abs(known).max(axis=0)
        for row in filled.tolist():
            cells, shown = np.where(present[row], numbers[row], 0), present[row]
            means = sums / counts
            spread = np.sqrt(squares / counts - means**2)
            # Totals lie beyond all answers, and means between them.
            totals = (np.abs(cells - sums) <= 0.01 * spread) & (np.abs(cells) > highest)
            averages = (np.abs(cells - means) <= 0.01 * spread) & (cells != np.round(cells))
            for kind, agree in ("totals", totals), ("means", averages):
                if agree.sum() >= max(2 + (kind == "means"), 0.75 * shown.sum()):
                    raise DataError(
                        f"Data row {row + 1} holds the {kind} of the rows above it, and no "
                        "person's answers. Delete it, and any other summary rows."
                    )
            sums, squares, counts = sums + cells, squares + cells**2, counts + shown
