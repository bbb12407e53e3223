"""Match the thresholds that different items share by their categories, as over groups.

Thresholds are numbered between the responses that occur. If nobody gave the lowest response at the
second occasion, its t1 would be the first occasion's t2, and one label would equate the two.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from aqcfa.data.cells import parse_cell
from aqcfa.data.responses import Responses
from aqcfa.errors import DataError
from aqcfa.model.table import Model, Parameter


def align_shared_thresholds(model: Model, responses: Responses) -> Model:
    """Read t1, t2, ... of items with shared thresholds as numbered over all their categories.

    The result has them numbered between each item's own responses. As a group does, an item that
    lacks a category loses the threshold below it, or above it if it is the lowest.

    Args:
        model: As specified, before `complete` adds the thresholds that it does not name.
        responses: The sample to fit.
    """
    pooled_ranks: dict[str, list[int]] = {}  # by item: each category's rank among all
    category_counts: dict[str, int] = {}
    for items in _find_tied_items(model):
        if positions := _locate_categories(items, responses):
            pooled = sorted({position for own in positions for position in own})
            for item, own in zip(items, positions, strict=True):
                if own != pooled:
                    pooled_ranks[item] = list(map(pooled.index, own))
                    category_counts[item] = len(pooled)
    if not pooled_ranks:
        return model
    rows: list[Parameter] = []
    for p in model.parameters:
        # `complete` refuses a threshold that lies beyond all the categories.
        if p.op != "|" or p.rank >= category_counts.get(p.lhs, 0):
            rows.append(p)
        elif p.rank in pooled_ranks[p.lhs][1:]:
            rows.append(replace(p, rhs=f"t{pooled_ranks[p.lhs].index(p.rank)}"))
    lost_labels = {p.label for p in model.parameters} - {p.label for p in rows}
    for definition in model.definitions:
        for label in lost_labels.intersection(definition.labels):
            raise DataError(
                f"{definition.name} uses the threshold {label}, which these data do not have, as "
                "nobody gave a response beside it."
            )
    return model.with_rows(rows)


def _find_tied_items(model: Model) -> list[list[str]]:
    """Return the sets of items that share thresholds of the same number.

    A set is left out if it also ties different numbers, since its syntax then already allows for
    the categories that occur.
    """
    rows_per_tie: defaultdict[object, list[Parameter]] = defaultdict(list)
    for p in model.parameters:
        if p.op == "|" and (p.free or p.label):
            rows_per_tie[p.index if p.free else p.label].append(p)
    set_per_item: dict[str, frozenset[str]] = {}
    renumbered: set[str] = set()
    for rows in rows_per_tie.values():
        items = {p.lhs for p in rows}
        if len({p.rhs for p in rows}) > 1:
            renumbered |= items
        merged = frozenset(items.union(*(set_per_item.get(item, ()) for item in items)))
        set_per_item |= dict.fromkeys(merged, merged)
    sets = dict.fromkeys(set_per_item.values())
    return [sorted(items) for items in sets if len(items) > 1 and items.isdisjoint(renumbered)]


def _locate_categories(items: Sequence[str], responses: Responses) -> list[list[int]] | None:
    """Return, by item, its categories' ascending positions on a common scale, if there is one."""
    scales = [responses.get_scale(item) for item in items]
    are_equally_long = len(set(map(len, scales))) == 1
    are_codes = all(isinstance(parse_cell(name), float) for scale in scales for name in scale)
    are_declared = all(map(responses.has_declared_scale, items))
    if not set(scales[0]).intersection(*scales[1:]) or (are_codes and are_declared):
        # Their names say nothing, as for 1, 2, 3 and 10, 20, 30, or `levels` has overruled them.
        if are_equally_long:
            return [_index_categories(i, s, responses) for i, s in zip(items, scales, strict=True)]
        if not are_codes or not are_declared:
            return None
    longest = max(scales, key=len)
    common = _merge_scales(scales)
    # 0 to 4 and 1 to 5 may be one scale in two codings, or six categories of which each lacks one.
    if common is None or (are_codes and common != longest):
        listed = "; ".join(f"{i} has {', '.join(s)}" for i, s in zip(items, scales, strict=True))
        raise DataError(
            f"Items that share thresholds have different categories: {listed}. To say which "
            "correspond, list each item's whole scale in --levels, with equally many categories."
        )
    return [_index_categories(item, common, responses) for item in items]


def _merge_scales(scales: Sequence[Sequence[str]]) -> tuple[str, ...] | None:
    """Return the only order of all the categories that agrees with each scale, or None."""
    order: TopologicalSorter[str] = TopologicalSorter()
    neighbours = {pair for scale in scales for pair in pairwise(scale)}
    for lower, higher in neighbours:
        order.add(higher, lower)
    try:
        merged = tuple(order.static_order())
    except CycleError:
        return None
    return merged if neighbours.issuperset(pairwise(merged)) else None


def _index_categories(item: str, scale: Sequence[str], responses: Responses) -> list[int]:
    fitted_order = scale[::-1] if item in responses.reversed_items else scale
    return list(map(fitted_order.index, responses.categories[responses.items.index(item)]))
