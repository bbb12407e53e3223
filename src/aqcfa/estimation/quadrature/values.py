"""Lay a model's items out for the kernels.

Their *values* are the two open cuts and three constants; each item's thresholds, between two
infinite cuts, and its slopes, which are its loadings negated; and the items' regressions, negated.
An integrator adds its values for the prior.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from aqcfa.estimation.quadrature.trees import Tree
from aqcfa.kernels.layout import CUT, FAR, LOWER, MISSING, OPEN_CUTS, UPPER, Layout
from aqcfa.model.table import Array, Indices, Model

ZERO, MINUS_ONE, _SPARE = range(len(OPEN_CUTS), len(OPEN_CUTS) + 3)


class Term(NamedTuple):
    level: int
    link: int
    slopes: list[tuple[int, int]]  # the level that each is of, and its position
    item: int = MISSING


@dataclass(frozen=True)
class ItemValues:
    """The values are `constant + sign * estimates[source]`, but for the regressions."""

    constant: Array
    targets: Indices  # sorted by their sources, of which each estimate has at least one
    sources: Indices
    signs: Array
    first_cut: list[int]  # by item
    slopes: list[dict[int, int]]  # by item and factor: the position
    regressors: Indices  # those that the model uses
    regressions: slice  # [item, regressor]

    def at(self, estimates: Array, more: int) -> Array:
        values = np.concatenate([self.constant, np.zeros(more)])
        values[self.targets] = self.signs * estimates[self.sources]
        return values

    def by_estimates(self, by_values: Array) -> Array:
        """Apply that part of the chain rule, along the last axis."""
        by_use = by_values[..., self.targets] * self.signs
        if not len(self.sources) or self.sources[-1] + 1 == len(self.sources):
            return by_use
        return np.add.reduceat(by_use, np.flatnonzero(np.diff(self.sources, prepend=-1)), axis=-1)

    def lay_out(self, terms: Sequence[Term], tree: Tree) -> Layout:
        terms = sorted(terms, key=lambda term: term.level)
        slots = []
        for term in terms:
            cut = self.first_cut[term.item]
            cuts = [] if term.item == MISSING else [(CUT + LOWER, cut), (CUT + UPPER, cut + 1)]
            slots.append(cuts + term.slopes)
        levels, links, items = np.array(
            [(t.level, t.link, t.item) for t in terms], np.intp
        ).T.copy()
        roles, positions = np.array([slot for part in slots for slot in part], np.intp).T.copy()
        return Layout(
            links,
            levels,
            items,
            np.searchsorted(levels, np.arange(len(tree.axes) + 1)),
            np.cumsum([0, *map(len, slots)], dtype=np.intp),
            roles,
            positions,
            *tree.shape(),
            self.regressions.start + items * len(self.regressors),
        )


@lru_cache(maxsize=256)
def item_values(model: Model) -> ItemValues:
    constant, uses = [*OPEN_CUTS, 0.0, -1.0, 0.0], []

    def place(row: int, sign: float) -> int:
        p = model.parameters[row]
        if p.index is not None:
            uses.append((p.index, len(constant), sign))
        constant.append(sign * p.value)
        return len(constant) - 1

    loadings, first_cut, slopes = model.loadings, [], []
    row_of = dict(zip(loadings.cells.tolist(), loadings.rows.tolist(), strict=True))
    for item, present in enumerate(loadings.present):
        first_cut.append(len(constant))
        constant.append(-FAR)
        for row in model.thresholds.rows[model.threshold_items == item].tolist():
            place(row, 1.0)
        constant.append(FAR)
        factors = np.flatnonzero(present).tolist()
        slopes.append({f: place(row_of[item * len(present) + f], -1.0) for f in factors})
    regressors = np.flatnonzero(model.regressions.present.any(axis=0))
    regressions = slice(len(constant), len(constant) + len(model.items) * len(regressors))
    constant += [0.0] * (regressions.stop - regressions.start)
    others = set(range(model.free_count)) - {source for source, _, _ in uses}
    table = np.array(sorted([*uses, *((source, _SPARE, 0.0) for source in others)])).reshape(-1, 3)
    sources, targets = table[:, :2].T.astype(np.intp)
    return ItemValues(
        np.array(constant),
        targets,
        sources,
        table[:, 2],
        first_cut,
        slopes,
        regressors,
        regressions,
    )
