"""The config's populations: those that its lists describe, or else those in its files."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import compress, cycle, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from aqcfa.data.responses import MOST_CATEGORIES
from aqcfa.errors import ConfigError
from aqcfa.fingerprint import text_digest
from aqcfa.locations import here_or_bundled
from aqcfa.model.syntax import quoted
from aqcfa.study.design.conditions import Population
from aqcfa.study.design.config import Config, alternatives, is_design_factor, naming_the_key
from aqcfa.study.design.saved import read_saved
from aqcfa.study.design.shapes import probabilities_for
from aqcfa.study.design.stated import read_stated
from aqcfa.study.design.values import SKEW

_PAPERS_ITEMS, _PAPERS_LOADINGS = ("10-8", "7-6-5"), "0.6-0.65-0.7-0.75"
_LONGEST_LEVEL = 40  # characters


class Source(NamedTuple):
    """A population with its model, before the factors that any population is crossed with."""

    stem: str
    levels: dict[str, Any]
    departures: dict[str, str]  # from the paper, each with what it adds to the name
    population: Population
    model: str


def sources(config: Config) -> Iterator[Source]:
    return _from_files(config) if config.populations else _designed(config)


def file_stem(path: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", Path(path).stem.lower()))


def _designed(config: Config) -> Iterator[Source]:
    for count in config.factors:
        splits = config.items_per_factor[count]
        cells = product(
            config.correlations[: 1 if count == 1 else None],
            config.categories,
            config.distributions,
            alternatives(splits),
            alternatives(config.loadings),
            config.true_links,
        )
        for correlation, categories, distribution, sizes, loadings, link in cells:
            population = _simple_structure(tuple(sizes), tuple(loadings), correlation, link)
            items, values = _level(sizes), _level(loadings)
            levels = {"factors": count, "correlation": correlation, "categories": categories}
            levels |= {"distribution": distribution, "items": items, "loadings": values}
            other_items = is_design_factor(splits) and items not in _PAPERS_ITEMS
            other_loadings = is_design_factor(config.loadings) and values != _PAPERS_LOADINGS
            departures = {
                "items": f"i{items}" if other_items else "",
                "loadings": f"l{values}" if other_loadings else "",
            }
            stem = f"f{count}_r{correlation!r}_c{categories}_{distribution}"
            shares = _probabilities(config, distribution, categories)
            population = replace(population, probabilities=shares)
            yield Source(stem, levels, departures, population, loadings_text(population))


def _from_files(config: Config) -> Iterator[Source]:
    from aqcfa.data.files import read_text  # slow to import, and few studies have such a file

    stems = list(map(file_stem, config.populations))
    for path, stem in zip(config.populations, stems, strict=True):
        with naming_the_key("populations"):
            if stems.count(stem) > 1 or not 0 < len(stem) <= _LONGEST_LEVEL:
                raise ConfigError(
                    f"{path} needs a distinct name, of 1 to {_LONGEST_LEVEL} letters and digits"
                )
            try:
                text = read_text(here_or_bundled(path))
            except OSError as error:
                raise ConfigError(f"cannot read {path} ({error.strerror})") from None
        with naming_the_key(f"populations: {path}"):
            found = list(_in_text(config, text, stem))
        yield from found


def _in_text(config: Config, text: str, stem: str) -> Iterator[Source]:
    if text.lstrip().startswith("{") or not re.search(r"=\s*~", text):
        yield _of_file(stem, *read_saved(text))
        return
    stated = read_stated(text)
    if stated.has_every_threshold:
        for link in config.true_links:
            yield _of_file(stem, stated.population(link), stated.model())
        return
    for count, shape, link in product(config.categories, config.distributions, config.true_links):
        population = stated.population(link, _probabilities(config, shape, count))
        source = _of_file(stem, population, stated.model())
        yield source._replace(
            levels=source.levels | {"categories": count, "shape": shape},
            departures={"shape": f"c{count}_{shape}"},
        )


def _of_file(stem: str, population: Population, model: str) -> Source:
    for item, count in zip(population.items, population.category_counts, strict=True):
        if count > MOST_CATEGORIES:
            raise ConfigError(f"{item} has {count} categories; the limit is {MOST_CATEGORIES}")
    levels = dict.fromkeys(["correlation", "items", "loadings"]) | {
        "factors": len(population.factors) - len(population.covariates),
        "categories": max(population.category_counts),
        "distribution": stem,
    }
    return Source(stem, levels, {}, population, model)


def _level(values: Sequence[float]) -> str:
    text = "-".join(map(repr, values))
    return text if len(text) <= _LONGEST_LEVEL else text_digest(text)


@lru_cache(maxsize=256)
def _simple_structure(
    sizes: tuple[int, ...], loadings: tuple[float, ...], correlation: float, link: str
) -> Population:
    factors = range(len(sizes))
    owners = zip(np.repeat(factors, sizes), cycle(loadings), strict=False)
    return Population(
        tuple(f"F{f + 1}" for f in factors),
        tuple(f"y{j + 1}" for j in range(sum(sizes))),
        tuple(tuple(value if f == owner else 0.0 for f in factors) for owner, value in owners),
        tuple(tuple(1.0 if f == g else correlation for g in factors) for f in factors),
        link,
        trait_skewness=0.0,
    )


def _probabilities(config: Config, distribution: str, categories: int) -> tuple[float, ...]:
    if target := SKEW.fullmatch(distribution):
        return probabilities_for(float(target[1]), categories)
    try:
        return tuple(config.checked_probabilities(distribution, categories))
    except ValueError as error:
        raise ConfigError(str(error)) from None


def loadings_text(population: Population) -> str:
    """Write the model that has the population's factors of items, and nothing else."""
    items, present = list(map(quoted, population.items)), population.measured.T
    return "\n".join(
        f"{quoted(factor)} =~ {' + '.join(compress(items, column))}"
        for factor, column in zip(population.factors, present, strict=True)
        if column.any()
    )
