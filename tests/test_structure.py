"""The implied means and covariances, and their derivatives, with factors of three orders."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import differentiate

from aqcfa.model.completion import complete
from aqcfa.model.links import LINKS
from aqcfa.model.specification import specify
from aqcfa.model.standardizing import standardizer_of
from aqcfa.model.structure import lower_cells, structure_of
from aqcfa.model.table import Parameter

TEXT = """
    A =~ y1 + k*y2; B =~ y3 + k*y4 + y1; C =~ y5 + y6; D =~ y7 + y2
    G =~ A + k*B + y5; H =~ G + C + A
    A ~~ B
"""
ROWS = {
    "link": "y1 + y3 | t*t1; y2 | 0.2*t2",
    "correlations": "y1 ~~ y4",
    "covariances": "y1 ~~ y4",
}
every_metric = pytest.mark.parametrize("metric", ROWS)


def model_at(metric):
    """Return a model with means and regressions, which its text cannot have, and a point."""
    link, categories = LINKS["loglog"] if metric == "link" else None, (3,) * 7
    model = specify(TEXT + ROWS[metric], "marker")
    model = complete(model, metric, link, () if metric == "covariances" else categories)
    if metric == "covariances":
        added = [("H", "~1", ""), ("A", "~1", ""), ("y3", "~1", ""), ("G", "~", "x")]
        rows = [Parameter(*key, index=model.free_count + k) for k, key in enumerate(added)]
        model = model.with_rows([*model.parameters, *rows], covariates=("x",))
    return model, np.random.default_rng(0).uniform(0.1, 0.3, model.free_count)


def test_covariances_and_means_follow_from_the_paths():
    model, estimates = model_at("covariances")
    size, position = len(model.position), model.position
    paths, residual, constants = np.zeros((size, size)), np.zeros((size, size)), np.zeros((size, 2))
    for p, value in zip(model.parameters, model.row_values(estimates), strict=True):
        if p.op == "=~":
            paths[position[p.rhs], position[p.lhs]] = value
        elif p.op == "~~":
            pair = position[p.lhs], position[p.rhs]
            residual[pair] = residual[pair[::-1]] = value
        else:
            constants[position[p.lhs], int(p.op == "~")] = value
    total, structure = np.linalg.inv(np.eye(size) - paths), structure_of(model)
    implied = structure.at(estimates)
    assert_allclose(implied.joint, total @ residual @ total.T, atol=1e-14)
    assert_allclose(structure.means(implied, estimates), total @ constants, atol=1e-14)


@every_metric
def test_the_statistics_jacobian(metric):
    model, estimates = model_at(metric)
    structure, cells = structure_of(model), lower_cells(7, metric == "covariances")

    def statistics(estimates):
        implied = structure.at(estimates)
        return np.concatenate([implied.locations, implied.matrix[cells]])

    directions = structure.directions(structure.at(estimates))
    jacobian = structure.tie(np.vstack([directions.locations, directions.jacobian(cells)]))
    assert_allclose(jacobian.T, differentiate(statistics, estimates), atol=1e-9)


def test_the_covariances_second_derivatives():
    model, estimates = model_at("covariances")
    structure, weights = structure_of(model), np.random.default_rng(1).normal(size=(7, 7))
    weights += weights.T

    def gradient(estimates):
        return structure.tie(structure.directions(structure.at(estimates)).slopes(weights))

    exact = structure.tie_both(structure.second_order(structure.at(estimates), weights))
    assert_allclose(exact, differentiate(gradient, estimates), atol=1e-9)


def test_the_means_first_and_second_derivatives():
    model, estimates = model_at("covariances")
    structure = structure_of(model)
    weights = np.random.default_rng(1).normal(size=(len(model.position), 2))

    def means(estimates):
        return structure.means(structure.at(estimates), estimates)

    def rates(estimates):
        return structure.tie(structure.mean_rates(structure.at(estimates), means(estimates)))

    assert_allclose(rates(estimates).transpose(2, 0, 1), differentiate(means, estimates), atol=1e-9)
    exact = structure.mean_second_order(structure.at(estimates), means(estimates), weights)
    numerical = differentiate(lambda x: np.tensordot(weights, rates(x)), estimates)
    assert_allclose(structure.tie_both(exact), numerical, atol=1e-9)


@every_metric
def test_the_standardized_values_jacobian(metric):
    model, estimates = model_at(metric)
    if metric == "correlations":  # a marker needs room for its error
        rows = (replace(p, value=p.value / 2) for p in model.parameters)
        model = model.with_rows(rows)
    standardizer = standardizer_of(model)
    numerical = differentiate(standardizer.values, estimates)
    assert np.isfinite(numerical).all()
    assert_allclose(standardizer.jacobian(estimates).T, numerical, atol=1e-7)
