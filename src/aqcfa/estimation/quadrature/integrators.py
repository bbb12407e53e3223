"""Which integrators a model has, from the cheapest, and their rising orders."""

from collections.abc import Sequence
from dataclasses import replace

from aqcfa.data.responses import Responses
from aqcfa.estimation.groups import samples_by_group
from aqcfa.estimation.integration import Integration
from aqcfa.estimation.quadrature.conditioned import ConditionedObjective
from aqcfa.estimation.quadrature.coupled import CoupledObjective
from aqcfa.estimation.quadrature.grid import GridObjective
from aqcfa.estimation.quadrature.objective import Objective
from aqcfa.estimation.quadrature.rules import rising_orders
from aqcfa.estimation.quadrature.summed import Likelihood, groups_of, summed
from aqcfa.estimation.quadrature.trees import shallowest_tree
from aqcfa.model.table import Model

_OBJECTIVES: dict[str, type[Objective]] = {
    "adaptive": GridObjective,
    "plain": GridObjective,
    "coupled": CoupledObjective,
    "conditioned": ConditionedObjective,
}
_SITE_POINTS = (13, 19, 29, 45, 69, 101)
_CONDITIONED_POINTS = ((13, 11), (17, 19), (21, 31), (25, 51), (29, 81), (41, 121))  # inner, outer
_FEWEST_POINTS = 7  # on a grid; with fewer, the next order is no check on it


def objective_for(
    model: Model, responses: Responses, integration: Integration, like: Likelihood | None = None
) -> Likelihood:
    return objective_of_groups(model, samples_by_group(model, responses), integration, like)


def objective_of_groups(
    model: Model, samples: Sequence[Responses], integration: Integration, like: Likelihood | None
) -> Likelihood:
    """`like` is another objective for the same data, whose last pass this one may start from."""
    groups = [
        _OBJECTIVES[integration.method](group, sample, integration)
        for (group, _), sample in zip(model.by_group, samples, strict=True)
    ]
    objective = summed(model, groups)
    if like is not None and like.integration.method == integration.method:
        start_from(objective, like)
    return objective


def start_from(objective: Likelihood, other: Likelihood) -> None:
    for group, like in zip(groups_of(objective), groups_of(other), strict=True):
        group.start_from(like)


def ladders(model: Model, adaptive: bool) -> list[list[Integration]]:
    """List each method that may serve, with its orders."""
    depth = max(shallowest_tree(group, reordering=True).depth for group, _ in model.by_group)
    orders, rule = rising_orders(depth, adaptive), Integration("plain", 0, automatic=True)
    enough = [points for points in orders if points >= _FEWEST_POINTS]
    if not adaptive:
        return [
            [replace(rule, points=points) for points in (enough if enough[1:] else orders[-2:])]
        ]
    grids = [[replace(rule, method="adaptive", points=q) for q in enough]] if enough[1:] else []
    coupled = [replace(rule, method="coupled", points=points) for points in _SITE_POINTS]
    conditioned = [
        replace(rule, method="conditioned", points=points, outer_points=outer)
        for points, outer in _CONDITIONED_POINTS
    ]
    # An item with several loadings is a site, and sites that nearly coincide are hard to couple.
    crossed = (model.loadings.present.sum(axis=1) > 1).mean()
    if crossed > 0.5 and depth <= 2:
        return grids
    if crossed and depth <= 3:
        return [coupled, *grids]
    return [coupled, conditioned, *grids]
