"""The report, for designs from a single condition to one that varies everything."""

import html
import re
import shutil
import subprocess

import pandas as pd
import pytest
import yaml
from examples import study, tabulate_in_process, wide_tables
from numpy.testing import assert_allclose
from snakemake.utils import update_config

from aqcfa.display.tables.formats import FORMATS
from aqcfa.study.report import labels
from aqcfa.study.report.tables.layout import Cell, Column, Row, Table
from aqcfa.study.report.writing import write_report
from aqcfa.study.storage.summaries import report_record

TINY = {"factors": 2, "correlations": 0.4, "categories": 3, "distributions": "normal"}
TINY |= {"sample_sizes": 200, "replications": 3, "quadrature": 5}
NASTY = r"<script>x</script> & 50% of $a_b$ \input{c} | **d** #~^"


def report(folder, **changes):
    plan = tabulate_in_process(study(**TINY | {"output": str(folder)} | changes))
    write_report(folder, plan.claims, report_record(folder, plan.claims))
    page = (folder / "report.html").read_text()
    assert not re.search(r"\b(nan|None)\b|&lt;NA", re.sub(r'base64,[^"]*', "", page))
    return page


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    return folder, report(folder, title=NASTY)


def test_one_condition_gives_a_whole_and_self_contained_report(tiny):
    folder, page = tiny
    assert "All 12 fits converged" in page
    assert not re.findall(r'(?:src|href)="(?!data:|#)|url\(|@import', page)
    figures = {path.name for path in (folder / "figures").iterdir()}
    assert len(figures) == 2 * page.count("<img") == 16
    for name in re.findall(r'class="table" id="(\w+)"', page):
        assert all((folder / f"tables/wide/{name}.{ending}").exists() for ending in FORMATS)

    rmse = pd.read_csv(folder / "tables/rmse.csv").set_index("link").rmse
    assert f"{rmse['logit']:.3f} (" in page.partition("<figure>")[0]
    (shown,) = wide_tables(folder / "tables/wide/rmse_f2.md")
    assert shown[f"Q = 5 {rmse.idxmin()}"][0] == f"**{rmse.min():.3f}**"
    assert pd.read_csv(folder / "tables/wide/rmse_f2.csv")["Q = 5 loglog"][0] == round(
        rmse["loglog"], 3
    )


def test_claims_outside_the_design_are_not_covered(tiny):
    verdicts = pd.read_csv(tiny[0] / "tables/claims.csv").groupby("claim").verdict.first()
    assert len(verdicts) == 22
    assert set(verdicts) == {"not covered by this design"}
    assert "Table 2)" in tiny[1]
    assert "decides none of the paper" in tiny[1]


def test_the_papers_table_6_is_the_pooled_one_and_a_share_of_one_has_an_interval(tiny):
    assert re.search(r'id="best_fit_pooled_f2"[^>]*>\s*<summary>[^<]*Table 6', tiny[1])
    assert tiny[1].count("Table 6") == 1
    assert "n 3, 95% interval 0.44 to 1.00" in tiny[1]


def test_the_config_in_the_report_gives_the_same_study(tiny):
    assert "<script>" not in tiny[1]
    printed = yaml.safe_load(html.unescape(re.search(r"<pre[^>]*>(.*)</pre>", tiny[1], re.S)[1]))
    config = study(loadings=[0.5], items_per_factor={2: [3, 3], 3: [3, 3, 3]}).config.model_dump()
    update_config(config, printed)
    assert study(**config).conditions == study(**TINY).conditions
    assert config["title"] == NASTY


def test_a_cell_without_a_converged_fit_has_a_dash(tmp_path):
    page = report(tmp_path, sample_sizes=[2, 300], distributions="positive", quadrature=[5, 8])
    assert "(50.0%) converged" in page
    assert "a constant item" in page
    for name in ("rmse", "best_fit"):
        (shown,) = wide_tables(tmp_path / f"tables/wide/{name}_f2.md")
        assert set(shown.iloc[0, 4:]) == {"–"}
        assert "–" not in set(shown.iloc[1, 4:])


def test_a_study_where_nothing_converged_replaces_an_earlier_report(tiny, tmp_path):
    shutil.copytree(tiny[0], tmp_path, dirs_exist_ok=True)
    (users_file := tmp_path / "figures/mine.png").touch()
    page = report(
        tmp_path, max_iterations=1, replications=1, links="logit", loadings=0.3, replace=True
    )
    assert "Table 2)" not in page
    assert "Of 1 fit, 0 (0.0%) converged" in page
    assert not list(tmp_path.glob("*/**/best_fit*.[pmt]*"))
    assert users_file.exists()


def test_rival_estimators_in_a_design_with_further_factors(tmp_path):
    page = report(
        tmp_path, estimators=["aq", "gh", "dwls", "ml"], links=["probit", "logit"], claims=None,
        quadrature=[2, 3, 4], most_nodes=16, factors=[2, 3], missing_rates=[0, 0.1],
    )  # fmt: skip
    assert "claims" not in page.partition("</style>")[2].partition("<pre")[0]
    fits = pd.read_parquet(tmp_path / "fits.parquet")
    assert fits.groupby("factors").size().tolist() == [2 * 3 * (12 + 2), 2 * 3 * (4 + 2)]
    assert fits[fits.link.isna()].groupby("estimator").loglik.count().to_dict() == {
        "dwls": 0,
        "ml": 12,
    }
    best = pd.read_csv(tmp_path / "tables/best_fit.csv")
    assert best.groupby(
        ["condition", "estimator"]
    ).proportion_pooled.sum().tolist() == pytest.approx([1] * 8)
    (shown,) = wide_tables(tmp_path / "tables/wide/rmse_f3.md")
    assert list(shown)[3:] == [
        *("Missing", "Mechanism", "N", "AQ, Q = 2 probit", "AQ, Q = 2 logit"),
        *("GH, Q = 2 probit", "GH, Q = 2 logit", "DWLS", "ML"),
    ]


def test_a_method_is_not_averaged_over_just_the_conditions_that_it_survives(tmp_path):
    page = report(tmp_path, estimators=["wls", "dwls"], sample_sizes=[100, 1000])
    assert "for DWLS. In some conditions no fit by WLS converged." in page
    means = pd.read_csv(tmp_path / "tables/wide/mean_rmse.csv")
    assert means.WLS.isna().tolist() == [True, True, False]


def test_true_and_wrong_models_are_kept_apart_and_the_worst_cell_is_drawn(tmp_path):
    page = report(
        tmp_path, estimators=["dwls", "ml"], fitted_models=["one_factor", "generating"],
        sample_sizes=[200, 400], missing_rates=[0, 0.1], claims=None,
    )  # fmt: skip
    rmse = pd.read_csv(tmp_path / "tables/rmse.csv").groupby(["fitted_model", "estimator"]).rmse
    means = pd.read_csv(tmp_path / "tables/wide/mean_rmse.csv")
    overall = means[means["Design factor"] == "All conditions"].set_index("Within")
    for (model, estimator), mean in rmse.mean().items():
        (sentence,) = re.findall(f"<li>For fitted model {model}: (.*?)</li>", page)
        assert re.search(rf"{mean:.3f} \([\d.]+\) for {estimator.upper()}", sentence)
        assert overall[estimator.upper()][f"fitted model {model}"] == round(mean, 3)
    assert page.count("The mean RMSE of the standardized") == 2

    loadings = pd.read_csv(tmp_path / "tables/recovery.csv").query("parameters == 'loadings'")
    worst = loadings.condition[loadings.coverage.idxmin()]
    assert f"{worst}. The last row holds the cell with" in page


def test_text_stays_text_and_the_latex_compiles(tiny, tmp_path):
    rows = [Row([text], [Cell(text, best=True)] * 30) for text in ["[x]", "*", "=1+1", "−0.5"] * 30]
    wide = Table("wide", NASTY, NASTY, [NASTY[:9]], [Column(NASTY[20:], "a_b")] * 30, rows)
    assert FORMATS["csv"](wide).splitlines()[3:5] == [",".join([x] * 31) for x in ("'=1+1", "-0.5")]
    assert r"\<script\>" in FORMATS["md"](wide)
    assert FORMATS["tex"](wide).count(r"\textbf") == 120 * 30
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    tables = [FORMATS["tex"](wide), *(p.read_text() for p in tiny[0].glob("tables/wide/*.tex"))]
    body = "\\clearpage\n".join(tables)
    (tmp_path / "a.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "a.tex"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout


def test_the_bar_of_a_share_of_1_has_a_length():
    rows = pd.DataFrame({"value": [1.0, 0.5], "mcse": [0.0, 0.025], "count": [100, 100]})
    # R: prop.test(100, 100, correct = FALSE), and 50 of 100; then 200 of 400.
    assert_allclose(
        labels.CONVERGENCE.interval(rows), [[0.96301, 0.40383], [1, 0.59617]], atol=1e-5
    )
    coverage = labels.RECOVERY["loadings"]["coverage"]
    assert_allclose(coverage.interval(rows), [[0.96301, 0.45123], [1, 0.54877]], atol=1e-5)
    assert_allclose(labels.RMSE.interval(rows), [[1, 0.451], [1, 0.549]], atol=1e-5)
