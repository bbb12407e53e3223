"""Give the workflow's jobs to processes that stay for the next job.

Importing the libraries and loading the kernels would otherwise take as long as a job's fits.
A process has one job at a time and ends if that fails, so a crash costs no other job anything.
"""

import atexit
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from queue import Empty, LifoQueue
from threading import Event
from typing import Any

from aqcfa.errors import AqcfaError

# What Snakemake would set for a script. The kernels' threads heed the first too.
_THREADS = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS"),
    *("MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "NUMEXPR_NUM_THREADS"),
)
_TEMPORARY = ("TMPDIR", "TMP", "TEMPDIR", "TEMP")

Files = Sequence[str | Path]


class JobError(AqcfaError):
    """A job's process ended before the job did."""


class _Worker:
    """A process of `jobs.py`. It exits at the end of its input, even in the middle of a job."""

    def __init__(self, threads: int, temporary: str) -> None:
        limits = dict.fromkeys(_THREADS, str(threads)) | dict.fromkeys(_TEMPORARY, temporary)
        self._process = subprocess.Popen(
            [sys.executable, "-u", "-P", "-m", "aqcfa.study.running.jobs"],
            env=os.environ | limits,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def do(self, *job: object) -> None:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies  # noqa: PT018
        _busy_processes.add(self._process)
        try:
            if _sigterm_received.is_set():
                self._process.terminate()
            with suppress(OSError):
                # Pickled twice, so that the thread that receives it imports nothing.
                pickle.dump(pickle.dumps(job), requests)
                requests.flush()
                if replies.read(1):
                    return
        finally:
            _busy_processes.discard(self._process)
        status = self.end()
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        if status != 1:  # else it has said why
            print(f"A job's process {how}.", file=sys.stderr)
        raise JobError(f"The job's process {how}.")

    def end(self) -> int:
        with suppress(OSError), self._process:  # it closes the pipes and waits
            pass
        return self._process.wait()


_idle: dict[tuple[int, str], LifoQueue[_Worker]] = {}
_busy_processes: set["subprocess.Popen[bytes]"] = set()
_sigterm_received = Event()


def terminate_workers_on_sigterm() -> None:
    """Extend Snakemake's SIGTERM handler, which waits for the running jobs however long they take.

    Call this from the main thread, after the scheduler has installed that handler.
    """
    snakemake_handler = signal.getsignal(signal.SIGTERM)
    assert callable(snakemake_handler)

    def handle_sigterm(signal_number: int, frame: Any) -> None:
        _sigterm_received.set()
        for process in _busy_processes.copy():
            process.terminate()
        snakemake_handler(signal_number, frame)

    signal.signal(signal.SIGTERM, handle_sigterm)


@atexit.register
def _end_the_idle() -> None:
    for waiting in _idle.values():
        while not waiting.empty():
            waiting.get().end()


class Job:
    """`log`, `threads` and `resources` are those of a Snakemake rule."""

    def __init__(
        self,
        scripts: Path,
        folder: Path,
        log: Sequence[str],
        threads: int,
        resources: Mapping[str, Any],
    ) -> None:
        self._scripts, self._paths = scripts, (folder, Path(log[0]))
        self._limits = threads, resources["tmpdir"]

    def run(self, script: str, inputs: Files, outputs: Files, **params: object) -> None:
        """Call the script's `main` with the files as paths, and the parameters by name."""
        waiting = _idle.setdefault(self._limits, LifoQueue())
        try:
            worker = waiting.get_nowait()
        except Empty:
            worker = _Worker(*self._limits)
        files = [list(map(Path, some)) for some in (inputs, outputs)]
        worker.do(*self._paths, self._scripts / script, files, params)
        waiting.put(worker)
