"""Minimise a discrepancy by damped steps: Fisher scoring from afar, and Newton's method near."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aqcfa.estimation.runs import STATIONARY, Ending, Run, solve
from aqcfa.estimation.statistics.discrepancy import Discrepancy, Misfit
from aqcfa.model.blocks import Symmetric, plus_diagonal
from aqcfa.model.structure import Implied, structure_of
from aqcfa.model.table import Array, Model

# Scoring alone is slow where a model fits badly. It gives way to Newton's method once a step
# promises less than this share of the discrepancy, and leaves more than `_RAPID` of the last one's.
_NEAR, _RAPID = 0.1, 0.003
_LEAST_DAMPING, _FIRST_DAMPING, _MOST_DAMPING = 1e-12, 1e-4, 1e12
_ROUNDING = 1e-13  # of a discrepancy, for each item


class _Point(NamedTuple):
    estimates: Array
    value: float
    by_group: list[tuple[Implied, Misfit]]


class _Total:
    """The groups' discrepancies, each weighted by its share of the sample."""

    def __init__(self, model: Model, discrepancies: Sequence[Discrepancy]) -> None:
        self._model, self.n = model, sum(d.multiplier for d in discrepancies)
        self._groups = [
            (structure_of(group), indices, discrepancy, discrepancy.multiplier / self.n)
            for (group, indices), discrepancy in zip(model.by_group, discrepancies, strict=True)
        ]

    def at(self, estimates: Array) -> _Point | None:
        value, by_group = 0.0, []
        for structure, indices, discrepancy, share in self._groups:
            misfit = discrepancy.at(implied := structure.at(estimates[indices]))
            if misfit is None:
                return None
            value += share * misfit.value
            by_group.append((implied, misfit))
        return _Point(estimates, value, by_group) if value < np.inf else None

    def differentiate(self, point: _Point) -> tuple[Array, Symmetric]:
        """Return the descent and the information."""
        descents, blocks, self._last = [], [], []
        for (structure, _, discrepancy, share), (implied, misfit) in zip(
            self._groups, point.by_group, strict=True
        ):
            directions = structure.directions(implied)
            by_rows = discrepancy.information(misfit, directions)
            descents.append(share * structure.tie(misfit.descent(directions)))
            blocks.append(share * structure.tie_both(by_rows))
            self._last.append((implied, misfit, directions, by_rows))
        return self._model.add_up(descents), self._model.over_groups(blocks)

    def curvature(self) -> Symmetric | None:
        """Return the Hessian where it was last differentiated, unless the items have scales.

        It leaves out the means' terms, which vanish where the means fit.
        """
        blocks = []
        for (structure, _, discrepancy, share), (implied, misfit, directions, by_rows) in zip(
            self._groups, self._last, strict=True
        ):
            if implied.scales is not None:
                return None
            exact = discrepancy.curvature(misfit, directions, by_rows)
            exact = exact - structure.second_order(implied, misfit.by_entry)
            blocks.append(share * structure.tie_both(exact))
        return self._model.over_groups(blocks)


def minimise(
    model: Model, discrepancies: Sequence[Discrepancy], start: Array, max_iterations: int
) -> Run | None:
    """Descend until g' I^-1 g is nil. Return None if there is no discrepancy at the start."""
    total = _Total(model, discrepancies)
    if (point := total.at(start)) is None:
        return None
    n, iterations, damping, last_decrement = total.n, 0, _LEAST_DAMPING, np.inf
    ending: Ending = "stalled"
    while True:
        descent, information = total.differentiate(point)
        diagonal = information.diagonal()
        units = np.where(diagonal > 0, diagonal, 1.0)
        scoring = solve(plus_diagonal(information, _LEAST_DAMPING * units), descent)
        decrement = np.inf if scoring is None else float(descent @ scoring)
        if n * decrement < STATIONARY or iterations >= max_iterations:
            ending = "stationary" if n * decrement < STATIONARY else "iteration_limit"
            break

        curvatures = [information]
        near = _RAPID * last_decrement < decrement < _NEAR * point.value
        if near and (exact := total.curvature()) is not None:
            curvatures.insert(0, exact)
        slack, accepted = _ROUNDING * (len(model.items) + point.value), False
        while not accepted and damping <= _MOST_DAMPING:
            for curvature in curvatures:
                plain = curvature is information and damping == _LEAST_DAMPING
                step = (
                    scoring if plain else solve(plus_diagonal(curvature, damping * units), descent)
                )
                if step is None:
                    continue
                trial = total.at(point.estimates + step)
                if trial and point.value - trial.value > 0.1 * (descent @ step) - slack:
                    point, accepted = trial, True
                    break
            else:
                damping = max(10 * damping, _FIRST_DAMPING)
        if not accepted:
            break
        last_decrement, iterations = decrement, iterations + 1
        damping = max(damping / 10, _LEAST_DAMPING)
    height = -n * point.value / 2
    return Run(point.estimates, height, n * descent, n * information, ending, iterations)
