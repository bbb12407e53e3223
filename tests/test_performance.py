"""The performance measures, on examples small enough to work by hand."""

import numpy as np
import pandas as pd
import pytest
from examples import study
from numpy.testing import assert_allclose

from aqcfa.study.performance import of_fits, recovery

OK, NAN = "converged", np.nan
UNUSABLE = ("unusable_data", NAN, NAN)
# By method: the status, log-likelihood and RMSE of four replications.
EXAMPLE = {
    ("probit", 5): [(OK, -10, 0.1), (OK, -12, 0.2), (OK, -11, 0.6), UNUSABLE],
    ("logit", 5): [(OK, -11, 0.3), ("improper", -5, 0.9), (OK, -11, 0.5), UNUSABLE],
    ("probit", 8): [(OK, -12, 0.1), (OK, -9, 0.2), ("stalled", -1, 0.3), UNUSABLE],
    ("logit", 8): [(OK, -9, 0.4), ("improper", -5, 0.9), ("improper", -2, 0.8), UNUSABLE],
}
MESSAGES = {-5: "The communality of y1 is 0.995", -2: "The factors F1, F2 are linearly dependent"}


@pytest.fixture
def fits():
    keys = study().conditions["f2_r0.4_c3_normal_n200"].keys
    return pd.DataFrame(
        keys
        | {"estimator": "aq", "link": link, "quadrature": order, "replication": replication}
        | {"status": status, "loglik": loglik, "rmse": rmse, "rmse_unit": 2 * rmse}
        | {"empty_categories": 2 * (replication in (1, 4)), "message": MESSAGES.get(loglik)}
        for (link, order), outcomes in EXAMPLE.items()
        for replication, (status, loglik, rmse) in enumerate(outcomes, 1)
    )


def test_convergence(fits):
    table = of_fits.convergence(fits)
    assert table.attempted.tolist() == [4] * 4
    assert table.converged.tolist() == [3, 2, 2, 1]
    assert table.improper.tolist() == [0, 1, 0, 2]
    assert table.stalled.tolist() == [0, 0, 1, 0]
    assert_allclose(table.rate, [0.75, 0.5, 0.5, 0.25])
    assert_allclose(table.rate_mcse, np.sqrt([3, 4, 4, 3]) / 8)
    assert_allclose(table.share_empty_categories, 0.5)
    assert_allclose(table.rate_strict, [0.5, 0.25, 0.25, 0])


def test_failures_are_counted_by_cause(fits):
    table = of_fits.failures(fits).query("link == 'logit' and quadrature == 8")
    assert table[["status", "cause", "fits", "share"]].to_numpy().tolist() == [
        ["improper", "a communality near or above 1", 1, 0.25],
        ["improper", "factors that are linearly dependent", 1, 0.25],
        ["unusable_data", "other", 1, 0.25],
    ]


def test_rmse(fits):
    table = of_fits.rmse(fits)
    assert table.used.tolist() == [3, 2, 2, 1]
    assert_allclose(table.rmse, [0.3, 0.4, 0.15, 0.4])
    assert_allclose(table.rmse_mcse, [np.sqrt(0.07 / 3), 0.1, 0.05, NAN])
    assert_allclose(table.rmse_unit, 2 * table.rmse)
    assert table.used_common.tolist() == [1] * 4
    assert_allclose(table.rmse_common, [0.1, 0.3, 0.1, 0.4])


def test_best_fit_ignores_failed_fits_and_shares_ties(fits):
    table = of_fits.best_fit(fits)
    assert table.compared.tolist() == [3, 3, 2, 2]
    assert_allclose(table.proportion, [2.5 / 3, 0.5 / 3, 0.5, 0.5])
    assert_allclose(table.proportion_mcse, np.sqrt([5 / 108, 5 / 108, 1 / 8, 1 / 8]))
    assert table.compared_pooled.tolist() == [3] * 4
    assert_allclose(table.proportion_pooled, [1 / 6, 1 / 6, 1 / 3, 1 / 3])


def test_likelihoods_of_different_estimators_never_compete(fits):
    others = [
        fits.assign(estimator="gh", loglik=fits.loglik + 100),
        fits[:4].assign(estimator="ml", link=None, quadrature=None, loglik=0.0),
    ]
    table = of_fits.best_fit(pd.concat([fits, *others], ignore_index=True))
    assert table.estimator.tolist() == ["aq"] * 4 + ["gh"] * 4
    assert_allclose(table.proportion_pooled, [1 / 6, 1 / 6, 1 / 3, 1 / 3] * 2)


def test_recovery_of_one_parameter_worked_by_hand():
    # The errors have a mean of 1 and a variance of 14/3. The squared SEs have a mean of 2.5 and a
    # variance of 3. Only the last interval, 4 +- 3.92, misses 0.
    found = recovery.by_parameter(np.c_[[-1.0, 0, 1, 4]], np.c_[[1.0, 1, 2, 2]], np.r_[2.0])
    spread, model = (14 / 3) ** 0.5, 2.5**0.5
    expected = {
        "bias": (1, spread / 2),
        "empirical_se": (spread, spread / 6**0.5),
        "model_se": (model, (3 / 40) ** 0.5),
        "relative_error": (
            100 * (model / spread - 1),
            100 * model / spread * (0.03 + 1 / 6) ** 0.5,
        ),
        "coverage": (0.75, 3**0.5 / 8),
        "relative_bias": (0.5, spread / 4),
        "power": (0.5, 0.25),  # the estimates are 1, 2, 3 and 6
    }
    for name, pair in expected.items():
        assert_allclose([found[name][0], found[f"{name}_mcse"][0]], pair)


def correlated_estimates(generator, replications):
    errors = generator.normal(size=(replications, 4)) + generator.normal(
        0.3, size=(replications, 1)
    )
    return (
        errors,
        generator.uniform(1, 1.5, (replications, 1)) * [1, 1.1, 0.9, 1],
        np.r_[1.0, 2, 3, -2],
    )


def test_the_jackknife_equals_leaving_out_each_replication():
    errors, se, true = correlated_estimates(np.random.default_rng(1), 9)
    found = recovery.averaged(errors, se, true)
    without = [
        recovery.by_parameter(np.delete(errors, k, 0), np.delete(se, k, 0), true) for k in range(9)
    ]
    for name in recovery.CRITERIA:
        assert found[name] == pytest.approx(recovery.by_parameter(errors, se, true)[name].mean())
        assert found[f"{name}_mcse"] == pytest.approx(
            8**0.5 * np.std([w[name].mean() for w in without])
        )


@pytest.mark.parametrize("summarise", [recovery.by_parameter, recovery.averaged])
def test_monte_carlo_errors_are_the_spread_over_repeated_studies(summarise):
    generator = np.random.default_rng(2)
    studies = [summarise(*correlated_estimates(generator, 200)) for _ in range(1000)]
    for name in recovery.CRITERIA:
        stated = np.mean([found[f"{name}_mcse"] for found in studies], axis=0)
        # The spread of 1,000 studies is itself known to 2.2%.
        assert_allclose(np.std([found[name] for found in studies], axis=0), stated, rtol=0.08)


@pytest.mark.parametrize(("count", "defined"), [(0, 0), (1, 7), (2, 16), (3, 18)])
def test_too_few_replications_leave_a_measure_undefined(count, defined):
    found = recovery.averaged(*correlated_estimates(np.random.default_rng(3), count))
    assert np.isfinite(list(found.values())).sum() == defined
