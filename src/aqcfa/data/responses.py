"""Code answers as ranks, and collapse equal rows into patterns."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aqcfa.data.origin import Origin
from aqcfa.data.people import People
from aqcfa.errors import DataError
from aqcfa.kernels.layout import MISSING

if TYPE_CHECKING:  # it imports pandas, which the estimators do without
    from aqcfa.data.encoders import Encoder

MOST_CATEGORIES = 30
_CELLS_AT_ONCE = 50_000  # so many fit a processor's cache


@dataclass(frozen=True, eq=False)
class Responses:
    items: tuple[str, ...]
    categories: tuple[tuple[str, ...], ...]  # by item: the answers that occur, ascending
    unused: dict[str, tuple[str, ...]]  # the answers on an item's scale that nobody gave
    patterns: NDArray[np.int8]  # [pattern, item]: the rank among `categories`, or MISSING
    counts: NDArray[np.float64]  # [pattern]: its people, or the sum of their weights
    row_patterns: NDArray[np.intp]  # by row of the input: its pattern, or MISSING if it is empty
    row_labels: Any = None  # the input's index, where it has one
    reversed_items: tuple[str, ...] = ()  # their categories descend
    covariates: NDArray[np.float64] | None = None  # [pattern, covariate]
    people: People | None = None  # with groups, the patterns run group by group
    files: tuple[Path, ...] = ()  # that the data and the model were read from
    origin: Origin = field(default_factory=Origin)
    encoders: Mapping[str, "Encoder"] = field(default_factory=dict)  # by item
    # By group, [row, item]: the encoded responses before listwise deletion, if it deleted any.
    before_deletion: tuple[NDArray[np.float64], ...] = ()

    @cached_property
    def n(self) -> int:
        """Return the number of people."""
        return int(np.count_nonzero(self.row_patterns != MISSING))

    @cached_property
    def total(self) -> float:
        """Return the sum of the weights. It differs from `n` only in a weighted sample's group."""
        return float(self.counts.sum())

    @property
    def person_lines(self) -> NDArray[np.intp]:
        """Return each person's pattern."""
        return np.asarray(self.row_patterns[self.row_patterns != MISSING])

    @cached_property
    def by_group(self) -> tuple["Responses", ...]:
        """Return each group's rows, with all the items and the categories of all groups."""
        if self.people is None or not self.people.labels:
            return (self,)
        groups = []
        for members in self.people.members():
            lines = self.row_patterns[self.people.rows[members]]
            span = slice(lines.min(), lines.max() + 1)
            group = replace(
                self,
                patterns=self.patterns[span],
                counts=self.counts[span],
                row_patterns=lines - span.start,
                row_labels=None,
                covariates=None if self.covariates is None else self.covariates[span],
                people=None,
            )
            groups.append(group)
        return tuple(groups)

    def ranks_used(self) -> tuple[tuple[int, ...], ...]:
        return tuple(tuple(counts.nonzero()[0].tolist()) for counts in self.frequencies())

    def narrowed(self, cuts: Mapping[str, Sequence[int]]) -> "Responses":
        """Keep these items, and tell their answers apart only below these ranks."""
        columns, used = [self.items.index(item) for item in cuts], self.ranks_used()
        patterns, categories = self.patterns.take(columns, axis=1), []
        for k, (j, below) in enumerate(zip(columns, cuts.values(), strict=True)):
            names = self.categories[j]
            if len(below) < len(names) - 1:
                ranks = np.searchsorted(below, np.arange(len(names)), side="right")
                patterns[:, k] = np.append(ranks, MISSING)[patterns[:, k]]
                named = {ranks[rank]: names[rank] for rank in (*range(len(names)), *used[j])}
                names = tuple(named.values())
            categories.append(names)
        return replace(self, items=tuple(cuts), categories=tuple(categories), patterns=patterns)

    def has_declared_scale(self, item: str) -> bool:
        """Say whether `levels` or an ordered categorical listed the item's categories."""
        return hasattr(self.encoders.get(item), "categories")

    def get_scale(self, item: str) -> tuple[str, ...]:
        """Return an item's categories with the unused ones, in their order before any reversal."""
        names = (*self.categories[self.items.index(item)], *self.unused.get(item, ()))
        declared: tuple[str, ...] = getattr(self.encoders.get(item), "categories", ())
        return declared or tuple(sorted(names, key=float))

    def covariate_means(self) -> NDArray[np.float64]:
        assert self.covariates is not None
        return np.asarray(np.average(self.covariates, axis=0, weights=self.counts))

    def covariate_covariances(self) -> NDArray[np.float64]:
        assert self.covariates is not None
        return np.atleast_2d(np.cov(self.covariates.T, aweights=self.counts, ddof=0))

    @cached_property
    def threshold_items(self) -> NDArray[np.intp]:
        """Return the item of each threshold: one lies between every two answers that occur."""
        return np.repeat(np.arange(len(self.items)), [len(given) - 1 for given in self.categories])

    @cached_property
    def pair_counts(self) -> NDArray[np.float64]:
        """Return how many people answered both of each two items."""
        if (given := self.patterns != MISSING).all():
            return np.full((len(self.items),) * 2, self.total)
        answered = given.astype(np.float64)
        return np.asarray((answered.T * self.counts) @ answered)

    @property
    def empty_categories(self) -> int:
        return sum(len(answers) for answers in self.unused.values())

    @property
    def dropped_rows(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.row_patterns == MISSING)

    def cells(self) -> NDArray[np.intp]:
        """Return each answer's flat position in an [item, 1 + rank] table, with MISSING first."""
        width = max(map(len, self.categories)) + 1
        return np.asarray(self.patterns + np.arange(-MISSING, len(self.items) * width, width))

    def frequencies(self) -> NDArray[np.float64]:
        """Count the answers, as [item, rank]; zeros pad the rows."""
        items, width = len(self.items), max(map(len, self.categories)) + 1
        table = np.bincount(self.cells().ravel(), self.counts.repeat(items), items * width)
        return np.asarray(table.reshape(items, width)[:, 1:], np.float64)

    def reverse(self, items: Collection[str]) -> "Responses":
        """Turn these items' scales around. Each answer keeps its name."""
        if not items:
            return self
        patterns, categories = self.patterns.copy(), list(self.categories)
        for j in [self.items.index(item) for item in set(items)]:
            ranks = patterns[:, j]
            patterns[:, j] = np.where(ranks == MISSING, MISSING, len(categories[j]) - 1 - ranks)
            categories[j] = categories[j][::-1]
        turned = tuple(i for i in self.items if (i in items) != (i in self.reversed_items))
        return replace(self, patterns=patterns, categories=tuple(categories), reversed_items=turned)

    def check_usable(self) -> None:
        if cause := self.why_unusable():
            raise DataError(f"{cause} An item needs at least two different answers.")

    def why_unusable(self) -> str:
        """Name the items that cannot be fitted; the text is empty if there are none."""
        return " ".join(
            f"Every answer to {item} is {answers[0]}." if answers else f"{item} has no answers."
            for item, answers in zip(self.items, self.categories, strict=True)
            if len(answers) < 2
        )


class Tally(NamedTuple):
    ranks: NDArray[np.int8]  # [row, item]: the rank among the item's codes, or MISSING
    counts: list[dict[int, int]]  # by item: its codes, rising, and how often each occurs


def tally(items: Sequence[str], columns: NDArray[np.float64]) -> Tally:
    """Rank whole numbers, given as [item, row] with NaN for a missing answer."""
    ranks, counts = np.full(columns.shape, MISSING, np.int8), []
    step = 1 + _CELLS_AT_ONCE // max(columns.shape[1], 1)
    for some in (slice(j, j + step) for j in range(0, len(items), step)):
        part = np.ascontiguousarray(columns[some])
        codes, found = _different_values(items[some], part)
        counts += found
        # Among so few codes, counting is faster than searching. NaN reaches none, so is MISSING.
        for code in codes.T:
            ranks[some] += (part >= code[:, None]).view(np.int8)
    return Tally(ranks.T, counts)


def _different_values(
    items: Sequence[str], columns: NDArray[np.float64]
) -> tuple[NDArray[np.float64], list[dict[int, int]]]:
    """Return each item's codes, padded with NaN, and their counts."""
    ordered = np.sort(columns)
    is_last = ordered == ordered
    is_last[:, :-1] &= ordered[:, :-1] != ordered[:, 1:]
    owners, lasts = np.divmod(is_last.ravel().nonzero()[0], max(columns.shape[1], 1))
    values, sizes = ordered[owners, lasts], np.bincount(owners, minlength=len(items))
    if (most := sizes.max()) > MOST_CATEGORIES or not all(map(float.is_integer, values.tolist())):
        for j, item in enumerate(items):
            check_codes(item, values[owners == j])
    codes = np.full((len(items), most), np.nan)
    codes[np.arange(most) < sizes[:, None]] = values
    counts: list[dict[int, int]] = [{} for _ in items]
    before = [-1] * len(items)
    for j, code, last in zip(owners.tolist(), values.tolist(), lasts.tolist(), strict=True):
        counts[j][int(code)], before[j] = last - before[j], last
    return codes, counts


def code_answers(
    items: Sequence[str],
    columns: Sequence[NDArray[np.float64]],
    scales: Sequence[Sequence[str] | None],
) -> Responses:
    return code_tally(items, tally(items, np.asarray(columns, np.float64)), scales)


def code_tally(
    items: Sequence[str], tallied: Tally, scales: Sequence[Sequence[str] | None]
) -> Responses:
    """Name the answers and collapse the rows, leaving out those that are wholly empty.

    Where an item has a scale, its numbers are positions on that scale, from 0. The other items'
    numbers are their own codes, and lie on the scale that most of them use unless they start below
    it or miss it altogether.
    """
    kinds = [
        (tuple(counts), None if scale is None else tuple(scale))
        for counts, scale in zip(tallied.counts, scales, strict=True)
    ]
    unscaled = [given for given, scale in kinds if scale is None]
    users = Counter(chain.from_iterable(unscaled))
    shared = {code for code, count in users.items() if 2 * count > len(unscaled)}
    names = {kind: _names(*kind, shared) for kind in set(kinds)}
    categories, unused = zip(*(names[kind] for kind in kinds), strict=True)
    by_item = {item: answers for item, answers in zip(items, unused, strict=True) if answers}
    return Responses(tuple(items), categories, by_item, *_collapse(tallied.ranks))


def _names(
    given: tuple[int, ...], scale: tuple[str, ...] | None, shared: set[int]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Name the answers that were given, and the others on their scale."""
    if scale is not None:
        names = dict(enumerate(scale))
    elif shared.intersection(given) and given[0] >= min(shared):
        names = {code: str(code) for code in sorted({*given, *shared})}
    else:
        names = {code: str(code) for code in given}
    return tuple(map(names.pop, given)), tuple(names.values())


def _collapse(
    ranks: NDArray[np.int8],
) -> tuple[NDArray[np.int8], NDArray[np.float64], NDArray[np.intp]]:
    """Return the different rows in order, their counts, and which each row is."""
    columns = np.ascontiguousarray(ranks.T)
    # Without its sign MISSING is the highest, so the empty rows come last.
    answered = np.count_nonzero(columns.max(axis=0) != MISSING)
    order = np.lexsort(columns.view(np.uint8)[::-1])[:answered]
    ordered, is_first = columns.take(order, axis=1), np.ones(answered, np.bool_)
    is_first[1:] = (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)
    row_patterns = np.full(len(ranks), MISSING)
    row_patterns[order] = lines = is_first.cumsum() - 1
    patterns = np.ascontiguousarray(ordered.compress(is_first, axis=1).T)
    return patterns, np.bincount(lines).astype(np.float64), row_patterns


def check_codes(item: str, codes: NDArray[np.float64]) -> None:
    if len(codes) > MOST_CATEGORIES:
        raise DataError(
            f"{item} has {len(codes)} different values, so it looks continuous. "
            f"An ordinal item may have up to {MOST_CATEGORIES}."
        )
    for value in codes.tolist():
        if not value.is_integer():
            raise DataError(
                f"{item} has the value {value:g}. Response codes must be whole numbers."
            )
