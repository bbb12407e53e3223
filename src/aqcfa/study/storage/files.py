"""Write a file whole or not at all, with a record of what made it, and read it back checked."""

import json
import secrets
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import ValidationError

from aqcfa.errors import StorageError
from aqcfa.fingerprint import DIGEST_LENGTH
from aqcfa.study.storage.commands import format_verify_command
from aqcfa.study.storage.provenance import Settings, check_digest, stamp

# Globs that match our files, and not what a person would name one.
ANY_DIGEST = "[0-9a-f]" * DIGEST_LENGTH
ANY_PARTIAL = f".*.{'[0-9a-f]' * 8}.partial"
_PREFIX = b"aqcfa."
_MAX_REASON_LENGTH = 300
_UNREADABLE = (OSError, ValueError, KeyError, RecursionError, pa.ArrowException)


class DamageError(StorageError):
    """A file is not what its manifest or name promises."""


def partial_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise StorageError(f"Cannot write {path} ({error}). Mend that, and run again.") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which becomes `path` only once it is whole."""
    partial = partial_path(path)
    with writing(path):
        try:
            yield partial
            partial.replace(path)
        except BaseException:
            partial.unlink(missing_ok=True)
            raise


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_record(path: Path, settings: Settings, **more: Any) -> None:
    """Write, as JSON, what a Parquet file has in its metadata."""
    write_text(path, json.dumps(stamp(settings) | more, indent=1) + "\n")


def read_record(path: Path) -> dict[str, Any]:
    with reading(path):
        record = json.loads(path.read_bytes())
        if not isinstance(record, dict):
            raise ValueError("it is not a JSON object")
    return record


def check_stamp(path: Path, stamped: Settings) -> None:
    """Raise DamageError unless `stamped` belongs to the file `<name>.<digest>.<ending>`."""
    with reading(path):
        check_digest(stamped, path.name.split(".")[-2])


def under_any_digest(path: Path) -> list[Path]:
    """List what any settings or software left under this `<name>.<digest>.<ending>`."""
    name, _, ending = path.name.rsplit(".", 2)
    return sorted(path.parent.glob(f"{name}.{ANY_DIGEST}.{ending}"))


def remove_superseded(path: Path) -> None:
    for other in under_any_digest(path):
        if other != path:
            other.unlink(missing_ok=True)


def set_aside(path: Path) -> Path:
    """Free a name that the study needs, without losing the file that has it."""
    names = (path.with_name(f"{path.stem}.aside{number}{path.suffix}") for number in count(1))
    return path.rename(next(name for name in names if not name.exists()))


def as_metadata(settings: Settings, **more: Any) -> dict[bytes, str]:
    record = stamp(settings) | more
    return {_PREFIX + key.encode(): json.dumps(value) for key, value in record.items()}


def from_metadata(schema: pa.Schema) -> dict[str, Any]:
    return {
        key.removeprefix(_PREFIX).decode(): json.loads(text)
        for key, text in (schema.metadata or {}).items()
        if key.startswith(_PREFIX)
    }


def read_metadata(path: Path) -> dict[str, Any]:
    with reading(path), pq.ParquetFile(path) as file:
        return from_metadata(file.schema_arrow)


def parquet_writer(
    path: Path, schema: pa.Schema, settings: Settings, **more: Any
) -> pq.ParquetWriter:
    """Return a writer for a table that comes in parts."""
    return pq.ParquetWriter(
        path,
        schema.with_metadata(as_metadata(settings, **more)),
        use_dictionary=[field.name for field in schema if not pa.types.is_floating(field.type)],
        compression="zstd",
        write_page_checksum=True,
    )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except StorageError:
        raise
    except _UNREADABLE as error:
        raise DamageError(f"{path} is missing or damaged ({_describe_error(error)}).") from None


def _describe_error(error: Exception) -> str:
    """Return one short line, whatever the damaged file holds."""
    description = str(error)
    if isinstance(error, ValidationError):
        problem = error.errors()[0]
        description = f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
    return textwrap.shorten(description, _MAX_REASON_LENGTH, placeholder=" …")


@contextmanager
def naming_the_remedy(output: Path) -> Iterator[None]:
    try:
        yield
    except DamageError as error:
        command = format_verify_command(output)
        raise StorageError(f"{error} Run `{command}`, and then the study again.") from None


def read_parts(path: Path) -> Iterator[pa.Table]:
    """Yield a Parquet file's row groups, checked against their checksums."""
    with (
        reading(path),
        pq.ParquetFile(path, pre_buffer=False, page_checksum_verification=True) as file,
    ):
        for group in range(file.num_row_groups):
            yield file.read_row_group(group, use_threads=False)
