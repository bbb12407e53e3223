"""Make a population of stated values, such as those of a text in lavaan's syntax.

A variance that is not stated is, in the first group, what brings its variable's total to 1, and in
a later group the first group's. A value after ~~ between two names is a correlation.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, pairwise

import numpy as np

from aqcfa.errors import ConfigError
from aqcfa.model.specification import variables
from aqcfa.model.syntax import parse, quoted
from aqcfa.study.design.conditions import GROUP, Population, Rows
from aqcfa.study.design.shapes import Array, cuts_for

Key = tuple[str, str, str]
Values = Mapping[Key, float]
_LEAST_VARIANCE = 1e-6


@dataclass(frozen=True)
class Stated:
    groups: Sequence[Values]

    def _names(self, op: str, side: int) -> tuple[str, ...]:
        return tuple(dict.fromkeys(key[side] for g in self.groups for key in g if key[1] == op))

    @cached_property
    def covariates(self) -> tuple[str, ...]:
        return self._names("~", 2)

    @cached_property
    def factors(self) -> tuple[str, ...]:
        """Return the covariates too, last."""
        return self._names("=~", 0) + self.covariates

    @cached_property
    def items(self) -> tuple[str, ...]:
        return tuple(name for name in self._names("=~", 2) if name not in self.factors)

    @property
    def has_every_threshold(self) -> bool:
        return set(self.items) == set(self._names("|", 0))

    def model(self) -> str:
        """Free whatever is not 0 in some group."""
        keys = dict.fromkeys(key for group in self.groups for key, value in group.items() if value)
        terms: dict[tuple[str, str], list[str]] = {}
        for lhs, op, rhs in keys:
            if op in ("=~", "~", "~~") and lhs != rhs and lhs not in self.covariates:
                terms.setdefault((lhs, op), []).append(quoted(rhs))
        lower = {rhs for _, op, rhs in keys if op == "=~"}
        for first, second in combinations(self._names("=~", 0), 2):
            named = (first, "~~", second) in keys or (second, "~~", first) in keys
            if not named and lower.isdisjoint([first, second]):
                terms.setdefault((first, "~~"), []).append(f"0*{quoted(second)}")
        return "\n".join(f"{quoted(lhs)} {op} {' + '.join(t)}" for (lhs, op), t in terms.items())

    def population(self, link: str, probabilities: tuple[float, ...] = ()) -> Population:
        """An item without thresholds gets those that give the first group these probabilities."""
        groups: list[_Group] = []
        for g, values in enumerate(self.groups):
            try:
                groups.append(_Group(self, values, next(iter(groups), None), link, probabilities))
            except ConfigError as error:
                where = f"in group {g + 1}, " if self.groups[1:] else ""
                raise ConfigError(f"{where}{error}") from None
        first, *later = (group.standardized(link) for group in groups)
        return replace(first, later_groups=tuple(later))


class _Group:
    """The variables are the factors, the covariates and then the items."""

    def __init__(
        self,
        stated: Stated,
        values: Values,
        first: "_Group | None",
        link: str,
        probabilities: tuple[float, ...],
    ) -> None:
        self._stated, self._values, self._count = stated, values, len(stated.factors)
        self._names = names = stated.factors + stated.items
        self._paths, self._ties = np.zeros((len(names),) * 2), np.eye(len(names))
        self.residuals: Array = first.residuals.copy() if first else np.full(len(names), np.nan)
        intercepts, place = np.zeros(len(names)), {name: k for k, name in enumerate(names)}
        for (lhs, op, rhs), value in values.items():
            if op in ("=~", "~"):
                effect, cause = (rhs, lhs) if op == "=~" else (lhs, rhs)
                self._paths[place[effect], place[cause]] = value
            elif op == "~1":
                intercepts[place[lhs]] = value
            elif op == "~~" and lhs == rhs:
                self.residuals[place[lhs]] = value
            elif op == "~~":
                if not abs(value) < 1:
                    raise ConfigError(f"{lhs} ~~ {rhs} is a correlation, and cannot be {value:g}")
                self._ties[place[lhs], place[rhs]] = self._ties[place[rhs], place[lhs]] = value
        self._check_ties()
        effects = np.asarray(np.linalg.inv(np.eye(len(names)) - self._paths), np.float64)
        self._covariances = self._complete(effects)
        spreads = np.sqrt(self._covariances.diagonal())
        self._spreads = np.where(np.abs(spreads - 1) < 1e-12, 1.0, spreads)
        self._means = effects @ intercepts
        self.cuts: list[list[float]] = [
            self._stated_cuts(item)
            or (first.cuts[j] if first else self._cuts_for(self._count + j, probabilities, link))
            for j, item in enumerate(stated.items)
        ]

    def _check_ties(self) -> None:
        values, vectors = np.linalg.eigh(self._ties)
        if values[0] < _LEAST_VARIANCE:
            names = ", ".join(np.array(self._names)[np.abs(vectors[:, 0]) > 0.05])
            raise ConfigError(f"no variables can have the correlations among {names}")

    def _complete(self, effects: Array) -> Array:
        """Fill in the residual variances, from the top down, and return all the covariances."""
        unstated, covariances = np.isnan(self.residuals), np.zeros_like(effects)
        for _ in range(self._count + 2):
            explained = ((self._paths @ covariances) * self._paths).sum(axis=1)
            self.residuals[unstated] = 1 - explained[unstated]
            spreads = np.sqrt(np.maximum(self.residuals, 0))
            covariances = effects @ (self._ties * np.outer(spreads, spreads)) @ effects.T
        for k in np.flatnonzero(self.residuals < _LEAST_VARIANCE):
            if not unstated[k]:
                raise ConfigError(f"the variance of {self._names[k]} must be above 0")
            raise ConfigError(
                f"the values for {self._names[k]} explain {explained[k]:.3g} of its variance of 1, "
                "which leaves it no error"
            )
        for k in np.flatnonzero(unstated & (np.abs(covariances.diagonal() - 1) > 1e-9)):
            raise ConfigError(f"the residual of {self._names[k]} correlates with what explains it")
        return covariances

    def _stated_cuts(self, item: str) -> list[float]:
        count = sum(key[:2] == (item, "|") for key in self._values)
        cuts = [self._values.get((item, "|", f"t{k + 1}"), np.nan) for k in range(count)]
        if np.isnan(cuts).any() or any(low >= high for low, high in pairwise(cuts)):
            raise ConfigError(f"the thresholds of {item} must be t1, t2 and so on, and rise")
        return cuts

    def _cuts_for(self, k: int, probabilities: tuple[float, ...], link: str) -> list[float]:
        loading = np.sqrt(max(1 - self.residuals[k] / self._spreads[k] ** 2, _LEAST_VARIANCE))
        cuts = self._means[k] + self._spreads[k] * np.array(
            cuts_for(probabilities, loading, link, 0)
        )
        return list(cuts.round(10).tolist())  # and so the same on every machine

    def standardized(self, link: str) -> Population:
        stated, count, spreads = self._stated, self._count, self._spreads
        paths = _tidy(self._paths * spreads / spreads[:, None], self._paths)
        among = (self._covariances / np.outer(spreads, spreads))[:count, :count]
        means, items = _tidy(self._means / spreads), list(stated.items)
        cuts = (
            _tidy((np.array(cuts) - self._means[k]) / spreads[k], np.array(cuts)).tolist()
            for k, cuts in enumerate(self.cuts, count)
        )
        is_plain = not means.any() and (spreads[:count] == 1).all()
        return Population(
            stated.factors,
            stated.items,
            _rows(paths[count:, :count]),
            _rows(_tidy(among, self._ties[:count, :count])),
            link,
            trait_skewness=0.0,
            cuts=tuple(map(tuple, cuts)),
            error_correlations=tuple(
                (items.index(lhs), items.index(rhs), value)
                for (lhs, op, rhs), value in self._values.items()
                if op == "~~" and lhs != rhs and lhs in items
            ),
            covariates=stated.covariates,
            paths=_rows(paths[:count, :count]) if paths[:count].any() else (),
            means=() if is_plain else tuple(means[:count].tolist()),
            spreads=() if is_plain else tuple(_tidy(spreads[:count]).tolist()),
        )


def _tidy(computed: Array, stated: Array | float = 0.0) -> Array:
    """Round off what may differ between machines. A value that is as it was stated stays so."""
    return np.where(np.abs(computed - stated) < 1e-13, stated, computed.round(10))


def _rows(matrix: Array) -> Rows:
    return tuple(map(tuple, matrix.tolist()))


def read_stated(text: str) -> Stated:
    statements = parse(text)
    if statements.equalities or statements.definitions:
        raise ConfigError("a population has values, and neither == nor :=")
    if len(lengths := sorted(statements.listed)) > 1:
        examples = " and ".join(repr(statements.listed[length]) for length in lengths[:2])
        raise ConfigError(f"every c() needs a value for each group, and {examples} disagree")
    groups: list[dict[Key, float]] = [{} for _ in range(max(lengths, default=1))]
    for m in statements.mentions:
        name = f"{m.lhs} {m.op} {m.rhs}".strip()
        if m.value is None or m.op == "~*~":
            raise ConfigError(
                f"{name} needs a value, as in 0.7*y1"
                if m.value is None
                else f"a population has no scales, such as {name}"
            )
        for values in groups if m.group is None else [groups[m.group]]:
            turned = (m.rhs, m.op, m.lhs)
            key = turned if m.op == "~~" and turned in values else (m.lhs, m.op, m.rhs)
            if values.setdefault(key, m.value) != m.value:
                raise ConfigError(f"{name} has two values")
    check_names(stated := Stated(groups))
    return stated


def check_names(stated: Stated) -> None:
    """Check the names as a model's are. Only a population may describe its covariates."""
    covariates, lines = set(stated.covariates), []
    for lhs, op, rhs in dict.fromkeys(key for group in stated.groups for key in group):
        if op == "~~" and (lhs in covariates) != (rhs in covariates):
            raise ConfigError(f"{lhs} ~~ {rhs}: a covariate acts by a regression, written with ~")
        if op == "~1" and lhs in covariates:
            raise ConfigError(f"the covariate {lhs} has a mean of 0")
        if not (op == "~~" and lhs in covariates):
            lines.append(f"{quoted(lhs)} " + ("~ 1" if op == "~1" else f"{op} {quoted(rhs)}"))
    variables("\n".join(lines))
    if stated.groups[1:] and GROUP in stated.items + stated.covariates:
        raise ConfigError(f"{GROUP} is the name of the column of groups")
