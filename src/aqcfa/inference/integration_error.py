"""The integration error of a fit at a fixed number of quadrature points."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aqcfa.estimation.quadrature.automatic import fit_by_quadrature
from aqcfa.estimation.quadrature.search import Error
from aqcfa.estimation.solution import Solution
from aqcfa.estimation.status import Status
from aqcfa.inference.caching import once_per_fit
from aqcfa.inference.parameters import parameter_columns
from aqcfa.model.scaling import scales_of
from aqcfa.model.standardizing import MIN_STANDARDIZED_SE, standardized


class ReferenceComparison(NamedTuple):
    """How far a fit is from its reference: the same model by aq with quadrature="auto"."""

    error: Error  # in the log-likelihood, a standardized estimate and its standard error
    row: int  # of the parameter table, whose error is the largest in standard errors
    reference_std: float  # of that row
    reference_std_se: float
    reference_status: Status
    reference_message: str

    @property
    def is_accurate(self) -> bool:
        """Say whether the error is within the tolerances of the automatic rule."""
        return self.reference_status == "converged" and self.error.share <= 1


@once_per_fit
def estimate_integration_error(fit: Solution) -> ReferenceComparison | None:
    """Refit by the automatic rule, or return None unless `fit` has a fixed number of points.

    A Newton step on a finer rule's gradient would be cheaper. It relies on the fit's information,
    though, which too few points can inflate tenfold, and so would understate the largest errors.
    The reference costs one default fit, which does not grow exponentially with the factors.
    """
    if fit.integration is None or fit.settling is not None:
        return None
    options = replace(fit.options, estimator="aq", quadrature="auto")
    reference = fit_by_quadrature(fit.model, fit.answers, options)
    row_values = fit.model.row_values(fit.estimates)
    # The sign convention can reflect a factor in only one of the fits.
    signs = scales_of(reference.model).conventional_signs(reference.estimates, row_values)
    reference_std = standardized(reference.model, reference.estimates * signs)
    rows = slice(len(row_values))  # without the defined parameters
    std_changes = np.nan_to_num(np.abs(parameter_columns(fit)["std"][rows] - reference_std))
    se = parameter_columns(fit)["std_se"][rows]
    reference_se = parameter_columns(reference)["std_se"][rows]
    is_estimated = reference_se > MIN_STANDARDIZED_SE
    se_error = np.abs(se[is_estimated] / reference_se[is_estimated] - 1).max(initial=0.0)
    row = int((std_changes / np.where(se > MIN_STANDARDIZED_SE, se, 1.0)).argmax())
    return ReferenceComparison(
        Error(abs(fit.loglik - reference.loglik), float(std_changes.max()), float(se_error)),
        row,
        float(reference_std[row]),
        float(reference_se[row]),
        reference.status,
        reference.message,
    )
