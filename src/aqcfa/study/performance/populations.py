"""Every value of a population that a file states, standardized within each group."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from aqcfa.study.design.conditions import Condition, Population

_WHICH = ["distribution", "categories", "shape", "true_link"]


def population_rows(condition: Condition) -> pd.DataFrame:
    """The config's lists say all that there is to say of any other population."""
    population, levels = condition.population, [condition.levels[key] for key in _WHICH]
    groups = zip(population.group_labels or [None], population.groups, strict=True)
    rows = [[*levels, label, *row] for label, group in groups if group.cuts for row in _rows(group)]
    return pd.DataFrame(rows, columns=[*_WHICH, "group", "lhs", "op", "rhs", "value"])


def _rows(population: Population) -> Iterator[tuple[str, str, str, float]]:
    factors, items = population.factors, population.items
    effects = np.array(population.loadings + population.paths)
    for f, k in zip(*np.nonzero(effects.T), strict=True):
        cause, effect = factors[f], (items + factors)[k]
        row = (effect, "~", cause) if cause in population.covariates else (cause, "=~", effect)
        yield *row, effects[k, f]
    unexplained = np.eye(len(factors)) - (population.paths or 0.0)
    left = unexplained @ population.correlations @ unexplained.T
    for f, g in combinations(range(len(factors)), 2):
        value = round(left[f, g] / np.sqrt(left[f, f] * left[g, g]), 8)
        if value or not population.paths:
            yield factors[f], "~~", factors[g], value
    for first, second, value in population.error_correlations:
        yield items[first], "~~", items[second], value
    for factor, mean, spread in zip(factors, population.means, population.spreads, strict=False):
        yield from [(factor, "~1", "", mean), (factor, "sd", "", spread)]
    for item, cuts in zip(items, population.cuts, strict=True):
        yield from ((item, "|", f"t{k}", cut) for k, cut in enumerate(cuts, 1))
