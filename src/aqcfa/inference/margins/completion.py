"""Margins that are unbiased if responses are missing at random (MAR), given the observed ones.

A respondent's contribution to a margin is replaced by its expectation under the fit, given that
respondent's observed responses. Its residual then has the mean 0 under any MAR mechanism, as a
likelihood score has. Given the factors, the items are independent, so the expectation is a mean
over posterior draws of the factors. The draws are seeded, and the tests use the contributions'
casewise covariance, which includes the draws' variance.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aqcfa.data.continuous import scale_scores
from aqcfa.estimation.solution import Solution
from aqcfa.inference.corrections import Traces, corrected
from aqcfa.inference.group_views import View, views
from aqcfa.inference.information import measurement_of
from aqcfa.inference.margins.moments import Margins
from aqcfa.kernels.layout import MISSING
from aqcfa.model.table import Array, Indices

_DRAW_COUNT = 50
_CHUNK_SIZE = 4_000_000  # array elements
_MIN_RESIDUAL_LEVERAGE = 1e-3  # 1 - h; it is 0 for the only respondent in a category


class _Expectations(NamedTuple):
    """For a chunk of respondents, given their observed responses."""

    patterns: Indices  # [respondent]
    above: Array  # [respondent, threshold]: the probability of a response above it
    products: Array  # [respondent, item, item]: of two different items' scores


def _sort_respondents(view: View) -> Indices:
    """Return each respondent's pattern, in an order that does not depend on that of the rows."""
    return np.sort(view.answers.person_lines)


def _compute_expectations(view: View, steps: Array, origins: Array) -> Iterator[_Expectations]:
    """An item's score is its origin plus the `steps` [threshold, item] below the response."""
    from aqcfa.inference.plausible import draw_ordinal_factors  # numba is slow to import

    responses = view.answers
    measurement = measurement_of(view)
    items = view.model.threshold_items
    categories_below = np.arange(len(items)) - np.searchsorted(items, items)
    generator = np.random.default_rng(0)
    respondents = _sort_respondents(view)
    chunk_size = 1 + _CHUNK_SIZE // (_DRAW_COUNT * len(items) + len(origins) ** 2)
    for start in range(0, len(respondents), chunk_size):
        patterns = respondents[start : start + chunk_size]
        by_threshold = responses.patterns[patterns][:, items]
        above = (by_threshold > categories_below).astype(np.float64)
        scores = origins + above @ steps
        products = scores[:, :, None] * scores[:, None, :]
        is_missing = by_threshold == MISSING
        if len(rows := np.flatnonzero(is_missing.any(axis=1))):
            incomplete = replace(
                responses,
                patterns=responses.patterns[patterns[rows]],
                counts=np.ones(len(rows)),
                row_patterns=np.arange(len(rows)),
            )
            factors = draw_ordinal_factors(view._replace(sample=incomplete), _DRAW_COUNT, generator)
            predictors = factors.swapaxes(1, 2) @ measurement.loadings[items].T
            # [respondent, draw, threshold]
            probabilities = measurement.curves.error.above(measurement.thresholds - predictors)
            probabilities = np.where(is_missing[rows, None], probabilities, above[rows, None])
            scores = origins + probabilities @ steps
            above[rows] = probabilities.mean(axis=1)
            products[rows] = scores.swapaxes(1, 2) @ scores / _DRAW_COUNT
        yield _Expectations(patterns, above, products)


def _get_item_indicators(view: View) -> Array:
    """[threshold, item]"""
    return np.eye(len(view.model.items))[view.model.threshold_items]


def compute_casewise_residuals(view: View, margins: Margins) -> Array:
    """Return each completed contribution less the implied margin, as [respondent, margin]."""
    chunks = _compute_expectations(view, _get_item_indicators(view), -margins.mean_ranks)
    first, second = margins.pairs
    return np.vstack(
        [
            np.hstack([chunk.above, chunk.products[:, first, second]]) - margins.expected
            for chunk in chunks
        ]
    )


def compute_completed_covariances(view: View) -> Array:
    """Return the covariances of the response codes, completed by their expectations."""
    responses = view.answers
    codes = [scale_scores(categories) for categories in responses.categories]
    codes = [values - values[0] for values in codes]
    indicators = _get_item_indicators(view)
    steps = indicators * np.concatenate([np.diff(values) for values in codes])[:, None]
    square_steps = np.concatenate([np.diff(values**2) for values in codes])
    weights = responses.counts / np.bincount(responses.person_lines) / responses.total
    above = np.zeros(len(steps))
    products = np.zeros((len(codes), len(codes)))
    for chunk in _compute_expectations(view, steps, np.zeros(len(codes))):
        above += weights[chunk.patterns] @ chunk.above
        products += np.tensordot(weights[chunk.patterns], chunk.products, 1)
    np.fill_diagonal(products, (above * square_steps) @ indicators)
    means = above @ steps
    return np.asarray(products - np.outer(means, means))


def remove_estimation_effect(fit: Solution, contributions: Array) -> Array:
    """Return the part of `contributions` [respondent, statistic] that the estimates do not absorb.

    By the information identity it is the residual of their regression on the casewise likelihood
    scores (Newey, 1985). Dividing by sqrt(1 - leverage) undoes that regression's shrinkage. The
    respondents run group by group, each in the order of `compute_casewise_residuals`.
    """
    from aqcfa.estimation.quadrature.fitting import objective_of  # numba is slow to import
    from aqcfa.estimation.quadrature.summed import groups_of

    blocks = []
    for view, objective in zip(views(fit), groups_of(objective_of(fit)), strict=True):
        block = np.zeros((view.sample.n, len(fit.estimates)))
        block[:, view.indices] = objective.pattern_gradients(view.estimates)[
            _sort_respondents(view)
        ]
        blocks.append(block)
    basis = np.linalg.qr(np.vstack(blocks)).Q
    residuals = contributions - basis @ (basis.T @ contributions)
    residual_leverages = np.maximum(1 - np.vecdot(basis, basis), _MIN_RESIDUAL_LEVERAGE)
    return np.asarray(residuals / np.sqrt(residual_leverages)[:, None])


def scale_and_shift(chisq: float, df: int, contributions: Array) -> float:
    """Correct `chisq`, the squared norm of a sum of independent terms e_i, in mean and variance.

    `contributions` has the e_i, as [respondent, statistic]. For their sum's covariance G, tr(G^2)
    is the sum of (e_i' e_j)^2 over i != j alone, which stays unbiased when there are about as many
    statistics as respondents (Chen and Qin, 2010).
    """
    squared_norms = np.vecdot(contributions, contributions)
    narrow = contributions.T if len(contributions) < contributions.shape[1] else contributions
    gram = narrow.T @ narrow
    second = np.vdot(gram, gram) - squared_norms @ squared_norms
    traces = Traces(float(squared_norms.sum()), float(second))
    return max(corrected(chisq, df, traces, "scaled.shifted")[0], 0.0)
