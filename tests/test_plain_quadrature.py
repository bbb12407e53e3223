"""The estimator gh: the same kernels as aq, with the nodes where the prior puts them."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from examples import MIXED, ONE, THREE, TWO
from numpy.polynomial.hermite_e import hermegauss
from numpy.testing import assert_allclose
from oracle import LINKS, differentiate, draw, log_joint
from scipy import stats
from scipy.special import logsumexp

import aqcfa
from aqcfa.estimation.quadrature.fitting import objective_of


def plain_logliks(frame, fit, estimates=None):
    estimates = fit.estimates if estimates is None else estimates
    model = fit.model
    loadings, covariances = model.loadings.at(estimates), model.disturbances.at(estimates)
    cuts, items = model.thresholds.at(estimates), fit.model.threshold_items
    thresholds = [cuts[items == j] for j in range(len(loadings))]
    nodes, weights = hermegauss(fit.quadrature)
    grid = np.array(list(product(nodes, repeat=len(covariances))))
    grid = grid @ np.linalg.cholesky(covariances).T
    logs = np.log(list(product(weights / weights.sum(), repeat=len(covariances)))).sum(axis=1)
    logs -= stats.multivariate_normal(cov=covariances).logpdf(grid)
    return np.array(
        [
            logsumexp(logs + log_joint(grid, row, loadings, covariances, thresholds, fit.link))
            for row in frame.to_numpy()
        ]
    )


@pytest.mark.parametrize(
    ("link", "example"), list(zip(LINKS, [MIXED, THREE, TWO, MIXED], strict=True))
)
@pytest.mark.parametrize("points", [2, 5])
def test_the_likelihood_is_the_plain_sum_and_its_derivatives_are_exact(link, example, points):
    frame = example.draw(100, link)
    fit = aqcfa.fit(example.text, frame, estimator="gh", link=link, quadrature=points)
    assert (fit.estimator, fit.link, fit.quadrature) == ("gh", link, points)
    objective = objective_of(fit)
    point = objective.evaluate(example.truth, information=True)
    assert point.loglik == pytest.approx(plain_logliks(frame, fit, example.truth).sum(), abs=1e-8)
    gradient = differentiate(lambda x: objective.evaluate(x).loglik, example.truth)
    assert_allclose(point.gradient, gradient, atol=1e-6)
    hessian = differentiate(lambda x: objective.evaluate(x).gradient, example.truth)
    assert_allclose(point.information, -hessian, atol=1e-6)


@pytest.mark.parametrize("link", ["probit", "loglog"])
def test_many_steep_items_overflow_nothing(link):
    frame = draw(3, 40, np.full((200, 1), 2.0), [[1]], [[-0.5, 0.7]] * 200, link)
    text = "F =~ " + " + ".join(f"a*{item}" for item in frame)
    fit = aqcfa.fit(text, frame, estimator="gh", link=link, quadrature=3, max_iterations=3)
    ranks = frame.rank(method="dense")
    assert fit.loglik == pytest.approx(plain_logliks(ranks, fit).sum(), rel=1e-10)


def test_with_enough_points_it_is_adaptive_quadrature():
    frame = MIXED.draw(300)
    plain, adaptive = (
        aqcfa.fit(MIXED.text, frame, estimator=name, quadrature=points, se="sandwich")
        for name, points in [("gh", 61), ("aq", 21)]
    )
    assert plain.loglik == pytest.approx(adaptive.loglik, abs=1e-4)
    assert_allclose(plain.parameters[["est", "se"]], adaptive.parameters[["est", "se"]], atol=1e-4)
    assert_allclose(plain.scores(), adaptive.scores(), atol=1e-4)
    automatic = aqcfa.fit(MIXED.text, frame, estimator="gh", scaling="marker")
    assert (automatic.estimator, automatic.settling.settled) == ("gh", True)


def test_whatever_follows_a_fit_uses_its_rule():
    frame, options = ONE.draw(200), {"estimator": "gh", "quadrature": 3}
    fit = aqcfa.fit(ONE.text, frame, **options)
    assert abs(fit.loglik - aqcfa.fit(ONE.text, frame, quadrature=3).loglik) > 0.1
    assert aqcfa.fit(ONE.text, frame, scaling="marker", **options).loglik == pytest.approx(
        fit.loglik
    )

    rows, counts = np.unique(frame, axis=0, return_counts=True)
    robust = aqcfa.fit(ONE.text, frame, se="sandwich", **options)
    by_row = differentiate(lambda x: plain_logliks(pd.DataFrame(rows), fit, x), fit.estimates, 1e-3)
    sandwich = fit.covariance @ (by_row * counts) @ by_row.T @ fit.covariance
    assert_allclose(robust.covariance, sandwich, atol=1e-7)

    series = aqcfa.check_quadrature(ONE.text, frame, estimator="gh", orders=[3, 5, 8])
    assert series.fits[0].loglik == fit.loglik
    fixed = plain_logliks(frame, fit, series.fits[-1].estimates).sum()
    assert series.fixed_logliks[0] == pytest.approx(fixed)
    assert aqcfa.compare(ONE.text, frame, **options).fits["probit"].loglik == pytest.approx(
        fit.loglik
    )

    equal = "F =~ a*y1 + a*y2 + y3 + y4"
    test = aqcfa.likelihood_ratio_test(fit, aqcfa.fit(equal, frame, estimator="gh", quadrature=5))
    assert test.chisq == pytest.approx(
        2 * (series.fits[1].loglik - aqcfa.fit(equal, frame, estimator="gh", quadrature=5).loglik)
    )
    with pytest.raises(aqcfa.ModelError, match="gh and aq cannot be tested"):
        aqcfa.likelihood_ratio_test(fit, aqcfa.fit(equal, frame, quadrature=3))
