"""Full-information maximum likelihood at one order of Gauss-Hermite quadrature."""

from dataclasses import replace

import numpy as np

from aqcfa.data.responses import Responses, code_answers
from aqcfa.errors import ModelError
from aqcfa.estimation.groups import gradient_covariance, samples_by_group
from aqcfa.estimation.integration import Integration
from aqcfa.estimation.options import Options
from aqcfa.estimation.quadrature.approach import approach
from aqcfa.estimation.quadrature.integrators import objective_for
from aqcfa.estimation.quadrature.optimiser import maximise
from aqcfa.estimation.quadrature.rules import check_order
from aqcfa.estimation.quadrature.start import start_values
from aqcfa.estimation.quadrature.summed import Likelihood, groups_of
from aqcfa.estimation.quadrature.trees import least_depth
from aqcfa.estimation.runs import Run, judge
from aqcfa.estimation.solution import Solution
from aqcfa.model.completion import complete
from aqcfa.model.identification import undetermined
from aqcfa.model.links import LINKS
from aqcfa.model.specification import specify
from aqcfa.model.table import Array, Model
from aqcfa.threads import blas_on_one_thread

_RUNAWAY = 0.01  # a sandwich variance below this share of the observed one
_PLATEAU = 3.0  # a loading's standard error, in standardized units
IMPOSSIBLE = "The data are all but impossible under the values that the model fixes."


@blas_on_one_thread
def fit_at_order(
    model: Model,
    responses: Responses,
    options: Options,
    points: int,
    after: Solution | None = None,
    estimates: Array | None = None,
) -> Solution:
    """`after` is an earlier fit whose iterations count, and `estimates` are the start values."""
    adaptive = options.estimator == "aq"
    check_order(points, least_depth(model, points), adaptive)

    objective = objective_for(
        model, responses, Integration("adaptive" if adaptive else "plain", int(points))
    )
    spent, trace = (after.iterations, after.trace) if after else (0, ())
    if estimates is not None:
        start, guess = objective.evaluate(estimates, information=True), None
    else:
        estimates = start_values(model, responses)
        start, guess, steps = approach(objective, estimates, options.max_iterations - spent)
        spent, trace = spent + len(steps[1:]), trace + steps
    if start is None:
        raise ModelError(IMPOSSIBLE)
    run = maximise(objective, start, options.max_iterations - spent, guess)
    whole = run._replace(iterations=spent + run.iterations, trace=trace + run.trace)
    return concluded(objective, responses, options, whole)


def concluded(objective: Likelihood, responses: Responses, options: Options, run: Run) -> Solution:
    model = objective.model
    units = objective.step_metric(run.estimates).diagonal() ** -0.5
    verdict = judge(model, run, units, "log-likelihood", _left_open(model, responses))
    if options.estimator == "gh" and verdict.status == "converged":
        # Between fixed nodes, a loading can run off to a plateau well before it is improper.
        loadings = model.indices[[p.op == "=~" and p.free for p in model.parameters]]
        errors = np.zeros(len(units))
        errors[loadings] = (np.sqrt(verdict.inverse_information.diagonal()) / units)[loadings]
        if (errors > _PLATEAU).any():
            verdict = judge(model, run, units, "log-likelihood", model.name_largest(errors))
    return Solution(
        model=model,
        responses=responses,
        options=options,
        **verdict._asdict(),
        covariance=verdict.inverse_information,
        se="observed",
        loglik=run.height,
        iterations=run.iterations,
        integration=objective.integration,
        trace=run.trace,
    )


def objective_of(fit: Solution) -> Likelihood:
    """Return the log-likelihood by a fit's rule."""
    assert fit.integration
    return objective_for(fit.model, fit.answers, fit.integration)


@blas_on_one_thread
def with_sandwich_errors(fit: Solution) -> Solution:
    """Put the people's gradient products between two inverses of the observed information."""
    model, inverse = fit.model, fit.inverse_information
    gradients = [
        group.pattern_gradients(fit.estimates[indices])
        for group, (_, indices) in zip(groups_of(objective_of(fit)), model.by_group, strict=True)
    ]
    products = model.over_groups(
        (lines.T * sample.counts) @ lines
        for lines, sample in zip(gradients, fit.answers.by_group, strict=True)
    )
    spread = products @ inverse
    # Where a loading has run off to a plateau, everybody's gradient vanishes, and the sandwich too.
    shares = (inverse * spread).sum(axis=0) / inverse.diagonal()
    if fit.design:
        spread = gradient_covariance(model, fit.answers, gradients.__getitem__) @ inverse
    covariance = inverse @ spread
    fit = replace(fit, covariance=(covariance + covariance.T) / 2, se="sandwich")
    if fit.status != "converged" or not (shares < _RUNAWAY).any():
        return fit
    message = f"The data do not determine {fit.model.name_largest(1 - np.minimum(shares, 1))}."
    unknown = np.full_like(fit.covariance, np.nan)
    return replace(fit, status="singular_information", message=message, covariance=unknown)


def load_kernels(coupled: bool = False) -> None:
    """Load the compiled kernels, or compile and cache them, by fitting the smallest of models."""
    responses = code_answers(["y"], [np.array([0.0, 1.0])], [None])
    model = complete(specify("F =~ 1*y", "variance"), "link", LINKS["probit"], (2,))
    fit_at_order(model, responses, Options(max_iterations=1), 5)  # in both precisions
    if coupled:
        objective_for(model, responses, Integration("coupled", 13)).evaluate(np.zeros(1))


def _left_open(model: Model, responses: Responses) -> str:
    together = [sample.pair_counts > 0 for sample in samples_by_group(model, responses)]
    if all(pairs.all() for pairs in together) or not (names := undetermined(model, *together)):
        return ""
    return f"{names}, as too few pairs of items were answered by the same person"
