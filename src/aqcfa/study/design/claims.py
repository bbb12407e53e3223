"""A publication's claims as data: figures and orderings that a study can check."""

from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
    model_validator,
)

from aqcfa.errors import ConfigError
from aqcfa.locations import here_or_bundled
from aqcfa.study.design.conditions import KEYS
from aqcfa.study.design.documents import read_yaml

Levels = Annotated[
    list[int | float | str],
    BeforeValidator(lambda given: given if isinstance(given, list) else [given]),
]
# In quotes, so that it keeps its decimals.
Printed = Annotated[str, Field(pattern=r"^-?\d*\.?\d+$")]
Criterion = Literal[
    "converged", "rmse", "rmse_unit", "best", "best_pooled", "aic", "aic_all_rows", "skewness"
]

_OF_BOTH = {"converged", "best", "best_pooled", "aic"}
_CRITERIA = {
    "simulation": _OF_BOTH | {"rmse", "rmse_unit"},
    "pisa": _OF_BOTH | {"aic_all_rows", "skewness"},
}
_PISA_KEYS = {"skewness": {"n", "scale"}, "aic_all_rows": {"factors", "link"}}
_ADDED_SINCE_RELEASE = ("headline", "theme", "note", "themes", "margins")


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_serializer(mode="wrap")
    def _without_unused_additions(self, serialize: SerializerFunctionWrapHandler) -> Any:
        """Keep the digest by which a report of version 0.1.0 knows its claims file."""
        fields = serialize(self)
        return {key: one for key, one in fields.items() if one or key not in _ADDED_SINCE_RELEASE}


class Margin(_Strict):
    """The smallest difference in a measure that matters in practice."""

    size: Annotated[float, Field(gt=0, allow_inf_nan=False)]
    because: str


_OF_A_SHARE = Margin(size=0.05, because="one data set in twenty, the risk that is usually accepted")
_OF_LOADINGS = Margin(size=0.01, because="loadings are reported and read to two decimals")
_OF_AIC = Margin(size=2, because="AIC's price of one parameter, within which models count as tied")
MARGINS: dict[Criterion, Margin] = {
    "converged": _OF_A_SHARE,
    "best": _OF_A_SHARE,
    "best_pooled": _OF_A_SHARE,
    "rmse": _OF_LOADINGS,
    "rmse_unit": _OF_LOADINGS,
    "aic": _OF_AIC,
    "aic_all_rows": _OF_AIC,
    "skewness": Margin(size=0.1, because="skewness is reported and read to one decimal"),
}


class _Check(_Strict):
    what: str
    measure: Criterion
    where: dict[str, Levels] = {}
    aside: bool = False  # shown, but without a say in the claim's verdict
    headline: bool = False  # shown with its theme too


class Figure(_Check):
    """A number, or a range, that the publication gives for one of the cells `where`."""

    paper: Printed
    to: Printed | None = None
    pick: Literal["lowest", "highest"] | None = None

    @property
    def rounding(self) -> float:
        return 0.5 * 10.0 ** int(Decimal(self.paper).as_tuple().exponent)


class Ordering(_Check):
    """The measure is higher at some levels of the key `by` than at others."""

    by: str
    higher: Levels
    lower: Levels
    pairs: Literal["all", "any"] = "all"
    denied: bool = False


class Claim(_Strict):
    says: str
    data: Literal["simulation", "pisa"] = "simulation"
    checks: Annotated[list[Figure | Ordering], Field(min_length=1)]
    theme: str = ""
    note: str = ""

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for check in self.checks:
            keys = set(KEYS)
            if self.data == "pisa":
                of_samples = {"n", "factors", "link", "quadrature"}
                keys = {"categories"} | _PISA_KEYS.get(check.measure, of_samples)
            named = [*check.where, *([check.by] if isinstance(check, Ordering) else [])]
            unknown = [key for key in named if key not in keys]
            unknown += [] if check.measure in _CRITERIA[self.data] else [check.measure]
            if unknown:
                raise ValueError(f"{check.what!r} names {unknown[0]}, which these data lack")
        return self


class Theme(_Strict):
    """One finding, of which several claims are aspects."""

    says: str
    note: str = ""


class Claims(_Strict):
    source: str
    replications: Annotated[int, Field(ge=1)]
    design: dict[str, Levels]  # a claim is about no cell outside it
    claims: list[Claim]
    themes: dict[str, Theme] = {}
    margins: dict[Criterion, Margin] = {}

    @model_validator(mode="after")
    def _check_themes(self) -> Self:
        for number, claim in enumerate(self.claims, 1):
            if (self.themes or claim.theme) and claim.theme not in self.themes:
                raise ValueError(f"claim {number} needs one of the themes {list(self.themes)}")
        return self

    def margin(self, measure: Criterion) -> Margin:
        return (MARGINS | self.margins)[measure]


def read_claims(name: str) -> Claims:
    try:
        return Claims.model_validate(read_yaml(here_or_bundled(name)))
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise ConfigError(f"in {name}, counting from 0: {'; '.join(problems)}") from None
