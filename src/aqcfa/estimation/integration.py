"""How a fit integrates over the factors."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Integration:
    """docs/method.md derives the methods."""

    method: Literal["adaptive", "plain", "coupled", "conditioned"]  # the first two are grids
    points: int  # for each factor; a coupled rule gives more to one with steep items
    outer_points: int = 0  # along the direction that it is conditioned on
    automatic: bool = False  # whether it was chosen to meet the tolerances

    @property
    def is_grid(self) -> bool:
        return self.method in ("adaptive", "plain")

    def __str__(self) -> str:
        rule = f"on the {self.method} grid" if self.is_grid else "coupled"
        given = f", at each of {self.outer_points} on a general factor" if self.outer_points else ""
        return f"{self.points} points per factor, {rule}{given}"
