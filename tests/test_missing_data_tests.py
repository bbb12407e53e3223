"""The tests of fit where responses are missing, but not completely at random."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from examples import ONE
from numpy.testing import assert_allclose
from oracle import brute_force_loglik
from scipy import stats

import aqcfa
from aqcfa.display.methods import methods_paragraph
from aqcfa.inference.group_views import views
from aqcfa.inference.margins import c2, completion
from aqcfa.inference.margins.moments import Margins
from aqcfa.inference.measures import main_measures

MODEL = "F =~ y1 + y2 + y3 + y4 + y5 + y6 + y7 + y8"
ITEMS = [f"y{j}" for j in range(1, 9)]
DELETION_OPTIONS = [
    {"estimator": "dwls"},
    {"estimator": "ml"},
    {"estimator": "ml", "robust": True},
    {"missing": "listwise"},
]


def simulate_responses(seed=0, row_count=1000, residual_covariance=0.0):
    """The residual covariance is that of y2 and y6."""
    covariances = 1.2 + np.eye(8)
    covariances[[1, 5], [5, 1]] += residual_covariance
    latent = np.random.default_rng(seed).multivariate_normal(np.zeros(8), covariances, row_count)
    return pd.DataFrame(np.digitize(latent, [-1.6, -0.5, 0.5, 1.6]) + 1.0, columns=ITEMS)


def apply_skip_logic(frame):
    return frame.assign(**{item: frame[item].mask(frame["y1"] <= 2) for item in ITEMS[4:]})


def get_summary_text(fit):
    return " ".join(fit.summary().split())


def test_the_tests_hold_their_type_i_error_rate_under_skip_logic():
    p_values = []
    uncorrected = []
    for seed in range(24):
        fit = aqcfa.fit(MODEL, apply_skip_logic(simulate_responses(seed, 600)), quadrature=7)
        test = c2.c2_test(fit)
        pair = fit.local_dependence().set_index(["first", "second"])["pvalue"]["y1", "y5"]
        p_values.append((stats.chi2.sf(test.chisq, test.df), fit.item_fit()["pvalue"][0], pair))
        uncorrected.append(main_measures(fit)["pvalue"])
    for column in zip(*p_values, strict=True):
        assert stats.kstest(column, "uniform").pvalue > 0.01
    assert stats.kstest(uncorrected, "uniform").pvalue < 0.001


def test_completed_margins_are_the_expectations_given_the_observed_responses(monkeypatch):
    monkeypatch.setattr(completion, "_DRAW_COUNT", 2000)
    frame = ONE.draw(200, "loglog")
    frame.loc[0, ["y1", "y4"]] = np.nan
    fit = aqcfa.fit(ONE.text, frame, link="loglog")
    margins = Margins(fit.model, fit.estimates)
    items = fit.model.threshold_items
    thresholds = [fit.model.thresholds.at(fit.estimates)[items == j] for j in range(4)]
    parameters = fit.model.loadings.at(fit.estimates), [[1]], thresholds, "loglog"
    candidates = [
        range(1, len(cuts) + 2) if np.isnan(response) else [response]
        for response, cuts in zip(frame.loc[0], thresholds, strict=True)
    ]
    rows = np.array(list(product(*candidates)), float)
    weights = np.exp([brute_force_loglik(pd.DataFrame([row]), *parameters) for row in rows])
    centred = rows - 1 - margins.mean_ranks
    first, second = margins.pairs
    above = rows[:, items] - 1 > margins.ranks_below
    values = np.hstack([above, centred[:, first] * centred[:, second]])
    index = np.count_nonzero(fit.answers.person_lines < fit.answers.person_lines[0])
    actual = completion.compute_casewise_residuals(views(fit)[0], margins)[index]
    assert_allclose(actual + margins.expected, np.average(values, 0, weights), atol=0.03)


def test_misfit_is_found_under_skip_logic():
    complete = simulate_responses(row_count=2000, residual_covariance=0.4)
    fit = aqcfa.fit(MODEL, apply_skip_logic(complete))
    pair = fit.local_dependence().iloc[0]
    assert (pair["first"], pair["second"]) == ("y2", "y6")
    assert fit.measures["pvalue"] < 0.001
    assert_allclose(fit.residuals(), aqcfa.fit(MODEL, complete).residuals(), atol=0.05)
    assert fit.item_fit()["s_x2"].isna().all()
    assert "C2 is scaled and shifted" in get_summary_text(fit)
    assert "S-X2 is withheld for y1, y2" in get_summary_text(fit)


def apply_discontinue_rule(seed):
    """Return nine binary items of rising difficulty, which end after two failures in a row."""
    generator = np.random.default_rng(seed)
    latent = 0.7 * generator.normal(size=(1000, 1)) + 0.714 * generator.normal(size=(1000, 9))
    responses = 1.0 * (latent > np.linspace(-1.2, 0.5, 9))
    for j in range(2, 9):
        has_stopped = np.isnan(responses[:, j - 1]) | (responses[:, j - 2 : j].sum(axis=1) == 0)
        responses[has_stopped, j] = np.nan
    return pd.DataFrame(responses, columns=[*ITEMS, "y9"]), 1 * (latent > np.linspace(-1.2, 0.5, 9))


@pytest.mark.parametrize("seed", [28, 147, 288])  # the casewise variance alone gives a z above 7
def test_pairs_and_alpha_under_a_discontinue_rule(seed):
    frame, complete = apply_discontinue_rule(seed)
    fit = aqcfa.fit(f"{MODEL} + y9", frame, quadrature=7)
    assert fit.local_dependence()["pvalue_holm"].min() > 0.05
    alpha = 9 / 8 * (1 - complete.var(axis=0).sum() / complete.sum(axis=1).var())
    assert fit.reliability()["alpha"].item() == pytest.approx(alpha, abs=0.03)


def test_the_order_of_the_rows_does_not_change_the_test():
    frame = apply_skip_logic(simulate_responses(row_count=300))
    first, second = (aqcfa.fit(MODEL, rows).measures for rows in (frame, frame[::-1]))
    assert first == pytest.approx(second)


def test_a_sample_beyond_the_limit_of_the_casewise_test_gets_no_invalid_one(monkeypatch):
    monkeypatch.setattr(c2, "MAX_CASEWISE_SIZE", 1e4)
    fit = aqcfa.fit(MODEL, apply_skip_logic(simulate_responses(row_count=300)))
    assert np.isnan(fit.measures["chisq"])
    assert "withheld: the responses are not missing completely at random" in get_summary_text(fit)


@pytest.mark.parametrize("options", DELETION_OPTIONS, ids=str)
def test_the_tests_after_deletion_are_withheld_under_skip_logic(options):
    fit = aqcfa.fit(MODEL, apply_skip_logic(simulate_responses()), **options)
    names = {"chisq", "pvalue", "pvalue.scaled", "rmsea", "cfi", "srmr"} & set(fit.measures)
    assert np.isnan([fit.measures[name] for name in names]).all()
    assert fit.measures["npar"] == len(fit.estimates)
    assert "the mean of y1 differs" in get_summary_text(fit)
    assert "Use full information (FIML): the estimator aq" in get_summary_text(fit)
    with pytest.raises(aqcfa.ModelError, match="not missing completely at random"):
        fit.modification_indices()
    assert main_measures(fit)["chisq"] > 0  # what a study records


@pytest.mark.parametrize("options", [{}, *DELETION_OPTIONS], ids=str)
def test_mcar_and_negligible_departures_keep_the_usual_test(options):
    frame = simulate_responses(row_count=3000)
    uniform = np.random.default_rng(1).random(frame.shape)
    rare = (uniform < 0.01) & (frame[["y1"]].to_numpy() >= 4) & (np.arange(8) > 0)
    is_incomplete = rare.any(axis=1)
    assert stats.ttest_ind(frame["y1"][is_incomplete], frame["y1"][~is_incomplete]).pvalue < 1e-10
    for is_missing in (uniform < 0.1, rare):
        fit = aqcfa.fit(MODEL, frame.mask(is_missing), **options)
        assert fit.measures["chisq"] == main_measures(fit)["chisq"]


def test_missingness_that_depends_only_on_the_group_keeps_the_test():
    first = simulate_responses(0).assign(g="a")
    second = (simulate_responses(1) + 1).clip(upper=5).assign(g="b")
    second.loc[:600, "y8"] = np.nan
    fit = aqcfa.fit(MODEL, pd.concat([first, second]), group="g", estimator="ml")
    assert fit.measures["chisq"] > 0


@pytest.mark.parametrize("options", DELETION_OPTIONS, ids=str)
def test_difference_tests_after_deletion_are_withheld_under_skip_logic(options):
    frame = apply_skip_logic(simulate_responses())
    general = aqcfa.fit(MODEL, frame, **options)
    restricted = aqcfa.fit(MODEL.replace("y2", "a*y2").replace("y6", "a*y6"), frame, **options)
    with pytest.raises(aqcfa.ModelError, match="not missing completely at random"):
        aqcfa.likelihood_ratio_test(general, restricted)
    assert "not missing completely at random" in json.loads(general.to_json())["test_withheld"]
    assert "We report no test of fit" in methods_paragraph(general)
