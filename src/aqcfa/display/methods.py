"""The paragraph that tells a paper's reader how a model was fitted."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version

import numpy as np

from aqcfa.data.responses import Responses
from aqcfa.display.fits import missing_treatment
from aqcfa.display.links import format_aics
from aqcfa.display.margins import statistic_name
from aqcfa.display.words import counted, listed
from aqcfa.estimation.solution import Solution
from aqcfa.inference.margins.c2 import c2_test, needs_completion
from aqcfa.inference.measures import check_deletion
from aqcfa.kernels.layout import MISSING

_LINKS = {"loglog": "log-log", "cloglog": "complementary log-log"}
_ERRORS = {
    "observed": "come from the observed information",
    "expected": "come from the expected information",
    "sandwich": "are sandwich estimates",
    "robust": "are robust (sandwich) estimates",
}
_TESTS = {
    "standard": "the chi-square test",
    "satorra.bentler": "the Satorra-Bentler scaled chi-square test",
    "scaled.shifted": "the scaled and shifted chi-square test",
}
_NAMED = 12


def link_name(link: str) -> str:
    return _LINKS.get(link, link)


def methods_paragraph(fit: Solution, *choices: str) -> str:
    """`choices` say how this model was chosen."""
    software = f"The software was aqcfa {version('aqcfa')}."
    return " ".join([*_sample(fit), *choices, *_estimation(fit), *_testing(fit), software])


def _sample(fit: Solution) -> Iterator[str]:
    model, sample = fit.model, fit.responses
    items = counted(len(model.items), "item")
    if isinstance(sample, Responses):
        low, high = (end(map(len, sample.categories)) for end in (min, max))
        items += f" with {low}{f' to {high}' * (high > low)} ordered categories"
    else:
        items += " taken as continuous"
    higher = int(model.higher_loadings.present.any(axis=0).sum())
    factors = counted(len(model.factors), "factor") + f" ({higher} of higher order)" * bool(higher)
    groups = f" in {len(model.groups)} groups by {fit.options.group}" if model.groups else ""
    yield f"We fitted a confirmatory model of {factors} to {items}, from {fit.n:,} people{groups}."
    if model.covariates:
        yield f"The covariates were {listed(model.covariates)}."
    if turned := sample.reversed_items:
        which = listed(turned) if len(turned) <= _NAMED else counted(len(turned), "item")
        yield f"We reversed {which} first."
    if len(sample.dropped_rows):
        yield f"We left out {counted(len(sample.dropped_rows), 'row')} of the data."
    if isinstance(sample, Responses):
        share = np.mean(sample.patterns[sample.person_lines] == MISSING)
        if share:
            size = f"{share:.1%}" if share >= 0.001 else "under 0.1%"
            yield f"Missing answers ({size}) were handled by {missing_treatment(fit)}."
    if design := fit.options.design:
        kinds = {"weights": "sampling weights", "cluster": "clusters", "strata": "strata"}
        yield f"We allowed for {listed(f'{kinds[k]} ({name})' for k, name in design.items())}."


def _estimation(fit: Solution) -> Iterator[str]:
    how = fit.options.method.title
    if fit.link and (rule := fit.integration):
        points = counted(rule.points, "point") + " per factor"
        points += "" if rule.is_grid else ", in coupled one-dimensional rules"
        how = f"full-information {how} ({points}), under the {link_name(fit.link)} link"
    yield f"Estimation was by {how}."
    if fit.link_fits:
        yield f"The link was chosen by AIC ({format_aics(fit)})."
    if equal := fit.options.group_equal:
        exempt = f", but for {_exempt(partial)}" if (partial := fit.options.group_partial) else ""
        yield f"The groups had equal {listed(equal)}{exempt}."
    if fit.status != "converged":
        yield f"The fit did not converge ({fit.status})."
    size = counted(len(fit.estimates), "free parameter")
    yield f"The model has {size}, whose standard errors {_ERRORS[fit.se]}."


def _exempt(names: Sequence[str]) -> str:
    """Name an item once for all its thresholds."""
    items = dict.fromkeys(name.rsplit("|", 1)[0].strip() for name in names if "|" in name)
    cuts = [f"thresholds of {listed(items)}"] if items else []
    return listed([*(name for name in names if "|" not in name), *cuts])


def _testing(fit: Solution) -> Iterator[str]:
    if check_deletion(fit):
        yield "We report no test of fit, as responses were not missing completely at random."
    elif fit.test != "c2":
        yield f"We judged its fit by {_TESTS[fit.test]}, and the indices that follow from it."
    elif not isinstance(test := c2_test(fit), str) and test.df:
        name = statistic_name(fit)
        source = "Cai & Monroe, 2014" if name == "C2" else "Maydeu-Olivares & Joe, 2005"
        yield f"We judged its fit by {name} ({source}), and the RMSEA, CFI and TLI based on it."
        if needs_completion(fit):
            yield (
                "To allow for responses missing at random, its margins were completed by their "
                "posterior expectations, and the statistic was scaled and shifted."
            )
