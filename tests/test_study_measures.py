"""Tests, comparisons, scores and planning, recomputed from single fits; and users' estimators."""

import shutil

import numpy as np
import pandas as pd
import pytest
from examples import ROOT, study, tabulate_in_process
from numpy.testing import assert_allclose
from scipy import stats

import aqcfa
from aqcfa.errors import ConfigError, StorageError
from aqcfa.study.performance.across import planning
from aqcfa.study.running.closing import what_was_found
from aqcfa.study.running.rebuilding import rebuild
from aqcfa.study.running.resumption import Resumption
from aqcfa.study.simulation.replay import replay

SMALL = {
    "factors": 2, "items_per_factor": {2: [3, 3]}, "correlations": 0.25, "categories": 3,
    "distributions": "normal", "sample_sizes": 300, "links": "probit", "quadrature": 5,
    "claims": None,
}  # fmt: skip
TRUE, WRONG = "f2_r0.25_c3_normal_n300", "f2_r0.25_c3_normal_fit-uncorrelated_n300"
REPLICATIONS = 12


def table(plan, name):
    return pd.read_csv(plan.output / f"tables/{name}.csv")


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    more = {"fitted_models": ["generating", "uncorrelated"], "estimators": ["aq", "dwls"]}
    more |= {"measures": ["c2", "scores"], "replications": REPLICATIONS, "power": 0.9}
    return tabulate_in_process(study(**SMALL | more, output=str(tmp_path_factory.mktemp("out"))))


def refitted(plan, name, estimator):
    options = {"quadrature": 5} if estimator == "aq" else {}
    frames = map(pd.read_parquet, sorted((plan.output / "data" / TRUE).glob("rep-*")))
    model = plan.conditions[name].model
    return [aqcfa.fit(model, frame, estimator=estimator, **options) for frame in frames]


@pytest.mark.parametrize(("estimator", "suffix"), [("aq", ""), ("dwls", ".scaled")])
def test_tests_and_comparisons_are_those_of_the_library(plan, estimator, suffix):
    true, wrong = (refitted(plan, name, estimator) for name in (TRUE, WRONG))
    measures = pd.DataFrame([fit.measures for fit in wrong])
    which = "condition == @WRONG and estimator == @estimator"
    row = table(plan, "tests").query(which).iloc[0]
    chisq, rmsea, cfi = (measures[name + suffix] for name in ("chisq", "rmsea", "cfi"))
    assert (row.used, row.df) == (REPLICATIONS, 9)
    assert 0 < row.rejection == (measures[f"pvalue{suffix}"] < 0.05).mean() < 1
    assert_allclose(
        row[["chisq_mean", "chisq_mean_mcse", "distance", "rmsea_cutoff", "cfi_cutoff"]].tolist(),
        [chisq.mean(), chisq.sem(), stats.kstest(chisq, stats.chi2(9).cdf).statistic,
         rmsea.quantile(0.95), cfi.quantile(0.05)],
    )  # fmt: skip
    assert row.cfi_rejection == pytest.approx((cfi < 0.95).mean())

    row = table(plan, "comparisons").query(which).iloc[0]
    tests = [aqcfa.likelihood_ratio_test(*pair) for pair in zip(true, wrong, strict=True)]
    assert (row.against, row.df, row.pairs) == ("generating", 1, REPLICATIONS)
    assert row.chisq_mean == pytest.approx(np.mean([test.chisq for test in tests]))
    gaps = rmsea - [fit.measures[f"rmsea{suffix}"] for fit in true]
    assert_allclose([row.rmsea_difference, row.rmsea_difference_mcse], [gaps.mean(), gaps.sem()])
    if estimator == "aq":
        chosen = np.mean([w.bic < t.bic for t, w in zip(true, wrong, strict=True)])
        assert 0 < row.bic_choice == pytest.approx(chosen)
    else:
        assert (row.compared, np.isnan(row.aic_choice)) == (0, True)


def test_every_kind_of_parameter_has_its_measures(plan):
    rows = table(plan, "parameters").query("condition == @TRUE and estimator == 'aq'")
    assert rows.kind.value_counts().to_dict() == {
        "thresholds": 12,
        "loadings": 6,
        "correlations": 1,
    }
    fits = pd.concat(fit.parameters for fit in refitted(plan, TRUE, "aq"))
    for row in rows.itertuples():
        found = fits.query("lhs == @row.lhs and rhs == @row.rhs")
        std, se = found["std"], found.std_se
        assert_allclose(
            [row.relative_bias, row.rmse, row.power, row.interval_width],
            [std.mean() / row.true_std - 1, np.sqrt(np.mean((std - row.true_std) ** 2)),
             (abs(std / se) > 1.959964).mean(), 3.919928 * se.mean()],
            rtol=1e-6,
        )  # fmt: skip


def test_factor_scores_are_as_good_as_their_own_errors_say(plan):
    row = table(plan, "scores").query("condition == @TRUE and estimator == 'aq'").iloc[0]
    errors = pd.concat(fit.scores() for fit in refitted(plan, TRUE, "aq")).filter(like="_se")
    unexplained = (errors**2).mean(axis=None)
    assert row.score_correlation == pytest.approx(np.sqrt(1 - unexplained), abs=0.02)
    assert row.score_rmse == pytest.approx(np.sqrt(unexplained), abs=0.025)
    assert row.score_coverage == pytest.approx(0.95, abs=0.015)


def test_the_planned_sample_size_has_the_power():
    sizes = np.array([50, 200, 3000])
    rows = pd.DataFrame(
        {"n": sizes, "z_mean": -0.2 * sizes**0.5 * [1.2, 1, 1.5], "z_sd": 1.1, "used": 400}
        | {"estimator": "aq", "group": None, "lhs": "A", "op": "~~", "rhs": "B", "true_std": -0.2}
    )
    (row,) = planning(rows, 0.8).itertuples()
    assert (row.based_on_n, row.extrapolated) == (200, False)
    assert stats.norm.sf(1.959964, 0.2 * row.needed_n**0.5, 1.1) == pytest.approx(0.8, abs=0.003)
    z = np.random.default_rng(1).normal(0.2 * 200**0.5, 1.1, (2000, 400))
    again = 200 * ((1.959964 + 0.841621 * z.std(axis=1, ddof=1)) / z.mean(axis=1)) ** 2
    assert row.needed_n_mcse == pytest.approx(again.std(), rel=0.06)
    by_chance = rows.assign(true_std=0.01, z_mean=0.13)  # 2.4 Monte Carlo SEs
    assert planning(by_chance, 0.8).needed_n.isna().all()


def test_the_default_study_computes_no_c2(tmp_path, monkeypatch):
    monkeypatch.setattr("aqcfa.study.simulation.judging.main_measures", None)
    plan = tabulate_in_process(study(**SMALL, replications=2, output=str(tmp_path)))
    assert [len(table(plan, name)) for name in ("tests", "comparisons", "planning")] == [0] * 3


MINE = """
import aqcfa
from beside import ESTIMATOR

def whole(model, data):
    return aqcfa.fit(model, data, estimator=ESTIMATOR)

def turned(model, data, fails=False):
    if fails and data.y1.sum() % 2:
        raise ZeroDivisionError("an odd sum")
    fit = whole(model, data)
    rows = fit.parameters.copy()
    rows.loc[(rows.lhs == "F1") != (rows.rhs == "F1"), ["est", "std"]] *= -1
    rows["rhs"] = rows.rhs.replace({"1|2": "t1", "2|3": "t2"})
    rows.loc[rows.op == "~~", ["lhs", "rhs"]] = rows.loc[rows.op == "~~", ["rhs", "lhs"]].values
    return {"parameters": rows, "measures": fit.measures}

def nonsense(model, data):
    return 3
"""


def test_a_users_functions(tmp_path):
    (tmp_path / "beside.py").write_text("ESTIMATOR = 'dwls'")
    (path := tmp_path / "mine.py").write_text(MINE)
    methods = {name: {"estimator": f"{path}:{name}"} for name in ("turned", "nonsense")}
    methods["flaky"] = {"estimator": f"{path}:turned", "fails": "true"}
    settings = SMALL | {"methods": methods, "replications": 6, "output": str(tmp_path / "out")}
    settings["estimators"] = ["dwls", f"{path}:whole", *methods]
    plan = tabulate_in_process(study(**settings))
    for name, columns in {"parameters": ["bias", "coverage"], "tests": ["chisq_mean"]}.items():
        rows = table(plan, name).set_index("estimator")[columns]
        for estimator in ("mine", "turned"):
            assert_allclose(rows.loc[estimator], rows.loc["dwls"])
    failed = pd.read_parquet(plan.output / "fits.parquet").query("status == 'failed'")
    messages = failed.groupby("estimator").message.agg(set).to_dict()
    assert messages == {
        "flaky": {"ZeroDivisionError: an odd sum"},
        "nonsense": {"TypeError: The parameters must be a DataFrame, not int."},
    }
    assert 0 < table(plan, "convergence").set_index("estimator").failed["flaky"] < 6
    assert replay(plan.output, TRUE, "mine", 1)[0].estimator == "dwls"

    Resumption(study(**settings)).check()
    path.write_text(MINE + "# edited")
    with pytest.raises(StorageError, match="a function whose file has the digest"):
        Resumption(study(**settings)).check()
    path.unlink()
    with pytest.raises(ConfigError, match=r"estimators: cannot read .*mine.py"):
        study(**settings)
    assert list(rebuild(plan.output)) == []
    said = 'nonsense failed on 6 data sets, most often with "TypeError: The parameters must be'
    assert said in what_was_found(plan.output)


PARTIAL = {"populations": "config/populations/biased.txt", "fitted_models": "partial"}
PARTIAL["models"] = {
    "partial": {"group_equal": "loadings,thresholds,intercepts", "group_partial": ["F=~y2", "y1~1"]}
}


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R with lavaan")
@pytest.mark.parametrize("design", [{}, PARTIAL], ids=["one group", "partial invariance"])
def test_the_example_that_calls_lavaan_agrees_with_dwls(tmp_path, design):
    estimators = ["dwls", f"{ROOT}/config/estimators/lavaan.py:fit"]
    plan = study(**SMALL | design, estimators=estimators, replications=1, output=str(tmp_path))
    tabulate_in_process(plan)
    for name, column in {"parameters": "bias", "tests": "chisq_mean"}.items():
        rows = table(plan, name)
        if design and name == "parameters":  # a function's means and thresholds have no target
            rows = rows.query("kind == 'loadings'")
        rows = rows.set_index("estimator")[column]
        assert_allclose(np.sort([rows["lavaan"]]), np.sort([rows["dwls"]]), atol=1e-3)


def test_a_folder_whose_models_have_data_of_their_own_keeps_them(tmp_path):
    settings = SMALL | {"fitted_models": "one_factor", "replications": 1, "output": str(tmp_path)}
    tabulate_in_process(study(**settings, shared_data=False))
    later = study(**settings)
    assert later.config.shared_data is False
    Resumption(later).check()
    with pytest.raises(StorageError, match="it has shared_data False, and this run has True"):
        Resumption(study(**settings, shared_data=True)).check()
