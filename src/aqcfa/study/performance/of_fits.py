"""The performance of whole fits: a row per fit in, a row per condition and method out.

An estimate is NaN where its denominator leaves none.
"""

from typing import Any

import pandas as pd

from aqcfa.estimation.status import STATUSES
from aqcfa.model.links import LINKS
from aqcfa.study.design.conditions import AUTOMATIC_LINK, keys_in
from aqcfa.study.storage.schemas import FAILED, OF_THE_SCORES

_STATUSES = (*STATUSES, FAILED)
_DATA_SET = ["condition", "replication"]
# By the words in a fit's message.
_CAUSES = {
    "linearly dependent": "factors that are linearly dependent",
    "communality": "a communality near or above 1",
    "Every answer|has no answers": "a constant item",
    "The function exceeded timeout=": "a timeout",
    "The function's process ": "a crash",
}


def convergence(fits: pd.DataFrame) -> pd.DataFrame:
    cells = _cells(
        fits.assign(
            **{status: fits["status"] == status for status in _STATUSES},
            unused=fits["empty_categories"] > 0,
            strict=(fits["status"] == "converged") & (fits["empty_categories"] == 0),
        )
    )
    table: pd.DataFrame = cells[list(_STATUSES)].sum()
    table.insert(0, "attempted", cells.size())
    table.insert(2, "rate", table["converged"] / table["attempted"])
    table.insert(3, "rate_mcse", rate_mcse(table["rate"], table["attempted"]))
    table["share_empty_categories"] = cells["unused"].mean()
    table["rate_strict"] = cells["strict"].mean()
    table["rate_strict_mcse"] = rate_mcse(table["rate_strict"], table["attempted"])
    return table.reset_index()


def failures(fits: pd.DataFrame) -> pd.DataFrame:
    """Count the fits that failed, by status and cause. A cell without any has no row."""
    cause = pd.Series("other", fits.index)
    for words, name in _CAUSES.items():
        cause = cause.mask(fits["message"].str.contains(words, na=False), name)
    fits = fits.assign(cause=cause, attempted=_cells(fits)["status"].transform("size"))
    failed = fits[fits["status"] != "converged"]
    by_cause = failed.groupby([*keys_in(fits), "status", "cause"], sort=False, dropna=False)
    table = by_cause.agg(attempted=("attempted", "first"), fits=("attempted", "size"))
    table["share"] = table["fits"] / table["attempted"]
    return table.assign(share_mcse=rate_mcse(table["share"], table["attempted"])).reset_index()


def time(fits: pd.DataFrame) -> pd.DataFrame:
    table: pd.DataFrame = _cells(fits).agg(
        timed=("seconds", "count"),
        seconds=("seconds", "mean"),
        seconds_mcse=("seconds", "sem"),
        iterations=("iterations", "mean"),
        iterations_mcse=("iterations", "sem"),
    )
    return table.reset_index()


def scores(fits: pd.DataFrame) -> pd.DataFrame:
    """A method that has no factor scores has no row."""
    columns = {"used": (OF_THE_SCORES[0], "count")}
    for name in OF_THE_SCORES:
        columns |= {name: (name, "mean"), f"{name}_mcse": (name, "sem")}
    table: pd.DataFrame = _cells(fits.dropna(subset=OF_THE_SCORES[0])).agg(**columns)
    return table.reset_index()


def rmse(fits: pd.DataFrame) -> pd.DataFrame:
    fits = fits.assign(converged=fits["status"] == "converged")
    everywhere = fits.groupby(_DATA_SET)["converged"].transform("all")
    cells = _cells(
        fits.assign(
            rmse=fits["rmse"].where(fits["converged"]),
            rmse_unit=fits["rmse_unit"].where(fits["converged"]),
            rmse_common=fits["rmse"].where(everywhere),
        )
    )
    table: pd.DataFrame = cells.agg(
        used=("rmse", "count"),
        rmse=("rmse", "mean"),
        rmse_mcse=("rmse", "sem"),
        rmse_unit=("rmse_unit", "mean"),
        rmse_unit_mcse=("rmse_unit", "sem"),
        used_common=("rmse_common", "count"),
        rmse_common=("rmse_common", "mean"),
        rmse_common_mcse=("rmse_common", "sem"),
    )
    return table.reset_index()


def best_fit(fits: pd.DataFrame) -> pd.DataFrame:
    cells = _cells(with_wins(fits))
    parts = {}
    for column, suffix in {"best": "", "best_pooled": "_pooled"}.items():
        compared, proportion = cells[column].count(), cells[column].mean()
        parts[f"compared{suffix}"] = compared
        parts[f"proportion{suffix}"] = proportion
        parts[f"proportion{suffix}_mcse"] = rate_mcse(proportion, compared)
    return pd.DataFrame(parts).reset_index()


def count_chosen_links(fits: pd.DataFrame) -> pd.DataFrame:
    """Return how often each link was chosen, among the converged fits under `link: auto`."""
    fits = fits[(fits["link"] == AUTOMATIC_LINK) & (fits["status"] == "converged")]
    pairs = fits.rename(columns={"chosen_link": "choice"}).merge(
        pd.DataFrame({"chosen_link": list(LINKS)}), how="cross"
    )
    pairs["is_chosen"] = pairs["choice"] == pairs["chosen_link"]
    cells = pairs.groupby([*keys_in(fits), "chosen_link"], sort=False, dropna=False)
    table = cells.agg(used=("is_chosen", "size"), proportion=("is_chosen", "mean"))
    return table.assign(proportion_mcse=rate_mcse(table["proportion"], table["used"])).reset_index()


def with_wins(fits: pd.DataFrame) -> pd.DataFrame:
    """Let the links compete within an estimator: likelihoods of different kinds never do."""
    # `auto` repeats the fit of the link that it chose, and would take half of that link's wins.
    fits = fits[fits["link"].notna() & (fits["link"] != AUTOMATIC_LINK)]
    fits = fits.assign(loglik=fits["loglik"].where(fits["status"] == "converged"))
    contest = [*_DATA_SET, "estimator"]
    return fits.assign(best=wins(fits, [*contest, "quadrature"]), best_pooled=wins(fits, contest))


def _cells(fits: pd.DataFrame) -> Any:
    return fits.groupby(keys_in(fits), sort=False, dropna=False)


def wins(fits: pd.DataFrame, contest: list[str]) -> "pd.Series[float]":
    """Score 1 for a contest's highest log-likelihood, shared in a tie; NaN if nobody has one."""
    leads = fits["loglik"] == fits.groupby(contest, observed=True)["loglik"].transform("max")
    return leads / leads.groupby([fits[key] for key in contest], observed=True).transform("sum")


def rate_mcse(rate: "pd.Series[float]", count: "pd.Series[int]") -> "pd.Series[float]":
    return (rate * (1 - rate) / count) ** 0.5
