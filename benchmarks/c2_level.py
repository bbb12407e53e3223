"""Simulate how often C2, and the tests of items, pairs and loadings, reject at the 5% level.

    python benchmarks/c2_level.py [replications]

The population has two correlated factors, ten five-category items and 1,000 people. The report is
Markdown.
"""

import sys

import numpy as np
import pandas as pd
from tabulate import tabulate

import aqcfa
from aqcfa.model.links import LINKS

MODEL = "F1 =~ y1 + y2 + y3 + y4 + y5; F2 =~ y6 + y7 + y8 + y9 + y10"
PEOPLE, SEED = 1000, 16
# The true link, the fitted one, the share of missing answers, and y6's loading on F1.
CASES = [(link, link, missing, 0.0) for missing in (0.0, 0.2) for link in LINKS]
CASES += [("loglog", wrong, 0.0, 0.0) for wrong in ("probit", "cloglog")]
CASES += [("loglog", "loglog", missing, 0.3) for missing in (0.0, 0.2)]


def draw(generator, link, missing, cross_loading):
    loadings = np.kron(np.eye(2), np.linspace(0.8, 1.4, 5)[:, None])
    loadings[5, 0] = cross_loading
    factors = generator.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], PEOPLE)
    errors = (link.quantile(generator.random((PEOPLE, 10))) - link.mean) / link.variance**0.5
    shifted = factors @ loadings.T + errors + np.tile([-0.8, 0.8, 0.0, -0.4, 0.4], 2)
    answers = pd.DataFrame(np.digitize(shifted, [-1.8, -0.6, 0.6, 1.8]) + 1, columns=range(1, 11))
    return answers.add_prefix("y").mask(generator.random(answers.shape) < missing)


def rejections(fit):
    return [
        fit.measures["pvalue"] < 0.05,
        (fit.item_fit()["pvalue"] < 0.05).mean(),
        (fit.item_fit()["s_x2_pvalue"] < 0.05).mean(),
        (fit.local_dependence()["pvalue"] < 0.05).mean(),
        (fit.modification_indices()["mi"] > 3.841).mean(),
    ]


def main(replications=1000):
    rows = []
    for number, (true, fitted, missing, cross_loading) in enumerate(CASES):
        generator = np.random.default_rng([SEED, number])
        frames = (draw(generator, LINKS[true], missing, cross_loading) for _ in range(replications))
        fits = (aqcfa.fit(MODEL, frame, link=fitted) for frame in frames)
        rates = [rejections(fit) for fit in fits if fit.status == "converged"]
        rows.append([true, fitted, missing, cross_loading, len(rates), *np.mean(rates, axis=0)])
    headers = ["true link", "fitted", "missing", "omitted loading", "fits"]
    print(
        tabulate(
            rows, [*headers, "C2", "items", "S-X2", "pairs", "loadings"], "pipe", floatfmt=".3f"
        )
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
