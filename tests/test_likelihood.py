"""The log-likelihood and its derivatives, against brute force and numerical derivatives."""

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from examples import FIVE, MIXED, ONE, THREE, TWO, Example
from numpy.testing import assert_allclose
from oracle import LINKS, adaptive_loglik, brute_force_loglik, differentiate

ORDERS = [1, 2, 3, 5, 8]
every_link = pytest.mark.parametrize("link", LINKS)
every_order = pytest.mark.parametrize("points", ORDERS)


def few_rows(example):
    """Return six rows, which between them use every category."""
    generator = np.random.default_rng(3)
    columns = [[*range(1, len(cuts) + 2), np.nan, 1, 2, 1][:6] for cuts in example.thresholds]
    return pd.DataFrame({f"y{j + 1}": generator.permutation(c) for j, c in enumerate(columns)})


def assert_exact_derivatives(objective, estimates, tolerance):
    point = objective.evaluate(estimates, information=True)
    gradient = differentiate(lambda x: objective.evaluate(x).loglik, estimates)
    hessian = differentiate(lambda x: objective.evaluate(x).gradient, estimates)
    assert_allclose(point.gradient, gradient, rtol=0, atol=tolerance * np.abs(gradient).max())
    assert_allclose(point.information, -hessian, rtol=0, atol=tolerance * np.abs(hessian).max())


@every_link
@pytest.mark.parametrize("example", [ONE, TWO, MIXED], ids=["one", "two", "mixed"])
def test_high_order_equals_brute_force_integral(example, link):
    frame = few_rows(example)
    ours = example.objective(frame, link, 101).evaluate(example.truth).loglik
    assert ours == pytest.approx(brute_force_loglik(frame, *example.matrices, link), abs=1e-9)


def test_three_factors_equal_brute_force_integral():
    frame = few_rows(THREE)
    ours = THREE.objective(frame, "probit", 25).evaluate(THREE.truth).loglik
    exact = brute_force_loglik(frame, *THREE.matrices, "probit", step=0.4)
    assert ours == pytest.approx(exact, abs=1e-8)


@every_link
@every_order
@pytest.mark.parametrize("example", [MIXED, THREE], ids=["mixed", "three"])
def test_each_order_follows_the_definition(example, link, points):
    frame = few_rows(example)
    ours = example.objective(frame, link, points).evaluate(example.truth).loglik
    # The oracle's curvature comes from differences, good to about eight digits.
    assert ours == pytest.approx(adaptive_loglik(frame, *example.matrices, link, points), abs=1e-7)


def test_five_factors_follow_the_definition():
    frame = few_rows(FIVE)
    ours = FIVE.objective(frame, "loglog", 3).evaluate(FIVE.truth).loglik
    assert ours == pytest.approx(adaptive_loglik(frame, *FIVE.matrices, "loglog", 3), abs=1e-7)


@every_link
@every_order
@pytest.mark.parametrize("example", [ONE, MIXED, THREE], ids=["one", "mixed", "three"])
def test_derivatives_equal_numerical_ones(example, link, points):
    objective = example.objective(example.draw(90), link, points)
    assert_exact_derivatives(objective, example.truth, 1e-8)


@pytest.mark.parametrize("points", [1, 2, 3])
def test_derivatives_with_five_factors(points):
    assert_exact_derivatives(FIVE.objective(FIVE.draw(40), "cloglog", points), FIVE.truth, 1e-8)


def test_derivatives_where_a_factor_is_last_for_no_item():
    bifactor = Example(
        "G =~ y1 + y2 + y3 + y4 + y5 + y6\nA =~ y1 + y2 + y3\nB =~ y4 + y5 + y6\n"
        "G ~~ 0*A + 0*B\nA ~~ 0*B",
        [[1, 0.5, 0], [0.8, 0.7, 0], [0.6, 0.9, 0], [1, 0, 0.4], [0.7, 0, 0.8], [0.9, 0, 0.6]],
        np.eye(3).tolist(),
        TWO.thresholds,
    )
    frame = few_rows(bifactor)
    objective = bifactor.objective(frame, "logit", 3)
    expected = adaptive_loglik(frame, *bifactor.matrices, "logit", 3)
    assert objective.evaluate(bifactor.truth).loglik == pytest.approx(expected, abs=1e-7)
    assert_exact_derivatives(objective, bifactor.truth, 1e-8)


@every_link
@every_order
@pytest.mark.parametrize("offset", [-30, -9, 9, 30])
def test_derivatives_far_into_both_tails(link, points, offset):
    # Only some of the items move, so that no value of the factors can explain the answers.
    far = [np.add(cuts, offset * (j % 2)) for j, cuts in enumerate(TWO.thresholds)]
    example = Example(TWO.text, TWO.loadings, TWO.covariances, far)
    assert_exact_derivatives(example.objective(TWO.draw(40), link, points), example.truth, 1e-7)


def exact_log_probability(link, low, high):
    """Take the difference in whichever tail keeps its digits."""
    below, above = {
        "probit": (mp.ncdf, lambda u: mp.ncdf(-u)),
        "logit": (lambda u: 1 / (1 + mp.exp(-u)), lambda u: 1 / (1 + mp.exp(u))),
        "loglog": (lambda u: mp.exp(-mp.exp(-u)), lambda u: -mp.expm1(-mp.exp(-u))),
        "cloglog": (lambda u: -mp.expm1(-mp.exp(u)), lambda u: mp.exp(-mp.exp(u))),
    }[link]
    if low is None or high is None:
        return mp.log(below(high) if low is None else above(low))
    return mp.log(above(low) - above(high) if low > 0 else below(high) - below(low))


@every_link
@pytest.mark.parametrize("cut", [-150, -40, -7, -1.3, -0.2, 0, 0.6, 7, 40, 150])
@pytest.mark.parametrize("gap", [0.01, 1.5])
def test_single_answers_keep_their_digits_in_both_tails(link, cut, gap):
    example = Example("F =~ 0*y1", [[0]], [[1]], [[cut, cut + gap]])
    objective = example.objective(pd.DataFrame({"y1": [1, 2, 3]}), link, 3)
    point = objective.evaluate(example.truth)

    def loglik(low, high):
        ends = [(None, low), (low, high), (high, None)]
        return sum(exact_log_probability(link, *pair) for pair in ends)

    with mp.workdps(120):
        at = tuple(map(mp.mpf, example.truth))
        assert point.loglik == pytest.approx(float(loglik(*at)), rel=1e-13)
        slopes = [float(mp.diff(loglik, at, order)) for order in [(1, 0), (0, 1)]]
    assert_allclose(point.gradient, slopes, rtol=1e-10, atol=1e-10)


@every_link
@pytest.mark.parametrize("offset", [-45, 45])
def test_likelihood_of_answers_too_rare_for_a_float(link, offset):
    example = Example("F =~ 0.5*y1", [[0.5]], [[1]], [[offset]])
    ours = example.objective(pd.DataFrame({"y1": [1, 2]}), link, 41).evaluate(example.truth).loglik
    exact, step = 0, mp.mpf(1) / 8
    for answer in (1, 2):
        total = 0
        for k in range(-800, 801):
            cut = offset - k * step / 2
            ends = (None, cut) if answer == 1 else (cut, None)
            total += mp.npdf(k * step) * mp.exp(exact_log_probability(link, *ends))
        exact += mp.log(total * step)
    assert ours == pytest.approx(float(exact), rel=1e-11)


def test_many_items_do_not_underflow():
    items, cuts = 300, np.linspace(-2, 2, 9).tolist()
    text = "F =~ " + " + ".join(f"0.3*y{j + 1}" for j in range(items))
    example = Example(text, [[0.3]] * items, [[1]], [cuts] * items)
    rows = (np.arange(10)[:, None] + np.arange(items)) % 10 + 1.0
    frame = pd.DataFrame(rows, columns=[f"y{j + 1}" for j in range(items)])
    ours = example.objective(frame, "logit", 9).evaluate(example.truth).loglik
    assert ours == pytest.approx(brute_force_loglik(frame, *example.matrices, "logit"), abs=1e-8)


def test_outside_the_parameter_space_there_is_no_value():
    objective = TWO.objective(TWO.draw(50), "probit", 3)
    crossed, impossible = TWO.truth, TWO.truth
    crossed[-2:] = crossed[-1], crossed[-2]
    impossible[6] = 1.01
    assert objective.evaluate(crossed) is None
    assert objective.evaluate(impossible) is None


@every_link
def test_a_very_steep_item_can_be_evaluated_from_a_cold_start(link):
    def steep(slope):
        loadings = [[slope], *ONE.loadings[1:]]
        return Example(ONE.text, loadings, [[1]], [[-2 * slope, 2 * slope], *ONE.thresholds[1:]])

    frame = few_rows(ONE)
    warm = ONE.objective(frame, link, 5)
    for slope in np.geomspace(1, 300, 40):
        expected = warm.evaluate(steep(slope).truth).loglik
    assert ONE.objective(frame, link, 5).evaluate(steep(300).truth).loglik == pytest.approx(
        expected
    )
