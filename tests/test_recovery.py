"""Whatever happens to a run, the documented rerun ends with the results of an undisturbed one."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import time

import pandas as pd
import pytest
from examples import AQCFA, command, planned, results, run, snapshot, with_config

TINY = {
    "replications": 6,
    "replications_per_job": 3,
    "factors": [2],
    "correlations": [0.4],
    "categories": [3],
    "distributions": ["normal"],
    "sample_sizes": [200],
    "links": ["logit", "loglog"],
    "quadrature": [3],
}
FITS = "results/fits/f2_r0.4_c3_normal_n200"


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = with_config(tmp_path_factory.mktemp("undisturbed"), TINY)
    run(folder)
    shutil.rmtree(folder / ".snakemake")
    return folder


@pytest.fixture
def copy(undisturbed, tmp_path):
    return shutil.copytree(undisturbed, tmp_path / "copy")


@pytest.fixture
def expected(undisturbed):
    return results(undisturbed / "results")


def test_numbers_depend_on_neither_order_cores_blocks_nor_grid(undisturbed, tmp_path):
    changes = {"links": ["loglog", "logit"], "sample_sizes": [50, 200], "replications_per_job": 9}
    run(with_config(tmp_path, TINY | changes), "--cores", "1")
    theirs, ours = (
        pd.read_parquet(folder / "results/estimates.parquet")
        .query("n == 200")
        .sort_values(["link", "replication"], kind="stable", ignore_index=True)
        for folder in (undisturbed, tmp_path)
    )
    pd.testing.assert_frame_equal(theirs, ours, check_exact=True)


def test_another_seed_and_block_size_in_place_and_back(copy, expected):
    run(copy, "--config", "seed=1", "replications_per_job=6", "replace=true")
    assert results(copy / "results")[0] != expected[0]
    shutil.rmtree(copy / ".snakemake")
    run(copy, "--config", "replications_per_job=4", "replace=true")
    assert results(copy / "results") == expected
    assert len(list(copy.glob("results/fits/*/*/*"))) == 2 * 6


def test_a_truncated_file(copy, expected):
    victim = copy / FITS / "logit_q3/rep-00005.parquet"
    victim.write_bytes(victim.read_bytes()[:2000])
    printed = run(copy, "--forcerun", "collect", succeeds=False)
    assert "logit_q3/rep-00005.parquet is missing or damaged" in printed
    assert results(copy / "results") == expected
    assert len(list(copy.glob("results/conditions/*.csv"))) == 1

    shutil.rmtree(copy / ".snakemake")
    remedy = shlex.split(re.search(r"Run `aqcfa (.*?)`", printed)[1])
    assert "1 fault(s)" in command(copy, *remedy)
    assert run(copy).count("Fitting") == 1
    assert results(copy / "results") == expected


@pytest.mark.parametrize(
    ("name", "fault", "job"),
    [
        ("estimates.parquet", "has changed since it was written", "Combining"),
        ("tables/rmse.csv", "has changed since it was written", "Writing the tables"),
        (
            "conditions/f2_r0.4_c3_normal_n200.csv",
            "has changed since it was written",
            "Summarising",
        ),
        ("data/f2_r0.4_c3_normal_n200/rep-00001.parquet", "is missing or damaged", "Simulating"),
    ],
)
def test_any_other_truncated_file_is_remade(copy, name, fault, job):
    (copy / "results" / name).write_bytes(b"")
    assert f"results/{name} {fault}" in command(copy, "verify")
    printed = run(copy, "--dry-run")
    assert printed.count(job) == 1
    assert "Fitting" not in printed


def test_after_a_run_of_one_condition_under_another_seed(copy):
    run(copy, "--config", "seed=1", "only=[*]", "links=[logit]", "replications=3", "replace=true")
    printed = command(copy, "replay", "f2_r0.4_c3_normal_n200", "logit_q3", "1")
    assert "fits.parquet is out of date" in printed
    # Its fits under loglog are intact, but no longer beside their data.
    printed = command(copy, "conditions", "--config", "links=[loglog]")
    assert "has results under other settings (seed)" in printed
    assert planned(copy, "--config", "links=[loglog]", "replace=true")["generate"] == 1


def test_a_failed_combine_keeps_the_last_files(copy):
    before = snapshot(copy / "results", "*.parquet", "report.html", "tables/*.csv")
    (part,) = copy.glob("results/collected/*/estimates.*")
    part.write_bytes(part.read_bytes()[:2000])
    assert "missing or damaged" in run(copy, "--forcerun", "combine", succeeds=False)
    assert snapshot(copy / "results", "*.parquet", "report.html", "tables/*.csv") == before


def test_deleted_summaries_are_written_again(copy, expected):
    deleted = [*copy.glob("results/conditions/*"), copy / "results/report.html"]
    for path in [*deleted, copy / "results/tables/rmse.csv"]:
        path.unlink()
    assert "Fitting" not in run(copy)
    assert results(copy / "results") == expected
    assert all(path.exists() for path in deleted)


def test_fewer_replications_other_blocks_and_back_fit_nothing(copy, expected):
    before = snapshot(copy / "results", "data/*/*", "fits/*/*/*")
    assert "Fitting" not in run(copy, "--config", "replications=2")
    assert len(pd.read_parquet(copy / "results/fits.parquet")) == 2 * 2
    assert "Fitting" not in run(copy, "--config", "replications_per_job=4")
    assert snapshot(copy / "results", "data/*/*", "fits/*/*/*") == before
    assert results(copy / "results") == expected


def test_a_deleted_replication_is_made_again_when_it_is_needed(copy):
    (copy / FITS / "logit_q3/rep-00002.parquet").unlink()
    assert run(copy, "--config", "replications=2").count("Fitting") == 1


def test_forceall_redoes_every_file_whatever_the_block_size(copy, expected):
    before = snapshot(copy / "results", "data/*/*", "fits/*/*/*")
    run(copy, "--forceall", "--config", "replications_per_job=6")
    assert not before.items() & snapshot(copy / "results", "data/*/*", "fits/*/*/*").items()
    assert results(copy / "results") == expected


def test_other_peoples_files_are_kept(tmp_path):
    out = with_config(tmp_path, TINY | {"replications": 1, "links": "logit"}) / "results"
    taken = ["report.html", "tables/parameters.csv"]
    for name in [*taken, "tables/settings.mine.json", "logs/tables.log", "figures/mine.png"]:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_text("mine")
    before = snapshot(out)
    printed = run(tmp_path, succeeds=False)
    assert "results/tables/parameters.csv, results/report.html, which the study did not" in printed
    assert snapshot(out) == before
    for name in taken:
        (out / name).unlink()
        del before[out / name]
    run(tmp_path)
    assert before.items() <= snapshot(out).items()


def test_sigkill_in_mid_run(tmp_path, expected):
    with_config(tmp_path, TINY)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*AQCFA, "run"], cwd=tmp_path, start_new_session=True, **quiet) as victim:
        while not any(tmp_path.glob(f"{FITS}/*/*")):
            assert victim.poll() is None
            time.sleep(0.002)
        os.killpg(victim.pid, signal.SIGKILL)
    assert not (tmp_path / "results/fits.parquet").exists()
    run(tmp_path, "--unlock")
    run(tmp_path)
    assert results(tmp_path / "results") == expected


def test_a_full_disk(tmp_path, expected):
    isolated = ["unshare", "--map-root-user", "--mount", "bash", "-ec"]
    mount = "mkdir -p results; mount -t tmpfs -o size=160k tmpfs results"
    if not shutil.which("unshare") or subprocess.run([*isolated, mount], cwd=tmp_path).returncode:
        pytest.skip("needs a private mount, to make a small disk")
    aqcfa = shlex.join(AQCFA)
    script = f"""
        {mount}
        if {aqcfa} run 2>full.log; then exit 1; fi
        mount -o remount,size=20m results
        {aqcfa} run
        cp -r results kept
    """
    done = subprocess.run([*isolated, script], cwd=with_config(tmp_path, TINY), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert "No space left on device" in (tmp_path / "full.log").read_text()
    assert results(tmp_path / "kept") == expected
