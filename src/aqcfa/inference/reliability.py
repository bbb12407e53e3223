"""How reliable each factor's sum and scores are."""

from collections.abc import Iterator
from math import nan

import numpy as np
import pandas as pd

from aqcfa.estimation.solution import Solution
from aqcfa.estimation.status import REGULAR_STATUSES
from aqcfa.inference.answer_covariances import expand, observed_covariances
from aqcfa.inference.caching import once_per_fit
from aqcfa.inference.group_views import View, keyed, views
from aqcfa.inference.information import marginal_reliabilities, why_no_curves
from aqcfa.inference.margins.c2 import needs_completion
from aqcfa.inference.margins.completion import compute_completed_covariances
from aqcfa.model.structure import structure_of
from aqcfa.model.table import Array, Model


def _scoring_keys(view: View) -> Iterator[Array]:
    """Key each factor's items by what they share. A small negative cross-loading turns nothing."""
    implied, size = structure_of(view.model).at(view.estimates), len(view.model.items)
    for loadings, present in zip(implied.effects[:size].T, view.model.measured_by.T, strict=True):
        keys = np.zeros(size)
        if present.any():
            shared = np.linalg.eigh(implied.joint[:size, :size][present][:, present])[1][:, -1]
            keys[present] = np.where(shared * np.copysign(1, shared @ loadings[present]) < 0, -1, 1)
        yield keys


@once_per_fit
def reliability_table(fit: Solution) -> pd.DataFrame:
    is_completed = fit.status in REGULAR_STATUSES and needs_completion(fit)
    tables = []
    for view in views(fit):
        if is_completed:  # pairwise covariances would bias alpha
            observed = compute_completed_covariances(view)
        else:
            observed = observed_covariances(view.sample)[0]
        tables.append((view, _reliabilities(view, observed, not why_no_curves(fit))))
    return keyed(tables)


@np.errstate(invalid="ignore", divide="ignore")
def _reliabilities(view: View, observed: Array, has_curves: bool) -> pd.DataFrame:
    """Return a row for the sum of each factor's items, with negatively keyed items reversed.

    With the scoring key w, the implied covariances S of the items and their common part C,
    omega total is w'Cw / w'Sw (McDonald, 1999; for ordinal items, Green and Yang, 2009). Omega
    hierarchical has as its numerator the variance of E(sum | the factor's residual) instead, where
    the residual of a factor that measures no higher one is the factor itself.
    """
    model = view.model
    scores = expand(view)
    expansions = {"omega": scores}
    if model.metric != "covariances":
        expansions["omega_latent"] = expand(view, latent=True)
    implied = {name: expansion.covariances() for name, expansion in expansions.items()}
    common = {name: expansion.series(expansion.common) for name, expansion in expansions.items()}
    factors_share_items = model.measured_by.sum(axis=1).max() > 1
    rows = []
    for factor, weights in enumerate(_scoring_keys(view)):
        summed = np.flatnonzero(weights)
        count = len(summed)
        block = (observed * np.outer(weights, weights))[summed][:, summed]
        alpha = count / (count - 1) * (1 - block.trace() / block.sum()) if count > 1 else nan
        variances = {name: weights @ matrix @ weights for name, matrix in implied.items()}
        omegas = {name: weights @ common[name] @ weights / variances[name] for name in common}
        if factors_share_items:
            explained = scores.explained(weights, scores.with_disturbances[:, factor])
            omegas["omega_total"] = omegas["omega"]
            omegas["omega_hierarchical"] = explained / variances["omega"]
        turned = ", ".join(np.array(model.items)[weights < 0])
        rows.append({"items": count, "alpha": alpha, **omegas, "turned": turned})
    table = pd.DataFrame(rows, pd.Index(model.factors, name="factor"))
    if _is_hierarchical(model):
        table.insert(table.shape[1] - 1, "ecv", _common_shares(view))
    if has_curves:
        table.insert(table.shape[1] - 1, "marginal", marginal_reliabilities(view))
    return table


def _is_hierarchical(model: Model) -> bool:
    """Say whether one factor's items are all another's too, as in a bifactor model."""
    shared = model.measured_by.T.astype(int) @ model.measured_by
    within = (shared == shared.diagonal()) & (shared > 0)
    return bool(within.sum() > within.trace())


def _common_shares(view: View) -> Array:
    """Return each disturbance's share of its items' common variance, with them standardized."""
    model, estimates = view.model, view.estimates
    effects = model.loadings.at(estimates) @ model.factor_effects(estimates)
    common = model.common_variances(estimates)
    weights = model.measured_by / (common + model.error_variances(estimates))[:, None]
    explained = (weights * effects**2).sum(axis=0) * model.disturbances.at(estimates).diagonal()
    return np.asarray(explained / (common @ weights))
