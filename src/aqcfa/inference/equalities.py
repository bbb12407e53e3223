"""The modification indices of parameters that are held equal."""

from dataclasses import replace

import numpy as np
import pandas as pd

from aqcfa.estimation.quadrature.boundary import restrict_to_interior
from aqcfa.estimation.solution import Solution
from aqcfa.inference.caching import once_per_fit
from aqcfa.inference.group_views import views
from aqcfa.inference.parameters import parameter_columns
from aqcfa.inference.releases import score_tests
from aqcfa.model.standardizing import standardizer_of
from aqcfa.model.table import Model


def tied_rows(model: Model) -> list[int]:
    """List the rows that equal another. Of just two, freeing the second frees the first."""
    rows, seen = [], set()
    for row, p in enumerate(model.parameters):
        if p.index is not None and (p.index in seen or model.uses[p.index] > 2):
            rows.append(row)
        seen.add(p.index)
    return rows


@once_per_fit
def equality_table(fit: Solution) -> pd.DataFrame:
    """Return the score test of each row against those that it equals, and its gap from them."""
    rows = tied_rows(restrict_to_interior(fit).model)
    names = ["group"] * bool(fit.model.groups) + ["lhs", "op", "rhs"]
    # Like a discrepancy's other indices, these are of the uncorrected test.
    tests = score_tests(replace(fit, se="expected") if fit.minima else fit, [[row] for row in rows])
    units = np.concatenate([standardizer_of(v.model).units(v.estimates) for v in views(fit)])
    changes = np.array([test.changes[0] for test in tests])
    table = pd.DataFrame(parameter_columns(fit)).iloc[rows][names]
    table = table.assign(mi=[t.chisq for t in tests], epc=changes, std_epc=changes * units[rows])
    return table[np.array([test.df > 0 for test in tests], np.bool_)]
