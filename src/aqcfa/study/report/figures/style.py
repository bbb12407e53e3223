"""What the study's figures share: one look for each method, and the way a panel is drawn."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from aqcfa.display.figures.style import GREY, LOOKS
from aqcfa.study.design.conditions import order_name
from aqcfa.study.design.methods import estimator_name
from aqcfa.study.report.labels import FACTORS, Criterion, level

_FURTHER_LOOKS = [
    ("#000000", "h"),
    ("#332288", "*"),
    ("#999933", "<"),
    ("#44AA99", ">"),
    ("#AA4499", "d"),
]


class Series(NamedTuple):
    label: str
    colour: str
    marker: str
    dashed: bool  # where a second estimator has the same link
    rows: pd.DataFrame


def by_method(rows: pd.DataFrame, estimators: Sequence[str]) -> Iterator[Series]:
    """Split rows that are at one order, or whose order is on an axis."""
    for _, of_method in rows.groupby(["estimator", "link"], sort=False, dropna=False):
        estimator, link = of_method[["estimator", "link"]].iloc[0]
        named = list(estimators) != ["aq"]
        parts = [estimator.upper()] * named + [link] * pd.notna(link)
        look = LOOKS.get(link if pd.notna(link) else estimator)
        if look is None:  # a named method, or a user's function
            names = list(map(estimator_name, estimators))
            look = _FURTHER_LOOKS[[*names, estimator].index(estimator) % len(_FURTHER_LOOKS)]
        yield Series(" ".join(parts), *look, pd.notna(link) and estimator != "aq", of_method)


def draw_means(
    axes: Axes,
    series: Sequence[Series],
    criterion: Criterion,
    key: str,
    levels: Sequence[Any],
    joined: bool = True,
) -> None:
    """Draw each series' `value` at the levels of `key`, with 95% Monte Carlo intervals."""
    names = list(map(level, levels))
    step = min(0.06 if joined else 0.13, 0.7 / max(len(series), 1))
    for k, line in enumerate(series):
        x = line.rows[key].map(level).map(names.index).to_numpy(float)
        rows, x = line.rows.iloc[x.argsort()], np.sort(x) + step * (k - (len(series) - 1) / 2)
        reach = np.abs(np.array(criterion.interval(rows)) - rows["value"].to_numpy(float))
        axes.errorbar(
            x, rows["value"], np.nan_to_num(reach), label=line.label,
            color=line.colour, marker=line.marker, markersize=5,
            markerfacecolor="white" if line.dashed else line.colour,
            linestyle=("--" if line.dashed else "-") if joined else "none", linewidth=1.2,
        )  # fmt: skip
    crowded = (max(map(len, names)) + 0.5) * len(names) > 105 * axes.get_position().width
    slanted: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    ticks = list(map(order_name, levels)) if key == "quadrature" else names
    axes.set_xticks(range(len(names)), ticks, **(slanted if crowded else {}))
    axes.set(xlim=(-0.5, len(names) - 0.5), xlabel=FACTORS.get(key, "Points per factor"))


def frame_criterion(axes: Axes, criterion: Criterion) -> None:
    """Title a panel that has been drawn, and put its ideal value in view."""
    axes.set_title(criterion.title)
    axes.grid(axis="y")
    low, high = axes.get_ylim()
    if criterion.ideal == 1:
        low = 0.0 if criterion.table == "best_fit" else max(min(low, 0.9), 0.0)
        axes.set_ylim(low - 0.04 * (1 - low), 1 + 0.04 * (1 - low))
    elif criterion.table == "rmse":
        axes.set_ylim(0, high)
    elif criterion.ideal is not None:
        axes.axhline(criterion.ideal, color=GREY, linewidth=0.8, linestyle=":", zorder=1)
