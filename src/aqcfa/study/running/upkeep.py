"""Look over a study's folder: how far it is, and whether its files are sound."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from time import time

from aqcfa.errors import StorageError
from aqcfa.study.pisa.design import TABLES as PISA_TABLES
from aqcfa.study.pisa.stored import pisa_record, table_path
from aqcfa.study.running.plan import Study
from aqcfa.study.storage.conflicts import differing_setting
from aqcfa.study.storage.files import (
    ANY_DIGEST,
    ANY_PARTIAL,
    DamageError,
    check_stamp,
    read_metadata,
    read_parts,
    set_aside,
    under_any_digest,
)
from aqcfa.study.storage.holdings import (
    ANY_MANIFEST,
    in_series,
    read_manifest,
    read_replication,
    stored_replications,
)
from aqcfa.study.storage.provenance import Origin, agree, as_stored, origin, this_software
from aqcfa.study.storage.publishing import (
    check_record,
    check_unchanged,
    find_conflicts,
    list_publications,
    published,
    withdraw,
)
from aqcfa.study.storage.records import read_publication_record
from aqcfa.study.storage.series import FitSeries
from aqcfa.study.storage.summaries import any_record, report_files

_ABANDONED_SECONDS = 3600


def progress(study: Study) -> Iterator[tuple[str, int, int, str]]:
    """Yield each condition's name, fits done under the current settings, fits in all, and state."""
    replications = study.config.replications
    for name in study.wanted:
        done, conflict = 0, ""
        for series in study.series(name):
            for number, made in stored_replications(series.folder, series.manifest_folder).items():
                if number > replications:
                    break
                if agree(made.settings, series.settings):
                    done += isinstance(series, FitSeries)
                elif not conflict:
                    conflict = differing_setting(made.settings, series.settings)[0]
        total = replications * len(study.methods[name])
        if conflict:
            yield name, done, total, f"has results under other settings ({conflict})"
        elif done < total:
            yield name, done, total, "partly fitted" if done else "not started"
        else:
            yield name, done, total, _summary_state(study, name)


def _summary_state(study: Study, condition: str) -> str:
    record = study.summaries.collected(condition, "settings")
    wanted = as_stored(study.summaries.condition_settings)
    for path in under_any_digest(record):
        with suppress(DamageError):
            settings, software = origin(read_publication_record(path))
            if all(settings.get(key) == value for key, value in wanted.items()):
                is_current = software == this_software()
                return "summarised" if is_current else "summarised by another version"
    return "fitted"


def list_needed_files(study: Study) -> dict[Path, list[Path]]:
    """List, by record, the files whose names a run checks before it starts."""
    output = study.output
    pisa_tables = [table_path(output, name) for name in PISA_TABLES]
    return {
        **study.summaries.files(study.wanted),
        **report_files(output, study.claims),
        pisa_record(output, study.pisa_table_settings): pisa_tables,
    }


def verify(output: Path, needed: Mapping[Path, Sequence[Path]] | None = None) -> Iterator[str]:
    """Read every stored file as the jobs do. Mark what holds a fault for a rerun, and yield it.

    The mark is the absence of a job's declared output, such as a block's manifest. `needed` is
    as `list_needed_files` returns it, and reveals other people's files under the study's names.
    """
    if not any((output / name).is_dir() for name in ("manifests", "fits", "pisa", ".written")):
        raise StorageError(f"{output} holds no study. Name its folder with --config output=PATH.")
    for folder in sorted(output.glob("manifests/*/*/")):
        yield from _verify_series(output, folder)
    for path in sorted(output.glob(f"collected/*/*.{ANY_DIGEST}.parquet")):
        try:
            check_stamp(path, read_metadata(path))
            deque(read_parts(path), maxlen=0)
        except DamageError as error:
            path.unlink()
            yield str(error)
    yield from _verify_module_versions(output)
    yield from _verify_pisa(output)
    publications: dict[Path, Sequence[Path]] = dict.fromkeys(list_publications(output), ())
    for record, paths in (needed or {}).items():
        publications[any_record(record.parent, record.name.partition(".")[0])] = paths
    for record, paths in publications.items():
        yield from _verify_publication(output, record, paths)
    for leftover in output.rglob(ANY_PARTIAL):
        if time() - leftover.stat().st_mtime > _ABANDONED_SECONDS:
            leftover.unlink()


def _verify_series(output: Path, folder: Path) -> Iterator[str]:
    faulty: set[str] = set()
    for path in sorted(folder.glob(ANY_MANIFEST)):
        try:
            manifest = read_manifest(path)
        except DamageError as error:
            path.unlink()
            yield str(error)
            continue
        for number, name in manifest.files.items():
            promised = Origin(manifest.settings, manifest.software[number])
            if name not in faulty and (fault := _fault(output / name, number, promised)):
                faulty.add(name)
                yield fault
        if not faulty.isdisjoint(manifest.files.values()):
            path.unlink()


def _fault(path: Path, replication: int, promised: Origin) -> str:
    try:
        made = in_series(read_replication(path)[1], replication)
    except DamageError as error:
        return str(error)
    if not agree(made.settings, promised.settings):
        return f"{path} was made by other settings. It is now {set_aside(path)}."
    return "" if made.software == promised.software else f"{path} was made by other software."


def _verify_module_versions(output: Path) -> Iterator[str]:
    from aqcfa.study.performance.aggregation import ModuleDigests, add_module_digests  # slow

    digests: ModuleDigests = {}
    for directory in sorted(output.glob("fits/*/*")):
        for path in sorted(directory.glob("rep-*.parquet")):
            try:
                fit, made = read_replication(path)
                if "function" not in made.settings:
                    break
                add_module_digests(digests, fit, path)
            except DamageError:
                continue  # `_verify_series` has reported it
            except StorageError as error:
                yield str(error)
                return


def _verify_pisa(output: Path) -> Iterator[str]:
    from aqcfa.study.pisa.files import read_fits, read_responses  # slow to import

    readers = {
        f"pisa/answers.{ANY_DIGEST}.parquet": read_responses,
        f"pisa/*/fits.{ANY_DIGEST}.csv": read_fits,
    }
    for pattern, read_file in readers.items():
        for path in sorted(output.glob(pattern)):
            try:
                read_file(path)
            except DamageError as error:
                # While the tables' record exists, Snakemake would not miss the file.
                for record in under_any_digest(any_record(output, "tables/empirical_settings")):
                    withdraw(output, record)
                yield f"{error} It is now {set_aside(path)}."


def _verify_publication(output: Path, any_name: Path, needed: Sequence[Path]) -> Iterator[str]:
    """The ledger is checked too, since Snakemake deletes the record of a job that then fails."""
    conflicts = find_conflicts(output, any_name, needed)
    for record in under_any_digest(any_name):
        if faults := _find_record_faults(output, record):
            withdraw(output, record)
            yield from (fault for path, fault in faults.items() if path not in conflicts)
    for path, was_ours in conflicts.items():
        if was_ours:
            yield f"{path} has changed since it was written. It is now {set_aside(path)}."
        else:
            yield f"{path} is not recorded as the study's, which needs its name. Move it away."


def _find_record_faults(output: Path, record: Path) -> dict[Path, str]:
    try:
        check_record(output, record)
    except DamageError as error:
        return {record: str(error)}
    faults = {}
    for path, checksum in published(record).items():
        try:
            check_unchanged(path, checksum)
        except DamageError as error:
            faults[path] = str(error)
    return faults
