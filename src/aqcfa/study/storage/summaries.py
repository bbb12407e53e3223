"""Where a study's summaries go, and the settings that each depends on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aqcfa.fingerprint import text_digest
from aqcfa.study.design.conditions import Condition, as_settings
from aqcfa.study.storage.files import ANY_DIGEST
from aqcfa.study.storage.provenance import digest

if TYPE_CHECKING:
    from aqcfa.study.design.claims import Claims

BY_CONDITION = (
    *("convergence", "failures", "rmse", "best_fit"),
    *("recovery", "parameters", "orders", "time", "answers"),
    *("tests", "scores", "comparisons", "populations", "measures", "chosen_links"),
)
LONG_TABLES = (*BY_CONDITION, "planning")
WHOLE_FILES = ("fits", "estimates")
# The config's keys that define a fit's numbers, beyond the condition's name and the method.
FIT_KEYS = ("seed", "max_iterations")
POPULATION_KEYS = ("items_per_factor", "loadings", "answer_probabilities", "models")
# And those that choose the fits of a condition.
SELECTION_KEYS = ("replications", "estimators", "links", "quadrature", "most_nodes")
# These choose too, but a summary records them only when they are used.
OPTIONAL_KEYS = ("methods", "measures")


@dataclass(frozen=True)
class Summaries:
    output: Path
    condition_settings: dict[str, Any]  # what a condition's summary depends on, beyond its name
    conditions: Sequence[str]
    config: dict[str, Any]  # so that the report can be made from the folder alone

    @cached_property
    def _digest(self) -> str:
        return digest(self.condition_settings)

    def collected(self, condition: str, kind: str) -> Path:
        """Return a condition's `fits`, `estimates`, `measures`, or their record, `settings`."""
        ending = "parquet" if kind in WHOLE_FILES else "json"
        return self.output / "collected" / condition / f"{kind}.{self._digest}.{ending}"

    @cached_property
    def combined_settings(self) -> dict[str, Any]:
        return self.condition_settings | {"conditions": list(self.conditions)}

    @property
    def combined_record(self) -> Path:
        return self.output / f"collected/settings.{digest(self.combined_settings)}.json"

    @cached_property
    def table_settings(self) -> dict[str, Any]:
        return self.combined_settings | {"config": self.config}

    @property
    def table_record(self) -> Path:
        return self.output / f"tables/settings.{digest(self.table_settings)}.json"

    def files(self, conditions: Sequence[str]) -> dict[Path, list[Path]]:
        """List, by their records, the files whose names are known before any result is."""
        output = self.output
        return {
            **{self.collected(n, "settings"): [summary_file(output, n)] for n in conditions},
            self.combined_record: [whole_file(output, kind) for kind in WHOLE_FILES],
            self.table_record: [table_file(output, name) for name in LONG_TABLES],
        }


def summary_file(output: Path, condition: str) -> Path:
    return output / "conditions" / f"{condition}.csv"


def whole_file(output: Path, kind: str) -> Path:
    return output / f"{kind}.parquet"


def table_file(output: Path, name: str) -> Path:
    return output / "tables" / f"{name}.csv"


def any_record(output: Path, name: str) -> Path:
    """Return a path that stands for this record under whatever digest it has."""
    return output / f"{name}.{ANY_DIGEST}.json"


def populations_digest(conditions: Iterable[Condition]) -> str:
    """A population's repr leaves out its optional fields."""

    def described(condition: Condition) -> str:
        population = condition.population
        shown = {field.name for field in fields(population) if field.repr}
        further = {key: value for key, value in as_settings(population).items() if key not in shown}
        return repr((population, condition.model)) + (repr(further) if further else "")

    return text_digest("".join(dict.fromkeys(map(described, conditions))))


def report_files(output: Path, claims: "Claims | None") -> dict[Path, list[Path]]:
    return {report_record(output, claims): [output / "report.html", table_file(output, "claims")]}


def report_settings(claims: "Claims | None") -> dict[str, Any]:
    return {"claims": claims and text_digest(claims.model_dump_json())}


def report_record(output: Path, claims: "Claims | None") -> Path:
    return output / f"reported/settings.{digest(report_settings(claims))}.json"
