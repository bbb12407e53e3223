"""Whether one model is a special case of another, and what it restricts.

Both are read off the statistics that they imply: locations, and covariances or correlations.
"""

from itertools import compress
from typing import Literal

import numpy as np

from aqcfa.estimation.covariance.minimiser import minimise
from aqcfa.estimation.runs import describe_improper_values, solve
from aqcfa.estimation.solution import Solution
from aqcfa.estimation.statistics.discrepancy import LeastSquares
from aqcfa.model.blocks import Arrow
from aqcfa.model.scaling import carry_over, rescale_by_markers, unit_variance_twin
from aqcfa.model.structure import lower_cells, structure_of
from aqcfa.model.table import Array, Indices, Model

_ALIKE = 1e-4  # the largest difference between statistics, standardized, that counts as none
_NIL = -1  # the place of a slope on a covariate that a model lacks
# The information is singular if, in some direction, it is below this proportion of that at the
# general fit's own estimates. The ratio does not depend on the parameters' units.
_MIN_INFORMATION_RATIO = 1e-4

Nesting = Literal["interior", "boundary"]


def _locations(model: Model) -> list[tuple[str, str, str]]:
    if model.metric == "covariances":
        return [(item, "~1", "") for item in model.items if len(model.regressions.rows)]
    cuts = [(p.lhs, p.op, p.rhs) for p in model.parameters if p.op == "|"]
    return cuts + [(item, "~", name) for item in model.items for name in model.covariates]


def _positions(source: Model, wanted: Model) -> tuple[Indices, Indices]:
    """Return where the second model's items and locations are among the first's."""
    places = {name: k for k, name in enumerate(_locations(source))}
    return (
        np.array([source.position[item] for item in wanted.items]),
        np.array([places.get(name, _NIL) for name in _locations(wanted)], np.intp),
    )


def classify_nesting(general: Solution, restricted: Solution) -> Nesting | None:
    """Say where the general model reproduces the statistics that the restricted fit implies.

    This is Bentler and Satorra's (2010) test: fit the general model to those statistics.

    Returns:
        None if it cannot reproduce them. "boundary" if it does so only at improper values, or
        where its information is singular; a difference test is then not chi-square distributed.
        Otherwise "interior".
    """
    if not set(restricted.model.covariates) <= set(general.model.covariates):
        return None
    model, start = _reparameterize(general)
    distances = []
    for (wide, _), (narrow, indices) in zip(model.by_group, restricted.model.by_group, strict=True):
        lacking = set(_locations(wide)) - set(_locations(narrow))
        if any(op != "~" for _, op, _ in lacking):
            return None
        distances.append(_distance_from(narrow, restricted.estimates[indices], wide))
    run = minimise(model, distances, start, max_iterations=200)
    assert run
    for (wide, indices), distance in zip(model.by_group, distances, strict=True):
        implied = structure_of(wide).at(run.estimates[indices])
        by_cell = (implied.matrix - distance.observed)[distance.cells]
        residuals = np.append(implied.locations - distance.locations, by_cell)
        if (np.abs(residuals) * np.sqrt(distance.weight) >= _ALIKE).any():
            return None
    at_start = minimise(model, distances, start, max_iterations=0)
    assert at_start
    excess = run.information + -_MIN_INFORMATION_RATIO * at_start.information
    is_singular = solve(excess, run.gradient) is None
    with np.errstate(all="ignore"):  # a variance can be 0 or negative there
        is_improper = bool(describe_improper_values(model, run.estimates))
    return "boundary" if is_singular or is_improper else "interior"


def _reparameterize(fit: Solution) -> tuple[Model, Array]:
    """Return the fit's model and estimates on a scale on which its special cases are finite.

    A marker's loading can be 0 in a special case, and so can a first-order factor's residual.
    """
    core, indices = fit.model.core
    by_variances = unit_variance_twin(core)
    estimates = carry_over(core, fit.estimates[indices], by_variances)
    explained = list(compress(core.factors, core.explained))
    model = rescale_by_markers(by_variances, by_variances.row_values(estimates), explained)
    return model, carry_over(by_variances, estimates, model)


def _distance_from(model: Model, estimates: Array, like: Model) -> LeastSquares:
    target, (items, places) = structure_of(model).at(estimates), _positions(model, like)
    matrix, continuous = target.matrix[items][:, items], model.metric == "covariances"
    variances = matrix.diagonal() if continuous else np.ones(len(items))
    rows, columns = lower_cells(len(items), continuous)
    of_locations = 1 / variances[: len(places)] if continuous else np.ones(len(places))
    weights = np.append(of_locations, 1 / (variances[rows] * variances[columns]))
    locations = np.append(target.locations, 0.0)[places]
    return LeastSquares(matrix, 10**4, locations, weights, continuous)


def _jacobian(model: Model, estimates: Array, like: Model) -> Array:
    """Return the statistics' derivatives, in the order that the other model has them."""
    structure, (items, places) = structure_of(model), _positions(model, like)
    directions = structure.directions(structure.at(estimates))
    rows, columns = lower_cells(len(items), like.metric == "covariances")
    by_cell = directions.jacobian((items[rows], items[columns]))
    by_location = np.vstack([directions.locations, np.zeros(by_cell.shape[1])])[places]
    return structure.tie(np.vstack([by_location, by_cell]))


def restrictions(general: Solution, restricted: Solution) -> Array:
    """Return, to first order, what is orthogonal to all that the restricted model can do.

    The result is [restriction, estimate of the general model].
    """
    blocks, across = [], np.zeros((len(general.estimates), len(restricted.estimates)))
    groups = zip(general.model.by_group, restricted.model.by_group, strict=True)
    for (wide, rows), (narrow, columns) in groups:
        rates = _jacobian(wide, general.estimates[rows], wide)
        blocks.append(rates.T @ rates)
        across[np.ix_(rows, columns)] += rates.T @ _jacobian(
            narrow, restricted.estimates[columns], wide
        )
    products = Arrow([indices for _, indices in general.model.by_group], blocks)
    reachable, lengths = products.solve(across), np.sqrt(products.diagonal())
    assert reachable is not None
    basis = np.linalg.qr(reachable * lengths[:, None], mode="complete")[0]
    return np.asarray(basis[:, len(restricted.estimates) :].T * lengths)
