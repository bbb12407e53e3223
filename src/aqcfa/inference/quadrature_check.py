"""Two checks of the quadrature: the log-likelihood at fixed estimates, and refits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic

import numpy as np
import pandas as pd

from aqcfa.errors import ModelError
from aqcfa.estimation.estimate import estimate
from aqcfa.estimation.options import Options
from aqcfa.estimation.quadrature.fitting import objective_of
from aqcfa.estimation.quadrature.rules import check_order, rising_orders
from aqcfa.estimation.quadrature.search import ESTIMATE_TOLERANCE, LOGLIK_TOLERANCE
from aqcfa.estimation.quadrature.trees import least_depth
from aqcfa.estimation.solution import Sample, Solution
from aqcfa.inference.comparison import AnyFit
from aqcfa.inference.parameters import parameter_columns
from aqcfa.model.table import Array, Model

# Two orders can agree by accident, so the rise before must have come this near the tolerances.
_NEARLY = 10


@dataclass(frozen=True, repr=False)
class Orders(Generic[AnyFit]):
    fits: tuple[AnyFit, ...]  # at rising orders
    fixed_logliks: tuple[float, ...]  # by order, all at the estimates of the last fit

    loglik_tolerance = LOGLIK_TOLERANCE
    estimate_tolerance = ESTIMATE_TOLERANCE

    def by_order(self, column: str) -> Array:
        """Return a column of the parameter table, as [order, row]."""
        return np.array([parameter_columns(fit)[column] for fit in self.fits])

    @property
    def table(self) -> pd.DataFrame:
        """Return a row per order. Each change is from the order before."""
        table = pd.DataFrame(
            {
                "quadrature": [fit.quadrature for fit in self.fits],
                "fixed_loglik": self.fixed_logliks,
                "fixed_change": np.diff(self.fixed_logliks, prepend=np.nan),
                "status": [fit.status for fit in self.fits],
                "loglik": [fit.loglik for fit in self.fits],
            }
        )
        rows = pd.DataFrame(parameter_columns(self.fits[0]))
        names = rows["lhs"] + " " + rows["op"] + " " + rows["rhs"]
        raw, standardized = (
            np.abs(np.diff(self.by_order(scale), axis=0, prepend=np.nan))
            for scale in ("est", "std")
        )
        return table.assign(
            loglik_change=table["loglik"].diff(),
            est_change=raw.max(axis=1),
            std_change=standardized.max(axis=1),
            parameter=["", *names.iloc[standardized[1:].argmax(axis=1)]],
        )

    @property
    def sufficient(self) -> int | None:
        """Return the lowest order from which on all, and two at least, agree within tolerance."""
        enough = None
        for start in range(len(self.fits) - 2, -1, -1):
            fits = self.fits[start:]
            if (
                any(fit.status != "converged" for fit in fits)
                or not np.ptp(self.fixed_logliks[start:]) <= self.loglik_tolerance
                or np.ptp([fit.loglik for fit in fits]) > self.loglik_tolerance
                or np.ptp(self.by_order("std")[start:], axis=0).max() > self.estimate_tolerance
            ):
                break
            enough = fits[0].quadrature
        return enough


def _last_rises(fits: list[Solution]) -> Array:
    """Return what the last two rises did, in units of the log-likelihood's tolerance."""
    return np.asarray(np.abs(np.diff([fit.loglik for fit in fits[-3:]])) / LOGLIK_TOLERANCE)


def _has_settled(fits: list[Solution]) -> bool:
    if [fit.status for fit in fits[-3:]] != ["converged"] * 3:
        return False
    shifts = np.abs(np.diff([parameter_columns(fit)["std"] for fit in fits[-3:]], axis=0))
    changes = np.maximum(_last_rises(fits), shifts.max(axis=1) / ESTIMATE_TOLERANCE)
    return bool((changes <= [_NEARLY, 1]).all())


def _is_hopeless(fits: list[Solution]) -> bool:
    """Say whether the fit still fails where the order no longer moves its log-likelihood."""
    if len(fits) < 3 or any(fit.status == "converged" for fit in fits[-3:]):
        return False
    return bool((_last_rises(fits) <= [_NEARLY, 1]).all())


def fit_order_series(
    model: Model, responses: Sample, options: Options, orders: Sequence[int] | None
) -> Orders[Solution]:
    """Fit afresh at each order. By default, go on to one order past the one that has settled."""
    factors, adaptive = least_depth(model), options.estimator == "aq"
    for order in orders or ():
        check_order(order, factors, adaptive)
    if orders is not None and len(set(orders)) < 3:
        raise ModelError("The check needs at least three orders: two can agree by accident.")
    default = rising_orders(factors, adaptive)
    lowest = [1, 2, 3] if adaptive else [2, 3]
    fits: list[Solution] = []
    for order in sorted(set(orders or (default if default[2:] else lowest))):
        if orders is None and (_has_settled(fits[:-1]) or _is_hopeless(fits)):
            break
        fits.append(estimate(model, responses, replace(options, quadrature=order)))
    fixed = fits[-1].estimates
    points = [objective_of(fit).evaluate(fixed) for fit in fits]
    return Orders(tuple(fits), tuple(point.loglik if point else np.nan for point in points))
