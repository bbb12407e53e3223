"""Read text files of separated cells, so that no row vanishes or shifts."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import chardet
import pandas as pd

from aqcfa.data import limits
from aqcfa.data.cells import parse_cell
from aqcfa.data.headers import MOST_TITLE_ROWS, Header, Numbered, as_frame, find_header, is_filled
from aqcfa.data.origin import Origin
from aqcfa.errors import DataError

_SEPARATORS = ",;\t| "
# A header has too few letters to choose among all encodings.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_ENCODINGS += [f"cp{page}" for page in range(1250, 1257)]
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 150, 30_000
_KEPT_CHARACTERS = 200  # at each end of a line that is too long for the sample


def decode(path: Path, encoding: str | None = None) -> tuple[str, str]:
    """Return a file's text and its encoding."""
    limits.check_bytes(path, limits.MOST_TEXT_BYTES)
    content = path.read_bytes()
    if encoding is None:
        found = chardet.detect(content, max_bytes=len(content) or 1, include_encodings=_ENCODINGS)
        if (encoding := found["encoding"]) is None:
            raise DataError(f"{path} is not a text file.")
    try:
        return content.decode(encoding, errors="replace").removeprefix("\ufeff"), encoding
    except (LookupError, UnicodeError):
        raise DataError(f"There is no encoding {encoding!r}. Try utf-8 or cp1252.") from None


class TextTable:
    def __init__(self, path: Path, encoding: str | None) -> None:
        from clevercsv import Detector  # slow to import, and DataFrames do without it

        text, encoding = decode(path, encoding)
        if not text or text.isspace():
            raise DataError(f"{path} is empty.")
        self.lines = list(io.StringIO(text, newline=""))
        self.dialect = Detector().detect(_sample(self.lines), _SEPARATORS)
        self.separator = (self.dialect and self.dialect.delimiter) or ","
        self.origin = Origin(self.separator, encoding)
        self.spans: list[range] = []  # the lines, from 0, of each row that has several

    def rows(self) -> Iterator[Numbered]:
        """Yield the rows, each after its first line's number. Blank lines are none."""
        quote = self.dialect.quotechar if self.dialect else '"'
        reader = csv.reader(
            (line.strip(" \r\n") + "\n" for line in self.lines)
            if self.separator == " "
            else self.lines,
            delimiter=self.separator,
            quotechar=quote or None,
            quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
            escapechar=(self.dialect and self.dialect.escapechar) or None,
            skipinitialspace=True,
        )
        line = 1
        try:
            for row in reader:
                if (last := reader.line_num) > line:
                    self.spans.append(range(line - 1, last))
                if len(row) > 1 or is_filled(row):
                    yield line, row
                line = last + 1
        except csv.Error:  # a cell is past the parser's limit
            limit = csv.field_size_limit()
            if len(self.lines[reader.line_num - 1]) <= limit:
                raise _open_quote(line) from None
            raise DataError(
                f"A cell on line {reader.line_num} has over {limit:,} characters, which is the "
                "limit. Shorten it, or save the file without its column."
            ) from None

    def columns(self, names: Sequence[str], given: Sequence[str]) -> pd.DataFrame:
        limits.check_cells(len(self.lines), len(names))
        rows = self.rows()
        top = list(islice(rows, MOST_TITLE_ROWS)) or [(1, [])]
        header = find_header(top, names, given, self.origin.encoding_hint)
        header.below.extend(islice(rows, MOST_TITLE_ROWS))
        origin = self.origin if given and not _ends_empty(header) else self._layout(header, given)
        positions = [position + origin.row_names for position in header.positions]
        width = len(header.cells) + (origin.row_names or origin.trailing_separator)
        # With one position, itemgetter would return no sequence.
        pick = itemgetter(*positions) if positions[1:] else lambda row: [row[positions[0]]]
        cells: list[Any] = []
        short: list[tuple[int, int, int]] = []  # each one's place in `cells`, line and length
        empty_ends = 0
        for line, row in chain(header.below, rows):
            if len(row) != width:
                if len(row) > width:
                    self._refuse_swallowed_rows(width, positions, cells)
                    raise _misfit(line, len(row), header, given)
                short.append((len(cells) // len(names), line, len(row)))
                row = [*row, *[""] * (width - len(row))]
            elif not row[-1]:
                empty_ends += 1
            elif origin.trailing_separator and row[-1].strip():
                raise _misfit(line, len(row), header, given)
            cells += pick(row)
        self._refuse_swallowed_rows(width, positions, cells)
        frame = as_frame(cells, header, origin)
        # Some programs leave off the empty cells at a row's end, but then they do so in every row.
        # Between spaces a blank leaves no trace, so there a short row cannot be placed.
        trimmed = not (empty_ends or origin.row_names or self.separator == " ")
        trimmed = trimmed and len(short) * len(names) < len(cells) and not _join_up(short, width)
        named = max(k for k, name in enumerate(header.cells, 1) if name.strip())
        labels, lines = frame.attrs["origin"].label_rows, []
        for place, line, length in short:
            answers = cells[place * len(names) : (place + 1) * len(names)]
            if length < named + origin.row_names and line not in labels and is_filled(answers):
                if not trimmed:
                    raise _misfit(line, length - origin.row_names, header, given)
                lines.append(line)
        frame.attrs["origin"] = replace(frame.attrs["origin"], short_rows=tuple(lines))
        return frame

    def _layout(self, header: Header, given: Sequence[str]) -> Origin:
        """Explain one more cell in every row than in the header, where the reason is plain."""
        rows = [row for _, row in header.below]
        if {len(row) for row in rows} != {len(header.cells) + 1}:
            return self.origin
        firsts = {parse_cell(row[0]) for row in rows} - {""}
        decimal = any(isinstance(first, float) and not first.is_integer() for first in firsts)
        may_be_names = len(firsts) == len(rows) and not decimal and not given
        if _ends_empty(header):
            if not may_be_names or len(header.cells) - 1 in header.positions:
                return replace(self.origin, trailing_separator=True)
        elif may_be_names:
            # R quotes a row's name and no number. An item does not differ in every row.
            line = self.lines[header.below[-1][0] - 1]
            quoted = re.match(rf'".*{re.escape(self.separator)}[-\d]', line)
            if quoted or 0 in header.positions:
                return replace(self.origin, row_names=True)
        raise DataError(
            f"From line {header.below[0][0]} on, each row has {len(rows[0])} cells, and the header "
            f"has {len(header.cells)}. The extra one may be the first, such as R's row names, or "
            "the last, as after a trailing separator. Add a name for it to the header."
        )

    def _refuse_swallowed_rows(self, width: int, positions: list[int], cells: list[Any]) -> None:
        """Tell a comment of several lines from a stray quote that has joined several rows."""
        answers = set(cells[:10_000]) - {""} if self.spans else set()

        def is_row(line: str) -> bool:
            parts = line.split(self.separator)
            found = [part for k in positions if (part := parts[k].strip().strip('"'))]
            known = [part in answers or isinstance(parse_cell(part), float) for part in found]
            return len(known) > 1 and sum(known) > 0.6 * len(known)

        fewest = max(*positions, width - 2)  # separators in a row
        for span in self.spans:
            long = [k for k in span if self.lines[k].count(self.separator) >= fewest]
            if long[1:] and sum(is_row(self.lines[k]) for k in long) > 1:
                raise _open_quote(span.start + 1)


def _sample(lines: list[str]) -> str:
    """Take the first lines, and the first later ones that show how quotes are used."""

    def start(source: Iterator[str]) -> list[str]:
        taken, size = [], 0
        for line in islice(source, _SAMPLE_LINES):
            if len(line) > csv.field_size_limit():  # the detector fails on such a cell
                line = line[:_KEPT_CHARACTERS] + line[-_KEPT_CHARACTERS:]
            taken.append(line)
            if (size := size + len(line)) > _SAMPLE_CHARACTERS and len(taken) > 5:
                break
        return taken

    remaining = iter(lines)
    quoting = (line for line in remaining if '"' in line)
    sample = "".join(start(remaining) + start(quoting))
    while sample.count('"') % 2 and len(sample) < 4 * _SAMPLE_CHARACTERS:  # not inside a cell
        if not (line := next(quoting, "")):
            break
        sample += line
    return sample.replace("\0", "")  # on which the detector fails


def _ends_empty(header: Header) -> bool:
    return not any(row[-1].strip() for _, row in header.below)


def _join_up(short: list[tuple[int, int, int]], width: int) -> bool:
    """Say whether the short rows are the pieces of whole ones, cut by a line break in a cell."""
    runs = groupby(enumerate(short), lambda pair: pair[1][0] - pair[0])
    return all(
        sum(length - 1 for _, (*_, length) in run) % (width - 1 or 1) == 0 for _, run in runs
    )


def _misfit(line: int, length: int, header: Header, given: Sequence[str]) -> DataError:
    width = len(header.cells)
    cause = (
        "Is a separator inside a cell? Put double quotes around that cell."
        if length > width
        else "Is a cell left out, or a line break inside one? Give each row all its cells."
    )
    where = "--names lists" if given else "the header has"
    return DataError(f"Line {line} has {length} cells, and {where} {width}. {cause}")


def _open_quote(line: int) -> DataError:
    return DataError(
        f"A quote on line {line} is not closed there, so the rows after it would be lost. "
        "Remove it, or close it."
    )
