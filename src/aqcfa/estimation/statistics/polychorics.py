"""Thresholds from each item's answers, then correlations from each pair's (Olsson, 1979)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aqcfa.data.responses import Responses
from aqcfa.errors import DataError
from aqcfa.estimation.start import approximate_polychorics, cumulative_shares
from aqcfa.estimation.statistics.bivariate import (
    BEYOND,
    LARGEST,
    Cuts,
    fit_correlations,
    normal_density,
    score_terms,
)
from aqcfa.estimation.statistics.crosstabs import count_tables, fill_corner, one_sided
from aqcfa.estimation.statistics.influence import Influence
from aqcfa.model.blocks import invert
from aqcfa.model.links import normal_quantile
from aqcfa.model.structure import Cells, lower_cells
from aqcfa.model.table import Array, Mask

_CELLS_AT_ONCE = 2**15
_UNINFORMED = 1e6  # a sampling variance that says that the table has no information
_UNDEFINED = (
    "have no polychoric correlation: too few people answered both, or they all gave one of them "
    "the same answer. The estimator aq needs no such pairs"
)
_PERFECT = "have a perfect polychoric correlation. Drop one of them"


@dataclass(frozen=True, eq=False)
class Polychorics:
    """The statistics are the thresholds, and then the correlations below the diagonal."""

    thresholds: Array
    correlations: Array  # [item, item]
    variances: Array  # by statistic: N times its sampling variance
    influence: Influence
    empty_cells: NDArray[np.intp]  # by pair of items
    adjusted: tuple[tuple[str, str], ...]  # the pairs whose table had half a person moved
    weightless: tuple[tuple[str, str], ...]  # those of them whose variance is as good as infinite
    threshold_order: NDArray[np.intp]  # each threshold's place among the model's

    @cached_property
    def covariance(self) -> Array:
        """Return N times the statistics' sampling covariance. It is large."""
        return self.influence.among(slice(None))

    @cached_property
    def precision(self) -> Array | None:
        """Return the inverse of `covariance`, if it has one."""
        return inverted[0] if (inverted := invert(self.covariance)) else None

    def with_first(self, chosen: Mask) -> "Polychorics":
        """Move these thresholds before the others."""
        if chosen.all():
            return self
        cuts = np.argsort(~chosen, kind="stable")
        order = np.concatenate([cuts, np.arange(len(cuts), len(self.variances))])
        first, second = self.influence.items
        influence = replace(
            self.influence, items=(first[order], second[order]), tables=self.influence.tables[order]
        )
        return replace(
            self,
            thresholds=self.thresholds[cuts],
            variances=self.variances[order],
            influence=influence,
            threshold_order=cuts,
        )


class _Univariate(NamedTuple):
    """What each item's answers alone give, padded to the item with the most categories."""

    cuts: Array  # [item, threshold]
    is_threshold: NDArray[np.bool_]
    influence: Array  # [item, threshold, rank]; the last rank is a missing answer


def estimate_polychorics(responses: Responses, weighted: bool) -> Polychorics:
    """Use, for each statistic, everybody who answered its item or items.

    Empty cells can leave a table's likelihood with no maximum. Its correlation then comes from
    the table with half a person moved. If the fit is `weighted` and the table is larger than two
    by two, it keeps the boundless variance of the table as it was, and so gets no weight.
    """
    pairs = first, second = lower_cells(len(responses.items), diagonal=False)
    shares, with_missing = cumulative_shares(responses), count_tables(responses, pairs)
    univariate = _univariate(responses, *shares)
    counts, sizes = with_missing[:, :-1, :-1], univariate.is_threshold.sum(axis=1) + 1
    cells, (falling, rising) = sizes[first] * sizes[second], one_sided(counts)
    _refuse(responses, pairs, falling & rising, _UNDEFINED)
    fitted = counts.copy()

    def adjust(chosen: NDArray[np.bool_]) -> None:
        perfect = np.zeros_like(chosen)
        for k in chosen.nonzero()[0]:
            perfect[k] = not fill_corner(fitted[k] if falling[k] else fitted[k, ::-1])
        _refuse(responses, pairs, perfect, _PERFECT)

    adjust(fourfold := (falling | rising) & (cells == 4))
    start = approximate_polychorics(responses, *shares)[pairs]
    values, influence = _fit_pairs(univariate, pairs, fitted, counts, start)
    variances = np.einsum("tab,tab->t", with_missing, influence**2)
    flat = variances > _UNINFORMED
    lost = (falling | rising) & ~fourfold & (flat | _is_perfect(values))
    weightless = lost & flat & weighted
    if lost.any():
        adjust(lost)
        refitted = first[lost], second[lost]
        values[lost], anew = _fit_pairs(
            univariate, refitted, fitted[lost], counts[lost], start[lost]
        )
        influence[lost & ~weightless] = anew[~weightless[lost]]
        variances = np.einsum("tab,tab->t", with_missing, influence**2)
    _refuse(responses, pairs, _is_perfect(values) | ~(variances > 0), _PERFECT)

    items, on_cuts = responses.threshold_items, univariate.influence[univariate.is_threshold]
    cut_variances = (responses.frequencies()[items] * on_cuts[:, :-1] ** 2).sum(axis=1)
    tables = np.concatenate([on_cuts[..., None].repeat(influence.shape[2], axis=2), influence])
    correlations = np.eye(len(responses.items))
    correlations[first, second] = correlations[second, first] = values
    return Polychorics(
        univariate.cuts[univariate.is_threshold],
        correlations,
        responses.total * np.concatenate([cut_variances, variances]),
        Influence(responses, (np.append(items, first), np.append(items, second)), tables),
        cells - np.count_nonzero(counts, axis=(1, 2)),
        _names(responses, pairs, fourfold | lost),
        _names(responses, pairs, weightless),
        np.arange(len(items)),
    )


def _univariate(responses: Responses, below: Array, is_threshold: Mask) -> _Univariate:
    below, is_threshold = below[:, :-1], is_threshold[:, :-1]
    cuts = np.where(is_threshold, normal_quantile(below), BEYOND)
    ranks = np.arange(cuts.shape[1] + 2)
    rates = is_threshold / (normal_density(cuts) * responses.pair_counts.diagonal()[:, None])
    influence = ((ranks <= ranks[:-2, None]) - below[..., None]) * rates[..., None]
    influence[..., -1] = 0.0
    return _Univariate(cuts, is_threshold, influence)


def _fit_pairs(
    univariate: _Univariate, pairs: Cells, fitted: Array, counts: Array, start: Array
) -> tuple[Array, Array]:
    """Return the correlations, and the answers' influence on them, thresholds and all."""
    width = univariate.influence.shape[2]
    values, influence = start.copy(), np.zeros((len(start), width, width))
    step = max(_CELLS_AT_ONCE // width**2, 1)
    for batch in (slice(k, k + step) for k in range(0, len(values), step)):
        first, second = pairs[0][batch], pairs[1][batch]
        cuts = Cuts(univariate.cuts.T.take(first, axis=1), univariate.cuts.T.take(second, axis=1))
        to_fit, counted = (a[batch].transpose(1, 2, 0).copy() for a in (fitted, counts))
        values[batch] = fit_correlations(to_fit, cuts, start[batch])
        by_cell, by_first, by_second = score_terms(counted, cuts, values[batch])
        tables = influence[batch]
        tables[:, :-1, :-1] = by_cell.transpose(2, 0, 1)
        tables -= np.einsum("ct,tca->ta", by_first, univariate.influence[first])[:, :, None]
        tables -= np.einsum("ct,tcb->tb", by_second, univariate.influence[second])[:, None, :]
    return values, influence


def _is_perfect(correlations: Array) -> NDArray[np.bool_]:
    return np.abs(correlations) > LARGEST - 1e-5


def _names(
    responses: Responses, pairs: Cells, chosen: NDArray[np.bool_]
) -> tuple[tuple[str, str], ...]:
    items, (later, earlier) = responses.items, pairs
    return tuple((items[earlier[k]], items[later[k]]) for k in chosen.nonzero()[0])


def _refuse(responses: Responses, pairs: Cells, faulty: NDArray[np.bool_], cause: str) -> None:
    for first, second in _names(responses, pairs, faulty):
        raise DataError(f"{first} and {second} {cause}.")
