"""A fit of ordinal items in the terms of item response theory."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from aqcfa.errors import ModelError
from aqcfa.estimation.solution import Solution
from aqcfa.estimation.statistics.bivariate import normal_density
from aqcfa.inference.group_views import View, stacked, views
from aqcfa.inference.item_curves import Curves
from aqcfa.model.structure import structure_of
from aqcfa.model.table import Array, Indices

LEVELS = np.arange(-40, 41) / 10  # in standard deviations of a factor
_FOR_MEANS = np.arange(-60, 61) / 10


class Measurement(NamedTuple):
    """One group's model, on the scale of its link. Least squares' is that of probit."""

    curves: Curves
    loadings: Array
    thresholds: Array  # less the item's intercept, if it has one
    means: Array  # of the factors
    covariances: Array


def why_no_curves(fit: Solution) -> str:
    """Return the reason, or nothing if the items have curves."""
    if not fit.options.method.ordinal:
        return "ml takes the answers as continuous"
    if any(p.lhs != p.rhs and (p.free or p.value) for p in fit.model.error_parameters):
        return "the errors are correlated"
    if fit.model.covariates:
        return "they would depend on the covariates"
    if fit.status == "improper":
        return "the fit is improper"
    return ""


def measurements(fit: Solution, wanted: str) -> list[tuple[View, Measurement]]:
    if reason := why_no_curves(fit):
        raise ModelError(f"This fit has no {wanted}: {reason}.")
    return [(view, measurement_of(view)) for view in views(fit)]


def measurement_of(view: View) -> Measurement:
    model, estimates, size = view.model, view.estimates, len(view.model.items)
    structure, items = structure_of(model), model.threshold_items
    implied, loadings = structure.at(estimates), model.loadings.at(estimates)
    means = structure.means(implied, estimates)[:, 0]
    units = np.ones(size) if model.link else np.sqrt(model.error_variances(estimates))
    intercepts = means[:size] - loadings @ means[size:]
    cuts = (model.thresholds.at(estimates) - intercepts[items]) / units[items]
    curves = Curves(model.link.name if model.link else "probit", cuts, items)
    return Measurement(
        curves, loadings / units[:, None], cuts, means[size:], implied.factor_covariances
    )


class Information(NamedTuple):
    """What a factor's items say about it. The other factors that they measure are unknown too."""

    levels: Array
    items: Indices
    by_item: Array  # [level, item]
    total: Array
    variance: float  # the factor's

    @property
    def reliability(self) -> Array:
        return self.total / (self.total + 1 / self.variance)


def information_on(view: View, given: Measurement, factor: int, at: Array = LEVELS) -> Information:
    """Take the other factors at their means given this one, and allow for their spread there."""
    items = np.flatnonzero(view.model.measured_by[:, factor])
    variance, shared = given.covariances[factor, factor], given.covariances[factor]
    slopes, steps = given.loadings @ shared / variance, at * np.sqrt(variance)
    predictors = given.loadings @ given.means + np.outer(steps, slopes)
    weights, slopes = given.curves.information(predictors)[:, items], slopes[items]
    values, vectors = np.linalg.eigh(given.covariances - np.outer(shared, shared) / variance)
    nuisance = given.loadings[items] @ (vectors * np.sqrt(np.maximum(values, 0.0)))
    by_item = slopes**2 * weights / (1 + weights * (nuisance**2).sum(axis=1))
    weighted = nuisance.T * weights[:, None]
    mixed, among = weighted @ slopes, weighted @ nuisance + np.eye(len(values))
    lost = (mixed * np.linalg.solve(among, mixed[..., None])[..., 0]).sum(axis=1)
    total = np.maximum(weights @ slopes**2 - lost, 0.0)
    return Information(given.means[factor] + steps, items, by_item, total, float(variance))


@np.errstate(divide="ignore")
def information_table(fit: Solution, by_item: bool) -> pd.DataFrame:
    tables = []
    for view, given in measurements(fit, "information curves"):
        parts = []
        for f, factor in enumerate(view.model.factors):
            found = information_on(view, given, f)
            if by_item:
                names = np.array(view.model.items)[found.items]
                columns = {"item": names.repeat(len(LEVELS))}
                columns |= {"level": np.tile(found.levels, len(names))}
                columns |= {"information": found.by_item.T.ravel()}
            else:
                columns = {"level": found.levels, "information": found.total}
                columns |= {"se": found.total**-0.5, "reliability": found.reliability}
            parts.append(pd.DataFrame({"factor": factor, **columns}))
        tables.append((view, pd.concat(parts, ignore_index=True)))
    return stacked(tables)


def marginal_reliabilities(view: View) -> list[float]:
    """Average each factor's conditional reliability over its distribution."""
    given, weights = measurement_of(view), normal_density(_FOR_MEANS)
    return [
        float(np.average(information_on(view, given, f, _FOR_MEANS).reliability, weights=weights))
        for f in range(len(view.model.factors))
    ]


def irt_table(fit: Solution) -> pd.DataFrame:
    """Return a and b, for P(y > c) = 1 - F(a (b_c - factor)) with any other factors at 0."""
    tables = []
    for view, given in measurements(fit, "IRT parameters"):
        model, rows = view.model, []
        for j, f in np.argwhere(given.loadings != 0):
            slope = given.loadings[j, f]
            cuts = enumerate(given.thresholds[model.threshold_items == j] / slope, 1)
            named = {"item": model.items[j], "factor": model.factors[f], "a": slope}
            rows.append(named | {f"b{k}": cut for k, cut in cuts})
        tables.append((view, pd.DataFrame(rows)))
    return stacked(tables)
