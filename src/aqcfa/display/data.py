"""What a summary says about the data."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from aqcfa.data.cells import parse_cell
from aqcfa.data.continuous import ContinuousSample
from aqcfa.data.encoders import CategoryEncoder
from aqcfa.data.origin import Origin
from aqcfa.data.responses import Responses
from aqcfa.display.tables.table import Table, number, section

_ROWS_LISTED = 20
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


def data_notes(data: Responses | ContinuousSample, listwise: bool = False) -> list[str]:
    notes = _reading_notes(data.origin)
    excluded = data.people.excluded if data.people else {}
    lack = "no answers" if isinstance(data, Responses) and not listwise else "a missing answer"
    others = reduce(np.setdiff1d, excluded.values(), data.dropped_rows)
    notes += [
        f"Dropped {len(rows)} row(s) with {cause}: data row {_listed((rows + 1).tolist())}."
        for cause, rows in (excluded | {lack: others}).items()
        if len(rows)
    ]
    if data.reversed_items:
        notes.append(f"Fitted with the scale turned around: {', '.join(data.reversed_items)}.")
    if isinstance(data, Responses) and data.unused:
        unused = "; ".join(f"{item}: {', '.join(a)}" for item, a in data.unused.items())
        notes.append(f"Unused categories, which have no threshold: {unused}.")
    if (
        isinstance(data, ContinuousSample)
        and data.rows is None
        and np.allclose(data.unbiased.diagonal(), 1)
    ):
        notes.append(
            "The data are correlations, fitted as if they were covariances. Report the "
            "standardized estimates and their standard errors. Fixed or equal loadings or errors "
            "would need the covariances."
        )
    return notes


def _reading_notes(origin: Origin) -> list[str]:
    said = []
    if origin.separator:
        separator = _SEPARATORS.get(origin.separator, repr(origin.separator))
        said.append(f"Read as {origin.encoding} text, separated by {separator}.")
    elif origin.encoding:
        said.append(f"The file's text was read as {origin.encoding}.")
    if origin.row_names:
        said.append("Each row's first cell was taken for its name, as R writes it.")
    if origin.trailing_separator:
        said.append("Each row ends in a separator, which was passed over.")
    if origin.lost_orders:
        said.append(
            f"The file lacks the order of the categoricals {', '.join(origin.lost_orders)}, so "
            "their numbers are taken from low to high, unless --levels gives another order."
        )
    for what, rows in (
        ("Passed over above the header", origin.title_rows),
        ("Passed over as labels under the header", origin.label_rows),
        ("Shorter than the header, and taken to end in empty cells", origin.short_rows),
    ):
        if rows:
            said.append(f"{what}: {origin.unit} {_listed(rows)}.")
    return [" ".join(said)] if said else []


def _listed(rows: Sequence[int]) -> str:
    more = f" and {len(rows) - _ROWS_LISTED} more" if len(rows) > _ROWS_LISTED else ""
    return ", ".join(map(str, rows[:_ROWS_LISTED])) + more


def data_section(data: Responses | ContinuousSample) -> Table:
    return _answers(data) if isinstance(data, Responses) else _scores(data)


def build_covariate_section(data: Responses | ContinuousSample) -> Table:
    """Show each covariate's range or levels, in which an undeclared missing code stands out."""
    if not isinstance(data, Responses) or data.people is None or data.covariates is None:
        return section()
    regressors = iter(data.covariates[data.person_lines].T)
    rows = []
    for name, encoder in data.people.covariate_encoders.items():
        if isinstance(encoder, CategoryEncoder):
            counts = [int(next(regressors).sum()) for _ in encoder.categories[1:]]
            levels = zip(encoder.categories, [data.n - sum(counts), *counts], strict=True)
            rows.append([name, "  ".join(f"{level} ({count})" for level, count in levels)])
        else:
            values = next(regressors)
            moments = f"mean {values.mean():.6g}, SD {values.std(ddof=1):.4g}"
            rows.append([name, f"{values.min():.10g} to {values.max():.10g} ({moments})"])
    return section("Covariates found", rows, ["Covariate", "Range, or levels (count)"], "ll")


def _scores(scores: ContinuousSample) -> Table:
    if (values := scores.rows) is None:
        return section()
    columns = (
        np.nanmean(values, 0),
        np.nanstd(values, 0, ddof=1),
        np.nanmin(values, 0),
        np.nanmax(values, 0),
    )
    rows = [[item, *map(number, row)] for item, *row in zip(scores.items, *columns, strict=True)]
    return section("Scores found", rows, ["Item", "Mean", "SD", "Lowest", "Highest"], "lrrrr")


def _answers(responses: Responses) -> Table:
    def labelled(item: str, answer: str) -> str:
        label = responses.origin.label(item, parse_cell(answer))
        return f'{answer} "{label}"' if label else answer

    responses = replace(responses, counts=np.bincount(responses.person_lines).astype(float))
    rows = [
        [
            item,
            f"{responses.n - counts.sum():.0f}",
            "  ".join(
                f"{labelled(item, answer)} ({count:.0f})"
                for answer, count in zip(answers, counts, strict=False)
            ),
        ]
        for item, answers, counts in zip(
            responses.items, responses.categories, responses.frequencies(), strict=True
        )
    ]
    return section("Answers found", rows, ["Item", "Missing", "Low to high (count)"], "lrl")
