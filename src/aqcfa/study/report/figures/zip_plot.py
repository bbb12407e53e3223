"""The zip plot: confidence intervals, ranked by how near they come to missing the true value."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from aqcfa.display.figures.style import Plot, panels
from aqcfa.display.tables.table import DASH
from aqcfa.display.words import listed
from aqcfa.study.design.conditions import METHOD_KEYS, order_name
from aqcfa.study.performance.recovery import CRITICAL
from aqcfa.study.report import labels
from aqcfa.study.report.figures.means import at_main_order
from aqcfa.study.report.figures.style import Series, by_method
from aqcfa.study.report.labels import FACTORS, level
from aqcfa.study.report.sources import Simulation
from aqcfa.study.storage.files import reading

_MOST_LEVELS, _MOST_METHODS, _MOST_REPLICATIONS, _MOST_LINES = 4, 6, 200, 2000
_WHICH = ["condition", *METHOD_KEYS]
_MISSES = "#333333"


class _Row(NamedTuple):
    condition: str
    order: int | None
    label: str


def zip_plot(study: Simulation) -> Plot:
    coverage = study.rows(labels.RECOVERY["loadings"]["coverage"]).dropna(subset="value")
    worst = coverage.sort_values("value", kind="stable")[:1]
    rows, names = _rows(study, worst), _methods(study, worst)
    intervals = _read_loadings(study, [row.condition for row in rows])
    figure, axes = panels(len(rows) * len(names), len(names), 1.75, sharex="row", sharey=True)
    for in_row, row in zip(np.array(axes).reshape(len(rows), -1), rows, strict=True):
        methods = {one.label: one for one in _series(study, row.order)}
        for panel, name in zip(in_row, names, strict=True):
            if method := methods.get(name):
                keys = method.rows.loc[method.rows["condition"] == row.condition, _WHICH]
                _draw(panel, intervals.merge(keys), method)
        in_row[-1].yaxis.set_label_position("right")
        in_row[-1].set_ylabel(row.label)
    figure.supxlabel("95% interval less the true loading", fontsize="medium")
    figure.supylabel("Centile of |error| / SE", fontsize="medium")
    caption = (
        f"A zip plot of the standardized loadings' intervals{at_main_order(study)}, in up to "
        f"{_MOST_REPLICATIONS} replications of {listed(row.condition for row in rows)}. "
        + "The last row holds the cell with the study's lowest coverage. "
        * len(worst)
        + "Dark intervals miss the true value; they should begin at the dashed line. "
        "Each title gives the coverage."
    )
    return Plot("zip", caption, figure)


def _rows(study: Simulation, worst: pd.DataFrame) -> list[_Row]:
    """Take a large sample at each level of the leading factor, and then the worst cell."""
    largest = study.conditions.sort_values("n", ascending=False, kind="stable")
    by_level = largest.drop_duplicates(study.lead).sort_index()
    spread = np.unique(np.linspace(0, len(by_level) - 1, _MOST_LEVELS).round()).astype(int)
    rows = [
        _Row(one["condition"], study.main_order, f"{FACTORS[study.lead]}: {level(one[study.lead])}")
        for one in by_level.iloc[spread].to_dict("records")
    ]
    for condition, order in worst[["condition", "quadrature"]].to_numpy():
        at_order = "" if pd.isna(order) or order == study.main_order else order_name(order)
        order = order if at_order else study.main_order
        rows = [row for row in rows if (row.condition, row.order) != (condition, order)]
        rows.append(
            _Row(condition, order, f"Worst cell, Q = {at_order}" if at_order else "Worst cell")
        )
    return rows


def _series(study: Simulation, order: int | None) -> list[Series]:
    return list(by_method(study.rows(labels.CONVERGENCE, order), study.config["estimators"]))


def _methods(study: Simulation, worst: pd.DataFrame) -> list[str]:
    names = [one.label for one in _series(study, study.main_order)][:_MOST_METHODS]
    for one in by_method(worst, study.config["estimators"]):
        if one.label not in names:
            names = [*names[: _MOST_METHODS - 1], one.label]
    return names


def _read_loadings(study: Simulation, conditions: list[str]) -> pd.DataFrame:
    filters = [
        ("condition", "in", conditions),
        ("replication", "<=", _MOST_REPLICATIONS),
        ("op", "==", "=~"),
        ("status", "==", "converged"),
        ("std_se", ">", 0),
    ]
    with reading(path := study.output / "estimates.parquet"):
        columns = [*_WHICH, "std", "std_se", "true_std"]
        rows = pd.read_parquet(path, columns=columns, filters=filters, use_threads=False)
    return rows.dropna(subset="true_std").astype({"quadrature": "Int64"})


def _draw(axes: Axes, loadings: pd.DataFrame, method: Series) -> None:
    errors = (loadings["std"] - loadings["true_std"]).to_numpy()
    reach = CRITICAL * loadings["std_se"].to_numpy()
    covers = np.abs(errors) <= reach
    ranked = np.argsort(np.abs(errors) / reach)
    centiles = 100 * (np.arange(len(ranked)) + 0.5) / max(len(ranked), 1)
    drawn = slice(None, None, 1 + len(ranked) // _MOST_LINES)
    shown = ranked[drawn]
    axes.hlines(
        centiles[drawn], (errors - reach)[shown], (errors + reach)[shown], rasterized=True,
        colors=list(np.where(covers[shown], method.colour, _MISSES)),
        linewidth=np.clip(60 / max(len(shown), 1), 0.3, 1.5),
    )  # fmt: skip
    axes.axvline(0, color="white" if len(shown) > 100 else _MISSES, linewidth=0.7)
    axes.axhline(95, color="black", linewidth=0.7, linestyle="--")
    coverage = f"{covers.mean():.0%}" if len(covers) else DASH
    axes.set_title(f"{method.label}: {coverage}", size=9)
    axes.set(ylim=(0, 101), yticks=[0, 50, 95])
    axes.tick_params(labelsize=8)
