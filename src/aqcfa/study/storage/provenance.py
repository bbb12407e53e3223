"""What made a file: the settings, which define its numbers, and the software, which should not.

The two are kept apart, so that an upgrade discards nothing that it can be shown to reproduce.
"""

import json
import math
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from aqcfa.errors import StorageError
from aqcfa.fingerprint import folder_digest, text_digest
from aqcfa.locations import PACKAGE

FORMAT_VERSION = 1
# Settings that earlier versions did not record. They are compared only where both sides have them.
_LATER_SETTINGS = {"imports"}

Settings: TypeAlias = Mapping[str, Any]


class Origin(NamedTuple):
    settings: Settings
    software: str  # the versions and digests of the code, as the report names them


class _Stamp(BaseModel):
    model_config = ConfigDict(strict=True)

    format: int
    settings: dict[str, Any]
    versions: dict[str, str] = Field(min_length=1)


def stamp(settings: Settings) -> dict[str, Any]:
    """Return what a file that is written now records of itself."""
    code = {"source_code": folder_digest(PACKAGE)}
    return {"format": FORMAT_VERSION, "settings": {**settings, **code}, "versions": _versions()}


def origin(stamped: Mapping[str, Any]) -> Origin:
    """Return what made a file. Raise ValueError if `stamped` is not as `stamp` returns it."""
    if isinstance(stamped.get("format"), int) and stamped["format"] > FORMAT_VERSION:
        raise StorageError(
            f"This study is in format {stamped['format']}, which a later aqcfa wrote. This one "
            f"reads formats up to {FORMAT_VERSION}; upgrade it."
        )
    _Stamp.model_validate(stamped)
    code = {key: value for key, value in stamped["settings"].items() if key.endswith("_code")}
    settings = {key: value for key, value in stamped["settings"].items() if key not in code}
    versions = [f"{name} {number}" for name, number in stamped["versions"].items()]
    digests = [f"{key.removesuffix('_code')} {value}" for key, value in code.items()]
    return Origin(settings, f"{versions[0]} ({', '.join(digests)}) with {', '.join(versions[1:])}")


@cache
def this_software() -> str:
    return origin(stamp({})).software


def digest(settings: Settings) -> str:
    """Name a job's output. Other settings or other software thus ask Snakemake for another file."""
    return _digest_origin(Origin(settings, this_software()))


def check_digest(stamped: Mapping[str, Any], expected_digest: str) -> None:
    """Raise ValueError unless the stamp is the one that gave a file the digest in its name."""
    made = origin(stamped)
    # Version 0.1.0 digested the code in parts, such as `fitting_code`, and named files otherwise.
    is_first_release = any(
        key.endswith("_code") and key != "source_code" for key in stamped["settings"]
    )
    if not is_first_release and _digest_origin(made) != expected_digest:
        raise ValueError("its settings or versions have changed since it was written")


def _digest_origin(made: Origin) -> str:
    return text_digest(json.dumps(made.settings) + made.software)


def as_stored(settings: Settings) -> dict[str, Any]:
    """Return the settings as they come back from a file, with lists for tuples."""
    return dict(json.loads(json.dumps(settings)))


def differences(stored: Any, wanted: Any, *path: str) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
    """Yield the keys that lead to each setting that differs, and its two values."""
    if isinstance(stored, Mapping) and isinstance(wanted, Mapping):
        for key in {**wanted, **stored}:
            if key in _LATER_SETTINGS and not (key in stored and key in wanted):
                continue
            yield from differences(stored.get(key), wanted.get(key), *path, key)
    elif not _equal(stored, wanted):
        yield path, stored, wanted


def agree(stored: Settings, wanted: Settings) -> bool:
    return stored == wanted or not any(differences(stored, wanted))


def _equal(stored: Any, wanted: Any) -> bool:
    """Computed settings, such as a skewness's probabilities, vary in their last digits."""
    if isinstance(stored, list) and isinstance(wanted, list):
        return len(stored) == len(wanted) and all(map(_equal, stored, wanted))
    if isinstance(stored, float) and isinstance(wanted, float):
        return math.isclose(stored, wanted, rel_tol=1e-10, abs_tol=1e-14)
    return bool(stored == wanted)


@cache
def _versions() -> dict[str, str]:
    libraries = ("aqcfa", "llvmlite", "numba", "numpy", "pandas", "pyarrow", "scipy")
    return {name: version(name) for name in libraries}
