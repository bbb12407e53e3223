"""Read the records and ledgers that `publishing.py` writes, with their types checked."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, NonNegativeInt, field_validator

from aqcfa.study.design.claims import Claims
from aqcfa.study.storage.files import DamageError, check_stamp, read_record, reading
from aqcfa.study.storage.provenance import origin


class _PublicationRecord(BaseModel):
    """The keys beside the stamp. Each rule's record has only some of the optional ones."""

    checksums: dict[str, str]
    made_by: dict[str, NonNegativeInt] | list[str] = []
    claims: Claims | None = None
    findings: list[str] = []
    answers: str = ""
    digests: dict[str, str] = {}


class Ledger(BaseModel):
    files: dict[str, set[str]]  # by name, the checksums of the versions that the study wrote
    record: dict[str, Any]  # empty until a job has finished

    @field_validator("record")
    @classmethod
    def _check_record(cls, record: dict[str, Any]) -> dict[str, Any]:
        if record:
            origin(record)
            _PublicationRecord.model_validate(record)
        return record


def read_publication_record(path: Path) -> dict[str, Any]:
    record = read_record(path)
    check_stamp(path, record)
    with reading(path):
        _PublicationRecord.model_validate(record)
    return record


def read_ledger(path: Path) -> Ledger:
    """Return an empty ledger if the file is missing or damaged. Its record can restore it."""
    try:
        with reading(path):
            return Ledger.model_validate(read_record(path))
    except DamageError:
        return Ledger(files={}, record={})
