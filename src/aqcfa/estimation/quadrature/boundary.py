"""Maximum likelihood solutions in which a factor's variance, or all its loadings, are 0.

Such a solution is a maximum on the boundary of the parameter space. Given that it lies there, the
other estimates and the tests of fit are distributed as in the *interior model*, which fixes the
boundary estimates (Self and Liang, 1987). So that model is fitted and tested.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from aqcfa.estimation.solution import Solution
from aqcfa.estimation.status import REGULAR_STATUSES, find_collapsed_factors
from aqcfa.model.table import Array, Mask, Model, Parameter, Part

# It stands for 0, at which the factors' covariance matrix would have no Cholesky factor.
_BOUNDARY_VARIANCE = 1e-10
# The boundary is a maximum unless this variance gains more than the tolerance in log-likelihood.
_PROBE_VARIANCE = 1e-3
_LOGLIK_TOLERANCE = 0.01


def fit_with_boundary(model: Model, fit_model: Callable[[Model], Solution]) -> Solution:
    """Fit `model`. If a factor collapses, fit the interior model and restate it as `model`."""
    solution = fit_model(model)
    boundary_mask = _find_boundary_estimates(model, solution.estimates)
    if solution.status == "improper" or boundary_mask is None:
        return solution
    estimates = _set_variance(model, solution.estimates, boundary_mask, _BOUNDARY_VARIANCE)
    interior_model, indices = _fix_estimates(model, estimates, boundary_mask)
    interior = fit_model(interior_model)
    if interior.status not in REGULAR_STATUSES:
        return solution
    estimates[indices] = interior.estimates

    def embed_matrix(matrix: Array) -> Array:
        """Give the boundary estimates a negligible variance, which keeps the matrix invertible."""
        embedded = np.eye(model.free_count) * _BOUNDARY_VARIANCE**2
        embedded[np.ix_(indices, indices)] = matrix
        return embedded

    restated = replace(
        interior,
        model=model,
        iterations=solution.iterations + interior.iterations,
        estimates=estimates,
        covariance=embed_matrix(interior.covariance),
        inverse_information=embed_matrix(interior.inverse_information),
        message=f"{_describe_boundary(model, boundary_mask)} {interior.message}".strip(),
    )
    return restated if _is_maximum(restated, boundary_mask) else solution


def get_boundary_mask(fit: Solution) -> Mask | None:
    """Return, by estimate, whether a regular fit has it on the boundary; None if it has none."""
    # A boundary solution has a message, so the usual fit needs no computation.
    if not (fit.message and fit.link and fit.status in REGULAR_STATUSES):
        return None
    return _find_boundary_estimates(fit.model, fit.estimates)


def restrict_to_interior(fit: Solution) -> Solution:
    """Return the fit of the interior model, whose table has the same rows; or else `fit` itself."""
    if (boundary_mask := get_boundary_mask(fit)) is None:
        return fit
    model, indices = _fix_estimates(fit.model, fit.estimates, boundary_mask)
    block = np.ix_(indices, indices)
    return replace(
        fit,
        model=model,
        estimates=fit.estimates[indices],
        covariance=fit.covariance[block],
        inverse_information=fit.inverse_information[block],
    )


def find_collapsed_rows(model: Model, estimates: Array) -> Mask:
    """Mark the rows that are on a collapsed factor's scale: its loadings, covariances and means."""
    row_mask = np.zeros(len(model.parameters), np.bool_)
    for group_index, (group, indices) in enumerate(model.by_group):
        for factor in find_collapsed_factors(group, estimates[indices]):
            row_mask |= [
                p.group == group_index and (p.lhs == factor or (p.op == "~~" and p.rhs == factor))
                for p in model.parameters
            ]
    return row_mask


def _find_boundary_estimates(model: Model, estimates: Array) -> Mask | None:
    """Mark the loadings, variances and covariances that belong to collapsed factors alone."""
    row_mask = find_collapsed_rows(model, estimates)
    if not row_mask.any():
        return None
    row_mask &= [p.op in ("=~", "~~") for p in model.parameters]
    boundary_mask = ~np.isin(np.arange(model.free_count), model.indices[~row_mask])
    return boundary_mask if boundary_mask.any() else None


def _set_variance(model: Model, estimates: Array, boundary_mask: Mask, variance: float) -> Array:
    """Give each collapsed factor this variance or, if that is fixed, loadings of its root."""
    rows = [p for p in model.parameters if p.free and boundary_mask[p.index]]
    with_free_variance = {(p.group, p.lhs) for p in rows if p.lhs == p.rhs}
    result = estimates.copy()
    for p in rows:
        if p.op == "~~":
            result[p.index] = variance if p.lhs == p.rhs else 0.0
        elif (p.group, p.lhs) not in with_free_variance:
            result[p.index] = np.copysign(np.sqrt(variance), estimates[p.index])
    return result


def _fix_estimates(model: Model, estimates: Array, mask: Mask) -> Part:
    """Start the others at `estimates`: the default start would be rescaled to the fixed values."""

    def restate_row(p: Parameter) -> Parameter:
        if p.index is None:
            return p
        value = float(estimates[p.index])
        if mask[p.index]:
            return replace(p, index=None, value=value, start=None)
        return replace(p, start=value)

    return Part(model.with_rows(map(restate_row, model.parameters)), np.flatnonzero(~mask))


def _is_maximum(fit: Solution, boundary_mask: Mask) -> bool:
    """Check that a step into the interior gains nothing. Loadings of 0 are always stationary."""
    from aqcfa.estimation.quadrature.fitting import objective_of  # numba is slow to import

    objective = objective_of(fit)
    on_boundary = objective.evaluate(fit.estimates)
    probe = _set_variance(fit.model, fit.estimates, boundary_mask, _PROBE_VARIANCE)
    inside = objective.evaluate(probe)
    return bool(on_boundary and inside and inside.loglik < on_boundary.loglik + _LOGLIK_TOLERANCE)


def _describe_boundary(model: Model, boundary_mask: Mask) -> str:
    rows = [p for p in model.parameters if p.free and boundary_mask[p.index]]
    factors = dict.fromkeys(
        p.lhs + model.where(p.group) for p in rows if p.op == "=~" or p.lhs == p.rhs
    )
    names = ", ".join(p.name + model.where(p.group) for p in rows)
    return (
        f"The solution is on the boundary of the parameter space: no variance is left for "
        f"{', '.join(factors)}. The standard errors and the test of fit treat {names} as fixed."
    )
