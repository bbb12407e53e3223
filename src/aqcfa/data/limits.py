"""The largest files that are read."""

from pathlib import Path

from aqcfa.errors import DataError

MOST_CELLS = 50_000_000  # rows times the columns that are read
MOST_TEXT_BYTES, MOST_PACKED_BYTES = 500 * 2**20, 100 * 2**20


def check_bytes(path: Path, limit: int) -> None:
    if (size := path.stat().st_size) > limit:
        raise DataError(
            f"{path} has {size / 2**20:,.0f} MB; the limit for its kind is {limit // 2**20} MB. "
            "Save the model's columns alone, or use Parquet."
        )


def check_cells(rows: int, columns: int) -> None:
    if rows * columns > MOST_CELLS:
        raise DataError(
            f"{rows:,} rows of {columns} items pass the limit of {MOST_CELLS:,} answers."
        )
