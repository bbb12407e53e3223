"""The memory and time that a job asks a cluster for. docs/cluster.md has the measurements."""

import math

from aqcfa.model.links import LINKS
from aqcfa.study.design.conditions import AUTOMATIC, AUTOMATIC_LINK, Condition, Method

# Nodes may be several times slower than the machine measured, and file systems more so.
_SLOWER = 4
_START_SECONDS, _FILE_SECONDS = 5.0, 0.002
_FUNCTION_SECONDS = 5.0  # a guess at a user's estimator, which `--set-resources` can overrule
_MOST_MARGINS = 12_000  # past which there is no C2
# Python with its libraries, under the Snakemake processes that a submission runs.
BASE_MB = 800
_FUNCTION_PROCESS_MB = 400


def _minutes(seconds: float) -> int:
    return math.ceil(_SLOWER * (_START_SECONDS + seconds) / 60)


def _parameters(condition: Condition) -> int:
    population = condition.population
    return (sum(population.category_counts) + len(population.factors) ** 2) * len(population.groups)


def fit_seconds(condition: Condition, points: int | None) -> float:
    """Predict one fit's CPU time: a part per item and node, and one per pair of slots."""
    present = condition.fitted.loadings.present
    items, factors = present.shape
    if points is None:  # the work is in the pairs of items
        return float(0.01 + 3e-12 * items**6 + 1e-10 * condition.n * items**4)
    if points == AUTOMATIC:  # no grid, but several orders, and more of them for skewed answers
        return float(
            0.05 + 2e-9 * _parameters(condition) ** 3 + 4e-6 * condition.n * items * factors
        )
    levels = factors - present[:, ::-1].argmax(axis=1)
    deepest = 3 * (levels == factors).sum() + factors * (factors + 5) / 2
    per_row = 2.2e-8 * (float(points) ** levels).sum() + 1.4e-10 * deepest**2 * points**factors
    per_row += 4e-9 * (3 * items) ** 2
    return float(0.003 + 2e-9 * _parameters(condition) ** 3 + condition.n * per_row)


def generate_minutes(condition: Condition, replications: int) -> int:
    return _minutes(replications * (_FILE_SECONDS + 5e-8 * condition.n * len(condition.items)))


def fit_minutes(condition: Condition, method: Method, replications: int) -> int:
    seconds = fit_seconds(condition, method.quadrature) + _FUNCTION_SECONDS * bool(method.function)
    seconds *= len(LINKS) if method.link == AUTOMATIC_LINK else 1
    if "c2" in method.measures:
        margins = _parameters(condition) + len(condition.items) ** 2 / 2
        seconds += len(condition.population.groups) * (
            0.02 + 1e-7 * margins**2 + 3e-11 * margins**3
        )
    seconds *= 1 + 2 * bool(condition.against) + 3 * ("scores" in method.measures)
    # A node with another kind of processor first compiles the kernels.
    return _minutes(20 + replications * (_FILE_SECONDS + seconds))


def block_mb(condition: Condition, method: Method | None = None) -> int:
    """A job holds one data set at a time, so its block's length does not count."""
    cells = condition.n * len(condition.items)
    margins = _parameters(condition) + len(condition.items) ** 2 / 2
    of_c2 = 32 * min(margins, _MOST_MARGINS) ** 2 if method and "c2" in method.measures else 0
    base_mb = BASE_MB + _FUNCTION_PROCESS_MB * bool(method and method.function)
    return base_mb + math.ceil((64 * cells + 128 * _parameters(condition) ** 2 + of_c2) / 1e6)


def collect_minutes(fits: int) -> int:
    return _minutes(fits * _FILE_SECONDS)


def collect_mb(condition: Condition, fits: int) -> int:
    """It holds 100 fits' estimates, and a row for each of the condition's fits."""
    return BASE_MB + math.ceil((100 * (40_000 + 800 * _parameters(condition)) + 2000 * fits) / 1e6)


def combine_minutes(fits: int) -> int:
    return _minutes(fits * 2e-4)


def summary_mb(condition: Condition, fits: int) -> int:
    return BASE_MB + math.ceil(fits * (2000 + 300 * _parameters(condition)) / 1e6)


def report_mb(fits: int) -> int:
    return BASE_MB + math.ceil(300 * fits / 1e6)
