"""Orlando and Thissen's S-X2, as Kang and Chen extend it to ordered answers.

It compares an item's answers with those expected at each sum of its factor's items. So it sees
the shape of the item's curves, and thus the link, which C2's products all but miss.
"""

from collections.abc import Sequence
from math import nan
from typing import NamedTuple

import numpy as np
from numpy.fft import irfft, rfft

from aqcfa.estimation.statistics.bivariate import normal_density
from aqcfa.inference.group_views import View
from aqcfa.inference.information import measurement_of
from aqcfa.inference.missingness import (
    SelectionEffect,
    get_respondent_scores,
    measure_listwise_effect,
)
from aqcfa.kernels.layout import MISSING
from aqcfa.model.table import Array, Indices

_GRID = np.linspace(-7, 7, 141)
_LEAST_EXPECTED = 2.0  # people in a cell
_RESIDUAL_DEVIATION = 0.6  # of a typical standardized item, given the sum


class SummedScoreTests(NamedTuple):
    statistics: Array  # [item, (statistic, df)], or NaN
    withheld: dict[str, str]  # by item: the reason


def summed_score_tests(view: View, uses: Indices) -> SummedScoreTests:
    """Test each item, but one on several factors or in too short a sum.

    A sum needs all its items. A test is withheld where that selects respondents by their responses.

    An estimate takes a degree of freedom in proportion as this table's people determined it.
    `uses` counts the rows, in all groups, that share each of this group's estimates.
    """
    model, data, given = view.model, view.answers, measurement_of(view)
    present, counts = model.loadings.present, given.curves.counts
    result = SummedScoreTests(np.full((len(model.items), 2), nan), {})
    scores = get_respondent_scores(data)
    for f, variance in enumerate(given.covariances.diagonal()):
        items = np.flatnonzero(present[:, f] & (present.sum(axis=1) == 1))
        if len(items) < 3:
            continue
        signs = np.where(given.loadings[:, f] < 0, -1.0, 1.0)
        effect = _measure_selection(scores * signs, model.items, items)
        levels = given.means[f] + np.sqrt(variance) * _GRID
        chances = given.curves.of_all_answers(np.outer(levels, given.loadings[:, f]))[0]
        complete = (data.patterns[:, items] != MISSING).all(axis=1)
        ranks, turned = (
            data.patterns[complete][:, items].astype(np.intp),
            given.loadings[items, f] < 0,
        )
        ranks = np.where(turned, counts[items] - ranks, ranks)
        curves = [
            chances[: counts[j] + 1, :, j][:: -1 if t else 1]
            for j, t in zip(items, turned, strict=True)
        ]
        for k, (j, joint) in enumerate(zip(items, _with_sums(curves), strict=True)):
            observed = np.zeros_like(joint)
            np.add.at(observed, (ranks.sum(axis=1), ranks[:, k]), data.counts[complete])
            shares = joint / np.maximum(joint.sum(axis=1, keepdims=True), 1e-300)
            chisq, df = _pearson(observed, shares * observed.sum(axis=1, keepdims=True))
            share = observed.sum() / max(data.pair_counts[j, j], 1)
            rows = (p for p in model.parameters if model.items[j] in (p.lhs, p.rhs))
            fitted = sum(1 / uses[p.index] for p in rows if p.index is not None)
            if (df := df - round(share * fitted)) <= 0:
                continue
            if effect.can_invalidate(df, chisq):
                result.withheld[model.items[j]] = effect.reason
            else:
                result.statistics[j] = chisq, df
    return result


def _measure_selection(scores: Array, names: Sequence[str], items: Indices) -> SelectionEffect:
    """Given the sum of `items`, a shift of their means counts only as far as it is unequal."""
    contrasts = np.zeros((len(names), len(names)))
    contrasts[np.ix_(items, items)] = (np.eye(len(items)) - 1 / len(items)) / _RESIDUAL_DEVIATION
    return measure_listwise_effect(scores, names, contrasts.diagonal() > 0, contrasts)


def _with_sums(curves: list[Array]) -> list[Array]:
    """Return, for each item, the probabilities of [sum, its rank], by convolving the others'."""
    size, weights = sum(len(curve) - 1 for curve in curves) + 1, normal_density(_GRID)
    spectra = [rfft(curve, size, axis=0) for curve in curves]
    before, after = (np.cumprod([np.ones_like(s[0]), *s[:-1]], 0) for s in (spectra, spectra[::-1]))
    tables = []
    for curve, first, second in zip(curves, before, after[::-1], strict=True):
        by_rest = irfft((first * second) @ (curve * weights).T, size, axis=0)
        shifted = [np.roll(column, rank) for rank, column in enumerate(by_rest.T)]
        tables.append(np.maximum(np.column_stack(shifted), 0.0))
    return tables


def _pearson(observed: Array, expected: Array) -> tuple[float, int]:
    """Within each sum, join neighbouring answers until each cell expects enough people."""
    chisq, df = 0.0, 0
    for found, wanted in zip(observed.tolist(), expected.tolist(), strict=True):
        cells: list[list[float]] = [[0.0, 0.0]]
        for pair in zip(found, wanted, strict=True):
            if cells[-1][1] >= _LEAST_EXPECTED:
                cells.append([0.0, 0.0])
            cells[-1] = [cells[-1][0] + pair[0], cells[-1][1] + pair[1]]
        if cells[1:] and cells[-1][1] < _LEAST_EXPECTED:
            cells[-2:] = [[cells[-2][k] + cells[-1][k] for k in range(2)]]
        if cells[1:]:
            chisq += sum((seen - mean) ** 2 / mean for seen, mean in cells)
            df += len(cells) - 1
    return chisq, df
