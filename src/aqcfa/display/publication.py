"""A fit's tables for a paper. Each stands alone, and has a name to export it by."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import comb

import numpy as np
import pandas as pd

from aqcfa.display.data import build_covariate_section, data_section
from aqcfa.display.fits import estimates_section, format_standardized
from aqcfa.display.formatting import format_estimate
from aqcfa.display.judging import measure_section, modification_section
from aqcfa.display.margins import item_section, pair_section
from aqcfa.display.reliability import reliability_section
from aqcfa.display.tables.table import Cell, Column, Table, number, section
from aqcfa.estimation.solution import Solution
from aqcfa.estimation.status import REGULAR_STATUSES
from aqcfa.inference.diagnostics import has_modifications
from aqcfa.inference.group_views import views
from aqcfa.inference.information import irt_table, why_no_curves
from aqcfa.inference.margins.local import has_local_tests, item_fit_table, local_dependence_table
from aqcfa.inference.parameters import with_intervals

_LISTED = 10
_ACROSS, _IN_A_BLOCK = 6, 5  # factors: the most in one table on a page, and in a block of one


def paper_tables(fit: Solution) -> dict[str, Table]:
    found = {table.name: typeset(table) for table in _tables(fit) if table.rows}
    if fit.status == "converged":
        return found
    warning = f"NOT CONVERGED ({fit.status})."
    return {name: replace(table, notes=[warning, *table.notes]) for name, table in found.items()}


def typeset(table: Table) -> Table:
    """Give the numbers true minus signs."""

    def cell(cell: Cell, column: Column) -> Cell:
        return cell if column.left else cell._replace(text=cell.text.replace("-", "−"))

    rows = [row._replace(cells=list(map(cell, row.cells, table.columns))) for row in table.rows]
    return replace(table, rows=rows)


def _tables(fit: Solution) -> Iterator[Table]:
    measures = measure_section(fit)
    yield _headed(replace(measures, name="fit", title="Fit of the model"), ["Measure", "Value"])
    yield loading_matrix(fit, fit.model.factors)
    yield _correlations(fit)
    if fit.status in REGULAR_STATUSES:
        if not fit.model.covariates:
            yield reliability_section(fit)
        if has_local_tests(fit):
            yield item_section(item_fit_table(fit), "Fit of the items")
            yield pair_section(
                local_dependence_table(fit).head(_LISTED), "Largest local dependence"
            )
        if has_modifications(fit):
            yield modification_section(fit, _LISTED)
    table = pd.DataFrame(with_intervals(fit))
    yield _thresholds(fit, table[table["op"] == "|"])
    if not why_no_curves(fit):
        yield _irt(fit)
    others = table[~table["op"].isin(["=~", "|"]) & (table["free"] | (table["op"] == ":="))]
    yield replace(estimates_section(others, "Other parameters"), name="parameters")
    yield replace(data_section(fit.responses), name="answers")
    yield replace(build_covariate_section(fit.responses), name="covariates")


def _headed(table: Table, headers: list[str]) -> Table:
    if any(table.headers) or not table.rows:
        return table
    return replace(table, stub=headers[:1], columns=[table.columns[0]._replace(label=headers[1])])


def _matrix(
    name: str,
    title: str,
    stub: str,
    cells: dict[tuple[str, str], dict[str, str]],
    across: Sequence[str],
    note: str,
) -> Table:
    """`cells` is by group and row, and then by column. The group is empty if there is but one."""
    grouped = any(group for group, _ in cells)
    rows = [
        [*key[not grouped :], *(row.get(column, "") for column in across)]
        for key, row in cells.items()
    ]
    table = section(
        title,
        [row[1 + grouped :] for row in rows],
        across,
        "r" * len(across),
        [note] * bool(note),
        name,
    )
    lines = [
        line._replace(stub=row[: 1 + grouped]) for line, row in zip(table.rows, rows, strict=True)
    ]
    return replace(table, stub=["Group"] * grouped + [stub], rows=lines)


def loading_matrix(fit: Solution, factors: Sequence[str], name: str = "loadings") -> Table:
    cells: dict[tuple[str, str], dict[str, str]] = {}
    for row in pd.DataFrame(with_intervals(fit)).to_dict("records"):
        if row["op"] == "=~" and row["lhs"] in factors and (row["free"] or row["est"]):
            text = str(format_standardized(row, decimals=2))
            cells.setdefault((row.get("group", ""), row["rhs"]), {})[row["lhs"]] = text
    for view in views(fit):
        common = view.model.common_variances(view.estimates)
        shares = common / (common + view.model.error_variances(view.estimates))
        for item, share in zip(view.model.items, shares, strict=True):
            if not fit.model.covariates:
                cells.get((view.label or "", item), {})["Communality"] = number(share, 2)
    across = [*factors, *["Communality"] * (not fit.model.covariates)]
    title, note = "Standardized loadings", "Standard errors are in brackets."
    note += " A blank is fixed at 0." * (len(factors) > 1)
    if len(factors) < len(fit.model.factors):
        title += f", {factors[0]} to {factors[-1]}"
    if turned := [i for i in fit.responses.reversed_items if any(i == key[1] for key in cells)]:
        note += f" Reversed before fitting: {', '.join(turned)}."
    return _matrix(name, title, "Item", cells, across, note)


def loading_blocks(fit: Solution) -> list[Table]:
    """Cut a wide matrix into blocks of factors, each with the items that load on them."""
    factors = fit.model.factors
    if len(factors) <= _ACROSS:
        return []
    blocks = np.array_split(np.array(factors), -(-len(factors) // _IN_A_BLOCK))
    return [
        typeset(loading_matrix(fit, part.tolist(), f"loadings_{k}"))
        for k, part in enumerate(blocks, 1)
    ]


def _correlations(fit: Solution) -> Table:
    """Number the columns where the names would be too wide."""
    factors, cells = fit.model.factors, dict[tuple[str, str], dict[str, str]]()
    many = len(factors) > _ACROSS
    columns = {factor: str(f + 1) if many else factor for f, factor in enumerate(factors)}
    for row in pd.DataFrame(with_intervals(fit)).to_dict("records"):
        if row["op"] == "~~" and row["lhs"] in factors and row["lhs"] != row["rhs"]:
            first, second = sorted((row["lhs"], row["rhs"]), key=factors.index)
            if row["free"] or row["est"]:
                text = number(row["std"], 2) if many else str(format_standardized(row, 2))
                cells.setdefault((row.get("group", ""), second), {})[columns[first]] = text
    note = "" if many else "Standard errors are in brackets. "
    if fit.model.is_higher_order or fit.model.covariates:
        note += "For a factor that others explain, they are those of its residual. "
    if sum(map(len, cells.values())) < comb(len(factors), 2) * len(fit.model.by_group):
        note += "A blank below the diagonal is fixed at 0."
    across = [c for c in columns.values() if any(c in row for row in cells.values())]
    shown = {
        (group, f"{columns[factor]} {factor}" if many else factor): cells.get((group, factor), {})
        for group in fit.model.groups or [""]
        for factor in factors
        if cells and (many or (group, factor) in cells)
    }
    title = "Correlations of the factors"
    return _matrix(
        "correlations",
        title,
        "Factor",
        shown,
        across,
        note.strip(),
    )


def _thresholds(fit: Solution, table: pd.DataFrame) -> Table:
    cells: dict[tuple[str, str], dict[str, str]] = {}
    cuts = (p for p in fit.model.parameters if p.op == "|")
    for p, row in zip(cuts, table.to_dict("records"), strict=True):
        text = str(format_estimate(row["est"], row["se"], decimals=2))
        cells.setdefault((row.get("group", ""), p.lhs), {})[p.rhs] = text
    across = sorted(
        {name for row in cells.values() for name in row}, key=lambda name: int(name[1:])
    )
    note = "Unstandardized, with standard errors in brackets. t1 lies above the lowest answer."
    return _matrix("thresholds", "Thresholds", "Item", cells, across, note)


def _irt(fit: Solution) -> Table:
    table = irt_table(fit)
    words = [name for name in ("group", "item", "factor") if name in table]
    rows = [
        [*row[: len(words)], *(number(value, 2) for value in row[len(words) :])]
        for row in table.itertuples(index=False)
    ]
    headers = [name.title() if name in words else name for name in map(str, table)]
    note = (
        "An answer is above category c with probability 1 − F(a (bc − factor)), where F is the "
        f"{fit.link or 'probit'} distribution and any other factor is 0."
    )
    align = "l" * len(words) + "r" * (len(headers) - len(words))
    return section("IRT parameters", rows, headers, align, [note], "irt")
