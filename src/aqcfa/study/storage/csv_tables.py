"""Write and read a study's CSV tables, so that a spreadsheet evaluates none of their text."""

import re
from collections.abc import Callable, Iterable
from io import StringIO
from typing import Any

import pandas as pd

from aqcfa.display.tables.formats import inert

# A negative number is no formula, and programs select rows by lavaan's operators.
_NEVER_ESCAPED = re.compile(r"-\d*\.?\d+|=~|==")
_QUOTED_CELL_OR_CRLF = re.compile(r'(?P<quoted>"[^"]*")|\r\n')


def format_csv(table: pd.DataFrame) -> str:
    """Return `table` as CSV, with an apostrophe before any text that begins as a formula does."""
    # Python 3.11 quotes a cell for its carriage return only if the line terminator has one.
    text = _map_text(table, _escape_text).to_csv(index=False, lineterminator="\r\n")
    return _QUOTED_CELL_OR_CRLF.sub(lambda match: match["quoted"] or "\n", text)


def parse_csv(text: str, text_columns: Iterable[str] = ()) -> pd.DataFrame:
    """Invert `format_csv`. Only an empty cell is null, and `text_columns` are never numeric."""
    dtypes: Any = dict.fromkeys(text_columns, "str")
    table = pd.read_csv(StringIO(text), dtype=dtypes, keep_default_na=False, na_values="")
    return _map_text(table, _unescape_text)


def _needs_escape(text: str) -> bool:
    """Leading apostrophes are skipped, so that `=x` and `'=x` are written differently."""
    stripped = text.lstrip("'")
    return inert(stripped) != stripped and not _NEVER_ESCAPED.fullmatch(stripped)


def _escape_text(text: str) -> str:
    return f"'{text}" if _needs_escape(text) else text


def _unescape_text(text: str) -> str:
    return text.removeprefix("'") if _needs_escape(text) else text


def _map_text(table: pd.DataFrame, convert: Callable[[str], str]) -> pd.DataFrame:
    """Apply `convert` to the column names and to every cell that is a string."""

    def convert_cell(cell: Any) -> Any:
        return convert(cell) if isinstance(cell, str) else cell

    table = table.rename(columns=convert_cell)
    for index, (_, column) in enumerate(table.items()):
        if column.dtype.kind != "O":
            continue
        texts = [cell for cell in column.unique() if isinstance(cell, str)]
        if any(map(_needs_escape, texts)):
            table.isetitem(index, column.map(convert_cell, na_action="ignore").array)
    return table
