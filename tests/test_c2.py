"""C2 and the tests that come from it, against enumeration, mirt, refits and simulation."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from examples import MIXED, ONE, TWO, Example
from numpy.testing import assert_allclose
from oracle import ERRORS, LINKS, differentiate
from scipy import stats
from scipy.linalg import null_space
from test_references import STORED

import aqcfa
from aqcfa.inference import summed_scores
from aqcfa.inference.margins import c2
from aqcfa.inference.margins.local import holm
from aqcfa.inference.margins.moments import Margins

NAMES = {"chisq": "M2", "df": "df", "crmr_nomean": "SRMSR", "rmsea": "RMSEA"}
NAMES |= {"rmsea.ci.lower": "RMSEA_5", "rmsea.ci.upper": "RMSEA_95"}


def enumerated(example, link):
    """Return every pattern's margins, and its probability."""
    loadings, covariances, thresholds = example.matrices
    axis, weights = np.polynomial.hermite_e.hermegauss(50)
    nodes = np.array(list(product(axis, repeat=len(covariances))))
    nodes = nodes @ np.linalg.cholesky(covariances).T
    chances = np.prod(list(product(weights / weights.sum(), repeat=len(covariances))), 1)[:, None]
    for slopes, cuts in zip(loadings, thresholds, strict=True):
        below = ERRORS[link].cdf(np.array([-np.inf, *cuts, np.inf]) - (nodes @ slopes)[:, None])
        chances = (chances[:, :, None] * np.diff(below)[:, None]).reshape(len(nodes), -1)
    chances = chances.sum(axis=0)
    ranks = np.array(list(product(*(range(len(cuts) + 1) for cuts in thresholds))))
    above = [ranks[:, j] > k for j, cuts in enumerate(thresholds) for k in range(len(cuts))]
    centred, (first, second) = ranks - chances @ ranks, np.tril_indices(len(thresholds), -1)
    return np.column_stack([*above, centred[:, first] * centred[:, second]]), chances


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("example", [ONE, MIXED], ids=["one", "mixed"])
def test_the_margins_moments_are_those_of_all_the_patterns(example, link):
    values, chances = enumerated(example, link)
    margins = Margins(example.model(link), example.truth)
    assert_allclose(margins.expected, chances @ values, atol=1e-7)
    exact = np.cov(values.T, aweights=chances, bias=True)
    assert_allclose(np.linalg.eigvals(np.linalg.solve(exact, margins.covariances())), 1, atol=1e-3)
    numerical = differentiate(lambda x: Margins(margins.model, x).expected, example.truth)
    assert_allclose(margins.jacobian(), numerical.T, atol=1e-8)


@pytest.mark.parametrize("theirs", json.loads((STORED / "c2.json").read_text())["fits"])
def test_c2_is_mirts(theirs):
    frame = pd.read_csv(STORED / f"{theirs['data']}.csv")
    measures = aqcfa.fit(theirs["model"], frame, link="logit", orthogonal=True).measures
    for ours, name in NAMES.items():  # mirt's RMSEA divides by N - 1
        assert measures[ours] == pytest.approx(theirs[name], 0.01 if "rmsea" in ours else 0.002)
    for index in ("cfi", "tli"):
        assert measures[index] == pytest.approx(theirs[index.upper()], abs=5e-4)


def test_c2_with_missing_answers_follows_its_definition():
    frame = TWO.draw(400, "loglog").mask(np.random.default_rng(0).random((400, 6)) < 0.2)
    frame.iloc[:200, 0] = frame.iloc[200:, 5] = np.nan  # nobody has both
    fit = aqcfa.fit(TWO.text, frame, link="loglog")
    margins, ranks = Margins(fit.model, fit.estimates), frame.to_numpy() - 1
    centred, items = ranks - margins.mean_ranks, fit.model.threshold_items
    above = (ranks[:, items] > margins.ranks_below) + 0 * ranks[:, items]
    values = np.hstack([above, centred[:, margins.pairs[0]] * centred[:, margins.pairs[1]]])
    seen = ~np.isnan(values).all(axis=0)
    gave = 1.0 * ~np.isnan(values[:, seen])
    shares = gave / gave.sum(axis=0)
    covariances = margins.covariances()[seen][:, seen] * (shares.T @ shares)
    residuals, rates = (
        np.nanmean(values[:, seen], 0) - margins.expected[seen],
        margins.jacobian()[seen],
    )

    def by_definition(kept):
        complement = null_space(rates[kept].T)
        left, among = residuals[kept] @ complement, covariances[kept][:, kept]
        return left @ np.linalg.solve(complement.T @ among @ complement, left), len(left)

    expected = by_definition(slice(None))[0]
    rest, df = by_definition(~np.isin(np.flatnonzero(seen), margins.of_item(1)))
    assert fit.item_fit().loc[1, ["chisq", "df"]].tolist() == [
        pytest.approx(expected - rest),
        7 - df,
    ]
    pair = fit.local_dependence().query("first == 'y5' and second == 'y6'")
    assert pair.z.item() ** 2 == pytest.approx(expected - by_definition(slice(-1))[0])
    assert (fit.measures["chisq"], fit.measures["df"]) == (pytest.approx(expected), 7)
    assert len(fit.local_dependence()) == 14
    assert "missing completely at random" in " ".join(fit.summary().split())


@pytest.mark.parametrize("link", ["logit", "loglog"])
def test_the_tests_have_their_level_with_missing_answers(link):
    example = Example(TWO.text, *TWO.matrices, missing=0.15)
    fits = [
        aqcfa.fit(TWO.text, example.draw(600, link, seed), link=link, quadrature=7)
        for seed in range(60)
    ]
    fits = [fit for fit in fits if fit.status == "converged"]
    assert len(fits) > 55
    pvalues = [
        (
            fit.measures["pvalue"],
            fit.item_fit().pvalue[1],
            fit.local_dependence().set_index(["first", "second"]).pvalue["y1", "y5"],
        )
        for fit in fits
    ]
    for column in zip(*pvalues, strict=True):
        assert stats.kstest(column, "uniform").pvalue > 0.01


def test_an_index_foretells_the_refit():
    loadings = np.array(TWO.loadings)
    loadings[3, 0] = 0.1  # small, since an index is right to first order
    frame = Example(TWO.text, loadings, *TWO.matrices[1:]).draw(40_000, "loglog")
    fit, freed = (aqcfa.fit(TWO.text + more, frame, link="loglog") for more in ("", "; F1 =~ y4"))
    top = fit.modification_indices().iloc[0]
    row = freed.parameters.query("lhs == 'F1' and rhs == 'y4'").iloc[0]
    assert (top.lhs, top.op, top.rhs) == ("F1", "=~", "y4")
    assert top.mi == pytest.approx(fit.measures["chisq"] - freed.measures["chisq"], 0.1)
    assert top.mi == pytest.approx(2 * (freed.loglik - fit.loglik), 0.2)
    assert (top.epc, top.std_epc) == pytest.approx((row.est, row["std"]), 0.15)
    assert len(fit.modification_indices()) == 6  # the variances set the scale


def test_a_fixed_covariance_has_an_index():
    fit = aqcfa.fit(TWO.text + "; F1 ~~ 0.3*F2", TWO.draw(5000), scaling="variance")
    top = fit.modification_indices().query("lhs == 'F1' and rhs == 'F2'").iloc[0]
    free = aqcfa.fit(TWO.text, TWO.draw(5000)).parameters.query("lhs == 'F1' and rhs == 'F2'")
    assert 0.3 + top.epc == pytest.approx(free.est.item(), abs=0.01)


def test_a_pair_that_shares_more_than_the_factors_is_found():
    loadings = np.column_stack([TWO.loadings, [0, 0.5, 0, 0, 0.5, 0]])
    covariances = [[1, 0.4, 0], [0.4, 1, 0], [0, 0, 1]]
    fit = aqcfa.fit(TWO.text, Example("", loadings, covariances, TWO.thresholds).draw(3000))
    top = fit.local_dependence().iloc[0]
    assert (top["first"], top["second"]) == ("y2", "y5")
    assert top.excess > fit.residuals().y2.y5 > 0.04
    assert top.pvalue_holm < 0.001
    assert fit.measures["pvalue"] < 0.001


def test_reversing_the_items_and_the_link_changes_nothing():
    frame = MIXED.draw(500, "loglog")
    fits = [
        aqcfa.fit(TWO.text, answers, link=link, quadrature=11)
        for answers, link in ((frame, "loglog"), (6 - frame, "cloglog"))
    ]
    assert fits[0].measures["chisq"] == pytest.approx(fits[1].measures["chisq"], 1e-4)


def test_the_summary_opens_with_c2_which_a_plain_fit_does_not_compute(monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(Margins, "covariances")
        fit = aqcfa.fit(TWO.text, TWO.draw(300))
    assert fit.test == "c2"
    assert fit.summary().splitlines()[1].startswith(f"C2 = {fit.measures['chisq']:.2f}, df = 8")
    assert "SRMR " not in fit.summary().replace("SRMR of", "")
    assert "M2 = " in aqcfa.fit(TWO.text, TWO.draw(300).clip(upper=2)).summary()


def test_a_withheld_test_gives_its_reason(monkeypatch):
    stopped = aqcfa.fit(TWO.text, TWO.draw(300), max_iterations=1)
    assert np.isnan(stopped.measures["rmsea"])
    assert "C2 is withheld: it needs a proper maximum" in stopped.summary()
    monkeypatch.setattr(c2, "MOST_MARGINS", 20)
    large = aqcfa.fit(TWO.text, TWO.draw(300))
    assert "its limit is 20" in json.loads(large.to_json())["test_withheld"]
    with pytest.raises(aqcfa.ModelError, match="withheld: there are 29 thresholds and pairs"):
        large.item_fit()
    with pytest.raises(aqcfa.ModelError, match="which aq and gh have"):
        aqcfa.fit(TWO.text, TWO.draw(300), estimator="dwls").item_fit()
    for text in ("F =~ y1 + y2 + y3", "F =~ 1*y1"):
        assert "no degrees of freedom" in aqcfa.fit(text, TWO.draw(300), std_lv=True).summary()


def test_holm():
    assert_allclose(holm(np.array([0.04, np.nan, 0.01, 0.03])), [0.06, np.nan, 0.03, 0.06])


def test_groups_that_share_nothing_add_up_and_shared_items_gain_degrees_of_freedom():
    first, second = TWO.draw(700, seed=1), TWO.draw(500, seed=2).assign(y2=lambda d: d.y2.clip(2))
    frame = pd.concat([first.assign(g="a"), second.assign(g="b")])
    whole = aqcfa.fit(TWO.text, frame, group="g")
    apart = [aqcfa.fit(TWO.text, part) for part in (first, second)]
    for name in ("chisq", "df", "baseline.chisq"):
        assert whole.measures[name] == pytest.approx(sum(f.measures[name] for f in apart), 1e-3)
    for name in ("chisq", "s_x2"):
        expected = pd.concat([fit.item_fit()[name] for fit in apart])
        assert_allclose(whole.item_fit()[name], expected, atol=0.02)
    frame = pd.concat([first.assign(g="a"), TWO.draw(900, seed=3).assign(g="b")])
    free, tied = (
        aqcfa.fit(TWO.text, frame, group="g", group_equal=equal)
        for equal in (None, "loadings,thresholds")
    )
    ratio = aqcfa.likelihood_ratio_test(free, tied)
    assert tied.measures["df"] - free.measures["df"] == ratio.df
    assert tied.measures["chisq"] - free.measures["chisq"] == pytest.approx(ratio.chisq, abs=1.5)


def test_a_later_groups_margins_follow_its_means():
    shifted = [
        np.subtract(cuts, 0.6 * sum(row))
        for cuts, row in zip(TWO.thresholds, TWO.loadings, strict=True)
    ]
    later = Example("", TWO.loadings, TWO.covariances, shifted).draw(900, "loglog", 2)
    frame = pd.concat([TWO.draw(900, "loglog").assign(g="a"), later.assign(g="b")])
    fit = aqcfa.fit(TWO.text, frame, link="loglog", group="g", group_equal="loadings,thresholds")
    model, indices = fit.model.by_group[1]
    numerical = differentiate(lambda x: Margins(model, x).expected, fit.estimates[indices])
    assert_allclose(Margins(model, fit.estimates[indices]).jacobian(), numerical.T, atol=1e-8)
    assert fit.measures["pvalue"] > 0.05


def test_s_x2_follows_its_definition(monkeypatch):
    monkeypatch.setattr(summed_scores, "_LEAST_EXPECTED", 1e-6)  # join only impossible cells
    frame = ONE.draw(5000, "loglog")
    fit = aqcfa.fit(ONE.text, frame, link="loglog")
    cuts = np.split(fit.model.thresholds.at(fit.estimates), [2, 3, 6])
    chances = enumerated(Example("", fit.model.loadings.at(fit.estimates), [[1]], cuts), "loglog")[
        1
    ]
    patterns = pd.DataFrame(product(*(range(1, len(c) + 2) for c in cuts)), columns=frame.columns)
    total, seen = (d.y1 + d.y2 - d.y3 + d.y4 for d in (patterns, frame))
    shares = pd.crosstab(total, patterns.y1, chances, aggfunc="sum", normalize="index").to_numpy()
    observed = pd.crosstab(seen, frame.y1).to_numpy()
    expected, possible = shares * observed.sum(axis=1, keepdims=True), shares > 0
    chisq = ((observed - expected)[possible] ** 2 / expected[possible]).sum()
    row = fit.item_fit().iloc[0]
    assert (row.s_x2, row.s_x2_df) == (pytest.approx(chisq, 1e-4), possible.sum() - len(shares) - 3)


def test_s_x2_sees_a_wrong_link():
    five = Example("F =~ y1 + y2 + y3 + y4 + y5", [[1.4]] * 5, [[1]], [[-1.5, 0, 1.5, 3]] * 5)
    frame = five.draw(1500, "loglog")
    right, wrong = (aqcfa.fit(five.text, frame, link=link) for link in ("loglog", "cloglog"))
    assert wrong.item_fit().s_x2_pvalue_holm.max() < 0.01
    assert right.item_fit().s_x2_pvalue_holm.min() > 0.05
    assert aqcfa.fit(MIXED.text, MIXED.draw(500)).item_fit().s_x2.isna().tolist()[3]


RUNAWAY = Example(
    "F =~ y1 + y2 + y3 + y4", [[2.5], [1], [1.2], [0.8]], [[1]], [[0], [-0.5, 0.5], [0.3], [-0.3]]
)


@pytest.mark.parametrize("se", ["observed", "sandwich"])
@pytest.mark.parametrize(("link", "points", "seed"), [("probit", 4, 1), ("logit", 6, 4)])
def test_a_runaway_loading_gets_no_small_error_and_no_test(link, points, seed, se):
    frame = RUNAWAY.draw(80, link, seed)
    fit = aqcfa.fit(RUNAWAY.text, frame, estimator="gh", link=link, quadrature=points, se=se)
    assert fit.status != "converged"
    assert "y1" in fit.message
    assert np.isnan([fit.parameters.se[0], fit.measures["chisq"]]).all()


def test_an_improper_fits_index_is_taken_at_its_estimates():
    """lavaan first moves a correlation above 1 back inside, and so gives another index."""
    correlations = np.kron([[0.3, 0.36], [0.36, 0.3]], np.ones((3, 3)))
    noise = np.random.default_rng(0).uniform(-0.03, 0.03, (6, 6))
    observed = correlations + noise + noise.T
    np.fill_diagonal(observed, 1)
    names = [f"y{j}" for j in range(1, 7)]
    fit = aqcfa.fit(TWO.text, pd.DataFrame(observed, names, names), estimator="ml", n=500)
    assert fit.status == "improper"

    def implied(x):
        loadings = fit.model.loadings.at(x[:-1])
        loadings[3, 0] = x[-1]
        return loadings @ fit.model.disturbances.at(x[:-1]) @ loadings.T + fit.model.errors.at(
            x[:-1]
        )

    at = np.append(fit.estimates, 0)
    rates = np.linalg.inv(implied(at)) @ differentiate(implied, at)
    residuals = np.linalg.solve(implied(at), observed * 499 / 500) - np.eye(6)
    score, information = np.einsum("aij,ji", rates, residuals), np.einsum("aij,bji", rates, rates)
    ours = fit.modification_indices().query("lhs == 'F1' and rhs == 'y4'").mi.item()
    assert ours == pytest.approx(250 * score @ np.linalg.solve(information, score), 1e-4)


@pytest.mark.parametrize("estimator", ["aq", "dwls", "ml"])
def test_an_equalitys_index_foretells_the_refit(estimator):
    loadings = np.array(TWO.loadings)
    loadings[:3, 0] = 1.0, 1.0, 1.05  # close, since an index is right to first order
    frame = Example("", loadings, TWO.covariances, [[-0.6, 0.6]] * 6).draw(200_000)
    tied, freed = (
        aqcfa.fit(
            f"F1 =~ a*y1 + a*y2 + {last}y3; F2 =~ y4 + y5 + y6",
            frame,
            estimator=estimator,
            scaling="variance",
        )
        for last in ("a*", "")
    )
    indices = tied.modification_indices().query("constraint == 'equal'")
    assert sorted(indices.rhs) == ["y1", "y2", "y3"]
    top, est = indices.iloc[0], freed.parameters.est
    fall = (
        tied.deviance - freed.deviance
        if estimator == "aq"
        else tied.measures["chisq"] - freed.measures["chisq"]
    )
    assert (top.rhs, top.mi) == ("y3", pytest.approx(fall, 0.05))
    assert top.epc == pytest.approx(est[2] - est[0], 0.1)
    assert "F1 =~ y3, from its equals" in tied.summary()


def test_under_a_design_only_equalities_have_indices():
    frame = TWO.draw(600).assign(g=["a", "b"] * 300, w=np.linspace(1, 2, 600))
    fit = aqcfa.fit(TWO.text, frame, group="g", group_equal="loadings", weights="w")
    indices = fit.modification_indices()
    assert (len(indices), set(indices.constraint), set(indices.group)) == (6, {"equal"}, {"b"})
    assert "Without C2, only equalities have indices." in fit.summary()
    with pytest.raises(aqcfa.ModelError, match="withheld: it does not allow for a sampling design"):
        aqcfa.fit(TWO.text, frame, weights="w").modification_indices()
