"""The findings on the sample size: the largest N in `planning.csv`, and what it leaves out."""

from collections.abc import Iterator

import pandas as pd

from aqcfa.display.words import listed
from aqcfa.study.design.conditions import METHOD_KEYS
from aqcfa.study.performance.user_measures import name_parameters
from aqcfa.study.report.labels import list_some
from aqcfa.study.report.sources import Simulation


def describe_sample_size(study: Simulation) -> Iterator[str]:
    if (rows := study.long.get("planning")) is None or rows.empty:
        return
    exceptions = list(_describe_exceptions(study, rows))
    planned = rows.dropna(subset="needed_n").sort_values("needed_n", ascending=False, kind="stable")
    if len(planned):
        largest = planned.iloc[0]
        scope = (
            "parameter, method and design" if study.describe_cell(largest, False) else "parameter"
        )
        yield (
            f"N = {largest['needed_n']:,.0f} (SE {largest['needed_n_mcse']:,.0f}) gives a power of "
            f"{largest['target_power']:g} for {_name_rows(study, planned[:1])[0]}, and at least "
            f"that for every other {scope} in planning.csv"
            f"{', with the exceptions below' if exceptions else ''}. That table has each "
            "model's nonzero parameters other than thresholds, and counts converged fits only."
            + " This N lies outside those simulated."
            * int(largest["extrapolated"])
        )
    if len(planned) and "fitted_model" in study.varied:
        largest_per_model = planned.drop_duplicates("fitted_model")
        sizes = (
            f"{row.needed_n:,.0f} for {row.fitted_model}" for row in largest_per_model.itertuples()
        )
        yield f"By fitted model, the largest N planned is {listed(sizes)}."
    yield from exceptions


def _name_rows(study: Simulation, rows: pd.DataFrame) -> list[str]:
    cells = (study.describe_cell(row, with_n=False) for _, row in rows.iterrows())
    names = zip(name_parameters(rows), cells, strict=True)
    return [f"{name} ({cell})" if cell else name for name, cell in names]


def _describe_exceptions(study: Simulation, rows: pd.DataFrame) -> Iterator[str]:
    """Account for every method and design that was run, and every row without an N."""
    keys = [*(key for key in study.varied if key != "n"), *METHOD_KEYS]

    def sum_per_cell(table: pd.DataFrame, column: str) -> pd.DataFrame:
        return table.groupby(keys, sort=False, dropna=False)[[column]].sum().reset_index()

    parameters = study.long["parameters"]
    testable = parameters[(parameters["op"] != "|") & parameters["z_sd"].notna()]
    cells = sum_per_cell(study.long["convergence"], "converged").merge(
        sum_per_cell(testable, "used"), "left", keys
    )
    has_tests = cells["used"].notna()
    reasons = {
        "no fit converged": cells["converged"] == 0,
        "fewer than two converged fits have standard errors and true values": (
            (cells["converged"] > 0) & ~has_tests
        ),
    }
    for reason, mask in reasons.items():
        if mask.any():
            names = [
                study.describe_cell(row, False) or "this study" for _, row in cells[mask].iterrows()
            ]
            yield f"No N is planned where {reason}: {list_some(names)}."
    if len(fixed_means := _find_unestimated_means(study, rows, cells.loc[has_tests, keys])):
        yield (
            "No N is planned for a nonzero mean that the fitted model does not estimate: "
            f"{list_some(_name_rows(study, fixed_means))}."
        )
    unplanned = rows[rows["needed_n"].isna()].merge(cells.loc[has_tests, keys])
    if len(unplanned):
        yield (
            "No N is planned where the effect was too faint or too rarely estimated: "
            f"{list_some(_name_rows(study, unplanned))}. Simulate a larger N or more replications."
        )


def _find_unestimated_means(
    study: Simulation, planned: pd.DataFrame, cells: pd.DataFrame
) -> pd.DataFrame:
    """Return each of `cells` with each factor mean of its population that `planned` lacks."""
    values = study.long["populations"]
    means = values[(values["op"] == "~1") & (values["value"] != 0)]
    if means.empty:
        return means
    parameter_keys = ["group", "lhs", "op"]
    shared_keys = [key for key in cells if key in means]
    means = means[[*shared_keys, *parameter_keys, "rhs"]].drop_duplicates()
    expected = cells.merge(means, on=shared_keys) if shared_keys else cells.merge(means, "cross")
    estimated = planned[[*cells, *parameter_keys]].drop_duplicates()
    merged = expected.merge(estimated, "left", indicator=True)
    return merged[merged["_merge"] == "left_only"]
