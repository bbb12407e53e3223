"""Choose among fits of one model under different links, by AIC."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from math import inf, isnan

from aqcfa.estimation.solution import Solution
from aqcfa.estimation.status import REGULAR_STATUSES


def find_lowest_aic(fits: Iterable[Solution]) -> Solution:
    """Return the fit with the lowest AIC among those with a status in `REGULAR_STATUSES`.

    If there is none, return the failed fit with the lowest AIC. A tie goes to the earlier fit.
    """
    return min(
        fits,
        key=lambda fit: (fit.status not in REGULAR_STATUSES, inf if isnan(fit.aic) else fit.aic),
    )


def select_link(fits_by_link: Mapping[str, Solution]) -> Solution:
    """Return the fit that `find_lowest_aic` chooses, with all the candidates in its `link_fits`."""
    return replace(find_lowest_aic(fits_by_link.values()), link_fits=dict(fits_by_link))


def align_links(first: Solution, second: Solution) -> tuple[Solution, Solution]:
    """Return two fits under one link, where `link="auto"` leaves that open.

    A link that the user gave takes precedence. If both were chosen by AIC, the choice of the fit
    with more parameters does, because that model holds under both hypotheses of a nested test.
    """
    reference = max(first, second, key=lambda fit: (not fit.link_fits, len(fit.estimates)))

    def get_aligned_fit(fit: Solution) -> Solution:
        return fit if fit.link == reference.link else fit.link_fits.get(reference.link or "", fit)

    return get_aligned_fit(first), get_aligned_fit(second)
