"""What is recorded of a converged fit beyond its estimates: its tests, and its factor scores."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from aqcfa.errors import AqcfaError
from aqcfa.estimation.solution import Solution
from aqcfa.inference.factor_scores import factor_scores, fitted_cases
from aqcfa.inference.measures import main_measures
from aqcfa.inference.nested import difference_test
from aqcfa.study.simulation.drawing import draw
from aqcfa.study.simulation.estimators import fit_analysis
from aqcfa.study.simulation.truth import counterparts
from aqcfa.study.storage.schemas import OF_THE_TEST
from aqcfa.study.storage.series import FitSeries

_CRITICAL = 1.959963984540054


def chosen_measures(measures: Mapping[str, Any], more: Sequence[str] = ()) -> dict[str, Any]:
    """Take the corrected test and its indices, where there are any."""
    found = {n: measures.get(f"{n}.scaled", measures.get(n)) for n in (*OF_THE_TEST, *more)}
    return {name: float(value) for name, value in found.items() if value is not None}


def fit_test(series: FitSeries, fit: Solution) -> dict[str, Any]:
    if not fit.minima and "c2" not in series.method.measures:
        return {}
    return chosen_measures(main_measures(fit))


def nested_test(series: FitSeries, fit: Solution, data: pa.Table) -> dict[str, Any]:
    """Fit the other model again, since a corrected test needs more of it than a file holds."""
    if series.condition.against and not series.method.function:
        # Under `link: auto`, the models are nested only if both have the link that `fit` chose.
        with_link = replace(series, method=replace(series.method, link=fit.link))
        with suppress(AqcfaError):  # the two are not nested, or the other did not converge
            other = fit_analysis(with_link, series.condition.against, data)
            test = difference_test(fit, other, assume_mcar=True)
            return {"chisq_diff": test.chisq, "df_diff": test.df, "pvalue_diff": test.pvalue}
    return {}


def recovery_of_scores(series: FitSeries, fit: Solution, replication: int) -> dict[str, Any]:
    """Average over the factors that have a counterpart, each standardized within its group."""
    if "scores" not in series.method.measures:
        return {}
    population, drawn = (
        series.condition.population,
        draw(series.condition, series.seed, replication),
    )
    pairs = counterparts(population, fit.model.by_group[0].model)
    if (
        drawn.factors is None
        or not pairs
        or len(drawn.groups) != fit.n + len(fit.responses.dropped_rows)
    ):
        return {}
    try:
        scores = factor_scores(fitted_cases(fit))
    except AqcfaError:
        return {}
    found = []
    for group in range(len(population.groups)):
        for name, f in pairs.items():
            rows = (drawn.groups == group) & scores[name].notna().to_numpy()
            means, errors = (scores[column].to_numpy()[rows] for column in (name, f"{name}_se"))
            true, spread = drawn.factors[rows, f], np.sqrt(means.var() + np.mean(errors**2))
            misses = (means - means.mean()) / spread - (true - true.mean()) / true.std()
            covered = np.abs(misses) <= _CRITICAL * errors / spread
            found.append(
                [np.corrcoef(means, true)[0, 1], np.sqrt(np.mean(misses**2)), covered.mean()]
            )
    names = "score_correlation", "score_rmse", "score_coverage"
    return dict(zip(names, np.mean(found, axis=0), strict=True))
