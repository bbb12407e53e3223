"""Read the part of lavaan's model syntax that describes a factor model."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice, pairwise

from aqcfa.errors import ModelError
from aqcfa.model.expressions import NAME, NUMBER, Definition, abbreviate, define, unquoted

_STRING = r"""\"[^"\n]*"|'[^'\n]*'"""
_QUOTED = rf"`[^`\n]+`|{_STRING}"
_LINE = re.compile(rf"(?P<code>(?:{_QUOTED}|[^#!;\n])*)(?:;|(?:[#!].*)?(?:\n|$))")
_OPERATOR = re.compile(rf"{_QUOTED}|(?P<op>=\s*~|~\*~|~~|<~|:=|==|[~|<>:])")
_SIGNED = rf"[-+]?\s*{NUMBER}"
# No text matches these alternatives in two ways, so a failed match takes linear time.
_ARGUMENT_PART = rf"{_QUOTED}|[^()`\"']"
_ARGUMENTS = rf"(?:{_ARGUMENT_PART}|\((?:{_ARGUMENT_PART})*\))*"
_MODIFIER = re.compile(
    rf"""\s*+ (?: (?P<function>\w*) \s* \( (?P<arguments>{_ARGUMENTS}) \)
               | (?P<plain>{_SIGNED}|{NAME}|{_STRING}) ) \s* (?P<mark>[*?])""",
    re.VERBOSE,
)
_VALUE = re.compile(rf"((?:{_QUOTED}|[^,])*),")
_LAST = r"\s*(?:\+(?=\s*\S)|$)"
_TARGET, _CONSTANT = re.compile(rf"\s*({NAME}){_LAST}"), re.compile(rf"\s*([01]){_LAST}")
_UNSUPPORTED = {
    "<~": "Formative factors",
    "<": "Inequality constraints",
    ">": "Inequality constraints",
    ":": "Blocks for groups and levels",
}
# Far beyond any model that can be fitted. They bound the time until oversized syntax is refused.
MAX_TERMS = 100_000
MAX_DEFINITIONS = 3000
_MAX_VECTOR_LENGTH = 1000


@dataclass(frozen=True)
class Mention:
    """One term of a statement: `lhs op modifier*rhs`. An intercept has the op ~1 and no rhs."""

    lhs: str
    op: str
    rhs: str
    value: float | None = None
    label: str = ""
    freed: bool = False  # by NA*
    start: float | None = None
    group: int | None = None  # from c(); otherwise it holds in all

    @property
    def is_plain(self) -> bool:
        return self.value is self.start is None and not (self.label or self.freed)


@dataclass
class Statements:
    mentions: list[Mention] = field(default_factory=list)
    equalities: list[tuple[str, str | float]] = field(default_factory=list)  # of a label
    definitions: list[Definition] = field(default_factory=list)
    listed: dict[int, str] = field(default_factory=dict)  # by length of a c(): a statement with one


@lru_cache(maxsize=64)
def parse(text: str) -> Statements:
    found = Statements()
    for source in _statements(text):
        statement = abbreviate(source)  # for error messages
        if (operator := _operator(source)) is None:
            raise ModelError(
                f"{statement!r} has no operator. Write a factor as 'F =~ y1 + y2 + y3'."
            )
        op = "".join(operator.group().split())
        left, right = source[: operator.start()].strip(), source[operator.end() :].strip()
        if op in _UNSUPPORTED:
            raise ModelError(f"{_UNSUPPORTED[op]} ({op}) are not supported: {statement!r}.")
        if op == "==":
            found.equalities.append(_equality(left, right, statement))
        elif not re.fullmatch(rf"{NAME}(?:\s*\+\s*{NAME})*" if op != ":=" else NAME, left):
            raise ModelError(f"Expected a name before {op} in {statement!r}.")
        elif op == ":=":
            found.definitions.append(define(unquoted(left), right))
            _check_count(len(found.definitions), MAX_DEFINITIONS, "definitions", statement)
        else:
            for name in re.findall(NAME, left):
                terms = _mentions(unquoted(name), op, right, statement)
                mentions = list(islice(terms, MAX_TERMS + 1))
                found.mentions += mentions
                _check_count(len(found.mentions), MAX_TERMS, "terms", statement)
                for m, following in pairwise([*mentions, Mention(name, op, "")]):
                    if m.group and not following.group:
                        found.listed[m.group + 1] = statement
    return found


def _check_count(count: int, limit: int, noun: str, statement: str) -> None:
    if count > limit:
        raise ModelError(f"The model exceeds the limit of {limit:,} {noun}, at {statement!r}.")


def quoted(name: str) -> str:
    """Write a name as a model's text must."""
    return name if re.fullmatch(NAME, name) and name != "NA" else f"`{name}`"


def compact(text: str) -> str:
    """Reduce a parameter's name to what tells it from others."""
    return "".join(text.replace("`", "").split())


def _operator(statement: str) -> re.Match[str] | None:
    return next((found for found in _OPERATOR.finditer(statement) if found["op"]), None)


def _statements(text: str) -> list[str]:
    """Split the text, joining each line that has no operator to the line before."""
    statements: list[list[str]] = []  # each as its lines
    for line in _LINE.finditer("\n".join(text.removeprefix("\ufeff").splitlines())):
        if not (code := line["code"].strip()):
            continue
        if statements and not _operator(code):
            statements[-1].append(code)
        else:
            statements.append([code])
    return [" ".join(lines) for lines in statements]


def _equality(left: str, right: str, statement: str) -> tuple[str, str | float]:
    for label, other in (left, right), (right, left):
        if re.fullmatch(NAME, label) and re.fullmatch(NAME, other):
            return unquoted(label), unquoted(other)
        if re.fullmatch(NAME, label) and re.fullmatch(_SIGNED, other):
            return unquoted(label), _number(other, statement)
    raise ModelError(f"== is supported between two labels, or a label and a number: {statement!r}.")


def _mentions(lhs: str, op: str, right: str, statement: str) -> Iterator[Mention]:
    """A term yields a mention for each of its modifiers."""
    position = 0
    while True:
        start, modifiers = position, []
        while modifier := _MODIFIER.match(right, position):
            modifiers.append(modifier)
            position = modifier.end()
        if op == "~" and (target := _CONSTANT.match(right, position)):
            plain = Mention(lhs, "~1", "", value=0.0 if target[1] == "0" else None)
        elif target := _TARGET.match(right, position):
            plain = Mention(lhs, op, unquoted(target[1]))
        else:
            raise ModelError(
                f"Cannot read {abbreviate(right[start:].strip())!r} in {statement!r}. Expected "
                "names joined by +, each with any number, label or NA and a * in front. Put "
                "`backticks` around a name that has spaces or signs."
            )
        yield from [m for each in modifiers for m in _by_group(plain, each, statement)] or [plain]
        if (position := target.end()) == len(right):
            return


def _by_group(mention: Mention, modifier: re.Match[str], statement: str) -> list[Mention]:
    function = "start" if modifier["mark"] == "?" else modifier["function"] or ""
    text = (modifier["plain"] or modifier["arguments"]).strip()
    if inner := re.fullmatch(r"c\s*\((.*)\)", text):
        text = inner[1]
    texts = [value.strip() for value in _VALUE.findall(text + ",")]
    if len(texts) > _MAX_VECTOR_LENGTH:
        raise ModelError(
            f"A modifier in {statement!r} has {len(texts):,} values. c() takes one for each group."
        )
    found = [_modified(mention, "" if function == "c" else function, t, statement) for t in texts]
    if None in found or (texts[1:] and not (inner or modifier["function"] == "c")):
        raise ModelError(
            f"Cannot read {abbreviate(modifier.group().strip())!r} in {statement!r}. The "
            "modifiers are a number, a label, NA, start(), label() and equal(), and c() with one "
            "for each group."
        )
    mentions = [m for m in found if m]
    if any(m.label for m in mentions):
        if any(m.value is not None for m in mentions):
            raise ModelError(
                f"c() mixes labels and numbers in {statement!r}, and lavaan would take the numbers "
                "for labels. Name the term twice, as in c(a, a, NA)*y1 + c(NA, NA, 0)*y1."
            )
        mentions = [replace(m, freed=False) for m in mentions]  # NA is then no label
    return [replace(m, group=g if texts[1:] else None) for g, m in enumerate(mentions)]


def _modified(mention: Mention, function: str, text: str, statement: str) -> Mention | None:
    is_number, is_name = re.fullmatch(_SIGNED, text), re.fullmatch(f"{NAME}|{_STRING}", text)
    if function == "start" and is_number:
        return replace(mention, start=_number(text, statement))
    if not function and is_number:
        return replace(mention, value=_number(text, statement))
    if not function and text == "NA":
        return replace(mention, freed=True)
    if function in ("", "label", "equal") and is_name:
        return replace(mention, label=text[1:-1] if text[0] in "`'\"" else text)
    return None


def _number(text: str, statement: str) -> float:
    if not math.isfinite(value := float("".join(text.split()))):
        raise ModelError(f"The value {abbreviate(text)} in {statement!r} is too large.")
    return value
