"""Quadrature rules, and the limits on their size."""

from functools import cache
from numbers import Integral
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from numpy.typing import NDArray

from aqcfa.errors import ModelError

MOST_POINTS = 201
MOST_NODES = 2_000_000
MOST_AUTOMATIC_NODES = 125_000
_LADDER = (3, 5, 8, 11, 15, 21, 31, 41, 61, 101, 151)
_MOST_GAUSSIAN, _WIDEST = 31, 9.0


def check_order(points: Any, factors: int, adaptive: bool = True) -> None:
    """`factors` is the depth of the grid's tree."""
    if (
        isinstance(points, bool)
        or not isinstance(points, Integral)
        or not 1 <= int(points) <= MOST_POINTS
    ):
        raise ModelError(
            f"The quadrature must be a whole number from 1 to {MOST_POINTS}, not {points!r}."
        )
    if points == 1 and not adaptive:
        raise ModelError("gh needs at least 2 points: with one, every factor is 0 for everybody.")
    if int(points) ** factors > MOST_NODES:
        raise ModelError(
            f"{points} points on each of {factors} factors make {int(points) ** factors:,} nodes; "
            f"the limit is {MOST_NODES:,}. Use at most {int(MOST_NODES ** (1 / factors))} points."
        )


def rising_orders(factors: int, adaptive: bool = True) -> list[int]:
    """Return the orders to try, up to the highest within the automatic node limit."""
    top = max(q for q in range(1, MOST_POINTS + 1) if q**factors <= MOST_AUTOMATIC_NODES)
    orders = [q for q in _LADDER if 1.15 * q < top] + [top]
    return orders if len(orders) >= 3 else list(range(max(top - 2, 1 if adaptive else 2), top + 1))


@cache
def site_rule(points: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Many Gauss-Hermite nodes reach far into empty tails. Evenly spaced ones resolve more."""
    if points <= _MOST_GAUSSIAN:
        return gauss_hermite(points)
    nodes, step = np.linspace(-_WIDEST, _WIDEST, points, retstep=True)
    return nodes, np.full(points, np.log(step / np.sqrt(2 * np.pi)))


@cache
def gauss_hermite(points: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the nodes z and log(weight * exp(z^2 / 2)), for weights that sum to 1."""
    nodes, weights = hermegauss(points)
    return nodes, np.log(weights / weights.sum()) + nodes**2 / 2
