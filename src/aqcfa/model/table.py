"""The parameter table: what lies between a model's text and its matrices.

A *row* is one entry of a matrix. The *estimates* are the free parameters, which equal rows share.
The *variables* are the items and then the factors. The rows run group by group, and only a single
group's model has matrices.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from aqcfa.model.blocks import FEW, Arrow, Symmetric
from aqcfa.model.expressions import Definition
from aqcfa.model.links import Link
from aqcfa.model.matrix import Matrix

Array: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
# What sets the items' scale: their errors' variance, a total variance of 1, or the data.
Metric: TypeAlias = Literal["link", "correlations", "covariances"]


@dataclass(frozen=True, slots=True)
class Parameter:
    lhs: str
    op: str  # =~ loading, ~~ covariance, | threshold, ~1 mean, ~ regression, ~*~ scale
    rhs: str  # of a threshold: t1, t2 and so on
    label: str = ""
    index: int | None = None  # among the estimates; None if it is fixed
    value: float = 0.0  # if it is fixed, and otherwise 0
    start: float | None = None
    group: int = 0
    # It is fixed only to set a scale or an origin, which equal parameters may set instead.
    by_default: bool = field(default=False, compare=False)

    @property
    def name(self) -> str:
        return f"{self.lhs} {self.op} {self.rhs}".strip()

    @property
    def free(self) -> bool:
        return self.index is not None

    def placed(self, index: int | None, group: int) -> "Parameter":
        """It is `replace` at a third of the time, which counts for every row of every group."""
        written = self.lhs, self.op, self.rhs, self.label
        return Parameter(*written, index, self.value, self.start, group, self.by_default)

    @property
    def rank(self) -> int:
        """Of a threshold: the rank of the answer above it."""
        return int(self.rhs[1:])


def single_indicators(loadings: Collection[tuple[str, str]]) -> set[str]:
    """Return what is a factor's only indicator, and no other's. lavaan gives it no error."""
    sizes, uses = Counter(f for f, _ in loadings), Counter(name for _, name in loadings)
    return {name for factor, name in loadings if sizes[factor] == uses[name] == 1}


class Part(NamedTuple):
    """Some of a model's rows as a model, and where its estimates are among the whole's."""

    model: "Model"
    indices: Indices


@dataclass(frozen=True, eq=False)
class Model:
    """Loadings, the factors' covariances, the errors', means and regressions, and thresholds."""

    factors: tuple[str, ...]
    items: tuple[str, ...]
    parameters: tuple[Parameter, ...]
    definitions: tuple[Definition, ...] = ()
    covariates: tuple[str, ...] = ()
    metric: Metric = "link"
    link: Link | None = None
    theta: bool = False  # under least squares: the errors' variances are rows, and not what is left
    groups: tuple[str, ...] = ()  # their labels, if there are several
    group_equal: tuple[str, ...] = ()
    group_partial: tuple[str, ...] = ()
    covariate_covariances: tuple[Array, ...] = ()  # by group, in the sample

    def with_rows(self, rows: Iterable[Parameter], **changes: Any) -> "Model":
        """Take these rows, and number their estimates in order. Those with one index stay equal."""
        return self._numbered(rows, None, changes).model

    def part(self, rows: Iterable[Parameter], **changes: Any) -> Part:
        if len(kept := list(rows)) == len(self.parameters) and not changes:
            return self.whole
        return self._numbered(kept, None, changes)

    def _numbered(
        self, rows: Iterable[Parameter], group: int | None, changes: dict[str, Any]
    ) -> Part:
        """Given a group, move all the rows into it."""
        order: dict[int, int] = {}
        numbered = []
        for p in rows:
            index = None if p.index is None else order.setdefault(p.index, len(order))
            place = index, p.group if group is None else group
            numbered.append(p if place == (p.index, p.group) else p.placed(*place))
        model = replace(self, parameters=tuple(numbered), **changes)
        return Part(model, np.array(list(order), np.intp))

    @property
    def whole(self) -> Part:
        return Part(self, np.arange(self.free_count))

    @cached_property
    def by_group(self) -> tuple[Part, ...]:
        """Return each group's model, with only the items and factors that it has rows for."""
        if not self.groups:
            return (self.whole,)
        parts = []
        for group, in_group in groupby(self.parameters, lambda p: p.group):
            rows = list(in_group)
            named = {name for p in rows if p.op == "=~" for name in (p.lhs, p.rhs)}
            changes = {
                "items": tuple(item for item in self.items if item in named),
                "factors": tuple(factor for factor in self.factors if factor in named),
                "definitions": (),
                "groups": (),
                "covariate_covariances": self.covariate_covariances[group : group + 1],
            }
            parts.append(self._numbered(rows, 0, changes))
        return tuple(parts)

    def over_groups(self, blocks: Iterable[Array]) -> Symmetric:
        """Add up matrices that are each over a group's estimates."""
        if not self.groups:
            return next(iter(blocks))
        arrow = Arrow([indices for _, indices in self.by_group], blocks)
        return arrow.dense() if self.free_count <= FEW else arrow

    def add_up(self, vectors: Iterable[Array]) -> Array:
        """Add up vectors that are each over a group's estimates."""
        if not self.groups:
            return next(iter(vectors))
        indices = np.concatenate([indices for _, indices in self.by_group])
        return np.asarray(np.bincount(indices, np.concatenate(list(vectors))), np.float64)

    @cached_property
    def has_bare_thresholds(self) -> bool:
        """Say whether the answers' shares depend on the thresholds alone, in a single group."""
        moving = any(p.op in ("~1", "~", "~*~") for p in self.parameters)
        return not (self.groups or self.theta or moving)

    @cached_property
    def latent(self) -> Part:
        """Return the rows that describe the factors alone."""
        rows = (p for p in self.parameters if p.lhs in self.factors and p.rhs not in self._items)
        return self.part(rows, items=(), metric="covariances")

    @cached_property
    def core(self) -> Part:
        """Leave out the thresholds that are free and equal to nothing: any data fit them."""
        if not self.has_bare_thresholds:
            return self.whole
        return self.part(
            p for p in self.parameters if p.op != "|" or p.index is None or self.uses[p.index] > 1
        )

    @cached_property
    def indices(self) -> Indices:
        """Return each row's place among the estimates, or -1."""
        return np.array([-1 if p.index is None else p.index for p in self.parameters], np.intp)

    @cached_property
    def fixed(self) -> Array:
        return np.array([p.value for p in self.parameters], np.float64)

    @cached_property
    def starts(self) -> dict[int, float]:
        """Return the start values that the text gives, by row."""
        return {row: p.start for row, p in enumerate(self.parameters) if p.start is not None}

    @cached_property
    def uses(self) -> Indices:
        return np.bincount(self.indices[self.indices >= 0])

    @property
    def free_count(self) -> int:
        return len(self.uses)

    def row_values(self, estimates: Array) -> Array:
        return np.asarray(np.concatenate([estimates, [0.0]])[self.indices] + self.fixed)

    def row_rates(self) -> Array:
        """[row, estimate]"""
        return np.asarray(1.0 * (self.indices[:, None] == np.arange(self.free_count)))

    def nearest_estimates(self, row_values: Array) -> Array:
        """Average the rows that are equal, and pass over those that are fixed."""
        return np.bincount(self.indices + 1, row_values, self.free_count + 1)[1:] / self.uses

    def name_largest(self, by_estimate: Array) -> str:
        p = self.parameters[int((self.indices == np.abs(by_estimate).argmax()).argmax())]
        return (f"a threshold of {p.lhs}" if p.op == "|" else p.name) + self.where(p.group)

    def where(self, group: int) -> str:
        """Return the words that name a group, with a leading space, if there are groups."""
        return f" in group {self.groups[group]}" if self.groups else ""

    @cached_property
    def position(self) -> dict[str, int]:
        return {name: k for k, name in enumerate(self.items + self.factors)}

    @cached_property
    def _items(self) -> frozenset[str]:
        return frozenset(self.items)

    @cached_property
    def loadings(self) -> Matrix:
        """[item, factor]"""
        return self._matrix("=~", self.items, self.factors)

    @cached_property
    def higher_loadings(self) -> Matrix:
        """[factor, the factor that it measures]"""
        return self._matrix("=~", self.factors, self.factors)

    @cached_property
    def disturbances(self) -> Matrix:
        """[factor, factor]: the covariances of what no higher factor explains."""
        return self._matrix("~~", self.factors, self.factors)

    @cached_property
    def errors(self) -> Matrix:
        """[item, item]"""
        return self._matrix("~~", self.items, self.items)

    @cached_property
    def regressions(self) -> Matrix:
        """[variable, regressor], where the regressors are the constant and then the covariates."""
        return self._matrix("~1 ~", self.items + self.factors, ("", *self.covariates))

    @cached_property
    def scalings(self) -> Matrix:
        """[item, item]: on the diagonal, 1 over the latent response's standard deviation."""
        return self._matrix("~*~", self.items, self.items)

    @cached_property
    def thresholds(self) -> Matrix:
        rows = self._rows_by_op["|"]
        return Matrix(self, (len(rows),), [(row, cell) for cell, row in enumerate(rows)])

    @cached_property
    def threshold_items(self) -> Indices:
        return np.array([self.position[p.lhs] for p in self.parameters if p.op == "|"], np.intp)

    @cached_property
    def rising(self) -> Mask:
        """Say, of each threshold but the last, whether the next one must lie above it."""
        owners = [(p.group, p.lhs) for p in self.parameters if p.op == "|"]
        return np.array([first == second for first, second in pairwise(owners)], np.bool_)

    def disordered(self, estimates: Array) -> Mask:
        """Say, of each threshold but the last, whether the next one fails to lie above it."""
        cuts = self.thresholds.at(estimates)
        return np.asarray((cuts[1:] <= cuts[:-1]) & self.rising)

    @cached_property
    def _rows_by_op(self) -> defaultdict[str, list[int]]:
        rows = defaultdict(list)
        for row, p in enumerate(self.parameters):
            rows[p.op].append(row)
        return rows

    def _matrix(self, ops: str, down: tuple[str, ...], across: tuple[str, ...]) -> Matrix:
        line, column = ({name: k for k, name in enumerate(names)} for names in (down, across))
        cells = []
        for row in sorted(row for op in ops.split() for row in self._rows_by_op[op]):
            p = self.parameters[row]
            first, second = (p.rhs, p.lhs) if p.op == "=~" else (p.lhs, p.rhs)
            if first in line and second in column:
                cells.append((row, line[first] * len(across) + column[second]))
                if p.op == "~~" and first != second:
                    cells.append((row, line[second] * len(across) + column[first]))
        return Matrix(self, (len(down), len(across)), cells)

    @cached_property
    def error_parameters(self) -> tuple[Parameter, ...]:
        return tuple(p for p in self.parameters if p.op == "~~" and p.lhs in self._items)

    @cached_property
    def is_higher_order(self) -> bool:
        return bool(np.count_nonzero(self.higher_loadings.present))

    @cached_property
    def has_cross_loadings(self) -> bool:
        return bool(self.loadings.present.sum(axis=1).max() > 1)

    @cached_property
    def explained(self) -> Mask:
        """Say, by factor, whether it measures a higher one."""
        return np.asarray(self.higher_loadings.present.any(axis=1))

    @cached_property
    def disturbed(self) -> Mask:
        """Say, by factor, whether it is more than a sum of higher ones, as `A ~~ 0*A` makes it."""
        return np.asarray(self.disturbances.present.diagonal() | ~self.explained)

    @cached_property
    def integrated(self) -> Mask:
        """Say, by factor, whether quadrature runs over it. One that has only factors below it
        adds nothing to their distribution."""
        return np.asarray(
            self.loadings.present.any(axis=0) | ~self.higher_loadings.present.any(axis=0)
        )

    def factor_effects(self, estimates: Array) -> Array:
        """Return each disturbance's total effect on the factors, as [factor, disturbance]."""
        identity = np.eye(len(self.factors))
        if not self.is_higher_order:
            return identity
        return np.asarray(np.linalg.inv(identity - self.higher_loadings.at(estimates)), np.float64)

    def factor_covariances(self, estimates: Array) -> Array:
        if not self.is_higher_order:
            return self.disturbances.at(estimates)
        effects = self.factor_effects(estimates)
        return effects @ self.disturbances.at(estimates) @ effects.T

    def common_variances(self, estimates: Array) -> Array:
        loadings = self.loadings.at(estimates)
        return np.asarray(np.vecdot(loadings @ self.factor_covariances(estimates), loadings))

    def error_variances(self, estimates: Array) -> Array:
        """Return the link's; or the table's; or else what the factors leave."""
        if self.metric == "link":
            return np.full(len(self.items), self.link.variance if self.link else 1.0)
        if self.metric == "covariances" or self.theta:
            return self.errors.at(estimates).diagonal()
        if len(self.scalings.rows):
            return self.scalings.at(estimates).diagonal() ** -2 - self.common_variances(estimates)
        return 1 - self.common_variances(estimates)

    @cached_property
    def reach(self) -> Mask:
        """[factor, disturbance]: where `factor_effects` can be other than 0."""
        paths: NDArray[Any] = np.eye(len(self.factors))
        if self.is_higher_order:
            paths = np.linalg.inv(paths - self.higher_loadings.present)
        return np.asarray(paths > 0.5)

    @cached_property
    def measured_by(self) -> Mask:
        """[item, factor]: where an item loads on a factor, or on one below it."""
        return np.asarray(self.loadings.present @ self.reach)

    @cached_property
    def correlated(self) -> Mask:
        """[factor, factor]: where the factors' covariances can be other than 0."""
        return np.asarray(self.reach @ self.disturbances.present @ self.reach.T)
