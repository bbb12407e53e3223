"""Simulate the coverage of a group's mean, by the number of clusters that the group lies in.

    python benchmarks/few_clusters.py [replications]

There are 80 clusters of 15 respondents in 8 strata, and 30% of the factor's variance lies between
clusters. In the last row one group is fitted as a subpopulation, whose clusters are a random third
of all. The report is Markdown.
"""

import sys

import numpy as np
import pandas as pd
from tabulate import tabulate

import aqcfa
from aqcfa.data import auxiliary

CLUSTER_COUNT = 80
CLUSTER_SIZE = 15
STRATUM_COUNT = 8
BETWEEN_VARIANCE = 0.3
MODEL = "F =~ y0 + y1 + y2 + y3; y0 ~ 1"


def draw_sample(generator):
    """Return continuous items with a mean of 0, and the clusters."""
    cluster = np.arange(CLUSTER_COUNT).repeat(CLUSTER_SIZE)
    factor = np.sqrt(BETWEEN_VARIANCE) * generator.normal(size=CLUSTER_COUNT)[cluster]
    factor += np.sqrt(1 - BETWEEN_VARIANCE) * generator.normal(size=len(cluster))
    scores = factor[:, None] + generator.normal(size=(len(cluster), 4))
    return pd.DataFrame(scores).add_prefix("y").assign(cluster=cluster)


def is_mean_covered(fit):
    mean = fit.table().query("lhs == 'y0' and op == '~1'").iloc[-1]
    return mean["ci_lower"] < 0 < mean["ci_upper"]


def simulate_group(generator, cluster_count):
    frame = draw_sample(generator)
    frame["g"] = frame["cluster"] >= CLUSTER_COUNT - cluster_count
    return is_mean_covered(aqcfa.fit(MODEL, frame, estimator="ml", group="g", cluster="cluster"))


def simulate_subpopulation(generator):
    frame = draw_sample(generator)
    frame["stratum"] = frame["cluster"] % STRATUM_COUNT
    frame["w"] = 1 * (generator.random(CLUSTER_COUNT) < 1 / 3)[frame["cluster"]]
    # The strata differ, so it matters how many of each one's clusters are in the subpopulation.
    frame["y0"] += frame["stratum"] - (STRATUM_COUNT - 1) / 2
    design = {"weights": "w", "cluster": "cluster", "strata": "stratum"}
    return is_mean_covered(aqcfa.fit(MODEL, frame, estimator="ml", **design))


def main(replications):
    generator = np.random.default_rng(22)
    auxiliary.MIN_CLUSTERS = 1  # to show what the limit prevents
    rows = [
        [count, np.mean([simulate_group(generator, count) for _ in range(replications)])]
        for count in (1, 2, 3, 5, 10, 20, 40)
    ]
    coverage = np.mean([simulate_subpopulation(generator) for _ in range(replications)])
    rows.append(["a subpopulation in about 27", coverage])
    print(tabulate(rows, ["Clusters of the group", "Coverage at .95"], "pipe", floatfmt=".3f"))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
