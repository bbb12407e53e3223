"""Plays SLURM's commands from a plan, and runs no job: slurm_stand_in.py FOLDER COMMAND ...

FOLDER/plan.json may hold:
- attempts: by a toy job's name, what becomes of each attempt; the last is repeated. Each has
  `queue`, squeue's answers in turn (null once it has forgotten the job), and perhaps `sacct`,
  `log` and `writes`. By default a job completes at once. With `sbatch_error`, sbatch fails with
  that message although it has queued the job, which squeue lists only once `listed_after` more
  jobs have been submitted.
- errors: by command, the messages with which its first calls fail, having done nothing.
- refusals: by name, what sbatch says.
- outputs: files that appear with the first submission, for a workflow other than the toy one.
- places: how many jobs may be queued.
- silent_polls: the range of squeue's calls that fail.
"""

import json
import os
import re
import sys
from pathlib import Path

POLICY = (
    "Batch job submission failed: Job violates accounting/QOS policy "
    "(job submit limit, user's size and/or time limits)"
)


def note(folder, kind, entry):
    with (folder / kind).open("a") as notes:
        notes.write(json.dumps(entry) + "\n")


def notes(folder, kind):
    path = folder / kind
    # The last piece is empty, or is a line that another command is still writing.
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]


def sbatch(folder, plan, arguments):
    def option(flag):
        return arguments[arguments.index(flag) + 1] if flag in arguments else None

    named = re.search(r":name=(\w+)", arguments[-1])
    name, jobs = named and named[1], notes(folder, "submitted")
    refusal = plan.get("refusals", {}).get(name)
    if len(jobs) - len(set(notes(folder, "completed"))) >= plan.get("places", 1000):
        refusal = "QOSMaxSubmitJobPerUserLimit"
    if refusal:
        note(folder, "refused", name)
        sys.exit(f"sbatch: error: {refusal}\nsbatch: error: {POLICY}")
    for output in [] if jobs else map(Path, plan.get("outputs", [])):
        output.parent.mkdir(parents=True, exist_ok=True)
        output.touch()
    attempts = plan.get("attempts", {}).get(name, [{"queue": ["COMPLETED"]}])
    attempt = attempts[min(sum(job["name"] == name for job in jobs), len(attempts) - 1)]
    job = {"id": str(len(jobs) + 1), "name": name, "cluster": option("--clusters")}
    Path(option("--output").replace("%j", job["id"])).write_text(attempt.get("log", ""))
    request = {"minutes": int(option("-t")), "mb": int(option("--mem"))}
    note(folder, "submitted", job | request | attempt | {"comment": option("--comment")})
    if "sbatch_error" in attempt:
        sys.exit(attempt["sbatch_error"])
    print(job["id"])


def squeue(folder, plan, arguments):
    note(folder, "polls", None)
    if len(notes(folder, "polls")) in range(*plan.get("silent_polls", [0])):
        sys.exit("slurm_load_jobs error: Unable to contact slurm controller (connect failure)")
    cluster = arguments[arguments.index("--clusters") + 1] if "--clusters" in arguments else None
    listed = notes(folder, "listed")
    jobs = notes(folder, "submitted")
    for job in jobs:
        if job["cluster"] != cluster or "SQUEUE_PARTITION" in os.environ:
            continue
        if len(jobs) < int(job["id"]) + job.get("listed_after", 0):
            continue
        note(folder, "listed", job["id"])
        turn = listed.count(job["id"])
        answer = job["queue"][min(turn, len(job["queue"]) - 1)]
        if turn == len(job["queue"]) - 1 and job.get("writes", answer == "COMPLETED"):
            note(folder, "completed", job["id"])
            for suffix in ("first", "done"):
                Path(f"{job['name']}.{suffix}").touch()
        if answer:
            state_reason_account_partition = f"{answer}|||".split("|")[:4]
            print("|".join([job["id"], *state_reason_account_partition, job["comment"]]))


def sacct(folder, plan, arguments):
    if "--jobs" not in arguments:
        sys.exit("Slurm accounting storage is disabled")
    for job in notes(folder, "submitted"):
        if "sacct" in job and job["id"] in arguments[arguments.index("--jobs") + 1].split(","):
            print(f"{job['id']}|{job['sacct']}")


def scancel(folder, plan, arguments):
    for job in arguments:
        note(folder, "cancelled", job)


FIXED_OUTPUTS = {
    "sinfo": "all*",
    "sacctmgr": "physics",
    "sshare": "",
    "scontrol": "MinJobAge = 300 sec",
}
COMMANDS = {command.__name__: command for command in (sbatch, squeue, sacct, scancel)}


def play_command(folder, name, arguments):
    plan = json.loads((folder / "plan.json").read_text())
    errors = plan.get("errors", {}).get(name, [])
    if (failure_count := notes(folder, "errors").count(name)) < len(errors):
        note(folder, "errors", name)
        sys.exit(errors[failure_count])
    if name in FIXED_OUTPUTS:
        print(FIXED_OUTPUTS[name])
    else:
        COMMANDS[name](folder, plan, arguments)


if __name__ == "__main__":
    play_command(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
