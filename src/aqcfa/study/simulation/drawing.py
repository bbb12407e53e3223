"""Draw a condition's data sets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aqcfa.study.design.conditions import Condition, Population
from aqcfa.study.design.shapes import Array, Trait, cuts_for, standard_errors

NO_ANSWER = 0


class Drawn(NamedTuple):
    answers: NDArray[np.int8]  # [row, item]: from 1 up, or `NO_ANSWER`
    factors: Array | None  # [row, factor or covariate], standardized; responses may have none
    groups: NDArray[np.intp]  # by row, from 0


def seeds(condition: Condition, seed: int, replication: int) -> np.random.SeedSequence:
    """Seeding by name keeps a data set the same whatever else the grid holds."""
    name = condition.drawn_as or condition.name
    return np.random.SeedSequence(seed, spawn_key=(replication, *name.encode()))


def draw(condition: Condition, seed: int, replication: int) -> Drawn:
    """The groups follow one another, and are as equal in size as they can be."""
    generator = np.random.Generator(np.random.PCG64(seeds(condition, seed, replication)))
    populations = condition.population.groups
    groups = np.arange(condition.n) * len(populations) // condition.n
    answers, factors = [], []
    for population, n in zip(populations, np.bincount(groups).tolist(), strict=True):
        drawn, latent = _factors_and_responses(population, n, generator)
        cut = np.empty(latent.shape, np.int8)
        for item, cuts in enumerate(item_cuts(population)):
            cut[:, item] = 1 + np.searchsorted(cuts, latent[:, item])
        if rate := condition.levels["missing_rate"]:
            chances = _missing_chances(cut, rate, condition.levels["missing_mechanism"])
            cut[generator.random(cut.shape) < chances] = NO_ANSWER
        answers.append(cut)
        factors += [] if drawn is None else [drawn]
    return Drawn(np.vstack(answers), np.vstack(factors) if factors else None, groups)


def simulate(condition: Condition, seed: int, replication: int) -> NDArray[np.int8]:
    return draw(condition, seed, replication).answers


def latent_responses(population: Population, n: int, generator: np.random.Generator) -> Array:
    return _factors_and_responses(population, n, generator)[1]


def _factors_and_responses(
    population: Population, n: int, generator: np.random.Generator
) -> tuple[Array | None, Array]:
    if population.shape and population.shape.variables == "responses":
        return None, population.sampler()(generator, n)
    if population.shape:
        factors = population.sampler()(generator, n)
    else:
        trait = Trait(population.trait_skewness)
        normal = generator.standard_normal((n, len(population.factors)))
        factors = trait.from_normal(normal @ trait.normal_root(np.array(population.correlations)).T)
    normal = generator.standard_normal((n, len(population.items)))
    if population.error_correlations:
        normal = normal @ population.error_root().T
    errors = standard_errors(population.link, normal) * np.sqrt(population.error_variances())
    return factors, np.asarray(factors @ np.array(population.loadings).T + errors)


def item_cuts(population: Population) -> Sequence[Sequence[float]]:
    return population.cuts or [
        cuts_for(
            population.probabilities, max(loadings), population.link, population.trait_skewness
        )
        for loadings in population.loadings
    ]


def _missing_chances(
    answers: NDArray[np.int8], rate: float, mechanism: str
) -> NDArray[np.float64] | float:
    """Under `mar` everybody answers the first item, and higher answers leave more gaps."""
    if mechanism == "mcar":
        return rate
    rows, items = answers.shape
    counts = np.bincount(answers[:, 0])
    rank = ((counts.cumsum() - counts / 2) / rows)[answers[:, 0]]  # with a mean of one half
    mean = rate * items / (items - 1)
    return np.outer(mean + min(mean, 1 - mean) * (2 * rank - 1), np.arange(items) > 0)
