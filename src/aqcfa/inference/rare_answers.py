"""How far rare answers raise the mean of a likelihood ratio that tests equal thresholds.

Free thresholds fit each group's count of an answer exactly. Given the groups' total, that gain
has a known mean, which exceeds its degrees of freedom where the total is small. Dividing the ratio
by its mean over its df is a correction of Bartlett's kind, as Williams (1976) gave for tables.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import bdtr

from aqcfa.estimation.solution import Solution
from aqcfa.inference.group_views import View, views
from aqcfa.model.structure import structure_of
from aqcfa.model.table import Array, Model

_RARE = 5  # people for each group that shares the answer's thresholds
_NORMAL_RULE = hermegauss(31)


def excess_of_rare_answers(restricted: Solution, general: Solution) -> float:
    """Return the likelihood ratio's mean less its df, or 0 if no answer is rare."""
    if not restricted.model.groups:
        return 0.0
    counts = np.array([group.frequencies() for group in restricted.answers.by_group])
    rare = [
        (sign, (groups, j, rank))
        for sign, fit in ((1, restricted), (-1, general))
        for (j, rank, *_), groups in _sharing(fit.model, restricted).items()
        if groups[1:] and counts[groups, j, rank].sum() < _RARE * len(groups)
    ]
    if not rare:
        return 0.0
    expected = np.zeros(counts.shape)
    for by_item, view in zip(expected, views(restricted), strict=True):
        for item, cuts, chances in _chances_below(view):
            j = restricted.answers.items.index(item)
            by_item[j, [0, *cuts]] = np.diff(chances, prepend=0.0, append=1.0)
    expected *= counts.sum(axis=2, keepdims=True)
    return sum(sign * _excess(int(counts[cell].sum()), expected[cell]) for sign, cell in rare)


def _sharing(model: Model, fit: Solution) -> dict[tuple[Any, ...], list[int]]:
    """Gather the groups by an item's position in the fit, an answer, and its thresholds."""
    cuts = {(p.group, p.lhs, p.rank): (p.index, p.value) for p in model.parameters if p.op == "|"}
    sharing = defaultdict(list)
    for j, (item, answers) in enumerate(
        zip(fit.answers.items, fit.answers.categories, strict=True)
    ):
        for rank, g in product(range(len(answers)), range(len(model.groups))):
            ends = [cuts.get((g, item, k)) for k in (rank, rank + 1) if 0 < k < len(answers)]
            if all(ends):
                sharing[j, rank, *ends].append(g)
    return sharing


def _chances_below(view: View) -> Iterator[tuple[str, list[int], Array]]:
    """Yield each item with its thresholds' ranks and chances. Covariates are taken as normal."""
    model, estimates, data = view.model, view.estimates, view.answers
    assert model.link
    structure, items = structure_of(model), model.threshold_items
    means = structure.means(structure.at(estimates), estimates)[: len(model.items)]
    centres, variances = means[:, 0], model.common_variances(estimates)
    if data.covariates is not None:
        centres = centres + means[:, 1:] @ data.covariate_means()
        variances = variances + (means[:, 1:] @ data.covariate_covariances() * means[:, 1:]).sum(1)
    nodes, weights = _NORMAL_RULE
    predictors = centres[:, None] + np.sqrt(variances)[:, None] * nodes
    below = model.link.cdf(model.thresholds.at(estimates)[:, None] - predictors[items])
    ranks = np.array([model.parameters[row].rank for row in model.thresholds.rows])
    for j, item in enumerate(model.items):
        yield item, ranks[items == j].tolist(), np.average(below[items == j], 1, weights)


def _excess(total: int, expected: Array) -> float:
    """Return the mean of G^2 for a multinomial with shares like these, less its df."""
    expected = np.maximum(expected, 1e-12)
    shares, counts = expected / expected.sum(), np.arange(total + 1)[:, None]
    chances, counts = np.diff(bdtr(counts, total, shares), axis=0), counts[1:]
    terms = chances * counts * np.log(counts / (total * shares))
    return float(2 * terms.sum()) - (len(shares) - 1)
