"""How a table was read from its file. The summary states it, and messages draw on it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self


@dataclass(frozen=True)
class Origin:
    separator: str | None = None
    encoding: str | None = None
    unit: str = "line"  # what the numbers below count: a text's lines, or a sheet's rows
    title_rows: tuple[int, ...] = ()  # passed over above the header
    label_rows: tuple[int, ...] = ()  # passed over below it
    short_rows: tuple[int, ...] = ()  # their last cells were taken to be empty
    row_names: bool = False  # each row began with a name that the header has no cell for
    trailing_separator: bool = False
    lost_orders: tuple[str, ...] = ()  # ordered categoricals whose file has only their numbers
    value_labels: Mapping[str, Mapping[Any, str]] = field(default_factory=dict)  # column, code
    ordered_columns: frozenset[str] = frozenset()  # SPSS's measurement level is ordinal or scale

    def __deepcopy__(self, memo: object) -> Self:
        return self  # pandas copies a frame's attrs at every step

    def label(self, column: str, code: float | str) -> str:
        return self.value_labels.get(column, {}).get(code, "")

    @property
    def encoding_hint(self) -> str:
        """Return a sentence, with a leading space, for text that is not found; or nothing."""
        if self.encoding is None or self.encoding.lower().startswith(("utf", "ascii")):
            return ""
        return (
            f" The file is not UTF-8 and was read as {self.encoding}, which is a likely cause. "
            "Name its encoding in --encoding, or save it as UTF-8."
        )


def origin_of(frame: Any) -> Origin:
    """Return what `read_columns` noted on a DataFrame."""
    origin = frame.attrs.get("origin")
    return origin if isinstance(origin, Origin) else Origin()
