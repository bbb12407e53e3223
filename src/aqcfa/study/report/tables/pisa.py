"""The tables of the PISA application: the paper's Tables 1, 8 and 9, and those beyond them."""

from typing import Any

import pandas as pd

from aqcfa.display.formatting import format_p_value
from aqcfa.display.tables.table import DASH, Cell, Column, Table, section
from aqcfa.display.words import counted
from aqcfa.study.pisa.design import BY_SEX, SCALES
from aqcfa.study.report import labels
from aqcfa.study.report.labels import HEADINGS, number
from aqcfa.study.report.sources import Tables
from aqcfa.study.report.tables.layout import criterion_cells, method_columns, wide

_SAMPLE = {key: HEADINGS[key] for key in ("factors", "categories", "n")}
_CRITERIA = {"deviance": "−2lnL", "aic": "AIC", "bic": "SC (BIC)"}
_DESCRIPTIVES = {"mean": "Mean", "sd": "SD", "min": "Min", "max": "Max"}
_DESCRIPTIVES |= {"skewness": "Skewness", "kurtosis": "Kurtosis"}


def empirical_tables(pisa: Tables) -> list[Table]:
    return [
        _descriptives(pisa.long["descriptives"]),
        *(_criteria(pisa.long["fit"], factors) for factors in (2, 3)),
        _wins(pisa.long["wins"], pisa.record["settings"]["draws"]),
        _whole(whole := pisa.long["whole"]),
        *([_under_design(whole), _by_sex(whole)] if "sex_effect" in whole else []),
    ]


def _descriptives(table: pd.DataFrame) -> Table:
    down = {key: HEADINGS[key] for key in ("categories", "n", "scale")}
    long = table.melt(list(down))
    cells = [
        Cell(number(value, 0 if name in ("min", "max") else 2))
        for name, value in long[["variable", "value"]].itertuples(index=False)
    ]
    columns = [Column("", _DESCRIPTIVES[name]) for name in long["variable"]]
    title = "PISA: the scales' sum scores (the paper's Table 1)"
    note = "The largest N is all the complete rows. Kurtosis is in excess of the normal's."
    return wide("pisa_descriptives", title, note, long, down, columns, cells)


def _criteria(fits: pd.DataFrame, factors: int) -> Table:
    fits = fits[fits["factors"] == factors].assign(deviance=-2 * fits["loglik"], estimator="aq")
    keys = ["categories", "n", "estimator", "link", "quadrature", "status"]
    long = fits.rename(columns=_CRITERIA).melt(keys, list(_CRITERIA.values()))
    long = long.sort_values(["categories", "n"], kind="stable")
    values = long["value"].where(long["status"] == "converged")
    least = values.groupby([long[key] for key in ("categories", "n", "quadrature", "variable")])
    best = values == least.transform("min")
    cells = [Cell(number(value, 1), marked) for value, marked in zip(values, best, strict=True)]
    down = {"categories": HEADINGS["categories"], "n": HEADINGS["n"], "variable": "Criterion"}
    title = f"PISA: fit with {factors} factors (the paper's Table {factors + 6})"
    note = "The first draw. Bold marks the best link, and a dash a fit that did not converge."
    return wide(f"pisa_fit_f{factors}", title, note, long, down, method_columns(long), cells)


def _wins(shares: pd.DataFrame, draws: int) -> Table:
    names = {"proportion": "value", "proportion_mcse": "mcse", "compared": "count"}
    rows = shares.rename(columns=names).assign(estimator="aq")
    cells = criterion_cells(rows, labels.BEST_FIT, list(_SAMPLE))
    title = f"PISA: how often each link fits best, over {counted(draws, 'draw')}"
    note = "The draws overlap, so the shares describe samples from these rows. Bold marks the best."
    return wide("pisa_wins", title, note, rows, _SAMPLE, method_columns(rows), cells)


def _whole(fits: pd.DataFrame) -> Table:
    cells = [Cell(number(delta, 1), delta == 0) for delta in fits["delta"]]
    cells += [
        Cell(f"{order}{'' if settled is True else '*'}")
        for order, settled in fits[["quadrature", "settled"]].itertuples(index=False)
    ]
    note = (
        "How far each link's −2lnL, AIC and BIC lie above the best, at an order raised until the "
        "fit settled. An asterisk marks an order not shown to have settled."
    )
    columns = [Column(group, link) for group in ("Behind the best", "Q") for link in fits["link"]]
    twice = pd.concat([fits, fits])
    return wide("pisa_whole", "PISA: all complete rows", note, twice, _SAMPLE, columns, cells)


def _under_design(fits: pd.DataFrame) -> Table:
    groups = {"As a simple sample": "delta", "Under the design": "design_delta"}
    cells = [Cell(number(delta, 1), delta == 0) for name in groups.values() for delta in fits[name]]
    columns = [Column(group, link) for group in groups for link in fits["link"]]
    note = (
        "How far each link's AIC lies above the best. Under the design, students are weighted, and "
        "each parameter counts by its design effect, with schools as clusters in their strata."
    )
    title = "PISA: the choice of link, with weights and schools"
    return wide("pisa_design", title, note, pd.concat([fits, fits]), _SAMPLE, columns, cells)


def _by_sex(fits: pd.DataFrame) -> Table:
    def test(row: dict[Any, Any], level: str) -> list[str]:
        chisq, df, p = (row[f"sex_{level}_{name}"] for name in ("chisq", "df", "pvalue"))
        return [number(chisq, 1), number(df, 0), format_p_value(p) or DASH]

    rows = [
        [
            row["link"],
            *test(row, "metric"),
            *test(row, "scalar"),
            number(row["sex_effect"], 2),
            *(number(row[f"sex_d_{scale}"], 2) for scale in SCALES),
            "" if pd.isna(row["sex_freed"]) else row["sex_freed"].replace(" ", ", "),
        ]
        for row in fits[(fits[["factors", "categories"]] == list(BY_SEX)).all(axis=1)].to_dict(
            "records"
        )
    ]
    headers = ["Link", "Metric χ²", "df", "p", "Scalar χ²", "df", "p", "Largest bias"]
    headers += [*(f"d, {scale}" for scale in SCALES), "Items freed"]
    note = (
        "Three factors and five categories, under the design. Each level is tested against the one "
        "before, by Rao and Scott's corrected likelihood ratio. Bias is in expected answers. d is "
        "the boys' mean less the girls', in the girls' standard deviations, in the scalar model. "
        "It is not given for a scale without invariant anchors."
    )
    align = "l" + "r" * (len(headers) - 2) + "l"
    return section("PISA: invariance by sex", rows, headers, align, [note], "pisa_sex")
