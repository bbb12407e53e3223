"""Covariates and groups in the ladder of invariance, and in new rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import aqcfa

TEXT = "F =~ y1 + y2 + y3 + y4 + y5; F ~ age"


def pupils(n=1500, shift=0.6, slope=0.0):
    """In group 2, y2 is shifted, or its loading changed by `slope`."""
    generator = np.random.default_rng(0)
    group, age = 1 + np.arange(n) % 2, generator.normal(15, 2, n)
    factor = 0.2 * (age - 15) + generator.normal(size=n)
    latent = factor[:, None] + generator.normal(size=(n, 5))
    latent[:, 1] += (shift + slope * factor) * (group == 2)
    answers = 1 + np.searchsorted([-1, 0, 1], latent)
    return pd.DataFrame(answers, columns=[f"y{j}" for j in range(1, 6)]).assign(g=group, age=age)


def test_the_items_that_break_invariance_do_not_depend_on_a_covariates_zero():
    data = pupils()
    raw, centred = (
        aqcfa.invariance(TEXT, data.assign(age=data.age - zero), group="g") for zero in (0, 15)
    )
    assert raw.partial == centred.partial == ("y2|t1", "y2|t2", "y2|t3")
    assert list(raw.constraints.parameters) == list(centred.constraints.parameters)
    columns = ["chisq", "df", "effect"]
    assert_allclose(raw.constraints[columns], centred.constraints[columns], rtol=0.01, atol=0.005)
    assert raw.constraints.freed.sum() == 1


def test_beside_covariates_a_loading_is_freed_with_its_thresholds():
    ladder = aqcfa.invariance(TEXT, pupils(shift=0, slope=-0.7), group="g")
    assert ladder.partial == ("F=~y2", "y2|t1", "y2|t2", "y2|t3")
    assert tuple(ladder.constraints.loc[0, ["kind", "df"]]) == ("loadings", 1)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path, data = tmp_path_factory.mktemp("fit") / "fit.json", pupils(400)
    data.loc[0, "g"] = 8
    options = {"group": "g", "group_equal": "loadings,thresholds", "missing": "14,-99,g=8"}
    aqcfa.fit(TEXT, data, **options).save(path)
    return aqcfa.load(path)


@pytest.mark.parametrize(
    ("column", "code", "missing"),
    [("g", 8, None), ("g", 7, "g=7"), ("age", 999, "age=999"), ("age", -99, {"age": [-99]})],
)
def test_a_new_row_with_a_missing_code_beside_its_items_has_no_score(saved, column, code, missing):
    rows = pupils(3)
    rows.loc[0, column] = code
    assert saved.scores(rows, missing=missing).F.isna().tolist() == [True, False, False]


@pytest.mark.parametrize(("code", "missing"), [(-99, None), (999, 999)])
def test_an_items_missing_code_is_not_taken_for_a_new_rows_covariate(saved, code, missing):
    rows = pupils(2).assign(age=[14, code])
    with pytest.raises(aqcfa.DataError, match=f"age has {code}"):
        saved.scores(rows, missing=missing)
    assert saved.scores(rows[:1], missing=missing).F.notna().all()
    assert saved.scores(rows, missing="age=").F.notna().all()


def test_a_difference_test_takes_a_covariate_in_other_units_but_not_with_other_values():
    data = pupils(300)
    general = aqcfa.fit(TEXT + "; y2 ~ age", data)
    same, months, logs = (
        aqcfa.fit(TEXT, data.assign(age=age))
        for age in (data.age, 12 * data.age + 1, np.log(data.age))
    )
    tests = [aqcfa.likelihood_ratio_test(general, fit).chisq for fit in (same, months)]
    assert tests[0] == pytest.approx(tests[1], abs=1e-3)
    with pytest.raises(aqcfa.ModelError, match="age has other values"):
        aqcfa.likelihood_ratio_test(general, logs)


EQUAL = {"group": "g", "group_equal": "loadings,thresholds"}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (TEXT, {"group_equal": "thresholds"}),
        (TEXT, {"group_equal": "loadings,thresholds,means"}),
        (TEXT, {"group_partial": "F=~y2"}),
        (TEXT + "; y2 ~ age", {}),
    ],
)
def test_a_model_that_turns_on_a_covariates_zero_needs_it_near_the_data(text, options):
    data = pupils(400)
    assert aqcfa.fit(text, data.assign(age=data.age + 75), **EQUAL | options).status == "converged"
    with pytest.raises(aqcfa.DataError, match=r"where age is 0, .* such as 201[45]"):
        aqcfa.fit(text, data.assign(age=data.age + 2000), **EQUAL | options)


def test_a_year_is_centred_beside_a_covariate_whose_zero_matters():
    data = pupils(400).assign(sex=np.arange(400) // 2 % 2)
    age, year = (
        aqcfa.fit(TEXT + " + sex; y2 ~ sex", data.assign(age=data.age + zero), **EQUAL)
        for zero in (-15, 2000)
    )
    assert year.status == "converged"
    assert year.loglik == pytest.approx(age.loglik, abs=1e-4)
    slopes = [fit.parameters.query("op == '~'")[["est", "se"]] for fit in (age, year)]
    assert_allclose(*slopes, atol=1e-3)


@pytest.mark.parametrize("constant", [0.0, 0.1, 2000.0])
def test_a_covariate_that_is_constant_in_a_group_is_named(constant):
    data = pupils(400)
    data["age"] = data.age.where(data.g == 1, constant)
    with pytest.raises(aqcfa.DataError, match="covariate age is constant in group 2, so F ~ age"):
        aqcfa.fit(TEXT, data, group="g")
    assert aqcfa.fit(TEXT.replace("age", "c(NA, 0)*age"), data, group="g").status == "converged"
    shared = aqcfa.fit(TEXT, data, group="g", group_equal="loadings,thresholds,regressions")
    assert shared.status == "converged"


def test_covariates_that_depend_on_each_other_are_named():
    data = pupils(400)
    with pytest.raises(aqcfa.DataError, match="covariates age, born are linearly dependent"):
        aqcfa.fit(TEXT + " + g + born", data.assign(born=2020 - data.age))


def test_truth_values_score_alike_from_a_frame_and_from_a_file(tmp_path):
    data = pupils(300)
    data = data.assign(g=data.g == 2, age=data.age > 15, y1=data.y1 > 2)
    data.to_csv(path := tmp_path / "data.csv")
    options = {"group": "g", "group_label": [True, False]}
    framed = aqcfa.fit(TEXT, data, **options)
    filed = aqcfa.fit(TEXT, path, levels={"y1": ["False", "True"]}, **options)
    for fit in (framed, filed):
        assert (fit.model.groups, fit.model.covariates) == (("True", "False"), ("age[True]",))
        for rows in (data, path):
            assert_allclose(fit.scores(rows), framed.scores(), atol=1e-3)


def test_weights_and_covariates_may_be_in_any_units():
    data = pupils(300).assign(w=1 + np.arange(300) % 3)
    plain = aqcfa.fit(TEXT, data, weights="w")
    for weight, age in (1e200, 1e17), (1e-200, 1e-17):
        fit = aqcfa.fit(TEXT, data.assign(w=weight * data.w, age=age * data.age), weights="w")
        assert fit.aic == pytest.approx(plain.aic, abs=1e-4)
    for age in (1e200, 1e-200):
        with pytest.raises(aqcfa.DataError, match=r"age runs from .* in units"):
            aqcfa.fit(TEXT, data.assign(age=age * data.age))
