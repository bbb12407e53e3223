"""Cross a config's lists into conditions, and refuse those that cannot be run."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, product

import numpy as np

from aqcfa.errors import ConfigError
from aqcfa.study.design.conditions import Condition, Population
from aqcfa.study.design.config import INVALID, Config, naming_the_key
from aqcfa.study.design.factors import FURTHER_FACTORS, PAPER_FACTORS, PAPERS_LEVELS
from aqcfa.study.design.models import GENERATING, analysis_of, models_for, rival_of
from aqcfa.study.design.nonnormal import Shape
from aqcfa.study.design.shapes import Trait
from aqcfa.study.design.sources import Source, sources
from aqcfa.study.design.values import LATENT_SHAPE

MOST_CONDITIONS = 20_000
# A factor whose level shows only beside that of another.
_COMPANIONS = {"missing_rate": {"missing_mechanism"}, "latent_shape": {"shaped", "generator"}}


def cross(config: Config) -> tuple[list[Condition], list[str]]:
    """Return the conditions, and the further design factors in which any departs from the paper."""
    cells = (
        (source, fitted, n)
        for plain in sources(config)
        for source in _varied(config, plain)
        for fitted, n in product(models_for(config, source), config.sample_sizes)
    )
    conditions, further = [], set()
    for source, fitted, n in islice(cells, MOST_CONDITIONS + 1):
        analysis, is_other = analysis_of(config, fitted, source), fitted != GENERATING
        if n < len(groups := source.population.groups):
            raise ConfigError(
                f"{INVALID}sample_sizes: {len(groups)} groups need more rows than {n}"
            )
        departures = {key: part for key, part in source.departures.items() if part}
        further |= {*departures, *["fitted_model"] * is_other}
        stem = "_".join([source.stem, *departures.values()])
        levels = PAPERS_LEVELS | source.levels | {"fitted_model": fitted, "n": n}
        shares = config.shared_data is not False
        condition = Condition(
            f"{stem}_fit-{fitted}_n{n}" if is_other else f"{stem}_n{n}",
            {key: levels[key] for key in PAPER_FACTORS + FURTHER_FACTORS},
            source.population,
            analysis.text,
            analysis.scaling,
            analysis.group_equal,
            analysis.group_partial,
            drawn_as=f"{stem}_n{n}" if is_other and shares else "",
            against=rival_of(config, fitted, source) if shares else None,
        )
        conditions.append(condition)
    if len(conditions) > MOST_CONDITIONS:
        raise ConfigError(f"{INVALID}The lists cross into over {MOST_CONDITIONS:,} conditions.")
    further = further.union(*(others for key, others in _COMPANIONS.items() if key in further))
    return conditions, [key for key in FURTHER_FACTORS if key in further]


def _varied(config: Config, source: Source) -> Iterator[Source]:
    """Cross a population with what any population is crossed with."""
    gaps = dict.fromkeys(
        (rate, mechanism if rate else "none")
        for rate, mechanism in product(config.missing_rates, config.missing_mechanisms)
    )
    shapes = dict.fromkeys(
        (name, "none", "none") if name == "normal" else (name, shaped, generator)
        for name, shaped, generator in product(
            config.latent_shapes, config.shaped, config.generators
        )
    )
    link = source.population.link
    for skewness, (name, shaped, generator), (rate, mechanism) in product(
        config.trait_skewness, shapes, gaps
    ):
        moments = LATENT_SHAPE.fullmatch(name)
        shape = Shape(float(moments[1]), float(moments[2]), shaped, generator) if moments else None
        population = source.population.in_every_group(trait_skewness=skewness, shape=shape)
        for group in population.groups:
            _check_population(group, rate if mechanism == "mar" else 0.0, source.stem)
        departures = {
            "true_link": f"true-{link}" if link != "probit" else "",
            "trait_skewness": f"trait{skewness!r}" if skewness else "",
            "latent_shape": f"{shaped}-{name}-{generator.replace('_', '-')}" if shape else "",
            "missing_rate": f"{mechanism}{rate!r}" if rate else "",
        }
        levels = {"true_link": link, "trait_skewness": skewness}
        levels |= {"latent_shape": name, "shaped": shaped, "generator": generator}
        levels |= {"missing_rate": rate, "missing_mechanism": mechanism}
        yield source._replace(
            levels=source.levels | levels,
            departures=source.departures | departures,
            population=population,
        )


@lru_cache(maxsize=256)
def _check_population(population: Population, rate_beside_the_first_item: float, stem: str) -> None:
    if rate_beside_the_first_item >= 1 - 1 / len(population.items):
        raise ConfigError(
            f"{INVALID}missing_rates: under mar the first of the {len(population.items)} items is "
            f"always answered, so {rate_beside_the_first_item} is out of reach"
        )
    shape, skewness = population.shape, population.trait_skewness
    with naming_the_key("trait_skewness"):
        if skewness and (shape or population.covariates):
            raise ConfigError("it goes with neither latent_shapes nor covariates")
        try:
            Trait(skewness).normal_root(np.array(population.correlations))
        except np.linalg.LinAlgError:
            raise ConfigError(
                f"factors with a skewness of {skewness} cannot have the correlations "
                f"{population.correlations}"
            ) from None
    if shape:
        with naming_the_key(f"latent_shapes: [{shape.skewness:g}, {shape.kurtosis:g}] in {stem}"):
            if population.covariates:
                raise ConfigError("a population with covariates has normal factors")
            if shape.variables == "responses" and population.link != "probit":
                raise ConfigError("the responses' shape leaves the errors no true link to choose")
            population.sampler()
