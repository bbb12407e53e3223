"""Show that long work is going on. Short work prints nothing, and pays for nothing."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic
from typing import Any

_QUIET_SECONDS = 2.0


class _Meter:
    def __init__(self) -> None:
        self.started, self.passes = monotonic(), 0.0
        self.line: Any = None


_meter: ContextVar[_Meter | None] = ContextVar("meter", default=None)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Let the work inside report to a terminal. It serves as a decorator too."""
    meter = _Meter()
    token = _meter.set(meter if _is_terminal() else None)
    try:
        yield
    finally:
        _meter.reset(token)
        if meter.line is not None:
            meter.line.close()


def _is_terminal() -> bool:
    """In a log, carriage returns would pile up. Without a console there is no standard error."""
    return sys.stderr is not None and sys.stderr.isatty()


def advance(task: str, passes: float) -> None:
    """Count a share of one pass over the data."""
    if (meter := _meter.get()) is None:
        return
    meter.passes += passes
    if meter.line is None and monotonic() - meter.started > _QUIET_SECONDS:
        from tqdm import tqdm

        meter.line = tqdm(
            desc=task,
            initial=meter.passes,
            bar_format="{desc}: {n:.2f} passes over the data",
            mininterval=0.2,
            miniters=0,
            leave=False,
        )
    elif meter.line is not None:
        meter.line.set_description_str(task, refresh=False)
        meter.line.update(passes)
