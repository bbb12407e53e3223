"""The simulated data have the population that the config describes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from examples import MIXED, ONE, TWO, study, tabulate_in_process
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import aqcfa
from aqcfa.errors import ConfigError
from aqcfa.model.links import LINKS
from aqcfa.study.design.conditions import Method
from aqcfa.study.simulation.drawing import NO_ANSWER, latent_responses, simulate
from aqcfa.study.simulation.truth import true_values


@pytest.mark.parametrize("distribution", ["normal", "negative", "positive"])
def test_answers_have_their_probabilities_and_latent_correlations(distribution):
    condition = study(sample_sizes=[200_000]).conditions[f"f3_r0.7_c5_{distribution}_n200000"]
    answers = simulate(condition, 1, 1)
    shares = [np.bincount(column)[1:] / condition.n for column in answers.T]
    assert_allclose(shares, [condition.population.probabilities] * 18, atol=0.005)

    cut = stats.norm.ppf(sum(condition.population.probabilities[:2]))
    for first, second, correlation in [(0, 3, 0.6 * 0.75), (6, 7, 0.7 * 0.75 * 0.7)]:
        both_low = stats.multivariate_normal(cov=[[1, correlation], [correlation, 1]]).cdf(
            [cut] * 2
        )
        observed = np.mean((answers[:, [first, second]] <= 2).all(axis=1))
        assert observed == pytest.approx(both_low, abs=4 * np.sqrt(both_low * (1 - both_low) / 2e5))


def test_skewness_is_in_the_papers_range():
    condition = study().conditions["f2_r0.4_c3_positive_n1000"]
    skewness = [stats.skew(simulate(condition, 2026, r).astype(float)).mean() for r in range(1, 30)]
    assert 2.65 < min(skewness) < max(skewness) < 3.80


def test_a_data_set_depends_on_seed_condition_and_replication_alone():
    name = "f2_r0.7_c3_normal_n200"
    condition = study().conditions[name]
    alone = study(factors=[2], correlations=["0.70"], sample_sizes=[200]).conditions[name]
    assert_array_equal(simulate(condition, 5, 2), simulate(alone, 5, 2))
    other = study().conditions["f2_r0.4_c3_normal_n200"]
    for different in [simulate(condition, 5, 3), simulate(condition, 6, 2), simulate(other, 5, 2)]:
        assert abs(np.corrcoef(simulate(condition, 5, 2).ravel(), different.ravel())[0, 1]) < 0.15


def one_condition(**changes):
    single = {"factors": 2, "correlations": 0.4, "categories": 3, "distributions": "positive"}
    (condition,) = study(**single | {"sample_sizes": 100_000} | changes).conditions.values()
    return condition


def assert_estimates_the_truth(condition, method):
    answers = simulate(condition, 1, 1)
    frame = pd.DataFrame(np.where(answers == NO_ANSWER, np.nan, answers), columns=condition.items)
    options = {"link": method.link, "quadrature": method.quadrature} if method.link else {}
    fit = aqcfa.fit(condition.model, frame, estimator=method.estimator, **options)
    table, truth = fit.parameters.query("free and lhs != rhs"), true_values(condition, method)
    true = np.array([truth[row.lhs, row.op, row.rhs] for row in table.itertuples()], float)
    assert not (abs(table.est - true[:, 0]) / table.se > 4).any()
    assert (abs(table["std"] - true[:, 1]) / table.std_se).max() < 4
    return true


@pytest.mark.parametrize("link", LINKS)
def test_true_values_are_what_the_true_link_estimates_despite_gaps_at_random(link):
    condition = one_condition(true_links=link, sample_sizes=20_000, missing_rates=0.3)
    assert np.isfinite(assert_estimates_the_truth(condition, Method("aq", link, 15))).all()


def test_a_saved_fit_keeps_its_correlated_errors(tmp_path):
    frame = TWO.draw(1000)
    frame["y4"] = frame["y4"].mask(frame.index % 3 == 0, frame["y1"])
    fit = aqcfa.fit(TWO.text + "; y1 ~~ y4", frame, estimator="dwls")
    (saved := tmp_path / "pilot.json").write_text(fit.to_json())
    settings = {"populations": [str(saved)], "sample_sizes": 50_000}
    (condition,) = study(**settings, estimators="dwls").conditions.values()
    assert condition.population.error_correlations[0][2] > 0.2
    assert_estimates_the_truth(condition, Method("dwls"))
    with pytest.raises(ConfigError, match=r"estimators: aq: .* correlated errors are not"):
        study(**settings)


def test_a_saved_fit_passes_on_its_constrained_thresholds(tmp_path):
    text = TWO.text + "; y1 + y3 | k*t1; y2 | 0*t2; twice := 2*k"
    fit = aqcfa.fit(text, TWO.draw(500), quadrature=3)
    (saved := tmp_path / "pilot.json").write_text(fit.to_json())
    (condition,) = study(populations=[str(saved)], sample_sizes=200).conditions.values()
    rows = [(p.name, p.label, p.free) for p in condition.fitted.parameters if p.op == "|"]
    assert rows == [("y1 | t1", "k", True), ("y2 | t2", "", False), ("y3 | t1", "k", True)]


def test_a_saved_fits_names_may_need_backticks(tmp_path):
    text = TWO.text.replace("y1", "`PHQ-1`").replace("F2", "`low mood`")
    fit = aqcfa.fit(text, TWO.draw(500).rename(columns={"y1": "PHQ-1"}), quadrature=3)
    (saved := tmp_path / "pilot.json").write_text(fit.to_json())
    names = ["generating", "uncorrelated", "one_factor"]
    plan = study(populations=[str(saved)], sample_sizes=200, fitted_models=names)
    assert [c.fitted.items for c in plan.conditions.values()] == [fit.model.items] * 3


def test_a_wrong_link_has_standardized_targets_only():
    truth = true_values(one_condition(), Method("aq", "logit", 5))
    assert truth["F1", "=~", "y2"] == (None, 0.65)
    assert truth["F1", "~~", "F2"] == (0.4, 0.4)
    assert ("y1", "|", "1|2") not in truth


def test_a_wrong_model_keeps_the_targets_that_it_has():
    def targets(name, **more):
        truth = true_values(one_condition(fitted_models=name, **more), Method("aq", "probit", 5))
        return {row: values[1] for row, values in truth.items() if row[1] != "|"}

    assert targets("one_factor")["general", "=~", "y12"] == 0.75
    crossed = targets("mine", models={"mine": "F2 =~ y1 + y2 + y3 + y11; B =~ y11 + y12 + y13"})
    assert (crossed["F2", "=~", "y11"], crossed["B", "=~", "y11"]) == (0, 0.7)
    assert crossed["F2", "~~", "B"] == 0.4
    split = targets("mine", models={"mine": "F1 =~ y1 + y2 + y3 + y4; F2 =~ y4 + y5 + y6"})
    assert split["F2", "=~", "y5"] == 0.6
    assert {("F1", "=~", "y4"), ("F1", "~~", "F2")}.isdisjoint(split)


def test_a_factor_with_half_its_items_reversed_keeps_the_populations_direction(tmp_path):
    balanced = replace(ONE, loadings=[[1.1], [1], [-1], [-1]])
    fit = aqcfa.fit(ONE.text, balanced.draw(5000), quadrature=5)
    (saved := tmp_path / "pilot.json").write_text(fit.to_json())
    settings = {"sample_sizes": 300, "replications": 20, "links": "probit", "quadrature": 5}
    tabulate_in_process(study(populations=str(saved), output=str(tmp_path), **settings))
    assert pd.read_parquet(tmp_path / "fits.parquet").rmse.max() < 0.15


@pytest.mark.parametrize("categories", [2, 3, 7, 30])
@pytest.mark.parametrize("skewness", [0, 0.5, -2, 10])
def test_a_target_skewness_is_met(skewness, categories):
    shares = one_condition(distributions=skewness, categories=categories).population.probabilities
    answers = stats.rv_discrete(values=(range(categories), np.array(shares) / sum(shares)))
    assert answers.stats(moments="s") == pytest.approx(skewness, abs=1e-6)


@pytest.mark.parametrize(
    ("link", "skewness"), [("logit", 0), ("loglog", 0), ("cloglog", 1), ("probit", -2)]
)
def test_answers_keep_their_probabilities_under_any_link_and_trait(link, skewness):
    condition = one_condition(true_links=link, trait_skewness=skewness, categories=5)
    shares = [np.bincount(column)[1:] / condition.n for column in simulate(condition, 1, 1).T]
    wanted = np.array(condition.population.probabilities)
    assert (abs(shares - wanted) < 4 * np.sqrt(wanted * (1 - wanted) / condition.n)).all()


@pytest.mark.parametrize("skewness", [0.5, -1, 2])
def test_a_skewed_trait_has_its_moments_and_correlation(skewness):
    population = one_condition(trait_skewness=skewness, items_per_factor={2: [2, 2]}).population
    mirrors = replace(population, loadings=((1, 0), (1, 0), (0, 1), (0, 1)))
    traits = latent_responses(mirrors, 1_000_000, np.random.default_rng(1))[:, 1:3]
    assert_allclose(traits.mean(axis=0), 0, atol=0.004)
    assert_allclose(np.cov(traits.T), [[1, 0.4], [0.4, 1]], atol=0.01)
    assert_allclose(stats.skew(traits), skewness, rtol=0.03)


@pytest.mark.parametrize("rate", [0.2, 0.8])
@pytest.mark.parametrize("mechanism", ["mar", "mcar"])
def test_answers_are_missing_at_their_rate(rate, mechanism):
    answers = simulate(one_condition(missing_rates=rate, missing_mechanisms=mechanism), 1, 1)
    gaps = answers == NO_ANSWER
    assert gaps.mean() == pytest.approx(rate, abs=0.002)
    assert gaps[:, 0].any() == (mechanism == "mcar")
    dependence = gaps[answers[:, 0] == 3, 1:].mean() - gaps[answers[:, 0] == 1, 1:].mean()
    assert dependence > 0.1 if mechanism == "mar" else abs(dependence) < 0.02


def test_a_saved_fit_is_a_population(tmp_path):
    fit = aqcfa.fit(MIXED.text, MIXED.draw(1500, "loglog"), link="loglog", quadrature=8)
    # As PowerShell saves what a command prints.
    (saved := tmp_path / "My Pilot.json").write_text(fit.to_json(), "utf-16")
    (condition,) = study(populations=[str(saved)], sample_sizes=30_000).conditions.values()
    assert condition.name == "my-pilot_true-loglog_n30000"
    true = assert_estimates_the_truth(condition, Method("aq", "loglog", 11))
    assert_allclose(true[:, 1], fit.parameters.query("free and lhs != rhs")["std"])

    saved.write_text(fit.to_json().replace('"converged"', '"improper"'))
    with pytest.raises(ConfigError, match=r"populations: .* is improper"):
        study(populations=[str(saved)])
