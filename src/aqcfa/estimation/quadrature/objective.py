"""The log-likelihood by a model's estimates, with its derivatives: what all integrators share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from aqcfa.data.responses import Responses
from aqcfa.estimation.integration import Integration
from aqcfa.estimation.quadrature.prior import prior_at
from aqcfa.estimation.quadrature.trees import whole_grid
from aqcfa.estimation.quadrature.values import item_values
from aqcfa.kernels.lanes import WIDTH
from aqcfa.kernels.layout import MISSING, Layout
from aqcfa.kernels.patterns import Output, Patterns
from aqcfa.model.structure import structure_of
from aqcfa.model.table import Array, Model
from aqcfa.progress import advance
from aqcfa.threads import Result, in_order, split

# Singularity lies this many units of step length away, which is more than the longest step. A fit
# that lands right beside it early on cannot turn, and would end improper though a maximum exists.
_PRIOR_CAUTION = 5.0
_MIN_EXPLAINED_FOR_MEANS = 0.01  # the proportion of an item's variance that a factor explains
# Roughly, for a block of patterns: a term at one node, and an entry of the Hessian.
_SECONDS_PER_TERM, _SECONDS_PER_ENTRY = 1.5e-8, 2e-9
_MOST_BYTES = 10**9  # for the Hessians of all threads
DIFFERENCE = 1e-4  # a step of numerical differentiation, by the metric
# Within this squared distance, in standard errors, the information is as good as the same.
_SAME_PLACE = 0.01
_SINGLE_NOISE = 1e-7  # of a log-likelihood in single precision, relative to its size


@dataclass(frozen=True)
class Point:
    """The log-likelihood at some estimates. The information is empty unless it was asked for."""

    estimates: Array
    loglik: float
    gradient: Array
    information: Array
    noise: float = 0.0  # in the log-likelihood, if that was summed in single precision


class Neglected(NamedTuple):
    """An estimate of the error that no further points would remove."""

    loglik: float
    gradient: Array
    share: float  # its size relative to a correction, whose curvature the information lacks


class Wanted(NamedTuple):
    hessian: bool = False
    gradients: bool = False  # of each pattern
    posterior: bool = False


class Objective(ABC):
    """One model, data set and rule. Each pass starts from the `_state` that the last one left."""

    precision: type[np.floating] = np.float64  # of the kernels' arithmetic
    _layout: Layout
    _state: Array  # by block
    _prior_values: int  # how many the integrator adds to the items'

    def __init__(self, model: Model, responses: Responses, integration: Integration) -> None:
        self.model, self.integration = model, integration
        self._items, self._size = item_values(model), len(responses.counts)
        self._informed: Point | None = None
        regressors = np.ones((self._size, 1))
        if responses.covariates is not None:
            regressors = np.hstack([regressors, responses.covariates])
        self._regressors = regressors
        # The last block is filled with empty patterns that count for nothing.
        self._patterns = Patterns(
            _in_blocks(responses.patterns, MISSING),
            _in_blocks(responses.counts, 0),
            _in_blocks(regressors[:, self._items.regressors], 0),
        )

    @abstractmethod
    def _set_prior(self, estimates: Array, values: Array) -> None:
        """Get ready for passes at these estimates, and add the prior's values."""

    @abstractmethod
    def _add_by_prior(self, by_values: Array, by_estimates: Array) -> None:
        """Apply the prior's part of the chain rule, along the last axis."""

    @abstractmethod
    def _run(self, values: Array, wanted: Wanted, blocks: slice) -> tuple[Output, Array]:
        """Evaluate these blocks, and return their new state too."""

    @abstractmethod
    def _factor_moments(self, estimates: Array, posterior: Array) -> tuple[Array, Array]:
        """Turn the kernel's posterior into means and variances, as [pattern, factor]."""

    @abstractmethod
    def _work(self) -> tuple[float, int]:
        """Return a block's cost in terms at one node, and the number of its slots."""

    def _add_prior_curvature(self, gradient: Array, half: Array) -> None:  # noqa: B027
        """Add half the second derivatives of the prior's values, times the gradient by them."""

    def start_from(self, other: "Objective") -> None:
        if other._state.shape == self._state.shape:
            self._state = other._state

    def recentred(self, point: Point) -> Point:
        """Go on from the point last evaluated. Return it, after any change of the nodes."""
        return point

    def neglected(self, point: Point) -> Neglected:
        return Neglected(0.0, np.zeros_like(point.gradient), 0.0)

    def evaluate(self, estimates: Array, information: bool = False) -> Point | None:
        """Return the log-likelihood here, or None outside the parameter space."""
        if np.count_nonzero(self.model.disordered(estimates)):
            return None
        try:
            values = self._move_to(estimates)
        except np.linalg.LinAlgError:
            return None
        known = self._nearby_information(estimates) if information else np.empty((0, 0))
        loglik, gradient, state = 0.0, np.zeros(len(values)), np.empty(self._state.shape)
        half = np.zeros((len(values) if known is None else 0,) * 2)
        work = partial(self._run, values, Wanted(hessian=known is None))
        for blocks, (output, left) in self._pass(work, second_order=known is None):
            state[blocks] = left
            loglik += float(np.vdot(self._patterns.counts[blocks], output.logliks))
            gradient += output.gradient
            half += output.half_hessian
        if not math.isfinite(loglik + gradient.sum() + half.sum()):
            return None
        self._state, by_estimates = state, self._by_estimates(gradient)
        noise = _SINGLE_NOISE * abs(loglik) if self.precision == np.float32 else 0.0
        if known is not None:
            return Point(estimates, loglik, by_estimates, known, noise)
        half = self._by_estimates(self._by_estimates(half).T)
        self._add_prior_curvature(gradient, half)
        if len(self._items.regressors):
            half += 0.5 * self._mean_curvature(estimates, gradient)
        self._informed = Point(estimates, loglik, by_estimates, -(half + half.T), noise)
        return self._informed

    def _nearby_information(self, estimates: Array) -> Array | None:
        if self._informed is None or not self.integration.automatic:
            return None
        step, information = estimates - self._informed.estimates, self._informed.information
        return (
            information.copy() if step**2 @ np.abs(information.diagonal()) < _SAME_PLACE else None
        )

    def with_information(self, point: Point) -> Point:
        informed = point if point.information.size else self.evaluate(point.estimates, True)
        if informed is None:
            raise FloatingPointError("the information is not finite where the gradient is")
        return informed

    def _with_numerical_information(self, point: Point) -> Point | None:
        rows, estimates = [], point.estimates
        for step in np.diag(DIFFERENCE * self.step_metric(estimates).diagonal() ** -0.5):
            above = self.evaluate(estimates + step)
            below = self.evaluate(estimates - step)
            if above is None or below is None:
                return None
            rows.append((below.gradient - above.gradient) / (2 * step.sum()))
        information = np.reshape(rows, (len(estimates), len(estimates)))  # also if that is 0 by 0
        return replace(point, information=(information + information.T) / 2)

    def pattern_gradients(self, estimates: Array) -> Array:
        """Return the gradient of one person with each pattern, as [pattern, estimate]."""
        return self._by_pattern(
            estimates, Wanted(gradients=True), lambda output: self._by_estimates(output.gradients)
        )

    def posterior(self, estimates: Array) -> Array:
        """Return the factors' posterior mean and variance, as [pattern, factor, 2]."""

        def moments(output: Output) -> Array:
            return np.stack(self._factor_moments(estimates, output.posterior), axis=-1)

        result = self._by_pattern(estimates, Wanted(posterior=True), moments)
        if len(self._items.regressors):
            result[..., 0] += self._regressors @ self._means[len(self.model.items) :].T
        return result

    def _by_pattern(
        self, estimates: Array, wanted: Wanted, reduce: Callable[[Output], Array]
    ) -> Array:
        values = self._move_to(estimates)
        parts = self._pass(lambda blocks: reduce(self._run(values, wanted, blocks)[0]), False)
        by_block = np.concatenate([part for _, part in parts])
        return by_block.reshape(len(by_block) * WIDTH, *by_block.shape[2:])[: self._size]

    def step_metric(self, estimates: Array) -> Array:
        """Return the squared length of a step from here, such that a length of 1 is far.

        An item's parameters count against its latent response's spread, and the covariances
        against their distance from singularity, so that nearing one boundary slows nothing else.
        """
        model, (latent, in_prior) = self.model, self.model.latent
        precision = 1 / (model.common_variances(estimates) + model.error_variances(estimates))
        by_row = np.zeros(len(model.parameters))
        variances = model.factor_covariances(estimates).diagonal()
        model.loadings.store(precision[:, None] * variances, by_row)
        model.thresholds.store(precision[model.threshold_items], by_row)
        if len(self._items.regressors):
            spread = np.where(
                np.ptp(self._regressors, axis=0) > 0, self._regressors.var(axis=0), 1.0
            )
            # A collapsing factor's mean still moves its items, so it is scaled by their variances.
            effects = model.loadings.at(estimates) @ model.factor_effects(estimates)
            limits = (precision[:, None] * effects**2).max(axis=0) / _MIN_EXPLAINED_FOR_MEANS
            of_factors = np.where(limits > 0, np.minimum(1 / variances, limits), 1 / variances)
            model.regressions.store(np.outer(np.append(precision, of_factors), spread), by_row)
        metric = np.diag(model.nearest_estimates(by_row) * model.uses)
        axes = tuple(range(len(variances))) if model.disturbed.all() else whole_grid(model).axes
        relative = prior_at(latent, axes, estimates[in_prior].tobytes()).relative_metric
        metric[in_prior[:, None], in_prior] += _PRIOR_CAUTION**2 * relative
        return metric

    def _move_to(self, estimates: Array) -> Array:
        """Return the kernels' values. The factors are centred, and their means move the cuts."""
        values = self._items.at(estimates, self._prior_values)
        if self.model.is_higher_order:  # the integral would not mind a negative residual variance
            kept = self.model.disturbed
            np.linalg.cholesky(self.model.disturbances.at(estimates)[kept][:, kept])
        if len(used := self._items.regressors):
            structure, items = structure_of(self.model), len(self.model.items)
            self._means = structure.means(implied := structure.at(estimates), estimates)
            rates = structure.tie(structure.mean_rates(implied, self._means)[:items, used])
            values[self._items.regressions] = -self._means[:items, used].ravel()
            self._regression_rates = -rates.reshape(items * len(used), len(estimates))
        self._set_prior(estimates, values)
        return values

    def _by_estimates(self, by_values: Array) -> Array:
        """Apply the chain rule along the last axis."""
        result = self._items.by_estimates(by_values)
        self._add_by_prior(by_values, result)
        if len(self._items.regressors):
            result += by_values[..., self._items.regressions] @ self._regression_rates
        return result

    def _mean_curvature(self, estimates: Array, gradient: Array) -> Array:
        structure, items, by_mean = structure_of(self.model), len(self.model.items), 0 * self._means
        by_mean[:items, self._items.regressors] = -gradient[self._items.regressions].reshape(
            items, -1
        )
        return structure.tie_both(
            structure.mean_second_order(structure.at(estimates), self._means, by_mean)
        )

    def _blocks(self, blocks: slice) -> Patterns:
        answers, counts, regressors = self._patterns
        return Patterns(answers[blocks], counts[blocks], regressors[blocks])

    def _pass(
        self, work: Callable[[slice], Result], second_order: bool
    ) -> Iterator[tuple[slice, Result]]:
        """Do this work on each part of the data, and yield the results in order."""
        assert self.model.link
        (terms, slots), blocks = self._work(), len(self._state)
        per_block, per_part, threads = _SECONDS_PER_TERM * terms, 0.0, None
        if second_order:
            entries = (len(self._items.constant) + self._prior_values) ** 2
            per_block = 2 * per_block + _SECONDS_PER_ENTRY * slots**2
            per_part = _SECONDS_PER_ENTRY * (entries + WIDTH * slots**2)
            threads = 1 + _MOST_BYTES // (8 * (entries + WIDTH * slots**2))
        parts = split(blocks, per_block, per_part)
        task = f"{self.model.link.name}, {self.integration.points} points"
        for part, result in zip(parts, in_order(work, parts, threads), strict=True):
            advance(task, (part.stop - part.start) / blocks)
            yield part, result


def new_output(blocks: int, values: int, wanted: Wanted, dimensions: int) -> Output:
    return Output(
        np.empty((blocks, WIDTH)),
        np.zeros(values),
        np.zeros((values * wanted.hessian,) * 2),
        np.zeros((blocks, WIDTH, values * wanted.gradients)),
        np.zeros((blocks, WIDTH, dimensions * wanted.posterior, 1 + dimensions)),
    )


def _in_blocks(by_pattern: np.ndarray, filler: int) -> np.ndarray:
    blocks = -(-len(by_pattern) // WIDTH)
    padded = np.empty((blocks * WIDTH, *by_pattern.shape[1:]), by_pattern.dtype)
    padded[: len(by_pattern)], padded[len(by_pattern) :] = by_pattern, filler
    return padded.reshape(blocks, WIDTH, *by_pattern.shape[1:])
