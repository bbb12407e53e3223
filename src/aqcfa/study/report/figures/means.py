"""Criteria averaged over conditions, against one design factor or the order."""

import pandas as pd
from matplotlib.ticker import NullFormatter

from aqcfa.display.figures.style import Plot, add_legend, panels
from aqcfa.display.words import counted
from aqcfa.study.design.conditions import order_name
from aqcfa.study.report import labels
from aqcfa.study.report.figures.style import by_method, draw_means, frame_criterion
from aqcfa.study.report.labels import FACTORS, level
from aqcfa.study.report.sources import Simulation, averaged, describe_matching

_INTERVALS = "Bars are 95% Monte Carlo intervals, Wilson's for shares, and are often tiny."
_MOST_PANELS = 12


def at_main_order(study: Simulation) -> str:
    return f", at Q = {order_name(study.main_order)}" if study.main_order else ""


def _first_part(study: Simulation, but: str = "") -> tuple[Simulation, str]:
    """Return the conditions that one figure may average, and its caption's words on that."""
    name, part = next(study.parts(but))
    return part, name and f" Only the conditions with {name} are shown; the tables have the rest."


def overview(study: Simulation) -> Plot | None:
    """Return None if the design is too incomplete to compare the leading factor's levels."""
    study, only = _first_part(study, but=study.lead)
    loadings = labels.RECOVERY["loadings"]
    second = labels.BEST_FIT if study.links_compete else loadings["bias"]
    criteria = [labels.CONVERGENCE, second, labels.RMSE, loadings["coverage"]]
    key = study.lead
    joined = pd.api.types.is_numeric_dtype(study.conditions[key])
    tables = [averaged(study.rows(criterion, study.main_order), [key]) for criterion in criteria]
    if not any(means["value"].count() for means in tables):
        return None
    only += describe_matching(*tables)
    figure, axes = panels(4, 2, 2.3)
    for panel, criterion, means in zip(axes, criteria, tables, strict=True):
        series = list(by_method(means, study.config["estimators"]))
        draw_means(panel, series, criterion, key, study.levels(key), joined)
        frame_criterion(panel, criterion)
    add_legend(figure)
    rest = " over the rest of the design" if study.varied[1:] else ""
    return Plot("overview", f"Means{rest}{at_main_order(study)}.{only} {_INTERVALS}", figure)


def rmse_by_n(study: Simulation) -> Plot:
    study, only = _first_part(study, but=study.lead)
    by = [key for key in dict.fromkeys(["categories", study.lead]) if key in study.varied]
    by = [key for key in by if key != "n"] or ["distribution"]
    means = averaged(study.rows(labels.RMSE, study.main_order), [*by, "n"])
    only += describe_matching(means)
    groups = list(means.sort_values(by[:-1], kind="stable").groupby(by, sort=False, dropna=False))
    groups, columns = groups[:_MOST_PANELS], means[by[-1]].nunique(dropna=False)
    figure, axes = panels(len(groups), columns if columns <= 5 else 3, 2.1, sharey=True)
    for panel, (keys, rows) in zip(axes, groups, strict=True):
        series = list(by_method(rows, study.config["estimators"]))
        draw_means(panel, series, labels.RMSE, "n", study.levels("n"))
        named = zip(by, keys, strict=True)
        panel.set_title(
            "\n".join(f"{FACTORS[key]}: {level(value)}" for key, value in named), size=9
        )
        panel.grid(axis="y")
    axes[0].set_ylim(0)
    figure.supylabel(labels.RMSE.title, fontsize="medium")
    add_legend(figure)
    caption = f"Mean RMSE of the standardized loadings by sample size{at_main_order(study)}."
    return Plot("rmse_by_n", f"{caption}{only} {_INTERVALS}", figure)


def orders(study: Simulation) -> Plot:
    """Give each number of factors a column, since their highest orders may differ."""
    study, only = _first_part(study)
    criteria = [labels.CONVERGENCE, labels.RMSE, labels.ORDERS["largest"]]
    counts = study.levels("factors")[:6]
    figure, axes = panels(len(criteria) * len(counts), len(counts), 1.8, sharey="row")
    tables = [
        averaged(study.rows(one).dropna(subset="quadrature"), ["factors"]) for one in criteria
    ]
    only += describe_matching(*tables)
    for row, (criterion, means) in enumerate(zip(criteria, tables, strict=True)):
        in_row = axes[row * len(counts) : (row + 1) * len(counts)]
        for panel, factors in zip(in_row, counts, strict=True):
            series = by_method(means[means["factors"] == factors], study.config["estimators"])
            draw_means(panel, list(series), criterion, "quadrature", study.orders)
            panel.grid(axis="y")
            panel.set_title("" if row else counted(factors, "factor"))
            panel.set_xlabel("")
        in_row[0].set_ylabel(criterion.title.replace(" in ", "\nin ").replace(" of ", " of\n"))
        if criterion.table == "orders" and (means["value"] > 0).any():
            in_row[0].set_yscale("log")
            in_row[0].yaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    figure.supxlabel("Points per factor", fontsize="medium")
    add_legend(figure)
    caption = (
        "Means by the order of the quadrature. A difference is from the fit at the highest order "
        "to the same data, in the standardized loadings and correlations."
    )
    return Plot("orders", f"{caption}{only} {_INTERVALS}", figure)
