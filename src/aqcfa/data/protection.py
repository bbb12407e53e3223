"""Keep a result from being written over the files that it came from."""

import os
from collections.abc import Iterable
from pathlib import Path


def is_among(path: Path, others: Iterable[str | Path]) -> bool:
    """Say whether a path leads to one of these files, by any name or link."""
    for other in others:
        try:
            if path.samefile(other):
                return True
        except (OSError, ValueError):  # one of them is yet to be written, or is a model's text
            if os.path.realpath(path) == os.path.realpath(other):
                return True
    return False
