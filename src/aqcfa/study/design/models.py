"""The models that the config fits to a population."""

from dataclasses import replace
from functools import lru_cache
from itertools import combinations, compress

from aqcfa.errors import AqcfaError, ConfigError, suggestion
from aqcfa.model.completion import check_size
from aqcfa.model.identification import check_identified
from aqcfa.model.syntax import quoted
from aqcfa.study.design.conditions import Analysis, Population
from aqcfa.study.design.config import Config, ModelEntry, naming_the_key
from aqcfa.study.design.sources import Source, file_stem, loadings_text

GENERATING = "generating"
_BUILT_IN = (GENERATING, "uncorrelated", "one_factor")


def _entry(config: Config, name: str) -> ModelEntry:
    if (entry := config.models.get(name, name if name in _BUILT_IN else None)) is None:
        known = [*_BUILT_IN, *config.models]
        raise ConfigError(f"{name!r} is not under models.{suggestion(name, known)}")
    return ModelEntry(model=entry) if isinstance(entry, str) else entry


def models_for(config: Config, source: Source) -> list[str]:
    """Return the names of those that are fitted to this population."""
    names, stems = [], list(map(file_stem, config.populations))
    for name in config.fitted_models:
        with naming_the_key("fitted_models"):
            wanted = list(map(file_stem, _entry(config, name).populations))
        for stem in set(wanted) - set(stems):
            with naming_the_key(f"models.{name}"):
                raise ConfigError(f"{stem!r} is not in populations.{suggestion(stem, stems)}")
        names += [name] * (not wanted or source.stem in wanted)
    return names


def analysis_of(config: Config, name: str, source: Source) -> Analysis:
    population, is_plain = source.population, name == GENERATING and not config.populations
    key = f"items_per_factor.{len(population.factors)}"
    with naming_the_key(key if is_plain else f"fitted_models: {name}, in {source.stem}"):
        entry = _entry(config, name)
        if (entry.group_equal or entry.group_partial) and not population.later_groups:
            raise ConfigError("group_equal needs a population with groups")
        text = _built_in(entry.model, source) if entry.model in _BUILT_IN else entry.model
        analysis = Analysis(
            name,
            "\n".join(filter(None, [text, entry.add])),
            "variance" if entry.model in _BUILT_IN else config.scaling or "auto",
            tuple(word.lower() for word in entry.group_equal),
            tuple(entry.group_partial),
        )
        return _checked(analysis, population)


def rival_of(config: Config, name: str, source: Source) -> Analysis | None:
    """Return the model that this one is tested against."""
    entry = _entry(config, name)
    if entry.against in (None, name):
        return None
    try:
        return analysis_of(config, str(entry.against), source)
    except AqcfaError:
        if entry.against != GENERATING:
            raise
        return None  # a population need not be identified


def _built_in(name: str, source: Source) -> str:
    population = source.population
    if name == "one_factor":
        return f"general =~ {' + '.join(map(quoted, population.items))}"
    if name == "uncorrelated":
        factors = map(quoted, compress(population.factors, map(any, population.measured.T)))
        zeros = (f"{first} ~~ 0*{second}" for first, second in combinations(factors, 2))
        return "\n".join([loadings_text(population), *zeros])
    return source.model


@lru_cache(maxsize=256)
def _checked(analysis: Analysis, population: Population) -> Analysis:
    """Also drop a choice of scaling that makes no other table."""
    model = analysis.specified(population)
    for kind, names, known in [
        ("item", model.items, population.items),
        ("covariate", model.covariates, population.covariates),
    ]:
        for name in (name for name in names if name not in known):
            raise ConfigError(f"the population has no {kind} {name}.{suggestion(name, known)}")
    if not model.groups:
        check_size(model.free_count + len(model.items) * (max(population.category_counts) - 1))
        check_identified(model, "link" if model.covariates else "correlations")
    plain = replace(analysis, scaling="variance")
    return plain if plain.specified(population).parameters == model.parameters else analysis
