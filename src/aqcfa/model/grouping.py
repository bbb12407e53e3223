"""What `group_equal` does to a parameter table, and what a group's data leave of it.

Making parameters equal lets others be told apart, so it frees them in the later groups. The rules
are lavaan's, except that nothing is freed which the equal parameters cannot determine.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import TypeAlias

from aqcfa.errors import ModelError, suggestion
from aqcfa.model.syntax import compact
from aqcfa.model.table import Metric, Model, Parameter

KINDS = (
    "loadings", "thresholds", "intercepts", "residuals", "residual.covariances",
    "means", "lv.variances", "lv.covariances", "regressions",
)  # fmt: skip

EQUATED = r"\.p\d+\."  # the labels of rows that `group_equal` ties, as in lavaan

# By group and item: the ranks of the answers that occur. A continuous item that was given has one.
Used: TypeAlias = tuple[tuple[tuple[int, ...], ...], ...]


def kind_of(p: Parameter, model: Model) -> str:
    """Return the keyword of `group_equal` that covers a row."""
    of_item = model.position[p.lhs] < len(model.items)
    if p.op == "~~" and p.lhs == p.rhs:
        return "residuals" if of_item else "lv.variances"
    if p.op == "~~":
        return "residual.covariances" if of_item else "lv.covariances"
    if p.op == "~1":
        return "intercepts" if of_item else "means"
    return {"=~": "loadings", "|": "thresholds", "~": "regressions"}.get(p.op, "")


def check_keywords(model: Model, metric: Metric) -> None:
    equal = model.group_equal
    for keyword in equal:
        if keyword not in KINDS:
            raise ModelError(
                f"group_equal has no keyword {keyword!r}.{suggestion(keyword, KINDS)} "
                f"Its keywords are {', '.join(KINDS)}."
            )
    if metric == "covariances" and "thresholds" in equal:
        raise ModelError("ml takes the answers as continuous. Equate intercepts, not thresholds.")
    if metric != "covariances" and "intercepts" in equal and "thresholds" not in equal:
        raise ModelError(
            "An ordinal item's location is in its thresholds, so equal intercepts alone restrict "
            "nothing. Name thresholds in group_equal too."
        )
    if metric == "correlations" and "residuals" in equal and not model.theta:
        raise ModelError("Equal residuals of ordinal items need parameterization='theta'.")


def across_groups(
    model: Model, rows: list[Parameter], metric: Metric, used: Used, fresh: Iterator[int]
) -> list[Parameter]:
    if model.group_partial:
        _check_partial(model, rows)
    exempt = exempt_names(model, rows)
    given = {
        (g, item): ranks
        for g, by_item in enumerate(used)
        for item, ranks in zip(model.items, by_item, strict=True)
    }
    rows = _without(model, rows, {where for where, ranks in given.items() if not ranks})
    rows = _equated(model, rows, exempt)
    if metric != "covariances":
        rows = _with_answered_thresholds(rows, given, keep_shared=metric == "link")
        cut = {(p.group, p.lhs) for p in rows if p.op == "|"}
        rows = _without(model, rows, given.keys() - cut)
    return _freed(model, rows, metric, exempt, fresh)


def exempt_names(model: Model, rows: Iterable[Parameter]) -> set[str]:
    """Return the names of the rows that `group_partial` lists."""
    listed = set(map(compact, model.group_partial))
    return {p.name for p in rows if listed and not listed.isdisjoint(_spellings(p))}


def is_equated(p: Parameter) -> bool:
    """Say whether `group_equal` gave a row its label."""
    return re.fullmatch(EQUATED, p.label) is not None


def _spellings(p: Parameter) -> list[str]:
    return [compact(p.name), *[compact(f"{p.rhs} ~~ {p.lhs}")] * (p.op == "~~")]


def _check_partial(model: Model, rows: list[Parameter]) -> None:
    known = {name for p in rows if not p.group for name in _spellings(p)}
    for text in model.group_partial:
        if (name := compact(text)) not in known:
            raise ModelError(
                f"group_partial: the model has no parameter {text!r}.{suggestion(name, known)}"
            )


def _without(model: Model, rows: list[Parameter], absent: set[tuple[int, str]]) -> list[Parameter]:
    """Drop these groups' items, and then each factor that has nothing left to measure it."""
    while absent:
        rows = [
            p
            for p in rows
            if (p.group, p.lhs) not in absent and (p.op == "|" or (p.group, p.rhs) not in absent)
        ]
        measured = {(p.group, p.lhs) for p in rows if p.op == "=~" and (p.free or p.value)}
        absent = {(p.group, p.lhs) for p in rows if p.lhs in model.factors} - measured
    return rows


def _equated(model: Model, rows: list[Parameter], exempt: set[str]) -> list[Parameter]:
    """A row with a label stays as the text has it. A value that the text fixes holds for all."""
    alike = defaultdict(list)
    for k, p in enumerate(rows):
        if not p.label:
            alike[p.name].append(k)
    result = rows.copy()
    for name, places in alike.items():
        if name in exempt or kind_of(rows[places[0]], model) not in model.group_equal:
            continue
        first = rows[next((k for k in places if not rows[k].free), places[0])]
        label = f".p{places[0] + 1}." if first.free and places[1:] else ""
        for k in places:
            if (p := rows[k]).free:
                tie = label, first.index, first.value
                result[k] = Parameter(p.lhs, p.op, p.rhs, *tie, p.start, p.group, p.by_default)
    return result


def _with_answered_thresholds(
    rows: list[Parameter], given: dict[tuple[int, str], tuple[int, ...]], keep_shared: bool
) -> list[Parameter]:
    """Leave a group one threshold between each two answers that it gave.

    A likelihood can also use those that are fixed or shared, around an answer that it never gave.
    """
    uses = Counter(p.index for p in rows)
    kept = defaultdict[tuple[int, str], set[int]](set)
    for p in rows:
        if keep_shared and p.op == "|" and (not p.free or uses[p.index] > 1):
            kept[p.group, p.lhs].add(p.rank)
    for where, ranks in given.items():
        for below, above in pairwise(ranks):
            if kept[where].isdisjoint(range(below + 1, above + 1)):
                kept[where].add(above)
    return [p for p in rows if p.op != "|" or p.rank in kept[p.group, p.lhs]]


def _freed(
    model: Model, rows: list[Parameter], metric: Metric, exempt: set[str], fresh: Iterator[int]
) -> list[Parameter]:
    equal = set(model.group_equal)
    binary = {p.lhs for p in rows if p.op == "|"}
    binary -= {p.lhs for p in rows if p.op == "|" and p.rank > 1}
    seen, tied = set(), []  # the rows that are as in an earlier group
    for p in rows:
        identity = p.lhs, p.op, p.rhs, p.index, p.value
        if identity in seen and not (p.by_default and p.name in exempt):
            tied.append(p)
        seen.add(identity)
    loadings = [p for p in tied if p.op == "=~" and (p.free or p.value) and "loadings" in equal]
    scaled = {(p.group, p.lhs) for p in loadings}
    loaded = {(p.group, p.rhs) for p in loadings}
    cuts = Counter((p.group, p.lhs) for p in tied if p.op == "|" and "thresholds" in equal)
    located = {(p.group, p.lhs) for p in tied if p.op == "~1" and "intercepts" in equal}
    if metric == "link":
        located = loaded & cuts.keys()
    elif metric == "correlations":
        located &= cuts.keys()
    centred = {
        (p.group, p.lhs)
        for p in rows
        if p.op == "=~" and (p.free or p.value) and (p.group, p.rhs) in located
        if p.rhs not in model.factors
    }

    def is_determined(p: Parameter) -> bool:
        where, kind = (p.group, p.lhs), kind_of(p, model)
        if kind in equal and p.name not in exempt:
            return False
        if kind in ("loadings", "lv.variances"):
            return where in scaled
        if kind == "means":
            return where in centred
        if kind == "intercepts":
            return cuts[where] > 0
        # An ordinal item's scale, which lavaan never frees in a binary one.
        anchors = cuts[where] + (where in located) + 2 * (where in loaded)
        return "thresholds" in equal and p.lhs not in binary and anchors > 1

    return [
        replace(p, index=next(fresh), value=0.0) if p.by_default and is_determined(p) else p
        for p in rows
    ]
