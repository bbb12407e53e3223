"""Heat maps of correlations."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aqcfa.display.figures.style import WIDTH, brief, shortened
from aqcfa.inference.group_views import View
from aqcfa.model.table import Array

_NUMBERED, _NAMED = 15, 50  # the most rows that leave room for their numbers, and their names
_LEAST_RANGE = 0.15  # so that small residuals look small


def residual_map(view: View, residuals: Array) -> Figure:
    """Set apart the runs of items that share their narrowest factor."""
    model, present = view.model, view.model.loadings.present
    reach = max(_LEAST_RANGE, float(np.nanmax(np.abs(residuals))))
    figure, axes = _lower_half(residuals, model.items, reach, "Observed − implied")
    homes = np.where(present, present.sum(axis=0), np.inf).argmin(axis=1)
    starts = np.append(0, np.flatnonzero(np.diff(homes)) + 1)
    if len(starts) <= len(model.factors):
        for edge in starts[1:] - 0.5:
            axes.plot([-0.5, edge, edge], [edge, edge, len(homes) - 0.5], "#555555", linewidth=0.5)
        if len(homes) > _NAMED:
            middles = (starts + np.append(starts[1:], len(homes)) - 1) / 2
            _name(axes, middles, [model.factors[f] for f in homes[starts]])

    return figure


def correlation_map(view: View) -> Figure:
    covariances = view.model.factor_covariances(view.estimates)
    spread = np.sqrt(np.abs(covariances.diagonal()))
    correlations = covariances / np.outer(spread, spread)
    return _lower_half(correlations, view.model.factors, 1.0, "Correlation")[0]


def _lower_half(
    matrix: Array, names: Sequence[str], reach: float, label: str
) -> tuple[Figure, Axes]:
    size = len(names)
    figure = Figure(figsize=(WIDTH, min(1.6 + 0.33 * size, 6.8)), layout="compressed")
    axes = figure.subplots()
    shown = np.where(np.tri(size, k=-1, dtype=bool), matrix, np.nan)
    image = axes.imshow(shown, colormaps["RdBu_r"], vmin=-reach, vmax=reach, interpolation="none")
    figure.colorbar(
        image, cax=axes.inset_axes((0.84 if size > 8 else 1.05, 0.4, 0.03, 0.58)), label=label
    )
    every = -(-size // _NAMED)
    _name(axes, np.arange(0.0, size, every), names[::every])
    for i, j in np.argwhere(~np.isnan(shown)) if size <= _NUMBERED else ():
        colour = "white" if abs(shown[i, j]) > 0.6 * reach else "black"
        axes.text(j, i, brief(shown[i, j]), size=7, ha="center", va="center", color=colour)
    axes.set(xlim=(-0.5, size - 1.5), ylim=(size - 0.5, 0.5))
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return figure, axes


def _name(axes: Axes, places: Array, names: Sequence[str]) -> None:
    texts, size = [shortened(name, 20) for name in names], 8.5 if len(names) < 30 else 7
    axes.set_xticks(places, texts, size=size, rotation=90)
    axes.set_yticks(places, texts, size=size)
