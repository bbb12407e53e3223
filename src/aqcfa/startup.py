"""Spare a short-lived process of ours some of its time in starting and ending."""

import atexit
import gc


def collect_garbage_rarely() -> None:
    """Importing numba and pandas makes many objects and no garbage, yet sets off many searches."""
    gc.set_threshold(500_000)  # a command that fits makes over 300,000
    atexit.register(gc.freeze)
