"""What a study consists of: populations, conditions, methods and blocks of replications."""

from collections.abc import Container
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from aqcfa.model.specification import Setting, specify
from aqcfa.model.table import Model
from aqcfa.study.design.factors import FURTHER_FACTORS, PAPER_FACTORS
from aqcfa.study.design.nonnormal import Sampler, Shape, sampler
from aqcfa.study.design.user_source import FunctionSource

METHOD_KEYS = ["estimator", "link", "quadrature"]
KEYS = ["condition", *PAPER_FACTORS, *FURTHER_FACTORS, *METHOD_KEYS]
GROUP = "group"  # the data's column, with the groups numbered from 1
# Where an order is stored as a number, this stands for `auto`. It sorts after every fixed order.
AUTOMATIC = 999
AUTOMATIC_LINK = "auto"  # each fit takes the link with the lowest AIC

Rows = tuple[tuple[float, ...], ...]
Value = TypeVar("Value")


def stored_order(order: int | str) -> int:
    return AUTOMATIC if order == "auto" else int(order)


def order_name(order: int) -> str:
    return "auto" if order == AUTOMATIC else str(order)


def keys_in(columns: Container[str]) -> list[str]:
    return [key for key in KEYS if key in columns]


def _optional(default: Value) -> Value:
    """Declare a field that files record only when it is used, so that older files still agree."""
    return field(default=default, repr=False)


def as_settings(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(as_settings, value))
    if not is_dataclass(value):
        return value
    recorded = (f.name for f in fields(value) if f.repr or getattr(value, f.name) != f.default)
    return {name: as_settings(getattr(value, name)) for name in recorded}


@dataclass(frozen=True)
class Population:
    """Factors and latent responses, all with a mean of 0 and a variance of 1, and the cuts."""

    factors: tuple[str, ...]  # of any order, and then the covariates
    items: tuple[str, ...]
    loadings: Rows  # [item][factor]
    correlations: Rows  # [factor][factor]
    link: str  # the errors' distribution
    trait_skewness: float
    probabilities: tuple[float, ...] = ()  # of the answers to any item; or else
    cuts: Rows = ()  # [item][threshold]
    error_correlations: tuple[tuple[int, int, float], ...] = ()  # two items, and theirs
    shape: Shape | None = _optional(None)  # noqa: RUF009
    covariates: tuple[str, ...] = _optional(())
    # [factor][the higher factor or covariate that acts on it]
    paths: Rows = _optional(())  # noqa: RUF009
    # The factors' means in their own standard deviations, and those on the scale of all groups.
    means: tuple[float, ...] = _optional(())
    spreads: tuple[float, ...] = _optional(())
    later_groups: tuple["Population", ...] = _optional(())  # this is the first

    @property
    def groups(self) -> tuple["Population", ...]:
        return self, *self.later_groups

    @property
    def group_labels(self) -> tuple[str, ...]:
        return tuple(str(g + 1) for g in range(len(self.groups)) if self.later_groups)

    def in_every_group(self, **changes: Any) -> "Population":
        later = tuple(replace(group, **changes) for group in self.later_groups)
        return replace(self, later_groups=later, **changes)

    @property
    def category_counts(self) -> list[int]:
        return [len(cuts) + 1 for cuts in self.cuts] or [len(self.probabilities)] * len(self.items)

    @property
    def measured(self) -> NDArray[np.bool_]:
        """[item, factor]: where an item has a loading, in any group."""
        latent = [factor not in self.covariates for factor in self.factors]
        return np.asarray(np.any([group.loadings for group in self.groups], axis=0) & latent)

    def error_variances(self) -> NDArray[np.float64]:
        loadings = np.array(self.loadings)
        return np.asarray(1 - ((loadings @ self.correlations) * loadings).sum(axis=1))

    def error_root(self) -> NDArray[np.float64]:
        correlations = np.eye(len(self.items))
        for first, second, value in self.error_correlations:
            correlations[first, second] = correlations[second, first] = value
        return np.asarray(np.linalg.cholesky(correlations), np.float64)

    def sampler(self) -> Sampler:
        """Return what draws the variables that have the `shape`."""
        assert self.shape
        if self.shape.variables == "factors":
            return sampler(self.shape, self.correlations)
        errors = self.error_root() * np.sqrt(self.error_variances())[:, None]
        common = np.array(self.loadings) @ self.correlations @ np.transpose(self.loadings)
        return sampler(self.shape, tuple(map(tuple, (common + errors @ errors.T).tolist())))


@dataclass(frozen=True)
class Analysis:
    """A model to fit."""

    name: str
    text: str
    scaling: str
    group_equal: tuple[str, ...]
    group_partial: tuple[str, ...]

    def specified(self, population: Population, theta: bool = False) -> Model:
        setting = Setting(population.group_labels, self.group_equal, self.group_partial, theta)
        return specify(self.text, None if self.scaling == "auto" else self.scaling, setting=setting)


@dataclass(frozen=True)
class Condition:
    """A population, the samples drawn from it, and the model that is fitted to them."""

    name: str
    levels: dict[str, Any]  # of every design factor
    population: Population
    model: str  # in lavaan's syntax
    scaling: str = _optional("variance")  # unless the config's choice makes that text another table
    group_equal: tuple[str, ...] = _optional(())
    group_partial: tuple[str, ...] = _optional(())
    drawn_as: str = _optional("")  # the condition whose data sets it shares
    # The other model of its difference test.
    against: Analysis | None = _optional(None)  # noqa: RUF009

    @property
    def analysis(self) -> Analysis:
        name = self.levels["fitted_model"]
        return Analysis(name, self.model, self.scaling, self.group_equal, self.group_partial)

    @cached_property
    def fitted(self) -> Model:
        return self.analysis.specified(self.population)

    @property
    def n(self) -> int:
        return int(self.levels["n"])

    @property
    def items(self) -> list[str]:
        return list(self.population.items)

    @property
    def keys(self) -> dict[str, Any]:
        return {"condition": self.name} | self.levels


@dataclass(frozen=True)
class Method:
    """An estimator, with a link and an order if it integrates."""

    estimator: str  # its name in the tables
    link: str | None = None
    quadrature: int | None = None
    built_in: str = _optional("")  # if that has another name
    function: str = _optional("")  # a user's, as file.py:name
    digest: str = _optional("")  # of that file
    options: tuple[tuple[str, bool | int | float | str], ...] = _optional(())
    measures: tuple[str, ...] = _optional(())  # those that are computed only on request
    imports: tuple[tuple[str, str], ...] = _optional(())  # as in `FunctionSource`

    @property
    def source(self) -> FunctionSource:
        return FunctionSource(self.function, self.digest, self.imports)

    @property
    def name(self) -> str:
        if self.quadrature is None:
            return self.estimator
        name = f"{self.link}_q{order_name(self.quadrature)}"
        return name if self.estimator == "aq" else f"{self.estimator}_{name}"

    @property
    def keys(self) -> dict[str, object]:
        return {key: getattr(self, key) for key in METHOD_KEYS}


def blocks(replications: int, size: int) -> dict[str, range]:
    """Split the replications, numbered from 1, into blocks named by their first and last."""
    numbers = range(1, replications + 1)
    parts = (numbers[start : start + size] for start in range(0, replications, size))
    return {f"{part[0]:05d}-{part[-1]:05d}": part for part in parts}


def block_range(block: str) -> range:
    first, last = map(int, block.split("-"))
    return range(first, last + 1)
