"""Where a model misfits."""

from collections.abc import Iterator
from itertools import combinations_with_replacement
from math import nan

import numpy as np
import pandas as pd

from aqcfa.errors import ModelError
from aqcfa.estimation.solution import Solution
from aqcfa.estimation.statistics.discrepancy import Minimum
from aqcfa.inference.caching import once_per_fit
from aqcfa.inference.equalities import equality_table, tied_rows
from aqcfa.inference.group_views import View, keyed, stacked, views
from aqcfa.inference.margins.local import freeing_table, has_local_tests
from aqcfa.inference.measures import check_deletion, residual_correlations
from aqcfa.model.structure import Structure
from aqcfa.model.table import Array, Parameter

# A parameter with less of its information left, given the others, would not be identified.
_LEAST_SHARE = 1e-7


def residual_table(fit: Solution) -> pd.DataFrame:
    return keyed(
        [
            (view, pd.DataFrame(residuals, list(view.model.items), list(view.model.items)))
            for view, residuals in zip(views(fit), residual_correlations(fit), strict=True)
        ]
    )


def has_modifications(fit: Solution) -> bool:
    if check_deletion(fit):
        return False
    return bool(fit.minima or tied_rows(fit.model)) or has_local_tests(fit)


@once_per_fit
def modification_table(fit: Solution) -> pd.DataFrame:
    """Return the score test of each parameter that could be freed from its value or its equals."""
    if reason := check_deletion(fit):
        raise ModelError(f"The modification indices are withheld: {reason}.")
    parts = {}
    if fit.minima:
        if fit.status in ("iteration_limit", "stalled") or np.isnan(fit.inverse_information).any():
            raise ModelError(f"Modification indices need a regular optimum. {fit.message}")
        parts["fixed"] = stacked([(view, _modifications(view)) for view in views(fit)])
    elif has_local_tests(fit) or not tied_rows(fit.model):
        parts["fixed"] = freeing_table(fit)
    if tied_rows(fit.model):
        parts["equal"] = equality_table(fit)
    tables = [table.assign(constraint=kind) for kind, table in parts.items()]
    table = pd.concat([table for table in tables if len(table)] or tables[:1])
    return table.sort_values("mi", ascending=False, kind="stable", ignore_index=True)


@np.errstate(invalid="ignore", divide="ignore")
def _modifications(view: View) -> pd.DataFrame:
    minimum, n = view.minimum, view.sample.n
    assert minimum
    bread = minimum.bread
    free = {frozenset((p.lhs, p.rhs)) for p in view.model.parameters if p.free}
    # lavaan's gradient under least squares is that of (N - 1) / N times the discrepancy.
    rows, shrinkage = [], (n - 1) / n if minimum.polychorics else 1.0
    for names, score, alone, shared, scale in _candidates(minimum):
        left = alone - ((shared @ bread) * shared).sum(axis=1)
        change = shrinkage * score / left
        numbers = zip(
            view.sample.total * left * change**2,
            change,
            np.where(np.isfinite(scale), change * scale, nan),
            strict=True,
        )
        rows += [
            (*name, *values)
            for name, values, open_ in zip(names, numbers, left > _LEAST_SHARE * alone, strict=True)
            if open_ and frozenset(name[::2]) not in free
        ]
    return pd.DataFrame(rows, columns=["lhs", "op", "rhs", "mi", "epc", "std_epc"])


Batch = tuple[list[tuple[str, str, str]], Array, Array, Array, Array]


def _candidates(minimum: Minimum) -> Iterator[Batch]:
    """Yield parameters' names, scores, information alone and with each estimate, and scales."""
    model, discrepancy, misfit = minimum.model, minimum.discrepancy, minimum.misfit
    weighted, errors = minimum.weighted_jacobian, model.error_variances(minimum.estimates)
    spread = np.sqrt(model.common_variances(minimum.estimates) + errors)
    factor_spread = np.sqrt(minimum.implied.factor_covariances.diagonal())
    left_over = np.sqrt(model.disturbances.at(minimum.estimates).diagonal())

    def along(names: list[tuple[str, str, str]], scale: Array) -> Batch:
        directions = Structure(model, [Parameter(*name) for name in names]).directions(
            minimum.implied
        )
        jacobian = discrepancy.jacobian(directions)
        alone = (jacobian * discrepancy.weigh(misfit, directions)).sum(axis=0)
        return names, misfit.descent(directions), alone, jacobian.T @ weighted, scale

    for f, factor in enumerate(model.factors):
        yield along([(factor, "=~", item) for item in model.items], factor_spread[f] / spread)

    first, second = np.array(list(combinations_with_replacement(range(len(model.factors)), 2))).T
    names = [(model.factors[f], "~~", model.factors[g]) for f, g in zip(first, second, strict=True)]
    yield along(
        names,
        1
        / np.where(
            first == second, factor_spread[first] ** 2, left_over[first] * left_over[second]
        ),
    )

    # An error's parameter moves one entry alone, so it needs no Jacobian.
    rows, columns = discrepancy.cells
    names = [(model.items[j], "~~", model.items[i]) for i, j in zip(rows, columns, strict=True)]
    score = misfit.by_entry[rows, columns] * np.where(rows == columns, 0.5, 1.0)
    scale = np.where(rows == columns, spread[rows] ** -2, (errors[rows] * errors[columns]) ** -0.5)
    alone, shared = discrepancy.cell_weights(misfit), weighted[len(misfit.by_location) :]
    if (scales := minimum.implied.scales) is not None:
        rates = scales[rows] * scales[columns]
        score, alone, shared = score * rates, alone * rates**2, shared * rates[:, None]
    yield names, score, alone, shared, scale
