"""Tables as plain text, for a terminal."""

import textwrap
from collections.abc import Iterable

from aqcfa.display.tables.formats import grid
from aqcfa.display.tables.table import Table

_WIDTH = 100


class Verbatim(str):
    """A note that is meant to be pasted, and so is never wrapped."""


def _wrap_text(text: str) -> str:
    if isinstance(text, Verbatim):
        return text
    return textwrap.fill(text, _WIDTH, break_long_words=False, break_on_hyphens=False)


def as_text(tables: Iterable[Table]) -> str:
    blocks = []
    for table in tables:
        lines = [_wrap_text(table.title)] if table.title else []
        if table.rows:
            lines.append(textwrap.indent(grid(table, "plain"), "  "))
        lines += map(_wrap_text, table.notes)
        blocks += ["\n".join(lines)] if lines else []
    return "\n\n".join(blocks)
