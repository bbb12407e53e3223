"""What a summary says about C2, and about where it finds misfit."""

from math import isnan

import pandas as pd

from aqcfa.display.formatting import format_p_clause, format_p_value
from aqcfa.display.tables.table import Table, number, section
from aqcfa.estimation.solution import Solution
from aqcfa.inference.margins.c2 import c2_test, needs_completion
from aqcfa.inference.margins.local import (
    compute_summed_score_tests,
    has_local_tests,
    item_fit_table,
    local_dependence_table,
)
from aqcfa.inference.measures import check_deletion, fit_measures
from aqcfa.inference.missingness import measure_deletion_effect
from aqcfa.kernels.layout import MISSING

_LISTED = 5


def statistic_name(fit: Solution) -> str:
    return "M2" if all(len(scale) == 2 for scale in fit.answers.categories) else "C2"


def c2_headline(fit: Solution) -> list[str]:
    """Return the sentence to report; or the bias that withholds the test, under any estimator."""
    if reason := check_deletion(fit):
        return [f"The tests are withheld: {reason}."]
    if not has_local_tests(fit):
        return []
    m = fit_measures(fit)
    return [
        f"{statistic_name(fit)} = {m['chisq']:.2f}, df = {m['df']}, "
        f"{format_p_clause(m['pvalue'])}; "
        f"RMSEA = {m['rmsea']:.3f} [{m['rmsea.ci.lower']:.3f}, {m['rmsea.ci.upper']:.3f}], "
        f"CFI = {m['cfi']:.3f}, TLI = {m['tli']:.3f}."
    ]


def c2_section(fit: Solution) -> Table:
    m, name, rows, notes = fit_measures(fit), statistic_name(fit), [], []
    if isinstance(test := c2_test(fit), str):
        notes.append(f"{name} is withheld: {test}.")
    elif not test.df:
        notes.append(f"{name} has no degrees of freedom, so the model cannot be tested.")
    else:
        interval = f"[{number(m['rmsea.ci.lower'])}, {number(m['rmsea.ci.upper'])}]"
        rows = [
            [name, number(test.chisq)],
            ["df", str(test.df)],
            ["p", format_p_value(m["pvalue"])],
        ]
        rows += [["RMSEA", number(m["rmsea"])], ["RMSEA 90% CI", interval]]
        rows += [["CFI", number(m["cfi"])], ["TLI", number(m["tli"])]]
        notes.append(
            f"{name} tests the factor structure. For the link, see S-X2 or compare the links."
        )
        if needs_completion(fit):
            notes.append(
                f"Because {measure_deletion_effect(fit).reason}, {name} is scaled and shifted. "
                "Like the estimates, it and the residuals assume that they are missing at random."
            )
        elif (fit.answers.patterns == MISSING).any():
            notes[-1] += (
                " It assumes that responses are missing completely at random, and the data show no"
                " departure that would affect it."
            )
        notes += _explain_withheld_summed_scores(fit)
    if not isnan(m["crmr_nomean"]):
        rows.append(["SRMSR (answer codes)", number(m["crmr_nomean"])])
        notes.append(
            "SRMSR is the root mean square of the residual correlations of the answer codes. It "
            "runs smaller than the SRMR of polychoric correlations: do not hold it against .08."
        )
    return section("Fit", rows, align="lr", notes=notes)


def _explain_withheld_summed_scores(fit: Solution) -> list[str]:
    notes = []
    for group, tests in enumerate(compute_summed_score_tests(fit)):
        for reason in dict.fromkeys(tests.withheld.values()):
            items = [item for item, other in tests.withheld.items() if other == reason]
            notes.append(
                f"S-X2 is withheld for {', '.join(items)}{fit.model.where(group)}, as it needs "
                f"complete responses to the factor's items and {reason}."
            )
    return notes


def _of_group(row: dict[object, object]) -> str:
    return f" in group {row['group']}" if "group" in row else ""


def item_section(table: pd.DataFrame, title: str) -> Table:
    rows = [
        [
            f"{row['item']}{_of_group(row)}",
            number(row["chisq"], 2),
            str(row["df"]),
            number(row["rmsea"]),
            format_p_value(row["pvalue_holm"]),
            number(row["s_x2"], 2),
            number(row["s_x2_df"], 0),
            format_p_value(row["s_x2_pvalue_holm"]),
        ]
        for row in table.to_dict("records")
    ]
    headers = ["Item", "Part of C2", "df", "RMSEA", "p (Holm)", "S-X2", "df", "p (Holm)"]
    note = (
        "An item's part of C2 tests its ties to the other items. S-X2 tests the shape of its "
        "curves, and so the link."
    )
    return section(title, rows, headers, "lrrrrrrr", [note], "item_fit")


def pair_section(table: pd.DataFrame, title: str) -> Table:
    rows = [
        [
            f"{row['first']}, {row['second']}{_of_group(row)}",
            number(row["z"], 2),
            number(row["excess"]),
            *(format_p_value(row[name]) for name in ("pvalue", "pvalue_holm")),
        ]
        for row in table.to_dict("records")
    ]
    headers = ["Items", "z", "Excess correlation", "p", "p (Holm)"]
    return section(title, rows, headers, "lrrrr", name="local_dependence")


def local_sections(fit: Solution) -> list[Table]:
    if not has_local_tests(fit):
        return []
    items = item_fit_table(fit)
    items = items.assign(least=items[["pvalue", "s_x2_pvalue"]].min(axis=1))
    worst = items.sort_values(["least", "rmsea"], ascending=[True, False])
    return [
        item_section(worst.head(_LISTED), "Items that fit worst"),
        pair_section(local_dependence_table(fit).head(_LISTED), "Largest local dependence"),
    ]
