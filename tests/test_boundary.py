"""Solutions on the boundary of the parameter space, against the model without the factor."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import aqcfa

ITEMS = [f"y{j}" for j in range(1, 7)]
ONE_FACTOR = "F =~ y1 + y2 + y3 + y4 + y5 + y6"
FREE_VARIANCE = f"{ONE_FACTOR}; E =~ 1*y1 + 1*y2; E ~~ NA*E + 0*F"
EQUAL_LOADINGS = f"{ONE_FACTOR}; E =~ NA*y1 + a*y1 + a*y2; E ~~ 1*E + 0*F"
UNEQUAL_LOADINGS = f"{ONE_FACTOR}; E =~ 1*y1 + 2*y2; E ~~ NA*E + 0*F"


def categorize_responses(latent):
    return pd.DataFrame(np.digitize(latent, [-1, 0, 1]) + 1, columns=ITEMS)


def simulate_responses(residual_correlation, seed=0, row_count=600):
    """The residual correlation is that of y1 and y2."""
    generator = np.random.default_rng(seed)
    covariances = np.ones((6, 6)) + np.eye(6)
    covariances[0, 1] = covariances[1, 0] = 1 + residual_correlation
    return categorize_responses(generator.multivariate_normal(np.zeros(6), covariances, row_count))


def assert_same_inference(boundary_fit, reduced_fit):
    assert boundary_fit.status == "converged"
    assert "on the boundary" in boundary_fit.message
    assert boundary_fit.loglik == pytest.approx(reduced_fit.loglik, abs=0.02)
    assert boundary_fit.measures["df"] == reduced_fit.measures["df"]
    assert boundary_fit.measures["chisq"] == pytest.approx(reduced_fit.measures["chisq"], 2e-3)
    columns = ["df", "chisq"]
    assert_allclose(boundary_fit.item_fit()[columns], reduced_fit.item_fit()[columns], 0.01, 0.01)
    thresholds = [fit.parameters.query("op == '|'") for fit in (boundary_fit, reduced_fit)]
    assert_allclose(*(table["se"] for table in thresholds), rtol=0.01)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (FREE_VARIANCE, {}),
        (FREE_VARIANCE, {"quadrature": 7}),
        (FREE_VARIANCE, {"se": "sandwich"}),
        (EQUAL_LOADINGS, {}),
        (UNEQUAL_LOADINGS, {"quadrature": 7}),
    ],
)
def test_a_collapsed_factor_is_reported_and_treated_as_fixed(model, options):
    frame = simulate_responses(-0.4)
    fit = aqcfa.fit(model, frame, **options)
    assert_same_inference(fit, aqcfa.fit(ONE_FACTOR, frame, **options))
    assert fit.measures["pvalue"] < 0.001
    assert fit.measures["npar"] == 25
    boundary_rows = fit.parameters.query("lhs == 'E' and free")
    assert (boundary_rows["est"].abs() < 1e-4).all()
    assert boundary_rows[["se", "std_se"]].isna().all(axis=None)
    assert fit.modification_indices().empty
    pair = fit.local_dependence().iloc[0]
    assert (pair["first"], pair["second"], pair["z"] < -4) == ("y1", "y2", True)


def test_the_summary_opens_with_the_boundary():
    summary = aqcfa.fit(FREE_VARIANCE, simulate_responses(-0.4)).summary()
    assert "on the boundary" in summary.splitlines()[0]


def test_an_interior_solution_has_no_message():
    fit = aqcfa.fit(FREE_VARIANCE, simulate_responses(0.4))
    assert (fit.status, fit.message, fit.measures["df"]) == ("converged", "", 8)
    assert fit.parameters["se"].notna().all()


def test_a_saddle_point_at_loadings_of_zero_is_no_boundary_solution():
    model = (
        f"{ONE_FACTOR}; E =~ NA*y1 + a*y1 + start(1e-9)*y1 + a*y2 + start(1e-9)*y2; E ~~ 1*E + 0*F"
    )
    fit = aqcfa.fit(model, simulate_responses(0.4), quadrature=7)
    assert "boundary" not in fit.message


def test_a_second_order_factor_collapses_on_negatively_correlated_factors():
    generator = np.random.default_rng(0)
    factors = generator.multivariate_normal([0, 0], [[1, -0.3], [-0.3, 1]], 600)
    frame = categorize_responses(factors.repeat(3, axis=1) + generator.normal(size=(600, 6)))
    first_order = "F1 =~ y1 + y2 + y3; F2 =~ y4 + y5 + y6"
    fit = aqcfa.fit(f"{first_order}; G =~ 1*F1 + 1*F2; G ~~ NA*G", frame, scaling="marker")
    assert_same_inference(fit, aqcfa.fit(first_order, frame, orthogonal=True))


def simulate_groups():
    return simulate_responses(0.4, seed=1).assign(g="a"), simulate_responses(-0.4).assign(g="b")


def test_a_factor_that_collapses_in_one_group_keeps_its_mean():
    frame = pd.concat(simulate_groups())
    fit = aqcfa.fit(FREE_VARIANCE, frame, group="g", group_equal="loadings,thresholds")
    assert fit.status == "converged"
    assert "E ~~ E in group b as fixed" in fit.message
    mean = fit.parameters.query("lhs == 'E' and op == '~1' and free").iloc[0]
    assert abs(mean["est"]) < 3 * mean["se"] < 0.3
    assert np.isnan(mean["std"])
    assert (fit.modification_indices()["constraint"] == "equal").any()


def test_a_factor_collapses_in_one_group():
    frames = simulate_groups()
    fit = aqcfa.fit(FREE_VARIANCE, pd.concat(frames), group="g")
    separate = [aqcfa.fit(*case) for case in zip((FREE_VARIANCE, ONE_FACTOR), frames, strict=True)]
    assert "E ~~ E in group b as fixed" in fit.message
    for name in ("chisq", "df"):
        expected = sum(group.measures[name] for group in separate)
        assert fit.measures[name] == pytest.approx(expected, 2e-3)


@pytest.mark.parametrize("estimator", ["dwls", "ml"])
def test_loadings_of_zero_are_improper_under_the_other_estimators(estimator):
    fit = aqcfa.fit(EQUAL_LOADINGS, simulate_responses(-0.4), estimator=estimator)
    assert fit.status == "improper"
    assert "The loadings of E are 0, on the boundary" in fit.message


def add_noisy_sum(noise_deviation):
    frame = simulate_responses(0.0, row_count=300)
    noise = np.random.default_rng(1).normal(0, noise_deviation, len(frame))
    return frame.assign(total=frame.sum(axis=1) + noise)


@pytest.mark.parametrize("options", [{}, {"scaling": "marker"}, {"max_iterations": 20}], ids=str)
def test_a_covariate_that_explains_all_of_a_factor_is_improper(options):
    fit = aqcfa.fit(f"{ONE_FACTOR}; F ~ total", add_noisy_sum(1.5), **options)
    assert fit.status == "improper"
    assert fit.message.startswith("The residual variance of F (F ~~ F)")
    assert "total" in fit.message.split("covariate")[1]


def test_a_covariate_that_explains_most_of_a_factor_is_proper():
    fit = aqcfa.fit(f"{ONE_FACTOR}; F ~ total", add_noisy_sum(3.0))
    assert (fit.status, fit.message) == ("converged", "")
    assert fit.parameters.query("op == '~'")["std"].item() > 0.85
