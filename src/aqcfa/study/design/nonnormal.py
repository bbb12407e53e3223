"""Correlated variables with a mean of 0, a variance of 1, and a chosen skewness and kurtosis.

Vale and Maurelli (1983) transform each of some correlated normal variables alone. Where the
transformation rises, cutting the result is cutting a normal variable elsewhere. Foldnes and Olsson
(2016) add up independent variables that are not normal, which leaves no normal copula.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from aqcfa.errors import ConfigError
from aqcfa.study.design.shapes import Array

Sampler = Callable[[np.random.Generator, int], Array]
Matrix = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Shape:
    skewness: float
    kurtosis: float  # in excess of the normal's
    variables: str  # "factors" or "responses"
    generator: str  # "independent" or "vale_maurelli"


@lru_cache(maxsize=256)
def sampler(shape: Shape, correlations: Matrix) -> Sampler:
    """Return a function that draws rows, or refuse what the generator cannot make."""
    make = _independent if shape.generator == "independent" else _vale_maurelli
    return make(shape.skewness, shape.kurtosis, np.array(correlations))


def _vale_maurelli(skewness: float, kurtosis: float, correlations: Array) -> Sampler:
    b, c, d = _fleishman(skewness, kurtosis)

    def after(normal: Array) -> Array:
        return normal * (b + 3 * d) ** 2 + 2 * (c * normal) ** 2 + 6 * d**2 * normal**3

    low, high = -np.ones_like(correlations), np.ones_like(correlations)
    for _ in range(55):
        middle = (low + high) / 2
        low, high = np.where(after(middle) < correlations, [middle, high], [low, middle])
    if not np.allclose(after(high), correlations) or np.linalg.eigvalsh(high)[0] <= 0:
        raise ConfigError("vale_maurelli cannot give this shape to variables that correlate so")
    root = np.linalg.cholesky(high)

    def draw(generator: np.random.Generator, n: int) -> Array:
        z = generator.standard_normal((n, len(root))) @ root.T
        return np.asarray(z * (b + z * (c + z * d)) - c)

    return draw


def _fleishman(skewness: float, kurtosis: float) -> tuple[float, float, float]:
    """Return b, c and d such that b z + c (z^2 - 1) + d z^3 has these moments."""
    from scipy.optimize import root

    z, weights = np.polynomial.hermite_e.hermegauss(7)  # exact up to the degree 13
    terms, weights = np.array([z, z**2 - 1, z**3]), weights / weights.sum()

    def gaps(coefficients: Array) -> Array:
        moments = (coefficients @ terms) ** np.array([[2], [3], [4]]) @ weights
        return np.asarray(moments - [1, skewness, kurtosis + 3])

    found = root(gaps, [1.0, 0.0, 0.0], method="lm", tol=1e-14).x
    if np.abs(gaps(found)).max() > 1e-8:
        raise ConfigError("no cubic of a normal variable has this shape, as vale_maurelli needs")
    b, c, d = found.round(12).tolist()
    return b, c, d


def _independent(skewness: float, kurtosis: float, correlations: Array) -> Sampler:
    """The root is the symmetric one, so that the order of the variables is no matter."""
    values, vectors = np.linalg.eigh(correlations)
    root, ones = vectors * np.sqrt(values) @ vectors.T, np.ones(len(values))
    skews, kurtoses = (
        np.linalg.solve(root**power, target * ones).round(10)
        for power, target in [(3, skewness), (4, kurtosis)]
    )
    if (kurtoses <= skews**2 - 2).any():
        raise ConfigError(
            "no independent variables add up to this shape with these correlations; raise the "
            "kurtosis or lower the skewness"
        )
    sources = list(map(_pearson, skews.tolist(), kurtoses.tolist()))
    return lambda generator, n: np.column_stack([draw(generator, n) for draw in sources]) @ root


@lru_cache(maxsize=256)
def _pearson(skewness: float, kurtosis: float) -> Sampler:
    """Return the standardized member of Pearson's system, which has one for any possible shape."""
    if skewness < 0:
        mirrored = _pearson(-skewness, kurtosis)
        return lambda generator, n: -mirrored(generator, n)
    square = skewness**2
    if abs(below_the_gammas := 3 * square - 2 * kurtosis) < 1e-4:
        if skewness < 1e-6:
            return lambda generator, n: generator.standard_normal(n)
        k = 4 / square
        return lambda generator, n: (generator.gamma(k, size=n) - k) / math.sqrt(k)
    r = 6 * (kurtosis + 2 - square) / below_the_gammas
    if abs(discriminant := (r + 2) ** 2 * square + 16 * (r + 1)) < 1e-6:
        discriminant = 1e-6  # an inverse gamma, which its neighbour stands for
    if discriminant < 0:
        return _pearson_four(-r, r * (r + 2) * skewness / math.sqrt(-discriminant))
    a = r / 2 * (1 - (r + 2) * skewness / math.sqrt(discriminant))
    if r > 0:
        spread = math.sqrt(a * (r - a) / (r + 1)) / r
        return lambda generator, n: (generator.beta(a, r - a, n) - a / r) / spread
    a, b = r - a, 1 - r  # of a beta prime
    mean, spread = a / (b - 1), math.sqrt(a * (a + b - 1) / (b - 2)) / (b - 1)
    return lambda g, n: (g.gamma(a, size=n) / g.gamma(b, size=n) - mean) / spread


def _pearson_four(power: float, slope: float) -> Sampler:
    """It is the tangent of an angle with the density cos^power * exp(slope * angle)."""
    mode, width = math.atan(slope / power), power / math.hypot(power, slope) / math.sqrt(power)
    edges = np.linspace(
        max(mode - 100 * width, -np.pi / 2), min(mode + 100 * width, np.pi / 2), 100_001
    )
    angles = (edges[1:] + edges[:-1]) / 2
    logs = power * np.log(np.cos(angles)) + slope * angles
    below = np.append(0.0, np.exp(logs - logs.max()).cumsum())
    mean, spread = slope / power, math.hypot(power, slope) / power / math.sqrt(power - 1)
    return lambda g, n: (np.tan(np.interp(g.random(n) * below[-1], below, edges)) - mean) / spread
