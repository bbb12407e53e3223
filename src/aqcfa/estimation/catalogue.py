"""The estimators by name. Reading this table loads none of their code, nor numpy."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from aqcfa.errors import ModelError

if TYPE_CHECKING:
    from aqcfa.model.table import Metric

FULL_INFORMATION, PAIRWISE, LISTWISE = "full information", "pairwise deletion", "listwise deletion"


@dataclass(frozen=True)
class Estimator:
    name: str
    title: str
    function: str  # takes a completed model, the sample and the options, and returns a Solution
    metric: "Metric"
    missing: str  # how it treats missing answers
    options: tuple[str, ...] = ()  # those that not every estimator takes

    @property
    def integrates(self) -> bool:
        """Say whether it takes a link and an order."""
        return "quadrature" in self.options

    @property
    def ordinal(self) -> bool:
        return self.metric != "covariances"


ESTIMATORS = {
    estimator.name: estimator
    for estimator in (
        *(
            Estimator(
                name,
                f"maximum likelihood by {rule} quadrature",
                "quadrature.automatic:fit_by_quadrature",
                "link",
                FULL_INFORMATION,
                ("link", "quadrature", "se"),
            )
            for name, rule in {"aq": "adaptive", "gh": "plain Gauss-Hermite"}.items()
        ),
        *(
            Estimator(
                name,
                f"{weights} least squares on polychoric correlations",
                "covariance.least_squares:fit_least_squares",
                "correlations",
                PAIRWISE,
                ("parameterization",),
            )
            for name, weights in {
                "dwls": "diagonally weighted",
                "uls": "unweighted",
                "wls": "fully weighted",
            }.items()
        ),
        Estimator(
            "ml",
            "normal-theory maximum likelihood on covariances",
            "covariance.normal:fit_ml",
            "covariances",
            LISTWISE,
            ("robust", "n", "likelihood"),
        ),
    )
}
_LAVAANS = {"wlsmv": "dwls", "ulsmv": "uls", "mlm": "ml"}
_NEAREST = {
    "mlr": "MLM, which corrects ml for non-normality; or aq with se='sandwich'",
    "mml": "aq, which is marginal maximum likelihood",
    "fiml": "aq, which is full-information maximum likelihood",
    "pml": "aq, which uses whole patterns where PML uses pairs",
    "wlsm": "WLSMV",
    "ulsm": "ULSMV",
    "mlmv": "MLM",
}


def find_estimator(name: str) -> Estimator:
    key = str(name).strip().lower()
    if (found := ESTIMATORS.get(_LAVAANS.get(key, key))) is None:
        nearest = f" The nearest is {_NEAREST[key]}." if key in _NEAREST else ""
        raise ModelError(
            f"There is no estimator {name!r}. The estimators are {', '.join(ESTIMATORS)}.{nearest}"
        )
    return found
