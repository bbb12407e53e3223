"""What a summary says about the link."""

from typing import Any

import pandas as pd

from aqcfa.display.tables.table import number
from aqcfa.display.words import listed
from aqcfa.estimation.solution import Solution
from aqcfa.estimation.status import REGULAR_STATUSES
from aqcfa.inference.comparison import Ranking, find_tied_links
from aqcfa.inference.directions import ASYMMETRIC_LINKS, constrains_directions
from aqcfa.inference.parameters import with_intervals
from aqcfa.model.links import LINKS


def link_facts(link: str) -> list[list[str]]:
    return [["Link", link], ["Error variance", f"{LINKS[link].variance:.4g}, fixed by the link"]]


def describe_link_selection(fit: Solution) -> list[str]:
    """Return the notes on a link that was chosen by AIC, or none if it was given."""
    if not fit.link_fits:
        return []
    selected_fit = fit.link_fits[fit.link or ""]
    if selected_fit.status not in REGULAR_STATUSES:
        return [f"No link converged, so {fit.link} is shown unranked. AIC: {format_aics(fit)}."]
    notes = [f"The {fit.link} link was chosen by AIC: {format_aics(fit)}."]
    if tied_links := find_tied_links(selected_fit, fit.link_fits):
        notes.append(f"The AIC of {listed(tied_links)} is within the integration error of it.")
    return notes


def format_aics(fit: Solution) -> str:
    """List each candidate link with its AIC, and with its status unless it converged."""
    entries = []
    for link, candidate in fit.link_fits.items():
        entry = f"{link} {number(candidate.aic, 2)}".strip()
        if candidate.status not in REGULAR_STATUSES:
            entry += f" ({candidate.status}, so not eligible)"
        elif candidate.status != "converged":
            entry += f" ({candidate.status})"
        entries.append(entry)
    return ", ".join(entries)


def build_link_selection_record(fit: Solution) -> dict[str, Any]:
    """Return the JSON fields on a link that was chosen by AIC, or none if it was given."""
    candidates = [
        {"link": link, "status": candidate.status, "aic": candidate.aic}
        for link, candidate in fit.link_fits.items()
    ]
    return {"link_selection": {"criterion": "aic", "links": candidates}} if candidates else {}


def describe_keying(ranking: Ranking[Solution]) -> str:
    """Say which items `compare` reverse-scored, and which factors it reflected."""
    sentences = ["No item loaded negatively."]
    if ranking.negative_items:
        negative_items = ", ".join(ranking.negative_items)
        sentences = [f"Reversed first, as they loaded negatively: {negative_items}."]
    if ranking.balanced_factors:
        sentences.append(
            f"Half the items of {', '.join(ranking.balanced_factors)} point each way, so they were "
            "keyed like the first item."
        )
    if ranking.reflected_factors:
        sentences.append(
            "Reflected under loglog and cloglog, by reversing all their items: "
            f"{', '.join(ranking.reflected_factors)}. In those two fits their correlations, means "
            "and scores change sign."
        )
    return " ".join(sentences)


def describe_directions(ranking: Ranking[Solution]) -> str:
    """Say what set the factors' directions under the asymmetric links."""
    origin = "Under loglog and cloglog each factor's direction was chosen by likelihood."
    if constrains_directions(ranking.fits["probit"].model):
        origin = "The model's fixed or equal parameters set the factors' directions."
    return f"{origin} Reflecting every factor exchanges loglog and cloglog."


def keying_notes(fit: Solution) -> list[str]:
    """Under a symmetric link, reversing an item only turns signs. Under the others it does not."""
    if fit.link not in ASYMMETRIC_LINKS and not fit.link_fits:
        return []
    table = pd.DataFrame(with_intervals(fit))
    loadings = table[(table["op"] == "=~") & table["rhs"].isin(fit.model.items)]
    main = loadings.loc[
        loadings["std"].abs().fillna(0).groupby(loadings["rhs"], sort=False).idxmax()
    ]
    if not (negative := main["rhs"][main["est"] < 0].tolist()):
        return []
    subject = "The loglog and cloglog links are" if fit.link_fits else f"The {fit.link} link is"
    return [
        f"Some items load negatively: {', '.join(negative)}. {subject} asymmetric, so "
        "keying changes the model: reversing an item changes the fit, and not only signs. Name the "
        "reverse-keyed items in --reverse."
    ]
