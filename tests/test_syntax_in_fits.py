"""What lavaan cannot confirm: the wider syntax under quadrature, the signs, and the hints."""

import numpy as np
import pytest
from examples import TWO
from numpy.testing import assert_allclose
from oracle import adaptive_loglik, differentiate, draw

import aqcfa
from aqcfa.estimation.integration import Integration
from aqcfa.estimation.quadrature.grid import GridObjective

GENERAL = np.array([0.8, 0.6, 0.7])
NINE = draw(
    1,
    500,
    np.kron(np.eye(3), [[0.8], [1.0], [1.2]]),
    np.outer(GENERAL, GENERAL) + np.diag(1 - GENERAL**2),
    [[-0.6, 0.7]] * 9,
)
THREE = "A =~ y1 + y2 + y3; B =~ y4 + y5 + y6; C =~ y7 + y8 + y9\n"


def values(fit):
    return dict(zip((p.name for p in fit.model.parameters), fit.parameters.est, strict=False))


@pytest.mark.parametrize("link", ["probit", "loglog"])
def test_second_order_factor_and_constrained_thresholds_under_quadrature(link):
    text = THREE + "G =~ g*A + g*B + C; y1 + y4 | k*t1; y2 | 0.7*t2"
    frame = NINE[:150]
    fit = aqcfa.fit(text, frame, link=link, quadrature=3, scaling="variance")
    assert (fit.status, len(fit.estimates)) == ("converged", 9 + 2 + 18 - 2)
    found = values(fit)
    assert (found["y1 | t1"], found["y2 | t2"]) == (found["y4 | t1"], 0.7)
    general = np.array([found[f"G =~ {factor}"] for factor in "ABC"])
    loadings = [[found.get(f"{factor} =~ {item}", 0) for factor in "ABC"] for item in frame]
    cuts = [[found[f"{item} | t{k}"] for k in (1, 2)] for item in frame]
    covariances = np.outer(general, general) + np.eye(3)
    few = aqcfa.fit(THREE, frame[:25], quadrature=1, max_iterations=1).responses
    expected = adaptive_loglik(frame[:25], np.array(loadings), covariances, cuts, link, 3)
    ours = GridObjective(fit.model, few, Integration("adaptive", 3)).evaluate(fit.estimates).loglik
    assert ours == pytest.approx(expected, abs=1e-6)

    objective = GridObjective(fit.model, fit.responses, Integration("adaptive", 3))
    slopes = differentiate(lambda x: objective.evaluate(x).loglik, fit.estimates)
    assert_allclose(slopes, 0, atol=2e-3)
    hessian = differentiate(lambda x: objective.evaluate(x).gradient, fit.estimates)
    assert_allclose(fit.covariance, np.linalg.inv(-hessian), atol=1e-4)


@pytest.mark.parametrize("scaling", ["variance", "marker"])
def test_a_factor_above_three_is_as_good_as_their_correlations(scaling):
    plain, higher = (
        aqcfa.fit(text, NINE, quadrature=3, scaling=scaling)
        for text in (THREE, THREE + "G =~ A + B + C")
    )
    assert higher.aic == pytest.approx(plain.aic, abs=1e-6)
    general = higher.parameters.query("lhs == 'G' and op == '=~'")["std"].to_numpy()
    correlations = plain.parameters.query("op == '~~' and lhs != rhs")["std"]
    assert_allclose(general[[0, 0, 1]] * general[[1, 2, 2]], correlations, atol=1e-4)


def test_a_definition_has_the_delta_methods_error():
    fit = aqcfa.fit("`my F` =~ y1 + a*y2 + b*y3; ratio := a / b", NINE, quadrature=5)
    (a, b), row = fit.estimates[1:3], fit.parameters.iloc[-1]
    slopes = np.array([1 / b, -a / b**2])
    assert (fit.parameters.lhs[0], row.op, row.est) == ("my F", ":=", pytest.approx(a / b))
    assert row.se == pytest.approx(np.sqrt(slopes @ fit.covariance[1:3, 1:3] @ slopes))


@pytest.mark.parametrize("estimator", ["aq", "gh", "dwls", "uls", "wls", "ml"])
@pytest.mark.parametrize(
    "loadings",
    [[-1.3, 0.5, -1.3, 0.5, 0.5], [0.5, -1.3, -1.3, 0.5]],
    ids=["most items", "on a tie the first"],
)
def test_a_factors_direction_does_not_depend_on_the_loadings_sizes(loadings, estimator):
    frame = draw(2, 600, np.c_[loadings], [[1]], [[-0.5, 0.5]] * len(loadings))
    text, signs = f"F =~ {' + '.join(frame)}", np.sign(loadings)
    fit = aqcfa.fit(text, frame, estimator=estimator)
    assert np.sign(fit.estimates[: len(signs)]).tolist() == signs.tolist()
    if estimator == "aq":
        ranking = aqcfa.compare(text, frame, quadrature=3)
        assert ranking.reversed_items == tuple(frame.columns[signs < 0])
        assert ranking.balanced_factors == (() if signs.sum() else ("F",))


@pytest.mark.parametrize("scaling", [None, "variance", "marker"])
def test_the_factor_offered_for_a_correlated_error_is_equivalent(scaling):
    loadings = np.c_[TWO.loadings, [0.7, 0, 0, 0.7, 0, 0]]
    frame = draw(3, 800, loadings, [[1, 0.4, 0], [0.4, 1, 0], [0, 0, 1]], TWO.thresholds)
    with pytest.raises(aqcfa.ModelError, match="factor of its two items") as refusal:
        aqcfa.fit(TWO.text + "\ny1 ~~ y4", frame)
    text = TWO.text + "\n" + str(refusal.value).partition("\n")[2]
    direct = aqcfa.fit(TWO.text + "\ny1 ~~ y4", frame, estimator="dwls")
    offered = aqcfa.fit(text, frame, estimator="dwls", scaling=scaling)
    for name in ("df", "chisq"):
        assert offered.measures[name] == pytest.approx(direct.measures[name], abs=1e-6)
    fit = aqcfa.fit(text, frame, quadrature=5, scaling=scaling)
    assert fit.status == "converged"
    assert_allclose(fit.parameters["std"][:6], direct.parameters["std"][:6], atol=0.02)


def test_a_bifactor_model_fits_once_it_is_orthogonal():
    text = f"{THREE}G =~ {' + '.join(NINE)}"
    with pytest.raises(aqcfa.ModelError, match="use orthogonal=True"):
        aqcfa.fit(text, NINE, estimator="dwls")
    assert aqcfa.fit(text, NINE, estimator="dwls", orthogonal=True).measures["df"] == 36 - 18


@pytest.mark.parametrize(
    ("text", "sentence"),
    [
        (TWO.text, "scale of F1, F2: variance 1"),
        (TWO.text.replace("y1", "1*y1"), "scale of F1: the loading of y1 is 1"),
    ],
)
def test_the_summary_says_what_sets_each_scale(text, sentence):
    assert sentence in " ".join(aqcfa.fit(text, NINE, estimator="uls").summary().split())
