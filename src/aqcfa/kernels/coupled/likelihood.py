"""The coupled log-likelihood of a data set, with its gradient and Hessian."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aqcfa.kernels.arrays import LaneArray, by_lane, zeros
from aqcfa.kernels.compilation import entry_point, routine
from aqcfa.kernels.coupled.correction import DEGREE, correct_pairs, expand, neglected, new_expansion
from aqcfa.kernels.coupled.hessian import Directions, assemble_hessian, new_curvature, times_vectors
from aqcfa.kernels.coupled.propagation import new_normal, propagate
from aqcfa.kernels.coupled.response import Response, invert_response, new_response, respond
from aqcfa.kernels.coupled.sites import CENTRE, SPREAD, STATE_SIZE, Rules, Sites, new_sites
from aqcfa.kernels.lanes import WIDTH
from aqcfa.kernels.layout import LOWER, UPPER, Layout
from aqcfa.kernels.mode import Terms
from aqcfa.kernels.patterns import Output, Patterns, add_half_hessian, add_scores, read_slots


class SitePrior(NamedTuple):
    means: NDArray[np.float64]  # [block, site, lane]
    covariances: NDArray[np.float64]
    directions: Directions  # their derivatives go to the last of the values


class Settings(NamedTuple):
    adapting: bool  # whether the nodes may move
    degree: int  # of the correction; below 3 there is none


@routine
def _item_scores(
    layout: Layout, rules: Rules, sites: Sites, response: Response, scores: LaneArray
) -> None:
    for j in range(len(layout.link)):
        s = layout.level[j]
        lower = upper = by_z = 0.0
        for i in range(rules.points[s]):
            low, high = (
                response.weights[s, i] * sites.score[j, LOWER, i],
                response.weights[s, i] * sites.score[j, UPPER, i],
            )
            lower, upper, by_z = lower + low, upper + high, by_z + (low + high) * rules.nodes[s, i]
        scores[3 * j], scores[3 * j + 1] = lower, upper
        scores[3 * j + 2] = sites.state[s, CENTRE] * (lower + upper) + sites.state[s, SPREAD] * by_z


@routine
def _direction_scores(
    directions: Directions, response: Response, work: LaneArray, scores: LaneArray
) -> None:
    times_vectors(response.by_prior, directions.vectors, work)
    for m in range(len(scores)):
        left, right, total = directions.vectors[directions.left[m]], work[directions.right[m]], 0.0
        for s in range(len(left)):
            if left[s]:
                total += left[s] * right[s]
        scores[m] = total


@entry_point
def evaluate_coupled(
    layout: Layout,
    rules: Rules,
    values: NDArray[np.float64],
    prior: SitePrior,
    patterns: Patterns,
    settings: Settings,
    states: NDArray[np.float64],
    output: Output,
    sizes: NDArray[np.float64],
) -> None:
    """Evaluate the patterns, starting from `states`, as [block, site, STATE_SIZE, lane].

    The posterior is given as the gradient by the prior's mean, and twice that by its covariances.
    Unless it is empty, `sizes` gets each pattern's correction and the two parts of what it
    neglects, as [block, 3, lane].
    """
    count, points, directions = len(prior.covariances), rules.nodes.shape[1], prior.directions
    terms, of_items = (
        Terms(zeros((len(layout.link), 2)), zeros((len(layout.link), 1))),
        len(layout.role),
    )
    slots, vectors = of_items + len(directions.left), len(directions.vectors)
    sites, normal = new_sites(len(layout.link), count, points), new_normal(count)
    expansion, response = new_expansion(count, points), new_response(count, points)
    curvature = new_curvature(slots if output.half_hessian.size else 0, count, points, vectors)
    scores, results = zeros((slots,)), zeros((4,))
    positions = np.empty((WIDTH, slots), np.uintp)
    for lane in range(WIDTH):
        for slot in range(of_items, slots):
            positions[lane, slot] = len(values) - slots + slot

    state = by_lane(sites.state)
    for block in range(len(states)):
        read_slots(layout, values, patterns, block, terms, positions)
        for s in range(count):
            for lane in range(WIDTH):
                by_lane(normal.mean)[s, lane] = prior.means[block, s, lane]
                for k in range(STATE_SIZE):
                    state[s, k, lane] = states[block, s, k, lane]
        loglik = propagate(
            layout, rules, terms, prior.covariances, sites, normal, settings.adapting
        )
        expand(rules, sites, normal, expansion)
        if sizes.size:
            results[0] = correct_pairs(expansion, DEGREE)
            results[1], results[2] = neglected(expansion)
        results[3] = loglik + correct_pairs(expansion, settings.degree)
        respond(rules, sites, normal, expansion, response)
        _item_scores(layout, rules, sites, response, scores)
        _direction_scores(directions, response, curvature.passed, scores[of_items:])
        add_scores(layout, patterns, block, scores, positions, output)
        for lane in range(WIDTH):
            output.logliks[block, lane] = by_lane(results)[3, lane]
            for k in range(3 if sizes.size else 0):
                sizes[block, k, lane] = by_lane(results)[k, lane]
            for s in range(count):
                for k in range(STATE_SIZE):
                    states[block, s, k, lane] = state[s, k, lane]
            for s in range(count if output.posterior.size else 0):
                output.posterior[block, lane, s, 0] = by_lane(response.by_mean)[s, lane]
                for t in range(count):
                    output.posterior[block, lane, s, 1 + t] = by_lane(response.by_prior)[s, t, lane]
        if output.half_hessian.size:
            invert_response(expansion, response.inverse)
            assemble_hessian(layout, rules, directions, sites, expansion, response, curvature)
            add_half_hessian(
                layout, patterns, block, curvature.local, positions, output.half_hessian
            )
