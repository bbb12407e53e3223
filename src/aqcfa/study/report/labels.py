"""What the report calls design factors, methods and criteria, and how it prints a number."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from aqcfa.display.tables.table import DASH
from aqcfa.study.design.factors import DESIGN_FACTORS
from aqcfa.study.performance.intervals import wilson
from aqcfa.study.performance.of_tests import CUTOFFS, LEVEL
from aqcfa.study.performance.recovery import CRITICAL

FACTORS = {factor.name: factor.title for factor in DESIGN_FACTORS}
HEADINGS = {factor.name: factor.heading or factor.title for factor in DESIGN_FACTORS}
HEADINGS |= {"link": "Link", "quadrature": "Q", "scale": "Scale"}
_OF_INTERVALS, _ROUNDING = ("coverage", "power"), 1e-9
_MAX_LISTED_NAMES = 5


class Criterion(NamedTuple):
    """A column of a long table, with the columns `<column>_mcse` and `denominator` beside it."""

    table: str
    column: str
    denominator: str
    title: str
    decimals: int
    ideal: float | None = None

    @property
    def is_share(self) -> bool:
        return self.table in ("convergence", "best_fit", "chosen_links") or self.column.endswith(
            ("rejection", "choice")
        )

    def interval(self, rows: pd.DataFrame) -> tuple[Any, Any]:
        """Bound each `value`, which may be a mean over conditions, given `mcse` and `count`."""
        value, mcse, count = (rows[name].astype(float) for name in ("value", "mcse", "count"))
        if self.is_share or (self.table == "parameters" and self.column in _OF_INTERVALS):
            return wilson(value, count)  # somewhat wide where the shares behind a mean differ
        if self.column in _OF_INTERVALS:  # a fit's are correlated: count what they are worth
            return wilson(value, (value * (1 - value) / mcse**2).where(mcse > _ROUNDING, count))
        return value - CRITICAL * mcse, value + CRITICAL * mcse

    @property
    def ranks_links(self) -> bool:
        """Errors of opposite sign cancel in a mean, so the least bias is no mark of merit."""
        return self.ideal is not None and self.column not in ("bias", "relative_error")


CONVERGENCE = Criterion("convergence", "rate", "attempted", "Convergence rate", 2, 1)
STRICT = Criterion(
    "convergence", "rate_strict", "attempted", "Convergence with no unused category", 2, 1
)
RMSE = Criterion("rmse", "rmse", "used", "RMSE of the loadings", 3, 0)
RMSE_UNIT = Criterion("rmse", "rmse_unit", "used", "RMSE with an error variance of 1", 3, 0)
BEST_FIT = Criterion("best_fit", "proportion", "compared", "Share with the best fit", 2, 1)
POOLED = Criterion(
    "best_fit", "proportion_pooled", "compared_pooled", "Best fit of all links and orders", 2
)
RECOVERY = {
    kind: {
        column: Criterion(kind, column, "used", f"{title} of the {kind}{unit}", decimals, ideal)
        for column, title, unit, decimals, ideal in [
            ("bias", "Bias", "", 3, 0),
            ("empirical_se", "Empirical SE", "", 3, None),
            ("model_se", "Mean model SE", "", 3, None),
            ("relative_error", "Error in the model SE", " (%)", 1, 0),
            ("coverage", "95% coverage", "", 3, 0.95),
        ]
    }
    for kind in ("loadings", "correlations")
}
ORDERS = {
    name: Criterion("orders", f"{name}_difference", "pairs", title, decimals)
    for name, title, decimals in [
        ("deviance", "Difference in −2lnL", 2),
        ("loadings", "Difference in the mean loading", 4),
        ("correlations", "Difference in the mean correlation", 4),
        ("largest", "Largest difference in an estimate", 4),
    ]
}
TIME = Criterion("time", "milliseconds", "timed", "CPU time per fit (ms)", 1)
OF_EVERY_KIND = [
    Criterion("recovery", column, "used", title, 3, ideal)
    for column, title, ideal in [
        ("relative_bias", "Relative bias", 0),
        ("rmse", "RMSE", None),
        ("coverage", "95% coverage", 0.95),
        ("interval_width", "Width of the 95% interval", None),
        ("power", "Power", None),
    ]
]
REJECTION = Criterion("tests", "rejection", "used", "Rejection rate of the test of fit", 3, LEVEL)
CHISQ = [
    Criterion("tests", column, "used", title, 1)
    for column, title in [
        ("df", "df"),
        ("chisq_mean", "Mean"),
        ("chisq_sd", "Standard deviation"),
        ("chisq_cutoff", "Simulated cut-off"),
    ]
]
INDICES = {
    name: [
        Criterion("tests", f"{name}_mean", "judged", f"Mean {name.upper()}", 3, cutoff),
        Criterion("tests", f"{name}_sd", "judged", "Standard deviation", 3),
        Criterion("tests", f"{name}_cutoff", "judged", "Simulated cut-off", 3),
        Criterion("tests", f"{name}_rejection", "judged", f"Share worse than {cutoff:g}", 3),
    ]
    for name, cutoff in CUTOFFS.items()
}
DIFFERENCE = Criterion(
    "comparisons", "rejection", "used", "Rejection rate of the difference test", 3, LEVEL
)
CHOICES = [
    Criterion("comparisons", f"{name}_choice", "compared", f"Chosen by {name.upper()}", 2)
    for name in ("aic", "bic")
]
PAIRED = [
    Criterion("comparisons", f"{name}_difference", "pairs", name.upper(), 1 if "ic" in name else 4)
    for name in ("rmse", "aic", "bic", "rmsea", "cfi", "srmr")
]
SCORES = [
    Criterion("scores", "score_correlation", "used", "Correlation with the factor", 3),
    Criterion("scores", "score_rmse", "used", "RMSE", 3),
    Criterion("scores", "score_coverage", "used", "95% coverage", 3, 0.95),
]
CHOSEN_LINK = Criterion("chosen_links", "proportion", "used", "Proportion of fits", 2)
USER_MEASURE = Criterion("measures", "mean", "used", "Mean", 3)
OF_A_PARAMETER = {
    column: Criterion("parameters", column, "used", f"A parameter's {column}", 3)
    for column in ("bias", "coverage", "power")
}
PLANNED_FOR = [CONVERGENCE, *OF_A_PARAMETER.values(), REJECTION, DIFFERENCE]


def number(value: float, decimals: int) -> str:
    return DASH if pd.isna(value) else f"{value:z,.{decimals}f}".replace("-", "−")


def with_error(row: Any, decimals: int) -> str:
    """Print the `value` of a row, with its `mcse`."""
    value, mcse = row["value"], row["mcse"]
    return number(value, decimals) + ("" if pd.isna(mcse) else f" ({number(mcse, decimals + 1)})")


def span(low: float, high: float, decimals: int) -> str:
    return f"{number(low, decimals)} to {number(high, decimals)}"


def share_interval(share: float, count: float) -> str:
    """A share of 0 or 1 has a standard error of 0, and is no certainty."""
    return f"95% interval {span(*wilson(share, count), 2)}"


def list_some(names: Sequence[str]) -> str:
    """Separate by semicolons, since a name may hold commas, and count those left out."""
    omitted_count = len(names) - _MAX_LISTED_NAMES
    tail = f"; and {omitted_count:,} more" if omitted_count > 0 else ""
    return "; ".join(names[:_MAX_LISTED_NAMES]) + tail


def describe_level(key: str, value: Any) -> str:
    return f"N = {value}" if key == "n" else f"{FACTORS[key].lower()} {level(value)}"


def level(value: Any) -> str:
    return DASH if pd.isna(value) else f"{value:g}" if isinstance(value, float) else str(value)
