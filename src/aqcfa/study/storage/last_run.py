"""The config of the last run, so that an unfinished study can be reported as it was configured."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from aqcfa.study.design.claims import Claims
from aqcfa.study.storage.files import DamageError, read_record, reading, write_record
from aqcfa.study.storage.provenance import Settings

_RECORD_NAME = "manifests/last_run.json"


class LastRun(BaseModel):
    config: dict[str, Any]
    claims: Claims | None


def write_last_run(output: Path, config: Settings, claims: Claims | None) -> None:
    """Store the claims in full, since `config` has only their path from the working directory."""
    serialized_claims = claims and claims.model_dump(mode="json")
    write_record(output / _RECORD_NAME, {"config": config}, claims=serialized_claims)


def read_last_run(output: Path) -> LastRun | None:
    """Return None if the record is missing or damaged: the next run writes it again."""
    path = output / _RECORD_NAME
    with suppress(DamageError, TypeError), reading(path):
        record = read_record(path)
        return LastRun(config=record["settings"]["config"], claims=record["claims"])
    return None
