"""A table as LaTeX that needs only booktabs. What a page cannot hold continues in another float."""

import math
from collections.abc import Iterator
from dataclasses import replace

from tabulate import LATEX_ESCAPE_RULES

from aqcfa.display.tables.table import Row, Table

_SYMBOLS = {"|": r"\textbar{}", "−": "$-$", "–": "--", "×": r"$\times$", "[": "{[}", "*": "{*}"}
_ESCAPES = str.maketrans(LATEX_ESCAPE_RULES | _SYMBOLS)
# An article's page at \scriptsize, and the gap between two columns, in lines and characters.
_LINES, _CHARACTERS, _GAP = 52, 88, 1.5
_LONGEST_UNWRAPPED, _NARROWEST_PROSE = 24, 14


def as_latex(table: Table) -> str:
    wrapped, widths = _widths(table)
    stub = len(table.stub)
    floats: list[str] = []
    sides = [
        rf"p{{{width / _CHARACTERS:.2f}\linewidth}}" if prose else side[0]
        for side, prose, width in zip(table.sides, wrapped, widths, strict=True)
    ]
    for columns in [slice(None)] if any(wrapped) else _across(widths[:stub], widths[stub:]):
        for rows in _down(table, widths):
            shown = [Row(names, cells[columns]) for names, cells in table.rows[rows]]
            part = replace(table, columns=table.columns[columns], rows=shown)
            floats.append(_float(part, sides[:stub] + sides[stub:][columns], first=not floats))
    return "% Needs \\usepackage{booktabs}.\n" + "\n".join(floats)


def _widths(table: Table) -> tuple[list[bool], list[float]]:
    """Say which columns are prose, which shares what the others leave, and how wide each is."""
    headers = table.stub + [column.label for column in table.columns]
    columns = zip(headers, *(row.texts() for row in table.rows), strict=True)
    longest = [max(map(len, column)) for column in columns]
    wrapped = [length > _LONGEST_UNWRAPPED for length in longest]
    others = sum(length for length in longest if length <= _LONGEST_UNWRAPPED)
    room = _CHARACTERS - others - _GAP * len(longest)
    share = max(room / max(sum(wrapped), 1), _NARROWEST_PROSE)
    return wrapped, [share if length > _LONGEST_UNWRAPPED else length for length in longest]


def _across(stub: list[float], values: list[float]) -> list[slice]:
    room = max(_CHARACTERS - sum(stub) - _GAP * len(stub), _NARROWEST_PROSE)
    parts = math.ceil((sum(values) + _GAP * len(values)) / room)
    size = math.ceil(len(values) / parts)
    return [slice(start, start + size) for start in range(0, len(values), size)]


def _down(table: Table, widths: list[float]) -> Iterator[slice]:
    start = lines = 0
    for end, row in enumerate(table.shown_rows):
        pairs = zip(row.texts(), widths, strict=True)
        # Words do not fill a line.
        height = max(
            math.ceil(1.3 * len(text) / width) if len(text) > width else 1 for text, width in pairs
        )
        if lines and lines + height > _LINES:
            yield slice(start, end)
            start, lines = end, 0
        lines += height
    yield slice(start, None)


def _escaped(text: str) -> str:
    return " ".join(text.split()).translate(_ESCAPES)


def _float(table: Table, sides: list[str], first: bool) -> str:
    def line(texts: list[str]) -> str:
        pairs = zip(sides, texts, strict=True)
        cells = (rf"\raggedright {text}" if side[0] == "p" else text for side, text in pairs)
        return " & ".join(cells) + (r" \tabularnewline" if sides[-1][0] == "p" else r" \\")

    spans, rules, column = [""] * len(table.stub), "", len(table.stub) + 1
    for name, span in table.groups:
        spans.append(rf"\multicolumn{{{span}}}{{c}}{{{_escaped(name)}}}")
        rules += rf"\cmidrule(lr){{{column}-{column + span - 1}}}" if name else ""
        column += span
    caption = rf"\caption{{{_escaped(table.title)}}}\label{{tab:{table.name}}}"
    lines = [
        r"\begin{table}[htbp]",
        caption if first else r"\addtocounter{table}{-1}\caption[]{continued}",
        r"\centering\scriptsize\setlength{\tabcolsep}{3pt}\smallskip",
        rf"\begin{{tabular}}{{{''.join(sides)}}}",
        r"\toprule",
        *([" & ".join(spans) + rf" \\ {rules}"] if table.groups else []),
        line([_escaped(text) for text in table.stub + [c.label for c in table.columns]]),
        r"\midrule",
        *(line(row.texts(_escaped, bold=r"\textbf{{{}}}".format)) for row in table.shown_rows),
        r"\bottomrule",
        r"\end{tabular}",
        *([rf"\par\smallskip\raggedright {_escaped(' '.join(table.notes))}"] if first else []),
        # LaTeX can hold back only so many floats.
        r"\end{table}" if first else r"\end{table}\clearpage",
    ]
    return "\n".join(lines) + "\n"
