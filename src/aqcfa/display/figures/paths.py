"""The path diagram, with the standardized estimates. Lengths are in inches, from the top left."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse, FancyArrowPatch, Rectangle
from matplotlib.path import Path
from matplotlib.textpath import TextPath

from aqcfa.display.figures.style import GREY, WIDTH, brief, shortened
from aqcfa.inference.group_views import View
from aqcfa.model.standardizing import standardized
from aqcfa.model.table import Array, Model

_MOST_FACTORS, _MOST_ITEMS = 6, 45  # a larger model gets a panel for each factor
_ROW, _LETTERS = 0.26, 8.5
_CENTRED: dict[str, Any] = {"ha": "center", "va": "center"}
_ARROW: dict[str, Any] = {"mutation_scale": 7, "shrinkA": 0, "shrinkB": 0}


class Edge(NamedTuple):
    source: str
    target: str
    value: float


class Node(NamedTuple):
    x: float
    y: float
    half_width: float

    def side(self, direction: float) -> Array:
        return np.array([self.x + np.sign(direction) * self.half_width, self.y])


def is_whole(view: View) -> bool:
    return len(view.model.factors) <= _MOST_FACTORS and len(view.model.items) <= _MOST_ITEMS


def path_diagram(view: View) -> Figure:
    model, edges = view.model, dict[str, list[Edge]]({"=~": [], "~~": []})
    for p, value in zip(model.parameters, standardized(model, view.estimates), strict=True):
        if p.op in edges and p.lhs != p.rhs and (p.free or p.value):
            edges[p.op].append(Edge(p.lhs, p.rhs, float(value)))
    return _whole(model, *edges.values()) if is_whole(view) else _by_factor(model, edges["=~"])


def _canvas(height: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(WIDTH, height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(height, 0))
    axes.set_axis_off()
    return figure, axes


def _half_width(names: Sequence[str], longest: int) -> float:
    texts = (shortened(name, longest).replace("$", r"\$") for name in names)
    widths = (np.ptp(TextPath((0, 0), f"{text}.", _LETTERS).vertices[:, 0]) for text in texts)
    return float(max(widths)) / 144 + 0.05


def _nodes(
    axes: Axes,
    names: Sequence[str],
    x: float,
    heights: Sequence[float],
    half: float,
    oval: bool,
    longest: int,
) -> dict[str, Node]:
    half = max(half + 0.06, 0.3) if oval else half
    for name, y in zip(names, heights, strict=True):
        look: dict[str, Any] = {"edgecolor": "#333333", "linewidth": 0.8, "zorder": 2}
        if oval:
            axes.add_patch(Ellipse((x, y), 2 * half, 0.42, facecolor="#e3eef6", **look))
        else:
            axes.add_patch(Rectangle((x - half, y - 0.1), 2 * half, 0.2, facecolor="white", **look))
        axes.text(x, y + 0.005, shortened(name, longest), size=_LETTERS, **_CENTRED)
    return {name: Node(x, y, half) for name, y in zip(names, heights, strict=True)}


def _label(axes: Axes, at: Array, value: float, margin: float = 0.02) -> None:
    clear = {"boxstyle": f"square,pad={margin}", "facecolor": "white", "linewidth": 0}
    axes.text(at[0], at[1], brief(value), size=7.5, bbox=clear, zorder=4, **_CENTRED)


def _arrow(axes: Axes, source: Node, target: Node, value: float, first: bool = True) -> None:
    """The first arrow into a node ends level, under its label, so that no label is in doubt."""
    direction = np.sign(target.x - source.x)
    start, end = source.side(direction), target.side(-direction)
    knee = (
        end - [direction * min(0.5, 0.75 * abs(end - start)[0]), 0] if first else (start + end) / 2
    )
    width, dashes = 0.3 + 0.9 * min(abs(np.nan_to_num(value)), 1), "--" if value < 0 else "-"
    bent = Path([start, knee, end], [Path.MOVETO, Path.LINETO, Path.LINETO])
    axes.add_patch(
        FancyArrowPatch(path=bent, arrowstyle="-|>", color="#333333", lw=width, ls=dashes, **_ARROW)
    )
    _label(axes, 0.55 * knee + 0.45 * end - [0, 0.08] if first else knee, value)


def _arc(axes: Axes, nodes: Sequence[Node], side: int, bulge: float, value: float) -> None:
    start, end = (node.side(side) for node in nodes)
    apex = (start + end) / 2 + [side * bulge, 0]
    curve = Path([start, 2 * apex - (start + end) / 2, end], [Path.MOVETO, *[Path.CURVE3] * 2])
    axes.add_patch(FancyArrowPatch(path=curve, arrowstyle="<|-|>", color=GREY, lw=0.7, **_ARROW))
    _label(axes, apex, value, 0.2)


def _apart(wanted: Sequence[float], height: float) -> list[float]:
    """Keep nodes where they are wanted, or else spread them evenly."""
    if (np.diff(np.sort(wanted)) > 0.45).all():
        return list(wanted)
    return [height * (k + 0.5) / len(wanted) for k in np.argsort(np.argsort(wanted, kind="stable"))]


def _whole(model: Model, loadings: list[Edge], covariances: list[Edge]) -> Figure:
    """Items run down the page. A factor goes on their right if those on the left have its items."""
    present, levels = model.loadings.present, model.reach.sum(axis=0)
    left: list[int] = []
    for f in np.argsort(present.sum(axis=0), kind="stable").tolist():
        if (
            levels[f] == 1
            and 2 * present[present[:, f]][:, left].any(1).sum() <= present[:, f].sum()
        ):
            left.append(f)
    loadings = sorted(loadings, key=lambda edge: -abs(edge.value))
    homes = {
        e.target: model.factors.index(e.source)
        for e in loadings[::-1]
        if model.factors.index(e.source) in left
    }
    blocks = np.array([homes.get(item, len(levels)) for item in model.items])
    order, rank = np.argsort(blocks, kind="stable"), np.unique(blocks, return_inverse=True)[1]
    heights = 0.35 + _ROW * (1.4 if len(order) < 12 else 1) * np.argsort(order) + 0.15 * rank
    figure, axes = _canvas(bottom := heights.max() + 0.35)

    right = [f for f in range(len(levels)) if levels[f] == 1 and f not in left]
    tiers = np.unique(levels[levels > 1])
    crowded = len(tiers) or any(edge.source in model.factors for edge in covariances)
    middle = (4.4 if crowded else 3.6) if right else 5.7 if crowded else 4.8
    near = middle - (2.0 if right else 2.5)
    nodes = _nodes(
        axes, model.items, middle, heights.tolist(), _half_width(model.items, 20), False, 20
    )
    columns = [(left, near), (right, middle + 2.0)]
    for k, level in enumerate(tiers, 1):
        columns.append(
            (np.flatnonzero(levels == level).tolist(), near - (near - 0.7) * k / len(tiers))
        )
    for factors, x in filter(lambda column: column[0], columns):
        wanted = [
            heights[blocks == f if f in blocks else model.measured_by[:, f]].mean() for f in factors
        ]
        names = [model.factors[f] for f in factors]
        nodes |= _nodes(axes, names, x, _apart(wanted, bottom), _half_width(names, 16), True, 16)

    arrived: set[tuple[str, bool]] = set()
    for source, target, value in loadings:
        end = target, nodes[source].x > middle
        _arrow(axes, nodes[source], nodes[target], value, end not in arrived)
        arrived.add(end)
    for first, second, value in covariances:
        pair, side = (nodes[first], nodes[second]), 1 if nodes[first].x >= middle else -1
        room = min(abs(WIDTH * (side > 0) - pair[0].side(side)[0]) - 0.2, 2.4)
        _arc(axes, pair, side, 0.18 + (room - 0.18) * abs(pair[0].y - pair[1].y) / bottom, value)
    return figure


def _by_factor(model: Model, loadings: list[Edge]) -> Figure:
    edges = [[edge for edge in loadings if edge.source == factor] for factor in model.factors]
    of_factors, of_items = (
        _half_width(model.factors, 18),
        _half_width([e.target for e in loadings], 16),
    )
    columns = 3 if of_factors + of_items < 0.78 else 2
    width, tops, places = WIDTH / columns, [0.25] * columns, []
    for paths in edges:
        places.append((column := int(np.argmin(tops)), tops[column]))
        tops[column] += max(len(paths), 2) * 0.23 + 0.18
    figure, axes = _canvas(max(tops) - 0.15)
    for factor, paths, (column, top) in zip(model.factors, edges, places, strict=True):
        heights, names = top + 0.23 * np.arange(len(paths)), [edge.target for edge in paths]
        x = width * column + max(of_factors, 0.24) + 0.12, width * (column + 1) - of_items - 0.12
        source = _nodes(axes, [factor], x[0], [heights.mean()], of_factors, True, 18)[factor]
        targets = _nodes(axes, names, x[1], heights.tolist(), of_items, False, 16)
        for edge in paths:
            _arrow(axes, source, targets[edge.target], edge.value)
    return figure
