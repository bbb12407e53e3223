"""Fit the encoder that a column's role calls for: a group, a covariate, a weight or an identifier.

`items.py` does the same for the items.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from aqcfa.data.cells import BLANKS, Value, format_label, parse_cell
from aqcfa.data.columns import Column
from aqcfa.data.declarations import Declaration, parse_codes
from aqcfa.data.design import Array, Indices
from aqcfa.data.encoders import CategoryEncoder, Encoder, NumberEncoder
from aqcfa.data.findings import Findings
from aqcfa.data.missing_codes import (
    DECLARED_ELSEWHERE,
    DISTANT,
    LABELLED,
    find_distant_codes,
    find_nonresponses,
    find_outer_codes,
)
from aqcfa.data.nominal import (
    check_identifiers,
    find_abbreviations,
    fit_nominal_encoder,
    sort_categories,
)
from aqcfa.errors import suggestion
from aqcfa.kernels.layout import MISSING

MAX_GROUPS = 100
_MAX_UNLABELLED_LEVELS = 10
WEIGHT_RULE = "A weight must be a positive number, or 0 to leave its row out."
_AMBIGUOUS_NA = "Beside other abbreviations, NA may be a name or a missing value"
_NOT_A_LEVEL = "Add such a cell to --levels, or declare it in --missing, after its column's name."
_NOT_A_NUMBER = (
    "A covariate is all numbers or all text. Declare such a cell in --missing, or list the "
    "covariate's categories in --levels, in either case after its name."
)


class RoleEncoder:
    """Encodes columns under one declaration of missing codes, and reports to one `Findings`."""

    def __init__(self, missing: Declaration, findings: Findings) -> None:
        self._missing = missing
        self._findings = findings
        self._all_codes = parse_codes(missing.list_all())

    def encode_group(
        self, column: Column, listed: Sequence[Any]
    ) -> tuple[CategoryEncoder, Indices, Array] | None:
        """Encode the groups that are `listed`, or else all in order of appearance.

        Returns:
            The encoder of those groups; each row's group, or MISSING; and each row's index among
            all groups, which is NaN where the cell is missing. None if the column has a problem.
        """
        check_identifiers(column, self._findings)
        encoder = self._fit_names(column, listed)
        order = self._find_listed("group_label", column, encoder, listed)
        if column.name in self._findings.failed_columns:
            return None
        order = order or list(range(len(encoder.categories)))
        if not 2 <= len(order) <= MAX_GROUPS:
            self._findings.add_problem(
                f"{column.name} gives {len(order)} group(s), and there must be 2 to {MAX_GROUPS}.",
                failed_column=column.name,
            )
            return None
        values = encoder.encode(column, self._findings, "")
        group_per_category = np.full(len(encoder.categories) + 1, MISSING)
        group_per_category[order] = np.arange(len(order))
        groups = group_per_category[np.nan_to_num(values, nan=MISSING).astype(np.intp)]
        return encoder.select_categories([encoder.categories[k] for k in order]), groups, values

    def encode_covariate(self, column: Column, listed: Sequence[Any]) -> tuple[Encoder, Array]:
        """Encode a covariate as numbers, or as categories with the reference first."""
        if not listed and not self._is_categorical(column):
            encoder = self._fit_missing_codes(column, is_nominal=False).add_synonyms(column)
            return encoder, encoder.encode(column, self._findings, _NOT_A_NUMBER)
        nominal = self._fit_names(column, listed)
        occurring = [name for name in listed if nominal.find_category(name) is not None]
        if order := self._find_listed("levels", column, nominal, occurring or listed):
            nominal = nominal.select_categories([nominal.categories[k] for k in order])
        else:
            nominal = sort_categories(column, nominal)
        return nominal, nominal.encode(column, self._findings, _NOT_A_LEVEL)

    def encode_weights(self, column: Column) -> Array:
        encoder = self._fit_missing_codes(column, is_nominal=False)
        return encoder.encode(column, self._findings, WEIGHT_RULE)

    def encode_identifiers(self, column: Column) -> Array:
        """Number the clusters or the strata from 0."""
        check_identifiers(column, self._findings)
        return self._fit_names(column).encode(column, self._findings, "")

    def _fit_names(self, column: Column, listed: Sequence[Any] = ()) -> CategoryEncoder:
        if listed:  # then no other name is fitted, and so none is suspect
            return fit_nominal_encoder(column, self._fit_declared(column, is_nominal=True), listed)
        base = self._fit_missing_codes(column, is_nominal=True)
        is_na_valid = "NA" in find_abbreviations(column)  # unless `base` has it as missing
        return fit_nominal_encoder(column, base, ["NA"] if is_na_valid else [])

    def _fit_declared(self, column: Column, is_nominal: bool) -> NumberEncoder:
        codes = parse_codes(self._missing.named.get(column.name, ()))
        encoder = NumberEncoder().add_missing(column, codes)
        return encoder if is_nominal else encoder.fit_number_format(column, self._findings)

    def _fit_missing_codes(self, column: Column, is_nominal: bool) -> NumberEncoder:
        """Return an encoder with the column's missing codes, and report the undeclared ones.

        Those count as missing too, so that they cause no further findings. Every value is valid
        in a column whose declaration is exhaustive.
        """
        encoder = self._fit_declared(column, is_nominal)
        if column.name in self._missing.exhaustive:
            return encoder

        def report(evidence: str, cells: Sequence[Any]) -> NumberEncoder:
            self._findings.add_suspects(evidence, column, cells)
            return encoder.add_missing(column, map(parse_cell, cells))

        # Another column's missing code is missing here too if its value label says so.
        declared = NumberEncoder().add_missing(column, self._all_codes).missing
        nonresponses = map(parse_cell, find_nonresponses(column, encoder))
        encoder = encoder.add_missing(column, declared.intersection(nonresponses, column.labels))
        abbreviations = find_abbreviations(column)  # among which DK is Denmark
        suspects = [
            cell for cell in find_nonresponses(column, encoder) if cell not in abbreviations
        ]
        encoder = report(LABELLED, suspects)
        if "NA" in abbreviations and "na" not in encoder.missing:
            encoder = report(_AMBIGUOUS_NA, ["NA"])
        if column.name not in self._missing.named and self._all_codes:
            encoder = report(DECLARED_ELSEWHERE, _find_foreign(column, encoder, self._all_codes))
        distant = find_distant_codes(_get_valid_numbers(column, encoder), is_nominal)
        return report(DISTANT, [code for code in distant if code not in column.labels])

    def _find_listed(
        self, option: str, column: Column, encoder: CategoryEncoder, listed: Sequence[Any]
    ) -> list[int]:
        indices = []
        for name in listed:
            if (index := encoder.find_category(name)) is None:
                hint = suggestion(str(name), encoder.categories)
                problem = f"{option}: {column.name} is never {format_label(name)!r}.{hint}"
                self._findings.add_problem(problem, failed_column=column.name)
            elif index in indices:
                problem = f"{option} names {encoder.categories[index]} twice."
                self._findings.add_problem(problem, failed_column=column.name)
            else:
                indices.append(index)
        return indices

    def _is_categorical(self, column: Column) -> bool:
        """It is if it is typed so, has no number, or has a label for each code and no order."""
        if column.is_categorical:
            # pandas makes a categorical of an age in which only "90 or older" has a label.
            are_words = [isinstance(name, str) for name in column.rows.categories.tolist()]
            return not any(are_words) or are_words.count(False) <= _MAX_UNLABELLED_LEVELS
        if column.is_numeric and not column.labels:
            return False
        encoder = self._fit_declared(column, is_nominal=True)
        encoder = encoder.fit_number_format(column, Findings())
        values = set(column.parse(encoder.number_format)) - encoder.missing
        values -= set(map(parse_cell, find_nonresponses(column, encoder)))
        numbers = {value for value in values if isinstance(value, float)}
        is_nominal = column.name not in column.origin.ordered_columns
        return not numbers or (is_nominal and numbers <= column.labels.keys())


def _find_foreign(column: Column, encoder: Encoder, codes: set[Value]) -> list[Any]:
    """Return the other columns' missing `codes` that are words here, or outermost numbers."""
    numbers = _get_valid_numbers(column, encoder)
    foreign: list[Any] = [c for c in find_outer_codes(numbers, codes) if (numbers == c).any()]
    words = {code for code in codes - encoder.missing - BLANKS if isinstance(code, str)}
    if words and not column.is_numeric:
        cells = zip(column.cells, column.normalized_cells, strict=True)
        foreign += [cell for cell, text in cells if text in words]
    return foreign


def _get_valid_numbers(column: Column, encoder: Encoder) -> Array:
    numbers = column.get_numbers(encoder.number_format)
    codes = [code for code in encoder.missing if not isinstance(code, str)]
    return numbers[~np.isin(numbers, codes)] if codes else numbers
