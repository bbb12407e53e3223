"""The `aqcfa` command. Its parts import the library late, so that help and `run` start at once."""

import typer

from aqcfa.cli import fitting, study
from aqcfa.startup import collect_garbage_rarely

app = typer.Typer(
    help="Ordinal confirmatory factor analysis by adaptive quadrature.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.callback()(collect_garbage_rarely)
app.add_typer(fitting.app)
app.add_typer(study.app)
