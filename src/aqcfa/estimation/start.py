"""Start values, from a linear factor analysis of approximate polychoric correlations."""

from math import copysign

import numpy as np
from scipy.linalg.lapack import dgesv, dpotrf, dsyevd

from aqcfa.data.responses import Responses
from aqcfa.model.identification import shrink_to_valid
from aqcfa.model.links import normal_quantile
from aqcfa.model.scaling import scales_of
from aqcfa.model.table import Array, Mask, Model

_EM_STEPS = 5
MOST_START_COMMUNALITY = 0.85


def cumulative_shares(responses: Responses) -> tuple[Array, Mask]:
    """Return P(answer <= c) by item and c, padded with one half, and where it is no padding."""
    sizes = np.array([len(answers) for answers in responses.categories])
    counts = responses.frequencies()
    # A group can have thresholds around an answer that it never gave.
    above = sizes[:, None] - np.arange(1, counts.shape[1] + 1)  # how many categories
    counts[(counts == 0) & (above >= 0)] = 0.5
    running, is_threshold = counts.cumsum(axis=1), above > 0
    return np.where(is_threshold, running / running[:, -1:], 0.5), is_threshold


def _steps(rows: Array) -> Array:
    """Return the differences along each row, from a 0 before it."""
    steps = rows.copy()
    steps[:, 1:] -= rows[:, :-1]
    return steps


def approximate_polychorics(responses: Responses, cumulative: Array, is_threshold: Mask) -> Array:
    """Invert the first two terms of the Hermite series for the covariance of normal scores."""
    cuts = normal_quantile(cumulative)
    density = np.where(is_threshold, np.exp(-(cuts**2) / 2) / np.sqrt(2 * np.pi), 0.0)
    shares = _steps(np.where(is_threshold, cumulative, 1.0))
    scores = -_steps(density) / np.where(shares > 0, shares, 1.0)
    jumps = _steps(scores)[:, 1:] * density[:, :-1]
    linear, quadratic = jumps.sum(axis=1), (jumps * cuts[:, :-1]).sum(axis=1)

    values = np.concatenate([np.zeros((len(scores), 1)), scores], axis=1).take(responses.cells())
    covariances = (values.T * responses.counts) @ values / np.maximum(responses.pair_counts, 1e-9)
    first, second = linear[:, None] * linear, quadratic[:, None] * quadratic / 2
    root = np.sqrt(np.maximum(first**2 + 4 * second * covariances, 0))
    correlations = np.minimum(np.maximum(2 * covariances / (first + root), -0.95), 0.95)
    correlations.flat[:: len(correlations) + 1] = 1.0
    return np.asarray(correlations)


def linear_factors(present: Mask, correlated: Mask, correlations: Array) -> tuple[Array, Array]:
    """Take a few EM steps from each factor's principal component, heeding only the zeros."""
    identity = np.eye(len(correlated))
    loadings = np.zeros(present.shape)
    for factor, column in enumerate(present.T):
        if len(items := column.nonzero()[0]):
            values, vectors, _ = dsyevd(correlations.take(items, 0).take(items, 1), lower=1)
            size = copysign(0.9 * values[-1] ** 0.5, sum(vectors[:, -1].tolist()))
            loadings[items, factor] = size * vectors[:, -1]
    loadings /= np.sqrt(np.maximum(counts := present.sum(axis=1), 1))[:, None]
    uniqueness, factors, least = 1 - np.vecdot(loadings, loadings), identity, 0.01 * identity
    kept = 0.98 * correlated * (1 - identity)  # of each correlation
    (crossed,) = (counts > 1).nonzero()  # the other items' regressions are mere divisions
    for _ in range(_EM_STEPS):
        weighted = loadings / np.maximum(uniqueness, 1 - MOST_START_COMMUNALITY)[:, None]
        posterior = dgesv(identity + factors @ (loadings.T @ weighted), factors)[2]
        regression = weighted @ posterior
        cross = correlations @ regression
        products = regression.T @ cross + posterior
        # Pairwise correlations need not be positive definite, and then nor need this be.
        if dpotrf(products - least)[1]:
            break
        cross *= present
        solved, spread = cross / products.diagonal(), np.sqrt(products.diagonal())
        if len(crossed):
            systems = np.where(
                present[crossed, :, None] & present[crossed, None], products, identity
            )
            solved[crossed] = np.linalg.solve(systems, cross[crossed, :, None])[..., 0]
        uniqueness, loadings = 1 - np.vecdot(solved, cross), solved * spread
        factors = kept * products / (spread[:, None] * spread) + identity
    # A marker's loading must not be 0.
    return np.where(present & (np.abs(loadings) < 1e-4), 1e-4, loadings), factors


def start_rows(
    model: Model, loadings: Array, correlations: Array, errors: Array | None = None
) -> Array:
    """Lay one group's matrices out by row, heeding no constraint."""
    values = np.zeros(len(model.parameters))
    model.loadings.store(loadings, values)
    if model.is_higher_order:
        higher, correlations = _higher_factors(model, correlations)
        model.higher_loadings.store(higher, values)
    model.disturbances.store(correlations, values)
    if errors is not None:
        model.errors.store(errors, values)
        values[model.scalings.rows] = 1.0
    return values


def nearest_valid(model: Model, values: Array) -> Array:
    """Return the estimates nearest to these rows' values, on any scale of the factors."""
    values = scales_of(model).rescale(values)
    for row, start in model.starts.items():
        values[row] = start
    return shrink_to_valid(model, model.nearest_estimates(values))


def _higher_factors(model: Model, correlations: Array) -> tuple[Array, Array]:
    """Factor the factors, one order at a time. Return their loadings and disturbances."""
    present = model.higher_loadings.present
    known, loadings = np.asarray(model.loadings.present.any(axis=0)), np.zeros(present.shape)
    waiting, correlations = present.any(axis=0), correlations.copy()
    while (ready := waiting & ~(present & ~known[:, None]).any(axis=0)).any():
        found, among = linear_factors(present & ready, model.correlated, correlations)
        loadings += found
        correlations[np.ix_(ready, ready)] = among[np.ix_(ready, ready)]
        known, waiting = known | ready, waiting & ~ready
    explained = model.explained
    disturbances = correlations * ~(explained | explained[:, None])
    shares = np.maximum(1 - (loadings**2).sum(axis=1), 1 - MOST_START_COMMUNALITY)
    np.fill_diagonal(disturbances, shares)
    return loadings, disturbances
