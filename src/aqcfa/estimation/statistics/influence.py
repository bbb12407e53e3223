"""The sampling covariance of thresholds and polychoric correlations, which is never stored.

A person's influence on a statistic depends on two answers at most, so it is read from a table.
With Z the influences, as [statistic, person], N times the sampling covariance is Z Z'.
Weights count here as repeated rows; what a design makes of them follows from `by_pattern`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from aqcfa.data.responses import Responses
from aqcfa.model.structure import Cells
from aqcfa.model.table import Array

_VALUES_AT_ONCE = 2**21
_CACHED_VALUES = 2**14  # so many fit a processor's cache, with their positions
_KEPT = 2**19  # the most values that are kept for the errors, the test and the indices to share
_BLOCK = 2048  # the side of the largest square of products that is held


@dataclass(frozen=True, eq=False)
class Influence:
    responses: Responses
    items: Cells  # the two whose answers each statistic depends on
    tables: Array  # [statistic, rank, rank]; the last rank is a missing answer

    def times(self, matrix: Array, of: slice) -> Array:
        """Multiply the covariance's columns `of` by a thin matrix."""
        result = np.zeros((len(self.tables), matrix.shape[1]))
        for people in self._runs_of_people(len(self.tables)):
            values = self._values(slice(None), people)
            result += values @ (values[of].T @ matrix)
        return result

    def by_pattern(self, statistics: slice, matrix: Array | None = None) -> Array:
        """Return one person's part of Z', as [pattern, statistic], times any thin matrix."""
        runs = self._runs_of_people(len(self.tables))
        blocks = (self._of_one(statistics, people).T for people in runs)
        parts = [block if matrix is None else block @ matrix for block in blocks]
        return np.asarray(np.vstack(parts) * np.sqrt(self.responses.total))

    def among(self, statistics: slice) -> Array:
        """Return a square block of the covariance."""
        span = range(len(self.tables))[statistics]
        if span in self._blocks:
            return self._blocks[span]
        result = np.zeros((len(span),) * 2)
        for people in self._runs_of_people(len(span)):
            values = self._values(statistics, people)
            result += values @ values.T
        if result.size <= _KEPT:
            self._blocks[span] = result
        return result

    def squared_norm(self, weights: Array, first: int) -> float:
        """Return tr((W covariance)^2) over the statistics from `first` on, for a diagonal W.

        That is the sum of squares of Z Z', and of Z' Z too, so the smaller one is summed.
        """
        roots, patterns = np.sqrt(weights)[:, None], len(self.responses.counts)
        by_people = patterns < len(weights)
        if not by_people and len(weights) <= _BLOCK:
            return float(weights @ self.among(slice(first, None)) ** 2 @ weights)

        def tile(kept: slice, summed: slice) -> Array:
            chosen, people = (summed, kept) if by_people else (kept, summed)
            statistics = slice(first + chosen.start, first + chosen.stop)
            values = self._values(statistics, people) * roots[chosen]
            return values.T if by_people else values

        shorter, longer = sorted([patterns, len(weights)])
        blocks, total = list(_runs(shorter, _BLOCK)), 0.0
        for k, rows in enumerate(blocks):
            for columns in blocks[: k + 1]:
                products = np.zeros((rows.stop - rows.start, columns.stop - columns.start))
                for summed in _runs(longer, _BLOCK):
                    values = tile(rows, summed)
                    products += values @ (values if columns is rows else tile(columns, summed)).T
                total += float(np.vdot(products, products)) * (1 if columns is rows else 2)
        return total

    @cached_property
    def _blocks(self) -> dict[range, Array]:
        return {}

    @cached_property
    def _ranks(self) -> NDArray[np.int16]:
        return np.ascontiguousarray(self.responses.patterns.T % self.tables.shape[1], np.int16)

    def _values(self, statistics: slice, patterns: slice) -> Array:
        """Return a block of Z in which each pattern stands for all who gave it."""
        if len(self.tables) * len(self.responses.counts) <= _KEPT:
            return self._all_values[statistics, patterns]
        return self._looked_up(statistics, patterns)

    @cached_property
    def _all_values(self) -> Array:
        return self._looked_up(slice(None), slice(None))

    def _looked_up(self, statistics: slice, patterns: slice) -> Array:
        values = self._of_one(statistics, patterns)
        values *= np.sqrt(self.responses.counts[patterns] * self.responses.total)
        return values

    def _of_one(self, statistics: slice, patterns: slice) -> Array:
        tables, ranks = self.tables[statistics], self._ranks[:, patterns]
        first, second = (side[statistics] for side in self.items)
        width, values = tables.shape[1], np.empty((len(tables), ranks.shape[1]))
        starts, rows = np.arange(len(tables))[:, None] * width**2, ranks * width
        for some in _runs(len(tables), max(_CACHED_VALUES // ranks.shape[1], 1)):
            cells = starts[some] + (rows[first[some]] + ranks[second[some]])
            tables.take(cells, out=values[some], mode="clip")  # the default would buffer `out`
        return values

    def _runs_of_people(self, statistics: int) -> Iterator[slice]:
        return _runs(len(self.responses.counts), max(_VALUES_AT_ONCE // (statistics or 1), 256))


def _runs(count: int, length: int) -> Iterator[slice]:
    return (slice(first, min(first + length, count)) for first in range(0, count, length))
