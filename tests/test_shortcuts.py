"""What makes a fit fast must not change it."""

import threading

import numba
import numpy as np
import pytest
from examples import MIXED, THREE, TWO
from numpy.testing import assert_allclose, assert_array_equal
from oracle import LINKS

import aqcfa
from aqcfa import progress, threads
from aqcfa.estimation.quadrature import approach, grid, objective


def test_any_number_of_threads_gives_the_same_bits(monkeypatch):
    frame, kernel, workers = THREE.draw(6000), grid.evaluate_patterns, set()

    def watched(*arguments):
        workers.add(threading.current_thread() is threading.main_thread())
        kernel(*arguments)

    def results(count):
        monkeypatch.setenv("OMP_NUM_THREADS", str(count))
        fit = aqcfa.fit(THREE.text, frame, quadrature=13, se="sandwich")
        return np.concatenate([fit.estimates, fit.covariance.flat, fit.scores().to_numpy().flat])

    monkeypatch.setattr(grid, "evaluate_patterns", watched)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 4)
    alone = results(1)
    assert workers == {True}
    assert_array_equal(results(3), alone)
    assert workers == {True, False}


def test_a_pass_in_parts_equals_one_in_a_piece(monkeypatch):
    frame = MIXED.draw(700)
    whole = MIXED.objective(frame, "logit", 3).evaluate(MIXED.truth, information=True)
    monkeypatch.setattr(objective, "split", lambda blocks, *_: threads.split(blocks, 1.0, 0.0))
    parts = MIXED.objective(frame, "logit", 3).evaluate(MIXED.truth, information=True)
    for name in ("loglik", "gradient", "information"):
        assert_allclose(getattr(parts, name), getattr(whole, name), rtol=1e-11, atol=1e-10)


@pytest.mark.parametrize("link", LINKS)
def test_frozen_nodes_keep_the_gradient_and_reach_the_information_at_a_high_order(link):
    exact = MIXED.objective(MIXED.draw(100, link), link, 61)
    one, other = (way.evaluate(MIXED.truth, True) for way in (exact, exact.sketched(61)))
    assert_allclose(other.gradient, one.gradient, atol=1e-9)
    assert_allclose(other.information, one.information, atol=1e-5)


@pytest.mark.parametrize("link", LINKS)
def test_first_steps_at_a_low_order_lead_to_the_same_fit(link, monkeypatch):
    frame = TWO.draw(800, link)
    quick = aqcfa.fit(TWO.text, frame, link=link, quadrature=15)
    monkeypatch.setattr(approach, "_ROUGH", 1000)
    direct = aqcfa.fit(TWO.text, frame, link=link, quadrature=15)
    assert [{step.quadrature for step in fit.trace} for fit in (quick, direct)] == [{5, 15}, {15}]
    assert quick.iterations == sum(step.length > 0 for step in quick.trace)
    assert quick.loglik == pytest.approx(direct.loglik, abs=1e-8)
    assert_allclose(quick.parameters[["est", "se"]], direct.parameters[["est", "se"]], atol=2e-5)


@pytest.mark.parametrize(("quiet_seconds", "shown"), [(0, True), (1000, False)])
def test_only_long_work_shows_progress(quiet_seconds, shown, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", quiet_seconds)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    aqcfa.fit(TWO.text, TWO.draw(100), quadrature=3)
    printed = capsys.readouterr()
    assert (printed.out, "probit, 3 points" in printed.err) == ("", shown)
