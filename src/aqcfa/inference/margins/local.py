"""Where the margins misfit. Each test is the fall in C2 if some of them were free to move."""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from aqcfa.errors import ModelError
from aqcfa.estimation.quadrature.boundary import restrict_to_interior
from aqcfa.estimation.solution import Solution
from aqcfa.estimation.status import find_collapsed_factors
from aqcfa.inference.caching import once_per_fit
from aqcfa.inference.group_views import stacked, views
from aqcfa.inference.margins.c2 import Group, MarginScores, c2_test, inverse_root, projection_of
from aqcfa.inference.margins.completion import scale_and_shift
from aqcfa.inference.summed_scores import SummedScoreTests, summed_score_tests
from aqcfa.model.table import Array, Parameter

# A direction with less of its weight left, given the estimates, is one that they cover.
_LEAST_SHARE = 1e-7
# A pair's casewise variance collapses if a rare cell is empty. It is at least this proportion of
# the variance that complete data of the pair's size would have.
_MIN_VARIANCE_RATIO = 0.6


def has_local_tests(fit: Solution) -> bool:
    return fit.test == "c2" and not isinstance(test := c2_test(fit), str) and test.df > 0


def _groups(fit: Solution, wanted: str) -> Iterator[tuple[Group, MarginScores]]:
    if fit.test != "c2":
        raise ModelError(
            f"{wanted} come from C2, which aq and gh have. Under {fit.estimator}, see the "
            "residual correlations and the modification indices."
        )
    if isinstance(reason := c2_test(fit), str):
        raise ModelError(f"{wanted} come from C2, which is withheld: {reason}.")
    projection = projection_of(fit)
    yield from zip(projection.groups, projection.scores, strict=True)


def holm(pvalues: Array) -> Array:
    """Adjust for the number of tests, of which NaN is none."""
    order, count = np.argsort(pvalues), np.isfinite(pvalues).sum()
    result = np.empty(len(pvalues))
    result[order] = np.maximum.accumulate(pvalues[order] * (count - np.arange(len(order))))
    return np.minimum(result, 1.0)


def _pvalues(chisq: Array, df: Array | int, prefix: str = "") -> dict[str, Array]:
    pvalues = np.where(df > 0, chdtrc(np.maximum(df, 1), chisq), np.nan)
    return {f"{prefix}pvalue": pvalues, f"{prefix}pvalue_holm": holm(pvalues)}


@once_per_fit
def compute_summed_score_tests(fit: Solution) -> list[SummedScoreTests]:
    """Return each group's S-X2."""
    interior = restrict_to_interior(fit)
    return [summed_score_tests(view, interior.model.uses[view.indices]) for view in views(interior)]


@once_per_fit
def item_fit_table(fit: Solution) -> pd.DataFrame:
    tables = []
    groups = _groups(fit, "The tests of items")
    for index, (group, (score, weight, _, casewise)) in enumerate(groups):
        rows, by_sum = [], compute_summed_score_tests(fit)[index].statistics
        for j, item in enumerate(group.view.model.items):
            margins = group.margins.of_item(j)
            if not len(margins := margins[group.seen[margins]]):
                continue
            block = weight[np.ix_(margins, margins)]
            root = inverse_root(block, group.precisions[margins], _LEAST_SHARE)
            chisq, df = float(((score[margins] @ root) ** 2).sum()), root.shape[1]
            if casewise is not None:
                chisq = scale_and_shift(chisq, df, casewise[margins].T @ root)
            rmsea = (max(chisq / df - 1, 0) / group.people[margins].max()) ** 0.5 if df else np.nan
            rows.append((item, chisq, df, rmsea, *by_sum[j]))
        names = ["item", "chisq", "df", "rmsea", "s_x2", "s_x2_df"]
        tables.append((group.view, pd.DataFrame(rows, columns=names)))
    table = stacked(tables)
    by_sums = table.pop("s_x2").to_numpy(), table.pop("s_x2_df").to_numpy()
    table = table.assign(**_pvalues(table["chisq"].to_numpy(), table["df"].to_numpy()))
    return table.assign(s_x2=by_sums[0], s_x2_df=by_sums[1], **_pvalues(*by_sums, "s_x2_"))


@once_per_fit
def local_dependence_table(fit: Solution) -> pd.DataFrame:
    tables = []
    for group, (score, weight, covariance, _) in _groups(fit, "The tests of local dependence"):
        names = np.array(group.view.model.items)
        cuts, (second, first) = len(group.margins.shares), group.margins.pairs
        coverage = group.people / group.view.sample.total
        floor = _MIN_VARIANCE_RATIO * coverage * weight.diagonal()
        left = np.maximum(covariance.diagonal(), floor)[cuts:]
        kept = group.seen[cuts:] & (left > _LEAST_SHARE * group.precisions[cuts:])
        first, second, score, left = first[kept], second[kept], score[cuts:][kept], left[kept]
        spread = np.sqrt(group.margins.variances)
        columns = {"first": names[first], "second": names[second], "z": score / np.sqrt(left)}
        excess = score / left / (spread[first] * spread[second])
        tables.append((group.view, pd.DataFrame(columns | {"excess": excess})))
    table = stacked(tables)
    table = table.assign(**_pvalues(table["z"].to_numpy() ** 2, 1))
    return table.sort_values("z", key=np.abs, ascending=False, kind="stable", ignore_index=True)


@once_per_fit
def freeing_table(fit: Solution) -> pd.DataFrame:
    """Return the score test of each loading, variance and covariance that could be freed."""
    tables = []
    for group, (score, _, covariance, _) in _groups(fit, "The modification indices of loadings"):
        rows = []
        for candidates, scales in _candidates(group):
            jacobian = group.margins.jacobian(candidates) * group.seen[:, None]
            moved = np.flatnonzero(jacobian.any(axis=1))
            if 2 * len(moved) < len(covariance):
                block = covariance[np.ix_(moved, moved)]
                left = (block @ jacobian[moved] * jacobian[moved]).sum(axis=0)
            else:
                left = (covariance @ jacobian * jacobian).sum(axis=0)
            slopes, alone = score @ jacobian, group.precisions @ jacobian**2
            for k in np.flatnonzero(left > _LEAST_SHARE * alone):
                p, change = candidates[k], slopes[k] / left[k]
                rows.append((p.lhs, p.op, p.rhs, slopes[k] * change, change, change * scales[k]))
        names = ["lhs", "op", "rhs", "mi", "epc", "std_epc"]
        tables.append((group.view, pd.DataFrame(rows, columns=names)))
    return stacked(tables)


def _candidates(group: Group) -> Iterator[tuple[list[Parameter], list[float]]]:
    """Yield rows that are not free, with the standardized size of a unit of each."""
    model, estimates = group.view.model, group.view.estimates
    spread = np.sqrt(model.common_variances(estimates) + model.error_variances(estimates))
    variances = model.factor_covariances(estimates).diagonal()
    # A factor without variance has no scale on which a change could be expressed.
    is_collapsed = np.isin(model.factors, find_collapsed_factors(model, estimates))
    for j, item in enumerate(model.items):
        if len(absent := np.flatnonzero(~model.loadings.free[j] & ~is_collapsed)):
            rows = [Parameter(model.factors[f], "=~", item) for f in absent]
            yield rows, (np.sqrt(variances[absent]) / spread[j]).tolist()
    left_over = model.disturbances.at(estimates).diagonal()
    every = combinations_with_replacement(np.flatnonzero(~is_collapsed), 2)
    if pairs := [pair for pair in every if not model.disturbances.free[pair]]:
        units = [variances[f] if f == g else (left_over[f] * left_over[g]) ** 0.5 for f, g in pairs]
        rows = [Parameter(model.factors[f], "~~", model.factors[g]) for f, g in pairs]
        yield rows, [1 / unit if unit else np.nan for unit in units]
