"""The means and covariances that a model implies, and their derivatives by its rows.

With A the loadings among all the variables and T = (I - A)^-1 their total *effects*, the
variables' covariances are T S T' and their means T N, for the residual covariances S and the
intercepts and regressions N. A row moves the covariances in a *direction*,
left right' + right left'.

The *locations* are the statistics beside the covariances. Of ordinal items they are the thresholds
less the means, and then the slopes on any covariates; of continuous ones, any means.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from aqcfa.model.table import Array, Indices, Model, Parameter

Cells = tuple[Indices, Indices]  # the rows and the columns of some entries


@lru_cache(maxsize=64)
def lower_cells(items: int, diagonal: bool) -> Cells:
    rows, columns = np.tril_indices(items, 0 if diagonal else -1)
    return rows, columns


class Implied(NamedTuple):
    effects: Array  # [variable, factor]
    joint: Array  # [variable, variable]; the items' diagonal lacks what the table has no row for
    # What data can show. Under a link, that is standardized.
    matrix: Array  # [item, item]
    locations: Array
    scales: Array | None  # by item: what standardizes it
    means: Array | None = None  # [variable, regressor], if the model has rows for them

    @property
    def factor_covariances(self) -> Array:
        return self.joint[len(self.matrix) :, len(self.matrix) :]


class Directions(NamedTuple):
    """The rates at which some rows change `Implied.matrix` and `Implied.locations`."""

    left: Array  # [item, row]
    right: Array
    locations: Array  # [location, row]
    # Where the items are standardized: the matrix, and the rates of the scales' logarithms.
    rescaling: tuple[Array, Array] | None = None

    def moving(self) -> Indices:
        """Return the rows that move the matrix."""
        return np.flatnonzero(np.any([self.left, *(self.rescaling or ())[1:]], axis=(0, 1)))

    def of_rows(self, rows: Indices) -> "Directions":
        left, right, locations = (rates.take(rows, axis=1) for rates in self[:3])
        rescaling = self.rescaling and (self.rescaling[0], self.rescaling[1].take(rows, axis=1))
        return Directions(left, right, locations, rescaling)

    def jacobian(self, cells: Cells) -> Array:
        """Return the rates of these entries of the matrix, as [cell, row]."""
        rows, columns = cells
        rates = self.left.take(rows, axis=0) * self.right.take(columns, axis=0)
        rates += self.right.take(rows, axis=0) * self.left.take(columns, axis=0)
        if self.rescaling:
            matrix, by_scale = self.rescaling
            rates += matrix[cells][:, None] * (by_scale[rows] + by_scale[columns])
        return rates

    def slopes(self, by_entry: Array) -> Array:
        """Return half of each direction's inner product with a symmetric matrix."""
        slopes: Array = np.vecdot(self.left.T, (by_entry @ self.right).T)
        if self.rescaling:
            slopes += (by_entry * self.rescaling[0]).sum(axis=1) @ self.rescaling[1]
        return slopes


class Structure:
    """The derivatives are by the model's free rows, or else by any `rows` that it could have."""

    def __init__(self, model: Model, rows: Sequence[Parameter] | None = None) -> None:
        self.model = model
        self.rows = [p for p in model.parameters if p.free] if rows is None else rows
        position, self._items = model.position, len(model.items)
        variables = len(position)
        by_op: dict[str, list[int]] = {op: [] for op in ("=~", "~~", "|", "~1", "~", "~*~")}
        for row, p in enumerate(self.rows):
            by_op[p.op].append(row)
        self._loadings, self._covariances, self._regressions, self._scalings = (
            np.array(of_kind, np.intp)
            for of_kind in (by_op["=~"], by_op["~~"], by_op["~1"] + by_op["~"], by_op["~*~"])
        )
        # A row is the entry (i, j) of A, S or N.
        pairs = [(p.rhs, p.lhs) if p.op == "=~" else (p.lhs, p.rhs) for p in self.rows]
        column = {name: k for k, name in enumerate(("", *model.covariates))} | position
        self._i = np.array([position[i] for i, _ in pairs], np.intp)
        self._j = np.array([column.get(j, 0) for _, j in pairs], np.intp)
        self._right, self._sizes = self._j.copy(), np.zeros(len(pairs))
        self._right[self._loadings] += len(model.factors)
        self._right[self._regressions], self._sizes[self._loadings] = 0, 1.0
        self._sizes[self._covariances] = [0.5 if len({*pairs[r]}) == 1 else 1 for r in by_op["~~"]]
        self._unit = np.eye(variables, self._items)
        cuts = [(p.lhs, p.rhs) for p in model.parameters if p.op == "|"]
        cell = {key: k for k, key in enumerate(cuts)}
        self._by_thresholds = np.zeros((len(cuts), len(self.rows)))
        for row in by_op["|"]:
            self._by_thresholds[cell[pairs[row]], row] = 1.0
        self._has_means = bool(len(model.regressions.rows) or len(self._regressions))
        slopes = np.arange(self._items).repeat(len(model.covariates))
        self._located = np.concatenate([model.threshold_items, slopes])  # by location: its item
        self._ties = None
        if rows is None and len(self.rows) > model.free_count:
            indices = model.indices[model.indices >= 0]
            self._ties = np.argsort(indices, kind="stable"), np.cumsum(model.uses) - model.uses

    def at(self, estimates: Array) -> Implied:
        model, items = self.model, self._items
        among_factors, loadings = model.factor_effects(estimates), model.loadings.at(estimates)
        on_items = loadings @ among_factors if model.is_higher_order else loadings
        effects = np.concatenate([on_items, among_factors])
        joint = effects @ model.disturbances.at(estimates) @ effects.T
        matrix, locations = joint[:items, :items], model.thresholds.at(estimates)
        matrix += model.errors.at(estimates)
        means = scales = None
        if self._has_means:
            means = np.concatenate([self._unit, effects], axis=1) @ model.regressions.at(estimates)
            locations = self._with_means(locations, means)
        if model.metric == "link":
            scales = (matrix.diagonal() + model.error_variances(estimates)) ** -0.5
        elif model.theta:
            scales = np.where(matrix.diagonal() > 0, matrix.diagonal(), np.nan) ** -0.5
        elif len(model.scalings.rows):
            scales = model.scalings.at(estimates).diagonal()
            scales = np.where(scales > 0, scales, np.nan)
        if scales is not None:
            matrix, locations = (
                matrix * (scales[:, None] * scales),
                locations * scales[self._located],
            )
        return Implied(effects, joint, matrix, locations, scales, means)

    def _with_means(self, thresholds: Array, means: Array) -> Array:
        """Return the locations before any standardizing, or along a last axis their rates."""
        if self.model.metric == "covariances":
            return means[: self._items, 0]
        slopes = means[: self._items, 1:]
        slopes = slopes.reshape(self._items * slopes.shape[1], *means.shape[2:])
        return np.concatenate([thresholds - means[self.model.threshold_items, 0], slopes])

    def _total_effects(self, implied: Implied) -> Array:
        return np.concatenate([self._unit, implied.effects], axis=1)

    def joint_directions(
        self, implied: Implied, variables: slice = slice(None)
    ) -> tuple[Array, Array]:
        """Return `left` and `right` for `Implied.joint`, as [variable, row]."""
        parts = self._unit, implied.effects, implied.joint[:, self._items :]
        vectors = np.concatenate(parts, axis=1)[variables]
        return vectors.take(self._i, axis=1) * self._sizes, vectors.take(self._right, axis=1)

    def directions(self, implied: Implied) -> Directions:
        left, right = self.joint_directions(implied, slice(self._items))
        by_location = self._by_thresholds
        if implied.means is not None:
            by_location = self._with_means(by_location, self.mean_rates(implied, implied.means))
        if implied.scales is None:
            return Directions(left, right, by_location)
        scales, items = implied.scales[:, None], self._located
        left, right = left * scales, right * scales
        if len(self.model.scalings.rows):
            by_scale, scaled = np.zeros_like(left), self._i[self._scalings]
            by_scale[scaled, self._scalings] = 1 / implied.scales[scaled]
        else:
            by_scale = -left * right
        by_location = by_location * scales[items] + implied.locations[:, None] * by_scale[items]
        return Directions(left, right, by_location, (implied.matrix, by_scale))

    def second_order(self, implied: Implied, by_entry: Array) -> Array:
        """Contract the covariances' second derivatives with half of a symmetric matrix.

        That matrix is over the first of the variables.
        """
        total, described = self._total_effects(implied), len(by_entry)
        weighted = total[:described].T @ by_entry
        among_effects, mixed = weighted @ total[:described], weighted @ implied.joint[:described]
        loadings, covariances = self._loadings[:, None], self._covariances
        i, j, k, m = (
            self._i[loadings],
            self._j[loadings],
            self._i[covariances],
            self._j[covariances],
        )
        result = np.zeros((len(self.rows),) * 2)
        through = total[j, i.T] * mixed[i, j.T]
        result[loadings, loadings.T] = (
            among_effects[i, i.T] * implied.joint[j, j.T] + through + through.T
        )
        across = among_effects[i, k] * total[j, m] + among_effects[i, m] * total[j, k]
        result[loadings, covariances] = result[covariances, loadings] = (
            across * self._sizes[covariances]
        )
        return result

    def means(self, implied: Implied, estimates: Array) -> Array:
        """Return each variable's regression on the constant and the covariates."""
        return self._total_effects(implied) @ self.model.regressions.at(estimates)

    def mean_rates(self, implied: Implied, means: Array) -> Array:
        """Return the derivatives of `means`, as [variable, regressor, row]."""
        moved = np.zeros((means.shape[1], len(self.rows)))
        moved[:, self._loadings] = means[self._j[self._loadings]].T
        moved[self._j[self._regressions], self._regressions] = 1.0
        return np.asarray(self._total_effects(implied).take(self._i, axis=1)[:, None] * moved)

    def mean_second_order(self, implied: Implied, means: Array, by_mean: Array) -> Array:
        """Contract the second derivatives of `means` with an array of their shape."""
        weighted = (self._total_effects(implied).T @ by_mean)[self._i[self._loadings]]
        rates = self.mean_rates(implied, means)[self._j[self._loadings]]
        half = np.zeros((len(self.rows),) * 2)
        half[self._loadings] = np.einsum("mc,mcr->mr", weighted, rates)
        return half + half.T

    def tie(self, by_row: Array) -> Array:
        """Add up, along the last axis, the rows that share an estimate."""
        if self._ties is None:
            return by_row
        return np.add.reduceat(by_row[..., self._ties[0]], self._ties[1], axis=-1)

    def tie_both(self, by_rows: Array) -> Array:
        return self.tie(self.tie(by_rows).T)


structure_of = lru_cache(maxsize=256)(Structure)
