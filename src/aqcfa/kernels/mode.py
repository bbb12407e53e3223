"""Find each pattern's posterior mode, and the frame in which its curvature is the identity."""

from typing import NamedTuple

from numpy.typing import DTypeLike

from aqcfa.kernels.arrays import LaneArray, zeros
from aqcfa.kernels.compilation import allocator, inline, routine
from aqcfa.kernels.lanes import Lanes, by_precision, everywhere, log, sqrt, where
from aqcfa.kernels.layout import LOWER, PRIOR, UPPER, Layout
from aqcfa.kernels.links import evaluate_term, higher_derivatives

# On the steep side of a Gumbel link, Newton's method gains only one unit of shift per step.
_MOST_STEPS = 400


class Terms(NamedTuple):
    """The numbers that the terms read."""

    cuts: LaneArray  # [term, side]
    slopes: LaneArray  # [term, depth]


class Peak(NamedTuple):
    """The posterior at its mode. The factors at node z are `frame @ (1, z)`."""

    frame: LaneArray  # [factor, 1 + axis]: the mode, then the lower triangular L
    shift: LaneArray  # [term, 1 + axis]: a term's shift at node z is `shift @ (1, z)`
    at_mode: LaneArray  # [term, side, k]: the k-th derivative in the shift of that side's score
    exponent: LaneArray  # [term]
    inverse_scale: LaneArray  # [term]
    gradient: LaneArray  # [factor]
    curvature: LaneArray  # [factor, depth]
    step: LaneArray  # [factor]


@allocator
def new_peak(terms: int, factors: int, depth: int, dtype: DTypeLike) -> Peak:
    return Peak(
        zeros((factors, 1 + depth), dtype),
        zeros((terms, 1 + depth), dtype),
        zeros((terms, 2, 4), dtype),
        zeros((terms,), dtype),
        zeros((terms,), dtype),
        zeros((factors,), dtype),
        zeros((factors, depth), dtype),
        zeros((factors,), dtype),
    )


@routine
def _expand(layout: Layout, terms: Terms, peak: Peak) -> Lanes:
    """Return the log posterior at `frame[:, 0]`, and store its derivatives there."""
    factors = len(peak.gradient)
    for f in range(factors):
        peak.gradient[f] = 0.0
        for g in range(layout.depth[f] + 1):
            peak.curvature[f, g] = 0.0
    height, scale = 0.0, peak.gradient[0] + 1.0
    for j in range(len(layout.link)):
        reach, lineage = layout.depth[layout.level[j]] + 1, layout.lineage[layout.level[j]]
        shift = terms.slopes[j, 0] * peak.frame[lineage[0], 0]
        for a in range(1, reach):
            shift += terms.slopes[j, a] * peak.frame[lineage[a], 0]
        term = evaluate_term(layout.link[j], terms.cuts[j, LOWER], terms.cuts[j, UPPER], shift)
        height += term.exponent
        scale *= term.scale
        if not everywhere(scale > by_precision(scale, 1e-150, 1e-15)):
            height += log(scale)
            scale = 1.0
        for a in range(reach):
            peak.gradient[lineage[a]] += (term.lower_score + term.upper_score) * terms.slopes[j, a]
            concavity = (term.lower_concavity + term.upper_concavity) * terms.slopes[j, a]
            for b in range(a + 1):
                peak.curvature[lineage[a], b] -= concavity * terms.slopes[j, b]
        peak.shift[j, 0] = shift
        peak.exponent[j] = term.exponent
        peak.inverse_scale[j] = 1.0 / term.scale
        at_mode = peak.at_mode[j]
        at_mode[LOWER, 0], at_mode[UPPER, 0] = term.lower_score, term.upper_score
        at_mode[LOWER, 1], at_mode[UPPER, 1] = term.lower_concavity, term.upper_concavity
        higher = higher_derivatives(layout.link[j], term)
        at_mode[LOWER, 2], at_mode[UPPER, 2], at_mode[LOWER, 3], at_mode[UPPER, 3] = higher
    return height + log(scale)


@inline
def _whiten(layout: Layout, curvature: LaneArray, frame: LaneArray) -> None:
    """Store L, the lower Cholesky factor of the curvature's inverse, by Gram-Schmidt."""
    for axis in range(len(curvature) - 1, -1, -1):
        a, end = layout.depth[axis], layout.end[axis]
        for f in range(axis, end):
            frame[f, 1 + a] = 1.0 if f == axis else 0.0
        length = curvature[axis, a]
        for later in range(axis + 1, end):
            b, overlap = layout.depth[later], 0.0
            for f in range(later, layout.end[later]):
                overlap += frame[f, 1 + b] * curvature[f, a]
            length -= overlap * overlap
            for f in range(later, layout.end[later]):
                frame[f, 1 + a] -= overlap * frame[f, 1 + b]
        inverse = 1.0 / sqrt(length)
        for f in range(axis, end):
            frame[f, 1 + a] *= inverse


@inline
def _determinant(layout: Layout, frame: LaneArray) -> Lanes:
    product = frame[0, 1]
    for f in range(1, len(frame)):
        product *= frame[f, 1 + layout.depth[f]]
    return product


@inline
def _spread_nodes(layout: Layout, terms: Terms, peak: Peak) -> Lanes:
    """Store the rate of each term's shift along each axis, and return det L."""
    for j in range(len(layout.link)):
        reach, lineage = layout.depth[layout.level[j]] + 1, layout.lineage[layout.level[j]]
        for a in range(reach):
            total = peak.frame[lineage[a], 1 + a] * terms.slopes[j, a]
            for b in range(a + 1, reach):
                total += peak.frame[lineage[b], 1 + a] * terms.slopes[j, b]
            peak.shift[j, 1 + a] = total
    return _determinant(layout, peak.frame)


@routine
def find_peak(layout: Layout, terms: Terms, peak: Peak) -> Lanes:
    """Climb from `frame[:, 0]` to the mode. Return log(posterior there * det L), or NaN.

    Every link is log-concave, so Newton steps, halved until they gain enough, reach the mode.
    """
    frame, step = peak.frame, peak.step
    factors = len(frame)
    zero = terms.slopes[0, 0] - terms.slopes[0, 0]
    best, promised, last_decrement = zero - 1e300, zero, zero + 1.0
    rounding = by_precision(zero, 1e-11, 1e-5)
    # Newton's method squares its error: one step on from here is the mode to rounding error.
    nearly_there = by_precision(zero, 1e-11, 1e-5)
    for f in range(factors):
        step[f] = 0.0
    for _ in range(_MOST_STEPS):
        height = _expand(layout, terms, peak)
        _whiten(layout, peak.curvature, frame)
        gained = height - best >= 0.1 * promised - rounding * (1.0 + abs(height))
        if everywhere(gained & (last_decrement < nearly_there)):
            return height + log(_spread_nodes(layout, terms, peak))
        for f in range(factors):
            frame[f, 0] -= where(gained, 0.0, step[f])
            step[f] = where(gained, 0.0, 0.5 * step[f])
        decrement = zero
        for axis in range(factors):
            a, move = layout.depth[axis], zero
            for f in range(axis, layout.end[axis]):
                move += frame[f, 1 + a] * peak.gradient[f]
            decrement += move * move
            for f in range(axis, layout.end[axis]):
                step[f] += where(gained, frame[f, 1 + a] * move, 0.0)
        for f in range(factors):
            frame[f, 0] += step[f]
        best = where(gained, height, best)
        promised = where(gained, decrement, 0.5 * promised)
        last_decrement = where(gained, decrement, last_decrement)
    return zero / zero


@routine
def place_by_prior(layout: Layout, terms: Terms, peak: Peak) -> Lanes:
    """Move the frame from the posterior's peak to the prior's. Return the change in log det L.

    With `at_mode` at zero the items no longer move the nodes, and the derivatives stay exact.
    Masses remain relative to the posterior's peak, so that none overflows.
    """
    frame, adaptive_determinant = peak.frame, _determinant(layout, peak.frame)
    for f in range(len(frame)):
        frame[f, 0] = 0.0
        for g in range(layout.depth[f] + 1):
            peak.curvature[f, g] = 0.0
    for j in range(len(layout.link)):
        peak.shift[j, 0] = 0.0
        for k in range(4):
            peak.at_mode[j, LOWER, k], peak.at_mode[j, UPPER, k] = 0.0, 0.0
        if layout.link[j] == PRIOR:
            peak.at_mode[j, UPPER, 1] = -1.0
            for a in range(layout.depth[layout.level[j]] + 1):
                f = layout.lineage[layout.level[j], a]
                for b in range(a + 1):
                    peak.curvature[f, b] += terms.slopes[j, a] * terms.slopes[j, b]
    _whiten(layout, peak.curvature, frame)
    return log(_spread_nodes(layout, terms, peak) / adaptive_determinant)
