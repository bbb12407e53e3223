"""Read a covariance or correlation matrix, whole or as a triangle."""

from collections.abc import Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqcfa.data.cells import BLANKS, find_columns, format_cell, normalize_text, parse_cell
from aqcfa.data.continuous import ContinuousSample
from aqcfa.data.declarations import Declared, named_items
from aqcfa.data.files import read_rows
from aqcfa.data.origin import origin_of
from aqcfa.errors import DataError

MOST_VARIABLES = 1000
_MOST_PEOPLE = 10**10
_SUSPECT_BYTES = 2**21  # a larger file is not searched for a matrix that came as raw data
_ASYMMETRY = 1e-6  # as a correlation


def continuous_from_matrix(
    source: pd.DataFrame | Path,
    items: Sequence[str],
    n: int,
    reverse: Declared = None,
    encoding: str | None = None,
    header: Sequence[str] = (),
) -> ContinuousSample:
    """Take the matrix to have the divisor n - 1, as programs print it."""
    if isinstance(n, bool) or not isinstance(n, Integral) or not len(items) < n <= _MOST_PEOPLE:
        raise DataError(
            f"n must be the number of people: a whole number above the {len(items)} items, "
            f"and at most {_MOST_PEOPLE:,}. It is {n!r}."
        )
    turned = named_items(reverse, items, "reverse")
    signs = np.array([-1.0 if item in turned else 1.0 for item in items])
    frame = _as_frame(source, items, encoding, header)
    matrix = _symmetric(_cells(frame, items)[0], items) * np.outer(signs, signs)
    in_order = tuple(item for item in items if item in turned)
    return ContinuousSample(
        tuple(items), int(n), matrix, reversed_items=in_order, origin=origin_of(frame)
    )


def refuse_matrix(
    source: pd.DataFrame | Path,
    items: Sequence[str],
    encoding: str | None = None,
    header: Sequence[str] = (),
) -> None:
    """Raise if what should be a row for each person is a matrix."""
    if isinstance(source, Path) and not (
        source.is_file() and source.stat().st_size <= _SUSPECT_BYTES
    ):
        return
    try:
        cells, named = _cells(_as_frame(source, items, encoding, header), items)
        if not named:  # so it may be as many people as columns
            _symmetric(cells, items)
    except DataError:
        return
    if named or len(items) > 1:
        raise DataError(
            "The data are a covariance or correlation matrix, and not a row for each person. "
            "Only the estimator ml fits a matrix, and it needs the number of people "
            "(--estimator ml --n N)."
        )


def _cells(frame: pd.DataFrame, items: Sequence[str]) -> tuple[NDArray[Any], bool]:
    """Return the items' rows and columns as they stand, and whether the rows had names."""
    hint = origin_of(frame).encoding_hint
    columns = find_columns(frame.columns, items, hint) if _may_be_matrix(frame) else []
    names = _row_names(frame, items) if columns else None
    if names is None and not (columns and len(frame) == frame.shape[1]):
        raise DataError(
            "n goes with a covariance or correlation matrix, and the data are none: a matrix has "
            "a row for each of its columns. For raw scores, leave n out."
        )
    rows = columns if names is None else find_columns(names, items)
    return frame.to_numpy(object)[np.ix_(rows, columns)], names is not None


def _may_be_matrix(frame: pd.DataFrame) -> bool:
    rows, columns = frame.shape
    if not 0 < rows <= MOST_VARIABLES or not columns:
        return False
    return rows == columns or any(isinstance(n, str) for n in (frame.index[0], frame.iat[0, 0]))


def _row_names(frame: pd.DataFrame, items: Sequence[str]) -> list[Any] | None:
    for names in (frame.index.tolist(), frame.iloc[:, 0].tolist()):
        if items[0].casefold() in (str(name).strip().casefold() for name in names):
            return names
    return None


def _as_frame(
    source: pd.DataFrame | Path, items: Sequence[str], encoding: str | None, header: Sequence[str]
) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    rows, origin = read_rows(source, items, MOST_VARIABLES + 100, encoding, header)
    frame = _from_rows(rows, source)
    frame.attrs["origin"] = origin
    return frame


def _from_rows(rows: list[Sequence[Any]], path: Path) -> pd.DataFrame:
    """Find the variables' names above the columns, before the rows, or in both places."""
    numeric = [_is_row_of_numbers(row) for row in rows[:100]]
    if not any(numeric):
        raise DataError(f"{path} has no numbers.")
    first = numeric.index(True)
    header = [cell for cell in rows[first - 1] if normalize_text(cell)] if first else []
    body, labels = rows[first:], [row[0] for row in rows[first:]]
    if named := not isinstance(parse_cell(labels[0]), float):
        header, labels, body = _variables_alone(header, labels, [row[1:] for row in body])
    size = len(header)
    if not len(body) == size or any(normalize_text(c) for row in body for c in row[size:]):
        raise DataError(
            f"n goes with a covariance or correlation matrix, and {path} holds none: it has "
            f"{len(body)} rows of numbers under {size} names. For raw scores, leave n out."
        )
    # Where spaces separate the cells, the rows of an upper triangle lose their indent.
    upper = [len(row) for row in body] == list(range(size, 0, -1))
    padded = [[""] * (size - len(row)) * upper + [*row] + [""] * size for row in body]
    return pd.DataFrame([row[:size] for row in padded], labels if named else None, header, object)


def _is_row_of_numbers(row: Sequence[Any]) -> bool:
    """Tell it from a title such as "Table 1 Correlations", and from columns numbered 1, 2, 3."""
    cells = [parse_cell(cell) for cell in row if parse_cell(cell) not in BLANKS]
    numbers = [cell for cell in cells if isinstance(cell, float)]
    if len(numbers) == 1:
        return numbers == cells or numbers == cells[1:]
    return numbers != list(range(1, len(numbers) + 1)) or len(numbers) == 2


def _variables_alone(
    header: list[Any], labels: list[Any], body: list[Sequence[Any]]
) -> tuple[list[Any], list[Any], list[Sequence[Any]]]:
    """Leave out the rows and columns that lack a partner, such as means and standard deviations."""
    shared = set(map(normalize_text, header)) & set(map(normalize_text, labels))
    if not shared:
        return labels, labels, body
    width = max(
        k for row in body for k, cell in enumerate(row, 1) if k == 1 or normalize_text(cell)
    )
    if len(header) > width and normalize_text(header[0]) not in shared:
        header = header[1:]  # it stands above the rows' names
    others = {k for k, name in enumerate(header) if normalize_text(name) not in shared}
    rows = [k for k, name in enumerate(labels) if normalize_text(name) in shared]
    return (
        [name for name in header if normalize_text(name) in shared],
        [labels[k] for k in rows],
        [[cell for j, cell in enumerate(body[k]) if j not in others] for k in rows],
    )


def _number(cell: Any, row: str, column: str) -> float:
    value = np.nan if cell is None else parse_cell(cell)
    if value in BLANKS:
        return np.nan
    if isinstance(value, str) or abs(value) > 1e60:
        raise DataError(
            f"The matrix has {format_cell(cell)!r} for {row} and {column}: no covariance."
        )
    return value


def _symmetric(cells: NDArray[Any], items: Sequence[str]) -> NDArray[np.float64]:
    matrix = np.empty(cells.shape)
    for (i, j), cell in np.ndenumerate(cells):
        matrix[i, j] = _number(cell, items[i], items[j])
    matrix = np.where(np.isnan(matrix), matrix.T, matrix)
    for item, variance in zip(items, matrix.diagonal(), strict=True):
        if not variance > 1e-60:
            raise DataError(f"The matrix needs a positive variance of {item} on its diagonal.")
    spread = np.sqrt(matrix.diagonal())
    for i, j in np.argwhere(~(np.abs(matrix - matrix.T) <= _ASYMMETRY * np.outer(spread, spread))):
        found = "no entry" if np.isnan(matrix[i, j]) else f"both {matrix[i, j]} and {matrix[j, i]}"
        raise DataError(
            f"The matrix has {found} for {items[i]} and {items[j]}. It must be symmetric, or "
            "have one triangle blank."
        )
    return (matrix + matrix.T) / 2
