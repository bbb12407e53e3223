"""Simulate the Type I error rates of `invariance`, and what its search for DIF frees.

    python benchmarks/invariance_level.py [replications]

The population has six three-category items that load .7, on one factor or on two that correlate .4.
The search is simulated with a tenth of the replications. The report is Markdown.
"""

import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
from tabulate import tabulate

import aqcfa
from aqcfa.model.links import LINKS

SEED = 22
ALPHA = 0.05
LOADING = 0.7
THRESHOLDS = [-0.2, 1.0]
MODELS = {1: "F =~ y1 + y2 + y3 + y4 + y5 + y6", 2: "F =~ y1 + y2 + y3; G =~ y4 + y5 + y6"}


class Population(NamedTuple):
    description: str
    link: str = "probit"
    factor_count: int = 1
    group_size: int = 2000
    mean_difference: float = 0.5
    intercept_differences: tuple[float, ...] = (0.0,) * 6
    reverse_scored: tuple[str, ...] = ()  # recoded after the draw, with their residuals' skewness


INVARIANT = [
    Population("logit", "logit"),
    Population("loglog", "loglog"),
    Population("loglog, three items reverse-keyed", "loglog", reverse_scored=("y1", "y2", "y3")),
    Population(
        "loglog, one of two scales reversed", "loglog", 2, reverse_scored=("y4", "y5", "y6")
    ),
]
WITH_DIF = [
    Population(description, "probit", 1, group_size, 0.0, intercept_differences)
    for description, group_size, intercept_differences in [
        ("every item ±.04", 20_000, (0.04, -0.04) * 3),
        ("y1 +.3, and four items ±.04", 20_000, (0.3, 0.0, *(0.04, -0.04) * 2)),
        ("y1 +.2", 2000, (0.2, 0, 0, 0, 0, 0)),
        ("y1 and y2 +.3", 2000, (0.3, 0.3, 0, 0, 0, 0)),
        ("y1, y2 and y3 +.3", 2000, (0.3, 0.3, 0.3, 0, 0, 0)),
    ]
]


def draw_sample(population, generator):
    link = LINKS[population.link]
    group = np.repeat([0, 1], population.group_size)[:, None]
    identity = np.eye(population.factor_count)
    factors = generator.multivariate_normal(0 * identity[0], 0.4 + 0.6 * identity, len(group))
    factors += population.mean_difference * group
    residuals = (link.quantile(generator.random((len(group), 6))) - link.mean) / link.variance**0.5
    latent = LOADING * factors.repeat(6 // population.factor_count, axis=1)
    latent += np.sqrt(1 - LOADING**2) * residuals + group * population.intercept_differences
    sample = pd.DataFrame(np.digitize(latent, THRESHOLDS) + 1, columns=range(1, 7)).add_prefix("y")
    sample[list(population.reverse_scored)] = 4 - sample[list(population.reverse_scored)]
    return sample.assign(g=group[:, 0])


def measure_rejections(population, sample):
    model = MODELS[population.factor_count]
    ladder = aqcfa.invariance(model, sample, group="g")
    probit_fits = [
        aqcfa.fit(model, sample, group="g", group_equal=equal)
        for equal in ("loadings", "loadings,thresholds")
    ]
    return {
        "true link chosen": ladder.fits["scalar"].link == population.link,
        "metric": ladder.tests["metric"][1].pvalue < ALPHA,
        "scalar": ladder.tests["scalar"][1].pvalue < ALPHA,
        "anything freed": bool(ladder.partial),
        "scalar, probit": aqcfa.likelihood_ratio_test(*probit_fits).pvalue < ALPHA,
    }


def measure_search(population, sample):
    ladder = aqcfa.invariance(MODELS[1], sample, group="g", link=population.link)
    freed_items = set(ladder.constraints.query("freed")["item"])
    dif_items = {f"y{j}" for j, d in enumerate(population.intercept_differences, 1) if d >= 0.2}
    return {
        "freed exactly the items with .2 or more": freed_items == dif_items,
        "no anchors": not ladder.anchors["F"],
        "mean difference": ladder.means["est"].iloc[-1],
    }


def print_averages(populations, measure, replications):
    rows = []
    for index, population in enumerate(populations):
        generator = np.random.default_rng([SEED, index])
        samples = (draw_sample(population, generator) for _ in range(replications))
        averages = pd.DataFrame(measure(population, sample) for sample in samples).mean()
        rows.append({"population": population.description, "N": population.group_size, **averages})
    print(tabulate(rows, "keys", "pipe", floatfmt=".3f"), end="\n\n", flush=True)


def main(replications=200):
    print_averages(INVARIANT, measure_rejections, replications)
    print_averages(WITH_DIF, measure_search, max(replications // 10, 1))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
