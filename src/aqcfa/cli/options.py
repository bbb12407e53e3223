"""Give a command the options of a fit, as the library defines them."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Annotated, Any

import typer

from aqcfa.estimation.options import Options

_TYPES: dict[str, Any] = {"FLAG": bool | None, "N": int | None, "LIST": list[str] | None}


def whole_or_text(text: str | None) -> Any:
    return int(text) if text and text.strip().isdecimal() else text


_READERS: dict[str, Callable[[Any], Any]] = {"LIST": ",".join, "Q": whole_or_text}


def with_options(*without: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """The command gets those that were given as a mapping, in its parameter `options`."""
    taken = {option.name: option for option in fields(Options) if option.name not in without}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def gathering(**arguments: Any) -> None:
            options = {
                name: _READERS.get(option.metadata["kind"], lambda given: given)(value)
                for name, option in taken.items()
                if (value := arguments.pop(name)) is not None
            }
            command(options=options, **arguments)

        keyword, parameters = inspect.Parameter.KEYWORD_ONLY, []
        for parameter in inspect.signature(command).parameters.values():
            if parameter.name != "options":
                parameters.append(parameter.replace(kind=keyword))
                continue
            for name, option in taken.items():
                kind, flag = option.metadata["kind"], "--" + name.replace("_", "-")
                details = typer.Option(
                    flag,
                    help=option.metadata["help"],
                    metavar=None if kind == "FLAG" else kind,
                    min=1 if kind == "N" else None,
                )
                annotation = Annotated[_TYPES.get(kind, str | None), details]  # type: ignore[valid-type]
                parameters.append(
                    inspect.Parameter(name, keyword, default=None, annotation=annotation)
                )
        vars(gathering)["__signature__"] = inspect.Signature(parameters)
        gathering.__annotations__ = {p.name: p.annotation for p in parameters}
        return gathering

    return decorate
