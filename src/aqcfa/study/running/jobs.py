"""The process that does the workflow's jobs, one after another, as `workers.py` sends them."""

import logging
import os
import pickle
import platform
import sys
import time
from contextlib import suppress
from io import BufferedReader
from pathlib import Path
from queue import SimpleQueue
from runpy import run_path
from threading import Event, Thread

import psutil
import pyarrow as pa

from aqcfa.errors import AqcfaError, StorageError
from aqcfa.fingerprint import folder_digest
from aqcfa.locations import PACKAGE
from aqcfa.startup import collect_garbage_rarely
from aqcfa.study.simulation.user_code.pipes import detach_standard_streams
from aqcfa.study.storage.files import naming_the_remedy

_BUSY_SECONDS, _SECONDS_BETWEEN_READINGS = 0.1, 0.05


class _Usage:
    """Watch this process's memory, since no call gives its peak on every system."""

    def __init__(self) -> None:
        self._process, self._peak = psutil.Process(), 0
        self._seconds, self._by_thread = 0.0, dict[int, float]()
        Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        while True:
            self._peak = max(self._peak, self._process.memory_info().rss)
            time.sleep(_SECONDS_BETWEEN_READINGS)

    def since_the_last_job(self) -> str:
        times = os.times()
        now = time.process_time() + times.children_user + times.children_system
        peak = max(self._peak, self._process.memory_info().rss)
        by_thread = {one.id: one.user_time + one.system_time for one in self._process.threads()}
        seconds = now - self._seconds
        spent = sorted(total - self._by_thread.get(one, 0.0) for one, total in by_thread.items())
        busy = 1 + sum(further > max(_BUSY_SECONDS, seconds / 100) for further in spent[:-1])
        self._seconds, self._by_thread, self._peak = now, by_thread, 0
        return f"Used {seconds:.2f} s of CPU, {peak / 2**20:.0f} MB and {busy} busy thread(s)."


def _do(
    output: Path, log: Path, script: Path, files: list[list[Path]], params: dict[str, object]
) -> None:
    """Log the work, and end a mendable error in one line."""
    logging.basicConfig(
        filename=log,
        filemode="w",
        encoding="utf-8",
        level=logging.INFO,
        format="%(asctime)s %(message)s",
        force=True,
    )
    logging.info("In process %d on %s", os.getpid(), platform.node())
    try:
        # A module that is first imported now would not be the one that the files name.
        if folder_digest(PACKAGE) != folder_digest.__wrapped__(PACKAGE):
            raise StorageError("The code has changed since this run began.")
        with naming_the_remedy(output):
            run_path(str(script))["main"](*files, **params)
    except AqcfaError as error:
        logging.error(error)
        sys.exit(str(error))
    except Exception:
        logging.exception("The job failed.")
        raise


def _receive_jobs(
    requests: BufferedReader, jobs: SimpleQueue[bytes | None], is_busy: Event
) -> None:
    """Queue the pickled jobs. The input ends during a job only if the run has died: then exit."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            job = pickle.load(requests)
            is_busy.set()
            jobs.put(job)
    if is_busy.is_set():
        os._exit(1)
    jobs.put(None)


def _serve() -> None:
    usage = _Usage()
    collect_garbage_rarely()
    pa.set_cpu_count(threads := int(os.environ["OMP_NUM_THREADS"]))
    pa.set_io_thread_count(threads)
    requests, replies = detach_standard_streams()
    jobs = SimpleQueue[bytes | None]()
    is_busy = Event()
    Thread(target=_receive_jobs, args=[requests, jobs, is_busy], daemon=True).start()
    while job := jobs.get():
        _do(*pickle.loads(job))
        logging.info(usage.since_the_last_job())
        is_busy.clear()
        replies.write(b".")
        replies.flush()


if __name__ == "__main__":
    try:
        _serve()
    except (KeyboardInterrupt, BrokenPipeError):  # Snakemake is ending, or has been killed
        sys.exit(1)
