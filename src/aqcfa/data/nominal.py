"""Fit the encoder of a column whose cells are names: groups, clusters, strata and factors."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from aqcfa.data.cells import BLANKS, format_label, normalize_text
from aqcfa.data.columns import Column
from aqcfa.data.encoders import CategoryEncoder, Encoder
from aqcfa.data.findings import Findings

_MAX_EXACT_INTEGER = 2**53  # in a float
_ABBREVIATION = re.compile("[A-Z]{2,4}")
_ROUNDED_BY_A_SPREADSHEET = re.compile(r"\d[.,]\d+E\+\d\d")


def fit_nominal_encoder(
    column: Column, base: Encoder, listed: Sequence[Any] = ()
) -> CategoryEncoder:
    """Make a category of each distinct text, in order of appearance, named by its value label.

    Args:
        column: The cells.
        base: Its missing codes are no categories.
        listed: Names that the user gave. They are categories even if they look missing, as NA does.
    """
    listed_keys = set(map(normalize_text, listed))
    name_per_key: dict[str, str] = {}
    for cell, value in zip(column.cells, column.parse(base.number_format), strict=True):
        if value not in base.missing and (value not in BLANKS or value in listed_keys):
            name = column.unique_labels.get(value) or format_label(cell)
            name_per_key.setdefault(normalize_text(name), name)
    encoder = base.select_categories(list(name_per_key.values()))
    return replace(encoder, is_text=True).add_synonyms(column)


def sort_categories(column: Column, encoder: CategoryEncoder) -> CategoryEncoder:
    """Order them as a categorical does, or by their codes if labelled, or else alphabetically."""
    cells: list[Any] = sorted(encoder.categories, key=normalize_text)
    if column.is_categorical:
        cells = column.rows.categories.tolist()
    elif column.is_numeric:
        cells = sorted(column.cells)
    indices = dict.fromkeys(map(encoder.find_category, cells))
    return encoder.select_categories([encoder.categories[k] for k in indices if k is not None])


def find_abbreviations(column: Column) -> set[str]:
    """Return the cells such as EU, DK and NA, if most of the column's names are of that kind."""
    if column.is_numeric:
        return set()
    texts = {str(cell).strip() for cell in column.cells}
    abbreviations = set(filter(_ABBREVIATION.fullmatch, texts))
    if {"YES", "NO"} <= texts or "TRUE" in texts:
        return set()
    names = {text for text in texts if normalize_text(text) not in BLANKS}
    return abbreviations if 2 * len(abbreviations & names) > len(names) else set()


def check_identifiers(column: Column, findings: Findings) -> None:
    """Report identifiers that a program took for numbers, so that distinct ones may have merged."""
    floats = [cell for cell in column.cells if isinstance(cell, float)]
    decimals = {str(number).partition(".")[2] for number in floats if not number.is_integer()}
    # After 1.9 comes 1.10, which as a number is 1.1, unless the series is 1.01, 1.02, ...
    if {"1", "9"} <= decimals and not any(digits.startswith("0") for digits in decimals):
        problem = "is stored as decimal numbers, in which identifiers such as 1.1 and 1.10 merge"
    elif any(abs(number) >= _MAX_EXACT_INTEGER for number in floats):
        problem = "is stored as floating-point numbers, which lose the digits after the 15th"
    elif any(_ROUNDED_BY_A_SPREADSHEET.fullmatch(c) for c in column.cells if isinstance(c, str)):
        problem = "has identifiers in scientific notation, which have lost their last digits"
    else:
        return
    findings.add_problem(
        f"{column.name} {problem}.", "Read or save such a column as text, from its source."
    )
