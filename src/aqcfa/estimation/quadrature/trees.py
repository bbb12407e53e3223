"""Split a model's factors into a trunk, and branches that are independent given the trunk."""

from functools import lru_cache
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from aqcfa.model.identification import shrink_to_valid
from aqcfa.model.table import Indices, Mask, Model


class Tree(NamedTuple):
    trunk: tuple[int, ...]  # factors
    branches: tuple[tuple[int, ...], ...] = ()  # none, or two or more

    @property
    def axes(self) -> tuple[int, ...]:
        return (*self.trunk, *chain(*self.branches))

    @property
    def depth(self) -> int:
        """The grid costs Q to this power."""
        return len(self.trunk) + max(map(len, self.branches), default=0)

    def shape(self) -> tuple[Indices, Indices, Indices, Indices]:
        """Return the layout's `depth`, `lineage`, `end` and `branches`."""
        trunk, size = len(self.trunk), len(self.axes)
        starts = list(accumulate(map(len, self.branches), initial=trunk))
        depths, ends = np.arange(size), np.full(size, size)
        lineage = np.tile(np.arange(self.depth), (size, 1))
        for start, branch in zip(starts, self.branches, strict=False):
            levels = slice(start, start + len(branch))
            depths[levels] -= start - trunk
            lineage[levels, trunk:] += start - trunk
            ends[levels] = levels.stop
        return depths, lineage, ends, np.array(starts)


@lru_cache(maxsize=256)
def whole_grid(model: Model) -> Tree:
    return Tree(tuple(np.flatnonzero(model.integrated).tolist()))


@lru_cache(maxsize=256)
def shallowest_tree(model: Model, reordering: bool) -> Tree:
    """A trunk of the first factors leaves the grid's value as it is. Any other moves the nodes."""
    candidates = [whole_grid(model).trunk]
    if model.is_higher_order and model.disturbed.all():
        candidates.append(tuple(range(len(model.factors))))
    trees = []
    for axes in candidates:
        linked, trunk, rest = _linked(model, list(axes)), list[int](), list(range(len(axes)))
        trees.append(Tree(axes))
        while len(rest) > 1 and len(trunk) < min(tree.depth for tree in trees) - 1:
            if len(parts := _components(linked, rest)) > 1:
                named = [tuple(axes[k] for k in part) for part in (trunk, *parts)]
                trees.append(Tree(named[0], tuple(named[1:])))
            hub = (
                linked[rest][:, rest].sum(axis=1).argmax()
                if reordering or model.is_higher_order
                else 0
            )
            trunk.append(rest.pop(hub))
    return min(trees, key=lambda tree: tree.depth)


def _linked(model: Model, axes: list[int]) -> Mask:
    """Two factors are linked if they share an item, or are dependent given the others."""
    generic = np.random.default_rng(0).uniform(0.05, 0.15, len(model.parameters))
    generic[[p.lhs == p.rhs or p.op == "=~" for p in model.parameters]] += 0.8
    covariances = model.factor_covariances(shrink_to_valid(model, model.nearest_estimates(generic)))
    precision, present = np.linalg.inv(covariances[axes][:, axes]), model.loadings.present[:, axes]
    spread = np.sqrt(precision.diagonal())
    return np.asarray(
        (np.abs(precision) > 1e-11 * np.outer(spread, spread)) | (present.T @ present)
    )


def _components(linked: Mask, among: list[int]) -> list[tuple[int, ...]]:
    reach = linked[among][:, among]
    for _ in range(len(among).bit_length()):
        reach = reach @ reach
    return list(dict.fromkeys(tuple(np.array(among)[row].tolist()) for row in reach))


def least_depth(model: Model, points: object = None) -> int:
    """Return the power of Q that the grid costs. A grid of a few nodes is not worth a search."""
    if model.groups:
        return max(least_depth(group, points) for group, _ in model.by_group)
    whole = whole_grid(model).depth
    return (
        whole
        if isinstance(points, int) and points**whole <= 10_000
        else shallowest_tree(model, True).depth
    )
