"""Plausible values: draws from each person's posterior, given the estimates.

For ordinal items they come from Hamiltonian Monte Carlo, with one chain for each person. The
posterior is log-concave, and nearly a standard normal once whitened by its curvature at the mean.
A quarter of an orbit then leads to an all but independent point.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqcfa.errors import AqcfaError
from aqcfa.inference.factor_scores import Cases, normal_posterior, posterior_of
from aqcfa.inference.group_views import View
from aqcfa.inference.information import Measurement, measurement_of
from aqcfa.kernels.chains import Chances, People, run_chains
from aqcfa.kernels.layout import MISSING, OPEN_CUTS
from aqcfa.model.links import LINKS
from aqcfa.model.structure import structure_of
from aqcfa.model.table import Array
from aqcfa.progress import advance, showing_progress
from aqcfa.threads import blas_on_one_thread, in_order

MOST_DRAWS = 1000
_WARMING, _BETWEEN = 8, 6  # transitions
_STEPS = 0.1, 0.65  # a random length, so that a steep side holds no chain for long
_NUMBERS_AT_ONCE, _MOST_PEOPLE = 200_000, 1024


@showing_progress()
def plausible_values(cases: Cases, count: int, seed: int | None) -> pd.DataFrame:
    if not isinstance(count, int | np.integer) or not 1 <= count <= MOST_DRAWS:
        raise AqcfaError(
            f"The number of plausible values is from 1 to {MOST_DRAWS}, not {count!r}."
        )
    generator = np.random.default_rng(seed)
    draws = np.full((cases.size, len(cases.factors), count), np.nan)
    for view, rows in cases.groups:
        draw = _normal_draws if view.model.metric == "covariances" else draw_ordinal_factors
        draws[np.ix_(rows, cases.columns(view))] = draw(view, count, generator)
    names = [f"{factor}_{k + 1}" for factor in cases.factors for k in range(count)]
    return pd.DataFrame(draws.reshape(cases.size, len(names)), cases.labels, names)


def _root(covariances: Array) -> Array:
    values, vectors = np.linalg.eigh(covariances)
    kept = values > 1e-10 * max(values[-1], 0.0)
    return np.asarray(vectors[:, kept] * np.sqrt(values[kept]))


def _normal_draws(view: View, count: int, generator: np.random.Generator) -> Array:
    means, covariances = normal_posterior(view)
    root = _root(covariances)
    return means[..., None] + root @ generator.normal(size=(len(means), root.shape[1], count))


@blas_on_one_thread
def draw_ordinal_factors(view: View, count: int, generator: np.random.Generator) -> Array:
    """Return `count` posterior draws, as [respondent, factor, draw]."""
    lines, centres = view.answers.person_lines, posterior_of(view)[..., 0]
    given, link = measurement_of(view), view.model.link or LINKS["probit"]
    root, transitions = _root(given.covariances), _WARMING + count * _BETWEEN
    slopes, (means, predictors) = given.loadings @ root, _priors(view, given)
    starts = (centres - means) @ np.linalg.pinv(root).T
    # Whole blocks of lanes, yet the same people and so the same draws on any processor.
    size = min(16 * (1 + _NUMBERS_AT_ONCE // (16 * transitions * len(root))), _MOST_PEOPLE)
    parts = [slice(first, first + size) for first in range(0, len(lines), size)]
    generators = generator.spawn(len(parts))

    def draw(part: slice) -> Array:
        some, random = lines[part], generators[part.start // size]
        people = _people(given, slopes, view.answers.patterns[some], predictors[some], starts[some])
        path, each = np.empty((transitions, *people.starts.shape)), (transitions, len(some), 1)
        chances = Chances(
            random.standard_normal(path.shape),
            random.uniform(*_STEPS, each),
            random.standard_exponential(each),
        )
        run_chains(link.code, slopes, people, chances, path)
        kept = path[_WARMING + _BETWEEN - 1 :: _BETWEEN]
        return np.moveaxis(means[some] + kept @ root.T, 0, -1)

    draws = np.empty((len(lines), len(root), count))
    for part, drawn in zip(parts, in_order(draw, parts), strict=True):
        draws[part] = drawn
        advance("plausible values", len(drawn) / len(lines))
    return draws


def _priors(view: View, given: Measurement) -> tuple[Array, Array]:
    """Return each pattern's prior means of the factors, and of the items' predictors."""
    data, items = view.answers, len(view.model.items)
    means = np.tile(np.append(given.loadings @ given.means, given.means), (len(data.patterns), 1))
    if data.covariates is not None:
        structure = structure_of(view.model)
        means += (
            data.covariates @ structure.means(structure.at(view.estimates), view.estimates).T[1:]
        )
    return means[:, items:], means[:, :items]


def _people(
    given: Measurement, slopes: Array, ranks: NDArray[np.int8], predictors: Array, starts: Array
) -> People:
    answered, known = ranks != MISSING, np.maximum(ranks, 0).astype(np.intp)

    def scores(shift: float) -> Array:
        chances, rates = given.curves.of_answers(known, predictors + starts @ slopes.T + shift)
        return np.asarray(rates / chances)

    curvatures = np.maximum(scores(-0.5) - scores(0.5), 0.0) * answered
    precisions = (slopes.T * curvatures[:, None]) @ slopes + np.eye(slopes.shape[1])
    whiteners = np.linalg.inv(np.linalg.cholesky(precisions))
    cuts = np.stack(given.curves.cuts_around(known, predictors), axis=-1)
    cuts[~answered] = OPEN_CUTS
    return People(cuts.reshape(len(ranks), -1), whiteners.reshape(len(ranks), -1), starts)
