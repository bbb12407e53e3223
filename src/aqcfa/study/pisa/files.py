"""Write the PISA application's intermediate files, and read them back checked."""

import math
from pathlib import Path

import pandas as pd
import pyarrow as pa

from aqcfa.fingerprint import text_digest
from aqcfa.model.links import LINKS
from aqcfa.study.performance.summary import as_csv
from aqcfa.study.pisa import design
from aqcfa.study.storage.csv_tables import parse_csv
from aqcfa.study.storage.files import read_parts, reading, replacing, write_text

_DRAW_LEVELS = (design.FACTORS, design.RECODINGS, design.SAMPLE_SIZES, design.ORDERS, LINKS)
_FIT_COLUMNS = ["factors", "categories", "n", "link", "quadrature", "status", "loglik", "aic"]
_CHECKSUM_PLACEHOLDER = "CHECKSUM"


def write_responses(path: Path, responses: pd.DataFrame) -> None:
    with replacing(path) as partial:
        responses.to_parquet(partial, write_page_checksum=True)


def read_responses(path: Path) -> pd.DataFrame:
    with reading(path):
        responses: pd.DataFrame = pa.concat_tables(read_parts(path)).to_pandas(use_threads=False)
        _check_columns(responses, design.ITEMS)
    return responses


def write_fits(path: Path, fits: pd.DataFrame) -> None:
    """Add the column `checksum`: the digest of the text with a placeholder in that column."""
    checksum = text_digest(as_csv(fits.assign(checksum=_CHECKSUM_PLACEHOLDER)))
    write_text(path, as_csv(fits.assign(checksum=checksum)))


def read_fits(path: Path) -> pd.DataFrame:
    """Return the fits of one draw, or the one fit to all rows. Older files have no checksum."""
    is_draw = path.parent.name.startswith("draw-")
    row_count = math.prod(map(len, _DRAW_LEVELS)) if is_draw else 1
    with reading(path):
        text = path.read_bytes().decode()
        fits = parse_csv(text, ["checksum"])
        _check_columns(fits, _FIT_COLUMNS)
        if len(fits) != row_count or not text.endswith("\n"):
            raise ValueError(f"it does not have {row_count} complete row(s)")
        if "checksum" in fits:
            checksum = str(fits.pop("checksum").iloc[0])
            if text_digest(text.replace(checksum, _CHECKSUM_PLACEHOLDER)) != checksum:
                raise ValueError("it has changed since it was written")
    return fits


def _check_columns(table: pd.DataFrame, columns: list[str]) -> None:
    if missing := [name for name in columns if name not in table]:
        raise ValueError(f"it has no column {missing[0]}")
