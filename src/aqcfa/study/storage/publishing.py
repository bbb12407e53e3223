"""Put summaries under the names that people open, replacing only what the study itself wrote.

Snakemake deletes a job's outputs before it runs, so these files are not declared as such. Their
*record* is: it is written last, with the settings and the files' checksums. A *ledger* outlives
the record with a copy of it, and tells our files from other people's.
"""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from aqcfa.errors import StorageError
from aqcfa.study.storage.commands import format_verify_command
from aqcfa.study.storage.files import (
    ANY_DIGEST,
    DamageError,
    partial_path,
    read_metadata,
    reading,
    under_any_digest,
    write_text,
    writing,
)
from aqcfa.study.storage.provenance import Settings, stamp
from aqcfa.study.storage.records import read_ledger, read_publication_record
from aqcfa.study.storage.summaries import any_record

_ANY_CONTENT = "*"
_RECORD_PATTERNS = (
    *("collected/*/settings", "collected/settings"),
    *("tables/settings", "tables/empirical_settings", "reported/settings"),
)


class Publication:
    """Files that wait under temporary names, to take their places together."""

    def __init__(self) -> None:
        self.partials: dict[Path, Path] = {}

    @contextmanager
    def stage(self, path: Path) -> Iterator[Path]:
        self.partials[path] = partial_path(path)
        with writing(path):
            yield self.partials[path]

    def write(self, path: Path, content: str | bytes) -> None:
        with self.stage(path) as partial:
            partial.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def publishing(
    output: Path, record: Path, settings: Settings, **more: Any
) -> Iterator[Publication]:
    """Replace the files last published under this record's name, unless anything fails first."""
    publication = Publication()
    try:
        yield publication
        checksums = {_name(path, record): _checksum(p) for path, p in publication.partials.items()}
        content = stamp(settings) | {"checksums": checksums, **more}
        with writing(record):
            _swap_in(publication.partials, checksums, output, record)
        _write_ledger(output, record, {name: [one] for name, one in checksums.items()}, content)
        write_text(record, json.dumps(content, indent=1) + "\n")
    finally:
        for partial in publication.partials.values():
            partial.unlink(missing_ok=True)


def _swap_in(
    partials: Mapping[Path, Path], checksums: Mapping[str, str], output: Path, record: Path
) -> None:
    ours = _written_before(output, record)
    for name in checksums:
        if not ours[name] and _is_our_parquet(_path(name, record)):
            ours[name].add(_ANY_CONTENT)
    replaceable = ours | {name: {*ours[name], new} for name, new in checksums.items()}
    conflicts = _find_conflicts(record, replaceable)
    if blocking := [path for path in partials if path in conflicts]:
        # The ledger now has every name that the job needs, so `verify` finds the same conflicts.
        _write_ledger(output, record, ours, last_record(output, record))
        raise _build_conflict_error(output, blocking)
    _write_ledger(output, record, replaceable, last_record(output, record))
    for earlier in under_any_digest(record):
        earlier.unlink()
    record.with_name(".written").unlink(missing_ok=True)
    for path in (_path(name, record) for name in ours if name not in checksums):
        if path not in conflicts:
            path.unlink(missing_ok=True)
    for path, partial in partials.items():
        partial.replace(path)


def find_conflicts(output: Path, record: Path, needed: Iterable[Path] = ()) -> dict[Path, bool]:
    """Return the files that the job of `record` would refuse to replace.

    Each maps to True if the study wrote it and it has changed since, and to False if the study
    never wrote it. `needed` adds paths that the record and the ledger may not list yet.
    """
    unlisted = {_name(path, record): set[str]() for path in needed}
    return _find_conflicts(record, unlisted | _written_before(output, record))


def _find_conflicts(record: Path, checksums: Mapping[str, set[str]]) -> dict[Path, bool]:
    return {
        path: bool(known)
        for name, known in checksums.items()
        if not _replaceable(path := _path(name, record), known)
    }


def _replaceable(path: Path, checksums: set[str]) -> bool:
    if not path.exists():
        return True
    if not checksums:
        return _is_our_parquet(path)
    return path.is_file() and (_ANY_CONTENT in checksums or _checksum(path) in checksums)


def _is_our_parquet(path: Path) -> bool:
    with suppress(DamageError):  # such a file says itself who wrote it
        return path.suffix == ".parquet" and bool(read_metadata(path))
    return False


def check_unoccupied(output: Path, files: Mapping[Path, Iterable[Path]]) -> None:
    """Stop at once if other people's files have the names that these records' jobs will need."""
    conflicts: list[Path] = []
    for record, paths in files.items():
        if not record.exists() and (names := [_name(p, record) for p in paths if p.exists()]):
            ours = _written_before(output, record)
            conflicts += _find_conflicts(record, {name: set() for name in names if not ours[name]})
    if conflicts:
        raise _build_conflict_error(output, conflicts)


def _build_conflict_error(output: Path, paths: Sequence[Path]) -> StorageError:
    more = f" and {len(paths) - 5} more" if paths[5:] else ""
    return StorageError(
        f"This would replace {', '.join(map(str, paths[:5]))}{more}, which the study did not "
        "write, or which somebody has changed since. Move such files away, or choose another "
        f"output. `{format_verify_command(output)}` moves the changed ones."
    )


def list_publications(output: Path) -> list[Path]:
    """Return a path for each name under which a record or a ledger exists, for any digest."""
    names = {
        path.relative_to(output).parent / path.name.partition(".")[0]
        for pattern in _RECORD_PATTERNS
        for path in output.glob(f"{pattern}.{ANY_DIGEST}.json")
    }
    for ledger in output.glob(".written/*.*.json"):
        directory, *condition, stem, _ = ledger.name.split(".")  # a condition's name has dots
        name = Path(directory, ".".join(condition), stem)
        if any(map(name.match, _RECORD_PATTERNS)):
            names.add(name)
    return [any_record(output, name.as_posix()) for name in sorted(names)]


def _ledger(output: Path, record: Path) -> Path:
    *folders, name = record.relative_to(output).parts
    return output / ".written" / ".".join([*folders, name.partition(".")[0], "json"])


def _write_ledger(
    output: Path, record: Path, checksums: Mapping[str, Iterable[str]], content: Mapping[str, Any]
) -> None:
    files = {name: sorted(known) for name, known in checksums.items()}
    write_text(_ledger(output, record), json.dumps({"files": files, "record": content}))


def last_record(output: Path, record: Path) -> dict[str, Any]:
    """Return what any settings and software last recorded under this name, or nothing."""
    for earlier in under_any_digest(record):
        with suppress(DamageError):
            return read_publication_record(earlier)
    return read_ledger(_ledger(output, record)).record


def _written_before(output: Path, record: Path) -> defaultdict[str, set[str]]:
    """Return the checksums of the study's own versions of each file inside `output`."""
    ours = defaultdict(set)
    for name, checksums in read_ledger(_ledger(output, record)).files.items():
        ours[name].update(checksums)
    for earlier in under_any_digest(record):
        with suppress(DamageError):
            for name, checksum in read_publication_record(earlier)["checksums"].items():
                ours[name].add(checksum)
    with suppress(OSError, ValueError):  # all that is left of an interrupted report by 0.1.0
        for name in record.with_name(".written").read_text("utf-8").splitlines():
            ours[name] = ours[name] or {_ANY_CONTENT}
    for name in [name for name in ours if not _path(name, record).is_relative_to(output)]:
        del ours[name]
    return ours


def restore_ledger(output: Path, record: Path) -> None:
    """Copy `record` to a ledger that lacks any of it, before Snakemake can delete the record."""
    ledger = read_ledger(_ledger(output, record))
    ours = _written_before(output, record)
    content = last_record(output, record)
    if ledger.files != ours or ledger.record != content:
        _write_ledger(output, record, ours, content)


def withdraw(output: Path, record: Path) -> None:
    """Leave a record in the ledger alone, so that its job runs again."""
    restore_ledger(output, record)
    record.unlink()


def check_record(output: Path, record: Path) -> None:
    """Raise DamageError if `record` is malformed, or differs from the ledger's copy."""
    content = read_publication_record(record)
    ledger_path = _ledger(output, record)
    if read_ledger(ledger_path).record not in ({}, content):
        raise DamageError(f"{record} differs from its copy in {ledger_path}.")


def published(record: Path) -> dict[Path, str]:
    """Return the checksum of each file that a record lists."""
    checksums = read_publication_record(record)["checksums"]
    return {_path(name, record): checksum for name, checksum in checksums.items()}


def check_unchanged(path: Path, checksum: str) -> None:
    with reading(path):
        if _checksum(path) != checksum:
            raise ValueError("it has changed since it was written")


def _name(path: Path, record: Path) -> str:
    return Path(os.path.relpath(path, record.parent)).as_posix()


def _path(name: str, record: Path) -> Path:
    """Resolve `name` against the record's directory, spelt as the study's output is."""
    path = record.parent
    for part in Path(name).parts:
        path = path.parent if part == ".." else path / part
    return path


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
