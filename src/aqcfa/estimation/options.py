"""The options of a fit, checked once for the library, the commands and the study."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, Literal, Self, TypeAlias

from aqcfa.data.declarations import Declared, as_list
from aqcfa.errors import ModelError, suggestion
from aqcfa.estimation.catalogue import (
    ESTIMATORS,
    FULL_INFORMATION,
    LISTWISE,
    PAIRWISE,
    Estimator,
    find_estimator,
)

Order: TypeAlias = int | Literal["auto"]

# lavaan's keywords for `missing`, with None for those that no estimator here has.
_TREATMENTS = {
    "listwise": LISTWISE,
    **dict.fromkeys(["pairwise", "available.cases"], PAIRWISE),
    **dict.fromkeys(["fiml", "ml", "direct", "fiml.x", "ml.x"], FULL_INFORMATION),
    **dict.fromkeys(["two.stage", "robust.two.stage", "doubly.robust"]),
}
_HABITS = {
    "ordered": "Every item is ordinal, except under the estimator ml. Leave it out.",
    "sample_cov": "Give the matrix as the data, with estimator='ml' and n.",
    "sample_nobs": "It is called n.",
    "meanstructure": "Leave it out: the fit has what means it needs.",
    "test": "The estimator decides the test. For ml, robust=True gives Satorra and Bentler's.",
    "information": "It is observed under aq and gh, and expected under the other estimators.",
    "bootstrap": "For errors that do not rely on the model, use se='sandwich' or robust=True.",
    "mimic": "The defaults are lavaan's. For LISREL's N - 1, use likelihood='wishart'.",
    "std_ov": "Every fit has its standardized estimates in the column std.",
    "standardized": "Every fit has its standardized estimates in the column std.",
    "auto_fix_first": "Use scaling='marker' or 'variance'.",
    "effect_coding": "Use scaling='marker' or 'variance'.",
    "start": "Write start(0.5)* before a term of the model.",
    "constraints": "Write them in the model, as equal labels or with ==.",
    "control": "Use max_iterations.",
    "verbose": "A fit's steps are in its trace.",
    "sampling_weights": "It is called weights.",
    "fixed_x": "Covariates are always taken as given.",
}
_OF_ML = ("robust", "n", "likelihood")
NOT_FOR_COMPARE, NOT_FOR_CHECK = ("link", *_OF_ML), ("quadrature", "se", *_OF_ML)


@cache
def _rules() -> list[tuple[str, str, tuple[str, ...], list[str]]]:
    """Return each option's name, kind and choices, and its estimators unless all have it."""
    return [
        (
            option.name,
            option.metadata["kind"],
            option.metadata["choices"],
            [e.name for e in ESTIMATORS.values() if option.name in e.options],
        )
        for option in fields(Options)
    ]


def _option(default: Any, kind: str, text: str, *choices: str) -> Any:
    """`kind` stands for the value on the command line, and says how it is read there."""
    return field(default=default, metadata={"kind": kind, "help": text, "choices": choices})


def _parse_link(name: str | None) -> str:
    from aqcfa.model.links import find_link  # it imports numpy, which `--help` does without

    if str(name).lower() == "auto":
        return "auto"
    try:
        return find_link("probit" if name is None else name).name
    except ModelError as error:
        raise ModelError(f"{error} Use auto for the one with the lowest AIC.") from None


@dataclass(frozen=True, kw_only=True)
class Options:
    """Once built, each option that the estimator takes has its value, and the others are None."""

    estimator: str = _option("aq", "NAME", "aq, gh, dwls (WLSMV), uls (ULSMV), wls, ml or MLM.")
    link: str | None = _option(
        None,
        "NAME",
        "For aq and gh: probit, logit, loglog, cloglog, or auto for the lowest AIC. "
        "The default is probit, and for invariance auto.",
    )
    quadrature: Order | None = _option(
        None, "Q", "For aq and gh: points per factor, or auto (the default) for what is enough."
    )
    se: str | None = _option(
        None, "KIND", "For aq and gh: observed (the default) or sandwich.", "observed", "sandwich"
    )
    robust: bool = _option(False, "FLAG", "For ml: Satorra and Bentler's errors and test.")
    n: int | None = _option(None, "N", "For ml: the number of people, if the data are a matrix.")
    likelihood: str | None = _option(
        None, "KIND", "For ml: normal (the default), or wishart for N - 1.", "normal", "wishart"
    )
    scaling: str | None = _option(
        None,
        "KIND",
        "variance, or marker as in lavaan. It is needed only where the two are different models.",
        "variance",
        "marker",
    )
    std_lv: bool | None = _option(None, "FLAG", "lavaan's way to say scaling variance.")
    orthogonal: bool = _option(
        False, "FLAG", "Factors are uncorrelated, unless the model says otherwise."
    )
    parameterization: str | None = _option(
        None, "KIND", "For least squares: delta (the default) or theta.", "delta", "theta"
    )
    group: str | None = _option(None, "COLUMN", "The column of groups.")
    group_label: Declared = _option(
        None, "LIST", "The groups to fit, the reference first. By default, all, as they appear."
    )
    group_equal: Declared = _option(
        None, "LIST", "What is equal over the groups, such as loadings,thresholds."
    )
    group_partial: Declared = _option(
        None, "LIST", "Parameters that group_equal leaves free, such as F=~y2,y3|t1."
    )
    weights: str | None = _option(None, "COLUMN", "The column of sampling weights.")
    cluster: str | None = _option(None, "COLUMN", "The column of clusters, such as schools.")
    strata: str | None = _option(None, "COLUMN", "The column of strata.")
    missing: Declared = _option(
        None, "LIST", "Codes for no answer, such as 9,99; and listwise to drop incomplete rows."
    )
    levels: Declared = _option(
        None, "LIST", "The answers, from low to high. For some items only: y1,y2=no,yes."
    )
    reverse: Declared = _option(None, "LIST", "Items whose scale to turn around.")
    encoding: str | None = _option(None, "NAME", "The data file's, such as cp1252 or shift_jis.")
    names: Declared = _option(None, "LIST", "All the columns of a file that has no header.")
    max_iterations: int = _option(200, "N", "The most steps of the optimiser, over all orders.")

    @classmethod
    def of(cls, given: Mapping[str, Any], without: Collection[str] = ()) -> Self:
        """Take a caller's keywords, in lavaan's spelling too."""
        known = [rule[0] for rule in _rules() if rule[0] not in without]
        named = {key.replace(".", "_"): value for key, value in given.items()}
        for name in named.keys() - known:
            pointer = f" {_HABITS[name]}" if name in _HABITS else suggestion(name, known)
            raise ModelError(f"There is no option {name} here.{pointer}")
        return cls(**named)

    def __post_init__(self) -> None:
        method = find_estimator(self.estimator)
        settled: dict[str, Any] = {"estimator": method.name}
        settled["robust"] = self.robust or self.estimator.strip().lower() == "mlm"
        for name, kind, choices, takers in _rules():
            value = getattr(self, name)
            if takers and method.name not in takers:
                if value is not None and value is not False:
                    raise ModelError(
                        f"The option {name} does not apply to the estimator {method.name} "
                        f"({method.title}). It is for {' and '.join(takers)}."
                    )
            elif choices and value is not None:
                settled[name] = str(value).lower()
                if settled[name] not in choices:
                    listed = " or ".join(map(repr, choices))
                    raise ModelError(f"There is no {name} {value!r}. Use {listed}.")
            elif choices and takers:
                settled[name] = choices[0]
            if kind == "COLUMN" and not (value is None or isinstance(value, str)):
                raise ModelError(f"The option {name} is the name of a column of the data.")
            if kind == "FLAG" and value not in (None, True, False):
                raise ModelError(f"The option {name} is True or False, not {value!r}.")
        if method.integrates:
            settled["link"] = _parse_link(self.link)
            automatic = self.quadrature is None or str(self.quadrature).lower() == "auto"
            settled["quadrature"] = "auto" if automatic else self.quadrature
        if self.std_lv is not None:
            scaling = "variance" if self.std_lv else "marker"
            if settled.setdefault("scaling", scaling) != scaling:
                raise ModelError(f"std_lv={self.std_lv} contradicts scaling={self.scaling!r}.")
        settled |= self._of_groups_and_design(method)
        for name, value in settled.items():
            object.__setattr__(self, name, value)
        self._check_treatment()

    def _of_groups_and_design(self, method: Estimator) -> dict[str, Any]:
        names = "group_label", "group_equal", "group_partial"
        lists = {name: [v for v in as_list(getattr(self, name)) if v != ""] for name in names}
        for name in names:
            if lists[name] and self.group is None:
                raise ModelError(f"The option {name} needs group, the column of groups.")
        if lists["group_partial"] and not lists["group_equal"]:
            raise ModelError("group_partial names exceptions to group_equal, which is not given.")
        settled: dict[str, Any] = {
            "group_label": tuple(lists["group_label"]),
            "group_equal": tuple(str(word).strip().lower() for word in lists["group_equal"]),
            "group_partial": tuple(map(str, lists["group_partial"])),
        }
        if self.n is not None and (self.group is not None or self.design):
            raise ModelError("Groups and designs need people's rows, and n says there are none.")
        if self.design and method.integrates:
            if str(self.se).lower() == "observed":
                raise ModelError("Under a sampling design the errors are sandwich ones. Omit se.")
            settled["se"] = "sandwich"
        elif self.design and not method.ordinal:
            settled["robust"] = True
        return settled

    @property
    def design(self) -> dict[str, str]:
        """Return the columns of the sampling design, by option."""
        columns = {"weights": self.weights, "cluster": self.cluster, "strata": self.strata}
        return {option: name for option, name in columns.items() if name is not None}

    @property
    def method(self) -> Estimator:
        return ESTIMATORS[self.estimator]

    def _keywords(self) -> list[str]:
        if self.missing is None or isinstance(self.missing, Mapping):
            return []
        return [word for word in as_list(self.missing) if str(word).strip().lower() in _TREATMENTS]

    @property
    def missing_codes(self) -> Declared:
        keywords = self._keywords()
        return [c for c in as_list(self.missing) if c not in keywords] if keywords else self.missing

    @property
    def treatment(self) -> str | None:
        """Return how missing answers are treated."""
        asked = [_TREATMENTS[word.strip().lower()] for word in self._keywords()]
        return asked[0] if asked else self.method.missing

    def _check_treatment(self) -> None:
        if len(keywords := self._keywords()) > 1:
            raise ModelError(f"missing names two treatments: {' and '.join(keywords)}.")
        if self.treatment not in (self.method.missing, LISTWISE):
            takers = [e.name for e in ESTIMATORS.values() if e.missing == self.treatment]
            raise ModelError(
                f"The estimator {self.estimator} has no missing={keywords[0]!r}: it uses "
                f"{self.method.missing}."
                + (f" For {self.treatment}, use {' or '.join(takers)}." if takers else "")
            )
