"""A fit as a file. Every later version must go on reading each format that was released."""

import json
from collections import defaultdict
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import zip_longest
from math import nan
from pathlib import Path
from textwrap import shorten
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ValidationError, model_validator

from aqcfa.display.exports import check_target
from aqcfa.display.groups import covariate_moments
from aqcfa.display.tables.table import Table, section
from aqcfa.errors import AqcfaError, ModelError
from aqcfa.estimation.catalogue import ESTIMATORS
from aqcfa.estimation.solution import Solution
from aqcfa.estimation.status import REGULAR_STATUSES
from aqcfa.inference.calibration import Calibration, calibration_of
from aqcfa.inference.measures import fit_measures
from aqcfa.inference.parameters import parameter_columns

FORMAT = 1
_MAX_CAUSE_LENGTH = 200


class _File(BaseModel):
    """A study reads `status`, `link`, `parameters` and the moments, as it does of `to_json`."""

    kind: Literal["aqcfa fit"]
    format: Literal[1]
    software: str
    status: str
    estimator: str
    link: str | None
    n: int
    measures: dict[str, int | float | None]
    parameters: list[dict[str, str | bool | float | None]]
    scoring: Calibration
    covariate_moments: list[dict[str, Any]] = []

    @model_validator(mode="after")
    def _check_scoring(self) -> Self:
        """The estimates stand in both `parameters` and `scoring`, so damage to either shows."""
        scoring = self.scoring
        estimator = ESTIMATORS.get(self.estimator)
        if estimator is None or (estimator.metric, self.link) != (scoring.metric, scoring.link):
            raise ValueError("its estimator and link are not those of its scoring")
        rows_per_group = defaultdict(list)
        for row in self.parameters:
            if row.get("op") != ":=":
                fields = tuple(map(row.get, ("lhs", "op", "rhs", "est")))
                rows_per_group[row.get("group")].append(fields)
        if list(rows_per_group) != [group.label for group in scoring.groups]:
            raise ValueError("its parameters and its scoring have different groups")
        for group in scoring.groups:
            table_rows = rows_per_group[group.label]
            scoring_rows = scoring.list_table_rows(group)
            # Under ml, scoring also has the items' means where the model has none.
            if [row[:2] for row in scoring_rows[len(table_rows) :]] == [
                (item, "~1") for item in group.items
            ]:
                del scoring_rows[len(table_rows) :]
            for first, second in zip_longest(table_rows, scoring_rows):
                if first != second:
                    name = " ".join(map(str, (first or second)[:3]))
                    raise ValueError(f"its parameters and its scoring differ at {name}")
        return self


@dataclass(frozen=True, eq=False, repr=False)
class Saved:
    software: str
    status: str
    estimator: str
    link: str | None
    n: int
    measures: dict[str, float]
    rows: list[dict[str, Any]]  # of the parameters
    calibration: Calibration


def save(fit: Solution, path: Path) -> None:
    check_target(fit, path, [".json"])
    if fit.status not in REGULAR_STATUSES:
        raise ModelError(f"Only a converged fit can be saved; this is {fit.status}. {fit.message}")
    moments = covariate_moments(fit)
    content = {name: getattr(fit, name) for name in ("status", "estimator", "link", "n")} | {
        "kind": "aqcfa fit",
        "format": FORMAT,
        "software": f"aqcfa {version('aqcfa')}",
        "scoring": calibration_of(fit),
        "covariate_moments": moments,
        "measures": fit_measures(fit),
        "parameters": _list_parameters(fit, moments),
    }
    path.write_text(_File.model_validate(content).model_dump_json(indent=1) + "\n", "utf-8")


def _list_parameters(fit: Solution, moments: list[dict[str, Any]]) -> list[dict[Any, Any]]:
    """Standardize by the saved moments, as the sample's would reveal what those withhold."""
    if moments:
        covariances = tuple(np.array(group["covariances"]) for group in moments)
        fit = replace(fit, model=replace(fit.model, covariate_covariances=covariances))
    return pd.DataFrame(parameter_columns(fit)).to_dict("records")


def read_saved(path: Path) -> Saved:
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise AqcfaError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict) or content.get("kind") != "aqcfa fit":
        raise AqcfaError(f"{path} is not a saved fit. `aqcfa fit --save` and `fit.save` write one.")
    if isinstance(found := content.get("format"), int) and found > FORMAT:
        raise AqcfaError(f"{path} has format {found}, and this version reads up to {FORMAT}.")
    file = validate_saved(content, str(path))
    facts = file.software, file.status, file.estimator, file.link, file.n
    rows = list(map(_with_nan, file.parameters))
    return Saved(*facts, _with_nan(file.measures), rows, file.scoring)


def validate_saved(content: object, subject: str) -> _File:
    """Check a saved fit's parsed JSON. The error says that `subject` is damaged, and where."""
    try:
        return _File.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        location = f" at {'.'.join(map(str, fault['loc']))}" if fault["loc"] else ""
        cause = shorten(fault["msg"].removeprefix("Value error, "), _MAX_CAUSE_LENGTH)
        raise AqcfaError(f"{subject} is damaged{location}: {cause}.") from None


def _with_nan(record: dict[str, Any]) -> dict[str, Any]:
    """JSON has null in its place."""
    return {name: nan if value is None else value for name, value in record.items()}


def saved_sections(saved: Saved) -> list[Table]:
    scoring = saved.calibration
    facts = {
        "Status": saved.status,
        "Estimator": saved.estimator,
        "Link": saved.link,
        "N": str(saved.n),
        "Factors": ", ".join(scoring.factors),
        "Columns to score": ", ".join(scoring.columns),
        "Reversed": ", ".join(item.name for item in scoring.items if item.reversed),
    }
    rows = [[name, value] for name, value in facts.items() if value]
    return [section(f"A fit saved by {saved.software}", rows, align="ll")]
