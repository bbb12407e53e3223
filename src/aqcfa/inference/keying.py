"""Find the items that are keyed against their factor."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aqcfa.data.responses import Responses
from aqcfa.estimation.estimate import estimate
from aqcfa.estimation.options import Options
from aqcfa.estimation.solution import Solution
from aqcfa.model.identification import undetermined
from aqcfa.model.specification import specify
from aqcfa.model.syntax import compact, quoted
from aqcfa.model.table import Mask, Model


class Keying(NamedTuple):
    negative: tuple[str, ...]
    balanced: tuple[str, ...]  # factors with as many items one way as the other
    items_by_factor: dict[str, tuple[str, ...]]  # each item under the factor of its largest loading

    def list_reversed_items(self, reflected_factors: Collection[str]) -> set[str]:
        """Return the items to reverse-score, if these factors are reflected too."""
        reflected_items = {item for f in reflected_factors for item in self.items_by_factor[f]}
        return reflected_items ^ set(self.negative)


def estimate_reversed(
    model: Model, responses: Responses, options: Options, items: Collection[str]
) -> Solution:
    """Fit with `items` reverse-scored."""
    group_partial = renumber_thresholds(options.group_partial, responses, items)
    if group_partial != options.group_partial:
        model = replace(model, group_partial=group_partial)
        options = replace(options, group_partial=group_partial)
    return estimate(model, responses.reverse(items), options)


def renumber_thresholds(
    parameters: Iterable[str], responses: Responses, items: Collection[str]
) -> tuple[str, ...]:
    """Rename each threshold, such that it lies between the same categories once `items` are
    reverse-scored: `y|t1` of five categories becomes `y|t4`. Other names stay as they are."""
    category_counts = {
        compact(item): len(categories)
        for item, categories in zip(responses.items, responses.categories, strict=True)
        if item in items
    }

    def renumber_threshold(name: str) -> str:
        match = re.fullmatch(r"(.+)\|t(\d+)", compact(name))
        if not match or not 0 < int(match[2]) < category_counts.get(match[1], 0):
            return name
        return f"{name.rpartition('|')[0]}|t{category_counts[match[1]] - int(match[2])}"

    return tuple(map(renumber_threshold, parameters))


def find_keying(model: Model, responses: Responses, max_iterations: int) -> Keying:
    """Take each item's sign from its largest loading under probit, which is symmetric.

    An item that the model gives a fixed negative loading is keyed as the user wants it. A factor
    with as many items one way as the other follows the items with which its own share parameters.
    """
    free = _freed(model)
    fit = estimate(free, responses, Options(max_iterations=max_iterations))
    loadings = np.zeros(fit.model.loadings.present.shape)
    for group, indices in fit.model.by_group:
        estimates, places = fit.estimates[indices], fit.model.position
        spread = np.sqrt(group.factor_covariances(estimates).diagonal())
        cells = [places[i] for i in group.items], [free.factors.index(f) for f in group.factors]
        loadings[np.ix_(*cells)] += group.loadings.at(estimates) * spread
    main = np.abs(loadings).argmax(axis=1)
    negative = (loadings[np.arange(len(main)), main] < 0) & ~(model.loadings.fixed < 0).any(axis=1)
    balanced = [f for f in np.flatnonzero(np.sign(loadings).sum(axis=0) == 0) if f in main]
    for factor in balanced:
        is_own = main == factor
        is_settled = ~np.isin(main, [other for other in balanced if other >= factor])
        own, other = np.nonzero(_find_tied_items(model) & np.outer(is_own, is_settled))
        if 2 * np.count_nonzero(negative[own] != negative[other]) > len(own):
            negative ^= is_own
    return Keying(
        tuple(item for item, turn in zip(model.items, negative, strict=True) if turn),
        tuple(free.factors[factor] for factor in balanced),
        {
            free.factors[factor]: tuple(model.items[j] for j in np.flatnonzero(main == factor))
            for factor in np.unique(main)
        },
    )


def _find_tied_items(model: Model) -> Mask:
    """Return, as [item, item], whether two items share a loading or a threshold."""
    uses = np.zeros((len(model.items), model.free_count), np.bool_)
    for p in model.parameters:
        item = p.rhs if p.op == "=~" else p.lhs
        if p.op in ("=~", "|") and p.index is not None and item in model.items:
            uses[model.position[item], p.index] = True
    return np.asarray(uses @ uses.T)


def _freed(model: Model) -> Model:
    """Drop the constraints that could hide a sign. A general factor stands for the whole model."""
    present = model.loadings.present
    general = np.flatnonzero(present.all(axis=0))
    kept = general[:1] if len(general) else np.flatnonzero(present.any(axis=0))
    statements = [
        f"{quoted(model.factors[f])} =~ {quoted(item)}"
        for j, item in enumerate(model.items)
        for f in kept
        if present[j, f]
    ]
    if present.any(axis=1).all():
        free = specify("\n".join(statements))
        if not undetermined(free, np.ones((len(model.items),) * 2, np.bool_)):
            return free
    return model
