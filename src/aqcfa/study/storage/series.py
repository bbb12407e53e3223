"""A series is a folder with a file for each replication, all made under the same settings."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from aqcfa.study.design.conditions import Condition, Method, as_settings
from aqcfa.study.design.factors import (
    FURTHER_FACTORS,
    OPTIONAL_FACTORS,
    PAPER_FACTORS,
    PAPERS_LEVELS,
)
from aqcfa.study.storage.provenance import Settings, as_stored, digest


class Series(ABC):
    output: Path
    condition: Condition

    @property
    @abstractmethod
    def name(self) -> str:
        """Return what tells it from the condition's other series."""

    @cached_property
    @abstractmethod
    def folder(self) -> Path: ...

    @cached_property
    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """Return all that defines the files' numbers. Each file carries it."""

    @cached_property
    def digest(self) -> str:
        return digest(self.settings)

    def file(self, replication: int) -> Path:
        return self.folder / replication_name(replication)

    @cached_property
    def manifest_folder(self) -> Path:
        return self.output / "manifests" / self.condition.name / self.name

    def manifest(self, block: str) -> Path:
        return self.manifest_folder / f"{block}.{self.digest}.json"


@dataclass(frozen=True)
class DataSeries(Series):
    output: Path
    seed: int
    condition: Condition

    @property
    def name(self) -> str:
        return "data"

    @cached_property
    def folder(self) -> Path:
        return self.output / "data" / self.condition.name

    @cached_property
    def settings(self) -> dict[str, Any]:
        condition = as_settings(self.condition)
        condition["levels"] = {
            key: level
            for key, level in self.condition.levels.items()
            if key not in OPTIONAL_FACTORS or level != PAPERS_LEVELS[key]
        }
        return as_stored({"seed": self.seed, "condition": condition})


@dataclass(frozen=True)
class FitSeries(Series):
    output: Path
    seed: int
    condition: Condition
    method: Method
    max_iterations: int
    # Not part of the series' identity or its `settings`, so that changing it keeps the stored fits.
    timeout: float | None = field(default=None, compare=False)

    @classmethod
    def from_settings(cls, output: Path, settings: Settings) -> Self:
        levels = PAPERS_LEVELS | settings["condition"]["levels"]
        levels = {key: levels[key] for key in PAPER_FACTORS + FURTHER_FACTORS}
        condition = TypeAdapter(Condition).validate_python(
            settings["condition"] | {"levels": levels}
        )
        method = TypeAdapter(Method).validate_python(settings)
        return cls(output, settings["seed"], condition, method, settings["max_iterations"])

    @property
    def name(self) -> str:
        return self.method.name

    @cached_property
    def data(self) -> DataSeries:
        return DataSeries(self.output, self.seed, self.condition)

    @cached_property
    def folder(self) -> Path:
        return self.output / "fits" / self.condition.name / self.method.name

    @cached_property
    def settings(self) -> dict[str, Any]:
        method = as_stored(as_settings(self.method))
        return self.data.settings | method | {"max_iterations": self.max_iterations}


def replication_name(replication: int) -> str:
    return f"rep-{replication:05d}.parquet"
