"""What is sent to SLURM, and what is known of it through all its attempts."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo

from aqcfa.study.running.slurm import Ending, SbatchCall, Status

FORGOTTEN = Status("FORGOTTEN")


class Request(dict[str, Any]):
    """A job's resources, which the plugin reads both by key and as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def __str__(self) -> str:
        time = f"{self['runtime']} min" if self.get("runtime") else "the default time"
        if self.get("mem_mb_per_cpu"):
            return f"{time} and {self['mem_mb_per_cpu']} MB per core"
        memory = f"{self['mem_mb']} MB" if self.get("mem_mb") else "the default memory"
        return f"{time} and {memory}"


@dataclass
class UnconfirmedAttempt:
    """A call of `sbatch` that failed without telling whether the job was queued."""

    call: SbatchCall | None
    polls_without_job: int = 0


@dataclass(eq=False)
class Submission:
    """A job or a bundle of jobs, through all its attempts.

    The plugin takes it for the job, and so sends its request in place of the job's resources.
    """

    job: Any
    resources: Request
    setbacks: Counter[Ending] = field(default_factory=Counter)
    output_dates: list[int | None] = field(default_factory=list)
    sent: SubmittedJobInfo | None = None
    unconfirmed: UnconfirmedAttempt | None = None
    status: Status | None = None
    polls_with_status: int = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self.job, name)

    @property
    def rule(self) -> SimpleNamespace:
        """The plugin's handler of errors names the rule, which a bundle lacks."""
        return SimpleNamespace(name=self.job.name)

    @property
    def wildcards(self) -> Iterable[str]:
        """The plugin puts these in the job's comment, which must tell one bundle from another."""
        return [str(self.job.jobid)[:8]] if self.job.is_group() else list(self.job.wildcards)

    @property
    def contents(self) -> str:
        if not self.job.is_group():
            return str(self.job.name)
        rules = Counter(member.name for member in self.job)
        return ", ".join(f"{count} {rule}" for rule, count in rules.items())

    @property
    def cluster(self) -> str | None:
        names = (self.resources.get(key) for key in ("cluster", "clusters", "slurm_cluster"))
        return next((str(name) for name in names if name), None)

    def date_outputs(self) -> list[int | None]:
        return [_date(Path(output)) for output in self.job.output]

    def wrote_its_outputs(self) -> bool:
        """Under --forceall, an output that exists may be an earlier run's."""
        dates = zip(self.output_dates, self.date_outputs(), strict=True)
        return all(now not in (None, before) for before, now in dates)

    def observe(self, status: Status) -> Status:
        """Count the polls that agree. An ending stands though SLURM has since forgotten it."""
        if status == FORGOTTEN and self.status and self.status.ending:
            status = self.status
        agrees = self.status and self.status.state == status.state
        if agrees and status.state == "PENDING":
            agrees = self.status == status
        self.polls_with_status = self.polls_with_status + 1 if agrees else 1
        self.status = status
        return status


def _date(path: Path) -> int | None:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return None
