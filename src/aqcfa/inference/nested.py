"""The difference test of two nested fits."""

from dataclasses import dataclass, replace
from math import nan

import numpy as np

from aqcfa.data.continuous import ContinuousSample
from aqcfa.errors import ModelError
from aqcfa.estimation.quadrature.automatic import fit_by_quadrature, loglik_margin
from aqcfa.estimation.quadrature.boundary import get_boundary_mask
from aqcfa.estimation.solution import Sample, Solution
from aqcfa.estimation.status import REGULAR_STATUSES, Status
from aqcfa.inference.corrections import Traces, corrected, traces_of
from aqcfa.inference.measures import check_deletion, degrees_of_freedom, upper_tail
from aqcfa.inference.nesting import Nesting, classify_nesting, restrictions
from aqcfa.inference.rare_answers import excess_of_rare_answers
from aqcfa.model.table import Array
from aqcfa.threads import blas_by_size


@dataclass(frozen=True, repr=False)
class DifferenceTest:
    chisq: float  # corrected, if there is a correction
    df: int
    pvalue: float
    estimator: str
    test: str  # "standard", "bartlett", "satorra.bentler.2001", "satorra.2000" or "rao.scott"
    uncorrected: float
    quadrature: int | None
    note: str
    status: Status  # converged, or unsettled if either fit is


def difference_test(first: Solution, second: Solution, assume_mcar: bool = False) -> DifferenceTest:
    """With `assume_mcar` it is not withheld for the bias of deletion, which a study measures."""
    _check_comparable(first, second)
    if not assume_mcar and (reason := check_deletion(first) or check_deletion(second)):
        raise ModelError(f"The difference test is withheld: {reason}.")
    return blas_by_size(_difference_test, len(first.model.items), first.n)(first, second)


def _difference_test(first: Solution, second: Solution) -> DifferenceTest:
    by_size = sorted([first, second], key=_size)
    restricted, general = (_integrated_alike(fit, by_size) for fit in by_size)
    order = max(restricted.quadrature or 0, general.quadrature or 0)
    df, estimated = (
        _size(general) - _size(restricted),
        len(general.estimates) - len(restricted.estimates),
    )
    notes = []
    nesting = _check_nested(general, restricted)
    if any(get_boundary_mask(fit) is not None for fit in (restricted, general)):
        notes += ["A solution is on the boundary of the parameter space, so p is only approximate."]
    elif nesting == "boundary":
        notes += [
            "The restricted model lies on the boundary of the other's parameter space, as when a "
            "factor is dropped, so p is only approximate."
        ]
    if general.minima:
        plain = sum(m.chisq for m in restricted.minima) - sum(m.chisq for m in general.minima)
    else:
        plain = 2 * (general.loglik - restricted.loglik)
    chisq, test = _correct(plain := max(plain, 0.0), max(estimated, 0), restricted, general)
    status: Status = "converged"
    if "unsettled" in (restricted.status, general.status):
        status, margin = "unsettled", 2 * (loglik_margin(restricted) + loglik_margin(general))
        notes += [
            f"UNSETTLED: the integrals may put the statistic off by {margin:.2g}, so it has no p."
        ]
    return DifferenceTest(
        chisq,
        df,
        upper_tail(chisq, df) if status == "converged" else nan,
        first.estimator,
        test,
        plain,
        order or None,
        " ".join(notes),
        status,
    )


def _check_nested(general: Solution, restricted: Solution) -> Nesting:
    """Raise ModelError unless `restricted` is a special case with fewer free parameters."""
    nesting = classify_nesting(general, restricted)
    criterion = "fit measures" if np.isnan(general.aic) else "AIC"
    if _size(general) > _size(restricted):
        if nesting:
            return nesting
    elif (converse := classify_nesting(restricted, general)) and nesting:
        raise ModelError(
            "The two models are equivalent: each is a special case of the other, with the same "
            "fit and degrees of freedom. No test or fit measure can distinguish them."
        )
    elif converse or nesting:
        raise ModelError(
            "One model reproduces the other's solution, but they have the same degrees of "
            f"freedom, so there is no difference test. Compare their {criterion}."
        )
    raise ModelError(f"Neither model is a special case of the other. Compare their {criterion}.")


def _size(fit: Solution) -> int:
    """Count too the free thresholds that a group lacks because it never gave some answer.

    The likelihood has its maximum at their edge, and gains by that as by any free parameter.
    """
    if not (fit.link and fit.model.groups):
        return len(fit.estimates)
    pooled = dict(zip(fit.answers.items, map(len, fit.answers.categories), strict=True))
    groups = [group for group, _ in fit.model.by_group]
    full = sum(pooled[item] - 1 for group in groups for item in group.items)
    return len(fit.estimates) + full - sum(len(group.threshold_items) for group in groups)


def _check_comparable(first: Solution, second: Solution) -> None:
    if first.estimator != second.estimator:
        raise ModelError(
            f"Fits by {first.estimator} and {second.estimator} cannot be tested against each other."
        )
    if first.link != second.link:
        raise ModelError("Models with different links are not nested. Compare their AIC instead.")
    if first.test != second.test:
        raise ModelError("One fit is robust and the other is not. Fit both alike.")
    if first.options.likelihood != second.options.likelihood:
        raise ModelError("One fit has the Wishart likelihood and the other not. Fit both alike.")
    if first.options.design != second.options.design:
        raise ModelError("The two fits have different sampling designs. Fit both alike.")
    if (
        set(first.model.groups) == set(second.model.groups)
        and first.model.groups != second.model.groups
    ):
        raise ModelError("The two fits have their groups in different orders. Fit both alike.")
    if first.model.groups != second.model.groups:
        raise ModelError("The two fits have different groups. To pool them, use group_equal.")
    with_means = {len(fit.model.regressions.rows) > 0 for fit in (first, second)}
    if first.model.metric == "covariances" and len(with_means) > 1:
        raise ModelError("One fit has means and the other not. Name an intercept (~ 1) in both.")
    groups = range(len(first.model.by_group))
    if (set(first.model.items), first.n) != (set(second.model.items), second.n) or not all(
        _alike(*(_canonical(fit.responses.by_group[g]) for fit in (first, second))) for g in groups
    ):
        raise ModelError("The two fits are not to the same items, people and answers.")
    for name in sorted({*first.model.covariates} & {*second.model.covariates}):
        if not np.allclose(_with_answers(first, name), _with_answers(second, name), atol=1e-6):
            raise ModelError(f"The covariate {name} has other values in one fit. Rename it there.")


def _with_answers(fit: Solution, covariate: str) -> Array:
    """Return its products with the answers, whatever its units and the order of items and rows."""
    data = fit.answers
    assert data.covariates is not None
    values, shares = data.covariates[:, fit.model.covariates.index(covariate)], data.counts / data.n
    values = values - shares @ values
    products = (shares * values) @ data.patterns[:, np.argsort(data.items)]
    return np.asarray(np.abs(products) / np.sqrt(shares @ values**2))


def _alike(first: Array, second: Array) -> bool:
    return first.shape == second.shape and np.allclose(
        first, second, rtol=1e-9, atol=1e-12 * np.abs(first).max()
    )


def _canonical(data: Sample) -> Array:
    """Return the data in a form that does not depend on the order of the items or the rows."""
    order = np.argsort(data.items)
    if isinstance(data, ContinuousSample):
        return data.unbiased[order][:, order]
    patterns, which = np.unique(data.patterns[:, order], axis=0, return_inverse=True)
    return np.column_stack([patterns, np.bincount(which.ravel(), data.counts)])


def _integrated_alike(fit: Solution, both: list[Solution]) -> Solution:
    """Fits at fixed orders meet at the higher one, or else at the automatic rule."""
    if fit.status == "converged" and fit.quadrature and not fit.settling:
        options = replace(fit.options, max_iterations=fit.iterations + fit.options.max_iterations)
        if any(other.settling for other in both):
            fit = fit_by_quadrature(fit.model, fit.answers, replace(options, quadrature="auto"))
        elif (order := max(other.quadrature or 0 for other in both)) != fit.quadrature:
            fit = fit_by_quadrature(fit.model, fit.answers, replace(options, quadrature=order))
    if fit.status not in REGULAR_STATUSES:
        raise ModelError(f"The test needs converged fits, and one is {fit.status}. {fit.message}")
    return fit


def _correct(plain: float, df: int, restricted: Solution, general: Solution) -> tuple[float, str]:
    """Satorra and Bentler (2001) take tr(U Gamma) as the difference of the two models' traces.

    In Satorra (2000) the mixture's weights are the eigenvalues of (A B A')^-1 A V A', for the
    restrictions' derivatives A, and the general fit's inverse information B and sandwich V. Rao
    and Scott (1984) correct a design's likelihood ratio by the same weights.
    """
    if general.link and not general.design:
        if excess := excess_of_rare_answers(restricted, general):
            return plain / (1 + excess / (_size(general) - _size(restricted))), "bartlett"
        return plain, "standard"
    if general.test == "standard":
        return plain, "standard"
    if general.test == "satorra.bentler":
        # This estimate of the trace can be negative in a small sample. The one below cannot.
        trace = traces_of(restricted)[0].first
        trace -= traces_of(general)[0].first if degrees_of_freedom(general) else 0.0
        if trace > 0:
            return corrected(plain, df, Traces(trace, nan), general.test)[0], "satorra.bentler.2001"
    restricting = restrictions(general, restricted)
    matrices = general.inverse_information, general.covariance
    naive, robust = (restricting @ matrix @ restricting.T for matrix in matrices)
    weights = np.linalg.solve(naive, robust)
    traces = Traces(float(weights.trace()), float(np.vdot(weights, weights.T)))
    name = "rao.scott" if general.link else "satorra.2000"
    return corrected(plain, df, traces, general.test)[0], name
