"""Choose the cheapest integration whose error is shown to be within the tolerances."""

from dataclasses import replace
from functools import partial

from aqcfa.data.responses import Responses
from aqcfa.estimation.options import Options
from aqcfa.estimation.quadrature.boundary import fit_with_boundary
from aqcfa.estimation.quadrature.fitting import (
    concluded,
    fit_at_order,
    with_sandwich_errors,
)
from aqcfa.estimation.quadrature.objective import Objective, Point
from aqcfa.estimation.quadrature.optimiser import Manner, maximise
from aqcfa.estimation.quadrature.restating import (
    by_centred_covariates,
    by_markers_below,
    on_the_scale_of,
)
from aqcfa.estimation.quadrature.search import ESTIMATE_TOLERANCE, SE_TOLERANCE, Search, shift
from aqcfa.estimation.quadrature.start import start_values
from aqcfa.estimation.quadrature.summed import groups_of
from aqcfa.estimation.runs import Run, Step, by_unit_variances, room
from aqcfa.estimation.solution import Settling, Solution
from aqcfa.model.table import Array, Model
from aqcfa.threads import blas_on_one_thread

# A failure is the data's, and not the integral's, if the log-likelihood is within this of right.
_ROUGHLY_RIGHT = 0.5
# It finds the optimum to a thousandth of a standard error, and its information is costly.
_MANNER = Manner(
    stationary=1e-6, rapid=0.7, rounding=1e-10, least_room=0.3, negligible_gain=0.01, memory=3
)
_STRICTEST, _SHORT_STEP = 5e-10, ESTIMATE_TOLERANCE / 5
_STEPS_BETWEEN_CHECKS, _LAST_STEPS = 16, 4


def fit_by_quadrature(model: Model, responses: Responses, options: Options) -> Solution:
    def fit_centred(centred: Responses) -> Solution:
        return fit_with_boundary(model, partial(_fit, responses=centred, options=options))

    return by_centred_covariates(model, responses, fit_centred)


def _fit(model: Model, responses: Responses, options: Options) -> Solution:
    def fit(model: Model) -> Solution:
        if options.quadrature == "auto" or options.quadrature is None:
            return by_markers_below(
                model, responses, partial(_fit_until_settled, responses=responses, options=options)
            )
        return fit_at_order(model, responses, options, options.quadrature)

    def resume(twin: Solution, estimates: Array) -> Solution:
        if twin.settling or not twin.quadrature:  # what was shown accurate is the twin's
            return on_the_scale_of(model, twin, estimates)
        rescaled = fit_at_order(model, responses, options, twin.quadrature, twin, estimates)
        if rescaled.status != "converged":
            return rescaled
        return replace(rescaled, status=twin.status, message=twin.message)

    solution = by_unit_variances(model, fit, resume)
    return with_sandwich_errors(solution) if options.se == "sandwich" else solution


def loglik_margin(fit: Solution) -> float:
    """Return how wrong the log-likelihood may be. A fixed order's sum is taken as right."""
    if fit.settling is None:
        return 0.0
    return fit.settling.loglik_change * (2 if fit.settling.settled else 10)


def accurate_objective(model: Model, responses: Responses, estimates: Array) -> Objective:
    """Return one group's objective that meets the tolerance here, or else the best there is."""
    search = Search(model, responses, True)
    search.first_adequate(estimates)
    return groups_of(search.objective)[0]


@blas_on_one_thread
def _fit_until_settled(model: Model, responses: Responses, options: Options) -> Solution:
    search = Search(model, responses, options.estimator == "aq")
    start = start_values(model, responses)
    manner, spent, trace, orders = _MANNER, 0, tuple[Step, ...](), []
    point, guess = search.begin(start)
    while True:
        objective, rule = search.objective, search.objective.integration
        steps = _STEPS_BETWEEN_CHECKS // (1 + bool(rule.outer_points))
        steps = min(options.max_iterations - spent, steps)
        run = maximise(objective, point, steps, guess, manner)
        spent, trace = spent + run.iterations, trace + run.trace
        orders.append(rule.points)
        is_improper, goes_on = room(model, run.estimates) < 1, run.ending == "iteration_limit"
        failed = is_improper or run.ending != "stationary"
        errors, information = search.errors(point := Point(*run[:4]), at_optimum=not failed)
        roughly_right = errors.total.loglik < _ROUGHLY_RIGHT
        if (is_improper and roughly_right) or (goes_on and spent == options.max_iterations):
            break
        may_tighten = not failed and errors.settled and manner.stationary > _STRICTEST
        best = replace(point, information=information)
        if may_tighten and shift(model, best, best.gradient) > _SHORT_STEP:
            # Where the data say next to nothing, a thousandth of a standard error is still far.
            manner, guess = manner._replace(stationary=manner.stationary / 100), information
            continue
        # Steps that gain less than the nodes' error only chase that error.
        is_lost = goes_on and _last_gain(run) < errors.of_order.loglik
        improved = is_lost and search.advance(to_another_method=False)
        improved = improved or search.improve(errors.of_loglik if goes_on else errors)
        if not (improved or goes_on):
            break
        guess = None if failed else information
        if improved:
            is_known = (
                errors.of_loglik.settled and search.objective.integration.method == rule.method
            )
            # Too few points can let a steep item run away, and then its estimates are of no use.
            point = search.resume(start if is_improper else run.estimates, is_known)

    run = run._replace(information=information, iterations=spent, trace=trace)
    settled, total = errors.settled, errors.total
    settling = Settling(tuple(dict.fromkeys(orders)), total.loglik, total.estimate, settled)
    fit = replace(concluded(objective, responses, options, run), settling=settling)
    if settled or (failed and roughly_right):
        return fit
    message = (
        f"{fit.message} The integral was not shown to be within tolerance at "
        f"{objective.integration}. Its error may be {total.loglik:.2g} in the log-likelihood "
        f"and {total.estimate:.2g} in a standardized estimate"
        + (f", and {total.se:.1%} in a standard error." if total.se > SE_TOLERANCE / 2 else ".")
    )
    return replace(
        fit,
        status="unsettled" if fit.status == "converged" else fit.status,
        message=message.strip(),
    )


def _last_gain(run: Run) -> float:
    return run.height - run.trace[-_LAST_STEPS:][0].loglik
