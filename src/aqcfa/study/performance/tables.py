"""Write the study's long tables, from those of its conditions."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from aqcfa.study.design.conditions import METHOD_KEYS, order_name
from aqcfa.study.design.factors import DESIGN_FACTORS
from aqcfa.study.performance.across import PAIRED, comparisons, planning
from aqcfa.study.storage.csv_tables import format_csv, parse_csv
from aqcfa.study.storage.files import read_record, reading
from aqcfa.study.storage.provenance import Settings
from aqcfa.study.storage.publishing import publishing
from aqcfa.study.storage.summaries import BY_CONDITION, table_file, whole_file

USUAL_POWER = 0.8
TEXT_COLUMNS = [factor.name for factor in DESIGN_FACTORS if factor.kind is str]
TEXT_COLUMNS += ["estimator", "link", "quadrature", "group", "lhs", "op", "rhs", "against"]
TEXT_COLUMNS += ["measure", "parameter", "chosen_link"]


def write_tables(
    output: Path, performance: Sequence[Path], combined: Path, settings: Settings, record: Path
) -> None:
    """Put the conditions' rows of each long table under one header."""
    pieces: dict[str, list[str]] = {name: [] for name in BY_CONDITION}
    for part in performance:
        with reading(part):
            texts = TypeAdapter(dict[str, str]).validate_python(read_record(part))
            for name, before in pieces.items():
                before.append(texts[name].partition("\n")[2] if before else texts[name])
    tables = {name: "".join(texts) for name, texts in pieces.items()}
    tables["populations"] = _drop_duplicate_rows(tables["populations"])
    tests = _read(tables["comparisons"])
    tables["comparisons"] = format_csv(
        comparisons(tests, _fits(output, list(tests["condition"].unique())))
    )
    config = settings["config"]
    power = config.get("power") or (USUAL_POWER if config.get("populations") else None)
    parameters = tables["parameters"] if power else tables["parameters"].partition("\n")[0]
    tables["planning"] = format_csv(planning(_read(parameters), power or USUAL_POWER))
    with publishing(output, record, settings, made_by=read_record(combined)["made_by"]) as files:
        for name, text in tables.items():
            files.write(table_file(output, name), text)


def _read(text: str) -> pd.DataFrame:
    text_columns = [*TEXT_COLUMNS, "condition", "data", "item_set", "model"]
    rows = parse_csv(text, text_columns)
    return rows.astype({name: float for name in rows if rows.empty and name not in text_columns})


def _drop_duplicate_rows(text: str) -> str:
    """Read every column as text, so that the numbers keep their digits."""
    column_names = text.partition("\n")[0].split(",")
    return format_csv(parse_csv(text, column_names).drop_duplicates())


def _fits(output: Path, conditions: list[str]) -> pd.DataFrame:
    columns = ["condition", *METHOD_KEYS, "replication", "status", *PAIRED]
    with reading(path := whole_file(output, "fits")), pq.ParquetFile(path) as file:
        table = (
            file.read(columns, use_threads=False) if conditions else file.schema_arrow.empty_table()
        )
    fits: pd.DataFrame = table.select(columns).to_pandas(use_threads=False)
    orders = fits["quadrature"].astype("Int64").astype(object).map(order_name, na_action="ignore")
    return fits.assign(quadrature=orders.where(orders.notna(), None))
