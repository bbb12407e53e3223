"""How the fixed point responds to the values, and with that the corrected gradient.

Each site has two *statistics*, u and (u^2 - 1) / sqrt 2. Let their covariances be I + O under
the normal density, and I + D under the tilted ones. A change that moves their tilted means by a,
and their normal means by b, moves the cavities by Y (O a + b), where Y = (I - O D)^-1.
"""

from math import sqrt
from typing import NamedTuple

from aqcfa.kernels.arrays import LaneArray, zeros
from aqcfa.kernels.compilation import allocator, inline, routine
from aqcfa.kernels.coupled.correction import DEGREE, Expansion
from aqcfa.kernels.coupled.propagation import Normal
from aqcfa.kernels.coupled.sites import LINEAR, PRECISION, Rules, Sites
from aqcfa.kernels.expectations import clear
from aqcfa.kernels.lanes import Lanes, everywhere

HALF_ROOT = sqrt(0.5)
_MOST_SWEEPS = 50


class Response(NamedTuple):
    """Statistic l of site s has the index 2 s + l."""

    inverse: LaneArray  # Y
    weights: LaneArray  # [site, node]: the corrected posterior's
    residual: LaneArray  # [site]: the uncorrected gradient by the prior's mean
    passing: LaneArray  # [site, site]: P, the rates of the standardized means by the prior's
    by_mean: LaneArray  # [site]: the corrected gradient by the prior's mean
    by_prior: LaneArray  # [site, site]: and by its covariances, twice over
    # The correction's derivatives by the cavities and the stand-ins, and then by b.
    by_cavity: LaneArray
    by_stand_in: LaneArray  # [site], for the second statistic
    by_normal: LaneArray
    work: LaneArray  # [site, site]


@allocator
def new_response(sites: int, points: int) -> Response:
    return Response(
        zeros((2 * sites, 2 * sites)),
        zeros((sites, points)),
        zeros((sites,)),
        zeros((sites, sites)),
        zeros((sites,)),
        zeros((sites, sites)),
        zeros((2 * sites,)),
        zeros((sites,)),
        zeros((2 * sites,)),
        zeros((sites, sites)),
    )


@inline
def tilted_excess(expansion: Expansion, s: int) -> tuple[Lanes, Lanes]:
    """Return the entries of a site's block of D that are not 0: off the diagonal, and the last."""
    return HALF_ROOT * expansion.skews[s, 3], 0.5 * expansion.skews[s, 4]


@routine
def invert_response(expansion: Expansion, inverse: LaneArray) -> None:
    """Gauss-Jordan elimination. The matrix is near the identity, so it needs no pivoting."""
    for t in range(len(expansion.skews)):
        mixed, second = tilted_excess(expansion, t)
        for s in range(len(expansion.skews)):
            rho, unit = (
                expansion.correlation[s, t] * (0.0 if s == t else 1.0),
                1.0 if s == t else 0.0,
            )
            inverse[2 * s, 2 * t], inverse[2 * s, 2 * t + 1] = unit, -rho * mixed
            inverse[2 * s + 1, 2 * t] = -rho * rho * mixed
            inverse[2 * s + 1, 2 * t + 1] = unit - rho * rho * second
    for k in range(len(inverse)):
        pivot_row, pivot = inverse[k], 1.0 / inverse[k, k]
        pivot_row[k] = 1.0
        for j in range(len(inverse)):
            pivot_row[j] *= pivot
        for i in range(len(inverse)):
            if i != k:
                row, factor = inverse[i], inverse[i, k]
                row[k] = 0.0
                for j in range(len(inverse)):
                    row[j] -= factor * pivot_row[j]


@routine
def _list_influences(rules: Rules, sites: Sites, expansion: Expansion, response: Response) -> None:
    """Store in `weights` how a node's mass moves the correction, through its site's skews."""
    for s in range(len(expansion.skews)):
        skews, by_skew = expansion.skews[s], expansion.by_skew[s]
        constant = by_first = by_second = 0.0
        for degree in range(3, DEGREE + 1):
            constant -= by_skew[degree] * skews[degree]
            by_first -= by_skew[degree] * skews[degree - 1] * float(degree)
            by_second -= (
                by_skew[degree]
                * (skews[degree] + (degree - 1.0) * skews[degree - 2])
                * (0.5 * degree)
            )
        first = second = 0.0
        for i in range(rules.points[s]):
            values = expansion.polynomials[s, i]
            influence = constant + by_first * values[1] + by_second * values[2]
            for degree in range(3, DEGREE + 1):
                influence += by_skew[degree] * values[degree]
            response.weights[s, i] = influence
            first += sites.tilted[s, i] * influence * values[1]
            second += sites.tilted[s, i] * influence * values[2]
        response.by_cavity[2 * s], response.by_cavity[2 * s + 1] = first, HALF_ROOT * second


@inline
def _from_the_others(expansion: Expansion, vector: LaneArray, s: int) -> tuple[Lanes, Lanes]:
    """Return a site's two entries of O times the vector."""
    first, second = -vector[2 * s], -vector[2 * s + 1]
    for t in range(len(expansion.skews)):
        rho = expansion.correlation[s, t]
        first += rho * vector[2 * t]
        second += rho * rho * vector[2 * t + 1]
    return first, second


@routine
def _solve_adjoint(expansion: Expansion, given: LaneArray, solution: LaneArray) -> None:
    """Find Y' times `given`, by sweeps that converge as the propagation's do."""
    clear(solution)
    for _ in range(_MOST_SWEEPS):
        change = solution[0] - solution[0]
        for s in range(len(expansion.skews)):
            first, second = _from_the_others(expansion, solution, s)
            mixed, last = tilted_excess(expansion, s)
            first, second = (
                given[2 * s] + mixed * second,
                given[2 * s + 1] + mixed * first + last * second,
            )
            change += abs(first - solution[2 * s]) + abs(second - solution[2 * s + 1])
            solution[2 * s], solution[2 * s + 1] = first, second
        if everywhere(change < 1e-7):
            break


@routine
def _multiply(left: LaneArray, right: LaneArray, product: LaneArray) -> None:
    clear(product)
    for s in range(len(left)):
        for t in range(len(left)):
            factor, row, target = left[s, t], right[t], product[s]
            for u in range(len(left)):
                target[u] += factor * row[u]


@routine
def respond(
    rules: Rules, sites: Sites, normal: Normal, expansion: Expansion, response: Response
) -> None:
    """Carry the correction's derivatives back through the fixed point."""
    count, correlation, work = len(expansion.skews), expansion.correlation, response.work
    by_normal, by_cavity = response.by_normal, response.by_cavity
    _list_influences(rules, sites, expansion, response)
    _multiply(expansion.by_covariance, correlation, work)
    for s in range(count):
        total = 0.0
        for t in range(count):
            total += correlation[s, t] * work[t, s]
        response.by_stand_in[s] = total / HALF_ROOT
        mixed, second = tilted_excess(expansion, s)
        by_cavity[2 * s] += mixed * response.by_stand_in[s]
        by_cavity[2 * s + 1] += second * response.by_stand_in[s]
    _solve_adjoint(expansion, by_cavity, by_normal)

    for s in range(count):
        first, second = _from_the_others(expansion, by_normal, s)
        second += response.by_stand_in[s]
        for i in range(rules.points[s]):
            values = expansion.polynomials[s, i]
            change = response.weights[s, i] + first * values[1] + HALF_ROOT * second * values[2]
            response.weights[s, i] = sites.tilted[s, i] * (1.0 + change)
    _by_prior(sites, normal, expansion, response)


@routine
def _by_prior(sites: Sites, normal: Normal, expansion: Expansion, response: Response) -> None:
    count, passing, residual = len(expansion.skews), response.passing, response.residual
    for t in range(count):
        precision, deviation = sites.state[t, PRECISION], expansion.deviation[t]
        residual[t] = sites.state[t, LINEAR] - precision * normal.mean[t]
        total = 0.0
        for s in range(count):
            passing[s, t] = -expansion.correlation[s, t] * deviation * precision
            if s == t:
                passing[s, t] += 1.0 / deviation
            total += passing[s, t] * response.by_normal[2 * s]
        response.by_mean[t] = residual[t] + total
        expansion.by_covariance[t, t] += HALF_ROOT * response.by_normal[2 * t + 1]
    _multiply(expansion.by_covariance, passing, response.work)
    for s in range(count):
        stiffness, by_mean = sites.state[s, PRECISION] * expansion.deviation[s], response.by_mean[s]
        for t in range(s + 1):
            total = 0.0
            for u in range(count):
                total += passing[u, s] * response.work[u, t]
            product = by_mean * residual[t] + residual[s] * (response.by_mean[t] - residual[t])
            total = 2.0 * total + product - stiffness * passing[s, t]
            response.by_prior[s, t] = response.by_prior[t, s] = total
