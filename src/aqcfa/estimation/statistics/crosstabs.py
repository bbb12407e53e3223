"""The two-way tables of the items' answers, and what to do where they are nearly empty."""

import numpy as np
from numpy.typing import NDArray

from aqcfa.data.responses import Responses
from aqcfa.model.structure import Cells
from aqcfa.model.table import Array

_CELLS_AT_ONCE = 2**22


def count_tables(responses: Responses, pairs: Cells) -> Array:
    """Count each pair's answers, as [pair, rank, rank]. The last rank is a missing answer."""
    sizes = np.array([len(scale) + 1 for scale in responses.categories])
    starts, columns = np.cumsum(sizes) - sizes, sizes.sum()
    together = np.zeros((columns + 1, columns + 1))  # the last is for the ranks that an item lacks
    step = max(_CELLS_AT_ONCE // columns, 1)
    for first in range(0, len(responses.counts), step):
        ranks, counts = (a[first : first + step] for a in (responses.patterns, responses.counts))
        given = np.zeros((len(ranks), columns + 1))
        np.put_along_axis(given, starts + 1 + ranks, np.sqrt(counts)[:, None], axis=1)
        together += given.T @ given
    ranks = np.roll(np.arange(sizes.max()), -1)
    where = np.where(ranks < sizes[:, None], starts[:, None] + ranks, columns)
    counted: Array = together[where[pairs[0], :, None], where[pairs[1], None, :]]
    return counted.round() if (responses.counts % 1 == 0).all() else counted


def one_sided(counts: Array) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Say, by table, whether no two people are ranked alike by its items; and none oppositely.

    Only such a table's likelihood can rise all the way to a correlation of -1, or of 1.
    """

    def none_alike(tables: Array) -> NDArray[np.bool_]:
        below = tables.cumsum(axis=1).cumsum(axis=2)
        return np.asarray(np.einsum("tab,tab->t", tables[:, 1:, 1:], below[:, :-1, :-1]) == 0)

    return none_alike(counts), none_alike(counts[:, ::-1])


def fill_corner(table: Array) -> bool:
    """Move half a person into an empty cell of a table in which nobody is ranked alike.

    The margins stay as they are. The cell is a corner between two filled cells, the one that
    independence would fill most. Return False if the table is too perfect to have one.
    """
    filled, expected = table > 0, np.outer(table.sum(axis=1), table.sum(axis=0))
    corners = filled[:-1, 1:] & filled[1:, :-1] & (filled[:-1, :-1] | filled[1:, 1:])
    if not corners.any():
        return False
    lacking = np.where(filled[:-1, :-1], expected[1:, 1:], expected[:-1, :-1])
    row, column = np.unravel_index((lacking * corners).argmax(), corners.shape)
    half = min(1.0, table[row, column + 1], table[row + 1, column]) / 2  # weights may be light
    table[row : row + 2, column : column + 2] += [[half, -half], [-half, half]]
    return True
