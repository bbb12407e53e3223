"""Fit a model to a simulated data set, by a built-in estimator."""

from dataclasses import replace

import pandas as pd
import pyarrow as pa

from aqcfa.data.responses import code_answers
from aqcfa.estimation.estimate import estimate
from aqcfa.estimation.solution import Solution
from aqcfa.inputs import read_inputs
from aqcfa.study.design.conditions import GROUP, Analysis
from aqcfa.study.design.options import options_of
from aqcfa.study.storage.series import FitSeries


def _has_more(series: FitSeries) -> bool:
    """Say whether there is more to read than answers, which need no checks and no DataFrame."""
    population = series.condition.population
    is_listwise = "missing" in dict(series.method.options)
    return bool(population.later_groups or population.covariates) or is_listwise


def as_frame(data: pa.Table) -> pd.DataFrame:
    frame: pd.DataFrame = data.to_pandas(use_threads=False)
    return frame.astype({name: "int64" for name in frame if frame[name].dtype == "int8"})


def fit_analysis(series: FitSeries, analysis: Analysis, data: pa.Table) -> Solution:
    population, options = (
        series.condition.population,
        options_of(series.method, series.max_iterations),
    )
    model = analysis.specified(population, options.parameterization == "theta")
    counts = dict(zip(population.items, population.category_counts, strict=True))
    scales = {item: list(map(str, range(1, counts[item] + 1))) for item in model.items}
    if not _has_more(series):
        columns = [data[item].to_numpy() - 1.0 for item in model.items]
        return estimate(model, code_answers(model.items, columns, list(scales.values())), options)
    scaling = None if analysis.scaling == "auto" else analysis.scaling
    options = replace(options, levels=scales, scaling=scaling)
    if model.groups:
        options = replace(
            options,
            group=GROUP,
            group_label=model.groups,
            group_equal=analysis.group_equal,
            group_partial=analysis.group_partial,
        )
    return estimate(*read_inputs(analysis.text, as_frame(data), options), options)
