"""The covariates' moments as a file may hold them: without any respondent's values."""

from typing import NamedTuple

import numpy as np

from aqcfa.data.responses import Responses
from aqcfa.model.table import Array

_MAX_EXPOSED = 4  # respondents in a level, whose moments are withheld
_RANK_TOLERANCE = 1e-9


class Moments(NamedTuple):
    means: Array  # [covariate]
    covariances: Array  # [covariate, covariate], with the divisor N


def compute_safe_moments(sample: Responses) -> Moments:
    """Return the weighted moments of a group's covariates, without respondents they would expose.

    If a respondent is alone in a level with the dummy d, then Cov(d, x) = (x_i - mean(x)) / N gives
    that respondent's x. The same holds wherever a combination of the covariates varies only among
    a few respondents. They have a leverage of at least 1 over their number, and the rank of the
    covariances falls without them. They are left out, and each direction that then has no variance
    gets 1 / N, like the dummy of one average respondent.
    """
    assert sample.covariates is not None
    exact = Moments(sample.covariate_means(), sample.covariate_covariances())
    respondent_counts = np.bincount(sample.person_lines)
    ranges = np.ptp(sample.covariates, axis=0)
    centred = (sample.covariates - exact.means) / np.where(ranges > 0, ranges, 1.0)
    weighted = np.column_stack([np.ones(len(centred)), centred])
    weighted *= np.sqrt(respondent_counts)[:, None]
    left, singular_values, _ = np.linalg.svd(weighted, full_matrices=False)
    basis = left[:, singular_values > _RANK_TOLERANCE * singular_values[0]]
    leverages = np.vecdot(basis, basis) / respondent_counts
    is_candidate = leverages > 1 / _MAX_EXPOSED - _RANK_TOLERANCE
    eigenvalues, directions = np.linalg.eigh(basis[~is_candidate].T @ basis[~is_candidate])
    lost_directions = directions[:, eigenvalues < _RANK_TOLERANCE]
    is_exposed = np.abs(basis @ lost_directions).max(axis=1, initial=0) > _RANK_TOLERANCE**0.5
    if not is_exposed.any():
        return exact
    size = len(exact.means)
    if is_exposed.all():
        return Moments(np.zeros(size), np.eye(size))
    covariates = sample.covariates[~is_exposed]
    weights = sample.counts[~is_exposed]
    means = np.average(covariates, axis=0, weights=weights)
    is_constant = np.ptp(covariates, axis=0) == 0
    covariances = np.atleast_2d(np.cov((covariates - covariates[0]).T, aweights=weights, ddof=0))
    units = np.where(is_constant, 1.0, np.sqrt(covariances.diagonal()))
    eigenvalues, directions = np.linalg.eigh(covariances / np.outer(units, units))
    flat = directions[:, eigenvalues < _RANK_TOLERANCE] * units[:, None]
    return Moments(means, covariances + flat @ flat.T / sample.n)
