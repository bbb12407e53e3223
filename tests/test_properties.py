"""Seeded checks of what must hold for any data."""

import numpy as np
import pytest
from examples import MIXED, THREE, TWO
from numpy.testing import assert_allclose, assert_array_equal
from oracle import LINKS, draw

import aqcfa

cases = pytest.mark.parametrize(("seed", "link"), list(enumerate(LINKS * 2)))
# Two runs each stop within 1e-4 standard errors of the maximum.
STOPPING = 1e-4


def numbers(fit):
    return fit.parameters.set_index(["lhs", "op", "rhs"])[["est", "se", "std"]].sort_index()


@cases
def test_the_order_of_rows_changes_nothing(seed, link):
    frame = MIXED.draw(300, link, seed)
    shuffled = frame.sample(frac=1, random_state=seed)
    fits = [aqcfa.fit(MIXED.text, data, link=link, quadrature=5) for data in (frame, shuffled)]
    assert fits[0].loglik == fits[1].loglik
    assert_array_equal(*map(numbers, fits))


@cases
def test_the_order_of_items_within_a_factor_changes_nothing(seed, link):
    generator = np.random.default_rng(seed)
    frame = TWO.draw(300, link, seed).assign(y1=lambda data: -data.y1)
    first, second = (
        " + ".join(generator.permutation(part)) for part in np.split(frame.columns.to_numpy(), 2)
    )
    texts = [TWO.text, f"F1 =~ {first}\nF2 =~ {second}"]
    fits = [aqcfa.fit(text, frame, link=link, quadrature=3) for text in texts]
    assert fits[0].loglik == pytest.approx(fits[1].loglik, abs=1e-7)
    assert_allclose(*map(numbers, fits), atol=STOPPING)
    assert numbers(fits[1]).est["F1", "=~", "y1"] < 0


@cases
def test_reversing_all_answers_exchanges_the_gumbel_links(seed, link):
    mirror = {"loglog": "cloglog", "cloglog": "loglog"}.get(link, link)
    frame = THREE.draw(500, link, seed)
    fit = aqcfa.fit(THREE.text, frame, link=link, quadrature=3)
    reverse = aqcfa.fit(THREE.text, 9 - frame, link=mirror, quadrature=3)
    assert reverse.loglik == pytest.approx(fit.loglik, abs=1e-7)
    cuts = fit.parameters.op == "|"
    assert_allclose(reverse.parameters.est[~cuts], fit.parameters.est[~cuts], atol=STOPPING)
    for item, rows in fit.parameters[cuts].groupby("lhs"):
        mirrored = reverse.parameters[cuts].query("lhs == @item")
        assert_allclose(-mirrored["std"][::-1], rows["std"], atol=STOPPING, err_msg=item)


@pytest.mark.parametrize("link", ["probit", "logit"])
@pytest.mark.parametrize("reversed_items", [["y4", "y5", "y6"], ["y4", "y5"], ["y1", "y3", "y6"]])
def test_factors_are_turned_to_most_of_their_items(link, reversed_items):
    frame = TWO.draw(500, link)
    fit = aqcfa.fit(TWO.text, frame, link=link, quadrature=5)
    frame[reversed_items] *= -1
    other = aqcfa.fit(TWO.text, frame, link=link, quadrature=5)
    loadings = fit.estimates[:6] * np.where(frame.columns.isin(reversed_items), -1, 1)
    turns = np.sign(np.sign(loadings).reshape(2, 3).sum(axis=1))
    expected = np.append(loadings * np.repeat(turns, 3), fit.estimates[6] * turns.prod())
    assert_allclose(other.estimates[:7], expected, atol=STOPPING)
    signs = np.sign(expected / fit.estimates[:7])
    assert_allclose(
        other.covariance[:7, :7], fit.covariance[:7, :7] * np.outer(signs, signs), atol=1e-5
    )


@pytest.mark.parametrize("link", LINKS)
def test_a_large_sample_recovers_the_truth(link):
    fit = aqcfa.fit(MIXED.text, MIXED.draw(40_000, link), link=link, quadrature=11)
    assert fit.status == "converged"
    assert_allclose(fit.estimates, MIXED.truth, atol=0.12)
    assert np.abs((fit.estimates - MIXED.truth) / np.sqrt(np.diag(fit.covariance))).max() < 4


def test_standard_errors_match_the_spread_over_samples():
    fits = [aqcfa.fit(TWO.text, TWO.draw(1000, seed=seed), quadrature=5) for seed in range(200)]
    spread = np.std([fit.estimates for fit in fits], axis=0, ddof=1)
    errors = np.mean([np.sqrt(np.diag(fit.covariance)) for fit in fits], axis=0)
    assert_allclose(errors, spread, rtol=0.2)  # four Monte Carlo errors of a spread of 200


@pytest.mark.parametrize("seed", range(40))
def test_the_optimiser_does_not_fail_on_small_awkward_data(seed):
    generator = np.random.default_rng(seed)
    factors, each = generator.integers(1, 4), generator.integers(3, 6)
    loadings = np.kron(np.eye(factors), np.ones((each, 1)))
    loadings *= generator.uniform(0.3, 2.5, (len(loadings), 1))
    loadings *= generator.choice([-1, 1, 1], (len(loadings), 1))
    correlation = generator.uniform(0, 0.95)
    cuts = [np.sort(generator.normal(0.5, 1, generator.integers(1, 6))) for _ in loadings]
    covariances = correlation + (1 - correlation) * np.eye(factors)
    frame = draw(seed, generator.integers(60, 300), loadings, covariances, cuts, missing=0.1)
    text = "\n".join(
        f"F{f} =~ " + " + ".join(frame.columns[f * each : (f + 1) * each]) for f in range(factors)
    )
    points = generator.integers(1, 9)
    fit = aqcfa.fit(text, frame, link=LINKS[seed % 4], quadrature=points, levels=range(1, 7))
    assert fit.status in ("converged", "improper")
