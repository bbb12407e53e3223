"""Measures that span conditions: fitted models on the same data, and the sample size to plan."""

from statistics import NormalDist

import numpy as np
import pandas as pd

from aqcfa.study.design.conditions import METHOD_KEYS, keys_in
from aqcfa.study.performance.of_fits import rate_mcse, wins
from aqcfa.study.performance.recovery import CRITICAL

PAIRED = ("rmse", "aic", "bic", "rmsea", "cfi", "srmr")
_METHOD = ["condition", *METHOD_KEYS]
# Monte Carlo SEs by which a mean must exceed 0. At two, chance would plan an N for one negligible
# effect in forty, and the largest N is the headline.
_CLEAR = 4


def comparisons(tests: pd.DataFrame, fits: pd.DataFrame) -> pd.DataFrame:
    """Add to the difference tests the paired differences, and how often AIC and BIC choose a model.

    Likelihoods compete only if they are of the same items, by one method, and all converged.
    """
    # pandas cannot merge on a key that is null throughout, as an order may be.
    tests, fits = (
        table.astype(dict.fromkeys(METHOD_KEYS, object)).fillna(dict.fromkeys(METHOD_KEYS, ""))
        for table in (tests, fits)
    )
    rows = fits.merge(tests[[*_METHOD, "data", "item_set", "model", "against"]])
    rows[list(PAIRED)] = rows[list(PAIRED)].where(rows["status"] == "converged")
    rows["turn"] = rows.groupby(["data", *METHOD_KEYS, "replication"], dropna=False).ngroup()
    contest = rows.groupby(["turn", "item_set"])["aic"]
    is_full = (contest.transform("count") == (size := contest.transform("size"))) & (size > 1)
    other = rows[["turn", "against"]].merge(
        rows.drop(columns="against").rename(columns={"model": "against"}), "left"
    )
    other.loc[other["item_set"] != rows["item_set"], ["aic", "bic"]] = np.nan
    rows["paired"] = (rows["status"] == "converged") & (other["status"] == "converged")
    columns = {"compared": ("aic_choice", "count")}
    for name in ("aic", "bic"):
        scored = rows.assign(loglik=-rows[name].where(is_full))
        rows[f"{name}_choice"] = wins(scored, ["turn", "item_set"])
        columns |= {f"{name}_choice": (f"{name}_choice", "mean")}
        columns |= {f"{name}_choice_mcse": (f"{name}_choice", "count")}
    columns["pairs"] = "paired", "sum"
    for name in PAIRED:
        rows[difference := f"{name}_difference"] = rows[name] - other[name]
        columns |= {difference: (difference, "mean"), f"{difference}_mcse": (difference, "sem")}
    found = rows.groupby(_METHOD, sort=False, dropna=False).agg(**columns).reset_index()
    for name in ("aic_choice", "bic_choice"):
        found[f"{name}_mcse"] = rate_mcse(found[name], found[f"{name}_mcse"])
    return tests.drop(columns=["data", "item_set", "model"]).merge(found, "left", _METHOD)


def planning(parameters: pd.DataFrame, power: float) -> pd.DataFrame:
    """Return the N at which each parameter that is not 0 is significant with this power.

    Estimate / SE is taken as normal, with a mean that grows as the root of N. Each simulated N
    gives an answer, and that is kept which lies nearest to the N that gave it.
    """
    rows = parameters[(parameters["true_std"].abs() > 1e-8) & (parameters["op"] != "|")]
    names = [key for key in keys_in(rows) if key not in ("condition", "n")]
    names += ["group", "lhs", "op", "rhs", "true_std"]
    quantile, spread = NormalDist().inv_cdf(power), rows["z_sd"]
    mean, reach = rows["z_mean"] * np.sign(rows["true_std"]), CRITICAL + quantile * spread
    of_mean, of_spread = spread / np.sqrt(rows["used"]), spread / np.sqrt(2 * rows["used"])
    needed = (rows["n"] * (reach / mean) ** 2).where(mean > _CLEAR * of_mean)
    rows = rows.assign(
        parameter=rows.groupby(names, sort=False, dropna=False).ngroup(),
        target_power=power,
        needed_n=np.ceil(needed).astype("Int64"),
        needed_n_mcse=2 * needed * np.hypot(of_mean / mean, quantile * of_spread / reach),
        distance=np.abs(np.log(needed / rows["n"])),
    )
    sizes = rows.groupby("parameter")["n"]
    rows["extrapolated"] = (needed < sizes.transform("min")) | (needed > sizes.transform("max"))
    nearest = rows.sort_values(["parameter", "distance"]).drop_duplicates("parameter")
    found = ["target_power", "needed_n", "needed_n_mcse", "extrapolated", "n", "used"]
    return nearest[names + found].rename(columns={"n": "based_on_n"})
