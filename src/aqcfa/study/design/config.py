"""Validate the study's config, so that a mistake stops the run before any job starts."""

import reprlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from aqcfa.errors import AqcfaError, ConfigError, suggestion
from aqcfa.estimation.catalogue import ESTIMATORS, find_estimator
from aqcfa.locations import WORKFLOW
from aqcfa.model.drafts import MOST_ITEMS
from aqcfa.study.design.values import (
    FUNCTION,
    MOST_SKEWNESS,
    SKEW,
    AnyNumberOf,
    ByNumber,
    Categories,
    Count,
    Distribution,
    Factors,
    File,
    FittedLink,
    Fraction,
    LatentShape,
    Levels,
    LinkName,
    ListOrLists,
    Name,
    Option,
    Order,
    OrNull,
    Probabilities,
    Real,
    Whole,
    depth,
)

INVALID = "The config is not valid. "


@contextmanager
def naming_the_key(key: str) -> Iterator[None]:
    try:
        yield
    except AqcfaError as error:
        if str(error).startswith(INVALID):
            raise
        raise ConfigError(f"{INVALID}{key}: {error}") from None


class ModelEntry(BaseModel):
    """One of `models`, where its text alone is not enough."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    model: str = "generating"
    add: str = ""
    group_equal: AnyNumberOf[str] = []
    group_partial: AnyNumberOf[str] = []
    against: OrNull[Name] = "generating"
    populations: AnyNumberOf[str] = []


TextOrEntry = Annotated[
    Annotated[str, Tag("text")] | Annotated[ModelEntry, Tag("entry")],
    Discriminator(lambda value: "entry" if isinstance(value, Mapping | ModelEntry) else "text"),
]


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    title: str
    aim: str
    claims: OrNull[File]
    seed: Annotated[Whole, Field(ge=0)]
    replications: Count
    factors: Levels[Factors]
    correlations: Levels[Annotated[Real, Field(gt=-1, lt=1)]]
    categories: Levels[Categories]
    distributions: Levels[Distribution]
    sample_sizes: Levels[Count]
    true_links: Levels[LinkName]
    trait_skewness: Levels[Annotated[Real, Field(ge=-MOST_SKEWNESS, le=MOST_SKEWNESS)]]
    latent_shapes: Levels[LatentShape]
    shaped: Levels[Literal["responses", "factors"]]
    generators: Levels[Literal["independent", "vale_maurelli"]]
    missing_rates: Levels[Annotated[Real, Field(ge=0, lt=1)]]
    missing_mechanisms: Levels[Literal["mar", "mcar"]]
    fitted_models: Levels[Name]
    models: dict[Name, TextOrEntry]
    shared_data: OrNull[bool]
    scaling: OrNull[Literal["variance", "marker"]]
    populations: AnyNumberOf[File]
    methods: dict[Name, dict[str, Option]]
    estimators: Levels[str]
    links: Levels[FittedLink]
    quadrature: Levels[Order]
    most_nodes: OrNull[Count]
    max_iterations: Count
    timeout: OrNull[Annotated[Real, Field(gt=0, le=1_000_000)]]
    measures: AnyNumberOf[Literal["c2", "scores"]]
    power: OrNull[Annotated[float, Field(ge=0.5, lt=1)]]
    target_mcse: Fraction
    replications_per_job: Count
    only: AnyNumberOf[str]
    output: Annotated[File, Field(min_length=1)]
    replace: bool
    pisa_file: OrNull[File]
    pisa_url: str
    pisa_draws: Annotated[Count, Field(le=10_000)]
    items_per_factor: ByNumber[Factors, ListOrLists[Annotated[Whole, Field(ge=1, le=MOST_ITEMS)]]]
    loadings: ListOrLists[Fraction]
    answer_probabilities: dict[Name, ByNumber[Categories, Probabilities]]

    def given_probabilities(self, distribution: str, categories: int) -> list[float]:
        given = self.answer_probabilities.get(distribution, {}).get(categories, [])
        if distribution == "negative" and not given:
            return self.given_probabilities("positive", categories)[::-1]
        return given

    def checked_probabilities(self, distribution: str, categories: int) -> list[float]:
        if distribution not in (known := [*self.answer_probabilities, "negative"]):
            raise ValueError(
                f"distributions: {distribution!r} is not under answer_probabilities."
                + suggestion(distribution, known)
            )
        if len(given := self.given_probabilities(distribution, categories)) != categories:
            raise ValueError(
                f"answer_probabilities.{distribution}.{categories}: {categories} categories "
                f"need {categories} probabilities, and there are {len(given)}"
                + ". Give them, or a skewness such as 0 in distributions"
                * (not given)
            )
        return given

    @field_validator("methods")
    @classmethod
    def _check_methods(cls, methods: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        for name, options in methods.items():
            if name in ESTIMATORS or "estimator" not in options:
                raise ValueError(f"{name} needs a name that no estimator has, and an `estimator`")
        return methods

    @field_validator("estimators")
    @classmethod
    def _name_estimators(cls, names: list[str], info: ValidationInfo) -> list[str]:
        if (methods := info.data.get("methods")) is None:
            return names  # that mistake comes first
        for name in (name for name in names if name.endswith(".py")):
            raise ValueError(f"name the function too, as in {name}:fit")
        found = (
            n if n in methods or FUNCTION.fullmatch(n) else find_estimator(n).name for n in names
        )
        return list(dict.fromkeys(found))

    @model_validator(mode="after")
    def _check_answer_probabilities(self) -> Self:
        named = [name for name in self.distributions if not SKEW.fullmatch(name)]
        for distribution, categories in product([] if self.populations else named, self.categories):
            self.checked_probabilities(distribution, categories)
        return self

    @model_validator(mode="after")
    def _check_factors(self) -> Self:
        for factors in [] if self.populations else self.factors:
            for sizes in alternatives(self.items_per_factor.get(factors, [])):
                if len(sizes) != factors:
                    raise ValueError(
                        f"items_per_factor.{factors}: factors has {factors}, which needs a list "
                        f"of {factors} item counts, not {list(sizes)}"
                    )
            if 1 + (factors - 1) * (lowest := min(self.correlations)) <= 1e-9:
                raise ValueError(
                    f"correlations: {factors} factors cannot all correlate at {lowest}; "
                    f"the value must be above {-1 / (factors - 1):.4g}"
                )
        return self


def is_design_factor(values: list[Any]) -> bool:
    """A single list replaces one of the population's assumptions; a list of them is crossed."""
    return depth(values) == "several"


def alternatives(values: list[Any]) -> list[tuple[Any, ...]]:
    return list(dict.fromkeys(map(tuple, values if is_design_factor(values) else [values])))


def default_config() -> dict[str, Any]:
    return dict(yaml.safe_load((WORKFLOW / "config/config.yaml").read_bytes()))


def default_files() -> list[Path]:
    """Return the workflow's config and, if it is another, the one in the current folder."""
    files = (folder / "config/config.yaml" for folder in (WORKFLOW.resolve(), Path.cwd()))
    return [path for path in dict.fromkeys(files) if path.exists()]


def validate(config: Mapping[str, Any]) -> Config:
    try:
        return Config.model_validate(config)
    except ValidationError as error:
        problems = dict.fromkeys(map(_describe, error.errors()))
        raise ConfigError(INVALID + "\n".join(problems)) from None


def _describe(problem: Mapping[str, Any]) -> str:
    """Word one of pydantic's findings, with the key in front."""
    location = problem["loc"]
    if problem["type"] == "extra_forbidden":
        name, keys = location[-1], (ModelEntry if location[1:] else Config).model_fields
        within = f"models.{location[1]}." if location[1:] else ""
        return f"{within}{name}: there is no such key.{suggestion(name, keys)}"
    parts = {"methods": 3, "answer_probabilities": 3, "items_per_factor": 2, "models": 2}.get(
        location and location[0], 1
    )
    key = ".".join(str(part) for part in location[:parts] if part != "[key]")
    if problem["type"] == "value_error":
        return f"{key}{': ' if key else ''}{problem['ctx']['error']}"
    given = "" if problem["type"] == "missing" else f" (got {reprlib.repr(problem['input'])})"
    return f"{key}: {problem['msg']}{given}"
