"""One of a model's matrices, and where its rows and estimates lie in it."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from aqcfa.model.blocks import Array, Indices


class _Table(Protocol):
    @property
    def indices(self) -> Indices: ...
    @property
    def fixed(self) -> Array: ...
    @property
    def groups(self) -> tuple[str, ...]: ...


class Matrix:
    """Some rows of the table, laid out in an array. `cells` gives each row's flat positions."""

    def __init__(self, model: _Table, shape: tuple[int, ...], cells: list[tuple[int, int]]) -> None:
        self._of_one_group = not model.groups
        self.rows, self.cells = np.array(cells, np.intp).reshape(-1, 2).T
        self.fixed, self.free = np.zeros(shape), np.zeros(shape, np.bool_)
        self.fixed.put(self.cells, model.fixed[self.rows])
        is_free = (indices := model.indices[self.rows]) >= 0
        self.free_cells, self.indices = self.cells[is_free], indices[is_free]
        self.free.put(self.free_cells, True)
        self.present: NDArray[np.bool_] = np.logical_or(self.free, self.fixed)

    def at(self, estimates: Array) -> Array:
        assert self._of_one_group
        matrix = self.fixed.copy()
        matrix.put(self.free_cells, estimates[self.indices])
        return matrix

    def store(self, matrix: Array, row_values: Array) -> None:
        row_values[self.rows] = matrix.take(self.cells)
