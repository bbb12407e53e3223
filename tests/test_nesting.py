"""Difference tests of models that are equivalent or nested, but have different parameter tables."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from examples import Example

import aqcfa

DATA = pd.read_csv(Path(__file__).parent / "reference/omega.csv")
ALL_ITEMS = " + ".join(DATA)
FIRST_ORDER = "S1 =~ y1 + y2 + y3; S2 =~ y4 + y5 + y6; S3 =~ y7 + y8 + y9"
RESIDUAL_COVARIANCES = "; ".join(
    f"y{k} ~~ y{k + 1} + y{k + 2}; y{k + 1} ~~ y{k + 2}" for k in (1, 4, 7)
)
MODELS = {
    "one factor": (f"F =~ {ALL_ITEMS}", {}),
    "orthogonal": (FIRST_ORDER, {"orthogonal": True}),
    "correlated": (FIRST_ORDER, {}),
    "markers": (FIRST_ORDER, {"scaling": "marker"}),
    "second order": (f"{FIRST_ORDER}; G =~ S1 + S2 + S3", {}),
    "bifactor": (f"{FIRST_ORDER}; G =~ {ALL_ITEMS}", {"orthogonal": True}),
    "residual covariances": (f"F =~ {ALL_ITEMS}; {RESIDUAL_COVARIANCES}", {}),
}


@cache
def fit_model(name, estimator, group=None):
    model, options = MODELS[name]
    data = DATA.assign(half=DATA.index % 2)
    return aqcfa.fit(model, data, estimator=estimator, group=group, **options)


@pytest.mark.parametrize(
    ("first", "second", "estimator"),
    [
        ("correlated", "second order", "aq"),
        ("correlated", "second order", "dwls"),
        ("correlated", "markers", "ml"),
        ("bifactor", "residual covariances", "ml"),
    ],
)
def test_equivalent_models_are_called_equivalent(first, second, estimator):
    fits = [fit_model(name, estimator) for name in (first, second)]
    assert fits[0].measures["chisq"] == pytest.approx(fits[1].measures["chisq"], rel=0.01)
    for pair in fits, fits[::-1]:
        with pytest.raises(aqcfa.ModelError, match="The two models are equivalent"):
            aqcfa.likelihood_ratio_test(*pair)


@pytest.mark.parametrize(
    ("restricted", "general", "group", "df", "is_boundary"),
    [
        ("one factor", "second order", None, 3, True),
        ("one factor", "second order", "half", 6, True),
        ("one factor", "correlated", None, 3, True),
        ("one factor", "bifactor", None, 9, True),
        ("one factor", "residual covariances", None, 9, False),
        ("orthogonal", "second order", None, 3, True),
        ("orthogonal", "correlated", "half", 6, False),
        ("second order", "bifactor", None, 6, False),
        ("correlated", "bifactor", None, 6, False),
    ],
)
def test_nested_models_are_tested(restricted, general, group, df, is_boundary):
    fits = [fit_model(name, "ml", group) for name in (restricted, general)]
    test = aqcfa.likelihood_ratio_test(*fits)
    assert (test.df, test.chisq) == (df, pytest.approx(2 * (fits[1].loglik - fits[0].loglik)))
    assert ("boundary" in test.note) == is_boundary


def test_equal_degrees_of_freedom_are_not_equivalence():
    with pytest.raises(aqcfa.ModelError, match="Neither model is a special case"):
        aqcfa.likelihood_ratio_test(fit_model("one factor", "ml"), fit_model("orthogonal", "ml"))


def test_a_boundary_solution_is_refitted_at_the_higher_number_of_points():
    """The residuals of y1 and y4 correlate negatively, so the variance of E ends at 0."""
    loadings = np.column_stack([np.ones(5), [0.7, 0, 0, -0.7, 0]])
    data = Example("", loadings, np.eye(2), [[-0.6, 0.7]] * 5).draw(600)
    model = "F =~ NA*y1 + y2 + y3 + y4 + y5; F ~~ 1*F"
    restricted = aqcfa.fit(model, data, quadrature=7)
    general = aqcfa.fit(f"{model}; E =~ 1*y1 + 1*y4; E ~~ NA*E + 0*F", data, quadrature=5)
    test = aqcfa.likelihood_ratio_test(restricted, general)
    assert (test.df, test.quadrature, test.chisq) == (1, 7, pytest.approx(0, abs=1e-3))
    assert "A solution is on the boundary" in test.note
