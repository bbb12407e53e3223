"""Refuse a model whose parameters no data could determine."""

from collections import Counter
from functools import lru_cache, partial

import numpy as np

from aqcfa.errors import ModelError
from aqcfa.model.blocks import Arrow, invert, plus_diagonal
from aqcfa.model.completion import check_rows, complete
from aqcfa.model.structure import lower_cells, structure_of
from aqcfa.model.table import Array, Mask, Metric, Model

# Of a unit diagonal: between the rounding of an eigenvalue of 0, and the least of the others.
_RIDGE = 1e-11
_CELLS_AT_ONCE = 512


def positive_definite(matrix: Array) -> bool:
    return invert(matrix) is not None


def shrink_to_valid(model: Model, estimates: Array) -> Array:
    """Move the factors' free variances and covariances until their matrix is positive definite."""
    if model.groups:
        for _ in range(2):  # a later group can undo an earlier one's move
            before, estimates = estimates, estimates.copy()
            for group, indices in model.by_group:
                estimates[indices] = shrink_to_valid(group, estimates[indices])
            if (estimates == before).all():
                break
        return estimates
    matrix, (disturbed,) = model.disturbances, model.disturbed.nonzero()
    kept = disturbed[:, None], disturbed
    for _ in range(500):
        covariances = matrix.at(estimates)[kept]
        if positive_definite(plus_diagonal(covariances, -1e-3 * covariances.diagonal())):
            return estimates
        values, vectors = np.linalg.eigh(covariances)
        # The least eigenvalue is concave in the parameters, and this is its gradient.
        by_entry = np.zeros(matrix.fixed.shape)
        by_entry[kept] = np.outer(vectors[:, 0], vectors[:, 0])
        ascent = np.bincount(matrix.indices, by_entry.take(matrix.free_cells), len(estimates))
        uses = np.maximum(np.bincount(matrix.indices, minlength=len(estimates)), 1)
        estimates = estimates + (0.05 * values[-1] - values[0]) * ascent / uses
    if not positive_definite(matrix.at(estimates)[kept]):
        raise ModelError("No factors can have the variances and covariances that the model fixes.")
    return estimates


@lru_cache(maxsize=64)
def check_identified(model: Model, metric: Metric = "link") -> None:
    """Check what can be before the data are known: all of it, if the thresholds are bare."""
    check_rows(model, metric)
    if model.has_bare_thresholds and not _meets_the_three_indicator_rule(model):
        check_completed(complete(model, metric))


def _meets_the_three_indicator_rule(model: Model) -> bool:
    """Each item has one free loading, and each factor three items and a variance of 1."""
    free = [p for p in model.parameters if p.free]
    sizes = Counter(p.lhs for p in free if p.op == "=~")
    pairs = sum(p.op == "~~" and p.lhs != p.rhs and p.lhs in sizes for p in free)
    variances = [p for p in model.parameters if p.lhs == p.rhs and p.lhs in sizes and p.value == 1]
    return (
        min(sizes[factor] for factor in model.factors) >= 3
        and sizes.total() == len(model.items)
        and len(variances) == len(model.factors)
        and len(model.parameters) - len(variances) == sizes.total() + pairs == model.free_count
    )


@lru_cache(maxsize=64)
def check_completed(model: Model) -> None:
    if not (names := undetermined(model)):
        return
    message = (
        f"The model is not identified: no data can determine {names}. A factor needs a fixed "
        "variance or loading, and three indicators, or two and a correlated factor."
    )
    if any(p.free and p.op == "~1" for p in model.parameters):
        message += " A free mean needs a threshold or an intercept that is fixed or equal."
    if model.covariates:
        message += " Beside its effect on a factor, a covariate cannot act on all of its items."
    if model.groups:
        message += " In each group, only the items that it answered in two ways or more count."
    if any(p.free and p.lhs != p.rhs for p in model.error_parameters):
        message += " Each correlated error uses up a pair of items."
    present = model.loadings.present.astype(int)
    within = (present.T @ present == present.sum(axis=0)) & present.any(axis=0)
    if np.triu((within | within.T) & model.disturbances.free, 1).any():
        message += (
            " In a bifactor model the factors must be uncorrelated: use orthogonal=True "
            "(--orthogonal), or fix their covariances at 0."
        )
    raise ModelError(message)


def undetermined(model: Model, *pairs: Mask) -> str:
    """List the parameters that the locations and the (latent) covariances leave open.

    By default every pair of items has a covariance; otherwise give those that do, for each group.
    The test is the rank of their Jacobian at a generic point. The information matrix cannot
    tell, because quadrature error alone makes it regular.
    """
    if model.has_bare_thresholds:
        model = model.part(p for p in model.parameters if p.op != "|").model
    generator = np.random.default_rng(0)
    generic = np.concatenate([_generic_rows(group, generator) for group, _ in model.by_group])
    estimates = shrink_to_valid(model, model.nearest_estimates(generic))
    products = model.over_groups(
        _cross_product(group, estimates[indices], pairs[g] if pairs else None)
        for g, (group, indices) in enumerate(model.by_group)
    )
    # Inverse iteration leaves, of any vector, only what lies in the null space.
    lengths = np.sqrt(products.diagonal())[:, None] + 1e-8
    ridge = _RIDGE * lengths**2
    damped = plus_diagonal(products, ridge[:, 0])
    solve = damped.solve if isinstance(damped, Arrow) else partial(np.linalg.solve, damped)
    vectors = generator.normal(size=(len(lengths), 3)) / lengths
    for _ in range(4):
        vectors = np.asarray(solve(ridge * vectors))
        if not (left_open := np.abs(vectors * lengths).max(axis=1) > 1e-3).any():
            return ""
    rows = (p for p in model.parameters if p.index is not None and left_open[p.index])
    names = [p.name + model.where(p.group) for p in rows]
    return ", ".join(names[:8]) + (" and more" if len(names) > 8 else "")


def _generic_rows(model: Model, generator: np.random.Generator) -> Array:
    generic, size = generator.uniform(0.5, 1.5, len(model.parameters)), len(model.factors)
    covariances = np.eye(size) + generator.uniform(0.2, 0.8, (size, size)) / size
    model.disturbances.store(covariances, generic)
    return generic


def _cross_product(model: Model, estimates: Array, pairs: Mask | None) -> Array:
    structure = structure_of(model)
    directions = structure.directions(structure.at(estimates))
    total = directions.locations.T @ directions.locations
    cells = np.array(lower_cells(len(model.items), model.metric == "covariances"))
    rows, columns = cells if pairs is None else cells[:, pairs[cells[0], cells[1]]]
    for some in (slice(k, k + _CELLS_AT_ONCE) for k in range(0, len(rows), _CELLS_AT_ONCE)):
        change = directions.jacobian((rows[some], columns[some]))
        total += change.T @ change
    return structure.tie_both(total)
