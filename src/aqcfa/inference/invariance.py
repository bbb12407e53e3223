"""The ladder of measurement invariance, and the search for a partial model where it fails."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import nan
from typing import Any, Generic

import numpy as np
import pandas as pd
from scipy.special import ndtr

from aqcfa.data.responses import Responses
from aqcfa.errors import ModelError
from aqcfa.estimation.estimate import estimate
from aqcfa.estimation.options import Options
from aqcfa.estimation.solution import Sample, Solution
from aqcfa.estimation.status import REGULAR_STATUSES, find_collapsed_factors
from aqcfa.inference.anchors import choose_parameters_to_free, find_anchors, flag_dif
from aqcfa.inference.comparison import AnyFit, list_rekeyed_items, select_link_and_keying
from aqcfa.inference.group_views import views
from aqcfa.inference.item_bias import constraint_table
from aqcfa.inference.keying import renumber_thresholds
from aqcfa.inference.measures import fit_measures
from aqcfa.inference.nested import DifferenceTest, difference_test
from aqcfa.inference.parameters import with_intervals
from aqcfa.model.table import Model

MAX_ROUNDS = 10

# By metric: each level, and what it adds. Least squares follows Wu and Estabrook (2016).
_LADDERS = {
    "link": {"metric": "loadings", "scalar": "thresholds"},
    "correlations": {
        "thresholds": "thresholds",
        "metric": "loadings",
        "scalar": "intercepts",
        "strict": "residuals",
    },
    "covariances": {"metric": "loadings", "scalar": "intercepts", "strict": "residuals"},
}


@dataclass(frozen=True, repr=False)
class Ladder(Generic[AnyFit]):
    fits: dict[str, AnyFit]  # by level, and last any partial model
    tests: dict[str, tuple[str, DifferenceTest | str]]  # against which level; or why there is none
    constraints: pd.DataFrame  # the scalar model's, the worst first
    flagged_items: tuple[str, ...]  # with DIF that the last model of the search still constrains
    anchors: dict[str, tuple[str, ...]]  # by factor; empty if no invariant anchors were found
    reversed_items: tuple[str, ...]  # by the choice of the link, beyond the option `reverse`

    @property
    def unanchored_factors(self) -> tuple[str, ...]:
        return tuple(factor for factor, items in self.anchors.items() if not items)

    @cached_property
    def reflected_factors(self) -> tuple[str, ...]:
        """Return the factors that `reversed_items` make point the other way in `fits`."""
        if not self.reversed_items:
            return ()
        reference = _compute_unreversed_loadings(self.fits["configural"].link_fits["probit"])
        loadings = _compute_unreversed_loadings(self.fits["scalar"])
        return tuple(f for f in self.anchors if (loadings[f] * reference[f]).sum() < 0)

    @property
    def partial(self) -> tuple[str, ...]:
        """Return the `group_partial` of the partial model, or nothing if there is none."""
        return self.fits["partial"].options.group_partial if "partial" in self.fits else ()

    @cached_property
    def table(self) -> pd.DataFrame:
        """Return a row per level. Where the test is corrected, so are the indices."""
        rows: dict[str, dict[str, Any]] = {}
        for level, fit in self.fits.items():
            measures = fit_measures(fit)
            names = ["npar", "chisq", "df", "pvalue", "rmsea", "cfi", "tli", "srmr"]
            row = {name: measures.get(f"{name}.scaled", measures[name]) for name in names}
            row |= {"loglik": fit.loglik, "aic": fit.aic, "bic": fit.bic}
            against, test = self.tests.get(level, ("", ""))
            for name in ("chisq", "df", "pvalue"):
                row[f"{name}_diff"] = nan if isinstance(test, str) else getattr(test, name)
            for name in ("rmsea", "cfi"):
                row[f"{name}_diff"] = row[name] - rows[against][name] if against else nan
            rows[level] = {"level": level, "status": fit.status, "against": against, **row}
        return pd.DataFrame(list(rows.values()))

    @cached_property
    def means(self) -> pd.DataFrame:
        """Return the factors' means less the reference group's, in the scalar and partial models.

        `d` is in units of the factor's standard deviation in the reference group. A factor without
        anchors has NaN throughout. The signs are those of the responses as they were given.
        """
        levels = [level for level in ("scalar", "partial") if level in self.fits]
        table = pd.concat([_means(self.fits[level], level) for level in levels], ignore_index=True)
        columns = ["est", "ci_lower", "ci_upper", "d"]
        is_reflected = table["factor"].isin(self.reflected_factors)
        mirrored = -table.loc[is_reflected, ["est", "ci_upper", "ci_lower", "d"]]
        table.loc[is_reflected, columns] = mirrored.to_numpy()
        table.loc[table["factor"].isin(self.unanchored_factors), [*columns, "se", "pvalue"]] = nan
        return table


def levels_of(options: Options) -> dict[str, tuple[str, ...]]:
    """Return each level's `group_equal`."""
    levels: dict[str, tuple[str, ...]] = {"configural": ()}
    for level, kind in _LADDERS[options.method.metric].items():
        if level != "strict" or options.parameterization != "delta":
            levels[level] = (*list(levels.values())[-1], kind)
    return levels


def climb(model: Model, sample: Sample, options: Options) -> Ladder[Solution]:
    """Fit each level, and search for a partial model. `link="auto"` is settled on the first."""
    unconstrained: dict[str, Any] = {"group_equal": (), "group_partial": ()}
    estimate_configural = select_link_and_keying if options.link == "auto" else estimate
    configural = estimate_configural(
        replace(model, **unconstrained), sample, replace(options, **unconstrained)
    )
    reversed_items = list_rekeyed_items(configural.responses, sample)
    group_partial = options.group_partial
    if isinstance(sample, Responses):
        group_partial = renumber_thresholds(group_partial, sample, reversed_items)

    def fit_with(equal: tuple[str, ...], partial: tuple[str, ...]) -> Solution:
        given: dict[str, Any] = {"group_equal": equal, "group_partial": partial}
        level_options = replace(configural.options, **given)
        return estimate(replace(model, **given), configural.responses, level_options)

    fits = {"configural": configural}
    tests = {}
    below = "configural"
    for level, equal in list(levels_of(options).items())[1:]:
        fit = fit_with(equal, group_partial)
        # With three answers or fewer, equal thresholds alone restrict nothing.
        if level == "thresholds" and len(fit.estimates) == len(fits[below].estimates):
            continue
        tests[level] = below, _tested(fits[below], fit)
        fits[below := level] = fit

    fit = fits["scalar"]
    constraints = remaining = constraint_table(fit)
    for _ in range(MAX_ROUNDS):
        if not (freed := choose_parameters_to_free(fit.model, remaining)):
            break
        freer = fit_with(fit.options.group_equal, fit.options.group_partial + freed)
        if freer.status not in REGULAR_STATUSES:
            break
        fits["partial"] = fit = freer
        remaining = constraint_table(fit)
    if "partial" in fits:
        tests["partial"] = "configural", _tested(configural, fit)

    freed_rows = [{*names} <= {*fit.options.group_partial} for names in constraints["parameters"]]
    constraints = constraints.assign(
        shift=constraints["shift"] * np.where(constraints["item"].isin(reversed_items), -1, 1),
        freed=np.array(freed_rows, bool),
    )
    flagged_items = tuple(remaining["item"][flag_dif(remaining)].unique())
    anchors = find_anchors(fits["scalar"].model, fit.model, flagged_items)
    return Ladder(fits, tests, constraints, flagged_items, anchors, reversed_items)


def _tested(general: Solution, restricted: Solution) -> DifferenceTest | str:
    if len(general.estimates) == len(restricted.estimates):
        return "The two have as many parameters."
    try:
        return difference_test(general, restricted)
    except ModelError as error:
        return str(error)


def _compute_unreversed_loadings(fit: Solution) -> pd.DataFrame:
    """Return the factors' total effects on the items before any reversal, summed over the groups.

    The result is indexed as [item, factor].
    """
    total = pd.DataFrame(0.0, list(fit.model.items), list(fit.model.factors))
    for view in views(fit):
        effects = view.model.loadings.at(view.estimates) @ view.model.factor_effects(view.estimates)
        total.loc[list(view.model.items), list(view.model.factors)] += effects
    total.loc[list(fit.responses.reversed_items)] *= -1
    return total


def _means(fit: Solution, level: str) -> pd.DataFrame:
    table = pd.DataFrame(with_intervals(fit))
    table = table[(table["op"] == "~1") & table["lhs"].isin(fit.model.factors) & table["free"]]
    spreads: dict[str, float] = {}
    for view in reversed(views(fit)):
        variances = view.model.factor_covariances(view.estimates).diagonal()
        spreads |= zip(view.model.factors, np.sqrt(np.abs(variances)), strict=True)
        spreads |= dict.fromkeys(find_collapsed_factors(view.model, view.estimates), nan)
    return table.assign(
        level=level,
        factor=table["lhs"],
        pvalue=2 * ndtr(-(table["est"] / table["se"]).abs()),
        d=table["est"] / table["lhs"].map(spreads),
    )[["level", "group", "factor", "est", "se", "ci_lower", "ci_upper", "pvalue", "d"]]
