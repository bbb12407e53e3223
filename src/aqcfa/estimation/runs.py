"""What the two optimisers share: the record of a run, and the verdict on where it ended."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import numpy as np
from scipy.linalg.lapack import dposv

from aqcfa.estimation.status import Properness, Status
from aqcfa.model.blocks import Arrow, Symmetric, dense, invert, rescaled
from aqcfa.model.scaling import carry_over, scales_of, unit_variance_twin
from aqcfa.model.table import Array, Model

STATIONARY = 1e-8  # the bound on the decrement g' I^-1 g
# Past this, an estimate's variance over what it would be alone comes from a singular information.
_LARGEST_INFLATION = 1e10
# So does a standard error this large, on the standardized scale.
_LARGEST_ERROR = 1e3

Ending = Literal["stationary", "boundary", "iteration_limit", "stalled"]


class Step(NamedTuple):
    """The start of a run, or an accepted step."""

    quadrature: int
    loglik: float  # after it
    length: float
    decrement: float  # before it, by the information that it used
    exact: bool  # whether that information was computed there, and not an update or a guess


class Run(NamedTuple):
    """Where an optimiser ended, and why. The derivatives are of the whole sample."""

    estimates: Array
    height: float  # the log-likelihood, or minus half the chi-square
    gradient: Array
    information: Any  # an array, or for several groups an Arrow
    ending: Ending
    iterations: int
    trace: tuple[Step, ...] = ()


class Verdict(NamedTuple):
    estimates: Array  # with their conventional signs
    inverse_information: Array  # or NaN
    status: Status
    message: str


def solve(matrix: Symmetric, vector: Array) -> Array | None:
    """Solve a positive definite system, or return None if it is not one."""
    if isinstance(matrix, Arrow):
        return matrix.solve(vector)
    if not vector.size:
        return vector
    _, solution, failed = dposv(matrix.T, vector, lower=1)
    return None if failed else np.asarray(solution)


class _Ended(Protocol):
    @property
    def estimates(self) -> Array: ...


Ended = TypeVar("Ended", bound=_Ended)


def by_unit_variances(
    model: Model, fit: Callable[[Model], Ended], resume: Callable[[Ended, Array], Ended]
) -> Ended:
    """Fit the same model with unit variances, if there is one, and then resume on its scale.

    The loadings beside a weak marker are huge, and cannot pass through infinity to change sign.
    """
    ended = fit(twin := unit_variance_twin(model))
    return ended if twin is model else resume(ended, carry_over(twin, ended.estimates, model))


def judge(model: Model, run: Run, units: Array, objective: str, left_open: str = "") -> Verdict:
    """Give the first status that applies. `units` are the estimates' standardized units."""
    signs = scales_of(model).conventional_signs(run.estimates)
    information = rescaled(run.information, signs) if signs.min(initial=1) < 0 else run.information
    inverse = None if left_open else _regular_inverse(information, units)
    if inverse is None:
        inverse = np.full((model.free_count,) * 2, np.nan)
        if not left_open:
            flattest = np.linalg.eigh(dense(run.information) * np.outer(units, units))[1][:, 0]
            left_open = model.name_largest(flattest)

    status: Status = "converged"
    if message := describe_improper_values(model, run.estimates):
        status = "improper"
    elif run.ending != "stationary":
        where = f"The {objective} is steepest in {model.name_largest(run.gradient * units)}."
        status, message = "stalled", f"No step gains anything. {where}"
        if run.ending == "iteration_limit":
            status, message = run.ending, f"The iterations ran out before an optimum. {where}"
    elif left_open:
        status, message = "singular_information", f"The data do not determine {left_open}."
    return Verdict(run.estimates * signs, inverse, status, message)


def room(model: Model, estimates: Array) -> float:
    """Return the distance to the nearest edge in any group, such that below 1 is improper."""
    return min(Properness(group, estimates[indices]).room for group, indices in model.by_group)


def describe_improper_values(model: Model, estimates: Array) -> str:
    """Name what is improper in each group; the text is empty if nothing is."""
    by_group = (Properness(group, estimates[indices]).faults() for group, indices in model.by_group)
    return " ".join(
        f"Group {model.groups[g]}: {faults}" if model.groups else faults
        for g, faults in enumerate(by_group)
        if faults
    )


def _regular_inverse(information: Symmetric, units: Array) -> Array | None:
    if isinstance(information, Arrow):
        inverse = information.inverse()
    else:
        inverse = inverted[0] if (inverted := invert(information)) else None
    if inverse is None:
        return None
    variances = inverse.diagonal()
    inflated = variances * information.diagonal() > _LARGEST_INFLATION
    return None if (inflated | (variances > (_LARGEST_ERROR * units) ** 2)).any() else inverse
