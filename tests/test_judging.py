"""Residuals, reliability, modification indices and scores, against their definitions."""

from itertools import product

import numpy as np
import pytest
from examples import MIXED, TWO
from numpy.testing import assert_allclose
from oracle import ERRORS, LINKS, draw
from scipy import stats

import aqcfa
from aqcfa.inference import measures

AXIS = np.arange(-12, 12.01, 0.15)
GRID = np.array(list(product(AXIS, repeat=2)))


def answers_on_a_grid(fit, error, spread=1.0):
    """Return the nodes' weights, and the mean answer and mean square at each, by item."""
    loadings, covariances = (
        m.at(fit.estimates) for m in (fit.model.loadings, fit.model.disturbances)
    )
    weights = stats.multivariate_normal(cov=covariances).pdf(GRID)
    spread, means, squares = np.broadcast_to(spread, len(loadings)), [], []
    for j, item in enumerate(fit.model.items):
        cuts = fit.parameters.query(f"op == '|' and lhs == '{item}'").est.to_numpy()
        below = error.cdf((cuts - GRID @ loadings[j][:, None]) / spread[j])
        chances = np.diff(below, prepend=0, append=1)
        codes = np.array(fit.responses.categories[j], float)
        means.append(chances @ codes)
        squares.append(chances @ codes**2)
    return weights / weights.sum(), np.array(means), np.array(squares)


def brute_force(fit, error, spread=1.0):
    """Return the answers' covariances, and omega hierarchical of F2 in `MIXED`."""
    weights, means, squares = answers_on_a_grid(fit, error, spread)
    covariances = np.cov(means, aweights=weights, bias=True)
    covariances += np.diag((squares - means**2) @ weights)
    keys, by_factor = np.array([0, 0, 0, 1, 1, -1, 1]), weights.reshape(len(AXIS), -1)
    expected = ((keys @ means).reshape(by_factor.shape) * by_factor).sum(0) / by_factor.sum(0)
    explained = np.cov(expected, aweights=by_factor.sum(0), bias=True)
    return covariances, explained / (keys @ covariances @ keys)


@pytest.mark.parametrize("link", LINKS)
def test_residuals_and_omega_under_each_link(link):
    frame = MIXED.draw(500, link).replace({"y3": {4: 5}})
    fit = aqcfa.fit(MIXED.text, frame, link=link, quadrature=8)
    with np.errstate(over="ignore"):
        covariances, omega = brute_force(fit, ERRORS[link])
    spread = np.sqrt(covariances.diagonal())
    assert_allclose(
        fit.residuals(), frame.corr() - covariances / np.outer(spread, spread), atol=1e-7
    )
    reliability = fit.reliability().loc["F2"]
    assert reliability.omega_hierarchical == pytest.approx(omega, abs=1e-7)
    with np.errstate(over="ignore"):
        weights, means, _ = answers_on_a_grid(fit, ERRORS[link])
    keys = np.array([0, 0, 0, 1, 1, -1, 1])
    true_variance = np.cov(keys @ means, aweights=weights, bias=True)
    assert reliability.omega == pytest.approx(true_variance / (keys @ covariances @ keys), abs=1e-7)
    assert (reliability["items"], reliability.turned) == (4, "y6")
    keyed = frame[["y4", "y5", "y6", "y7"]].mul([1, 1, -1, 1]).cov().to_numpy()
    assert reliability.alpha == pytest.approx(4 / 3 * (1 - keyed.trace() / keyed.sum()))


def test_omega_under_least_squares():
    fit = aqcfa.fit(MIXED.text.replace("1*y1", "0.7*y1"), MIXED.draw(500), estimator="dwls")
    spread = np.sqrt(1 - fit.minimum.implied.matrix.diagonal())
    expected = brute_force(fit, stats.norm, spread)[1]
    assert fit.reliability().omega_hierarchical["F2"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "column"),
    [
        ({"estimator": "ml"}, "omega"),
        ({"estimator": "uls"}, "omega_latent"),
        ({"link": "logit"}, "omega_latent"),
    ],
)
def test_the_textbooks_omega(options, column):
    tied = "estimator" in options
    fit = aqcfa.fit(TWO.text + "; y1 ~~ y2" * tied, TWO.draw(500), **options)
    rows, scale = fit.parameters.set_index(["lhs", "rhs"]), "est" if tied else "std"
    loadings = rows[scale]["F1"][["y1", "y2", "y3"]]
    errors = (1 - loadings**2).sum() + (2 * rows.est["y1", "y2"] if tied else 0)
    if column == "omega":
        errors = sum(rows.est[item, item] for item in loadings.index) + 2 * rows.est["y1", "y2"]
    common = loadings.sum() ** 2
    assert fit.reliability()[column]["F1"] == pytest.approx(common / (common + errors))


def test_a_true_model_leaves_small_residuals_and_a_false_one_large():
    frame = TWO.draw(20_000, "loglog")
    options = {"link": "loglog", "quadrature": 8}
    assert aqcfa.fit(TWO.text, frame, **options).measures["srmr"] < 0.01
    assert aqcfa.fit(TWO.text + "; F1 ~~ 0*F2", frame, **options).measures["srmr"] > 0.05


def test_pairs_that_nobody_answered_have_no_residual():
    frame = TWO.draw(400)
    fit = aqcfa.fit(TWO.text, frame.assign(y1=frame.y1[:200], y4=frame.y4[200:]), quadrature=5)
    assert fit.residuals().isna().to_numpy().sum() == 2
    assert 0 < fit.measures["srmr"] < 0.1


@pytest.mark.parametrize("estimator", ["dwls", "wls", "ml"])
def test_an_index_foretells_what_freeing_does(estimator):
    loadings = np.array(TWO.loadings) + np.outer([0, 0, 0, 1, 0, 0], [0.1, 0])
    frame = draw(2, 20_000, loadings, *TWO.matrices[1:])
    fit = aqcfa.fit(TWO.text, frame, estimator=estimator)
    first = fit.modification_indices().iloc[0]
    freed = aqcfa.fit(f"{TWO.text}; {first.lhs} {first.op} {first.rhs}", frame, estimator=estimator)
    assert first.mi == pytest.approx(fit.measures["chisq"] - freed.measures["chisq"], rel=0.05)
    row = freed.parameters.set_index(["lhs", "rhs"]).loc[first.lhs, first.rhs]
    assert (first.epc, first.std_epc) == pytest.approx((row.est, row["std"]), rel=0.1)


@pytest.mark.parametrize("chisq", [3.0, 60.0, 5e3, 9e6, 2e7])
def test_the_rmseas_interval_has_its_coverage(chisq):
    ends = measures._rmsea(chisq, 20, 1000)
    for end, share in [("lower", 0.95), ("upper", 0.05)]:
        noncentrality = ends[f"rmsea.ci.{end}"] ** 2 * 1000 * 20
        if stats.chi2.cdf(chisq, 20) > share:
            assert stats.ncx2.cdf(chisq, 20, noncentrality) == pytest.approx(share, abs=1e-4)
        else:
            assert noncentrality == 0


@pytest.mark.parametrize("estimator", ["dwls", "ml"])
def test_difference_tests_refuse_what_is_not_nested(estimator):
    frame = TWO.draw(400)

    def fit(text, data=frame, **options):
        return aqcfa.fit(text, data, **{"estimator": estimator} | options)

    base, one = fit(TWO.text), fit("F =~ " + " + ".join(frame))
    assert aqcfa.likelihood_ratio_test(base, one).df == 1
    for other, cause in [
        (fit("F =~ y1 + y2 + y3 + y4 + y5 + y6; y1 ~~ y2; y4 ~~ y5"), "special case"),
        (fit(TWO.text + "; y1 ~~ y4", TWO.draw(400, seed=2)), "same items, people"),
        (fit(TWO.text + "; y1 ~~ y4", estimator="uls"), "cannot be tested against"),
    ]:
        with pytest.raises(aqcfa.ModelError, match=cause):
            aqcfa.likelihood_ratio_test(base, other)


@pytest.mark.parametrize("option", [{"robust": True}, {"likelihood": "wishart"}])
def test_difference_tests_need_fits_made_alike(option):
    fits = [
        aqcfa.fit(TWO.text + more, TWO.draw(300), estimator="ml", **options)
        for more, options in [("", {}), ("; y1 ~~ y4", option)]
    ]
    with pytest.raises(aqcfa.ModelError, match="Fit both alike"):
        aqcfa.likelihood_ratio_test(*fits)


def test_factor_scores():
    frame = TWO.draw(2000)
    frame.iloc[3, 0] = np.nan
    by_aq, by_dwls, by_ml = (aqcfa.fit(TWO.text, frame, estimator=e) for e in ("aq", "dwls", "ml"))
    assert_allclose(by_dwls.scores(), by_aq.scores(), atol=0.03)
    loadings, factors = (
        m.at(by_ml.estimates) for m in (by_ml.model.loadings, by_ml.model.disturbances)
    )
    weighted = loadings.T / by_ml.estimates[-6:]
    posterior = np.linalg.inv(np.linalg.inv(factors) + weighted @ loadings)
    means = (frame - frame.dropna().mean()).to_numpy() @ weighted.T @ posterior
    scores = by_ml.scores()
    assert_allclose(scores[["F1", "F2"]], means, atol=1e-9)
    assert_allclose(scores.F1_se.dropna(), posterior[0, 0] ** 0.5)
    with pytest.raises(aqcfa.ModelError, match="uncorrelated errors"):
        aqcfa.fit(TWO.text + "; y1 ~~ y4", frame, estimator="dwls").scores()


@pytest.mark.parametrize("estimator", ["aq", "dwls", "ml"])
def test_a_small_negative_cross_loading_turns_no_item(estimator):
    loadings = np.array(TWO.loadings)
    loadings[2] = 1.4, -0.2
    frame = draw(1, 3000, loadings, TWO.covariances, TWO.thresholds)
    fit = aqcfa.fit(TWO.text + " + y3", frame, estimator=estimator)
    assert fit.parameters.query("lhs == 'F2' and rhs == 'y3'").est.item() < 0
    covariances = frame[["y3", "y4", "y5", "y6"]].cov().to_numpy()
    alpha = 4 / 3 * (1 - covariances.trace() / covariances.sum())
    assert fit.reliability().loc["F2", ["alpha", "turned"]].tolist() == [pytest.approx(alpha), ""]
