"""Read the sheet of a workbook that has the wanted columns."""

import posixpath
import re
import zipfile
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

import pandas as pd
from python_calamine import CalamineSheet, CalamineWorkbook, CellError

from aqcfa.data import limits
from aqcfa.data.headers import MOST_TITLE_ROWS, Numbered, as_frame, find_header, mentions
from aqcfa.data.origin import Origin
from aqcfa.errors import DataError

_CHUNK_BYTES = 2**24
_OVERLAP_BYTES = 2**16
_ZIPPED_XML = (".xlsx", ".xlsm")
# A formula whose result is the empty text has the type "str".
_UNCALCULATED = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*>\s*<f(?:[^>]*/>|[^>]*>[^<]*</f>)'
    rb"\s*(?:<v\s*/>|<v></v>)?\s*</c>"
)


def workbook_columns(path: Path, names: Sequence[str], given: Sequence[str]) -> pd.DataFrame:
    sheet = _find_sheet(path, names)
    rows = _iterate_rows(sheet)
    top: list[Numbered] = [
        (number, without_errors(row)) for number, row in islice(rows, MOST_TITLE_ROWS)
    ]
    header = find_header(top or [(1, [])], names, given)
    if given and len(given) != (width := len(top[0][1]) if top else 0):
        raise DataError(f"The sheet has {width} columns, and --names lists {len(given)}.")
    cells = [row[k] for _, row in chain(header.below, rows) for k in header.positions]
    if path.suffix.lower() in _ZIPPED_XML and "" in cells:
        first_column = (sheet.start or (0, 0))[1]
        used = {first_column + 1 + position for position in header.positions}
        _refuse_uncalculated_formulas(path, sheet.name, used)
    return as_frame(without_errors(cells), header, Origin(unit="row"))


def without_errors(cells: Sequence[Any]) -> list[Any]:
    """Write an error, such as #REF!, as a CSV file would have it."""
    return [cell.value if type(cell) is CellError else cell for cell in cells]


def workbook_rows(path: Path, names: Sequence[str]) -> Iterator[Numbered]:
    return _iterate_rows(_find_sheet(path, names))


def _iterate_rows(sheet: CalamineSheet) -> Iterator[Numbered]:
    # The rows start at the sheet's first, filled or not.
    rows: Iterator[Any] = enumerate(sheet.iter_rows(preserve_errors=True), 1)
    return islice(rows, (sheet.start or [0])[0], None)


def _find_sheet(path: Path, names: Sequence[str]) -> CalamineSheet:
    limits.check_bytes(path, limits.MOST_PACKED_BYTES)
    if path.suffix.lower() in _ZIPPED_XML:
        _refuse_far_cells(path)
    with CalamineWorkbook.from_path(path) as book:
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        }
    sheets = {name: sheet for name, sheet in sheets.items() if sheet.height}
    if not sheets:
        raise DataError(f"{path} is empty.")
    found = {
        name: max(mentions(row, names) for row in sheet.to_python(nrows=MOST_TITLE_ROWS))
        for name, sheet in sheets.items()
    }
    if len(complete := [name for name in found if found[name] == len(names)]) > 1:
        raise DataError(
            f"The sheets {', '.join(complete)} of {path} all have the model's items. "
            "Save the one to fit as a file of its own."
        )
    sheet = sheets[max(found, key=found.__getitem__)]
    limits.check_cells(sheet.height, len(names))
    return sheet


def _refuse_uncalculated_formulas(path: Path, sheet_name: str, columns: set[int]) -> None:
    """The reader returns such a cell as empty. `columns` are those to check, counted from 1."""
    with zipfile.ZipFile(path) as book, book.open(_find_sheet_member(book, sheet_name)) as sheet:
        for chunk in _iterate_chunks(sheet):
            for cell in _UNCALCULATED.finditer(chunk) if b"<f" in chunk else ():
                if _area(cell[1], 1) in columns:
                    raise DataError(
                        f"The cell {(cell[1] + cell[2]).decode()} of {path} is a formula without a "
                        "stored result. Open the workbook in a spreadsheet program and save it, "
                        "which calculates its formulas."
                    )


def _find_sheet_member(book: zipfile.ZipFile, sheet_name: str) -> str:
    sheets = ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
    attributes = next(sheet.attrib for sheet in sheets if sheet.get("name") == sheet_name)
    identifier = next(value for key, value in attributes.items() if key.endswith("}id"))
    links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == identifier)
    return posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")


def _iterate_chunks(sheet: IO[bytes]) -> Iterator[bytes]:
    """Yield the XML in pieces that overlap by more than a formula's length."""
    chunk = b""
    while more := sheet.read(_CHUNK_BYTES):
        chunk = chunk[-_OVERLAP_BYTES:] + more
        yield chunk


def _refuse_far_cells(path: Path) -> None:
    """The reader holds the whole rectangle around a sheet's cells, however few they are."""
    with zipfile.ZipFile(path) as book:
        for name in book.namelist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                with book.open(name) as sheet:
                    column, row = _corner(sheet)
                if _area(column, row) > limits.MOST_CELLS:
                    raise DataError(
                        f"A sheet of {path} reaches column {column.decode()} and row {row:,}, past "
                        f"the limit of {limits.MOST_CELLS:,} cells. Delete any stray cell far from "
                        "the table (Ctrl+End leads to it), or save the table as CSV."
                    )


def _corner(sheet: IO[bytes]) -> tuple[bytes, int]:
    """Return the last column and row. The stated size may be absent, or count formats too."""
    stated = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(2**12))
    if stated and _area(stated[1], int(stated[2])) <= limits.MOST_CELLS:
        return stated[1], int(stated[2])
    columns, row = {b"Z"}, 0  # a sheet that ends before Z is within the limit
    sheet.seek(0)
    for chunk in _iterate_chunks(sheet):
        columns.update(re.findall(rb'<c r="([A-Z]{2,3})\d+"[^>/]*>', chunk))
        start = chunk.rfind(b'<c r="', 0, max(chunk.rfind(b"</c>"), 0))
        if last := re.match(rb'<c r="[A-Z]+(\d+)"', chunk[start : start + 20]):
            row = max(row, int(last[1]))
    return max(columns, key=lambda column: _area(column, 1)), row


def _area(column: bytes, row: int) -> int:
    return row * sum((letter - 64) * 26**k for k, letter in enumerate(reversed(column)))
