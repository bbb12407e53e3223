"""Hamiltonian Monte Carlo on the factors' posterior, with one chain in each lane.

A position is on axes where the prior is standard normal. Momenta are whitened.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aqcfa.kernels.arrays import LaneArray, by_lane, zeros
from aqcfa.kernels.compilation import entry_point, inline, routine
from aqcfa.kernels.lanes import WIDTH, Lanes, log, where
from aqcfa.kernels.layout import LOWER, UPPER
from aqcfa.kernels.links import evaluate_term

_LEAPS = 4  # in a transition
_SCALES_AT_ONCE = 8  # whose product cannot underflow


class People(NamedTuple):
    cuts: NDArray[np.float64]  # [person, item * 2]: around the answer, less the prior's mean
    whiteners: NDArray[np.float64]  # [person, axis * axis]: lower triangular
    starts: NDArray[np.float64]  # [person, axis]


class Chances(NamedTuple):
    """The random numbers, as [transition, person, number]."""

    momenta: NDArray[np.float64]
    steps: NDArray[np.float64]
    allowances: NDArray[np.float64]  # exponential: the energy that a move may lose


@inline
def _load(table: NDArray[np.float64], first: int, target: LaneArray) -> None:
    """Spare lanes repeat the last person."""
    entries = by_lane(target)
    for lane in range(WIDTH):
        for k in range(len(target)):
            entries[k, lane] = table[min(first + lane, len(table) - 1), k]


@inline
def _half_square(vector: LaneArray) -> Lanes:
    total = 0.0
    for k in range(len(vector)):
        total += vector[k] * vector[k]
    return 0.5 * total


@routine
def _posterior(
    link: int,
    slopes: NDArray[np.float64],
    cuts: LaneArray,
    position: LaneArray,
    gradient: LaneArray,
    height: LaneArray,
) -> None:
    """Find the gradient of its logarithm, and that too unless `height` is empty."""
    total, scale = -_half_square(position), 1.0
    for k in range(len(position)):
        gradient[k] = -position[k]
    for j in range(len(slopes)):
        shift = slopes[j, 0] * position[0]
        for k in range(1, len(position)):
            shift += slopes[j, k] * position[k]
        term = evaluate_term(link, cuts[2 * j + LOWER], cuts[2 * j + UPPER], -shift)
        score = term.lower_score + term.upper_score
        for k in range(len(position)):
            gradient[k] -= slopes[j, k] * score
        total, scale = total + term.exponent, scale * term.scale
        if len(height) and (len(slopes) - 1 - j) % _SCALES_AT_ONCE == 0:
            total, scale = total + log(scale), 1.0
            height[0] = total


@inline
def _kick(momentum: LaneArray, whitener: LaneArray, gradient: LaneArray, step: Lanes) -> None:
    axes = len(momentum)
    for k in range(axes):
        for m in range(k + 1):
            momentum[k] += step * whitener[k * axes + m] * gradient[m]


@inline
def _drift(position: LaneArray, whitener: LaneArray, momentum: LaneArray, step: Lanes) -> None:
    axes = len(momentum)
    for k in range(axes):
        for m in range(k + 1):
            position[m] += step * whitener[k * axes + m] * momentum[k]


@entry_point
def run_chains(
    link: int,
    slopes: NDArray[np.float64],
    people: People,
    chances: Chances,
    path: NDArray[np.float64],
) -> None:
    """Fill `path` with the position after each transition, as [transition, person, axis]."""
    items, axes = slopes.shape
    cuts, whitener, momentum = zeros((2 * items,)), zeros((axes * axes,)), zeros((axes,))
    position, gradient, height = zeros((axes,)), zeros((axes,)), zeros((1,))
    trial, trial_gradient, trial_height = zeros((axes,)), zeros((axes,)), zeros((1,))
    step, allowance, no_height = zeros((1,)), zeros((1,)), zeros((0,))
    for first in range(0, len(people.starts), WIDTH):
        _load(people.cuts, first, cuts)
        _load(people.whiteners, first, whitener)
        _load(people.starts, first, position)
        _posterior(link, slopes, cuts, position, gradient, height)
        for transition in range(len(path)):
            _load(chances.momenta[transition], first, momentum)
            _load(chances.steps[transition], first, step)
            _load(chances.allowances[transition], first, allowance)
            least = height[0] - _half_square(momentum) - allowance[0]
            for k in range(axes):
                trial[k], trial_gradient[k] = position[k], gradient[k]
            for leap in range(_LEAPS):
                _kick(momentum, whitener, trial_gradient, 0.5 * step[0])
                _drift(trial, whitener, momentum, step[0])
                wanted = trial_height if leap == _LEAPS - 1 else no_height
                _posterior(link, slopes, cuts, trial, trial_gradient, wanted)
                _kick(momentum, whitener, trial_gradient, 0.5 * step[0])
            moved = trial_height[0] - _half_square(momentum) > least  # false for NaN
            height[0] = where(moved, trial_height[0], height[0])
            for k in range(axes):
                position[k] = where(moved, trial[k], position[k])
                gradient[k] = where(moved, trial_gradient[k], gradient[k])
                for lane in range(min(WIDTH, len(people.starts) - first)):
                    path[transition, first + lane, k] = by_lane(position)[k, lane]
