"""What the integrators share: reading a block of patterns, and adding up its derivatives."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aqcfa.kernels.arrays import LaneArray, by_lane
from aqcfa.kernels.compilation import inline, routine
from aqcfa.kernels.expectations import clear
from aqcfa.kernels.lanes import WIDTH
from aqcfa.kernels.layout import CUT, MISSING, PRIOR, Layout
from aqcfa.kernels.mode import Terms

# Few enough rows to stay in the cache, and enough that no sum waits for the last pattern's.
_ROWS_AT_ONCE = 4


class Patterns(NamedTuple):
    answers: NDArray[np.int8]  # [block, lane, item]
    counts: NDArray[np.float64]  # [block, lane]
    regressors: NDArray[np.float64]  # [block, lane, regressor]


class Output(NamedTuple):
    """Each of the last three is skipped if it is empty."""

    logliks: NDArray[np.float64]  # [block, lane]
    gradient: NDArray[np.float64]  # [value]: added to
    half_hessian: NDArray[np.float64]  # [value, value]: added to; plus its transpose, the Hessian
    gradients: NDArray[np.float64]  # [block, lane, value]: added to, unweighted
    posterior: NDArray[np.float64]  # [block, lane, k, 1 + k]: first and second moments


@routine
def read_slots(
    layout: Layout,
    values: NDArray[np.floating],
    patterns: Patterns,
    block: int,
    terms: Terms,
    positions: NDArray[np.uintp],
) -> None:
    cuts, answers, regressors = (
        by_lane(terms.cuts),
        patterns.answers[block],
        patterns.regressors[block],
    )
    for j in range(len(layout.link)):
        item = layout.item[j]
        for slot in range(layout.first_slot[j], layout.first_slot[j + 1]):
            role, position = layout.role[slot], layout.position[slot]
            if role >= 0:
                terms.slopes[j, layout.depth[role]] = values[position]
                positions[:, slot] = position
                continue
            side = role - CUT
            for lane in range(WIDTH):
                answer = answers[lane, item]
                place = np.uintp(side if answer == MISSING else position + answer)
                positions[lane, slot], cuts[j, side, lane] = place, values[place]
            for c in range(regressors.shape[1]):
                for lane in range(WIDTH):
                    cuts[j, side, lane] += values[layout.regression[j] + c] * regressors[lane, c]


@routine
def add_scores(
    layout: Layout,
    patterns: Patterns,
    block: int,
    scores: LaneArray,
    positions: NDArray[np.uintp],
    output: Output,
) -> None:
    """Move each pattern's gradient from its slots to their values."""
    by_slot, regressors = by_lane(scores), patterns.regressors[block]
    for lane in range(WIDTH):
        count = patterns.counts[block, lane]
        for slot in range(len(scores)):
            output.gradient[positions[lane, slot]] += count * by_slot[slot, lane]
        for slot in range(len(scores) if output.gradients.size else 0):
            output.gradients[block, lane, positions[lane, slot]] += by_slot[slot, lane]
        for j in range(len(layout.link) if regressors.size else 0):
            for c in range(0 if layout.link[j] == PRIOR else regressors.shape[1]):
                cut = layout.first_slot[j]
                score = (by_slot[cut, lane] + by_slot[cut + 1, lane]) * regressors[lane, c]
                output.gradient[layout.regression[j] + c] += count * score
                if output.gradients.size:
                    output.gradients[block, lane, layout.regression[j] + c] += score


@inline
def _with_both_cuts(local: LaneArray, cut: int, slot: int, lane: int) -> float:
    entries = by_lane(local)
    return float(
        entries[min(cut, slot), max(cut, slot), lane]
        + entries[min(cut + 1, slot), max(cut + 1, slot), lane]
    )


@routine
def _add_regressions(
    layout: Layout,
    patterns: Patterns,
    block: int,
    local: LaneArray,
    positions: NDArray[np.uintp],
    half_hessian: NDArray[np.float64],
) -> None:
    for j in range(len(layout.link)):
        for lane in range(0 if layout.link[j] == PRIOR else WIDTH):
            cut, regressors = layout.first_slot[j], patterns.regressors[block, lane]
            count, rows = patterns.counts[block, lane], half_hessian[layout.regression[j] :]
            for slot in range(positions.shape[1]):
                entry = count * _with_both_cuts(local, cut, slot, lane)
                for c in range(len(regressors)):
                    rows[c, positions[lane, slot]] += entry * regressors[c]
            for k in range(j + 1):
                if layout.link[k] != PRIOR:
                    other = layout.first_slot[k]
                    entry = _with_both_cuts(local, cut, other, lane) + _with_both_cuts(
                        local, cut, other + 1, lane
                    )
                    entry *= 0.5 * count if k == j else count
                    for c in range(len(regressors)):
                        for e in range(len(regressors)):
                            rows[c, layout.regression[k] + e] += (
                                entry * regressors[c] * regressors[e]
                            )


@routine
def add_half_hessian(
    layout: Layout,
    patterns: Patterns,
    block: int,
    local: LaneArray,
    positions: NDArray[np.uintp],
    half_hessian: NDArray[np.float64],
) -> None:
    """Move each pattern's Hessian from its slots to their values, and leave `local` cleared."""
    if patterns.regressors.size:
        _add_regressions(layout, patterns, block, local, positions, half_hessian)
    entries, slots = by_lane(local), positions.shape[1]
    for slot in range(slots):
        local[slot, slot] *= 0.5
    for first in range(0, slots, _ROWS_AT_ONCE):
        for lane in range(WIDTH):
            count, places = patterns.counts[block, lane], positions[lane]
            for slot in range(first, min(first + _ROWS_AT_ONCE, slots)):
                row, target = entries[slot], half_hessian[places[slot]]
                for g in range(np.uintp(slot), np.uintp(slots)):
                    target[places[g]] += count * row[g, lane]
    for slot in range(len(local)):
        clear(local[slot, slot:])
