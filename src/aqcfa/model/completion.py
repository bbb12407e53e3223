"""Add to a parameter table what the estimator and the data decide, such as thresholds."""

from collections.abc import Iterator
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, count, groupby, pairwise

from aqcfa.errors import DataError, ModelError
from aqcfa.model.grouping import Used, across_groups, check_keywords
from aqcfa.model.links import Link
from aqcfa.model.syntax import quoted
from aqcfa.model.table import Metric, Model, Parameter, single_indicators

MOST_PARAMETERS, MOST_OVER_GROUPS = 3000, 8000


@lru_cache(maxsize=256)
def complete(
    model: Model,
    metric: Metric,
    link: Link | None = None,
    categories: tuple[int, ...] = (),
    used: Used = (),
) -> Model:
    """Without each item's number of `categories`, the result has no thresholds.

    A model of several groups also needs the answers that each one `used`.
    """
    check_rows(model, metric)
    fresh, rows = count(model.free_count), []
    for _, in_group in groupby(model.parameters, lambda p: p.group):
        written = list(in_group)
        rows += [p for p in written if p.op != "|"]
        rows += _errors(model, metric, written, fresh)
        rows += _thresholds(model, categories, written, fresh)
        rows += _scales_and_origins(model, metric, written, fresh)
    if model.groups:
        rows = across_groups(model, rows, metric, used, fresh)
        for g in set(range(len(model.groups))) - {p.group for p in rows}:
            raise DataError(f"No item has two different answers{model.where(g)}.")
    completed = model.with_rows(rows, metric=metric, link=link)
    check_size(completed.free_count, len(model.groups))
    if any(p.op == "|" for p in model.parameters):
        _check_order(completed)
    return completed


def _errors(
    model: Model, metric: Metric, written: list[Parameter], fresh: Iterator[int]
) -> list[Parameter]:
    if metric != "covariances":
        return []
    named = {p.lhs for p in written if p.op == "~~" and p.lhs == p.rhs}
    exact = single_indicators([(p.lhs, p.rhs) for p in written if p.op == "=~"])
    group = written[0].group
    return [
        Parameter(item, "~~", item, index=None if item in exact else next(fresh), group=group)
        for item in model.items
        if item not in named
    ]


def _thresholds(
    model: Model, categories: tuple[int, ...], written: list[Parameter], fresh: Iterator[int]
) -> list[Parameter]:
    named, group = {(p.lhs, p.rhs): p for p in written if p.op == "|"}, written[0].group
    rows = [
        named.pop((item, name), Parameter(item, "|", name, index=next(fresh), group=group))
        for item, size in zip(model.items, categories, strict=False)
        for name in (f"t{k}" for k in range(1, size))
    ]
    for p in named.values() if categories else ():
        size = categories[model.position[p.lhs]]
        raise DataError(
            f"The model names '{p.name}', but {p.lhs} has {size} different answers, and so "
            f"{size - 1} threshold(s)."
        )
    return rows


def _scales_and_origins(
    model: Model, metric: Metric, written: list[Parameter], fresh: Iterator[int]
) -> list[Parameter]:
    """A kind of row is left out where nothing could move it from its default."""
    ops, group = {p.op for p in written}, written[0].group
    has_means, defaults = bool(model.groups) or "~1" in ops, []
    equated = metric == "correlations" and "thresholds" in model.group_equal
    if model.theta or equated or "~*~" in ops:
        defaults += [(item, "~~" if model.theta else "~*~", item, 1.0) for item in model.items]
    if equated or (has_means and metric == "covariances"):
        defaults += [(item, "~1", "", 0.0) for item in model.items]
    if has_means:
        defaults += [(factor, "~1", "", 0.0) for factor in model.factors]
    named = {(p.lhs, p.op, p.rhs) for p in written}
    return [
        Parameter(lhs, op, rhs, index=next(fresh), group=group)
        if metric == "covariances" and lhs in model.items
        else Parameter(lhs, op, rhs, value=value, group=group, by_default=True)
        for lhs, op, rhs, value in defaults
        if (lhs, op, rhs) not in named
    ]


def check_size(parameters: int, groups: int = 0) -> None:
    if parameters > (most := MOST_OVER_GROUPS if groups else MOST_PARAMETERS):
        raise ModelError(f"The model has {parameters} parameters; the limit is {most}.")


def _check_order(model: Model) -> None:
    """Refuse fixed and equal thresholds by which one would have to lie below itself."""
    cuts = [p for p in model.parameters if p.op == "|"]
    order: TopologicalSorter[tuple[int | None, float]] = TopologicalSorter()
    for below, above in pairwise(cuts):
        if (below.group, below.lhs) == (above.group, above.lhs):
            order.add((above.index, above.value), (below.index, below.value))
    for low, high in pairwise(sorted({p.value for p in cuts if not p.free})):
        order.add((None, high), (None, low))
    try:
        order.prepare()
    except CycleError as error:
        names = ", ".join(p.name for p in cuts if (p.index, p.value) in error.args[1])
        raise ModelError(
            f"An item's thresholds must rise, and as the model fixes or equates {names}, they "
            "cannot."
        ) from None


def check_rows(model: Model, metric: Metric) -> None:
    """Refuse what the estimator has no place for."""
    check_keywords(model, metric)
    if model.covariates and metric != "link":
        raise ModelError(
            f"Covariates (~ {model.covariates[0]}) are supported under the estimators aq and gh "
            "alone."
        )
    for p in model.parameters:
        if p.op == "~*~" and (metric != "correlations" or model.theta):
            raise ModelError(
                f"'{p.name}' is a scale, which only least squares has, with parameterization "
                "'delta'."
            )
    for p in model.error_parameters:
        if p.lhs == p.rhs and metric != "covariances" and not model.theta:
            source = "it is what the factors leave of 1, unless parameterization is 'theta'"
            source = "the link sets it" if metric == "link" else source
            raise ModelError(
                f"'{p.name}' is an error variance. An ordinal item has none to fit or fix: "
                f"{source}."
            )
    if metric == "link" and model.error_parameters:
        message = (
            "Under quadrature, correlated errors are not supported; the estimators dwls, uls, wls "
            "and ml fit them."
        )
        alone = (p.index is not None and model.uses[p.index] == 1 for p in model.error_parameters)
        if all(alone) and not model.groups:
            message += (
                " Or replace each by a factor of its two items, which under probit is equivalent "
                f"(for a negative correlation, give the second item -1*):\n{_as_factors(model)}"
            )
        raise ModelError(message)
    if metric == "covariances" and (cuts := [p.name for p in model.parameters if p.op == "|"]):
        raise ModelError(f"'{cuts[0]}' is a threshold, and ml takes the answers as continuous.")


def _as_factors(model: Model) -> str:
    names = (name for k in count(1) if (name := f"E{k}") not in model.position)
    pairs = dict(zip(names, model.error_parameters, strict=False))
    explained = model.explained
    others = " + ".join(
        f"0*{quoted(f)}" for f, skip in zip(model.factors, explained, strict=True) if not skip
    )
    lines = [f"{name} =~ 1*{quoted(p.lhs)} + 1*{quoted(p.rhs)}" for name, p in pairs.items()]
    lines += [f"{name} ~~ NA*{name} + {others}" for name in pairs]
    lines += [f"{first} ~~ 0*{second}" for first, second in combinations(pairs, 2)]
    return "\n".join(f"  {line}" for line in lines)
