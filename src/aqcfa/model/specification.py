"""Build a parameter table from a model's text."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from aqcfa.errors import ModelError, suggestion
from aqcfa.model.drafts import Draft, Key, factors_and_items
from aqcfa.model.scaling import describe_constraints, is_same_model, sets_every_scale
from aqcfa.model.syntax import Mention, Statements, compact, parse
from aqcfa.model.table import Model, Parameter

# With equal loadings these mean the same on either scale, and otherwise they do not.
_ON_THE_FACTORS_SCALE = ("lv.variances", "lv.covariances", "regressions")


class Setting(NamedTuple):
    """What the options and the data add to a text."""

    groups: tuple[str, ...] = ()
    group_equal: tuple[str, ...] = ()
    group_partial: tuple[str, ...] = ()
    theta: bool = False
    dummies: tuple[tuple[str, tuple[str, ...]], ...] = ()  # a covariate, and what stands for it


@lru_cache(maxsize=64)
def variables(text: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the columns that a text needs: its items, and its covariates."""
    mentions = parse(text).mentions
    return factors_and_items(mentions)[1], _covariates(mentions)


@lru_cache(maxsize=64)
def specify(
    text: str,
    scaling: str | None = None,
    orthogonal: bool = False,
    std_lv: bool = False,
    setting: Setting = Setting(),  # noqa: B008
) -> Model:
    """Without a `scaling`, take unit variances, unless lavaan would read another model."""
    statements = parse(text)
    drafts: list[Draft] = []
    for mentions in _by_group(statements, setting):
        alike = drafts and mentions == drafts[-1].mentions
        drafts.append(drafts[-1] if alike else Draft(mentions, orthogonal))

    def with_markers() -> Model:
        return _build(statements, drafts, [d.by_markers() for d in drafts], setting)

    def with_variances(heeding_markers: bool) -> Model:
        scales = [draft.by_variances(heeding_markers) for draft in drafts]
        return _build(statements, drafts, scales, setting)

    if scaling == "marker":
        return with_markers()
    by_variances = with_variances(heeding_markers=scaling is None)
    if std_lv and (factors := drafts[0].freed_by_naming()):
        raise ModelError(
            f"The model names the variance of {factors[0]} beside a fixed loading, and std.lv "
            f"would fix both. Write '{factors[0]} ~~ NA*{factors[0]}' to free the variance, or "
            f"'{factors[0]} ~~ 1*{factors[0]}' to fix it."
        )
    equal = set(setting.group_equal)
    if not scaling and "loadings" not in equal and (kinds := equal & {*_ON_THE_FACTORS_SCALE}):
        raise ModelError(
            f"Without equal loadings, equal {min(kinds)} mean one model under scaling='marker', "
            "lavaan's default, and another under 'variance'. Choose one."
        )
    if scaling or all(mention.is_plain for mention in statements.mentions):
        return by_variances
    by_markers = with_markers()
    if not sets_every_scale(by_markers) or is_same_model(by_markers, by_variances):
        return by_variances
    if not sets_every_scale(by_variances):
        return by_markers
    by_variances = with_variances(heeding_markers=False)
    raise ModelError(
        "This text describes two different models. Choose one with scaling:\n"
        f'  "marker", lavaan\'s default, has {describe_constraints(by_markers, by_variances)};\n'
        f'  "variance", lavaan\'s std.lv, has '
        f"{describe_constraints(by_variances, by_markers)}.\n"
        "To set a scale in the text alone, free the factor's first loading with NA*, and fix its "
        "variance or another loading."
    )


def _covariates(mentions: list[Mention]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(m.rhs for m in mentions if m.op == "~"))


def _by_group(statements: Statements, setting: Setting) -> list[list[Mention]]:
    count, dummies = len(setting.groups) or 1, dict(setting.dummies)
    for length, statement in statements.listed.items():
        if length != count:
            found = f"the data have {count} groups" if setting.groups else "no group is named"
            raise ModelError(f"c() in {statement!r} has {length} values, and {found}.")
    mentions = []
    for m in statements.mentions:
        names = dummies.get(m.rhs, (m.rhs,)) if m.op == "~" else (m.rhs,)
        if m.label and names[1:]:
            raise ModelError(
                f"The label {m.label} would make the effects of {', '.join(names)} equal. To label "
                f"them one by one, code {m.rhs} as columns of 0 and 1."
            )
        mentions += [m if name == m.rhs else replace(m, rhs=name) for name in names]
    return [[m for m in mentions if m.group in (None, group)] for group in range(count)]


def _build(
    statements: Statements, drafts: list[Draft], scales: list[dict[Key, float]], setting: Setting
) -> Model:
    rows = {(g, key): found for g, draft in enumerate(drafts) for key, found in draft.rows.items()}
    labels = {row: _label(row[1], mentions) for row, mentions in rows.items()}
    equal, by_name = _Classes(), dict[str, Hashable]()
    for row, label in labels.items():
        if label:
            equal.join(row, label)
        if "~" in label or "|" in label:  # from equal("F=~y1")
            by_name = by_name or _by_name(rows)
            equal.join(row, _known(compact(label), by_name, "a parameter"))
    known: dict[str, Hashable] = {label: label for label in labels.values()}
    fixed: list[tuple[Hashable, float]] = [
        ((g, key), value)
        for g, draft in enumerate(drafts)
        for key, value in (draft.defaults | scales[g]).items()
    ]
    for label, other in statements.equalities:
        if isinstance(other, str):
            equal.join(_known(label, known, "a label"), _known(other, known, "a label"))
        else:
            fixed.append((_known(label, known, "a label"), other))
    for definition in statements.definitions:
        for label in definition.labels:
            _known(label, known, "a label, or defined above")
        if definition.name in known:
            raise ModelError(f"{definition.name} is defined, and is already a label.")
        known[definition.name] = definition.name

    values, starts = defaultdict(set), dict[Hashable, float]()
    for member, value in fixed:
        values[equal.find(member)].add(value)
    for row, mentions in rows.items():
        for m in mentions:
            if m.value is not None:
                if any(other.freed for other in mentions):
                    raise ModelError(f"{' '.join(row[1])} is both fixed and freed by NA.")
                values[equal.find(row)].add(m.value)
            if m.start is not None:
                starts[equal.find(row)] = m.start

    indices: dict[Hashable, int] = {}
    parameters, members = [], Counter(map(equal.find, [*rows, *(member for member, _ in fixed)]))
    for (g, key), label in labels.items():
        if len(given := values[root := equal.find((g, key))]) > 1:
            listed = " and ".join(f"{value:g}" for value in sorted(given))
            raise ModelError(f"{label or ' '.join(key)} is fixed to both {listed}.")
        index = None if given else indices.setdefault(root, len(indices))
        start, value = None if given else starts.get(root), max(given) if given else 0.0
        by_default = key in scales[g] and members[root] == 2  # the row, and its default
        parameters.append(Parameter(*key, label, index, value, start, g, by_default))
    return Model(
        drafts[0].factors,
        drafts[0].items,
        tuple(parameters),
        tuple(statements.definitions),
        _covariates(drafts[0].mentions),
        theta=setting.theta,
        groups=setting.groups,
        group_equal=setting.group_equal,
        group_partial=setting.group_partial,
    )


class _Classes:
    """Sets of rows and labels that are equal."""

    def __init__(self) -> None:
        self._parents: dict[Hashable, Hashable] = {}

    def find(self, member: Hashable) -> Hashable:
        while member in self._parents:
            member = self._parents[member]
        return member

    def join(self, first: Hashable, second: Hashable) -> None:
        if (root := self.find(first)) != self.find(second):
            self._parents[root] = self.find(second)


def _by_name(rows: Iterable[tuple[int, Key]]) -> dict[str, Hashable]:
    return {
        compact("".join(spelling)) + (f".g{g + 1}" if g else ""): (g, key)
        for g, key in rows
        for spelling in ([key, key[::-1]] if key[1] == "~~" else [key])
    }


def _known(name: str, known: dict[str, Hashable], kind: str) -> Hashable:
    if name not in known:
        raise ModelError(f"{name} is not {kind} in this model.{suggestion(name, known)}")
    return known[name]


def _label(key: Key, mentions: list[Mention]) -> str:
    labels = {m.label for m in mentions if m.label}
    if len(labels) > 1:
        raise ModelError(f"{' '.join(key)} has several labels: {', '.join(sorted(labels))}.")
    return "".join(labels)
