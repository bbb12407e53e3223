"""Normal-theory maximum likelihood, with Satorra and Bentler's corrections if asked for."""

from dataclasses import replace
from math import log, pi

import numpy as np

from aqcfa.data.continuous import ContinuousSample
from aqcfa.errors import DataError
from aqcfa.estimation.covariance.solving import find_minimum, robust_covariance
from aqcfa.estimation.groups import design_of, naming_the_group, samples_by_group
from aqcfa.estimation.options import Options
from aqcfa.estimation.solution import Solution
from aqcfa.estimation.statistics.discrepancy import NormalTheory
from aqcfa.model.table import Model

_LEAST_UNIQUE_SHARE = 1e-10  # of an item's variance, that the other items do not explain


def fit_ml(model: Model, sample: ContinuousSample, options: Options) -> Solution:
    samples, discrepancies = samples_by_group(model, sample), []
    for g, group in enumerate(samples):
        divisor = group.n - (options.likelihood == "wishart")
        means = group.means("Means") if len(model.regressions.rows) else np.empty(0)
        covariances = group.unbiased * ((group.n - 1) / divisor)
        discrepancies.append(NormalTheory(covariances, divisor * (group.total / group.n), means))
        with naming_the_group(model, g):
            _check_positive_definite(group, discrepancies[-1])
    minima, verdict, iterations = find_minimum(model, discrepancies, options.max_iterations)
    minima = tuple(replace(m, scores=group) for m, group in zip(minima, samples, strict=True))
    covariance = verdict.inverse_information
    if options.robust:
        if not design_of(sample):
            gradients = (minimum.gradients() for minimum in minima)
            minima = tuple(
                replace(m, meat=lines.T @ lines / m.discrepancy.multiplier)
                for m, lines in zip(minima, gradients, strict=True)
            )
        covariance = robust_covariance(model, sample, minima, covariance)
    deviance = sum(
        group.total * (minimum.misfit.value + discrepancy.floor + len(group.items) * log(2 * pi))
        for group, minimum, discrepancy in zip(samples, minima, discrepancies, strict=True)
    )
    return Solution(
        model=model,
        responses=sample,
        options=options,
        **verdict._asdict(),
        iterations=iterations,
        covariance=covariance,
        se="robust" if options.robust else "expected",
        test="satorra.bentler" if options.robust else "standard",
        loglik=-deviance / 2,
        minima=minima,
    )


def _check_positive_definite(sample: ContinuousSample, discrepancy: NormalTheory) -> None:
    variances, inverted = discrepancy.observed.diagonal(), discrepancy.inverted
    if inverted and (inverted[0].diagonal() * variances).max() * _LEAST_UNIQUE_SHARE < 1:
        return
    correlations = discrepancy.observed / np.sqrt(np.outer(variances, variances))
    dependence = np.linalg.eigh(correlations)[1][:, 0]
    names = ", ".join(np.array(sample.items)[np.abs(dependence) > 0.05])
    cause = "Is an entry mistyped" if sample.rows is None else "Is one a copy or a sum of others"
    raise DataError(f"The covariances of {names} are not positive definite. {cause}?")
