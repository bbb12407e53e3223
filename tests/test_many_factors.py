"""The integrators beyond the plain grid, against it and against numerical derivatives."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from examples import FIVE, THREE
from numpy.testing import assert_allclose
from oracle import draw

import aqcfa
from aqcfa.data.frames import responses_from_frame
from aqcfa.estimation.integration import Integration
from aqcfa.estimation.quadrature import grid, search, trees
from aqcfa.estimation.quadrature.integrators import objective_for
from aqcfa.estimation.quadrature.start import start_values
from aqcfa.model.completion import complete
from aqcfa.model.links import LINKS
from aqcfa.model.specification import specify
from aqcfa.model.table import Parameter

SCALES = "A =~ y1 + y2 + y3; B =~ y4 + y5 + y6; C =~ y7 + y8 + y9"
GENERAL = "G =~ " + " + ".join(f"y{j}" for j in range(1, 10))
APART = "; ".join(f"{f} ~~ 0*{g}" for f, g in combinations("GABC", 2))
TEXTS = {
    "correlated": SCALES,
    "crossed": f"{SCALES}; B =~ y1",
    "bifactor": f"{GENERAL}; {SCALES}; {APART}",
    "two-tier": f"{GENERAL}; {SCALES}; {APART.replace('A ~~ 0*C; ', '')}",
    "second-order": f"{SCALES}; G =~ A + B + C",
    "blocks": f"{SCALES}; A ~~ 0*B; B ~~ 0*C",
}


def problem(name, link="loglog"):
    """Return a model with a mean and regressions, its data, and estimates away from the optimum."""
    model = complete(specify(TEXTS[name], "variance"), "link", LINKS[link], (3,) * 9)
    frame = FIVE.draw(60, link).mask(np.random.default_rng(0).random((60, 15)) < 0.1)
    responses = responses_from_frame(frame, model.items, levels=[1, 2, 3])
    estimates, count = np.append(start_values(model, responses), [0.3, -0.2]), model.free_count
    more = [Parameter("A", "~", "x", index=count), Parameter("y4", "~", "x", index=count + 1)]
    more.append(Parameter("B", "~1", "", value=0.3))
    covariates = np.random.default_rng(1).normal(size=(len(responses.counts), 1))
    model = model.with_rows([*model.parameters, *more], covariates=("x",))
    return model, replace(responses, covariates=covariates), estimates


def numerical(objective, estimates, step=1e-3):
    pairs = [
        [objective.evaluate(estimates + side * move) for side in (1, -1)]
        for move in step * np.eye(len(estimates))
    ]
    gradient = np.array([above.loglik - below.loglik for above, below in pairs])
    information = np.array([below.gradient - above.gradient for above, below in pairs])
    return gradient / (2 * step), information / (2 * step)


@pytest.mark.parametrize("method", ["adaptive", "plain"])
@pytest.mark.parametrize("name", ["bifactor", "two-tier", "blocks"])
def test_branches_give_the_whole_grids_numbers(monkeypatch, name, method):
    model, responses, estimates = problem(name)
    results = []
    for tree in (trees.whole_grid(model), trees.shallowest_tree(model, reordering=False)):
        monkeypatch.setattr(grid, "tree_for", lambda *_, tree=tree: tree)
        objective = objective_for(model, responses, Integration(method, 3))
        frozen = objective.sketched(3).evaluate(estimates, True).information
        point = objective.evaluate(estimates, True)
        results.append(
            [
                point.loglik,
                point.gradient,
                frozen,
                objective.posterior(estimates),
                point.information,
            ]
        )
    assert tree.depth < len(model.factors)
    for whole, branched, tolerance in zip(*results, [1e-9] * 4 + [1e-5], strict=True):
        assert_allclose(branched, whole, atol=tolerance)


def test_a_fixed_order_reorders_the_factors_only_past_the_limit():
    last = complete(specify(f"{SCALES}; {GENERAL}; {APART}"), "link", LINKS["logit"], (3,) * 9)
    assert grid.tree_for(last, 8, automatic=False).axes == (0, 1, 2, 3)
    assert grid.tree_for(last, 41, automatic=False) == trees.Tree((3,), ((0,), (1,), (2,)))


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("name", ["correlated", "crossed", "second-order"])
@pytest.mark.parametrize("rule", [Integration("coupled", 29), Integration("conditioned", 21, 15)])
def test_a_coupled_rule_agrees_with_the_grid(name, link, rule):
    model, responses, estimates = problem(name, link)
    ours, exact = (objective_for(model, responses, r) for r in (rule, Integration("adaptive", 21)))
    point, reference = ours.evaluate(estimates), exact.evaluate(estimates)
    assert abs(point.loglik - reference.loglik) < ours.neglected(point).loglik + 1e-3 < 0.01
    assert_allclose(point.gradient, reference.gradient, atol=0.02)
    assert_allclose(ours.posterior(estimates), exact.posterior(estimates), atol=0.003)
    gradients = ours.pattern_gradients(estimates)
    assert_allclose(gradients, exact.pattern_gradients(estimates), atol=0.01)


@pytest.mark.parametrize("name", ["correlated", "crossed", "second-order"])
@pytest.mark.parametrize("rule", [Integration("coupled", 19), Integration("conditioned", 13, 9)])
def test_the_coupled_gradient_is_exact_and_so_is_the_uncorrected_information(name, rule):
    model, responses, estimates = problem(name)
    objective = objective_for(model, responses, rule)
    assert_allclose(
        objective.evaluate(estimates).gradient, numerical(objective, estimates)[0], atol=2e-4
    )
    objective._degree = 0
    information = objective.evaluate(estimates, True).information
    assert_allclose(information, numerical(objective, estimates)[1], atol=5e-3)


@pytest.mark.parametrize("se", ["observed", "sandwich"])
@pytest.mark.parametrize(("correlation", "method"), [(0.3, "coupled"), (0.9, "conditioned")])
def test_steep_skewed_items_meet_the_tolerances(correlation, method, se):
    loadings, factors = np.kron(np.eye(3), [[1.3], [1.6], [1.9]]), np.full((3, 3), correlation)
    np.fill_diagonal(factors, 1)
    frame = draw(4, 2000, loadings, factors, [[1.4, 2.6]] * 9)
    fit, exact = (aqcfa.fit(SCALES, frame, se=se, quadrature=order) for order in ("auto", 31))
    assert (fit.status, fit.integration.method) == ("converged", method)
    assert fit.loglik == pytest.approx(exact.loglik, abs=search.LOGLIK_TOLERANCE)
    assert_allclose(fit.parameters["std"], exact.parameters["std"], atol=search.ESTIMATE_TOLERANCE)
    assert_allclose(fit.parameters["se"], exact.parameters["se"], rtol=0.01)


def test_forty_factors_equal_their_double_integral():
    """Factors under one higher factor are independent given it, which the coupled rule ignores."""
    frame = draw(1, 300, np.kron(np.eye(40), [[1.0], [1.2]]), 0.5 + 0.5 * np.eye(40), [[0.2]] * 80)
    lines = [f"F{f} =~ a*y{2 * f + 1} + b*y{2 * f + 2}; G =~ c*F{f}" for f in range(39)]
    fit = aqcfa.fit("\n".join(lines), frame, scaling="variance")
    assert (fit.status, fit.integration.is_grid, len(fit.model.factors)) == ("converged", False, 40)
    exact = aqcfa.fit("\n".join(lines), frame, scaling="variance", quadrature=15)
    assert fit.loglik == pytest.approx(exact.loglik, abs=search.LOGLIK_TOLERANCE)
    assert_allclose(fit.parameters["std"], exact.parameters["std"], atol=search.ESTIMATE_TOLERANCE)
    assert_allclose(fit.parameters["se"], exact.parameters["se"], rtol=0.01)


def test_no_link_is_best_by_less_than_the_integrals_errors():
    ranking = aqcfa.compare(THREE.text, THREE.draw(400), scaling="variance")
    best = ranking.fits[ranking.best]
    rival = next(link for link in LINKS if link != ranking.best)
    close = replace(ranking.fits[rival], loglik=best.loglik - best.settling.loglik_change)
    assert type(ranking)(ranking.fits | {rival: close}, (), ()).best is None
