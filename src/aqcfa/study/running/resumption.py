"""Decide, before a run touches anything, what it keeps of its folder and what is left to do."""

import sys
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from aqcfa.study.running.plan import Study
from aqcfa.study.storage.blocks import redo_mark, trust, trusted_software
from aqcfa.study.storage.conflicts import not_reproduced, other_settings
from aqcfa.study.storage.files import DamageError, write_text
from aqcfa.study.storage.finished import as_summarised, last_finished
from aqcfa.study.storage.holdings import manifests_in, stored_replications
from aqcfa.study.storage.provenance import agree, as_stored, origin
from aqcfa.study.storage.publishing import (
    check_record,
    check_unoccupied,
    last_record,
    published,
    restore_ledger,
    withdraw,
)
from aqcfa.study.storage.series import FitSeries, Series
from aqcfa.study.storage.summaries import report_files, summary_file

_Replications = list[tuple[Series, list[int]]]


class Resumption:
    """`forced` names the rules whose work is to be redone."""

    def __init__(self, study: Study, forced: Collection[str] = ()) -> None:
        self._study, self._forced = study, forced
        self._reproduced: dict[Path, tuple[Series, set[str]]] = {}
        self._covered: dict[Path, set[int]] = {}

    def check(self) -> None:
        """Refuse to replace finished results, and find out whether other software's still hold."""
        study = self._study
        files = study.summaries.files(study.wanted) | report_files(study.output, study.claims)
        check_unoccupied(study.output, files)
        unproven: dict[tuple[str, str], _Replications] = defaultdict(list)
        for series in study.series(*study.wanted):
            part = series.method.estimator if isinstance(series, FitSeries) else series.name
            for software, replications in self._by_other_software(series).items():
                unproven[software, part].append((series, replications))
        if not study.config.replace:
            self._check_summaries()
        if unproven:
            print("Another version made these results. Repeating a sample.", file=sys.stderr)
        for (software, _), stored in unproven.items():
            self._reproduce(software, stored)

    def _check_summaries(self) -> None:
        """A summary is a finished result even once its replications' files have been deleted."""
        study, finished = self._study, last_finished(self._study.output)
        wanted = as_stored(study.summaries.condition_settings)
        for name in study.wanted:
            series = study.fit_series(name)[0]
            if series.folder.is_dir() and any(series.folder.iterdir()):
                continue
            record = last_record(study.output, study.summaries.collected(name, "settings"))
            if not record and name not in finished.get("conditions", ()):
                continue
            summary = origin(record).settings if record else finished
            before, now = as_summarised(series, summary).settings, series.settings
            if agree(before, now) and finished.get("conditions") == list(study.conditions):
                before, now = ({"populations": s.get("populations")} for s in (summary, wanted))
            if not agree(before, now):
                raise other_settings(summary_file(study.output, name), before, now)

    def _by_other_software(self, series: Series) -> dict[str, list[int]]:
        config, trusted, found = self._study.config, trusted_software(series), defaultdict(list)
        for number, made in stored_replications(series.folder, series.manifest_folder).items():
            if number > config.replications:
                break
            if not agree(made.settings, series.settings):
                if not config.replace:
                    raise other_settings(series.file(number), made.settings, series.settings)
            elif made.software not in trusted and not self._is_forced(series):
                found[made.software].append(number)
        return found

    def _reproduce(self, software: str, stored: _Replications) -> None:
        from aqcfa.study.simulation.reproduction import (
            first_discrepancy,  # slow to import, and rarely needed
        )

        if not (discrepancy := first_discrepancy(stored)):
            for series, _ in stored:
                self._reproduced.setdefault(series.folder, (series, set()))[1].add(software)
        elif self._study.config.replace:
            print(f"Redoing results that no longer reproduce: {discrepancy}.", file=sys.stderr)
        else:
            raise not_reproduced(self._study.output, software, discrepancy)

    def _is_forced(self, series: Series) -> bool:
        return ("fit" if isinstance(series, FitSeries) else "generate") in self._forced

    def manifests(self, *series: Series) -> list[Path]:
        """List what to ask Snakemake for. A block that other manifests cover needs no job."""
        blocks = self._study.blocks
        return [one.manifest(block) for one in series for block in blocks if self._asks(one, block)]

    def data_for(self, series: FitSeries, block: str) -> list[Path]:
        """Finished fits do not wait for a data set that is being made again."""
        finished = series.manifest(block).exists() and not self._is_forced(series)
        return [series.data.manifest(block)] * (not finished and self._asks(series.data, block))

    def _asks(self, series: Series, block: str) -> bool:
        manifest = series.manifest(block)
        if self._is_forced(series) or manifest.exists() or redo_mark(manifest).exists():
            return True
        if series.folder not in self._covered:
            _, reproduced = self._reproduced.get(series.folder, (series, set()))
            trusted = trusted_software(series) | reproduced
            self._covered[series.folder] = {
                number
                for other in manifests_in(series.manifest_folder)
                if agree(other.settings, series.settings) and trusted >= {*other.software.values()}
                for number in other.files
                if series.file(number).exists()
            }
        return not self._covered[series.folder].issuperset(self._study.blocks[block])

    def begin(self, manifests: Iterable[tuple[Path, bool]]) -> None:
        """Leave word for the jobs: what was reproduced, and which of their blocks are forced."""
        for series, software in self._reproduced.values():
            trust(series, software)
        for manifest, forced in manifests:
            if forced:
                write_text(redo_mark(manifest), "")
            else:
                redo_mark(manifest).unlink(missing_ok=True)


def withdraw_unfulfilled(output: Path, records: Iterable[Path]) -> None:
    """Have Snakemake, which sees only that a record exists, notice damage or a missing file."""
    for record in filter(Path.exists, records):
        with suppress(DamageError):
            check_record(output, record)
            if all(path.exists() for path in published(record)):
                restore_ledger(output, record)
                continue
        withdraw(output, record)
