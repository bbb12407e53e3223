"""What the normal density leaves out: Mehler's expansion over pairs of sites, and over triples.

With u a site standardized and He the Hermite polynomials, its *skews* are the tilted means of
He_l(u). Those of degree 1 and 2 are 0.
"""

from math import factorial
from typing import NamedTuple

import numpy as np

from aqcfa.kernels.arrays import LaneArray, zeros
from aqcfa.kernels.compilation import allocator, inline, routine
from aqcfa.kernels.coupled.propagation import Normal
from aqcfa.kernels.coupled.sites import CENTRE, SPREAD, Rules, Sites
from aqcfa.kernels.expectations import clear
from aqcfa.kernels.lanes import Lanes, everywhere, log, maximum, sqrt

DEGREE = 8
_TRIPLES_DEGREE = 6
_OVER_FACTORIAL = np.array([1 / factorial(k) for k in range(DEGREE + 1)])
_UNCORRELATED = 0.005  # a triple with two correlations this small adds nothing


class Expansion(NamedTuple):
    deviation: LaneArray  # [site]
    correlation: LaneArray  # [site, site]
    polynomials: LaneArray  # [site, node, degree]
    skews: LaneArray  # [site, degree]
    # The correction's derivatives. The second is as by a symmetric covariance matrix.
    by_skew: LaneArray
    by_covariance: LaneArray  # [site, site], standardized
    powers: LaneArray  # [3, degree]: room to work in


@allocator
def new_expansion(sites: int, points: int) -> Expansion:
    return Expansion(
        zeros((sites,)),
        zeros((sites, sites)),
        zeros((sites, points, DEGREE + 1)),
        zeros((sites, DEGREE + 1)),
        zeros((sites, DEGREE + 1)),
        zeros((sites, sites)),
        zeros((3, DEGREE + 1)),
    )


@routine
def expand(rules: Rules, sites: Sites, normal: Normal, expansion: Expansion) -> None:
    inverse = normal.column
    clear(expansion.skews)
    for s in range(len(inverse)):
        expansion.deviation[s] = sqrt(normal.covariance[s, s])
        inverse[s] = 1.0 / expansion.deviation[s]
        for t in range(s + 1):
            correlation = normal.covariance[s, t] * inverse[s] * inverse[t]
            expansion.correlation[s, t] = expansion.correlation[t, s] = correlation
        offset, slope = (
            (sites.state[s, CENTRE] - normal.mean[s]) * inverse[s],
            sites.state[s, SPREAD] * inverse[s],
        )
        skews = expansion.skews[s]
        for i in range(rules.points[s]):
            values, u = expansion.polynomials[s, i], offset + slope * rules.nodes[s, i]
            values[1], values[2] = u, u * u - 1.0
            for degree in range(3, DEGREE + 1):
                values[degree] = u * values[degree - 1] - (degree - 1.0) * values[degree - 2]
                skews[degree] += sites.tilted[s, i] * values[degree]


@routine
def correct_pairs(expansion: Expansion, highest: int) -> Lanes:
    """Return the correction up to this degree, and store its derivatives."""
    skews, weights, by_covariance = expansion.skews, expansion.powers[0], expansion.by_covariance
    clear(expansion.by_skew)
    clear(by_covariance)
    product = skews[0, 0] + 1.0
    for s in range(len(skews)):
        for t in range(s):
            rho = expansion.correlation[s, t]
            power, total, slope = rho * rho, 1.0, 0.0
            for degree in range(3, highest + 1):
                both = skews[s, degree] * skews[t, degree] * power
                slope += both * _OVER_FACTORIAL[degree - 1]
                total += both * rho * _OVER_FACTORIAL[degree]
                power *= rho
                weights[degree] = power * _OVER_FACTORIAL[degree]
            # A series that has run wild must not end the search. `neglected` will show it.
            total = maximum(total, 0.1)
            product *= total
            inverse = 1.0 / total
            for degree in range(3, highest + 1):
                expansion.by_skew[s, degree] += weights[degree] * inverse * skews[t, degree]
                expansion.by_skew[t, degree] += weights[degree] * inverse * skews[s, degree]
            by_covariance[s, t] = by_covariance[t, s] = 0.5 * slope * inverse
            by_covariance[s, s] -= by_covariance[s, t] * rho
            by_covariance[t, t] -= by_covariance[s, t] * rho
    return log(product)


@inline
def _list_powers(rho: Lanes, powers: LaneArray) -> None:
    powers[0] = 1.0
    for k in range(1, _TRIPLES_DEGREE + 1):
        powers[k] = powers[k - 1] * rho * (1.0 / k)


@routine
def neglected(expansion: Expansion) -> tuple[Lanes, Lanes]:
    """Return the first terms left out, which are the triples'; and the pairs' last two."""
    skews, correlation, powers = expansion.skews, expansion.correlation, expansion.powers
    triples = last = skews[0, 0]
    for s in range(len(skews)):
        for t in range(s):
            _list_powers(correlation[s, t], powers[0])
            power = correlation[s, t] * correlation[s, t] * correlation[s, t]
            for degree in range(3, DEGREE + 1):
                if degree >= DEGREE - 1:
                    last += power * skews[s, degree] * skews[t, degree] * _OVER_FACTORIAL[degree]
                power *= correlation[s, t]
            for u in range(t):
                st, su, tu = abs(correlation[s, t]), abs(correlation[s, u]), abs(correlation[t, u])
                if everywhere(st * su + st * tu + su * tu < _UNCORRELATED**2):
                    continue
                _list_powers(correlation[s, u], powers[1])
                _list_powers(correlation[t, u], powers[2])
                for i in range(_TRIPLES_DEGREE + 1):
                    for j in range(max(3 - i, 0), _TRIPLES_DEGREE + 1 - i):
                        inner = 0.0
                        for k in range(max(3 - min(i, j), 0), _TRIPLES_DEGREE + 1 - max(i, j)):
                            inner += powers[2, k] * skews[t, i + k] * skews[u, j + k]
                        triples += inner * powers[0, i] * powers[1, j] * skews[s, i + j]
    return triples, last
