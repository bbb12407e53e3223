"""What lavaan's `.robust` indices are made of, for ordinal items (Savalei, 2021).

They estimate the indices that normal-theory maximum likelihood would give the latent responses.
Its discrepancy is taken at the least-squares estimates, and its mean under a true model is
tr(V P Gamma P'), for its weight V and the matrix P = I - J B J' W that leaves the residuals.
"""

from math import nan
from typing import NamedTuple

import numpy as np

from aqcfa.estimation.statistics.discrepancy import Minimum, NormalTheory
from aqcfa.model.structure import structure_of

MOST_ITEMS = 100
_LEAST_EIGENVALUE = 1.5e-8  # lavaan's


class AsNormal(NamedTuple):
    chisq: float = nan
    mean: float = nan  # of that statistic, if the model is true
    baseline: float = nan
    baseline_mean: float = nan


def as_normal(minimum: Minimum) -> AsNormal:
    """Return NaN unless the observed and the implied correlations are positive definite."""
    sample, discrepancy = minimum.polychorics, minimum.discrepancy
    assert sample
    observed, n = discrepancy.observed, sample.influence.responses.n
    if len(observed) > MOST_ITEMS or np.linalg.eigvalsh(observed)[0] < _LEAST_EIGENVALUE:
        return AsNormal()
    normal, matrix = NormalTheory(observed, n, np.empty(0)), minimum.implied.matrix.copy()
    np.fill_diagonal(matrix, 1.0)
    if (misfit := normal.at(minimum.implied._replace(matrix=matrix))) is None:
        return AsNormal()
    rows, columns = (misfit.inverse[side] for side in discrepancy.cells)
    first, second = discrepancy.cells
    weight = rows[:, first] * columns[:, second] + rows[:, second] * columns[:, first]
    gamma = sample.influence.among(slice(len(sample.thresholds), None))
    jacobian = structure_of(minimum.model).tie(discrepancy.jacobian(minimum.directions))
    to_estimates = minimum.weighted_jacobian @ minimum.bread
    spread, weighted = gamma @ to_estimates, weight @ jacobian
    mean = np.vdot(weight, gamma) - 2 * np.vdot(spread, weighted)
    mean += np.vdot(jacobian.T @ weighted, to_estimates.T @ spread)
    baseline = -n * np.linalg.slogdet(observed)[1]
    return AsNormal(n * misfit.value, float(mean), float(baseline), float(gamma.trace()))
