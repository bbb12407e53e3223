"""The log-likelihood on a Gauss-Hermite grid, adaptive or plain."""

from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from typing import Self

import numpy as np

from aqcfa.data.responses import Responses
from aqcfa.estimation.integration import Integration
from aqcfa.estimation.quadrature.objective import Objective, Point, Wanted, new_output
from aqcfa.estimation.quadrature.prior import prior_at
from aqcfa.estimation.quadrature.rules import MOST_NODES, gauss_hermite
from aqcfa.estimation.quadrature.trees import Tree, shallowest_tree, whole_grid
from aqcfa.estimation.quadrature.values import Term, item_values
from aqcfa.kernels.lanes import WIDTH
from aqcfa.kernels.layout import FAR, PRIOR, Layout
from aqcfa.kernels.likelihood import evaluate_patterns
from aqcfa.kernels.patterns import Output
from aqcfa.kernels.walk import Rule
from aqcfa.model.table import Array, Model

_GENTLE = 30.0  # the largest loading or threshold for which a mode is sought from 0


def tree_for(model: Model, points: int, automatic: bool) -> Tree:
    """At a given order, keep the factors' order if that can be afforded.

    The exact information over branches takes two passes for each estimate, so they must pay.
    """
    whole = whole_grid(model)
    if automatic:
        return shallowest_tree(model, reordering=True)
    if points ** (whole.depth - 1) < model.free_count:
        return whole
    if points ** (tree := shallowest_tree(model, reordering=False)).depth > MOST_NODES:
        tree = shallowest_tree(model, reordering=True)
    pays = points ** (whole.depth - tree.depth) >= model.free_count
    return tree if pays or points**whole.depth > MOST_NODES else whole


@lru_cache(maxsize=256)
def _lay_out(model: Model, tree: Tree) -> Layout:
    """The prior's values are the rows of R."""
    assert model.link
    items, level_of = item_values(model), {factor: k for k, factor in enumerate(tree.axes)}
    terms, (depths, lineage, _, _) = [], tree.shape()
    for item, positions in enumerate(items.slopes):
        slopes = sorted((level_of[factor], position) for factor, position in positions.items())
        terms.append(Term(slopes[-1][0] if slopes else 0, model.link.code, slopes, item))
    for level, depth in enumerate(depths):
        row = len(items.constant) + level * len(depths)
        terms.append(Term(level, PRIOR, [(k, row + k) for k in lineage[level, : depth + 1]]))
    return items.lay_out(terms, tree)


@lru_cache(maxsize=256)
def _cost(model: Model, tree: Tree, points: int) -> float:
    layout = _lay_out(model, tree)
    nodes = float(points) ** (layout.depth[layout.level] + 1)
    return float((nodes + 5).sum()) * (1 + bool(tree.branches))


class GridObjective(Objective):
    """The state is each pattern's mode."""

    def __init__(self, model: Model, responses: Responses, integration: Integration) -> None:
        super().__init__(model, responses, integration)
        self.tree = tree_for(model, integration.points, integration.automatic)
        self._layout, size = _lay_out(model, self.tree), len(self.tree.axes)
        self._root, self._prior_values = slice(len(self._items.constant), None), size**2
        self._state = np.zeros((len(self._patterns.counts), WIDTH, size))
        # With as many points as the automatic rule takes, the nodes' movement hardly matters.
        self._frozen = integration.automatic and bool(self.tree.branches)

    def sketched(self, points: int) -> Self:
        """Return a cheaper objective for the first steps: at this order, with a frozen Hessian."""
        sketch = copy(self)
        sketch.integration, sketch._frozen = replace(self.integration, points=points), True
        return sketch

    def evaluate(self, estimates: Array, information: bool = False) -> Point | None:
        # Single precision serves until it fails, or until the exact information is wanted.
        hurried = self.precision == np.float32 and (self._frozen or not information)
        if hurried and (point := super().evaluate(estimates, information)):
            return point
        self.precision = np.float64
        if self._frozen or not self.tree.branches:
            return super().evaluate(estimates, information)
        point = super().evaluate(estimates)
        if point is None or not information:
            return point
        exact = self._with_numerical_information(point)
        return exact or self.sketched(self.integration.points).evaluate(estimates, True)

    def _set_prior(self, estimates: Array, values: Array) -> None:
        latent, in_prior = self.model.latent
        self._prior = prior_at(latent, self.tree.axes, estimates[in_prior].tobytes())
        values[self._root] = self._prior.root.ravel()
        if not self._state.any():
            self._prepare_modes(values)

    def _prepare_modes(self, values: Array) -> None:
        """Steepen the items by stages: from 0, no search could climb a very steep Gumbel tail."""
        of_items, sizes = slice(self._root.start), np.abs(values[: self._root.start])
        steepest, reached = sizes[sizes < FAR].max(), _GENTLE
        while reached < steepest:
            gentler, laplace = values.copy(), self.sketched(1)
            gentler[of_items] *= reached / steepest
            parts = laplace._pass(partial(laplace._run, gentler, Wanted()), second_order=False)
            self._state = np.nan_to_num(np.concatenate([modes for _, (_, modes) in parts]))
            reached *= 3

    def _add_by_prior(self, by_values: Array, by_estimates: Array) -> None:
        rates = self._prior.root_derivatives.reshape(-1, self._prior_values)
        by_estimates[..., self.model.latent.indices] += by_values[..., self._root] @ rates.T

    def _add_prior_curvature(self, gradient: Array, half: Array) -> None:
        in_prior = self.model.latent.indices
        by_root = gradient[self._root].reshape(self._prior.root.shape)
        half[in_prior[:, None], in_prior] += 0.5 * self._prior.second_order(by_root)

    def _run(self, values: Array, wanted: Wanted, blocks: slice) -> tuple[Output, Array]:
        patterns, modes = self._blocks(blocks), self._state[blocks].copy()
        output = new_output(len(modes), len(values), wanted, len(self.tree.axes))
        rule = Rule(*gauss_hermite(self.integration.points), self.integration.method != "plain")
        rounded = values.astype(self.precision)
        evaluate_patterns(self._layout, rule, rounded, patterns, self._frozen, modes, output)
        return output, modes

    def _factor_moments(self, estimates: Array, posterior: Array) -> tuple[Array, Array]:
        covariances, axes = self.model.factor_covariances(estimates), list(self.tree.axes)
        regression = np.linalg.solve(covariances[axes][:, axes], covariances[axes])
        unexplained = (covariances - covariances[:, axes] @ regression).diagonal()
        variances = ((posterior[..., 1:] @ regression) * regression).sum(axis=-2) + unexplained
        return posterior[..., 0] @ regression, variances

    def _work(self) -> tuple[float, int]:
        return _cost(self.model, self.tree, self.integration.points), len(self._layout.role)
