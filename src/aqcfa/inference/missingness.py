"""Detect missingness that depends on observed responses enough to invalidate a test of fit.

A statistic that is computed on the respondents who have some items is unbiased if responses are
missing completely at random (MCAR). Such a *subsample* is compared with all who answered an item,
in that item's mean and variance (Dixon, 1988). Any large survey differs significantly, so a
difference counts only if its noncentrality could also change the test's Type I error rate.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, chndtrinc

from aqcfa.data.responses import Responses
from aqcfa.estimation.catalogue import LISTWISE
from aqcfa.estimation.solution import Solution
from aqcfa.inference.caching import once_per_fit
from aqcfa.inference.group_views import views
from aqcfa.kernels.layout import MISSING
from aqcfa.model.table import Array, Mask, Model

# A bound on the probability of a significant difference under MCAR. The actual rate is far lower.
_FALSE_ALARM_BOUND = 0.05
# Bradley's (1978) liberal criterion: a test at .05 is robust up to this Type I error rate.
_ALPHA = 0.05
_MAX_TYPE_I_ERROR_RATE = 0.075
# A noncentrality is also negligible below this proportion of the statistic's excess over its df.
_MAX_PROPORTION_OF_MISFIT = 0.05


class Subsamples(NamedTuple):
    masks: Mask  # [respondent, subsample]
    conditions: Sequence[str]  # by subsample: what its respondents answered


class SelectionEffect(NamedTuple):
    """The largest significant difference between a subsample and the whole sample."""

    noncentrality: float = 0.0
    description: str = ""

    def can_invalidate(self, df: float, chisq: float = 0.0) -> bool:
        """Say whether it matters to a test with `df` degrees of freedom and the value `chisq`."""
        df = max(df, 1)
        tolerance = chndtrinc(chdtri(df, _ALPHA), df, 1 - _MAX_TYPE_I_ERROR_RATE)
        misfit = np.nan_to_num(chisq - df)
        return bool(self.noncentrality > max(tolerance, _MAX_PROPORTION_OF_MISFIT * misfit))

    @property
    def reason(self) -> str:
        return f"the responses are not missing completely at random ({self.description})"


@once_per_fit
def measure_deletion_effect(fit: Solution) -> SelectionEffect:
    """Return the effect of listwise deletion if the fit used it, and else of pairwise deletion."""
    mean_weight = float(_constrains_locations(fit.model))
    effects = []
    if fit.options.treatment == LISTWISE:
        items = fit.responses.items
        for scores in fit.responses.before_deletion:
            is_administered = np.asarray(~np.isnan(scores).all(axis=0))
            contrasts = mean_weight * np.eye(len(items))
            effects.append(measure_listwise_effect(scores, items, is_administered, contrasts))
    else:
        for view in views(fit):
            contrasts = mean_weight * np.eye(len(view.model.items))
            effects.append(_measure_pairwise_effect(view.answers, contrasts))
    if not (total := sum(effect.noncentrality for effect in effects)):
        return SelectionEffect()
    group = effects.index(max(effects))
    return SelectionEffect(total, effects[group].description + fit.model.where(group))


def explain_deletion_bias(fit: Solution) -> str:
    """Return why the tests of a fit by pairwise or listwise deletion are withheld."""
    return (
        f"{measure_deletion_effect(fit).reason}, so {fit.options.treatment} biases the estimates "
        "and the tests. Use full information (FIML): the estimator aq, without listwise deletion"
    )


def get_respondent_scores(responses: Responses) -> Array:
    """Return the category indices as [respondent, item], with NaN for a missing response."""
    scores = np.where(responses.patterns == MISSING, np.nan, responses.patterns)
    return np.asarray(scores[responses.person_lines], np.float64)


def measure_listwise_effect(
    scores: Array, items: Sequence[str], required: Mask, contrasts: Array
) -> SelectionEffect:
    """Return the effect of keeping only the respondents who answered all `required` items."""
    is_complete = np.asarray(~np.isnan(scores[:, required]).any(axis=1, keepdims=True))
    if is_complete.all():
        return SelectionEffect()
    subsample = Subsamples(is_complete, [f"all {np.count_nonzero(required)} items"])
    return _find_largest_effect(scores, items, [subsample], 1, contrasts)


def _measure_pairwise_effect(responses: Responses, contrasts: Array) -> SelectionEffect:
    incomplete = np.flatnonzero((responses.patterns == MISSING).any(axis=0))
    if not len(incomplete):
        return SelectionEffect()
    scores = get_respondent_scores(responses)
    is_observed = ~np.isnan(scores[:, incomplete])
    names = [responses.items[item] for item in incomplete]

    def generate_subsamples() -> Iterator[Subsamples]:
        for index, name in enumerate(names):
            conditions = [name, *(f"{name} and {other}" for other in names[index + 1 :])]
            yield Subsamples(is_observed[:, index:] & is_observed[:, [index]], conditions)

    count = len(names) * (len(names) + 1) // 2
    return _find_largest_effect(scores, responses.items, generate_subsamples(), count, contrasts)


def _constrains_locations(model: Model) -> bool:
    """Say whether a shift in an item's mean is misfit, which free thresholds would absorb."""
    return any(
        p.op in ("|", "~1") and p.lhs in model.items and (not p.free or model.uses[p.index] > 1)
        for p in model.parameters
    )


@np.errstate(invalid="ignore", divide="ignore")  # an item that is constant gives NaN
def _find_largest_effect(
    scores: Array,
    items: Sequence[str],
    batches: Iterable[Subsamples],
    subsample_count: int,
    contrasts: Array,
) -> SelectionEffect:
    """Compare each subsample with the whole sample on each item of `scores` [respondent, item].

    Let z be an item's standardized score, and let its n respondents in a subsample have the mean d
    and the variance v. The subsample's second moments then have a noncentrality of about
    n ((v - 1)^2 / Var(z^2) + d^4 / 2). The means add n (d' c)^2, for the item's column c of
    `contrasts` [item, item], which is 0 where the test's model absorbs them. Significance is by
    Bernstein's inequality with Bonferroni's correction, since the normal approximation fails for
    rare categories and small subsamples.
    """
    is_observed = 1.0 * ~np.isnan(scores)
    counts = is_observed.sum(axis=0)
    centred = np.nan_to_num(scores - np.nansum(scores, axis=0) / counts)
    standardized = np.nan_to_num(centred / np.sqrt((centred**2).sum(axis=0) / counts))
    moments = np.stack([standardized, standardized**2 - is_observed])  # [order, respondent, item]
    variances = (moments**2).sum(axis=1, keepdims=True) / counts
    extremes = np.abs(moments).max(axis=1, keepdims=True)
    critical_exponent = np.log(4 * subsample_count * len(items) / _FALSE_ALARM_BOUND)

    largest = SelectionEffect()
    for masks, conditions in batches:
        indicators = 1.0 * masks.T
        sizes = indicators @ is_observed  # [subsample, item]
        sums = indicators @ moments
        sum_variances = variances * sizes * (1 - sizes / counts)
        exponents = sums**2 / (2 * (sum_variances + extremes * np.abs(sums) / 3))
        is_significant = (exponents > critical_exponent).any(axis=0) & (sizes < counts)
        mean_shifts = sums[0] / sizes
        variance_shifts = sums[1] / sizes - mean_shifts**2
        # The square of a balanced binary score is constant, so the normal value is a lower limit.
        effects = variance_shifts**2 / np.maximum(variances[1], 2.0) + mean_shifts**4 / 2
        effects += (np.nan_to_num(mean_shifts) @ contrasts) ** 2
        noncentralities = np.where(is_significant, sizes * effects, 0.0)
        cell = divmod(int(noncentralities.argmax()), len(items))
        if noncentralities[cell] > largest.noncentrality:
            description = (
                f"among the respondents who answered {conditions[cell[0]]}, the mean of "
                f"{items[cell[1]]} differs by {abs(mean_shifts[cell]):.2f} SD and its variance by "
                f"{abs(variance_shifts[cell]):.0%}"
            )
            largest = SelectionEffect(float(noncentralities[cell]), description)
    return largest
