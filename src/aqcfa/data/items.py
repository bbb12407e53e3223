"""Encode the items, and check that their codes are responses in the right order."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aqcfa.data.cells import BLANKS, BOOLEANS, Value, format_cell, normalize_text, parse_cell
from aqcfa.data.columns import Column
from aqcfa.data.declarations import Declaration, parse_codes
from aqcfa.data.encoders import CategoryEncoder, Encoder, NumberEncoder
from aqcfa.data.findings import Findings
from aqcfa.data.missing_codes import DISTANT, LABELLED, find_distant_codes, find_nonresponses
from aqcfa.data.ordering import find_scrambled_items
from aqcfa.data.responses import Tally, check_codes, tally
from aqcfa.data.strays import Coded, find_stray_codes
from aqcfa.data.totals import refuse_totals
from aqcfa.errors import DataError

_MAX_RATING_CODES = 15  # integers with more distinct values are no rating scale
_NO_ORDER = (
    "The order of text is unknown. If such a cell means no response, declare it in --missing. "
    "Otherwise list the responses from low to high in --levels, or use an ordered categorical."
)
_NOT_A_LEVEL = "Add such a cell to --levels, or declare it in --missing."


class ItemBlock:
    """The items' encoders, and what they make of the rows.

    Attributes:
        encoders: By item. One with categories gives their indices, and the others numbers.
        values: [row, item], with NaN for a missing response.
        distant_items: The continuous ones in which `check_scores` suspects a missing code.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        missing: Declaration,
        levels: Declaration,
        findings: Findings,
    ) -> None:
        self._columns = columns
        self._missing = missing
        self._findings = findings
        self._names = [column.name for column in columns]
        self._declared_order: set[int] = set()  # the items whose categories `levels` lists
        self.distant_items: list[str] = []
        default_codes = parse_codes(missing.default)
        self.encoders: list[Encoder] = []
        for column in columns:
            is_named = column.name in missing.named
            codes = parse_codes(missing.named[column.name]) if is_named else default_codes
            encoder: Encoder = NumberEncoder().add_missing(column, codes)
            self.encoders.append(encoder.fit_number_format(column, findings, is_item=True))
        pairs = zip(columns, self.encoders, strict=True)
        refuse_totals(np.array([c.get_numbers(encoder.number_format) for c, encoder in pairs]).T)
        encoded = []
        for j, column in enumerate(columns):
            self.encoders[j] = encoder = self._fit_categories(j, levels)
            remedy = _NOT_A_LEVEL if isinstance(encoder, CategoryEncoder) else _NO_ORDER
            encoded.append(encoder.encode(column, findings, remedy))
        self.values: NDArray[np.float64] = np.array(encoded).T

    @property
    def scales(self) -> list[tuple[str, ...] | None]:
        """By item: its categories, or None if its numbers give the order."""
        return [e.categories if isinstance(e, CategoryEncoder) else None for e in self.encoders]

    def _fit_categories(self, j: int, levels: Declaration) -> Encoder:
        column = self._columns[j]
        encoder = self.encoders[j]
        names = levels.get_list(column.name)
        if names and not _levels_apply(column, encoder, names):
            if column.name in levels.named:
                self._findings.add_problem(
                    f"levels lists words for {column.name}, whose cells are numbers without "
                    "those labels. List its codes from low to high, or leave it out."
                )
            names = []
        if nonresponses := find_nonresponses(column, encoder):
            listed = set(map(parse_cell, names))
            suspects = [c for c in nonresponses if listed.isdisjoint(_list_spellings(column, c))]
            self._findings.add_suspects(LABELLED, column, suspects)
            encoder = encoder.add_missing(column, map(parse_cell, suspects))
        if names:
            self._declared_order.add(j)
        elif column.is_categorical and column.rows.dtype.ordered:
            names = _list_categories(column, encoder)
        if len(set(map(parse_cell, names))) < len(names):
            self._findings.add_problem(f"The levels of {column.name} repeat a response: {names}.")
        valid = [format_cell(name) for name in names if parse_cell(name) not in encoder.missing]
        return (encoder.select_categories(valid) if valid else encoder).add_synonyms(column)

    def tally_ordinal(self) -> Tally:
        """Rank the values, and report each item whose values are not ordinal codes."""
        try:
            return tally(self._names, self.values.T)
        except DataError:
            for name, values in zip(self._names, self.values.T, strict=True):
                try:
                    check_codes(name, np.unique(values[~np.isnan(values)]))
                except DataError as error:
                    self._findings.add_problem(str(error), failed_column=name)
                    values[:] = np.nan
            return tally(self._names, self.values.T)

    def check_scores(self) -> None:
        """Check continuous items: together if all are ratings, and otherwise one by one."""
        try:
            tallied = tally(self._names, self.values.T)
        except DataError:
            tallied = None
        if tallied and max(map(len, tallied.counts)) <= _MAX_RATING_CODES:
            self.check_ratings(tallied)
            return
        for column, scale, values in zip(self._columns, self.scales, self.values.T, strict=True):
            if scale is None and column.name not in self._missing.exhaustive:
                codes = find_distant_codes(values)
                self._findings.add_suspects(DISTANT, column, codes)
                if codes:
                    self.distant_items.append(column.name)
                    values[np.isin(values, codes)] = np.nan

    def check_ratings(self, tallied: Tally) -> None:
        """Check the order of each item for which `levels` does not state it."""
        unchecked = [
            j
            for j, name in enumerate(self._names)
            if j not in self._declared_order and name not in self._findings.failed_columns
        ]
        ranks = tallied.ranks
        if not (answered := ranks.max(axis=1, initial=-1) >= 0).all():
            ranks = ranks[answered]
        alphabetical = [j for j in unchecked if self._is_alphabetical(j, tallied)]
        if alphabetical and find_scrambled_items(ranks, alphabetical):
            for j in alphabetical:
                self._findings.add_problem(
                    f"{self._names[j]} has {', '.join(self._list_labels(j, tallied))}.",
                    "These categories are in alphabetical order, which the responses contradict. "
                    "List them from low to high in --levels.",
                )
            return
        scales = self.scales
        codes = {j: _number_categories(scale) for j in unchecked if (scale := scales[j])}
        counts = {j: tallied.counts[j] for j in unchecked}
        for j, numbers in codes.items():
            counts[j] = {numbers[index]: count for index, count in counts[j].items()}
        for evidence, found in find_stray_codes(Coded(ranks, counts)).items():
            for j in sorted(found):
                values = [codes[j].index(c) if j in codes else c for c in sorted(found[j])]
                names = [scale[value] for value in values] if (scale := scales[j]) else values
                self._findings.add_suspects(evidence, self._columns[j], names)
                self.values[np.isin(self.values[:, j], values), j] = np.nan

    def has_any_response(self, codes: set[Value]) -> bool:
        """Say whether one of `codes` is a valid response to some item."""
        for scale, values in zip(self.scales, self.values.T, strict=True):
            used = np.unique(values[~np.isnan(values)]).tolist()
            if not codes.isdisjoint([parse_cell(scale[int(k)]) for k in used] if scale else used):
                return True
        return False

    def _list_labels(self, j: int, tallied: Tally) -> list[str]:
        encoder = self.encoders[j]
        if isinstance(encoder, CategoryEncoder):
            return [encoder.categories[index] for index in tallied.counts[j]]
        labels = self._columns[j].labels
        return [labels.get(code, "") for code in tallied.counts[j]] if labels else []

    def _is_alphabetical(self, j: int, tallied: Tally) -> bool:
        """Stata's `encode` and R's `factor` number text in that order unless told otherwise."""
        labels = list(map(normalize_text, self._list_labels(j, tallied)))
        are_words = all(label[:1].isalpha() for label in labels)
        return len(labels) > 2 and are_words and labels == sorted(labels)


def _list_spellings(column: Column, cell: Any) -> list[Value]:
    value = parse_cell(cell)
    return [value, parse_cell(column.labels[value])] if value in column.labels else [value]


def _levels_apply(column: Column, encoder: Encoder, names: Sequence[Any]) -> bool:
    """Levels that are all words are not meant for an item that has none, in cells or labels."""
    listed = set(map(parse_cell, names))
    if not all(isinstance(name, str) for name in listed):
        return True
    values = set(column.parse(encoder.number_format)) - BLANKS - encoder.missing
    spellings = {spelling for value in values for spelling in _list_spellings(column, value)}
    has_words = any(isinstance(value, str) and value not in BOOLEANS for value in values)
    return has_words or not listed.isdisjoint(spellings)


def _list_categories(column: Column, encoder: Encoder) -> list[Any]:
    """Return an ordered categorical's levels, or none if they are numbers in ascending order."""
    names = [
        name
        for name in column.rows.categories.tolist()
        if parse_cell(name) not in encoder.missing and parse_cell(name) not in BLANKS
    ]
    values = list(map(parse_cell, names))
    are_numbers = all(isinstance(value, float) for value in values)
    return [] if are_numbers and values == sorted(values) else names


def _number_categories(names: Sequence[str]) -> list[int]:
    """Recover the codes behind a categorical, in which pandas leaves unlabelled ones as numbers."""
    values = list(map(parse_cell, names))
    known = [(k, int(v)) for k, v in enumerate(values) if isinstance(v, float) and v.is_integer()]
    codes = list(range(1, len(names) + 1))
    for index, code in known:
        start = 0 if (index, code) == known[0] and code <= index + 1 else index
        codes[start:] = range(code - index + start, code - index + len(names))
    is_ascending = all(low < high for low, high in pairwise(codes))
    return codes if is_ascending else list(range(1, len(names) + 1))
