"""The performance of the standardized estimates of one condition."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from aqcfa.study.design.conditions import METHOD_KEYS, keys_in
from aqcfa.study.performance import recovery

KINDS = ("loadings", "correlations")  # those that every study has, and that orders are compared by
_BY_OP = {
    "=~": "loadings",
    "~~": "correlations",
    "|": "thresholds",
    "~": "regressions",
    "~1": "means",
}
_NAMES = ["group", "lhs", "op", "rhs"]
DIFFERENCES = ("deviance", "rmse", "loadings", "correlations", "largest")


class Cell(NamedTuple):
    """One method's fits. Arrays are by replication, and then by parameter."""

    keys: dict[str, Any]
    parameters: pd.DataFrame  # group, lhs, op, rhs, kind, true_std
    converged: NDArray[np.bool_]
    errors: NDArray[np.float64]  # std less true_std; NaN where a fit lacks the parameter
    se: NDArray[np.float64]

    def of_kind(self, kind: str) -> NDArray[np.bool_]:
        return np.asarray(self.parameters["kind"] == kind)

    def chosen(self, columns: Any = slice(None)) -> tuple[NDArray[np.float64], ...]:
        """Return the converged fits' errors and standard errors, and the true values."""
        true = self.parameters["true_std"].to_numpy()[columns]
        return self.errors[self.converged][:, columns], self.se[self.converged][:, columns], true


def cells(blocks: Iterable[pa.Table]) -> Iterator[Cell]:
    """Gather the estimates that have a target, from blocks that each hold one method's fits."""
    for _, of_method in groupby(blocks, lambda block: block.select(METHOD_KEYS)[:1].to_pylist()):
        yield _cell(pa.concat_tables(of_method))


def _cell(table: pa.Table) -> Cell:
    """Fits differ in their rows: a threshold needs the answers on both sides of it."""
    keys = table.select(keys_in(table.column_names))[:1].to_pylist()[0]
    numbers, first_rows = np.unique(table["replication"].to_numpy(), return_index=True)
    converged = pc.equal(table["status"].take(first_rows), "converged").to_numpy()
    field = pc.field
    factors = pc.unique(table.filter(field("op") == "=~")["lhs"]).to_pylist()
    # A fixed value such as a marker's loading is still estimated, once it is standardized.
    estimated = field("free") | (field("op").isin(["=~", "|"]) & (field("est") != 0))
    wanted = estimated & field("true_std").is_valid() & (field("lhs") != field("rhs"))
    table = table.select([*_NAMES, "replication", "free", "est", "std", "std_se", "true_std"])
    table = table.filter(wanted)
    names = pc.binary_join_element_wise(
        *table.select(_NAMES).columns, "\n", null_handling="replace"
    )
    columns = names.combine_chunks().dictionary_encode().indices.to_numpy()
    first = table.take(np.unique(columns, return_index=True)[1])
    parameters = first.select([*_NAMES, "true_std"]).to_pandas()
    of_errors = (parameters["op"] == "~~") & ~parameters["lhs"].isin(factors)
    parameters.insert(4, "kind", parameters["op"].map(_BY_OP).mask(of_errors, "error_correlations"))
    std, se = np.full((2, len(numbers), len(first)), np.nan)
    rows = np.searchsorted(numbers, table["replication"].to_numpy())
    std[rows, columns], se[rows, columns] = table["std"].to_numpy(), table["std_se"].to_numpy()
    return Cell(keys, parameters, converged, std - parameters["true_std"].to_numpy(), se)


def parameters(of_methods: list[Cell]) -> pd.DataFrame:
    return pd.concat(
        pd.DataFrame(
            cell.keys
            | {name: column.to_numpy() for name, column in cell.parameters.items()}
            | {"used": np.isfinite(cell.errors[cell.converged]).sum(axis=0)}
            | recovery.by_parameter(*cell.chosen())
            | recovery.wald_statistics(*cell.chosen())
        )
        for cell in of_methods
    )


def averages(of_methods: list[Cell]) -> pd.DataFrame:
    rows = []
    for cell in of_methods:
        for kind in dict.fromkeys([*KINDS, *cell.parameters["kind"]]):
            if (of_kind := cell.of_kind(kind)).any():
                errors, standard_errors, true = cell.chosen(of_kind)
                used = np.isfinite(errors).any(axis=1)
                criteria = recovery.averaged(errors[used], standard_errors[used], true)
                rows.append(cell.keys | {"parameters": kind, "used": used.sum()} | criteria)
    columns = [*of_methods[0].keys, "parameters", "used", *_with_mcse(recovery.CRITERIA)]
    return pd.DataFrame(rows, columns=columns)


def orders(of_methods: list[Cell], fits: pd.DataFrame) -> pd.DataFrame:
    """Subtract the fit at the highest order from each other, where both converged."""
    by_method = np.split(fits[["loglik", "rmse"]].to_numpy() * [-2, 1], len(of_methods))
    pairs = zip(of_methods, by_method, strict=True)
    integrating = [(cell, outcomes) for cell, outcomes in pairs if cell.keys["link"]]
    highest = {
        (cell.keys["estimator"], cell.keys["link"]): (cell, outcomes)
        for cell, outcomes in sorted(integrating, key=lambda pair: pair[0].keys["quadrature"])
    }
    rows = []
    for cell, outcomes in integrating:
        reference, at_reference = highest[cell.keys["estimator"], cell.keys["link"]]
        if cell is reference:
            continue
        both = cell.converged & reference.converged
        shifts = {kind: _shifts(cell, reference, kind)[both] for kind in KINDS}
        differences = pd.DataFrame((outcomes - at_reference)[both], columns=DIFFERENCES[:2]).assign(
            **{kind: pd.DataFrame(shifts[kind]).mean(axis=1) for kind in KINDS},
            largest=pd.DataFrame(np.hstack(list(shifts.values()))).abs().max(axis=1),
        )
        found = differences.agg(["mean", "sem"]).to_numpy().T.ravel()
        rows.append([*cell.keys.values(), reference.keys["quadrature"], both.sum(), *found])
    names = _with_mcse(f"{name}_difference" for name in DIFFERENCES)
    return pd.DataFrame(rows, columns=[*of_methods[0].keys, "reference", "pairs", *names])


def _shifts(cell: Cell, reference: Cell, kind: str) -> NDArray[np.float64]:
    ours, theirs = (one.errors[:, one.of_kind(kind)] for one in (cell, reference))
    # A method none of whose fits has estimates lacks the markers.
    return ours - theirs if ours.shape == theirs.shape else ours * np.nan


def _with_mcse(names: Iterable[str]) -> list[str]:
    return [name + suffix for name in names for suffix in ("", "_mcse")]
