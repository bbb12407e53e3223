"""What `aqcfa.fit` returns: the maximum, its standard errors, and a status with its cause."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from examples import FIVE, MIXED, ONE, THREE, TWO, study
from numpy.testing import assert_allclose
from oracle import ERRORS, LINKS, differentiate, draw

import aqcfa
from aqcfa.estimation.quadrature.objective import Objective
from aqcfa.study.simulation.drawing import simulate


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("points", [1, 2, 3, 5, 8])
def test_estimate_is_stationary_and_errors_follow_from_numerical_information(link, points):
    frame = MIXED.draw(500, link)
    fit = aqcfa.fit(MIXED.text, frame, link=link, quadrature=points)
    assert (fit.status, fit.message, fit.quadrature) == ("converged", "", points)

    objective = MIXED.objective(frame, link, points)
    gradient = differentiate(lambda x: objective.evaluate(x).loglik, fit.estimates)
    covariance = np.linalg.inv(
        -differentiate(lambda x: objective.evaluate(x).gradient, fit.estimates)
    )
    assert objective.evaluate(fit.estimates).loglik == pytest.approx(fit.loglik, abs=1e-9)
    assert gradient @ covariance @ gradient < 1e-8
    assert_allclose(fit.covariance, covariance, rtol=0, atol=1e-8)

    table = fit.parameters
    once = table[table.free & ((table.label == "") | ~table.label.duplicated())]
    assert_allclose(once.est, fit.estimates)
    assert_allclose(once.se, np.sqrt(np.diag(covariance)), rtol=1e-6)
    jacobian = differentiate(lambda x: replace(fit, estimates=x).parameters["std"], fit.estimates)
    by_delta_method = np.sqrt(np.diag(jacobian.T @ covariance @ jacobian))
    assert_allclose(table.std_se, by_delta_method, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("link", LINKS)
def test_standardized_solution(link):
    fit = aqcfa.fit(MIXED.text, MIXED.draw(400, link), link=link, quadrature=3)
    table = fit.parameters.set_index(["lhs", "op", "rhs"])
    first, second = table.est["F1", "=~", "y4"], table.est["F2", "=~", "y4"]
    variance, covariance = table.est["F1", "~~", "F1"], table.est["F1", "~~", "F2"]
    common = first**2 * variance + second**2 + 2 * first * second * covariance
    spread = np.sqrt(common + ERRORS[link].var())
    assert table["std"]["F1", "=~", "y4"] == pytest.approx(first * variance**0.5 / spread)
    assert table["std_unit"]["F2", "=~", "y4"] == pytest.approx(second / np.sqrt(common + 1))
    assert table["std"]["F1", "~~", "F2"] == pytest.approx(covariance / variance**0.5)
    assert table["std"]["F1", "~~", "F1"] == pytest.approx(1)
    cut = table.loc["y4", "|", "2|3"]
    assert cut["std"] == pytest.approx((cut.est - ERRORS[link].mean()) / spread)


def test_table_and_measures():
    frame = MIXED.draw(300)
    frame.iloc[:7] = np.nan
    fit = aqcfa.fit(MIXED.text, frame, quadrature=3)
    table = fit.parameters
    assert " ".join(table) == "lhs op rhs label free est se std std_se std_unit"
    assert table.loc[0, ["free", "est", "se"]].tolist() == [False, 1, 0]
    assert table.label[:4].tolist() == ["", "a", "a", ""]
    assert table.est[1] == table.est[2]
    count = 6 + 2 + 15  # loadings, covariances, thresholds
    assert fit.n == 293
    assert fit.deviance == -2 * fit.loglik
    assert fit.aic == pytest.approx(-2 * fit.loglik + 2 * count)
    assert fit.bic == pytest.approx(-2 * fit.loglik + np.log(293) * count)
    expected = {
        "srmr": pytest.approx(np.sqrt((fit.residuals().to_numpy() ** 2).sum() / 56)),
        "crmr_nomean": pytest.approx(np.sqrt((fit.residuals().to_numpy() ** 2).sum() / 42)),
        "npar": count, "logl": fit.loglik, "aic": fit.aic, "bic": fit.bic, "ntotal": 293
    }  # fmt: skip
    assert {name: fit.measures[name] for name in expected} == expected


def test_five_factors():
    fit = aqcfa.fit(FIVE.text, FIVE.draw(600), quadrature=3)
    assert fit.status == "converged"
    assert np.abs((fit.estimates - FIVE.truth) / np.sqrt(np.diag(fit.covariance))).max() < 4


def test_marker_scaling_fits_as_unit_variances_do():
    frame = TWO.draw(400).assign(y4=lambda data: 4 - data.y4)
    marked = "F1 =~ 1*y1 + y2 + y3\nF2 =~ 1*y4 + y5 + y6\nF1 ~~ NA*F1\nF2 ~~ NA*F2"
    unit, marker = (aqcfa.fit(text, frame, quadrature=5) for text in (TWO.text, marked))
    assert marker.loglik == pytest.approx(unit.loglik, abs=1e-7)
    # The reversed marker sets F2's sign against its other items.
    flipped = (unit.parameters[["lhs", "rhs"]] == "F2").sum(axis=1) == 1
    expected = unit.parameters["std"] * np.where(flipped, -1, 1)
    assert_allclose(marker.parameters["std"], expected, atol=1e-4)
    assert_allclose(marker.parameters.std_se, unit.parameters.std_se, atol=1e-4)


def test_a_fixed_correlation_finds_the_signs_that_suit_it():
    frame = TWO.draw(400)
    texts = [f"{TWO.text}\nF1 ~~ {r}*F2" for r in (0.4, -0.4)]
    fits = [aqcfa.fit(text, frame, quadrature=5, scaling="variance") for text in texts]
    assert fits[0].loglik == pytest.approx(fits[1].loglik, abs=1e-7)


def test_the_iteration_limit_keeps_the_last_estimates():
    fit = aqcfa.fit(THREE.text, THREE.draw(300), link="loglog", quadrature=3, max_iterations=1)
    assert (fit.status, fit.iterations) == ("iteration_limit", 1)
    assert "steepest in" in fit.message
    assert np.isfinite(fit.parameters.est).all()


def test_a_duplicated_item_is_improper():
    fit = aqcfa.fit("F =~ y1 + y2 + y3 + y5", ONE.draw(300).eval("y5 = y1"), quadrature=15)
    assert fit.status == "improper"
    assert "communality of y1" in fit.message
    assert "y2" not in fit.message


def test_factors_that_are_one_are_improper_and_fit_as_one():
    # Items resemble the other factor's more than their own, which asks for a correlation above 1.
    loadings = np.column_stack([np.ones(6), 0.6 * np.tile(np.eye(3), (2, 1))])
    frame = draw(2, 600, loadings, np.eye(4), TWO.thresholds)
    fit = aqcfa.fit(TWO.text, frame, quadrature=15)
    assert fit.status == "improper"
    assert "F1, F2 are linearly dependent" in fit.message
    one = aqcfa.fit("F =~ y1 + y2 + y3 + y4 + y5 + y6", frame, quadrature=15)
    assert fit.loglik == pytest.approx(one.loglik, abs=0.01)


def test_a_first_step_towards_singular_correlations_does_not_end_there():
    condition = study().conditions["f3_r0.7_c3_positive_n200"]
    frame = pd.DataFrame(simulate(condition, 2026, 75), columns=condition.items)
    fit = aqcfa.fit(condition.model, frame, link="logit", quadrature=8)
    assert fit.status == "converged"
    assert fit.loglik == pytest.approx(-1223.621, abs=1e-3)  # as from the population's values


def test_factors_never_seen_together_leave_the_information_singular():
    frame = TWO.draw(600)
    frame.iloc[:300, :3] = frame.iloc[300:, 3:] = np.nan
    for points in (1, 2, 3, 5, 8, 21):
        fit = aqcfa.fit(TWO.text, frame, quadrature=points)
        assert fit.status == "singular_information"
        assert "F1 ~~ F2" in fit.message
        assert fit.parameters.se[fit.parameters.free].isna().all()


def test_an_optimiser_that_cannot_move_says_so(monkeypatch):
    evaluate, calls = Objective.evaluate, []

    def only_once(self, *args, **options):
        calls.append(args)
        return evaluate(self, *args, **options) if len(calls) == 1 else None

    monkeypatch.setattr(Objective, "evaluate", only_once)
    fit = aqcfa.fit(TWO.text, TWO.draw(200), quadrature=3)
    assert (fit.status, fit.iterations) == ("stalled", 0)


def test_codes_may_start_anywhere_and_have_gaps():
    frame = TWO.draw(300)
    plain = aqcfa.fit(TWO.text, frame, quadrature=3)
    coded = aqcfa.fit(TWO.text, (10 * frame - 20).astype("Int64"), quadrature=3)
    assert coded.loglik == plain.loglik
    assert coded.parameters.query("lhs == 'y2'").rhs.tolist() == ["-10|0", "0|10", "10|20"]


def test_an_unused_category_has_no_threshold():
    frame = draw(1, 300, ONE.loadings, [[1]], [[-1, 0, 1]] * 4).replace({"y2": {3: 2}})
    fit = aqcfa.fit(ONE.text, frame, quadrature=5)
    assert fit.parameters.query("lhs == 'y2'").rhs.tolist() == ["1|2", "2|4"]
    assert (fit.empty_categories, fit.responses.unused) == (1, {"y2": ("3",)})
    assert fit.measures["npar"] == 4 + 11


def test_ordered_categoricals_keep_their_order():
    frame, scale = MIXED.draw(300), ["never", "None", "often", "always", "constantly"]
    worded = frame.apply(
        lambda column: pd.Categorical.from_codes(column.fillna(0).astype(int) - 1, scale, True)
    )
    fit = aqcfa.fit(MIXED.text, worded, quadrature=3)
    assert fit.loglik == aqcfa.fit(MIXED.text, frame, quadrature=3).loglik
    assert fit.parameters.query("lhs == 'y2'").rhs.tolist() == ["never|None", "None|often"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data.rename(columns={"y2": "y_2"}), "no column 'y2'. Did you mean 'y_2'"),
        (lambda data: data.assign(y3=2), "Every answer to y3 is 2"),
        (lambda data: data.assign(y3=np.nan), "y3 has no answers"),
        (lambda data: data[:0], "The data have no rows"),
        (lambda data: data.assign(y3=np.linspace(0, 1, len(data))), "y3 .* looks continuous"),
        (lambda data: data.replace({"y3": {2: 2.5}}), "y3 has the value 2.5"),
        (lambda data: data.replace({"y3": {2: np.inf}}), "y3 has the value inf"),
        (lambda data: data.assign(y3=data.y2.map({1: "no", 2: "yes"})), "y3 .* order of text"),
        (lambda data: pd.concat([data, data.y1], axis=1), "more than one column named 'y1'"),
        (lambda data: data.to_numpy(), "DataFrame"),
    ],
)
def test_bad_data_get_a_message(change, cause):
    with pytest.raises(aqcfa.DataError, match=cause):
        aqcfa.fit(ONE.text, change(ONE.draw(100)))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"link": "cauchit"}, "no link 'cauchit'"),
        ({"estimator": "bayes"}, "no estimator 'bayes'"),
        ({"quadrature": 0}, "whole number from 1"),
        ({"quadrature": 2.5}, "whole number from 1"),
        ({"quadrature": 30}, "24,300,000 nodes.* at most 18 points"),
    ],
)
def test_bad_options_get_a_message(options, cause):
    with pytest.raises(aqcfa.ModelError, match=cause):
        aqcfa.fit(FIVE.text, FIVE.draw(50), **options)
