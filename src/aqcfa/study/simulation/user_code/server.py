"""The process in which a user's function runs. `client.py` sends its requests."""

import logging
import pickle
import sys
from contextlib import chdir
from io import BufferedWriter
from pathlib import Path
from threading import Lock

from aqcfa.errors import AqcfaError
from aqcfa.startup import collect_garbage_rarely
from aqcfa.study.simulation.user_code.pipes import detach_standard_streams


class _ReplyWriter(logging.Handler):
    """Send `(kind, payload)` pairs. As a handler, it sends the log records for the job's log."""

    def __init__(self, stream: BufferedWriter) -> None:
        super().__init__()
        self._stream = stream
        self._write_lock = Lock()

    def send_reply(self, kind: str, payload: object) -> None:
        message = pickle.dumps((kind, payload))
        with self._write_lock:
            self._stream.write(message)
            self._stream.flush()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self.send_reply("log", self.format(record))
        except Exception:
            self.handleError(record)


def _serve_requests() -> None:
    collect_garbage_rarely()
    requests, replies = detach_standard_streams()
    writer = _ReplyWriter(replies)
    logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[writer])
    while request := pickle.load(requests):
        task, arguments = request
        try:
            with chdir(Path.cwd()):  # undoes an os.chdir by the task
                writer.send_reply("result", task(*arguments))
        except AqcfaError as error:
            writer.send_reply("error", error)


if __name__ == "__main__":
    try:
        _serve_requests()
    except (EOFError, BrokenPipeError):  # the client is dead
        sys.exit(1)
