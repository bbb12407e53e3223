"""The exact second derivatives of one pattern's log-likelihood by its slots.

With W the Hessian of the Lagrangian by slots (s) and moves (m), and T the rate at which each
slot makes each move, the Hessian is `W_ss + W_sm T' + T W_ms + T W_mm T'`. W is the posterior
covariance of the features plus the expected second derivatives of the terms.
"""

from typing import NamedTuple

from numpy.typing import DTypeLike

from aqcfa.kernels.arrays import LaneArray, zeros
from aqcfa.kernels.compilation import allocator, inline, routine
from aqcfa.kernels.expectations import Expectations, both_sides, clear
from aqcfa.kernels.features import Features, count_moves
from aqcfa.kernels.lanes import Lanes
from aqcfa.kernels.layout import CUT, LOWER, UPPER, Layout
from aqcfa.kernels.mode import Peak
from aqcfa.kernels.products import OVERHANG, add_products


class Response(NamedTuple):
    """How the nodes respond to the slots."""

    third: LaneArray  # [axis, axis, axis]: the log posterior's third derivatives at the mode
    # With the partner P = W_sm + T W_mm / 2, the moves add T P' + P T' to the Hessian.
    rate: LaneArray  # [2 * moves, slot]: T, and then P
    partner: LaneArray  # [2 * moves, slot]: P, and then T
    slot_concavity: LaneArray  # [1 + axis]: E[d(term's score) / d slot * (1, z)]


@allocator
def new_response(slots: int, factors: int, dtype: DTypeLike) -> Response:
    moves = count_moves(factors) if slots else 0
    return Response(
        zeros((factors, factors, factors), dtype),
        zeros((2 * moves, slots + OVERHANG), dtype),
        zeros((2 * moves, slots + OVERHANG), dtype),
        zeros((1 + factors,), dtype),
    )


@inline
def _shift_concavity(expected: Expectations, term: int, a: int, b: int) -> Lanes:
    row, column = max(a, b), min(a, b)
    return (
        expected.concavity[term, LOWER, row, column] + expected.concavity[term, UPPER, row, column]
    )


@routine
def _add_slot_curvature(
    layout: Layout,
    peak: Peak,
    expected: Expectations,
    response: Response,
    w: LaneArray,
    moving: bool,
) -> None:
    """Add each term's expected second derivatives by two slots, and by a slot and a move."""
    slots, slot_concavity = len(layout.role), response.slot_concavity
    for j in range(len(layout.link)):
        reach, first = layout.depth[layout.level[j]] + 1, layout.first_slot[j]
        for slot in range(first, layout.first_slot[j + 1]):
            role = layout.role[slot]
            for b in range(reach + 1):
                if role < 0:
                    slot_concavity[b] = expected.concavity[j, role - CUT, b, 0]
                else:
                    slot_concavity[b] = 0.0
                    for c in range(layout.depth[role] + 2):
                        slot_concavity[b] += peak.frame[role, c] * _shift_concavity(
                            expected, j, b, c
                        )
            # A term's cuts come before its slopes.
            for other in range(slot, layout.first_slot[j + 1]):
                factor = layout.role[other]
                if factor >= 0:
                    for b in range(layout.depth[factor] + 2):
                        w[slot, other] += slot_concavity[b] * peak.frame[factor, b]
                elif other == slot:
                    w[slot, slot] += slot_concavity[0] + expected.score_product[j]
                else:
                    w[slot, other] -= expected.score_product[j]
            for a in range(reach if moving else 0):
                for b in range(a + 2):
                    concavity = peak.shift[j, 1 + a] * slot_concavity[b]
                    if role >= 0:
                        concavity += peak.frame[role, 1 + a] * both_sides(expected.score, j, b)
                    w[slot, slots + count_moves(a) + b] += concavity


@routine
def _add_move_curvature(layout: Layout, peak: Peak, expected: Expectations, w: LaneArray) -> None:
    """Add the expected second derivatives by two moves, those of log det L included."""
    for a in range(len(peak.frame)):
        for b in range(a + 2):
            move = len(layout.role) + count_moves(a) + b
            for c in range(a + 1):
                for e in range(c + 2 if c < a else b + 1):
                    other = len(layout.role) + count_moves(c) + e
                    total = w[other, move]
                    for j in range(layout.first_term[a], len(layout.link)):
                        slopes = peak.shift[j, 1 + a] * peak.shift[j, 1 + c]
                        total += slopes * _shift_concavity(expected, j, b, e)
                    w[other, move] = w[move, other] = total
            if b == a + 1:
                w[move, move] -= 1.0


@routine
def _find_rates(layout: Layout, peak: Peak, response: Response) -> None:
    """Differentiate the two conditions that place the nodes, by each slot."""
    factors, third, rate = len(peak.frame), response.third, response.rate
    clear(third)
    for j in range(len(layout.link)):
        shift, reach = peak.shift[j], layout.level[j] + 1
        for a in range(reach):
            for b in range(a + 1):
                partial = both_sides(peak.at_mode, j, 2) * shift[1 + a] * shift[1 + b]
                for c in range(reach):
                    third[a, b, c] += partial * shift[1 + c]
    for j in range(len(layout.link)):
        shift = peak.shift[j]
        for slot in range(layout.first_slot[j], layout.first_slot[j + 1]):
            role = layout.role[slot]
            # A slope's feature is the term's score times its factor; a cut's has no such factor.
            factor = peak.frame[max(role, 0)]
            if role < 0:
                concavity, twist = peak.at_mode[j, role - CUT, 1], peak.at_mode[j, role - CUT, 2]
                factor_score = factor_concavity = 0.0
            else:
                factor_score, factor_concavity = (
                    both_sides(peak.at_mode, j, 0),
                    both_sides(peak.at_mode, j, 1),
                )
                concavity, twist = (
                    factor_concavity * factor[0],
                    both_sides(peak.at_mode, j, 2) * factor[0],
                )
            for a in range(factors):
                rate[count_moves(a), slot] = concavity * shift[1 + a] + factor_score * factor[1 + a]
            for a in range(factors):
                for b in range(a + 1):
                    mixed = shift[1 + a] * factor[1 + b] + shift[1 + b] * factor[1 + a]
                    change = twist * shift[1 + a] * shift[1 + b] + factor_concavity * mixed
                    for c in range(factors):
                        change += third[a, b, c] * rate[count_moves(c), slot]
                    rate[count_moves(a) + 1 + b, slot] = 0.5 * change if a == b else change


@routine
def assemble_hessian(
    layout: Layout, peak: Peak, expected: Expectations, features: Features, response: Response
) -> None:
    """Turn the upper triangle of `features.products`, over the slots, into the Hessian.

    If the features leave out the moves, it is the Hessian at frozen nodes.
    """
    w, rate, partner = features.products, response.rate, response.partner
    slots, moves = len(layout.role), count_moves(len(peak.frame))
    moving = len(features.mean) > slots
    _add_slot_curvature(layout, peak, expected, response, w, moving)
    if not moving:
        return
    _add_move_curvature(layout, peak, expected, w)
    _find_rates(layout, peak, response)
    for slot in range(slots):
        for move in range(moves):
            total = 0.0
            for other in range(moves):
                total += w[slots + move, slots + other] * rate[other, slot]
            partner[move, slot] = rate[moves + move, slot] = w[slot, slots + move] + 0.5 * total
            partner[moves + move, slot] = rate[move, slot]
    add_products(w, rate, partner, 0, slots, slots, 0)
