"""The SLURM profile. To try your own cluster: pytest -m slurm --basetemp A_SHARED_FOLDER/new"""

import re
import shutil
import subprocess
import time

import pandas as pd
import pytest
from examples import AQCFA, ROOT, results, run, study, wide_tables, with_config
from toy_cluster import StandIns, ToyRun, needs_a_posix_shell, wait_until

from aqcfa.study.design.conditions import AUTOMATIC, Method
from aqcfa.study.running import resources

PROFILE = ["--profile", "config/profiles/slurm"]
POLLING = ["--slurm-init-seconds-before-status-checks", "1"]
DESIGN = {
    "replications": 4,
    "replications_per_job": 2,
    "factors": [2],
    "correlations": [0.4],
    "categories": [3],
    "distributions": ["normal", "positive"],
    "sample_sizes": [200],
    "links": ["probit", "loglog"],
    "quadrature": [3, 5],
}
MINE = """
import aqcfa, beside

def fit(model, data):
    if data.y1.skew() > 1:
        raise ValueError("Too skewed for me.")
    return aqcfa.fit(model, data, estimator=beside.ESTIMATOR).parameters
"""


def test_the_default_study_is_some_tens_of_submissions(tmp_path):
    printed = run(tmp_path, *PROFILE, "--dry-run")
    groups = re.findall(r"Group job ([a-z]+)", printed)
    assert {name: groups.count(name) for name in groups} == {
        "blocks": 36,
        "conditions": 3,
        "tables": 1,
    }


def test_requests_grow_with_the_work():
    small = study().conditions["f2_r0.4_c3_normal_n200"]
    large = study(sample_sizes=[10**6]).conditions["f3_r0.4_c3_normal_n1000000"]

    def minutes(condition, points, replications):
        return resources.fit_minutes(condition, Method("aq", "probit", points), replications)

    assert minutes(small, 5, 100) <= 2
    assert minutes(small, 5, 100_000) > 30
    assert minutes(large, 8, 100) > 10 * minutes(large, 2, 50)
    assert minutes(small, AUTOMATIC, 100) <= 3
    assert resources.block_mb(small) < 1000 < resources.block_mb(large)


@pytest.fixture(scope="module")
def default_outputs(tmp_path_factory):
    summary = run(tmp_path_factory.mktemp("summary"), "tables", "--summary")
    return re.findall(r"^(results/\S+)\t", summary, re.MULTILINE)


def requests_of(folder, outputs, *arguments):
    """Return the minutes and MB that sbatch was asked for, by what the run says it submitted."""
    stand_ins = StandIns(folder / "slurm", outputs=outputs)
    printed = run(folder, *PROFILE, *POLLING, *arguments, **stand_ins.environment)
    asked = {}
    for job in stand_ins.submitted():
        said = rf"SLURM job {job['id']} \((.*)\) asks for {job['minutes']} min and {job['mb']} MB"
        asked.setdefault(re.search(said, printed)[1], []).append((job["minutes"], job["mb"]))
    return asked


def manual_table(first_column):
    tables = wide_tables(ROOT / "docs/cluster.md")
    return next(table for table in tables if table.columns[0] == first_column).to_numpy()


def within(figure, stated):
    bounds = [int(bound) for bound in stated.split(" to ")]
    return bounds[0] <= figure <= bounds[-1]


@needs_a_posix_shell
def test_the_manual_gives_the_default_requests(tmp_path, default_outputs):
    asked = requests_of(tmp_path, default_outputs, "tables")
    for jobs, count, minutes, mb in manual_table("its jobs"):
        requests = asked.pop(jobs)
        assert len(requests) == int(count)
        assert all(within(time, minutes) and within(memory, mb) for time, memory in requests)
    assert not asked


@needs_a_posix_shell
def test_the_manual_gives_the_requests_under_an_override(tmp_path, default_outputs):
    two_conditions = ",".join(list(study().conditions)[:2])
    one_bundle = ["--until", "fit", "--config", f"only=[{two_conditions}]"]
    for row, (override, minutes, mb) in enumerate(manual_table("`--set-resources`")):
        folder = tmp_path / str(row)
        folder.mkdir()
        arguments = [*one_bundle, "--set-resources", *override.strip("`").split()]
        ((time, memory),) = requests_of(folder, default_outputs, *arguments)["2 generate, 16 fit"]
        assert within(time, minutes)
        assert within(memory, mb)


# Every test of a real SLURM is in this file, so that they run one at a time.
def slurm(*arguments):
    return subprocess.run(arguments, capture_output=True, text=True, timeout=60)


@pytest.mark.slurm
def test_slurm_gives_the_laptops_results_though_a_submission_is_cancelled(tmp_path):
    if not shutil.which("sbatch") or slurm("sinfo").returncode:
        pytest.skip("no SLURM cluster answers here")
    design = DESIGN | {"estimators": ["aq", "mine.py:fit"], "quadrature": [3]}
    laptop, cluster = (with_config(tmp_path / name, design) for name in ("laptop", "cluster"))
    for folder in (laptop, cluster):
        (folder / "mine.py").write_text(MINE)
        (folder / "beside.py").write_text("ESTIMATOR = 'uls'")
    run(laptop)

    blocks = study(**DESIGN).blocks

    def finished():
        """Date the fits of each block that has them all."""
        dated = {}
        for series in cluster.glob("results/fits/*/*"):
            fits = {int(path.stem[4:]): path for path in series.glob("rep-*.parquet")}
            for block, replications in blocks.items():
                if fits.keys() >= set(replications):
                    dated[series, block] = [fits[r].stat().st_mtime_ns for r in replications]
        return dated

    log = tmp_path / "first.log"
    with (
        log.open("w") as sink,
        subprocess.Popen(
            [*AQCFA, "run", "--show-snakemake", *PROFILE, *POLLING, "--jobs", "1"],
            cwd=cluster,
            stdout=sink,
            stderr=sink,
        ) as first,
    ):
        while not finished():
            assert first.poll() is None, log.read_text()
            time.sleep(0.05)
        # Only this run's submission, of which there is one at a time.
        submission = re.findall(r"SLURM jobid (\d+)", log.read_text())[-1]
        before = finished()
        assert slurm("scancel", submission).returncode == 0
    assert first.returncode != 0
    assert re.search(rf"SLURM job {submission} \(.*\) was cancelled", log.read_text())
    assert len(finished()) < 12

    run(cluster, *PROFILE, *POLLING)
    assert before.items() <= finished().items()
    # Bit for bit, if the nodes have this machine's kind of processor.
    assert results(cluster / "results") == results(laptop / "results")
    mine = pd.read_parquet(cluster / "results/fits.parquet").query("estimator == 'mine'")
    assert mine.status.tolist() == ["converged"] * 4 + ["failed"] * 4


@pytest.fixture
def private_slurm():
    """These tests preempt jobs and take a node down, which only .ci/with-slurm's cluster allows."""
    settings = slurm("scontrol", "show", "config").stdout if shutil.which("scontrol") else ""
    if not re.search(r"^ClusterName += aqcfa-private$", settings, re.MULTILINE):
        pytest.skip("needs the private cluster of .ci/with-slurm")


def on_the_private_cluster(test):
    return pytest.mark.slurm(pytest.mark.usefixtures("private_slurm")(test))


@on_the_private_cluster
@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("slurm_account=mistyped", "the account mistyped was not accepted"),
        ("slurm_partition=mistyped", "invalid partition specified: mistyped"),
    ],
    ids=["account", "partition"],
)
def test_a_mistyped_setting_ends_the_study_with_its_cause(tmp_path, monkeypatch, setting, cause):
    with_config(tmp_path, DESIGN)
    # This cluster has no database of accounts, so it would accept any.
    sacctmgr = tmp_path / "sacctmgr"
    sacctmgr.write_text("#!/bin/sh\necho physics\n")
    sacctmgr.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    arguments = [*PROFILE, *POLLING, "--default-resources", setting]
    assert cause in run(tmp_path, *arguments, succeeds=False)
    # Now the first submissions are bundles.
    run(tmp_path, "compile")
    assert re.search(f"2 times: .*{cause}", run(tmp_path, *arguments, succeeds=False))


@on_the_private_cluster
def test_a_failed_job_of_the_study_gives_its_cause(tmp_path):
    with_config(tmp_path, DESIGN | {"distributions": ["normal"], "replications": 2})
    run(tmp_path, "compile")
    (tmp_path / "results/fits").touch()  # where a folder belongs
    printed = run(tmp_path, *PROFILE, *POLLING, succeeds=False)
    assert re.search(r"failed \(FAILED\)\. Its log is \S+\n +.*results/fits", printed), printed
    assert "submitted again" not in printed


@on_the_private_cluster
def test_a_time_out_is_given_more_time(tmp_path):
    with ToyRun(tmp_path, ["slow"], "--set-resources", "single:runtime=1", bundled=False) as toy:
        printed = toy.finish(seconds=240)
    assert "ran out of time (TIMEOUT), and is submitted again with 2 min and 400 MB" in printed


@on_the_private_cluster
def test_lack_of_memory_is_given_more_memory(tmp_path):
    with ToyRun(tmp_path, ["large"]) as toy:
        printed = toy.finish()
    assert re.search(r"ran out of memory .* submitted again with 4 min and 800 MB", printed)


@on_the_private_cluster
def test_more_time_than_the_partition_allows_is_not_awaited(tmp_path):
    with ToyRun(tmp_path, ["quick"], "--default-resources", "slurm_partition=short") as toy:
        printed = toy.finish(succeeds=False)
    assert "4 min and 400 MB in partition short (PartitionTimeLimit)" in printed
    assert not slurm("squeue", "--noheader", "--states=PENDING").stdout


@on_the_private_cluster
def test_a_job_that_sbatch_queued_before_timing_out_is_adopted(tmp_path, monkeypatch):
    wrapper = tmp_path / "sbatch"
    wrapper.write_text(
        f'#!/bin/sh\n{shutil.which("sbatch")} "$@" >> ids\n'
        "echo 'sbatch: error: Socket timed out on send/recv operation' >&2\nexit 1\n"
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    with ToyRun(tmp_path, ["quick"]) as toy:
        printed = toy.finish()
    (slurm_id,) = (tmp_path / "ids").read_text().split()
    assert f"SLURM job {slurm_id} (1 first, 1 second) was queued despite the error" in printed


def preempt():
    urgent = ["--partition=urgent", "--exclusive", "--output=/dev/null", "--wait", "--wrap=true"]
    assert slurm("sbatch", *urgent).returncode == 0


@on_the_private_cluster
def test_a_preempted_submission_is_sent_again(tmp_path):
    with ToyRun(tmp_path, ["slow"]) as toy:
        wait_until((tmp_path / "started").exists)
        preempt()
        printed = toy.finish()
    assert re.search(r"was preempted .* submitted again with 4 min and 400 MB", printed)


@on_the_private_cluster
def test_a_submission_that_slurm_requeues_is_not_sent_again(tmp_path):
    with ToyRun(tmp_path, ["slow"], "--default-resources", "slurm_partition=requeuing") as toy:
        wait_until((tmp_path / "started").exists)
        preempt()
        time.sleep(5)  # several polls
        # SLURM would let two minutes pass.
        (job,) = toy.slurm_ids()
        assert slurm("scontrol", "update", f"JobId={job}", "StartTime=now").returncode == 0
        toy.finish()
    assert toy.slurm_ids() == [job]


@on_the_private_cluster
def test_a_submission_whose_node_fails_is_sent_again(tmp_path):
    node = f"NodeName={slurm('sinfo', '--noheader', '--format=%N').stdout.split()[0]}"
    with ToyRun(tmp_path, ["slow"], "--slurm-no-requeue") as toy:
        wait_until((tmp_path / "started").exists)
        assert slurm("scontrol", "update", node, "State=DOWN", "Reason=test").returncode == 0
        assert slurm("scontrol", "update", node, "State=RESUME").returncode == 0
        printed = toy.finish(seconds=180)
    assert "lost its node (NODE_FAIL), and is submitted again with 4 min and 400 MB" in printed
