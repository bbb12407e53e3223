"""Branch-free exponentials and the normal tail, accurate to a few units in the last place."""

import math

import numpy as np
from numpy.typing import NDArray

from aqcfa.kernels.compilation import inline
from aqcfa.kernels.lanes import Lanes, by_precision, low_bits_as_exponent, minimum, where

_LOG2_E = 1.0 / math.log(2.0)
# log 2 in two parts, the first so short that a whole multiple of it is exact.
_LOG_2_HEAD = 0.693145751953125
_LOG_2_TAIL = 1.4286068203094173e-06
# Adding this rounds to a whole number and leaves it, plus the exponent bias, in the low bits.
_ROUNDER, _SINGLE_ROUNDER = 1.5 * 2.0**52 + 1023.0, 1.5 * 2.0**23 + 127.0

# From tools/coefficients.py, highest power first.
_EXPM1_OVER_X = np.array([
    2.510520637395701e-08, 2.7626357241447223e-07, 2.7557255425746435e-06, 2.4801504346997686e-05,
    0.00019841269874800493, 0.0013888888932488599, 0.008333333333326141, 0.04166666666657314,
    0.1666666666666667, 0.5000000000000006, 1.0,
])  # fmt: skip
_MILLS_NUMERATOR = np.array([
    0.9999999999999996, 25.399498704113235, 319.04674845787906, 2553.755872580957,
    14219.493636584655, 56852.95508304661, 163088.50869337068, 324678.59169747046,
    410510.2646119146, 255807.40230047837,
])  # fmt: skip
_MILLS_DENOMINATOR = np.array([
    1.0, 25.39949870411224, 320.04674845828646, 2579.155371220724, 14536.540390314442,
    59355.91169705458, 176679.91743471147, 376677.8291415548, 548279.7349011317,
    490391.85240740376, 204104.77683463914,
])  # fmt: skip
_SINGLE_EXPM1_OVER_X = np.array([0.0013933641, 0.0083691485, 0.041666465, 0.16666505, 0.5, 1.0])
_SINGLE_MILLS_NUMERATOR = np.array([1.0, 8.9103876, 37.331069, 83.833362, 88.326563])
_SINGLE_MILLS_DENOMINATOR = np.array([1.0, 8.9104073, 38.32965, 92.782374, 123.11996, 70.474398])


@inline
def _polynomial(coefficients: NDArray[np.float64], x: Lanes) -> Lanes:
    """Sum the even and the odd powers side by side, which halves the wait for each product."""
    square, last = x * x, len(coefficients) - 1
    first, second = (
        coefficients[0] * square + coefficients[2],
        coefficients[1] * square + coefficients[3],
    )
    for k in range(4, last, 2):
        first, second = first * square + coefficients[k], second * square + coefficients[k + 1]
    if last % 2:
        return first * x + second
    return (first * x + second) * x + coefficients[last]


@inline
def exp_and_expm1(x: Lanes) -> tuple[Lanes, Lanes]:
    """Return e^x and e^x - 1, where they are finite. Far below 0, e^x is exactly 0."""
    rounder = by_precision(x, _ROUNDER, _SINGLE_ROUNDER)
    rounded = x * _LOG2_E + rounder
    whole = rounded - rounder
    vanishes = x < by_precision(x, -700.0, -40.0)
    rest = where(vanishes, 0.0, x - whole * _LOG_2_HEAD - whole * _LOG_2_TAIL)
    power = where(vanishes, 0.0, low_bits_as_exponent(rounded))
    excess = rest * _polynomial(by_precision(x, _EXPM1_OVER_X, _SINGLE_EXPM1_OVER_X), rest)
    return power * excess + power, power * excess + (power - 1.0)


@inline
def exp(x: Lanes) -> Lanes:
    return exp_and_expm1(x)[0]


@inline
def mills_ratio(x: Lanes) -> Lanes:
    """Return the normal upper tail over the normal density, for x from 0 to far past any use."""
    x = minimum(x, by_precision(x, 1e30, 1e7))
    numerator = by_precision(x, _MILLS_NUMERATOR, _SINGLE_MILLS_NUMERATOR)
    denominator = by_precision(x, _MILLS_DENOMINATOR, _SINGLE_MILLS_DENOMINATOR)
    return _polynomial(numerator, x) / _polynomial(denominator, x)
