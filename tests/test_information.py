"""Information, IRT parameters and the reliabilities, against their definitions."""

import numpy as np
import pytest
from examples import ONE, TWO, Example
from numpy.testing import assert_allclose
from oracle import ERRORS, LINKS, differentiate
from scipy import stats

import aqcfa

SPECIFIC = "; ".join(f"S{k} =~ y{3 * k - 2} + y{3 * k - 1} + y{3 * k}" for k in (1, 2, 3))
BIFACTOR = Example(
    f"G =~ {' + '.join(f'y{j}' for j in range(1, 10))}; {SPECIFIC}",
    np.column_stack([np.linspace(0.8, 1.2, 9), np.kron(np.eye(3), [[0.6], [0.8], [0.7]])]),
    np.eye(4),
    [[-0.8, 0.7]] * 9,
)


def chances(fit, item, factors):
    cuts = fit.model.thresholds.at(fit.estimates)[fit.model.threshold_items == item]
    predictors = np.asarray(factors @ fit.model.loadings.at(fit.estimates)[item])
    return np.diff(ERRORS[fit.link].cdf([-np.inf, *cuts, np.inf] - predictors[..., None]))


def fisher(fit, item, factors):
    slopes = differentiate(lambda at: chances(fit, item, at), factors)
    return (slopes / chances(fit, item, factors)) @ slopes.T


@pytest.mark.parametrize("link", LINKS)
def test_information_is_fishers(link):
    fit = aqcfa.fit(ONE.text, ONE.draw(500, link), link=link)
    test, items = fit.information().set_index("level"), fit.information(by_item=True)
    for level in (-1.0, 0.5):
        expected = [fisher(fit, j, np.array([level])).item() for j in range(4)]
        assert_allclose(items[items.level == level].information, expected, rtol=1e-6)
        total = sum(expected)
        assert_allclose(test.loc[level].tolist()[1:], [total, total**-0.5, total / (total + 1)])
    mean = np.average(test.reliability, weights=stats.norm.pdf(test.index))
    assert fit.reliability().marginal.item() == pytest.approx(mean, abs=1e-4)
    row = fit.irt_parameters().iloc[0]
    assert chances(fit, 0, np.array([row.b1]))[0] == pytest.approx(ERRORS[link].cdf(0))
    assert row.a == fit.parameters.est[0]


def test_the_scale_of_a_factor_does_not_change_its_reliability():
    fits = [aqcfa.fit(TWO.text, TWO.draw(40_000), scaling=s) for s in ("variance", "marker")]
    assert_allclose(*(fit.information().reliability for fit in fits), atol=1e-4)
    by_dwls = aqcfa.fit(TWO.text, TWO.draw(40_000), estimator="dwls")
    assert_allclose(by_dwls.irt_parameters().a, fits[0].irt_parameters().a, atol=0.02)
    assert_allclose(by_dwls.reliability().marginal, fits[0].reliability().marginal, atol=0.005)
    with pytest.raises(aqcfa.ModelError, match="no information curves: ml takes"):
        aqcfa.fit(TWO.text, TWO.draw(300), estimator="ml").information()


def test_a_bifactor_models_reliabilities():
    fit = aqcfa.fit(BIFACTOR.text, BIFACTOR.draw(1000), orthogonal=True, quadrature=3)
    table, at = fit.reliability(), np.array([0.5, 0, 0, 0])
    precision = sum(fisher(fit, j, at) for j in range(9)) + np.eye(4)
    row = fit.information().query("factor == 'G' and level == 0.5")
    assert row.reliability.item() == pytest.approx(1 - np.linalg.inv(precision)[0, 0])

    factors = np.random.default_rng(0).normal(size=(200_000, 4))
    by_item = np.array([chances(fit, j, factors) for j in range(9)])
    means = by_item @ [0, 1, 2]
    noise = (by_item @ [0, 1, 4] - means**2).mean(axis=1)
    for name, items in {"G": slice(9), "S2": slice(3, 6)}.items():
        true = means[items].sum(axis=0).var()
        assert table.omega_total[name] == pytest.approx(true / (true + noise[items].sum()), 0.003)
    assert_allclose(table.omega_total, table.omega)
    squares = fit.parameters.query("op == '=~'")["std"] ** 2
    assert table.ecv["G"] == pytest.approx(squares[:9].sum() / squares.sum())
    assert "ecv" not in aqcfa.fit(TWO.text, TWO.draw(300)).reliability()


def test_a_second_order_models_omegas_are_schmid_and_leimans():
    fit = aqcfa.fit(f"{SPECIFIC}; G =~ S1 + S2 + S3", BIFACTOR.draw(1000), estimator="ml")
    est, table = fit.parameters.est.to_numpy(), fit.reliability()
    first = est[:9].reshape(3, 3)
    errors = fit.model.error_variances(fit.estimates)
    general, specific = first.sum(axis=1) @ est[9:12], first.sum(axis=1)
    total = general**2 + specific @ specific + errors.sum()
    assert table.omega_hierarchical["G"] == pytest.approx(general**2 / total)
    assert table.omega_total["G"] == pytest.approx(1 - errors.sum() / total)
    subscale = specific[0] ** 2 * (1 + est[9] ** 2) + errors[:3].sum()
    assert table.omega_hierarchical["S1"] == pytest.approx(specific[0] ** 2 / subscale)
    assert table.ecv["S1"] == pytest.approx(1 / (1 + est[9] ** 2))
