"""Populations written as text, latent shapes, and the values that fits to them estimate."""

import numpy as np
import pytest
from examples import ROOT, study
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import aqcfa
from aqcfa.errors import ConfigError
from aqcfa.study.design.nonnormal import Shape, _fleishman, _pearson, sampler
from aqcfa.study.simulation.drawing import latent_responses, simulate
from aqcfa.study.simulation.fitting import fit_data_set
from aqcfa.study.simulation.generation import data_set
from aqcfa.study.simulation.truth import true_values
from aqcfa.study.storage.series import FitSeries

A, B = "A =~ 0.7*a1 + 0.6*a2 + 0.8*a3", "B =~ 0.7*b1 + 0.6*b2 + 0.8*b3"
SECOND_ORDER = f"{A}; {B}; C =~ .7*c1 + .6*c2 + .8*c3; G =~ 0.8*A + -0.6*B + 0.7*C"
GROUPS = f"{A} + 0.5*a4; A ~ c(0, 0.5)*1; A ~~ c(1, 1.44)*A"
SCALAR = {
    "fitted_models": "scalar",
    "models": {"scalar": {"group_equal": "loadings,thresholds,intercepts", "against": None}},
}


def planned(tmp_path, text, **changes):
    (path := tmp_path / "mine.txt").write_text(text)
    single = {"categories": 3, "distributions": "normal", "links": "probit", "quadrature": "auto"}
    return study(**single | {"populations": str(path), "sample_sizes": 20_000} | changes)


def estimated(plan):
    """Fit one large data set, and check that every estimate with a target is near it."""
    (name,) = plan.conditions
    (series,) = plan.fit_series(name)
    assert FitSeries.from_settings(plan.output, series.settings) == series
    truth = true_values(series.condition, series.method)
    rows = fit_data_set(series, 1, data_set(series.data, 1), truth).to_pandas()
    assert set(rows.status) == {"converged"}
    known = rows.dropna(subset="true_std").query("std_se > 1e-8")
    assert (abs(known["std"] - known.true_std) / known.std_se).max() < 4
    assert not (abs(known.est - known.true) / known.se > 4).any()
    names = (known.lhs + known.op + known.rhs + known.get("group", "")).tolist()
    return dict(zip(names, known.true_std, strict=True))


@pytest.mark.parametrize("estimator", ["dwls", "theta"])
def test_cross_loadings_correlated_errors_and_thresholds_by_item(tmp_path, estimator):
    text = f"{A}; {B} + -0.3*a1; A ~~ 0.4*B; b2 ~~ 0.2*a2; a1 | -1*t1 + 0*t2 + 0.5*t3; b1 | 1*t1"
    methods = {"theta": {"estimator": "dwls", "parameterization": "theta"}}
    plan = planned(tmp_path, text, estimators=estimator, methods=methods)
    assert list(plan.conditions) == ["mine_c3_normal_n20000"]
    true = estimated(plan)
    names = ["B=~a1", "A~~B", "b2~~a2", "a1|3|4", "b1|1|2", "a2|1|2"]
    assert_allclose([true[name] for name in names], [-0.3, 0.4, 0.2, 0.5, 1, stats.norm.ppf(0.25)])


def test_a_second_order_factor_and_the_correlations_that_it_implies(tmp_path):
    true = estimated(planned(tmp_path, SECOND_ORDER, estimators="dwls"))
    assert_allclose([true["G=~B"], true["B~~B"]], [-0.6, 0.64])
    flat = {"flat": "A =~ a1 + a2 + a3; B =~ b1 + b2 + b3; C =~ c1 + c2 + c3"}
    plan = planned(tmp_path, SECOND_ORDER, estimators="dwls", fitted_models="flat", models=flat)
    assert estimated(plan)["A~~B"] == pytest.approx(-0.48)


def test_a_saved_second_order_fit_is_a_population(tmp_path):
    plan = planned(tmp_path, SECOND_ORDER, sample_sizes=2000)
    (condition,) = plan.conditions.values()
    data = data_set(plan.data(condition.name), 1).to_pandas()
    (fit := aqcfa.fit(condition.model, data, estimator="dwls")).save(tmp_path / "fit.json")
    saved = study(populations=str(tmp_path / "fit.json"), estimators="dwls", sample_sizes=20_000)
    pilot = fit.parameters.query("lhs == 'G' and rhs == 'B'")["std"].item()
    assert estimated(saved)["G=~B"] == pytest.approx(pilot)


def test_covariates(tmp_path):
    text = f"{A}; {B}; A ~ 0.4*x + 0.2*z; B ~ -0.3*x; a1 ~ 0.2*z; x ~~ 0.5*z; A ~~ 0.3*B"
    true = estimated(planned(tmp_path, text, sample_sizes=8000, quadrature=5))
    assert_allclose([true[n] for n in ("A~z", "B~x", "a1~z", "A~~B")], [0.2, -0.3, 0.2, 0.3])


@pytest.mark.parametrize(("estimator", "link"), [("aq", "loglog"), ("dwls", "probit")])
def test_groups_differ_on_the_first_groups_scale(tmp_path, estimator, link):
    settings = {"estimators": estimator, "links": link, "true_links": link, "categories": 5}
    free = estimated(planned(tmp_path, GROUPS, **settings))
    spread = np.sqrt(0.49 * 1.44 + 0.51)
    assert_allclose([free["A=~a11"], free["A=~a12"]], [0.7, 0.84 / spread])
    assert free["a1|1|22"] == pytest.approx((free["a1|1|21"] - 0.35) / spread)
    equal = estimated(planned(tmp_path, GROUPS, **settings, **SCALAR))
    assert equal["A~12"] == pytest.approx(0.5 / 1.2)
    assert equal["a1|1|22"] == pytest.approx(free["a1|1|21"] / spread)


def test_stated_variances_are_standardized_away():
    plan = study(populations=str(ROOT / "config/populations/complex.txt"), estimators="dwls")
    population = next(iter(plan.conditions.values())).population
    total = 0.49 + 0.49 + 2 * 0.49 * 0.4 + 0.51
    assert_allclose(population.loadings[0], np.array([0.7, 0, 0.7]) / total**0.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{A}; {B} + 0.7*a3; A ~~ 0.5*B", "the values for a3 explain 1.69 of its variance"),
        (f"{A} + a4", "A =~ a4 needs a value"),
        (f"{A}; a1 ~~ .9*a2 + .9*a3; a2 ~~ -.9*a3", "no variables can have .* a1, a2, a3"),
        (f"{A}; {B}; A ~~ 1.2*B", "A ~~ B is a correlation"),
        (f"{A}; a2 | 1*t1 + 0*t2", "the thresholds of a2 must"),
        (f"{A}; a2 | 1*t2", "the thresholds of a2 must"),
        (f"{A}; a1 ~~ 0.2*a9", "a9 in .* is not an item"),
        (f"{A}; A =~ 0.5*a1", "A =~ a1 has two values"),
        (f"{A}; a1 ~~ c(.5, -1)*a1", "in group 2, the variance of a1 must be above 0"),
        (f"{A}; A ~ c(0, 1)*1; a1 ~ c(0, 1, 2)*1", "every c.. needs a value for each group"),
        (f"{SECOND_ORDER}; G ~~ 0.3*A", "the residual of A correlates with what explains it"),
    ],
)
def test_an_impossible_population_is_refused_by_file_and_item(tmp_path, text, message):
    with pytest.raises(ConfigError, match=f"populations: .*mine.txt: {message}"):
        planned(tmp_path, text)


def shares(data, item):
    return data.groupby("group")[item].value_counts(normalize=True).sort_index()


@pytest.mark.parametrize("estimator", ["aq", "dwls"])
def test_a_saved_fit_with_groups_is_a_population(tmp_path, estimator):
    plan = planned(tmp_path, GROUPS, sample_sizes=4000)
    (condition,) = plan.conditions.values()
    data = data_set(plan.data(condition.name), 1).to_pandas()
    equal = {"group": "group", "group_equal": ["loadings", "thresholds", "intercepts"]}
    (fit := aqcfa.fit(condition.model, data, estimator=estimator, **equal)).save(
        tmp_path / "p.json"
    )
    saved = planned(
        tmp_path, "", populations=str(tmp_path / "p.json"), estimators=estimator, **SCALAR
    )
    truth, pilot = estimated(saved), fit.parameters.set_index(["group", "lhs", "op", "rhs"])
    assert truth["A~12"] == pytest.approx(pilot["std"]["2", "A", "~1", ""])
    assert truth["A=~a22"] == pytest.approx(pilot["std"]["2", "A", "=~", "a2"])
    ((name, condition),) = saved.conditions.items()
    spread = pilot["est"]["2", "A", "~~", "A"] ** 0.5
    assert condition.population.later_groups[0].spreads == pytest.approx((spread,))
    drawn = data_set(saved.data(name), 1).to_pandas()
    assert_allclose(shares(drawn, "a1"), shares(data, "a1"), atol=0.025)

    data.loc[data.group == 2, "a3"] = data.a3.clip(upper=2)
    aqcfa.fit(condition.model, data, estimator=estimator, group="group").save(tmp_path / "p.json")
    with pytest.raises(ConfigError, match="the group 2 lacks a threshold of a3"):
        study(populations=str(tmp_path / "p.json"))


@pytest.mark.parametrize("grouped", [False, True])
def test_a_saved_fit_with_covariates_is_a_population(tmp_path, grouped):
    text = f"{A} + 0.5*a4; A ~ 0.4*age + -0.3*wet; a1 ~ 0.2*age; age ~~ 0.5*wet; A ~ c(0, 0.4)*1"
    plan = planned(tmp_path, text, sample_sizes=6000)
    (condition,) = plan.conditions.values()
    data = data_set(plan.data(condition.name), 1).to_pandas()
    data = data.assign(age=15 + 2 * data.age, wet=np.where(data.wet > 0, "yes", "no"))
    fit = aqcfa.fit(condition.model, data, **{"group": "group"} if grouped else {})
    fit.save(tmp_path / "p.json")
    saved = planned(tmp_path, "", populations=str(tmp_path / "p.json"))
    truth, end = estimated(saved), "2" * grouped
    for row in fit.parameters.query("op == '~'")[-3:].itertuples():
        assert truth[f"{row.lhs}~{row.rhs}{end}"] == pytest.approx(row.std)
    drawn = data_set(saved.data(*saved.conditions), 1).to_pandas()
    if not grouped:
        data["group"] = drawn["group"] = 1
    assert_allclose(shares(drawn, "a1"), shares(data, "a1"), atol=0.025)
    correlation = data.age.corr(data.wet == "yes")
    assert drawn.age.corr(drawn["wet[yes]"]) == pytest.approx(correlation, abs=0.02)
    (tmp_path / "p.json").write_text(fit.to_json())
    assert (
        planned(tmp_path, "", populations=str(tmp_path / "p.json")).conditions == saved.conditions
    )
    (tmp_path / "p.json").write_text(fit.to_json().replace("covariate_moments", "other"))
    with pytest.raises(ConfigError, match="lacks the moments of its covariates"):
        study(populations=str(tmp_path / "p.json"))


def test_fitted_models_share_their_data_sets_unless_told_not_to():
    def drawn(**changes):
        conditions = study(fitted_models=["generating", "one_factor"], **changes).conditions
        names = ["f2_r0.4_c3_normal_n200", "f2_r0.4_c3_normal_fit-one_factor_n200"]
        return [simulate(conditions[name], 1, 1) for name in names]

    assert_array_equal(*drawn())
    assert not np.array_equal(*drawn(shared_data=False))


# A beta, a gamma, a beta prime, Pearson's type IV, Student's t, and a mirror image.
@pytest.mark.parametrize("shape", [(1, 0.5), (1, 1.5), (1, 1.7), (0.5, 1.5), (0, 1), (-1.5, 2)])
def test_pearsons_system_has_its_moments(shape):
    drawn = _pearson(*shape)(np.random.default_rng(1), 600_000)
    assert_allclose([drawn.mean(), drawn.var()], [0, 1], atol=0.01)
    assert stats.skew(drawn) == pytest.approx(shape[0], abs=0.03)
    assert stats.kurtosis(drawn) == pytest.approx(shape[1], abs=0.15)


def test_fleishmans_coefficients_have_the_moments_by_integration():
    b, c, d = _fleishman(1.25, 3.75)
    moments = [
        stats.norm.expect(lambda z, k=k: (b * z + c * (z * z - 1) + d * z**3) ** k)
        for k in (2, 3, 4)
    ]
    assert_allclose(moments, [1, 1.25, 6.75], rtol=1e-7)


@pytest.mark.parametrize("generator", ["vale_maurelli", "independent"])
def test_both_generators_give_the_moments_and_only_one_a_normal_copula(generator):
    correlations = ((1, 0.5, -0.2), (0.5, 1, 0.3), (-0.2, 0.3, 1))
    draw = sampler(Shape(1.25, 3.75, "responses", generator), correlations)
    drawn = draw(np.random.default_rng(1), 600_000)
    assert_allclose(np.cov(drawn.T), correlations, atol=0.012)
    assert_allclose(stats.skew(drawn), 1.25, atol=0.05)
    assert_allclose(stats.kurtosis(drawn), 3.75, atol=0.45)
    # Under a normal copula the two tails are alike.
    low, high = np.quantile(drawn[:, :2], [0.05, 0.95], axis=0)
    ratio = (drawn[:, :2] > high).all(axis=1).sum() / (drawn[:, :2] < low).all(axis=1).sum()
    assert abs(ratio - 1) < 0.05 if generator == "vale_maurelli" else abs(ratio - 1) > 0.1


@pytest.mark.parametrize(("shaped", "share"), [("responses", 1), ("factors", 0.6**3)])
def test_a_shape_reaches_the_latent_responses(shaped, share):
    plan = study(latent_shapes=[[0, 0], ["1.250", 3.75]], shaped=shaped)
    assert plan.design_factors[5:] == ["latent_shape", "shaped", "generator"]
    assert (
        plan.data("f2_r0.4_c3_normal_n200").settings
        == study().data("f2_r0.4_c3_normal_n200").settings
    )
    population = plan.conditions[
        f"f2_r0.4_c3_normal_{shaped}-s1.25k3.75-independent_n200"
    ].population
    latent = latent_responses(population, 100_000, np.random.default_rng(1))
    assert stats.skew(latent[:, 0]) == pytest.approx(1.25 * share, abs=0.08)
    assert np.corrcoef(latent[:, [0, 10]].T)[0, 1] == pytest.approx(0.6 * 0.7 * 0.4, abs=0.012)
