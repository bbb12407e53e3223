"""A model without free parameters is evaluated, tested and reported under every estimator."""

import ctypes
import os

import numpy as np
import pytest
from examples import Example
from scipy import stats

import aqcfa

ITEMS = [f"y{k}" for k in range(1, 7)]
FACTORS = "A =~ .7*y1 + .7*y2 + .7*y3; B =~ .7*y4 + .7*y5 + .7*y6; A ~~ 1*A + 0*B; B ~~ 1*B; "
ORDINAL = FACTORS + "; ".join(f"{item} | 0*t1" for item in ITEMS)
CONTINUOUS = FACTORS + "; ".join(f"{item} ~~ .2*{item}" for item in ITEMS)
DATA = Example(ORDINAL, np.kron(np.eye(2), [[0.7]] * 3), np.eye(2), [[0.0]] * 6).draw(300)
DATA = DATA.assign(group=np.arange(300) % 2, weight=1 + np.arange(300) % 3)


def compute_loglik():
    """Integrate each factor's three items on a fine grid."""
    nodes, step = np.linspace(-8, 8, 401, retstep=True)
    signs = np.where(DATA[ITEMS] == DATA[ITEMS].max(), 1, -1).reshape(-1, 2, 3, 1)
    conditional = stats.norm.cdf(signs * 0.7 * nodes).prod(axis=2)
    return np.log(conditional @ stats.norm.pdf(nodes) * step).sum()


@pytest.mark.parametrize("sample", [{}, {"group": "group"}], ids=["one group", "two groups"])
@pytest.mark.parametrize(
    "options", [{}, {"quadrature": 5}, {"estimator": "gh", "quadrature": 15}], ids=str
)
def test_the_log_likelihood_of_fixed_values(options, sample):
    fit = aqcfa.fit(ORDINAL, DATA, **options, **sample)
    assert (fit.status, len(fit.estimates)) == ("converged", 0)
    assert fit.loglik == pytest.approx(compute_loglik(), abs=0.05)
    assert "Status: converged" in fit.summary()


@pytest.mark.parametrize("sample", [{}, {"weights": "weight"}], ids=["plain", "weighted"])
@pytest.mark.parametrize("estimator", ["aq", "dwls", "uls", "wls", "ml"])
def test_every_estimator_summarizes_fixed_values(estimator, sample):
    options = {"quadrature": 3} if estimator == "aq" else {}
    model = CONTINUOUS if estimator == "ml" else ORDINAL
    fit = aqcfa.fit(model, DATA, estimator=estimator, **options, **sample)
    assert fit.measures["npar"] == 0
    assert (fit.parameters["se"] == 0).all()
    assert "Status: converged" in fit.summary()


def test_fixed_values_are_tested_against_a_free_correlation():
    fixed = aqcfa.fit(ORDINAL, DATA, quadrature=5)
    free = aqcfa.fit(ORDINAL.replace("0*B", "B"), DATA, quadrature=5)
    test = aqcfa.likelihood_ratio_test(fixed, free)
    assert (test.df, test.chisq) == (1, pytest.approx(2 * (free.loglik - fixed.loglik)))


@pytest.mark.skipif(os.name != "posix", reason="flushes the C library's streams")
def test_one_group_without_free_parameters(capfd):
    fit = aqcfa.fit(ORDINAL + "; A ~ c(0, NA)*1", DATA, group="group")
    assert (fit.status, len(fit.estimates)) == ("converged", 1)
    ctypes.CDLL(None).fflush(None)  # LAPACK reports an empty matrix through C's standard output
    assert "illegal value" not in capfd.readouterr().out
