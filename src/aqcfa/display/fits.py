"""What the summary of a fit says."""

import re
from math import isnan
from typing import Any

import numpy as np
import pandas as pd

from aqcfa.display.data import build_covariate_section, data_notes, data_section
from aqcfa.display.formatting import FormattedEstimate, format_estimate
from aqcfa.display.groups import group_prefix, sample_facts, sample_notes
from aqcfa.display.integration import describe_integration_error
from aqcfa.display.judging import CORRECTIONS, diagnostic_sections, measure_section
from aqcfa.display.links import describe_link_selection, keying_notes, link_facts
from aqcfa.display.margins import c2_headline
from aqcfa.display.tables.table import Table, number, section
from aqcfa.estimation.catalogue import ESTIMATORS, LISTWISE
from aqcfa.estimation.solution import Solution
from aqcfa.inference.group_views import View, views
from aqcfa.inference.parameters import with_intervals
from aqcfa.model.grouping import EQUATED
from aqcfa.model.scaling import describe_scales
from aqcfa.model.standardizing import MIN_STANDARDIZED_SE

_ERRORS = {
    "observed": "observed information",
    "sandwich": "sandwich",
    "expected": "expected information",
    "robust": "robust (sandwich on the expected information)",
}
_PAIRS_LISTED = 10


def fit_sections(fit: Solution) -> list[Table]:
    if fit.status == "converged":
        head = f"Status: converged after {fit.iterations} iterations. {fit.message}".strip()
    else:
        head = (
            f"NOT CONVERGED ({fit.status}). {fit.message} The figures below are the last estimates."
        )
    facts = [["N", str(fit.n)], *method_facts(fit), ["Free parameters", str(len(fit.estimates))]]
    if not isnan(fit.loglik):
        names = {"Log-likelihood": "loglik", "-2lnL": "deviance", "AIC": "aic", "BIC": "bic"}
        if fit.design:
            names = {"Pseudo-log-likelihood": "loglik", "AIC under the design": "aic"}
        facts += [[title, number(getattr(fit, name))] for title, name in names.items()]
    table = pd.DataFrame(with_intervals(fit))
    ties, moved = table["op"] == "~~", table["free"] | (table["est"] != 1)
    variances = ties & (table["lhs"] == table["rhs"])
    of_factors = table["lhs"].isin(fit.model.factors)
    explained = table["lhs"].isin(table["rhs"][table["op"] == "=~"])
    explained |= table["lhs"].isin(table["lhs"][table["op"] == "~"])
    means = (table["op"] == "~1") & (table["free"] | (table["est"] != 0))
    kinds = {
        "Loadings": table["op"] == "=~",
        "Regressions (Std: per standard deviation of the covariate)": table["op"] == "~",
        "Factor means": means & of_factors,
        "Factor covariances (Std: correlations)": ties & of_factors & ~variances,
        "Factor variances": variances & of_factors & ~explained & moved,
        "Residual variances (Std: share of the factor's variance)": variances
        & of_factors
        & explained,
        "Error covariances (Std: correlations)": ties & ~of_factors & ~variances,
        "Error variances (Std: share of the item's variance)": variances & ~of_factors,
        "Scales of the latent responses": (table["op"] == "~*~") & moved,
        "Intercepts": means & ~of_factors,
        "Thresholds": table["op"] == "|",
        "Defined parameters": table["op"] == ":=",
    }
    estimates = [
        estimates_section(table[rows], title) for title, rows in kinds.items() if rows.any()
    ]
    keying = keying_notes(fit)  # only a failure to converge comes before it
    return [
        section(notes=keying) if fit.status == "converged" else section(head, notes=keying),
        section(head if fit.status == "converged" else "", notes=c2_headline(fit)),
        section(notes=describe_integration_error(fit)),
        section(rows=facts, align="ll", notes=[_scale_note(fit), *fit_notes(fit)]),
        measure_section(fit),
        *estimates,
        *diagnostic_sections(fit),
        data_section(fit.responses),
        build_covariate_section(fit.responses),
    ]


def method_facts(fit: Solution) -> list[list[str]]:
    """Return what a reader must know of how the fit was made, as names and values."""
    facts = [["Estimator", f"{ESTIMATORS[fit.estimator].title} ({fit.estimator})"]]
    facts += sample_facts(fit)
    if fit.link:
        order = str(fit.integration)
        if fit.settling:
            order += " (settled)" if fit.settling.settled else " (not settled)"
        facts += [*link_facts(fit.link), ["Quadrature", order]]
    if likelihood := fit.options.likelihood:
        facts += [["Likelihood", "Wishart (N - 1)" if likelihood == "wishart" else "normal (N)"]]
    facts += [["Standard errors", _ERRORS[fit.se]]]
    if fit.test in CORRECTIONS:
        facts += [["Test correction", CORRECTIONS[fit.test]]]
    if treatment := missing_treatment(fit):
        facts += [["Missing answers", treatment]]
    return facts


def missing_treatment(fit: Solution) -> str | None:
    return None if fit.options.n else fit.options.treatment


def _scale_note(fit: Solution) -> str:
    factors_by_cause: dict[str, list[str]] = {}
    for factor, cause in describe_scales(fit.model).items():
        factors_by_cause.setdefault(cause, []).append(factor)
    causes = (f"{', '.join(factors)}: {cause}" for cause, factors in factors_by_cause.items())
    return f"What sets the scale of {'; '.join(causes)}."


def fit_notes(fit: Solution) -> list[str]:
    notes = describe_link_selection(fit)
    notes += data_notes(fit.responses, fit.options.treatment == LISTWISE) + sample_notes(fit)
    return notes + [group_prefix(view) + note for view in views(fit) for note in _table_notes(view)]


def _table_notes(view: View) -> list[str]:
    sample = view.minimum.polychorics if view.minimum else None
    if sample is None or not (empty := sample.empty_cells).any():
        return []
    notes = [
        f"Empty cells: {empty.sum()}, in {np.count_nonzero(empty)} of the {len(empty)} "
        "two-way tables."
    ]
    if adjusted := sample.adjusted:
        notes.append(
            "They would make a correlation 1 or -1, so half a person was moved into one, for: "
            f"{_list_pairs(adjusted)}."
        )
    if weightless := sample.weightless:
        notes.append(f"These pairs say too little to get any weight: {_list_pairs(weightless)}.")
    return notes


def _list_pairs(pairs: tuple[tuple[str, str], ...]) -> str:
    more = f"; and {len(pairs) - _PAIRS_LISTED} more" if pairs[_PAIRS_LISTED:] else ""
    return "; ".join(" and ".join(pair) for pair in pairs[:_PAIRS_LISTED]) + more


def format_standardized(row: dict[Any, Any], decimals: int = 3) -> FormattedEstimate:
    """Format the standardized estimate in a row of `with_intervals`."""
    standard_error = 0.0 if row["std_se"] < MIN_STANDARDIZED_SE else row["std_se"]
    interval = row["std_ci_lower"], row["std_ci_upper"]
    return format_estimate(row["std"], standard_error, interval, decimals)


def estimates_section(table: pd.DataFrame, title: str = "") -> Table:
    if "group" in table:
        table = _equal_rows_once(table)
    rows = [
        [
            f"{row['lhs']} {row['op']} {row['rhs']}".strip()
            + (
                f" ({row['label']})"
                if row["label"] and not re.fullmatch(EQUATED, row["label"]) and row["op"] != ":="
                else ""
            ),
            *([row["group"]] if "group" in row else []),
            *format_estimate(row["est"], row["se"], (row["ci_lower"], row["ci_upper"])),
            *format_standardized(row),
        ]
        for row in table.to_dict("records")
    ]
    names = ["Parameter", *["Group"] * ("group" in table)]
    headers = [*names, "Estimate", "SE", "95% CI", "Std", "SE", "95% CI"]
    return section(title, rows, headers, "l" * len(names) + "rrrrrr")


def _equal_rows_once(table: pd.DataFrame) -> pd.DataFrame:
    """Bring each parameter's groups together. One that `group_equal` ties has its first's Std."""
    names = ["lhs", "op", "rhs"]
    tied = table["label"].str.fullmatch(EQUATED)
    table = table.assign(group=table["group"].mask(tied, "equal (Std: " + table["group"] + ")"))
    table = table[~(tied & table.duplicated([*names, "label"]))]
    return table.iloc[table.groupby(names, sort=False).ngroup().argsort(kind="stable")]
