"""Answers taken as numbers on an interval scale, or only their covariances."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import isnan
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from aqcfa.data.cells import parse_cell
from aqcfa.data.origin import Origin
from aqcfa.data.people import People
from aqcfa.data.responses import Responses
from aqcfa.errors import DataError
from aqcfa.kernels.layout import MISSING

if TYPE_CHECKING:  # it imports pandas, which the estimators do without
    from aqcfa.data.encoders import Encoder

_LARGEST_SCORE, _SMALLEST_SPREAD = 1e30, 1e-30  # eighth powers of scores must stay in range


@dataclass(frozen=True, eq=False)
class ContinuousSample:
    items: tuple[str, ...]
    n: int
    unbiased: NDArray[np.float64]  # the covariances, with the divisor n - 1
    # The complete rows, but for NaN where a group was not given an item; None for a matrix.
    rows: NDArray[np.float64] | None = None
    kept: NDArray[np.bool_] = field(default_factory=lambda: np.ones(0, np.bool_))  # by input row
    row_labels: Any = None  # the input's index, where it has one
    weights: NDArray[np.float64] | None = None  # by complete row
    people: People | None = None
    reversed_items: tuple[str, ...] = ()  # their scores are negated
    files: tuple[Path, ...] = ()  # that the data and the model were read from
    origin: Origin = field(default_factory=Origin)
    encoders: Mapping[str, "Encoder"] = field(default_factory=dict)  # by item
    # By group, [row, item]: the encoded responses before listwise deletion, if it deleted any.
    before_deletion: tuple[NDArray[np.float64], ...] = ()

    empty_categories = 0

    @property
    def dropped_rows(self) -> NDArray[np.intp]:
        return np.flatnonzero(~self.kept)

    @property
    def total(self) -> float:
        """Return the sum of the weights. It differs from `n` only in a weighted sample's group."""
        return self.n if self.weights is None else float(self.weights.sum())

    @property
    def person_lines(self) -> NDArray[np.intp]:
        return np.arange(self.n)

    def means(self, purpose: str) -> NDArray[np.float64]:
        return self.average(self._scores(purpose))

    def average(self, by_row: NDArray[np.float64]) -> NDArray[np.float64]:
        weights = np.ones(self.n) if self.weights is None else self.weights
        return np.asarray(weights @ by_row / self.total)

    def centred(self, purpose: str) -> NDArray[np.float64]:
        return np.asarray(self._scores(purpose) - self.means(purpose))

    def _scores(self, purpose: str) -> NDArray[np.float64]:
        if self.rows is None:
            raise DataError(f"{purpose} need each person's scores, and the data are a matrix.")
        return self.rows

    @cached_property
    def by_group(self) -> tuple["ContinuousSample", ...]:
        if self.people is None or not self.people.labels:
            return (self,)
        assert self.rows is not None
        assert self.weights is not None
        parts = ((self.rows[members], self.weights[members]) for members in self.people.members())
        return tuple(
            replace(
                self,
                n=len(rows),
                unbiased=weighted_covariances(rows, weights),
                rows=rows,
                kept=np.ones(len(rows), np.bool_),
                row_labels=None,
                weights=weights,
                people=None,
            )
            for rows, weights in parts
        )

    def ranks_used(self) -> tuple[tuple[int, ...], ...]:
        """Give one rank to each item that was given."""
        assert self.rows is not None
        return tuple(() if absent else (0,) for absent in np.isnan(self.rows[0]))

    def narrowed(self, items: Collection[str]) -> "ContinuousSample":
        assert self.rows is not None
        columns = [self.items.index(item) for item in items]
        _check_scores(list(items), rows := self.rows[:, columns], rows)
        unbiased = self.unbiased.take(columns, axis=0).take(columns, axis=1)
        return replace(self, items=tuple(items), rows=rows, unbiased=unbiased)


def weighted_covariances(
    rows: NDArray[np.float64], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """A score that a group lacks counts as the mean of the others."""
    shares, given = weights / weights.sum(), ~np.isnan(rows)
    filled = np.where(given, rows, 0.0)
    centred = filled - shares @ filled / np.maximum(shares @ given, 1e-300)
    centred *= given * np.sqrt(shares)[:, None]
    return np.asarray(centred.T @ centred * (len(rows) / max(len(rows) - 1, 1)))


def complete_rows(
    items: Sequence[str], values: NDArray[np.float64], kept: NDArray[np.bool_] | None = None
) -> ContinuousSample:
    """Keep these rows, or else those that have no NaN."""
    kept = np.asarray(~np.isnan(values).any(axis=1)) if kept is None else kept
    _check_scores(items, rows := values if kept.all() else values[kept], values)
    centred = rows - np.ones(len(rows)) @ rows / len(rows)
    return ContinuousSample(
        tuple(items), len(rows), centred.T @ centred / (len(rows) - 1), rows, kept
    )


def _check_scores(
    items: Sequence[str], rows: NDArray[np.float64], values: NDArray[np.float64]
) -> None:
    if len(rows) <= len(items):
        absent = np.isnan(values).sum(axis=0)
        worst = f" {items[absent.argmax()]} is missing in {absent.max()}." if absent.any() else ""
        raise DataError(
            f"{len(rows)} of the {len(values)} rows are complete, and the covariances of "
            f"{len(items)} items need at least {len(items) + 1}.{worst}"
        )
    ends = np.fmin.reduce(rows).tolist(), np.fmax.reduce(rows).tolist()
    for item, low, high in zip(items, *ends, strict=True):
        if max(-low, high) > _LARGEST_SCORE:
            raise DataError(f"{item} has the value {max(low, high, key=abs):g}, which is no score.")
        if isnan(low):
            raise DataError(f"{item} has no answers.")
        if high - low < _SMALLEST_SPREAD:
            raise DataError(f"Every answer to {item} in the complete rows is {low:g}.")


def scale_scores(answers: Sequence[str]) -> NDArray[np.float64]:
    """Score answers that are listed from low to high: by their codes, or else as 1, 2, 3, ..."""
    meanings = [parse_cell(answer) for answer in answers]
    if all(isinstance(code, float) for code in meanings):
        for codes in (np.array(meanings, np.float64), -np.array(meanings, np.float64)):
            if (np.diff(codes) > 0).all():
                return codes
    return np.arange(1.0, len(answers) + 1)


def score_categories(indices: NDArray[np.float64], names: Sequence[str]) -> NDArray[np.float64]:
    """Return the score of each index into the categories `names`. NaN stays NaN."""
    scores = np.append(scale_scores(names), np.nan)
    return scores[np.nan_to_num(indices, nan=MISSING).astype(np.intp)]


def pattern_scores(responses: Responses) -> NDArray[np.float64]:
    """Return the answers' scores as [pattern, item], with NaN for a missing answer."""
    by_scale = {
        scale: np.append(scale_scores(scale), np.nan) for scale in set(responses.categories)
    }
    columns = zip(responses.categories, responses.patterns.T, strict=True)
    return np.array([by_scale[scale][ranks] for scale, ranks in columns]).T


def as_continuous(data: Responses | ContinuousSample) -> ContinuousSample:
    if isinstance(data, ContinuousSample):
        return data
    values = pattern_scores(data)[data.row_patterns]
    values[data.row_patterns == MISSING] = np.nan
    return complete_rows(data.items, values)
