"""Which constraints the search for partial invariance frees, and which items remain as anchors."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from aqcfa.model.grouping import exempt_names
from aqcfa.model.table import Model

ALPHA = 0.05  # the familywise Type I error rate of the score tests
# DIF below this d_MACS is negligible. It is stricter than the ETS rule for polytomous items (.17
# standard deviations), because DIF that stays constrained biases the factor means.
MIN_DMACS = 0.1
MIN_ANCHORS = 2


def flag_dif(constraints: pd.DataFrame) -> "pd.Series[bool]":
    """Return, by constraint, whether it is both rejected and not negligible.

    A higher-order loading has no d_MACS, so its test alone decides.
    """
    return (constraints["pvalue_holm"] < ALPHA) & ~(constraints["dmacs"] < MIN_DMACS)


def choose_parameters_to_free(model: Model, constraints: pd.DataFrame) -> tuple[str, ...]:
    """Take at most one flagged constraint per factor, as DIF inflates the other items' tests.

    `constraints` are those of `model`, the most significant first.
    """
    indicators: dict[str, set[str]] = {factor: set() for factor in model.factors}
    for p in model.parameters:
        if p.op == "=~" and (p.free or p.value):
            indicators[p.lhs].add(p.rhs)
    exempt_items = _find_exempt_items(model)
    parameters: tuple[str, ...] = ()
    changed_factors: set[str] = set()
    for row in constraints[flag_dif(constraints)].to_dict("records"):
        factors = {factor for factor, names in indicators.items() if row["item"] in names}
        # A factor of two items stands for a residual covariance, so it must not block the search.
        limiting = {f for f in factors if len(indicators[f]) > MIN_ANCHORS} or factors
        anchor_count = min(len(indicators[f] - exempt_items - {row["item"]}) for f in limiting)
        if anchor_count >= MIN_ANCHORS and changed_factors.isdisjoint(factors):
            parameters += row["parameters"]
            changed_factors |= factors
    return parameters


def find_anchors(
    scalar_model: Model, final_model: Model, flagged_items: Collection[str]
) -> dict[str, tuple[str, ...]]:
    """Return each factor's invariant anchor items, or none if its means cannot be compared.

    The data alone cannot tell DIF in some items from a mean difference plus the opposite DIF in
    the others, so the search rests on most items' being invariant. A factor therefore has anchors
    only if more than half of its candidates stay constrained, and none of its items is still
    flagged. An item of a factor without anchors cannot anchor another factor either.

    Args:
        scalar_model: The start of the search. Items that it exempts were ruled out by the user,
            and are not candidates.
        final_model: The end of the search.
        flagged_items: The items of the constraints that `flag_dif` flags in `final_model`.
    """
    items_by_factor: dict[str, set[str]] = {factor: set() for factor in scalar_model.factors}
    for group_model, _ in scalar_model.by_group:
        for item, factor in np.argwhere(group_model.measured_by):
            items_by_factor[group_model.factors[factor]].add(group_model.items[item])
    ruled_out = _find_exempt_items(scalar_model)

    def select_anchors(factor: str, excluded_items: set[str]) -> tuple[str, ...]:
        candidates = items_by_factor[factor] - ruled_out
        anchors = candidates - excluded_items
        if 2 * len(anchors) <= len(candidates) or not items_by_factor[factor].isdisjoint(
            flagged_items
        ):
            return ()
        return tuple(item for item in scalar_model.items if item in anchors)

    freed_items = _find_exempt_items(final_model)
    unanchored = [items_by_factor[f] for f in items_by_factor if not select_anchors(f, freed_items)]
    return {f: select_anchors(f, freed_items.union(*unanchored)) for f in items_by_factor}


def _find_exempt_items(model: Model) -> set[str]:
    """Return the indicators that have a parameter in `group_partial`."""
    exempt = exempt_names(model, model.parameters)
    return {p.rhs if p.op == "=~" else p.lhs for p in model.parameters if p.name in exempt}
