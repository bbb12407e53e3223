"""Fit a simulated data set by a user's function, and read what it returns."""

import os
import random
from collections.abc import Mapping
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from aqcfa.estimation.status import STATUSES
from aqcfa.study.design.conditions import GROUP
from aqcfa.study.simulation.drawing import seeds
from aqcfa.study.simulation.estimators import as_frame
from aqcfa.study.simulation.judging import chosen_measures
from aqcfa.study.simulation.truth import TrueValues
from aqcfa.study.simulation.user_code.loading import load_function
from aqcfa.study.simulation.user_values import (
    convert_measures,
    convert_parameter_columns,
    is_missing_value,
)
from aqcfa.study.storage.schemas import FAILED, OF_THE_TEST
from aqcfa.study.storage.series import FitSeries

_NAMES, _NUMBERS = ["lhs", "op", "rhs"], ["est", "se", "std", "std_se"]
_RESULT_KEYS = ("parameters", "status", "message", "measures")
_LIKELIHOOD_MEASURES = ("loglik", "aic", "bic")


def cpu_seconds() -> float:
    """Count the programs that the function has run, too."""
    spent = os.times()
    return process_time() + spent.children_user + spent.children_system


def call(series: FitSeries, replication: int, data: pa.Table) -> Any:
    """Seed the global generators, so that a function that draws from them can be repeated."""
    condition, method = series.condition, series.method
    seed = int(seeds(condition, series.seed, replication).generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    keywords: dict[str, Any] = dict(method.options)
    if condition.population.later_groups:
        keywords |= {"group": GROUP, "group_equal": list(condition.group_equal)}
        keywords |= (
            {"group_partial": list(condition.group_partial)} if condition.group_partial else {}
        )
    return load_function(method.source)(condition.model, as_frame(data), **keywords)


def as_mapping(result: Any) -> Mapping[str, Any]:
    return result if isinstance(result, Mapping) else {"parameters": result}


def read_measures(result: Mapping[str, Any]) -> dict[str, Any]:
    """Return the result's `measures` and further keys, under the names of their stored columns.

    lavaan's names fill the built-in columns, the `.scaled` ones first. All others are the user's.
    """
    measures = {} if result.get("measures") is None else dict(result["measures"])
    measures = {name: value for name, value in measures.items() if not is_missing_value(value)}
    built_in = chosen_measures({"loglik": measures.get("logl")} | measures, _LIKELIHOOD_MEASURES)
    for name in (*OF_THE_TEST, *_LIKELIHOOD_MEASURES):
        aliases = [f"{name}.scaled", name, *["logl"] * (name == "loglik")]
        measures.pop(next((alias for alias in aliases if alias in measures), name), None)
    further_keys = {key: value for key, value in result.items() if key not in _RESULT_KEYS}
    return built_in | convert_measures(further_keys | measures)


def read_status(result: Mapping[str, Any]) -> dict[str, Any]:
    status = str(result.get("status", "converged"))
    message = str(result.get("message", ""))
    if status not in STATUSES:
        return {"status": FAILED, "message": f"Its status is {status}. {message}".strip()}
    return {"status": status, "message": message}


def read_parameters(
    result: Mapping[str, Any], series: FitSeries, data: pa.Table, truth: TrueValues
) -> dict[str, Any]:
    """Return the columns of the parameter table, which a fit that did not converge may lack."""
    parameters = result.get("parameters")
    if parameters is None and read_status(result)["status"] != "converged":
        return {}
    table = _parameters(parameters, list(series.condition.population.group_labels))
    assert isinstance(parameters, pd.DataFrame)
    further_columns = parameters.drop(columns=table.columns, errors="ignore")
    cuts = table["op"] == "|"
    table.loc[cuts, "rhs"] = [
        _between(data, *row) for row in table.loc[cuts, ["lhs", "rhs"]].to_numpy()
    ]
    columns = {str(name): column.to_numpy() for name, column in _facing(table, truth).items()}
    return columns | convert_parameter_columns(further_columns)


def _parameters(table: Any, groups: list[str]) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"The parameters must be a DataFrame, not {type(table).__name__}.")
    names = _NAMES + [GROUP] * bool(groups)
    if table.empty or not {*names, "std"} <= set(table):
        raise ValueError(f"The parameters need rows, and the columns {', '.join(names)} and std.")
    numbers = table.reindex(columns=_NUMBERS).astype(float)
    free = table["free"].astype(bool) if "free" in table else True
    rows = numbers.assign(free=free, **{n: table[n].fillna("").astype(str) for n in names})
    if (twice := rows.duplicated(names)).any():
        raise ValueError(f"The parameter {' '.join(rows.loc[twice, names].iloc[0])} comes twice.")
    return rows.reset_index(drop=True)


def _between(data: pa.Table, item: str, name: str) -> str:
    """Name lavaan's t1 by the answers on either side of it."""
    if not (name[:1] == "t" and name[1:].isdecimal() and item in data.column_names):
        return name
    given = np.unique(data[item].drop_null()).tolist()
    return "|".join(map(str, given[int(name[1:]) - 1 : int(name[1:]) + 1]))


def _facing(table: pd.DataFrame, truth: TrueValues) -> pd.DataFrame:
    """Reflect each factor that points away from the population's, from the items up."""
    names = _NAMES + [GROUP] * (GROUP in table)
    turned = [(rhs, op, lhs, *group) for lhs, op, rhs, *group in table[names].to_numpy()]
    is_turned = (table["op"] == "~~") & np.array([row in truth for row in turned])
    table.loc[is_turned, ["lhs", "rhs"]] = table.loc[is_turned, ["rhs", "lhs"]].to_numpy()
    true = np.array([truth.get(tuple(row), (None, 0.0))[1] for row in table[names].to_numpy()])
    loadings = table[table["op"] == "=~"]
    loadings = loadings.iloc[np.argsort(loadings["rhs"].isin(loadings["lhs"]), kind="stable")]
    for (factor, *group), rows in loadings.groupby(["lhs", *names[3:]], sort=False):
        if table["std"][rows.index] @ true[rows.index] < 0:
            named_once = (table["lhs"] == factor) != (table["rhs"] == factor)
            table.loc[
                named_once & (table[GROUP] == group[0] if group else True), ["est", "std"]
            ] *= -1
    return table
