"""What a sample knows of its respondents beside their responses."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from aqcfa.data.design import Design, Indices

if TYPE_CHECKING:  # it imports pandas, which the estimators do without
    from aqcfa.data.encoders import CategoryEncoder, Encoder


@dataclass(frozen=True, eq=False)
class People:
    rows: Indices  # by respondent: the row of the input
    groups: Indices  # by respondent
    group_encoder: "CategoryEncoder | None"
    covariate_encoders: Mapping[str, "Encoder"]  # by column
    design: Design | None
    excluded: dict[str, Indices]  # by cause: rows of the input

    @property
    def labels(self) -> tuple[str, ...]:
        """The groups' labels, if there are groups."""
        return self.group_encoder.categories if self.group_encoder else ()

    def members(self) -> list[Indices]:
        """Return each group's respondents."""
        order = np.argsort(self.groups, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.groups))[:-1])
