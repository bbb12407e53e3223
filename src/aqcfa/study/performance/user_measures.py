"""Summarise the further measures and parameter columns that users' functions returned."""

from collections.abc import Iterable, Iterator

import pandas as pd
import pyarrow as pa

from aqcfa.study.design.conditions import keys_in
from aqcfa.study.storage.schemas import list_user_columns

_STATISTICS = {"count": "used", "mean": "mean", "sem": "mean_mcse", "std": "sd"}


def summarise_user_measures(fits: pa.Table, estimates: Iterable[pa.Table]) -> pd.DataFrame:
    """Return a row per method and numeric measure, over the converged fits that have a value.

    `estimates` are the blocks of the condition's estimates. A column of theirs has a row for each
    `parameter`, which is null for a measure of the whole fit.
    """
    keys = keys_in(fits.column_names)
    columns = [*keys, "measure", *_STATISTICS.values(), "parameter"]
    tables = [fits]
    if blocks := list(_select_user_blocks(estimates)):
        tables.append(pa.concat_tables(blocks))
    summaries = [summary for table in tables for summary in _summarise_columns(table, keys)]
    return pd.concat(summaries)[columns] if summaries else pd.DataFrame(columns=columns)


def _list_numeric_columns(table: pa.Table) -> list[str]:
    names = list_user_columns(table.schema)
    return [name for name in names if pa.types.is_floating(table[name].type)]


def _select_user_blocks(estimates: Iterable[pa.Table]) -> Iterator[pa.Table]:
    for block in estimates:
        if not (names := _list_numeric_columns(block)):
            return  # all blocks have the same columns
        if any(block[name].null_count < len(block) for name in names):
            yield block


def _summarise_columns(table: pa.Table, keys: list[str]) -> Iterator[pd.DataFrame]:
    if not (names := _list_numeric_columns(table)):
        return
    rows = table.to_pandas(use_threads=False)
    parameters = name_parameters(rows) if "lhs" in rows else pd.Series(None, rows.index, object)
    values = rows[names].where(rows["status"] == "converged")
    cells = values.groupby(
        [*(rows[key] for key in keys), parameters.rename("parameter")], sort=False, dropna=False
    )
    # groupby turns an all-null key into floats, and pandas 2 warns when it concatenates those.
    key_dtypes = {key: rows[key].dtype for key in keys} | {"parameter": "object"}
    for name in names:
        summary = cells[name].agg(list(_STATISTICS)).rename(columns=_STATISTICS)
        yield summary[summary["used"] > 0].reset_index().astype(key_dtypes).assign(measure=name)


def name_parameters(rows: pd.DataFrame, with_group: bool = True) -> "pd.Series[str]":
    """Return names such as `F =~ y1 in group 2`."""
    names = (rows["lhs"] + " " + rows["op"] + " " + rows["rhs"].fillna("")).str.strip()
    groups = " in group " + rows["group"].astype("string")
    return names + groups.fillna("") if with_group else names
