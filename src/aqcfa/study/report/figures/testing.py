"""Tests of fit against their reference distribution, and the power to find each parameter."""

import numpy as np
import pandas as pd
from scipy.special import chdtri

from aqcfa.display.figures.style import GREY, Plot, add_legend, panels, shortened
from aqcfa.study.design.conditions import METHOD_KEYS
from aqcfa.study.performance.user_measures import name_parameters
from aqcfa.study.report import labels
from aqcfa.study.report.figures.means import at_main_order
from aqcfa.study.report.figures.style import by_method, draw_means
from aqcfa.study.report.labels import FACTORS, level
from aqcfa.study.report.sources import Simulation, of_the_generating_model
from aqcfa.study.storage.files import reading

_MOST_PANELS, _MOST_PARAMETERS, _MOST_POINTS = 12, 24, 99
_WHICH = ["condition", *METHOD_KEYS]


def chi_squares(study: Simulation) -> Plot:
    """Show the generating model, if it was fitted: only a true model has the reference."""
    tested = of_the_generating_model(study.rows(labels.REJECTION, study.main_order))
    every = tested.drop_duplicates("condition")
    shown = every.iloc[np.unique(np.linspace(0, len(every) - 1, _MOST_PANELS).round()).astype(int)]
    with reading(path := study.output / "fits.parquet"):
        filters = [("condition", "in", list(shown["condition"])), ("pvalue", ">=", 0)]
        fits = pd.read_parquet(path, columns=[*_WHICH, "chisq", "df"], filters=filters)
    fits = fits.astype({"quadrature": "Int64"})
    figure, axes = panels(len(shown), 3, 2.3)
    named = [key for key in study.varied if every[key].nunique() > 1]
    for panel, condition in zip(axes, shown.to_dict("records"), strict=True):
        methods = tested[tested["condition"] == condition["condition"]]
        for method in by_method(methods, study.config["estimators"]):
            if count := min(len(rows := fits.merge(method.rows[_WHICH])), _MOST_POINTS):
                shares = np.arange(1, count + 1) / (count + 1)
                found = np.quantile(rows["chisq"], shares, method="weibull")
                panel.plot(
                    chdtri(rows["df"].median(), 1 - shares), found,
                    "--" if method.dashed else "-", color=method.colour, label=method.label,
                )  # fmt: skip
        start = panel.get_xlim()[0]
        panel.axline((start, start), slope=1, color=GREY, linewidth=0.8, linestyle=":")
        lines = [f"{FACTORS[key]}: {level(condition[key])}" for key in named]
        panel.set_title("\n".join(line for line in lines if not line.endswith(" none")), size=7.5)
    figure.supxlabel("Quantile of the reference χ²", fontsize="medium")
    figure.supylabel("Quantile of the statistic", fontsize="medium")
    add_legend(figure)
    caption = (
        f"The test statistic against its reference{at_main_order(study)}, in {len(shown)} "
        f"of the {len(study.conditions)} conditions. A line above the dotted one rejects too often."
    )
    return Plot("chi_squares", caption, figure)


def power_curves(study: Simulation) -> Plot:
    """Show the parameters that need the largest N, in the design that the findings name."""
    planned = study.long["planning"].sort_values("needed_n", ascending=False, kind="stable")
    rows = study.long["parameters"]
    others = [key for key in study.varied if key != "n"]
    first = planned[others][:1]
    if others:
        planned, rows = planned.merge(first), rows.merge(first)
    hardest = planned.sort_values("needed_n", ascending=False, na_position="first", kind="stable")
    names = list(name_parameters(hardest).unique()[:_MOST_PARAMETERS])
    order = study.main_order or 0
    rows = rows[rows["quadrature"].fillna(order) == order]
    rows = rows.rename(columns={"power": "value", "power_mcse": "mcse", "used": "count"})
    rows, power = rows.assign(name=name_parameters(rows)), labels.OF_A_PARAMETER["power"]
    figure, axes = panels(len(names), 4, 1.5, sharey=True)
    for panel, name in zip(axes, names, strict=True):
        series = by_method(rows[rows["name"] == name], study.config["estimators"])
        draw_means(panel, list(series), power, "n", study.levels("n"))
        panel.axhline(planned["target_power"].iloc[0], color=GREY, linewidth=0.8, linestyle=":")
        panel.set(ylim=(0, 1.05), xlabel="")
        parts = name.rsplit(" in group ", 1) if rows["group"].notna().any() else [name]
        panel.set_title("\ngroup ".join(shortened(part, 25) for part in parts), size=8)
    figure.supxlabel("N", fontsize="medium")
    figure.supylabel("Power", fontsize="medium")
    add_legend(figure)
    where = "".join(f", {FACTORS[key].lower()} {level(first[key].iloc[0])}" for key in others)
    caption = (
        f"The power to find each parameter, for up to {_MOST_PARAMETERS} that need the largest N"
        f"{at_main_order(study)}{where}. Bars are Wilson's 95% intervals."
    )
    return Plot("power", caption, figure)
