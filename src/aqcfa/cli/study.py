"""The commands that run the Monte Carlo study and look after its results."""

import os
import runpy
import sys
from argparse import ArgumentParser
from contextlib import nullcontext
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aqcfa.cli.common import plain_errors
from aqcfa.locations import WORKFLOW, here_or_bundled

if TYPE_CHECKING:
    from aqcfa.study.running.plan import Study

app = typer.Typer()

_MAY_BE_BUNDLED = ("--profile", "--configfile", "--configfiles")
_SAY_WHERE_TO_RUN = ("--profile", "--executor", "-e", "--cores", "-c", "--jobs", "-j")
_SHAPE_SNAKEMAKES_OUTPUT = ("--quiet", "-q", "--verbose", "--logger", "--debug-dag", "--debug")
# As in Snakemake, --config and --configfile take several values: the later ones arrive as extras.
_MORE_SETTINGS = {"allow_extra_args": True}

Files = Annotated[list[str] | None, typer.Option(metavar="FILE", help="As given to the run.")]
Settings = Annotated[
    list[str] | None, typer.Option(metavar="KEY=VALUE ...", help="As given to the run.")
]


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(
    context: typer.Context,
    show_snakemake: Annotated[
        bool, typer.Option("--show-snakemake", help="Print Snakemake's account of every job.")
    ] = False,
) -> None:
    """Run the Monte Carlo study in the current folder, by default on all cores.

    Other arguments go to Snakemake, as in: aqcfa run --cores 4 --config replications=10
    For a list of them: aqcfa run -h
    """
    from aqcfa.study.running import terminal

    arguments = [
        str(here_or_bundled(given)) if before in _MAY_BE_BUNDLED else given
        for before, given in pairwise(["", *context.args])
    ]
    with plain_errors():
        _check_config_arguments(arguments)
    flags = {given.partition("=")[0] if given[:2] == "--" else given[:2] for given in arguments}
    if flags.isdisjoint(_SAY_WHERE_TO_RUN) and "SNAKEMAKE_PROFILE" not in os.environ:
        arguments = ["--cores", "all", *arguments]
    brief = not show_snakemake and flags.isdisjoint(_SHAPE_SNAKEMAKES_OUTPUT)
    logger = [terminal.ARGUMENT] if brief else []
    sys.argv[1:] = [*logger, "--snakefile", str(WORKFLOW / "Snakefile"), *arguments]
    with terminal.showing_the_run() if brief else nullcontext():
        runpy.run_module("snakemake", run_name="__main__", alter_sys=True)


@app.command()
def report(folder: Annotated[Path, typer.Argument(help="The study's output folder.")]) -> None:
    """Rebuild a study's tables and report from its stored fits. It needs no config."""
    from aqcfa.study.running.closing import what_was_found, where_the_results_are
    from aqcfa.study.running.rebuilding import rebuild

    with plain_errors():
        for notice in rebuild(folder):
            typer.echo(notice)
    closing, encoding = what_was_found(folder) + where_the_results_are(folder), sys.stdout.encoding
    typer.echo(closing.encode(encoding, "backslashreplace").decode(encoding))


@app.command(context_settings=_MORE_SETTINGS)
def conditions(context: typer.Context, configfile: Files = None, config: Settings = None) -> None:
    """List each condition and how far it is."""
    from tabulate import tabulate

    from aqcfa.study.running.upkeep import progress

    with plain_errors():
        rows = progress(_study(context, configfile, config))
        typer.echo(tabulate(rows, ["condition", "fits done", "of", "state"], "plain"))


@app.command(context_settings=_MORE_SETTINGS)
def verify(context: typer.Context, configfile: Files = None, config: Settings = None) -> None:
    """Read every stored file, and mark those with a fault for the next run."""
    from aqcfa.study.running import upkeep

    faults = 0
    with plain_errors():
        study = _study(context, configfile, config)
        for fault in upkeep.verify(study.output, upkeep.list_needed_files(study)):
            typer.echo(fault)
            faults += 1
    typer.echo(
        f"{faults} fault(s). Run the study again to mend them." if faults else "All is sound."
    )


@app.command(context_settings=_MORE_SETTINGS)
def replay(
    context: typer.Context,
    condition: str,
    method: Annotated[str, typer.Argument(help="Its folder, such as probit_q5 or dwls.")],
    replication: int,
    configfile: Files = None,
    config: Settings = None,
) -> None:
    """Repeat a stored fit, and show the optimiser's steps."""
    from aqcfa.study.simulation import replay

    with plain_errors():
        output = _study(context, configfile, config).output
        fit, account = replay.replay(output, condition, method, replication)
    typer.echo(f"{account}\n\n{fit}")


def _study(context: typer.Context, files: list[str] | None, settings: list[str] | None) -> "Study":
    """Layer the config as the Snakefile does."""
    from aqcfa.study.design.config import default_files
    from aqcfa.study.design.documents import read_config
    from aqcfa.study.running.plan import Study

    more_settings = [extra for extra in context.args if "=" in extra]
    more_files = [extra for extra in context.args if "=" not in extra]
    paths = [*default_files(), *map(here_or_bundled, [*(files or []), *more_files])]
    return Study(read_config(paths, [*(settings or []), *more_settings]))


def _check_config_arguments(arguments: list[str]) -> None:
    """Snakemake expands `--configfile` and `--config` before the Snakefile could check them."""
    from aqcfa.study.design.documents import read_config

    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--configfile", "--configfiles", nargs="*", type=Path, default=[])
    parser.add_argument("--config", "-C", nargs="*", default=[])
    options, _ = parser.parse_known_args(arguments)
    read_config(options.configfile, options.config)
