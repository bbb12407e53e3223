"""Which equalities over the groups fail, and by how much in expected answers."""

from collections import defaultdict
from collections.abc import Sequence
from math import nan

import numpy as np
import pandas as pd
from numpy.polynomial.hermite_e import hermegauss

from aqcfa.data.continuous import scale_scores
from aqcfa.data.responses import Responses
from aqcfa.estimation.solution import Solution
from aqcfa.estimation.status import REGULAR_STATUSES
from aqcfa.inference.group_views import View, views
from aqcfa.inference.margins.local import holm
from aqcfa.inference.measures import upper_tail
from aqcfa.inference.releases import Release, score_tests
from aqcfa.model.grouping import exempt_names, is_equated, kind_of
from aqcfa.model.links import LINKS
from aqcfa.model.structure import structure_of
from aqcfa.model.syntax import quoted
from aqcfa.model.table import Array, Indices, Mask, Parameter

_NODES, _WEIGHTS = hermegauss(31)
_WEIGHTS /= _WEIGHTS.sum()
# With fewer people expected beyond a group's threshold, a single one would make its test reject.
_FEWEST_BEYOND = 5
_COLUMNS = ["kind", "item", "parameters", "chisq", "df", "pvalue"]
_COLUMNS += ["effect", "shift", "group", "dmacs"]


def constraint_table(fit: Solution) -> pd.DataFrame:
    """Test each loading, and each item's thresholds or intercept, over all the groups at once.

    `effect` is the root mean square of how far the item's expected answer would move, among the
    people of the `group` in which it moves most. `shift` is the mean of that move. `dmacs` is
    `effect` over the item's pooled standard deviation: d_MACS (Nye and Drasgow, 2011).
    """
    model, seen, sets = fit.model, set[str](), defaultdict[str, list[int]](list)
    kinds = {"loadings", "thresholds" if fit.options.method.ordinal else "intercepts"}
    exempt = exempt_names(model, model.parameters)
    if fit.status not in REGULAR_STATUSES:
        return _ranked([])
    names, remote = defaultdict(set), np.concatenate([_remote(view) for view in views(fit)])
    for row, p in enumerate(model.parameters):
        kind = kind_of(p, model)
        is_marker = p.by_default and kind == "loadings" and p.name not in exempt
        if kind in kinds and kind in model.group_equal and (is_equated(p) or is_marker):
            names[key := p.lhs if p.op == "|" else p.name].add(_written(p))
            if not remote[row]:
                sets[key] += [row] * (p.name in seen)
                seen.add(p.name)
    # Freed alone, a loading turns about the covariates' 0, and so would test where that lies.
    beyond = {p.name: p.rhs for p in model.parameters if p.op == "=~" and model.covariates}
    beyond = {key: item for key, item in beyond.items() if sets.get(key) and sets.get(item)}
    for key, item in beyond.items():
        sets[key] += sets[item]
        names[key] |= names[item]
    tested = {key: rows for key, rows in sets.items() if rows}
    tests = dict(zip(tested, score_tests(fit, [*tested.values()]), strict=True))
    tests |= {key: _gain(tests[key], tests[item]) for key, item in beyond.items()}
    standard_deviations = _compute_pooled_standard_deviations(fit)
    lines: list[list[object]] = []
    for key, rows in tested.items():
        if (test := tests[key]).df < 1:
            continue
        freed = [model.parameters[row] for row in rows]
        moves = defaultdict(list)
        for p, change in zip(freed, test.changes.tolist(), strict=True):
            moves[p.group].append((p, change))
        sizes = [(*_effect(views(fit)[g], moves[g]), model.groups[g]) for g in moves]
        first = freed[0]
        item = first.rhs if first.op == "=~" else first.lhs
        effect, shift, group = max(sizes)
        lines.append(
            [
                kind_of(first, model),
                item,
                tuple(sorted(names[key])),
                *(test.chisq, test.df, upper_tail(test.chisq, test.df)),
                *(effect, shift, group, effect / standard_deviations.get(item, nan)),
            ]
        )
    return _ranked(lines)


def _compute_pooled_standard_deviations(fit: Solution) -> dict[str, float]:
    """Return each item's within-group standard deviation, pooled by the groups' weighted sizes."""
    sums_of_squares = defaultdict[str, float](float)
    totals = defaultdict[str, float](float)
    for view in views(fit):
        sample = view.sample
        if isinstance(sample, Responses):
            by_item = zip(sample.items, sample.categories, sample.frequencies(), strict=True)
            for item, categories, padded_counts in by_item:
                scores = scale_scores(categories)
                counts = padded_counts[: len(scores)]
                sums_of_squares[item] += counts @ (scores - np.average(scores, weights=counts)) ** 2
                totals[item] += counts.sum()
        else:
            for item, variance in zip(sample.items, sample.unbiased.diagonal(), strict=True):
                sums_of_squares[item] += sample.total * variance
                totals[item] += sample.total
    return {item: np.sqrt(sums_of_squares[item] / totals[item]) for item in totals}


def _gain(whole: Release, part: Release) -> Release:
    """Return what a set of rows adds to those that it ends in."""
    changes = whole.changes - np.pad(part.changes, (len(whole.changes) - len(part.changes), 0))
    return Release(max(whole.chisq - part.chisq, 0.0), whole.df - part.df, changes)


def _ranked(lines: list[list[object]]) -> pd.DataFrame:
    table = pd.DataFrame(lines, columns=_COLUMNS)
    table.insert(6, "pvalue_holm", holm(table["pvalue"].to_numpy(float)))
    return table.sort_values(["pvalue", "chisq"], ascending=[True, False], ignore_index=True)


def _remote(view: View) -> Mask:
    """Say, by row, whether it is a threshold beyond which the fit expects next to nobody."""
    model, remote = view.model, np.zeros(len(view.model.parameters), np.bool_)
    if len(items := model.threshold_items):
        spreads = np.sqrt(np.abs(model.common_variances(view.estimates)))[items, None]
        cuts = model.thresholds.at(view.estimates) - _means(view)[items]
        below = _below(view, items[:, None], cuts[:, None] - spreads * _NODES) @ _WEIGHTS
        people = view.answers.pair_counts.diagonal()[items] * view.sample.n / view.sample.total
        remote[model.thresholds.rows] = people * np.minimum(below, 1 - below) < _FEWEST_BEYOND
    return remote


def _means(view: View) -> Array:
    """Return the variables', at the covariates' means."""
    regressors = np.ones(1)
    if view.model.covariates:
        assert view.answers.covariates is not None
        centre = view.answers.covariate_means()
        regressors = np.append(regressors, centre)
    return _compute_reduced_form(view) @ regressors


def _compute_reduced_form(view: View) -> Array:
    """Return the total effects of the constant and the covariates, as [variable, regressor]."""
    structure = structure_of(view.model)
    return structure.means(structure.at(view.estimates), view.estimates)


def _below(view: View, items: Indices | int, cuts: Array) -> Array:
    """Return the chance that these items' errors lie below these cuts."""
    if view.model.link:
        return view.model.link.cdf(cuts)
    variances = np.abs(view.model.error_variances(view.estimates))
    return LINKS["probit"].cdf(cuts / np.sqrt(variances[items]))


def _written(p: Parameter) -> str:
    return quoted(p.lhs) + p.op + (p.rhs and quoted(p.rhs))


def _effect(view: View, moves: Sequence[tuple[Parameter, float]]) -> tuple[float, float]:
    """Return the root mean square and the mean of the change in an item's expected answer."""
    model, estimates, (first, change) = view.model, view.estimates, moves[0]
    if first.op == "~1":
        return abs(change), change
    j = model.position[first.rhs if first.op == "=~" else first.lhs]
    if j >= len(model.items):
        return nan, nan
    means, items = _means(view), len(model.items)

    # The item's predictor before and after, on a grid over their joint normal distribution.
    loadings, centres = np.tile(model.loadings.at(estimates)[j], (2, 1)), np.full(2, means[j])
    of_item = model.thresholds.rows[model.threshold_items == j]
    cuts = np.tile(model.row_values(estimates)[of_item], (2, 1))
    covariate_slopes = _compute_reduced_form(view)[:, 1:]
    slopes = np.tile(covariate_slopes[j], (2, 1))
    if first.op == "=~":
        loadings[1, model.position[first.lhs] - items] += change
        centres[1] += change * means[model.position[first.lhs]]
        slopes[1] += change * covariate_slopes[model.position[first.lhs]]
    covariances = loadings @ model.factor_covariances(estimates) @ loadings.T
    if model.covariates:
        covariances += slopes @ view.answers.covariate_covariances() @ slopes.T
    by_name = {p.name: change for p, change in moves}
    cuts[1] += [by_name.get(model.parameters[row].name, 0.0) for row in of_item]
    sizes, axes = np.linalg.eigh(covariances)
    grid = np.reshape(np.meshgrid(_NODES, _NODES), (2, -1))
    predictors = centres[:, None] + (axes * np.sqrt(np.maximum(sizes, 0))) @ grid
    before, after = (_expected(view, j, *pair) for pair in zip(cuts, predictors, strict=True))
    weights = np.outer(_WEIGHTS, _WEIGHTS).ravel()
    return float(np.sqrt(weights @ (after - before) ** 2)), float(weights @ (after - before))


def _expected(view: View, item: int, cuts: Array, predictors: Array) -> Array:
    """Return the expected answers, but for a constant."""
    if view.model.metric == "covariances":
        return predictors
    below = _below(view, item, cuts[:, None] - predictors)
    return np.asarray(-np.diff(scale_scores(view.answers.categories[item])) @ below)
