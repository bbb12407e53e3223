"""All the performance criteria of one condition."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from aqcfa.study.design.conditions import METHOD_KEYS, keys_in, order_name
from aqcfa.study.performance import of_estimates, of_fits, of_tests
from aqcfa.study.performance.populations import population_rows
from aqcfa.study.performance.recovery import MAIN_CRITERIA
from aqcfa.study.performance.user_measures import summarise_user_measures
from aqcfa.study.simulation.drawing import simulate
from aqcfa.study.storage.csv_tables import format_csv
from aqcfa.study.storage.files import read_parts
from aqcfa.study.storage.provenance import Settings
from aqcfa.study.storage.publishing import publishing
from aqcfa.study.storage.schemas import FAILED, list_user_columns
from aqcfa.study.storage.series import DataSeries
from aqcfa.study.storage.summaries import summary_file


def summarise_condition(
    data: DataSeries,
    fits: Path,
    estimates: Path,
    settings: Settings,
    performance: Path,
    record: Path,
) -> None:
    """Write the condition's summary, and its rows of each long table for the study's."""
    fit_table = pa.concat_tables(read_parts(fits))
    user_columns = list_user_columns(fit_table.schema)
    outcomes = fit_table.drop_columns(user_columns).to_pandas(use_threads=False)
    outcomes["quadrature"] = outcomes["quadrature"].astype("Int64")
    cells = list(of_estimates.cells(read_parts(estimates)))
    keys = [key for key in keys_in(outcomes) if key not in METHOD_KEYS]
    tables = {
        "convergence": of_fits.convergence(outcomes),
        "rmse": of_fits.rmse(outcomes),
        "best_fit": of_fits.best_fit(outcomes),
        "failures": of_fits.failures(outcomes),
        "time": of_fits.time(outcomes),
        "recovery": of_estimates.averages(cells),
        "parameters": of_estimates.parameters(cells),
        "tests": of_tests.tests(outcomes),
        "comparisons": of_tests.differences(outcomes, data.condition),
        "scores": of_fits.scores(outcomes),
        "orders": of_estimates.orders(cells, outcomes),
        "measures": summarise_user_measures(fit_table, read_parts(estimates)),
        "chosen_links": of_fits.count_chosen_links(outcomes),
    }
    tables = {name: table.astype({"quadrature": "Int64"}) for name, table in tables.items()}
    tables["answers"] = _first_answers(data)
    tables["populations"] = population_rows(data.condition)
    with publishing(data.output, record, settings) as files:
        files.write(
            performance, json.dumps({name: as_csv(table) for name, table in tables.items()})
        )
        summary = as_csv(_side_by_side(tables, keys))
        files.write(summary_file(data.output, data.condition.name), summary)


def _side_by_side(tables: dict[str, pd.DataFrame], keys: list[str]) -> pd.DataFrame:
    """Give each method one row, with the main criteria."""
    by_method = {
        name: tables[name].astype({"link": "string"}).set_index(METHOD_KEYS).drop(columns=keys)
        for name in ("rmse", "best_fit", "recovery")
    }
    parts = [by_method["rmse"], by_method["best_fit"]]
    main = by_method["recovery"][by_method["recovery"]["parameters"].isin(of_estimates.KINDS)]
    for kind, rows in main.groupby("parameters", sort=False):
        columns = [name + end for name in MAIN_CRITERIA for end in ("", "_mcse")]
        parts.append(rows[columns].add_prefix(f"{kind}_"))
    wide = tables["convergence"].astype({"link": "string"})
    # A file whose record is gone is known as ours only if it comes out as 0.1.0 wrote it.
    wide = wide.drop(columns=[name for name in ("unsettled", FAILED) if not wide[name].any()])
    for part in parts:
        wide = wide.merge(part.reset_index(), "left", METHOD_KEYS)
    return wide


def _first_answers(data: DataSeries) -> pd.DataFrame:
    """Count the answers to the first item in the first data set, beside every design factor."""
    population = data.condition.population
    categories = population.category_counts[0]
    counts = np.bincount(simulate(data.condition, data.seed, 1)[:, 0], minlength=categories + 1)
    answers = {"answer": range(1, categories + 1), "probability": population.probabilities or None}
    return pd.DataFrame(data.condition.keys | answers | {"count": counts[1:]})


def _named(orders: "pd.Series[int]") -> "pd.Series[str]":
    return orders.astype(object).map(order_name, na_action="ignore")


def as_csv(table: pd.DataFrame) -> str:
    if "quadrature" in table and pd.api.types.is_integer_dtype(table["quadrature"]):
        table = table.assign(quadrature=_named(table["quadrature"]))
    if "reference" in table:
        table = table.assign(reference=_named(table["reference"]))
    return format_csv(table)
