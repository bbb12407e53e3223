"""The margins that C2 tests, as a model implies them: their means, derivatives and covariances.

The *margins* are the share of answers above each threshold, and then, for each pair of items, the
mean product of their ranks, centred at the ranks' implied means. Given its standard normal
*driver*, an item's answer is independent of all else. So a moment of two items is a Mehler series,
and one of three or four is a covariance of functions on two planes of drivers.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import binom

from aqcfa.estimation.statistics.bivariate import normal_density
from aqcfa.inference.answer_covariances import GRID, weighted_polynomials
from aqcfa.inference.item_curves import ERRORS
from aqcfa.inference.margins.planes import plane_covariances
from aqcfa.model.structure import Structure, lower_cells, structure_of
from aqcfa.model.table import Array, Indices, Model, Parameter

_LEAST_SPREAD = 1e-4  # of a predictor: derivatives are divided by it
_ONE_DRIVER = 1 - 1e-12  # a correlation
# The shares of a function's variance that its series may leave out: in a margin, and in the
# margins' covariances, where it is held against the variance that the factors leave.
_TAIL, _PLANE_TAIL = 1e-12, 1e-3
_ROUGH_TAIL = 0.03  # where the finer one would be slow; it moves C2 by under 1%
_DEGREES, _QUICK_WORK = (6, 80), 5e8


class Margins:
    """Those of one group."""

    def __init__(self, model: Model, estimates: Array) -> None:
        assert model.link
        self.model, structure, size = model, structure_of(model), len(model.items)
        self._implied = structure.at(estimates)
        self._means = structure.means(self._implied, estimates)
        self._items = items = model.threshold_items
        self.pairs = lower_cells(size, diagonal=False)

        # Items whose predictors are proportional share a driver, and may have a negative spread.
        common = self._implied.joint[:size, :size]
        spread = np.maximum(np.sqrt(np.abs(common.diagonal())), _LEAST_SPREAD)
        correlations = common / np.outer(spread, spread)
        np.fill_diagonal(correlations, 1.0)
        leaders = (np.abs(correlations) > _ONE_DRIVER).argmax(axis=1)
        self._spread = spread * np.sign(correlations[np.arange(size), leaders])
        self._correlations = np.clip(correlations[np.ix_(leaders, leaders)], -1, 1)
        self._leaders, self._drivers = np.unique(leaders, return_inverse=True)

        # Functions of the driver, on the grid.
        cuts = model.thresholds.at(estimates) - self._means[items, 0]
        distances, error = cuts[:, None] - self._spread[items, None] * GRID, ERRORS[model.link.name]
        self._above, self._densities = error.above(distances), error.density(distances)
        self._by_item = 1.0 * (items == np.arange(size)[:, None])
        self.shares: Array = self._above @ weighted_polynomials()[0]
        self.ranks_below: Indices = np.arange(len(items)) - np.searchsorted(items, items)
        self.mean_ranks: Array = self._by_item @ self.shares
        self._scores = self._by_item @ self._above - self.mean_ranks[:, None]
        same = items[:, None] == items
        higher = np.maximum.outer(np.arange(len(items)), np.arange(len(items)))
        self._within = same, self.shares[higher] - np.outer(self.shares, self.shares)
        # The covariance of being above a threshold with the item's rank, given the driver.
        later, earlier = np.triu(same) @ self._above, np.tril(same, -1) @ self._above
        self._with_rank = later * (1 - self._above) + self._above * (
            self.ranks_below[:, None] - earlier
        )
        self._noise = self._by_item @ self._with_rank
        self.variances: Array = (self._noise + self._scores**2) @ weighted_polynomials()[0]

        whole = self._above @ weighted_polynomials().T
        self._terms = max(_terms_for(whole, _TAIL * self.shares * (1 - self.shares)), 4)

    def _expanded(self, functions: Array, terms: int | None = None) -> Array:
        return np.asarray(functions @ weighted_polynomials()[: (terms or self._terms) + 1].T)

    def _mehler(self, first: Array, down: Indices, second: Array, across: Indices) -> Array:
        """Return the mean products of expanded functions of these items' drivers."""
        correlations = self._correlations[np.ix_(down, across)]
        total: Array = np.zeros_like(correlations)
        for n in reversed(range(min(first.shape[1], second.shape[1]))):
            total *= correlations
            total += first[:, n, None] * second[:, n]
        return total

    def _by_predictor(self, expanded: Array, items: Indices) -> Array:
        """Differentiate expanded functions."""
        degrees = np.arange(1, expanded.shape[1])
        return np.asarray(expanded[:, 1:] * np.sqrt(degrees) / self._spread[items, None])

    @cached_property
    def expected(self) -> Array:
        scores, every = self._expanded(self._scores), np.arange(len(self._scores))
        return np.concatenate([self.shares, self._mehler(scores, every, scores, every)[self.pairs]])

    def of_item(self, item: int) -> Indices:
        """Return the margins that involve an item."""
        involved = self._items == item, (self.pairs[0] == item) | (self.pairs[1] == item)
        return np.flatnonzero(np.concatenate(involved))

    @cached_property
    def _rates(self) -> tuple[Array, Array, Array, Array, Array]:
        """By Price's theorem, a mean's rate by a covariance is a mean second derivative."""
        items, every = self._items, np.arange(len(self._scores))
        densities, scores = self._expanded(self._densities), self._expanded(self._scores)
        slopes = self._by_item @ densities
        return (
            densities[:, 0],
            self._by_predictor(densities, items)[:, 0] / 2,
            self._mehler(densities, items, scores, every),
            self._mehler(self._by_predictor(slopes, every), every, scores, every) / 2,
            self._mehler(slopes, every, slopes, every)[self.pairs],
        )

    def jacobian(self, rows: Sequence[Parameter] | None = None) -> Array:
        """Return the margins' derivatives by the estimates, or by rows that could be freed."""
        structure = structure_of(self.model) if rows is None else Structure(self.model, rows)
        items, (first, second), size = self._items, self.pairs, len(self._scores)
        left, right = structure.joint_directions(self._implied, slice(size))
        by_variance = 2 * left * right
        cuts = {self.model.parameters[row]: k for k, row in enumerate(self.model.thresholds.rows)}
        by_shift = structure.mean_rates(self._implied, self._means)[items, 0]
        for column, p in enumerate(structure.rows):
            if p.op == "|":
                by_shift[cuts[p], column] -= 1.0
        shift, variance, pair_shift, pair_variance, covariance = self._rates
        of_pairs = (left[first] * right[second] + right[first] * left[second]) * covariance[:, None]
        for item in range(size):
            moved = pair_shift[items == item].T @ by_shift[items == item]
            moved += np.outer(pair_variance[item], by_variance[item])
            of_pairs[first == item] += moved[:item]
            of_pairs[second == item] += moved[item + 1 :]
        of_shares = shift[:, None] * by_shift + variance[:, None] * by_variance[items]
        return structure.tie(np.vstack([of_shares, of_pairs]))

    @cached_property
    def degree(self) -> int:
        """Return where the series on the planes end. A score's square is the hardest to expand."""
        noise = self._noise @ weighted_polynomials()[0]
        squares = self._scores**2 @ weighted_polynomials().T
        rough, fine = (_terms_for(squares, tail * noise**2) for tail in (_ROUGH_TAIL, _PLANE_TAIL))
        quick = min(
            _QUICK_WORK / self._planes**2, (_QUICK_WORK / len(self.expected) ** 2 * 50) ** 1.5
        )
        return int(np.clip(max(rough, min(fine, quick ** (1 / 3))), *_DEGREES))

    @property
    def _planes(self) -> int:
        return len(self._leaders) * (len(self._leaders) + 1) // 2

    @property
    def work(self) -> int:
        """Return a measure of the time that the covariances take."""
        return self._planes**2 * self.degree**3

    def covariances(self) -> Array:
        """Return those of one person's contributions to the margins."""
        items, (first, second), size = self._items, self.pairs, len(self._scores)
        cuts, count, every = len(items), len(self.expected), np.arange(size)
        whole = self._of_conditional_means()
        result, noise_with_pairs = whole[:count, :count], whole[count:, cuts:count]

        # Add the mean covariance given the drivers, which margins have if they share an item.
        scores, noise = self._expanded(self._scores), self._expanded(self._noise)
        products, with_rank = self.expected[cuts:], self._expanded(self._with_rank)
        rank_with_score = self._mehler(with_rank, items, scores, every)
        square = np.zeros((size, size))
        for item in range(size):
            square[first, second] = noise_with_pairs[item] + noise[item, 0] * products
            others, margins = every != item, self.of_item(item)
            shares, pairs = margins[margins < cuts], margins[margins >= cuts]
            result[np.ix_(pairs, pairs)] += (square + square.T)[others][:, others]
            result[np.ix_(shares, pairs)] += rank_with_score[shares][:, others]
            result[np.ix_(pairs, shares)] += rank_with_score[shares][:, others].T
        np.copyto(result[:cuts, :cuts], self._within[1], where=self._within[0])
        squares, on_pairs = self._expanded(self._noise + self._scores**2), np.arange(cuts, count)
        result[on_pairs, on_pairs] = (
            self._mehler(squares, every, squares, every)[self.pairs] - products**2
        )
        return result

    def _of_conditional_means(self) -> Array:
        """Return the covariances of the margins' means given the drivers, and then the noise's."""
        degree, drivers, (first, second) = self.degree, self._drivers, self.pairs
        turned = drivers[first] > drivers[second]
        along, across = np.where(turned, second, first), np.where(turned, first, second)
        cuts, count = len(self._items), len(self.expected)
        coefficients = np.zeros((count + len(drivers), degree + 1, degree + 1))
        coefficients[:cuts, :, 0] = self._expanded(self._above, degree)
        coefficients[count:, :, 0] = self._expanded(self._noise, degree)

        # The second driver is r x + s y, and its h_n has the terms sqrt(C(n, b)) r^k s^b h_k h_b.
        k, b = np.arange(2 * degree + 1)[:, None], np.arange(degree + 1)
        split = self._expanded(self._scores, 3 * degree)[:, k + b] * np.sqrt(binom(k + b, b))
        weighted = weighted_polynomials()[: 2 * degree + 1]
        plain = weighted[: degree + 1] / (normal_density(GRID) * (GRID[1] - GRID[0]))
        for item in np.unique(along):
            pairs = np.flatnonzero(along == item)
            r = self._correlations[item, across[pairs], None, None]
            rotated = split[across[pairs]] * r**k * np.sqrt(1 - r**2) ** b
            coefficients[cuts + pairs] = (plain * self._scores[item]) @ weighted.T @ rotated

        ends = [
            drivers[np.concatenate([self._items, side, np.arange(len(drivers))])]
            for side in (along, across)
        ]
        codes, planes = np.unique(ends[0] * len(drivers) + ends[1], return_inverse=True)
        values, vectors = np.linalg.eigh(self._correlations[np.ix_(self._leaders, self._leaders)])
        directions = vectors[:, values > 1e-12] * np.sqrt(values[values > 1e-12])
        x, y = (directions[end] for end in np.divmod(codes, len(drivers)))
        y -= x * (x * y).sum(axis=1, keepdims=True)
        y /= np.maximum(np.linalg.norm(y, axis=1, keepdims=True), 1e-7)
        return plane_covariances(coefficients, planes, np.stack([x, y], axis=1))


def _terms_for(expanded: Array, allowed: Array) -> int:
    """Return the degree beyond which no function has more than this much variance left."""
    left = np.cumsum(expanded[:, :0:-1] ** 2, axis=1)
    return int((left > allowed[:, None]).any(axis=0).sum())
