"""A fit, one group at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from aqcfa.data.responses import Responses
from aqcfa.estimation.groups import samples_by_group
from aqcfa.estimation.solution import Sample, Solution
from aqcfa.estimation.statistics.discrepancy import Minimum
from aqcfa.inference.caching import once_per_fit
from aqcfa.model.table import Array, Indices, Model


class View(NamedTuple):
    label: str | None  # None where the fit has no groups
    model: Model
    estimates: Array
    indices: Indices  # of those, among the fit's
    sample: Sample  # with the items and the categories that this group's model has
    minimum: Minimum | None = None

    @property
    def answers(self) -> Responses:
        assert isinstance(self.sample, Responses)
        return self.sample


@once_per_fit
def views(fit: Solution) -> list[View]:
    model, sample = fit.model, fit.responses
    samples: Sequence[Sample] = samples_by_group(model, sample)  # type: ignore[type-var]
    return [
        View(
            model.groups[g] if model.groups else None,
            group,
            fit.estimates[indices],
            indices,
            samples[g],
            fit.minima[g] if fit.minima else None,
        )
        for g, (group, indices) in enumerate(model.by_group)
    ]


def keyed(tables: Sequence[tuple[View, pd.DataFrame]]) -> pd.DataFrame:
    """Join the groups' tables, with a first level of the index for the group if there are any."""
    if tables[0][0].label is None:
        return tables[0][1]
    return pd.concat({view.label: table for view, table in tables}, names=["group"])


def stacked(tables: Sequence[tuple[View, pd.DataFrame]]) -> pd.DataFrame:
    """Join the groups' tables, with a first column that names the group if there are groups."""
    if tables[0][0].label is None:
        return tables[0][1]
    parts = [table.assign(group=view.label)[["group", *table]] for view, table in tables]
    return pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
