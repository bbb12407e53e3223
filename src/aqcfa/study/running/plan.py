"""Turn a config into the files that the workflow's jobs write."""

import math
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from aqcfa.errors import ConfigError, suggestion
from aqcfa.study.design.claims import read_claims
from aqcfa.study.design.conditions import blocks
from aqcfa.study.design.config import INVALID, naming_the_key, validate
from aqcfa.study.design.crossing import cross
from aqcfa.study.design.factors import PAPER_FACTORS
from aqcfa.study.design.methods import methods_for, read_function_sources
from aqcfa.study.storage.finished import has_unshared_data
from aqcfa.study.storage.series import DataSeries, FitSeries, Series
from aqcfa.study.storage.summaries import (
    FIT_KEYS,
    OPTIONAL_KEYS,
    POPULATION_KEYS,
    SELECTION_KEYS,
    Summaries,
    populations_digest,
)

MOST_FITTING_JOBS = 200_000
_HOW_TO_RUN = {"only", "output", "replace", "replications_per_job"}
_FOR_PISA = {"pisa_file", "pisa_url", "pisa_draws"}


class Study:
    """Conditions, their methods, and blocks, each by the name that it has in paths."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.config = validate(config)
        self.output = Path(self.config.output)
        is_open = self.config.shared_data is None and self.config.fitted_models != ["generating"]
        if is_open and has_unshared_data(self.output):
            self.config = self.config.model_copy(update={"shared_data": False})
        conditions, further = cross(self.config)
        self._sources = read_function_sources(self.config)
        self.conditions = {condition.name: condition for condition in conditions}
        self.design_factors = PAPER_FACTORS + further
        kinds = {(one.fitted, one.population.link): one for one in conditions}
        by_kind = {
            kind: {one.name: one for one in methods_for(self.config, condition, self._sources)}
            for kind, condition in kinds.items()
        }
        self.methods = {one.name: by_kind[one.fitted, one.population.link] for one in conditions}
        self.fits_per_replication = sum(map(len, self.methods.values()))
        self._check_size()
        self.blocks = blocks(self.config.replications, self.config.replications_per_job)
        self.selected = self._select(self.config.only)
        self.wanted = self.selected or list(self.conditions)
        with naming_the_key("claims"):
            self.claims = read_claims(self.config.claims) if self.config.claims else None
        self.data, self.fits = cache(self._data), cache(self._fits)

    def _data(self, condition: str) -> DataSeries:
        return DataSeries(self.output, self.config.seed, self.conditions[condition])

    def _fits(self, condition: str, method: str) -> FitSeries:
        return FitSeries(
            self.output,
            self.config.seed,
            self.conditions[condition],
            self.methods[condition][method],
            self.config.max_iterations,
            self.config.timeout,
        )

    def fit_series(self, condition: str) -> list[FitSeries]:
        return [self.fits(condition, method) for method in self.methods[condition]]

    def series(self, *conditions: str) -> list[Series]:
        return [one for name in conditions for one in (self.data(name), *self.fit_series(name))]

    @cached_property
    def summaries(self) -> Summaries:
        keys = {*FIT_KEYS, *POPULATION_KEYS, *SELECTION_KEYS}
        settings = self.config.model_dump(include=keys) | {"design_factors": self.design_factors}
        if any(condition.scaling != "variance" for condition in self.conditions.values()):
            settings["scaling"] = self.config.scaling
        optional = self.config.model_dump(include={*OPTIONAL_KEYS})
        optional["functions"] = {name: one.digest for name, one in self._sources.items()}
        optional["imports"] = {
            name: one.imports for name, one in self._sources.items() if one.imports
        }
        optional["shared_data"] = any(
            one.drawn_as or one.against for one in self.conditions.values()
        )
        settings |= {key: value for key, value in optional.items() if value}
        if self.config.populations:
            settings["populations"] = populations_digest(self.conditions.values())
        config = self.config.model_dump(exclude=_HOW_TO_RUN | _FOR_PISA)
        return Summaries(self.output, settings, list(self.conditions), config)

    @property
    def pisa_source(self) -> dict[str, Any]:
        return {"source": self.config.pisa_file or self.config.pisa_url}

    @property
    def pisa_fit_settings(self) -> dict[str, Any]:
        return self.pisa_source | self.config.model_dump(include={*FIT_KEYS})

    @property
    def pisa_table_settings(self) -> dict[str, Any]:
        return self.pisa_fit_settings | {"draws": self.config.pisa_draws}

    def _check_size(self) -> None:
        config = self.config
        jobs = self.fits_per_replication * math.ceil(
            config.replications / config.replications_per_job
        )
        if jobs > MOST_FITTING_JOBS:
            raise ConfigError(
                f"{INVALID}replications_per_job: the study would take {jobs:,} fitting jobs, and "
                f"the limit is {MOST_FITTING_JOBS:,}; raise this key or thin the grid"
            )

    def _select(self, patterns: list[str]) -> list[str]:
        selected: list[str] = []
        for pattern in patterns:
            matches = [name for name in self.conditions if fnmatchcase(name, _canonical(pattern))]
            if not matches:
                raise ConfigError(
                    f"{INVALID}only: {pattern!r} matches no condition."
                    + suggestion(pattern, self.conditions, most=3)
                )
            selected += matches
        return list(dict.fromkeys(selected))


def _canonical(pattern: str) -> str:
    """Spell the numbers in a name as conditions do: r0.40 and r.4 are r0.4."""
    number = r"(_(?:r|skew|trait|mar|mcar))(-?\d*\.?\d+)(?=_)"
    return re.sub(number, lambda found: f"{found[1]}{float(found[2]) + 0.0!r}", pattern)
