"""Complete a block of replications, keeping every stored file that is still right.

Snakemake cannot declare a file per replication for a job that makes a block of them. So a job
declares one manifest, which it writes last.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from aqcfa.errors import StorageError
from aqcfa.study.design.conditions import block_range
from aqcfa.study.storage.files import DamageError, as_metadata, replacing, write_record, write_text
from aqcfa.study.storage.holdings import ANY_MANIFEST, in_series, list_block_files, read_replication
from aqcfa.study.storage.provenance import agree, this_software
from aqcfa.study.storage.series import DataSeries, Series


def trusted_software(series: Series) -> set[str]:
    """Return this software, and any whose files of the series it was shown to reproduce."""
    path = _reproduced(series)
    # A damaged line names no software, whose files are then reproduced again.
    text = path.read_text("utf-8", errors="replace") if path.exists() else ""
    return {this_software(), *text.splitlines()}


def trust(series: Series, software: Iterable[str]) -> None:
    write_text(_reproduced(series), "\n".join(sorted({*trusted_software(series), *software})))


def _reproduced(series: Series) -> Path:
    return series.manifest_folder / f"reproduced.{series.digest}.txt"


def redo_mark(manifest: Path) -> Path:
    """Return the file that tells a block's job to keep nothing: it cannot see `--forceall`."""
    return manifest.with_suffix(".redo")


class StaleError(DamageError):
    """A sound file is of other settings, or of software that is not known to agree with this."""


def read_checked(
    series: Series, replication: int, trusted: Collection[str] | None
) -> tuple[pa.Table, str]:
    """Return a replication's table and its software, which may be any if `trusted` is None."""
    table, made = read_replication(path := series.file(replication))
    if not agree(in_series(made, replication).settings, series.settings):
        raise StaleError(f"{path} was made by other settings.")
    if trusted is not None and made.software not in trusted:
        raise StaleError(f"{path} was made by {made.software}, and has not been reproduced.")
    return table, made.software


def complete_block(
    series: Series, manifest: Path, make: Callable[[int], pa.Table], replace: bool = False
) -> None:
    """Make and write each replication that is missing, and then the manifest that lists them."""
    block = _block_of(manifest)
    if manifest != series.manifest(block):
        raise StorageError(f"The config or code has changed since {manifest} was asked for.")
    redo, trusted = redo_mark(manifest).exists(), trusted_software(series)
    listings = {
        path: block_range(_block_of(path)) for path in series.manifest_folder.glob(ANY_MANIFEST)
    }
    made_by = defaultdict(list)
    for replication in block_range(block):
        software = _kept(series, replication, None if redo else trusted, replace)
        if redo or software is None:
            table, software = make(replication), this_software()
            # A manifest must never list a file that has changed since.
            for path in [path for path, listed in listings.items() if replication in listed]:
                path.unlink(missing_ok=True)
                del listings[path]
            _write_replication(series, replication, table)
        made_by[software].append(replication)
    write_record(manifest, series.settings, files=list_block_files(manifest), made_by=made_by)
    redo_mark(manifest).unlink(missing_ok=True)


def _block_of(manifest: Path) -> str:
    return manifest.name.partition(".")[0]


def _kept(
    series: Series, replication: int, trusted: Collection[str] | None, replace: bool
) -> str | None:
    """Return the software that made a file, or None if the file is to be made."""
    if not series.file(replication).exists():
        return None
    try:
        return read_checked(series, replication, trusted)[1]
    except StaleError as error:
        if not replace:
            raise StorageError(f"{error} Only replace=true lets a run replace it.") from None
    except DamageError:
        pass
    return None


def _write_replication(series: Series, replication: int, table: pa.Table) -> None:
    content = pa.BufferOutputStream()  # a file would get a write for every page
    with pq.ParquetWriter(
        content,
        table.schema,
        use_dictionary=isinstance(series, DataSeries),
        write_statistics=False,
        write_page_checksum=True,
        store_schema=False,  # Arrow's adds only a second copy of the metadata
    ) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(as_metadata(series.settings | {"replication": replication}))
    with replacing(series.file(replication)) as partial:
        partial.write_bytes(content.getvalue())
