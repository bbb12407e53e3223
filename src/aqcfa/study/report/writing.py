"""Write the report, with its tables and figures, from what a study's folder holds."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import jinja2
import yaml

from aqcfa.display.figures.style import Plot, styled
from aqcfa.display.pages import embedded, environment, saved
from aqcfa.display.tables.formats import FORMATS
from aqcfa.estimation.catalogue import ESTIMATORS
from aqcfa.study.design.claims import Claims
from aqcfa.study.design.conditions import order_name
from aqcfa.study.design.methods import estimator_name
from aqcfa.study.performance.summary import as_csv
from aqcfa.study.performance.verdicts import judge
from aqcfa.study.report import labels
from aqcfa.study.report.figures import loops, means, population, testing
from aqcfa.study.report.figures.zip_plot import zip_plot
from aqcfa.study.report.opening import findings
from aqcfa.study.report.sources import Simulation, observations, read_pisa, read_simulation
from aqcfa.study.report.tables import measures, planning
from aqcfa.study.report.tables import simulation as simulation_tables
from aqcfa.study.report.tables.pisa import empirical_tables
from aqcfa.study.report.tables.replication import every_cell, evidence, margins, replication_table
from aqcfa.study.report.themes import themes
from aqcfa.study.storage.provenance import this_software
from aqcfa.study.storage.publishing import publishing
from aqcfa.study.storage.summaries import report_settings


def write_report(output: Path, claims: Claims | None, record: Path) -> None:
    """Report on the simulation and on PISA, whichever of the two has been run."""
    study, pisa = read_simulation(output, claims), read_pisa(output)
    judgements = judge(claims, observations(claims, study, pisa)) if claims else []
    page: dict[str, Any] = {"study": study, "pisa": pisa, "claims": claims}
    page["software"] = this_software()
    found = list(findings(study, pisa, claims, judgements))
    page |= {"judgements": judgements, "findings": found}
    page["themes"] = themes(claims, judgements) if claims else []
    page["margins"] = margins(claims) if claims else {}
    files: dict[str, bytes] = {}

    page["pisa_tables"] = tables = empirical_tables(pisa) if pisa else []
    if study:
        page["by_condition"] = simulation_tables.by_condition(study)
        page["by_factor"] = simulation_tables.by_factor(study)
        page["wins_at_main_order"] = simulation_tables.wins_at_main_order(study)
        page["failures"] = simulation_tables.failures(study)
        page["design"] = simulation_tables.design(study)
        tables = [*tables, *chain(*page["by_condition"].values()), *page["by_factor"].values()]
        page["measures"] = measures.by_condition(study)
        page["populations"] = list(planning.populations(study))
        page["by_kind"] = measures.by_kind(study)
        page["sample_sizes"] = planning.sample_sizes(study)
        page["replications"] = measures.replications_needed(study)
        page["user_measures"] = measures.tabulate_user_measures(study)
        page["chosen_links"] = measures.tabulate_chosen_links(study)
        single = ["failures", "design", "by_kind", "sample_sizes", "replications"]
        single += ["user_measures", "chosen_links"]
        tables += [
            *page["measures"].values(),
            *page["populations"],
            *filter(None, map(page.get, single)),
        ]
        page["estimators"] = list(_described_estimators(study))
    if judgements:
        tables = [*tables, replication_table(judgements)]
        files["tables/claims.csv"] = as_csv(every_cell(judgements)).encode()
    for table in tables:
        for ending, render in FORMATS.items():
            files[f"tables/wide/{table.name}.{ending}"] = render(table).encode()

    page["figures"] = {}
    with styled():
        for plot in _plots(study) if study else ():
            files |= {f"figures/{plot.name}.{kind}": saved(plot, kind) for kind in ("pdf", "png")}
            page["figures"][plot.name] = embedded(plot, files[f"figures/{plot.name}.png"])
    files["report.html"] = _template().render(page).encode()
    judged = claims and claims.model_dump(mode="json")
    with publishing(
        output, record, report_settings(claims), claims=judged, findings=found
    ) as publication:
        for name, content in files.items():
            publication.write(output / name, content)


def _plots(study: Simulation) -> Iterator[Plot]:
    if overview := means.overview(study):
        yield overview
    yield from (population.answers(study), population.links())
    yield from (loops.convergence(study), means.rmse_by_n(study), loops.nested_loop(study))
    yield zip_plot(study)
    if study.links_compete:
        yield loops.best_fit(study)
    yield from loops.further(study)
    if study.has(labels.REJECTION, study.main_order):
        yield testing.chi_squares(study)
    if len(study.long.get("planning", ())):
        yield testing.power_curves(study)
    if len(study.orders) > 2:
        yield means.orders(study)


def _described_estimators(study: Simulation) -> Iterator[str]:
    for entry in study.config["estimators"]:
        options = dict(study.config.get("methods", {}).get(entry, {}))
        target = options.pop("estimator", entry)
        title = ESTIMATORS[target].title if target in ESTIMATORS else f"the method {target}"
        given = ", ".join(f"{key}={value}" for key, value in options.items())
        yield f"{title}{given and f' with {given}'} ({estimator_name(entry).upper()})"


def _template() -> jinja2.Template:
    templates = environment("aqcfa.study.report")
    templates.filters["evidence"] = evidence
    templates.filters["order_name"] = order_name
    templates.filters["yaml"] = lambda config: yaml.safe_dump(
        config, sort_keys=False, default_flow_style=None, allow_unicode=True
    )
    return templates.get_template("report.html")
