"""A study that the released version wrote, under today's code and under edited code."""

import html
import json
import re
import shutil
import tarfile
from dataclasses import replace

import pandas as pd
import pytest
import yaml
from examples import ROOT, command, copy_of_the_source, jobs_in, run, snapshot, study
from pandas.testing import assert_frame_equal

from aqcfa.errors import StorageError
from aqcfa.study.pisa.stored import PisaFiles
from aqcfa.study.running.rebuilding import rebuild
from aqcfa.study.running.resumption import Resumption
from aqcfa.study.simulation import reproduction
from aqcfa.study.storage import provenance
from aqcfa.study.storage.publishing import withdraw

NORMAL = "f2_r0.4_c3_normal_n80"
RESULTS = ("data/*/*", "fits/*/*/*", "pisa/*/*")


def unpack(folder):
    with tarfile.open(ROOT / "tests/stored/format-1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def old(tmp_path):
    return unpack(tmp_path / "old")


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return unpack(tmp_path_factory.mktemp("released")) / "results"


def assert_same_tables(output, released, pattern="tables/*.csv"):
    """Every released row and column is there. Another processor may move the last digits."""
    # The verdicts are today's reading of those numbers, and may change.
    paths = [p for p in released.glob(pattern) if p.stem not in ("claims", "replication")]
    assert paths
    for path in paths:
        before = pd.read_csv(path)
        now = pd.read_csv(output / path.relative_to(released))
        if path.name in ("parameters.csv", "recovery.csv"):
            now = now[now.get("kind", now.get("parameters")) != "thresholds"].reset_index()
        assert_frame_equal(now[list(before)], before)


def fitted_by(output):
    page = html.unescape((output / "report.html").read_text("utf-8"))
    return [
        re.findall(r"aqcfa (\S+)", part) for part in re.findall(r"Fitted by(.*?)</dd>", page, re.S)
    ]


def test_the_same_command_keeps_every_fit_and_ends_with_the_report(old, released):
    before = snapshot(old / "results", *RESULTS)
    assert f"{NORMAL} 12 12 summarised" in " ".join(command(old, "conditions").split())
    (old / "results/report.html").unlink()
    printed = run(old, "all", "empirical")
    assert jobs_in(printed) == {"collect": 2, "tables": 1}
    assert "Fitting" not in printed
    assert snapshot(old / "results", *RESULTS) == before
    assert_same_tables(old / "results", released)
    assert fitted_by(old / "results") == [["0.1.0"], ["0.1.0"]]
    again = run(old, "all", "empirical")
    assert "Nothing to be done" in again
    assert "Repeating" not in again
    assert "All is sound" in command(old, "verify")


def test_only_what_is_missing_is_fitted(old):
    # As after an interruption in mid-block.
    out = old / "results"
    next(out.glob(f"manifests/{NORMAL}/dwls/00003-*")).unlink()
    (out / f"fits/{NORMAL}/dwls/rep-00004.parquet").unlink()
    before = snapshot(out, *RESULTS)
    printed = run(old, "--config", "replications=5")
    assert jobs_in(printed) == {"generate": 2, "fit": 7, "collect": 2, "tables": 1}
    after = snapshot(out, *RESULTS)
    assert before.items() <= after.items()
    assert len(after) - len(before) == 1 + 2 * 4
    assert sorted(fitted_by(out)[0]) == ["0.1.0", provenance.stamp({})["versions"]["aqcfa"]]


def edited(folder, name, old, new):
    environment = copy_of_the_source(folder, compiled=True)
    source = folder / "src/aqcfa" / name
    assert old in source.read_text("utf-8")
    source.write_text(source.read_text("utf-8").replace(old, new), "utf-8")
    return environment


def test_code_that_behaves_otherwise_stops_until_told_to_replace(old, tmp_path):
    changed = edited(
        tmp_path, "study/simulation/fitting.py", "np.sqrt(np.mean(", "1.01 * np.sqrt(np.mean("
    )
    out, before = old / "results", snapshot(old / "results")
    printed = run(old, succeeds=False, **changed)
    assert re.search(r"no longer reproduce: .*parquet has rmse = [\d.]+, which is now", printed)
    assert "replace=true" in printed
    assert "Traceback" not in printed
    assert snapshot(out) == before

    rmse, data = pd.read_parquet(out / "fits.parquet").rmse, snapshot(out, "data/*/*")
    run(old, "--config", "replace=true", "estimators=dwls", **changed)
    now = pd.read_parquet(out / "fits.parquet").query("status == 'converged'").rmse
    assert all((abs(1.01 * rmse - value) < 1e-6).any() for value in now)
    assert snapshot(out, "data/*/*") == data


def check(old, **changes):
    config = yaml.safe_load((old / "config/config.yaml").read_text())
    Resumption(study(**config, **changes, output=str(old / "results"))).check()


@pytest.mark.parametrize(
    ("target", "value", "found"),
    [
        ("aqcfa.study.simulation.generation.NO_ANSWER", 3, "other answers than are drawn now"),
        ("aqcfa.estimation.status.MOST_COMMUNALITY", 0.5, "status = 'converged', which is now"),
        (
            "aqcfa.study.simulation.fitting.facing_the_population",
            None,
            r"se = [\d.]+, which is now",
        ),
    ],
)
def test_each_kind_of_change_in_behaviour_is_found(old, monkeypatch, target, value, found):
    check(old)
    monkeypatch.setattr(
        target, value or (lambda fit, _: replace(fit, covariance=fit.covariance * 1.01))
    )
    with pytest.raises(StorageError, match=found):
        check(old)


def test_the_sample_has_every_series_and_every_failure(old, monkeypatch):
    repeated = []
    monkeypatch.setattr(reproduction, "_LEAST_SAMPLE", 1)
    monkeypatch.setattr(
        reproduction, "_difference", lambda series, number, *_: repeated.append(series.file(number))
    )
    check(old)
    assert len({path.parent for path in repeated}) == 2 * 4
    failed = pd.read_parquet(old / "results/fits.parquet").query("status != 'converged'")
    assert len(failed) == 6
    for row in failed.itertuples():
        method = "dwls" if row.estimator == "dwls" else f"{row.link}_q5"
        assert (
            old / f"results/fits/{row.condition}/{method}/rep-{row.replication:05d}.parquet"
            in repeated
        )


def test_pisa_fits_that_no_longer_reproduce_are_not_used(old):
    (path,) = old.glob("results/pisa/draw-1/fits.*")
    fits = pd.read_csv(path)
    fits.assign(loglik=fits.loglik + 0.001).to_csv(path, index=False)
    before = snapshot(old / "results", "tables/*.*", "pisa/*/*")
    assert "no longer reproduce" in run(old, "empirical", succeeds=False)
    assert snapshot(old / "results", "tables/*.*", "pisa/*/*") == before
    assert "pisa_draw " in run(old, "empirical", "--dry-run", "--config", "replace=true")


def test_a_later_format_is_refused_by_name(old):
    path = next(old.glob("results/manifests/*/dwls/*.json"))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2}))
    with pytest.raises(StorageError, match="format 2, which a later aqcfa wrote"):
        check(old)


def test_report_needs_neither_config_nor_fitting(old, released, tmp_path):
    out = (old / "results").rename(tmp_path / "moved")
    shutil.rmtree(old)
    before = snapshot(out, *RESULTS)
    for path in [out / "report.html", *out.glob("tables/**/*.csv")]:
        path.unlink()
    assert "Open moved/report.html" in command(tmp_path, "report", "moved")
    assert snapshot(out, *RESULTS) == before
    assert_same_tables(out, released, "**/tables/**/*.csv")
    assert "<h1>A study in format 1</h1>" in (out / "report.html").read_text("utf-8")
    assert fitted_by(out) == [["0.1.0"], ["0.1.0"]]


def test_a_run_after_report_still_checks_and_keeps_the_fits(old):
    assert list(rebuild(old / "results")) == []
    printed = run(old, "--dry-run")
    assert "Repeating a sample" in printed
    assert jobs_in(printed) == {"collect": 2, "tables": 1}


@pytest.mark.parametrize("kept", [["fits"], ["fits", "fits.parquet", "conditions", "manifests"]])
def test_report_from_the_replications_alone(old, released, tmp_path, kept):
    (out := tmp_path / "bare").mkdir()
    for name in kept:
        (old / "results" / name).rename(out / name)
    before = sorted(path.read_bytes() for path in out.glob("conditions/*"))
    (notice,) = rebuild(out)
    assert ("2 summaries had no record" if before else "24 of the 24 stored fits") in notice
    assert sorted(path.read_bytes() for path in out.glob("conditions/*.aside1.csv")) == before
    for name in ("convergence", "rmse", "best_fit", "parameters", "recovery", "answers"):
        assert_same_tables(out, released, f"tables/{name}.csv")
    assert "The folder held no config" in (out / "report.html").read_text("utf-8")


def test_report_on_an_unfinished_study(old, tmp_path):
    fits = shutil.copytree(old / "results/fits", tmp_path / "part/fits")
    shutil.rmtree(fits / NORMAL / "probit_q5")
    (fits / NORMAL / "dwls/rep-00004.parquet").unlink()
    assert "18 of the 19 stored fits" in "".join(rebuild(fits.parent))
    attempted = pd.read_csv(fits.parent / "tables/convergence.csv").attempted
    assert attempted.tolist() == [3, 3, 4, 4, 4]
    assert "up to 4 data sets" in (fits.parent / "report.html").read_text("utf-8")


def test_report_keeps_the_tables_of_a_study_whose_files_are_gone(old):
    out = old / "results"
    shutil.rmtree(out / "fits" / NORMAL)
    (out / "report.html").unlink()
    before = snapshot(out, "*.parquet", "tables/rmse.csv")
    assert "its tables stay as they are" in "".join(rebuild(out))
    assert snapshot(out, "*.parquet", "tables/rmse.csv") == before
    assert fitted_by(out)[0] == ["0.1.0"]


def test_report_never_mixes_two_populations(old):
    out = old / "results"
    run(old, "--config", f"only=[{NORMAL}]", "loadings=[0.5]", "replace=true")
    before = snapshot(out, "*.parquet", "tables/rmse.csv")
    assert "its tables stay as they are" in "".join(rebuild(out))
    assert snapshot(out, "*.parquet", "tables/rmse.csv") == before


def test_report_does_not_take_its_summary_of_an_unfinished_study_for_a_finished_one(old, tmp_path):
    fits = tmp_path / "part/fits"
    shutil.copytree(old / "results/fits" / NORMAL / "dwls", fits / NORMAL / "dwls")
    assert "4 of the 4 stored fits" in "".join(rebuild(fits.parent))
    shutil.copytree(old / "results/fits", fits, dirs_exist_ok=True)
    assert "24 of the 24 stored fits" in "".join(rebuild(fits.parent))


def test_report_judges_the_same_claims_from_any_folder(old, tmp_path, monkeypatch):
    out = old / "results"
    verdicts = (out / "tables/claims.csv").read_bytes()
    claims = yaml.safe_load((ROOT / "config/claims.yaml").read_bytes())
    (tmp_path / "config").mkdir()
    (tmp_path / "config/claims.yaml").write_text(yaml.safe_dump(claims | {"source": "Another"}))
    other = shutil.copytree(out, tmp_path / "other")
    assert list(rebuild(out)) == []
    monkeypatch.chdir(tmp_path)
    assert list(rebuild(out)) == []
    assert (out / "tables/claims.csv").exists()
    assert "is not the file that the study's report judged" in "".join(rebuild(other))
    assert (other / "tables/claims.aside1.csv").read_bytes() == verdicts


@pytest.mark.parametrize("gone", [["data", "fits"], ["data", "fits", "manifests", "conditions"]])
@pytest.mark.parametrize(("key", "value"), [("seed", 1), ("loadings", [0.5])])
def test_summaries_whose_replications_were_deleted_are_finished_results(old, gone, key, value):
    for name in gone:
        shutil.rmtree(old / "results" / name)
    check(old)
    with pytest.raises(StorageError, match=f"it has {key} "):
        check(old, **{key: value})


def test_pisas_settings_outlive_its_record(old):
    out = old / "results"
    withdraw(out, next(out.glob("tables/empirical_settings.*")))
    settings = {"source": "students.csv", "seed": 2026, "max_iterations": 200}
    files = PisaFiles.planned(out, settings, 1, replace=False, redo=False)
    assert all(path.exists() for path in files.draws)
    with pytest.raises(StorageError, match="it has seed 2026"):
        PisaFiles.planned(out, settings | {"seed": 1}, 1, replace=False, redo=False)


def test_an_interrupted_report_and_lost_manifests_stop_nothing(old):
    next(old.glob("results/reported/settings.*")).unlink()
    shutil.rmtree(old / "results/manifests")
    before = snapshot(old / "results", *RESULTS)
    run(old)
    assert snapshot(old / "results", *RESULTS) == before


def test_report_refuses_a_folder_without_a_study(tmp_path):
    assert "holds no results" in command(tmp_path, "report", "nowhere", succeeds=False)
    assert not list(tmp_path.iterdir())
