"""Come near the maximum cheaply. The run that follows decides the estimates and the status."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aqcfa.estimation.quadrature.grid import GridObjective
from aqcfa.estimation.quadrature.integrators import start_from
from aqcfa.estimation.quadrature.objective import Point
from aqcfa.estimation.quadrature.optimiser import Manner, maximise
from aqcfa.estimation.quadrature.summed import Likelihood, groups_of, summed
from aqcfa.estimation.runs import Step
from aqcfa.model.table import Array

# From this order on, the information at frozen nodes is a good guide. It is also the order of the
# first steps, where that has `_SAVING` times fewer nodes than the fit's.
_ROUGH, _SAVING = 5, 4
_MOST_STEPS, _ROUGHLY = 20, Manner(stationary=0.05, least_room=20.0)


class Approach(NamedTuple):
    start: Point | None
    guess: Array | None  # at the information, where the start has none
    steps: tuple[Step, ...] = ()


def approach(objective: Likelihood, estimates: Array, max_iterations: int) -> Approach:
    if objective.integration.method == "plain" or objective.integration.points < _ROUGH:
        return Approach(objective.evaluate(estimates, information=True), None)
    grids = [group for group in groups_of(objective) if isinstance(group, GridObjective)]
    for grid in grids:
        grid.precision = np.float32
    points = objective.integration.points
    if (points / _ROUGH) ** max(grid.tree.depth for grid in grids) >= _SAVING:
        points = _ROUGH
    sketch = summed(objective.model, [grid.sketched(points) for grid in grids])
    if (first := sketch.evaluate(estimates, information=True)) is None:
        return Approach(None, None)
    if sketch.integration.points == objective.integration.points:
        start_from(objective, sketch)
        return Approach(replace(first, information=np.empty((0, 0))), first.information)

    run = maximise(sketch, first, min(max_iterations, _MOST_STEPS), manner=_ROUGHLY)
    # Too few points can let a steep item run away, and then the steps are of no use.
    if run.ending != "stationary":
        return Approach(objective.evaluate(estimates), first.information)
    start_from(objective, sketch)
    return Approach(objective.evaluate(run.estimates), run.information, run.trace)
