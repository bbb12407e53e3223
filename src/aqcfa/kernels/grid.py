"""Sum the posterior over the quadrature grid, depth first.

L is lower triangular, so a term of level k depends on the first k + 1 axes only. The grid is
therefore a tree: a term is evaluated once per node of its level, and only the current
*siblings* of each level are held in memory. Over independent branches,
the sum is a product of sums.
"""

import numpy as np
from numpy.typing import NDArray

from aqcfa.kernels.arrays import LaneArray
from aqcfa.kernels.compilation import inline, routine
from aqcfa.kernels.expectations import Expectations, clear, rescale
from aqcfa.kernels.features import Features, centre, list_features, pair_features
from aqcfa.kernels.lanes import Lanes, by_precision, maximum
from aqcfa.kernels.layout import LOGIT, LOGLOG, LOWER, PRIOR, PROBIT, UPPER, Layout
from aqcfa.kernels.links import evaluate_term
from aqcfa.kernels.mode import Peak, Terms
from aqcfa.kernels.special import exp
from aqcfa.kernels.walk import Rule, Walk, before


@inline
def _add_term(
    link: int,
    j: int,
    nodes: NDArray[np.float64],
    terms: Terms,
    peak: Peak,
    walk: Walk,
    level: int,
    depth: int,
) -> None:
    lower, upper = terms.cuts[j, LOWER], terms.cuts[j, UPPER]
    shared, slope = before(peak.shift[j], walk.path, depth), peak.shift[j, 1 + depth]
    peak_exponent, inverse_scale = peak.exponent[j], peak.inverse_scale[j]
    exponent, scale = walk.exponent[level], walk.scale[level]
    score, concavity = walk.score[j], walk.concavity[j]
    for i in range(len(nodes)):
        term = evaluate_term(link, lower, upper, shared + slope * nodes[i])
        exponent[i] += term.exponent - peak_exponent
        scale[i] *= term.scale * inverse_scale
        score[LOWER, i], score[UPPER, i] = term.lower_score, term.upper_score
        if concavity.size:
            concavity[LOWER, i], concavity[UPPER, i] = term.lower_concavity, term.upper_concavity


@inline
def _evaluate_siblings(
    layout: Layout,
    rule: Rule,
    terms: Terms,
    peak: Peak,
    walk: Walk,
    level: int,
    inherited_exponent: Lanes,
    inherited_scale: Lanes,
) -> None:
    nodes, exponent, scale = rule.nodes, walk.exponent[level], walk.scale[level]
    depth = layout.depth[level]
    for i in range(len(nodes)):
        exponent[i] = inherited_exponent + rule.log_weights[i]
        scale[i] = inherited_scale
    for j in range(layout.first_term[level], layout.first_term[level + 1]):
        # A loop compiled for one link keeps its constants in registers.
        link = layout.link[j]
        if link == PROBIT:
            _add_term(PROBIT, j, nodes, terms, peak, walk, level, depth)
        elif link == LOGIT:
            _add_term(LOGIT, j, nodes, terms, peak, walk, level, depth)
        elif link == LOGLOG:
            _add_term(LOGLOG, j, nodes, terms, peak, walk, level, depth)
        elif link == PRIOR:
            _add_term(PRIOR, j, nodes, terms, peak, walk, level, depth)
        else:
            _add_term(link, j, nodes, terms, peak, walk, level, depth)
    if layout.end[level] == level + 1:
        for i in range(len(nodes)):
            walk.mass[level, i] = scale[i] * exp(exponent[i])


@inline
def _sum_powers(
    values: LaneArray, mass: LaneArray, nodes: NDArray[np.float64]
) -> tuple[Lanes, Lanes, Lanes]:
    """Sum mass * value over the siblings: as it is, times z, and times z squared."""
    plain = linear = square = 0.0
    for i in range(len(nodes)):
        weighted = mass[i] * values[i]
        plain += weighted
        linear += weighted * nodes[i]
        square += weighted * (nodes[i] * nodes[i])
    return plain, linear, square


@inline
def _add_expectations(
    layout: Layout, rule: Rule, walk: Walk, expected: Expectations, level: int, second_order: bool
) -> None:
    mass, path, depth = walk.mass[level], walk.path, layout.depth[level]
    for j in range(layout.first_term[level], layout.first_term[level + 1]):
        for side in range(2):
            score, concavity = expected.score[j, side], expected.concavity[j, side]
            plain, linear, _ = _sum_powers(walk.score[j, side], mass, rule.nodes)
            for a in range(depth + 1):
                score[a] += plain * path[a]
            score[depth + 1] += linear
            if second_order:
                plain, linear, square = _sum_powers(walk.concavity[j, side], mass, rule.nodes)
                for a in range(depth + 1):
                    for b in range(a + 1):
                        concavity[a, b] += plain * (path[a] * path[b])
                    concavity[depth + 1, a] += linear * path[a]
                concavity[depth + 1, depth + 1] += square
        if second_order:
            product = expected.score_product[j]
            for i in range(len(mass)):
                product += mass[i] * walk.score[j, LOWER, i] * walk.score[j, UPPER, i]
            expected.score_product[j] = product


@inline
def _close_level(
    layout: Layout,
    rule: Rule,
    walk: Walk,
    expected: Expectations,
    features: Features,
    level: int,
    order: int,
) -> Lanes:
    """Return the siblings' mass, and add what the derivatives up to this order need."""
    if order > 0:
        _add_expectations(layout, rule, walk, expected, level, order > 1)
    if order > 1 and len(features.mean):
        pair_features(layout, walk, features, level)
    total = walk.mass[level, 0]
    for i in range(1, len(rule.nodes)):
        total += walk.mass[level, i]
    return total


@routine
def integrate(
    layout: Layout,
    rule: Rule,
    terms: Terms,
    peak: Peak,
    walk: Walk,
    expected: Expectations,
    features: Features,
    second_order: bool,
) -> Lanes:
    """Return the total mass, and store the expectations and the features' covariances.

    At each of the trunk's last nodes, the walk takes two *turns* through every branch: one to weigh
    it, and one for its derivatives, with the other branches' mass.
    """
    clear(expected.score)
    if second_order:
        clear(expected.concavity)
        clear(expected.score_product)
    trunk, branches = layout.branches[0], len(layout.branches) - 1
    zero = peak.exponent[0] - peak.exponent[0]
    walk.path[0] = 1.0
    level, turn, descending, total, all_branches = 0, 0, True, zero, zero + 1.0
    while level >= 0:
        depth, weighing = layout.depth[level], level >= trunk and turn < branches
        parent = layout.lineage[level, depth - 1] if depth else -1
        order = 0 if weighing else 2 if second_order else 1
        if descending:
            exponent, scale = zero, zero + 1.0
            if parent >= 0 and not (weighing and depth == trunk):
                exponent, scale = (
                    walk.exponent[parent, walk.chosen[parent]],
                    walk.scale[parent, walk.chosen[parent]],
                )
            if depth == trunk and not weighing:
                scale *= all_branches / walk.branch_mass[turn - branches]
            if depth == trunk and not weighing and layout.end[level] == level + 1:
                rescale(walk.mass[level], scale * exp(exponent))  # its first turn left the rest
            else:
                _evaluate_siblings(layout, rule, terms, peak, walk, level, exponent, scale)
            if order > 1 and len(features.mean):
                list_features(layout, rule, peak, walk, features, level)
            walk.chosen[level] = -1
        descending = layout.end[level] > level + 1 and walk.chosen[level] < len(rule.nodes) - 1
        if descending:
            walk.chosen[level] += 1
            walk.path[1 + depth] = rule.nodes[walk.chosen[level]]
            level += 1
            continue
        total = _close_level(layout, rule, walk, expected, features, level, order)
        if depth == trunk:  # a branch is done
            if weighing:
                walk.branch_mass[turn] = maximum(
                    total, by_precision(total, 1e-280, 1e-30)
                )  # a divisor
                all_branches = (all_branches if turn else 1.0) * walk.branch_mass[turn]
            turn = (turn + 1) % (2 * branches)
            if turn:
                level, descending = layout.branches[turn % branches], True
                continue
        level = parent
        if level >= 0:
            walk.mass[level, walk.chosen[level]] = total
    inverse = 1.0 / total
    rescale(expected.score, inverse)
    if second_order:
        rescale(expected.concavity, inverse)
        rescale(expected.score_product, inverse)
        centre(layout, features, inverse)
    return total
