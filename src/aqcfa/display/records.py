"""Results as JSON."""

from dataclasses import asdict
from functools import singledispatch
from typing import Any

import pandas as pd
from pydantic_core import to_json

from aqcfa.display.fits import missing_treatment
from aqcfa.display.groups import sample_record
from aqcfa.display.invariance import ladder_record
from aqcfa.display.links import build_link_selection_record
from aqcfa.estimation.solution import Solution
from aqcfa.inference.comparison import Ranking
from aqcfa.inference.diagnostics import has_modifications, modification_table, residual_table
from aqcfa.inference.invariance import Ladder
from aqcfa.inference.margins.local import has_local_tests, item_fit_table, local_dependence_table
from aqcfa.inference.measures import explain_withheld_test, fit_measures
from aqcfa.inference.parameters import with_intervals
from aqcfa.inference.quadrature_check import Orders
from aqcfa.inference.reliability import reliability_table
from aqcfa.model.scaling import describe_scales


def as_json(result: object) -> str:
    return to_json(_as_dict(result), indent=1, inf_nan_mode="null").decode()


@singledispatch
def _as_dict(result: Any) -> dict[str, Any]:
    return asdict(result)


@_as_dict.register
def _of_fit(fit: Solution) -> dict[str, Any]:
    names = ["status", "message", "n", "loglik", "deviance", "aic", "bic", "estimator", "link"]
    names += ["quadrature", "integration", "settling", "iterations", "se", "test"]
    data = fit.responses
    result: dict[str, Any] = {name: getattr(fit, name) for name in names} | {
        "measures": fit_measures(fit),
        "scales": describe_scales(fit.model),
        "orthogonal": fit.options.orthogonal,
        "missing": missing_treatment(fit),
        "parameters": pd.DataFrame(with_intervals(fit)).to_dict("records"),
        "answers": {},
        "unused_categories": {},
        "reversed": data.reversed_items,
        "dropped_rows": (data.dropped_rows + 1).tolist(),
    }
    if fit.options.method.ordinal:
        result["answers"] = dict(zip(data.items, fit.answers.categories, strict=True))
        result["unused_categories"] = fit.answers.unused
    else:
        result["likelihood"] = fit.options.likelihood
    result |= sample_record(fit) | build_link_selection_record(fit)
    if samples := [minimum.polychorics for minimum in fit.minima if minimum.polychorics]:
        result["parameterization"] = fit.options.parameterization
        result["empty_cells"] = sum(int(sample.empty_cells.sum()) for sample in samples)
        result["adjusted_tables"] = [pair for sample in samples for pair in sample.adjusted]
        result["weightless_tables"] = [pair for sample in samples for pair in sample.weightless]
    if reason := explain_withheld_test(fit):
        result["test_withheld"] = reason
    if fit.status == "converged" and not fit.model.covariates:
        result["reliability"] = _by_index(reliability_table(fit))
        result["residuals"] = _by_index(residual_table(fit))
        if has_local_tests(fit):
            result["item_fit"] = item_fit_table(fit).to_dict("records")
            result["local_dependence"] = local_dependence_table(fit).to_dict("records")
        if has_modifications(fit):
            result["modification_indices"] = modification_table(fit).to_dict("records")
    return result


def _by_index(table: pd.DataFrame) -> dict[Any, Any]:
    if table.index.nlevels == 1:
        return table.to_dict("index")
    groups = table.groupby(level="group", sort=False)
    return {group: _by_index(part.droplevel("group")) for group, part in groups}


_as_dict.register(Ladder, ladder_record)


@_as_dict.register(Ranking)
def _of_ranking(ranking: Ranking[Solution]) -> dict[str, Any]:
    return {
        "best": ranking.best,
        "reversed": ranking.reversed_items,
        "balanced_factors": ranking.balanced_factors,
        "negative_items": ranking.negative_items,
        "reflected_factors": ranking.reflected_factors,
        "estimator": ranking.fits["probit"].estimator,
        "n": ranking.fits["probit"].n,
        "links": ranking.table.to_dict("records"),
    }


@_as_dict.register(Orders)
def _of_orders(series: Orders[Solution]) -> dict[str, Any]:
    names = ["sufficient", "loglik_tolerance", "estimate_tolerance"]
    return {name: getattr(series, name) for name in names} | {
        "estimator": series.fits[0].estimator,
        "link": series.fits[0].link,
        **build_link_selection_record(series.fits[0]),
        "orders": series.table.to_dict("records"),
    }
