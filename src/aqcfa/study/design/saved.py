"""Take a fit as a population, from the file that `fit.save` or `aqcfa fit --json` wrote."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from aqcfa.errors import ConfigError
from aqcfa.model.links import find_link
from aqcfa.model.syntax import quoted
from aqcfa.study.design.conditions import Population
from aqcfa.study.design.stated import Key, Stated, check_names

# The bounds exclude NaN and infinity too, and keep products of a few values finite.
_Number = Annotated[float, Field(gt=-1e50, lt=1e50)]


class _Parameter(BaseModel):
    lhs: str
    op: str
    rhs: str
    label: str
    free: bool
    est: _Number
    std: _Number
    group: str | None = None

    @property
    def is_variance(self) -> bool:
        return self.op == "~~" and self.lhs == self.rhs


class _Moments(BaseModel):
    names: list[str] = []
    means: list[_Number] = []
    covariances: list[list[_Number]] = []

    def cover(self, covariates: set[str]) -> bool:
        lengths = {len(self.names), len(self.means), len(self.covariances)}
        lengths.update(map(len, self.covariances))
        if set(self.names) != covariates or lengths != {len(covariates)}:
            return False
        return all(row[index] >= 0 for index, row in enumerate(self.covariances))

    @property
    def spreads(self) -> dict[str, float]:
        """A covariate that is constant in a group has no standardized effect there."""
        return {name: self.covariances[k][k] ** 0.5 or 1.0 for k, name in enumerate(self.names)}


class _Fit(BaseModel):
    kind: str = ""  # which only a saved fit has, and not what `--json` prints
    status: str
    link: str | None
    parameters: list[_Parameter]
    covariate_moments: list[_Moments] = []  # by group


def read_saved(text: str) -> tuple[Population, str]:
    """Return the population at the fit's standardized estimates, and the model to fit to it."""
    try:
        fit = _Fit.model_validate_json(text)
    except ValidationError:
        raise ConfigError(
            "it is not a fit as `aqcfa fit` saves it, nor a model with values"
        ) from None
    if fit.kind:
        from aqcfa.display.saving import validate_saved  # slow to import

        validate_saved(json.loads(text), "the saved fit")
    if fit.status != "converged":
        raise ConfigError(f"the fit is {fit.status}, and a population needs a proper one")
    by_group: dict[str | None, list[_Parameter]] = {}
    for p in _stated_rows(fit.parameters):
        by_group.setdefault(p.group, []).append(p)
    moments = fit.covariate_moments or [_Moments()] * len(by_group)
    covariates = {p.rhs for p in fit.parameters if p.op == "~"}
    if len(moments) != len(by_group) or not all(one.cover(covariates) for one in moments):
        raise ConfigError("it lacks the moments of its covariates; save the fit again")
    _check_factors(list(by_group.values()))
    groups = list(zip(by_group.values(), moments, strict=True))
    stated = Stated([_values(*group) for group in groups])
    check_names(stated)
    _check_answers(stated, list(by_group))

    link, units = find_link(fit.link or "probit").name, _spreads(*groups[0])
    in_order = dict.fromkeys((key for one in stated.groups for key in one), 0.0)
    populations: list[Population] = []
    for values, group in zip(stated.groups, groups, strict=True):
        # Each group is standardized by itself, and only its factors' spreads tie it to the first.
        population = Stated([{**in_order, **values}]).population(link)
        scaled = population.factors if populations else ()
        spreads = tuple(round(_spreads(*group)[f] / units[f], 10) for f in scaled)
        if set(spreads) - {1.0}:
            means = population.means or (0.0,) * len(spreads)
            population = replace(population, means=means, spreads=spreads)
        populations.append(population)
    first, *later = populations
    # The text of several groups would tie them by its labels, and a covariate is centred here.
    model = stated.model() if later or stated.covariates else _text(groups[0][0])
    return replace(first, later_groups=tuple(later)), model


def _stated_rows(rows: Sequence[_Parameter]) -> list[_Parameter]:
    """Leave out what follows from the rest, and number the thresholds."""
    factors, cuts = {p.lhs for p in rows if p.op == "=~"}, Counter[tuple[str | None, str]]()
    kept = [
        p for p in rows if p.op not in (":=", "~*~") and (p.lhs in factors or not p.is_variance)
    ]
    for p in kept:
        if p.op == "|":
            cuts[p.group, p.lhs] += 1
            p.rhs = f"t{cuts[p.group, p.lhs]}"
    return kept


def _values(rows: Sequence[_Parameter], moments: _Moments) -> dict[Key, float]:
    """A population's covariates have means of 0, so the intercepts take over their effects."""
    values = {(p.lhs, p.op, p.rhs): p.std for p in rows if not p.is_variance}
    spreads = moments.spreads
    for p in rows:
        if p.op == "~":
            shift = p.std * moments.means[moments.names.index(p.rhs)] / spreads[p.rhs]
            values[p.lhs, "~1", ""] = values.get((p.lhs, "~1", ""), 0.0) + shift
    for (j, first), (k, second) in combinations(enumerate(moments.names), 2):
        values[first, "~~", second] = moments.covariances[j][k] / spreads[first] / spreads[second]
    return values


def _spreads(rows: Sequence[_Parameter], moments: _Moments) -> dict[str, float]:
    """A factor's residual variance, raw over standardized, is its total one."""
    return {
        p.lhs: (p.est / p.std) ** 0.5 for p in rows if p.is_variance and p.std
    } | moments.spreads


def _check_factors(groups: Sequence[Sequence[_Parameter]]) -> None:
    """Every group needs the same loadings, and a usable variance for each factor."""
    loadings = {(p.lhs, p.rhs) for rows in groups for p in rows if p.op == "=~"}
    for rows in groups:
        for factor, indicator in sorted(loadings - {(p.lhs, p.rhs) for p in rows if p.op == "=~"}):
            raise ConfigError(f"a group lacks {factor} =~ {indicator}; save the fit again")
        # A residual variance of 0 hides the total one, which only a comparison of groups needs.
        usable = {
            p.lhs
            for p in rows
            if p.is_variance and (min(p.est, p.std) > 0 or (p.std == 0 and len(groups) == 1))
        }
        for factor in sorted({factor for factor, _ in loadings} - usable):
            raise ConfigError(f"the fit has no positive variance {factor} ~~ {factor}")


def _check_answers(stated: Stated, labels: Sequence[str | None]) -> None:
    cuts = dict.fromkeys(key for values in stated.groups for key in values if key[1] == "|")
    if not stated.has_every_threshold:
        raise ConfigError("the fit has no thresholds; use an estimator other than ml")
    for label, values in zip(labels, stated.groups, strict=True):
        for item, *_ in (key for key in cuts if key not in values):
            raise ConfigError(
                f"the group {label} lacks a threshold of {item}, as nobody in it gave some answer; "
                "merge that answer with its neighbour, and fit again"
            )


def _text(rows: Sequence[_Parameter]) -> str:
    statements = []
    for p in rows:
        if p.op != "|" or p.label or not p.free:
            op, rhs = ("~", "1") if p.op == "~1" else (p.op, quoted(p.rhs))
            modifiers = ["NA", p.label and quoted(p.label)] if p.free else [repr(p.est)]
            statements += [f"{quoted(p.lhs)} {op} {m}*{rhs}" for m in modifiers if m]
    return "\n".join(statements)
