"""Select the conditions over which a design factor's levels can be compared without confounding."""

from collections.abc import Iterator, Sequence
from math import prod

import pandas as pd

from aqcfa.study.design.factors import DESIGN_FACTORS


def match_conditions(conditions: pd.DataFrame, compared: Sequence[str]) -> "pd.Series[bool]":
    """Mark the conditions whose levels of the other factors occur at every level of `compared`.

    `conditions` has a row per condition and a column per design factor. Means over the marked
    rows then weight the other factors alike at each level. A complete design is marked whole.
    """
    compared_keys = set(compared).intersection(conditions)
    for nested_keys in _find_nested_factors(conditions):
        if compared_keys & nested_keys:
            compared_keys |= nested_keys.intersection(conditions)
    keys = [factor.name for factor in DESIGN_FACTORS if factor.name in conditions]
    cells = _number_combinations(conditions, [key for key in keys if key in compared_keys])
    strata = _number_combinations(conditions, [key for key in keys if key not in compared_keys])
    return cells.groupby(strata).transform("nunique") == cells.nunique()


def _number_combinations(conditions: pd.DataFrame, keys: list[str]) -> "pd.Series[int]":
    if not keys:
        return pd.Series(0, conditions.index)
    return conditions.groupby(keys, dropna=False).ngroup()


def _find_nested_factors(conditions: pd.DataFrame) -> Iterator[set[str]]:
    """Yield each set of factors that cannot be crossed in full, and so counts as one factor.

    For example, a missing rate of 0 has no mechanism. Where such factors can be crossed they must
    be, or else they are matched like any others.
    """
    yield {"factors", "items"}
    is_from_files = conditions["correlation"].isna().all()
    if is_from_files:
        yield {"distribution", "factors"}
    # By the factor that has the level "none" where the set cannot be crossed.
    nestings = {
        "missing_mechanism": ["missing_rate", "missing_mechanism"],
        "generator": ["latent_shape", "shaped", "generator"],
    }
    if is_from_files:
        nestings["shape"] = ["distribution", "categories", "shape"]
    for indicator, keys in nestings.items():
        levels = conditions.reindex(columns=keys, fill_value="none").drop_duplicates()
        crossed = levels[levels[indicator] != "none"]
        is_complete = len(crossed) == prod(crossed.nunique())
        if is_complete and len(crossed) < len(levels):
            yield set(keys)
