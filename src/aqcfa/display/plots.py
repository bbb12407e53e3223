"""The picture of a quadrature check."""

from os import PathLike

import numpy as np
from matplotlib.figure import Figure

from aqcfa.errors import AqcfaError
from aqcfa.estimation.solution import Solution
from aqcfa.inference.quadrature_check import Orders

_FLOOR = 1e-8  # a log scale cannot show 0, and the optimiser resolves nothing finer


def plot_orders(series: Orders[Solution], path: str | PathLike[str] | None) -> Figure:
    *fits, top = series.fits
    orders = [fit.quadrature or 0 for fit in fits]
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    figure.suptitle(f"Distance from the fit at {top.quadrature} points ({top.link})")
    likelihood, estimates = figure.subplots(1, 2)
    fixed = np.subtract(series.fixed_logliks[:-1], series.fixed_logliks[-1])
    refitted = [fit.loglik - top.loglik for fit in fits]
    largest = np.abs(series.by_order("std")[:-1] - series.by_order("std")[-1]).max(axis=1)
    for axes, distances, style, colour, label in [
        (likelihood, fixed, "s--", "#E69F00", "at fixed parameters"),
        (likelihood, refitted, "o-", "#0072B2", "refitted"),
        (estimates, largest, "o-", "#0072B2", "refitted"),
    ]:
        axes.plot(orders, np.maximum(np.abs(distances), _FLOOR), style, color=colour, label=label)
    for axes, tolerance, title in [
        (likelihood, series.loglik_tolerance, "Log-likelihood"),
        (estimates, series.estimate_tolerance, "Largest in a standardized estimate"),
    ]:
        axes.axhline(tolerance, color="grey", linestyle=":", label=f"tolerance, {tolerance}")
        axes.set(yscale="log", xticks=orders, xlabel="Points per factor", ylabel=title)
        axes.legend(frameon=False)
    if path is not None:
        try:
            figure.savefig(path, dpi=150)
        except ValueError as error:
            raise AqcfaError(f"Cannot save the plot as {path}: {error}") from None
    return figure
