"""What a summary says about how well a model fits."""

from math import isnan

import numpy as np

from aqcfa.display.formatting import format_p_clause, format_p_value
from aqcfa.display.margins import c2_headline, c2_section, local_sections
from aqcfa.display.reliability import reliability_section
from aqcfa.display.tables.table import Table, number, section
from aqcfa.estimation.solution import Solution
from aqcfa.inference.diagnostics import has_modifications, modification_table, residual_table
from aqcfa.inference.margins.local import has_local_tests
from aqcfa.inference.measures import check_deletion, fit_measures

CORRECTIONS = {
    "standard": "none",
    "bartlett": "Bartlett, for rare answers",
    "satorra.bentler": "Satorra-Bentler scaling",
    "scaled.shifted": "scaled and shifted",
    "satorra.bentler.2001": "Satorra-Bentler (2001)",
    "satorra.2000": "Satorra (2000)",
    "rao.scott": "Rao-Scott, in mean and variance",
}
_LISTED = 5

_ROWS = {
    "Chi-square": "chisq",
    "df": "df",
    "p": "pvalue",
    "RMSEA": "rmsea",
    "RMSEA 90% CI": "rmsea.ci.lower rmsea.ci.upper",
    "CFI": "cfi",
    "TLI": "tli",
    "NFI": "nfi",
    "SRMR": "srmr",
    "RMR": "rmr",
    "GFI (LISREL)": "gfi_lisrel",
    "AGFI (LISREL)": "agfi_lisrel",
}


def measure_section(fit: Solution) -> Table:
    if fit.test == "c2":
        return c2_section(fit)
    if reason := check_deletion(fit):
        return section("Fit", notes=[f"The test and the fit indices are withheld: {reason}."])
    measures = fit_measures(fit)
    titles = {".scaled": "Corrected", ".robust": "Robust", "": "Uncorrected"}
    columns = {suffix: title for suffix, title in titles.items() if f"rmsea{suffix}" in measures}

    def cell(names: list[str], suffix: str) -> str:
        values = [measures.get(name + suffix, np.nan) for name in names]
        if names == ["pvalue"]:
            return format_p_value(values[0])
        text = ", ".join(number(value, 0 if names == ["df"] else 3) for value in values)
        return "" if isnan(values[0]) else f"[{text}]" if values[1:] else text

    rows = [
        [title, *(cell(names.split(), suffix) for suffix in columns)]
        for title, names in _ROWS.items()
    ]
    headers = ["", *columns.values()] if len(columns) > 1 else []
    notes = [] if measures["df"] else ["With no degrees of freedom the model cannot be tested."]
    return section("Fit", rows, headers, "l" + "r" * len(columns), notes)


def headline_test(fit: Solution) -> str:
    """Return the test to report, with a leading space, or nothing if there is none."""
    if fit.test == "c2" or check_deletion(fit):
        return "".join(f" {sentence}" for sentence in c2_headline(fit))
    if not fit_measures(fit)["df"]:
        return ""
    suffix, kind = (
        ("", "Chi-square") if fit.test == "standard" else (".scaled", "Corrected chi-square")
    )
    chisq, df, p = (fit_measures(fit)[name + suffix] for name in ("chisq", "df", "pvalue"))
    return f" {kind} = {chisq:.3f}, df = {df}, {format_p_clause(p)}."


def diagnostic_sections(fit: Solution) -> list[Table]:
    if fit.status != "converged" or fit.model.covariates:
        return []
    if check_deletion(fit):
        return [reliability_section(fit)]
    sections = [reliability_section(fit), _residuals(fit), *local_sections(fit)]
    return [*sections, modification_section(fit)] if has_modifications(fit) else sections


def _residuals(fit: Solution) -> Table:
    table = residual_table(fit).reindex(columns=fit.model.items)
    residuals, items = table.to_numpy(), fit.model.items
    lines = table.index.get_level_values(-1).map(fit.model.position).to_numpy()
    sizes = np.nan_to_num(np.abs(residuals)) * (lines[:, None] < np.arange(len(items)))
    largest = np.unravel_index(np.argsort(-sizes, axis=None, kind="stable")[:_LISTED], sizes.shape)
    groups = [f" in group {key[0]}" if fit.model.groups else "" for key in table.index]
    rows = [
        [items[lines[i]], items[j] + groups[i], number(residuals[i, j])]
        for i, j in zip(*largest, strict=True)
        if sizes[i, j] >= 0.0005
    ]
    return section("Largest residual correlations" if rows else "", rows, align="llr")


def modification_section(fit: Solution, count: int = _LISTED) -> Table:
    rows = [
        [
            f"{row['lhs']} {row['op']} {row['rhs']}"
            + (f" in group {row['group']}" if "group" in row else "")
            + ", from its equals" * (row["constraint"] == "equal"),
            *(number(row[k]) for k in ("mi", "epc", "std_epc")),
        ]
        for row in modification_table(fit).head(count).to_dict("records")
    ]
    title = "Largest modification indices" + " (uncorrected)" * (fit.test not in ("standard", "c2"))
    headers = ["Parameter", "Index", "Expected change", "Std"]
    whole = fit.minima or has_local_tests(fit)
    notes = [] if whole or not rows else ["Without C2, only equalities have indices."]
    return section(title if rows else "", rows, headers, "lrrr", notes, "modifications")
