"""Restate a fit as an equivalent model's, which would have been harder to fit."""

from collections.abc import Callable
from dataclasses import replace
from itertools import compress

import numpy as np

from aqcfa.data.responses import Responses
from aqcfa.errors import DataError
from aqcfa.estimation.quadrature.start import start_values
from aqcfa.estimation.solution import Solution
from aqcfa.model.scaling import carry_over, carry_over_rates, rescale_by_markers, scales_of
from aqcfa.model.structure import structure_of
from aqcfa.model.table import Array, Model

# In standard deviations. The iterations grow with it, and far out lie maxima with slopes near 0.
_FARTHEST_ZERO = 50


def on_the_scale_of(model: Model, fit: Solution, estimates: Array) -> Solution:
    rates = carry_over_rates(fit.model, fit.estimates, model)
    return _restated(replace(fit, model=model), estimates, rates)


def by_markers_below(
    model: Model, responses: Responses, fit: Callable[[Model], Solution]
) -> Solution:
    """Scale each factor that measures a higher one by its best item, if that is the same model.

    With a fixed residual variance, a small residual lies far along a curved valley. Covariates
    seldom leave so small a residual, so their factors are rescaled only at the iteration limit.
    """
    explained = set(compress(model.factors, model.explained))
    solution = _fit_with_markers(model, responses, fit, explained)
    if solution.status != "iteration_limit":
        return solution
    regressed = {p.lhs for p in model.parameters if p.op == "~" and p.lhs in model.factors}
    if regressed <= explained:
        return solution
    return _fit_with_markers(model, responses, fit, explained | regressed)


def _fit_with_markers(
    model: Model, responses: Responses, fit: Callable[[Model], Solution], explained: set[str]
) -> Solution:
    if not explained or model.starts:
        return fit(model)
    twin = rescale_by_markers(model, model.row_values(start_values(model, responses)), explained)
    if twin is model:
        return fit(model)
    easier = fit(twin)
    estimates = carry_over(twin, easier.estimates, model)
    turned = on_the_scale_of(model, easier, estimates)
    signs = scales_of(model).conventional_signs(estimates)
    return _restated(turned, estimates * signs, np.diag(signs))


def by_centred_covariates(
    model: Model, responses: Responses, fit: Callable[[Responses], Solution]
) -> Solution:
    """Fit about each covariate's mean, if the thresholds and the means can make up for that.

    Far from a covariate's 0, such as a year's, every step in a slope needs a long one in them.
    """
    if not model.covariates:
        return fit(responses)
    centre = np.column_stack([_centre(model, responses, k) for k in range(len(model.covariates))])
    if not centre.any():
        return fit(responses)
    shifts = centre.repeat([len(group.counts) for group in responses.by_group], axis=0)
    assert responses.covariates is not None
    centred = fit(replace(responses, covariates=responses.covariates - shifts))
    restated = _uncentred(model, centred.estimates, centre)
    return _restated(replace(centred, responses=responses), *restated)


def _centre(model: Model, responses: Responses, covariate: int) -> Array:
    """Return, by group, the nearest to its mean that the covariate's 0 can be moved."""
    generator, groups = np.random.default_rng(0), responses.by_group
    pooled, *by_group = (sample.covariate_means()[covariate] for sample in (responses, *groups))
    generic, shift = generator.uniform(0.5, 1.5, model.free_count), np.eye(len(model.covariates))
    for sizes, means in (
        (generator.uniform(0.5, 1.5, len(groups)), by_group),
        (np.ones(len(groups)), [pooled] * len(groups)),
    ):
        moved = _uncentred(model, generic, trial := np.outer(sizes, shift[covariate]))[0]
        if np.allclose(_cuts(model, moved, trial)[0], _cuts(model, generic, 0 * trial)[0]):
            return np.array(means)
    distance = abs(pooled) / np.sqrt(responses.covariate_covariances()[covariate, covariate])
    if distance > _FARTHEST_ZERO:
        raise DataError(
            f"This model's equal or fixed thresholds and means hold where "
            f"{model.covariates[covariate]} is 0, which is {distance:,.0f} standard deviations "
            f"from its mean; the limit is {_FARTHEST_ZERO}. Subtract from it the value at which "
            f"they should hold, such as {pooled:.6g}."
        )
    return np.zeros(len(groups))


def _cuts(model: Model, estimates: Array, covariates: Array) -> tuple[Array, Array]:
    """Return the thresholds less the items' means at each group's covariates, and the rates."""
    rows = model.thresholds.rows
    cuts, rates, first = model.row_values(estimates)[rows], model.row_rates()[rows], 0
    for (group, indices), at in zip(model.by_group, covariates, strict=True):
        structure, items, regressors = structure_of(group), group.threshold_items, np.append(1, at)
        means = structure.means(implied := structure.at(estimates[indices]), estimates[indices])
        span = slice(first, first := first + len(items))
        cuts[span] -= means[items] @ regressors
        rates[span, indices] -= structure.tie(
            regressors @ structure.mean_rates(implied, means)[items]
        )
    return cuts, rates


def _uncentred(model: Model, estimates: Array, centre: Array) -> tuple[Array, Array]:
    """Move thresholds and means so that the cuts at the centre are those at 0. Add the rates."""
    indices = model.indices[[p.op in ("|", "~1") for p in model.parameters]]
    located = np.unique(indices[indices >= 0])
    wanted, wanted_rates = _cuts(model, estimates, 0 * centre)
    solving = np.linalg.pinv(wanted_rates[:, located])
    moved, rates = estimates.copy(), np.eye(len(estimates))
    moved[located] += solving @ (wanted - _cuts(model, estimates, centre)[0])
    rates[located] += solving @ (wanted_rates - _cuts(model, moved, centre)[1])
    return moved, rates


def _restated(fit: Solution, estimates: Array, rates: Array) -> Solution:
    """The errors follow by the delta method."""
    covariance = inverse = rates @ fit.inverse_information @ rates.T
    if fit.covariance is not fit.inverse_information:
        covariance = rates @ fit.covariance @ rates.T
    return replace(fit, estimates=estimates, covariance=covariance, inverse_information=inverse)
