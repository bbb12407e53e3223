"""A fit's parameter table, as users see it."""

from functools import lru_cache
from statistics import NormalDist
from typing import Any, TypeAlias

import numpy as np

from aqcfa.estimation.quadrature.boundary import find_collapsed_rows, get_boundary_mask
from aqcfa.estimation.solution import Solution
from aqcfa.inference.caching import once_per_fit
from aqcfa.model.standardizing import columns
from aqcfa.model.table import Model, Parameter

Categories: TypeAlias = tuple[tuple[str, ...], ...]


@once_per_fit
def parameter_columns(fit: Solution) -> dict[str, Any]:
    """Return no DataFrame: making one would add much to the time of a study's fit."""
    names = {name: list(column) for name, column in row_names(*naming(fit)).items()}
    values = columns(fit.model, fit.estimates, fit.covariance)
    if (boundary_mask := get_boundary_mask(fit)) is not None:
        # An estimate on the boundary is not asymptotically normal, so it has no Wald interval.
        is_on_boundary = np.isin(fit.model.indices, np.flatnonzero(boundary_mask))
        values.se[np.flatnonzero(is_on_boundary)] = np.nan
        for row in np.flatnonzero(find_collapsed_rows(fit.model, fit.estimates)):
            values.std_se[row] = np.nan
            if fit.model.parameters[row].op in ("~1", "~"):  # divided by a deviation of 0
                values.std[row] = values.std_unit[row] = np.nan
    return names | values._asdict()


def naming(fit: Solution) -> tuple[Model, Categories]:
    """Return all that the rows' names depend on."""
    return fit.model, fit.answers.categories if fit.options.method.ordinal else ()


@lru_cache(maxsize=64)
def row_names(model: Model, categories: Categories) -> dict[str, tuple[Any, ...]]:
    def right_side(p: Parameter) -> str:
        if p.op != "|":
            return p.rhs
        return "|".join(categories[model.position[p.lhs]][p.rank - 1 : p.rank + 1])

    rows = [(p.lhs, p.op, right_side(p), p.label, p.free) for p in model.parameters]
    rows += [
        (defined.name, ":=", defined.text, defined.name, False) for defined in model.definitions
    ]
    names = dict(zip(("lhs", "op", "rhs", "label", "free"), zip(*rows, strict=True), strict=True))
    if not model.groups:
        return names
    groups = (model.groups[p.group] for p in model.parameters)
    return {"group": (*groups, *[""] * len(model.definitions))} | names


def with_intervals(fit: Solution, level: float = 0.95) -> dict[str, Any]:
    z, table = NormalDist().inv_cdf((1 + level) / 2), parameter_columns(fit)
    return table | {
        f"{prefix}ci_{end}": table[estimate] + side * z * table[f"{prefix}se"]
        for estimate, prefix in {"est": "", "std": "std_"}.items()
        for end, side in {"lower": -1, "upper": 1}.items()
    }
