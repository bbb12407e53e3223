"""The errors that a user can mend. Each message names the cause."""

from collections.abc import Iterable
from difflib import get_close_matches


class AqcfaError(ValueError):
    """The base of every error that aqcfa raises on purpose."""


class ModelError(AqcfaError):
    """The model, link or quadrature cannot be used."""


class DataError(AqcfaError):
    """The data cannot be fitted as they are."""


class ConfigError(AqcfaError):
    """The study's config is not valid."""


class StorageError(AqcfaError):
    """A file of the study is missing, damaged or made under other settings."""


def suggestion(name: str, known: Iterable[str], most: int = 1) -> str:
    """Return a sentence, with a leading space, that offers the nearest names, or nothing."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(name.lower(), by_lower_case, most)
    names = " or ".join(repr(by_lower_case[match]) for match in nearest)
    return f" Did you mean {names}?" if nearest else ""
