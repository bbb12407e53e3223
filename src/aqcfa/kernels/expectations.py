"""The posterior expectations from which the derivatives are put together.

Each is of a term's score or concavity times elements of `(1, z)`. The walk over the grid sums
them. `follow_nodes` then adds what the nodes' movement contributes, after which they
are differentiated as if the nodes stood still.
"""

from typing import NamedTuple

from numpy.typing import DTypeLike

from aqcfa.kernels.arrays import LaneArray, zeros
from aqcfa.kernels.compilation import allocator, inline, routine
from aqcfa.kernels.lanes import Lanes
from aqcfa.kernels.layout import LOWER, UPPER, Layout
from aqcfa.kernels.mode import Peak


class Expectations(NamedTuple):
    score: LaneArray  # [term, side, 1 + axis]
    concavity: LaneArray  # [term, side, 1 + axis, 1 + axis], lower triangle
    score_product: LaneArray  # [term]: the lower score times the upper
    # The Lagrange multipliers of "the gradient is zero at the mode" and "L whitens there".
    mode_multiplier: LaneArray  # [axis]
    shape_multiplier: LaneArray  # [axis, depth]: symmetric, so given for the later axis
    spread: LaneArray  # [term, axis]: the shape multiplier times the term's shift


@allocator
def new_expectations(terms: int, factors: int, depth: int, dtype: DTypeLike) -> Expectations:
    return Expectations(
        zeros((terms, 2, 1 + depth), dtype),
        zeros((terms, 2, 1 + depth, 1 + depth), dtype),
        zeros((terms,), dtype),
        zeros((factors,), dtype),
        zeros((factors, depth), dtype),
        zeros((terms, depth), dtype),
    )


@routine
def rescale(array: LaneArray, factor: Lanes) -> None:
    for k in range(array.size):
        array.flat[k] *= factor


@routine
def clear(array: LaneArray) -> None:
    for k in range(array.size):
        array.flat[k] = 0.0


@inline
def both_sides(array: LaneArray, term: int, index: int) -> Lanes:
    """Add the two cuts' parts, which gives the derivative in the shift."""
    return array[term, LOWER, index] + array[term, UPPER, index]


@inline
def _along_shift(peak: Peak, term: int, reach: int, vector: LaneArray) -> Lanes:
    total = peak.shift[term, 1] * vector[0]
    for a in range(1, reach):
        total += peak.shift[term, 1 + a] * vector[a]
    return total


@inline
def _solve_multipliers(layout: Layout, peak: Peak, expected: Expectations) -> None:
    mode, shape = expected.mode_multiplier, expected.shape_multiplier
    for axis in range(len(mode)):
        a = layout.depth[axis]
        for b in range(a + 2):
            # How the log-likelihood changes as this axis's nodes move by element b of (1, z).
            gain = 1.0 if b == 1 + a else 0.0
            for j in range(layout.first_term[axis], layout.first_term[layout.end[axis]]):
                gain += peak.shift[j, 1 + a] * both_sides(expected.score, j, b)
            if b == 0:
                mode[axis] = gain
            else:
                shape[axis, b - 1] = 0.5 * gain
    for j in range(len(layout.link)):
        reach, lineage = layout.depth[layout.level[j]] + 1, layout.lineage[layout.level[j]]
        for a in range(reach):
            total = peak.shift[j, 1] * shape[lineage[a], 0]
            for b in range(1, reach):
                total += peak.shift[j, 1 + b] * shape[lineage[max(a, b)], min(a, b)]
            expected.spread[j, a] = total
        skew = both_sides(peak.at_mode, j, 2) * _along_shift(peak, j, reach, expected.spread[j])
        for a in range(reach):
            mode[lineage[a]] += skew * peak.shift[j, 1 + a]


@routine
def follow_nodes(layout: Layout, peak: Peak, expected: Expectations, second_order: bool) -> None:
    """Add `mode_multiplier . grad f + shape_multiplier : hess f`, at the mode, to each E[f]."""
    _solve_multipliers(layout, peak, expected)
    mode, shape = expected.mode_multiplier, expected.shape_multiplier
    for j in range(len(layout.link)):
        reach, lineage = layout.depth[layout.level[j]] + 1, layout.lineage[layout.level[j]]
        spread = expected.spread[j]
        drift = peak.shift[j, 1] * mode[lineage[0]]
        for a in range(1, reach):
            drift += peak.shift[j, 1 + a] * mode[lineage[a]]
        width = _along_shift(peak, j, reach, spread)
        for side in range(2):
            at_mode, score, concavity = (
                peak.at_mode[j, side],
                expected.score[j, side],
                expected.concavity[j, side],
            )
            score[0] += drift * at_mode[1] + width * at_mode[2]
            for a in range(reach):
                score[1 + a] += mode[lineage[a]] * at_mode[0] + 2.0 * spread[a] * at_mode[1]
            if second_order:
                concavity[0, 0] += drift * at_mode[2] + width * at_mode[3]
                for a in range(reach):
                    concavity[1 + a, 0] += (
                        mode[lineage[a]] * at_mode[1] + 2.0 * spread[a] * at_mode[2]
                    )
                    for b in range(a + 1):
                        concavity[1 + a, 1 + b] += 2.0 * shape[lineage[a], b] * at_mode[1]
        if second_order:
            low, high = peak.at_mode[j, LOWER], peak.at_mode[j, UPPER]
            first = low[1] * high[0] + low[0] * high[1]
            second = low[2] * high[0] + 2.0 * low[1] * high[1] + low[0] * high[2]
            expected.score_product[j] += drift * first + width * second
