"""What follows each fault of a cluster, played by stand-ins for SLURM's commands."""

import re
import signal
from collections import Counter
from types import SimpleNamespace

import pytest
from toy_cluster import StandIns, ToyRun, needs_a_posix_shell, wait_until

from aqcfa.study.running import slurm

pytestmark = needs_a_posix_shell

STARTED = "[Mon Mar  2 10:00:00 2026]\nJob 3: Fitting\nReason: Forced execution\n"
REPORTED = "RuleException:\nCalledProcessError in file x\n\nError in rule fit:\n    jobid: 3\n"
TRACEBACK = 'Traceback (most recent call last):\n  File "fit.py", line 1\n    go()\n'
OOM_KILL = "slurmstepd: error: Detected 1 oom_kill event in StepId=7.0.\n"
CANCELLATION = "slurmstepd: error: *** JOB 7 ON node1 CANCELLED AT 2026-03-02T10:00:00"
SOCKET_TIMEOUT = "Socket timed out on send/recv operation"
SBATCH_TIMEOUT = f"sbatch: error: Batch job submission failed: {SOCKET_TIMEOUT}"
SRUN_TIMEOUT = f"srun: error: Unable to confirm allocation for job 7: {SOCKET_TIMEOUT}"


def attempt(*queue, **more):
    return {"queue": queue} | more


def pending(reason, account="physics", partition="all"):
    return f"PENDING|{reason}|{account}|{partition}"


def waits(answer):
    return [attempt(*[answer] * 7, "RUNNING", "COMPLETED")]


COMPLETES = attempt("COMPLETED")
# The first answer may go to a poll that began before the submission, and so be missed.
ATTEMPTS = {
    "time": [attempt("RUNNING", "TIMEOUT"), COMPLETES],
    "time_always": [attempt("TIMEOUT")],
    "time_then_forgotten": [attempt("RUNNING", "TIMEOUT", None), COMPLETES],
    "time_in_sacct": [attempt(None, sacct="TIMEOUT"), COMPLETES],
    "time_in_log": [attempt(None, log=f"{CANCELLATION} DUE TO TIME LIMIT ***"), COMPLETES],
    "memory": [attempt("OUT_OF_MEMORY"), COMPLETES],
    "memory_always": [attempt("OUT_OF_MEMORY")],
    "memory_in_log": [attempt("FAILED", log=OOM_KILL), COMPLETES],
    "memory_then_time": [attempt("OUT_OF_MEMORY"), attempt("TIMEOUT"), COMPLETES],
    "preempted": [attempt("PREEMPTED"), COMPLETES],
    "preempted_always": [attempt("PREEMPTED")],
    "requeued": [
        attempt("RUNNING", "PREEMPTED", pending("BeginTime"), "COMPLETED", sacct="PREEMPTED")
    ],
    "node": [attempt("NODE_FAIL"), COMPLETES],
    "srun": [attempt("FAILED", log=SRUN_TIMEOUT), COMPLETES],
    "launch": [attempt(pending("launch failed requeued held")), COMPLETES],
    "error": [attempt("FAILED", log=f"{STARTED}{TRACEBACK}OSError: Disk quota\n{REPORTED}")],
    "cancelled": [attempt("CANCELLED", log=f"{CANCELLATION} ***")],
    "cancelled_in_sacct": [attempt(None, sacct="CANCELLED by 0")],
    "forgotten": [attempt("RUNNING", None)],
    "forgotten_but_running_in_sacct": [attempt(None, sacct="RUNNING")],
    "forgotten_but_done": [attempt("RUNNING", None, writes=True)],
    "listed_late": [attempt(None, None, None, "RUNNING", "COMPLETED")],
    "wall_limit": [attempt(pending("QOSMaxWallDurationPerJobLimit"))],
    "invalid_account": [attempt(pending("InvalidAccount"))],
    "no_accounting": waits(pending("InvalidAccount", account="(null)")),
    "two_partitions": waits(pending("PartitionTimeLimit", partition="short,long")),
    "busy": waits(pending("QOSMaxJobsPerUserLimit")),
    "held": waits(pending("JobHeldAdmin")),
}
REFUSALS = {f"refused_{i}": "QOSMaxMemoryPerJob" for i in range(3)}


def play(folder, names, *arguments, succeeds=True, bundled=True, **plan):
    stand_ins = StandIns(folder / "slurm", **plan)
    options = {"stand_ins": stand_ins, "bundled": bundled, "SQUEUE_PARTITION": "another"}
    with ToyRun(folder, names, *arguments, **options) as toy:
        printed = toy.finish(succeeds)
    during, _, summary = printed.partition("did not finish:")
    return SimpleNamespace(folder=folder, slurm=stand_ins, during=during, summary=summary)


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    """One run in which every bundle meets another fate, with a request that the user fixed."""
    return play(
        tmp_path_factory.mktemp("faults"),
        [*ATTEMPTS, *REFUSALS],
        *["--set-resources", "second:runtime=9", "second:mem_mb=500"],
        succeeds=False,
        attempts=ATTEMPTS,
        refusals=REFUSALS,
    )


def requests(played, name):
    return [(job["minutes"], job["mb"]) for job in played.slurm.submitted(name)]


def title(played, name):
    return f"SLURM job {played.slurm.submitted(name)[-1]['id']} (1 first, 1 second)"


@pytest.mark.parametrize(
    ("name", "event", "later"),
    [
        ("time", "ran out of time", [(20, 500)]),
        ("time_then_forgotten", "ran out of time", [(20, 500)]),
        ("time_in_sacct", "ran out of time", [(20, 500)]),
        ("time_in_log", "ran out of time", [(20, 500)]),
        ("memory", "ran out of memory", [(10, 1000)]),
        ("memory_in_log", "ran out of memory", [(10, 1000)]),
        ("memory_then_time", "ran out of memory", [(10, 1000), (20, 1000)]),
        ("preempted", "was preempted", [(10, 500)]),
        ("node", "lost its node", [(10, 500)]),
        ("srun", "could not reach SLURM's controller", [(10, 500)]),
        ("launch", "lost its node", [(10, 500)]),
    ],
)
def test_a_setback_is_explained_and_submitted_again(faults, name, event, later):
    assert requests(faults, name) == [(10, 500), *later]
    first, (minutes, mb) = faults.slurm.submitted(name)[0]["id"], later[0]
    said = rf"job {first} \(.*\) {event} .* again with {minutes} min and {mb} MB.*/{first}\.log"
    assert re.search(said, faults.during)
    assert title(faults, name) not in faults.summary


@pytest.mark.parametrize(
    ("name", "said", "asked"),
    [
        (
            "time_always",
            "ran out of time (TIMEOUT) on attempt 4, with 80 min and 500 MB",
            [(10, 500), (20, 500), (40, 500), (80, 500)],
        ),
        (
            "memory_always",
            "ran out of memory (OUT_OF_MEMORY) on attempt 4, with 10 min and 4000 MB",
            [(10, 500), (10, 1000), (10, 2000), (10, 4000)],
        ),
        ("preempted_always", "was preempted (PREEMPTED) on attempt 6", [(10, 500)] * 6),
        ("error", "failed (FAILED). Its log is", [(10, 500)]),
        ("cancelled", "was cancelled (CANCELLED)", [(10, 500)]),
        ("cancelled_in_sacct", "was cancelled (CANCELLED by 0)", [(10, 500)]),
        ("forgotten", "failed (SLURM no longer lists it)", [(10, 500)]),
        ("forgotten_but_running_in_sacct", "failed (SLURM no longer lists it)", [(10, 500)]),
    ],
)
def test_a_failure_is_explained_at_once_and_at_the_end(faults, name, said, asked):
    assert requests(faults, name) == asked
    assert f"{title(faults, name)} {said}" in faults.during
    assert f"{title(faults, name)} {said}" in faults.summary


def test_an_error_comes_with_its_cause_and_only_a_failures_log_is_kept(faults):
    log = re.search(r"Its log is (\S+)\n    OSError: Disk quota\n", faults.during)[1]
    assert (faults.folder / log).exists()
    finished = faults.slurm.submitted("time")[-1]["id"]
    assert not (faults.folder / log).with_name(f"{finished}.log").exists()


@pytest.mark.parametrize(
    "name",
    [
        *["requeued", "forgotten_but_done", "listed_late", "no_accounting", "two_partitions"],
        *["busy", "held"],
    ],
)
def test_sound_work_is_left_alone(faults, name):
    (job,) = faults.slurm.submitted(name)
    assert job["id"] not in faults.slurm.notes("cancelled")
    assert (faults.folder / f"{name}.done").exists()
    assert title(faults, name) not in faults.summary


def test_what_can_never_start_is_cancelled(faults):
    stuck = [faults.slurm.submitted(name)[0]["id"] for name in ("wall_limit", "invalid_account")]
    held_after_launch = faults.slurm.submitted("launch")[0]["id"]
    assert set(faults.slurm.notes("cancelled")) == {*stuck, held_after_launch}
    for reason in ("QOSMaxWallDurationPerJobLimit", "InvalidAccount"):
        assert f"10 min and 500 MB in partition all ({reason})" in faults.summary


def test_a_hold_is_mentioned_once(faults):
    assert faults.during.count("(JobHeldAdmin)") == 1


def test_a_refusal_on_policy_is_no_submit_limit_and_is_printed_once(faults):
    assert sorted(faults.slurm.notes("refused")) == sorted(REFUSALS)
    assert faults.during.count("QOSMaxMemoryPerJob") == 1
    assert "3 times: SLURM refused a submission: QOSMaxMemoryPerJob; Batch job" in faults.summary


def test_a_mistyped_account_ends_a_run_of_bundles(tmp_path):
    played = play(tmp_path, "abc", "--default-resources", "slurm_account=fysics", succeeds=False)
    assert played.during.count("the account fysics was not accepted") == 1
    assert "Available accounts: physics" in played.summary
    assert not played.slurm.submitted()


def test_a_submit_limit_holds_submissions_back(tmp_path):
    attempts = {name: [attempt(*["RUNNING"] * 7, "COMPLETED")] for name in "abcde"}
    played = play(tmp_path, "abcde", places=2, attempts=attempts)
    assert played.during.count("QOSMaxSubmitJobPerUserLimit") == 1
    assert len(played.slurm.submitted()) == 5
    assert len(played.slurm.notes("refused")) <= 3  # the first, then one for each place at most


def test_a_submit_limit_that_others_fill_ends_the_run(tmp_path):
    played = play(tmp_path, "abc", places=0, succeeds=False)
    assert "3 times: SLURM refused a submission for QOSMaxSubmitJobPerUserLimit" in played.summary


def test_a_passing_outage_fails_nothing_even_on_another_cluster(tmp_path):
    elsewhere = ["--default-resources", "clusters=annex"]
    attempts = {"a": [attempt("RUNNING", "RUNNING", "COMPLETED")]}
    played = play(tmp_path, "a", *elsewhere, bundled=False, attempts=attempts, silent_polls=[2, 11])
    assert played.during.count("Unable to contact slurm controller") == 1
    assert len(played.slurm.submitted()) == 1


def test_a_lasting_outage_ends_the_run(tmp_path):
    played = play(tmp_path, "a", succeeds=False, silent_polls=[1, 10**6])
    assert "squeue gave no answer 12 times in a row (slurm_load_jobs error" in played.summary
    assert played.slurm.notes("cancelled") == ["1"]


def test_a_transient_error_of_every_command_fails_nothing(tmp_path):
    errors = {name: ["an unknown error"] for name in ("sacctmgr", "sshare", "sinfo", "scontrol")}
    errors |= {name: [SOCKET_TIMEOUT] * 2 for name in ("squeue", "sacct", "scancel")}
    errors["sbatch"] = [SBATCH_TIMEOUT]
    attempts = {
        "accepted": [attempt("RUNNING", "RUNNING", "COMPLETED", sbatch_error=SBATCH_TIMEOUT)],
        "forgotten": [attempt(None, writes=True, sbatch_error="")],
        "launch": ATTEMPTS["launch"],
        "time_in_sacct": ATTEMPTS["time_in_sacct"],
    }
    account = ["--default-resources", "slurm_account=physics"]
    played = play(tmp_path, attempts, *account, attempts=attempts, errors=errors)
    assert Counter(played.slurm.notes("errors")) == {k: len(v) for k, v in errors.items()}
    submissions = Counter(job["name"] for job in played.slurm.submitted())
    assert submissions == {"accepted": 1, "forgotten": 1, "launch": 2, "time_in_sacct": 2}
    assert played.slurm.notes("cancelled") == [played.slurm.submitted("launch")[0]["id"]]
    assert "Traceback" not in played.during
    # The adopted job's log was found, and deleted on its success.
    assert not list(
        tmp_path.glob(f".snakemake/**/{played.slurm.submitted('accepted')[0]['id']}.log")
    )


def test_a_job_that_appears_after_its_retry_is_cancelled_and_not_taken_for_another(tmp_path):
    # Job 1 is first listed when job 3, the other bundle's, is unconfirmed. Job 3 is never listed.
    late = attempt("RUNNING", sbatch_error=SBATCH_TIMEOUT, listed_after=2)
    played = play(tmp_path, "ab", attempts={name: [late, COMPLETES] for name in "ab"})
    assert len(played.slurm.submitted("a")) == len(played.slurm.submitted("b")) == 2
    assert played.slurm.notes("cancelled") == ["1"]


def test_a_lasting_error_of_an_unknown_kind_is_retried_only_a_few_times(tmp_path):
    played = play(tmp_path, "abc", succeeds=False, errors={"sinfo": ["No such thing"] * 99})
    assert re.search("3 times: SLURM took no submission for 5 polls: .*No such", played.summary)


def test_a_lasting_sbatch_error_ends_the_run_and_names_the_jobs_to_cancel(tmp_path):
    errors = {"sbatch": [SBATCH_TIMEOUT] * 99, "squeue": [SOCKET_TIMEOUT] * 99}
    played = play(tmp_path, "abc", succeeds=False, errors=errors)
    assert "3 times: SLURM took no submission for 12 polls: Batch job" in played.summary
    assert played.slurm.notes("errors").count("sbatch") == 1  # squeue never ruled out a job
    assert re.search(r"Run `scancel --name [\w-]+`", played.during)


def test_an_interrupt_cancels_an_unconfirmed_job_despite_a_failing_scancel(tmp_path):
    attempts = {"a": [attempt("RUNNING", sbatch_error=SBATCH_TIMEOUT)]}
    errors = {"scancel": [SOCKET_TIMEOUT] * 2}
    stand_ins = StandIns(tmp_path / "slurm", attempts=attempts, errors=errors)
    with ToyRun(tmp_path, "a", stand_ins=stand_ins) as toy:
        wait_until(stand_ins.submitted)
        toy.process.send_signal(signal.SIGINT)
        toy.finish(succeeds=False)
    assert stand_ins.notes("cancelled") == ["1"]


def test_an_earlier_runs_output_does_not_pass_for_a_forgotten_job(tmp_path):
    (tmp_path / "a.done").touch()
    plan = {"attempts": {"a": [attempt(None)]}}
    played = play(tmp_path, "a", "--forceall", bundled=False, succeeds=False, **plan)
    assert "SLURM job 1 (single) failed (SLURM no longer lists it)" in played.summary


def test_an_interrupt_cancels_what_is_queued_and_submits_no_more(tmp_path):
    attempts = {name: [attempt("RUNNING")] for name in "abc"}
    stand_ins = StandIns(tmp_path / "slurm", attempts=attempts, places=2)
    with ToyRun(tmp_path, "abc", stand_ins=stand_ins) as toy:
        wait_until(lambda: stand_ins.notes("refused"))
        toy.process.send_signal(signal.SIGINT)
        toy.finish(succeeds=False)
    assert sorted(stand_ins.notes("cancelled")) == ["1", "2"]
    assert len(stand_ins.notes("refused")) == 1


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (f"{STARTED}The config changed.\n{REPORTED}", ["The config changed."]),
        (f"{STARTED}{TRACEBACK}KeyError: 'y1'\n{REPORTED}{TRACEBACK}", ["KeyError: 'y1'"]),
        (f"{TRACEBACK}ImportError: no numba\n", ["ImportError: no numba"]),
        (f"{STARTED}WorkflowError:\nNo such file\n", ["WorkflowError:", "No such file"]),
        ("sh: python: not found\n", ["sh: python: not found"]),
        ("", []),
    ],
)
def test_the_cause_is_found_in_a_log(log, cause):
    assert slurm.cause_in(log) == cause


@pytest.mark.parametrize("limit", ["AssocMaxSubmitJobLimit", "AssocGrpSubmitJobsLimit"])
def test_other_submit_limits_are_known(limit):
    assert slurm.submit_limit(f"{limit}; Batch job submission failed") == limit
