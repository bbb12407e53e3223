"""Compute what is costly once for each fit."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from aqcfa.estimation.solution import Solution
from aqcfa.threads import blas_by_size

Result = TypeVar("Result")


def once_per_fit(
    function: Callable[[Solution], Result], latest_only: bool = False
) -> Callable[[Solution], Result]:
    """Cache a result until its fit is freed. The result must not refer to the fit.

    The cache is not an attribute of the fit, so it is never pickled. With `latest_only`, for very
    large results, a new fit's result evicts the previous one before it is computed.
    """
    results: WeakKeyDictionary[Solution, Result] = WeakKeyDictionary()

    @wraps(function)
    def cached(fit: Solution) -> Result:
        if fit not in results:
            if latest_only:
                results.clear()
            results[fit] = blas_by_size(function, len(fit.model.items), fit.n)(fit)
        return results[fit]

    return cached
