"""The same model on another scale, or with its factors turned around.

Each group's factors count apart. Multiplying factor f by s_f multiplies each row by the product of
s_f to some *powers*. A fixed or equal row is thus a linear equation in the log |s_f|, and one
modulo 2 in their signs.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from aqcfa.model.table import Array, Indices, Model, Parameter

# How far to trust each kind of equation, where they conflict at start values.
_VARIANCE, _FIXED_LOADING, _OTHER = 1e3, 1.0, 0.03
_POWERS = {"=~": (-1, 1), "~~": (1, 1), "~1": (1, 0), "~": (1, 0), "|": (0, 0), "~*~": (0, 0)}


class Scales:
    def __init__(self, model: Model) -> None:
        self._model, rows = model, model.parameters
        factors = dict.fromkeys((p.group, p.lhs) for p in rows if p.lhs in model.factors)
        self._factors = [
            (g, f) for g in range(len(model.by_group)) for f in model.factors if (g, f) in factors
        ]
        column = {factor: f for f, factor in enumerate(self._factors)}
        self.powers = np.zeros((len(rows), len(column)), order="F")
        self._loadings: dict[int, list[int]] = defaultdict(list)  # by factor: its rows
        first: dict[int, int] = {}
        equations = []
        for row, p in enumerate(rows):
            left, right = _POWERS[p.op]
            if left and (p.group, p.lhs) in column:
                self.powers[row, column[p.group, p.lhs]] += left
            if right and (p.group, p.rhs) in column:
                self.powers[row, column[p.group, p.rhs]] += right
            if p.op == "=~" and (p.free or p.value):
                self._loadings[column[p.group, p.lhs]].append(row)
            if p.index is None and p.value:
                weight = _VARIANCE if p.lhs == p.rhs else _FIXED_LOADING if p.op == "=~" else _OTHER
                equations.append((row, -1, weight))
            elif p.index is not None and first.setdefault(p.index, row) != row:
                equations.append((row, first[p.index], _OTHER))
        table = np.array(equations).reshape(-1, 3)
        row_of, partner = table[:, :2].T.astype(np.intp)
        matrix = self.powers[row_of] - self.powers[partner] * (partner >= 0)[:, None]
        binding = matrix.any(axis=1)
        self.equations, self._weights = matrix[binding], table[binding, 2]
        self._rows, self._partners = row_of[binding], partner[binding]
        self._masks = [sum(1 << f for f in odd.nonzero()[0].tolist()) for odd in self.equations % 2]

    def rescale(self, row_values: Array) -> Array:
        """Give each factor the scale and sign that suit the fixed and equal rows best."""
        return np.asarray(row_values * self._multipliers(row_values))

    def _sides(self, row_values: Array) -> tuple[Array, Array, Indices]:
        """Return what each equation's row is and should be, and the equations that have no 0."""
        now, fixed = row_values[self._rows], self._model.fixed[self._rows]
        wanted = np.where(self._partners < 0, fixed, row_values[self._partners])
        return now, wanted, np.flatnonzero(np.sign(now) * np.sign(wanted))

    def _multipliers(self, row_values: Array) -> Array:
        now, wanted, usable = self._sides(row_values)
        if (now == wanted).all():
            return np.ones(len(row_values))
        ratios, weights = wanted[usable] / now[usable], self._weights[usable]
        system = self.equations[usable] * weights[:, None], np.log(np.abs(ratios)) * weights
        sizes = np.exp(self.powers @ np.linalg.lstsq(*system)[0])
        trusted_first = np.lexsort((-np.abs(now[usable]), -weights))
        pivots = _eliminate((self._masks[usable[k]], ratios[k] < 0) for k in trusted_first)
        sizes[self._turning([f for f, (_, odd) in pivots.items() if odd])] *= -1
        return np.asarray(sizes)

    def rescaled_rates(self, row_values: Array, rates: Array) -> Array:
        """Differentiate `rescale`, given the rows' rates as [row, direction]."""
        now, wanted, usable = self._sides(row_values)
        rows, partners = self._rows[usable], self._partners[usable]
        by_log = rates[partners] * ((partners >= 0) / wanted[usable])[:, None]
        by_log -= rates[rows] / now[usable, None]
        by_scale = np.linalg.pinv(self.equations[usable]) @ by_log
        moved = rates + row_values[:, None] * (self.powers @ by_scale)
        return np.asarray(self._multipliers(row_values)[:, None] * moved)

    def _turning(self, factors: list[int]) -> Indices:
        """Return the rows whose sign changes with these factors'."""
        return np.flatnonzero(self.powers[:, factors].sum(axis=1).astype(np.intp) & 1)

    @cached_property
    def reflections(self) -> list[list[int]]:
        """List sets of factors that can be turned together. All other such sets combine these."""
        pivots = _eliminate((mask, False) for mask in self._masks)
        sets = [
            [f, *(pivot for pivot, (mask, _) in pivots.items() if mask >> f & 1)]
            for f in range(self.powers.shape[1])
            if f not in pivots
        ]
        # A higher factor's direction depends on those of its indicators.
        heights = dict(
            zip(self._model.factors, self._model.reach.sum(axis=0).tolist(), strict=True)
        )
        return sorted(sets, key=lambda turned: max(heights[self._factors[f][1]] for f in turned))

    @cached_property
    def _ballots(self) -> list[tuple[Indices, Indices]]:
        """Return for each reflection the rows that turn, and the loadings among them."""
        ballots = []
        for factors in self.reflections:
            turning = self._turning(factors)
            loadings = {row for f in factors for row in self._loadings[f]} & {*turning.tolist()}
            ballots.append((turning, np.array(sorted(loadings), np.intp)))
        return ballots

    def conventional_signs(self, estimates: Array, weights: Array | None = None) -> Array:
        """Return each estimate's sign, such that most of a factor's loadings are positive.

        On a tie, its first is. With `weights` by row, the weighted sum of its loadings is.
        """
        values, total = self._model.row_values(estimates), np.ones(len(self.powers))
        for turning, loadings in self._ballots:
            now = values[loadings] * total[loadings]
            if weights is None:
                votes = np.sign(now).tolist()
                balance = sum(votes) + sum(votes[:1]) / 2
            else:
                balance = weights[loadings] @ now
            if balance < 0:
                total[turning] *= -1
        return self._model.nearest_estimates(total)


scales_of = lru_cache(maxsize=256)(Scales)


def _eliminate(equations: Iterable[tuple[int, bool]]) -> dict[int, tuple[int, bool]]:
    """Reduce equations modulo 2, by their pivots. One that contradicts those before is dropped."""
    pivots: dict[int, tuple[int, bool]] = {}
    for mask, odd in equations:
        for pivot, (other, other_odd) in pivots.items():
            if mask >> pivot & 1:
                mask, odd = mask ^ other, odd != other_odd
        if mask:
            new = mask.bit_length() - 1
            for pivot, (other, other_odd) in pivots.items():
                if other >> new & 1:
                    pivots[pivot] = other ^ mask, other_odd != odd
            pivots[new] = mask, odd
    return pivots


def carry_over(source: Model, estimates: Array, target: Model) -> Array:
    """Return the estimates of a model with the same rows, on its scale."""
    return target.nearest_estimates(scales_of(target).rescale(source.row_values(estimates)))


def carry_over_rates(source: Model, estimates: Array, target: Model) -> Array:
    """Differentiate `carry_over`."""
    by_row = scales_of(target).rescaled_rates(source.row_values(estimates), source.row_rates())
    indices, first_rows = np.unique(target.indices, return_index=True)
    return np.asarray(by_row[first_rows[indices >= 0]])


def sets_every_scale(model: Model) -> bool:
    equations = scales_of(model).equations
    return len(equations) > 0 and np.linalg.matrix_rank(equations) == equations.shape[1]


def is_same_model(first: Model, second: Model) -> bool:
    """Say whether two tables with the same rows differ only in the factors' scales."""
    generic = np.random.default_rng(0).uniform(0.5, 1.5, first.free_count)
    rescaled = scales_of(second).rescale(first.row_values(generic))
    reached = second.row_values(second.nearest_estimates(rescaled))
    return first.free_count == second.free_count and np.allclose(rescaled, reached, 1e-7, 1e-9)


@lru_cache(maxsize=64)
def unit_variance_twin(model: Model) -> Model:
    """Trade markers for unit variances, in each factor where that gives the same model."""
    scaled = {p.lhs for p in model.parameters if p.lhs == p.rhs and p.op == "~~" and not p.free}
    scaled |= {p.rhs for p in model.parameters if p.op == "=~" and (p.free or p.value)}
    factors = [factor for factor in model.factors if factor not in scaled]
    if not factors or model.starts:
        return model
    if is_same_model(model, twin := _traded(model, factors)):
        return twin
    twin = model
    for factor in factors:
        twin = traded if is_same_model(model, traded := _traded(twin, [factor])) else twin
    return twin


def _traded(model: Model, factors: list[str]) -> Model:
    """Groups that share a factor's loadings go on sharing its scale, which the first one sets."""
    holders = defaultdict(set)
    for p in model.parameters:
        if p.op == "=~" and p.free:
            holders[p.lhs, p.index].add(p.group)
    first = {factor: min(groups) for (factor, _), groups in holders.items() if len(groups) > 1}
    markers: dict[tuple[str, int], int] = {}

    def traded(p: Parameter) -> Parameter:
        setter = first.get(p.lhs, p.group)
        if p.lhs in factors and p.lhs == p.rhs and p.group == setter:
            return replace(p, index=None, value=1.0)
        if p.lhs in factors and p.op == "=~" and p.value:
            index = markers.setdefault((p.lhs, setter), model.free_count + len(markers))
            return replace(p, index=index, value=0.0)
        return p

    return model.with_rows(map(traded, model.parameters))


def rescale_by_markers(model: Model, row_values: Array, factors: Collection[str]) -> Model:
    """Free the fixed (residual) variances of `factors`, and fix their largest loadings instead.

    A residual variance near 0 is then an ordinary value, where with a fixed one the higher-order
    loadings diverge. `row_values` choose the markers. Return `model` itself if the result would be
    another model.
    """
    variance_rows = {
        (p.group, p.lhs): row
        for row, p in enumerate(model.parameters)
        if p.lhs in factors and p.lhs == p.rhs and p.value
    }
    by_magnitude = (model.parameters[row] for row in np.argsort(np.abs(row_values)))
    marker_indices = {
        (p.group, p.lhs): p.index
        for p in by_magnitude
        if p.op == "=~" and p.free and (p.group, p.lhs) in variance_rows
    }
    if not marker_indices:
        return model
    rows = [
        replace(p, index=None, value=1.0) if p.index in marker_indices.values() else p
        for p in model.parameters
    ]
    for row in (variance_rows[key] for key in marker_indices):
        rows[row] = replace(rows[row], index=model.free_count + row, value=0.0)
    rescaled = model.with_rows(rows)
    return rescaled if is_same_model(model, rescaled) else model


def describe_constraints(model: Model, other: Model) -> str:
    """Name what this reading of a text fixes, beyond the other."""
    pairs = zip(model.parameters, other.parameters, strict=True)
    fixed = [*{f"{p.name} at {p.value:g}": 0 for p, q in pairs if not p.free and q.free}]
    listed = ", ".join(fixed[:6]) + (" and more" if fixed[6:] else "")
    return f"{model.free_count} free parameters, " + (
        f"and fixes {listed}" if fixed else "and fixes only what the text does"
    )


def describe_scales(model: Model) -> dict[str, str]:
    """Say what sets each factor's scale."""
    found = defaultdict[str, dict[str, list[int]]](lambda: defaultdict(list))
    indicators = {p.rhs for p in model.parameters if p.op == "=~"}
    regressed = indicators | {p.lhs for p in model.parameters if p.op == "~"}
    for p in model.parameters:
        if p.value and p.op == "=~":
            found[p.lhs][f"the loading of {p.rhs} is {p.value:g}"].append(p.group)
        elif p.value and p.lhs == p.rhs:
            residual = "residual " * (p.lhs in regressed)
            found[p.lhs][f"{residual}variance {p.value:g}"].append(p.group)
    return {
        factor: " and ".join(
            cause + ("" if groups[1:] else model.where(groups[0]))
            for cause, groups in found[factor].items()
        )
        or "its equal parameters"
        for factor in model.factors
    }
