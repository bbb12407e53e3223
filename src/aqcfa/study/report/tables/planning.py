"""The populations in full, and the sample size that each of their parameters needs."""

from collections.abc import Iterator

import pandas as pd

from aqcfa.display.tables.table import DASH, Cell, Column, Table
from aqcfa.study.performance.user_measures import name_parameters
from aqcfa.study.report.labels import HEADINGS, level, number
from aqcfa.study.report.sources import Simulation
from aqcfa.study.report.tables.layout import method_columns, wide


def populations(study: Simulation) -> Iterator[Table]:
    every = study.long.get("populations", pd.DataFrame(columns=["distribution"]))
    for name, rows in every.groupby("distribution", sort=False):
        varied = [key for key in ("categories", "shape", "true_link") if rows[key].nunique() > 1]
        across = [
            Column(
                ", ".join(f"{HEADINGS[key]} {level(row[key])}" for key in varied),
                "Value" if pd.isna(row["group"]) else f"Group {row['group']}",
            )
            for row in rows.to_dict("records")
        ]
        note = (
            "Standardized within each group, with thresholds from the item's mean. After ~~ is the "
            "correlation of what nothing else explains, and what is not listed is 0. A factor's "
            "mean (~1) is in its own standard deviations (sd). See populations.csv."
        )
        rows = rows.assign(parameter=name_parameters(rows, with_group=False))
        cells = [Cell(number(value, 3)) for value in rows["value"]]
        title, down = f"The population {name}", {"parameter": "Parameter"}
        yield wide(f"population_{name}", title, note, rows, down, across, cells)


def sample_sizes(study: Simulation) -> Table | None:
    if (rows := study.long.get("planning")) is None or rows.empty:
        return None
    cells = [
        Cell(DASH)
        if pd.isna(row.needed_n)
        else Cell(
            f"{row.needed_n:,.0f}{'*' if row.extrapolated else ''}",
            detail=f"SE {row.needed_n_mcse:,.0f}, from N = {row.based_on_n:,}",
        )
        for row in rows.itertuples()
    ]
    note = (
        "For a two-sided Wald test of the standardized value at .05, among fits that converge. A "
        "star marks an N outside those simulated, which a run near it should confirm: the model "
        "may not even converge there. A dash means too faint an effect to plan for, or too few "
        "converged fits with standard errors. See planning.csv."
    )
    down = {key: HEADINGS[key] for key in study.varied if key != "n"}
    down |= {"parameter": "Parameter", "true": "Value"}
    rows = rows.assign(
        parameter=name_parameters(rows), true=[number(v, 3) for v in rows["true_std"]]
    )
    title = f"The N that gives a power of {rows['target_power'].iloc[0]:g}"
    return wide("planning", title, note, rows, down, method_columns(rows), cells)
