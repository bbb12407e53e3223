"""The posterior covariance of the *features*, which the Hessian needs.

They are the derivatives of the log posterior at a node by each slot and then, unless the nodes are
frozen, by each *move*. Move (a, b) displaces axis a's nodes by element b of `(1, z)`, for b up to
a + 1. A layout with branches has no moves.
"""

from typing import NamedTuple

from numpy.typing import DTypeLike

from aqcfa.kernels.arrays import LaneArray, zeros
from aqcfa.kernels.compilation import allocator, inline, routine
from aqcfa.kernels.expectations import both_sides, clear, rescale
from aqcfa.kernels.lanes import Lanes, by_precision, where
from aqcfa.kernels.layout import CUT, Layout
from aqcfa.kernels.mode import Peak
from aqcfa.kernels.products import OVERHANG, add_products
from aqcfa.kernels.walk import Rule, Walk, before


class Features(NamedTuple):
    gradient: LaneArray  # [level, axis, sibling]: of the terms down to that level, by z
    values: LaneArray  # [level, sibling, feature]: zero for the features of other levels
    weighted: LaneArray  # [level, sibling, feature]: times mass, summed over the leaves below
    conditional: LaneArray  # [sibling, feature]: one branch's means, and otherwise zero
    mean: LaneArray  # [feature]
    products: LaneArray  # [feature, feature], upper triangle; zero before a walk


@inline
def count_moves(axes: int) -> int:
    return axes * (axes + 3) // 2


@allocator
def new_features(count: int, factors: int, depth: int, points: int, dtype: DTypeLike) -> Features:
    room = count + OVERHANG
    return Features(
        zeros((factors, depth, points), dtype),
        zeros((factors, points, room), dtype),
        zeros((factors, points, room), dtype),
        zeros((points, room), dtype),
        zeros((count,), dtype),
        zeros((room, room), dtype),
    )


@routine
def list_features(
    layout: Layout, rule: Rule, peak: Peak, walk: Walk, features: Features, level: int
) -> None:
    nodes, values, gradient = rule.nodes, features.values[level], features.gradient[level]
    with_moves = len(features.mean) > len(layout.role)
    axes = level + 1 if with_moves else 0
    for a in range(axes):
        inherited = features.gradient[level - 1, a, walk.chosen[level - 1]] if a < level else 0.0
        for i in range(len(nodes)):
            gradient[a, i] = inherited
    for j in range(layout.first_term[level], layout.first_term[level + 1]):
        for a in range(axes):
            slope = peak.shift[j, 1 + a]
            for i in range(len(nodes)):
                gradient[a, i] += slope * both_sides(walk.score, j, i)
        for slot in range(layout.first_slot[j], layout.first_slot[j + 1]):
            role = layout.role[slot]
            if role < 0:
                score = walk.score[j, role - CUT]
                for i in range(len(nodes)):
                    values[i, slot] = score[i]
            else:
                shared = before(peak.frame[role], walk.path, layout.depth[level])
                slope = peak.frame[role, 1 + layout.depth[level]]
                for i in range(len(nodes)):
                    values[i, slot] = both_sides(walk.score, j, i) * (shared + slope * nodes[i])
    if with_moves and level == len(walk.chosen) - 1:
        for a in range(level + 1):
            for b in range(a + 2):
                move = len(layout.role) + count_moves(a) + b
                for i in range(len(nodes)):
                    values[i, move] = gradient[a, i] * (walk.path[b] if b <= level else nodes[i])


@inline
def _first_feature(layout: Layout, features: Features, level: int) -> int:
    """The last level has the moves as well."""
    if level == len(layout.depth):
        return len(features.mean)
    return int(layout.first_slot[layout.first_term[level]])


@routine
def _pair_branches(
    layout: Layout, features: Features, weighted: LaneArray, mass: LaneArray
) -> None:
    """Given the trunk, the mean of two branches' product is the product of their means."""
    conditional, count = features.conditional[: len(mass)], len(features.mean)
    for branch in range(len(layout.branches) - 2):
        first = _first_feature(layout, features, layout.branches[branch])
        end = _first_feature(layout, features, layout.branches[branch + 1])
        for i in range(len(mass)):
            inverse = where(mass[i] > by_precision(mass[i], 1e-300, 1e-35), 1.0 / mass[i], 0.0)
            for f in range(first, end):
                conditional[i, f] = weighted[i, f] * inverse
        add_products(features.products, conditional, weighted, first, end, count, end)
        for i in range(len(mass)):
            clear(conditional[i, first:end])


@routine
def pair_features(layout: Layout, walk: Walk, features: Features, level: int) -> None:
    """Pair this level's features with each other and with all those below."""
    values, weighted, mass = features.values[level], features.weighted[level], walk.mass[level]
    first, end = (
        _first_feature(layout, features, level),
        _first_feature(layout, features, level + 1),
    )
    below, depth = _first_feature(layout, features, layout.end[level]), layout.depth[level]
    parent = layout.lineage[level, max(depth - 1, 0)]
    sums = features.weighted[parent, walk.chosen[parent]] if depth else features.mean
    for f in range(first, below):
        total = 0.0
        for i in range(len(mass)):
            if f < end:
                weighted[i, f] = mass[i] * values[i, f]
            total += weighted[i, f]
        sums[f] = total
    add_products(features.products, values, weighted, first, end, below, 0)
    if level == layout.branches[0] - 1:
        _pair_branches(layout, features, weighted, mass)


@routine
def centre(layout: Layout, features: Features, inverse_mass: Lanes) -> None:
    """Turn the sums of the features and of their products into means and covariances."""
    mean = features.mean
    rescale(mean, inverse_mass)
    root = 0
    while root < len(layout.depth) and len(mean):  # without a trunk, the branches are uncorrelated
        end = _first_feature(layout, features, layout.end[root])
        for f in range(_first_feature(layout, features, root), end):
            row, row_mean = features.products[f], mean[f]
            for g in range(f, end):
                row[g] = row[g] * inverse_mass - row_mean * mean[g]
        root = layout.end[root]
