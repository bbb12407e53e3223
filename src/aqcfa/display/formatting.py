"""Format p values, and estimates with their standard errors, for every kind of output."""

import math
from typing import NamedTuple

from aqcfa.display.tables.table import number

_MIN_P_VALUE = 0.001
# Below both limits a parameter is on a small scale, as the slope of an income in dollars is.
_SMALL_ESTIMATE = 0.1
_SMALL_STANDARD_ERROR = 0.01
# A standard error below either limit is the rounding error of a constant.
_RELATIVE_ROUNDING_ERROR = 1e-9
_ABSOLUTE_ROUNDING_ERROR = 1e-14


def format_p_value(p_value: float) -> str:
    """Return a table's cell: "0.042", "<0.001", or "" for NaN."""
    return f"<{_MIN_P_VALUE}" if p_value < _MIN_P_VALUE else number(p_value)


def format_p_clause(p_value: float) -> str:
    """Return part of a sentence: "p = 0.042", "p < 0.001", or "p unavailable" for NaN."""
    if math.isnan(p_value):
        return "p unavailable"
    return f"p < {_MIN_P_VALUE}" if p_value < _MIN_P_VALUE else f"p = {number(p_value)}"


class FormattedEstimate(NamedTuple):
    """Three cells with equal decimals. A constant has no standard error and no interval."""

    estimate: str
    standard_error: str
    interval: str

    def __str__(self) -> str:
        """Return "0.71 (0.03)"."""
        return self.estimate + (f" ({self.standard_error})" if self.standard_error else "")


def format_estimate(
    estimate: float,
    standard_error: float,
    interval: tuple[float, float] | None = None,
    decimals: int = 3,
) -> FormattedEstimate:
    """Round to `decimals`, or to more where that would lose the standard error.

    The standard error keeps one significant digit, and two if the parameter is on a small scale:
    0.00089 (0.00021). `standard_error` is 0 for a constant, and NaN where it is unavailable.
    """
    rounding_error = max(_RELATIVE_ROUNDING_ERROR * abs(estimate), _ABSOLUTE_ROUNDING_ERROR)
    if not rounding_error < standard_error < math.inf:
        if standard_error == 0 and _ABSOLUTE_ROUNDING_ERROR < abs(estimate) < 10**-decimals:
            decimals = _count_decimals(abs(estimate), significant_digits=2)
        return FormattedEstimate(number(estimate, decimals), "", "")
    is_small = abs(estimate) < _SMALL_ESTIMATE and standard_error < _SMALL_STANDARD_ERROR
    decimals = max(decimals, _count_decimals(standard_error, 2 if is_small else 1))
    limits = ", ".join(number(limit, decimals) for limit in interval or ())
    return FormattedEstimate(
        number(estimate, decimals),
        number(standard_error, decimals),
        f"[{limits}]" if interval else "",
    )


def _count_decimals(value: float, significant_digits: int) -> int:
    """Return the decimals at which the positive `value` shows `significant_digits`."""
    return significant_digits - 1 - math.floor(math.log10(value))
