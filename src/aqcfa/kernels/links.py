"""The probability of one answer, P = F(upper + shift) - F(lower + shift), under each link.

P comes as `scale * exp(exponent)` with a scale of moderate size, so that nothing underflows
however far into a tail the answer lies, and no logarithm is needed.
"""

import math
from typing import NamedTuple

from aqcfa.kernels.compilation import inline
from aqcfa.kernels.lanes import Lanes, by_precision, maximum, minimum, where
from aqcfa.kernels.layout import CLOGLOG, LOGIT, PRIOR, PROBIT
from aqcfa.kernels.special import exp, exp_and_expm1, mills_ratio

_NORMAL_PEAK = 1.0 / math.sqrt(2.0 * math.pi)


class Answer(NamedTuple):
    exponent: Lanes
    scale: Lanes
    lower_score: Lanes  # d log P / d lower
    upper_score: Lanes
    lower_decay: Lanes  # d log f / du at the lower end, f being the link's density
    upper_decay: Lanes


class Term(NamedTuple):
    """An `Answer` with the `concavity` of each score: its derivative in the shift."""

    exponent: Lanes
    scale: Lanes
    lower_score: Lanes
    upper_score: Lanes
    lower_concavity: Lanes
    upper_concavity: Lanes
    lower_decay: Lanes
    upper_decay: Lanes


@inline
def _probit(lower: Lanes, upper: Lanes, shift: Lanes) -> Answer:
    low, high = lower + shift, upper + shift
    nearest = minimum(maximum(low, 0.0), high)
    low_density = _NORMAL_PEAK * exp(0.5 * (nearest - low) * (nearest + low))
    high_density = _NORMAL_PEAK * exp(0.5 * (nearest - high) * (nearest + high))
    low_tail = low_density * mills_ratio(abs(low))
    high_tail = high_density * mills_ratio(abs(high))
    scale = where(
        low > 0.0,
        low_tail - high_tail,
        where(high > 0.0, 1.0 - high_tail, high_tail) - low_tail,
    )
    inverse = 1.0 / scale
    exponent = -0.5 * nearest * nearest
    return Answer(exponent, scale, -low_density * inverse, high_density * inverse, -low, -high)


@inline
def _logit(lower: Lanes, upper: Lanes, shift: Lanes) -> Answer:
    # P = F(high) F(-low) (1 - e^(low - high)), and the last factor does not move with the shift.
    ratio, minus_width = exp_and_expm1(lower - upper)
    narrowness = -ratio / minus_width
    low, high = lower + shift, upper + shift
    low_odds, high_odds = exp(-abs(low)), exp(-abs(high))
    both = 1.0 / ((1.0 + low_odds) * (1.0 + high_odds))
    below = where(low > 0.0, 1.0, low_odds) * (1.0 + high_odds) * both
    above = where(high < 0.0, 1.0, high_odds) * (1.0 + low_odds) * both
    return Answer(
        minimum(high, 0.0) - maximum(low, 0.0),
        -minus_width * both,
        -below - narrowness,
        above + narrowness,
        1.0 - 2.0 * below,
        2.0 * above - 1.0,
    )


@inline
def _cloglog(lower: Lanes, upper: Lanes, shift: Lanes) -> Answer:
    # P = exp(-e^low) (1 - exp(e^low - e^high)). Far to the left log P is linear in the shift,
    # so that part of the shift goes straight to the exponent.
    far_left = minimum(upper + shift + by_precision(shift, 100.0, 20.0), 0.0)
    ceiling = by_precision(shift, 199.0, 20.0)  # powers of e^u up to the third must stay finite
    endless_hazard = math.exp(ceiling + 1.0)
    low, high = lower + shift, upper + shift - far_left
    # One hazard gives the other, since their ratio does not move with the shift.
    ratio, minus_width = exp_and_expm1(lower - upper)
    endless = high > ceiling
    hazard = exp(where(endless, minimum(low, ceiling), high))
    low_hazard = hazard * where(endless, 1.0, ratio)
    high_hazard = where(endless, endless_hazard, hazard)
    survives, minus_falls = exp_and_expm1(where(endless, -endless_hazard, hazard * minus_width))
    inverse = 1.0 / minus_falls
    return Answer(
        minimum(upper + shift, 0.0) - low_hazard,
        -minus_falls / minimum(high_hazard, 1.0),
        low_hazard * inverse,
        -high_hazard * survives * inverse,
        1.0 - low_hazard,
        1.0 - high_hazard,
    )


@inline
def _loglog(lower: Lanes, upper: Lanes, shift: Lanes) -> Answer:
    mirror = _cloglog(-upper, -lower, -shift)
    return Answer(
        mirror.exponent,
        mirror.scale,
        -mirror.upper_score,
        -mirror.lower_score,
        -mirror.upper_decay,
        -mirror.lower_decay,
    )


@inline
def _answer(link: int, lower: Lanes, upper: Lanes, shift: Lanes) -> Answer:
    if link == PROBIT:
        return _probit(lower, upper, shift)
    if link == LOGIT:
        return _logit(lower, upper, shift)
    if link == CLOGLOG:
        return _cloglog(lower, upper, shift)
    return _loglog(lower, upper, shift)


@inline
def _decay_derivatives(link: int, decay: Lanes) -> tuple[Lanes, Lanes]:
    """Return the second and third derivatives of log f, given its first."""
    if link == PROBIT:
        second, third = -1.0, 0.0
    elif link == LOGIT:
        second = 0.5 * (decay * decay - 1.0)
        third = decay * second
    elif link == CLOGLOG:
        second = third = decay - 1.0
    else:
        second, third = -decay - 1.0, decay + 1.0
    return second, third


@inline
def evaluate_term(link: int, lower: Lanes, upper: Lanes, shift: Lanes) -> Term:
    """Evaluate an item's answer, or with `PRIOR` the normal kernel exp(-shift^2 / 2)."""
    if link == PRIOR:
        zero = shift - shift
        return Term(-0.5 * shift * shift, zero + 1.0, zero, -shift, zero, zero - 1.0, zero, zero)
    answer = _answer(link, lower, upper, shift)
    score = answer.lower_score + answer.upper_score
    return Term(
        answer.exponent,
        answer.scale,
        answer.lower_score,
        answer.upper_score,
        answer.lower_score * (answer.lower_decay - score),
        answer.upper_score * (answer.upper_decay - score),
        answer.lower_decay,
        answer.upper_decay,
    )


@inline
def higher_derivatives(link: int, term: Term) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return the second derivatives in the shift of the lower and upper score, then the third.

    A score is +-f/P, so the derivative of its logarithm is its `rate`: its decay less d log P.
    """
    if link == PRIOR:
        zero = term.lower_score
        return zero, zero, zero, zero
    score = term.lower_score + term.upper_score
    concavity = term.lower_concavity + term.upper_concavity
    low_rate, high_rate = term.lower_decay - score, term.upper_decay - score
    low_first, low_second = _decay_derivatives(link, term.lower_decay)
    high_first, high_second = _decay_derivatives(link, term.upper_decay)
    low_change, high_change = low_first - concavity, high_first - concavity
    lower = term.lower_concavity * low_rate + term.lower_score * low_change
    upper = term.upper_concavity * high_rate + term.upper_score * high_change
    twist = lower + upper
    return (
        lower,
        upper,
        lower * low_rate
        + 2.0 * term.lower_concavity * low_change
        + term.lower_score * (low_second - twist),
        upper * high_rate
        + 2.0 * term.upper_concavity * high_change
        + term.upper_score * (high_second - twist),
    )
