"""Test whether an item's codes are in the order that the other items' responses imply."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from aqcfa.kernels.layout import MISSING

_MOST_ROWS = 1000  # of those with a suspect code, and of the others
_MAX_NONRESPONSE_RATE = 0.1
_MIN_SUSPECT_ROWS = 8  # for their mean to be roughly normal
_MAX_CORRESPONDENCE_ROWS = 5000
_SCRAMBLED_Z = 2.5

Floats: TypeAlias = NDArray[np.float32]  # enough for a z, at half the time


class Order(NamedTuple):
    """z is positive where those who gave the suspect codes lie beyond their neighbours."""

    pooled: float
    by_item: dict[int, float]
    log_likelihood_ratio: float  # positive where they are more like the average respondent


def end_order(
    ranks: NDArray[np.int8], neighbours: Mapping[int, int], side: int, extremity: float = 1.0
) -> Order:
    """Compare the people beyond an item's neighbouring rank with those at it, on the other items.

    `ranks` is [row, item], and `side` is 1 for the high end and -1 for the low. The other items
    keep their suspects: people who favour a scale's ends would look out of order without them. But
    a person whose other answers are all suspects may have skipped the page, and is left out of
    both groups. A pair of items is weighted by a correlation that the suspects cannot sway, and
    the variance is summed by person. `extremity` is that of `_compare_with_average`.
    """
    tested, edges = np.array(list(neighbours)), np.array([[*neighbours.values()]], np.int8).T
    ranks = np.ascontiguousarray(ranks.T)  # numpy is quick along a long last axis
    part = ranks[tested]
    beyond = (part > edges) if side > 0 else (part < edges) & (part != MISSING)
    people = np.ones(ranks.shape[1], np.float32)
    if len(people) > _MOST_ROWS:
        rows, people = _some_rows(np.asarray(beyond.any(axis=0)))
        ranks, part, beyond = (table.take(rows, axis=1) for table in (ranks, part, beyond))
    given = ranks != MISSING
    sound = given.copy()
    sound[tested] &= ~beyond
    clipped = np.minimum(part, edges) if side > 0 else np.maximum(part, edges)
    others, trusted = _Scores(ranks, given, people), _Scores(ranks, sound, people)
    merged = _Scores(clipped, given[tested], people)
    # [tested item, other item]: a correlation, over the other item's standard deviation
    weights = merged.weighted @ trusted.centred.T
    weights *= merged.scales[:, None] * (side * trusted.scales * others.scales / trusted.counts)
    weights[np.arange(len(tested)), tested] = 0

    count = sound.sum(axis=0, dtype=np.int16)
    # The suspects and their neighbours, as [group, tested item, row]
    groups = np.array([beyond & (count > 0), (part == edges) & (count > 1)], np.float32)
    groups *= people
    log_likelihood_ratio = 0.0
    is_rare = groups[0].sum() <= _MAX_NONRESPONSE_RATE * len(tested) * people.sum()
    if is_rare and np.count_nonzero(groups[0].any(axis=0)) >= _MIN_SUSPECT_ROWS:
        log_likelihood_ratio = _compare_with_average(groups, weights, trusted, extremity)
    sizes = groups @ others.usable.T
    of_both = np.maximum(sizes[0] + sizes[1], 1)
    share, mean = sizes[0] / of_both, (groups[0] + groups[1]) @ others.centred.T / of_both
    contrasts = weights * np.array([1 - share, -share])
    by_person = contrasts @ others.centred
    by_person -= others.sum_where_usable(contrasts * mean)
    by_person *= groups
    terms = np.empty((1 + len(tested), len(people)), np.float32)  # the first are the pooled ones
    np.add(by_person[0], by_person[1], out=terms[1:]).sum(axis=0, out=terms[0])
    pooled, *by_item = (terms.sum(axis=1) / np.sqrt(np.vecdot(terms, terms) + 1e-6)).tolist()
    return Order(pooled, dict(zip(neighbours, by_item, strict=True)), log_likelihood_ratio)


def _compare_with_average(
    groups: Floats, weights: Floats, valid: "_Scores", extremity: float
) -> float:
    """Return the log-likelihood ratio of "the code says nothing" to "it is the scale's end".

    A group's position m is the regression through the origin of its other responses on their
    weights. Suspect responses are left out, so that respondents who often give the code do not
    look extreme for that. The suspects' m is 0 if the code says nothing. At the end of a scale it
    is e, the neighbours' m times `extremity`. The ratio is e (e - 2 m) / (2 Var(m - e)). It is 0
    where m is clearly negative, as it is for respondents who favour both ends of a scale.

    Args:
        groups: [suspects or neighbours, tested item, row]: the respondents that a row stands for.
        weights: [tested item, other item].
        valid: The responses that are not suspect.
        extremity: 1, or more to assume that an end lies so far beyond its neighbour.
    """
    numerators = (groups * (weights @ valid.centred)).sum(axis=1)
    information = valid.sum_where_usable((weights / valid.scales) ** 2)
    denominators = (groups * information).sum(axis=1)
    totals = denominators.sum(axis=1)
    if not totals.all():
        return 0.0
    positions = numerators.sum(axis=1) / totals
    suspect, neighbour = positions.tolist()
    expected = neighbour * extremity
    if not -expected / 2 < suspect < neighbour:
        return 0.0
    residuals = (numerators - positions[:, None] * denominators) / totals[:, None]
    errors = residuals[0] - residuals[1] * extremity
    # A few suspects can agree by chance, so each counts as at least as variable as a neighbour.
    min_variance = residuals[1] @ residuals[1] * (1 + totals[1] / totals[0])
    variance = max(errors @ errors, min_variance) + 1e-12
    return float(expected * (expected - 2 * suspect) / (2 * variance))


def _some_rows(suspect: NDArray[np.bool_]) -> tuple[NDArray[np.intp], Floats]:
    """Thin a large sample, but not its rare suspects. Say for how many people each row stands."""
    kinds = [rows for rows in (np.flatnonzero(suspect), np.flatnonzero(~suspect)) if len(rows)]
    taken = [rows[:: -(-len(rows) // _MOST_ROWS)] for rows in kinds]
    people = np.array([len(a) / len(b) for a, b in zip(kinds, taken, strict=True)], np.float32)
    return np.concatenate(taken), np.repeat(people, list(map(len, taken)))


class _Scores:
    """Ranks less their item's mean, as [item, row], and 0 where they are not usable."""

    def __init__(self, ranks: NDArray[np.int8], usable: NDArray[np.bool_], people: Floats) -> None:
        self._all_usable = usable.all()  # then one line of ones stands for all items
        self.usable = (usable[:1] if self._all_usable else usable).astype(np.float32)
        self.counts = np.maximum(self.usable @ people, 1)
        self.centred = (ranks * usable.view(np.int8)).astype(np.float32)
        self.centred -= (self.centred @ people / self.counts)[:, None]
        if not self._all_usable:
            self.centred *= self.usable
        self.weighted = self.centred * people
        self.scales = (np.vecdot(self.weighted, self.centred) / self.counts + 1e-6) ** -0.5

    def sum_where_usable(self, by_item: Floats) -> Floats:
        """Turn a last axis of items into one of rows."""
        sums = by_item.sum(axis=-1, keepdims=True) if self._all_usable else by_item @ self.usable
        return np.asarray(sums)


def find_scrambled_items(ranks: NDArray[np.int8], items: Sequence[int]) -> list[int]:
    """Return those of `items` along whose categories the trait both rises and falls.

    The trait is the first dimension of a multiple correspondence analysis, which assumes no order
    of any item's categories. Each item's own share is taken out of it. Adjacent categories are
    compared by a two-sample z.

    Args:
        ranks: [row, item]: the index of each response's category, or MISSING.
        items: The indices of the items to test.
    """
    ranks = ranks[:: 1 + len(ranks) // _MAX_CORRESPONDENCE_ROWS]
    indicators = [1.0 * (column[:, None] == np.unique(column[column >= 0])) for column in ranks.T]
    standardized = [_standardize_indicators(block) for block in indicators]
    stacked = np.hstack(standardized)
    direction = np.linalg.eigh(stacked.T @ stacked)[1][:, -1]
    ends = np.cumsum([block.shape[1] for block in indicators])
    shares = [b @ w for b, w in zip(standardized, np.split(direction, ends[:-1]), strict=True)]
    trait = stacked @ direction
    scrambled = []
    for j in items:
        rest = trait - shares[j]
        counts = indicators[j].sum(axis=0)
        errors = rest.std() * np.sqrt(1 / counts[1:] + 1 / counts[:-1])
        differences = np.diff(rest @ indicators[j] / counts)
        if (differences > _SCRAMBLED_Z * errors).any() and (
            differences < -_SCRAMBLED_Z * errors
        ).any():
            scrambled.append(j)
    return scrambled


def _standardize_indicators(indicators: NDArray[np.float64]) -> NDArray[np.float64]:
    """Centre [row, category] among the rows that responded, and divide by the counts' roots."""
    counts = indicators.sum(axis=0)
    expected = np.outer(indicators.sum(axis=1), counts / max(counts.sum(), 1))
    return np.asarray((indicators - expected) / np.sqrt(counts))
