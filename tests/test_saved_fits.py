"""A saved fit reveals no respondent, and a damaged one is refused in one line."""

import copy
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import aqcfa
from aqcfa.study.design.saved import read_saved

CLEAN = pd.read_csv(Path(__file__).parent / "faults" / "clean.csv")
MODEL = "F =~ y1 + y2 + y3 + y4 + y5"
TWO_FACTORS = "F =~ y1 + y2 + y3; G =~ a*y4 + a*y5; F ~~ 0*G"
CASES = {
    "covariate": (f"{MODEL}; F ~ income", {}),
    "groups": (MODEL, {"group": "sex", "group_equal": "loadings,thresholds"}),
    "dwls": (TWO_FACTORS, {"estimator": "dwls"}),
    "theta": (MODEL, {"estimator": "dwls", "parameterization": "theta"}),
    "ml": (TWO_FACTORS, {"estimator": "ml"}),
}


def save_fit(directory, model, data=CLEAN, **options):
    aqcfa.fit(model, data, **options).save(directory / "fit.json")
    return json.loads((directory / "fit.json").read_text())


def assert_refused(directory, content):
    path = directory / "damaged.json"
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(aqcfa.AqcfaError, match=r"is damaged|is not a saved fit") as refusal:
        aqcfa.load(path)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(("model", "options"), CASES.values(), ids=CASES)
def test_any_lost_or_changed_row_is_found(tmp_path, model, options):
    saved = save_fit(tmp_path, model, **options)
    rows = saved["scoring"]["groups"][-1]["values"]
    for index, row in enumerate(rows):
        changes = [[], [row, row], [[row[0], "<~", *row[2:]]], [["z", *row[1:]]]]
        if index < len(saved["parameters"]):  # the rest are ml's means, which stand once
            changes.append([[*row[:3], row[3] + 0.1]])
        for replacement in changes:
            damaged = copy.deepcopy(saved)
            damaged["scoring"]["groups"][-1]["values"][index : index + 1] = replacement
            assert_refused(tmp_path, damaged)
    assert_refused(tmp_path, saved | {"parameters": saved["parameters"][1:]})
    for metric in {"link", "correlations", "covariances", "other"} - {saved["scoring"]["metric"]}:
        assert_refused(tmp_path, saved | {"scoring": saved["scoring"] | {"metric": metric}})


def test_structural_damage_is_found(tmp_path):
    saved = save_fit(tmp_path, TWO_FACTORS)
    cyclic = copy.deepcopy(saved)
    for lhs, rhs in ("FG", "GF"):
        cyclic["scoring"]["groups"][0]["values"].append([lhs, "=~", rhs, 0.5])
        cyclic["parameters"].append(saved["parameters"][0] | {"lhs": lhs, "rhs": rhs, "est": 0.5})
    assert_refused(tmp_path, cyclic)
    for change in {"link": "logit"}, {"theta": True}, {"groups": []}, {"group": "sex"}:
        assert_refused(tmp_path, saved | {"scoring": saved["scoring"] | change})
    reordered = copy.deepcopy(saved)
    reordered["scoring"]["items"][0]["answers"].reverse()
    assert_refused(tmp_path, reordered)
    assert_refused(tmp_path, "[" * 100_000 + "]" * 100_000)
    nested = json.dumps(saved | {"parameters": [{"est": "NESTED"}]})
    assert_refused(tmp_path, nested.replace('"NESTED"', "[" * 500 + "]" * 500))


def test_a_saved_fit_that_lacks_a_regression_is_no_population(tmp_path):
    saved = save_fit(tmp_path, f"{MODEL}; F ~ income; y1 ~ income")
    rows = [row for row in saved["parameters"] if (row["lhs"], row["op"]) != ("y1", "~")]
    with pytest.raises(aqcfa.AqcfaError, match="saved fit is damaged"):
        read_saved(json.dumps(saved | {"parameters": rows}))


def add_rare_level(kind):
    """Return data in which the covariate x singles out the first respondent, or the first three."""
    x = {
        "last level": ["c", *np.resize(["a", "b"], len(CLEAN) - 1)],
        "reference level": ["a", *np.resize(["b", "c"], len(CLEAN) - 1)],
        "three": ["c", "c", "c", *np.resize(["a", "b"], len(CLEAN) - 3)],
        "many levels": ["z"] * 4 + [f"{chr(97 + k % 20)}" for k in range(len(CLEAN) - 4)],
        "number": [37.5] + [0] * (len(CLEAN) - 1),
    }[kind]
    data = CLEAN.assign(x=x)
    data.loc[:2, ["y1", "y2", "y3"]] = 2
    return data


@pytest.mark.parametrize(
    "kind", ["last level", "reference level", "three", "many levels", "number"]
)
def test_the_saved_moments_do_not_depend_on_a_respondent_who_is_singled_out(tmp_path, kind):
    model = f"{MODEL}; F ~ income + x"
    data = add_rare_level(kind)
    first = save_fit(tmp_path, model, data)
    data.loc[0, "income"] = 1777
    second = save_fit(tmp_path, model, data)
    moments, other = (saved["covariate_moments"][0] for saved in (first, second))
    assert_allclose(moments["means"], other["means"], atol=1e-9)
    assert_allclose(moments["covariances"], other["covariances"], atol=1e-6)
    # The standardized slopes follow from these moments, and so reveal no others.
    slopes = pd.DataFrame(second["parameters"]).query("op == '~'")
    covariances = np.array(other["covariances"])
    factor_variance = 1 + slopes.est @ covariances @ slopes.est
    assert_allclose(slopes["std"], slopes.est * np.sqrt(covariances.diagonal() / factor_variance))
    assert read_saved(json.dumps(second))


def test_ordinary_moments_are_saved_exactly_even_with_an_outlier(tmp_path):
    data = CLEAN.assign(income=CLEAN.income.mask(CLEAN.index == 0, 25_000))
    (moments,) = save_fit(tmp_path, f"{MODEL}; F ~ income + sex", data)["covariate_moments"]
    assert_allclose(moments["means"], data[["income", "sex"]].mean())
    assert_allclose(moments["covariances"], data[["income", "sex"]].cov(ddof=0))
