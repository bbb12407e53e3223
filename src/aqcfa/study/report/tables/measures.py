"""Tables of tests, fit indices, comparisons of models, factor scores and kinds of parameter."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from aqcfa.display.tables.table import DASH, Cell, Column, Table
from aqcfa.study.report import labels
from aqcfa.study.report.labels import HEADINGS, Criterion, number
from aqcfa.study.report.sources import Simulation, averaged
from aqcfa.study.report.tables.layout import criterion_cells, method_columns, wide

_SEE = "See {}.csv."
# By name: the title, the criteria, and a note.
_BY_CONDITION: dict[str, tuple[str, Sequence[Criterion], str]] = {
    "tests_rejection": (
        "How often the test of fit rejects at .05",
        [labels.REJECTION],
        "This is the level if the fitted model is true, and otherwise the power.",
    ),
    "tests_chisq": (
        "χ² against its reference distribution",
        labels.CHISQ,
        "The reference has the mean df and the standard deviation √(2 df). The cut-off is the "
        "simulated 95th percentile.",
    ),
    **{
        f"tests_{name}": (
            name.upper(),
            criteria,
            "The simulated cut-off rejects 5% of these fits, so read it under a true model.",
        )
        for name, criteria in labels.INDICES.items()
    },
    "comparisons_test": (
        "How often the difference test rejects at .05",
        [labels.DIFFERENCE],
        "Each model is tested against the generating one, unless the config names another. A "
        "dash means that the two are not nested.",
    ),
    "comparisons_choice": (
        "How often AIC and BIC choose each model",
        labels.CHOICES,
        "Models of the same items compete, in the data sets where all converged.",
    ),
    "comparisons_paired": (
        "Paired differences between models",
        labels.PAIRED,
        "Each is this model's less that of the model it is tested against, on the same data.",
    ),
    "scores": (
        "Recovery of the factor scores",
        labels.SCORES,
        "Posterior means against the true factors, both standardized, averaged over the factors.",
    ),
}


def _get_condition_headings(study: Simulation) -> dict[str, str]:
    return {key: HEADINGS[key] for key in study.varied} or {"n": HEADINGS["n"]}


def tabulate_user_measures(study: Simulation) -> Table | None:
    if not study.has(labels.USER_MEASURE):
        return None
    rows = study.rows(labels.USER_MEASURE, also=["measure", "parameter"])
    if (rows := rows[rows["parameter"].isna()]).empty:
        return None
    cells = criterion_cells(rows, labels.USER_MEASURE, ["condition"])
    down = {"measure": "Measure"} | _get_condition_headings(study)
    note = "Means over the converged fits. See measures.csv, which also has those by parameter."
    title = "Measures that the functions returned"
    return wide("user_measures", title, note, rows, down, method_columns(rows), cells)


def tabulate_chosen_links(study: Simulation) -> Table | None:
    if not study.has(labels.CHOSEN_LINK):
        return None
    rows = study.rows(labels.CHOSEN_LINK, also=["chosen_link"])
    cells = criterion_cells(rows, labels.CHOSEN_LINK, ["condition"])
    down = _get_condition_headings(study) | {"chosen_link": "Chosen link"}
    note = f"Proportions of the converged fits. {_SEE.format('chosen_links')}"
    title = "How often auto chose each link, by AIC"
    return wide("chosen_links", title, note, rows, down, method_columns(rows), cells)


def by_condition(study: Simulation) -> dict[str, Table]:
    tables = {}
    down = _get_condition_headings(study)
    for name, (title, criteria, note) in _BY_CONDITION.items():
        if not (known := [criterion for criterion in criteria if study.has(criterion)]):
            continue
        parts = [study.rows(one).assign(measure=one.title) for one in known]
        parts = [rows[rows["count"] > 0] for rows in parts]
        cells = [
            cell
            for rows, criterion in zip(parts, known, strict=True)
            for cell in criterion_cells(rows, criterion._replace(ideal=None), ["condition"])
        ]
        rows, stub = pd.concat(parts), ({"measure": "Measure"} if criteria[1:] else {}) | down
        note = f"{note} {_SEE.format(known[0].table)}"
        tables[name] = wide(name, title, note, rows, stub, method_columns(rows), cells)
    return tables


def by_kind(study: Simulation) -> Table | None:
    parts, cells = [], []
    for name, part in study.parts():
        for criterion in filter(part.has, labels.OF_EVERY_KIND):
            means = averaged(part.rows(criterion, also=["parameters"]), ["parameters"])
            kinds = means["parameters"].str.replace("_", " ")
            parts.append(means.assign(part=name, measure=criterion.title, parameters=kinds))
            cells += criterion_cells(means, criterion._replace(ideal=None), [])
    if not parts:
        return None
    rows = pd.concat(parts)
    down = {"part": "Within"} if rows["part"].any() else {}
    down |= {"measure": "Measure", "parameters": "Parameters"}
    note = (
        "Means over the parameters and the conditions. Relative bias and power leave out what is 0 "
        "in the population, and thresholds have a target only under the true link. See "
        "recovery.csv, and parameters.csv for each parameter."
    )
    title = "Recovery by kind of parameter"
    return wide("mean_by_kind", title, note, rows, down, method_columns(rows), cells)


def replications_needed(study: Simulation) -> Table | None:
    """A Monte Carlo SE falls as the root of the replications."""
    target = study.config.get("target_mcse")
    attempted = study.long["convergence"].groupby("condition")["attempted"].max()
    rows, cells = [], []
    criteria = labels.PLANNED_FOR + [labels.BEST_FIT] * study.links_compete
    for criterion in filter(study.has, criteria) if target else ():
        estimates = study.rows(criterion)
        if pd.notna(largest := estimates["mcse"].max()):
            variances = estimates["condition"].map(attempted) * estimates["mcse"] ** 2
            needed = np.ceil(variances.max() / (target or 1) ** 2)
            rows += [criterion.title] * 2
            cells += [Cell(number(largest, 4)), Cell(number(needed, 0) if largest else DASH)]
    if not (rows and target):
        return None
    columns = [Column("", "Largest Monte Carlo SE"), Column("", "Replications needed")]
    note = (
        f"For the least certain cell of each. No share needs more than {0.25 / target**2:,.0f} "
        "usable replications. The config's `target_mcse` sets the aim."
    )
    title = f"Replications for a Monte Carlo SE of {target:g}"
    frame, across = pd.DataFrame({"measure": rows}), columns * (len(rows) // 2)
    return wide("replications", title, note, frame, {"measure": "Measure"}, across, cells)
