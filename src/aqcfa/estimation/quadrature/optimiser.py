"""Maximise a log-likelihood by trust-region steps.

A gradient costs a fraction of the observed information, so BFGS updates carry the information
forward for as long as they make rapid progress. Only the exact information ends a run.
"""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple, cast

import numpy as np

from aqcfa.estimation.quadrature.objective import Point
from aqcfa.estimation.quadrature.summed import Likelihood
from aqcfa.estimation.runs import STATIONARY, Ending, Run, Step, room, solve
from aqcfa.model.blocks import Arrow, Symmetric, dense
from aqcfa.model.table import Array

_FIRST_RADIUS, _LARGEST_RADIUS, _SMALLEST_RADIUS = 2.0, 4.0, 1e-9
# Over this length the metric and the room hardly change, so away from an edge they are kept.
_SLIGHT_LENGTH, _CLEAR_ROOM = 0.1, 2.0
_NEAR = 0.05  # a squared step, in standard errors, over which the information hardly changes


class Manner(NamedTuple):
    stationary: float = STATIONARY  # the bound on the decrement
    rapid: float = 0.25  # the most that an updated information's step may leave of the decrement
    rounding: float = 1e-13  # of a log-likelihood, relative to its size
    # A supremum on an edge is never reached. A run stops with less room than this, or anywhere in
    # the improper zone once a step gains next to nothing.
    least_room: float = 0.01
    negligible_gain: float = 1e-6
    memory: int = 0  # how many of the last steps update a fresh information, if it is approximate


def maximise(
    objective: Likelihood,
    start: Point,
    max_iterations: int,
    guess: Array | None = None,
    manner: Manner = Manner(),  # noqa: B008 - it is immutable
) -> Run:
    """Climb from `start` until stationary, or until at a boundary.

    A `guess` at the information, such as that of a lower order, saves computing it at the start.
    """
    point = objective.with_information(start) if guess is None else start
    curvature = point.information if guess is None else guess
    trace = [Step(objective.integration.points, point.loglik, 0.0, np.nan, guess is None)]
    stationary, rapid, rounding, least_room, negligible_gain, memory = manner
    exact, secants = guess is None, deque[tuple[Array, Array]](maxlen=memory)
    radius, last_decrement, gain = _FIRST_RADIUS, np.inf, np.inf
    room_left = travelled = np.inf
    while True:
        if travelled > (_SLIGHT_LENGTH if room_left > _CLEAR_ROOM else 0.0):
            metric, travelled = objective.step_metric(point.estimates), 0.0
            room_left = room(objective.model, point.estimates)
        newton = solve(curvature, point.gradient)
        # Without a positive definite information, the metric says whether the gradient is nil.
        decrement = _decrement(point.gradient, newton, metric)
        ending: Ending | None = None
        if decrement < stationary:
            ending = "stationary"
        elif room_left < least_room or (room_left < 1 and gain < negligible_gain):
            ending = "boundary"
        elif len(trace) > max_iterations:
            ending = "iteration_limit"
        elif radius < _SMALLEST_RADIUS:
            ending = "stalled"
        if ending and exact:
            at = point.estimates, point.loglik, point.gradient, point.information
            return Run(*at, ending, len(trace) - 1, tuple(trace))
        if not exact and (ending or newton is None or decrement > rapid * last_decrement):
            point = objective.with_information(point)
            curvature, exact = _remembering(point.information, secants), True
            continue

        step, length = _bounded_step(curvature, point.gradient, newton, metric, radius)
        # If this step is as good as the one before, it is the last and needs the information.
        finishing = step is newton and decrement**2 < stationary * min(last_decrement, 1.0)
        trial = objective.evaluate(point.estimates + step, information=finishing)
        promised = step @ point.gradient - 0.5 * step @ curvature @ step
        actual = -np.inf if trial is None else trial.loglik - point.loglik + point.noise
        achieved = (actual + rounding * abs(point.loglik)) / promised
        if achieved > 0.75:
            radius = min(max(radius, 2 * length), _LARGEST_RADIUS)
        elif not achieved > 0.25 and (exact or trial is None):
            radius = length / (2 if trial is None else 4)
        if trial is not None and achieved > 0.01:
            change = point.gradient - trial.gradient
            secants.append((step, change))
            curvature = trial.information if finishing else _update(curvature, step, change)
            point, last_decrement, gain = objective.recentred(trial), decrement, actual
            trace.append(Step(objective.integration.points, point.loglik, length, decrement, exact))
            travelled += length
            exact = curvature is point.information
        elif trial is not None:
            last_decrement = decrement  # no progress: an updated information gives way


def _decrement(gradient: Array, newton: Array | None, metric: Array) -> float:
    if newton is None and (newton := solve(metric, gradient)) is None:
        # Beside an edge, rounding can leave the metric indefinite.
        return float(gradient @ np.linalg.solve(dense(metric), gradient))
    return float(gradient @ newton)


def _length(step: Array, metric: Symmetric) -> float:
    """Each group may go as far as it could alone."""
    square = metric.largest_square(step) if isinstance(metric, Arrow) else step @ metric @ step
    return float(np.sqrt(square))


def _bounded_step(
    curvature: Array, gradient: Array, newton: Array | None, metric: Array, radius: float
) -> tuple[Array, float]:
    """Return the least damped step that stays within the radius, and its length."""
    step, damping = newton, 0.0
    while step is None or (length := _length(step, metric)) > radius:
        # At a damping of |g| / radius the step would be short enough with no curvature at all.
        damping = 3 * damping or np.sqrt(_decrement(gradient, None, metric)) / radius / 81
        step = solve(curvature + damping * metric, gradient)
    return step, length


def _remembering(information: Array, secants: Iterable[tuple[Array, Array]]) -> Array:
    curvature = information
    for step, change in secants:
        if step @ change < step @ curvature @ step < _NEAR:
            curvature = _update(curvature, step, change)
    return curvature


def _update(curvature: Array, step: Array, change: Array) -> Array:
    """Apply the BFGS update, where it keeps a positive definite matrix so, and in its shape."""
    if isinstance(blocks := cast(Symmetric, curvature), Arrow):
        return cast(Array, blocks.updated(_update, step, change))
    expected = curvature @ step
    if min(step @ change, step @ expected) <= 0:
        return curvature
    pair = np.array([change, expected])
    updated: Array = (pair.T * ((1, -1) / (pair @ step))) @ pair
    updated += curvature
    return updated
