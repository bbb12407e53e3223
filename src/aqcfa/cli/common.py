"""What all the commands share."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer

from aqcfa.errors import AqcfaError

NOT_CONVERGED, BAD_INPUT = 1, 2


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # typer ends quietly on this one
    except (AqcfaError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(BAD_INPUT) from None
