"""Symmetric matrices over the estimates that are a sum of one block for each group.

Most estimates belong to one group alone, so such a matrix is shaped like an arrow. Eliminating
them group by group leaves a small system in the shared ones, and the time is linear in the groups.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from math import isfinite, log
from mmap import ACCESS_COPY, mmap
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]

FEW = 80  # so few estimates are solved for sooner at once than group by group


class _Eliminated(NamedTuple):
    private: Indices  # a group's estimates that no other has
    shared: Indices  # its others, by their place among all that are shared
    inverse: Array  # of the private block
    regression: Array  # [private, shared]


class Arrow:
    """It stands in for an array under +, * by a number, @ and `diagonal`."""

    __array_ufunc__ = None  # so that an array on the left defers to it

    def __init__(self, indices: Sequence[Indices], blocks: Iterable[Array]) -> None:
        self.indices, self.blocks = indices, list(blocks)

    @cached_property
    def _holders(self) -> Indices:
        return np.bincount(np.concatenate(self.indices))

    @property
    def size(self) -> int:
        return len(self._holders) ** 2

    def __add__(self, other: "Symmetric") -> "Arrow":
        assert isinstance(other, Arrow)
        return Arrow(self.indices, map(np.add, self.blocks, other.blocks))

    __radd__ = __add__

    def __rmul__(self, factor: float) -> "Arrow":
        return Arrow(self.indices, (factor * block for block in self.blocks))

    def __matmul__(self, columns: Array) -> Array:
        result = np.zeros(columns.shape)
        for indices, block in zip(self.indices, self.blocks, strict=True):
            result[indices] += block @ columns[indices]
        return result

    def __rmatmul__(self, rows: Array) -> Array:
        return (self @ rows.T).T

    def diagonal(self) -> Array:
        entries = np.concatenate([block.diagonal() for block in self.blocks])
        return np.asarray(np.bincount(np.concatenate(self.indices), entries), np.float64)

    @property
    def shares_nothing(self) -> bool:
        return bool(self._holders.max() == 1)

    def plus_diagonal(self, entries: Array) -> "Arrow":
        shares, pairs = entries / self._holders, zip(self.indices, self.blocks, strict=True)
        return Arrow(self.indices, (plus_diagonal(block, shares[k]) for k, block in pairs))

    def rescaled(self, factors: Array) -> "Arrow":
        pairs = zip(self.indices, self.blocks, strict=True)
        return Arrow(self.indices, (rescaled(block, factors[k]) for k, block in pairs))

    def updated(
        self, update: Callable[[Array, Array, Array], Array], step: Array, change: Array
    ) -> "Arrow":
        """Apply a secant update to each block. They share alike what the whole did not expect."""
        unexpected = (change - self @ step) / self._holders
        pairs = zip(self.indices, self.blocks, strict=True)
        blocks = (update(block, step[k], block @ step[k] + unexpected[k]) for k, block in pairs)
        return Arrow(self.indices, blocks)

    def largest_square(self, vector: Array) -> float:
        """Return the largest of the groups' terms in vector' matrix vector."""
        pairs = zip(self.indices, self.blocks, strict=True)
        return max(float(vector[indices] @ block @ vector[indices]) for indices, block in pairs)

    def dense(self) -> Array:
        size = len(self._holders)
        cells = np.concatenate([k[:, None] * size + k for k in self.indices], axis=None)
        sums = np.bincount(cells, np.concatenate(self.blocks, axis=None), size**2)
        return np.asarray(sums, np.float64).reshape(size, size)

    @cached_property
    def _elimination(self) -> tuple[list[_Eliminated], Indices, Array] | None:
        """Return the groups, the shared estimates, and the inverse of their Schur complement."""
        if len(self._holders) <= FEW:
            inverted = invert(self.dense())
            return inverted and ([], np.arange(len(self._holders)), inverted[0])
        is_shared = self._holders > 1
        (shared,), groups = is_shared.nonzero(), []
        complement = np.zeros((len(shared),) * 2)
        for indices, block in zip(self.indices, self.blocks, strict=True):
            order = (kinds := is_shared[indices]).argsort(kind="stable")
            cut, block = len(kinds) - np.count_nonzero(kinds), block.take(order, 0).take(order, 1)
            if (inverted := invert(block[:cut, :cut])) is None:
                return None
            places, across = shared.searchsorted(indices[order[cut:]]), block[:cut, cut:]
            regression = inverted[0] @ across
            complement[places[:, None], places] += block[cut:, cut:] - across.T @ regression
            groups.append(_Eliminated(indices[order[:cut]], places, inverted[0], regression))
        inverted = invert(complement)
        return inverted and (groups, shared, inverted[0])

    def solve(self, columns: Array) -> Array | None:
        """Return None unless the matrix is positive definite."""
        if self._elimination is None:
            return None
        groups, shared, inverse = self._elimination
        result, reduced = np.empty(columns.shape), columns[shared]
        for group in groups:
            reduced[group.shared] -= group.regression.T @ columns[group.private]
        result[shared] = solved = inverse @ reduced
        for private, places, within, regression in groups:
            result[private] = within @ columns[private] - regression @ solved[places]
        return result

    def inverse(self) -> Array | None:
        if self._elimination is None:
            return None
        (groups, shared, inverse), size = self._elimination, len(self._holders)
        following = np.zeros((size, len(shared)))
        following[shared] = np.eye(len(shared))
        for group in groups:
            following[group.private[:, None], group.shared] = -group.regression
        result = following @ inverse @ following.T if len(shared) or not groups else _zeros(size)
        for group in groups:
            result[group.private[:, None], group.private] += group.inverse
        return np.asarray(result)


Symmetric: TypeAlias = Array | Arrow
Either = TypeVar("Either", Array, Arrow, Symmetric)


def _zeros(size: int) -> Array:
    """Only the pages that are written to take time and memory. numpy would ask for huge ones."""
    return np.frombuffer(mmap(-1, 8 * size**2, access=ACCESS_COPY)).reshape(size, size)


def invert(matrix: Array) -> tuple[Array, float] | None:
    """Return the inverse and the log determinant, or None if it is not positive definite."""
    from scipy.linalg import lapack  # slow to import, and reading a config does not need it

    if not matrix.size:
        return matrix, 0.0
    root, failed = lapack.dpotrf(matrix)
    if failed or not isfinite(log_determinant := 2 * sum(map(log, root.diagonal().tolist()))):
        return None
    half, _ = lapack.dtrtri(root)
    return half @ half.T, log_determinant


def least_eigenvalue(matrix: Array) -> float:
    from scipy.linalg import lapack

    return float(lapack.dsyev(matrix, compute_v=0)[0][0])


def dense(matrix: Symmetric) -> Array:
    return matrix.dense() if isinstance(matrix, Arrow) else matrix


def plus_diagonal(matrix: Either, entries: Array) -> Either:
    if isinstance(matrix, Arrow):
        return matrix.plus_diagonal(entries)
    result = matrix.copy()
    result.flat[:: len(result) + 1] += entries
    return result


def rescaled(matrix: Either, factors: Array) -> Either:
    """Multiply each row and each column by its factor."""
    if isinstance(matrix, Arrow):
        return matrix.rescaled(factors)
    return np.asarray(matrix * (factors[:, None] * factors))
