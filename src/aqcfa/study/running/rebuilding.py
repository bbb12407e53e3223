"""Make a folder's tables and report again from what it holds, with no config and no fitting."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from aqcfa.errors import ConfigError, StorageError
from aqcfa.estimation.catalogue import ESTIMATORS
from aqcfa.locations import WORKFLOW, here_or_bundled
from aqcfa.model.links import LINKS
from aqcfa.study.design.claims import Claims, read_claims
from aqcfa.study.design.conditions import AUTOMATIC, AUTOMATIC_LINK, Condition
from aqcfa.study.design.config import default_config, validate
from aqcfa.study.design.factors import FURTHER_FACTORS, PAPER_FACTORS, PAPERS_LEVELS
from aqcfa.study.design.methods import methods_for
from aqcfa.study.design.user_source import FunctionSource
from aqcfa.study.performance.aggregation import collect_condition, combine
from aqcfa.study.performance.summary import summarise_condition
from aqcfa.study.performance.tables import write_tables
from aqcfa.study.pisa.tables import rebuild_empirical_tables
from aqcfa.study.report.writing import write_report
from aqcfa.study.storage.files import ANY_DIGEST, naming_the_remedy, set_aside
from aqcfa.study.storage.finished import as_summarised, last_finished
from aqcfa.study.storage.holdings import stored_replications
from aqcfa.study.storage.last_run import read_last_run
from aqcfa.study.storage.provenance import agree
from aqcfa.study.storage.publishing import last_record
from aqcfa.study.storage.series import FitSeries
from aqcfa.study.storage.summaries import (
    FIT_KEYS,
    OPTIONAL_KEYS,
    SELECTION_KEYS,
    WHOLE_FILES,
    Summaries,
    any_record,
    populations_digest,
    report_record,
    report_settings,
    summary_file,
    table_file,
    whole_file,
)

_CLAIMS_BUNDLED_WITH_0_1_0 = "fbb0fea02c75"
# The config's keys that shape the report, and that no stored fit records.
_REPORT_KEYS = ("title", "aim", "claims", "power", "target_mcse")


class Stored(NamedTuple):
    series: FitSeries
    replications: set[int]


class Selection(NamedTuple):
    """The fits that a condition's summary covers."""

    methods: Sequence[FitSeries]
    replications: Sequence[int]


def rebuild(output: Path) -> Iterator[str]:
    """Do the work, and yield what the user should know of it.

    The tables cover the last study that was finished in the folder, or else all its fits.
    """
    stored = list(_stored_series(output))
    last = last_finished(output)
    last_run = None if last else read_last_run(output)
    with naming_the_remedy(output):
        has_pisa = rebuild_empirical_tables(output)
        if last and (selections := _as_finished(stored, last)):
            config = last.get("config") or _recovered_config(selections) | _known_keys(last)
            summaries = _summaries(output, selections, last, config)
            yield from _set_aside_unrecorded(summaries)
            summarise_all(summaries, selections)
        elif last:
            if not any(output.glob(f"tables/settings.{ANY_DIGEST}.json")):
                raise StorageError(
                    f"{whole_file(output, 'fits')} has fits whose files are gone from {output}, "
                    "and the tables are gone too. Run the study again, or move that file away."
                )
            yield "Some of the study's fits are gone or replaced, so its tables stay as they are."
        elif selections := _all_that_agree(stored):
            config = _recovered_config(selections)
            settings = _known_keys(config) | {"design_factors": _design_factors(selections)}
            settings["unfinished"] = True
            run_config = last_run.config if last_run else {}
            config |= {key: run_config[key] for key in _REPORT_KEYS if key in run_config}
            summarise_all(_summaries(output, selections, settings, config), selections)
            used = sum(len(one.methods) * len(one.replications) for one in selections.values())
            total = sum(len(one.replications) for one in stored)
            yield (
                f"No whole study was finished here. The tables have {used:,} of the {total:,} "
                "stored fits: those of one seed, on the data sets that a condition's methods share."
            )
        elif not has_pisa:
            raise StorageError(f"{output} holds no results of a study.")
        try:
            claims = (
                last_run.claims
                if last_run
                else _claims(output, last.get("config", default_config())["claims"])
            )
        except ConfigError as error:
            claims = None
            yield f"The report judges no claims: {error}."
            if (verdicts := table_file(output, "claims")).exists():
                yield f"The last verdicts are now in {set_aside(verdicts)}."
        write_report(output, claims, report_record(output, claims))


def _set_aside_unrecorded(summaries: Summaries) -> Iterator[str]:
    """Once `collected/` is deleted, nothing says whether a condition's summary was edited."""
    output = summaries.output
    moved = [
        set_aside(summary_file(output, name))
        for name in summaries.conditions
        if summary_file(output, name).exists()
        and not last_record(output, summaries.collected(name, "settings"))
    ]
    if moved:
        yield f"{len(moved)} summaries had no record, and were renamed, such as to {moved[0]}."


def _claims(output: Path, name: str | None) -> Claims | None:
    """Return the claims that the last report judged. Version 0.1.0 recorded only their digest."""
    record = last_record(output, any_record(output, "reported/settings"))
    if "claims" in record:
        return record["claims"] and Claims.model_validate(record["claims"])
    claims = read_claims(name) if name else None
    judged = {report_settings(claims)["claims"]}
    if name and here_or_bundled(name).resolve() == (WORKFLOW / "config/claims.yaml").resolve():
        judged.add(_CLAIMS_BUNDLED_WITH_0_1_0)  # today's file is that one, revised
    if record and record["settings"]["claims"] not in judged:
        raise ConfigError(f"{name} is not the file that the study's report judged")
    return claims


def summarise_all(summaries: Summaries, selections: Mapping[str, Selection]) -> None:
    """Take the workflow's steps from the replications' files to the long tables."""
    output, settings = summaries.output, summaries.condition_settings
    for name, (methods, replications) in selections.items():
        fits, estimates, performance, record = (
            summaries.collected(name, kind) for kind in (*WHOLE_FILES, "measures", "settings")
        )
        collect_condition(methods, replications, settings, fits, estimates, by_any_software=True)
        summarise_condition(methods[0].data, fits, estimates, settings, performance, record)
    paths = {
        kind: [summaries.collected(name, kind) for name in selections]
        for kind in (*WHOLE_FILES, "measures")
    }
    combined = summaries.combined_record
    combine(output, {k: paths[k] for k in WHOLE_FILES}, summaries.combined_settings, combined)
    write_tables(
        output, paths["measures"], combined, summaries.table_settings, summaries.table_record
    )


def _summaries(
    output: Path, selections: Mapping[str, Selection], settings: Mapping[str, Any], config: Any
) -> Summaries:
    # The mark keeps a run from adopting these, as nothing was checked to reproduce.
    shared = {key: value for key, value in settings.items() if key not in ("config", "conditions")}
    return Summaries(output, shared | {"rebuilt": True}, list(selections), config)


def _stored_series(output: Path) -> Iterator[Stored]:
    """Yield each folder's fits, once for each of the settings that occur in it."""
    for folder in sorted(output.glob("fits/*/*/")):
        found: list[Stored] = []
        manifests = output / "manifests" / folder.parent.name / folder.name
        for number, (settings, _) in stored_replications(folder, manifests).items():
            if known := next((one for one in found if agree(settings, one.series.settings)), None):
                known.replications.add(number)
            elif "estimator" in settings and "replication" not in settings:
                found.append(Stored(FitSeries.from_settings(output, settings), {number}))
        yield from (one for one in found if one.series.folder == folder)


def _known_keys(settings: Mapping[str, Any]) -> dict[str, Any]:
    keys = (*FIT_KEYS, *SELECTION_KEYS, *OPTIONAL_KEYS)
    return {key: settings[key] for key in keys if key in settings}


def _as_finished(stored: Sequence[Stored], last: Mapping[str, Any]) -> dict[str, Selection]:
    """Select that study's fits, or nothing unless they are all there."""
    config = validate(default_config() | _known_keys(last))
    replications = range(1, config.replications + 1)
    whole: dict[str, dict[str, FitSeries]] = defaultdict(dict)
    for series, numbers in stored:
        if numbers.issuperset(replications):
            whole[series.condition.name][series.name] = series
    imports = last.get("imports", {})
    sources = {
        function: FunctionSource(function, digest, tuple(map(tuple, imports.get(function, ()))))
        for function, digest in last.get("functions", {}).items()
    }
    selections = {}
    try:
        for name in last["conditions"]:
            condition = next(iter(whole[name].values())).condition
            planned = methods_for(config, condition, sources)
            methods = [whole[name][method.name] for method in planned]
            summarised = as_summarised(methods[0], last)
            expected = (replace(summarised, method=method).settings for method in planned)
            if not all(map(agree, expected, (series.settings for series in methods))):
                return {}
            selections[name] = Selection(methods, replications)
    except (KeyError, StopIteration):
        return {}
    saved = populations_digest(one.methods[0].condition for one in selections.values())
    return selections if last.get("populations", saved) == saved else {}


def _all_that_agree(stored: Sequence[Stored]) -> dict[str, Selection]:
    """Select the fits under the commonest settings, on the data sets that all methods have."""
    counts = Counter[tuple[int, int]]()
    for series, numbers in stored:
        counts[series.seed, series.max_iterations] += len(numbers)
    by_condition: dict[str, list[Stored]] = defaultdict(list)
    for one in sorted(stored, key=lambda one: -len(one.replications)):
        others = by_condition[one.series.condition.name]
        alike = (one.series.seed, one.series.max_iterations) == counts.most_common(1)[0][0]
        if alike and all(other.series.condition == one.series.condition for other in others):
            others.append(one)
    selections = [
        Selection(sorted((one.series for one in group), key=_method_order), sorted(shared))
        for group in by_condition.values()
        if group and (shared := set.intersection(*(one.replications for one in group)))
    ]
    selections.sort(key=lambda selection: _condition_order(selection.methods[0].condition))
    return {selection.methods[0].condition.name: selection for selection in selections}


def _method_order(series: FitSeries) -> tuple[int, str, int, int]:
    method = series.method
    link = [None, *LINKS, AUTOMATIC_LINK].index(method.link)
    place = [*ESTIMATORS, method.estimator].index(method.estimator)
    return place, method.estimator, method.quadrature or 0, link


def _condition_order(condition: Condition) -> list[tuple[bool, Any]]:
    return [(level is None, level) for level in condition.levels.values()]


def _design_factors(selections: Mapping[str, Selection]) -> list[str]:
    """Return the paper's factors, and those in which the conditions vary or depart from it."""
    levels = [selection.methods[0].condition.levels for selection in selections.values()]
    by_size = {level["factors"]: level for level in levels}
    return PAPER_FACTORS + [
        key
        for key in FURTHER_FACTORS
        if any(level[key] != (by_size[level["factors"]] | PAPERS_LEVELS)[key] for level in levels)
    ]


def _recovered_config(selections: Mapping[str, Selection]) -> dict[str, Any]:
    """Describe the fits in the config's words, as far as the report needs."""
    series = [one for selection in selections.values() for one in selection.methods]
    populations = {one.condition.levels["distribution"]: one.condition.population for one in series}
    sizes: dict[int, list[list[int]]] = defaultdict(list)
    for population in dict.fromkeys(one.condition.population for one in series):
        if (split := np.count_nonzero(population.loadings, 0).tolist()) not in sizes[len(split)]:
            sizes[len(split)].append(split)

    def levels(key: str) -> list[Any]:
        found = ((one.condition.levels | one.method.keys)[key] for one in series)
        return list(dict.fromkeys(level for level in found if level is not None))

    return {key: default_config()[key] for key in ("title", "aim", "claims", "most_nodes")} | {
        "recovered": True,
        "seed": series[0].seed,
        "replications": max(len(selection.replications) for selection in selections.values()),
        "factors": list(sizes),
        "items_per_factor": {count: "; ".join(map(str, splits)) for count, splits in sizes.items()},
        "loadings": "; ".join(levels("loadings")).replace("-", ", "),
        "populations": [name for name, population in populations.items() if population.cuts],
        "estimators": levels("estimator"),
        "links": levels("link"),
        "quadrature": ["auto" if q == AUTOMATIC else q for q in levels("quadrature")],
        "max_iterations": series[0].max_iterations,
    }
