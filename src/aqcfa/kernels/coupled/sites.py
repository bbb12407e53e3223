"""A site's likelihood at its nodes, and the *tilted* density that it makes of a normal one."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aqcfa.kernels.arrays import LaneArray, zeros
from aqcfa.kernels.compilation import allocator, inline, routine
from aqcfa.kernels.lanes import Lanes, everywhere, log, maximum
from aqcfa.kernels.layout import LOGIT, LOGLOG, LOWER, PROBIT, UPPER, Layout
from aqcfa.kernels.links import evaluate_term
from aqcfa.kernels.mode import Terms
from aqcfa.kernels.special import exp

# What is kept of a site from one pass to the next. Its nodes are centre + spread * z, and
# exp(linear * x - precision * x^2 / 2) stands in for its likelihood. The tilted density's mean and
# standard deviation say where the nodes would best be.
CENTRE, SPREAD, LINEAR, PRECISION, MEAN, DEVIATION = range(6)
STATE_SIZE = 6


class Rules(NamedTuple):
    """A rule for each site, with the normal kernel divided out of its weights."""

    points: NDArray[np.intp]  # [site]
    nodes: NDArray[np.float64]  # [site, node]
    log_weights: NDArray[np.float64]


class Sites(NamedTuple):
    state: LaneArray  # [site, STATE_SIZE]
    # The weight times the likelihood at a node is scale * exp(exponent).
    exponent: LaneArray  # [site, node]
    scale: LaneArray
    tilted: LaneArray  # [site, node]: probabilities
    score: LaneArray  # [term, side, node]
    concavity: LaneArray


@allocator
def new_sites(terms: int, sites: int, points: int) -> Sites:
    return Sites(
        zeros((sites, STATE_SIZE)),
        zeros((sites, points)),
        zeros((sites, points)),
        zeros((sites, points)),
        zeros((terms, 2, points)),
        zeros((terms, 2, points)),
    )


@inline
def _add_term(
    link: int, j: int, nodes: NDArray[np.float64], terms: Terms, sites: Sites, s: int
) -> None:
    lower, upper = terms.cuts[j, LOWER], terms.cuts[j, UPPER]
    shared, slope = (
        terms.slopes[j, 0] * sites.state[s, CENTRE],
        terms.slopes[j, 0] * sites.state[s, SPREAD],
    )
    exponent, scale, score, concavity = (
        sites.exponent[s],
        sites.scale[s],
        sites.score[j],
        sites.concavity[j],
    )
    for i in range(len(nodes)):
        term = evaluate_term(link, lower, upper, shared + slope * nodes[i])
        exponent[i] += term.exponent
        scale[i] *= term.scale
        score[LOWER, i], score[UPPER, i] = term.lower_score, term.upper_score
        concavity[LOWER, i], concavity[UPPER, i] = term.lower_concavity, term.upper_concavity


@routine
def evaluate_site(layout: Layout, rules: Rules, terms: Terms, sites: Sites, s: int) -> None:
    nodes, exponent, scale = rules.nodes[s, : rules.points[s]], sites.exponent[s], sites.scale[s]
    for i in range(len(nodes)):
        exponent[i], scale[i] = rules.log_weights[s, i], 1.0
    for j in range(layout.first_term[s], layout.first_term[s + 1]):
        # A loop compiled for one link keeps its constants in registers.
        link = layout.link[j]
        if link == PROBIT:
            _add_term(PROBIT, j, nodes, terms, sites, s)
        elif link == LOGIT:
            _add_term(LOGIT, j, nodes, terms, sites, s)
        elif link == LOGLOG:
            _add_term(LOGLOG, j, nodes, terms, sites, s)
        else:
            _add_term(link, j, nodes, terms, sites, s)
        if not everywhere(scale[len(nodes) // 2] > 1e-100):
            for i in range(len(nodes)):
                exponent[i], scale[i] = exponent[i] + log(scale[i]), 1.0


@routine
def tilt(
    rules: Rules, sites: Sites, s: int, mean: Lanes, variance: Lanes
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Put the site's likelihood in the place of its stand-in, within this normal density.

    Return the result's mass, as an exponent and a scale that lacks the normal's 1 / sd; and its
    mean and variance in the units of z.
    """
    nodes, tilted, state = rules.nodes[s, : rules.points[s]], sites.tilted[s], sites.state[s]
    centre, spread, precision = state[CENTRE], state[SPREAD], 1.0 / variance
    gap = centre - mean
    constant = (
        centre * (0.5 * state[PRECISION] * centre - state[LINEAR]) - 0.5 * gap * gap * precision
    )
    linear = spread * (state[PRECISION] * centre - state[LINEAR] - gap * precision)
    square = 0.5 * spread * spread * (state[PRECISION] - precision)
    highest = sites.exponent[s, len(nodes) // 2] - 1e3
    for i in range(len(nodes)):
        tilted[i] = sites.exponent[s, i] + (linear + square * nodes[i]) * nodes[i]
        highest = maximum(highest, tilted[i])
    mass = first = second = 0.0
    for i in range(len(nodes)):
        weight = tilted[i] = sites.scale[s, i] * exp(tilted[i] - highest)
        mass += weight
        first += weight * nodes[i]
        second += weight * (nodes[i] * nodes[i])
    inverse = 1.0 / mass
    for i in range(len(nodes)):
        tilted[i] *= inverse
    first *= inverse
    return constant + highest, mass * spread, first, second * inverse - first * first
