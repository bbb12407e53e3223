"""The variances and covariances of the answers' scores: those observed, and those a fit implies.

An item's expected score is a function of one standard normal *driver*. Expanded in normalised
Hermite polynomials, two such functions have the covariance sum_k a_k b_k r^k, where r is the
drivers' correlation (Mehler). That serves every link, and any number of factors.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from aqcfa.data.continuous import ContinuousSample, pattern_scores, scale_scores
from aqcfa.data.responses import Responses
from aqcfa.errors import ModelError
from aqcfa.estimation.statistics.bivariate import normal_density
from aqcfa.inference.group_views import View
from aqcfa.model.links import LINKS
from aqcfa.model.structure import structure_of
from aqcfa.model.table import Array

# Ample for a communality of .99, past which a fit is improper.
_TERMS, GRID = 500, np.linspace(-10, 10, 801)


class Expansion(NamedTuple):
    coefficients: Array  # [item, degree - 1]
    variances: Array  # by item, of its score
    between_items: Array  # the drivers' correlations
    common: Array  # the part of those that the factors explain
    with_disturbances: Array  # [item, factor]

    def series(self, correlations: Array) -> Array:
        total: Array = np.zeros_like(correlations)
        for by_item in self.coefficients.T[::-1]:
            total = (total + by_item[:, None] * by_item) * correlations
        return total

    def covariances(self) -> Array:
        total = self.series(self.between_items)
        np.fill_diagonal(total, self.variances)
        return total

    def explained(self, weights: Array, correlations: Array) -> float:
        """Return the variance of a weighted sum's expectation, given one normal variable."""
        powers = correlations[:, None] ** np.arange(1, self.coefficients.shape[1] + 1)
        return float(((weights @ (self.coefficients * powers)) ** 2).sum())


@np.errstate(invalid="ignore", divide="ignore")  # an improper fit may leave NaN
def expand(view: View, latent: bool = False) -> Expansion:
    """Expand the items' scores, or with `latent` their standardized latent responses."""
    model, link, size = view.model, view.model.link, len(view.model.items)
    if model.covariates:
        raise ModelError("Residuals and reliability are for a model without covariates.")
    effects, joint, _, cuts, scales, _ = structure_of(model).at(view.estimates)
    implied = joint[:size, :size]
    if model.metric == "correlations":
        np.fill_diagonal(implied, 1.0 if scales is None else scales**-2)
    elif link and latent:
        implied += link.variance * np.eye(size)
    spread = np.sqrt(implied.diagonal())
    inverse = np.where(spread > 0, 1 / spread, 0.0)
    disturbances, scaled = model.disturbances.at(view.estimates), inverse[:, None] * effects[:size]
    alone = np.nan_to_num(scaled @ disturbances / np.sqrt(disturbances.diagonal()))
    among = implied * np.outer(inverse, inverse), scaled @ disturbances @ scaled.T
    drivers = (np.clip(r, -1, 1) for r in (*among, alone))
    if latent or model.metric == "covariances":
        spread = np.ones_like(spread) if latent else spread
        return Expansion(spread[:, None], spread**2, *drivers)

    items = model.threshold_items
    if link:  # the driver is the common part, and a score's steps are smoothed by the error
        cuts = cuts / np.asarray(scales)[items]
        above = 1 - link.cdf(cuts[:, None] - spread[items, None] * GRID)
        by_cut = above @ weighted_polynomials().T
        shares, by_cut = by_cut[:, 0], by_cut[:, 1:]
    else:  # the driver is the latent response itself
        shares = LINKS["probit"].cdf(-cuts)
        by_cut = np.array(list(_hermite_densities(cuts, _TERMS))).T / np.sqrt(range(1, _TERMS + 1))
    jumps = np.concatenate([np.diff(scale_scores(scale)) for scale in view.answers.categories])
    steps = jumps * (items == np.arange(len(spread))[:, None])
    indicators = np.minimum.outer(shares, shares) - np.outer(shares, shares)
    return Expansion(steps @ by_cut, ((steps @ indicators) * steps).sum(axis=1), *drivers)


def _hermite_densities(z: Array, count: int) -> Iterator[Array]:
    """Yield the normalised Hermite polynomials from degree 0, times the normal density."""
    earlier, current = np.zeros_like(z), normal_density(z)
    for degree in range(count):
        yield current
        earlier, current = current, (z * current - degree**0.5 * earlier) / (degree + 1) ** 0.5


@cache
def weighted_polynomials() -> Array:
    step: float = GRID[1] - GRID[0]
    return np.array([step * values for values in _hermite_densities(GRID, _TERMS + 1)])


@np.errstate(invalid="ignore", divide="ignore")
def observed_covariances(data: Responses | ContinuousSample) -> tuple[Array, Array]:
    """Return the scores' covariances and correlations, each among those who answered both items.

    They are NaN for a pair that too few answered.
    """
    if isinstance(data, ContinuousSample):
        return data.unbiased, as_correlations(data.unbiased)
    scores = pattern_scores(data)
    answered, centred = ~np.isnan(scores), np.nan_to_num(scores - np.nanmean(scores, axis=0))
    weighted, people = centred.T * data.counts, data.pair_counts
    sums = weighted @ answered
    products = weighted @ centred - sums * sums.T / people
    raw_squares = (weighted * centred.T) @ answered
    squares = raw_squares - sums**2 / people
    squares[squares <= 1e-10 * raw_squares] = np.nan  # constant, but for rounding
    one = data.total / data.n  # person's weight
    covariances = np.where(people > one, products / (people - one), np.nan)
    return covariances, products / np.sqrt(squares * squares.T)


@np.errstate(invalid="ignore", divide="ignore")
def as_correlations(covariances: Array) -> Array:
    spread = np.sqrt(covariances.diagonal())
    return np.asarray(covariances / np.outer(spread, spread))
