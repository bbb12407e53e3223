"""Call a user's function through a child process, which may hang or crash without harm."""

import logging
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread
from typing import IO, Any, Self, TypeVar

from aqcfa.errors import AqcfaError, ConfigError
from aqcfa.fingerprint import folder_digest
from aqcfa.locations import PACKAGE
from aqcfa.study.design.user_source import FunctionSource
from aqcfa.study.simulation.user_code.loading import load_function, prepare_process

logger = logging.getLogger(__name__)

_PYTHON_MODULE_COMMAND = [sys.executable, "-u", "-P", "-m"]
_EXIT_TIMEOUT_SECONDS = 5.0  # for the exit handlers of the user's code
_CRASH_DELAY_SECONDS = 1.0

Result = TypeVar("Result")
Reply = tuple[str, Any]


class ProcessError(AqcfaError):
    """The function's process exceeded its timeout, or exited during a task."""


def _read_replies(stream: IO[bytes], replies: SimpleQueue[Reply]) -> None:
    with stream, suppress(Exception):  # a killed process may leave any part of a pickle
        while True:
            replies.put(pickle.load(stream))
    replies.put(("exit", None))


def _describe_exit(exit_code: int | None) -> str:
    if exit_code is None:
        return "exited"
    return f"was killed by signal {-exit_code}" if exit_code < 0 else f"exited with {exit_code}"


class FunctionProcess:
    """A process that has loaded one user's function, and runs tasks that call it.

    It starts with the first task, and again after a timeout or a crash. On leaving the `with`
    block, or if this process dies, it is killed with every process that it started.
    """

    def __init__(self) -> None:
        self._supervisor: subprocess.Popen[bytes] | None = None
        self._source: FunctionSource | None = None
        self._replies = SimpleQueue[Reply]()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._supervisor and error_type is None:
            self._send_request(None)
            with suppress(subprocess.TimeoutExpired):
                self._supervisor.wait(_EXIT_TIMEOUT_SECONDS)
        self._kill_process()

    def run_task(
        self,
        source: FunctionSource,
        timeout: float | None,
        task: Callable[..., Result],
        *arguments: object,
    ) -> Result:
        """Return `task(*arguments)`, from a process that has loaded the function of `source`.

        `task`, its arguments and its result must be picklable. Loading and the task each have
        `timeout` seconds of wall time. Raises `ProcessError` if the task exceeds them or crashes,
        and `ConfigError` if loading does.
        """
        if source != self._source:
            self._start_process(source, timeout, task)
        result: Result = self._call_remotely(timeout, task, *arguments)
        return result

    def _start_process(self, source: FunctionSource, timeout: float | None, task: object) -> None:
        self._kill_process()
        supervisor_command = [*_PYTHON_MODULE_COMMAND, f"{__package__}.supervisor"]
        server_command = [*_PYTHON_MODULE_COMMAND, f"{__package__}.server"]
        # In its own session, the supervisor survives a signal to the run's process group.
        self._supervisor = subprocess.Popen(
            [*supervisor_command, *server_command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self._replies = SimpleQueue()
        streams = self._supervisor.stdout, self._replies
        Thread(target=_read_replies, args=streams, daemon=True).start()
        try:
            self._call_remotely(None, prepare_process, folder_digest(PACKAGE), task)
            self._call_remotely(timeout, _load_without_result, source)
        except ProcessError as error:
            raise ConfigError(f"Cannot load {source.function}. {error}") from None
        self._source = source

    def _call_remotely(
        self, timeout: float | None, task: Callable[..., Any], *arguments: object
    ) -> Any:
        self._send_request((task, arguments))
        kind, payload = self._receive_reply(timeout)
        if kind == "result":
            return payload
        if kind == "error":
            raise payload
        self._kill_process()
        if kind == "timeout":
            raise ProcessError(f"The function exceeded timeout={timeout:g} seconds.")
        # A scheduler that cancels a job signals its processes one by one. The delay lets the
        # signal reach this process too, before it stores the cancellation as a crash.
        time.sleep(_CRASH_DELAY_SECONDS)
        raise ProcessError(f"The function's process {_describe_exit(payload)}.")

    def _send_request(self, request: object) -> None:
        assert self._supervisor and self._supervisor.stdin  # noqa: PT018
        with suppress(OSError):  # the reply then says how the process exited
            pickle.dump(request, self._supervisor.stdin)
            self._supervisor.stdin.flush()

    def _receive_reply(self, timeout: float | None) -> Reply:
        start_time = time.monotonic()
        while True:
            remaining_seconds = timeout and timeout - (time.monotonic() - start_time)
            if remaining_seconds is not None and remaining_seconds <= 0:
                return "timeout", None
            with suppress(Empty):
                kind, payload = self._replies.get(timeout=remaining_seconds)
                if kind != "log":
                    return kind, payload
                logger.info("%s", payload)

    def _kill_process(self) -> None:
        if self._supervisor and self._supervisor.stdin:
            with suppress(OSError):
                self._supervisor.stdin.close()
            self._supervisor.wait()
        self._supervisor = None
        self._source = None


def _load_without_result(source: FunctionSource) -> None:
    """The function itself cannot be unpickled in the client."""
    load_function(source)
