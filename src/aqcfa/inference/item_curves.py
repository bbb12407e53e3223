"""How an item's answers depend on its *predictor*, the sum of its loadings times the factors."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from aqcfa.estimation.statistics.bivariate import normal_density
from aqcfa.model.table import Array, Indices

_FAR = 300.0  # stands for the open end of the lowest and the highest category
_TINY = 1e-300


class Error(NamedTuple):
    """A link's distribution, with each tail accurate where it is small."""

    below: Callable[[Array], Array]
    above: Callable[[Array], Array]
    density: Callable[[Array], Array]

    def mirrored(self) -> "Error":
        below, above, density = self
        return Error(lambda u: above(-u), lambda u: below(-u), lambda u: density(-u))


def _hazard(u: Array) -> Array:
    return np.asarray(np.exp(np.minimum(-u, _FAR)))


_GUMBEL = Error(
    lambda u: np.exp(-_hazard(u)),
    lambda u: -np.expm1(-_hazard(u)),
    lambda u: _hazard(u) * np.exp(-_hazard(u)),
)
ERRORS = {
    "probit": Error(ndtr, lambda u: ndtr(-u), normal_density),
    "logit": Error(expit, lambda u: expit(-u), lambda u: expit(u) * expit(-u)),
    "loglog": _GUMBEL,
    "cloglog": _GUMBEL.mirrored(),
}


class Curves:
    def __init__(self, link: str, thresholds: Array, threshold_items: Indices) -> None:
        self.error, self.counts = ERRORS[link], np.bincount(threshold_items)
        # [item, rank]: each answer's lower end. The padding gives answers that cannot occur.
        self._ends = np.full((len(self.counts), self.counts.max() + 2), _FAR)
        self._ends[:, 0] = -_FAR
        self._ends[:, 1:][np.arange(self.counts.max() + 1) < self.counts[:, None]] = thresholds

    def cuts_around(self, ranks: Indices, predictors: Array) -> list[Array]:
        """Return the errors that these answers lie between. The last axis is the items'."""
        items = np.arange(len(self.counts))
        return [self._ends[items, ranks + side] - predictors for side in (0, 1)]

    def of_answers(self, ranks: Indices, predictors: Array) -> tuple[Array, Array]:
        """Return these answers' probabilities and their slopes."""
        low, high = self.cuts_around(ranks, predictors)
        below, above, density = self.error
        chances = np.where(low > 0, above(low) - above(high), below(high) - below(low))
        return np.maximum(chances, _TINY), density(low) - density(high)

    def of_all_answers(self, predictors: Array) -> tuple[Array, Array]:
        """Do that for each rank, as [rank, point, item]."""
        return self.of_answers(np.arange(self.counts.max() + 1)[:, None, None], predictors)

    def information(self, predictors: Array) -> Array:
        """Return each item's Fisher information about its predictor, as [point, item]."""
        chances, slopes = self.of_all_answers(predictors)
        return np.asarray((slopes**2 / chances).sum(axis=0))
