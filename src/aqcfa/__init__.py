"""Ordinal confirmatory factor analysis by adaptive quadrature."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from aqcfa.errors import AqcfaError, DataError, ModelError

if TYPE_CHECKING:
    from aqcfa.api import (
        Fit,
        check_quadrature,
        compare,
        fit,
        invariance,
        likelihood_ratio_test,
        load,
    )

__all__ = [
    "AqcfaError",
    "DataError",
    "Fit",
    "ModelError",
    "check_quadrature",
    "compare",
    "fit",
    "invariance",
    "likelihood_ratio_test",
    "load",
]


def __getattr__(name: str) -> Any:
    # The command line and Snakemake need neither numba nor pandas, which are slow to import.
    if name in __all__:
        return getattr(import_module("aqcfa.api"), name)
    raise AttributeError(f"module 'aqcfa' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
