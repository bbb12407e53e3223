"""Groups, covariates and designs: identities that must hold, gaps in the data, and refusals."""

import json

import examples
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from test_groups_against_r import DATA, FROM_R, fit_case

import aqcfa
from aqcfa.estimation.groups import sandwich
from aqcfa.inference.item_bias import constraint_table
from aqcfa.inference.releases import score_tests
from aqcfa.model import blocks
from aqcfa.model.blocks import Arrow
from aqcfa.model.scaling import carry_over, carry_over_rates, unit_variance_twin
from aqcfa.model.standardizing import standardized, standardizer_of

ONE, TWO = "F =~ y1 + y2 + y3 + y4", "F =~ y1 + y2 + y3 + y4; G =~ y5 + y6 + y7"
ESTIMATORS = ["aq", "gh", "dwls", "uls", "wls", "ml"]
SCALAR = dict.fromkeys(ESTIMATORS, "thresholds,loadings,intercepts") | {"ml": "loadings,intercepts"}
DESIGN = {"weights": "w", "cluster": "school", "strata": "stratum"}


def fit(model=TWO, data=DATA, estimator="aq", **options):
    result = aqcfa.fit(model, data, estimator=estimator, **options)
    assert result.status == "converged", result.message
    return result


def scalar(model=TWO, data=DATA, estimator="aq", **options):
    return fit(model, data, estimator, group="g", group_equal=SCALAR[estimator], **options)


def rows_of(result, query):
    return result.parameters.query(query)


@pytest.mark.parametrize("held", [([0, 2], [1, 3, 4]), ([0, 1, 2], [2, 3, 4])], ids=str)
def test_the_sandwich_of_groups_is_the_dense_one(held):
    generator, indices = np.random.default_rng(0), list(map(np.array, held))
    information, meat = (
        Arrow(indices, [np.cov(generator.normal(size=(len(k), 9))) for k in held]) for _ in "12"
    )
    inverse = information.inverse()
    assert_allclose(sandwich(information, inverse, meat), inverse @ meat.dense() @ inverse)


@pytest.mark.parametrize("few", [0, 80])
@pytest.mark.parametrize(
    "held", [([0, 1, 2], [3, 1, 4, 2], [2, 5], [6], [1, 2]), ([0, 2], [1, 3, 4, 5], [6])], ids=str
)
def test_an_arrow_is_its_dense_matrix(held, few, monkeypatch):
    monkeypatch.setattr(blocks, "FEW", few)
    generator = np.random.default_rng(0)
    indices = list(map(np.array, held))
    roots = [generator.normal(size=(len(held), 6)) for held in indices]
    arrow, columns = Arrow(indices, [r @ r.T for r in roots]), generator.normal(size=(7, 2))
    assert_allclose(arrow @ columns, arrow.dense() @ columns)
    assert_allclose(arrow.solve(columns), np.linalg.solve(arrow.dense(), columns))
    assert_allclose(arrow.inverse(), np.linalg.inv(arrow.dense()), atol=1e-12)
    step, change = columns.T
    updated = arrow.updated(lambda b, s, y: b + np.outer(y - b @ s, s) / (s @ s), step, change)
    assert_allclose(updated @ step, change)
    factors = columns[:, 0]
    assert_allclose(arrow.rescaled(factors).dense(), arrow.dense() * np.outer(factors, factors))
    assert arrow.plus_diagonal(-0.99 * arrow.diagonal()).solve(columns) is None


@pytest.mark.parametrize(
    "options",
    [{"estimator": name} for name in ESTIMATORS[2:]]
    + [{"link": "loglog", "quadrature": 6}, {"estimator": "gh", "quadrature": 12}],
    ids=str,
)
def test_a_configural_fit_is_each_groups_own(options):
    whole = fit(group="g", scaling="marker", **options)
    for label, rows in DATA.groupby("g"):
        alone = fit(data=rows, scaling="marker", **options)
        ours = rows_of(whole, f"group == '{label}' and op != '~1'")
        columns = ["est", "se", "std", "std_se"]
        assert_allclose(ours[columns], alone.parameters[columns], atol=2e-4)
        assert_allclose(whole.scores().loc[rows.index], alone.scores(), atol=2e-3)
        assert_allclose(whole.reliability().loc[label].omega, alone.reliability().omega, atol=1e-4)
        assert_allclose(whole.residuals().loc[label], alone.residuals(), atol=1e-4)


@pytest.mark.parametrize("estimator", ["aq", "dwls", "ml"])
def test_the_reference_group_and_the_scaling_change_nothing_else(estimator):
    options = {"parameterization": "theta"} if estimator == "dwls" else {}
    first = scalar(estimator=estimator, **options)
    second = scalar(estimator=estimator, group_label="c,b,a", scaling="marker", **options)
    if estimator != "dwls":  # its binary item's error is the same in all groups
        assert first.loglik == pytest.approx(second.loglik, abs=0.02)
    ours, theirs = (
        rows_of(each, "op == '=~' and group == 'a'")[["std", "std_se"]] for each in (first, second)
    )
    assert_allclose(ours, theirs, atol=1e-3)
    assert_allclose(first.scores().corrwith(second.scores())[["F", "G"]], 1, atol=1e-5)
    assert_allclose(first.residuals().loc["a"], second.residuals().loc["a"], atol=1e-3)
    assert_allclose(first.reliability().loc["a"].omega, second.reliability().loc["a"].omega, 2e-3)
    means = rows_of(first, "lhs == 'F' and op == '~1'").set_index("group").est
    assert_allclose(first.scores().F.groupby(DATA.g).mean()[means.index], means, atol=0.03)


def test_a_group_is_a_dummy_covariate():
    grouped = fit(
        ONE,
        group="g",
        group_label="a,b,c",
        group_equal="loadings,thresholds,lv.variances",
        link="cloglog",
    )
    regressed = fit(f"{ONE}; F ~ g", link="cloglog")
    assert regressed.loglik == pytest.approx(grouped.loglik, abs=1e-3)
    slopes = rows_of(regressed, "op == '~'")
    assert list(slopes.rhs) == ["g[b]", "g[c]"]
    assert_allclose(
        slopes[["est", "se"]], rows_of(grouped, "op == '~1' and free")[["est", "se"]], 1e-3
    )
    assert_allclose(regressed.scores(), grouped.scores(), atol=1e-3)
    assert "The reference of g is a." in regressed.summary()


@pytest.mark.parametrize(
    "grouping", [{}, {"group": "g", "group_equal": "loadings,thresholds,regressions"}]
)
def test_a_covariates_origin_and_unit_change_only_its_own_numbers(grouping):
    text = f"{ONE}; F ~ age; y2 ~ age"
    plain = fit(text, DATA.assign(age=DATA.age - 15), **grouping)
    born = fit(text, DATA.assign(age=1000 * (2020 - DATA.age)), **grouping)
    assert born.loglik == pytest.approx(plain.loglik, abs=1e-3)
    slopes = [rows_of(each, "op == '~'") for each in (plain, born)]
    assert_allclose(slopes[0][["est", "se"]], slopes[1][["est", "se"]] * [-1000, 1000], rtol=2e-3)
    assert_allclose(slopes[0]["std"], -slopes[1]["std"], rtol=2e-3)


def test_errors_about_the_covariates_means_are_those_about_zero():
    text, data = f"{ONE}; F ~ age; y2 ~ age", DATA.assign(age=DATA.age - 13)
    centred = fit(text, data, quadrature=9, se="sandwich")
    # A fixed threshold rules out centring, and a free mean makes up for it.
    direct = fit(f"{text}; y1 | 0*t1; F ~ 1", data, quadrature=9, se="sandwich", scaling="variance")
    first = rows_of(centred, "op == '|'").iloc[0]
    loading, mean = rows_of(direct, "op == '=~'").iloc[0], rows_of(direct, "op == '~1'").iloc[0]
    assert first.est == pytest.approx(-loading.est * mean.est, abs=1e-4)
    direct = fit(
        f"{text}; y1 | 0*t1; F ~ m*1; F =~ a*y1; t := -a*m",
        data,
        quadrature=9,
        se="sandwich",
        scaling="variance",
    )
    assert first.se == pytest.approx(direct.parameters.se.iloc[-1], rel=1e-3)


def test_derivatives_of_standardizing_with_covariates_and_of_rescaling_groups():
    def numerical(function, at):
        return (
            np.transpose([function(at + h) - function(at - h) for h in 1e-6 * np.eye(len(at))])
            / 2e-6
        )

    result = fit(f"{TWO}; F + G ~ age + track; y2 ~ age")
    expected = numerical(lambda at: standardized(result.model, at), result.estimates)
    assert_allclose(standardizer_of(result.model).jacobian(result.estimates), expected, atol=1e-6)
    marked = scalar(scaling="marker")
    twin = unit_variance_twin(marked.model)
    at = carry_over(marked.model, marked.estimates, twin)
    expected = numerical(lambda at: carry_over(twin, at, marked.model), at)
    assert twin is not marked.model
    assert_allclose(carry_over_rates(twin, at, marked.model), expected, atol=1e-6)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_whole_weights_are_repeated_rows(estimator):
    data = DATA.assign(times=DATA.w.round().clip(0, 3))
    grouping = {"group": "g", "group_equal": SCALAR[estimator], "group_label": "a,b,c"}
    for options, tolerance in ({}, 1e-4), (grouping, 1e-3):  # least squares weights by N - 1
        weighted = fit(ONE, data, estimator, weights="times", **options)
        repeated = fit(ONE, data.loc[data.index.repeat(data.times)], estimator, **options)
        assert_allclose(weighted.estimates, repeated.estimates, atol=tolerance)
        assert weighted.n == (data.times > 0).sum() < len(data)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_copies_within_clusters_add_nothing(estimator):
    data = DATA.assign(person=DATA.index)
    once = scalar(ONE, data, estimator, cluster="person")
    twice = scalar(ONE, pd.concat([data, data]), estimator, cluster="person")
    assert_allclose(twice.parameters.se, once.parameters.se, rtol=5e-3, atol=1e-9)
    robust = {"aq": {"se": "sandwich"}, "gh": {"se": "sandwich"}, "ml": {"robust": True}}
    plain = scalar(ONE, data, estimator, **robust.get(estimator, {}))
    assert_allclose(once.parameters.se, plain.parameters.se, rtol=5e-3, atol=1e-9)
    if once.minima:
        scaled = [
            each.measures.get("chisq.scaled", each.measures["chisq"])
            for each in (once, twice, plain)
        ]
        assert_allclose(scaled[1:], scaled[0], rtol=5e-3)
    assert_allclose(constraint_table(twice).chisq, constraint_table(once).chisq, rtol=0.01)
    metric = "loadings" if estimator in ("aq", "gh", "ml") else "thresholds,loadings"
    tests = [
        aqcfa.likelihood_ratio_test(
            narrow, fit(ONE, rows, estimator, group="g", group_equal=metric, cluster="person")
        )
        for narrow, rows in ((once, data), (twice, pd.concat([data, data])))
    ]
    assert tests[1].chisq == pytest.approx(tests[0].chisq, rel=5e-3)
    assert tests[1].uncorrected == pytest.approx(2 * tests[0].uncorrected, rel=5e-3)


def test_a_difference_stays_corrected_where_the_orders_differ():
    narrow = scalar(ONE, quadrature=15, **DESIGN)
    tests = [
        aqcfa.likelihood_ratio_test(narrow, fit(ONE, group="g", quadrature=points, **DESIGN))
        for points in (5, 15)
    ]
    assert tests[0].chisq == pytest.approx(tests[1].chisq, abs=0.01)
    assert tests[0].chisq < 0.95 * tests[0].uncorrected


def test_links_are_ranked_by_the_designs_criterion():
    data = DATA.assign(y2=5 - DATA.y2)
    ranking = aqcfa.compare(
        ONE, data, group="g", group_equal="loadings,thresholds", quadrature=9, **DESIGN
    )
    assert ranking.reversed_items == ("y2",)
    best = ranking.fits[ranking.best]
    penalty = np.trace(np.linalg.solve(best.inverse_information, best.covariance))
    assert penalty > 1.2 * len(best.estimates)
    assert ranking.table.aic.min() == pytest.approx(best.deviance + 2 * penalty)
    assert ranking.table.bic.isna().all()
    assert "Lumley" in ranking.summary()


def test_the_quadrature_of_groups_can_be_checked():
    series = aqcfa.check_quadrature(TWO, DATA, orders=[5, 9, 13], group="g", group_equal="loadings")
    assert series.sufficient in (5, 9)
    assert series.table.parameter[1]


def test_score_tests_are_lavaans_and_foresee_the_refit():
    assert constraint_table(fit_case("ml_scalar")).chisq[0] == pytest.approx(FROM_R["score"], 1e-4)
    for estimator in ("aq", "wls"):
        narrow = scalar(estimator=estimator)
        wide = scalar(estimator=estimator, group_partial="G=~y6")
        rows = [k for k, p in enumerate(narrow.model.parameters) if p.name == "G =~ y6"]
        (test,) = score_tests(narrow, [rows[1:]])
        assert test.chisq == pytest.approx(aqcfa.likelihood_ratio_test(narrow, wide).chisq, 0.1)
        loadings = wide.parameters.est[rows].to_numpy()
        assert_allclose(test.changes, loadings[1:] - loadings[0], atol=0.05)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("group", ["a", "b"])  # b is the reference
def test_an_item_that_a_group_was_not_given(estimator, group):
    data = DATA.assign(y2=DATA.y2.mask(DATA.g == group))
    result = scalar(TWO, data, estimator)
    assert result.n == len(DATA)
    assert rows_of(result, f"group == '{group}' and (lhs == 'y2' or rhs == 'y2')").empty
    assert f"Group {group}: Not given, and left out of its model: y2." in result.summary()
    assert result.scores().notna().all(axis=None)
    assert set(json.loads(result.to_json())["residuals"]) == {"a", "b", "c"}
    configural = fit(TWO, data, estimator, group="g")
    assert aqcfa.likelihood_ratio_test(configural, result).df > 0


@pytest.mark.parametrize("estimator", ["aq", "dwls"])
@pytest.mark.parametrize("lost", [{1: 2}, {2: 3}, {4: 3}, {1: 3, 2: 3, 4: 3}], ids=str)
@pytest.mark.parametrize("group", ["b", "c"])
def test_answers_that_a_group_never_gave(estimator, lost, group):
    data = DATA.assign(y1=DATA.y1.mask(DATA.g == group, DATA.y1.replace(lost)))
    configural = fit(TWO, data, estimator, group="g")
    cuts = rows_of(configural, f"group == '{group}' and lhs == 'y1' and op == '|'")
    assert len(cuts) == 3 - len(lost)
    if len(cuts):
        alone = fit(TWO, data[data.g == group], estimator, levels={"y1": [1, 2, 3, 4]})
        assert_allclose(cuts.est, rows_of(alone, "lhs == 'y1' and op == '|'").est, atol=1e-3)
    assert f"Group {group}: A" in configural.summary()
    if estimator == "aq" and not len(cuts):
        return  # a shared item that a whole group answers alike drives its loading to infinity
    equal = scalar(TWO, data, estimator)
    shared = rows_of(equal, f"group == '{group}' and lhs == 'y1' and op == '|'")
    assert len(shared) == (3 if estimator == "aq" else len(cuts))
    assert aqcfa.likelihood_ratio_test(configural, equal).pvalue < 0.001


def test_rows_that_are_left_out_are_reported():
    data = DATA.assign(g=DATA.g.mask(DATA.index == 4), age=DATA.age.mask(DATA.index == 6))
    data = data.assign(w=data.w.mask(data.index == 8, 0), school=data.school.mask(data.index == 8))
    result = scalar(f"{ONE}; F ~ age", data, **DESIGN)
    assert result.n == len(DATA) - 3
    assert list(np.flatnonzero(result.scores().F.isna())) == [4, 6, 8]
    for cause, row in {"no g": 5, "no age": 7, "a weight of 0": 9}.items():
        assert f"Dropped 1 row(s) with {cause}: data row {row}." in result.summary()
    assert json.loads(result.to_json())["excluded_rows"]["no age"] == [7]


def test_missing_codes_of_covariates_and_groups():
    coded = DATA.assign(age=DATA.age.mask(DATA.index < 5, 99), g=DATA.g.mask(DATA.index == 7, "?"))
    text = f"{ONE}; F ~ age"
    with pytest.raises(aqcfa.DataError, match=r"age has 99.*--missing=99,age=99"):
        aqcfa.fit(text, coded, missing=99)
    assert fit(text, coded, missing="99,age=").n == len(DATA)
    result = scalar(text, coded, missing="99,age=99,g=?")
    assert (result.n, len(result.model.groups)) == (len(DATA) - 6, 3)
    assert_allclose(result.scores(coded[:7]), result.scores()[:7], atol=1e-4)


def test_models_that_are_not_nested_in_thresholds_or_means_are_refused():
    pairs = [
        ("loadings", "thresholds"),
        (
            "loadings,thresholds,means",
            {"group_equal": "loadings,thresholds,lv.variances", "group_partial": "y2|t1"},
        ),
    ]
    for first, second in pairs:
        second = second if isinstance(second, dict) else {"group_equal": second}
        fits = fit(ONE, group="g", group_equal=first), fit(ONE, group="g", **second)
        with pytest.raises(aqcfa.ModelError, match="Neither model is a special case"):
            aqcfa.likelihood_ratio_test(*fits)
    direct, other = (fit(f"{ONE}; F ~ age; {more}") for more in ("y2 ~ age", "y1 + y3 ~ age"))
    assert aqcfa.likelihood_ratio_test(fit(ONE), direct).df == 2
    with pytest.raises(aqcfa.ModelError, match="Neither model is a special case"):
        aqcfa.likelihood_ratio_test(direct, other)
    with pytest.raises(aqcfa.ModelError, match="different sampling designs"):
        aqcfa.likelihood_ratio_test(fit(ONE, cluster="school"), direct)
    with pytest.raises(aqcfa.ModelError, match="different groups"):
        aqcfa.likelihood_ratio_test(fit(ONE), fits[0])


@pytest.mark.parametrize(
    ("more", "options", "message"),
    [
        ("F ~ age", {"estimator": "dwls"}, "under the estimators aq and gh alone"),
        ("F ~ age; y1 + y2 + y3 + y4 ~ age", {}, "not identified: .* F ~ age"),
        ("F ~ a*track", {}, r"effects of track\[general\], track\[vocational\] equal"),
        ("F ~ one", {}, "one is always 1"),
        ("F ~ mixed", {}, "mixed is 'unknown' in data row 2"),
        ("F ~ c(0, NA, NA)*1", {"group": "g"}, "not identified: .* in group a"),
        ("F =~ c(a, b)*y2", {"group": "g"}, "has 2 values, and the data have 3 groups"),
        ("F =~ c(a, b)*y2", {}, "no group is named"),
        ("F =~ c(a, a, 1)*y2", {"group": "g"}, "mixes labels and numbers"),
        ("F =~ c(a, a, a)*y2", {"group": "g"}, "two different models"),
        ("y1 ~*~ y1", {}, "only least squares"),
        ("", {"group_equal": "loadings"}, "needs group"),
        ("", {"group": "g", "group_equal": "loading"}, "Did you mean 'loadings'"),
        ("", {"group": "g", "group_equal": "loadings,intercepts"}, "Name thresholds"),
        ("", {"group": "g", "group_equal": "lv.variances"}, "Choose one"),
        ("", {"group": "g", "group_equal": "thresholds", "estimator": "ml"}, "Equate intercepts"),
        ("", {"group": "g", "group_equal": "residuals", "estimator": "uls"}, "theta"),
        ("", {"group": "g", "group_equal": "loadings", "group_partial": "F=~y9"}, "no parameter"),
        ("", {"group": "g", "group_label": "a,d"}, "g is never 'd'"),
        ("", {"group": "one"}, "1 group"),
        ("", {"group": "w"}, "must be 2 to 100"),
        ("", {"group": "y1"}, "y1 is an item"),
        ("", {"group": "few", "estimator": "ml"}, "Group 1: 3 of the 3 rows"),
        ("", {"weights": "x1"}, "x1 is -.* must be a positive number"),
        ("", {"weights": "m1"}, "m1 is blank in data row"),
        ("", {"weights": DATA.w}, "name of a column"),
        ("", {"cluster": "m1"}, "Every row needs its cluster"),
        ("", {"cluster": "one"}, "two clusters or more"),
        ("", {"cluster": "school", "se": "observed"}, "sandwich"),
        ("", {"cluster": "schools"}, "Did you mean 'school'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_their_cause(more, options, message):
    data = DATA.assign(one=1, few=1 * (DATA.index < 3), mixed=["1", "unknown", "2"] * 450)
    with pytest.raises(aqcfa.AqcfaError, match=message):
        aqcfa.fit(f"{ONE}; {more}", data, **options)


def test_a_likelihood_ratio_counts_a_threshold_at_the_edge():
    """Otherwise the free model would gain by an empty category, at no cost in df."""
    frame = examples.ONE.draw(600).assign(g=np.arange(600) % 2)
    gap = frame.assign(y3=frame["y3"].mask((frame["g"] == 1) & (frame["y3"] == 4), 3))
    tests = [
        aqcfa.likelihood_ratio_test(
            aqcfa.fit(examples.ONE.text, data, group="g"),
            aqcfa.fit(examples.ONE.text, data, group="g", group_equal=["loadings", "thresholds"]),
        )
        for data in (frame, gap)
    ]
    assert [test.df for test in tests] == [4 + 8 - 2] * 2
