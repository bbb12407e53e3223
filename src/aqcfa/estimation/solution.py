"""What every estimator returns: plain data, from which all inference and display follow."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from math import log, nan
from typing import Any, Literal

import numpy as np

from aqcfa.data.continuous import ContinuousSample
from aqcfa.data.design import Design
from aqcfa.data.responses import Responses
from aqcfa.estimation.groups import Sample, design_of
from aqcfa.estimation.integration import Integration
from aqcfa.estimation.options import Options
from aqcfa.estimation.runs import Step
from aqcfa.estimation.statistics.discrepancy import Minimum
from aqcfa.estimation.status import Status
from aqcfa.model.table import Array, Model

__all__ = ["Sample", "Settling", "Solution"]


@dataclass(frozen=True)
class Settling:
    """The orders at which `quadrature="auto"` fitted, and its estimate of the last one's error."""

    orders: tuple[int, ...]
    loglik_change: float
    estimate_change: float  # the largest, among the standardized estimates
    settled: bool


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution:
    """Unless `status` is "converged", `message` says what is at fault."""

    model: Model
    responses: Sample
    options: Options
    status: Status
    message: str
    iterations: int
    estimates: Array  # the free parameters, in the table's order, equal ones once
    covariance: Array  # of `estimates`; NaN where the information has no inverse
    inverse_information: Array  # the same, unless the errors are sandwich ones
    se: Literal["observed", "sandwich", "expected", "robust"]
    test: Literal["c2", "standard", "satorra.bentler", "scaled.shifted"] = "c2"
    loglik: float = nan
    # Of a fit to the response patterns:
    integration: Integration | None = None
    settling: Settling | None = None
    trace: tuple[Step, ...] = ()
    # If the link was chosen by AIC: the fit under each link. `options.link` is the chosen one.
    link_fits: dict[str, "Solution"] = field(default_factory=dict)
    # Of a fit to their covariances or correlations:
    minima: tuple[Minimum, ...] = ()  # by group

    @property
    def minimum(self) -> Minimum | None:
        """Return that of a fit without groups."""
        assert not self.minima[1:]
        return self.minima[0] if self.minima else None

    @property
    def design(self) -> Design | None:
        return design_of(self.responses)

    @property
    def estimator(self) -> str:
        return self.options.estimator

    @property
    def link(self) -> str | None:
        return self.options.link

    @property
    def quadrature(self) -> int | None:
        return self.integration.points if self.integration else None

    @property
    def n(self) -> int:
        return self.responses.n

    @property
    def empty_categories(self) -> int:
        return self.responses.empty_categories

    @property
    def answers(self) -> Responses:
        """Return `responses`, for code that serves ordinal items alone."""
        assert isinstance(self.responses, Responses)
        return self.responses

    @property
    def continuous(self) -> ContinuousSample:
        """Return `responses`, for code that serves ml alone."""
        assert isinstance(self.responses, ContinuousSample)
        return self.responses

    @property
    def deviance(self) -> float:
        """-2 ln L."""
        return -2 * self.loglik

    @cached_property
    def effective_parameters(self) -> float:
        """Return their number, times their mean design effect if there is a design."""
        if not self.design:
            return len(self.estimates)
        if np.isnan(self.covariance).any():
            return nan
        return float(np.linalg.solve(self.inverse_information, self.covariance).trace())

    @property
    def aic(self) -> float:
        """Under a design, it is Lumley and Scott's (2015)."""
        return self.deviance + 2 * self.effective_parameters

    @property
    def bic(self) -> float:
        return nan if self.design else self.deviance + log(self.n) * len(self.estimates)

    def contents(self) -> dict[str, Any]:
        return {entry.name: getattr(self, entry.name) for entry in fields(Solution)}
