"""The rows that a text implies in one group, and the two ways to give its factors a scale."""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from itertools import combinations
from typing import TypeAlias

from aqcfa.errors import ModelError, suggestion
from aqcfa.model.syntax import Mention, compact
from aqcfa.model.table import single_indicators

MOST_FACTORS = 40
MOST_ITEMS = 300

Key: TypeAlias = tuple[str, str, str]


class Draft:
    """Every row that a text implies in a group, with its mentions, before factors have scales."""

    def __init__(self, mentions: list[Mention], orthogonal: bool) -> None:
        self.mentions, loadings = mentions, [m for m in mentions if m.op == "=~"]
        self.factors, self.items = factors_and_items(mentions)

        indicators = {m.rhs for m in loadings}
        pairs = list(combinations([f for f in self.factors if f not in indicators], 2))
        self.rows: dict[Key, list[Mention]] = {(m.lhs, m.op, m.rhs): [] for m in loadings}
        self.rows |= {(factor, "~~", factor): [] for factor in self.factors}
        self.rows |= {(first, "~~", second): [] for first, second in pairs}
        for m in mentions:
            key = (m.lhs, m.op, m.rhs)
            turned = m.op == "~~" and key[::-1] in self.rows
            self.rows.setdefault(key[::-1] if turned else key, []).append(m)
        self.defaults = {
            (f, "~~", g): 0.0 for f, g in pairs if orthogonal and not self.rows[f, "~~", g]
        }
        for name in single_indicators([(f, g) for f, op, g in self.rows if op == "=~"]):
            if self.rows.get((name, "~~", name)) == []:
                self.defaults[name, "~~", name] = 0.0

    def _loadings_of(self, factor: str) -> list[Key]:
        return [key for key in self.rows if key[:2] == (factor, "=~")]

    def _is_open(self, key: Key) -> bool:
        settled = any(m.freed or m.value is not None for m in self.rows[key])
        return not settled and key not in self.defaults

    def freed_by_naming(self) -> list[str]:
        fixed = self.by_variances(heeding_markers=False)
        return [f for f in self.factors if self._is_open(key := (f, "~~", f)) and key not in fixed]

    def by_variances(self, heeding_markers: bool) -> dict[Key, float]:
        """Fix each variance at 1, unless the text names it beside a fixed loading."""
        fixed = {}
        for factor in self.factors:
            key = (factor, "~~", factor)
            values = [m.value for row in self._loadings_of(factor) for m in self.rows[row]]
            has_marker = (heeding_markers and 1 in values) or (self.rows[key] and any(values))
            if self._is_open(key) and not has_marker:
                fixed[key] = 1.0
        return fixed

    def by_markers(self) -> dict[Key, float]:
        """Fix each factor's first loading, as lavaan does, unless the text frees or fixes it."""
        fixed, loads = {}, defaultdict[str, set[str]](set)
        for m in self.mentions:
            loads[m.rhs] |= {m.lhs} if m.op == "=~" and m.value != 0 else set()
        referred_to = {compact(m.label) for m in self.mentions}
        for factor in self.factors:
            keys = self._loadings_of(factor)
            rows = [key for key in self.rows if factor in (key[0], key[2])]
            if referred_to.isdisjoint(compact("".join(key)) for key in rows) and all(
                m.is_plain or m.value == 0 for key in rows for m in self.rows[key]
            ):
                # Any marker then gives the same model, and a cross-loading may well be near 0.
                keys = sorted(filter(self._is_open, keys), key=lambda k: len(loads[k[2]]) > 1)
            for key in filter(self._is_open, keys[:1]):
                fixed[key] = next((m.start for m in self.rows[key] if m.start), 1.0)
        return fixed


def factors_and_items(mentions: list[Mention]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    loadings = [m for m in mentions if m.op == "=~"]
    factors = tuple(dict.fromkeys(m.lhs for m in loadings))
    items = tuple(dict.fromkeys(m.rhs for m in loadings if m.rhs not in factors))
    _check_names(mentions, factors, items)
    return factors, items


def _check_names(mentions: list[Mention], factors: tuple[str, ...], items: tuple[str, ...]) -> None:
    if not factors:
        raise ModelError("The model has no factor. Write one as 'F =~ y1 + y2 + y3'.")
    if len(factors) > MOST_FACTORS or len(items) > MOST_ITEMS:
        raise ModelError(
            f"The model has {len(factors)} factors and {len(items)} items; "
            f"the limits are {MOST_FACTORS} and {MOST_ITEMS}."
        )
    order: TopologicalSorter[str] = TopologicalSorter()
    for m in mentions:
        if m.op == "=~":
            if m.rhs in factors:
                order.add(m.lhs, m.rhs)
            continue
        text = f"'{m.lhs} {m.op} {m.rhs}'"
        for name in (m.lhs, m.rhs) if m.op == "~~" else (m.lhs,):
            if name not in factors and name not in items:
                hint = suggestion(name, factors + items)
                raise ModelError(f"{name} in {text} is not an item and not a factor.{hint}")
        if m.op == "~~" and (m.lhs in items) != (m.rhs in items):
            raise ModelError(f"{text} correlates a factor with an item's error.")
        if m.op == "~" and (m.rhs in factors or m.rhs in items):
            raise ModelError(
                f"Regressions on factors or items are not supported: {text}. A covariate is "
                "another column of the data."
            )
        if m.op == "~*~" and not (m.lhs == m.rhs and m.lhs in items):
            raise ModelError(f"Cannot read {text}. An item's scale is written 'y1 ~*~ y1'.")
        if m.op == "|" and not (m.lhs in items and m.rhs[0] == "t" and m.rhs[1:].isdecimal()):
            raise ModelError(f"Cannot read {text}. An item's thresholds are t1, t2 and so on.")
    try:
        order.prepare()
    except CycleError as error:
        raise ModelError(
            f"The factor {error.args[1][0]} measures itself. Give it a name that no item has."
        ) from None
