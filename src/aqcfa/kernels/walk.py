"""Where a depth-first walk over the quadrature grid stands."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from aqcfa.kernels.arrays import LaneArray, zeros
from aqcfa.kernels.compilation import allocator, inline
from aqcfa.kernels.lanes import Lanes


class Rule(NamedTuple):
    """A Gauss-Hermite rule on one axis, with the normal kernel divided out of its weights."""

    nodes: NDArray[np.float64]
    log_weights: NDArray[np.float64]
    adaptive: bool  # whether the nodes follow each posterior, or lie where the prior puts them


class Walk(NamedTuple):
    """The current path. A node's mass is relative to the posterior at the mode."""

    chosen: NDArray[np.intp]  # [level]: the sibling that the path runs through
    path: NDArray[np.float64]  # (1, z) along the path, by depth
    exponent: LaneArray  # [level, sibling]
    scale: LaneArray  # [level, sibling]
    mass: LaneArray  # [level, sibling]: summed over the leaves below
    score: LaneArray  # [term, side, sibling]
    concavity: LaneArray  # [term, side, sibling]: empty unless it is needed
    branch_mass: LaneArray  # [branch]: its integral, given the trunk's node


@allocator
def new_walk(terms: int, factors: int, points: int, second_order: bool, dtype: DTypeLike) -> Walk:
    return Walk(
        np.empty(factors, np.intp),
        np.empty(1 + factors),
        zeros((factors, points), dtype),
        zeros((factors, points), dtype),
        zeros((factors, points), dtype),
        zeros((terms, 2, points), dtype),
        zeros((terms, 2, points * second_order), dtype),
        zeros((factors,), dtype),
    )


@inline
def before(coefficients: LaneArray, path: NDArray[np.float64], depth: int) -> Lanes:
    """Return the part of `coefficients @ (1, z)` that the siblings at this depth share."""
    total = coefficients[0]
    for b in range(1, depth + 1):
        total += coefficients[b] * path[b]
    return total
