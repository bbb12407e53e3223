"""Lay a long table out for reading."""

from collections.abc import Mapping, Sequence

import pandas as pd

from aqcfa.display.tables.table import Cell, Column, Row, Table
from aqcfa.study.design.conditions import order_name
from aqcfa.study.report.labels import Criterion, level, number, share_interval


def method_columns(rows: pd.DataFrame) -> list[Column]:
    """Group links under their order or, where there is only one link, orders under it."""
    several_links, named = rows["link"].nunique() > 1, set(rows["estimator"]) != {"aq"}
    columns = []
    for estimator, link, order in rows[["estimator", "link", "quadrature"]].to_numpy():
        points = "" if pd.isna(order) else f"Q = {order_name(order)}"
        outer, inner = (points, link) if several_links else (link, points)
        group = f"{estimator.upper()}, {outer}" if named else outer
        columns.append(Column("", estimator.upper()) if pd.isna(link) else Column(group, inner))
    return columns


def criterion_cells(rows: pd.DataFrame, criterion: Criterion, contest: Sequence[str]) -> list[Cell]:
    """Print `value`, `mcse` and `count`, and mark the best link among rows alike in `contest`."""
    best = pd.Series(False, rows.index)
    if criterion.ranks_links:
        # Links that print alike are equally good, and if all are, none stands out.
        distance = (rows["value"].round(criterion.decimals) - (criterion.ideal or 0)).abs().round(9)
        keys = [rows[key] for key in [*contest, "estimator", "quadrature"]]
        rivals = distance.groupby(keys, dropna=False)
        best = (distance == rivals.transform("min")) & (
            (distance < rivals.transform("max"))
            | (rivals.transform("count") < rivals.transform("size"))
        )
    one_share = criterion.is_share and "condition" in contest
    return [
        Cell(
            number(value, criterion.decimals),
            bool(marked),
            f"SE {number(mcse, criterion.decimals + 1)}, n {count:,.0f}"
            + (f", {share_interval(value, count)}" if one_share and pd.notna(value) else ""),
        )
        for value, mcse, count, marked in zip(
            rows["value"], rows["mcse"], rows["count"], best, strict=True
        )
    ]


def wide(
    name: str,
    title: str,
    note: str,
    rows: pd.DataFrame,
    down: Mapping[str, str],
    across: Sequence[Column],
    cells: Sequence[Cell],
) -> Table:
    """Lay out one cell for each of the `rows`, with the keys `down` (and their headings) down."""
    groups = list(dict.fromkeys(column.group for column in across))
    columns = sorted(dict.fromkeys(across), key=lambda column: groups.index(column.group))
    by_stub: dict[tuple[str, ...], dict[Column, Cell]] = {}
    stubs = rows[list(down)].astype(object).to_numpy()
    for keys, column, cell in zip(stubs, across, cells, strict=True):
        by_stub.setdefault(tuple(map(level, keys)), {})[column] = cell
    lines = [
        Row(list(stub), [in_row.get(column, Cell()) for column in columns])
        for stub, in_row in by_stub.items()
    ]
    return Table(name, title, [note] if note else [], list(down.values()), columns, lines)
