"""The distributions behind a population: of the factors, the errors and the answers."""

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from aqcfa.model.links import LINKS

Array = NDArray[np.float64]

# The cuts of symmetric answers divide this many standard deviations evenly.
_SPAN = 5.0


class Trait:
    """A lognormal factor with mean 0, variance 1 and this skewness, made from a normal one."""

    def __init__(self, skewness: float) -> None:
        # A lognormal's skewness is v^3 + 3v, with v its coefficient of variation.
        self._variation = 2 * math.sinh(math.asinh(skewness / 2) / 3)
        self._spread = math.copysign(math.sqrt(math.log1p(self._variation**2)), skewness)

    def from_normal(self, z: Array) -> Array:
        if not self._spread:
            return z
        return np.expm1(self._spread * (z - self._spread / 2)) / self._variation

    def to_normal(self, trait: Array) -> Array:
        if not self._spread:
            return trait
        level = np.maximum(1 + self._variation * trait, np.finfo(float).tiny)
        return np.asarray(np.log(level) / self._spread + self._spread / 2)

    def normal_root(self, correlations: Array) -> Array:
        """Factor the normal correlations that give the traits these, or raise LinAlgError."""
        if self._spread:
            level = np.maximum(1 + correlations * self._variation**2, np.finfo(float).tiny)
            correlations = np.log(level) / self._spread**2
        return np.asarray(np.linalg.cholesky(correlations), np.float64)


def standard_errors(link: str, z: Array) -> Array:
    """Turn normal numbers into ones with the link's distribution, mean 0 and variance 1."""
    if link == "probit":
        return z
    from scipy.special import ndtr  # slow to import, and the paper's populations do without

    error = LINKS[link]
    return (error.quantile(ndtr(z)) - error.mean) / math.sqrt(error.variance)


@lru_cache(maxsize=1024)
def cuts_for(
    probabilities: tuple[float, ...], loading: float, link: str, trait_skewness: float
) -> list[float]:
    """Cut loading * trait + error so that the answers have these probabilities."""
    shares = [p / sum(probabilities) for p in accumulate(probabilities[:-1])]
    if link == "probit" and not trait_skewness:
        return [NormalDist().inv_cdf(share) for share in shares]
    from scipy.special import ndtr

    z = np.linspace(-8, 8, 4001)
    errors, weights = standard_errors(link, z) * math.sqrt(1 - loading**2), np.exp(-(z**2) / 2)
    trait = Trait(trait_skewness)

    def share_below(cut: float) -> float:
        return float(np.average(ndtr(trait.to_normal((cut - errors) / loading)), weights=weights))

    return [_solve(share_below, share, 100.0) for share in shares]


@lru_cache(maxsize=1024)
def probabilities_for(skewness: float, categories: int) -> tuple[float, ...]:
    """Shift evenly spaced cuts of a normal variable until the answers have this skewness."""
    cuts, answers = _SPAN * (np.arange(1, categories) / categories - 0.5), np.arange(categories)

    def shifted(shift: float) -> Array:
        above = [math.erfc((cut + shift) / math.sqrt(2)) / 2 for cut in cuts]
        return -np.diff([1.0, *above, 0.0])

    def skewness_at(shift: float) -> float:
        shares = shifted(shift)
        centred = answers - shares @ answers
        return float(shares @ centred**3 / (shares @ centred**2) ** 1.5)

    # Rounding keeps a population, and so its stored data, the same on every machine.
    shares = tuple(float(f"{p:.10g}") for p in shifted(_solve(skewness_at, abs(skewness), 6.0)))
    return shares[::-1] if skewness < 0 else shares


def _solve(rising: Callable[[float], float], target: float, reach: float) -> float:
    from scipy.optimize import brentq

    return float(brentq(lambda x: rising(x) - target, -reach, reach, xtol=1e-13))
