"""Tables as HTML, for a notebook or a report."""

from collections.abc import Iterable
from html import escape

from aqcfa.display.tables.table import Cell, Column, Table

_LEFT = ' style="text-align: left"'


def as_html(tables: Iterable[Table]) -> str:
    parts = []
    for table in tables:
        parts += [f"<p><b>{escape(table.title)}</b></p>"] if table.title else []
        parts += [html_grid(table)] if table.rows else []
        parts += [f"<p>{escape(note)}</p>" for note in table.notes]
    return "\n".join(parts)


def html_grid(table: Table) -> str:
    lines = ["<table>", "<thead>"]
    if table.groups:
        spans = (
            f'<th scope="colgroup" colspan="{span}"><span>{escape(name)}</span></th>'
            for name, span in table.groups
        )
        lines.append(f'<tr><td colspan="{len(table.stub)}"></td>{"".join(spans)}</tr>')
    if any(table.headers):
        headings = [f'<th scope="col" class="stub">{escape(text)}</th>' for text in table.stub]
        headings += [
            f'<th scope="col"{_LEFT * c.left}>{escape(c.label)}</th>' for c in table.columns
        ]
        lines.append(f"<tr>{''.join(headings)}</tr>")
    lines += ["</thead>", "<tbody>"]
    for stub, cells in table.shown_rows:
        texts = [f'<th scope="row" class="stub">{escape(text)}</th>' for text in stub]
        texts += map(_cell, cells, table.columns)
        lines.append(
            ('<tr class="first">' if any(stub[:-1]) else "<tr>") + "".join(texts) + "</tr>"
        )
    return "\n".join([*lines, "</tbody>", "</table>"])


def _cell(cell: Cell, column: Column) -> str:
    detail = f' title="{escape(cell.detail)}"' if cell.detail else ""
    text = f"<b>{escape(cell.text)}</b>" if cell.best else escape(cell.text)
    return f"<td{detail}{_LEFT * column.left}>{text}</td>"
