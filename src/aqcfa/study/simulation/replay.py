"""Repeat one stored fit, from the settings in its file."""

from pathlib import Path
from typing import Any

import pandas as pd
from tabulate import tabulate

from aqcfa.errors import StorageError
from aqcfa.results import Fit
from aqcfa.study.design.conditions import Method
from aqcfa.study.simulation.estimators import fit_analysis
from aqcfa.study.simulation.functions import call
from aqcfa.study.simulation.generation import data_set
from aqcfa.study.storage.holdings import read_replication
from aqcfa.study.storage.provenance import this_software
from aqcfa.study.storage.series import FitSeries, replication_name


def replay(output: Path, condition: str, method: str, replication: int) -> tuple[Any, str]:
    """Return the fit, and an account of the optimiser's steps and of how it compares."""
    path = output / "fits" / condition / method / replication_name(replication)
    if not path.exists():
        raise StorageError(f"There is no stored fit {path}.")
    stored, (settings, software) = read_replication(path)
    series = FitSeries.from_settings(output, settings)
    data = data_set(series.data, replication)
    if series.method.function:  # an exception then comes with its traceback
        return call(series, replication, data), f"Stored: {stored['status'][0]}. Replayed:"
    fit = Fit.of(fit_analysis(series, series.condition.analysis, data))

    lines = [_steps(fit)] if fit.trace else []
    then = {name: stored[name][0].as_py() for name in ("status", "loglik")}
    lines.append(
        f"Stored: {then['status']}, log-likelihood {then['loglik']!r}. "
        f"Replayed: {fit.status}, {fit.loglik!r}."
    )
    if software != this_software():
        lines.append(f"The stored fit is by another version: {software}.")
    if _is_superseded(
        output / "fits.parquet", condition, series.method, replication, then["loglik"]
    ):
        lines.append("fits.parquet is out of date: its row is not this fit, which has replaced it.")
    return fit, "\n".join(lines)


def _steps(fit: Fit) -> str:
    rows: list[list[object]] = []
    taken = 0
    for step in fit.trace:
        kind = "computed" if step.exact else "updated"
        taken += step.length > 0  # a run starts with a step of no length
        rows.append([taken, step.quadrature, step.loglik])
        rows[-1] += [step.length, step.decrement, kind] if step.length else [None] * 3
    headers = ["Iteration", "Q", "Log-likelihood", "Step length", "Decrement before", "Information"]
    return tabulate(rows, headers, "plain", floatfmt=("", "", ".9f", ".2e", ".2e", ""))


def _is_superseded(
    fits: Path, condition: str, method: Method, replication: int, loglik: float | None
) -> bool:
    if loglik is None or not fits.exists():
        return False
    which = method.keys | {"condition": condition, "replication": replication}
    filters = [(key, "==", value) for key, value in which.items() if value is not None]
    return bool(
        (pd.read_parquet(fits, columns=["loglik"], filters=filters)["loglik"] != loglik).any()
    )
