"""Read what a study's folder holds. The report depends on nothing else but the claims."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from aqcfa.study.design.claims import Claims
from aqcfa.study.design.conditions import METHOD_KEYS, keys_in, order_name, stored_order
from aqcfa.study.design.factors import (
    FURTHER_FACTORS,
    OPTIONAL_FACTORS,
    PAPER_FACTORS,
    PAPERS_LEVELS,
)
from aqcfa.study.performance.of_estimates import KINDS
from aqcfa.study.performance.tables import TEXT_COLUMNS
from aqcfa.study.performance.verdicts import ALL_ROWS, observe, within
from aqcfa.study.report.labels import FACTORS, Criterion, describe_level
from aqcfa.study.report.matching import match_conditions
from aqcfa.study.storage.csv_tables import parse_csv
from aqcfa.study.storage.files import ANY_DIGEST, read_record, reading
from aqcfa.study.storage.provenance import origin
from aqcfa.study.storage.publishing import check_unchanged, published

# These decide whether a fitted model is true. A mean over true and wrong ones describes neither.
_NEVER_AVERAGED = ("fitted_model", "true_link")


@dataclass(frozen=True)
class Tables:
    """The long tables that one job wrote, with its record."""

    output: Path
    record: dict[str, Any]
    written: datetime
    long: dict[str, pd.DataFrame]

    @property
    def made_by(self) -> list[str]:
        """Name the software that made the fits."""
        return list(self.record.get("made_by", [origin(self.record).software]))


@dataclass(frozen=True)
class Simulation(Tables):
    replicated: list[str]  # the conditions that lie within the design of the claims

    @property
    def config(self) -> dict[str, Any]:
        return dict(self.record["settings"]["config"])

    @cached_property
    def conditions(self) -> pd.DataFrame:
        rows = self.long["convergence"].drop_duplicates("condition")
        return rows[[key for key in keys_in(rows) if key not in METHOD_KEYS]]

    @cached_property
    def varied(self) -> list[str]:
        """Return the design factors with several levels: the leading one first, and N last."""
        papers = ["distribution", "factors", "categories", "correlation", "n"]
        order = dict.fromkeys([*self._never_averaged, *FURTHER_FACTORS, *papers])
        return [
            key for key in order if key in self.conditions and self.conditions[key].nunique() > 1
        ]

    @property
    def _never_averaged(self) -> list[str]:
        """A model may also be true of one file's population, and wrong of another's."""
        return [*_NEVER_AVERAGED, *["distribution"] * bool(self.config.get("populations"))]

    @property
    def lead(self) -> str:
        return next(iter(self.varied), "distribution")

    def parts(self, but: str = "") -> Iterator[tuple[str, "Simulation"]]:
        """Yield the parts within which conditions may be averaged, each with its name, if any."""
        keys = [key for key in self._never_averaged if key in self.varied and key != but]
        if not keys:
            yield "", self
            return
        if not but and not match_conditions(self.conditions, keys).all():
            keys += self._find_unbalanced_factors(keys)
        groups = self.conditions.groupby(keys, sort=False)
        for levels, rows in sorted(groups, key=lambda group: "generating" not in group[0]):
            named = zip(keys, levels, strict=True)
            name = ", ".join(describe_level(key, one) for key, one in named)
            long = {
                kind: table[table["condition"].isin(rows["condition"])]
                for kind, table in self.long.items()
                if "condition" in table
            }
            yield name, replace(self, long=long)

    def _find_unbalanced_factors(self, keys: list[str]) -> list[str]:
        """Return the other factors whose distribution differs between the levels of `keys`."""
        parts = self.conditions.groupby(keys).ngroup()
        proportions = {
            key: pd.crosstab(parts, self.conditions[key], normalize="index")
            for key in self.varied
            if key not in keys
        }
        return [key for key, table in proportions.items() if len(table.drop_duplicates()) > 1]

    def describe_cell(self, row: "pd.Series[Any]", with_n: bool = True) -> str:
        """Name a row's method if the study has several, and its levels of the varied factors."""
        keys = [key for key in self.varied if with_n or key != "n"]
        levels = [describe_level(key, row[key]) for key in keys]
        return ", ".join([self.name_method(row)] * (self._method_count > 1) + levels)

    def name_method(self, row: "pd.Series[Any]") -> str:
        if pd.isna(row["link"]):
            return str(row["estimator"]).upper()
        estimator = "" if self.config["estimators"] == ["aq"] else f"{row['estimator'].upper()} "
        points = f" at Q = {order_name(row['quadrature'])}" if self.orders[1:] else ""
        return f"{estimator}{row['link']}{points}"

    @cached_property
    def _method_count(self) -> int:
        return len(self.long["convergence"][METHOD_KEYS].drop_duplicates())

    def levels(self, key: str) -> list[Any]:
        levels = self.conditions[key].drop_duplicates()
        return list(levels.sort_values() if pd.api.types.is_numeric_dtype(levels) else levels)

    @cached_property
    def orders(self) -> list[int]:
        return sorted(self.long["convergence"]["quadrature"].dropna().unique().tolist())

    @cached_property
    def main_order(self) -> int | None:
        """Return the highest order that every condition has. Most figures keep to it."""
        highest = self.long["convergence"].groupby("condition")["quadrature"].max()
        return int(highest.min()) if self.orders else None

    def has(self, criterion: Criterion, order: int | None = None) -> bool:
        """The tables of an earlier version lack some criteria altogether."""
        table = self.long.get(criterion.table, pd.DataFrame())
        return criterion.column in table and self.rows(criterion, order)["value"].count() > 0

    def rows(
        self, criterion: Criterion, order: int | None = None, also: Sequence[str] = ()
    ) -> pd.DataFrame:
        """Return the keys with `value`, `mcse` and `count`; at one order, if it is given."""
        table = self.long[criterion.table]
        if order is not None:
            table = table[table["quadrature"].fillna(order) == order]
        columns = {
            criterion.column: "value",
            f"{criterion.column}_mcse": "mcse",
            criterion.denominator: "count",
        }
        return table.reindex(columns=[*keys_in(table), *also, *columns]).rename(columns=columns)

    @property
    def links_compete(self) -> bool:
        links = self.long["best_fit"].groupby(["condition", "estimator"])["link"].nunique()
        return bool((links > 1).any())


def of_the_generating_model(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep all the rows if there are none of it."""
    if "fitted_model" in rows and (is_true := rows["fitted_model"] == "generating").any():
        return rows[is_true]
    return rows


def averaged(rows: pd.DataFrame, by: Sequence[str] = ()) -> pd.DataFrame:
    """Average each method over conditions. Their data are independent, so their variances add.

    A method that lacks a value where another has one gets no mean: it would be spared the hardest.
    The levels of `by` are averaged over the same levels of the other factors. `is_matched` is true
    if that left out a condition, and a level with no condition left has no mean.
    """
    conditions = rows[rows["value"].notna()].drop_duplicates("condition").set_index("condition")
    keep_mask = match_conditions(conditions, [key for key in by if key in FACTORS])
    is_left_out = rows["condition"].isin(conditions.index[~keep_mask])
    rows = rows.assign(
        **{name: rows[name].mask(is_left_out) for name in ("value", "mcse", "count")}
    )
    known = rows["condition"].where(rows["value"].notna())
    alike = [rows[key] for key in by] or [pd.Series(0, rows.index)]
    needed = known.groupby(alike, dropna=False).transform("nunique")
    cells = rows.assign(variance=rows["mcse"] ** 2, needed=needed)
    table: pd.DataFrame = cells.groupby([*by, *METHOD_KEYS], sort=False, dropna=False).agg(
        value=("value", "mean"),
        variance=("variance", "sum"),
        conditions=("value", "count"),
        with_error=("variance", "count"),
        needed=("needed", "first"),
        count=("count", "sum"),
    )
    return table.assign(
        value=table["value"].where(table["conditions"] == table["needed"]),
        mcse=(table["variance"] ** 0.5 / table["needed"]).where(
            table["with_error"] == table["needed"]
        ),
        is_matched=bool(is_left_out.any()),
    ).reset_index()


def describe_matching(*means: pd.DataFrame) -> str:
    """Return a sentence with a leading space if `averaged` left conditions out of these means."""
    return (
        " Not every combination of levels has a value. A factor's levels are therefore averaged "
        "over only those combinations of the other factors that all of them have; where there is "
        "none, there is no mean."
    ) * any(table["is_matched"].any() for table in means)


def read_simulation(output: Path, claims: Claims | None) -> Simulation | None:
    found = _read(output, "settings")
    if found is None:
        return None
    recovery, time = found.long["recovery"], found.long["time"]
    long = found.long | {kind: recovery[recovery["parameters"] == kind] for kind in KINDS}
    long["time"] = time.assign(
        milliseconds=1000 * time["seconds"], milliseconds_mcse=1000 * time["seconds_mcse"]
    )
    replicated = []
    if claims and len(within(long["convergence"], claims.design)):
        design = {key: [PAPERS_LEVELS[key]] for key in OPTIONAL_FACTORS} | claims.design
        replicated = list(within(long["answers"], design)["condition"].unique())
    return Simulation(output, found.record, found.written, long, replicated)


def read_pisa(output: Path) -> Tables | None:
    return _read(output, "empirical_settings")


def _read(output: Path, name: str) -> Tables | None:
    for path in output.glob(f"tables/{name}.{ANY_DIGEST}.json"):
        long = {}
        for table, checksum in published(path).items():
            check_unchanged(table, checksum)
            rows = parse_csv(table.read_bytes().decode(), TEXT_COLUMNS)
            if "quadrature" in rows:
                orders = rows["quadrature"].map(stored_order, na_action="ignore")
                rows["quadrature"] = orders.astype("Int64")
            long[table.stem.removeprefix("empirical_")] = rows
        written = datetime.fromtimestamp(path.stat().st_mtime, UTC)
        return Tables(output, read_record(path), written, long)
    return None


def observations(
    claims: Claims, simulation: Simulation | None, pisa: Tables | None
) -> dict[str, pd.DataFrame]:
    found = {}
    if simulation and simulation.replicated:
        keys = ["condition", *PAPER_FACTORS, *METHOD_KEYS, "replication"]
        columns = [*keys, "status", "loglik", "aic", "rmse", "rmse_unit"]
        with reading(path := simulation.output / "fits.parquet"):
            table = pq.read_table(path, columns=columns, use_threads=False)
        levels = claims.design | {"condition": simulation.replicated}
        fits = within(table.to_pandas(strings_to_categorical=True), levels)
        found["simulation"] = observe(fits.astype({"quadrature": "Int64"}), claims.design)
    if pisa:
        draws = pisa.long["draws"].rename(columns={"draw": "replication"})
        sample = draws.groupby([key for key in FACTORS if key in draws]).ngroup()
        fits = draws.drop(columns=["bic", "message"]).assign(condition=sample, estimator="aq")
        found["pisa"] = observe(fits, claims.design)
        found["skewness"] = pisa.long["skewness"].rename(columns={"draw": "replication"})
        whole = pisa.long["whole"]
        sound = (whole["status"] == "converged") & whole["settled"].eq(True)
        found[ALL_ROWS] = whole[["factors", "categories", "link"]].assign(
            replication=1, **{ALL_ROWS: whole["aic"].where(sound)}
        )
    return found
