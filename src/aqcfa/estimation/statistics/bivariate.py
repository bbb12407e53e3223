"""The polychoric correlations of many two-way tables at once, given the items' thresholds.

Arrays run over [first item's answer or threshold, second item's, table], since numpy is quick along
a long last axis. An item with fewer categories than the widest is padded with empty ones, beyond
thresholds at `BEYOND`.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy.special import ndtr

from aqcfa.model.table import Array

BEYOND = 12.0
LARGEST = 0.999  # in size, of a correlation
# A cell's probability is floored as in lavaan, which also bounds the effect of a wild answer.
_LEAST_PROBABILITY = np.finfo(float).eps ** (2 / 3)
_SMALLEST_STEP = 1e-6  # Newton's method squares it
_NO_GAIN = 1e-11  # in a log-likelihood that flattens out towards a perfect correlation
_MOST_STEPS = 100
# Each rule is good to 1e-12 up to that size of correlation.
_RULES = {size: np.array(leggauss(n))[..., None] for size, n in {0.7: 10, 0.9: 16, 1: 36}.items()}


class Cuts(NamedTuple):
    first: Array  # [threshold, table]
    second: Array


def normal_density(z: Array) -> Array:
    return np.asarray(np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))


def _between(below: Array) -> Array:
    """Turn the probabilities below each threshold into each category's, along the first axis."""
    result = np.ones((len(below) + 1, *below.shape[1:]))
    result[:-1] = below
    result[1:] -= below
    return result


def _by_table(first: Array, second: Array) -> Array:
    return np.asarray(np.einsum("abt,abt->t", first, second))


def cell_probabilities(cuts: Cuts, correlations: Array) -> tuple[Array, Array, Array]:
    """Return the cells' probabilities, and their first two derivatives by the correlation."""
    h, k, rho = cuts.first[:, None], cuts.second, correlations
    squares, product, rest = (h**2 + k**2) / 2, h * k, 1 - rho**2
    # The three at the tables' corners, less their values at independence. On the edges that is 0.
    by_corner = np.zeros((3, len(h) + 2, len(k) + 2, len(rho)))
    excess, density, curvature = by_corner[:, 1:-1, 1:-1]
    density[:] = np.exp((rho * product - squares) / rest) / (2 * np.pi * np.sqrt(rest))
    curvature[:] = density * (rho + (product * (1 + rho**2) - 2 * rho * squares) / rest) / rest

    # The excess is the density's integral over the correlation, cos(angle). In log(angle) the
    # integrand stays smooth near a perfect one.
    largest = np.abs(rho).max()
    nodes, weights = next(rule for size, rule in _RULES.items() if largest <= size)
    length, sign = np.log(np.arccos(np.abs(rho)) / (np.pi / 2)), np.sign(rho)
    angles = np.pi / 2 * np.exp(length * ((nodes + 1) / 2))
    cosines = np.cos(angles)
    terms = product[:, :, None] * (sign * cosines)  # the third axis is the nodes'
    terms -= squares[:, :, None]
    terms *= 1 / (1 - cosines**2)
    np.exp(np.maximum(terms, -700, out=terms), out=terms)
    excess[:] = np.einsum("abnt,nt->abt", terms, angles * weights * (sign * length / -(4 * np.pi)))

    by_row = by_corner[:, 1:] - by_corner[:, :-1]
    excess, slope, curvature = by_row[:, :, 1:] - by_row[:, :, :-1]
    independent = _between(ndtr(cuts.first))[:, None] * _between(ndtr(cuts.second))
    return np.maximum(independent + excess, _LEAST_PROBABILITY), slope, curvature


def fit_correlations(counts: Array, cuts: Cuts, start: Array) -> Array:
    """Maximise each table's likelihood by Newton steps, within a bracket that narrows."""
    correlations, active = start.copy(), np.arange(len(start))
    low, high = np.full_like(start, -LARGEST), np.full_like(start, LARGEST)
    for _ in range(_MOST_STEPS):
        rho, observed = correlations[active], counts.take(active, axis=2)
        of_active = Cuts(*(side.take(active, axis=1) for side in cuts))
        chance, slope, curvature = cell_probabilities(of_active, rho)
        observed = observed * (chance > _LEAST_PROBABILITY)  # on the floor, the likelihood is flat
        score = slope / chance
        gradient = _by_table(observed, score)
        information = _by_table(observed, score**2 - curvature / chance)
        rising = gradient > 0
        low, high = np.where(rising, rho, low), np.where(rising, high, rho)
        # Half way to a perfect correlation is far enough: beyond, probabilities may vanish.
        newton = np.clip(
            rho + gradient / np.maximum(information, 1e-300), (rho - 1) / 2, (rho + 1) / 2
        )
        correlations[active] = np.where(
            (low <= newton) & (newton <= high), newton, (low + high) / 2
        )
        step = np.abs(correlations[active] - rho)
        going = (step > _SMALLEST_STEP) & (step * np.abs(gradient) > _NO_GAIN)
        active, low, high = active[going], low[going], high[going]
        if not len(active):
            break
    return correlations


def score_terms(counts: Array, cuts: Cuts, correlations: Array) -> tuple[Array, Array, Array]:
    """Return each cell's influence on the correlation, were the thresholds known; and the rates
    at which the correlation falls as the first item's thresholds rise, and the second's.

    As in Muthén (1984), sums of products of scores stand in for second derivatives.
    """
    chance, slope, _ = cell_probabilities(cuts, correlations)
    score = slope / chance
    influence, rho = score / np.maximum(_by_table(counts, score**2), 1e-100), correlations

    def by_thresholds(moved: Array, other: Array, weights: Array) -> Array:
        below = ndtr((other[:, None] - rho * moved) / np.sqrt(1 - rho**2))
        along_cut = np.einsum("bct,cbt->ct", _between(below), weights[:-1] - weights[1:])
        return np.asarray(normal_density(moved) * along_cut)

    weights = counts * influence / chance
    return (
        influence,
        by_thresholds(cuts.first, cuts.second, weights),
        by_thresholds(cuts.second, cuts.first, weights.swapaxes(0, 1)),
    )
