"""What the summary of each kind of result says."""

from functools import singledispatch

import pandas as pd

from aqcfa.display.data import data_section
from aqcfa.display.fits import fit_notes, fit_sections
from aqcfa.display.formatting import format_p_value
from aqcfa.display.integration import describe_integration_error
from aqcfa.display.invariance import ladder_sections
from aqcfa.display.judging import CORRECTIONS
from aqcfa.display.links import describe_directions, describe_keying
from aqcfa.display.saving import Saved, saved_sections
from aqcfa.display.shell import format_shell_options
from aqcfa.display.tables.table import Table, number, section
from aqcfa.estimation.catalogue import ESTIMATORS
from aqcfa.estimation.link_selection import find_lowest_aic
from aqcfa.estimation.solution import Solution
from aqcfa.inference.comparison import Ranking
from aqcfa.inference.invariance import Ladder
from aqcfa.inference.nested import DifferenceTest
from aqcfa.inference.quadrature_check import Orders


@singledispatch
def summary_tables(result: object) -> list[Table]:
    raise TypeError(f"{type(result).__name__} has no summary")


summary_tables.register(Solution, fit_sections)
summary_tables.register(Ladder, ladder_sections)
summary_tables.register(Saved, saved_sections)


@summary_tables.register(Ranking)
def _of_ranking(ranking: Ranking[Solution]) -> list[Table]:
    failed = [
        f"NOT CONVERGED: {link} ({fit.status}). {fit.message}"
        for link, fit in ranking.fits.items()
        if fit.status != "converged"
    ]
    winner = find_lowest_aic(ranking.fits.values())
    rows = [
        [
            "" if pd.isna(row["rank"]) else str(row["rank"]),
            row["link"],
            row["status"],
            str(row["quadrature"]),
            *(number(row[name], 2) for name in ("deviance", "aic", "bic", "delta")),
        ]
        for row in ranking.table.to_dict("records")
    ]
    headers = ["Rank", "Link", "Status", "Points", "-2lnL", "AIC", "BIC", "Behind best"]
    converged = {link: fit for link, fit in ranking.fits.items() if fit.status == "converged"}
    notes = [f"{link}: {fit.message}" for link, fit in converged.items() if fit.message]
    if ranking.fits["probit"].design:
        notes.append(
            "Under the sampling design the rank is by AIC, which counts each parameter by its "
            "design effect (Lumley and Scott, 2015). There is no BIC."
        )
    else:
        notes.append("The links have as many parameters, so all three criteria rank them alike.")
    notes.append(describe_directions(ranking))
    notes.append(f"Estimator: {ESTIMATORS[winner.estimator].title}.")
    for link, fit in ranking.fits.items():
        notes += [f"{link}: {note}" for note in describe_integration_error(fit)]
    notes += fit_notes(winner)
    if ranking.best:
        options = {"link": [ranking.best], "reverse": winner.responses.reversed_items}
        notes += ["To fit the best link:", format_shell_options(options)]
    verdict = f"Best link: {ranking.best}" if ranking.best else "No link converged"
    if converged and not ranking.best:
        verdict = "No best link, as the integrals' errors could change it"
    return [
        section(notes=[*failed, f"{verdict} (N = {winner.n}).", describe_keying(ranking)]),
        section(rows=rows, headers=headers, align="rllrrrrr", notes=notes),
        data_section(winner.responses),
    ]


@summary_tables.register(Orders)
def _of_orders(series: Orders[Solution]) -> list[Table]:
    top, table = series.fits[-1], series.table.to_dict("records")
    if series.sufficient:
        verdict = f"Settled: {series.sufficient} points are enough; all higher orders tried agree."
    else:
        verdict = f"NOT SETTLED at {top.quadrature} points. {top.message}".strip()
    tolerances = (
        f"Tolerances: {series.loglik_tolerance} in the log-likelihood and "
        f"{series.estimate_tolerance} in any standardized estimate. "
        f"Estimator {top.estimator}, link {top.link}, N = {top.n}."
    )
    fixed = [
        [str(row["quadrature"]), number(row["fixed_loglik"], 4), number(row["fixed_change"], 4)]
        for row in table
    ]
    refits = [
        [
            str(row["quadrature"]),
            row["status"],
            *(number(row[k], 4) for k in ("loglik", "loglik_change", "est_change", "std_change")),
            row["parameter"],
        ]
        for row in table
    ]
    headers = ["Points", "Status", "Log-likelihood", "Change", "Largest: raw", "Std", "in"]
    return [
        section(notes=[verdict, tolerances]),
        section(
            f"At fixed parameters (the estimates at {top.quadrature} points)",
            fixed,
            ["Points", "Log-likelihood", "Change"],
            "rrr",
        ),
        section("Refitted at each order", refits, headers, "rlrrrrl", fit_notes(top)),
    ]


@summary_tables.register
def _of_ratio(test: DifferenceTest) -> list[Table]:
    columns = {
        "Chi-square": number(test.chisq),
        "df": str(test.df),
        "p": format_p_value(test.pvalue),
    }
    if test.quadrature:
        columns["Points"] = str(test.quadrature)
    if test.test != "standard":
        columns["Uncorrected"] = number(test.uncorrected)
    title = "Likelihood-ratio test" if test.quadrature else "Chi-square difference test"
    method = f"Estimator: {ESTIMATORS[test.estimator].title}. Correction: {CORRECTIONS[test.test]}."
    notes = [method, test.note] if test.note else [method]
    return [section(title, [list(columns.values())], list(columns), "r" * len(columns), notes)]
