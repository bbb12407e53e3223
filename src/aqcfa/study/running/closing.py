"""What a run tells its user as it ends."""

import logging
import re
import shlex
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from aqcfa.errors import AqcfaError
from aqcfa.study.running.plan import Study
from aqcfa.study.running.terminal import ARGUMENT
from aqcfa.study.storage.publishing import last_record
from aqcfa.study.storage.summaries import any_record, report_record


@contextmanager
def stopping_on_error() -> Iterator[None]:
    """End the run with the message alone, which Snakemake would bury in a traceback."""
    try:
        yield
    except AqcfaError as error:
        sys.exit(str(error))


def closing_message(study: Study, targets: Collection[str], arguments: Sequence[str]) -> str:
    if study.selected and "empirical" not in targets:
        return (
            f"The summaries of {len(study.selected)} condition(s) are in "
            f"{study.output / 'conditions'}. The whole study's tables were left as they were. "
            f"To refresh them, run:\n    {whole_study_command(arguments)}"
        )
    found = what_was_found(study.output) if _is_reported(study, targets) else ""
    return found + where_the_results_are(study.output)


def tell(logger: logging.Logger, message: str) -> None:
    """The terminal shows what this package logs, after all that Snakemake has logged before."""
    logger.info(message)


def _is_reported(study: Study, targets: Collection[str]) -> bool:
    """A run that stops short of the report, as with --until, leaves an earlier study's there."""
    report, tables = report_record(study.output, study.claims), study.summaries.table_record
    if not report.exists() or "empirical" in targets:
        return report.exists()
    return tables.exists() and tables.stat().st_mtime <= report.stat().st_mtime


def what_was_found(output: Path) -> str:
    findings = last_record(output, any_record(output, "reported/settings")).get("findings", [])
    lines = "".join(f"- {sentence}\n" for sentence in findings)
    return lines and f"What was found (Monte Carlo SEs in brackets):\n{lines}"


def where_the_results_are(output: Path) -> str:
    return (
        f"Open {output / 'report.html'}. Its tables are in {output / 'tables'}, "
        f"and its figures in {output / 'figures'}."
    )


def whole_study_command(arguments: Sequence[str]) -> str:
    """Repeat Snakemake's arguments, but with `only` emptied and nothing forced."""
    kept, dropping = [], False
    rest = (
        part
        for argument in arguments
        if argument != ARGUMENT
        for part in (argument.split("=", 1) if argument.startswith("--") else [argument])
    )
    for argument in rest:
        if argument.startswith("-"):
            # What follows these is theirs, up to the next option.
            dropping = argument in ("--snakefile", "-s", "--forcerun", "-R")
        if dropping or argument in ("--forceall", "--force") or argument.startswith("only="):
            continue
        if argument in ("--config", "-C"):
            kept += ["--config", "only=[]"]
        elif not re.fullmatch("-[a-zA-Z]+", argument):
            kept.append(argument)
        elif (flags := re.sub("[Ff]", "", argument)) != "-":
            kept.append(flags)
    return shlex.join(
        ["aqcfa", "run", *kept, *([] if "only=[]" in kept else ["--config", "only=[]"])]
    )
