"""Decide, for a whole column, whether a point or a comma is the decimal mark."""

import re
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from aqcfa.data.cells import Value, parse_cell
from aqcfa.errors import DataError

_OTHER_MARK = {".": ",", ",": "."}
_GROUPING = " '\u2019"  # thousands separators that are never a decimal mark
_MIN_INTEGERS = 3  # one or two large integers among decimals may be missing codes


def _compile_numeral(decimal_mark: str) -> re.Pattern[str]:
    mark = re.escape(decimal_mark)
    separator = f"[{_OTHER_MARK[decimal_mark]}{_GROUPING}]"
    thousands = rf"[1-9]\d{{0,2}}(?:{separator}\d{{3}})+"
    lakhs = rf"[1-9]\d?(?:{separator}\d\d)+{separator}\d{{3}}"  # India's 1,23,456
    integer = rf"(?:\d+|{thousands}|{lakhs})"
    return re.compile(rf"[-+]?(?:{integer}(?:{mark}\d*)?|{mark}\d+)(?:e[-+]?\d+)?")


_NUMERALS = {mark: _compile_numeral(mark) for mark in _OTHER_MARK}
_TO_FLOAT_SYNTAX = {
    mark: str.maketrans(mark, ".", other + _GROUPING) for mark, other in _OTHER_MARK.items()
}


class NumberFormat(NamedTuple):
    """The point and the comma in a column. A field is empty where no cell has that mark."""

    decimal_mark: str = ""
    thousands_separator: str = ""

    def parse_texts(self, cells: Sequence[Value]) -> list[Value]:
        """Convert the normalized texts that are numbers, and leave the other cells as they are."""
        mark = self.decimal_mark or _OTHER_MARK.get(self.thousands_separator, ".")
        is_numeral = _NUMERALS[mark].fullmatch
        table = _TO_FLOAT_SYNTAX[mark]
        return [
            float(cell.translate(table))
            if isinstance(cell, str) and is_numeral(cell)
            else parse_cell(cell)
            for cell in cells
        ]


def infer_number_format(
    column: str, cells: Sequence[Value], fitted: NumberFormat, usual_marks: str
) -> NumberFormat:
    """Return the one format in which all of a column's numbers can be read.

    A cell such as "1,268" fits both formats. If every cell with a mark is like that, `fitted`
    decides. Without it, the mark is a thousands separator beside integers such as "950", and else
    decimal if it is among `usual_marks`.

    Args:
        column: Its name, for the messages.
        cells: The distinct cells without the missing codes: stored numbers, and normalized texts.
        fitted: The format that this column had when the model was fitted, or an empty one.
        usual_marks: The marks that are decimal by the convention of the file or the role.

    Raises:
        DataError: The cells have both formats, or nothing decides between the two.
    """
    marked = [cell for cell in cells if isinstance(cell, str) and ("." in cell or "," in cell)]
    if not marked:
        return NumberFormat()
    numerals = {mark: set(filter(_NUMERALS[mark].fullmatch, marked)) for mark in _NUMERALS}
    point_only = numerals["."] - numerals[","]
    comma_only = numerals[","] - numerals["."]
    if point_only and comma_only:
        raise DataError(
            f"{column} mixes two number formats: {min(point_only)!r} has a decimal point, and "
            f"{min(comma_only)!r} a decimal comma. Write all its numbers in one format."
        )
    if not (all_numerals := numerals["."] | numerals[","]):
        return NumberFormat()
    if point_only or comma_only:
        decimal_mark = "." if point_only else ","
    else:
        decimal_mark = _resolve_ambiguity(column, cells, all_numerals, fitted, usual_marks)
    characters = "".join(all_numerals)
    marks = (decimal_mark, _OTHER_MARK[decimal_mark])
    return NumberFormat(*(mark if mark in characters else "" for mark in marks))


def _resolve_ambiguity(
    column: str, cells: Sequence[Value], numerals: set[str], fitted: NumberFormat, usual_marks: str
) -> str:
    """Return the decimal mark of `numerals`, each of which has one mark before three digits."""
    example = min(numerals)
    mark = "." if "." in example else ","
    if all(mark in numeral for numeral in numerals):
        as_decimal = NumberFormat(mark)
        largest = max(abs(float(number)) for number in as_decimal.parse_texts(list(numerals)))
        others = as_decimal.parse_texts([cell for cell in cells if cell not in numerals])
        integers = [abs(n) for n in others if isinstance(n, float) and n.is_integer() and n]
        hundreds = [number for number in integers if number >= 100]
        # What writes the decimal 2.500 does not write 3 or 950.
        has_zeros = bool(integers) and any(numeral.endswith("0") for numeral in numerals)
        if mark == fitted.thousands_separator:
            return _OTHER_MARK[mark]
        if mark == fitted.decimal_mark:
            if not (has_zeros and hundreds):
                return mark
        elif len(hundreds) >= _MIN_INTEGERS and (has_zeros or median(hundreds) > largest):
            return _OTHER_MARK[mark]
        elif mark in usual_marks and not hundreds and not has_zeros:
            return mark
    raise DataError(
        f"{column} has numbers such as {example!r}, and its cells do not show whether {mark!r} is "
        "a decimal mark or a thousands separator. Save the column without thousands separators, "
        "or with a number of decimals other than three."
    )
