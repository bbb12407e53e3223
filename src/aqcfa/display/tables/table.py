"""A table for reading. Summaries, exports and reports are all made of these."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

DASH = "–"  # stands for a number that does not exist


class Cell(NamedTuple):
    text: str = ""
    best: bool = False
    detail: str = ""  # the Monte Carlo error and the denominator


class Column(NamedTuple):
    group: str
    label: str
    left: bool = False  # whether it holds words, and not numbers


class Row(NamedTuple):
    stub: list[str]
    cells: list[Cell]

    def texts(
        self, escape: Callable[[str], str] = str, bold: Callable[[str], str] = str
    ) -> list[str]:
        values = (
            bold(escape(cell.text)) if cell.best else escape(cell.text) for cell in self.cells
        )
        return [*map(escape, self.stub), *values]


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    notes: Sequence[str]
    stub: list[str]  # the headings of the columns that name a row
    columns: list[Column]
    rows: list[Row]

    @property
    def headers(self) -> list[str]:
        return self.stub + [f"{column.group} {column.label}".strip() for column in self.columns]

    @property
    def sides(self) -> list[str]:
        return ["left"] * len(self.stub) + ["left" if c.left else "right" for c in self.columns]

    @property
    def groups(self) -> list[tuple[str, int]]:
        """Return each heading above the columns with its span; none if all would be empty."""
        spans = [(name, len(list(run))) for name, run in groupby(c.group for c in self.columns)]
        return spans if any(name for name, _ in spans) else []

    @property
    def shown_rows(self) -> list[Row]:
        """Leave blank the part of each stub that repeats the row above."""
        rows, above = [], [""] * len(self.stub)
        for stub, cells in self.rows:
            same = next((k for k, text in enumerate(stub) if text != above[k]), len(stub))
            rows.append(Row([""] * same + stub[same:], cells))
            above = stub
        return rows


def section(
    title: str = "",
    rows: Sequence[Sequence[str]] = (),
    headers: Sequence[str] = (),
    align: str = "",
    notes: Sequence[str] = (),
    name: str = "",
) -> Table:
    """Make a table of plain texts. `align` has a letter for each column: l or r."""
    labels = list(headers or [""] * len(align))
    stub = int(align[:1] == "l" and len({row[0] for row in rows}) == len(rows))
    columns = [Column("", label, side == "l") for label, side in zip(labels, align, strict=True)]
    lines = [Row(list(row[:stub]), list(map(Cell, row[stub:]))) for row in rows]
    return Table(name, title, notes, labels[:stub], columns[stub:], lines)


def number(value: float, decimals: int = 3) -> str:
    return "" if math.isnan(value) else f"{value:z.{decimals}f}"
