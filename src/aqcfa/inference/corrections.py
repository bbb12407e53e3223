"""Correct a test whose weight matrix W is not the inverse of the statistics' covariance Gamma.

With J the statistics' Jacobian, the `bread` B = (J' W J)^-1 and U = W - W J B J' W, the test is
asymptotically a sum of chi-squares with one degree of freedom, weighted by the eigenvalues of
U Gamma. With the `meat` M = J' W Gamma W J and the `spread` S = Gamma W J, their sums are

    tr(U Gamma)     = tr(W Gamma) - tr(B M)
    tr((U Gamma)^2) = tr((W Gamma)^2) - 2 tr(B S' W S) + tr((B M)^2)

Satorra and Bentler (1994) scale the test T to the mean df: T df / tr(U Gamma). Asparouhov and
Muthén (2010) scale and shift it to the variance 2 df as well:
df + (T - tr(U Gamma)) sqrt(df / tr((U Gamma)^2)). They are lavaan's "satorra.bentler" and
"scaled.shifted".
"""

from collections.abc import Callable, Iterator
from math import nan, sqrt
from typing import NamedTuple

import numpy as np

from aqcfa.estimation.covariance.least_squares import weighted_discrepancy
from aqcfa.estimation.covariance.solving import searched_part
from aqcfa.estimation.groups import added_by_estimate, unit_totals
from aqcfa.estimation.solution import Solution
from aqcfa.estimation.statistics.discrepancy import Minimum
from aqcfa.inference.caching import once_per_fit
from aqcfa.model.structure import lower_cells
from aqcfa.model.table import Array


class Traces(NamedTuple):
    """The sums of the weights, and of their squares, in a test's mixture of chi-squares."""

    first: float
    second: float


def corrected(chisq: float, df: int, traces: Traces, test: str | None) -> tuple[float, float]:
    """Return the corrected statistic, and the factor that divides it."""
    if df == 0:
        return chisq, nan
    if not (traces.first if test == "satorra.bentler" else traces.second) > 0:
        return nan, nan
    if test == "satorra.bentler":
        return chisq * df / traces.first, traces.first / df
    factor = sqrt(traces.second / df)
    return (chisq - traces.first) / factor + df, factor


@once_per_fit
def traces_of(fit: Solution) -> tuple[Traces, Traces]:
    """Return what corrects the model's test, and the independence model's."""
    if fit.design:
        return _under_design(fit)
    of_group = _of_least_squares if fit.options.method.ordinal else _of_normal_theory
    core, searched = searched_part(fit.model, fit.responses)
    totals = np.zeros((2, 2))
    for minimum, (_, indices) in zip(fit.minima, core.by_group, strict=True):
        assert minimum.meat is not None
        totals += of_group(fit.estimator, minimum)
        covariance = fit.covariance[np.ix_(searched[indices], searched[indices])]
        twice = minimum.discrepancy.multiplier * np.vdot(covariance, minimum.meat)
        totals[0] += -np.vdot(minimum.bread, minimum.meat), twice
    return Traces(*totals[0].tolist()), Traces(*totals[1].tolist())


def _of_least_squares(estimator: str, minimum: Minimum) -> tuple[Traces, Traces]:
    """Return the terms that have no M."""
    sample = minimum.polychorics
    assert sample
    assert minimum.spread is not None
    weights = weighted_discrepancy(estimator, sample, 0).weight

    def unfitted(first: int) -> Traces:
        mean = float(weights[first:] @ sample.variances[first:])
        return Traces(mean, sample.influence.squared_norm(weights[first:], first))

    cuts, first = len(sample.thresholds), len(weights) - minimum.statistics
    baseline = unfitted(cuts)
    whole = unfitted(first) if first < cuts else baseline
    shared = np.vdot(minimum.bread, (minimum.spread.T * weights[first:]) @ minimum.spread)
    return Traces(whole.first, whole.second - 2 * float(shared)), baseline


def _of_normal_theory(estimator: str, minimum: Minimum) -> tuple[Traces, Traces]:
    """tr(W Gamma) comes from each person's Mahalanobis distance, without the fourth moments."""
    assert minimum.scores
    centred, inverse = minimum.scores.centred("Robust tests"), minimum.misfit.inverse
    n, with_means = len(centred), len(minimum.discrepancy.locations) > 0
    covariances = centred.T @ centred / n
    distances, relative = np.einsum("ij,ij->i", centred @ inverse, centred), inverse @ covariances
    whole = (distances @ distances / n - np.vdot(relative, relative.T)) / 2
    squares, variances = centred**2, minimum.discrepancy.observed.diagonal()
    by_pair = (squares.T @ squares / n - covariances**2) / np.outer(variances, variances)
    first = whole + with_means * relative.trace()
    return Traces(float(first), nan), Traces(float(np.tril(by_pair, -1).sum()), nan)


def _under_design(fit: Solution) -> tuple[Traces, Traces]:
    """With E the units' totals of the whitened statistics, W Gamma has the eigenvalues of E' E."""
    minima = fit.minima

    def totals(values_of: Callable[[Minimum], Array]) -> Iterator[dict[int, Array]]:
        return unit_totals(fit.responses, lambda g: values_of(minima[g]))

    def sizes(by_group: dict[int, Array]) -> tuple[Array, tuple[float, float]]:
        whole = np.hstack(list(by_group.values()))
        products = whole @ whole.T if len(whole) < whole.shape[1] else whole.T @ whole
        return whole, (float(products.trace()), float(np.vdot(products, products)))

    of_model, of_baseline = np.zeros(2), np.zeros(2)
    for by_group in totals(lambda minimum: _whitened(fit.estimator, minimum, baseline=True)):
        of_baseline += sizes(by_group)[1]
    statistics = totals(lambda minimum: _whitened(fit.estimator, minimum, baseline=False))
    for by_group, by_estimate in zip(statistics, totals(Minimum.gradients), strict=True):
        whole, unfitted = sizes(by_group)
        held, gradients = added_by_estimate(fit.model, by_estimate)
        bread, covariance = (
            m[np.ix_(held, held)] for m in (fit.inverse_information, fit.covariance)
        )
        meat, spread = gradients.T @ gradients, whole.T @ gradients
        second = np.vdot(covariance, meat) - 2 * np.vdot(spread @ bread, spread)
        of_model += np.add(unfitted, (-np.vdot(bread, meat), second))
    return Traces(*of_model.tolist()), Traces(*of_baseline.tolist())


def _whitened(estimator: str, minimum: Minimum, baseline: bool) -> Array:
    """Return each pattern's or row's influence on the statistics, times a root of W."""
    if sample := minimum.polychorics:
        first = len(sample.thresholds) * baseline
        weight = weighted_discrepancy(estimator, sample, first).weight
        lines = sample.influence.by_pattern(slice(first, None))
        return lines * np.sqrt(weight) if weight.ndim == 1 else lines @ np.linalg.cholesky(weight)
    scores = minimum.scores
    assert scores
    inverse = minimum.misfit.inverse
    inverse = np.diag(1 / minimum.discrepancy.observed.diagonal()) if baseline else inverse
    centred = scores.centred("Robust tests") @ np.linalg.cholesky(inverse)
    rows, columns = lower_cells(len(inverse), diagonal=not baseline)
    lines = centred[:, rows] * centred[:, columns] * np.where(rows == columns, sqrt(0.5), 1.0)
    lines -= np.average(lines, axis=0, weights=scores.weights)
    if len(minimum.discrepancy.locations) and not baseline:
        lines = np.hstack([centred, lines])
    return np.asarray(lines / sqrt(scores.total))
