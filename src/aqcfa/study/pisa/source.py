"""Get Türkiye's answers from OECD's file, or from an extract of it."""

import logging
import shutil
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from aqcfa.data.files import read_columns
from aqcfa.data.frames import responses_from_frame
from aqcfa.errors import DataError
from aqcfa.kernels.layout import MISSING
from aqcfa.study.pisa.design import BACKGROUND, COUNTRY, ITEMS, MISSING_CODES, SAMPLE_SIZES
from aqcfa.study.pisa.files import write_responses

logger = logging.getLogger(__name__)

HOW_TO_SUPPLY = (
    "Get the PISA 2018 student questionnaire file for SPSS (SPSS_STU_QQQ.zip) from OECD, and run "
    "again with --config pisa_file=PATH. The zip, its .sav, or an extract with the same column "
    "names will do."
)


def extract(source: Path, answers: Path) -> None:
    """Write Türkiye's rows that are complete on all the items, with any design and sex."""
    frame = _read(source, answers.parent)
    # A stratum's code begins with its country's.
    frame = frame[
        frame["CNT" if "CNT" in frame else "STRATUM"]
        .astype(str)
        .str.strip()
        .str.startswith(COUNTRY)
    ]
    responses = responses_from_frame(frame, ITEMS, MISSING_CODES, levels=range(1, 6))
    rows = responses.patterns[responses.row_patterns]
    complete = (responses.row_patterns != MISSING) & (rows != MISSING).all(axis=1)
    rows, background = rows[complete], frame.filter(BACKGROUND)[complete].reset_index(drop=True)
    if len(rows) < max(SAMPLE_SIZES):
        raise DataError(
            f"{source} has {len(rows)} complete rows with CNT = {COUNTRY}, "
            f"and the largest sample needs {max(SAMPLE_SIZES)}."
        )
    codes = [
        np.array(scale, np.int8)[ranks]
        for scale, ranks in zip(responses.categories, rows.T, strict=True)
    ]
    items = pd.DataFrame(dict(zip(ITEMS, codes, strict=True)))
    write_responses(answers, items.join(background.astype("string")))
    logger.info("%d of %d rows are complete", len(rows), len(frame))


def _columns(path: Path) -> pd.DataFrame:
    for others in ["CNT", *BACKGROUND], BACKGROUND:
        with suppress(DataError):
            return read_columns(path, [*others, *ITEMS])
    return read_columns(path, ["CNT", *ITEMS])


def _read(source: Path, scratch: Path) -> pd.DataFrame:
    if source.suffix.lower() != ".zip":
        return _columns(source)
    try:
        with zipfile.ZipFile(source) as archive, TemporaryDirectory(dir=scratch) as folder:
            members = [m for m in archive.infolist() if m.filename.lower().endswith(".sav")]
            if not members:
                raise DataError(f"{source} holds no .sav file. {HOW_TO_SUPPLY}")
            unpacked = Path(folder) / "students.sav"
            students = max(members, key=lambda member: member.file_size)
            with archive.open(students) as packed, unpacked.open("wb") as target:
                shutil.copyfileobj(packed, target)
            return _columns(unpacked)
    except (zipfile.BadZipFile, zlib.error, NotImplementedError, OSError) as error:
        raise DataError(
            f"Cannot unpack {source} ({error}). Unpack it yourself, and give its .sav as pisa_file."
        ) from None
