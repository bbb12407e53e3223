"""Measures of fit, under lavaan's names and by its definitions."""

from collections.abc import Callable
from math import comb, isfinite, nan, sqrt
from operator import mul

import numpy as np
from scipy.special import chdtr, chdtrc, chndtr, chndtrinc, ndtri

from aqcfa.estimation.catalogue import FULL_INFORMATION
from aqcfa.estimation.covariance.least_squares import weighted_discrepancy
from aqcfa.estimation.covariance.solving import searched_part
from aqcfa.estimation.solution import Solution
from aqcfa.estimation.statistics.discrepancy import Minimum
from aqcfa.estimation.status import REGULAR_STATUSES
from aqcfa.inference.answer_covariances import as_correlations, expand, observed_covariances
from aqcfa.inference.caching import once_per_fit
from aqcfa.inference.corrections import corrected, traces_of
from aqcfa.inference.group_views import View, views
from aqcfa.inference.margins.c2 import (
    C2,
    c2_test,
    compute_c2_assuming_mcar,
    count_margin_df,
    needs_completion,
)
from aqcfa.inference.margins.completion import compute_completed_covariances
from aqcfa.inference.missingness import explain_deletion_bias, measure_deletion_effect
from aqcfa.inference.ordinal_indices import as_normal
from aqcfa.model.structure import lower_cells, structure_of
from aqcfa.model.table import Array

_LEVEL, _CLOSE = 0.9, 0.05  # of the RMSEA's interval, and the RMSEA that its test takes for close
_NORMAL_FROM = 1e7  # a noncentral chi-square this large is normal, and its series is slow
# With the df, these remain where the tests are withheld for the bias of deletion.
_COUNTS_AND_CRITERIA = ("npar", "ntotal", "logl", "aic", "bic")

Measures = dict[str, float]


@once_per_fit
def fit_measures(fit: Solution) -> Measures:
    """Return all the measures that the estimator has. Those that are withheld are NaN."""
    if fit.minima:
        measures = main_measures(fit)
        measures |= _robust_indices(fit, measures) | _goodness(fit)
    else:
        measures = _collect_measures(fit, _convert_c2(fit, c2_test(fit)), residual_correlations)
    if not check_deletion(fit):
        return measures
    return {
        name: value if name in _COUNTS_AND_CRITERIA or "df" in name.split(".") else nan
        for name, value in measures.items()
    }


def main_measures(fit: Solution) -> Measures:
    """Return the tests, their indices and the residuals' sizes, the corrected ones first.

    They assume MCAR and are never withheld for it, so that a simulation can measure their bias.
    """
    tests = _tests(fit) if fit.minima else _convert_c2(fit, compute_c2_assuming_mcar(fit))
    return _collect_measures(fit, tests, lambda fit: [_residuals(view) for view in views(fit)])


@once_per_fit
def check_deletion(fit: Solution) -> str:
    """Return why pairwise or listwise deletion invalidates the fit's tests, or else ""."""
    if fit.options.treatment == FULL_INFORMATION:
        return ""
    if not (effect := measure_deletion_effect(fit)).noncentrality:
        return ""
    if fit.minima:
        tests = _tests(fit)
        is_invalid = effect.can_invalidate(tests["df"], tests.get("chisq.scaled", tests["chisq"]))
    elif isinstance(test := c2_test(fit), str):
        is_invalid = effect.can_invalidate(count_margin_df(fit))
    else:
        is_invalid = effect.can_invalidate(test.df, test.chisq)
    return explain_deletion_bias(fit) if is_invalid else ""


def explain_withheld_test(fit: Solution) -> str:
    """Return why the test of fit is withheld under any estimator, or "" if it is not."""
    if fit.minima:
        return check_deletion(fit)
    return test if isinstance(test := c2_test(fit), str) else ""


def _convert_c2(fit: Solution, test: C2 | str) -> Measures:
    if isinstance(test, str):
        return dict.fromkeys(_judge(nan, 1, nan, 1, fit.n), nan)
    return _judge(*test, fit.n / len(fit.model.by_group))


def _collect_measures(
    fit: Solution, tests: Measures, compute_residuals: Callable[[Solution], list[Array]]
) -> Measures:
    measures: Measures = {"npar": len(fit.estimates), "ntotal": fit.n, **tests}
    if isfinite(fit.loglik):
        measures |= {"logl": fit.loglik, "aic": fit.aic, "bic": fit.bic}
    if fit.model.covariates:
        return measures | {"srmr": nan, "crmr_nomean": nan}
    sizes = [
        _residual_sizes(*pair) for pair in zip(views(fit), compute_residuals(fit), strict=True)
    ]
    shares = [view.sample.total / fit.n for view in views(fit)]
    return measures | {name: sum(map(mul, shares, (s[name] for s in sizes))) for name in sizes[0]}


@once_per_fit
def residual_correlations(fit: Solution) -> list[Array]:
    """Return each group's. Under full information they allow for responses missing at random."""
    if fit.status in REGULAR_STATUSES and needs_completion(fit):
        return [_compute_completed_residuals(view) for view in views(fit)]
    return [_residuals(view) for view in views(fit)]


def _compute_completed_residuals(view: View) -> Array:
    """A completed response has no residual of its own, so divide by each pair's coverage."""
    implied = as_correlations(expand(view).covariances())
    coverage = view.answers.pair_counts / view.answers.total
    completed = as_correlations(compute_completed_covariances(view))
    residuals = (completed - implied) / np.where(coverage, coverage, nan)
    np.fill_diagonal(residuals, 0.0)
    return np.asarray(residuals)


def _residuals(view: View) -> Array:
    if view.minimum is None:
        observed = observed_covariances(view.sample)[1]
        implied = as_correlations(expand(view).covariances())
    else:
        observed, implied = view.minimum.discrepancy.observed, view.minimum.implied.matrix
        if view.model.metric == "covariances":
            observed, implied = as_correlations(observed), as_correlations(implied)
    residuals = observed - implied
    np.fill_diagonal(residuals, 0.0)
    return residuals


def _residual_sizes(view: View, correlations: Array) -> Measures:
    items = len(view.model.items)
    pairs = correlations[lower_cells(items, diagonal=False)]
    pairs = pairs[~np.isnan(pairs)]
    squares, count = float(pairs @ pairs), len(pairs) + items
    sizes = {
        "srmr": sqrt(squares / count),
        "crmr_nomean": sqrt(squares / len(pairs)) if len(pairs) else nan,
    }
    if (minimum := view.minimum) and (sample := minimum.polychorics):
        implied = structure_of(view.model).at(view.estimates).locations
        cuts = implied[sample.threshold_order] - sample.thresholds
        sizes["rmr"] = sqrt((squares + cuts @ cuts) / (count + len(cuts)))
    elif minimum:
        observed, cells = minimum.discrepancy.observed, minimum.discrepancy.cells
        raw, spread = observed - minimum.implied.matrix, np.sqrt(observed.diagonal())
        means = minimum.discrepancy.locations - minimum.implied.locations
        relative = raw / (spread[:, None] * spread), means / spread[: len(means)]
        for name, (matrix, of_means) in {"srmr": relative, "rmr": (raw, means)}.items():
            residuals = np.concatenate([matrix[cells], of_means])
            sizes[name] = sqrt(residuals @ residuals / len(residuals))
    return sizes


def _independence(estimator: str, minimum: Minimum) -> float:
    """Return the chi-square of uncorrelated items, whose locations are all free."""
    discrepancy = minimum.discrepancy
    if (sample := minimum.polychorics) and len(discrepancy.locations):
        discrepancy = weighted_discrepancy(estimator, sample, len(sample.thresholds))
    matrix = np.diag(discrepancy.observed.diagonal())
    misfit = discrepancy.at(
        minimum.implied._replace(matrix=matrix, locations=discrepancy.locations)
    )
    assert misfit
    return discrepancy.multiplier * misfit.value


def _tests(fit: Solution) -> Measures:
    minima = fit.minima
    chisq, df = sum(m.chisq for m in minima), degrees_of_freedom(fit)
    base = sum(_independence(fit.estimator, m) for m in minima)
    base_df = sum(comb(len(m.model.items), 2) for m in minima)
    n = _average_size(fit)
    plain = _judge(chisq, df, base, base_df, n)
    if fit.test == "standard":
        return plain

    traces, base_traces = traces_of(fit)
    scaled, factor = corrected(chisq, df, traces, fit.test)
    base_scaled, base_factor = corrected(base, base_df, base_traces, fit.test)
    by_scaled = _judge(scaled, df, base_scaled, base_df, n)
    if fit.test == "satorra.bentler":
        by_scaled |= _rmsea(chisq, traces.first if df else nan, n)
    else:  # the uncorrected statistic is no chi-square
        plain |= {"pvalue": nan, "baseline.pvalue": nan}
    return (
        {f"{name}.scaled": value for name, value in by_scaled.items()}
        | {"chisq.scaling.factor": factor, "baseline.chisq.scaling.factor": base_factor}
        | plain
    )


def _average_size(fit: Solution) -> float:
    """Steiger (1998): the RMSEA of several groups is that of an average one."""
    return sum(minimum.discrepancy.multiplier for minimum in fit.minima) / len(fit.minima)


def _robust_indices(fit: Solution, tests: Measures) -> Measures:
    """Estimate the indices that normal theory would give the population."""
    df, base_df, (minimum, *others) = int(tests["df"]), int(tests["baseline.df"]), fit.minima
    if fit.test == "satorra.bentler":
        chisq, base, n = tests["chisq"], tests["baseline.chisq"], _average_size(fit)
        scaled, factor = tests["chisq.scaled"], tests["chisq.scaling.factor"]
        base_mean = base_df * tests["baseline.chisq.scaling.factor"]
    elif fit.test == "standard" or fit.design or others or len(minimum.implied.locations):
        return {}
    else:
        (chisq, mean, base, base_mean), n = as_normal(minimum), fit.n
        factor = 1.0 if not df else mean / df if mean > 0 else nan
        scaled = chisq / factor
    indices = _rmsea(scaled, df, n / factor)
    indices |= _incremental(chisq - df * factor, df, base - base_mean, base_df)
    return {f"{name}.robust": value for name, value in indices.items()}


def degrees_of_freedom(fit: Solution) -> int:
    """Of a fit to covariances or correlations."""
    searched = searched_part(fit.model, fit.responses).model
    return sum(minimum.statistics for minimum in fit.minima) - searched.free_count


def _judge(chisq: float, df: int, base: float, base_df: int, n: float) -> Measures:
    nfi = nan if df > base_df or not base > 1e-8 else 1 - chisq / base if df else 1.0
    return (
        {"chisq": chisq, "df": df, "pvalue": upper_tail(chisq, df)}
        | _rmsea(chisq, df, n)
        | _incremental(chisq - df, df, base - base_df, base_df)
        | {"nfi": nfi, "baseline.chisq": base, "baseline.df": base_df}
        | {"baseline.pvalue": upper_tail(base, base_df)}
    )


def upper_tail(chisq: float, df: int) -> float:
    return float(chdtrc(df, max(chisq, 0.0))) if df else nan


def _incremental(excess: float, df: int, base_excess: float, base_df: int) -> Measures:
    """Compare how far the model's statistic and the baseline's exceed their expectations."""
    if not isfinite(excess + base_excess):
        return {"cfi": nan, "tli": nan}
    worst = max(excess, base_excess)
    return {
        "cfi": 1 - max(excess, 0.0) / worst if worst > 1e-8 else 1.0,
        "tli": 1 - (excess * base_df) / (base_excess * df) if base_excess * df else 1.0,
    }


def _rmsea(chisq: float, df: float, n: float) -> Measures:
    names = "rmsea", "rmsea.ci.lower", "rmsea.ci.upper"
    if not df or not isfinite(chisq + df):
        return dict.fromkeys(names, nan if df else 0.0) | {"rmsea.pvalue": nan}
    chisq = max(chisq, 0.0)
    ends = (_noncentrality(chisq, df, (1 + side * _LEVEL) / 2) for side in (1, -1))
    values = (sqrt(excess / (n * df)) for excess in (max(chisq - df, 0.0), *ends))
    close = 1 - float(chndtr(chisq, df, n * df * _CLOSE**2))
    return dict(zip(names, values, strict=True)) | {"rmsea.pvalue": close}


def _noncentrality(chisq: float, df: float, below: float) -> float:
    """Return the one under which this share of statistics lies below `chisq`, or else 0."""
    if chisq > _NORMAL_FROM:
        return float(chisq - df - ndtri(below) * sqrt(4 * chisq - 2 * df))
    return float(chndtrinc(chisq, df, below)) if chdtr(df, chisq) > below else 0.0


def _observed_size(fit: Solution, minimum: Minimum) -> float:
    """Return s' W s over all the sample's statistics s, which LISREL's GFI divides by."""
    if (sample := minimum.polychorics) is None:
        relative = minimum.misfit.inverse @ minimum.discrepancy.observed
        means = minimum.discrepancy.locations
        of_means = means @ minimum.misfit.inverse @ means if len(means) else 0.0
        return float(np.vdot(relative, relative.T) / 2 + of_means)
    zeros = np.zeros_like(sample.correlations), np.zeros_like(sample.thresholds)
    nothing = minimum.implied._replace(matrix=zeros[0], locations=zeros[1])
    return weighted_discrepancy(fit.estimator, sample, 0).at(nothing).value


def _reducible(fit: Solution) -> float:
    """Return what a step could take from r' W r under ml, whose minimum differs if means misfit."""
    slope = fit.model.add_up(
        structure_of(m.model).tie(m.directions.slopes(np.outer(*[m.misfit.by_location] * 2)))
        * m.discrepancy.multiplier
        for m in fit.minima
    )
    reducible = float(slope @ fit.inverse_information @ slope)
    return reducible if isfinite(reducible) else 0.0


def _goodness(fit: Solution) -> Measures:
    """Return the GFI of Maydeu-Olivares and others (2024), and LISREL's GFI and AGFI."""
    minima, df = fit.minima, degrees_of_freedom(fit)
    sizes = [m.discrepancy.multiplier for m in minima]
    residuals = [m.discrepancy.weighted_squares(m.misfit, m.implied) for m in minima]
    weight, residual = sum(sizes) * len(fit.model.items), sum(map(mul, sizes, residuals))
    if not fit.options.method.ordinal and len(fit.model.regressions.rows):
        residual -= _reducible(fit)
    people = [view.sample.total for view in views(fit)]
    shares = (r / (_observed_size(fit, m) or nan) for r, m in zip(residuals, minima, strict=True))
    lisrel = 1 - sum(map(mul, people, shares)) / sum(people)
    adjusted = 1 - (df + len(fit.estimates)) / df * (1 - lisrel) if df else 1.0
    return {
        "gfi": weight / (weight + 2 * max(residual - df, 0.0)),
        "gfi_lisrel": lisrel,
        "agfi_lisrel": adjusted,
        "agfi": adjusted,
    }
