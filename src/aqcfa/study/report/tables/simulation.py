"""The simulation's tables: by condition as in the paper, and averaged by design factor."""

import pandas as pd

from aqcfa.display.tables.table import Cell, Column, Table
from aqcfa.display.words import counted
from aqcfa.study.design.conditions import METHOD_KEYS
from aqcfa.study.report import labels
from aqcfa.study.report.labels import FACTORS, HEADINGS, Criterion, number
from aqcfa.study.report.sources import Simulation, averaged, describe_matching
from aqcfa.study.report.tables.layout import criterion_cells, method_columns, wide

# By name: the criterion, what it is, and the number of the paper's table for two factors.
_BY_CONDITION: dict[str, tuple[Criterion, str, int | None]] = {
    "convergence": (labels.CONVERGENCE, "The share of fits with a proper, converged solution.", 2),
    "convergence_strict": (
        labels.STRICT,
        "The rate if a data set with an unused category counted as a failure.",
        None,
    ),
    "rmse": (
        labels.RMSE,
        "The mean over converged fits, each standardized by its link's error variance.",
        4,
    ),
    "rmse_unit": (
        labels.RMSE_UNIT,
        "The same fits, standardized as if every link had probit's error variance.",
        None,
    ),
    "best_fit": (
        labels.BEST_FIT,
        "How often a link has the lowest −2lnL, and so AIC and BIC, of the converged links at the "
        "same Q, among the replications with at least one.",
        None,
    ),
    "best_fit_pooled": (
        labels.POOLED,
        "The same with the orders competing too, which is how the paper's tables read.",
        6,
    ),
}


def by_condition(study: Simulation) -> dict[str, list[Table]]:
    """Return each criterion's tables, one for each number of factors."""
    always = ["correlation", "categories", "distribution", "n"]
    down = {key: title for key, title in HEADINGS.items() if key in always + study.varied}
    down.pop("factors", None)
    down["n"] = down.pop("n")
    tables: dict[str, list[Table]] = {}
    for name, (criterion, meaning, papers) in _BY_CONDITION.items():
        tables[name] = []
        if criterion.table == "best_fit" and not study.links_compete:
            continue
        for factors, rows in study.rows(criterion).groupby("factors", sort=False):
            title = f"{criterion.title}, {counted(int(str(factors)), 'factor')}"
            if papers and study.replicated and factors in (2, 3):
                title += f" (the paper's Table {papers + (factors == 3)})"
            cells = criterion_cells(rows, criterion, ["condition"])
            note = f"{meaning} {_reading(rows, criterion, cells)}"
            columns = method_columns(rows)
            tables[name].append(wide(f"{name}_f{factors}", title, note, rows, down, columns, cells))
    return tables


def by_factor(study: Simulation) -> dict[str, Table]:
    criteria = {name: _BY_CONDITION[name][0] for name in ("convergence", "convergence_strict")}
    criteria |= {"rmse": labels.RMSE} | (
        {"best_fit": labels.BEST_FIT} if study.links_compete else {}
    )
    for kind, by_name in labels.RECOVERY.items():
        criteria |= {f"{kind}_{name}": criterion for name, criterion in by_name.items()}
    criteria |= {f"orders_{name}": criterion for name, criterion in labels.ORDERS.items()}
    criteria["time"] = labels.TIME
    return {
        name: _averaged(study, f"mean_{name}", criterion)
        for name, criterion in criteria.items()
        if study.rows(criterion)["value"].notna().any()
    }


def _averaged(study: Simulation, name: str, criterion: Criterion) -> Table:
    parts = [_by_level(part, criterion).assign(part=name) for name, part in study.parts()]
    means = pd.concat(parts, ignore_index=True)
    criterion = criterion._replace(decimals=max(criterion.decimals, 3 * (criterion.ideal == 1)))
    cells = criterion_cells(means, criterion, ["part", "factor", "level"])
    note = "Means over conditions, for the methods that have a value in all of them."
    note += f"{describe_matching(means)} {_reading(means, criterion, cells)}"
    down = {"part": "Within"} if parts[1:] else {}
    down |= {"factor": "Design factor", "level": "Level"}
    return wide(
        name,
        f"{criterion.title}, by design factor",
        note,
        means,
        down,
        method_columns(means),
        cells,
    )


def _by_level(study: Simulation, criterion: Criterion) -> pd.DataFrame:
    rows = study.rows(criterion)
    means = [averaged(rows).assign(factor="All conditions", level="")]
    for key in study.varied:
        by_level = averaged(rows, [key])
        means.append(by_level.assign(factor=FACTORS[key], level=by_level[key].map(labels.level)))
    return pd.concat(means)


def wins_at_main_order(study: Simulation) -> float:
    """Return the share of the contests of all links and orders that the main order wins."""
    rows = study.rows(labels.POOLED)
    wins = rows["value"] * rows["count"]
    return float(wins[rows["quadrature"] == study.main_order].sum() / (wins.sum() or 1))


def _reading(rows: pd.DataFrame, criterion: Criterion, cells: list[Cell]) -> str:
    least, most = (f"{count:,.0f}" for count in rows["count"].agg(["min", "max"]))
    sentences = ["Bold marks the best link."] * any(cell.best for cell in cells)
    if rows["value"].isna().any():
        is_matched = "is_matched" in rows and rows["is_matched"].any()
        sentences.append(
            f"A dash {'may also mean' if is_matched else 'means'} too few converged fits, "
            "or no true value."
        )
    sentences.append(f"Denominators: {least}{'' if least == most else f' to {most}'}.")
    if rows["mcse"].notna().any():
        largest = number(rows["mcse"].max(), criterion.decimals + 1)
        sentences.append(f"Monte Carlo SEs: at most {largest}.")
    return " ".join([*sentences, f"See {_SOURCES.get(criterion.table, criterion.table)}.csv."])


_SOURCES = dict.fromkeys(labels.RECOVERY, "recovery")


def failures(study: Simulation) -> Table | None:
    """Count the failed fits of each method, by status and cause."""
    failed, fits = study.long["failures"], study.long["convergence"]
    if failed.empty:
        return None
    causes = failed[["status", "cause"]].drop_duplicates().sort_values(["status", "cause"])
    every = study.rows(labels.CONVERGENCE).merge(causes, how="cross")
    shares = failed.drop(columns="attempted")
    rows = every.merge(shares, how="left")
    rows["variance"] = (rows["share_mcse"] * rows["count"]) ** 2
    by_cause = rows.groupby(["status", "cause", *METHOD_KEYS], sort=False, dropna=False)
    means = by_cause[["fits", "variance", "count"]].sum().reset_index()
    cells = [
        Cell(f"{failed:,.0f}", False, f"SE {variance**0.5:.1f}, n {count:,}")
        for failed, variance, count in means[["fits", "variance", "count"]].to_numpy(object)
    ]
    note = f"Counts over all conditions, of {fits['attempted'].sum():,} fits. See failures.csv."
    down = {"status": "Status", "cause": "Cause"}
    return wide("failures", "Why fits failed", note, means, down, method_columns(means), cells)


def design(study: Simulation) -> Table:
    keys = [key for key in FACTORS if key in study.conditions]
    rows = pd.DataFrame({"factor": [FACTORS[key] for key in keys]})
    cells = [Cell(", ".join(map(labels.level, study.levels(key)))) for key in keys]
    columns = [Column("", "Levels")] * len(keys)
    title = f"The design: {counted(len(study.conditions), 'condition')}"
    return wide("design", title, "", rows, {"factor": "Design factor"}, columns, cells)
