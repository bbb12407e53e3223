"""What the report of each kind of result says: one page that needs no other file."""

from collections.abc import Sequence
from dataclasses import replace
from functools import singledispatch
from pathlib import Path
from typing import Any, NamedTuple

from aqcfa.display.exports import check_target
from aqcfa.display.figures.of_fits import report_plots
from aqcfa.display.figures.style import styled
from aqcfa.display.fits import fit_notes
from aqcfa.display.formatting import format_p_value
from aqcfa.display.integration import describe_integration_error, get_integration_warnings
from aqcfa.display.invariance import (
    describe_ladder_method,
    describe_missing_anchors,
    ladder_sections,
    select_reported_level,
)
from aqcfa.display.judging import headline_test, measure_section
from aqcfa.display.links import describe_directions, keying_notes
from aqcfa.display.margins import statistic_name
from aqcfa.display.methods import link_name, methods_paragraph
from aqcfa.display.pages import embedded, environment, saved
from aqcfa.display.publication import loading_blocks, paper_tables, typeset
from aqcfa.display.summaries import summary_tables
from aqcfa.display.tables.table import Table, number, section
from aqcfa.display.words import counted, listed
from aqcfa.estimation.solution import Solution
from aqcfa.inference.comparison import Ranking
from aqcfa.inference.invariance import Ladder
from aqcfa.inference.measures import fit_measures

_NAMED_FACTORS = 3


class Part(NamedTuple):
    title: str
    blocks: Sequence[str | Table | dict[str, Any]]  # paragraphs, tables and figures
    folded: bool = False


class Page(NamedTuple):
    title: str
    warnings: list[str]
    parts: list[Part]


def write_report(result: object, fit: Solution, path: Path) -> None:
    """`fit` is any of the result's, and knows which files must not be replaced."""
    check_target(fit, path, [".html", ".htm"])
    with styled():
        page = _page(result)
    parts = [part for part in page.parts if part.blocks]
    html = environment().get_template("result.html").render(page._replace(parts=parts)._asdict())
    path.write_text(html, encoding="utf-8")


@singledispatch
def _page(result: object) -> Page:
    raise TypeError(f"{type(result).__name__} has no report")


def _subject(fit: Solution) -> str:
    factors = fit.model.factors
    return listed(factors) if len(factors) <= _NAMED_FACTORS else counted(len(factors), "factor")


def _warnings(fit: Solution, name: str = "This fit") -> list[str]:
    if fit.status == "converged":
        return []
    return [f"{name} did not converge ({fit.status}). {fit.message} Do not publish its estimates."]


@_page.register
def _of_fit(fit: Solution) -> Page:
    title = f"A model of {_subject(fit)}"
    return Page(
        title,
        _warnings(fit) + keying_notes(fit) + get_integration_warnings(fit),
        [Part("Method", [methods_paragraph(fit)]), *_results(fit)],
    )


def _results(fit: Solution) -> list[Part]:
    tables, figures = paper_tables(fit), dict[str, list[dict[str, Any]]]()
    for plot in report_plots(fit):
        figures.setdefault(plot.name, []).append(embedded(plot, saved(plot, "png")))

    def these(*names: str) -> list[str | Table | dict[str, Any]]:
        """A name that starts with a dot is a figure's."""
        found = (figures.get(n[1:], []) if n[0] == "." else [tables.get(n)] for n in names)
        return [block for blocks in found for block in blocks if block]

    blocks = loading_blocks(fit)
    loadings: Sequence[Any] = blocks or these("loadings")
    verdict = [headline_test(fit).strip()] if headline_test(fit) else []
    if "fit" not in tables:
        verdict += measure_section(fit).notes
    many = "correlations" in figures
    details = these(*["loadings"] * bool(blocks), *["correlations"] * many)
    details += these("thresholds", "irt", "parameters", "answers")
    notes = [fit.message] * (fit.status == "converged" and bool(fit.message)) + fit_notes(fit)
    return [
        Part("Fit", [*verdict, *these("fit"), *describe_integration_error(fit)]),
        Part(
            "Estimates",
            [*these(".paths"), *loadings, *these(".correlations" if many else "correlations")],
        ),
        Part("Reliability", these("reliability", ".information")),
        Part("Misfit", these(".residuals", "item_fit", "local_dependence", "modifications")),
        Part("Items", these(".curves")),
        Part("Details", [*details, *[" ".join(notes)] * bool(notes)], folded=True),
    ]


@_page.register(Ranking)
def _of_ranking(ranking: Ranking[Solution]) -> Page:
    opening, ranks = summary_tables(ranking)[:2]
    first = ranking.fits[ranking.best or "probit"]
    ranks = replace(ranks, name="links", title="The links, best first")
    parts = [Part("Links", [" ".join(opening.notes), ranks, *_tests_by_link(ranking)])]
    if ranking.best:
        chosen = (
            "We compared the probit, logit, log-log and complementary log-log links by AIC, and "
            f"chose {link_name(ranking.best)}. {describe_directions(ranking)}"
        )
        parts += [Part("Method", [methods_paragraph(first, chosen)]), *_results(first)]
    return Page(f"The choice of link for {_subject(first)}", [], parts)


@_page.register(Ladder)
def _of_ladder(ladder: Ladder[Solution]) -> Page:
    fit = ladder.fits[select_reported_level(ladder)]
    tested = describe_ladder_method(ladder)
    tables = [typeset(table) for table in ladder_sections(ladder) if table.name]
    warnings = [
        text for name, f in ladder.fits.items() for text in _warnings(f, f"The {name} model")
    ]
    warnings += describe_missing_anchors(ladder)
    parts = [Part("Method", [methods_paragraph(fit, tested)]), Part("Invariance", tables)]
    return Page(
        f"Invariance of {_subject(fit)} over {fit.options.group}", warnings, parts + _results(fit)
    )


def _tests_by_link(ranking: Ranking[Solution]) -> list[Table]:
    measures = {link: fit_measures(ranking.fits[link]) for link in ranking.table["link"]}
    rows = [
        [link, number(m["chisq"], 2), str(m["df"]), format_p_value(m["pvalue"])]
        + [number(m[name]) for name in ("rmsea", "cfi", "tli")]
        for link, m in measures.items()
        if m["df"] > 0
    ]
    name = statistic_name(ranking.fits["probit"])
    note = (
        f"{name} tests the factor structure. It hardly tells links apart, so it does not rank them."
    )
    headers = ["Link", name, "df", "p", "RMSEA", "CFI", "TLI"]
    return [section("Fit under each link", rows, headers, "lrrrrrr", [note], "link_fit")] * bool(
        rows
    )
