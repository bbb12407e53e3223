"""A sampling design, and the linearised variance of totals under it.

The *units* are the clusters, or else the rows, taken as drawn with replacement within strata. A
unit stays in the design when none of its rows is fitted, with a total of 0: how many units fall in
a subpopulation is itself a matter of chance. R's `survey` treats a subset so.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from aqcfa.errors import DataError

Array: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]

MAX_TOTALS = 250_000_000  # units times statistics


@dataclass(frozen=True, eq=False)
class Design:
    """A sample's weights, clusters and strata. Its respondents are the rows that are fitted."""

    columns: Mapping[str, str]  # by option: weights, cluster, strata
    weights: Array  # by respondent; their mean is 1
    units: Indices  # by respondent
    unit_strata: Indices  # by unit, with or without respondents

    @classmethod
    def build(
        cls, columns: Mapping[str, str], values: Mapping[str, Array], kept: NDArray[np.bool_]
    ) -> Self:
        """Number the units and the strata over all rows that have them.

        Args:
            columns: By option: the name of its column.
            values: By option, [row]: the weights, or the indices of the clusters or strata. They
                may be NaN in a row that is not `kept`.
            kept: [row]: whether it is fitted.
        """
        row_count = len(kept)
        weights = values.get("weights", np.ones(row_count))[kept]
        weights /= weights.max()  # so that their sum cannot overflow
        clusters = values.get("cluster", np.arange(row_count))
        strata = values.get("strata", np.zeros(row_count))
        sampled = ~np.isnan(clusters + strata)
        stratum_indices = np.unique(strata[sampled], return_inverse=True)[1]
        # Codes that begin anew in each stratum name different clusters.
        keys = stratum_indices * row_count + clusters[sampled].astype(np.intp)
        unit_keys, units = np.unique(keys, return_inverse=True)
        return cls(columns, weights / weights.mean(), units[kept[sampled]], unit_keys // row_count)

    @cached_property
    def strata(self) -> Indices:
        """By respondent."""
        return np.asarray(self.unit_strata[self.units])

    @cached_property
    def stratum_sizes(self) -> Indices:
        """Each stratum's number of units."""
        return np.bincount(self.unit_strata)

    def count_units(self, classes: Indices) -> Indices:
        """Return the number of units that each class occurs in, given each respondent's class."""
        unit_count = len(self.unit_strata)
        return np.bincount(np.unique(classes * unit_count + self.units) // unit_count)

    def count_degrees_of_freedom(self, respondents: Indices) -> int:
        """Return the units that these respondents lie in, less their strata of several units."""
        strata = np.unique(self.strata[respondents])
        unit_count = len(np.unique(self.units[respondents]))
        return unit_count - int(np.count_nonzero(self.stratum_sizes[strata] > 1))

    @property
    def effective_n(self) -> float:
        """Return Kish's: the size of an unweighted sample that is as precise."""
        return float(self.weights.sum() ** 2 / (self.weights @ self.weights))

    def independent_sets(self, groups: Indices) -> list[list[int]]:
        """Gather the groups that meet in a cluster or a stratum, given each person's."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        places = self.strata if "strata" in self.columns else self.units
        members = coo_array((np.ones(len(groups)), (groups, places))).tocsr()
        count, sets = connected_components(members @ members.T)
        return [np.flatnonzero(sets == k).tolist() for k in range(count)]

    def totals(self, parts: Sequence[tuple[Indices, Indices, Array]]) -> list[Array]:
        """Return [unit, column] arrays whose cross-products are the weighted totals' covariances.

        With t_hi the total of unit i among the n_h of stratum h, its row is
        sqrt(n_h / (n_h - 1)) (t_hi - mean_h t). A stratum's only unit is measured from the whole
        sample's mean, which is 0. Its units without respondents are equal, so they share one row,
        times the root of their number.

        Args:
            parts: Each has some respondents, the row of the values that each of them has, and
                those values as [row, column].
        """
        from scipy.sparse import coo_array

        units = np.unique(self.units[np.concatenate([part[0] for part in parts])])
        if (size := len(units) * sum(part[2].shape[1] for part in parts)) > MAX_TOTALS:
            raise DataError(
                f"The design's variances need {size:,} totals, one for each statistic in each of "
                f"{len(units):,} clusters or respondents; the limit is {MAX_TOTALS:,}."
            )
        strata = self.unit_strata[units]
        multiplicities = np.ones(len(units))
        is_stratified = "strata" in self.columns
        if is_stratified:
            occupied = np.bincount(strata, minlength=len(self.stratum_sizes))
            empty_counts = np.where(occupied > 0, self.stratum_sizes - occupied, 0)
            strata = np.append(strata, np.flatnonzero(empty_counts))
            multiplicities = np.append(multiplicities, empty_counts[empty_counts > 0])
        sizes = self.stratum_sizes[strata]
        if self.columns.keys() != {"weights"}:
            multiplicities *= sizes / np.maximum(sizes - 1, 1)
        averaging = coo_array(((sizes > 1) / sizes, (strata, np.arange(len(strata))))).tocsr()
        results = []
        for members, value_rows, values in parts:
            cells = np.searchsorted(units, self.units[members]), value_rows
            summing = coo_array((self.weights[members], cells), (len(strata), len(values)))
            totals = np.asarray(summing.tocsr() @ values)
            if is_stratified:
                totals -= np.asarray(averaging @ totals)[strata]
            totals *= np.sqrt(multiplicities)[:, None]
            results.append(totals)
        return results
