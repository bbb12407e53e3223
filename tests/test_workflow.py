"""Real runs of the workflow, on a small design."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from collections import Counter
from statistics import mean, stdev

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from examples import (
    ROOT,
    command,
    copy_of_the_source,
    planned,
    run,
    snapshot,
    wide_tables,
    with_config,
)
from numpy.testing import assert_allclose

import aqcfa
from aqcfa.study.design.conditions import METHOD_KEYS
from aqcfa.study.design.factors import PAPER_FACTORS
from aqcfa.study.running.closing import whole_study_command

KEYS = ["condition", *PAPER_FACTORS, *METHOD_KEYS]
SMALL = {
    "replications": 7,
    "replications_per_job": 4,
    "factors": [2],
    "correlations": [0.7],
    "categories": [5],
    "distributions": ["normal", "positive"],
    "sample_sizes": [60],
    "links": ["probit", "cloglog"],
    "quadrature": [1, 4],
    "items_per_factor": {2: [4, 3]},
    "output": "my results",
}
SKEWED = "f2_r0.7_c5_positive_n60"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = with_config(tmp_path_factory.mktemp("study"), SMALL)
    printed = run(folder, OPENBLAS_NUM_THREADS="8", OMP_NUM_THREADS="8")
    shutil.rmtree(folder / ".snakemake")  # nothing may depend on it
    assert "Open my results/report.html" in printed
    assert "(100%) done" in printed
    return folder


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


@pytest.fixture(scope="module")
def out(finished):
    return finished / "my results"


def test_there_is_a_file_per_replication_and_a_row_per_fit(out):
    assert len(list(out.glob("data/*/rep-*.parquet"))) == 2 * 7
    assert len(list(out.glob("fits/*/*/rep-*.parquet"))) == 2 * 4 * 7
    fits = pd.read_parquet(out / "fits.parquet")
    assert list(fits)[:11] == [*KEYS, "replication", "status"]
    assert len(fits) == len(fits.drop_duplicates([*KEYS, "replication"])) == 2 * 4 * 7
    # The design is hard enough for the tables' denominators to differ.
    assert {"converged", "improper"} <= set(fits.status)
    assert fits.empty_categories.max() > 0


def test_each_stored_fit_is_the_librarys_fit_of_the_stored_data(out):
    estimates = pd.read_parquet(out / "estimates.parquet").groupby([*KEYS, "replication"])
    for row in pd.read_parquet(out / "fits.parquet").itertuples(index=False):
        data = pd.read_parquet(out / f"data/{row.condition}/rep-{row.replication:05d}.parquet")
        model = "F1 =~ y1 + y2 + y3 + y4; F2 =~ y5 + y6 + y7"
        fit = aqcfa.fit(model, data, link=row.link, quadrature=row.quadrature)
        assert (row.status, row.iterations) == (fit.status, fit.iterations)
        assert_allclose([row.loglik, row.aic, row.bic], [fit.loglik, fit.aic, fit.bic])
        assert row.empty_categories == 7 * 5 - data.nunique().sum()

        stored, truth = estimates.get_group(row[:10]), [0.6, 0.65, 0.7, 0.75, 0.6, 0.65, 0.7]
        assert_allclose(stored[["est", "std"]], fit.parameters[["est", "std"]], atol=1e-6)
        assert_allclose(stored.true_std[:10], [*truth, 1, 1, 0.7])
        assert stored["true"][:7].isna().all() == (row.link != "probit")
        for rmse, scale in [(row.rmse, "std"), (row.rmse_unit, "std_unit")]:
            assert rmse == pytest.approx(np.sqrt(np.mean((stored[scale][:7] - truth) ** 2)))


def recomputed(fits, cell):
    """Work out one row of each table with plain loops."""
    converged = [f for f in fits if f.condition == cell.condition and f.status == "converged"]
    chosen = [f for f in converged if (f.link, f.quadrature) == (cell.link, cell.quadrature)]
    complete = [r for r, count in Counter(f.replication for f in converged).items() if count == 4]
    expected = {
        "attempted": 7,
        "converged": len(chosen),
        "used": len(chosen),
        "rate": len(chosen) / 7,
    }
    expected["rate_mcse"] = (expected["rate"] * (1 - expected["rate"]) / 7) ** 0.5
    for name, values in {
        "rmse": [f.rmse for f in chosen],
        "rmse_unit": [f.rmse_unit for f in chosen],
        "rmse_common": [f.rmse for f in chosen if f.replication in complete],
    }.items():
        expected[name] = mean(values) if values else np.nan
        expected[f"{name}_mcse"] = stdev(values) / len(values) ** 0.5 if values[1:] else np.nan
    for suffix, orders in {"": [cell.quadrature], "_pooled": [1, 4]}.items():
        rivals = sorted((f for f in converged if f.quadrature in orders), key=lambda f: -f.aic)
        winners = {f.replication: f for f in rivals}.values()
        expected[f"compared{suffix}"] = len(winners)
        expected[f"proportion{suffix}"] = mean(f in chosen for f in winners) if winners else np.nan
    return expected


def test_tables_equal_ones_recomputed_from_the_fits(out):
    fits = list(pd.read_parquet(out / "fits.parquet").itertuples())
    names = ("convergence", "rmse", "best_fit")
    long = [pd.read_csv(out / f"tables/{name}.csv", index_col=KEYS) for name in names]
    table = pd.concat(long, axis=1).reset_index()
    names = ("convergence", "rmse", "rmse_unit", "best_fit")
    wide = [wide_tables(out / f"tables/wide/{name}_f2.md")[0] for name in names]
    assert len(table) == 8
    for cell in table.itertuples():
        expected = recomputed(fits, cell)
        assert_allclose([getattr(cell, name) for name in expected], list(expected.values()))
        for grid, name in zip(wide, ["rate", "rmse", "rmse_unit", "proportion"], strict=True):
            shown = grid.set_index("Answers")[f"Q = {cell.quadrature} {cell.link}"]
            number = float(shown[cell.distribution].strip("*").replace("–", "nan"))
            assert number == pytest.approx(expected[name], abs=0.00501, nan_ok=True)
    by_condition = pd.concat(map(pd.read_csv, sorted(out.glob("conditions/*.csv"))))
    table = table.drop(columns=["unsettled", "failed"])
    pd.testing.assert_frame_equal(by_condition.reset_index(drop=True)[list(table)], table)


def test_recovery_and_paired_differences_equal_ones_recomputed_from_the_estimates(out):
    estimates = pd.read_parquet(out / "estimates.parquet").query("status == 'converged'")
    estimates = estimates.assign(error=estimates["std"] - estimates.true_std)
    kinds = {"loadings": "op == '=~'", "correlations": "op == '~~' and lhs != rhs"}
    cell = "condition == @row.condition and link == @row.link"
    recovery = pd.read_csv(out / "tables/recovery.csv").query("used > 1 and parameters in @kinds")
    assert len(recovery) > 8
    for row in recovery.itertuples():
        chosen = estimates.query(
            f"{cell} and quadrature == @row.quadrature and {kinds[row.parameters]}"
        )
        assert row.bias == pytest.approx(chosen.error.mean())
        assert row.bias_mcse == pytest.approx(chosen.groupby("replication").error.mean().sem())
        assert row.empirical_se == pytest.approx(chosen.groupby("rhs").error.std().mean())
        assert row.coverage == pytest.approx((chosen.error.abs() < 1.959964 * chosen.std_se).mean())

    fits = pd.read_parquet(out / "fits.parquet").query("status == 'converged'")
    orders = pd.read_csv(out / "tables/orders.csv").query("pairs > 1")
    assert len(orders) > 1
    for row in orders.itertuples():
        by_order = fits.query(cell).pivot_table("loglik", "replication", "quadrature").dropna()
        differences = -2 * (by_order[1] - by_order[4])
        assert (row.quadrature, row.reference, row.pairs) == (1, 4, len(differences))
        assert row.deviance_difference == pytest.approx(differences.mean())
        assert row.deviance_difference_mcse == pytest.approx(differences.sem())
        chosen = estimates.query(f"{cell} and {kinds['loadings']}")
        means = chosen.pivot_table("std", "replication", "quadrature").dropna()
        assert row.loadings_difference == pytest.approx((means[1] - means[4]).mean())


@pytest.mark.parametrize(
    ("setting", "jobs"),
    [
        ("seed=2026", {}),
        ("seed=1 replace=true", {"generate": 4, "fit": 16, "collect": 2, "tables": 1}),
        ("loadings=[0.5] replace=true", {"generate": 4, "fit": 16, "collect": 2, "tables": 1}),
        ("max_iterations=9 replace=true", {"fit": 16, "collect": 2, "tables": 1}),
        ("replace=true replications_per_job=3", {}),
        ("links=[probit,cloglog,logit]", {"fit": 8, "collect": 2, "tables": 1}),
        ("links=[probit]", {"collect": 2, "tables": 1}),
        ("quadrature=[1,4,2]", {"fit": 8, "collect": 2, "tables": 1}),
        ("sample_sizes=[60,90]", {"generate": 4, "fit": 16, "collect": 2, "tables": 1}),
        ("replications=8", {"generate": 2, "fit": 8, "collect": 2, "tables": 1}),
        ("replications=4", {"collect": 2, "tables": 1}),
        ("distributions=[normal]", {"tables": 1}),
    ],
)
def test_a_changed_setting_reruns_what_depends_on_it(finished, setting, jobs):
    assert planned(finished, "--config", *setting.split()) == jobs


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("seed=2062", "seed 2026, and this run has 2062"),
        ("max_iterations=9 replace=false", "max_iterations 200, and this run has 9"),
        ("loadings=[0.5]", "it has loadings "),
        ("'items_per_factor={2: [3, 3]}'", "it has items_per_factor "),
    ],
)
def test_other_settings_stop_before_anything_is_touched(finished, out, setting, named):
    before = snapshot(out)
    printed = run(finished, "--config", *shlex.split(setting), succeeds=False)
    assert named in printed
    assert "output=PATH" in printed
    assert "replace=true" in printed
    assert "Traceback" not in printed
    assert snapshot(out) == before


def test_a_comment_in_a_kernel_refits_nothing(finished, tmp_path):
    environment = copy_of_the_source(tmp_path)
    with (tmp_path / "src/aqcfa/kernels/special.py").open("a") as source:
        source.write("# A comment.\n")
    assert planned(finished, **environment) == {"collect": 2, "tables": 1}
    printed = command(finished, "conditions", **environment)
    assert f"{SKEWED} 28 28 summarised by another version" in " ".join(printed.split())


def test_only_redoes_its_conditions_and_leaves_the_whole_studys_tables_alone(copy):
    only = ["--forceall", "--config", "only=[*_positive_*]"]
    assert planned(copy, *only) == {"generate": 2, "fit": 8, "collect": 1}
    before = (copy / "my results/tables/rmse.csv").read_bytes()
    printed = run(copy, *only, "links=[logit]", "quadrature=[2]")
    assert pd.read_csv(copy / f"my results/conditions/{SKEWED}.csv").link.tolist() == ["logit"]
    assert (copy / "my results/tables/rmse.csv").read_bytes() == before
    refresh = shlex.split(re.search(r"To refresh them, run:\s+aqcfa run (.*)", printed)[1])
    assert planned(copy, *refresh) == {"fit": 2, "collect": 1, "tables": 1}
    assert planned(copy)["tables"] == 1


@pytest.mark.parametrize(
    ("given", "printed"),
    [
        ("-s S -Fp --config=only=[a] seed=1", "-p --config 'only=[]' seed=1"),
        ("--forcerun fit generate -c 2 -F", "-c 2 --config 'only=[]'"),
        ("--configfile 'my study.yaml' -R fit", "--configfile 'my study.yaml' --config 'only=[]'"),
    ],
)
def test_the_refreshing_command_forces_nothing(given, printed):
    assert whole_study_command(shlex.split(given)) == f"aqcfa run {printed}"


def test_a_copy_with_new_file_times_refits_nothing(copy):
    for manifest in copy.glob("*/manifests/*/data/*"):
        manifest.touch()
    assert planned(copy) == {}


def test_conditions_lists_how_far_each_is(finished):
    printed = command(finished, "conditions", "--config", "sample_sizes=[60,70]", "seed=2026")
    assert f"{SKEWED} 28 28 summarised" in " ".join(printed.split())
    assert "positive_n70 0 28 not started" in " ".join(printed.split())
    printed = command(finished, "conditions", "--config", "replications=9")
    assert f"{SKEWED} 28 36 partly fitted" in " ".join(printed.split())


def test_a_failed_fit_replays_with_its_trace(finished, out):
    row = pd.read_parquet(out / "fits.parquet").query("status == 'improper'").iloc[0]
    which = row.condition, f"{row.link}_q{row.quadrature}", str(row.replication)
    printed = command(finished, "replay", *which, "--config", "seed=1", OPENBLAS_NUM_THREADS="1")
    assert f"Replayed: improper, {float(row.loglik)!r}." in printed
    assert len(re.findall(r"(?:computed|updated)$", printed, re.MULTILINE)) == row.iterations


def test_files_record_what_made_them(out):
    for path in [next(out.glob(f"{kind}/**/rep-*.parquet")) for kind in ("data", "fits")] + [
        out / "fits.parquet"
    ]:
        about = {
            key.decode(): json.loads(text) for key, text in pq.read_schema(path).metadata.items()
        }
        assert about["aqcfa.format"] == 1
        assert about["aqcfa.settings"]["seed"] == 2026
        assert about["aqcfa.versions"]["numpy"] == np.__version__
        assert len(about["aqcfa.settings"]["source_code"]) == 12
    (record,) = out.glob("tables/settings.*.json")
    assert json.loads(record.read_text())["settings"]["links"] == SMALL["links"]


def test_every_job_keeps_to_one_thread_and_each_core_to_one_process(out):
    logs = [path.read_text() for path in out.rglob("*.log")]
    assert len(logs) == 1 + 4 + 16 + 2 + 2 + 3
    assert all(log.endswith("and 1 busy thread(s).\n") for log in logs)
    assert len({re.search(r"In process \d+", log)[0] for log in logs}) <= os.cpu_count()


def test_a_bad_config_stops_before_any_job(tmp_path):
    printed = run(tmp_path, "--config", "corelations=[0.3]", succeeds=False)
    assert "corelations: there is no such key. Did you mean 'correlations'?" in printed
    assert "Traceback" not in printed
    assert not (tmp_path / "results").exists()


def test_the_default_expands_to_the_whole_study(tmp_path):
    assert planned(tmp_path) == {"generate": 72, "fit": 576, "collect": 72, "tables": 1}


def test_the_wheel_carries_a_workflow_that_runs(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    settings = [
        "replications=2",
        "only=[f2_r0.4_c3_normal_n200]",
        "links=[logit]",
        "quadrature=[2]",
    ]
    printed = run(tmp_path, "--config", *settings, PYTHONPATH=str(tmp_path / "site"))
    assert str(tmp_path / "site/aqcfa/pipeline") in printed
    summary = pd.read_csv(tmp_path / "results/conditions/f2_r0.4_c3_normal_n200.csv")
    assert summary.converged.tolist() == [2]
