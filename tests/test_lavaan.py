"""Agreement with lavaan's stored results, and with LISREL's published ones."""

import json
from itertools import count

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from test_references import OUTSIDE, STORED, needs_outside_data

import aqcfa
from aqcfa.inference import nested
from aqcfa.inference.corrections import Traces

FROM_R = json.loads((STORED / "lavaan.json").read_text())
ESTIMATORS = {"WLSMV": "dwls", "ULSMV": "uls", "WLS": "wls", "ML": "ml", "MLM": "ml"}
ESTIMATES, STATISTICS = 1e-3, 5e-3  # absolute, and relative


def name(case):
    return "-".join(case[key] for key in ("estimator", "data", "model", "option")).strip("-")


def fit_case(case, model="model"):
    frame = pd.read_csv(STORED / f"lavaan_{case['data']}.csv")
    options = {
        "-": {},
        "marker": {"scaling": "marker"},
        "wishart": {"likelihood": "wishart"},
        "matrix": {"n": len(frame)},
    }[case["option"]]
    options.setdefault("scaling", "variance")
    return aqcfa.fit(
        FROM_R["models"][case[model]],
        frame.cov() if "n" in options else frame,
        estimator=ESTIMATORS[case["estimator"]],
        robust=case["estimator"] == "MLM",
        **options,
    )


def by_name(table):
    """Index the rows as lavaan names them, which numbers each item's thresholds."""
    numbers = {item: count(1) for item in table.lhs}
    return table.set_axis(
        [
            f"{lhs} | t{next(numbers[lhs])}" if op == "|" else f"{lhs} {op} {rhs}"
            for lhs, op, rhs in zip(table.lhs, table.op, table.rhs, strict=True)
        ]
    )


@pytest.fixture(scope="module", params=FROM_R["fits"], ids=name)
def both(request):
    return fit_case(request.param), request.param


def test_estimates_and_standard_errors(both):
    fit, theirs = both
    assert fit.status == "converged"
    ours = by_name(fit.parameters)
    assert sorted(ours.index) == sorted(theirs["names"])
    ours = ours.loc[theirs["names"]]
    for column in ("est", "std"):
        assert_allclose(ours[column], theirs[column], rtol=0, atol=ESTIMATES)
    for column in ("se", "std_se"):
        assert_allclose(ours[column], theirs[column], rtol=STATISTICS, atol=1e-7)


def test_measures(both):
    fit, theirs = both
    assert {"chisq", "df", "rmsea", "cfi", "tli", "nfi", "rmr", "srmr", "gfi"} < set(fit.measures)
    expected = {"ntotal": fit.n, "agfi": theirs["measures"]["agfi_lisrel"]} | theirs["measures"]
    if not expected["df"]:
        expected["rmr"] = 0  # what lavaan has there is its optimiser's error
    for key, value in fit.measures.items():
        if theirs["data"] == "staircase" and "rmr" in key:
            continue  # lavaan's correlation of an endless table is wherever its optimiser stopped
        wanted = np.nan if expected[key] is None else expected[key]
        # An index near 1 is judged by its distance from 1.
        origin = 1 if "fi" in key or "tli" in key else 0
        assert value - origin == pytest.approx(wanted - origin, STATISTICS, 1e-6, True), key


def test_residuals_and_modification_indices(both):
    fit, theirs = both
    residuals = fit.residuals().sort_index().sort_index(axis=1).to_numpy()
    expected = np.zeros_like(residuals)
    expected[np.tril_indices_from(expected, -1)] = theirs["residuals"]
    for first, second in (
        fit.minimum.polychorics.weightless if theirs["data"] == "staircase" else ()
    ):
        cell = tuple(sorted((int(item[1:]) - 1 for item in (first, second)), reverse=True))
        assert abs(expected[cell]) > 0.4  # lavaan's correlation there is near 1 or -1
        expected[cell] = residuals[cell]
    assert_allclose(np.tril(residuals), expected, atol=1e-4)
    ours, indices = (
        by_name(fit.modification_indices().query("constraint == 'fixed'")),
        theirs["indices"],
    )
    assert ours.empty == (not indices["names"])
    if indices["names"]:
        assert_allclose(ours.mi[:8], indices["mi"], rtol=STATISTICS)
        for column in ("mi", "epc", "std_epc"):
            assert_allclose(ours.loc[indices["names"], column], indices[column], rtol=STATISTICS)


@pytest.mark.parametrize("theirs", FROM_R["differences"], ids=name)
def test_difference_tests(theirs):
    test = aqcfa.likelihood_ratio_test(fit_case(theirs), fit_case(theirs, "narrow"))
    assert test.df == theirs["df"]
    assert (test.chisq, test.pvalue) == pytest.approx(
        (theirs["chisq"], theirs["pvalue"]), STATISTICS
    )


def test_a_negative_scaling_gives_way_to_satorras_test(monkeypatch):
    (theirs,) = (case for case in FROM_R["differences"] if case["estimator"] == "MLM")
    monkeypatch.setattr(nested, "traces_of", lambda fit: [Traces(1 / fit.measures["df"], np.nan)])
    test = aqcfa.likelihood_ratio_test(fit_case(theirs), fit_case(theirs, "narrow"))
    assert test.test == "satorra.2000"
    assert test.chisq == pytest.approx(theirs["satorra_2000"], STATISTICS)


ABILITIES = {f: " + ".join(f"{f}{k}" for k in range(1, 5)) for f in "VMR"}
THREE = "\n".join(f"{factor} =~ {items}" for factor, items in ABILITIES.items())


@needs_outside_data
@pytest.mark.parametrize(
    ("text", "df", "by_lavaan", "by_lisrel"),
    [
        (THREE, 51, 57.0457, {"chisq": 55.50, "gfi": 0.98, "agfi": 0.97}),
        (
            THREE + "; V ~~ 0*M + 0*R; M ~~ 0*R",
            54,
            215.7612,
            {"chisq": 214.02, "gfi": 0.93, "agfi": 0.90},
        ),
        (
            "G =~ " + " + ".join(ABILITIES.values()),
            54,
            772.4537,
            {"chisq": 770.57, "gfi": 0.73, "agfi": 0.61},
        ),
    ],
)
def test_mental_abilities_as_in_lisrel(text, df, by_lavaan, by_lisrel):
    path = OUTSIDE / "mental_abilities.csv"
    measures = aqcfa.fit(text, path, estimator="ml", n=500, likelihood="wishart").measures
    assert (measures["df"], measures["baseline.df"]) == (df, 66)
    assert_allclose(
        [measures["chisq"], measures["baseline.chisq"]], [by_lavaan, 1964.5025], atol=1e-4
    )
    # LISREL had the correlations unrounded, and printed two decimals of the indices.
    assert measures["chisq"] == pytest.approx(by_lisrel["chisq"], abs=2)
    for index in ("gfi", "agfi"):
        assert measures[f"{index}_lisrel"] == pytest.approx(by_lisrel[index], abs=0.005)
    if df == 51:
        assert_allclose(
            [measures[k] for k in ("rmr", "nfi", "rmsea")], [0.028, 0.97, 0.013], atol=0.003
        )
