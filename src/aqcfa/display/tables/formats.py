"""A table as CSV, Markdown and LaTeX."""

import re
from collections.abc import Callable

import pandas as pd
from tabulate import tabulate

from aqcfa.display.tables.latex import as_latex
from aqcfa.display.tables.table import DASH, Table


def inert(text: str) -> str:
    """Keep a spreadsheet from taking text for a formula."""
    is_risky = text.startswith(tuple("=+-@\t\r")) and not re.fullmatch(r"-?\d+\|-?\d+", text)
    return f"'{text}" if is_risky else text


def inert_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Guard a DataFrame's names and texts. The column `op` is ours, and programs read its =~."""

    def guarded(cell: object) -> object:
        return inert(cell) if isinstance(cell, str) else cell

    frame = frame.rename(index=guarded, columns=guarded)
    for k, (name, column) in enumerate(frame.items()):
        if name != "op" and column.dtype.kind == "O":
            frame.isetitem(k, column.map(guarded).to_numpy())
    return frame


def as_csv(table: Table) -> str:
    def plain(text: str) -> str:
        if re.fullmatch(r"[-−]?[\d,]*\.?\d+", text):
            return text.replace("−", "-").replace(",", "")
        return "" if text == DASH else inert(text)

    rows, headers = [row.texts(plain) for row in table.rows], list(map(inert, table.headers))
    return pd.DataFrame(rows, columns=headers).to_csv(index=False, lineterminator="\n")


def grid(
    table: Table, style: str, escape: Callable[[str], str] = str, bold: Callable[[str], str] = str
) -> str:
    rows = [row.texts(escape, bold) for row in table.rows]
    headers = list(map(escape, table.headers)) if any(table.headers) or style != "plain" else []
    return tabulate(rows, headers, style, disable_numparse=True, colalign=table.sides)


def as_markdown(table: Table) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_~|<>\[\]&$]", r"\\\g<0>", " ".join(text.split()))

    body = grid(table, "pipe", escaped, "**{}**".format)
    return "\n\n".join([f"# {escaped(table.title)}", body, *map(escaped, table.notes)]) + "\n"


FORMATS: dict[str, Callable[[Table], str]] = {"csv": as_csv, "md": as_markdown, "tex": as_latex}
