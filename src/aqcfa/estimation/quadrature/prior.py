"""The factors' normal prior, as the kernels take it.

With R the inverse of the lower Cholesky factor of the covariances, the log prior is
log det R - |R factors|^2 / 2 and a constant. Row k of R holds the slopes of one term of level k.
"""

from functools import cache, cached_property, lru_cache

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from aqcfa.model.structure import structure_of
from aqcfa.model.table import Array, Indices, Model


@cache
def _lower_half(size: int) -> Array:
    """Return the weights that take a symmetric X to the lower triangular B with B + B' = X."""
    return np.tri(size) - 0.5 * np.eye(size)


@cache
def _among(axes: tuple[int, ...]) -> tuple[Indices, ...]:
    return np.ix_(axes, axes)


def _covariance_rates(latent: Model, axes: tuple[int, ...], estimates: Array) -> Array:
    structure = structure_of(latent)
    left, right = (side[list(axes)] for side in structure.joint_directions(structure.at(estimates)))
    half = structure.tie(left[:, None] * right).transpose(2, 0, 1)
    return np.asarray(half + half.swapaxes(1, 2))


@lru_cache(maxsize=64)
def _constant_rates(latent: Model, axes: tuple[int, ...]) -> Array:
    matrix = latent.disturbances
    rates = np.zeros((latent.free_count, matrix.free.size))
    rates[matrix.indices, matrix.free_cells] = 1.0
    return rates.reshape(len(rates), *matrix.free.shape).take(axes, 1).take(axes, 2)


class Prior:
    """R for the factors `axes`, with its derivatives by the estimates of the latent model."""

    def __init__(self, latent: Model, axes: tuple[int, ...], estimates: Array) -> None:
        self._latent, self._among, self._estimates = latent, _among(axes), estimates
        self._half = _lower_half(len(axes))
        lower, failed = dpotrf(latent.factor_covariances(estimates)[self._among], lower=1)
        if failed:
            raise np.linalg.LinAlgError("The factors' covariances are not positive definite.")
        self.root: Array = dtrtri(lower, lower=1)[0]
        if latent.is_higher_order:
            rates = _covariance_rates(latent, axes, estimates)
        else:
            rates = _constant_rates(latent, axes)
        self._whitened = self.root @ rates @ self.root.T
        self._lower = self._half * self._whitened
        self.root_derivatives = -self._lower @ self.root

    @cached_property
    def relative_metric(self) -> Array:
        """Return the squared length of a change, in units of the distance to singularity."""
        return _inner_products(self._whitened, self._whitened)

    def second_order(self, by_root: Array) -> Array:
        """Contract R's second derivatives with a function's gradient by R."""
        lower, weights = self._lower, by_root @ self.root.T
        symmetric = self._half * weights + (self._half * weights).T
        result = _inner_products(lower.swapaxes(1, 2) @ symmetric, self._whitened)
        result += _inner_products(weights @ lower.swapaxes(1, 2), lower)
        if self._latent.is_higher_order:
            structure, size = structure_of(self._latent), len(self._latent.factors)
            by_entry = np.zeros((size, size))
            by_entry[self._among] = -self.root.T @ symmetric @ self.root
            implied = structure.at(self._estimates)
            result += structure.tie_both(structure.second_order(implied, by_entry))
        return result


@lru_cache(maxsize=4)
def prior_at(latent: Model, axes: tuple[int, ...], estimates: bytes) -> Prior:
    """The value and the metric at a point share one prior."""
    return Prior(latent, axes, np.frombuffer(estimates))


def _inner_products(first: Array, second: Array) -> Array:
    size = first.shape[1] * first.shape[2]
    return first.reshape(-1, size) @ second.reshape(-1, size).T
