"""The arithmetic of defined parameters, `name := expression`. No text is ever run as code."""

import ast
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from aqcfa.errors import ModelError
from aqcfa.model.links import LINKS

# Past its first letter, a name may hold any sign outside ASCII, such as a script's vowel marks.
NAME = r"(?:`[^`\n]+`|(?:[^\W\d]|\.(?!\d))(?:[\w.]|[^\x00-\x7f\s\w])*)"
NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"

_OPERATORS: dict[str, Callable[..., Any]] = {  # by the name of their class in ast
    "Add": np.add, "Sub": np.subtract, "Mult": np.multiply, "Div": np.divide,
    "Pow": np.power, "USub": np.negative, "UAdd": np.positive,
}  # fmt: skip
_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "abs": np.abs, "sqrt": np.sqrt, "exp": np.exp, "log": np.log,
    "tanh": np.tanh, "atanh": np.arctanh,
    "pnorm": LINKS["probit"].cdf, "qnorm": LINKS["probit"].quantile,
    "plogis": LINKS["logit"].cdf, "qlogis": LINKS["logit"].quantile,
}  # fmt: skip
_MAX_EXCERPT_LENGTH = 200


class Operation(NamedTuple):
    """A step of a postfix program, which replaces the top `arity` values by its result."""

    name: str  # a key of _OPERATORS or _FUNCTIONS
    arity: int


Instruction: TypeAlias = float | str | Operation  # a constant, a label or an operation


@dataclass(frozen=True)
class Definition:
    name: str
    text: str
    labels: tuple[str, ...]  # that it reads, those of earlier definitions included
    # A flat program, because evaluating or pickling a deep tree would exceed the recursion limit.
    postfix: tuple[Instruction, ...] = field(compare=False)

    @np.errstate(all="ignore")
    def at(self, values: Mapping[str, Any]) -> Any:
        """Evaluate the expression, given a number or an array for each of `labels`."""
        stack: list[Any] = []
        for instruction in self.postfix:
            match instruction:
                case Operation(name, arity):
                    function = _OPERATORS.get(name) or _FUNCTIONS[name]
                    stack[-arity:] = [function(*stack[-arity:])]
                case str(label):
                    stack.append(values[label])
                case constant:
                    stack.append(np.float64(constant))
        return stack.pop()


def abbreviate(text: str) -> str:
    """Shorten model syntax for an error message, keeping its start and its end."""
    half = _MAX_EXCERPT_LENGTH // 2
    return text if len(text) <= _MAX_EXCERPT_LENGTH else f"{text[:half]} ... {text[-half:]}"


def unquoted(name: str) -> str:
    return name.strip("`")


def define(name: str, text: str) -> Definition:
    labels: dict[str, int] = {}

    def in_python(token: re.Match[str]) -> str:
        if token["number"]:
            return f" {float(token['number'])!r} "
        if token["call"] and token["name"] in _FUNCTIONS:
            return token.group()
        return f" _{labels.setdefault(unquoted(token['name']), len(labels))} {token['call'] or ''}"

    tokens = rf"(?P<number>{NUMBER})|(?P<name>{NAME})(?P<call>\s*\()?"
    source = re.sub(tokens, in_python, text).replace("^", "**").strip()
    statement = abbreviate(f"{name} := {text}")
    try:
        postfix = _convert_to_postfix(ast.parse(source, mode="eval").body, tuple(labels))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        if isinstance(error, RecursionError | MemoryError) or "too many nested" in str(error):
            raise ModelError(
                f"'{statement}' is too long or too deeply nested. Split it into several "
                "definitions: each may use those above it."
            ) from None
        raise ModelError(
            f"Cannot read '{statement}'. It may hold labels, numbers, + - * / ^, brackets, "
            f"and the functions {', '.join(_FUNCTIONS)}."
        ) from None
    return Definition(name, text, tuple(labels), postfix)


def _convert_to_postfix(tree: ast.expr, labels: tuple[str, ...]) -> tuple[Instruction, ...]:
    """Flatten `tree`, in which the k-th label is called _k. Raise SyntaxError for other syntax."""
    instructions: list[Instruction] = []
    pending = [tree]
    while pending:
        match pending.pop():
            case ast.Constant(float(number)):
                instructions.append(number)
            case ast.Name(name) if name[0] == "_":
                instructions.append(labels[int(name[1:])])
            case ast.UnaryOp(op, operand) if type(op).__name__ in _OPERATORS:
                instructions.append(Operation(type(op).__name__, 1))
                pending.append(operand)
            case ast.BinOp(left, op, right) if type(op).__name__ in _OPERATORS:
                instructions.append(Operation(type(op).__name__, 2))
                pending += [left, right]
            case ast.Call(ast.Name(name), [argument], []) if name in _FUNCTIONS:
                instructions.append(Operation(name, 1))
                pending.append(argument)
            case _:
                raise SyntaxError
    return tuple(reversed(instructions))
