"""The log-likelihood of several groups, which is the sum of theirs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias, cast

import numpy as np

from aqcfa.estimation.quadrature.objective import Objective, Point
from aqcfa.model.blocks import Arrow
from aqcfa.model.table import Array, Model

_POINTS_KEPT = 3


class Summed:
    """It stands in for an `Objective`, and its matrices are `Arrow`s."""

    def __init__(self, model: Model, groups: Sequence[Objective]) -> None:
        self.model, self.groups, self.integration = model, groups, groups[0].integration
        self._indices = [indices for _, indices in model.by_group]
        self._recent: dict[bytes, list[Point]] = {}

    def evaluate(self, estimates: Array, information: bool = False) -> Point | None:
        parts = []
        for group, indices in zip(self.groups, self._indices, strict=True):
            if (part := group.evaluate(estimates[indices], information)) is None:
                return None
            parts.append(part)
        return self._joined(estimates, parts)

    def with_information(self, point: Point) -> Point:
        if point.information.size:
            return point
        return self._joined(point.estimates, [g.with_information(p) for g, p in self.split(point)])

    def recentred(self, point: Point) -> Point:
        return self._joined(point.estimates, [g.recentred(p) for g, p in self.split(point)])

    def step_metric(self, estimates: Array) -> Array:
        pairs = zip(self.groups, self._indices, strict=True)
        return cast(Array, Arrow(self._indices, (g.step_metric(estimates[k]) for g, k in pairs)))

    def _joined(self, estimates: Array, parts: list[Point]) -> Point:
        self._recent = dict(list(self._recent.items())[-_POINTS_KEPT:])
        self._recent[estimates.tobytes()] = parts
        information = np.empty((0, 0))
        if all(part.information.size == len(part.gradient) ** 2 for part in parts):
            information = cast(Array, Arrow(self._indices, (part.information for part in parts)))
        gradient = self.model.add_up(part.gradient for part in parts)
        loglik, noise = sum(part.loglik for part in parts), sum(part.noise for part in parts)
        return Point(estimates, loglik, gradient, information, noise)

    def split(self, point: Point) -> list[tuple[Objective, Point]]:
        if point.estimates.tobytes() not in self._recent:
            self.evaluate(point.estimates)
        information = cast(object, point.information)
        empty = [np.empty((0, 0))] * len(self.groups)
        blocks = information.blocks if isinstance(information, Arrow) else empty
        parts = zip(self.groups, self._recent[point.estimates.tobytes()], blocks, strict=True)
        return [(group, replace(part, information=block)) for group, part, block in parts]


Likelihood: TypeAlias = Objective | Summed


def summed(model: Model, groups: Sequence[Objective]) -> Likelihood:
    return Summed(model, groups) if model.groups else groups[0]


def groups_of(likelihood: Likelihood) -> Sequence[Objective]:
    return likelihood.groups if isinstance(likelihood, Summed) else [likelihood]


def parts_of(likelihood: Likelihood, point: Point) -> list[tuple[Objective, Point]]:
    return likelihood.split(point) if isinstance(likelihood, Summed) else [(likelihood, point)]
