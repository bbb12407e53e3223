"""How a fit can end, and what makes its estimates improper."""

from typing import Literal, get_args

import numpy as np

from aqcfa.model.blocks import least_eigenvalue
from aqcfa.model.structure import structure_of
from aqcfa.model.table import Array, Mask, Model

Status = Literal[
    "converged",
    "unusable_data",
    "improper",
    "iteration_limit",
    "stalled",
    "singular_information",
    "unsettled",
]
STATUSES: tuple[Status, ...] = get_args(Status)
REGULAR_STATUSES: tuple[Status, ...] = ("converged", "unsettled")  # at a proper optimum

MOST_COMMUNALITY = 0.99
LEAST_EIGENVALUE = 0.001
# A factor that explains less of every item's variance has collapsed: a standardized loading of .01.
MIN_EXPLAINED_VARIANCE = 1e-4


def compute_factor_variances(model: Model, estimates: Array) -> Array:
    """Return one group's total factor variances, including what the covariates explain."""
    variances = model.factor_covariances(estimates).diagonal()
    for covariances in model.covariate_covariances:
        means = structure_of(model).at(estimates).means
        assert means is not None
        slopes = means[len(model.items) :, 1:]
        variances = variances + np.vecdot(slopes @ covariances, slopes)
    return variances


def find_collapsed_factors(model: Model, estimates: Array) -> list[str]:
    """Name one group's factors that explain under `MIN_EXPLAINED_VARIANCE` of every item."""
    effects = model.loadings.at(estimates) @ model.factor_effects(estimates)
    explained = np.abs(effects**2 * compute_factor_variances(model, estimates))
    item_variances = model.common_variances(estimates) + model.error_variances(estimates)
    is_collapsed = (explained < MIN_EXPLAINED_VARIANCE * item_variances[:, None]).all(axis=0)
    return [model.factors[index] for index in np.flatnonzero(is_collapsed)]


class Properness:
    """How near some estimates are to the edges of the parameter space."""

    def __init__(self, model: Model, estimates: Array) -> None:
        self._model, self._estimates = model, estimates
        common, self._errors = model.common_variances(estimates), model.error_variances(estimates)
        self._communalities = common / (common + self._errors)
        disturbances = model.disturbances.at(estimates)
        self._variances = totals = disturbances.diagonal()
        if model.is_higher_order or model.covariates:
            kept = model.disturbed
            totals = compute_factor_variances(model, estimates)[kept]
            disturbances, self._variances = disturbances[kept][:, kept], self._variances[kept]
        self._correlations = _in_units(disturbances, totals)
        self._least_eigenvalue = least_eigenvalue(self._correlations)

    @property
    def room(self) -> float:
        """Return the distance to the nearest edge, in units such that below 1 is improper."""
        by_items = (1 - self._communalities.max()) / (1 - MOST_COMMUNALITY)
        return float(min(by_items, self._least_eigenvalue / LEAST_EIGENVALUE))

    def faults(self) -> str:
        """Name what is improper; the text is empty if nothing is."""
        model = self._model
        fixed = {p.lhs for p in model.error_parameters if p.lhs == p.rhs and not p.free}
        sentences = [
            f"The communality of {item} is {communality:.4f}, above {MOST_COMMUNALITY}."
            for item, communality in zip(model.items, self._communalities.tolist(), strict=True)
            if communality > MOST_COMMUNALITY and item not in fixed
        ]
        message = " ".join([*sentences, self._factor_fault()]).strip()
        return message or self._error_fault() or self._describe_collapsed_factor()

    def _describe_collapsed_factor(self) -> str:
        """Under a link, `quadrature.boundary` refits such a solution. Otherwise it is singular."""
        if self._model.link:
            return ""
        for factor in find_collapsed_factors(self._model, self._estimates):
            if any(p.free and p.lhs == factor and p.op == "=~" for p in self._model.parameters):
                return (
                    f"The loadings of {factor} are 0, on the boundary of the parameter space: the "
                    "data favour a negative covariance of its indicators. Remove the factor, or "
                    "use a residual covariance."
                )
        return ""

    def _factor_fault(self) -> str:
        if (least := self._least_eigenvalue) >= LEAST_EIGENVALUE:
            return ""
        factors = np.array(self._model.factors)[self._model.disturbed]
        if self._variances.min() <= 0:
            factor = factors[self._variances.argmin()]
            return f"The variance of {factor} is {self._variances.min():.3g}."
        names = factors[_dependent(self._correlations)]
        predictors = [p.rhs for p in self._model.parameters if p.op == "~" and p.lhs in names]
        if len(names) == 1 and predictors:
            return (
                f"The residual variance of {names[0]} ({names[0]} ~~ {names[0]}) is {least:.1e} of "
                f"its total variance, under {LEAST_EIGENVALUE}: its predictors explain all of it. "
                f"Check that no covariate ({', '.join(predictors)}) is computed from the items."
            )
        if len(names) == 1:
            return (
                f"The factor {names[0]} is linearly dependent on those above it: they leave "
                f"{least:.1e} of its variance, under {LEAST_EIGENVALUE}."
            )
        return (
            f"The factors {', '.join(names)} are linearly dependent: the least eigenvalue of "
            f"the correlation matrix is {least:.1e}, under {LEAST_EIGENVALUE}."
        )

    def _error_fault(self) -> str:
        if all(p.lhs == p.rhs for p in self._model.error_parameters):
            return ""
        errors = self._model.errors.at(self._estimates)
        np.fill_diagonal(errors, 0.0)
        tied = np.flatnonzero(errors.any(axis=0))
        if not len(tied):
            return ""
        variances = self._errors[tied]
        correlations = _in_units(errors[tied][:, tied] + np.diag(variances), variances)
        if least_eigenvalue(correlations) > 0:
            return ""
        names = ", ".join(self._model.items[j] for j in tied[_dependent(correlations)])
        return f"The errors of {names} have covariances that no variables can have."


def _in_units(covariances: Array, variances: Array) -> Array:
    spread = np.sqrt(np.where(variances > 0, variances, 1.0))
    return np.asarray(covariances / (spread[:, None] * spread))


def _dependent(correlations: Array) -> Mask:
    """Say which variables have a part in the eigenvector of the least eigenvalue."""
    return np.asarray(np.abs(np.linalg.eigh(correlations)[1][:, 0]) > 0.05)
