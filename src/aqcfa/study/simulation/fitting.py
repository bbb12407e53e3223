"""Fit simulated data sets. A fit that fails is a result like any other."""

import json
import logging
from dataclasses import replace as replace_fields
from functools import lru_cache
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import pyarrow as pa

from aqcfa.errors import DataError, ModelError
from aqcfa.estimation.quadrature.fitting import load_kernels
from aqcfa.estimation.solution import Solution
from aqcfa.inference.parameters import parameter_columns
from aqcfa.model.table import Model
from aqcfa.study.design.conditions import AUTOMATIC, AUTOMATIC_LINK, GROUP, Condition
from aqcfa.study.simulation import functions
from aqcfa.study.simulation.admissibility import check_admissibility
from aqcfa.study.simulation.estimators import fit_analysis
from aqcfa.study.simulation.judging import fit_test, nested_test, recovery_of_scores
from aqcfa.study.simulation.truth import Row, TrueValues, facing_the_population, true_values
from aqcfa.study.simulation.user_code.client import FunctionProcess, ProcessError
from aqcfa.study.simulation.user_code.loading import digest_imported_modules
from aqcfa.study.storage.blocks import complete_block, read_checked, trusted_software
from aqcfa.study.storage.schemas import (
    FAILED,
    IMPORTED_MODULES,
    MEASURE_PREFIX,
    PARAMETER_PREFIX,
    one_fit_schema,
)
from aqcfa.study.storage.series import FitSeries

logger = logging.getLogger(__name__)

# What describes a fit as a whole, and the columns of its parameter table.
Result = tuple[dict[str, Any], dict[str, Any]]


def fit_block(series: FitSeries, manifest: Path, replace: bool = False) -> None:
    if not series.method.function:  # so that the first fit's time is a fit's time
        load_kernels(coupled=series.method.quadrature == AUTOMATIC)
    truth = true_values(series.condition, series.method)
    trusted = trusted_software(series.data)
    with FunctionProcess() as process:

        def fit(replication: int) -> pa.Table:
            data, _ = read_checked(series.data, replication, trusted)
            return fit_replication(series, replication, data, truth, process)

        complete_block(series, manifest, fit, replace)


def fit_replication(
    series: FitSeries, replication: int, data: pa.Table, truth: TrueValues, process: FunctionProcess
) -> pa.Table:
    """Call `fit_data_set`: in `process` for a user's function, and otherwise in this process."""
    arguments = series, replication, data, truth
    if not series.method.function:
        return fit_data_set(*arguments)
    try:
        return process.run_task(series.method.source, series.timeout, fit_data_set, *arguments)
    except ProcessError as error:
        outcome = {"status": FAILED, "message": f"Replication {replication}: {error}"}
        return _tabulate_result(*arguments, (outcome, {}))


def has_process_failure(fit: pa.Table) -> bool:
    """Say whether a stored fit timed out or crashed, which leaves it without a CPU time."""
    return not fit["seconds"][0].is_valid


def fit_data_set(
    series: FitSeries, replication: int, data: pa.Table, truth: TrueValues
) -> pa.Table:
    fit = _by_function if series.method.function else _by_estimator
    result = fit(series, replication, data, truth)
    return _tabulate_result(series, replication, data, truth, result)


def _tabulate_result(
    series: FitSeries, replication: int, data: pa.Table, truth: TrueValues, result: Result
) -> pa.Table:
    outcome, columns = result
    if chosen_link := outcome.get("chosen_link"):
        truth = true_values(series.condition, replace_fields(series.method, link=chosen_link))
    outcome |= {"replication": replication, "empty_categories": _unused(series.condition, data)}
    columns = columns or _without_estimates(series.condition)
    names = [name for name in ("lhs", "op", "rhs", GROUP) if name in columns]
    rows = list(zip(*(columns[name] for name in names), strict=True))
    true = np.array([truth.get(row, (None, None)) for row in rows], np.float64)
    columns = columns | {"true": true[:, 0], "true_std": true[:, 1]}
    targets = (np.array(columns["op"]) == "=~") & ~np.isnan(true[:, 1])
    # An estimate of 0 counts if the loading is free, and a function must give every free loading.
    free_loadings = _list_free_loadings(series.condition.fitted) & truth.keys()
    is_free = np.array([row in free_loadings for row in rows])
    if series.method.function and is_free.sum() < len(free_loadings):
        targets[:] = False
    for criterion, scale in {"rmse": "std", "rmse_unit": "std_unit"}.items():
        if scale in columns and (loadings := targets & (is_free | (columns["std"] != 0))).any():
            outcome[criterion] = np.sqrt(np.mean((columns[scale] - true[:, 1])[loadings] ** 2))
    table = check_admissibility(_as_table(outcome, columns, len(rows)), series.condition.fitted)
    if (status := table["status"][0].as_py()) != "converged":
        logger.info("replication %d: %s %s", replication, status, table["message"][0].as_py())
    return table


@lru_cache(maxsize=8)
def _list_free_loadings(model: Model) -> frozenset[Row]:
    loadings = (p for p in model.parameters if p.op == "=~" and p.free)
    return frozenset((p.lhs, p.op, p.rhs, *model.groups[p.group : p.group + 1]) for p in loadings)


def _unused(condition: Condition, data: pa.Table) -> int:
    counts = dict(zip(condition.items, condition.population.category_counts, strict=True))
    given = {item: data[item].unique() for item in condition.fitted.items}
    return sum(counts[item] - len(answers) + answers.null_count for item, answers in given.items())


def _without_estimates(condition: Condition) -> dict[str, Any]:
    model = condition.fitted
    columns = {n: [getattr(p, n) for p in model.parameters] for n in ("lhs", "op", "rhs", "free")}
    return columns | (
        {GROUP: [model.groups[p.group] for p in model.parameters]} if model.groups else {}
    )


def _by_estimator(series: FitSeries, replication: int, data: pa.Table, _: TrueValues) -> Result:
    started, condition = process_time(), series.condition
    try:
        fit = fit_analysis(series, condition.analysis, data)
    except (DataError, ModelError) as error:
        # Whether a model of groups is identified depends on the answers that each group gave.
        if isinstance(error, ModelError) and not condition.fitted.groups:
            raise
        outcome = {"status": "unusable_data", "message": str(error), "iterations": 0}
        return outcome | {"seconds": process_time() - started}, {}
    return _of_solution(series, replication, data, fit, process_time() - started)


def _of_solution(
    series: FitSeries, replication: int, data: pa.Table, fit: Solution, seconds: float
) -> Result:
    started = process_time()
    facing = facing_the_population(fit, series.condition.population)
    names = "status", "message", "iterations", "loglik", "aic", "bic"
    outcome, columns = {name: getattr(fit, name) for name in names}, parameter_columns(facing)
    outcome["seconds"] = seconds + process_time() - started
    if series.method.link == AUTOMATIC_LINK:
        outcome["chosen_link"] = fit.link
    if fit.status == "converged":
        outcome |= fit_test(series, fit) | nested_test(series, fit, data)
        outcome |= recovery_of_scores(series, facing, replication)
    return outcome, columns


def _by_function(series: FitSeries, replication: int, data: pa.Table, truth: TrueValues) -> Result:
    start_seconds = functions.cpu_seconds()
    try:
        result = functions.as_mapping(functions.call(series, replication, data))
        seconds = functions.cpu_seconds() - start_seconds
        outcome = functions.read_status(result)
        if isinstance(fit := result.get("parameters"), Solution):
            if outcome["status"] != "converged":
                fit = replace_fields(fit, **outcome)
            outcome, columns = _of_solution(series, replication, data, fit, seconds)
        else:
            columns = functions.read_parameters(result, series, data, truth)
        outcome = {"seconds": seconds} | outcome | functions.read_measures(result)
    except (Exception, SystemExit) as error:
        logger.exception("The function failed.")
        outcome = {"status": FAILED, "message": f"{type(error).__name__}: {error}"}
        outcome["seconds"] = functions.cpu_seconds() - start_seconds
        columns = {}
    return outcome | {IMPORTED_MODULES: json.dumps(digest_imported_modules())}, columns


def _as_table(outcome: dict[str, Any], columns: dict[str, Any], rows: int) -> pa.Table:
    """Repeat the outcome on each parameter's row. What is absent or NaN becomes null."""
    schema = one_fit_schema(frozenset([*outcome, *columns]))
    arrays = [
        pa.array(columns[field.name], field.type, from_pandas=True)
        if field.name in columns
        else pa.repeat(pa.scalar(outcome.get(field.name), field.type, from_pandas=True), rows)
        for field in schema
    ]
    table = pa.Table.from_arrays(arrays, schema=schema)
    for name, value in outcome.items():
        if name.startswith(MEASURE_PREFIX) and value == value:  # NaN is absent
            table = table.append_column(name, pa.repeat(value, rows))
    for name, column in columns.items():
        if name.startswith(PARAMETER_PREFIX):
            table = table.append_column(name, column)
    return table
