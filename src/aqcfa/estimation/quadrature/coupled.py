"""The log-likelihood by one quadrature for each site, coupled by expectation propagation."""

from typing import NamedTuple

import numpy as np

from aqcfa.data.responses import Responses
from aqcfa.estimation.integration import Integration
from aqcfa.estimation.quadrature.objective import Neglected, Objective, Point, Wanted, new_output
from aqcfa.estimation.quadrature.sites import rules_for, sites_of
from aqcfa.kernels.coupled.correction import DEGREE
from aqcfa.kernels.coupled.hessian import Directions
from aqcfa.kernels.coupled.likelihood import Settings, SitePrior, evaluate_coupled
from aqcfa.kernels.coupled.sites import STATE_SIZE, Rules
from aqcfa.kernels.lanes import WIDTH
from aqcfa.kernels.patterns import Output, Patterns
from aqcfa.model.structure import structure_of
from aqcfa.model.table import Array, Model

_FAR_FROM_NODES = 0.15  # a relative change of a value or a covariance
_CAUTION = 2.0  # how much larger than its first terms all that is neglected may be


class Nodes(NamedTuple):
    """Where they were placed. The state has each pattern's centres and spreads."""

    values: Array
    covariances: Array
    rules: Rules
    general: Array  # the sites' loadings on a direction that they are conditioned on, or zeros
    outer: tuple[Array, Array] | None = None  # its nodes and log weights, as [block, node, lane]


class CoupledObjective(Objective):
    """The state is each site's nodes and stand-in. The prior's values are the sites' directions."""

    def __init__(self, model: Model, responses: Responses, integration: Integration) -> None:
        super().__init__(model, responses, integration)
        (self._sites, self._in_sites), self._layout = sites_of(model)
        self._structure = structure_of(self._sites)
        self._prior_values = len(self._structure.rows)
        self._is_curved = any(p.op == "=~" for p in self._structure.rows)  # or else linear
        self._state = np.zeros(
            (len(self._patterns.counts), len(self._sites.items), STATE_SIZE, WIDTH)
        )
        self._nodes: Nodes | None = None
        self._kept: tuple[Nodes | None, Array] | None = None  # what a trial step starts from
        self._degree, self._sizes = DEGREE, np.empty((0, 3, WIDTH))

    def evaluate(self, estimates: Array, information: bool = False) -> Point | None:
        point = super().evaluate(estimates, information)
        if point and self._kept is None:
            self._kept = self._nodes, self._state
        return point

    def recentred(self, point: Point) -> Point:
        """A long step moves the nodes. Short ones must not: their gain could be lost in that."""
        self._kept = kept = self._nodes, self._state
        if self._from_nodes < _FAR_FROM_NODES / 2:
            return point
        self._kept = None, self._state
        moved = self.evaluate(point.estimates)
        self._kept = (self._nodes, self._state) if moved else kept
        return moved or point

    def _distance(self, values: Array) -> float:
        if (nodes := self._nodes) is None:
            return np.inf
        spread = np.sqrt(nodes.covariances.diagonal() - nodes.general**2)
        changes = (
            (values - nodes.values) / (1 + np.abs(nodes.values) / 2),
            (self._implied.matrix - nodes.covariances) / np.outer(spread, spread),
        )
        return float(max(np.abs(change).max() for change in changes))

    def neglected(self, point: Point) -> Neglected:
        """Take the neglected terms to have the correction's derivatives, in proportion."""
        if len(self._sites.items) == 1:
            return super().neglected(point)
        self._degree, self._sizes = 0, np.zeros((len(self._state), 3, WIDTH))
        uncorrected = self.evaluate(point.estimates)
        sizes, self._degree, self._sizes = self._sizes, DEGREE, self._sizes[:0]
        if uncorrected is None:
            return Neglected(np.inf, point.gradient, 1.0)
        counts, left_out = self._patterns.counts, sizes[:, 1:]
        systematic = np.abs(np.einsum("bl,bkl->k", counts, left_out)).sum()
        error = _CAUTION * (systematic + np.sqrt(np.einsum("bl,bkl->", counts, left_out**2)))
        share = min(_CAUTION * error / max(np.vdot(counts, np.abs(sizes[:, 0])), 1e-12), 1.0)
        return Neglected(float(error), share * (point.gradient - uncorrected.gradient), share)

    def _set_prior(self, estimates: Array, values: Array) -> None:
        model, sites = self.model, len(self._sites.items)
        np.linalg.cholesky(
            model.factor_covariances(estimates)[model.integrated][:, model.integrated]
        )
        self._implied = implied = self._structure.at(estimates[self._in_sites])
        if self._is_curved or self._kept is None:
            sides = self._structure.joint_directions(implied, slice(sites))
            self._directions = _directions(np.hstack(sides).T)
        self._nodes, self._state = self._kept or (None, self._state)
        self._from_nodes = self._distance(values)
        self._adapting = self._from_nodes > _FAR_FROM_NODES
        if self._adapting:
            self._nodes, self._from_nodes = self._placed(estimates, values), 0.0

    def _placed(self, estimates: Array, values: Array, general: Array | float = 0.0) -> Nodes:
        covariances = self._implied.matrix
        variances = covariances.diagonal() - general**2
        rules = rules_for(self.model, values, variances, self.integration.points)
        return Nodes(values, covariances, rules, general + 0 * variances)

    def _add_by_prior(self, by_values: Array, by_estimates: Array) -> None:
        by_rows = by_values[..., len(self._items.constant) :]
        by_estimates[..., self._in_sites] += self._structure.tie(by_rows)

    def _run(self, values: Array, wanted: Wanted, blocks: slice) -> tuple[Output, Array]:
        state = self._state[blocks].copy()
        means = np.zeros((len(state), len(self._sites.items), WIDTH))
        settings = Settings(self._adapting, self._degree)
        return self._call(
            values, wanted, self._blocks(blocks), means, state, settings, self._sizes[blocks]
        ), state

    def _call(
        self,
        values: Array,
        wanted: Wanted,
        patterns: Patterns,
        means: Array,
        state: Array,
        settings: Settings,
        sizes: Array,
    ) -> Output:
        is_curved = wanted.hessian and self._is_curved
        wanted = wanted._replace(posterior=wanted.posterior or is_curved)
        output = new_output(len(state), len(values), wanted, len(self._sites.items))
        assert self._nodes
        left = self._implied.matrix - np.outer(self._nodes.general, self._nodes.general)
        prior = SitePrior(means, left, self._directions)
        evaluate_coupled(
            self._layout, self._nodes.rules, values, prior, patterns, settings, state, output, sizes
        )
        if is_curved:
            by_entry, first = (
                np.tensordot(patterns.counts, output.posterior[..., 1:]),
                len(self._items.constant),
            )
            output.half_hessian[first:, first:] += 0.5 * self._structure.second_order(
                self._implied, by_entry
            )
        return output

    def _factor_moments(self, estimates: Array, posterior: Array) -> tuple[Array, Array]:
        with_sites = self._implied.joint[: len(self._sites.items), len(self._sites.items) :]
        means = posterior[..., 0] @ with_sites
        squares = ((posterior[..., 1:] @ with_sites) * with_sites).sum(axis=-2)
        return means, self._implied.factor_covariances.diagonal() + squares - means**2

    def _work(self) -> tuple[float, int]:
        assert self._nodes
        sites, nodes = len(self._sites.items), self._nodes.rules.points[self._layout.level].sum()
        return float(1.5 * nodes + sites**3 / 10), len(self._layout.role) + self._prior_values


def _directions(sides: Array) -> Directions:
    distinct: dict[bytes, int] = {}
    which = np.array([distinct.setdefault(s.tobytes(), len(distinct)) for s in sides], np.intp)
    vectors = np.empty((len(distinct), sides.shape[1]))
    vectors[which] = sides
    return Directions(vectors, *which.reshape(2, -1))
