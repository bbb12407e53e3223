"""A fit's figures, by name."""

from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path

from matplotlib.figure import Figure

from aqcfa.data.declarations import Declared, named_items
from aqcfa.display.exports import check_target
from aqcfa.display.figures import curves, heat, paths
from aqcfa.display.figures.style import DOTS_PER_INCH, Plot, styled
from aqcfa.errors import AqcfaError, ModelError, suggestion
from aqcfa.estimation.solution import Solution
from aqcfa.inference.group_views import View, views
from aqcfa.inference.information import why_no_curves
from aqcfa.inference.measures import residual_correlations

KINDS = ("paths", "correlations", "residuals", "information", "curves")
_CURVES_AT_ONCE, _FEW_FACTORS = 30, 6


def figure_of(
    fit: Solution, kind: str, path: str | PathLike[str] | None, group: object, items: Declared
) -> Figure:
    if path is not None:
        check_target(fit, Path(path), [".png", ".pdf", ".svg"])
    with styled():
        figure = _plot_of(fit, kind, group, items).figure
        if path is not None:
            figure.savefig(path, dpi=DOTS_PER_INCH)
    return figure


def _plot_of(fit: Solution, kind: str, group: object, items: Declared) -> Plot:
    if kind not in KINDS:
        hint = suggestion(str(kind), KINDS)
        raise AqcfaError(f"There is no plot {kind!r}.{hint} The plots are {', '.join(KINDS)}.")
    if reason := _why_not(fit, kind):
        raise ModelError(f"This fit has no plot of {kind}: {reason}.")
    if items is not None and kind != "curves":
        raise AqcfaError("Only the plot of curves takes items.")
    labels = [view.label for view in views(fit)]
    if group is not None and str(group) not in labels:
        known = f"Its groups are {', '.join(fit.model.groups)}." if fit.model.groups else ""
        raise AqcfaError(f"The fit has no group {group!r}. {known}".strip())
    index = 0 if group is None else labels.index(str(group))
    names = views(fit)[index].model.items
    return _drawn(fit, kind, index, named_items(items, names, "items") or names)


def report_plots(fit: Solution) -> Iterator[Plot]:
    """Yield the first group's figures. Few factors' correlations are in the diagram."""
    items = views(fit)[0].model.items
    parts = -(-len(items) // _CURVES_AT_ONCE)
    size = min(-(-len(items) // parts // 5) * 5 or 5, _CURVES_AT_ONCE) if parts > 1 else len(items)
    for kind in KINDS:
        if _why_not(fit, kind) or (
            kind == "correlations" and len(fit.model.factors) <= _FEW_FACTORS
        ):
            continue
        for start in range(0, len(items), size) if kind == "curves" else [0]:
            yield _drawn(fit, kind, 0, items[start : start + size])


def _why_not(fit: Solution, kind: str) -> str:
    if kind == "residuals" and fit.model.covariates:
        return "they would depend on the covariates"
    if kind == "residuals" and len(fit.model.items) < 2:
        return "it has one item"
    if kind == "correlations" and len(fit.model.factors) < 2:
        return "it has one factor"
    return why_no_curves(fit) if kind in ("information", "curves") else ""


def _drawn(fit: Solution, kind: str, group: int, items: Sequence[str]) -> Plot:
    view = views(fit)[group]
    figure = {
        "paths": lambda: paths.path_diagram(view),
        "correlations": lambda: heat.correlation_map(view),
        "residuals": lambda: heat.residual_map(view, residual_correlations(fit)[group]),
        "information": lambda: curves.information_curves(view),
        "curves": lambda: curves.category_curves(view, items),
    }[kind]()
    return Plot(
        kind, _caption(view, kind, items) + fit.model.where(group) + _remarks(view, kind), figure
    )


def _caption(view: View, kind: str, items: Sequence[str]) -> str:
    if kind == "curves":
        some = f" from {items[0]} to {items[-1]}" if len(items) < len(view.model.items) else ""
        return f"The category curves of the items{some}"
    if kind == "residuals":
        between = {
            "link": "answer codes",
            "correlations": "latent responses",
            "covariances": "items",
        }
        return f"The residual correlations of the {between[view.model.metric]}"
    return {
        "paths": "The standardized solution",
        "correlations": "The factors' correlations",
        "information": "The information on each factor",
    }[kind]


def _remarks(view: View, kind: str) -> str:
    model, remarks = view.model, [""]
    shared = (model.measured_by.sum(axis=1) > 1).any()
    if kind == "paths":
        remarks += ["A dashed arrow is a negative loading"] * bool(
            (model.loadings.at(view.estimates) < 0).any()
        )
        remarks += ["Covariances are left out"] * (not paths.is_whole(view))
        remarks += ["Covariates are left out"] * bool(model.covariates)
    elif kind == "residuals":
        remarks += ["Red pairs agree more than the model implies, and blue ones less"]
    elif kind == "information":
        remarks += ["Above the dotted line, a score's conditional reliability exceeds .80"]
        remarks += ["The other factors that an item measures count as unknown"] * bool(shared)
    elif kind == "curves":
        remarks += ["The answers run from dark to light, as fitted from low to high"]
        remarks += ["Other factors are at their means"] * bool(
            (model.loadings.present.sum(axis=1) > 1).any()
        )
    return ". ".join(remarks) + "."
