"""The replication table: each claim, the paper's figure, ours, and the verdict."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from aqcfa.display.tables.table import DASH, Cell, Column, Row, Table
from aqcfa.display.words import counted, listed
from aqcfa.study.design.claims import Claims, Figure, Margin, Ordering
from aqcfa.study.performance.verdicts import ALL_ROWS, NOT_COVERED, SHARES, Finding, Judgement
from aqcfa.study.report.labels import HEADINGS, level, number, span

_DECIMALS = {"aic": 1, ALL_ROWS: 0, "rmse": 3, "rmse_unit": 3}
_NAMES = {"converged": "a convergence rate", "best": "a share of the best fits"}
_NAMES |= {"best_pooled": "a pooled share", "rmse": "RMSE", "aic": "AIC or −2lnL"}
_NAMES |= {"rmse_unit": "RMSE with an error variance of 1", ALL_ROWS: "AIC on all rows"}


class Evidence(NamedTuple):
    """A finding in words."""

    what: str
    paper: str
    ours: str
    verdict: str
    cells: list[tuple[str, str]]  # every cell that a figure could mean, with our value there


def evidence(finding: Finding) -> Evidence:
    check, cells = finding.check, finding.cells
    verdict = f"({finding.verdict})" if check.aside else finding.verdict
    if isinstance(check, Figure):
        paper = check.paper + (f" to {check.to}" if check.to else "")
    else:
        paper = "no" if check.denied else "yes"
    if cells.empty:
        return Evidence(check.what, paper, DASH, verdict, [])

    is_small = isinstance(check, Ordering) and check.measure not in SHARES
    decimals = _DECIMALS.get(check.measure, 2) + is_small
    values = [
        number(value, decimals) + (f" ({span(low, high, decimals)})" if low < high else "")
        for value, low, high in cells[["value", "low", "high"]].to_numpy()
    ]
    if isinstance(check, Ordering):
        middle = values[cells["value"].to_numpy().argsort()[(len(cells) - 1) // 2]]
        lead = "median lead" if len(cells) > 1 else "lead"
        held = "by more than the margin" if check.denied else "holds"
        held += f" in {cells['holds'].sum()} of {counted(len(cells), 'cell')}"
        if slight := cells["slight"].sum():
            held += f", in {slight} by less than the margin"
        if in_doubt := cells["holds"].isna().sum():
            held += f", in doubt in {in_doubt}"
        return Evidence(check.what, paper, f"{held}; {lead} {middle}", verdict, [])
    ours = values[int(cells["distance"].argmin())]
    ours += f", the nearest of {len(cells)} cells" if len(cells) > 1 else ""
    left_open = [key for key in cells.index.names if len(check.where.get(str(key), ())) != 1]
    names = [
        ", ".join(f"{HEADINGS[str(key)]} {level(keys[key])}" for key in left_open)
        for keys in cells.reset_index().to_dict("records")
    ]
    every = list(zip(names, values, strict=True)) if left_open else []
    return Evidence(check.what, paper, ours, verdict, every)


def margins(claims: Claims) -> dict[str, Margin]:
    """Return the margins that the claims use, each under the names of its measures."""
    names: dict[Margin, list[str]] = {}
    for measure in dict.fromkeys(one.measure for claim in claims.claims for one in claim.checks):
        names.setdefault(claims.margin(measure), []).append(_NAMES.get(measure, measure))
    return {listed(measures): margin for margin, measures in names.items()}


def replication_table(judgements: Sequence[Judgement]) -> Table:
    rows = [
        Row(
            [
                str(judgement.number),
                judgement.claim.says,
                judgement.verdict.replace(NOT_COVERED, "not covered"),
            ],
            [Cell(text.replace(NOT_COVERED, "not covered")) for text in evidence(finding)[:4]],
        )
        for judgement in judgements
        for finding in judgement.findings
    ]
    columns = [Column("", label) for label in ("Check", "Paper", "Ours (95% interval)", "Result")]
    note = "A result in brackets has no say in the verdict. claims.csv has every cell."
    return Table(
        "replication", "The paper's claims", [note], ["No.", "Claim", "Verdict"], columns, rows
    )


def every_cell(judgements: Sequence[Judgement]) -> pd.DataFrame:
    """Return the long form: a row for each cell of each check."""
    rows = [
        {"claim": judgement.number, "verdict": judgement.verdict, "check": position}
        | {
            "measure": finding.check.measure,
            "result": finding.verdict,
            "aside": finding.check.aside,
        }
        | cell
        for judgement in judgements
        for position, finding in enumerate(judgement.findings, 1)
        for cell in finding.cells.reset_index().to_dict("records") or [{}]
    ]
    table = pd.DataFrame(rows).convert_dtypes()
    last = [name for name in ("value", "mcse", "used", "holds", "low", "high") if name in table]
    return table[[name for name in table if name not in (*last, "distance", "slight")] + last]
