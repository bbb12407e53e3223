"""Snakemake's SLURM executor, made to see every submission to its end and to say why one failed.

The plugin still builds and sends each submission. docs/cluster.md lists what follows a fault.
"""

import asyncio
import shlex
import textwrap
import threading
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from snakemake_executor_plugin_slurm import Executor as PluginExecutor
from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo
from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

from aqcfa.study.running import slurm
from aqcfa.study.running.cancellation import CancellationQueue
from aqcfa.study.running.slurm import Ending, Status
from aqcfa.study.running.submissions import FORGOTTEN, Request, Submission, UnconfirmedAttempt

RESUBMISSIONS = {
    Ending.TIME: 3,
    Ending.MEMORY: 3,
    Ending.PREEMPTED: 5,
    Ending.NODE: 5,
    Ending.CONNECTION: 5,
}
_DOUBLED = {Ending.TIME: ["runtime"], Ending.MEMORY: ["mem_mb", "mem_mb_per_cpu"]}

# How many polls in a row must agree before something is believed.
POLLS_FOR_AN_ENDING = 2  # SLURM may yet requeue the job, and its log may be late
POLLS_FOR_A_LOST_JOB = 3  # an overloaded controller may queue a job after sbatch has timed out
POLLS_FOR_A_DEAD_END = 5
POLLS_FOR_AN_OUTAGE = 240
_SLOWEST_POLL_SECONDS = 60
FINAL_RETRY_SECONDS = (2, 4, 8)  # the waits before scancel is retried once the polls have ended

_UNANSWERED = "UNANSWERED"

# What squeue lists on one cluster, by id.
_Listing = dict[str, Status] | slurm.NoAnswerError


def install() -> None:
    """Serve `--executor slurm` with this module's executor, under the plugin's settings."""
    ExecutorPluginRegistry().get_plugin("slurm").executor = Executor


class Executor(PluginExecutor):
    def __init__(self, workflow: Any, logger: Any) -> None:
        # The base class starts the polling thread, which shares all this with those that submit.
        self._guard = threading.RLock()
        self._submissions: dict[Any, Submission] = {}
        self._held_back: deque[Submission] = deque()
        self._limit = ""
        self._refusals_with_none_queued = 0
        self._submit_error = ""  # why submissions are held back, if not for a limit
        self._polls_with_submit_error = 0
        self._retries_with_unknown_error = 0
        self._known_jobs: set[tuple[str | None, str]] = set()  # by cluster and id
        self._unconfirmed_clusters: set[str | None] = set()  # these may have unknown jobs
        self._cancellations = CancellationQueue()
        self._accounts: dict[Any, str] = {}
        self._failures: dict[Any, str] = {}
        self._said: set[str] = set()
        self._interrupted = False
        super().__init__(workflow, logger)

    # Submitting

    def run_job(self, job: Any) -> None:
        with self._guard:
            self._submit(self._submission_of(job))

    def run_array_jobs(self, jobs: list[Any]) -> None:
        with self._guard:  # or a poll could take its tasks for duplicates before they are reported
            super().run_array_jobs(jobs)

    def _submission_of(self, job: Any) -> Submission:
        if isinstance(job, Submission):
            return job
        if job not in self._submissions:
            self._failures.pop(job, None)  # --retries is trying it again
            submission = self._submissions[job] = Submission(job, Request(job.resources.items()))
            submission.output_dates = submission.date_outputs()
        return self._submissions[job]

    def _submit(self, submission: Submission) -> None:
        if self._held_back:
            self._held_back.append(submission)
        else:
            self._send(submission)

    def _send(self, submission: Submission) -> None:
        if self._interrupted:
            return
        try:
            # The plugin would log a traceback if sacctmgr or sinfo failed inside `run_job`.
            next(self.get_account_arg(submission))
            self.get_partition_arg(submission)
            super().run_job(submission)
        except Exception as error:  # the plugin's pool would swallow it, and the run would hang
            if isinstance(error, WorkflowError) and "appears to be invalid" not in str(error):
                self._retry_later(submission, slurm.refusal(str(error)))
            else:
                self.report_job_error(SubmittedJobInfo(submission), str(error))

    def get_account_arg(self, job: Any) -> Iterator[str]:
        """Check an account until it is accepted, not with every submission."""
        account = job.resources.get("slurm_account")
        if account not in self._accounts:
            try:
                self._accounts[account] = next(super().get_account_arg(job))
            except WorkflowError as error:
                named = f"the account {account}" if account else "your default account"
                raise WorkflowError(f"{named} was not accepted. {error}") from None
        yield self._accounts[account]

    def format_job_exec(self, job: Any) -> str:
        return str(super().format_job_exec(job.job if isinstance(job, Submission) else job))

    def report_job_submission(self, job_info: SubmittedJobInfo, register_job: bool = True) -> None:
        with self._guard:
            submission = self._submission_of(job_info.job)
            job_info.job = submission.job
            submission.sent, submission.status = job_info, None
            self._known_jobs.add((submission.cluster, _slurm_id(submission)))
            self._refusals_with_none_queued = 0
            self._clear_submit_error()
            self.logger.info(f"{_title(submission)} asks for {submission.resources}.")
            super().report_job_submission(job_info, register_job)

    def report_job_error(self, job_info: SubmittedJobInfo, msg: str = "", **_: Any) -> None:
        """Take a refusal. The plugin reports nothing else here, since it does not poll."""
        with self._guard:
            submission, reason = self._submission_of(job_info.job), slurm.refusal(msg)
            if limit := slurm.submit_limit(reason):
                self._limit = limit
                self._clear_submit_error()
                self._held_back.appendleft(submission)
                self._say_once(
                    f"SLURM's limit on queued jobs is reached ({limit}). "
                    "The other submissions are held back, and go in as places come free."
                )
            elif slurm.is_outcome_unknown(reason):
                submission.unconfirmed = UnconfirmedAttempt(slurm.parse_sbatch_call(msg))
                self._unconfirmed_clusters.add(submission.cluster)
                self._retry_later(submission, reason or "sbatch gave no reason")
            else:
                self._clear_submit_error()
                self._fail(submission, f"SLURM refused a submission: {reason}.")

    def _retry_later(self, submission: Submission, reason: str) -> None:
        self._limit = ""
        self._submit_error = reason
        self._held_back.appendleft(submission)
        self._say_once(f"A submission failed, and will be retried: {reason}.")

    def _clear_submit_error(self) -> None:
        self._submit_error = ""
        self._polls_with_submit_error = 0
        self._retries_with_unknown_error = 0

    def _send_held_back(self) -> None:
        while self._held_back and not self._held_back[0].unconfirmed:
            waiting = len(self._held_back)
            self._send(self._held_back.popleft())
            if len(self._held_back) == waiting:
                if self._submit_error and not slurm.is_transient(self._submit_error):
                    self._retries_with_unknown_error += 1
                break
        if not self._held_back:
            self._clear_submit_error()
        elif self._submit_error:
            self._polls_with_submit_error += 1
            if (
                self._polls_with_submit_error >= POLLS_FOR_AN_OUTAGE
                or self._retries_with_unknown_error >= POLLS_FOR_A_DEAD_END
            ):
                self._fail_held_back(
                    f"SLURM took no submission for {self._polls_with_submit_error} polls: "
                    f"{self._submit_error}."
                )
        elif self._limit and not self._in_the_queue():
            self._refusals_with_none_queued += 1
            if self._refusals_with_none_queued >= POLLS_FOR_A_DEAD_END:
                self._fail_held_back(
                    f"SLURM refused a submission for {self._limit}, though this run has nothing "
                    "queued. Other jobs of yours or of your account may fill the limit."
                )

    def _fail_held_back(self, message: str) -> None:
        self._clear_submit_error()
        while self._held_back:
            self._fail(self._held_back.popleft(), message)

    def _in_the_queue(self) -> list[SubmittedJobInfo]:
        return [submission.sent for submission in self._submissions.values() if submission.sent]

    # Watching

    async def check_active_jobs(
        self, active_jobs: list[SubmittedJobInfo]
    ) -> AsyncIterator[SubmittedJobInfo]:
        # In a thread without an event loop, as Snakemake expects of whatever submits.
        unfinished = await asyncio.to_thread(self._poll, active_jobs)
        pause = self.workflow.executor_settings.init_seconds_before_status_checks
        if unfinished and len(unfinished) == len(active_jobs):
            longer = min(1.1 * self.next_seconds_between_status_checks, _SLOWEST_POLL_SECONDS)
            pause = max(pause, longer)
        self.next_seconds_between_status_checks: float = pause
        for job_info in unfinished:
            yield job_info

    def _poll(self, active_jobs: list[SubmittedJobInfo]) -> list[SubmittedJobInfo]:
        with self._guard:
            watched = [self._submissions[job_info.job] for job_info in active_jobs]
            clusters = {submission.cluster for submission in watched} | self._unconfirmed_clusters
        listings = {cluster: self._list_jobs(cluster) for cluster in clusters}
        statuses = _get_statuses(watched, listings)
        with self._guard:
            if self._interrupted:
                return []
            self._resolve_unknown_jobs(listings)
            for submission in watched:
                self._act_on(submission, submission.observe(statuses[submission]))
            self._cancellations.cancel_all()
            pairs = zip(watched, active_jobs, strict=True)
            unfinished = [job_info for submission, job_info in pairs if submission.sent is job_info]
            has_free_slot = len(unfinished) < len(active_jobs) or not self._in_the_queue()
            if has_free_slot or not self._limit:
                self._send_held_back()
        return unfinished

    def _list_jobs(self, cluster: str | None) -> _Listing:
        try:
            return slurm.queued(self.run_uuid, cluster)
        except slurm.NoAnswerError as error:
            return error

    def _resolve_unknown_jobs(self, listings: dict[str | None, _Listing]) -> None:
        """Adopt each job that a failed `sbatch` queued, or cancel it if it has been replaced."""
        for cluster, listing in listings.items():
            if cluster not in self._unconfirmed_clusters or not isinstance(listing, dict):
                continue
            for submission in [one for one in self._held_back if one.cluster == cluster]:
                self._confirm_attempt(submission, listing)
            for slurm_id, status in self._select_unknown_jobs(cluster, listing).items():
                self._known_jobs.add((cluster, slurm_id))
                if not status.ending:
                    self.logger.warning(
                        f"Cancelling SLURM job {slurm_id}, left by a failed sbatch."
                    )
                    self._cancellations.add(slurm_id, cluster)

    def _select_unknown_jobs(
        self, cluster: str | None, listing: dict[str, Status]
    ) -> dict[str, Status]:
        return {key: one for key, one in listing.items() if (cluster, key) not in self._known_jobs}

    def _confirm_attempt(self, submission: Submission, listing: dict[str, Status]) -> None:
        """Find an unconfirmed attempt's job, or release it for a retry once it seems lost."""
        if not (attempt := submission.unconfirmed):
            return
        for slurm_id, status in self._select_unknown_jobs(submission.cluster, listing).items():
            if attempt.call and slurm_id.isdecimal() and attempt.call.could_have_queued(status):
                submission.unconfirmed = None
                self._held_back.remove(submission)
                log = {"slurm_logfile": Path(attempt.call.log_template.replace("%j", slurm_id))}
                self.report_job_submission(SubmittedJobInfo(submission, slurm_id, log))
                self.logger.warning(f"{_title(submission)} was queued despite the error.")
                return
        attempt.polls_without_job += 1
        if attempt.polls_without_job >= POLLS_FOR_A_LOST_JOB:
            submission.unconfirmed = None
            if submission.wrote_its_outputs():  # it ran, and was forgotten, during an outage
                self._held_back.remove(submission)
                self._clear_submit_error()
                self.report_job_success(self._release(submission))

    def _act_on(self, submission: Submission, status: Status) -> None:
        polls = submission.polls_with_status
        if status.ending is Ending.FINISHED:
            self._succeed(submission)
        elif status.ending:
            if polls >= POLLS_FOR_AN_ENDING:
                self._after_ending(submission, status.ending, status.state)
        elif status.state == _UNANSWERED:
            self._say_once(f"squeue does not answer ({status.reason}). The run waits for it.")
            if polls >= POLLS_FOR_AN_OUTAGE:
                self._withdraw(submission)
                self._fail(
                    submission,
                    f"squeue gave no answer {polls} times in a row ({status.reason}).",
                )
        elif status == FORGOTTEN and polls >= POLLS_FOR_AN_ENDING:
            if submission.wrote_its_outputs():
                self._succeed(submission)
            elif polls >= POLLS_FOR_A_DEAD_END:
                self._after_ending(submission, Ending.ERROR, "SLURM no longer lists it")
        elif polls < POLLS_FOR_A_DEAD_END:
            return
        elif status.failed_to_launch:
            self._withdraw(submission)
            self._after_ending(submission, Ending.NODE, status.reason)
        elif status.cannot_start:
            self._withdraw(submission)
            self._fail(
                submission,
                f"SLURM would never start a submission that asks for {submission.resources} in "
                f"partition {status.partition} ({status.reason}), so it was cancelled.",
            )
        elif status.waits_for_a_person:
            self._say_once(
                f"SLURM keeps a submission waiting ({status.reason}). The run waits with it."
            )

    def _after_ending(self, submission: Submission, ending: Ending, state: str) -> None:
        path = _log_path(submission)
        log = slurm.read_log(path)
        if ending in (Ending.ERROR, Ending.CANCELLED):
            ending = slurm.ending_in(log) or ending
        event = f"{_title(submission)} {ending.value} ({state})"
        where = f"Its log is {path}" if log else f"It wrote nothing to {path}"
        doubled = [name for name in _DOUBLED.get(ending, []) if submission.resources.get(name)]
        can_help = ending in RESUBMISSIONS and (doubled or ending not in _DOUBLED)
        if can_help and submission.setbacks[ending] < RESUBMISSIONS[ending]:
            submission.setbacks[ending] += 1
            submission.resources.update({name: 2 * submission.resources[name] for name in doubled})
            self.logger.warning(
                f"{event}, and is submitted again with {submission.resources}. {where}"
            )
            submission.sent = None
            self._submit(submission)
            return
        if ending in RESUBMISSIONS:
            attempt = submission.setbacks.total() + 1
            event += f" on attempt {attempt}, with {submission.resources}"
        cause = slurm.cause_in(log) if ending is Ending.ERROR else []
        self._fail(submission, "\n    ".join([f"{event}. {where}", *cause]))

    def _withdraw(self, submission: Submission) -> None:
        self._cancellations.add(_slurm_id(submission), submission.cluster)

    # Ending

    def _succeed(self, submission: Submission) -> None:
        if not self.workflow.executor_settings.keep_successful_logs:
            with suppress(OSError):
                _log_path(submission).unlink()
        self.report_job_success(self._release(submission))

    def _fail(self, submission: Submission, account_of_it: str) -> None:
        if account_of_it not in self._failures.values():
            self.logger.error(account_of_it)
        self._failures[submission.job] = account_of_it
        super().report_job_error(self._release(submission))

    def _release(self, submission: Submission) -> SubmittedJobInfo:
        del self._submissions[submission.job]
        job_info, submission.sent = submission.sent, None
        return job_info or SubmittedJobInfo(submission.job)

    def print_job_error(self, job_info: SubmittedJobInfo, msg: str | None = None, **_: Any) -> None:
        """Snakemake would list every job of a bundle as failed, twice over and with no reason."""

    def _say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self.logger.warning(message)

    def cancel_jobs(self, active_jobs: list[SubmittedJobInfo]) -> None:
        # Snakemake's list is empty during a poll, and more may be on their way to sbatch.
        self._interrupted = True
        with self._guard:
            self._held_back.clear()
            for submission in self._submissions.values():
                if submission.sent:
                    self._withdraw(submission)
            self._cancellations.cancel_all()

    def _cancel_remaining_jobs(self) -> list[str]:
        """Cancel what the run would leave in the queue. Return a message for each failure."""
        listings = {cluster: self._list_jobs(cluster) for cluster in self._unconfirmed_clusters}
        self._resolve_unknown_jobs(listings)
        messages = self._cancellations.cancel_all()
        for cluster, listing in listings.items():
            if isinstance(listing, slurm.NoAnswerError):
                command = ["scancel", *slurm.get_cluster_option(cluster), "--name", self.run_uuid]
                messages.append(f"squeue failed ({listing}). Run `{shlex.join(command)}`.")
        return messages

    def shutdown(self) -> None:
        """Leave no job behind, and repeat the failures, which the run has scrolled away."""
        super().shutdown()
        for seconds in (0, *FINAL_RETRY_SECONDS):
            time.sleep(seconds)
            if not (messages := self._cancel_remaining_jobs()):
                break
        for message in messages:
            self.logger.warning(f"Jobs of this run may still be queued: {message}")
        if self._failures:
            accounts = "\n".join(
                account if count == 1 else f"{count} times: {account}"
                for account, count in Counter(self._failures.values()).items()
            )
            self.logger.error(
                f"{len(self._failures)} submission(s) did not finish:\n"
                f"{textwrap.indent(accounts, '  ')}\n"
                "Finished work is kept, and the same command carries on from it."
            )


def _get_statuses(
    watched: list[Submission], listings: dict[str | None, _Listing]
) -> dict[Submission, Status]:
    statuses: dict[Submission, Status] = {}
    for cluster, listing in listings.items():
        by_id = {_slurm_id(one): one for one in watched if one.cluster == cluster}
        if isinstance(listing, slurm.NoAnswerError):
            statuses |= dict.fromkeys(by_id.values(), Status(_UNANSWERED, str(listing)))
            continue
        # Only squeue can tell that a job recorded as preempted has not been requeued.
        missing = by_id.keys() - listing.keys()
        known = listing | (slurm.recorded(sorted(missing), cluster) if missing else {})
        statuses |= {one: known.get(slurm_id, FORGOTTEN) for slurm_id, one in by_id.items()}
    return statuses


def _slurm_id(submission: Submission) -> str:
    assert submission.sent
    return str(submission.sent.external_jobid)


def _log_path(submission: Submission) -> Path:
    assert submission.sent
    return Path(submission.sent.aux["slurm_logfile"])


def _title(submission: Submission) -> str:
    return f"SLURM job {_slurm_id(submission)} ({submission.contents})"
