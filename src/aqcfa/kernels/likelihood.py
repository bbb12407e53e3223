"""The adaptive-quadrature log-likelihood of a data set, with its gradient and Hessian."""

import numpy as np
from numpy.typing import NDArray

from aqcfa.kernels.arrays import LaneArray, by_lane, zeros
from aqcfa.kernels.compilation import entry_point, inline, routine
from aqcfa.kernels.expectations import (
    Expectations,
    both_sides,
    follow_nodes,
    new_expectations,
)
from aqcfa.kernels.features import Features, count_moves, new_features
from aqcfa.kernels.grid import integrate
from aqcfa.kernels.hessian import assemble_hessian, new_response
from aqcfa.kernels.lanes import WIDTH, Lanes, log
from aqcfa.kernels.layout import CUT, UPPER, Layout
from aqcfa.kernels.mode import Peak, Terms, find_peak, new_peak, place_by_prior
from aqcfa.kernels.patterns import Output, Patterns, add_half_hessian, add_scores, read_slots
from aqcfa.kernels.walk import Rule, new_walk


@routine
def _slot_scores(layout: Layout, peak: Peak, expected: Expectations, scores: LaneArray) -> None:
    for j in range(len(layout.link)):
        for slot in range(layout.first_slot[j], layout.first_slot[j + 1]):
            role = layout.role[slot]
            if role < 0:
                scores[slot] = expected.score[j, role - CUT, 0]
            else:
                scores[slot] = 0.0
                for b in range(layout.depth[role] + 2):
                    scores[slot] += peak.frame[role, b] * both_sides(expected.score, j, b)


@inline
def _add_prior_determinant(
    layout: Layout, terms: Terms, scores: LaneArray, features: Features
) -> Lanes:
    """Return det R, and add its logarithm's derivatives. Its diagonal is each level's last slot."""
    determinant = 1.0
    for level in range(len(layout.depth)):
        end = layout.first_term[level + 1]
        slot, root = layout.first_slot[end] - 1, terms.slopes[end - 1, layout.depth[level]]
        determinant *= root
        scores[slot] += 1.0 / root
        if len(features.mean):
            features.products[slot, slot] -= 1.0 / (root * root)
    return determinant


@routine
def _describe_posterior(
    layout: Layout, peak: Peak, expected: Expectations, posterior: NDArray[np.float64]
) -> None:
    """Give each factor's mean, and its covariances with the factors of its lineage."""
    frame = by_lane(peak.frame)
    for f in range(len(frame)):
        # A level's last term is the prior's, whose concavity is -1 throughout.
        powers, reach = (
            by_lane(expected.concavity)[layout.first_term[f + 1] - 1, UPPER],
            layout.depth[f] + 1,
        )
        for lane in range(WIDTH):
            posterior[lane, f, 0] = frame[f, 0, lane]
            for a in range(1, reach + 1):
                posterior[lane, f, 0] -= frame[f, a, lane] * powers[a, 0, lane]
            for depth in range(reach):
                g, total = layout.lineage[f, depth], 0.0
                for a in range(1, reach + 1):
                    for b in range(1, depth + 2):
                        centred = powers[max(a, b), min(a, b), lane]
                        centred += powers[a, 0, lane] * powers[b, 0, lane]
                        total -= frame[f, a, lane] * frame[g, b, lane] * centred
                posterior[lane, f, 1 + g] = posterior[lane, g, 1 + f] = total


@entry_point
def evaluate_patterns(
    layout: Layout,
    rule: Rule,
    values: NDArray[np.floating],
    patterns: Patterns,
    frozen: bool,
    modes: NDArray[np.float64],
    output: Output,
) -> None:
    """Evaluate the patterns, in the precision of `values`.

    `modes`, as [block, lane, factor], holds at first where to start each search.
    A log-likelihood is not finite where the values are too extreme to evaluate. A `frozen`
    Hessian is cheaper, and leaves out that the nodes move, which matters less the more there are.
    """
    dtype = values.dtype
    with_hessian = output.half_hessian.size > 0
    second_order = with_hessian or output.posterior.size > 0
    factors, points = len(layout.first_term) - 1, len(rule.nodes)
    count, slots, depth = len(layout.link), len(layout.role), layout.lineage.shape[1]
    terms = Terms(zeros((count, 2), dtype), zeros((count, depth), dtype))
    peak = new_peak(count, factors, depth, dtype)
    walk = new_walk(count, factors, points, second_order, dtype)
    expected = new_expectations(count, factors, depth, dtype)
    moves = 0 if frozen else count_moves(factors)
    features = new_features(slots + moves if with_hessian else 0, factors, depth, points, dtype)
    response = new_response(slots if with_hessian and moves else 0, depth, dtype)
    positions = np.empty((WIDTH, slots), np.uintp)
    scores, loglik = zeros((slots,), dtype), zeros((1,), dtype)

    for block in range(len(patterns.answers)):
        read_slots(layout, values, patterns, block, terms, positions)
        for lane in range(WIDTH):
            for f in range(factors):
                by_lane(peak.frame)[f, 0, lane] = modes[block, lane, f]
        height = find_peak(layout, terms, peak)
        for lane in range(WIDTH):
            for f in range(factors):
                modes[block, lane, f] = by_lane(peak.frame)[f, 0, lane]
        if not rule.adaptive:
            height += place_by_prior(layout, terms, peak)
        mass = integrate(layout, rule, terms, peak, walk, expected, features, second_order)
        if output.posterior.size:
            _describe_posterior(layout, peak, expected, output.posterior[block])
        follow_nodes(layout, peak, expected, with_hessian and not frozen)
        _slot_scores(layout, peak, expected, scores)
        mass *= _add_prior_determinant(layout, terms, scores, features)
        loglik[0] = height + log(mass)
        for lane in range(WIDTH):
            output.logliks[block, lane] = by_lane(loglik)[0, lane]
        add_scores(layout, patterns, block, scores, positions, output)
        if with_hessian:
            assemble_hessian(layout, peak, expected, features, response)
            add_half_hessian(
                layout, patterns, block, features.products, positions, output.half_hessian
            )
