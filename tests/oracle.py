"""The model written out plainly, sharing no code with the package, to check the package against."""

from itertools import product

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import logsumexp, roots_hermite

ERRORS = {
    "probit": stats.norm,
    "logit": stats.logistic,
    "loglog": stats.gumbel_r,
    "cloglog": stats.gumbel_l,
}
LINKS = list(ERRORS)


def draw(seed, n, loadings, covariances, thresholds, link="probit", missing=0.0):
    """Draw answers from 1 up, in columns y1, y2, ..."""
    generator = np.random.default_rng(seed)
    loadings = np.asarray(loadings, float)
    factors = generator.multivariate_normal(np.zeros(loadings.shape[1]), covariances, n)
    latent = factors @ loadings.T + ERRORS[link].rvs(
        size=(n, len(loadings)), random_state=generator
    )
    answers = np.column_stack(
        [
            1.0 + np.searchsorted(cuts, column)
            for cuts, column in zip(thresholds, latent.T, strict=True)
        ]
    )
    answers[generator.random(answers.shape) < missing] = np.nan
    return pd.DataFrame(answers, columns=[f"y{j + 1}" for j in range(len(loadings))])


def log_joint(factors, row, loadings, covariances, thresholds, link):
    """Return log(P(row | factors) * density(factors)) for each row of `factors`."""
    error = ERRORS[link]
    total = stats.multivariate_normal(cov=covariances).logpdf(factors)
    for answer, slopes, cuts in zip(row, loadings, thresholds, strict=True):
        if not np.isnan(answer):
            ends = [-np.inf, *cuts, np.inf][int(answer) - 1 : int(answer) + 1]
            low, high = (end - factors @ slopes for end in ends)
            with np.errstate(divide="ignore", over="ignore"):
                by_tail = error.sf(low) - error.sf(high), error.cdf(high) - error.cdf(low)
                total = total + np.log(np.where(low > 0, *by_tail))
    return total


def brute_force_loglik(frame, loadings, covariances, thresholds, link, step=0.1):
    """Integrate by the trapezoid rule, whose error for so smooth a function is below rounding."""
    axis = np.arange(-8, 8 + step / 2, step)
    grid = np.array(list(product(axis, repeat=len(covariances))))
    logs = (
        log_joint(grid, row, loadings, covariances, thresholds, link) for row in frame.to_numpy()
    )
    return sum(logsumexp(values) + len(covariances) * np.log(step) for values in logs)


def adaptive_loglik(frame, loadings, covariances, thresholds, link, points):
    """Follow the definition of adaptive quadrature, finding modes by numerical derivatives."""
    size, total = len(covariances), 0.0
    nodes, weights = roots_hermite(points)
    grid = np.array(list(product(nodes, repeat=size)))
    log_weights = np.log(list(product(weights, repeat=size))).sum(axis=1) + (grid**2).sum(axis=1)
    for row in frame.to_numpy():

        def height(factors, row=row):
            return log_joint(factors, row, loadings, covariances, thresholds, link)

        mode = np.zeros(size)
        for _ in range(50):
            gradient, hessian = _two_derivatives(height, mode)
            step = np.linalg.solve(-hessian, gradient)
            mode = mode + step / max(1.0, np.abs(step).max())
            if np.abs(step).max() < 1e-9:
                break
        root = np.sqrt(2) * np.linalg.cholesky(np.linalg.inv(-hessian))
        total += logsumexp(height(mode + grid @ root.T) + log_weights) + np.log(np.diag(root)).sum()
    return total


_OFFSETS, _WEIGHTS = np.array([-2, -1, 1, 2]), np.array([1, -8, 8, -1]) / 12


def _two_derivatives(function, x, h=4e-3):
    moves = h * np.eye(len(x))[:, None, :] * _OFFSETS[None, :, None]
    once = function(x + moves.reshape(-1, len(x))).reshape(len(x), 4)
    both = (moves[:, :, None, None] + moves[None, None]).reshape(-1, len(x))
    twice = function(x + both).reshape(len(x), 4, len(x), 4)
    return once @ _WEIGHTS / h, np.einsum("aibj,i,j->ab", twice, _WEIGHTS, _WEIGHTS) / h**2


def differentiate(function, x, h=1e-4):
    """Return five-point differences; the first axis runs over the elements of x."""
    rows = []
    for direction in np.eye(len(x)):
        values = [np.asarray(function(x + h * k * direction)) for k in _OFFSETS]
        rows.append(sum(w * value for w, value in zip(_WEIGHTS, values, strict=True)) / h)
    return np.array(rows)
