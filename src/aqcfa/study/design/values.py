"""The kinds of value that a config holds, as a file or `--config` hands them over."""

import math
import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
)

from aqcfa.data.responses import MOST_CATEGORIES
from aqcfa.errors import ConfigError
from aqcfa.estimation.options import Options
from aqcfa.estimation.quadrature.rules import MOST_POINTS
from aqcfa.model.drafts import MOST_FACTORS
from aqcfa.model.links import find_link

SKEW = re.compile(r"skew(-?\d+(?:\.\d+)?)")
LATENT_SHAPE = re.compile(r"s(-?[\d.]+)k(-?[\d.]+)")
FUNCTION = re.compile(r"(?P<file>.+\.py):\w+")
MOST_SKEWNESS, MOST_KURTOSIS = 10, 200


def _as_list(value: Any) -> Any:
    """Take one value as a list of one, and a list that `--config` handed over as text."""
    if isinstance(value, str):
        if value.startswith("[") and value.endswith("]"):
            value = value[1:-1]
        return [part.strip(" '\"") for part in value.split(",") if part.strip()]
    return [value] if isinstance(value, int | float) else value


def _no_truth_value(value: Any) -> Any:
    """Keep YAML's yes and no from counting as 1 and 0."""
    return str(value) if isinstance(value, bool) else value


def _sum_to_one(probabilities: list[float]) -> list[float]:
    if not math.isclose(sum(probabilities), 1, abs_tol=1e-6):
        raise ValueError(f"the probabilities sum to {sum(probabilities):.7g}, not to 1")
    return probabilities


def _usable_path(path: str) -> str:
    if {"{", "}"} & set(path):
        raise ValueError("Snakemake would read the braces in this path as a wildcard")
    return path and os.path.expanduser(path)  # noqa: PTH111 - Path's raises on an unknown user


def _name_a_skewness(distribution: Any) -> Any:
    """Let a number stand for the distribution with that skewness, and spell it in one way."""
    try:
        skewness = float(str(distribution).removeprefix("skew"))
    except ValueError:
        return distribution
    if not abs(skewness) <= MOST_SKEWNESS:
        raise ValueError(f"a skewness lies between -{MOST_SKEWNESS} and {MOST_SKEWNESS}")
    return f"skew{round(skewness, 3) + 0.0!r}"


def order(value: Any) -> int | str:
    text = str(value).strip().lower()
    if text != "auto" and not (text.isdecimal() and 1 <= int(text) <= MOST_POINTS):
        raise ConfigError(
            f"an order is auto or a whole number from 1 to {MOST_POINTS}, not {value}"
        )
    return text if text == "auto" else int(text)


def _name_a_latent_shape(shape: Any) -> str:
    """Spell a skewness and an excess kurtosis in one way, as s1.25k3.75."""
    if shape == "normal":
        return "normal"
    named = LATENT_SHAPE.fullmatch(str(shape))
    try:
        pair = named.groups() if named else _as_list(shape)
        skewness, kurtosis = (round(float(value), 3) + 0.0 for value in pair)
    except (TypeError, ValueError):
        raise ValueError(f"a shape is a pair, as in [[0, 0], [1.25, 3.75]], not {shape}") from None
    if not (abs(skewness) <= MOST_SKEWNESS and skewness**2 - 2 < kurtosis <= MOST_KURTOSIS):
        raise ValueError(
            f"in {shape}, the excess kurtosis must be above the squared skewness less 2, and the "
            f"two at most {MOST_SKEWNESS} and {MOST_KURTOSIS}"
        )
    return f"s{skewness:g}k{kurtosis:g}" if skewness or kurtosis else "normal"


def _option_as_text(value: Any) -> Any:
    return {"true": True, "false": False}.get(str(value).lower(), value)


def _null_as_text(value: Any) -> Any:
    return None if value in ("null", "None", "~", "") else value


def _quoted_keys_last(mapping: Any) -> Any:
    """Let the key "2", from `--config` or JSON, replace the default's 2. Snakemake keeps both."""
    if not isinstance(mapping, Mapping):
        return mapping
    return dict(sorted(mapping.items(), key=lambda item: isinstance(item[0], str)))


def _plain_name(name: str) -> str:
    if not (re.fullmatch("[a-z][a-z0-9_]{0,39}", name) or SKEW.fullmatch(name)):
        raise ValueError(f"{name!r} must be up to 40 small letters, digits and _, a letter first")
    return name


def depth(value: Any) -> str:
    nested = isinstance(value, list) and any(isinstance(part, list) for part in value)
    return "several" if nested else "one"


Whole = Annotated[int, BeforeValidator(_no_truth_value)]
# Adding 0 turns -0.0 into 0.0, so that the two name one condition.
Real = Annotated[float, BeforeValidator(_no_truth_value), AfterValidator(lambda value: value + 0.0)]
Key = TypeVar("Key")
Value = TypeVar("Value")
OrNull = Annotated[Value | None, BeforeValidator(_null_as_text)]
ByNumber = Annotated[dict[Key, Value], BeforeValidator(_quoted_keys_last)]
Several = Annotated[list[Value], Field(min_length=1), BeforeValidator(_as_list)]
Levels = Annotated[Several[Value], AfterValidator(lambda values: list(dict.fromkeys(values)))]
ListOrLists = Annotated[
    Annotated[Several[Value], Tag("one")] | Annotated[list[Several[Value]], Tag("several")],
    Discriminator(depth),
]
Fraction = Annotated[float, Field(gt=0, lt=1)]
Factors = Annotated[Whole, Field(ge=1, le=MOST_FACTORS)]
Categories = Annotated[Whole, Field(ge=2, le=MOST_CATEGORIES)]
Name = Annotated[str, AfterValidator(_plain_name)]
Distribution = Annotated[Name, BeforeValidator(_name_a_skewness)]
LatentShape = Annotated[str, BeforeValidator(_name_a_latent_shape)]
Order = Annotated[int | Literal["auto"], BeforeValidator(order)]
Option = Annotated[bool | int | float | str, BeforeValidator(_option_as_text)]
Probabilities = Annotated[list[Fraction], AfterValidator(_sum_to_one)]
LinkName = Annotated[str, AfterValidator(lambda name: find_link(name).name)]
FittedLink = Annotated[str, AfterValidator(lambda name: Options(link=name).link)]
Count = Annotated[Whole, Field(ge=1, le=1_000_000)]
File = Annotated[str, AfterValidator(_usable_path)]
AnyNumberOf = Annotated[list[Value], BeforeValidator(lambda value: _as_list(value or []))]
