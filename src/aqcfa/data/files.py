"""Read the named columns of a data file, leaving each cell as the file has it."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa
import pyreadstat
from python_calamine import CalamineError

from aqcfa.data.delimited import TextTable, decode
from aqcfa.data.headers import is_filled
from aqcfa.data.origin import Origin
from aqcfa.data.typed import labelled_columns, parquet_columns, r_columns
from aqcfa.data.workbooks import without_errors, workbook_columns, workbook_rows
from aqcfa.errors import DataError

_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_TYPED: dict[str, Callable[[Path, Sequence[str], str | None], pd.DataFrame]] = {
    **dict.fromkeys([".sav", ".zsav"], partial(labelled_columns, pyreadstat.read_sav)),
    ".por": partial(labelled_columns, pyreadstat.read_por),
    ".dta": partial(labelled_columns, pyreadstat.read_dta),
    ".sas7bdat": partial(labelled_columns, pyreadstat.read_sas7bdat),
    ".xpt": partial(labelled_columns, pyreadstat.read_xport),
    **dict.fromkeys([".rds", ".rda", ".rdata"], r_columns),
    ".parquet": parquet_columns,
}
_UNREADABLE = (
    OSError,
    UnicodeError,
    BadZipFile,
    zlib.error,
    CalamineError,
    pa.ArrowException,
    pyreadstat.ReadstatError,
)


def read_columns(
    path: Path, names: Sequence[str], encoding: str | None = None, header: Sequence[str] = ()
) -> pd.DataFrame:
    """Return a row for each data row. `origin_of` the result tells how the file was read.

    `header` names all the columns of a file that does not name them.
    """
    with _reading(path, encoding, header) as kind:
        if kind in _TEXT:
            frame = TextTable(path, encoding).columns(names, header)
        elif kind in _WORKBOOKS:
            frame = workbook_columns(path, names, header)
        else:
            frame = _TYPED[kind](path, names, encoding)
    frame.columns = pd.Index(names)
    return frame


def read_rows(
    path: Path,
    names: Sequence[str],
    most: int,
    encoding: str | None = None,
    header: Sequence[str] = (),
) -> tuple[list[Sequence[Any]], Origin]:
    """Return the first rows that are not blank, whole, of a text file or a workbook."""
    with _reading(path, encoding, header) as kind:
        if kind in _TYPED:
            raise DataError(f"A matrix must come as text or a workbook, and not as {path.suffix}.")
        text = TextTable(path, encoding) if kind in _TEXT else None
        rows = islice(text.rows() if text else workbook_rows(path, names), most)
        filled = [row for row in (header, *(without_errors(r) for _, r in rows)) if is_filled(row)]
    return filled, text.origin if text else Origin()


def read_text(path: Path) -> str:
    return decode(path)[0]


@contextmanager
def _reading(path: Path, encoding: str | None, header: Sequence[str]) -> Iterator[str]:
    kind, kinds = path.suffix.lower(), (*_TEXT, *_WORKBOOKS, *_TYPED)
    if not path.is_file():
        raise DataError(f"There is no file {path}.")
    if kind not in kinds:
        raise DataError(f"{path} is of no known kind. The name must end in {', '.join(kinds)}.")
    if header and kind in _TYPED:
        raise DataError(f"A {kind} file names its columns itself. Leave names out.")
    if encoding and kind in (*_WORKBOOKS, ".parquet", ".por"):
        raise DataError(f"A {kind} file has one encoding only. Leave encoding out.")
    try:
        yield kind
    except _UNREADABLE as error:
        raise DataError(f"Cannot read {path} as a {path.suffix} file: {error}") from None
