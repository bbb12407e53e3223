"""A table's columns, each with what its file or its DataFrame says about it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqcfa.data.cells import Value, find_columns, format_cell, normalize_text, parse_cell
from aqcfa.data.number_formats import NumberFormat
from aqcfa.data.origin import Origin, origin_of

_MAX_UNUSED_COLUMNS = 3  # selecting columns in pandas costs more than converting so many


class Column:
    """One variable's cells, before any role has given them a type.

    Attributes:
        name: As the model or an option spells it.
        rows: The cell of each row: a NumPy array, or a pandas array such as a categorical.
        origin: How the table was read.
    """

    def __init__(self, name: str, rows: Any, origin: Origin) -> None:
        self.name = name
        self.rows = rows
        self.origin = origin
        self.is_numeric = _is_numeric(rows.dtype)
        self.is_categorical = isinstance(rows.dtype, pd.CategoricalDtype)
        self.labels: Mapping[Value, str] = origin.value_labels.get(name, {})
        self._values_per_format: dict[NumberFormat, list[Value]] = {}

    @cached_property
    def _factorized(self) -> tuple[NDArray[np.intp], list[Any]]:
        indices, cells = pd.factorize(self.rows)
        return indices, cells.tolist()

    @property
    def cell_indices(self) -> NDArray[np.intp]:
        """By row: the index into `cells`, or -1 for a null."""
        return self._factorized[0]

    @property
    def cells(self) -> list[Any]:
        """The distinct cells, in order of appearance."""
        return self._factorized[1]

    @cached_property
    def normalized_cells(self) -> list[Value]:
        """By distinct cell: the number that is stored, or else the normalized text."""
        return [
            normalize_text(cell)
            if isinstance(cell, str | bool) or not isinstance(cell, Real)
            else float(cell)
            for cell in self.cells
        ]

    @cached_property
    def unique_labels(self) -> dict[Value, str]:
        """By code: the value labels that identify one code, and so may stand for it."""
        uses = Counter(map(parse_cell, self.labels.values()))
        if any(label in self.labels and isinstance(label, float) for label in uses):
            return {}  # as where the codes 1 to 5 are labelled 0 to 4
        return {
            code: label.strip()
            for code, label in self.labels.items()
            if label.strip() and uses[parse_cell(label)] == 1
        }

    def parse(self, number_format: NumberFormat) -> list[Value]:
        """Return each distinct cell's value."""
        if number_format not in self._values_per_format:
            values = number_format.parse_texts(self.normalized_cells)
            self._values_per_format[number_format] = values
        return self._values_per_format[number_format]

    def expand(self, number_per_cell: Sequence[float]) -> NDArray[np.float64]:
        """Turn a number for each distinct cell into one for each row, with NaN for a null."""
        return np.array([*number_per_cell, np.nan])[self.cell_indices]

    def get_numbers(self, number_format: NumberFormat) -> NDArray[np.float64]:
        """Return each row's number, with NaN for text and for a null."""
        if self.is_numeric:
            return np.asarray(self.rows, np.float64)
        values = self.parse(number_format)
        return self.expand([value if isinstance(value, float) else np.nan for value in values])

    def locate_cell(self, cell_index: int) -> str:
        return f"data row {(self.cell_indices == cell_index).argmax() + 1}"

    def describe_code(self, code: Any) -> str:
        """Return a code with its value label, as in `9 "Refused"`."""
        label = self.labels.get(parse_cell(code))
        return f'{format_cell(code)} "{label}"' if label else format_cell(code)


def extract_columns(
    frame: pd.DataFrame, items: Sequence[str], others: Sequence[str] = ()
) -> dict[str, Column]:
    """Find the named columns, also among the levels of the index.

    Numeric `items` are converted to floats in one block, which is faster than column by column.
    The `others` keep their types, because a float cannot hold a long identifier.
    """
    origin = origin_of(frame)
    if in_index := [name for name in frame.index.names if name and name not in frame.columns]:
        frame = frame.reset_index(in_index)
    names = [*items, *others]
    index_per_name = dict(zip(names, find_columns(frame.columns.tolist(), names), strict=True))
    indices = [index_per_name[item] for item in items]
    are_numeric = list(map(_is_numeric, frame.dtypes.tolist()))
    rows_per_name: dict[str, Any] = {}
    if all(are_numeric) and len(are_numeric) <= len(items) + _MAX_UNUSED_COLUMNS:
        rows_per_name.update(zip(items, frame.to_numpy(np.float64).T[indices], strict=True))
    elif all(are_numeric[index] for index in indices):
        block = frame.take(indices, axis=1).to_numpy(np.float64)
        rows_per_name.update(zip(items, block.T, strict=True))
    for name in names:
        if name not in rows_per_name:
            series = frame.iloc[:, index_per_name[name]]
            is_plain = isinstance(series.dtype, np.dtype) and series.dtype.kind not in "Mm"
            rows_per_name[name] = series.to_numpy() if is_plain else series.array
    return {name: Column(name, rows_per_name[name], origin) for name in names}


def _is_numeric(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "fiu"
