"""Short digests, to tell when a text or the package's source has changed."""

import hashlib
import os
from functools import cache
from pathlib import Path

DIGEST_LENGTH = 12


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH]


@cache
def folder_digest(folder: Path) -> str:
    """Digest every file under a folder of source, but for caches and editors' leftovers."""
    digests = []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(filter(_is_source, folders))
        for name in sorted(filter(_is_source, names)):
            digests.append(name + hashlib.sha256(Path(parent, name).read_bytes()).hexdigest())
    if not digests:
        raise FileNotFoundError(f"There is no source under {folder}.")
    return text_digest("".join(digests))


def _is_source(name: str) -> bool:
    return name != "__pycache__" and not name.startswith((".", "#")) and not name.endswith("~")
