"""Each omega has one meaning in every model, and agrees with semTools and psych."""

import json
from pathlib import Path

import pandas as pd
import pytest

import aqcfa

REFERENCE_DIRECTORY = Path(__file__).parent / "reference"
REFERENCE = json.loads((REFERENCE_DIRECTORY / "omega.json").read_text())


def fit_case(case):
    data = REFERENCE_DIRECTORY / "omega.csv"
    return aqcfa.fit(case["model"], data, estimator=case["estimator"], orthogonal=True)


@pytest.mark.parametrize("case", REFERENCE["semTools"])
def test_omegas_agree_with_semtools(case):
    table = fit_case(case).reliability()
    for column in ("omega", "omega_hierarchical"):
        expected = dict(case[column])
        assert table[column][list(expected)].to_dict() == pytest.approx(expected, abs=1e-4)
    assert (table["omega"] == table["omega_total"]).all()
    assert (table["omega"] > table["omega_hierarchical"] + 0.1).all()


def test_latent_omega_agrees_with_psych():
    """psych divides by the observed variance of the sum, and aqcfa by the implied one."""
    case = REFERENCE["psych"]
    latent = fit_case(case).reliability()["omega_latent"]
    assert latent.to_dict() == pytest.approx(case["omega_latent"], abs=0.002)


def test_bifactor_and_second_order_models_print_the_same_omegas(tmp_path):
    tables = []
    for case in REFERENCE["semTools"]:
        if case["estimator"] == "ml":
            fit_case(case).export(tmp_path / "reliability.csv", "reliability")
            tables.append(pd.read_csv(tmp_path / "reliability.csv", index_col="Factor"))
    bifactor, second_order = tables
    assert list(bifactor) == ["Items", "Alpha", "Omega", "Omega hierarchical", "ECV"]
    assert list(second_order) == list(bifactor)
    assert (bifactor["Omega"] - second_order["Omega"]).abs().max() < 0.02
