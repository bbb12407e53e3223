"""Covariances of functions that each depend on two of many correlated normal variables.

Such a function lives on a *plane*, and is expanded in the products h_a(x) h_b(y) of normalised
Hermite polynomials in that plane's two orthonormal coordinates. As in Mehler's formula, terms of
different degrees a + b are uncorrelated. Those of degree n have the covariance

    [s^b t^b'] (r_xx + r_xy t + r_yx s + r_yy s t)^n / sqrt(C(n, b) C(n, b')),

where r holds the correlations between two planes' coordinates. So the cost does not depend on the
number of variables, and a truncated result is still positive semidefinite.
"""

import numpy as np
from scipy.special import binom

from aqcfa.model.table import Array, Indices
from aqcfa.progress import advance

_LARGEST_BUNDLE = 256
_VALUES_AT_ONCE = 2**18


def plane_covariances(coefficients: Array, planes: Indices, axes: Array) -> Array:
    """`coefficients` is [function, a, b], and `axes` is [plane, coordinate, variable]."""
    count, degree = len(coefficients), coefficients.shape[1] - 1
    members = _bundles(planes)
    of_degree, b = (part[1:] for part in np.tril_indices(degree + 1))
    terms = coefficients[:, of_degree - b, b] / np.sqrt(binom(of_degree, b))
    terms, bundle_axes = terms[members], axes[planes[members[:, 0]]]
    result = np.empty((count, count))
    size = members.shape[1]
    step = max(_VALUES_AT_ONCE // (size * max(size, terms.shape[2] // 4) + degree**2), 1)
    total = len(members) * (len(members) + 1) // 2
    for start in range(0, total, step):
        pairs = np.arange(start, min(start + step, total))
        first = ((np.sqrt(8 * pairs + 1) - 1) // 2).astype(np.intp)
        second = pairs - first * (first + 1) // 2
        between = np.einsum("kcv,kdv->cdk", bundle_axes[first], bundle_axes[second])
        blocks = _carried(terms[first], between, degree) @ terms[second].swapaxes(1, 2)
        rows, columns = members[first, :, None], members[second, None, :]
        result[rows, columns] = result[columns, rows] = blocks
        advance("test of fit", len(pairs) / total)
    return result


def _bundles(planes: Indices) -> Indices:
    """Cut each plane's functions into rows of one length. A short row repeats its last."""
    order, sizes = np.argsort(planes, kind="stable"), np.bincount(planes)
    size = min(int(np.median(sizes)), _LARGEST_BUNDLE)
    ends = np.cumsum(sizes)
    starts = np.flatnonzero((np.arange(len(order)) - np.repeat(ends - sizes, sizes)) % size == 0)
    last = np.repeat(ends - 1, sizes)[starts]
    return np.asarray(order[np.minimum(starts[:, None] + np.arange(size), last[:, None])])


def _carried(terms: Array, between: Array, degree: int) -> Array:
    """Multiply [pair, function, term] by the covariances of two planes' terms."""
    result, power, start = np.empty_like(terms), np.ones((1, 1, len(terms))), 0
    for n in range(1, degree + 1):
        lower, power = power, np.zeros((n + 1, n + 1, len(terms)))
        for i, j in np.ndindex(2, 2):
            power[i : n + i, j : n + j] += between[i, j] * lower
        span, start = slice(start, start + n + 1), start + n + 1
        result[..., span] = terms[..., span] @ np.ascontiguousarray(power.transpose(2, 0, 1))
    return result
