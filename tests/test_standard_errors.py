"""The automatic rule where the data determine an estimate poorly."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import draw

import aqcfa
from aqcfa.estimation.integration import Integration
from aqcfa.estimation.quadrature.integrators import objective_for
from aqcfa.estimation.quadrature.polishing import curvatures_of

SCALES = "A =~ y1 + y2 + y3 + y4; B =~ y5 + y6 + y7 + y8; C =~ y9 + y10 + y11 + y12"


def rare_answers(seed, people=300):
    loadings = np.kron(np.eye(3), np.ones((4, 1)))
    return draw(seed, people, loadings, 0.9 + 0.1 * np.eye(3), [[1.6]] * 12)


def assert_same_errors(fit, exact):
    assert (fit.status, exact.status) == ("converged", "converged")
    for column in "se", "std_se":
        assert_allclose(fit.parameters[column], exact.parameters[column], rtol=0.005, atol=1e-9)


@pytest.mark.parametrize(("seed", "method"), [(3, "coupled"), (6, "conditioned"), (13, "coupled")])
def test_rare_answers_and_high_correlations_have_the_grids_errors(seed, method):
    fit, exact = (aqcfa.fit(SCALES, rare_answers(seed), quadrature=q) for q in ("auto", 17))
    assert fit.integration.method == method
    assert_same_errors(fit, exact)


def test_so_have_groups_that_are_identified_only_together():
    frame = rare_answers(2, 1200).assign(g=np.arange(1200) % 2)
    options = {"group": "g", "group_equal": ["loadings", "thresholds"]}
    assert_same_errors(*(aqcfa.fit(SCALES, frame, quadrature=q, **options) for q in ("auto", 17)))


def test_polishing_finds_every_direction_of_a_repeated_eigenvalue():
    """One Lanczos sequence would find only one of them."""
    fit = aqcfa.fit(SCALES, rare_answers(0), scaling="variance", quadrature=7)
    objective = objective_for(fit.model, fit.answers, Integration("adaptive", 7))
    exact = objective.evaluate(fit.estimates, information=True)
    directions = np.linalg.cholesky(exact.information)[:, -6:]
    wrong = replace(exact, information=exact.information + 0.06 * directions @ directions.T)
    (curvature,) = curvatures_of(objective, wrong)
    assert curvature.polish(300) == pytest.approx(0.03, abs=0.003)
    variances = [np.linalg.inv(each.information).diagonal() for each in (curvature, exact)]
    assert_allclose(*variances, rtol=0.004)


def test_a_run_does_not_chase_the_error_of_its_nodes():
    """Eleven nodes on the general factor err by more than the last steps can gain."""
    loadings = np.kron(np.eye(6), np.full((4, 1), 2.0))
    frame = draw(1, 300, loadings, 0.9 + 0.1 * np.eye(6), [[2.3, 3.7]] * 24)
    lines = [f"F{f} =~ " + " + ".join(frame.columns[4 * f : 4 * f + 4]) for f in range(6)]
    text = "\n".join([*lines, "G =~ F0 + F1 + F2 + F3 + F4 + F5"])
    fit = aqcfa.fit(text, frame, max_iterations=40)
    assert (fit.status, fit.integration.method) == ("converged", "conditioned")
