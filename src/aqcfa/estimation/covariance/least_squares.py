"""Least squares on polychoric correlations: unweighted, diagonally weighted or fully weighted."""

from dataclasses import replace
from math import comb

import numpy as np

from aqcfa.data.responses import Responses
from aqcfa.errors import DataError, ModelError
from aqcfa.estimation.covariance.solving import find_minimum, robust_covariance, searched_part
from aqcfa.estimation.groups import design_of, naming_the_group, samples_by_group
from aqcfa.estimation.options import Options
from aqcfa.estimation.solution import Solution
from aqcfa.estimation.statistics.discrepancy import LeastSquares, Minimum
from aqcfa.estimation.statistics.polychorics import Polychorics, estimate_polychorics
from aqcfa.model.table import Array, Indices, Model

MOST_FULLY_WEIGHTED = 3000  # thresholds and correlations
MOST_PRODUCTS = 2e13  # for the corrected test
_LARGEST_INFLATION = 1e10  # past it, a statistic is a linear function of the others


def fit_least_squares(model: Model, responses: Responses, options: Options) -> Solution:
    """A threshold that is free and equal to nothing needs no search: it has its sample value."""
    name, (core, searched) = options.estimator, searched_part(model, responses)
    is_direct = np.ones(model.free_count + 1, np.bool_)  # the last is for a fixed row's -1
    is_direct[searched] = is_direct[-1] = False
    (direct,) = is_direct.nonzero()
    samples, discrepancies = [], []
    for g, answers in enumerate(samples_by_group(model, responses)):
        with naming_the_group(model, g):
            _check_limits(name, answers)
            sample = estimate_polychorics(answers, weighted=name != "uls")
            if len(direct):
                sample = sample.with_first(is_direct[model.indices[model.thresholds.rows]])
            if name == "wls":
                _check_regular(sample)
            samples.append(sample)
            discrepancies.append(weighted_discrepancy(name, sample, len(direct)))
    minima, verdict, iterations = find_minimum(core, discrepancies, options.max_iterations)
    minima = tuple(replace(m, polychorics=s) for m, s in zip(minima, samples, strict=True))

    robust = name != "wls" or design_of(responses) is not None
    estimates, inverse = verdict.estimates, verdict.inverse_information
    if len(direct):
        order = np.argsort(np.concatenate([searched, direct]))
        minimum, estimates, inverse, covariance = _with_direct(name, minima[0], order)
        minima = (minimum,)
    elif robust:
        minima = minima if design_of(responses) else tuple(_with_meat(m)[0] for m in minima)
        covariance = robust_covariance(model, responses, minima, inverse)
    else:
        covariance = inverse
    if verdict.status == "converged" and (fault := _disorder(model, estimates)):
        verdict = verdict._replace(status="improper", message=fault)
    return Solution(
        model=model,
        responses=responses,
        options=options,
        status=verdict.status,
        message=verdict.message,
        iterations=iterations,
        estimates=estimates,
        covariance=covariance,
        inverse_information=inverse,
        se="robust" if robust else "expected",
        test="scaled.shifted" if robust else "standard",
        minima=minima,
    )


def _with_meat(minimum: Minimum) -> tuple[Minimum, Array]:
    """Also return the rows of Gamma W J for the thresholds that were not searched for."""
    sample, weighted = minimum.polychorics, minimum.weighted_jacobian
    assert sample
    first = len(sample.variances) - minimum.statistics
    spread = sample.influence.times(weighted, slice(first, None))
    return replace(minimum, meat=weighted.T @ spread[first:], spread=spread[first:]), spread[:first]


def _with_direct(
    name: str, minimum: Minimum, order: Indices
) -> tuple[Minimum, Array, Array, Array]:
    """Join the sample's thresholds to the estimates, the inverse information and the covariance."""
    minimum, spread = _with_meat(minimum)
    sample, discrepancy, bread = minimum.polychorics, minimum.discrepancy, minimum.bread
    assert sample
    assert isinstance(discrepancy, LeastSquares)
    first, across = slice(len(spread)), spread @ bread
    thresholds, among_cuts = sample.thresholds[first], sample.influence.among(first)
    if name == "wls":
        # Under full weights, the residuals also say something about the other thresholds.
        misfit, regression = minimum.misfit, sample.covariance[first, len(spread) :]
        residuals = np.concatenate([misfit.by_location, misfit.by_entry[discrepancy.cells]])
        thresholds = thresholds - regression @ residuals
        among_cuts = among_cuts + across @ spread.T - regression @ discrepancy.weight @ regression.T

    def whole(searched: Array, across: Array, direct: Array) -> Array:
        matrix = np.concatenate([np.hstack([searched, across.T]), np.hstack([across, direct])])
        return np.asarray(matrix.take(order, 0).take(order, 1) / discrepancy.multiplier)

    estimates = np.concatenate([minimum.estimates, thresholds])[order]
    covariance = whole(bread @ np.asarray(minimum.meat) @ bread, across, among_cuts)
    if name == "wls":
        return minimum, estimates, covariance, covariance
    inverse_weights = np.diag(sample.variances[first] if name == "dwls" else np.ones(len(spread)))
    return minimum, estimates, whole(bread, 0 * across, inverse_weights), covariance


def weighted_discrepancy(name: str, sample: Polychorics, first: int) -> LeastSquares:
    """Fit the statistics from this one on."""
    weight = 1 / sample.variances[first:]
    if name == "uls":
        weight = np.ones_like(weight)
    elif name == "wls":
        if (whole := sample.precision) is None:
            raise _singular_weights(sample.influence.responses, len(sample.variances))
        across = whole[:first, first:]
        weight = whole[first:, first:] - across.T @ np.linalg.solve(whole[:first, :first], across)
    responses = sample.influence.responses
    multiplier = (responses.n - 1) * (responses.total / responses.n)
    return LeastSquares(sample.correlations, multiplier, sample.thresholds[first:], weight)


def _disorder(model: Model, estimates: Array) -> str:
    """Nothing in the discrepancy keeps a threshold from passing a fixed or shared one."""
    for g, (group, indices) in enumerate(model.by_group):
        for j in group.threshold_items[1:][group.disordered(estimates[indices])]:
            return f"The thresholds of {group.items[j]} do not rise{model.where(g)}."
    return ""


def _check_regular(sample: Polychorics) -> None:
    inverse = weighted_discrepancy("wls", sample, 0).weight
    if (inverse.diagonal() * sample.variances).max() > _LARGEST_INFLATION:
        raise _singular_weights(sample.influence.responses, len(sample.variances))


def _check_limits(name: str, responses: Responses) -> None:
    items, patterns = len(responses.items), len(responses.counts)
    if items < 2:
        raise ModelError(f"The estimator {name} fits correlations, so it needs two items or more.")
    pairs = comb(items, 2)
    statistics = pairs + len(responses.threshold_items)
    if name == "wls" and statistics > MOST_FULLY_WEIGHTED:
        raise DataError(
            f"wls would weight {statistics:,} thresholds and correlations; its limit is "
            f"{MOST_FULLY_WEIGHTED:,}. Use dwls."
        )
    if name == "wls" and patterns <= statistics:
        raise _singular_weights(responses, statistics)
    if (products := pairs * patterns * min(pairs, patterns)) > MOST_PRODUCTS:
        raise DataError(
            f"The test of {name} on {items} items and {patterns:,} different rows takes "
            f"{products:.1e} products; the limit is {MOST_PRODUCTS:.0e}. Fit fewer items or rows."
        )


def _singular_weights(responses: Responses, statistics: int) -> DataError:
    return DataError(
        f"The weight matrix of wls is singular: {len(responses.counts):,} different rows are too "
        f"few, or too alike, for {statistics:,} thresholds and correlations. Use dwls."
    )
