"""Nested-loop plots: every condition along one axis, with the design drawn beneath."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aqcfa.display.figures.style import GREY, WIDTH, Plot, add_legend
from aqcfa.study.design.conditions import order_name
from aqcfa.study.report import labels
from aqcfa.study.report.figures.means import at_main_order
from aqcfa.study.report.figures.style import by_method, frame_criterion
from aqcfa.study.report.labels import FACTORS, Criterion, level
from aqcfa.study.report.sources import Simulation

_READING = (
    "Each step is one condition. The grey steps beneath give its levels, in the order listed."
)
_MOST_WITH_BARS = 48  # conditions


class _Loops:
    def __init__(self, study: Simulation, count: int, height: float) -> None:
        self._study = study
        ranks = pd.DataFrame(index=study.conditions["condition"])
        for key in study.varied:
            names = list(map(level, study.levels(key)))
            ranks[key] = [names.index(level(value)) for value in study.conditions[key]]
        self._ranks = ranks.sort_values(study.varied)
        self._edges = np.arange(len(ranks) + 1)
        self._has_bars = len(ranks) <= _MOST_WITH_BARS
        heights = [height] * count + [0.1 + 0.37 * len(study.varied)]
        self.figure = Figure(figsize=(WIDTH, 0.5 + sum(heights)), layout="constrained")
        *self.panels, beneath = self.figure.subplots(count + 1, sharex=True, height_ratios=heights)
        self._draw_design(beneath)

    def _draw_design(self, axes: Axes) -> None:
        for row, key in enumerate(self._study.varied):
            levels = list(map(level, self._study.levels(key)))
            steps = -row + 0.3 * self._ranks[key] / (len(levels) - 1)
            axes.stairs(steps, self._edges, baseline=None, color=GREY, linewidth=0.8)
            named = levels if len(levels) <= 8 else [*levels[:3], "…", levels[-1]]
            axes.text(0, -row + 0.44, f"{FACTORS[key]}: {', '.join(named)}", size=8, clip_on=True)
        axes.set(xlim=self._edges[[0, -1]], ylim=(0.9 - len(self._study.varied), 0.95), xticks=[])
        axes.set_axis_off()
        for change in np.flatnonzero(np.diff(self._ranks.iloc[:, :1], axis=0)) + 1:
            for panel in self.panels:
                panel.axvline(change, color="#bbbbbb", linewidth=0.6, zorder=1)

    def _in_order(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows.set_index("condition").reindex(self._ranks.index)

    def draw_steps(self, axes: Axes, criterion: Criterion, order: int | None) -> None:
        series = list(
            by_method(self._study.rows(criterion, order), self._study.config["estimators"])
        )
        # Each line is thinner than the one under it, so that none hides another.
        widths = np.linspace(2.8, 1.1, len(series)) / max(1.0, len(self._ranks) / 100) ** 0.5
        for k, (line, width) in enumerate(zip(series, widths, strict=True)):
            rows = self._in_order(line.rows)
            axes.stairs(
                rows["value"].to_numpy(float), self._edges, baseline=None, label=line.label,
                color=line.colour, linewidth=width, linestyle="--" if line.dashed else "-",
                zorder=2,
            )  # fmt: skip
            if self._has_bars:
                middles = self._edges[:-1] + (k + 1) / (len(series) + 1)
                axes.vlines(middles, *criterion.interval(rows), color=line.colour, linewidth=0.7)
        frame_criterion(axes, criterion)

    def draw_shares(self, axes: Axes, rows: pd.DataFrame) -> None:
        below = np.zeros(len(self._ranks))
        for method in by_method(rows.assign(estimator="aq"), ["aq"]):
            above = below + self._in_order(method.rows)["value"].fillna(0).to_numpy()
            axes.stairs(
                above,
                self._edges,
                baseline=below,
                fill=True,
                color=method.colour,
                label=method.label,
            )
            below = above
        axes.set_ylim(0, 1)

    def plot(self, name: str, caption: str) -> Plot:
        add_legend(self.figure)
        if any(panel.collections for panel in self.panels):
            caption += " Bars are 95% Monte Carlo intervals."
        return Plot(name, f"{caption} {_READING}" if self._study.varied else caption, self.figure)


def convergence(study: Simulation) -> Plot:
    orders: Sequence[int | None] = sorted({*study.orders[:1], study.main_order or 0} - {0}) or [
        None
    ]
    shown = [*((labels.CONVERGENCE, order) for order in orders), (labels.STRICT, orders[-1])]
    loops = _Loops(study, len(shown), 1.5)
    for axes, (criterion, order) in zip(loops.panels, shown, strict=True):
        title = f"{criterion.title}, Q = {order_name(order)}" if order else criterion.title
        loops.draw_steps(axes, criterion._replace(title=title), order)
    caption = "Convergence over the design. The last panel counts an unused category as a failure."
    return loops.plot("convergence", caption)


def best_fit(study: Simulation) -> Plot:
    contests = list(study.rows(labels.BEST_FIT, study.main_order).groupby("estimator", sort=False))
    loops = _Loops(study, len(contests), 2.2)
    for axes, (estimator, rows) in zip(loops.panels, contests, strict=True):
        loops.draw_shares(axes, rows)
        axes.set_title(f"{labels.BEST_FIT.title}, {str(estimator).upper()}")
    caption = f"How often each link has the lowest −2lnL{at_main_order(study)}."
    return loops.plot("best_fit", caption)


def nested_loop(study: Simulation) -> Plot:
    loadings, correlations = labels.RECOVERY.values()
    wanted = [loadings["bias"], correlations["bias"], loadings["coverage"]]
    criteria = [labels.RMSE, *(criterion for criterion in wanted if len(study.rows(criterion)))]
    return _of_criteria(study, "nested_loop", "A nested-loop plot of recovery", criteria)


def further(study: Simulation) -> Iterator[Plot]:
    """Yield a figure for each further group of measures that the study has."""
    of_loadings = [
        one._replace(table="loadings", title=f"{one.title}, loadings")
        for one in labels.OF_EVERY_KIND
        if one.column != "coverage" and not study.replicated
    ]
    groups = {
        "precision": ("The loadings' precision and power", of_loadings),
        "tests": ("How often the test of fit rejects at .05", [labels.REJECTION]),
        "indices": (
            "The fit indices, with Hu and Bentler's cut-offs dotted",
            [criteria[0] for criteria in labels.INDICES.values()],
        ),
        "comparisons": ("The fitted models compared", [labels.DIFFERENCE, *labels.CHOICES]),
        "scores": ("Recovery of the factor scores", labels.SCORES),
    }
    for name, (caption, criteria) in groups.items():
        if known := [one for one in criteria if study.has(one, study.main_order)]:
            yield _of_criteria(study, name, caption, known)


def _of_criteria(study: Simulation, name: str, caption: str, criteria: Sequence[Criterion]) -> Plot:
    loops = _Loops(study, len(criteria), 1.7)
    for axes, criterion in zip(loops.panels, criteria, strict=True):
        loops.draw_steps(axes, criterion, study.main_order)
    return loops.plot(name, f"{caption}{at_main_order(study)}.")
