"""A method's options, and the model under them."""

from functools import cache

from aqcfa.estimation.catalogue import ESTIMATORS
from aqcfa.estimation.options import Options
from aqcfa.model.completion import complete
from aqcfa.model.links import LINKS
from aqcfa.model.table import Model
from aqcfa.study.design.conditions import AUTOMATIC, AUTOMATIC_LINK, Condition, Method


@cache
def options_of(method: Method, max_iterations: int = Options.max_iterations) -> Options:
    estimator = ESTIMATORS[method.built_in or method.estimator]
    robust = "robust" in estimator.options  # ordinal answers are never normal
    given = {"robust": robust, **dict(method.options), "max_iterations": max_iterations}
    points = "auto" if method.quadrature == AUTOMATIC else method.quadrature
    return Options.of(
        given | {"estimator": estimator.name, "link": method.link, "quadrature": points}
    )


def completed(condition: Condition, options: Options) -> Model:
    """Return a model of groups as it is fitted if every group gives every answer."""
    method, population = options.method, condition.population
    model = condition.analysis.specified(population, options.parameterization == "theta")
    counts = tuple(population.category_counts[population.items.index(i)] for i in model.items)
    used = (tuple(tuple(range(count)) for count in counts),) * len(model.groups)
    # The link changes no row of the table, so any one stands for `auto`.
    link = LINKS.get("probit" if options.link == AUTOMATIC_LINK else options.link or "")
    return complete(model, method.metric, link, counts * method.ordinal, used)
