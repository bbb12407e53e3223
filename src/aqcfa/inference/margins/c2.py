"""Cai and Monroe's C2, which for binary items is Maydeu-Olivares and Joe's M2.

With r the margins' residuals, W the inverse of their covariance and J their derivatives by the
estimates, C2 = r' U r for U = W - W J (J' W J)^-1 J' W. Each margin is taken among the people who
answered its items, and the covariance of two counts those whom they share. That needs responses to
be missing completely at random. Where the data contradict it, the margins are *completed*
(`completion.py`), W is that of complete data, and the statistic is scaled and shifted.
"""

from collections.abc import Callable
from functools import cached_property, partial
from math import comb
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, block_diag, lapack, solve_triangular

from aqcfa.data.responses import Responses
from aqcfa.errors import ModelError
from aqcfa.estimation.catalogue import FULL_INFORMATION, LISTWISE
from aqcfa.estimation.quadrature.boundary import restrict_to_interior
from aqcfa.estimation.solution import Solution
from aqcfa.estimation.status import REGULAR_STATUSES
from aqcfa.inference.caching import once_per_fit
from aqcfa.inference.group_views import View, views
from aqcfa.inference.margins.completion import (
    compute_casewise_residuals,
    remove_estimation_effect,
    scale_and_shift,
)
from aqcfa.inference.margins.moments import Margins
from aqcfa.inference.missingness import explain_deletion_bias, measure_deletion_effect
from aqcfa.kernels.layout import MISSING
from aqcfa.model.table import Array, Model
from aqcfa.progress import showing_progress

MOST_MARGINS = 12_000  # their covariances take 1.2 GB
MAX_CASEWISE_SIZE = 6e7  # respondents times margins; each copy takes 0.5 GB
_MOST_WORK = 3e11  # some minutes
_LEAST_EIGENVALUE = 1e-10  # of J' W J with a unit diagonal
_ROWS_AT_ONCE = 512


class Withheld(ModelError):
    """A fit has no test of its margins."""


class C2(NamedTuple):
    chisq: float
    df: int
    baseline: float  # the same, for independent items
    baseline_df: int


class MarginScores(NamedTuple):
    """One group's part of U r, from which every local test follows."""

    total: Array  # [margin]
    weight: Array  # the group's block of U
    covariance: Array  # of `total`: `weight`, unless the margins are completed
    casewise: Array | None  # [margin, respondent], if they are completed


class Group:
    """One group's residuals and derivatives, whitened by the Cholesky factor of W^-1."""

    def __init__(self, view: View, margins: Margins, completed: bool) -> None:
        self.view, self.margins = view, margins
        observed, self.people = _observed(view.answers, margins)
        self.seen = self.people > 0
        if completed:
            covariances = margins.covariances() / view.sample.n
            covariances[~self.seen] = covariances[:, ~self.seen] = 0.0
            covariances[~self.seen, ~self.seen] = 1.0
            addends = compute_casewise_residuals(view, margins).T / view.sample.n
        else:
            covariances = _of_sample(margins, view.answers, self.people)
            addends = (observed - margins.expected)[:, None]
        self.precisions = 1 / covariances.diagonal()  # what a weight is held against
        self._root, failed = lapack.dpotrf(covariances.T, lower=True, overwrite_a=True)
        if failed:
            raise Withheld("the fit makes some answers so rare that it cannot be computed")
        self.jacobian = self._whiten(margins.jacobian())
        self.addends = self._whiten(addends)  # [margin, respondent] if completed
        self.residuals = self.addends.sum(axis=1)

    def _whiten(self, columns: Array) -> Array:
        masked = columns * self.seen[:, None]
        return np.asarray(solve_triangular(self._root, masked, lower=True, check_finite=False))

    def weigh(self, whitened: Array) -> Array:
        """Return W x, given the whitened x."""
        solved = solve_triangular(self._root, whitened, lower=True, trans="T", check_finite=False)
        return np.asarray(solved)

    def compute_residual_weight(self, fitted: Array) -> Array:
        """Return this group's block of U. That uses up the Cholesky factor."""
        solved = self.weigh(fitted)
        weight = lapack.dpotri(self._root, lower=True, overwrite_c=True)[0]
        weight = blas.dsyrk(-1.0, solved, 1.0, weight, lower=True, overwrite_c=True)
        del self._root
        for column in range(len(weight)):
            weight[column, column:] = weight[column:, column]
        return np.asarray(weight)


class Projection:
    """What is left of the residuals, beyond all that the estimates can move."""

    def __init__(self, fit: Solution, completed: bool) -> None:
        fit = restrict_to_interior(fit)
        self.groups = [Group(*pair, completed) for pair in _affordable(fit, completed)]
        size = len(fit.estimates)
        information, score = np.zeros((size, size)), np.zeros(size)
        for group in self.groups:
            indices = group.view.indices
            information[np.ix_(indices, indices)] += group.jacobian.T @ group.jacobian
            score[indices] += group.residuals @ group.jacobian
        self._root = inverse_root(information, information.diagonal(), _LEAST_EIGENVALUE)
        step = self._root @ (score @ self._root)
        self._left_over = [g.residuals - g.jacobian @ step[g.view.indices] for g in self.groups]
        self.chisq = float(sum(part @ part for part in self._left_over))
        self.df = int(sum(group.seen.sum() for group in self.groups)) - self._root.shape[1]
        self._contributions: list[Array] = []  # by group: [margin, respondent of any group]
        if completed:
            self._correct_for_completion(fit)

    def _get_fitted_basis(self, group: Group) -> Array:
        """Return this group's rows of an orthonormal basis of the whitened derivatives."""
        return group.jacobian @ self._root[group.view.indices]

    def _correct_for_completion(self, fit: Solution) -> None:
        basis = np.vstack([self._get_fitted_basis(group) for group in self.groups])
        contributions = block_diag(*(group.addends.T for group in self.groups))
        contributions -= (contributions @ basis) @ basis.T
        contributions = remove_estimation_effect(fit, contributions)
        self.chisq = scale_and_shift(self.chisq, self.df, contributions)
        ends = np.cumsum([len(group.seen) for group in self.groups])
        self._contributions = np.split(contributions.T, ends[:-1])

    @cached_property
    def scores(self) -> list[MarginScores]:
        """Return each group's."""
        results = []
        for index, group in enumerate(self.groups):
            total = group.weigh(self._left_over[index])
            casewise = group.weigh(self._contributions[index]) if self._contributions else None
            weight = group.compute_residual_weight(self._get_fitted_basis(group))
            covariance = weight if casewise is None else casewise @ casewise.T
            results.append(MarginScores(total, weight, covariance, casewise))
        return results


def needs_completion(fit: Solution) -> bool:
    """Say whether margins by pairwise deletion would be biased enough to invalidate C2."""
    if fit.options.treatment != FULL_INFORMATION or fit.model.covariates:
        return False
    return measure_deletion_effect(fit).can_invalidate(count_margin_df(fit))


def count_margin_df(fit: Solution) -> int:
    """Return the df that C2 has if every pair of items is observed."""
    models = [group for group, _ in fit.model.by_group]
    return sum(map(_count_margins, models)) - len(fit.estimates)


def _count_margins(model: Model) -> int:
    return len(model.threshold_items) + comb(len(model.items), 2)


# Only the last fit's is kept, as it can be very large.
projection_of = once_per_fit(lambda fit: Projection(fit, needs_completion(fit)), latest_only=True)


@once_per_fit
def c2_test(fit: Solution) -> C2 | str:
    """Return the test, or the reason why there is none."""
    test = _summarize(projection_of, fit)
    if isinstance(test, C2) and fit.options.treatment == LISTWISE:
        effect = measure_deletion_effect(fit)
        return explain_deletion_bias(fit) if effect.can_invalidate(test.df, test.chisq) else test
    return test


@once_per_fit
def compute_c2_assuming_mcar(fit: Solution) -> C2 | str:
    """Return the test by deletion, whether or not the data contradict MCAR."""
    return _summarize(partial(Projection, completed=False), fit)


@showing_progress()
def _summarize(project: Callable[[Solution], Projection], fit: Solution) -> C2 | str:
    try:
        projection = project(fit)
    except Withheld as reason:
        return str(reason)
    baselines = [_independence(group.view.answers) for group in projection.groups]
    chisq, df = np.sum(baselines, axis=0)
    return C2(projection.chisq if projection.df else 0.0, projection.df, float(chisq), int(df))


def inverse_root(matrix: Array, units: Array, least: float) -> Array:
    """Return R such that R R' is a generalised inverse, with a column for each unit of rank."""
    scales = np.where(units > 0, units, 1.0) ** -0.5
    values, vectors = np.linalg.eigh(matrix * np.outer(scales, scales))
    kept = values > least
    return np.asarray(scales[:, None] * vectors[:, kept] / np.sqrt(values[kept]))


def _affordable(fit: Solution, completed: bool) -> list[tuple[View, Margins]]:
    if fit.status not in REGULAR_STATUSES:
        raise Withheld(f"it needs a proper maximum, and the fit ended as {fit.status}")
    if fit.model.covariates:
        raise Withheld("it does not allow for covariates")
    if fit.design:
        raise Withheld("it does not allow for a sampling design")
    groups = views(fit)
    count = max(_count_margins(view.model) for view in groups)
    if count > (most := int(MOST_MARGINS / len(groups) ** 0.5)):
        raise Withheld(f"there are {count:,} thresholds and pairs of items; its limit is {most:,}")
    if completed and (size := fit.n * count * len(groups)) > MAX_CASEWISE_SIZE:
        raise Withheld(
            f"{measure_deletion_effect(fit).reason}, and the test that allows for it needs "
            f"{size:.1e} respondents times margins; its limit is {MAX_CASEWISE_SIZE:.0e}"
        )
    margins = [Margins(view.model, view.estimates) for view in groups]
    if sum(group.work for group in margins) > _MOST_WORK:
        raise Withheld("so many steep items with cross-loadings would take too long")
    return list(zip(groups, margins, strict=True))


def _centred(data: Responses, means: Array) -> Array:
    return np.where(data.patterns == MISSING, 0.0, data.patterns - means)


def _observed(data: Responses, margins: Margins) -> tuple[Array, Array]:
    """Return the margins, and how many people each is taken among."""
    items, centred = margins.model.threshold_items, _centred(data, margins.mean_ranks)
    above = data.counts @ (data.patterns[:, items] > margins.ranks_below)
    sums = np.concatenate([above, ((centred.T * data.counts) @ centred)[margins.pairs]])
    people = np.concatenate([data.pair_counts.diagonal()[items], data.pair_counts[margins.pairs]])
    return sums / np.maximum(people, 1), people


def _of_sample(margins: Margins, data: Responses, people: Array) -> Array:
    """Return the observed margins' covariances. One that nobody gave is set apart."""
    covariances, inverse = np.ascontiguousarray(margins.covariances()), 1 / np.maximum(people, 1)
    if (people == data.n).all():
        covariances /= data.n
        return covariances
    kinds, kind = np.unique(data.patterns != MISSING, axis=0, return_inverse=True)
    first, second = (np.append(margins.model.threshold_items, side) for side in margins.pairs)
    counts = np.bincount(kind.ravel(), data.counts)
    for start in range(0, len(people), _ROWS_AT_ONCE):
        rows, shared = slice(start, start + _ROWS_AT_ONCE), 0.0
        for run in range(0, len(kinds), 4 * _ROWS_AT_ONCE):
            some = slice(run, run + 4 * _ROWS_AT_ONCE)
            gave = (kinds[some, first[start:]] & kinds[some, second[start:]]).astype(np.float32)
            shared += (gave[:, :_ROWS_AT_ONCE].T * counts[some].astype(np.float32)) @ gave
        # The Cholesky factorisation reads this triangle alone.
        covariances[rows, start:] *= shared * np.outer(inverse[rows], inverse[start:])
    covariances[people == 0, people == 0] = 1.0
    return covariances


@np.errstate(invalid="ignore", divide="ignore")
def _independence(data: Responses) -> tuple[float, int]:
    """Return C2 and its df for independent items, whose products are uncorrelated."""
    people = data.pair_counts
    sums = data.counts @ np.maximum(data.patterns, 0)
    centred = _centred(data, np.nan_to_num(sums / people.diagonal()))
    products = (centred.T * data.counts) @ centred / people
    terms = people * products**2 / np.outer(products.diagonal(), products.diagonal())
    terms = terms[np.tril_indices_from(terms, -1)]
    return float(np.nansum(terms)), int(np.isfinite(terms).sum())
