"""Which of the PISA application's files a run keeps.

A file of fits is named by the digest of its settings and software, and is never replaced by
another's. The tables' record lists the digests whose files went into them.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Self

from aqcfa.fingerprint import text_digest
from aqcfa.model.links import LINKS
from aqcfa.study.pisa import design
from aqcfa.study.storage.conflicts import other_settings
from aqcfa.study.storage.provenance import Settings, agree, digest, origin, this_software
from aqcfa.study.storage.publishing import last_record
from aqcfa.study.storage.summaries import any_record


def table_path(output: Path, name: str) -> Path:
    return output / f"tables/empirical_{name}.csv"


def pisa_record(output: Path, settings: Settings) -> Path:
    return output / f"tables/empirical_settings.{digest(settings)}.json"


def last_pisa_record(output: Path) -> dict[str, Any]:
    return last_record(output, any_record(output, "tables/empirical_settings"))


def answers_path(output: Path, source_digest: str) -> Path:
    return output / f"pisa/answers.{source_digest}.parquet"


def digest_of(path: Path) -> str:
    return path.name.split(".")[1]


@dataclass(frozen=True)
class PisaFiles:
    answers: Path
    draws: list[Path]
    whole: list[Path]
    software: Mapping[str, str]  # by the digest in the names of its fits

    @classmethod
    def under(cls, output: Path, answers: str, software: Mapping[str, str], draws: int) -> Self:
        """Take each file under the first digest that has it, or else under the very first."""

        def file(folder: str) -> Path:
            paths = [output / "pisa" / folder / f"fits.{name}.csv" for name in software]
            return next(filter(Path.exists, paths), paths[0])

        cells = product(design.FACTORS, design.RECODINGS, LINKS)
        return cls(
            answers_path(output, answers),
            [file(f"draw-{draw}") for draw in range(1, draws + 1)],
            [file(f"whole-f{factors}_c{categories}_{link}") for factors, categories, link in cells],
            software,
        )

    @classmethod
    def recorded(cls, output: Path, record: Mapping[str, Any], draws: int) -> Self:
        if "digests" in record:
            return cls.under(output, record["answers"], record["digests"], draws)

        def named_by(count: int) -> str:  # version 0.1.0 digested the leading settings
            return text_digest(json.dumps(dict(list(record["settings"].items())[:count])))

        return cls.under(output, named_by(2), {named_by(5): origin(record).software}, draws)

    @classmethod
    def planned(
        cls, output: Path, settings: Settings, draws: int, replace: bool, redo: bool
    ) -> Self:
        """Keep the fits behind the last tables. The job that uses them first repeats a sample."""
        software = {digest(settings): this_software()}
        if last := last_pisa_record(output):
            made = origin(last)
            before = {key: made.settings[key] for key in settings}
            if not agree(before, settings):
                if not replace:
                    raise other_settings(table_path(output, "draws"), before, settings)
            elif not redo and (not replace or is_proven(last)):
                software |= cls.recorded(output, last, draws).software
        return cls.under(output, digest({"source": settings["source"]}), software, draws)

    def description(self) -> dict[str, Any]:
        """Return what the tables' record says of these files."""
        used = dict.fromkeys(self.software[digest_of(path)] for path in [*self.draws, *self.whole])
        return {"answers": digest_of(self.answers), "digests": self.software, "made_by": list(used)}


def is_proven(record: Mapping[str, Any]) -> bool:
    """Say whether this software made a record's fits, or has reproduced them."""
    made = origin(record)
    return made.software == this_software() and "rebuilt" not in made.settings
