"""Asking SLURM about submissions, and reading its answers and logs."""

import os
import re
import shlex
import subprocess
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import NamedTuple

_ANSWER_SECONDS = 60
_LOG_BYTES = 2**20
_CAUSE_LINES = 6


class Ending(Enum):
    """How a submission ended. The value completes a sentence about it."""

    FINISHED = "finished"
    TIME = "ran out of time"
    MEMORY = "ran out of memory"
    PREEMPTED = "was preempted"
    NODE = "lost its node"
    CONNECTION = "could not reach SLURM's controller"
    CANCELLED = "was cancelled"
    DEADLINE = "missed its deadline"
    ERROR = "failed"


_ENDINGS = {
    "COMPLETED": Ending.FINISHED,
    "TIMEOUT": Ending.TIME,
    "OUT_OF_MEMORY": Ending.MEMORY,
    "PREEMPTED": Ending.PREEMPTED,
    "NODE_FAIL": Ending.NODE,
    "BOOT_FAIL": Ending.NODE,
    "CANCELLED": Ending.CANCELLED,
    "DEADLINE": Ending.DEADLINE,
    "FAILED": Ending.ERROR,
    "SPECIAL_EXIT": Ending.ERROR,
}
# How SLURM's commands report an overloaded, restarting or unreachable daemon.
_TRANSIENT_ERROR = (
    r"[Tt]imed out|Unable to contact|[Cc]onnection (failure|refused|reset)|persistent connection"
    r"|Zero Bytes were transmitted|Transport endpoint|Message (send|receive) failure"
    r"|Unexpected (message received|missing socket)|Protocol authentication error|in standby mode"
    r"|temporarily unavailable|try again|Problem talking to the database"
)
# In this order, since SLURM also logs a cancellation for each of the others.
_WORDS_IN_LOGS = {
    Ending.TIME: r"DUE TO TIME LIMIT",
    Ending.PREEMPTED: r"DUE TO PREEMPTION",
    Ending.NODE: r"DUE TO NODE FAILURE",
    Ending.MEMORY: r"oom[-_]kill event|Out Of Memory|[Ee]xceeded (\w+ )?memory limit|MemoryError",
    Ending.CANCELLED: r"\*\*\* JOB \d+ ON \S+ CANCELLED AT",
    Ending.CONNECTION: rf"srun: error: Unable to (confirm|create).*({_TRANSIENT_ERROR})",
}
# Limits on one job, unlike those on a user's or a group's total, are not met by waiting.
_NEVER_CLEARS = re.compile(
    r"Partition(TimeLimit|Config)|Invalid(Account|QOS)|(Account|QOS)NotAllowed|BadConstraints"
    r"|DependencyNeverSatisfied|MaxMemPerLimit|QOSMin\w+|(QOS|Assoc)Max\w+Per(Job|Node)\w*"
)
_WAITS_FOR_A_PERSON = re.compile(r"JobHeld|JobHold|Partition|ReqNodeNotAvail")
_SUBMIT_LIMIT = re.compile(r"\w*(?:Max|Grp)SubmitJob\w*")
# What a job says lies between Snakemake's last line of progress and its report of the failure.
_PROGRESS = re.compile(r"^(?:Reason: | +resources: |\d+ of \d+ steps|Building DAG).*", re.M)
_REPORT_OF_A_FAILURE = re.compile(r"^(?:\w+ in (?:rule|group) |RuleException|WorkflowError)", re.M)


class NoAnswerError(Exception):
    """One of SLURM's commands failed."""


@dataclass(frozen=True)
class Status:
    state: str
    reason: str = ""
    account: str = ""
    partition: str = ""
    comment: str = ""

    @property
    def ending(self) -> Ending | None:
        # sacct writes "CANCELLED by 0".
        return _ENDINGS.get(self.state.partition(" ")[0])

    @property
    def cannot_start(self) -> bool:
        if self.state != "PENDING":
            return False
        # Without accounting, some versions give this reason for jobs that then run.
        if self.reason == "InvalidAccount" and self.account in ("", "(null)"):
            return False
        # The reason may hold in only one of several partitions.
        return "," not in self.partition and bool(_NEVER_CLEARS.fullmatch(self.reason))

    @property
    def failed_to_launch(self) -> bool:
        """After a fault on the node, SLURM holds the job until someone releases it."""
        return "requeued held" in self.reason.replace("_", " ")

    @property
    def waits_for_a_person(self) -> bool:
        return self.state == "PENDING" and bool(_WAITS_FOR_A_PERSON.match(self.reason))


def queued(run_name: str, cluster: str | None) -> dict[str, Status]:
    """Return, by id, the run's jobs that the controller remembers. It forgets ended ones soon."""
    fields = "--format=%i|%T|%r|%a|%P|%k"
    return _ask(["squeue", "--all", "--array", "--states=all", "--name", run_name, fields], cluster)


def recorded(ids: Collection[str], cluster: str | None) -> dict[str, Status]:
    """Return, by id, the endings that the accounts hold, on a cluster that keeps any."""
    command = ["sacct", "-X", "--parsable2", "--jobs", ",".join(ids), "--format=JobID,State"]
    try:
        return {job: status for job, status in _ask(command, cluster).items() if status.ending}
    except NoAnswerError:
        return {}


def _ask(command: list[str], cluster: str | None) -> dict[str, Status]:
    output = run_command([*command, "--noheader", *get_cluster_option(cluster)])
    rows = (line.strip().split("|") for line in output.splitlines() if "|" in line)
    return {row[0]: Status(*row[1:6]) for row in rows}


def get_cluster_option(cluster: str | None) -> list[str]:
    return ["--clusters", cluster] if cluster else []


def run_command(command: list[str]) -> str:
    """Return the standard output of one of SLURM's commands, or raise NoAnswerError."""
    # A user's standing filters, such as SQUEUE_PARTITION, would hide jobs.
    filters = ("SQUEUE_", "SCANCEL_")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(filters)}
    try:
        done = subprocess.run(
            command,
            env=environment,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_ANSWER_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise NoAnswerError(f"no reply in {_ANSWER_SECONDS} seconds") from None
    except OSError as error:
        raise NoAnswerError(str(error)) from None
    if done.returncode:
        raise NoAnswerError(_one_line(done.stderr))
    return done.stdout


class SbatchCall(NamedTuple):
    """What identifies a job whose id `sbatch` never printed."""

    log_template: str  # with %j for the id
    comment: str

    def could_have_queued(self, status: Status) -> bool:
        """Some clusters overwrite the plugin's comment, which begins with `rule_`."""
        return status.comment == self.comment or not status.comment.startswith("rule_")


def parse_sbatch_call(message: str) -> SbatchCall | None:
    """Read the command that the plugin's error message quotes. It quotes none for an array."""
    options = re.search(
        r"sbatch call:.* --output (.+?) --export=ALL --comment (\S+)", message, re.S
    )
    return SbatchCall(*(shlex.split(value)[0] for value in options.groups())) if options else None


def is_transient(reason: str) -> bool:
    return bool(re.search(_TRANSIENT_ERROR, reason))


def is_outcome_unknown(reason: str) -> bool:
    """Say whether the controller may have queued a job although `sbatch` failed for `reason`.

    The reason is empty if `sbatch` was killed, and the plugin withholds it for an array.
    """
    return is_transient(reason) or not reason or "failed array sbatch submission" in reason


def refusal(message: str) -> str:
    """Keep the reason from the plugin's message, which also quotes the whole sbatch command."""
    quoted = re.search(r"The error message was '(.*?)'\.\n +sbatch call:", message, re.DOTALL)
    return _one_line(quoted[1].replace("sbatch: error: ", "") if quoted else message)


def submit_limit(reason: str) -> str | None:
    """Name the limit on queued jobs that a refusal cites. Its line on policy has other causes."""
    named = _SUBMIT_LIMIT.search(reason)
    return named[0] if named else None


def _one_line(text: str) -> str:
    lines = (line.strip().rstrip(".") for line in text.splitlines())
    return "; ".join(filter(None, lines)).replace(":;", ":")


def read_log(path: Path) -> str:
    try:
        with path.open("rb") as log:
            log.seek(max(0, path.stat().st_size - _LOG_BYTES))
            return log.read().decode(errors="replace")
    except OSError:
        return ""


def ending_in(log: str) -> Ending | None:
    """The work runs in a step, and a job whose step SLURM kills may show as merely FAILED."""
    return next((end for end, words in _WORDS_IN_LOGS.items() if re.search(words, log)), None)


def cause_in(log: str) -> list[str]:
    """Return what the first job to fail said last, or else the log's last lines."""
    report = _REPORT_OF_A_FAILURE.search(log)
    lines = _telling_lines(_PROGRESS.split(log[: report.start()])[-1] if report else log)
    if any(line.startswith("Traceback") for line in lines):
        last_frame = max((i for i, line in enumerate(lines) if line[0] == " "), default=0)
        lines = lines[last_frame + 1 :]
    if report and not lines:
        return _telling_lines(log[report.start() :])[:_CAUSE_LINES]
    return lines[-_CAUSE_LINES:]


def _telling_lines(text: str) -> list[str]:
    """Leave out blank lines and Snakemake's time stamps."""
    return [line for line in text.splitlines() if not re.fullmatch(r"\s*(\[[\w :]+\])?", line)]
