"""A fit's table as CSV, Markdown or LaTeX."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from aqcfa.data.files import read_rows
from aqcfa.data.headers import MOST_TITLE_ROWS, mentions
from aqcfa.data.protection import is_among
from aqcfa.display.fits import estimates_section, method_facts
from aqcfa.display.integration import describe_integration_error
from aqcfa.display.judging import headline_test
from aqcfa.display.publication import paper_tables
from aqcfa.display.tables.formats import FORMATS, as_markdown, inert_frame
from aqcfa.display.tables.latex import as_latex
from aqcfa.display.tables.table import Table
from aqcfa.errors import AqcfaError, DataError
from aqcfa.estimation.solution import Solution
from aqcfa.inference.parameters import with_intervals


def _csv(fit: Solution) -> str:
    """Keep every digit, where a table for reading would round."""
    table = inert_frame(pd.DataFrame(with_intervals(fit)))
    how = {"estimator": fit.estimator, "se_kind": fit.se, "test": fit.test, "status": fit.status}
    return table.assign(**how).to_csv(index=False)


def _for_reading(fit: Solution) -> Table:
    facts = " ".join(f"{name}: {value}." for name, value in method_facts(fit))
    status = "" if fit.status == "converged" else f"NOT CONVERGED ({fit.status}). "
    table = estimates_section(pd.DataFrame(with_intervals(fit)), "Parameter estimates")
    notes = [f"{status}N = {fit.n}. {facts}{headline_test(fit)}", *describe_integration_error(fit)]
    return replace(table, name="estimates", notes=notes)


_FORMATS: dict[str, Callable[[Solution], str]] = {
    ".csv": _csv,
    ".md": lambda fit: as_markdown(_for_reading(fit)),
    ".tex": lambda fit: as_latex(_for_reading(fit)),
}


def write_table(fit: Solution, path: Path, name: str = "estimates") -> None:
    check_target(fit, path, list(_FORMATS))
    if name == "estimates":
        text = _FORMATS[path.suffix.lower()](fit)
    elif name in (tables := paper_tables(fit)):
        text = FORMATS[path.suffix.lower()[1:]](tables[name])
    else:
        raise AqcfaError(f"This fit has no table {name!r}. It has estimates, {', '.join(tables)}.")
    path.write_text(text, encoding="utf-8", newline="")


def check_target(fit: Solution, path: Path, endings: Sequence[str]) -> None:
    if path.suffix.lower() not in endings:
        raise AqcfaError(f"The name {path} must end in one of: {' '.join(endings)}")
    if is_among(path, fit.responses.files) or _holds_the_items(path, fit):
        raise AqcfaError(f"{path} holds this fit's data or model. Choose another name.")


def _holds_the_items(path: Path, fit: Solution) -> bool:
    """A DataFrame does not say which file it was read from, but that file has its columns."""
    try:
        rows, _ = read_rows(path, fit.model.items, MOST_TITLE_ROWS)
    except DataError:
        return False
    return any(mentions(row, fit.model.items) == len(fit.model.items) for row in rows)
