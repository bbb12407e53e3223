"""Factor scores: each person's posterior mean and standard deviation."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from aqcfa.data.continuous import ContinuousSample
from aqcfa.errors import ModelError
from aqcfa.estimation.quadrature.automatic import accurate_objective
from aqcfa.estimation.solution import Solution
from aqcfa.inference.group_views import View, views
from aqcfa.model.identification import positive_definite
from aqcfa.model.links import LINKS
from aqcfa.model.structure import structure_of
from aqcfa.model.table import Array, Indices, Model
from aqcfa.progress import showing_progress


class Cases(NamedTuple):
    """Rows to score: each group's people, and their places among all the rows."""

    factors: tuple[str, ...]
    groups: list[tuple[View, Indices]]
    size: int
    labels: Any  # the rows' index

    def columns(self, view: View) -> Indices:
        return np.array([self.factors.index(factor) for factor in view.model.factors])


def fitted_cases(fit: Solution) -> Cases:
    check_scorable(fit)
    sample = fit.responses
    if isinstance(sample, ContinuousSample):
        sample.means("Factor scores")  # a matrix has none
    size = sample.n + len(sample.dropped_rows)
    kept = np.delete(np.arange(size), sample.dropped_rows)
    members = sample.people.members() if sample.people else [np.arange(sample.n)]
    groups = [(view, kept[people]) for view, people in zip(views(fit), members, strict=True)]
    return Cases(fit.model.factors, groups, size, sample.row_labels)


@showing_progress()
def factor_scores(cases: Cases) -> pd.DataFrame:
    """Return a row for each row of the data, in their order; a row that was dropped gets NaN."""
    posterior = np.full((cases.size, len(cases.factors), 2), np.nan)
    for view, rows in cases.groups:
        posterior[np.ix_(rows, cases.columns(view))] = posterior_of(view)[view.sample.person_lines]
    posterior[..., 1] = np.sqrt(np.maximum(posterior[..., 1], 0.0))
    names = [name + suffix for name in cases.factors for suffix in ("", "_se")]
    return pd.DataFrame(posterior.reshape(cases.size, len(names)), cases.labels, names)


def posterior_of(view: View) -> Array:
    """Return the factors' posterior means and variances, as [pattern or row, factor, 2]."""
    if view.model.metric == "covariances":
        means, covariances = normal_posterior(view)
        return np.stack(np.broadcast_arrays(means, covariances.diagonal()), axis=-1)
    link = view.model.link
    model, estimates = (view.model, view.estimates) if link else (as_probit(view), np.empty(0))
    posterior = accurate_objective(model, view.answers, estimates).posterior(estimates)
    if not link:
        posterior[..., 0] += _factor_means(view)
    return posterior


def _factor_means(view: View) -> Array:
    means = structure_of(view.model).at(view.estimates).means
    return np.zeros(len(view.model.factors)) if means is None else means[len(view.model.items) :, 0]


def normal_posterior(view: View) -> tuple[Array, Array]:
    """Return each row's means, and the covariances that all share."""
    implied, sample = structure_of(view.model).at(view.estimates), view.sample
    assert isinstance(sample, ContinuousSample)
    centre = implied.locations if len(implied.locations) else sample.means("Factor scores")
    with_items = view.model.loadings.at(view.estimates) @ implied.factor_covariances
    regression = np.linalg.solve(implied.matrix, with_items)
    means = (np.asarray(sample.rows) - centre) @ regression + _factor_means(view)
    return means, implied.factor_covariances - with_items.T @ regression


def as_probit(view: View) -> Model:
    """Fix a least-squares fit at its estimates, with errors of variance 1 and means of 0."""
    model, estimates, items = view.model, view.estimates, view.model.threshold_items
    values, spread = model.row_values(estimates), np.sqrt(model.error_variances(estimates))
    means = structure_of(model).at(estimates).means
    cuts = model.thresholds.at(estimates) - (0 if means is None else means[items, 0])
    model.loadings.store(model.loadings.at(estimates) / spread[:, None], values)
    model.thresholds.store(cuts / spread[items], values)
    fixed = (
        replace(p, index=None, value=value)
        for p, value in zip(model.parameters, values.tolist(), strict=True)
        if p.op in ("=~", "|") or (p.op == "~~" and p.lhs in model.factors)
    )
    return model.with_rows(fixed, metric="link", link=LINKS["probit"], theta=False)


def check_scorable(fit: Solution) -> None:
    for view in [] if fit.link else views(fit):
        model, errors = view.model, view.model.error_variances(view.estimates)
        possible = errors >= 0 if model.metric == "covariances" else errors > 0
        disturbances = model.disturbances.at(view.estimates)[model.disturbed][:, model.disturbed]
        if not (possible.all() and positive_definite(disturbances)):
            raise ModelError(f"This fit has no factor scores. {fit.message}")
        tied = any(p.lhs != p.rhs and (p.free or p.value) for p in model.error_parameters)
        if tied and fit.options.method.ordinal:
            raise ModelError("Factor scores of ordinal items need uncorrelated errors.")
