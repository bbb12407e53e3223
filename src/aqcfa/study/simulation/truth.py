"""The values that a fit to a condition's data estimates."""

import math
from dataclasses import replace

import numpy as np

from aqcfa.estimation.solution import Solution
from aqcfa.model.links import LINKS
from aqcfa.model.scaling import scales_of
from aqcfa.model.table import Array, Model
from aqcfa.study.design.conditions import Condition, Method, Population
from aqcfa.study.design.options import completed, options_of
from aqcfa.study.simulation.drawing import item_cuts

Row = tuple[str, ...]  # lhs, op, rhs, and the group if there are any
TrueValues = dict[Row, tuple[float | None, float]]


def true_values(condition: Condition, method: Method) -> TrueValues:
    """Return each parameter's raw and standardized true value.

    Under a wrong link, raw loadings and all thresholds have none. The standardized loadings and
    the correlations remain the targets: they describe the latent responses, whatever the link.
    """
    population, model = condition.population, condition.fitted
    options = None if method.function else options_of(method)
    if options and model.groups:
        model = completed(condition, options)
    # The estimators without a link cut normal responses.
    right = (method.link or "probit") == population.link and (not options or options.method.ordinal)
    standardized: dict[Row, float] = {}
    for g, (group, (part, _)) in enumerate(zip(population.groups, model.by_group, strict=True)):
        found = _standardized(group, part)
        if options or not model.group_equal:  # else the function decides where the origins are
            first = (population, model.by_group[0].model) if g else None
            found |= _locations(group, part, first, with_thresholds=right)
        label = population.group_labels[g : g + 1]
        standardized |= {row + label: value for row, value in found.items()}
    raw: dict[Row, float] = {}
    if options and not (model.groups or population.covariates):
        by_errors = bool(method.link) or options.parameterization == "theta"
        raw = _raw(population, model, standardized, by_errors, right)
    return {row: (raw.get(row), value) for row, value in standardized.items()}


def _raw(
    population: Population,
    model: Model,
    standardized: dict[Row, float],
    errors_set_the_scale: bool,
    right_link: bool,
) -> dict[Row, float]:
    link, covariances = LINKS[population.link], model.disturbances
    spreads = np.sqrt(link.variance / population.error_variances()).tolist()
    spread = dict(zip(population.items, spreads, strict=True)) if errors_set_the_scale else {}
    unit_variances = not np.diag(covariances.free).any() and (np.diag(covariances.fixed) == 1).all()
    unit_variances = unit_variances and not model.is_higher_order
    values = {}
    for row, value in standardized.items():
        lhs, op, rhs = row
        if op == "|":
            values[row] = link.mean + value * spread.get(lhs, 1.0)
        elif unit_variances and (right_link if op == "=~" else lhs in model.factors):
            values[row] = value * spread.get(rhs, 1.0)
    return values


def counterparts(population: Population, model: Model) -> dict[str, int]:
    """Pair the fitted factors with the population's by their items, if that is one to one.

    A factor of factors has a counterpart if the population has one above the same factors.
    """
    rows = [population.items.index(item) for item in model.items]
    ours, theirs = (
        np.flatnonzero(m.any(axis=0)) for m in (model.loadings.present, population.measured)
    )
    fitted, true = model.loadings.present[:, ours].astype(int), population.measured[rows][:, theirs]
    names = [model.factors[f] for f in ours]
    shared = fitted.T @ true
    likeness = shared / np.maximum(fitted.sum(axis=0)[:, None] + true.sum(axis=0) - shared, 1)
    likeness += 1e-6 * np.equal.outer(names, np.array(population.factors)[theirs])  # breaks a tie
    nearest = theirs[likeness.argmax(axis=1)].tolist()
    if sorted(nearest) != theirs.tolist():
        return {}
    paired: dict[str, int] = dict(zip(names, nearest, strict=True))
    above = {
        frozenset(np.flatnonzero(column).tolist()): f
        for f, column in enumerate(np.transpose(population.paths))
        if population.factors[f] not in population.covariates
    }
    for f in np.argsort(model.reach.sum(axis=0), kind="stable"):
        below = np.array(model.factors)[model.higher_loadings.present[:, f]]
        if (
            len(below)
            and (match := above.get(frozenset(paired.get(n, -1) for n in below))) is not None
        ):
            paired.setdefault(model.factors[f], match)
    return paired


def _residuals(population: Population, model: Model, place: dict[str, int]) -> dict[str, Array]:
    """Return the weights that take from each factor what the fitted model regresses it on."""
    causes: dict[str, list[str]] = {name: [] for name in model.factors if name in place}
    for p in model.parameters:
        effect, cause = (p.rhs, p.lhs) if p.op == "=~" else (p.lhs, p.rhs)
        if p.op in ("=~", "~") and effect in causes and (p.free or p.value):
            causes[effect].append(cause)
    among, weights = np.array(population.correlations), {}
    for name, named in causes.items():
        if set(named) <= set(place):
            weights[name], columns = np.eye(len(among))[place[name]], [place[c] for c in named]
            slopes = np.linalg.solve(among[np.ix_(columns, columns)], among[columns, place[name]])
            weights[name][columns] = -slopes
    return weights


def _standardized(population: Population, model: Model) -> dict[Row, float]:
    """Where the factors have no counterparts, an item's one loading is still its target."""
    factor = counterparts(population, model)
    place = factor | {name: population.factors.index(name) for name in population.covariates}
    residuals, among = _residuals(population, model, place), np.array(population.correlations)
    explained = {p.lhs if p.op == "~" else p.rhs for p in model.parameters if p.op in ("=~", "~")}
    item = {name: k for k, name in enumerate(population.items)}
    errors = {frozenset(pair): value for *pair, value in population.error_correlations}
    values: dict[Row, float] = {}
    for p in model.parameters:
        value, (effect, cause) = math.nan, (p.rhs, p.lhs) if p.op == "=~" else (p.lhs, p.rhs)
        if p.op in ("=~", "~") and effect in residuals and cause in place:
            value = 0.0 - residuals[effect][place[cause]]
        elif p.op in ("=~", "~") and effect in model.items:
            of_item = population.loadings[item[effect]]
            fitted = model.loadings.present[model.items.index(effect)]
            if factor and cause in place:
                value = of_item[place[cause]]
            elif (
                p.op == "=~"
                and np.count_nonzero(of_item) == fitted.sum() == 1
                and (p.free or p.value)
            ):
                value = sum(of_item)
        elif p.op == "~~" and p.lhs in model.items:
            pair = frozenset([item[p.lhs], item[p.rhs]])
            value = errors.get(pair, 0.0) if p.lhs != p.rhs else math.nan
        elif p.op == "~~" and p.lhs == p.rhs and p.lhs not in explained:
            value = 1.0
        elif p.op == "~~" and p.lhs in residuals and p.rhs in residuals:
            both = np.array([residuals[p.lhs], residuals[p.rhs]])
            (first, between), (_, second) = both @ among @ both.T
            value = first if p.lhs == p.rhs else between / math.sqrt(first * second)
        if not math.isnan(value):
            values[p.lhs, p.op, p.rhs] = float(value)
    return values


def _means(population: Population) -> tuple[Array, Array]:
    """Return the factors' means and standard deviations, on the scale that the groups share."""
    spreads = np.array(population.spreads or [1.0] * len(population.factors))
    return spreads * (population.means or 0.0), spreads


def _locations(
    population: Population,
    model: Model,
    first_group: tuple[Population, Model] | None,
    with_thresholds: bool,
) -> dict[Row, float]:
    """Return the factors' means where the model has them, and the thresholds from that origin."""

    def moved_in(model: Model) -> set[str]:
        return {p.lhs for p in model.parameters if p.op == "~1" and (p.free or p.value)}

    moved, factor = moved_in(model), counterparts(population, model)
    if (names := moved & set(model.factors)) and (model.is_higher_order or not factor):
        return {}
    means, spreads = _means(population)
    shifts, values = np.zeros(len(means)), dict[Row, float]()
    for name in names:
        f = factor[name]
        is_relative = first_group and name not in moved_in(first_group[1])
        origin = _means(first_group[0])[0][f] if first_group and is_relative else 0.0
        values[name, "~1", ""] = shifts[f] = (means[f] - origin) / spreads[f]
    by_item = zip(population.items, item_cuts(population), population.loadings, strict=True)
    for item, cuts, loadings in by_item if with_thresholds else ():
        for answer, cut in enumerate(() if item in moved else cuts, 1):
            values[item, "|", f"{answer}|{answer + 1}"] = cut + float(shifts @ loadings)
    return values


def facing_the_population(fit: Solution, population: Population) -> Solution:
    """Reflect the factors to agree with the truth, which a fit's rule leaves to chance."""
    model = fit.model
    weights = np.ones(len(model.parameters))
    if any(min(row) < 0 for group in population.groups for row in group.loadings + group.paths):
        pairs = zip(population.groups, model.by_group, strict=False)
        targets = [_standardized(group, part) for group, (part, _) in pairs]
        rows = model.parameters
        weights = np.array([targets[p.group].get((p.lhs, p.op, p.rhs), 0.0) for p in rows])
    if ((signs := scales_of(model).conventional_signs(fit.estimates, weights)) > 0).all():
        return fit
    both = np.outer(signs, signs)
    return replace(
        fit,
        estimates=fit.estimates * signs,
        covariance=fit.covariance * both,
        inverse_information=fit.inverse_information * both,
    )
