"""Spot codes that are no answers, such as 99, -1 or 0 beside 1 to 5."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping
from itertools import chain, combinations, pairwise
from statistics import NormalDist
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from aqcfa.data.ordering import end_order
from aqcfa.kernels.layout import MISSING
from aqcfa.threads import blas_on_one_thread

_STEPS_BEYOND = 3
_RARER = 25
_SOMEWHAT_RARER = 5
_MAX_TAIL = 0.1  # farther from a scale's end, normal scores do not predict positions
_MAX_EXTREMITY = 1.5
_FEWEST_PEOPLE = 20  # for a z to be roughly normal
_POOLED_Z, _ITEM_Z = 3.0, 4.5  # benchmarks/false_alarms.py measures what these cost
_END_LOG_RATIO = 6.0
_ZERO_LOG_RATIO = 3.5
# Codes by custom used for "no answer". That every item has one does not put it on the scale.
_CUSTOMARY = re.compile(r"-\d+|[7-9]|9+[5-9]|([6-8])\1+")


Found: TypeAlias = dict[int, list[int]]  # an item's position, and its suspect codes


class Coded(NamedTuple):
    ranks: NDArray[np.int8]  # [row, item]
    counts: dict[int, dict[int, int]]  # by position of an item without levels: its codes, rising

    def without(self, found: Found) -> "Coded":
        ranks, counts = self.ranks.copy(), dict(self.counts)
        for j, codes in found.items():
            kept = np.array([code not in codes for code in counts[j]])
            ranks[:, j] = np.append(np.where(kept, kept.cumsum() - 1, MISSING), MISSING)[
                ranks[:, j]
            ]
            counts[j] = {code: count for code, count in counts[j].items() if code not in codes}
        return Coded(ranks, counts)


@blas_on_one_thread
def find_stray_codes(coded: Coded) -> dict[str, Found]:
    """Return the codes that seem to be no responses, by the evidence against them."""
    suspects: dict[str, Found] = {}
    for evidence, find_codes in _CHECKS.items():
        while found := find_codes(coded):  # one code can hide another
            for j, codes in found.items():
                suspects.setdefault(evidence, {}).setdefault(j, []).extend(codes)
            coded = coded.without(found)
    return suspects


def _far_codes(coded: Coded) -> Found:
    users = Counter(chain.from_iterable(coded.counts.values()))
    shared = [c for c, count in users.items() if 2 * count > len(coded.counts) and _is_plain(c)]
    shared = _core(sorted(shared))
    odd = {j: counts for j, counts in coded.counts.items() if list(counts) != shared}
    return {j: far for j, counts in odd.items() if (far := _strays(counts, shared))}


def _negative_codes(coded: Coded) -> Found:
    """A scale around 0 mirrors its positive codes, and does so in most of the items on it."""
    reaching = {j: counts for j, counts in coded.counts.items() if counts and max(counts) > 0}
    if not (signed := {j: counts for j, counts in reaching.items() if min(counts) < 0}):
        return {}
    used = {code for counts in signed.values() for code in counts}
    tops, signed_tops = (Counter(map(max, some.values())) for some in (reaching, signed))
    return {
        j: [code for code in counts if code < 0]
        for j, counts in signed.items()
        if not _has_wide_steps(list(counts))
        and (
            any(code > 0 and -code not in used for code in counts)
            or 2 * signed_tops[max(counts)] < tops[max(counts)]
        )
    }


def _has_wide_steps(codes: list[int]) -> bool:
    """Nobody marks a missing answer by -10 beside 0, 10 and 20."""
    steps = {high - low for low, high in pairwise(codes)}
    return len(codes) > 2 and len(steps) == 1 and steps != {1}


def _rare_zeros(coded: Coded) -> Found:
    """Pool the items that have the same highest code. A row of zeros may be a skipped page."""
    scales: dict[int, list[int]] = {}
    for j, counts in coded.counts.items():
        if 1 in counts and min(counts) >= 0 and max(counts) > 1:
            scales.setdefault(max(counts), []).append(j)
    if not (with_zero := [j for scale in scales.values() for j in scale if 0 in coded.counts[j]]):
        return {}
    zeros = coded.ranks[:, with_zero] == 0
    zeros[zeros.sum(axis=1) == np.maximum((coded.ranks != MISSING).sum(axis=1), 2)] = False
    of_item = dict(zip(with_zero, zeros.sum(axis=0).tolist(), strict=True))
    found: Found = {}
    for scale in scales.values():
        tested = [j for j in scale if j in of_item]
        zero_count = sum(of_item[j] for j in tested)
        rarity = sum(coded.counts[j][1] for j in scale) / (1 + zero_count)
        if rarity > _RARER or (rarity > _SOMEWHAT_RARER and _are_zeros_average(coded, tested)):
            found |= {j: [0] for j in tested}
    return found


def _are_zeros_average(coded: Coded, tested: list[int]) -> bool:
    """Say whether those who gave 0 are more like the average respondent than like a normal tail."""
    total = sum(sum(coded.counts[j].values()) for j in tested)
    if not tested or len(coded.ranks) < _FEWEST_PEOPLE:
        return False
    zeros, ones = (sum(coded.counts[j][code] for j in tested) / total for code in (0, 1))
    if zeros + ones > _MAX_TAIL:
        return False
    quantile = NormalDist().inv_cdf
    extremity = min(quantile(zeros / 2) / quantile(zeros + ones / 2), _MAX_EXTREMITY)
    order = end_order(coded.ranks, dict.fromkeys(tested, 1), -1, extremity)
    return order.log_likelihood_ratio > _ZERO_LOG_RATIO


def _disordered_ends(coded: Coded) -> Found:
    """Try each end code, and then each with the next one: 6 may be "don't know" and 7 "refused"."""
    if len(coded.ranks) < _FEWEST_PEOPLE:
        return {}
    ordered: set[tuple[int, int]] = set()  # the sides and items whose very end is clearly in order
    for depth in (1, 2):
        if len(ordered) == 2 * len(coded.counts):
            break
        worst: tuple[float, Found] = (math.inf, {})
        for (side, code), neighbours in _ends(coded, depth).items():
            if ordered.issuperset(ends := [(side, j) for j in neighbours]):
                continue
            order = end_order(coded.ranks, neighbours, side)
            ordered.update(ends if order.pooled > _POOLED_Z else ())
            # Once the items agree, only one that clearly has the code in order is spared.
            limit = _ITEM_Z if order.pooled < -_POOLED_Z else -_ITEM_Z
            if limit < 0 and order.log_likelihood_ratio > _END_LOG_RATIO:
                limit = math.inf  # those who give the code to many items have a large z in each
            found = {
                j: [other for other in coded.counts[j] if side * (other - code) >= 0]
                for j, z in order.by_item.items()
                if z < limit
            }
            if found and (lowest := min(order.pooled, *order.by_item.values())) < worst[0]:
                worst = lowest, found
        if worst[1]:
            return worst[1]
    return {}


def _ends(coded: Coded, depth: int) -> dict[tuple[int, int], dict[int, int]]:
    """Return the items' neighbouring ranks, by the side and the innermost code of their ends."""
    ends: dict[tuple[int, int], dict[int, int]] = {}
    for j, counts in coded.counts.items():
        codes, sizes = list(counts), list(counts.values())
        if len(codes) > 2 * depth:
            for side, first in (1, len(codes) - depth), (-1, depth - 1):
                if 2 * sum(sizes[first::side]) <= sum(sizes):
                    ends.setdefault((side, codes[first]), {})[j] = first - side
    return ends


_CHECKS: dict[str, Callable[[Coded], Found]] = {
    "Some codes lie far beyond the scale that the items share": _far_codes,
    "Some codes are negative, beside a positive scale": _negative_codes,
    "Beside a scale from 1, the code 0 is far rarer than 1": _rare_zeros,
    "Some end codes are out of order, as the respondents who gave them have less extreme "
    "responses to the other items than those who gave the next code": _disordered_ends,
}


def _is_plain(code: int) -> bool:
    return not _CUSTOMARY.fullmatch(str(code))


def _core(codes: list[int]) -> list[int]:
    """Return the densest run of codes that stands well apart from the others, or else them all."""
    gaps = [math.inf, *(high - low for low, high in pairwise(codes)), math.inf]
    runs = []
    for first, last in combinations(range(len(codes)), 2):
        step = max(gaps[first + 1 : last + 1])
        # Two codes alone say little about the step: 1, 2, 5 is a scale, and 0, 1, 50 is not.
        apart = _STEPS_BEYOND if last - first > 1 else _STEPS_BEYOND**2
        if min(gaps[first], gaps[last + 1]) >= apart * step:
            runs.append((step, first - last, codes[first : last + 1]))
    return min(runs)[2] if runs else codes


def _strays(codes: Mapping[int, int], shared: list[int]) -> list[int]:
    if len(codes) < 2:
        return []
    sign = -1 if max(codes) <= 0 else 1  # an item may have been reversed by negating it
    scale, plain = shared, [code for code in codes if _is_plain(sign * code)]
    if len(shared) < 2 or (len(plain) > 1 and len(codes.keys() & shared) < 2):
        # The item is on a scale of its own.
        scale = plain if len(plain) > 1 else sorted(codes, key=codes.__getitem__)[-2:]
    low, high = min(scale), max(scale)
    step = (high - low) / (len(scale) - 1)
    # A longer scale runs on from the shared one in single steps.
    for code in sorted(codes):
        high = max(high, code) if code <= high + step else high
    for code in sorted(codes, reverse=True):
        low = min(low, code) if code >= low - step else low
    return [code for code in sorted(codes) if max(low - code, code - high) >= _STEPS_BEYOND * step]
