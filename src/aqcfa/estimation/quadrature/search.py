"""Estimate an integration's error, and rise through the methods and orders until it is small."""

from dataclasses import replace
from functools import cached_property
from operator import add, mul
from typing import Any, NamedTuple

import numpy as np

from aqcfa.data.responses import Responses
from aqcfa.errors import ModelError
from aqcfa.estimation.groups import samples_by_group
from aqcfa.estimation.integration import Integration
from aqcfa.estimation.quadrature.fitting import IMPOSSIBLE
from aqcfa.estimation.quadrature.integrators import ladders, objective_of_groups
from aqcfa.estimation.quadrature.objective import Point
from aqcfa.estimation.quadrature.polishing import FAR_OFF, Curvature, curvatures_of, joined
from aqcfa.estimation.quadrature.summed import Likelihood, parts_of
from aqcfa.estimation.runs import solve
from aqcfa.model.standardizing import standardized
from aqcfa.model.table import Array, Model

LOGLIK_TOLERANCE, ESTIMATE_TOLERANCE, SE_TOLERANCE = 0.05, 0.001, 0.01
# The next order has an error too, so it may differ by only this share of a tolerance.
_BETWEEN_ORDERS = 0.5
# The standard errors are the next order's. Their error is at most this share of the difference.
_LEFT_AT_NEXT_ORDER = 0.25
_SAMPLED_PATTERNS, _FEW_PATTERNS = 500, 1000


class Error(NamedTuple):
    loglik: float
    estimate: float = 0.0  # the largest, standardized
    se: float = 0.0  # the largest, relative

    @property
    def share(self) -> float:
        return max(
            self.loglik / LOGLIK_TOLERANCE,
            self.estimate / ESTIMATE_TOLERANCE,
            self.se / SE_TOLERANCE,
        )


class Errors(NamedTuple):
    of_order: Error  # as the next order shows
    of_method: Error

    @property
    def total(self) -> Error:
        return Error(*map(add, *self))

    @property
    def of_loglik(self) -> "Errors":
        return Errors(Error(self.of_order.loglik), Error(self.of_method.loglik))

    def shares(self) -> tuple[float, float]:
        """Return how much of its allowance the order uses, and how much the method."""
        method = self.of_method.share
        return self.of_order.share / min(max(1 - method, 0.1), _BETWEEN_ORDERS), method / 0.9

    @property
    def settled(self) -> bool:
        return bool(max(self.shares()) <= 1)


class Search:
    """Where the search stands among the methods and their orders. The last order only checks."""

    def __init__(self, model: Model, responses: Responses, adaptive: bool) -> None:
        self._model, self._ladders = model, ladders(model, adaptive)
        self._samples = samples_by_group(model, responses)
        self._cheaper: tuple[list[Integration], float] | None = None  # the last method, its error
        self._finer: Likelihood | None = None  # the last check's, whose passes a next order reuses
        if len(self._ladders[0]) < 2:
            raise ModelError(
                f"The grid over these {len(model.factors)} factors is too large for gh. Use aq."
            )

    @cached_property
    def objective(self) -> Likelihood:
        return self._objective(0)

    def _objective(self, rung: int, like: Likelihood | None = None) -> Likelihood:
        return objective_of_groups(self._model, self._samples, self._ladders[0][rung], like)

    def begin(self, estimates: Array) -> tuple[Point, Any]:
        """Choose a first rule, and guess the information, from some of the patterns."""
        whole, self._samples = self._samples, [_some_patterns(sample) for sample in self._samples]
        if all(part is sample for part, sample in zip(self._samples, whole, strict=True)):
            # A whole run costs little more than a check.
            return self.objective.evaluate(estimates, True) or self.first_adequate(estimates), None
        point = self.first_adequate(estimates, slack=2)
        guess = self.objective.with_information(point).information
        self._samples, self._finer = whole, None
        self.objective = self._objective(0)
        return self.resume(estimates, is_trusted=True), guess

    def resume(self, estimates: Array, is_trusted: bool) -> Point:
        """Return a start for a run, by a rule that is checked here unless it is trusted."""
        point = self.objective.evaluate(estimates) if is_trusted else None
        return point or self.first_adequate(estimates)

    def errors(self, point: Point, at_optimum: bool = False) -> tuple[Errors, Any]:
        """Judge the point, and return the best information that is known there.

        The estimates are judged if it has its information, and at an optimum their errors too.
        """
        objective, model = self.objective, self._model
        finer = self._finer = self._objective(1, objective)
        # The information can need more nodes than the gradient: given a general factor, and where
        # few patterns determine an estimate poorly.
        is_small = sum(len(sample.counts) for sample in self._samples) <= _FEW_PATTERNS
        informed = at_optimum and (is_small or objective.integration.method == "conditioned")
        if (there := finer.evaluate(point.estimates, informed)) is None:
            return Errors(Error(np.inf), Error(0.0)), point.information
        there = there if informed else replace(there, information=point.information)
        parts = parts_of(objective, point)
        left_out, rates, shares = zip(*(g.neglected(part) for g, part in parts), strict=True)
        logliks = abs(there.loglik - point.loglik), sum(left_out)
        gradients = there.gradient - point.gradient, model.add_up(rates)
        shifts = [shift(model, there, gradient) for gradient in gradients]
        errors = Errors(*map(Error, logliks, shifts))
        if not at_optimum or not model.free_count or not self._may_end(errors):
            return errors, there.information

        curvatures = curvatures_of(finer, there)
        if informed:
            pairs = zip(curvatures, parts, strict=True)
            change = max(each.difference_of_errors(part.information) for each, (_, part) in pairs)
            by_order = errors.of_order._replace(se=_LEFT_AT_NEXT_ORDER * change)
            errors = Errors(by_order, errors.of_method)
        if (informed and not any(shares)) or not self._may_end(errors):
            return errors, there.information

        people = (sample.counts.sum() for sample in self._samples)
        changes = list(map(Curvature.polish, curvatures, people))
        there = replace(there, information=joined(model, curvatures))
        if max(changes) > FAR_OFF:
            shifts = [shift(model, there, gradient) for gradient in gradients]
        by_method = max(map(mul, shares, changes)) if max(changes) < np.inf else np.inf
        errors = Errors(*map(Error, logliks, shifts, (errors.of_order.se, by_method)))
        return errors, there.information

    def _may_end(self, errors: Errors) -> bool:
        return errors.settled or (not self._ladders[1:] and errors.shares()[0] <= 1)

    def advance(self, to_another_method: bool) -> bool:
        """Take the next order or method, and say whether there was one."""
        ladder, *others = self._ladders
        if not to_another_method and ladder[2:]:
            self._ladders = [ladder[1:], *others]
        elif others:
            self._ladders = others
        else:
            return False
        is_at_hand = self._finer and self._finer.integration == self._ladders[0][0]
        self.objective = (is_at_hand and self._finer) or self._objective(0, self.objective)
        return True

    def improve(self, errors: Errors, slack: float = 1.0) -> bool:
        order, method = errors.shares()
        ladder, changing = self._ladders[0], method > slack and order < 10 * method
        if changing and self._cheaper and not self._ladders[1:] and method > self._cheaper[1] / 2:
            # No method will settle, and this one is not worth its cost.
            self._ladders, self._cheaper = [self._cheaper[0]], None
            self.objective = self._objective(0)
            return True
        if changing and self._ladders[1:]:
            self._cheaper = ladder, method
        return max(order, method) > slack and self.advance(changing)

    def first_adequate(self, estimates: Array, slack: float = 1.0) -> Point:
        """Rise until the log-likelihood here is about right, which needs no fitting."""
        while True:
            if (point := self.objective.evaluate(estimates)) is None:
                if not self.advance(to_another_method=True):
                    raise ModelError(IMPOSSIBLE)
            elif not self.improve(self.errors(point)[0], slack):
                return point


def shift(model: Model, point: Point, gradient: Array) -> float:
    """Return the most that a Newton step on this gradient moves a standardized estimate."""
    is_known = point.information.size and gradient.any()
    if not is_known or (step := solve(point.information, gradient)) is None:
        return 0.0
    before, after = (standardized(model, point.estimates + k * step) for k in (0, 1))
    largest = float(np.abs(after - before).max())
    return np.inf if np.isnan(largest) else largest


def _some_patterns(responses: Responses) -> Responses:
    """Let some of the patterns stand for all. Among them is one with each answer."""
    patterns, step = responses.patterns, len(responses.counts) // _SAMPLED_PATTERNS
    if step < 2:
        return responses
    # Each person has the same chance, so no common pattern is missed.
    stride = responses.counts.sum() * step / len(patterns)
    counts = stride * np.diff(np.round(responses.counts.cumsum() / stride), prepend=0.0)
    for rank in range(patterns.max() + 1):
        lacking = np.flatnonzero(~(patterns[counts > 0] == rank).any(axis=0))
        counts = np.where((patterns[:, lacking] == rank).any(axis=1), responses.counts, counts)
    kept, covariates = counts > 0, responses.covariates
    covariates = None if covariates is None else covariates[kept]
    return replace(responses, patterns=patterns[kept], counts=counts[kept], covariates=covariates)
