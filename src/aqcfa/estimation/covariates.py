"""Refuse covariates whose effects these data cannot determine."""

import numpy as np

from aqcfa.data.responses import Responses
from aqcfa.errors import DataError
from aqcfa.model.table import Model

_LEAST_SHARE = 1e-10  # of a covariate's variance, that the others must leave


def check_covariates(model: Model, responses: Responses) -> None:
    """Each effect needs a group in which its covariate varies, apart from those beside it."""
    rows = [p for p in model.parameters if p.op == "~" and p.free]
    if not rows:
        return
    assert responses.covariates is not None
    centred, ranges = [], np.ptp(responses.covariates, axis=0)
    for group in responses.by_group:
        assert group.covariates is not None
        centred.append((group.covariates - group.covariates[0]) / ranges)  # a constant is exactly 0
    covariances = np.array([np.atleast_2d(np.cov(values.T, ddof=0)) for values in centred])
    groups, columns, outcomes, indices = np.array(
        [(p.group, model.covariates.index(p.rhs), model.position[p.lhs], p.index) for p in rows]
    ).T
    effects = np.unique(indices, return_inverse=True)[1]
    first, second = np.nonzero((groups == groups[:, None]) & (outcomes == outcomes[:, None]))
    products = np.zeros((effects.max() + 1,) * 2)
    entries = covariances[groups[first], columns[first], columns[second]]
    np.add.at(products, (effects[first], effects[second]), entries)

    spreads = np.sqrt(products.diagonal())
    if spreads.all():
        sizes, directions = np.linalg.eigh(products / np.outer(spreads, spreads))
        if sizes[0] > _LEAST_SHARE:
            return
        involved = [rows[k] for k in np.flatnonzero(np.abs(directions[effects, 0]) > 1e-3)]
        names = ", ".join(dict.fromkeys(p.rhs for p in involved))
        cause = f"The covariates {names} are linearly dependent"
    else:
        involved = [rows[spreads[effects].argmin()]]
        cause = f"The covariate {involved[0].rhs} is constant"
    p = involved[0]
    advice = "Leave it out"
    if len({row.group for row in involved}) < len(model.groups):
        advice += ", fix it in that group, or name regressions in group_equal"
    raise DataError(f"{cause}{model.where(p.group)}, so {p.name} cannot be estimated. {advice}.")
