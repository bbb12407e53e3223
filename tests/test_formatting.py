"""Printed p values and estimates keep the digits that a reader needs."""

from math import nan

import numpy as np
import pandas as pd
import pytest

import aqcfa
from aqcfa.display.formatting import format_estimate, format_p_clause, format_p_value


@pytest.mark.parametrize(
    ("p_value", "cell", "clause"),
    [
        (0.0, "<0.001", "p < 0.001"),
        (0.00099, "<0.001", "p < 0.001"),
        (0.001, "0.001", "p = 0.001"),
        (0.0424, "0.042", "p = 0.042"),
        (nan, "", "p unavailable"),
    ],
)
def test_p_values(p_value, cell, clause):
    assert (format_p_value(p_value), format_p_clause(p_value)) == (cell, clause)


@pytest.mark.parametrize(
    ("estimate", "standard_error", "decimals", "expected"),
    [
        (0.00089, 0.00021, 3, "0.00089 (0.00021)"),
        (-0.0044, 0.0012, 3, "-0.0044 (0.0012)"),
        (0.00001, 0.052, 3, "0.000 (0.052)"),
        (0.9521, 0.0091, 3, "0.952 (0.009)"),
        (0.9521, 0.0004, 3, "0.9521 (0.0004)"),
        (0.9521, 0.004, 2, "0.952 (0.004)"),
        (0.052, 0.031, 2, "0.05 (0.03)"),
        (1.0, 0.0, 3, "1.000"),
        (1.0, 1e-13, 3, "1.000"),
        (0.00025, 0.0, 3, "0.00025"),
        (0.5, nan, 3, "0.500"),
        (nan, nan, 3, ""),
    ],
)
def test_estimates(estimate, standard_error, decimals, expected):
    assert str(format_estimate(estimate, standard_error, decimals=decimals)) == expected


def test_a_small_slope_keeps_its_digits_in_every_output(tmp_path):
    rng = np.random.default_rng(1)
    income = rng.normal(3000, 400, 600).round()
    factor = 0.0009 * (income - 3000) + rng.normal(size=600)
    responses = np.digitize(factor[:, None] + rng.normal(size=(600, 4)), [-1, 0, 1]) + 1
    data = pd.DataFrame(responses, columns=["y1", "y2", "y3", "y4"]).assign(income=income)
    fit = aqcfa.fit("F =~ y1 + y2 + y3 + y4; F ~ income", data)
    slope = fit.table().query("op == '~'").iloc[0]
    assert 0.0001 < slope["se"] < slope["est"] < 0.002
    fit.export(tmp_path / "estimates.md")
    fit.export(tmp_path / "parameters.tex", "parameters")
    for text in [fit.summary(), *(path.read_text() for path in tmp_path.iterdir())]:
        for name in ("est", "se", "ci_lower", "ci_upper"):
            assert f"{slope[name]:.5f}" in text
