"""The links: distributions F of the error, in P(y <= c) = F(threshold - loadings . factors)."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from aqcfa.errors import ModelError
from aqcfa.kernels import layout


@dataclass(frozen=True)
class Link:
    name: str
    code: int  # its name in the kernels
    mean: float
    variance: float
    cdf: Callable[[NDArray[np.float64]], NDArray[np.float64]]
    quantile: Callable[[NDArray[np.float64]], NDArray[np.float64]]

    def __reduce__(self) -> tuple[Callable[[str], "Link"], tuple[str]]:
        """Pickle by name: the functions can be lambdas, and each link has one instance."""
        return find_link, (self.name,)


def _normal_cdf(u: NDArray[np.float64]) -> NDArray[np.float64]:
    from scipy.special import ndtr

    return np.asarray(ndtr(u))


def _gumbel_cdf(u: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(np.exp(-np.exp(np.minimum(-u, 700))))


def normal_quantile(p: NDArray[np.float64]) -> NDArray[np.float64]:
    from scipy.special import ndtri  # slow to import, and reading a config does not need it

    return np.asarray(ndtri(p))


_GAMMA, _PI_SQUARED = np.euler_gamma, math.pi**2

LINKS = {
    link.name: link
    for link in (
        Link("probit", layout.PROBIT, 0.0, 1.0, _normal_cdf, normal_quantile),
        Link(
            "logit",
            layout.LOGIT,
            0.0,
            _PI_SQUARED / 3,
            lambda u: (1 + np.tanh(u / 2)) / 2,
            lambda p: np.log(p / (1 - p)),
        ),
        Link(
            "loglog",
            layout.LOGLOG,
            _GAMMA,
            _PI_SQUARED / 6,
            _gumbel_cdf,
            lambda p: -np.log(-np.log(p)),
        ),
        Link(
            "cloglog",
            layout.CLOGLOG,
            -_GAMMA,
            _PI_SQUARED / 6,
            lambda u: 1 - _gumbel_cdf(-u),
            lambda p: np.log(-np.log1p(-p)),
        ),
    )
}


def find_link(name: str) -> Link:
    if (link := LINKS.get(str(name).lower())) is None:
        raise ModelError(f"There is no link {name!r}. The links are {', '.join(LINKS)}.")
    return link
