"""A text is the model that lavaan reads in it, or is refused. reference/texts.R draws the texts."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from test_references import STORED

import aqcfa

CASES = [json.loads(line) for line in (STORED / "texts.jsonl").read_text().splitlines()]
SCORES = pd.read_csv(STORED / "texts.csv")
ANSWERS = SCORES.apply(np.digitize, bins=[-0.55, 0.65])
CHISQ = {"rel": 1e-4, "abs": 1e-4}  # lavaan's optimiser stops about this near


def fitted_by_lavaan(reading):
    cases = [pytest.param(case, id=str(k)) for k, case in enumerate(CASES, 1) if case[reading]]
    return pytest.mark.parametrize("case", cases)


def fit_case(case, **options):
    data = SCORES if case["estimator"] == "ML" else ANSWERS
    shared = {name: case[name] for name in ("estimator", "orthogonal")}
    return aqcfa.fit(case["text"], data, **shared, **options)


def fit_or_refusal(case, **options):
    try:
        return fit_case(case, **options)
    except aqcfa.ModelError as error:
        return str(error)


def assert_same_test(fit, theirs):
    measures = fit.measures
    assert measures["df"] == theirs["df"]
    proper = theirs["proper"] and "is 1.0000" not in fit.message  # lavaan allows a communality of 1
    assert fit.status == ("converged" if proper else "improper")
    assert measures["chisq"] == pytest.approx(theirs["chisq"], **CHISQ)
    if "chisq.scaled" in measures and theirs["df"]:
        assert measures["chisq.scaled"] == pytest.approx(theirs["corrected"], **CHISQ)


def assert_same_definitions(fit, theirs):
    defined = fit.parameters.query("op == ':='")[["est", "se", "std", "std_se"]]
    expected = np.reshape(theirs.get("defined", []), (-1, 4))
    assert_allclose(defined, expected, rtol=1e-3, atol=1e-4)


@fitted_by_lavaan("marker")
def test_without_a_scaling_only_a_text_with_two_readings_is_refused(case):
    marker, variance = case["marker"], case["variance"]
    if isinstance(fit := fit_or_refusal(case), str):
        assert "two different models" in fit
        assert variance is None or variance["chisq"] != pytest.approx(marker["chisq"], abs=1e-5)
    else:
        assert_same_test(fit, marker)


@fitted_by_lavaan("marker")
def test_marker_is_lavaans_default(case):
    fit = fit_case(case, scaling="marker")
    assert_same_test(fit, case["marker"])
    assert_same_definitions(fit, case["marker"])


@fitted_by_lavaan("variance")
def test_std_lv_is_lavaans(case):
    fit = fit_or_refusal(case, std_lv=True)
    if isinstance(fit, str):
        assert "beside a fixed loading" in fit
        assert fit_case(case, scaling="variance").measures["df"] < case["variance"]["df"]
    else:
        assert_same_test(fit, case["variance"])
        assert_same_definitions(fit, case["variance"])
