"""The items' category curves, and the factors' information."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aqcfa.display.figures.style import GREY, LOOKS, add_legend, panels, shortened
from aqcfa.inference.group_views import View
from aqcfa.inference.information import LEVELS, information_on, measurement_of

_BLUE = LOOKS["probit"][0]


def category_curves(view: View, items: Sequence[str]) -> Figure:
    """Draw each item along the factor that it loads on most, with the others at their means."""
    model, given = view.model, measurement_of(view)
    spread = np.sqrt(given.covariances.diagonal())
    main = np.abs(given.loadings * spread).argmax(axis=1)
    slopes = (given.loadings * spread)[np.arange(len(main)), main]
    chances = given.curves.of_all_answers(given.loadings @ given.means + np.outer(LEVELS, slopes))[
        0
    ]
    columns = min((4, 5, 3), key=lambda count: -len(items) % count)
    figure, grid = _spaced_panels(len(items), columns)
    for axes, j in zip(grid, map(model.position.__getitem__, items), strict=True):
        answers, levels = (
            view.answers.categories[j],
            given.means[main[j]] + LEVELS * spread[main[j]],
        )
        colours = colormaps["viridis"](np.linspace(0, 0.78, len(answers)))
        for curve, answer, colour in zip(chances[..., j], answers, colours, strict=False):
            axes.plot(levels, curve, color=colour, linewidth=1.2)
            if max(map(len, answers)) <= 2 and (curve == chances[..., j].max(axis=0)).any():
                peak = int(np.clip(curve.argmax(), 4, len(LEVELS) - 5))
                axes.text(
                    levels[peak], curve[peak] + 0.02, answer, size=7, color=colour, ha="center"
                )
        axes.set(ylim=(0, 1.12), yticks=[0, 0.5, 1])
        axes.tick_params(labelleft=grid.index(axes) % columns == 0)
        _frame(axes, model.items[j], levels)
        axes.set_xlabel(shortened(model.factors[main[j]], 22), size=8)
        axes.xaxis.set_label_coords(0.5, -0.23)
    figure.supylabel("Probability of each answer", x=0.005, size=9.5)
    return figure


def _spaced_panels(count: int, columns: int) -> tuple[Figure, list[Axes]]:
    """The margins are fixed, as measuring so many panels' texts takes longer than drawing them."""
    figure, grid = panels(count, columns, 1.45)
    figure.set_layout_engine(None)
    height = figure.get_figheight()
    figure.subplots_adjust(0.075, 0.46 / height, 0.985, 1 - 0.2 / height, wspace=0.18, hspace=0.55)
    return figure, grid


def information_curves(view: View) -> Figure:
    given, factors = measurement_of(view), view.model.factors
    few = len(factors) <= 2
    figure, grid = panels(
        len(factors), 3 if len(factors) <= 9 else 4, 2.5 if few else 1.45, sharey=True
    )
    for f, axes in enumerate(grid):
        found = information_on(view, given, f)
        lines = axes.plot(found.levels, found.by_item, color=GREY, linewidth=0.7)
        lines[0].set_label("Each item")
        axes.plot(found.levels, found.total, color=_BLUE, linewidth=1.8, label="All its items")
        axes.axhline(
            4 / found.variance,
            color="#D55E00",
            linewidth=0.8,
            linestyle=":",
            label="Reliability of .80",
        )
        _frame(axes, factors[f], found.levels)
    grid[0].set_ylim(bottom=0)
    figure.supxlabel("Level of the factor", size=9.5)
    figure.supylabel("Information", size=9.5)
    add_legend(figure)
    return figure


def _frame(
    axes: Axes, title: str, levels: np.ndarray[tuple[int, ...], np.dtype[np.float64]]
) -> None:
    axes.set_xlim(levels[0], levels[-1])
    axes.set_title(shortened(title, 20), size=9, pad=3, y=1)
    axes.locator_params(axis="x", nbins=4)
    axes.tick_params(labelsize=7.5)
