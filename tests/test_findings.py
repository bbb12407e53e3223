"""The report's sentences and means agree with its long tables, in incomplete designs too."""

import re

import pandas as pd
import pytest
from examples import study, tabulate_in_process

from aqcfa.study.report.matching import match_conditions
from aqcfa.study.report.opening import findings
from aqcfa.study.report.sources import averaged, read_simulation
from aqcfa.study.running.rebuilding import rebuild
from aqcfa.study.storage.last_run import write_last_run

DESIGN = {"factors": 1, "items_per_factor": {1: [5]}, "correlations": 0.4, "categories": 3}
DESIGN |= {"distributions": "normal", "claims": None, "replications": 3, "estimators": "uls"}
DIF_POPULATION = """
F =~ 0.7*y1 + 0.7*y2 + 0.7*y3 + 0.7*y4 + 0.7*y5
F ~ c(0, 0.3)*1
y1 ~ c(0, 0.2)*1
"""
SCALAR = {"group_equal": "loadings,thresholds,intercepts"}


def get_findings(plan):
    return "\n".join(findings(read_simulation(plan.output, None), None, None, []))


def read_table(plan, name):
    return pd.read_csv(plan.output / f"tables/{name}.csv")


def test_the_planned_n_is_the_largest_over_all_fitted_models(tmp_path):
    (tmp_path / "dif.txt").write_text(DIF_POPULATION)
    config = DESIGN | {"populations": str(tmp_path / "dif.txt"), "sample_sizes": 400}
    config |= {"models": {"scalar": SCALAR, "partial": SCALAR | {"group_partial": ["y1~1"]}}}
    config |= {"fitted_models": ["generating", "scalar", "partial"], "replications": 8}
    plan = tabulate_in_process(study(**config, output=str(tmp_path / "out")))
    table = read_table(plan, "planning")
    largest_per_model = table.groupby("fitted_model").needed_n.max()
    assert largest_per_model.max() > 3 * largest_per_model["generating"]
    text = get_findings(plan)
    size, model = re.search(r"N = ([\d,]+) .* in group 2 \(fitted model (\w+)\)", text).groups()
    assert (size, model) == (f"{largest_per_model.max():,.0f}", largest_per_model.idxmax())
    for model, size in largest_per_model.items():
        assert f"{size:,.0f} for {model}" in text
    assert "with the exceptions below" in text
    assert "does not estimate: F ~1 in group 2 (fitted model generating)." in text


def test_a_method_without_a_converged_fit_is_named_as_an_exception(tmp_path):
    # WLS needs more respondents than the 171 correlations of 19 items.
    config = DESIGN | {"items_per_factor": {1: [19]}, "estimators": ["uls", "wls"], "power": 0.8}
    plan = tabulate_in_process(study(**config, sample_sizes=100, output=str(tmp_path)))
    assert read_table(plan, "convergence").converged.tolist() == [3, 0]
    text = get_findings(plan)
    assert "(ULS), and at least that" in text
    assert "with the exceptions below" in text
    assert "No N is planned where no fit converged: WLS." in text
    assert "(WLS)" not in text  # its effects are not called faint
    assert re.search(r"The lowest rate .* is 0.00 \(.*\), for WLS\.", text)


def test_findings_name_the_points_and_the_estimator_whose_links_compete(tmp_path):
    config = DESIGN | {"estimators": ["single", "aq"], "links": ["probit", "cloglog"]}
    config["methods"] = {"single": {"estimator": "aq", "link": "logit", "quadrature": 3}}
    plan = tabulate_in_process(
        study(**config, quadrature=5, sample_sizes=[2, 300], output=str(tmp_path))
    )
    text = get_findings(plan)
    assert "are at Q = 5. Only the tables have them for SINGLE logit at Q = 3." in text
    assert "fits best under AQ" in text
    assert "The other 1 have a tie, or no converged links" in text
    assert "over the 1 of 2 conditions" in text


def test_a_report_after_only_keeps_the_config_and_confounds_no_factors(tmp_path):
    config = DESIGN | {"title": "My title", "output": str(tmp_path), "replications": 6}
    # Seven categories are the more precise, but have only the small N.
    for categories, sizes in {3: [100, 10_000], 7: [100]}.items():
        config |= {"categories": categories, "distributions": 0, "sample_sizes": sizes}
        plan = tabulate_in_process(study(**config))
    for path in [*tmp_path.glob("tables/*"), *tmp_path.glob(".written/tables*")]:
        path.unlink()
    (tmp_path / "fits.parquet").unlink()
    write_last_run(tmp_path, plan.summaries.config, plan.claims)
    assert "No whole study was finished" in "".join(rebuild(tmp_path))
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<h1>My title</h1>" in page
    assert 'id="claims"' not in page

    rmse = read_table(plan, "rmse").set_index(["categories", "n"]).rmse
    assert rmse[3].mean() < rmse[7, 100] < rmse[3, 100]  # the marginal means would be reversed
    means = read_table(plan, "wide/mean_rmse").set_index(["Design factor", "Level"]).ULS
    expected = {("Categories", 3): rmse[3, 100], ("Categories", 7): rmse[7, 100]}
    expected |= {("N", 100): rmse[3, 100], ("N", 10_000): rmse[3, 10_000]}
    for key, value in expected.items():
        assert means[key] == round(value, 3)
    assert "that all of them have" in (tmp_path / "tables/wide/mean_rmse.md").read_text()


def get_conditions(**changes):
    plan = study(**DESIGN | changes)
    rows = pd.DataFrame([condition.keys for condition in plan.conditions.values()])
    return rows[["condition", *plan.design_factors]]


@pytest.mark.parametrize(
    "design",
    [
        {"missing_rates": [0, 0.1, 0.2], "missing_mechanisms": ["mar", "mcar"]},
        {"latent_shapes": [[0, 0], [1, 3]], "shaped": ["responses", "factors"]},
        {"factors": [1, 2], "items_per_factor": {1: [[4], [5]], 2: [[3, 3], [4, 4]]}},
        {"populations": ["config/populations/simple.txt", "config/populations/biased.txt"]},
    ],
)
def test_a_complete_design_with_nested_factors_is_matched_whole(design):
    conditions = get_conditions(**design)
    assert all(match_conditions(conditions, [key]).all() for key in conditions.columns[1:])


def test_levels_without_a_common_condition_have_no_mean():
    rows = get_conditions(missing_rates=[0.1, 0.3], missing_mechanisms=["mar", "mcar"])
    rows = rows[rows.condition.str.contains("_mar0.1|_mcar0.3")]
    rows = rows.assign(estimator="uls", link=None, quadrature=None, value=1.0, mcse=0.1, count=3)
    assert averaged(rows, ["missing_mechanism"]).value.isna().tolist() == [True, True]
    assert averaged(rows, ["n"]).value.tolist() == [1, 1, 1]
