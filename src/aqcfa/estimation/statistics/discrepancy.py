"""How far implied statistics lie from observed ones. The estimators differ only in this.

The *statistics* are the locations that the model constrains, and then the distinct entries of the
matrix. With F the discrepancy and W its weight matrix over them, every derivative here is of F / 2,
so that the information is that of one person.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from aqcfa.data.continuous import ContinuousSample
from aqcfa.estimation.statistics.polychorics import Polychorics
from aqcfa.model.blocks import invert
from aqcfa.model.structure import Cells, Directions, Implied, lower_cells, structure_of
from aqcfa.model.table import Array, Model


class Misfit(NamedTuple):
    value: float  # F
    # W times the residuals, as a symmetric matrix and for the locations.
    by_entry: Array
    by_location: Array
    inverse: Array  # of the implied matrix, if the weight depends on it, and otherwise empty

    def descent(self, directions: Directions) -> Array:
        """Return the gradient, negated."""
        return directions.slopes(self.by_entry) + self.by_location @ directions.locations


@dataclass(frozen=True, eq=False)
class Discrepancy(ABC):
    observed: Array
    multiplier: float  # N or N - 1: the test statistic over the discrepancy
    locations: Array

    @property
    @abstractmethod
    def cells(self) -> Cells:
        """Return the distinct entries that are fitted."""

    @abstractmethod
    def at(self, implied: Implied) -> Misfit | None:
        """Return the discrepancy from these statistics, or None where it has none."""

    @abstractmethod
    def weigh(self, misfit: Misfit, directions: Directions) -> Array:
        """Return W times the directions' Jacobian."""

    @abstractmethod
    def cell_weights(self, misfit: Misfit) -> Array:
        """Return the diagonal of W, for the entries of the matrix."""

    @abstractmethod
    def information(self, misfit: Misfit, directions: Directions) -> Array:
        """Return J' W J, for the directions' Jacobian J."""

    def jacobian(self, directions: Directions) -> Array:
        by_cell = directions.jacobian(self.cells)
        return np.vstack([directions.locations, by_cell]) if len(directions.locations) else by_cell

    def curvature(self, misfit: Misfit, directions: Directions, information: Array) -> Array:
        """Return the second derivatives along straight directions."""
        return information

    def weighted_squares(self, misfit: Misfit, implied: Implied) -> float:
        """Return r' W r, for the residuals r."""
        return misfit.value


@dataclass(frozen=True, eq=False)
class LeastSquares(Discrepancy):
    """r' W r."""

    weight: Array  # W, or its diagonal
    with_variances: bool = False

    @property
    def cells(self) -> Cells:
        return lower_cells(len(self.observed), self.with_variances)

    def at(self, implied: Implied) -> Misfit:
        cuts, by_cell = len(self.locations), (self.observed - implied.matrix)[self.cells]
        residuals = np.concatenate([self.locations - implied.locations, by_cell])
        weighted = self._times(residuals[:, None])[:, 0]
        half = np.zeros_like(self.observed)
        half[self.cells] = weighted[cuts:]
        return Misfit(float(residuals @ weighted), half + half.T, weighted[:cuts], np.empty(0))

    def weigh(self, misfit: Misfit, directions: Directions) -> Array:
        return self._times(self.jacobian(directions))

    def cell_weights(self, misfit: Misfit) -> Array:
        diagonal = self.weight if self.weight.ndim == 1 else self.weight.diagonal()
        return diagonal[len(self.locations) :]

    def information(self, misfit: Misfit, directions: Directions) -> Array:
        if self.weight.ndim > 1:
            jacobian = self.jacobian(directions)
            return jacobian.T @ self.weight @ jacobian
        roots, cuts = np.sqrt(self.weight)[:, None], len(self.locations)
        if not cuts:
            return _squared(roots, directions.jacobian(self.cells))
        # Thresholds and means, which are most of the rows, move no cell.
        moving, information = directions.moving(), _squared(roots[:cuts], directions.locations)
        by_cell = directions.of_rows(moving).jacobian(self.cells)
        information[moving[:, None], moving] += _squared(roots[cuts:], by_cell)
        return information

    def _times(self, columns: Array) -> Array:
        return self.weight[:, None] * columns if self.weight.ndim == 1 else self.weight @ columns


@dataclass(frozen=True, eq=False)
class NormalTheory(Discrepancy):
    """log det(implied) + tr(observed / implied), less its value at a perfect fit.

    With means, the observed matrix is taken about the implied ones.
    """

    @property
    def cells(self) -> Cells:
        return lower_cells(len(self.observed), diagonal=True)

    @cached_property
    def inverted(self) -> tuple[Array, float] | None:
        """Return the inverse of the observed matrix, and its log determinant."""
        return invert(self.observed)

    @property
    def floor(self) -> float:
        return self.inverted[1] + len(self.observed) if self.inverted else -np.inf

    def at(self, implied: Implied) -> Misfit | None:
        if (inverted := invert(implied.matrix)) is None:
            return None
        inverse, log_determinant = inverted
        observed, by_mean = self.observed, self.locations
        if len(by_mean):
            residuals = self.locations - implied.locations
            observed, by_mean = observed + residuals[:, None] * residuals, inverse @ residuals
        value = log_determinant + np.vdot(inverse, observed) - self.floor
        by_entry = inverse @ (observed - implied.matrix) @ inverse
        return Misfit(float(value), by_entry, by_mean, inverse)

    def weigh(self, misfit: Misfit, directions: Directions) -> Array:
        rows, columns = self.cells
        left, right = misfit.inverse @ directions.left, misfit.inverse @ directions.right
        weighted = directions._replace(left=left, right=right).jacobian(self.cells)
        weighted *= np.where(rows == columns, 0.5, 1.0)[:, None]
        if len(self.locations):
            weighted = np.vstack([misfit.inverse @ directions.locations, weighted])
        return weighted

    def cell_weights(self, misfit: Misfit) -> Array:
        (rows, columns), diagonal = self.cells, misfit.inverse.diagonal()
        both = diagonal[rows] * diagonal[columns] + misfit.inverse[rows, columns] ** 2
        return np.asarray(both * np.where(rows == columns, 0.25, 1.0))

    def information(self, misfit: Misfit, directions: Directions) -> Array:
        lefts, mixed, rights = _inner_products(directions, misfit.inverse)
        information = lefts * rights + mixed * mixed.T
        if len(self.locations):
            information += directions.locations.T @ misfit.inverse @ directions.locations
        return information

    def curvature(self, misfit: Misfit, directions: Directions, information: Array) -> Array:
        lefts, mixed, rights = _inner_products(directions, misfit.inverse)
        by_left, by_both, by_right = _inner_products(directions, misfit.by_entry)
        cross = mixed * by_both.T
        return information + lefts * by_right + rights * by_left + cross + cross.T

    def weighted_squares(self, misfit: Misfit, implied: Implied) -> float:
        relative = misfit.inverse @ (self.observed - implied.matrix)
        of_means = misfit.by_location @ (self.locations - implied.locations)
        return float(np.vdot(relative, relative.T) / 2 + of_means)


def _squared(roots: Array, rates: Array) -> Array:
    weighted = roots * rates
    return np.asarray(weighted.T @ weighted)


def _inner_products(directions: Directions, matrix: Array) -> tuple[Array, Array, Array]:
    left, right = directions.left, directions.right
    by_right = matrix @ right
    return left.T @ matrix @ left, left.T @ by_right, right.T @ by_right


@dataclass(frozen=True, eq=False)
class Minimum:
    """A group's discrepancy where the minimiser ended.

    Gamma is N times the statistics' covariance.
    """

    model: Model  # without the thresholds that any data fit
    discrepancy: Discrepancy
    estimates: Array
    implied: Implied
    misfit: Misfit
    bread: Array  # (J' W J)^-1, or NaN; of several groups, this one's block of the whole's
    meat: Array | None = None  # J' W Gamma W J, for robust errors without a design
    scores: ContinuousSample | None = None  # under ml
    # Under least squares:
    spread: Array | None = None  # Gamma W J
    polychorics: Polychorics | None = None

    @cached_property
    def directions(self) -> Directions:
        return structure_of(self.model).directions(self.implied)

    @property
    def weighted_jacobian(self) -> Array:
        return structure_of(self.model).tie(self.discrepancy.weigh(self.misfit, self.directions))

    @property
    def information(self) -> Array:
        """Return that of the whole group."""
        by_rows = self.discrepancy.information(self.misfit, self.directions)
        return self.discrepancy.multiplier * structure_of(self.model).tie_both(by_rows)

    def gradients(self, directions: Directions | None = None) -> Array:
        """Return a person's part in the error of the group's gradient, by pattern or by row.

        The columns are the estimates, or else these directions.
        """
        if directions is None:
            return structure_of(self.model).tie(self.gradients(self.directions))
        discrepancy = self.discrepancy
        if sample := self.polychorics:
            fitted = slice(len(sample.thresholds) - len(discrepancy.locations), None)
            weighted = discrepancy.weigh(self.misfit, directions)
            lines = sample.influence.by_pattern(fitted, weighted)
            return np.asarray(lines * np.sqrt(discrepancy.multiplier))
        assert self.scores
        centred = self.scores.centred("Robust standard errors and tests")
        inverse, scale = self.misfit.inverse, np.sqrt(discrepancy.multiplier / self.scores.total)
        lines = centred @ (inverse @ directions.left * scale)
        lines *= centred @ (inverse @ directions.right)
        lines -= self.scores.average(lines)
        if len(discrepancy.locations):
            lines += centred @ (inverse @ directions.locations * scale)
        return np.asarray(lines)

    @property
    def chisq(self) -> float:
        """Return the test statistic, uncorrected."""
        return self.discrepancy.multiplier * max(self.misfit.value, 0.0)

    @property
    def statistics(self) -> int:
        return len(self.discrepancy.locations) + len(self.discrepancy.cells[0])
