"""95% intervals, as (low, high), of numbers or of columns of them.

Those of shares invert score tests, and so keep their width where every replication came out alike.
"""

from typing import Any

import numpy as np
from scipy.special import stdtrit

from aqcfa.study.performance.recovery import CRITICAL

_HALVINGS = 50


def student(mean: Any, error: Any, count: Any) -> tuple[Any, Any]:
    reach = error * stdtrit(np.maximum(count - 1, 1), 0.975)
    return mean - reach, mean + reach


def wilson(share: Any, count: Any) -> tuple[Any, Any]:
    weight = CRITICAL**2 / count
    centre = (share + weight / 2) / (1 + weight)
    reach = np.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return centre - reach, centre + reach


def newcombe(share: Any, count: Any, other: Any, others_count: Any) -> tuple[Any, Any]:
    """Bound the difference of two independent shares (Newcombe, 1998)."""
    (low, high), (others_low, others_high) = wilson(share, count), wilson(other, others_count)
    return (
        share - other - np.hypot(share - low, others_high - other),
        share - other + np.hypot(high - share, other - others_low),
    )


def tango(ahead: Any, behind: Any, pairs: Any) -> tuple[Any, Any]:
    """Bound the difference of two paired shares, from the pairs that disagree (Tango, 1998)."""

    def is_accepted(lead: Any) -> Any:
        linear = (2 * pairs - ahead + behind) * lead - ahead - behind
        root = np.sqrt(np.maximum(linear**2 + 8 * pairs * behind * lead * (1 - lead), 0))
        likeliest_behind = (root - linear) / (4 * pairs)
        variance = pairs * (2 * likeliest_behind + lead * (1 - lead))
        return (ahead - behind - pairs * lead) ** 2 <= CRITICAL**2 * variance

    def limit(outside: Any) -> Any:
        inside = (ahead - behind) / pairs
        for _ in range(_HALVINGS):
            middle = (inside + outside) / 2
            accepted = is_accepted(middle)
            inside, outside = np.where(accepted, (middle, outside), (inside, middle))
        return inside

    ends = np.ones(np.shape(ahead))
    return limit(-ends), limit(ends)
