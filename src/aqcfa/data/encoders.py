"""Turn a column's cells into numbers. The encoder that is fitted for a model also scores rows."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from aqcfa.data.cells import (
    BLANKS,
    BOOLEANS,
    MAX_LISTED,
    Value,
    format_cell,
    format_label,
    normalize_text,
    parse_cell,
)
from aqcfa.data.columns import Column
from aqcfa.data.findings import Findings
from aqcfa.data.number_formats import NumberFormat, infer_number_format
from aqcfa.errors import DataError, suggestion

_SPREADSHEET_ERROR = re.compile(r"#[a-z/0]+[!?]")
_MAX_QUOTED = 60  # characters of a cell in a message


def _quote_cell(cell: Any) -> str:
    text = format_label(cell)
    return repr(text[:_MAX_QUOTED] + "..." if text[_MAX_QUOTED:] else text)


@dataclass(frozen=True, kw_only=True)
class Encoder(ABC):
    """What the encoders of all types share.

    Attributes:
        missing: The missing codes, and their value labels.
        number_format: That of the cells that are text.
        synonyms: By other spelling, what it stands for: a value label for its code, or a code for
            the category that is named by its label.
    """

    missing: frozenset[Value] = frozenset()
    number_format: NumberFormat = field(default_factory=NumberFormat)
    synonyms: Mapping[str, str] = field(default_factory=dict)

    def add_missing(self, column: Column, codes: Iterable[Value]) -> Self:
        """Declare more missing codes. A code and its value label are missing together."""
        missing = self.missing.union(codes)
        for code, label in column.labels.items():
            if normalize_text(label) in missing:
                missing |= {code}
            elif code in missing and code in column.unique_labels:
                missing |= {normalize_text(label)}
        return replace(self, missing=missing) if len(missing) > len(self.missing) else self

    def fit_number_format(self, column: Column, findings: Findings, is_item: bool = False) -> Self:
        """Infer the column's format, with the present one to decide an ambiguous case."""
        if column.is_numeric:
            return self
        cells = column.normalized_cells
        if self.missing:
            cells = [cell for cell in cells if parse_cell(cell) not in self.missing]
        # Semicolons separate cells where the comma is decimal. Responses are small integers.
        usual_marks = ".," if is_item else "," if column.origin.separator == ";" else "."
        try:
            inferred = infer_number_format(column.name, cells, self.number_format, usual_marks)
        except DataError as error:
            findings.add_problem(str(error), failed_column=column.name)
            return self
        return self if inferred == self.number_format else replace(self, number_format=inferred)

    def encode(self, column: Column, findings: Findings, remedy: str) -> NDArray[np.float64]:
        """Return each row's number, with NaN where it is missing.

        A cell that cannot be encoded is NaN too, and goes into `findings` with the `remedy`.
        """
        encoded = []
        invalid = []
        values = column.parse(self.number_format)
        for index, (cell, value) in enumerate(zip(column.cells, values, strict=True)):
            is_missing = value in self.missing
            number = None
            # The label comes first, since another file may give the same labels other codes.
            if not is_missing and value in column.unique_labels:
                number = self.encode_label(column.unique_labels[value])
            if not is_missing and number is None:
                number = self._encode_cell(cell, value)
            if number is None and not is_missing and value not in BLANKS:
                invalid.append(index)
            encoded.append(np.nan if number is None else number)
        if invalid:
            self._report_invalid(column, invalid, findings, remedy)
        return column.expand(encoded)

    def check_labels(self, column: Column, findings: Findings) -> None:
        """Report value labels that contradict the fit's, unless they alone identify every cell."""
        if not (column.labels and self.synonyms):
            return
        labelled_codes = set(map(parse_cell, [*self.synonyms, *self.synonyms.values()]))
        conflicts = []
        is_fully_labelled = True
        for cell, value in zip(column.cells, column.parse(self.number_format), strict=True):
            if value in self.missing or value in BLANKS:
                continue
            label = column.unique_labels.get(value, "")
            by_label = self.encode_label(label)
            is_fully_labelled &= by_label is not None
            is_comparable = by_label is not None or (label and value in labelled_codes)
            if is_comparable and by_label != self._encode_cell(cell, value):
                conflicts.append(column.describe_code(cell))
        if conflicts and not is_fully_labelled:
            findings.add_problem(
                f"{column.name} has {', '.join(conflicts[:MAX_LISTED])}.",
                "The fitted data had other value labels for these codes. Recode such a column as "
                "it was fitted, or remove its labels if the codes mean the same.",
            )

    def select_categories(self, names: Sequence[str]) -> "CategoryEncoder":
        """Return the encoder that accepts only these categories, and numbers them in this order."""
        return CategoryEncoder(
            missing=self.missing,
            number_format=self.number_format,
            synonyms={other: name for other, name in self.synonyms.items() if name in names},
            categories=tuple(names),
        )

    @abstractmethod
    def add_synonyms(self, column: Column) -> Self:
        """Remember the column's value labels, so that new rows may have codes or labels."""

    @abstractmethod
    def name_regressors(self, column_name: str) -> list[str]:
        """Return the names of what `build_regressors` makes of a covariate."""

    @abstractmethod
    def build_regressors(self, values: NDArray[np.float64]) -> list[NDArray[np.float64]]:
        """Turn a covariate's encoded values into columns of a regression. NaN stays NaN."""

    @abstractmethod
    def encode_label(self, label: str) -> float | None:
        """Return the number for a value label that the fitted column had, or None."""

    @abstractmethod
    def _encode_cell(self, cell: Any, value: Value) -> float | None:
        """Return the number for a cell whose parsed `value` is not a missing code, or None."""

    @abstractmethod
    def _describe_invalid(self, column: Column, cell: Any) -> str:
        """Complete the sentence "... is 'x' in data row 1, which"."""

    def _report_invalid(
        self, column: Column, cell_indices: list[int], findings: Findings, remedy: str
    ) -> None:
        cell = column.cells[cell_indices[0]]
        location = column.locate_cell(cell_indices[0])
        if _SPREADSHEET_ERROR.fullmatch(normalize_text(cell)):
            problem = f"{column.name} has the spreadsheet error {cell} ({location})."
            remedy = "Correct the cell, or declare it in --missing."
        else:
            problem = (
                f"{column.name} is {_quote_cell(cell)} in {location}, which "
                f"{self._describe_invalid(column, cell)}"
            )
        if others := [_quote_cell(column.cells[k]) for k in cell_indices[1:MAX_LISTED]]:
            problem += f" Other such cells: {', '.join(others)}."
        findings.add_problem(problem, remedy, failed_column=column.name)


@dataclass(frozen=True, kw_only=True)
class NumberEncoder(Encoder):
    """The encoder of a column of numbers, which it takes as they are. Booleans are 0 and 1."""

    def encode(self, column: Column, findings: Findings, remedy: str) -> NDArray[np.float64]:
        if not column.is_numeric or column.labels:
            return super().encode(column, findings, remedy)
        numbers = column.get_numbers(self.number_format)
        codes = [code for code in self.missing if not isinstance(code, str)]
        return np.where(np.isin(numbers, codes), np.nan, numbers) if codes else numbers

    def add_synonyms(self, column: Column) -> Self:
        if not column.labels:
            return self
        values = set(column.parse(self.number_format)) - self.missing
        synonyms = {
            label: format_cell(code)
            for code, label in column.unique_labels.items()
            if isinstance(code, float) and code in values
        }
        return replace(self, synonyms=synonyms)

    def name_regressors(self, column_name: str) -> list[str]:
        return [column_name]

    def build_regressors(self, values: NDArray[np.float64]) -> list[NDArray[np.float64]]:
        return [values]

    def encode_label(self, label: str) -> float | None:
        return self._number_per_word.get(normalize_text(label))

    def _encode_cell(self, cell: Any, value: Value) -> float | None:
        return value if isinstance(value, float) else self._number_per_word.get(value)

    @cached_property
    def _number_per_word(self) -> dict[Value, float]:
        return BOOLEANS | {
            normalize_text(word): float(code) for word, code in self.synonyms.items()
        }

    def _describe_invalid(self, column: Column, cell: Any) -> str:
        return "is not a number."


@dataclass(frozen=True, kw_only=True)
class CategoryEncoder(Encoder):
    """The encoder of a column of categories, which it numbers from 0.

    Attributes:
        categories: Their names, in order.
        is_text: Cells are compared as text, so "1.1" and "1.10" differ. Otherwise they are
            compared by value, so "3" and "03" are one category.
    """

    categories: tuple[str, ...]
    is_text: bool = False

    def add_synonyms(self, column: Column) -> Self:
        synonyms = dict(self.synonyms)
        for code, label in column.unique_labels.items():
            if (index := self.find_category(label)) is not None:
                synonyms[format_label(code)] = self.categories[index]
            elif (index := self.find_category(code)) is not None:
                synonyms[label] = self.categories[index]
        return replace(self, synonyms=synonyms) if synonyms else self

    def select_categories(self, names: Sequence[str]) -> "CategoryEncoder":
        return replace(super().select_categories(names), is_text=self.is_text)

    def name_regressors(self, column_name: str) -> list[str]:
        return [f"{column_name}[{name}]" for name in self.categories[1:]]

    def build_regressors(self, values: NDArray[np.float64]) -> list[NDArray[np.float64]]:
        """Return a dummy for each category but the first."""
        missing = np.isnan(values)
        return [np.where(missing, np.nan, values == k) for k in range(1, len(self.categories))]

    def find_category(self, cell: Any, value: Value | None = None) -> int | None:
        """Return the index of a cell's category. `value` is the cell in its column's format."""
        value = parse_cell(cell) if value is None else value
        key = normalize_text(format_label(cell)) if self.is_text else value
        if key in self._index_per_key:
            return self._index_per_key[key]
        # A DataFrame has 3 and 1.1 where the file had "03" and "1.10", and True where it had 1.
        if isinstance(value, float) and (value.is_integer() or not isinstance(cell, str)):
            return self._index_per_value.get(value)
        return self._index_per_value.get(BOOLEANS[value]) if value in BOOLEANS else None

    @cached_property
    def _index_per_spelling(self) -> dict[str, int]:
        indices = {name: index for index, name in enumerate(self.categories)}
        return {other: indices[name] for other, name in self.synonyms.items()} | indices

    @cached_property
    def _index_per_key(self) -> dict[Value, int]:
        get_key = normalize_text if self.is_text else parse_cell
        return {get_key(spelling): index for spelling, index in self._index_per_spelling.items()}

    @cached_property
    def _index_per_value(self) -> dict[Value, int]:
        values = map(parse_cell, self._index_per_spelling)
        numbers = [BOOLEANS.get(value, value) for value in values]
        pairs = list(zip(numbers, self._index_per_spelling.values(), strict=True))
        uses = Counter(value for value, _ in pairs)
        return {value: index for value, index in pairs if uses[value] == 1}

    def encode_label(self, label: str) -> float | None:
        return self.find_category(label) if label else None

    def _encode_cell(self, cell: Any, value: Value) -> float | None:
        return self.find_category(cell, value)

    def _describe_invalid(self, column: Column, cell: Any) -> str:
        listed = ", ".join(self.categories[:MAX_LISTED])
        ellipsis = ", ..." if self.categories[MAX_LISTED:] else ""
        label = column.labels.get(parse_cell(cell))
        return (
            (f'is labelled "{label}" and ' if label else "")
            + f"is not among its levels: {listed}{ellipsis}."
            + suggestion((label or format_cell(cell))[:_MAX_QUOTED], self.categories)
            + ("" if str(cell).isascii() else column.origin.encoding_hint)
        )
