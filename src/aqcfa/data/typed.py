"""Read the files that store columns with their types: Parquet, SPSS, Stata, SAS and R."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pyreadstat

from aqcfa.data import limits
from aqcfa.data.cells import find_columns, parse_cell
from aqcfa.data.headers import mentions
from aqcfa.data.origin import Origin
from aqcfa.errors import DataError


def _stored_names(header: Sequence[str], names: Sequence[str], rows: int) -> list[str]:
    limits.check_cells(rows, len(names))
    return [header[position] for position in find_columns(header, names)]


def parquet_columns(path: Path, names: Sequence[str], encoding: str | None) -> pd.DataFrame:
    with pq.ParquetFile(path) as file:
        schema = file.schema_arrow
        stored = _stored_names(schema.names, names, file.metadata.num_rows)
    notes = (schema.pandas_metadata or {}).get("columns", [])
    ordered = {note["field_name"] for note in notes if (note["metadata"] or {}).get("ordered")}
    with pq.ParquetFile(path, read_dictionary=ordered.intersection(stored)) as file:
        # pandas' notes would turn a column that was its index back into one.
        frame: pd.DataFrame = file.read(stored).select(stored).to_pandas(ignore_metadata=True)
    unordered = []
    for name, column in zip(names, stored, strict=True):
        if column in ordered and isinstance(frame[column].dtype, pd.CategoricalDtype):
            frame[column] = frame[column].cat.as_ordered()
        elif column in ordered:  # the order of categories that are numbers is not written
            unordered.append(name)
    frame.attrs["origin"] = Origin(lost_orders=tuple(unordered))
    return frame


def labelled_columns(
    read: Callable[..., Any], path: Path, names: Sequence[str], encoding: str | None
) -> pd.DataFrame:
    """Read codes, and note their labels. pyreadstat makes user-missing values and ranges NaN."""
    reading = partial(read, path, encoding=encoding) if encoding else partial(read, path)
    try:
        return _labelled(reading, names, Origin(encoding=encoding), lambda cell: cell)
    except (UnicodeDecodeError, pyreadstat.ReadstatError) as error:
        bad_byte = isinstance(error, UnicodeDecodeError) or "byte sequence" in str(error)
        if encoding or not bad_byte or read is pyreadstat.read_por:
            raise
    # pyreadstat decodes every label or none. In Latin-1, each byte is a letter.
    return _labelled(partial(read, path, encoding="latin1"), names, Origin(), _as_utf8)


def _labelled(
    read: Callable[..., Any], names: Sequence[str], origin: Origin, mended: Callable[[Any], Any]
) -> pd.DataFrame:
    _, about = read(metadataonly=True)
    limits.check_cells(about.number_rows or 0, len(names))
    positions = find_columns(map(mended, about.column_names), names, origin.encoding_hint)
    stored = [about.column_names[position] for position in positions]
    table, about = read(usecols=stored)
    frame: pd.DataFrame = table[stored]
    frame = frame.assign(**frame.select_dtypes(exclude="number").map(mended))
    labels = {
        name: {
            parse_cell(mended(code)): mended(label)
            for code, label in about.variable_value_labels[column].items()
        }
        for name, column in zip(names, stored, strict=True)
        if column in about.variable_value_labels
    }
    ordered_columns = frozenset(
        name
        for name, column in zip(names, stored, strict=True)
        if about.variable_measure.get(column) in ("ordinal", "scale")
    )
    frame.attrs["origin"] = replace(origin, value_labels=labels, ordered_columns=ordered_columns)
    return frame


def _as_utf8(cell: Any) -> Any:
    try:
        return cell.encode("latin1").decode("utf-8") if isinstance(cell, str) else cell
    except UnicodeError:
        return cell


def r_columns(path: Path, names: Sequence[str], encoding: str | None) -> pd.DataFrame:
    import rdata  # slow to import

    limits.check_bytes(path, limits.MOST_PACKED_BYTES)
    classes = {**rdata.conversion.DEFAULT_CLASS_MAP, "data.frame": _r_table}
    classes |= dict.fromkeys(["haven_labelled", "labelled"], _r_labelled)
    classes |= dict.fromkeys(["factor", "ordered"], _convert_r_factor)
    try:
        with warnings.catch_warnings(action="ignore"):  # of each class that it has no use for
            content = rdata.read_rda(path, constructor_dict=classes, default_encoding=encoding)
    except Exception as error:  # its parser has no error of its own
        raise DataError(
            f"Cannot read {path} as an R file. It is damaged, or holds objects such as functions "
            f"and fitted models. Save the data frame alone, with saveRDS(). {error}".strip()
        ) from None
    objects = content if type(content) is dict else {path.stem: content}
    tables = {name: table for name, table in objects.items() if isinstance(table, _RTable)}
    if not tables:
        raise DataError(f"{path} holds no data frame. Save one, made by as.data.frame().")
    found = {name: mentions(table, names) for name, table in tables.items()}
    if len(complete := [name for name in found if found[name] == len(names)]) > 1:
        raise DataError(
            f"The data frames {', '.join(complete)} of {path} all have the model's items. "
            "Save the one to fit with saveRDS()."
        )
    table = tables[max(found, key=found.__getitem__)]
    stored = _stored_names(table.names, names, 0)
    for name in stored:
        if getattr(table[name], "shape", ())[1:] == (1,):  # as scale() returns
            table[name] = np.asarray(table[name])[:, 0]
        if isinstance(table[name], list | dict) or np.ndim(table[name]) != 1:
            raise DataError(f"The column {name!r} of {path} may hold several values in a row.")
    columns = [pd.Series(table[name]) for name in stored]
    limits.check_cells(len(columns[0]), len(names))
    labels = {
        name: getattr(table[column], "attrs", {}).get("labels", {})
        for name, column in zip(names, stored, strict=True)
    }
    frame = pd.DataFrame(dict(enumerate(columns)))
    frame.attrs["origin"] = Origin(value_labels=labels)
    return frame


class _RTable(dict[str, Any]):
    names: list[str]  # with any that are repeated


def _r_table(columns: Mapping[str, Any], attributes: Mapping[str, Any]) -> _RTable:
    """Leave the columns apart, so that an unused one of an odd kind stops nothing."""
    table = _RTable(columns)
    table.names = list(map(str, attributes["names"]))
    return table


def _convert_r_factor(codes: Any, attributes: Mapping[str, Any]) -> "pd.Categorical[Any]":
    """A level that is NA, as addNA() makes, is missing."""
    levels = pd.Index(attributes["levels"], dtype=object)
    index_per_code = np.append(-1, levels.dropna().get_indexer(levels))
    indices = index_per_code[np.ma.filled(codes, 0)]
    is_ordered = "ordered" in attributes["class"]
    return pd.Categorical.from_codes(indices, levels.dropna(), is_ordered)


def _r_labelled(codes: Any, attributes: Mapping[str, Any]) -> Any:
    """Treat a column that haven read from SPSS or Stata as it would be treated there."""
    if "levels" in attributes:  # Hmisc labels factors too: rdata then tries the next class
        return NotImplemented
    column = pd.Series(codes)
    absent = column.isin(np.asarray(attributes.get("na_values", [])))
    if "na_range" in attributes:
        absent |= column.between(*np.asarray(attributes["na_range"]))
    column = column.mask(absent)
    if hasattr(labels := attributes.get("labels", ()), "to_series"):  # a vector with names
        code_per_label = labels.to_series().items()
        column.attrs["labels"] = {parse_cell(code): str(label) for label, code in code_per_label}
    return column
