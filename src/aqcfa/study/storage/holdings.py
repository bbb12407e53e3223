"""Find out which replications a folder holds, and what made them.

Each file says so itself. A manifest repeats that for a block, which spares opening its files.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from pydantic import BaseModel

from aqcfa.study.design.conditions import block_range
from aqcfa.study.storage.files import (
    ANY_DIGEST,
    DamageError,
    check_stamp,
    from_metadata,
    read_metadata,
    read_parts,
    read_record,
    reading,
)
from aqcfa.study.storage.provenance import Origin, Settings, origin
from aqcfa.study.storage.series import replication_name

ANY_MANIFEST = f"[0-9]*-[0-9]*.{ANY_DIGEST}.json"
_REPLICATION = re.compile(r"rep-(\d{5,})\.parquet")


class Manifest(NamedTuple):
    settings: Settings
    files: dict[int, str]  # by replication, relative to the study's folder
    software: dict[int, str]


class _Listing(BaseModel):
    files: dict[int, str]
    made_by: dict[str, list[int]] | None = None


def read_manifest(path: Path) -> Manifest:
    """Read `manifests/<condition>/<series>/<block>.<digest>.json`, checked against that name."""
    record = read_record(path)
    check_stamp(path, record)
    settings, writer = origin(record)
    with reading(path):
        listing = _Listing.model_validate(record)
        # Without `made_by`, the job that wrote the manifest made every file.
        made_by = {writer: list(listing.files)} if listing.made_by is None else listing.made_by
        software = {number: name for name, numbers in made_by.items() for number in numbers}
        if listing.files != list_block_files(path) or software.keys() != listing.files.keys():
            raise ValueError("it does not list the files of its block")
    return Manifest(settings, listing.files, software)


def list_block_files(manifest: Path) -> dict[int, str]:
    """Return the path of each replication in a manifest's block, relative to the study's output."""
    condition, series, name = manifest.parts[-3:]
    directory = f"data/{condition}" if series == "data" else f"fits/{condition}/{series}"
    replications = block_range(name.partition(".")[0])
    return {number: f"{directory}/{replication_name(number)}" for number in replications}


def manifests_in(folder: Path) -> Iterator[Manifest]:
    for path in folder.glob(ANY_MANIFEST):
        with suppress(DamageError):  # its files will speak for themselves
            yield read_manifest(path)


def read_replication(path: Path) -> tuple[pa.Table, Origin]:
    """Return a replication's table, and what made it. The settings include its number."""
    with reading(path):
        table = pa.concat_tables(read_parts(path))
        return table, _origin(from_metadata(table.schema))


def _origin(metadata: Settings) -> Origin:
    return origin(metadata) if metadata else Origin({}, "another program")


def stored_replications(folder: Path, manifest_folder: Path) -> dict[int, Origin]:
    """Return what made each of a series' files. One that cannot be opened counts as absent."""
    listed = {
        replication: Origin(manifest.settings, software)
        for manifest in manifests_in(manifest_folder)
        for replication, software in manifest.software.items()
    }
    found = {}
    for path in folder.glob("rep-*.parquet"):
        if not (name := _REPLICATION.fullmatch(path.name)):
            continue
        if (replication := int(name[1])) in listed:
            found[replication] = listed[replication]
            continue
        with suppress(DamageError), reading(path):
            found[replication] = in_series(_origin(read_metadata(path)), replication)
    return dict(sorted(found.items()))


def in_series(made: Origin, replication: int) -> Origin:
    """Drop a file's number from its settings, if it is right, so that they equal its series'."""
    right = ("replication", replication)
    settings = {key: value for key, value in made.settings.items() if (key, value) != right}
    return Origin(settings, made.software)
