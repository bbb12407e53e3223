"""What a summary or a report says about the error of a fixed number of quadrature points."""

from math import isnan

from aqcfa.display.formatting import format_estimate
from aqcfa.display.tables.table import number
from aqcfa.estimation.solution import Solution
from aqcfa.estimation.status import REGULAR_STATUSES
from aqcfa.inference.integration_error import estimate_integration_error
from aqcfa.inference.parameters import parameter_columns

_REMEDY = 'Use quadrature="auto" for results that you publish.'


def describe_integration_error(fit: Solution) -> list[str]:
    """Return one note, or none if there is no fixed number of points or both fits failed."""
    comparison = estimate_integration_error(fit)
    if comparison is None:
        return []
    option = f"quadrature={fit.quadrature}"
    if comparison.reference_status not in REGULAR_STATUSES:
        note = (
            f"With accurate integration this model ends {comparison.reference_status}, so "
            f"{option} may hide a fault. {comparison.reference_message} {_REMEDY}"
        )
        return [note] if fit.status == "converged" else []
    error = comparison.error
    sentences = [
        f'Estimated integration error of {option}, from a refit by aq with quadrature="auto": '
        f"{number(error.loglik, 2)} in the log-likelihood, and up to {number(error.estimate)} in a "
        "standardized estimate"
        + ("." if isnan(error.se) else f" and {error.se:.0%} in its standard error.")
    ]
    if comparison.reference_status == "unsettled":
        sentences.append("That refit is itself unsettled, so these figures are rough.")
    elif fit.status != "converged":
        sentences.append("That refit converges.")
    if comparison.is_accurate:
        return [" ".join(sentences)]
    columns = parameter_columns(fit)
    row = comparison.row
    name = " ".join(columns[key][row] for key in ("lhs", "op", "rhs")).strip()
    location = fit.model.where(fit.model.parameters[row].group)
    actual = format_estimate(columns["std"][row], columns["std_se"][row])
    reference = format_estimate(comparison.reference_std, comparison.reference_std_se)
    if actual != reference:
        sentences.append(f"Standardized, {name}{location} is {actual} here and {reference} there.")
    return [" ".join([*sentences, _REMEDY])]


def get_integration_warnings(fit: Solution) -> list[str]:
    """Return the note of `describe_integration_error` only if the error exceeds a tolerance."""
    comparison = estimate_integration_error(fit)
    return [] if comparison is None or comparison.is_accurate else describe_integration_error(fit)
