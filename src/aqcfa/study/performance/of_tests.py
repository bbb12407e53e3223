"""The performance of one condition's tests of fit, fit indices and difference tests."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtr

from aqcfa.fingerprint import text_digest
from aqcfa.study.design.conditions import Condition, keys_in
from aqcfa.study.performance.recovery import Array

LEVEL = 0.05
# Hu and Bentler's (1999) cut-offs. A fit is worse above the first two, and below the others.
CUTOFFS = {"rmsea": 0.06, "srmr": 0.08, "cfi": 0.95, "tli": 0.95}
_HIGHER_IS_BETTER = ("cfi", "tli")

Found = dict[str, Any]


def tests(fits: pd.DataFrame) -> pd.DataFrame:
    """A method that has neither a test nor an index has no row."""

    def summary(rows: pd.DataFrame) -> Found:
        found = _test(rows, "") | {"judged": len(rows)}
        for name, cutoff in CUTOFFS.items():
            values, sign = rows[name].dropna().to_numpy(), -1 if name in _HIGHER_IS_BETTER else 1
            found |= _distribution(name, values, LEVEL if sign < 0 else 1 - LEVEL)
            found |= _share(f"{name}_rejection", sign * values > sign * cutoff)
        return found

    usable = (fits["status"] == "converged") & fits[["chisq", *CUTOFFS]].notna().any(axis=1)
    return _by_method(fits[usable], summary)


def differences(fits: pd.DataFrame, condition: Condition) -> pd.DataFrame:
    """Return the difference tests, and what says which conditions can be compared."""
    facts = {
        "data": condition.drawn_as or condition.name,
        "item_set": text_digest(repr(sorted(condition.fitted.items))),
        "model": condition.analysis.name,
        "against": condition.against.name if condition.against else None,
    }
    compared = fits if "fitted_model" in fits else fits[:0]
    return _by_method(compared, lambda rows: facts | _test(rows, "_diff"))


def _by_method(fits: pd.DataFrame, summary: Callable[[pd.DataFrame], Found]) -> pd.DataFrame:
    keys = keys_in(fits)
    cells = fits.groupby(keys, sort=False, dropna=False)
    rows = [[*levels, *summary(cell).values()] for levels, cell in cells]
    return pd.DataFrame(rows, columns=[*keys, *summary(fits[:0])])


def _test(rows: pd.DataFrame, suffix: str) -> Found:
    """`distance` is Kolmogorov's, between the statistics and their reference distribution."""
    columns = [name + suffix for name in ("chisq", "df", "pvalue")]
    chisq, df, pvalue = np.array(rows[columns].dropna(subset=columns[2]), np.float64).T
    ranked: Array = np.sort(chdtr(df, np.maximum(chisq, 0)))
    steps = np.linspace(0, 1, len(df) + 1)
    return (
        {"used": len(pvalue)}
        | _share("rejection", pvalue < LEVEL)
        | {"df": df.mean() if len(df) else np.nan}
        | _distribution("chisq", chisq, 1 - LEVEL)
        | {"distance": pd.Series(np.maximum(steps[1:] - ranked, ranked - steps[:-1])).max()}
    )


def _share(name: str, events: Any) -> Found:
    share = events.mean() if len(events) else np.nan
    return {name: share, f"{name}_mcse": np.sqrt(share * (1 - share) / max(len(events), 1))}


def _distribution(name: str, values: Array, below: float) -> Found:
    """The cut-off is a quantile. Its error is from the quantiles a binomial SE to either side."""
    names = [f"{name}_{part}{end}" for part in ("mean", "sd", "cutoff") for end in ("", "_mcse")]
    if (n := len(values)) < 2:
        return dict.fromkeys(names, np.nan) | ({names[0]: values[0]} if n else {})
    spread, squares = values.std(ddof=1), (values - values.mean()) ** 2
    of_spread = squares.std(ddof=1) / np.sqrt(n) / (2 * spread) if spread else 0.0
    reach = np.sqrt(below * (1 - below) / n)
    low, cutoff, high = np.quantile(values, np.clip([below - reach, below, below + reach], 0, 1))
    of_cutoff = (high - low) / 2 if reach < LEVEL else np.nan
    found = [values.mean(), spread / np.sqrt(n), spread, of_spread, cutoff, of_cutoff]
    return dict(zip(names, found, strict=True))
