"""Turn a linear factor analysis into start values under a link."""

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from aqcfa.data.responses import Responses
from aqcfa.errors import ModelError
from aqcfa.estimation.groups import samples_by_group
from aqcfa.estimation.start import (
    MOST_START_COMMUNALITY,
    approximate_polychorics,
    cumulative_shares,
    linear_factors,
    nearest_valid,
    start_rows,
)
from aqcfa.model.links import LINKS, Link, normal_quantile
from aqcfa.model.structure import structure_of
from aqcfa.model.table import Array, Indices, Mask, Model

_NODES, _WEIGHTS = hermegauss(15)
_WEIGHTS /= _WEIGHTS.sum()
_STEP = 1e-3
_WEAKEST = 0.1  # means that move the cuts less than this share of the others start at 0
_NARROWEST = 0.05  # a category's width, where fixed or equal thresholds leave a choice


def start_values(model: Model, responses: Responses) -> Array:
    groups = list(zip(model.by_group, samples_by_group(model, responses), strict=True))
    shares = [cumulative_shares(sample) for _, sample in groups]
    rows = [_rows(part.model, sample, *shares[g]) for g, (part, sample) in enumerate(groups)]
    estimates = nearest_valid(model, np.concatenate(rows))
    thresholds, placed = [], np.full(model.free_count, np.nan)
    for (group, indices), (cumulative, is_threshold) in zip(model.by_group, shares, strict=True):
        assert group.link
        common = group.common_variances(estimates[indices])[group.threshold_items]
        cuts = _thresholds(group.link, common, cumulative[is_threshold])
        if len(group.regressions.rows):
            estimates[indices], cuts = _with_means(group, estimates[indices], cuts, placed[indices])
        placed[indices[group.thresholds.indices]] = cuts[group.thresholds.free_cells]
        thresholds.append(cuts)
    return _in_order(model, estimates, np.concatenate(thresholds))


def _with_means(model: Model, estimates: Array, cuts: Array, placed: Array) -> tuple[Array, Array]:
    """Find the means that bring these cuts to the thresholds that are fixed or already placed."""
    structure = structure_of(model)
    means = structure.means(implied := structure.at(estimates), estimates)
    cuts = cuts + means[model.threshold_items, 0]
    free = np.unique(np.array([p.index for p in structure.rows if p.op == "~1"], np.intp))
    rates = structure.tie(structure.mean_rates(implied, means)[model.threshold_items, 0])[:, free]
    known = ~np.isnan(gaps := model.thresholds.at(placed) - cuts)
    change = np.linalg.lstsq(rates[known], gaps[known], rcond=_WEAKEST)[0]
    estimates[free] += change
    return estimates, cuts + rates @ change


def _rows(model: Model, responses: Responses, cumulative: Array, is_threshold: Mask) -> Array:
    assert model.link
    correlations = approximate_polychorics(responses, cumulative, is_threshold)
    loadings, factors = linear_factors(model.loadings.present, model.correlated, correlations)
    explained = np.vecdot(loadings @ factors, loadings)
    error = np.maximum(1 - explained, explained * (1 / MOST_START_COMMUNALITY - 1))
    items, odds = responses.threshold_items, explained / error
    cuts = normal_quantile(cumulative[is_threshold]) * np.sqrt(1 + odds)[items]
    loadings *= (_stretch(model.link, np.sqrt(odds), cuts, items) / np.sqrt(error))[:, None]
    return start_rows(model, loadings, factors)


def _in_order(model: Model, estimates: Array, thresholds: Array) -> Array:
    """Take the thresholds nearest to these that meet the constraints, and rise within each item."""
    values, rows = model.row_values(estimates), model.thresholds.rows
    if model.starts:
        thresholds = np.where(np.isin(rows, list(model.starts)), values[rows], thresholds)
    for _ in range(1000):
        values[rows] = thresholds
        thresholds = model.row_values(estimates := model.nearest_estimates(values))[rows]
        if (thresholds[1:] > thresholds[:-1])[model.rising].all():
            return estimates
        shortfall = np.maximum(_NARROWEST - np.diff(thresholds), 0.0) * model.rising
        thresholds -= np.diff(shortfall, prepend=0.0, append=0.0) / 2
    raise ModelError("The thresholds that the model fixes or equates cannot rise within each item.")


def _stretch(link: Link, slopes: Array, cuts: Array, items: Indices) -> Array:
    """Return, by item, the link's slope over probit's, if their curves rise alike on average.

    It depends on where the thresholds lie: a skewed item meets only one tail of the link.
    """
    along = np.minimum(np.maximum(cuts[:, None] - slopes[items, None] * _NODES, -5), 5)
    low, high = shares = LINKS["probit"].cdf(np.array([along - _STEP, along + _STEP]))
    rises, (below, above) = high - low, link.quantile(shares)
    in_link_units = rises * (2 * _STEP) / (above - below)
    return np.bincount(items, rises @ _WEIGHTS) / np.bincount(items, in_link_units @ _WEIGHTS)


def _thresholds(link: Link, common: Array, cumulative: Array) -> Array:
    """Place the thresholds so that each item's answers have about their observed shares."""
    total = common + link.variance
    # The latent response is the link's error plus a normal part, which dilutes its shape.
    shape = (link.variance / total) ** 1.5
    of_link, of_normal = shape * np.sqrt(total / link.variance), (1 - shape) * np.sqrt(total)

    def cuts_at(shares: Array) -> Array:
        blend = of_link * (link.quantile(shares) - link.mean) + of_normal * normal_quantile(shares)
        return np.asarray(link.mean + blend)

    guess = cuts_at(cumulative)
    implied = link.cdf(guess[:, None] - np.sqrt(common)[:, None] * _NODES) @ _WEIGHTS
    return 2 * guess - cuts_at(implied)
