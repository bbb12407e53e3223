"""Run the command in `sys.argv`, and kill it with its descendants at the end of standard input.

The input ends when the caller closes it or dies, even by SIGKILL. The command cannot watch for
that itself, since a hang in compiled code blocks all its Python threads.
"""

import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from threading import Thread

import psutil

_BUFFER_SIZE = 2**16


def _kill_process_tree(root: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        root.suspend()  # so that it starts no further process
        for descendant in root.children(recursive=True):
            with suppress(psutil.Error):
                descendant.kill()
        root.kill()


def _kill_orphans(process_group_id: int) -> None:
    """Kill descendants whose parent has exited. Windows has no process group to find them by."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.kill(-process_group_id, signal.SIGKILL)


def _relay_input(child: psutil.Popen) -> None:
    with suppress(OSError):
        while chunk := os.read(sys.stdin.fileno(), _BUFFER_SIZE):
            child.stdin.write(chunk)
            child.stdin.flush()
    _kill_process_tree(child)


def _supervise(command: list[str]) -> None:
    child = psutil.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: _kill_process_tree(child))
    Thread(target=_relay_input, args=[child], daemon=True).start()
    exit_code = int(child.wait())
    _kill_orphans(child.pid)
    with suppress(OSError):  # the caller may be dead
        os.write(sys.stdout.fileno(), pickle.dumps(("exit", exit_code)))


if __name__ == "__main__":
    _supervise(sys.argv[1:])
