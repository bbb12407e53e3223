"""The coupled log-likelihood given one general direction, with a quadrature over that too.

Write the sites as a g + e, for a standard normal g. The integral is the same for any a. With the
right one, factors that correlate highly are nearly independent given g.
"""

from dataclasses import replace

import numpy as np

from aqcfa.data.responses import Responses
from aqcfa.estimation.integration import Integration
from aqcfa.estimation.quadrature.coupled import CoupledObjective, Nodes
from aqcfa.estimation.quadrature.objective import Wanted
from aqcfa.estimation.quadrature.rules import site_rule
from aqcfa.kernels.coupled.likelihood import Settings
from aqcfa.kernels.patterns import Output, Patterns
from aqcfa.model.table import Array, Model

_TYPICAL_INFORMATION = 3.0  # of a factor's items, for a variance of 1


def general_direction(covariances: Array) -> Array:
    """Return the factors' loadings on the g that best cancels their partial correlations.

    Knowing g adds b b' to their precision, so what it leaves is always positive definite.
    """
    precision = np.linalg.inv(covariances)
    units = (precision.diagonal() + _TYPICAL_INFORMATION / covariances.diagonal()) ** -0.5
    coupling = -precision * np.outer(units, units)
    np.fill_diagonal(coupling, 0.0)
    for _ in range(30):
        values, vectors = np.linalg.eigh(coupling)
        leading = np.sqrt(max(values[-1], 0.0)) * vectors[:, -1]
        np.fill_diagonal(coupling, leading**2)
    weights = leading / units
    return np.asarray(covariances @ weights / np.sqrt(1 + weights @ covariances @ weights))


class ConditionedObjective(CoupledObjective):
    """The state has an axis for the nodes of g, after the blocks."""

    def __init__(self, model: Model, responses: Responses, integration: Integration) -> None:
        super().__init__(model, responses, integration)
        self._pilot = CoupledObjective(model, responses, replace(integration, method="coupled"))
        self._state = np.repeat(self._state[:, None], integration.outer_points, axis=1)

    def _placed(self, estimates: Array, values: Array, general: Array | float = 0.0) -> Nodes:
        """Each pattern's nodes follow the posterior of g, as the unconditioned rule has it."""
        kept, pilot = self.model.integrated, self._pilot
        direction = general_direction(self.model.factor_covariances(estimates)[kept][:, kept])
        loadings = self._sites.loadings.at(estimates[self._in_sites])[:, kept] @ direction
        pilot._move_to(estimates)

        def moments(blocks: slice) -> tuple[Array, Array, Array]:
            output, state = pilot._run(values, Wanted(posterior=True), blocks)
            by_g = loadings @ output.posterior
            return by_g[..., 0], 1 + by_g[..., 1:] @ loadings, state

        parts = zip(*(part for _, part in pilot._pass(moments, False)), strict=True)
        means, squares, state = (np.nan_to_num(np.concatenate(by_part)) for by_part in parts)
        pilot._state, self._state = state, np.broadcast_to(state[:, None], self._state.shape)
        spread = np.sqrt(np.clip(squares - means**2, 1e-3, 1.0))[:, None]
        nodes, log_weights = (
            column[:, None] for column in site_rule(self.integration.outer_points)
        )
        nodes = means[:, None] + spread * nodes
        outer = nodes, log_weights + np.log(spread) - nodes**2 / 2
        return super()._placed(estimates, values, loadings)._replace(outer=outer)

    @np.errstate(invalid="ignore")
    def _run(self, values: Array, wanted: Wanted, blocks: slice) -> tuple[Output, Array]:
        assert self._nodes
        assert self._nodes.outer
        state, patterns = self._state[blocks].copy(), self._blocks(blocks)
        nodes, log_weights = (by_block[blocks] for by_block in self._nodes.outer)
        repeated = Patterns._make(np.repeat(by_block, nodes.shape[1], 0) for by_block in patterns)
        means = self._nodes.general[:, None] * nodes.reshape(-1, 1, nodes.shape[2])
        flat = state.reshape(-1, *state.shape[2:])
        sizes = np.zeros((len(means) if len(self._sizes) else 0, *self._sizes.shape[1:]))
        settings, each = (
            Settings(self._adapting, self._degree),
            Wanted(False, True, wanted.posterior),
        )
        given = self._call(values, each, repeated, means, flat, settings, sizes)
        joint = given.logliks.reshape(nodes.shape) + log_weights
        logliks = np.logaddexp.reduce(joint, axis=1)
        weights = np.exp(joint - logliks[:, None])

        def mean(by_node: Array) -> Array:
            by_node = by_node.reshape(*nodes.shape, *by_node.shape[2:])
            return np.asarray(np.einsum("bnl,bnl...->bl...", weights, by_node))

        if len(sizes):
            self._sizes[blocks] = mean(sizes.swapaxes(1, 2)).swapaxes(1, 2)
        gradients, half = mean(given.gradients), given.half_hessian
        if wanted.hessian:  # Louis: the mean of the Hessians, plus the gradient's variance
            counts = (weights * patterns.counts[:, None]).reshape(repeated.counts.shape)
            weighted, settings = repeated._replace(counts=counts), Settings(False, self._degree)
            half = self._call(
                values, wanted, weighted, means, flat, settings, sizes[:0]
            ).half_hessian
            centred = given.gradients.reshape(*nodes.shape, -1) - gradients[:, None]
            rows = centred.reshape(counts.size, -1) * np.sqrt(counts.reshape(-1, 1))
            half += 0.5 * rows.T @ rows
        gradient = np.tensordot(patterns.counts, gradients)
        return Output(logliks, gradient, half, gradients, mean(given.posterior)), state

    def _work(self) -> tuple[float, int]:
        terms, slots = super()._work()
        return self.integration.outer_points * terms, slots
