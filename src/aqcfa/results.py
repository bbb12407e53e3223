"""The results that users hold. Each method calls down to inference or display."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from aqcfa.data.declarations import Declared
from aqcfa.display import saving
from aqcfa.display.exports import write_table
from aqcfa.display.records import as_json
from aqcfa.display.summaries import summary_tables
from aqcfa.display.tables.html import as_html
from aqcfa.display.tables.text import as_text
from aqcfa.errors import AqcfaError
from aqcfa.estimation.solution import Solution
from aqcfa.inference import comparison, diagnostics, invariance, nested, quadrature_check
from aqcfa.inference.calibration import calibration_of
from aqcfa.inference.factor_scores import Cases, factor_scores, fitted_cases
from aqcfa.inference.information import information_table, irt_table
from aqcfa.inference.margins import local
from aqcfa.inference.measures import fit_measures
from aqcfa.inference.new_rows import Data, new_cases
from aqcfa.inference.parameters import (
    Categories,
    naming,
    parameter_columns,
    row_names,
    with_intervals,
)
from aqcfa.inference.plausible import plausible_values
from aqcfa.inference.reliability import reliability_table
from aqcfa.model.standardizing import Columns
from aqcfa.model.table import Model

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@lru_cache(maxsize=64)
def _blank_table(model: Model, categories: Categories) -> pd.DataFrame:
    """pandas copies a table in a third of the time that it takes to build one."""
    names = row_names(model, categories)
    values = dict.fromkeys(Columns._fields, np.zeros(len(names["op"])))
    return pd.DataFrame(names | values)


class Result:
    def summary(self) -> str:
        return as_text(summary_tables(self))

    def to_json(self) -> str:
        return as_json(self)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return as_html(summary_tables(self))


class Reported(Result):
    def report(self, path: str | PathLike[str]) -> None:
        """Write one HTML page, with the method, the tables and the figures."""
        from aqcfa.display.reports import write_report  # matplotlib is slow to import

        write_report(self, self._some_fit(), Path(path))

    def _some_fit(self) -> Solution:
        fit: Solution = next(iter(vars(self)["fits"].values()))
        return fit


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Reported, Solution):
    """A fitted model. Unless `status` is "converged", `message` says what is at fault."""

    @classmethod
    def of(cls, solution: Solution) -> "Fit":
        return cls(**solution.contents())

    @property
    def measures(self) -> dict[str, float]:
        """Return the fit measures under lavaan's names."""
        return dict(fit_measures(self))

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """Return a row for each loading, variance, covariance, threshold and definition."""
        found, table = parameter_columns(self), _blank_table(*naming(self)).copy()
        table.iloc[:, -len(Columns._fields) :] = np.transpose([found[n] for n in Columns._fields])
        return table

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """Return `parameters` with Wald intervals for the raw and the standardized estimates."""
        return pd.DataFrame(with_intervals(self, level))

    def scores(self, data: Data | None = None, **reading: Any) -> pd.DataFrame:
        """Return each row's factor scores (posterior means) and their standard errors.

        New `data` are coded as the fit's were. They may have their `encoding`, `names` and
        further `missing` codes.
        """
        return factor_scores(self._cases(data, reading))

    def plausible_values(
        self, count: int, data: Data | None = None, *, seed: int | None = None, **reading: Any
    ) -> pd.DataFrame:
        """Draw from each row's posterior, given the estimates."""
        return plausible_values(self._cases(data, reading), count, seed)

    def _some_fit(self) -> Solution:
        return self

    def _cases(self, data: Data | None, reading: dict[str, Any]) -> Cases:
        if data is not None:
            return new_cases(calibration_of(self), data, **reading)
        if reading:
            raise AqcfaError(
                f"{next(iter(reading))} says how to read new data, and there are none."
            )
        return fitted_cases(self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a JSON file for `aqcfa.load`, without anybody's answers."""
        saving.save(self, Path(path))

    def residuals(self) -> pd.DataFrame:
        """Return the items' observed correlations less those that the fit implies."""
        return diagnostics.residual_table(self)

    def modification_indices(self) -> pd.DataFrame:
        """Return what freeing each fixed or absent parameter is expected to do, largest first."""
        return diagnostics.modification_table(self).copy()

    def item_fit(self) -> pd.DataFrame:
        """Return, for each item, the fall in C2 if its margins were set aside, and S-X2."""
        return local.item_fit_table(self).copy()

    def local_dependence(self) -> pd.DataFrame:
        """Return a test of each pair of items for association beyond the factors, largest first."""
        return local.local_dependence_table(self).copy()

    def reliability(self) -> pd.DataFrame:
        """Return, for each factor, alpha and omega of the sum of its items."""
        return reliability_table(self).copy()

    def information(self, by_item: bool = False) -> pd.DataFrame:
        """Return the information and the reliability at each level of each factor."""
        return information_table(self, by_item)

    def irt_parameters(self) -> pd.DataFrame:
        """Return each loading as a discrimination a, with the item's locations b1, b2, ..."""
        return irt_table(self)

    def export(self, path: str | PathLike[str], table: str = "estimates") -> None:
        """Write `table()`, or a table of the report, by the path's ending: .csv, .md or .tex."""
        write_table(self, Path(path), table)

    def plot(
        self,
        kind: str = "paths",
        path: str | PathLike[str] | None = None,
        *,
        group: object = None,
        items: Declared = None,
    ) -> "Figure":
        """Draw paths, correlations, residuals, information or curves; given a path, save it."""
        from aqcfa.display.figures.of_fits import figure_of

        return figure_of(self, kind, path, group, items)


@dataclass(frozen=True, eq=False, repr=False)
class SavedFit(Result, saving.Saved):
    """A fit that `aqcfa.load` has read. It scores people as the fit did."""

    @property
    def parameters(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows)

    def scores(self, data: Data, **reading: Any) -> pd.DataFrame:
        return factor_scores(new_cases(self.calibration, data, **reading))

    def plausible_values(
        self, count: int, data: Data, *, seed: int | None = None, **reading: Any
    ) -> pd.DataFrame:
        return plausible_values(new_cases(self.calibration, data, **reading), count, seed)


class LinkRanking(Reported, comparison.Ranking[Fit]):
    """The four links' fits to one data set, best first in `table`."""


class Invariance(Reported, invariance.Ladder[Fit]):
    """One model's fits at each level of invariance over groups, summed up in `table`."""


class OrderSeries(Result, quadrature_check.Orders[Fit]):
    """One model's fits at rising orders."""

    def plot(self, path: str | PathLike[str] | None = None) -> "Figure":
        """Draw each order's distance from the highest, and save the figure if given a path."""
        from aqcfa.display.plots import plot_orders  # matplotlib is slow to import

        return plot_orders(self, path)


class LikelihoodRatio(Result, nested.DifferenceTest):
    """The test of one fit against another that it is nested in."""
