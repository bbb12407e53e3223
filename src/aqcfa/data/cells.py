"""Parse single cells and column names as people type them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from aqcfa.errors import DataError, suggestion

Value: TypeAlias = float | str  # a cell's number, or else its normalized text

# What programs write for a missing value. "None" is not among them: it is a response.
BLANKS = frozenset({"", ".", "na", "n/a", "nan", "<na>", "null", "#n/a", "#null!"})
BOOLEANS: dict[Value, float] = {"false": 0.0, "true": 1.0}
MAX_LISTED = 10  # cells or columns in one sentence of a message
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?")
_INTEGER_AS_FLOAT = re.compile(r"(-?\d+)[.,]0{1,2}")


def normalize_text(cell: object) -> str:
    """Reduce text to its visible characters, without letter case or repeated spaces."""
    text = str(cell)
    if not text.isascii():
        visible = (character for character in text if unicodedata.category(character) != "Cf")
        text = unicodedata.normalize("NFKC", "".join(visible)).replace("−", "-")
    return " ".join(text.replace("`", "'").split()).casefold()  # a model's name has no backtick


def parse_cell(cell: Any) -> Value:
    """Return a cell's number, or else its normalized text: 3, "3,0" and " 3 " are equal.

    A point or a comma is taken as the decimal mark. For the cells of a column, whose other cells
    may show it to be a thousands separator, use `Column.parse`.
    """
    if isinstance(cell, Real) and not isinstance(cell, bool):
        return float(cell)
    text = normalize_text(cell)
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else text


def format_cell(cell: Any) -> str:
    """Return a cell as a response is printed: "3.0" and "03" are "3"."""
    value = parse_cell(cell)
    return f"{value:.15g}" if isinstance(value, float) else str(cell).strip()


def format_label(cell: Any) -> str:
    """Return a cell as a group or an identifier is printed: "1.10" and "03" keep their zeros.

    Only "3.0" becomes "3", because programs write integers so in a column with missing values.
    """
    if isinstance(cell, Integral | np.bool_):
        return str(cell)
    text = str(cell).strip()
    integer = _INTEGER_AS_FLOAT.fullmatch(text)
    return integer[1] if integer else text


def find_columns(header: Iterable[Any], names: Sequence[str], hint: str = "") -> list[int]:
    """Return each name's index in `header`: an exact match, or else one up to case and spaces.

    Raises:
        DataError: It lists every name that matches no column or several, and ends in `hint`.
    """
    cells = list(header)
    indices_per_name = defaultdict(list)
    for index, cell in enumerate(cells):
        indices_per_name[normalize_text(cell)].append(index)
    name_per_index: dict[int, str] = {}
    problems = []
    for name in names:
        candidates = indices_per_name[normalize_text(name)]
        matches = [index for index in candidates if cells[index] == name] or candidates
        if not matches:
            unused = (str(cell).strip() for cell in cells if cell not in names)
            problems.append(f"The data have no column {name!r}.{suggestion(name, unused)}")
        elif len(matches) > 1:
            problems.append(f"The data have more than one column named {name!r}.")
        elif matches[0] in name_per_index:
            other = name_per_index[matches[0]]
            problems.append(f"{other!r} and {name!r} both name the column {cells[matches[0]]!r}.")
        else:
            name_per_index[matches[0]] = name
        if len(problems) == MAX_LISTED:
            break
    if problems:
        raise DataError(" ".join(problems) + hint)
    return list(name_per_index)
