"""What the summaries in a folder say of the study behind them, whose files may be gone."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from aqcfa.errors import ConfigError
from aqcfa.study.design.conditions import Condition
from aqcfa.study.design.config import default_config, validate
from aqcfa.study.design.crossing import cross
from aqcfa.study.design.factors import DESIGN_FACTORS
from aqcfa.study.storage.files import DamageError, read_metadata
from aqcfa.study.storage.provenance import Settings, origin
from aqcfa.study.storage.publishing import last_record
from aqcfa.study.storage.series import FitSeries
from aqcfa.study.storage.summaries import FIT_KEYS, POPULATION_KEYS, any_record, whole_file


def last_finished(output: Path) -> dict[str, Any]:
    """Return the settings of the last whole study, or nothing."""
    record = last_record(output, any_record(output, "tables/settings"))
    with suppress(DamageError):
        record = record or read_metadata(whole_file(output, "fits"))
    settings = dict(origin(record).settings) if record else {}
    return {} if settings.get("unfinished") else settings


def has_unshared_data(output: Path) -> bool:
    """Say whether the folder's fitted models each have data sets of their own, as in 0.1.0."""
    for path in output.glob("fits/*_fit-*/*/rep-*.parquet"):
        with suppress(DamageError, KeyError):
            return "drawn_as" not in read_metadata(path)["settings"]["condition"]
    finished = last_finished(output)
    return "fitted_model" in finished.get("design_factors", ()) and "shared_data" not in finished


def as_summarised(series: FitSeries, summary: Settings) -> FitSeries:
    """Return the series of this name that went into a summary with these settings."""
    condition = series.condition
    if "loadings" in summary and not condition.population.cuts:
        condition = _designed(condition, summary) or condition
    if not summary.get("shared_data"):
        condition = replace(condition, drawn_as="", against=None)
    return replace(series, condition=condition, **{key: summary[key] for key in FIT_KEYS})


def _designed(like: Condition, summary: Settings) -> Condition | None:
    levels = {factor.key: like.levels[factor.name] for factor in DESIGN_FACTORS[::-1]}
    config = default_config() | {key: level for key, level in levels.items() if level != "none"}
    config |= {key: summary[key] for key in POPULATION_KEYS}
    config["scaling"] = summary.get("scaling", "variance")
    with suppress(ConfigError):  # then the summary had no such condition
        conditions: Sequence[Condition] = cross(validate(config))[0]
        return next((one for one in conditions if one.name == like.name), None)
    return None
