"""Command-line options that a summary prints to be pasted into a POSIX shell."""

import shlex
from collections.abc import Mapping, Sequence

from aqcfa.data.declarations import format_list
from aqcfa.display.tables.text import Verbatim


def format_shell_options(values_by_option: Mapping[str, Sequence[str]]) -> Verbatim:
    """Return `--option a,b` for each option that has values, quoted as CSV and for the shell."""
    arguments = []
    for option, values in values_by_option.items():
        if values:
            arguments += ["--" + option.replace("_", "-"), format_list(values)]
    return Verbatim(shlex.join(arguments))
