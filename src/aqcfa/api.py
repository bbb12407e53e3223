"""The functions that the library's users call. docs/library.md is their manual."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from aqcfa.display.saving import read_saved
from aqcfa.errors import ModelError
from aqcfa.estimation.catalogue import ESTIMATORS
from aqcfa.estimation.estimate import estimate
from aqcfa.estimation.link_selection import align_links
from aqcfa.estimation.options import NOT_FOR_CHECK, NOT_FOR_COMPARE, Options
from aqcfa.inference.comparison import rank_links
from aqcfa.inference.invariance import climb, levels_of
from aqcfa.inference.nested import difference_test
from aqcfa.inference.quadrature_check import fit_order_series
from aqcfa.inputs import Data, Text, read_inputs
from aqcfa.progress import showing_progress
from aqcfa.results import Fit, Invariance, LikelihoodRatio, LinkRanking, OrderSeries, SavedFit

__all__ = [
    "Fit",
    "check_quadrature",
    "compare",
    "fit",
    "invariance",
    "likelihood_ratio_test",
    "load",
]

Function = TypeVar("Function", bound=Callable[..., Any])


def _listing_options(*without: str) -> Callable[[Function], Function]:
    """Show the options in a function's signature and help."""

    def listed(function: Function) -> Function:
        options = [option for option in fields(Options) if option.name not in without]
        *named, _ = (signature := inspect.signature(function)).parameters.values()
        keyword = inspect.Parameter.KEYWORD_ONLY
        named += [inspect.Parameter(o.name, keyword, default=o.default) for o in options]
        lines = [f"    {option.name}: {option.metadata['help']}" for option in options]
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Options:", *lines])
        vars(function)["__signature__"] = signature.replace(parameters=named)
        return function

    return listed


@_listing_options()
@showing_progress()
def fit(model: Text, data: Data, **options: Any) -> Fit:
    """Fit a factor model. An option that does not apply to the estimator is refused.

    Args:
        model: The model in lavaan's syntax, such as "F1 =~ y1 + y2 + y3", or a file that holds it.
        data: A DataFrame, or a file with a row for each person.

    Raises:
        ModelError: The model cannot be read, is not identified, or is past a limit.
        DataError: The file cannot be read, or an item is absent, constant or not ordinal.
    """
    chosen = Options.of(options)
    return Fit.of(estimate(*read_inputs(model, data, chosen), chosen))


@_listing_options(*NOT_FOR_COMPARE)
@showing_progress()
def compare(model: Text, data: Data, **options: Any) -> LinkRanking:
    """Fit all four links and rank them.

    Items that load negatively are reverse-scored, and under loglog and cloglog each factor's
    direction is chosen by likelihood.
    """
    chosen = _by_quadrature(Options.of(options, NOT_FOR_COMPARE))
    ranking = rank_links(*read_inputs(model, data, chosen), chosen)
    fits = {link: Fit.of(solution) for link, solution in ranking.fits.items()}
    attributes: dict[str, Any] = vars(ranking) | {"fits": fits}
    return LinkRanking(**attributes)


@_listing_options(*NOT_FOR_CHECK)
@showing_progress()
def check_quadrature(
    model: Text, data: Data, *, orders: Sequence[int] | None = None, **options: Any
) -> OrderSeries:
    """Follow the log-likelihood at fixed estimates, and refits, over at least three `orders`.

    By default the orders rise until the fit has settled.
    """
    chosen = _by_quadrature(Options.of(options, NOT_FOR_CHECK))
    inputs = read_inputs(model, data, chosen)
    link_fits = {}
    if chosen.link == "auto":  # once, because the series must vary nothing but the order
        selected_fit = estimate(*inputs, chosen)
        link_fits = selected_fit.link_fits
        chosen = selected_fit.options
    series = fit_order_series(*inputs, chosen, orders)
    fits = (Fit.of(replace(solution, link_fits=link_fits)) for solution in series.fits)
    return OrderSeries(tuple(fits), series.fixed_logliks)


@_listing_options("group_equal", "n")
@showing_progress()
def invariance(model: Text, data: Data, **options: Any) -> Invariance:
    """Test measurement invariance over `group`, level by level, and find the items that break it.

    Unless `link` is given, it is chosen by AIC on the configural model. The result has the levels'
    `table` and `fits`, the scalar model's `constraints`, the `partial` model's `group_partial`,
    each factor's `anchors`, and the `means` of the factors that have any.
    """
    if options.get("group") is None:
        raise ModelError("Invariance is over groups. Name their column in group.")
    if not options.keys().isdisjoint({"group_equal", "group.equal"}):
        raise ModelError("The levels of invariance set group_equal themselves. Leave it out.")
    chosen = Options.of(options | {"group_equal": "loadings"}, ["n"])
    chosen = replace(chosen, group_equal=levels_of(chosen)["scalar"])
    if chosen.method.integrates and options.get("link") is None:
        chosen = replace(chosen, link="auto")
    ladder = climb(*read_inputs(model, data, chosen), chosen)
    fits = {level: Fit.of(solution) for level, solution in ladder.fits.items()}
    attributes: dict[str, Any] = vars(ladder) | {"fits": fits}
    return Invariance(**attributes)


@showing_progress()
def likelihood_ratio_test(first: Fit, second: Fit) -> LikelihoodRatio:
    """Test the fit with fewer parameters against the other.

    Fits by quadrature meet at the higher of their orders. Corrected tests get a corrected
    difference. A fit with `link="auto"` is tested under the other fit's link; if both have it,
    under the link that the fit with more parameters chose.
    """
    aligned_fits = align_links(first, second)
    test = difference_test(*aligned_fits)
    if first.link_fits or second.link_fits:
        origin = "given for one model"
        if first.link_fits and second.link_fits:
            origin = "chosen by AIC on the model with more parameters"
        note = f"Both models have the {aligned_fits[0].link} link, which was {origin}."
        test = replace(test, note=f"{test.note} {note}".strip())
    return LikelihoodRatio(**vars(test))


def load(path: str | PathLike[str]) -> SavedFit:
    """Read a file that `Fit.save` wrote, in this version or an earlier one."""
    return SavedFit(**vars(read_saved(Path(path))))


def _by_quadrature(options: Options) -> Options:
    if not options.method.integrates:
        others = " or ".join(name for name, method in ESTIMATORS.items() if method.integrates)
        raise ModelError(
            f"The estimator {options.estimator} has no link and no quadrature. Use {others}."
        )
    return options
