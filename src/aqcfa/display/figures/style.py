"""The look of every figure, in a fit's report and in a study's."""

import re
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

SETTINGS: dict[Any, Any] = {
    "font.size": 9.5,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "figure.constrained_layout.wspace": 0.05,
    "figure.constrained_layout.hspace": 0.05,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # journals refuse Type 3
    "text.parse_math": False,
}
WIDTH = 7.2  # inches
DOTS_PER_INCH = 200
GREY = "#767676"
# Colours that the colour-blind tell apart; each also has a marker.
LOOKS = {
    "probit": ("#0072B2", "o"),
    "logit": ("#E69F00", "s"),
    "loglog": ("#009E73", "^"),
    "cloglog": ("#CC79A7", "v"),
    "dwls": ("#D55E00", "D"),
    "uls": ("#56B4E9", "P"),
    "wls": ("#882255", "X"),
    "ml": ("#999999", "p"),
}


class Plot(NamedTuple):
    name: str
    caption: str
    figure: Figure


def styled() -> AbstractContextManager[None]:
    return matplotlib.style.context(["default", SETTINGS])


def panels(count: int, columns: int, height: float, **shared: Any) -> tuple[Figure, list[Axes]]:
    """Make a grid of this many panels, each row of this height."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(WIDTH, 0.5 + height * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for unused in axes[count:]:
        unused.remove()
    return figure, axes[:count]


def add_legend(figure: Figure) -> None:
    handles: dict[str, Any] = {}
    for axes in figure.axes:
        handles |= zip(*axes.get_legend_handles_labels()[::-1], strict=True)
    rows = -(-len(handles) // 5) or 1
    columns = -(-len(handles) // rows) or 1
    figure.legend(handles.values(), handles.keys(), loc="outside upper center", ncols=columns)


def brief(value: float) -> str:
    """Write a standardized value in the least room: −.35."""
    return re.sub(r"\b0\.", ".", f"{value:z.2f}").replace("-", "−")


def shortened(name: str, longest: int) -> str:
    """Cut a name in its middle, since names often differ only at their ends."""
    half = (longest - 1) // 2
    return name if len(name) <= longest else f"{name[:half]}…{name[-half:]}"
