"""All that scoring needs of a fit, and nothing of its respondents.

A saved fit holds these records as they are, so their field names are part of its format.
"""

from collections import Counter
from graphlib import CycleError, TopologicalSorter
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from aqcfa.data.cells import Value, parse_cell
from aqcfa.data.continuous import ContinuousSample
from aqcfa.data.declarations import Declaration, parse_codes
from aqcfa.data.encoders import CategoryEncoder, Encoder, NumberEncoder
from aqcfa.data.missing_codes import find_outer_codes, list_distant_nines
from aqcfa.data.number_formats import NumberFormat
from aqcfa.estimation.solution import Solution
from aqcfa.inference.factor_scores import check_scorable
from aqcfa.inference.group_views import View, views
from aqcfa.inference.parameters import row_names
from aqcfa.model.links import LINKS
from aqcfa.model.table import Array, Model, Parameter

Operator = Literal["=~", "~~", "|", "~1", "~", "~*~"]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Spelling(_Record):
    """An encoder's fields beside its categories and missing codes."""

    decimal_mark: Literal["", ".", ","] = ""
    thousands_separator: Literal["", ".", ","] = ""
    synonyms: dict[str, str] = Field(default_factory=dict)
    text: bool = False

    def build_encoder(self, categories: list[str], missing: list[Value]) -> Encoder:
        number_format = NumberFormat(self.decimal_mark, self.thousands_separator)
        if not categories:
            if not all(isinstance(parse_cell(code), float) for code in self.synonyms.values()):
                raise ValueError("a synonym stands for no number")
            return NumberEncoder(
                missing=frozenset(missing), number_format=number_format, synonyms=self.synonyms
            )
        if not set(self.synonyms.values()) <= set(categories):
            raise ValueError("a synonym stands for no category")
        return CategoryEncoder(
            missing=frozenset(missing),
            number_format=number_format,
            categories=tuple(categories),
            synonyms=self.synonyms,
            is_text=self.text,
        )


class Item(_Record):
    name: str
    answers: list[str]  # from low to high as fitted; none where ml takes the numbers as they are
    reversed: bool
    missing: list[Value]
    doubtful: list[float] = Field(default_factory=list)  # likely missing codes, beyond its range
    spelling: Spelling = Spelling()

    def build_encoder(self) -> Encoder:
        return self.spelling.build_encoder(self.answers, self.missing)


class Covariate(_Record):
    column: str
    levels: list[str]  # of a categorical one, the reference first; none for numbers
    missing: list[Value] = Field(default_factory=list)
    doubtful: list[float] = Field(default_factory=list)  # likely missing codes, beyond its range
    spelling: Spelling = Spelling()

    def build_encoder(self) -> Encoder:
        return self.spelling.build_encoder(self.levels, self.missing)


class Group(_Record):
    label: str | None
    factors: list[str]
    items: list[str]
    values: list[tuple[str, Operator, str, float]]  # lhs, op, rhs and the estimate


class Calibration(_Record):
    metric: Literal["link", "correlations", "covariances"]
    link: Literal["probit", "logit", "loglog", "cloglog"] | None
    theta: bool
    factors: list[str]
    items: list[Item]
    covariates: list[Covariate]
    group: str | None
    group_missing: list[Value] = Field(default_factory=list)
    group_spelling: Spelling = Spelling()
    groups: list[Group]

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if not self.groups or (self.metric == "link") != (self.link is not None):
            raise ValueError("it has no model")
        if (self.group is None) != (len(self.groups) == 1):
            raise ValueError("its groups do not agree with its column of groups")
        self.build_group_encoder()
        category_counts = {item.name: len(item.answers) for item in self.items}
        for item in self.items:
            item.build_encoder()
        for group in self.groups:
            if set(group.items) - set(category_counts) or set(group.factors) - set(self.factors):
                raise ValueError("a group has an item or a factor that the fit has not")
            _check_parameters(self.model_of(group), category_counts)
        return self

    @property
    def columns(self) -> list[str]:
        names = [item.name for item in self.items] + [c.column for c in self.covariates]
        return list(dict.fromkeys(names + ([] if self.group is None else [self.group])))

    def build_group_encoder(self) -> Encoder:
        labels = [str(group.label) for group in self.groups]
        return self.group_spelling.build_encoder(labels, self.group_missing)

    def list_table_rows(self, group: Group) -> list[tuple[str, str, str, float]]:
        """Return a group's values with the thresholds named as in `Fit.parameters`: "2|3"."""
        categories = {item.name: tuple(item.answers) for item in self.items}
        names = row_names(self.model_of(group), tuple(categories[item] for item in group.items))
        values = [row[3] for row in group.values]
        return list(zip(names["lhs"], names["op"], names["rhs"], values, strict=True))

    def model_of(self, group: Group) -> Model:
        rows = tuple(Parameter(*row[:3], value=row[3]) for row in group.values)
        regressors = (c.build_encoder().name_regressors(c.column) for c in self.covariates)
        return Model(
            tuple(group.factors),
            tuple(group.items),
            rows,
            covariates=tuple(name for names in regressors for name in names),
            metric=self.metric,
            link=LINKS.get(self.link or ""),
            theta=self.theta,
        )


def _check_parameters(model: Model, category_counts: dict[str, int]) -> None:
    """Raise a ValueError, which pydantic reports, unless the rows describe a factor model."""
    variables = model.position.keys()
    right_sides = {"~1": {""}, "~": set(model.covariates)}
    hierarchy: TopologicalSorter[str] = TopologicalSorter()
    for p in model.parameters:
        if p.op == "|":
            is_valid = p.rhs in (f"t{k}" for k in range(1, category_counts.get(p.lhs, 0)))
        else:
            is_valid = p.rhs in right_sides.get(p.op, variables)
        if not is_valid or p.lhs not in (model.factors if p.op == "=~" else variables):
            raise ValueError(f"it can have no parameter {p.name}")
        if p.op == "=~":
            hierarchy.add(p.rhs, p.lhs)
    try:
        hierarchy.prepare()
    except CycleError as error:
        raise ValueError(f"{error.args[1][0]} is an indicator of itself") from None
    uses = Counter(p.name for p in model.parameters)
    has_residuals = model.theta or model.metric == "covariances"
    required = [f"{name} ~~ {name}" for name in (variables if has_residuals else model.factors)]
    if not has_residuals and any(p.lhs == p.rhs for p in model.error_parameters):
        raise ValueError("it has residual variances, and its parameterization has none")
    for name in (name for name in [*required, *uses] if uses[name] != 1):
        raise ValueError(f"it has {uses[name]} values for {name}")
    indicators = {p.rhs for p in model.parameters if p.op == "=~"}
    with_thresholds = {p.lhs for p in model.parameters if p.op == "|"}
    for item in model.items:
        if item not in indicators or (item in with_thresholds) == (model.metric == "covariances"):
            raise ValueError(f"the parameters of {item} are not those of an item")


def calibration_of(fit: Solution) -> Calibration:
    check_scorable(fit)
    people = fit.responses.people
    fields: dict[str, object] = {
        "metric": fit.model.metric,
        "link": fit.link,
        "theta": fit.model.theta,
        "factors": fit.model.factors,
        "items": _record_items(fit),
        "covariates": _record_covariates(fit),
        "group": fit.options.group,
        "groups": [_record_group(view) for view in views(fit)],
    }
    if people and people.group_encoder:
        fields["group_missing"] = _list_missing(people.group_encoder)
        fields["group_spelling"] = _record_spelling(people.group_encoder)
    return Calibration.model_validate(fields)


def _list_missing(encoder: Encoder) -> list[Value]:
    return sorted((m for m in encoder.missing if isinstance(m, str) or np.isfinite(m)), key=str)


def _list_categories(encoder: Encoder) -> list[str]:
    return list(encoder.categories) if isinstance(encoder, CategoryEncoder) else []


def _record_spelling(encoder: Encoder) -> Spelling:
    is_text = isinstance(encoder, CategoryEncoder) and encoder.is_text
    fields = {"synonyms": encoder.synonyms, "text": is_text, **encoder.number_format._asdict()}
    return Spelling.model_validate(fields)


def _list_doubtful(fit: Solution, column: str, numbers: Array) -> list[float]:
    """Return the likely missing codes beyond a column's fitted `numbers`, which are not stored."""
    options = fit.options
    people = fit.responses.people
    others = [
        options.group,
        *options.design.values(),
        *(people.covariate_encoders if people else ()),
    ]
    names = [*fit.model.items, *filter(None, others)]
    missing = Declaration.parse(options.missing_codes, names, "missing")
    if column in missing.exhaustive:
        return []
    codes = set() if column in missing.named else parse_codes(missing.list_all())
    candidates = [*find_outer_codes(numbers, codes), *list_distant_nines(numbers)]
    return sorted({code for code in candidates if not (numbers == code).any()})


def _record_items(fit: Solution) -> list[Item]:
    sample = fit.responses
    items = []
    for j, name in enumerate(sample.items):
        # A matrix has no cells to encode.
        encoder = sample.encoders.get(name, NumberEncoder())
        is_reversed = name in sample.reversed_items
        doubtful = []
        if not isinstance(sample, ContinuousSample):
            encoder = encoder.select_categories(sample.categories[j])
        elif sample.rows is not None and isinstance(encoder, NumberEncoder):
            doubtful = _list_doubtful(fit, name, sample.rows[:, j] * (-1 if is_reversed else 1))
        items.append(
            Item(
                name=name,
                answers=_list_categories(encoder),
                reversed=is_reversed,
                missing=_list_missing(encoder),
                doubtful=doubtful,
                spelling=_record_spelling(encoder),
            )
        )
    return items


def _record_covariates(fit: Solution) -> list[Covariate]:
    people = fit.responses.people
    covariates = []
    for column, encoder in people.covariate_encoders.items() if people else ():
        doubtful = []
        if isinstance(encoder, NumberEncoder):
            assert fit.answers.covariates is not None
            numbers = fit.answers.covariates[:, fit.model.covariates.index(column)]
            doubtful = _list_doubtful(fit, column, numbers)
        covariates.append(
            Covariate(
                column=column,
                levels=_list_categories(encoder),
                missing=_list_missing(encoder),
                doubtful=doubtful,
                spelling=_record_spelling(encoder),
            )
        )
    return covariates


def _record_group(view: View) -> Group:
    model = view.model
    sample = view.sample
    rows = zip(model.parameters, model.row_values(view.estimates).tolist(), strict=True)
    values = [(p.lhs, p.op, p.rhs, value) for p, value in rows]
    has_means = any(p.op == "~1" for p in model.parameters)
    if isinstance(sample, ContinuousSample) and not has_means and sample.rows is not None:
        means = zip(model.items, sample.means("Scores").tolist(), strict=True)
        values += [(item, "~1", "", mean) for item, mean in means]
    fields = {"label": view.label, "factors": model.factors, "items": model.items, "values": values}
    return Group.model_validate(fields)
