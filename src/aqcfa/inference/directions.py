"""Choose each factor's direction under the asymmetric links, by likelihood.

Reflecting a factor reverse-scores all its items. Under a symmetric link that only changes signs.
Under loglog it gives those items the cloglog link, so it decides which way their residuals are
skewed. Reflecting every factor exchanges the two links.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from math import nan

from aqcfa.data.responses import Responses
from aqcfa.errors import AqcfaError
from aqcfa.estimation.estimate import estimate
from aqcfa.estimation.link_selection import find_lowest_aic
from aqcfa.estimation.options import Options
from aqcfa.estimation.solution import Solution
from aqcfa.estimation.status import REGULAR_STATUSES
from aqcfa.inference.keying import Keying, estimate_reversed
from aqcfa.model.specification import Setting, specify
from aqcfa.model.syntax import quoted
from aqcfa.model.table import Model

ASYMMETRIC_LINKS = ("loglog", "cloglog")
# A factor's own items decide its direction if they favour one by this much log-likelihood.
_DECISIVE_GAIN = 4.0


def find_reflected_factors(
    model: Model, responses: Responses, options: Options, keying: Keying
) -> tuple[str, ...]:
    """Return the factors to reflect under the asymmetric links, relative to `keying`.

    Each factor starts in the direction that a one-factor model of its items prefers under loglog,
    which depends on neither their keying nor their order. One pass of coordinate ascent on the
    whole model then settles the factors whose items were not decisive. For d factors that takes
    2d one-factor fits and at most d + 1 fits of the whole model.

    The result is such that loglog is the better link, unless cloglog gives the same model without
    reflecting any factor whose items have a majority direction.
    """
    factors = keying.items_by_factor.keys()
    keyed_factors = factors - set(keying.balanced)
    if (len(factors) == 1 and keyed_factors) or constrains_directions(model):
        return ()
    aligned_responses = responses.reverse(keying.negative)
    gains = {
        factor: _compute_reflection_gain(items, model, aligned_responses, options)
        for factor, items in keying.items_by_factor.items()
    }
    reflected = {factor for factor in factors if gains[factor] > 0}

    def estimate_loglog(reflected_factors: Collection[str]) -> Solution:
        items = keying.list_reversed_items(reflected_factors)
        return estimate_reversed(model, responses, replace(options, link="loglog"), items)

    # The one-factor models omit the covariates, whose skewness can pass for the residuals'.
    undecided = [
        f for f in sorted(factors) if model.covariates or not abs(gains[f]) > _DECISIVE_GAIN
    ]
    if undecided:
        best_fit = estimate_loglog(reflected)
        for factor in undecided:
            trial_fit = estimate_loglog(reflected ^ {factor})
            if find_lowest_aic([best_fit, trial_fit]) is trial_fit:
                best_fit = trial_fit
                reflected ^= {factor}
    if keyed_factors and keyed_factors <= reflected:
        reflected = factors - reflected
    return tuple(factor for factor in factors if factor in reflected)


def constrains_directions(model: Model) -> bool:
    """Say whether reflecting a factor could change the model under a symmetric link too.

    That is so if it fixes or equates parameters whose sign or order depends on a direction, such as
    a factor correlation of .5, or thresholds over occasions. The model then states the directions.
    """
    names_by_index = defaultdict[int, set[str]](set)
    marker_counts = Counter[tuple[int, str]]()
    for p in model.parameters:
        if p.lhs == p.rhs or (p.op == "=~" and p.rhs in model.items):
            continue
        if p.index is not None:
            names_by_index[p.index].add(p.name)
        elif p.op == "=~":  # a higher-order factor turns with its marker, if it has just one
            marker_counts[p.group, p.lhs] += bool(p.value)
        elif p.value or p.op == "|":
            return True
    return max([*marker_counts.values(), *map(len, names_by_index.values())], default=0) > 1


def _compute_reflection_gain(
    items: Sequence[str], model: Model, responses: Responses, options: Options
) -> float:
    """Return the log-likelihood of cloglog minus that of loglog, for one factor over `items`.

    Every parameter is free in each of the model's groups. The result is NaN if either fit fails.
    """
    factor = "_" + max(items, key=len)  # longer than any item's name, so distinct from all
    syntax = f"{quoted(factor)} =~ {' + '.join(map(quoted, items))}"
    category_counts = dict(zip(responses.items, map(len, responses.categories), strict=True))
    subscale = responses.narrowed({item: range(1, category_counts[item]) for item in items})
    try:
        submodel = specify(syntax, "variance", setting=Setting(groups=model.groups))
        loglog_fit, cloglog_fit = (
            estimate(submodel, subscale, Options(link=link, max_iterations=options.max_iterations))
            for link in ASYMMETRIC_LINKS
        )
    except AqcfaError:  # not identified without the other factors, as with two items
        return nan
    if loglog_fit.status in REGULAR_STATUSES and cloglog_fit.status in REGULAR_STATUSES:
        return cloglog_fit.loglik - loglog_fit.loglik
    return nan
