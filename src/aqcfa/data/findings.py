"""Collect what validation finds in a table, to report it all in one error."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from aqcfa.data.cells import MAX_LISTED, format_cell
from aqcfa.data.columns import Column
from aqcfa.errors import DataError


class Findings:
    """Problems, grouped by their remedy, and suspected missing codes, grouped by their evidence.

    Attributes:
        failed_columns: Those that could not be encoded, which later checks skip.
        suspects: By column: the codes that the user must declare as missing or as valid.
    """

    def __init__(self) -> None:
        self.failed_columns: set[str] = set()
        self.suspects: defaultdict[str, list[str]] = defaultdict(list)
        self._problems_per_remedy: defaultdict[str, list[str]] = defaultdict(list)
        self._suspects_per_evidence: defaultdict[str, list[str]] = defaultdict(list)

    def __bool__(self) -> bool:
        return bool(self._problems_per_remedy or self.suspects)

    def add_problem(self, problem: str, remedy: str = "", failed_column: str = "") -> None:
        self._problems_per_remedy[remedy].append(problem)
        if failed_column:
            self.failed_columns.add(failed_column)

    def add_suspects(self, evidence: str, column: Column, codes: Iterable[Any]) -> None:
        if not (listed := list(codes)):
            return
        self.suspects[column.name] += map(format_cell, listed)
        described = ", ".join(map(column.describe_code, listed))
        self._suspects_per_evidence[evidence].append(f"{column.name} has {described}")

    def build_error(self, advice_on_suspects: str) -> DataError:
        lines = []
        for remedy, problems in self._problems_per_remedy.items():
            lines += [f"{_join(problems, ' ')} {remedy}"] if remedy else problems[:MAX_LISTED]
        if self.suspects:
            sentences = [
                f"{evidence}: {_join(columns, '; ')}."
                for evidence, columns in self._suspects_per_evidence.items()
            ]
            lines.append(" ".join([*sentences, advice_on_suspects]))
        return DataError("\n".join(lines))


def _join(parts: list[str], separator: str) -> str:
    omitted = f" ({len(parts) - MAX_LISTED} more)" if parts[MAX_LISTED:] else ""
    return separator.join(parts[:MAX_LISTED]) + omitted
