"""Make an approximate information good enough for standard errors, by differences of the gradient.

What it lacks lies mostly in a few directions. A random probe shows which standard errors are still
wrong, and Lanczos's method follows it to the directions at fault.
"""

from functools import cached_property
from typing import cast

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from aqcfa.estimation.quadrature.objective import Objective, Point
from aqcfa.estimation.quadrature.summed import Likelihood, parts_of
from aqcfa.model.blocks import Arrow
from aqcfa.model.standardizing import standardizer_of
from aqcfa.model.table import Array, Mask, Model

_SLIGHT = 0.004  # a relative error of a variance, and so twice that of its standard error
_QUIET = 3 * _SLIGHT  # of a probe, as the largest of many normal draws is some three deviations
_STEP, _LONGEST_STEP = 5e-5, 1e-3  # in one person's standard errors; relative to an estimate
FAR_OFF = 0.1  # an information whose standard errors change so much was no yardstick for the rest
# A group may be identified only together with others. This share of its diagonal stands for them.
_SUPPORT = 0.1


class Curvature:
    """One group's information at a point, in *whitened* coordinates that make it the identity."""

    def __init__(self, objective: Objective, point: Point, is_shared: Mask) -> None:
        self._objective, self._point, self._is_shared = objective, point, is_shared
        self._whiten_by(point.information)

    def _whiten_by(self, information: Array) -> None:
        self.information = information
        self.__dict__.pop("_reported", None)
        supported = information + np.diag(_SUPPORT * self._is_shared * information.diagonal())
        self._root, failed = dpotrf(supported, lower=1)
        if failed:
            values, vectors = np.linalg.eigh(supported)
            sizes = np.maximum(np.abs(values), 1e-10 * np.abs(values).max())
            self._root = np.linalg.cholesky((vectors * sizes) @ vectors.T)
        # A group can have no free parameters, and LAPACK prints an error for a 0 by 0 matrix.
        self._whiten = dtrtri(self._root, lower=1)[0] if information.size else self._root

    @cached_property
    def _reported(self) -> Array:
        """Return a unit row for each estimate, and for each standardized value that varies."""
        rates = standardizer_of(self._objective.model).jacobian(self._point.estimates)
        rows = np.vstack([self._whiten.T, rates @ self._whiten.T])
        lengths = np.linalg.norm(rows, axis=1, keepdims=True)
        varies = lengths[:, 0] > 1e-9
        return np.asarray(rows[varies] / lengths[varies])

    def difference_of_errors(self, other: Array) -> float:
        """Return the most that another information changes a standard error, or a small bound."""
        whitened = self._whiten @ (other - self.information) @ self._whiten.T
        if (bound := np.linalg.norm(whitened)) < _SLIGHT:
            return float(bound / 2)
        return float(np.abs(((self._reported @ whitened) * self._reported).sum(axis=1)).max() / 2)

    def polish(self, people: float) -> float:
        """Add what the information lacks, and return how much that changes a standard error."""
        before, probed = self.information, self._probed(people)
        if probed is not None and self.difference_of_errors(probed) > FAR_OFF:
            self._whiten_by(probed)
            probed = self._probed(people)
        if probed is None:
            return np.inf
        self.information = probed
        return self.difference_of_errors(before)

    def _probed(self, people: float) -> Array | None:
        size, chance = len(self.information), np.random.default_rng(0)
        basis, images = np.zeros((2, size, size))
        ahead, is_probe, is_quiet, found = chance.normal(size=size), True, False, 0
        while found < size:
            ahead = ahead - basis[:found] @ ahead @ basis[:found]
            direction = basis[found] = ahead / (reach := np.linalg.norm(ahead))
            if (image := self._lacking(direction, people)) is None:
                return None
            new = image - basis[:found] @ image @ basis[:found]  # the rest is accounted for
            images[found], found, ahead = image, found + 1, new - (new @ direction) * direction
            is_spent = not is_probe and float(new @ new) < _SLIGHT**2
            if is_probe:
                is_quiet = self._moves_no_error(reach * new)
            elif is_quiet := is_quiet and is_spent:
                break  # a probe found nothing, and nor did the step that followed it up
            if is_probe := is_spent or float(ahead @ ahead) < 1e-20:
                ahead = chance.normal(size=size)
        basis, images = basis[:found], images[:found]
        images -= 0.5 * images @ basis.T @ basis
        half = (self._root @ basis.T) @ (images @ self._root.T)
        return np.asarray(self.information + half + half.T)

    def _moves_no_error(self, image: Array) -> bool:
        return bool(image @ image < _QUIET**2 or np.abs(self._reported @ image).max() < _QUIET)

    def _lacking(self, direction: Array, people: float) -> Array | None:
        """Return the curvature that is missing along a direction, or None beside an edge."""
        point, step = self._point, direction @ self._whiten
        step_sizes = np.abs(step) / (_LONGEST_STEP * (1 + np.abs(point.estimates)))
        length = 1 / max(np.abs(direction).max() / (_STEP * people**0.5), step_sizes.max())
        if (there := self._objective.evaluate(point.estimates + length * step)) is None:
            return None
        lacking = (point.gradient - there.gradient) / length - self.information @ step
        return np.asarray(self._whiten @ lacking)


def curvatures_of(likelihood: Likelihood, point: Point) -> list[Curvature]:
    indices = [indices for _, indices in likelihood.model.by_group]
    is_shared = np.bincount(np.concatenate(indices)) > 1
    groups = zip(parts_of(likelihood, point), indices, strict=True)
    return [Curvature(group, part, is_shared[k]) for (group, part), k in groups]


def joined(model: Model, curvatures: list[Curvature]) -> Array:
    blocks = [curvature.information for curvature in curvatures]
    return cast(Array, Arrow([k for _, k in model.by_group], blocks)) if model.groups else blocks[0]
