"""Find the header among rows of cells, and the rows of labels under it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from aqcfa.data.cells import BLANKS, find_columns, normalize_text, parse_cell
from aqcfa.data.origin import Origin
from aqcfa.errors import DataError

MOST_TITLE_ROWS = 100
_MOST_LABEL_ROWS = 5

Numbered: TypeAlias = tuple[int, Sequence[Any]]  # a row, after its line or its row in the sheet


class Header(NamedTuple):
    cells: Sequence[Any]
    positions: list[int]  # of the wanted columns
    above: tuple[int, ...]  # the numbers of the title rows
    below: list[Numbered]


def is_filled(row: Iterable[Any]) -> bool:
    return any(str(cell).strip() for cell in row)


def mentions(cells: Iterable[Any], names: Sequence[str]) -> int:
    return len(set(map(normalize_text, cells)) & set(map(normalize_text, names)))


def find_header(
    top: list[Numbered], names: Sequence[str], given: Sequence[str], hint: str = ""
) -> Header:
    """Take the names that the user has given, or else the row that names most of the columns."""
    first, ranks = top[0][1], [(mentions(row, names), len(set(row))) for _, row in top]
    place = ranks.index(max(ranks))
    if given:
        if any(isinstance(parse_cell(name), str) and mentions(first, [name]) for name in given):
            raise DataError("names is for a file without a header, and this file has one.")
        return Header(given, find_columns(given, names, " It is not listed in --names."), (), top)
    if not ranks[place][0]:
        place = 0
        if not any(map(_is_text, first)):
            hint = " The file seems to have no header. List all its columns in --names."
    cells, above = top[place][1], tuple(number for number, row in top[:place] if is_filled(row))
    return Header(cells, find_columns(cells, names, hint), above, top[place + 1 :])


def as_frame(cells: list[Any], header: Header, origin: Origin) -> pd.DataFrame:
    """Arrange the wanted cells, which come row after row, and pass over any rows of labels."""
    table = np.fromiter(cells, object, len(cells)).reshape(-1, len(header.positions))
    count = 0
    for k, row in enumerate(table[:_MOST_LABEL_ROWS]):
        if _are_labels(row, table[k + 1 :]):
            count = k + 1
        elif is_filled(row):
            break
    frame = pd.DataFrame(table[count:], dtype=object)
    label_rows = tuple(number for number, _ in header.below[:count])
    frame.attrs["origin"] = replace(origin, title_rows=header.above, label_rows=label_rows)
    return frame


def _is_text(cell: Any) -> bool:
    return isinstance(parse_cell(cell), str) and parse_cell(cell) not in BLANKS


def _are_labels(row: Sequence[Any], below: Any) -> bool:
    """Labels are mostly different texts that, unlike worded answers, nobody below repeats."""
    texts = {normalize_text(cell) for cell in row if _is_text(cell)}
    if 2 * len(texts) <= len(row) or any(isinstance(parse_cell(cell), float) for cell in row):
        return False
    return texts.isdisjoint(map(normalize_text, set(below.ravel().tolist())))
