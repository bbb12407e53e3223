"""How well standardized estimates and their standard errors recover the population's values.

The definitions are those of Morris, White and Crowther (2019, Statistics in Medicine 38).
Arrays are [replication, parameter], over the fits that converged, with NaN where one lacks a row.
"""

from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

MAIN_CRITERIA = ("bias", "empirical_se", "model_se", "relative_error", "coverage")
CRITERIA = (*MAIN_CRITERIA, "relative_bias", "rmse", "power", "interval_width")
CRITICAL = NormalDist().inv_cdf(0.975)
_NEGLIGIBLE = 1e-8  # a true value of which there is no relative bias


@np.errstate(divide="ignore", invalid="ignore")
def by_parameter(errors: Array, se: Array, true: Array) -> dict[str, Array]:
    """Return each criterion and its `_mcse`, given the estimates less the true values."""
    totals, present = _terms(errors, se, true).sum(axis=1), np.isfinite(errors)
    n, found = totals[0], _criteria(totals, true)

    def error_of_mean(values: Array, mean: Array) -> Array:
        squares = np.where(present, (values - mean) ** 2, 0.0).sum(axis=0)
        return np.where(n > 1, np.sqrt(squares / (n * (n - 1))), np.nan)

    spread, model, rmse = found["empirical_se"], found["model_se"], found["rmse"]
    of_spread, of_model = 1 / np.sqrt(2 * (n - 1)), error_of_mean(se**2, model**2) / (2 * model**2)
    mcse = {
        "bias": spread / np.sqrt(n),
        "empirical_se": spread * of_spread,
        "model_se": model * of_model,
        "relative_error": 100 * model / spread * np.hypot(of_model, of_spread),
        "relative_bias": spread / np.sqrt(n) / np.abs(_unless_zero(true)),
        "rmse": error_of_mean(errors**2, rmse**2) / (2 * rmse),
        "interval_width": error_of_mean(2 * CRITICAL * se, found["interval_width"]),
    } | {name: np.sqrt(found[name] * (1 - found[name]) / n) for name in ("coverage", "power")}
    return _side_by_side(found, mcse)


@np.errstate(divide="ignore", invalid="ignore")
def wald_statistics(errors: Array, se: Array, true: Array) -> dict[str, Array]:
    """Return the mean and the spread of estimate / SE, from which a sample size is planned."""
    present = np.isfinite(errors)
    z, n = np.where(present, (errors + true) / se, 0.0), present.sum(axis=0)
    mean = z.sum(axis=0) / n
    squares = np.where(present, (z - mean) ** 2, 0.0).sum(axis=0)
    return {"z_mean": mean, "z_sd": np.where(n > 1, np.sqrt(squares / (n - 1)), np.nan)}


@np.errstate(divide="ignore", invalid="ignore")
def averaged(errors: Array, se: Array, true: Array) -> dict[str, Array]:
    """Average over the parameters. Those of one fit are correlated, hence a jackknife."""
    n, terms = np.float64(len(errors)), _terms(errors, se, true)
    totals, nonzero = terms.sum(axis=1), np.abs(true) > _NEGLIGIBLE

    def means(sums: Array) -> dict[str, Array]:
        criteria = _criteria(sums, true)
        for name in ("relative_bias", "power"):  # neither means the same where the truth is 0
            criteria[name] = criteria[name][..., nonzero]
        return {name: v.sum(axis=-1) / np.float64(v.shape[-1]) for name, v in criteria.items()}

    mcse = {
        name: np.sqrt((n - 1) / n * ((without_one - without_one.sum() / n) ** 2).sum())
        for name, without_one in means(totals[:, None] - terms).items()
    }
    return _side_by_side(means(totals), mcse)


def _unless_zero(true: Array) -> Array:
    return np.where(np.abs(true) > _NEGLIGIBLE, true, np.nan)


def _terms(errors: Array, se: Array, true: Array) -> Array:
    """An estimator without standard errors gets NaN for all that needs them."""
    covers, rejects = np.abs(errors) <= CRITICAL * se, np.abs(errors + true) > CRITICAL * se
    terms = [np.ones_like(se), errors, errors**2, se, se**2, covers + 0 * se, rejects + 0 * se]
    return np.where(np.isfinite(errors), terms, 0.0)


def _criteria(totals: Array, true: Array) -> dict[str, Array]:
    n = totals[0]
    bias, square, se, variance, coverage, power = totals[1:] / np.where(n > 0, n, np.nan)
    spread = np.sqrt(np.maximum(square - bias**2, 0) * np.where(n > 1, n / (n - 1), np.nan))
    model = np.sqrt(variance)
    values = (bias, spread, model, 100 * (model / spread - 1), coverage)
    further = (bias / _unless_zero(true), np.sqrt(square), power, 2 * CRITICAL * se)
    return dict(zip(CRITERIA, values + further, strict=True))


def _side_by_side(found: dict[str, Array], mcse: dict[str, Array]) -> dict[str, Array]:
    pairs = ({name: found[name], f"{name}_mcse": mcse[name]} for name in CRITERIA)
    return {column: values for pair in pairs for column, values in pair.items()}
