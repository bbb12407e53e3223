"""Every parameter of a fitted model, raw and standardized, with delta-method standard errors."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from aqcfa.model.structure import structure_of
from aqcfa.model.table import Array, Indices, Model

MIN_STANDARDIZED_SE = 1e-9  # a smaller one is the rounding error of a constant
_STEP = 1e-6  # of the central differences that differentiate a definition, relative to the value
_POWERS = (  # of the variances of a row's left side, and of its right side
    {"=~": 0.5, "~*~": 0.5, "~~": -0.5, "|": -0.5, "~1": -0.5, "~": -0.5},
    {"=~": -0.5, "~~": -0.5},
)


class Linearized(NamedTuple):
    values: Array  # by row, standardized
    by_unit_errors: Array  # the same, if a link's errors had a variance of 1
    jacobian: Array  # of `values`, as [row, estimate]


class Columns(NamedTuple):
    """By row of the parameter table, and then by definition."""

    est: Array
    se: Array
    std: Array
    std_se: Array
    std_unit: Array


class Standardizer:
    """A row is standardized as (value - centre) * prod(variance ** power), over two variances.

    Those are among the variables' total variances, followed by their residual ones. A slope on a
    covariate is also multiplied by its standard deviation in the sample.
    """

    def __init__(self, model: Model) -> None:
        self._model, position, rows = model, model.position, model.parameters
        self._scaled_by: Indices = np.array(
            [
                [position[p.lhs] for p in rows],
                [position.get(p.rhs, 0) * (p.op != "|") for p in rows],
            ]
        )
        self._scaled_by += [len(position) * (p.op == "~~" and p.lhs != p.rhs) for p in rows]
        self._powers = np.array([[powers.get(p.op, 0.0) for p in rows] for powers in _POWERS])
        self._centres = np.array([p.op == "|" for p in rows]) * (
            model.link.mean if model.link else 0
        )
        self._spreads = np.ones(len(rows))
        for covariances in model.covariate_covariances:
            spreads = np.sqrt(np.append(1.0, covariances.diagonal()))
            model.regressions.store(np.tile(spreads, (len(position), 1)), self._spreads)
        self._row_rates = model.row_rates()
        self._residual_rates = np.zeros((len(position), model.free_count))
        for p in rows:
            if p.op == "~~" and p.lhs == p.rhs and p.index is not None:
                self._residual_rates[position[p.lhs], p.index] = 1.0

    def _variances(self, estimates: Array) -> Array:
        """[total or residual, variable]"""
        model = self._model
        errors, factors = model.error_variances(estimates), model.factor_covariances(estimates)
        totals = model.common_variances(estimates) + errors, factors.diagonal()
        residuals = errors, model.disturbances.at(estimates).diagonal()
        variances = np.concatenate(totals + residuals).reshape(2, -1)
        for covariances in model.covariate_covariances:
            means = structure_of(model).at(estimates).means
            assert means is not None
            variances[0] += ((means[:, 1:] @ covariances) * means[:, 1:]).sum(axis=1)
        return variances

    def _with_unit_errors(self, variances: Array) -> Array:
        changed, items = variances.copy(), slice(len(self._model.items))
        changed[:, items] += 1 - variances[1, items]
        return changed

    @np.errstate(divide="ignore", invalid="ignore")  # a negative variance leaves NaN
    def _units(self, variances: Array) -> Array:
        first, second = variances.take(self._scaled_by) ** self._powers
        return np.asarray(first * second * self._spreads)

    def units(self, estimates: Array) -> Array:
        """Return, by row, the standardized size of one raw unit."""
        return self._units(self._variances(estimates))

    def units_by_total(self, estimates: Array, item_variances: Array) -> Array:
        """Return the raw size of a standardized unit of each estimate, even of an improper one."""
        factors = np.abs(self._model.factor_covariances(estimates).diagonal())
        variances = np.concatenate([item_variances, np.where(factors > 0, factors, 1.0)] * 2)
        return self._model.nearest_estimates((variances[self._scaled_by] ** -self._powers).prod(0))

    def values(self, estimates: Array, unit_errors: bool = False) -> Array:
        variances = self._variances(estimates)
        units = self._units(self._with_unit_errors(variances) if unit_errors else variances)
        return np.asarray((self._model.row_values(estimates) - self._centres) * units)

    @np.errstate(divide="ignore", invalid="ignore")
    def linearized(self, estimates: Array) -> Linearized:
        variances = self._variances(estimates)
        centred, units = self._model.row_values(estimates) - self._centres, self._units(variances)
        values = by_unit = centred * units
        if self._model.link:
            by_unit = centred * self._units(self._with_unit_errors(variances))
        slopes = np.where(self._powers, values * self._powers / variances.take(self._scaled_by), 0)
        through = np.einsum("kr,krp->rp", slopes, self._variance_rates(estimates)[self._scaled_by])
        return Linearized(values, by_unit, self._row_rates * units[:, None] + through)

    def jacobian(self, estimates: Array) -> Array:
        return self.linearized(estimates).jacobian

    def _variance_rates(self, estimates: Array) -> Array:
        model, structure, items = self._model, structure_of(self._model), len(self._model.items)
        left, right = structure.joint_directions(implied := structure.at(estimates))
        rates = np.concatenate([structure.tie(2 * left * right), self._residual_rates])
        if model.metric == "correlations" and not model.theta:  # the error takes what is left
            totals = np.zeros((items, model.free_count))
            if implied.scales is not None:
                scaled = model.scalings.free_cells // items
                totals[scaled, model.scalings.indices] = -2 * implied.scales[scaled] ** -3
            rates[len(left) : len(left) + items], rates[:items] = totals - rates[:items], totals
        for covariances in model.covariate_covariances:
            assert implied.means is not None
            slopes = structure.tie(structure.mean_rates(implied, implied.means)[:, 1:])
            rates[: len(left)] += np.einsum(
                "vc,vcp->vp", 2 * implied.means[:, 1:] @ covariances, slopes
            )
        return rates


standardizer_of = lru_cache(maxsize=256)(Standardizer)


def standardized(model: Model, estimates: Array, unit_errors: bool = False) -> Array:
    """Return each row's value, standardized within its group."""
    return np.concatenate(
        [
            standardizer_of(group).values(estimates[indices], unit_errors)
            for group, indices in model.by_group
        ]
    )


def columns(model: Model, estimates: Array, covariance: Array) -> Columns:
    """A fixed parameter has a standard error of 0, as in lavaan."""
    est, places = model.row_values(estimates), [indices for _, indices in model.by_group]
    stds, units, jacobians = zip(
        *(standardizer_of(group).linearized(estimates[k]) for group, k in model.by_group),
        strict=True,
    )
    std, unit = np.concatenate(stds), np.concatenate(units)
    by_group = list(zip(jacobians, places, strict=True))
    variances = np.concatenate([covariance.diagonal(), [0.0]])[model.indices]
    std_variances = np.concatenate(
        [
            _variances_of(rates, covariance[k[:, None], k] if model.groups else covariance)
            for rates, k in by_group
        ]
    )
    if model.definitions:
        by_rows, rows = model.row_rates(), len(est)
        by_std = np.vstack([_widened(rates, k, model.free_count) for rates, k in by_group])
        (est, by_est), (std, by_std) = _defined(model, est, by_rows), _defined(model, std, by_std)
        unit = _defined(model, unit, by_rows)[0]
        variances = np.append(variances, _variances_of(by_est[rows:], covariance))
        std_variances = np.append(std_variances, _variances_of(by_std[rows:], covariance))
    errors, std_errors = (np.sqrt(np.maximum(v, 0)) for v in (variances, std_variances))
    return Columns(est, errors, std, std_errors, unit)


def _variances_of(rates: Array, covariance: Array) -> Array:
    return np.asarray(np.vecdot(rates @ covariance, rates))


def _widened(rates: Array, indices: Indices, size: int) -> Array:
    result = np.zeros((len(rates), size))
    result[:, indices] = rates
    return result


@np.errstate(invalid="ignore")
def _defined(model: Model, values: Array, jacobian: Array) -> tuple[Array, Array]:
    """Append the definitions to the rows' values and derivatives. A label means its first row."""
    row = {p.label: k for k, p in reversed(list(enumerate(model.parameters)))}
    for definition in model.definitions:
        read = [row[label] for label in definition.labels]
        steps = _STEP * np.where(values[read] == 0, 1.0, np.abs(values[read]))
        points = values[read, None] + np.hstack(
            [np.diag(steps), -np.diag(steps), 0 * steps[:, None]]
        )
        results = definition.at(dict(zip(definition.labels, points, strict=True))) + np.zeros(
            2 * len(read) + 1
        )
        slopes = (results[: len(read)] - results[len(read) : -1]) / (2 * steps)
        row[definition.name] = len(values)
        values, jacobian = (
            np.append(values, results[-1]),
            np.vstack([jacobian, slopes @ jacobian[read]]),
        )
    return values, jacobian
