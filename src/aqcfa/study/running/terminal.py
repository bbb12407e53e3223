"""What `aqcfa run` shows in place of Snakemake's output, which stays in Snakemake's log."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import RLock, Thread
from types import ModuleType
from typing import Any, TextIO

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent
from snakemake_interface_logger_plugins.registry import LoggerPluginRegistry
from tqdm import tqdm

from aqcfa.display.words import counted
from aqcfa.locations import PACKAGE
from aqcfa.study.running.pace import Pace
from aqcfa.study.running.workers import JobError

ARGUMENT = "--logger=aqcfa"
_STEPS_IN_A_PIPE = 4
_SECONDS_TO_LEARN_OF_AN_INTERRUPT = 0.5
_WORTH_SHOWING = ("SLURM run ID", "Will exit after", "Waiting at most")
# A failed job is told of once, by name. These would repeat it, or describe the default profile.
_NEEDLESS = (
    *("--keep-incomplete mode", "Exiting because a job"),
    *("WorkflowError:\nAt least one job", f"RuleException:\n{JobError.__name__}"),
)


class Terminal:
    """Turn Snakemake's log records into progress, warnings, failures and the closing message."""

    def __init__(self, stream: TextIO) -> None:
        self.interrupted = False
        self._stream, self._guard = stream, RLock()
        self._pace: Pace | None = None
        self._bar: Any = None
        self._steps_told = 0
        self._tasks: dict[int, str] = {}
        self._closing: Callable[[], str] = str
        self._logs = ""
        # What a command that runs no jobs, such as --unlock, has to say. None once it is no such.
        self._held: list[str] | None = []

    def say(self, text: str) -> None:
        with self._guard, suppress(OSError):  # a reader that has left must not end the study
            tqdm.write(text, self._stream)
            self._stream.flush()

    def take(self, record: Any, text: str, dry_run: bool) -> None:
        """`text` is the record in Snakemake's words."""
        event, pace = getattr(record, "event", None), self._pace
        if hasattr(record, "closing"):
            self._closing = record.closing
        elif event == LogEvent.RUN_INFO and not pace:
            self._begin(record, text, dry_run)
        elif event == LogEvent.JOB_INFO and pace:
            pace.start(record.jobid, record.rule_name, record.created)
            self._tasks[record.jobid] = record.rule_msg or record.rule_name
        elif event == LogEvent.JOB_FINISHED and pace:
            pace.finish(record.job_id, record.created)
            self._advance(pace, record.created)
        elif event == LogEvent.JOB_ERROR:
            if (task := self._tasks.pop(record.jobid, None)) and not self.interrupted:
                self.say("\n".join([f"Failed: {task}", *(f"  Its log is {p}" for p in record.log)]))
        elif text.startswith(_NEEDLESS) or (event == LogEvent.ERROR and self.interrupted):
            return
        elif record.levelno >= logging.WARNING or text.startswith(_WORTH_SHOWING):
            self.say(text)
        elif text.startswith("Nothing to be done"):
            self._held = None
            self.say(f"Nothing to be done. {self._closing()}")
        elif text.startswith("Terminating processes on user request"):
            self.interrupted = True
        elif text.startswith("Complete log"):
            self._logs = text.partition(": ")[2]
        elif Path(record.pathname).is_relative_to(PACKAGE):
            self.say(text)
        elif event is None and self._held is not None:
            self._held.append(text)

    def _begin(self, record: Any, table: str, dry_run: bool) -> None:
        jobs = {rule: count for rule, count in record.stats.items() if rule != "total"}
        self._pace, self._held = Pace(jobs, record.created), None
        total = sum(jobs.values())
        if dry_run:
            self.say(f"{table}\nThis was a dry run. To list each job, add --show-snakemake.")
        elif self._stream.isatty():
            with self._guard:
                self._bar = tqdm(
                    desc=self._pace.account(record.created), total=total, file=self._stream,
                    bar_format="{percentage:3.0f}% |{bar:24}| {desc}", dynamic_ncols=True,
                )  # fmt: skip
        else:
            self.say(f"Running {counted(total, 'job')}.")

    def _advance(self, pace: Pace, now: float) -> None:
        done, total = pace.done.total(), pace.jobs.total()
        with self._guard, suppress(OSError):
            if self._bar is not None:
                self._bar.n = done
                self._bar.set_description_str(pace.account(now))
                if done == total:
                    self._bar.close()
            elif (steps := _STEPS_IN_A_PIPE * done // total) > self._steps_told:
                self._steps_told = steps
                self.say(f"{pace.account(now)}.")

    def end(self, succeeded: bool) -> None:
        if self._bar is not None:
            with suppress(OSError):
                self._bar.close()
        if succeeded:
            for text in self._held or ():
                self.say(text)
        elif self._tasks or self._logs or self.interrupted:
            what = "was interrupted" if self.interrupted else "did not finish"
            self.say(f"The run {what}. Finished work is kept, and the same command carries on.")
            if self._logs:
                self.say(f"Snakemake's log is {self._logs}")


@contextmanager
def showing_the_run() -> Iterator[None]:
    """Serve a Snakemake that is started inside with `ARGUMENT`."""
    with os.fdopen(
        os.dup(2), "w", encoding=sys.stderr.encoding, errors="backslashreplace"
    ) as stream:
        terminal, succeeded = Terminal(stream), False
        _register(terminal)
        try:
            with _relaying_standard_error(terminal, stream):
                yield
        except SystemExit as ending:
            succeeded = not ending.code
            raise
        except KeyboardInterrupt:
            terminal.interrupted = True
            raise
        finally:
            terminal.end(succeeded)
            with suppress(OSError):
                stream.close()


def _register(terminal: Terminal) -> None:
    class LogHandler(LogHandlerBase):
        writes_to_stream = has_filter = True
        writes_to_file = has_formatter = needs_rulegraph = False

        def emit(self, record: logging.LogRecord) -> None:
            terminal.take(record, self.format(record), self.common_settings.dryrun)

    registry = LoggerPluginRegistry()
    plugin = ModuleType(f"{registry.module_prefix}aqcfa")
    vars(plugin)["LogHandler"] = LogHandler
    registry.register_plugin(plugin.__name__, plugin)


@contextmanager
def _relaying_standard_error(terminal: Terminal, stream: TextIO) -> Iterator[None]:
    """Jobs inherit standard error. What they write goes above the progress bar, not into it."""

    def relay() -> None:
        with os.fdopen(reading_end, encoding=stream.encoding, errors="replace") as lines:
            for line in lines:
                # After Ctrl-C every job prints a traceback, perhaps before Snakemake tells of it.
                # A signal handler of ours would know sooner, but makes asyncio hang on closing.
                if line.startswith("Traceback") and not terminal.interrupted:
                    time.sleep(_SECONDS_TO_LEARN_OF_AN_INTERRUPT)
                if not terminal.interrupted:
                    terminal.say(line.rstrip("\n"))

    reading_end, writing_end = os.pipe()
    os.dup2(writing_end, 2)
    os.close(writing_end)
    (reader := Thread(target=relay, daemon=True)).start()
    try:
        yield
    finally:
        sys.stderr.flush()
        os.dup2(stream.fileno(), 2)
        reader.join(timeout=2)  # a job that outlives the run keeps the pipe open
