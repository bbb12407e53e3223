"""Find the normal density whose mean and variance at each site are those of its tilted one."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aqcfa.kernels.arrays import LaneArray, zeros
from aqcfa.kernels.compilation import allocator, inline, routine
from aqcfa.kernels.coupled.sites import (
    CENTRE,
    DEVIATION,
    LINEAR,
    MEAN,
    PRECISION,
    SPREAD,
    Rules,
    Sites,
    evaluate_site,
    tilt,
)
from aqcfa.kernels.lanes import Lanes, everywhere, log, maximum, sqrt, where
from aqcfa.kernels.layout import Layout
from aqcfa.kernels.mode import Terms

_MOST_SWEEPS = 200
_SETTLED = 1e-6  # a change in a site's mean or variance, relative to its spread
_ROUGHLY_SETTLED = 0.02
_WELL_PLACED = 0.15  # how far the nodes may lie from the tilted density, relative to their spread
# Nodes that are too far apart to resolve a density give it no variance at all.
_LEAST_VARIANCE = 0.12


class Normal(NamedTuple):
    """The prior times all the stand-ins."""

    mean: LaneArray  # [site]
    covariance: LaneArray  # [site, site], lower triangle
    mass: LaneArray  # it is exp(mass[0]) / sqrt(mass[1])
    column: LaneArray  # [site]: room to work in


@allocator
def new_normal(sites: int) -> Normal:
    return Normal(zeros((sites,)), zeros((sites, sites)), zeros((2,)), zeros((sites,)))


@routine
def _multiply(normal: Normal, s: int, linear: Lanes, precision: Lanes) -> None:
    """Multiply by exp(linear * x - precision * x^2 / 2), for the site's x."""
    mean, covariance, column = normal.mean, normal.covariance, normal.column
    here, variance = mean[s], covariance[s, s]
    shrinkage = 1.0 + precision * variance
    inverse = 1.0 / shrinkage
    normal.mass[0] += (
        linear * (0.5 * linear * variance + here) - 0.5 * precision * here * here
    ) * inverse
    normal.mass[1] *= shrinkage
    for t in range(len(mean)):
        column[t] = covariance[max(s, t), min(s, t)]
    step, loss = (linear - precision * here) * inverse, precision * inverse
    for t in range(len(mean)):
        mean[t] += step * column[t]
        row, factor = covariance[t], loss * column[t]
        for u in range(t + 1):
            row[u] -= factor * column[u]


@inline
def _update(rules: Rules, sites: Sites, normal: Normal, s: int) -> Lanes:
    """Match the normal density to one site's tilted one, and return how far apart they were."""
    state, mean, variance = sites.state[s], normal.mean[s], normal.covariance[s, s]
    _, _, offset, relative = tilt(rules, sites, s, mean, variance)
    # A density that lies beyond the nodes says nothing of its variance.
    relative = where(abs(offset) > 3.0, 1.0, maximum(relative, _LEAST_VARIANCE))
    state[MEAN], state[DEVIATION] = (
        state[CENTRE] + state[SPREAD] * offset,
        state[SPREAD] * sqrt(relative),
    )
    wanted, now = 1.0 / (state[DEVIATION] * state[DEVIATION]), 1.0 / variance
    # Every link is log-concave, so only poor nodes can ask for a stand-in that is not.
    precision = maximum(wanted - now, -state[PRECISION] - 1e-3 * now)
    linear = state[MEAN] * (now + precision) - mean * now
    state[LINEAR] += linear
    state[PRECISION] += precision
    _multiply(normal, s, linear, precision)
    return maximum(abs(state[MEAN] - mean) / state[SPREAD], abs(precision) * variance)


@inline
def _recentre(layout: Layout, rules: Rules, terms: Terms, sites: Sites, s: int) -> bool:
    state = sites.state[s]
    distance = maximum(abs(state[MEAN] - state[CENTRE]), abs(state[DEVIATION] - state[SPREAD]))
    moves = distance > _WELL_PLACED * state[SPREAD]
    if everywhere(where(moves, 1.0, 0.0) < 0.5):
        return False
    state[CENTRE], state[SPREAD] = state[MEAN], state[DEVIATION]
    evaluate_site(layout, rules, terms, sites, s)
    return True


@routine
def propagate(
    layout: Layout,
    rules: Rules,
    terms: Terms,
    prior: NDArray[np.float64],
    sites: Sites,
    normal: Normal,
    adapting: bool,
) -> Lanes:
    """Start from `normal.mean` as the prior's. Return the uncorrected log-likelihood, or NaN.

    The nodes follow the tilted densities only if `adapting`, so that otherwise the result is a
    smooth function of the values.
    """
    count = len(prior)
    normal.mass[0], normal.mass[1] = 0.0, 1.0
    for s in range(count):
        for t in range(s + 1):
            normal.covariance[s, t] = prior[s, t]
    for s in range(count):
        _multiply(normal, s, sites.state[s, LINEAR], sites.state[s, PRECISION])
    for s in range(count):
        if adapting:
            sites.state[s, CENTRE], sites.state[s, SPREAD] = (
                normal.mean[s],
                sqrt(normal.covariance[s, s]),
            )
        evaluate_site(layout, rules, terms, sites, s)
    zero = normal.mass[1] - normal.mass[1]
    for sweep in range(_MOST_SWEEPS):
        change, moved = zero, False
        for s in range(count):
            change += _update(rules, sites, normal, s)
            if adapting and _recentre(layout, rules, terms, sites, s):
                moved = True
        adapting = (
            adapting
            and (moved or not everywhere(change < _ROUGHLY_SETTLED))
            and sweep < _MOST_SWEEPS // 2
        )
        if not adapting and everywhere(where(change > _SETTLED * count, 1.0, 0.0) < 0.5):
            break
    loglik = normal.mass[0] - 0.5 * log(normal.mass[1])
    for s in range(count):
        exponent, scale, _, _ = tilt(rules, sites, s, normal.mean[s], normal.covariance[s, s])
        loglik += exponent + log(scale / sqrt(normal.covariance[s, s]))
    return where(change < 1e3 * _SETTLED * count, loglik, zero / zero)
