"""What the user declares about the columns, in any of the forms that people write it."""

import csv
import io
import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

from aqcfa.data.cells import Value, normalize_text, parse_cell
from aqcfa.errors import DataError, suggestion

# One value, several, or text with commas between them; or a mapping from columns to any of these.
# In a list, `y1,y2=a,b` gives a and b to those two columns.
Declared: TypeAlias = Any

_RANGE = re.compile(r"(-?\d{1,4}) ?[-:] ?(-?\d{1,4})")


class Declaration(NamedTuple):
    """The value of `missing` or of `levels`.

    Attributes:
        default: The list of each item that is not in `named`.
        named: The lists that follow a column's name.
        exhaustive: The columns that are also named without a value, as in `age=` or
            `age=999,age=`. They have no missing codes beyond their lists.
    """

    default: list[Any]
    named: dict[str, list[Any]]
    exhaustive: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, declared: Declared, columns: Sequence[str], option: str) -> Self:
        lists = declared.values() if isinstance(declared, Mapping) else [declared]
        if option == "levels" and any(isinstance(one, set | frozenset) for one in lists):
            raise DataError("levels: A set has no order. List the responses from low to high.")
        if isinstance(declared, Mapping):
            names = named_items(declared, columns, option)
            named = dict(zip(names, map(as_list, lists), strict=True))
            return cls([], named, frozenset(name for name in named if not named[name]))
        entries = as_list(declared.replace('="', '=,"') if isinstance(declared, str) else declared)
        column_per_text = {normalize_text(name): name for name in columns if entries}
        declaration = cls([], {})
        current = declaration.default
        runs: list[tuple[list[str], list[Any]]] = []
        for entry in entries:
            name, sign, first = entry.partition("=") if isinstance(entry, str) else ("", "", "")
            if not sign or normalize_text(_unquote(name)) not in column_per_text:
                current.append(entry)
                continue
            names = [_unquote(name)]
            while current and normalize_text(_unquote(current[-1])) in column_per_text:
                names.append(_unquote(current.pop()))
            current = [first] if first.strip() else []
            runs.append((names, current))
        exhaustive = set()
        for names, values in runs:
            for name in named_items(names, columns, option):
                declaration.named.setdefault(name, []).extend(values)
                if not values:
                    exhaustive.add(name)
        return declaration._replace(exhaustive=frozenset(exhaustive))

    def get_list(self, item: str) -> list[Any]:
        return self.named.get(item, self.default)

    def list_all(self) -> list[Any]:
        return [*self.default, *(value for values in self.named.values() for value in values)]

    def format_option(self) -> str:
        """Return the text that `parse` reads as this declaration."""
        entries = list(map(str, self.default))
        for name, values in self.named.items():
            if values:
                entries += [f"{name}={values[0]}", *map(str, values[1:])]
            if not values or name in self.exhaustive:
                entries.append(f"{name}=")
        return format_list(entries)

    def advise_option(self, named: Mapping[str, list[Any]]) -> str:
        """Return `--missing`, quoted for a shell, with other lists for the `named` columns."""
        option = self._replace(named=self.named | dict(named)).format_option()
        return f"--missing={shlex.quote(option)}"

    def advise_acceptance(self, columns: Sequence[str], items: Collection[str]) -> str:
        """Return the `--missing` by which these columns keep their codes, and have no others."""
        lists = {c: self.get_list(c) if c in items else self.named.get(c, []) for c in columns}
        return self._replace(exhaustive=self.exhaustive.union(columns)).advise_option(lists)


def format_list(values: Iterable[Any]) -> str:
    """Return the text that `as_list` reads as these values."""
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow(values)
    return text.getvalue()


def as_list(values: Declared) -> list[Any]:
    if isinstance(values, str):  # double quotes keep a comma inside a value
        line = " ".join(values.splitlines())
        return [part for part in next(csv.reader([line], skipinitialspace=True), []) if part]
    return list(values) if isinstance(values, Iterable) else [] if values is None else [values]


def named_items(names: Declared, items: Sequence[str], option: str) -> list[str]:
    """Return the `items` that an option names, whatever their letter case."""
    requested = [_unquote(name) for name in as_list(names)]
    item_per_text = {normalize_text(item): item for item in items if requested}
    for name in requested:
        if normalize_text(name) not in item_per_text:
            raise DataError(f"{option}: the model has no item {name!r}.{suggestion(name, items)}")
    return [name if name in items else item_per_text[normalize_text(name)] for name in requested]


def parse_codes(codes: Iterable[Any]) -> set[Value]:
    """Return the values of missing codes. Text such as 95-99 also stands for that range."""
    values: set[Value] = set()
    for code in codes:
        values.add(parse_cell(code))
        if ends := _RANGE.fullmatch(normalize_text(code)):
            low, high = sorted(map(int, ends.groups()))
            values.update(map(float, range(low, high + 1)))
    return values


def sort_codes(codes: Iterable[str]) -> list[str]:
    """Return the distinct codes: numbers in ascending order, and then words."""
    code_per_value = {parse_cell(code): code for code in codes}
    order = sorted(code_per_value, key=lambda value: (isinstance(value, str), value))
    return [code_per_value[value] for value in order]


def _unquote(name: object) -> str:
    return str(name).strip().strip("`")
