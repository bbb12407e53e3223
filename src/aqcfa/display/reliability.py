"""The table of reliabilities in a summary or a report."""

from aqcfa.display.tables.table import Table, number, section
from aqcfa.estimation.solution import Solution
from aqcfa.inference.reliability import reliability_table

_HEADERS = {
    "alpha": "Alpha",
    "omega": "Omega",
    "omega_latent": "Omega (latent)",
    "omega_hierarchical": "Omega hierarchical",
    "ecv": "ECV",
    "marginal": "Marginal",
}
_NOTES = {
    "omega_hierarchical": (
        "Omega is omega total: the proportion of the sum's variance that all the factors explain. "
        "Omega hierarchical is the proportion that the row's factor explains, beyond any higher "
        "one."
    ),
    "ecv": "ECV is that part's proportion of the common variance of the factor's items.",
    "marginal": "Marginal reliability is that of the factor's score, not of the sum.",
}


def reliability_section(fit: Solution) -> Table:
    table = reliability_table(fit)
    columns = [column for column in _HEADERS if column in table]
    rows = [
        [_format_factor(key), str(row["items"]), *(number(row[column]) for column in columns)]
        for key, row in table.iterrows()
    ]
    notes = [note for column, note in _NOTES.items() if column in table]
    reversed_items = [
        f"{_format_factor(key)}: {items}" for key, items in table["turned"].items() if items
    ]
    if reversed_items:
        listing = "; ".join(reversed_items)
        notes.insert(0, f"Reverse-scored for the sum, as they load negatively. {listing}.")
    headers = ["Factor", "Items", *(_HEADERS[column] for column in columns)]
    alignment = "lr" + "r" * len(columns)
    return section("Reliability of the sum", rows, headers, alignment, notes, "reliability")


def _format_factor(key: object) -> str:
    """Format an index entry, which is (group, factor) if there are groups."""
    return f"{key[1]} in group {key[0]}" if isinstance(key, tuple) else str(key)
