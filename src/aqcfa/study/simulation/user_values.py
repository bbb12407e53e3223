"""Turn whatever further values a user's function returns into columns of its stored fit."""

import logging
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from aqcfa.data.cells import BLANKS
from aqcfa.study.storage.schemas import MEASURE_PREFIX, PARAMETER_PREFIX

logger = logging.getLogger(__name__)

MAX_VECTOR_LENGTH = 1000  # each element becomes a column


def convert_measures(measures: Mapping[Any, Any]) -> dict[str, float | str]:
    """Return numbers and text by column name. A vector's elements become `name.1` or `name.key`."""
    return {
        MEASURE_PREFIX + name: scalar
        for key, value in measures.items()
        for name, scalar in _flatten_value(str(key), value)
    }


def is_missing_value(value: Any) -> bool:
    """Say whether a measure is null, or text such as the NA in a program's parsed output."""
    return value is None or value is pd.NA or (isinstance(value, str) and value.lower() in BLANKS)


def _flatten_value(name: str, value: Any) -> Iterator[tuple[str, float | str]]:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        value = dict(enumerate(value, 1))
    if is_missing_value(value):
        return
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, Real | np.bool_):
        yield name, float(value)
    elif isinstance(value, Mapping | pd.Series | pd.DataFrame) and len(value) <= MAX_VECTOR_LENGTH:
        for key, element in value.items():
            yield from _flatten_value(f"{name}.{key}", element)
    else:
        logger.warning(
            "The measure %s (%s) is not stored: it is not a number, text, or up to %d of them.",
            name,
            type(value).__name__,
            MAX_VECTOR_LENGTH,
        )


def convert_parameter_columns(table: pd.DataFrame) -> dict[str, pa.Array]:
    """Return each column that has a value, as floating-point numbers or else as text."""
    columns = {}
    for name, column in table.dropna(axis="columns", how="all").items():
        values = column.convert_dtypes()
        if pd.api.types.is_numeric_dtype(values):
            array = pa.array(values.astype("Float64"))
        else:
            array = pa.array(values.astype("string")).cast(pa.string())
        columns[f"{PARAMETER_PREFIX}{name}"] = array
    return columns
