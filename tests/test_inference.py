"""The choice of order and link, factor scores, sandwich errors, marker scaling and nested tests."""

import numpy as np
import pytest
from examples import FIVE, MIXED, ONE, TWO, Example
from numpy.testing import assert_allclose
from oracle import LINKS, adaptive_loglik, differentiate, draw, log_joint
from scipy import stats

import aqcfa
from aqcfa.estimation.quadrature import integrators, rules
from aqcfa.model.specification import specify

STEEP = Example(TWO.text, (2.2 * np.array(TWO.loadings)).tolist(), TWO.covariances, TWO.thresholds)


def matrices(fit, estimates=None):
    estimates = fit.estimates if estimates is None else estimates
    cuts, items = fit.model.thresholds.at(estimates), fit.model.threshold_items
    thresholds = [cuts[items == j] for j in range(len(fit.model.items))]
    return fit.model.loadings.at(estimates), fit.model.disturbances.at(estimates), thresholds


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("example", [ONE, MIXED, STEEP], ids=["one", "mixed", "steep"])
def test_the_automatic_order_is_within_tolerance_of_a_very_high_one(example, link):
    frame = example.draw(500, link)
    fit = aqcfa.fit(example.text, frame, link=link)
    exact = aqcfa.fit(example.text, frame, link=link, quadrature=101)
    assert (fit.status, fit.message, fit.settling.settled) == ("converged", "", True)
    assert fit.loglik == pytest.approx(exact.loglik, abs=0.05)
    assert_allclose(fit.parameters["std"], exact.parameters["std"], atol=0.001)
    assert_allclose(fit.parameters.se, exact.parameters.se, rtol=0.01)


@pytest.mark.parametrize("estimator", ["aq", "gh"])
def test_what_is_not_shown_accurate_is_unsettled_everywhere(monkeypatch, tmp_path, estimator):
    monkeypatch.setattr(rules, "MOST_AUTOMATIC_NODES", 64)
    monkeypatch.setattr(integrators, "_SITE_POINTS", (3, 5))
    monkeypatch.setattr(integrators, "_CONDITIONED_POINTS", ((3, 3), (5, 5)))
    frame = TWO.draw(2000)
    fit = aqcfa.fit(TWO.text, frame, estimator=estimator)
    assert (fit.status, fit.settling.settled) == ("unsettled", False)
    assert f"{fit.settling.loglik_change:.2g}" in " ".join(fit.summary().split("\n\n")[0].split())
    for name in ("table.csv", "table.md", "table.tex"):
        fit.export(tmp_path / name)
        assert "unsettled" in (tmp_path / name).read_text()
    equal = aqcfa.fit(TWO.text.replace("y2 + y3", "a*y2 + a*y3"), frame, estimator=estimator)
    test = aqcfa.likelihood_ratio_test(fit, equal)
    assert (test.status, np.isnan(test.pvalue)) == ("unsettled", True)
    ranking = aqcfa.compare(TWO.text, frame, estimator=estimator)
    assert ranking.best is None
    assert all('"unsettled"' in result.to_json() for result in (fit, test, ranking))


def steep_binary_items(seed):
    return draw(seed, 500, [[2.1]] * 5, [[1]], [[3.5]] * 5)


def test_a_failure_that_low_orders_cause_does_not_end_the_search():
    text, overcome = "F =~ y1 + y2 + y3 + y4 + y5", 0
    for frame in map(steep_binary_items, range(30)):
        low, high, fit = (
            aqcfa.fit(text, frame, link="loglog", quadrature=q) for q in (8, 201, "auto")
        )
        assert fit.status == high.status
        overcome += (low.status, fit.status) == ("improper", "converged")
    assert overcome


def test_a_failure_of_the_data_stays_theirs():
    fit = aqcfa.fit("F =~ y1 + y2 + y3 + y5", ONE.draw(300).eval("y5 = y1"))
    assert fit.status == "improper"


def test_iterations_count_over_all_orders():
    frame = STEEP.draw(500)
    for limit in range(1, aqcfa.fit(STEEP.text, frame).iterations):
        fit = aqcfa.fit(STEEP.text, frame, max_iterations=limit)
        assert (fit.status, fit.iterations) == ("iteration_limit", limit)


@pytest.mark.parametrize("factors", range(1, 13))
def test_there_are_rising_orders_for_any_model(factors):
    orders = rules.rising_orders(factors)
    assert orders == sorted(set(orders))
    assert len(orders) >= 2
    assert orders[-1] ** factors <= rules.MOST_AUTOMATIC_NODES


@pytest.mark.parametrize("link", ["loglog", "cloglog"])
def test_compare_undoes_the_keying_and_finds_the_link(link):
    frame = STEEP.draw(1500, link)
    ranking = aqcfa.compare(TWO.text, frame.assign(y1=-frame.y1, y5=-frame.y5), quadrature=8)
    assert (ranking.best, ranking.reversed_items) == (link, ("y1", "y5"))
    table = ranking.table
    assert table["rank"].tolist() == [1, 2, 3, 4]
    assert all(table[name].is_monotonic_increasing for name in ("deviance", "aic", "bic"))
    direct = [aqcfa.fit(TWO.text, frame, link=name, quadrature=8).aic for name in table.link]
    assert_allclose(table.aic, direct, rtol=0, atol=1e-6)


EIGHT = Example(
    "F1 =~ y1 + y2 + y3 + y4\nF2 =~ y5 + y6 + y7 + y8",
    np.repeat(1.5 * np.eye(2), 4, axis=0).tolist(),
    TWO.covariances,
    [[-1, 0.5, 2]] * 8,
)
BIFACTOR = "G =~ " + "+".join(f"y{j}" for j in range(1, 9)) + "\nS =~ y1+y2+y3+y4\nG ~~ 0*S"


@pytest.mark.parametrize(
    ("text", "keyed"),
    [
        (EIGHT.text, ("y1",)),
        (EIGHT.text, ("y3", "y4")),
        (EIGHT.text.replace("y1", "1*y1") + "\nF1 ~~ NA*F1", ("y1",)),
        (EIGHT.text.replace("y", "a*y"), ("y1",)),
        (BIFACTOR, ("y1", "y2")),
    ],
)
def test_keying_is_found_whatever_the_constraints(text, keyed):
    frame = EIGHT.draw(600, "loglog")
    frame[list(keyed)] = 5 - frame[list(keyed)]
    ranking = aqcfa.compare(text, frame, quadrature=5, scaling="variance")
    assert (ranking.best, ranking.reversed_items) == ("loglog", keyed)


@pytest.mark.parametrize("seed", range(4))
def test_balanced_factors_follow_their_first_items_and_are_reported(seed):
    frame = EIGHT.draw(600, "loglog", seed)
    clean = aqcfa.compare(EIGHT.text, frame, quadrature=5)
    frame.iloc[:, 1::2] = 5 - frame.iloc[:, 1::2]
    ranking = aqcfa.compare(EIGHT.text, frame, quadrature=5)
    assert_allclose(ranking.table.aic, clean.table.aic, rtol=0, atol=1e-6)
    assert "Half the items of F1, F2 point each way" in " ".join(ranking.summary().split())


def test_compare_ranks_no_failed_fit():
    ranking = aqcfa.compare(TWO.text, TWO.draw(300), quadrature=3, max_iterations=1)
    assert ranking.best is None
    assert ranking.table["rank"].isna().all()
    assert ranking.summary().startswith("NOT CONVERGED")


def test_both_checks_of_the_quadrature():
    frame = ONE.draw(150, "loglog")
    series = aqcfa.check_quadrature(ONE.text, frame, link="loglog", orders=[15, 2, 5, 31])
    table = series.table
    refits = [aqcfa.fit(ONE.text, frame, link="loglog", quadrature=q) for q in (2, 5, 15, 31)]
    fixed = [adaptive_loglik(frame, *matrices(refits[-1]), "loglog", q) for q in (2, 5)]
    assert_allclose(table.fixed_loglik[:2], fixed, rtol=0, atol=1e-5)
    assert table.loglik.tolist() == [fit.loglik for fit in refits]
    assert (
        table.std_change[1]
        == (refits[1].parameters["std"] - refits[0].parameters["std"]).abs().max()
    )
    assert series.sufficient == 15
    assert aqcfa.check_quadrature(ONE.text, frame, orders=[2, 3, 4]).sufficient is None
    with pytest.raises(aqcfa.ModelError, match="at least three orders"):
        aqcfa.check_quadrature(ONE.text, frame, orders=[5, 8, 8])


@pytest.mark.parametrize(("link", "points"), [("probit", 1), ("logit", 5), ("loglog", 21)])
def test_scores_are_posterior_moments_in_the_inputs_order(link, points):
    frame = MIXED.draw(400, link).rename(index=lambda k: f"p{999 - k}")
    frame.iloc[2] = np.nan
    fit = aqcfa.fit(MIXED.text, frame, link=link, quadrature=points)
    scores = fit.scores()
    assert scores.index.equals(frame.index)
    assert list(scores) == ["F1", "F1_se", "F2", "F2_se"]
    assert scores.iloc[2].isna().all()
    grid = np.mgrid[-8:8:0.1, -8:8:0.1].reshape(2, -1).T
    for k in (0, 1, 3, 200, 399):
        mass = np.exp(log_joint(grid, frame.iloc[k], *matrices(fit), link))
        mean = np.average(grid, axis=0, weights=mass)
        spread = np.average((grid - mean) ** 2, axis=0, weights=mass) ** 0.5
        assert_allclose(scores.iloc[k], np.column_stack([mean, spread]).ravel(), atol=2e-4)


def test_scores_with_five_factors_have_the_priors_variance_between_them():
    scores = aqcfa.fit(FIVE.text, FIVE.draw(100), quadrature=3).scores().to_numpy()
    assert_allclose((scores[:, ::2] ** 2 + scores[:, 1::2] ** 2).mean(axis=0), 1, atol=0.05)


def test_sandwich_errors_equal_those_from_numerical_gradients():
    text, frame = "F =~ 1*y1 + y2 + y3 + y4; F ~~ NA*F", ONE.draw(150, "cloglog")
    plain, robust = (
        aqcfa.fit(text, frame, quadrature=21, se=se) for se in ("observed", "sandwich")
    )
    grid = np.arange(-12, 12, 0.1)[:, None]

    def by_person(estimates):
        parts = matrices(plain, estimates)
        return [np.log(np.exp(log_joint(grid, row, *parts, "probit")).sum()) for row in rows]

    rows, counts = np.unique(frame.to_numpy(), axis=0, return_counts=True)
    gradients = differentiate(by_person, plain.estimates)
    expected = plain.covariance @ (gradients * counts) @ gradients.T @ plain.covariance
    assert_allclose(robust.covariance, expected, atol=1e-6)
    assert robust.parameters.est.equals(plain.parameters.est)
    assert "sandwich" in robust.summary()


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("text", [TWO.text, "F1 =~ y1 + y2 + y3\nF2 =~ a*y4 + a*y5 + y6"])
def test_marker_scaling_fits_equally_even_with_a_marker_that_does_not_load(text, seed):
    loadings = [[0.02, 0], *TWO.loadings[1:]]
    frame = draw(seed, 600, loadings, TWO.covariances, TWO.thresholds)
    unit, marker = (aqcfa.fit(text, frame, scaling=s) for s in ("variance", "marker"))
    assert marker.status == unit.status
    assert marker.aic == pytest.approx(unit.aic, abs=1e-6)
    assert marker.parameters.est[[0, 3]].tolist() == [1, 1]
    assert_allclose(marker.parameters["std"].abs(), unit.parameters["std"].abs(), atol=1e-4)
    assert_allclose(marker.parameters.std_se, unit.parameters.std_se, atol=1e-4)


@pytest.mark.parametrize(
    ("text", "markers"),
    [
        ("F =~ NA*a + b + c", [0, 0, 0]),
        ("F =~ a + b + c; G =~ a", [0, 1, 1, 0, 0, 0]),
        ("F =~ a + 2*b + c", [1, 2, 0]),
        ("F =~ a + b + c; F ~~ 1*F", [1, 0, 0]),
    ],
)
def test_marker_scaling_fixes_the_first_loading_or_an_equivalent_one(text, markers):
    model = specify(text, "marker")
    assert model.loadings.fixed.ravel().tolist() == markers
    assert model.disturbances.free[0, 0] == ("1*F" not in text)


EQUAL = "F2 =~ b*y6 + b*y5 + b*y4\nF1 =~ a*y1 + a*y2 + a*y3"


def test_likelihood_ratio_at_one_order_whatever_the_scale_or_sequence():
    frame = TWO.draw(500)
    general = aqcfa.fit(TWO.text, frame, quadrature=11)
    test = aqcfa.likelihood_ratio_test(
        general, aqcfa.fit(EQUAL, frame, quadrature=2, scaling="marker")
    )
    expected = aqcfa.fit(EQUAL, frame, quadrature=11).deviance - general.deviance
    assert (test.df, test.quadrature) == (4, 11)
    assert test.chisq == pytest.approx(expected, abs=1e-6)
    assert test.pvalue == pytest.approx(stats.chi2.sf(expected, 4), rel=1e-5)


def test_likelihood_ratio_is_uniform_under_a_true_restriction():
    fixed, values = TWO.text + "\nF1 ~~ 0.4*F2", []
    for seed in range(80):
        fits = [
            aqcfa.fit(text, TWO.draw(500, seed=seed), quadrature=5, std_lv=True)
            for text in (fixed, TWO.text)
        ]
        values.append(aqcfa.likelihood_ratio_test(*fits).pvalue)
    assert stats.kstest(values, "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    ("text", "options", "rows", "cause"),
    [
        (EQUAL, {"link": "logit"}, 500, "different links"),
        (EQUAL, {}, 499, "not to the same"),
        (EQUAL, {"max_iterations": 1}, 500, "needs converged fits"),
        (TWO.text, {}, 500, "special case"),
        ("F1 =~ a*y1 + a*y2 + y4\nF2 =~ y3 + y5 + y6; F1 ~~ .8*F2", {}, 500, "special case"),
    ],
)
def test_likelihood_ratio_refuses_what_is_not_nested(text, options, rows, cause):
    frame = TWO.draw(500)
    fits = (
        aqcfa.fit(TWO.text, frame, quadrature=3),
        aqcfa.fit(text, frame[:rows], quadrature=3, scaling="variance", **options),
    )
    with pytest.raises(aqcfa.ModelError, match=cause):
        aqcfa.likelihood_ratio_test(*fits)
