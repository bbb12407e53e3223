"""The vector arithmetic, and how it is compiled."""

import platform
import re

import mpmath as mp
import numpy as np
import pytest
from examples import MIXED, THREE, TWO
from numba import njit
from numpy.testing import assert_allclose

import aqcfa
from aqcfa.estimation.quadrature import grid as objective
from aqcfa.estimation.quadrature.optimiser import maximise
from aqcfa.estimation.runs import STATIONARY
from aqcfa.kernels import grid
from aqcfa.kernels.arrays import by_lane, zeros
from aqcfa.kernels.likelihood import evaluate_patterns
from aqcfa.kernels.special import exp_and_expm1, mills_ratio
from aqcfa.model.links import LINKS


@njit
def special_functions(values):
    results = np.empty((3, len(values)))
    cells = zeros((4,), values.dtype)
    for k, value in enumerate(values):
        cells[3] = value
        cells[0], cells[1] = exp_and_expm1(cells[3])
        cells[2] = mills_ratio(abs(cells[3]))
        results[:, k] = by_lane(cells)[:3, k % 8]
    return results


def test_exponentials_are_accurate_to_rounding():
    generator = np.random.default_rng(0)
    x = np.concatenate(
        [generator.uniform(-700, 700, 5000), generator.normal(size=5000), [0, 1e-200]]
    )
    exp, expm1, _ = special_functions(x)
    assert_allclose(exp, np.exp(x), rtol=5e-16)
    assert_allclose(expm1, np.expm1(x), rtol=1e-15)


def test_exponentials_vanish_exactly_and_keep_nan():
    exp, expm1, _ = special_functions(np.array([-701.0, -1e30, -np.inf, np.nan]))
    assert_allclose(exp, [0, 0, 0, np.nan], rtol=0)
    assert_allclose(expm1, [-1, -1, -1, np.nan], rtol=0)


def test_mills_ratio_is_accurate_to_rounding():
    x = np.concatenate([np.linspace(0, 12, 400), np.geomspace(12, 1e15, 100)])
    with mp.workdps(60):
        exact = [float(mp.ncdf(-mp.mpf(value)) / mp.npdf(value)) for value in x]
    assert_allclose(special_functions(x)[2], exact, rtol=2e-15)


def test_single_precision_is_accurate_to_its_rounding():
    x = np.random.default_rng(0).uniform(-40, 40, 5000).astype(np.float32)
    (exp, expm1, mills), exact = special_functions(x), special_functions(x.astype(float))
    assert_allclose([exp, expm1, mills], exact, rtol=5e-7)
    exp, expm1, mills = special_functions(np.array([-41, -1e30, np.nan], np.float32))
    assert_allclose([exp, expm1], [[0, 0, np.nan], [-1, -1, np.nan]], rtol=0)
    assert np.isfinite(mills[1])


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("example", [TWO, MIXED, THREE])
def test_single_precision_gives_way_to_the_exact_information(example, link):
    frame = example.draw(400, link).mask(lambda frame: np.eye(*frame.shape, dtype=bool))
    exact = example.objective(frame, link, 5).evaluate(example.truth, information=True)
    hurried = example.objective(frame, link, 5)
    hurried.precision = np.float32
    point = hurried.evaluate(example.truth)
    assert 0 < abs(point.loglik - exact.loglik) < point.noise
    error = point.gradient - exact.gradient
    assert error @ error / exact.information.diagonal().min() < STATIONARY / 10
    informed = hurried.with_information(point)
    assert informed.noise == 0
    assert_allclose(informed.information, exact.information, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("link", LINKS)
def test_a_fit_that_begins_in_single_precision_ends_where_one_in_double_does(link):
    frame = TWO.draw(300, link)
    double = TWO.objective(frame, link, 5)
    start = double.evaluate(TWO.truth, information=True)
    slow = maximise(double, start, 50)
    fit = aqcfa.fit(TWO.text, frame, link=link, quadrature=5)
    assert fit.loglik == pytest.approx(slow.height, abs=1e-8)
    assert_allclose(fit.estimates, slow.estimates, atol=1e-4)


@pytest.fixture(scope="module")
def compiled():
    """Compile the kernels afresh for the arguments of a real fit: a cached one has no assembly."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(objective, "evaluate_patterns", njit(evaluate_patterns.py_func))
        TWO.objective(TWO.draw(50), "probit", 3).evaluate(TWO.truth)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="reads x86 assembly")
@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize(
    "loop", ["_evaluate_siblings", "_add_expectations", "list_features", "pair_features"]
)
def test_hot_loops_are_vector_instructions(loop):
    for assembly in getattr(grid, loop).inspect_asm().values():
        body = assembly[: assembly.index(".Lfunc_end0")]
        arithmetic = re.findall(r"\bv?(?:add|sub|mul|div|fn?m(?:add|sub)\d+)([ps])[ds]\b", body)
        # What stays scalar is the same for all patterns, such as the square of a node.
        assert arithmetic.count("p") > 4 * arithmetic.count("s")
        assert set(re.findall(r"movabsq\s+\$([a-z]\w*)", body)) <= {"memcpy", "memmove", "memset"}
    assert getattr(grid, loop).signatures
