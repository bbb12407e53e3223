"""Word the reasons for which a run will not replace what is stored."""

import textwrap
from pathlib import Path
from typing import Any

from aqcfa.errors import StorageError
from aqcfa.study.storage.commands import format_report_command
from aqcfa.study.storage.provenance import Settings, differences

# The config's key for each part of a file's settings that has another name.
_CONFIG_KEYS = {
    "items": "items_per_factor",
    "probabilities": "answer_probabilities",
    "model": "models",
    "digest": "a function whose file has the digest",
    "options": "methods",
    "built_in": "methods",
    "group_equal": "models",
    "group_partial": "models",
    "text": "models",
    "source": "pisa_file or pisa_url",
}


def differing_setting(stored: Settings, wanted: Settings) -> tuple[str, Any, Any]:
    """Return the config's key for the first setting that differs, and its two values."""
    path, before, now = next(differences(stored, wanted))
    if path[-1] == "drawn_as":
        return "shared_data", bool(before), bool(now)
    if path == ("imports",):
        before, now = dict(before), dict(now)
        module = next(name for name in before | now if before.get(name) != now.get(name))
        return (
            f"a function that imports {module} with the digest",
            before.get(module),
            now.get(module),
        )
    of_population = path[0] == "condition" and path[1:2] in [
        ("population",),
        ("levels",),
        ("model",),
    ]
    if of_population and wanted["condition"]["population"]["cuts"]:
        return "populations", before, now
    return _CONFIG_KEYS.get(path[-1], path[-1]), before, now


def other_settings(path: Path, stored: Settings, wanted: Settings) -> StorageError:
    key, before, now = differing_setting(stored, wanted)
    before, now = (textwrap.shorten(repr(value), 70, placeholder=" …") for value in (before, now))
    cause = f"it has {key} {before}, and this run has {now}" if stored else "no study wrote it"
    return StorageError(
        f"This run would replace finished results, such as {path}: {cause}. Nothing was changed.\n"
        "If that is a slip, mend it. To keep both, choose another folder with --config "
        "output=PATH. To replace them, add replace=true to --config."
    )


def not_reproduced(output: Path, software: str, discrepancy: str) -> StorageError:
    return StorageError(
        f"The results in {output} no longer reproduce: {discrepancy}. They were made by "
        f"{software}. Nothing was changed.\n"
        f"`{format_report_command(output)}` reports them as they are. To run the study with this "
        "version, choose another folder with --config output=PATH, or add replace=true to redo "
        "them here."
    )
