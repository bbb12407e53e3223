"""The second derivatives of a pattern's uncorrected log-likelihood, by its slots.

After the items' slots come the *directions* in which the estimates move the prior's covariances.
The Hessian is that of each site's tilted mass and of the normal's, as if nothing else moved, plus
the response a' Y O a + 2 a' Y b + b' D Y b.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aqcfa.kernels.arrays import LaneArray, zeros
from aqcfa.kernels.compilation import allocator, inline, routine
from aqcfa.kernels.coupled.correction import Expansion
from aqcfa.kernels.coupled.response import HALF_ROOT, Response, tilted_excess
from aqcfa.kernels.coupled.sites import CENTRE, PRECISION, SPREAD, Rules, Sites
from aqcfa.kernels.expectations import both_sides, clear
from aqcfa.kernels.layout import LOWER, UPPER, Layout
from aqcfa.kernels.products import OVERHANG, add_products


class Directions(NamedTuple):
    """Each is left right' + right left', for two of the vectors."""

    vectors: NDArray[np.float64]  # [vector, site]
    left: NDArray[np.intp]
    right: NDArray[np.intp]


class Curvature(NamedTuple):
    local: LaneArray  # [slot, slot], upper triangle; zero before a block
    centred: LaneArray  # [node, slot]: one site's scores, and otherwise zero
    weighted: LaneArray
    moves: LaneArray  # [statistic, slot]: a for an item's slot, and b for a direction
    partners: LaneArray  # [statistic, slot]: how the cavities move, or the stand-ins
    passed: LaneArray  # [vector, site]: P times each
    stiffness: LaneArray  # [vector, vector]
    residuals: LaneArray  # [vector]


@allocator
def new_curvature(slots: int, sites: int, points: int, vectors: int) -> Curvature:
    room = slots + OVERHANG
    return Curvature(
        zeros((room, room)),
        zeros((points, room)),
        zeros((points, room)),
        zeros((2 * sites, room)),
        zeros((2 * sites, room)),
        zeros((vectors, sites)),
        zeros((vectors, vectors)),
        zeros((vectors,)),
    )


@routine
def times_vectors(matrix: LaneArray, vectors: NDArray[np.float64], product: LaneArray) -> None:
    """Store `vectors @ matrix.T`. Most of the vectors' entries are 0."""
    clear(product)
    for v in range(len(vectors)):
        for t in range(vectors.shape[1]):
            for s in range(len(matrix) if vectors[v, t] else 0):
                product[v, s] += matrix[s, t] * vectors[v, t]


@routine
def _add_site(
    layout: Layout, rules: Rules, sites: Sites, expansion: Expansion, work: Curvature, s: int
) -> None:
    """An item's slots are its lower cut, its upper cut and its slope."""
    points, tilted, local = rules.points[s], sites.tilted[s], work.local
    centred, weighted = work.centred[:points], work.weighted[:points]
    for j in range(layout.first_term[s], layout.first_term[s + 1]):
        slot, score, concavity = 3 * j, sites.score[j], sites.concavity[j]
        lower = upper = product = lower_x = upper_x = square = 0.0
        for i in range(points):
            x = sites.state[s, CENTRE] + sites.state[s, SPREAD] * rules.nodes[s, i]
            centred[i, slot], centred[i, slot + 1] = score[LOWER, i], score[UPPER, i]
            centred[i, slot + 2] = both_sides(sites.score, j, i) * x
            low, high = tilted[i] * concavity[LOWER, i], tilted[i] * concavity[UPPER, i]
            lower, upper, lower_x, upper_x = (
                lower + low,
                upper + high,
                lower_x + low * x,
                upper_x + high * x,
            )
            product += tilted[i] * score[LOWER, i] * score[UPPER, i]
            square += (low + high) * x * x
        local[slot, slot], local[slot, slot + 1], local[slot, slot + 2] = (
            lower + product,
            -product,
            lower_x,
        )
        local[slot + 1, slot + 1], local[slot + 1, slot + 2] = upper + product, upper_x
        local[slot + 2, slot + 2] = square
    first, end = 3 * layout.first_term[s], 3 * layout.first_term[s + 1]
    for slot in range(first, end):
        mean = by_first = by_second = 0.0
        for i in range(points):
            mean += tilted[i] * centred[i, slot]
        for i in range(points):
            centred[i, slot] -= mean
            weighted[i, slot] = tilted[i] * centred[i, slot]
            by_first += weighted[i, slot] * expansion.polynomials[s, i, 1]
            by_second += weighted[i, slot] * expansion.polynomials[s, i, 2]
        work.moves[2 * s, slot], work.moves[2 * s + 1, slot] = by_first, HALF_ROOT * by_second
    add_products(local, centred, weighted, first, end, end, 0)
    for i in range(points):
        clear(centred[i, first:end])
        clear(weighted[i, first:end])


@routine
def _add_directions(
    directions: Directions,
    sites: Sites,
    expansion: Expansion,
    response: Response,
    work: Curvature,
    first: int,
) -> None:
    vectors, passed, stiffness, residuals = (
        directions.vectors,
        work.passed,
        work.stiffness,
        work.residuals,
    )
    times_vectors(response.passing, vectors, passed)
    clear(stiffness)
    clear(residuals)
    for v in range(len(vectors)):
        for s in range(vectors.shape[1]):
            if vectors[v, s]:
                residuals[v] += vectors[v, s] * response.residual[s]
                weight = vectors[v, s] * sites.state[s, PRECISION] * expansion.deviation[s]
                for w in range(len(vectors)):
                    stiffness[v, w] += weight * passed[w, s]
    for m in range(len(directions.left)):
        a, b, row = directions.left[m], directions.right[m], work.local[first + m, first:]
        for s in range(vectors.shape[1]):
            work.moves[2 * s, first + m] = passed[a, s] * residuals[b] + passed[b, s] * residuals[a]
            work.moves[2 * s + 1, first + m] = passed[a, s] * passed[b, s] / HALF_ROOT
        for n in range(m, len(directions.left)):
            c, d = directions.left[n], directions.right[n]
            with_c = residuals[a] * stiffness[b, c] + residuals[b] * stiffness[a, c]
            with_d = residuals[a] * stiffness[b, d] + residuals[b] * stiffness[a, d]
            traces = stiffness[a, c] * stiffness[b, d] + stiffness[a, d] * stiffness[b, c]
            row[n] = traces - with_c * residuals[d] - with_d * residuals[c]


@inline
def _move_cavities(
    layout: Layout, expansion: Expansion, response: Response, work: Curvature, slots: int
) -> None:
    inverse, moves, partners = response.inverse, work.moves, work.partners
    count, of_items = len(expansion.skews), len(layout.role)
    for k in range(2 * count):
        for t in range(count):
            first = second = 0.0
            for s in range(count):
                if s != t:
                    rho = expansion.correlation[s, t]
                    first += inverse[k, 2 * s] * rho
                    second += inverse[k, 2 * s + 1] * rho * rho
            for slot in range(3 * layout.first_term[t], 3 * layout.first_term[t + 1]):
                partners[k, slot] = first * moves[2 * t, slot] + second * moves[2 * t + 1, slot]
        row = partners[k, of_items:slots]
        clear(row)
        for m in range(2 * count):
            factor, source = inverse[k, m], moves[m, of_items:slots]
            for n in range(len(row)):
                row[n] += factor * source[n]


@routine
def assemble_hessian(
    layout: Layout,
    rules: Rules,
    directions: Directions,
    sites: Sites,
    expansion: Expansion,
    response: Response,
    work: Curvature,
) -> None:
    count, of_items = len(expansion.skews), len(layout.role)
    slots, moves, partners = of_items + len(directions.left), work.moves, work.partners
    for s in range(count):
        _add_site(layout, rules, sites, expansion, work, s)
    _add_directions(directions, sites, expansion, response, work, of_items)
    _move_cavities(layout, expansion, response, work, slots)
    for s in range(count):
        first, second = partners[2 * s], partners[2 * s + 1]
        for slot in range(3 * layout.first_term[s], 3 * layout.first_term[s + 1]):
            row, by_first, by_second = work.local[slot], moves[2 * s, slot], moves[2 * s + 1, slot]
            for other in range(slot, slots):
                row[other] += by_first * first[other] + by_second * second[other]
        mixed, last = tilted_excess(expansion, s)
        for n in range(of_items, slots):
            first[n], second[n] = mixed * second[n], mixed * first[n] + last * second[n]
    add_products(work.local, moves, partners, of_items, slots, slots, 0)
