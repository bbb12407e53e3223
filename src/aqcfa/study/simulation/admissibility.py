"""Apply the built-in estimators' admissibility rules to a table of standardized estimates.

`estimation/status.py` has the rules and applies them to a fitted model. Of a user's estimator there
may be only this table, and perhaps not all of its rows.
"""

from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import combinations

import numpy as np
import pyarrow as pa

from aqcfa.estimation.status import LEAST_EIGENVALUE, MOST_COMMUNALITY
from aqcfa.model.table import Array, Model
from aqcfa.study.design.conditions import GROUP

Estimates = Mapping[tuple[str, str, str], float]  # standardized, by lhs, op and rhs
_COLUMNS = {GROUP, "lhs", "op", "rhs", "std"}


def check_admissibility(fit: pa.Table, model: Model) -> pa.Table:
    """Return one replication's table, with the status `improper` if its estimates are inadmissible.

    Only a converged fit without `iterations` is checked: any other is a failure already, or came
    from a built-in estimator. The table is all that this needs, so it applies to stored fits too.
    """
    if fit["status"][0].as_py() != "converged" or fit["iterations"][0].is_valid:
        return fit
    rows = fit.select([name for name in fit.column_names if name in _COLUMNS]).to_pylist()
    messages = []
    for label, (group_model, _) in zip(model.groups or [None], model.by_group, strict=True):
        estimates = {
            (row["lhs"], row["op"], row["rhs"]): np.nan if row["std"] is None else row["std"]
            for row in rows
            if row.get(GROUP) == label
        }
        if violations := " ".join(find_violations(estimates, group_model)):
            messages.append(f"Group {label}: {violations}" if label else violations)
    if not messages:
        return fit
    for name, value in {"status": "improper", "message": " ".join(messages)}.items():
        fit = fit.set_column(fit.column_names.index(name), name, pa.repeat(value, len(fit)))
    return fit


def find_violations(estimates: Estimates, model: Model) -> Iterator[str]:
    """Yield a sentence for each rule that one group's standardized `estimates` violate.

    The rules: finite loadings, no communality above `MOST_COMMUNALITY`, no eigenvalue of the
    factors' (residual) covariance matrix under `LEAST_EIGENVALUE`, and positive definite residual
    correlations of the items. A free parameter of `model` that `estimates` lacks is unknown, and a
    rule is applied as far as it does not depend on it.
    """
    for (lhs, op, rhs), value in estimates.items():
        if np.isinf(value) or (op == "=~" and np.isnan(value)):
            yield f"The standardized estimate of {lhs} {op} {rhs} is {value}."
            return
    values = {(p.lhs, p.op, p.rhs): np.nan for p in model.parameters if p.free or p.value}
    values |= {(lhs, "~~", rhs): np.nan for lhs, rhs in combinations(model.covariates, 2)}
    values |= estimates
    try:
        names, correlations, variances = _compute_residual_moments(values)
    except CycleError:
        return  # a nonrecursive model has no communalities in this sense
    fixed_variances = {
        p.lhs: p.value for p in model.parameters if p.op == "~~" and p.lhs == p.rhs and not p.free
    }
    factors = {lhs for lhs, op, _ in values if op == "=~"}
    is_item = np.array([name in model.items for name in names])
    for index in np.flatnonzero(is_item & (1 - variances > MOST_COMMUNALITY)):
        if names[index] not in fixed_variances:
            yield (
                f"The communality of {names[index]} is {1 - variances[index]:.4f}, "
                f"above {MOST_COMMUNALITY}."
            )
    is_factor = np.array([name in factors and fixed_variances.get(name) != 0 for name in names])
    covariances = _scale_correlations(correlations, variances)
    eigenvalue = _compute_least_eigenvalue(covariances[np.ix_(is_factor, is_factor)])
    if eigenvalue < LEAST_EIGENVALUE:
        yield (
            "The factors are linearly dependent: the least eigenvalue of their standardized "
            f"covariance matrix is {eigenvalue:.1e}, under {LEAST_EIGENVALUE}."
        )
    if _compute_least_eigenvalue(correlations[np.ix_(is_item, is_item)]) <= 0:
        yield "The items' residual correlation matrix is not positive definite."


def _compute_residual_moments(values: Estimates) -> tuple[list[str], Array, Array]:
    """Return the p variables' names, residual correlations [p, p] and residual variances [p].

    Every total variance is 1. So a variable with the coefficients b on predictors with the
    covariance matrix C has the residual variance 1 - b'Cb, or that in `values` if it is lower.
    C comes from the RAM formula (I - A)^-1 S (I - A)^-T (McArdle and McDonald, 1984), taken
    variable by variable in causal order. NaN marks what depends on an unknown value.
    """
    coefficients: dict[str, dict[str, float]] = {}
    for (lhs, op, rhs), value in values.items():
        if op in ("=~", "~") and value != 0:
            outcome, predictor = (rhs, lhs) if op == "=~" else (lhs, rhs)
            coefficients.setdefault(outcome, {})[predictor] = value
    names = list(TopologicalSorter(coefficients).static_order())
    indices = {name: index for index, name in enumerate(names)}
    correlations = np.eye(len(names))
    for (lhs, op, rhs), value in values.items():
        if op == "~~" and lhs != rhs and lhs in indices and rhs in indices:
            correlations[indices[lhs], indices[rhs]] = value
            correlations[indices[rhs], indices[lhs]] = value
    variances = np.ones(len(names))
    total_effects = np.eye(len(names))  # [variable, residual]
    for index, name in enumerate(names):
        if name not in coefficients:
            continue
        predictors = [indices[predictor] for predictor in coefficients[name]]
        effects = total_effects[predictors]
        sources = np.flatnonzero(effects.any(axis=0))
        weights = np.array(list(coefficients[name].values())) @ effects[:, sources]
        covariances = _scale_correlations(
            correlations[np.ix_(sources, sources)], variances[sources]
        )
        implied_variance = 1 - weights @ covariances @ weights
        if correlations[index, sources].any():  # then the formula lacks a term
            implied_variance = np.nan
        variances[index] = np.fmin(implied_variance, values.get((name, "~~", name), np.nan))
        total_effects[index, sources] = weights
    return names, correlations, variances


def _scale_correlations(correlations: Array, variances: Array) -> Array:
    """Return the covariance matrix, with any negative variance kept on its diagonal."""
    standard_deviations = np.sqrt(np.abs(variances))
    scales = np.outer(standard_deviations, standard_deviations)
    covariances = np.where(correlations == 0, 0.0, correlations * scales)
    np.fill_diagonal(covariances, variances)
    return covariances


def _compute_least_eigenvalue(matrix: Array) -> float:
    """Drop variables until no entry is NaN. By interlacing, the result is an upper bound."""
    while (is_unknown := np.isnan(matrix)).any():
        keep_mask = np.arange(len(matrix)) != is_unknown.sum(axis=0).argmax()
        matrix = matrix[np.ix_(keep_mask, keep_mask)]
    return float(np.linalg.eigvalsh(matrix).min(initial=np.inf))
