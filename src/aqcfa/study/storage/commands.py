"""Format the commands that messages suggest, so that they can be pasted into a POSIX shell."""

import json
import re
import shlex
from pathlib import Path

# Snakemake's `--config` strips outer quotes, then parses a value as a number, a boolean or YAML.
_PARSED_AS_ITSELF = re.compile(
    r"(?!(nan|inf|infinity|true|false)$)([a-z/]|\.\./)[\w/.' -]*\w", re.I
)


def format_verify_command(output: Path) -> str:
    return shlex.join(["aqcfa", "verify", "--config", _format_setting("output", str(output))])


def format_report_command(output: Path) -> str:
    end_of_options = ["--"] if str(output).startswith("-") else []
    return shlex.join(["aqcfa", "report", *end_of_options, str(output)])


def _format_setting(key: str, value: str) -> str:
    """Return the `--config` argument that sets `key` to the string `value`."""
    if _PARSED_AS_ITSELF.fullmatch(value):
        return f"{key}={value}"
    # A quoted YAML string. The spaces around it keep Snakemake from stripping the quotes.
    return f"{key}= {json.dumps(value, ensure_ascii=False)} "
