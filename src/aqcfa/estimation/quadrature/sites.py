"""A model's sites: each factor with plain items, and each item with several loadings."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from aqcfa.estimation.quadrature.rules import MOST_POINTS, site_rule
from aqcfa.estimation.quadrature.trees import Tree
from aqcfa.estimation.quadrature.values import MINUS_ONE, ZERO, Term, item_values
from aqcfa.kernels.coupled.sites import Rules
from aqcfa.kernels.layout import Layout
from aqcfa.model.table import Array, Model, Parameter, Part

# The slope, in a site's standard deviations, up to which an item needs no extra points.
_GENTLE_SLOPES = {"probit": 2.0, "logit": 2.5}
_GENTLE_SKEWED_SLOPE = 1.3


class SiteModel(NamedTuple):
    part: Part  # a model whose items are the sites, and have no errors
    layout: Layout


@lru_cache(maxsize=256)
def sites_of(model: Model) -> SiteModel:
    assert model.link
    items, sites, terms = item_values(model), dict[str, int](), []
    for item, slopes in enumerate(items.slopes):
        name, position = model.items[item], MINUS_ONE
        if len(slopes) < 2:
            factor, position = next(iter(slopes.items()), (0, ZERO))
            name = model.factors[factor]
        terms.append(
            Term(sites.setdefault(name, len(sites)), model.link.code, [(0, position)], item)
        )
    # No name in a model has a backtick.
    rows = [Parameter(name, "=~", f"`{name}", value=1.0) for name in sites if name in model.factors]
    for p in model.parameters:
        if p.op == "=~" and p.rhs in sites and p.rhs not in model.factors:
            rows.append(replace(p, rhs=f"`{p.rhs}"))
        elif p.lhs in model.factors and p.rhs in model.factors:
            rows.append(p)
    part = model.part(rows, items=tuple(f"`{name}" for name in sites), metric="covariances")
    return SiteModel(
        part, items.lay_out(terms, Tree((), tuple((site,) for site in sites.values())))
    )


def rules_for(model: Model, values: Array, variances: Array, points: int) -> Rules:
    """Give a site more points in proportion to its steepest item."""
    assert model.link
    layout, gentle = (
        sites_of(model).layout,
        _GENTLE_SLOPES.get(model.link.name, _GENTLE_SKEWED_SLOPE),
    )
    steepest = np.maximum.reduceat(np.abs(values[layout.position[2::3]]), layout.first_term[:-1])
    excess = np.maximum(steepest * np.sqrt(np.abs(variances)) / gentle, 1.0)
    counts = np.minimum(2 * np.floor(points * excess / 2) + 1, MOST_POINTS).astype(np.intp)
    nodes, log_weights = np.zeros((2, len(counts), counts.max()))
    for site, count in enumerate(counts.tolist()):
        nodes[site, :count], log_weights[site, :count] = site_rule(count)
    return Rules(counts, nodes, log_weights)
