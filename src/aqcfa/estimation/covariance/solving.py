"""From a model and each group's discrepancy to their lowest minimum, and a verdict on it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aqcfa.errors import ModelError
from aqcfa.estimation.covariance.minimiser import minimise
from aqcfa.estimation.groups import Sample, design_of, gradient_covariance, sandwich
from aqcfa.estimation.runs import Run, Verdict, by_unit_variances, judge
from aqcfa.estimation.start import MOST_START_COMMUNALITY, linear_factors, nearest_valid, start_rows
from aqcfa.estimation.statistics.discrepancy import Discrepancy, Minimum
from aqcfa.model.blocks import Symmetric
from aqcfa.model.standardizing import standardizer_of
from aqcfa.model.structure import structure_of
from aqcfa.model.table import Array, Model, Part

_FURTHER_STARTS = (0.0, 0.3)  # correlations of the factors
_ANOTHER_MINIMUM = 1e-4  # a difference in chi-square


class Solved(NamedTuple):
    minima: tuple[Minimum, ...]  # by group
    verdict: Verdict
    iterations: int


def searched_part(model: Model, sample: Sample) -> Part:
    """Return the rows that the minimiser sees. The others are thresholds at their sample values."""
    return model.whole if design_of(sample) else model.core


def find_minimum(model: Model, discrepancies: Sequence[Discrepancy], max_iterations: int) -> Solved:
    """Cross-loadings allow several minima, so then try further starts and keep the best."""

    def solved_from(correlation: float | None) -> Solved:
        def fit(model: Model) -> Run:
            return _from_scratch(model, discrepancies, max_iterations, correlation)

        def resume(twin: Run, estimates: Array) -> Run:
            run = minimise(model, discrepancies, estimates, max_iterations - twin.iterations)
            run = run or fit(model)
            return run._replace(iterations=twin.iterations + run.iterations)

        return _concluded(model, discrepancies, by_unit_variances(model, fit, resume))

    best = solved_from(None)
    for correlation in _FURTHER_STARTS if model.has_cross_loadings else ():
        other = solved_from(correlation)
        gain = sum(m.chisq for m in best.minima) - sum(m.chisq for m in other.minima)
        better = gain > _ANOTHER_MINIMUM or best.verdict.status != "converged"
        if other.verdict.status == "converged" and better:
            best = other
    return best


def robust_covariance(
    model: Model, sample: Sample, minima: Sequence[Minimum], inverse: Array
) -> Array:
    """Without a design, each group's minimum must have its meat."""
    meat: Symmetric
    if design_of(sample):
        meat = gradient_covariance(model, sample, lambda g: minima[g].gradients())
    else:
        meat = model.over_groups(m.discrepancy.multiplier * np.asarray(m.meat) for m in minima)
    information = model.over_groups(m.information for m in minima) if model.groups else inverse
    return sandwich(information, inverse, meat)


def _from_scratch(
    model: Model,
    discrepancies: Sequence[Discrepancy],
    max_iterations: int,
    correlation: float | None,
) -> Run:
    # Larger error variances make room for any error covariances that the model fixes.
    for inflation in (4.0**power for power in range(12)):
        rows = [
            _start(group, discrepancy, correlation, inflation)
            for (group, _), discrepancy in zip(model.by_group, discrepancies, strict=True)
        ]
        start = nearest_valid(model, np.concatenate(rows))
        if run := minimise(model, discrepancies, start, max_iterations):
            return run
    raise ModelError("No items can have the error variances and covariances that the model fixes.")


def _start(
    model: Model, discrepancy: Discrepancy, correlation: float | None, inflation: float
) -> Array:
    """Start from a factor analysis or, given the factors' correlation, from even loadings."""
    present, spread = model.loadings.present, np.sqrt(discrepancy.observed.diagonal())
    correlations = discrepancy.observed / (spread[:, None] * spread)
    loadings, factors = linear_factors(present, model.correlated, correlations)
    if correlation is not None:
        signs = np.where(np.linalg.eigh(correlations)[1][:, -1:] < 0, -1, 1)
        # A little unevenness keeps the start off the saddles where two factors are alike.
        shares = present * np.linspace(1.2, 0.8, present.shape[1])
        loadings = signs * np.sqrt(
            0.5 * shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-9)
        )
        factors = np.where(np.eye(len(factors)), 1.0, correlation * model.correlated)
    explained = np.vecdot(loadings @ factors, loadings)
    unexplained = 1 - np.minimum(explained, MOST_START_COMMUNALITY)
    variances = unexplained**-1 if model.theta else discrepancy.observed.diagonal()
    spread, errors = np.sqrt(variances), np.diag(inflation * unexplained * variances)
    values = start_rows(model, loadings * spread[:, None], factors, errors)
    if model.metric == "correlations":
        model.thresholds.store(discrepancy.locations * spread[model.threshold_items], values)
    elif len(discrepancy.locations):
        means = np.append(discrepancy.locations, np.zeros(len(model.factors)))
        model.regressions.store(means[:, None], values)
    return values


def _concluded(model: Model, discrepancies: Sequence[Discrepancy], run: Run) -> Solved:
    groups = list(zip(model.by_group, discrepancies, strict=True))
    units = np.empty(model.free_count)
    for (group, indices), discrepancy in groups:
        variances = discrepancy.observed.diagonal()
        units[indices] = standardizer_of(group).units_by_total(run.estimates[indices], variances)
    verdict, minima = judge(model, run, units, "discrepancy"), []
    for (group, indices), discrepancy in groups:
        estimates = verdict.estimates[indices]
        misfit = discrepancy.at(implied := structure_of(group).at(estimates))
        assert misfit
        bread = verdict.inverse_information[indices[:, None], indices] * discrepancy.multiplier
        minima.append(Minimum(group, discrepancy, estimates, implied, misfit, bread))
    return Solved(tuple(minima), verdict, run.iterations)
