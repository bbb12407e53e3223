"""Rank the links on one data set."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import pandas as pd

from aqcfa.data.responses import Responses
from aqcfa.estimation.estimate import estimate
from aqcfa.estimation.link_selection import find_lowest_aic, select_link
from aqcfa.estimation.options import Options
from aqcfa.estimation.quadrature.automatic import loglik_margin
from aqcfa.estimation.quadrature.rules import check_order
from aqcfa.estimation.quadrature.trees import least_depth
from aqcfa.estimation.solution import Sample, Solution
from aqcfa.estimation.status import REGULAR_STATUSES
from aqcfa.inference.directions import ASYMMETRIC_LINKS, find_reflected_factors
from aqcfa.inference.keying import estimate_reversed, find_keying
from aqcfa.model.links import LINKS
from aqcfa.model.table import Model

AnyFit = TypeVar("AnyFit", bound=Solution, covariant=True)
_PENALTY_ERROR = 1e-3  # relative; the most seen against far higher orders is 6e-4
_OPTIMIZER_ERROR = 0.01  # in AIC: two fits of equivalent models differ by less


@dataclass(frozen=True, repr=False)
class Ranking(Generic[AnyFit]):
    fits: dict[str, AnyFit]
    reversed_items: tuple[str, ...]  # in the fit with the lowest AIC, beyond the option `reverse`
    balanced_factors: tuple[str, ...]  # with as many items keyed one way as the other
    negative_items: tuple[str, ...] = ()  # keyed against their factor, and so reversed first
    reflected_factors: tuple[str, ...] = ()  # then reflected, under loglog and cloglog only

    @property
    def table(self) -> pd.DataFrame:
        """Return a row per link, best first. Fits that did not converge come last, unranked."""
        names = ["link", "status", "quadrature", "loglik", "deviance", "aic", "bic"]
        rows = [[getattr(fit, name) for name in names] for fit in self.fits.values()]
        table = pd.DataFrame(rows, columns=names)
        aic = table["aic"].where(table["status"] == "converged")
        table.insert(0, "rank", aic.rank(method="min").astype("Int64"))
        return table.assign(delta=aic - aic.min()).sort_values("rank", ignore_index=True)

    @property
    def best(self) -> str | None:
        """Return the link with the lowest AIC.

        There is none if none converged, or if the integrals' errors could change it.
        """
        winner = find_lowest_aic(self.fits.values())
        is_clear = not find_tied_links(winner, self.fits)
        return winner.link if winner.status == "converged" and is_clear else None


def find_tied_links(winner: Solution, fits_by_link: Mapping[str, Solution]) -> list[str]:
    """Return the other links whose AIC could be below the winner's, given the integration error."""
    upper_bound = winner.aic + aic_margin(winner)
    return [
        link
        for link, fit in fits_by_link.items()
        if link != winner.link
        and fit.status in REGULAR_STATUSES
        and not upper_bound <= fit.aic - aic_margin(fit)
    ]


def aic_margin(fit: Solution) -> float:
    """Return how wrong the AIC may be. Under a design, its penalty rests on the integrals too."""
    integrated = fit.effective_parameters if fit.design and fit.settling else 0.0
    return 2 * (loglik_margin(fit) + _PENALTY_ERROR * integrated)


def rank_links(model: Model, responses: Sample, options: Options) -> Ranking[Solution]:
    """Fit every link, such that the AICs depend on neither the items' keying nor their order.

    Each factor's items are keyed alike. Under the asymmetric links, its direction is then chosen
    by likelihood.
    """
    assert isinstance(responses, Responses)
    if options.quadrature not in ("auto", None):
        check_order(options.quadrature, least_depth(model), options.estimator == "aq")
    keying = find_keying(model, responses, options.max_iterations)
    reflected_factors = find_reflected_factors(model, responses, options, keying)
    fits = {}
    for link in LINKS:
        items = keying.list_reversed_items(reflected_factors if link in ASYMMETRIC_LINKS else ())
        fits[link] = estimate_reversed(model, responses, replace(options, link=link), items)
    reversed_items = list_rekeyed_items(find_lowest_aic(fits.values()).responses, responses)
    return Ranking(fits, reversed_items, keying.balanced, keying.negative, reflected_factors)


def select_link_and_keying(model: Model, responses: Sample, options: Options) -> Solution:
    """Return the fit with the lowest AIC, over the links and over two keyings of the items.

    Under each link the responses stay as they are coded, unless the keying of `rank_links` fits
    better. So a symmetric link normally reverses nothing.
    """
    fits = dict(rank_links(model, responses, options).fits)
    for link, rekeyed_fit in fits.items():
        if list_rekeyed_items(rekeyed_fit.responses, responses):
            as_coded_fit = estimate(model, responses, replace(options, link=link))
            tolerance = _OPTIMIZER_ERROR + aic_margin(as_coded_fit) + aic_margin(rekeyed_fit)
            is_tied = abs(as_coded_fit.aic - rekeyed_fit.aic) <= tolerance
            if is_tied or find_lowest_aic([as_coded_fit, rekeyed_fit]) is as_coded_fit:
                fits[link] = as_coded_fit
    return select_link(fits)


def list_rekeyed_items(first: Sample, second: Sample) -> tuple[str, ...]:
    """Return the items that are reverse-scored in just one of two codings of a sample."""
    differing_items = set(first.reversed_items) ^ set(second.reversed_items)
    return tuple(item for item in first.items if item in differing_items)
