"""Hand a model and a sample to the estimator that the options name."""

from dataclasses import replace
from functools import cache
from pkgutil import resolve_name

from aqcfa.data.continuous import as_continuous
from aqcfa.data.responses import Responses
from aqcfa.errors import DataError
from aqcfa.estimation.covariates import check_covariates
from aqcfa.estimation.link_selection import select_link
from aqcfa.estimation.options import Options
from aqcfa.estimation.shared_thresholds import align_shared_thresholds
from aqcfa.estimation.solution import Sample, Solution
from aqcfa.model.completion import complete
from aqcfa.model.identification import check_completed, check_identified
from aqcfa.model.links import LINKS
from aqcfa.model.table import Model
from aqcfa.threads import blas_by_size

_load = cache(resolve_name)


def estimate(model: Model, sample: Sample, options: Options) -> Solution:
    """Fit the model. With `link="auto"`, fit every link and return the fit with the lowest AIC."""
    if options.link == "auto":
        return select_link(
            {link: estimate(model, sample, replace(options, link=link)) for link in LINKS}
        )
    method, categories = options.method, tuple[int, ...]()
    check_identified(model, method.metric)
    if not method.ordinal:
        sample = as_continuous(sample)
    elif isinstance(sample, Responses):
        sample.check_usable()
        categories = tuple(map(len, sample.categories))
        model = align_shared_thresholds(model, sample)
    else:
        raise DataError(f"The estimator {method.name} needs ordinal answers.")
    used = tuple(group.ranks_used() for group in sample.by_group) if model.groups else ()
    completed = complete(model, method.metric, LINKS.get(options.link or ""), categories, used)
    if not model.has_bare_thresholds:
        check_completed(completed)
    if model.covariates:
        if not isinstance(sample, Responses) or sample.covariates is None:
            raise DataError(f"The data have no covariate {model.covariates[0]}.")
        check_covariates(completed, sample)
        covariances = tuple(group.covariate_covariances() for group in sample.by_group)
        completed = replace(completed, covariate_covariances=covariances)
    function = _load(f"aqcfa.estimation.{method.function}")
    solution: Solution = blas_by_size(function, len(model.items), sample.n)(
        completed, sample, options
    )
    return solution
