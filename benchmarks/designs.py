"""Simulate the tests' level and the intervals' coverage under clusters and informative weights.

    python benchmarks/designs.py [replications]

Two groups meet in 100 schools of about 15 in 5 strata. A fifth of the variance of the factor, and
of each item's error, lies between schools. The chance of being sampled falls with the factor and
with the first item's error. The scalar model holds. The report is Markdown.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit
from tabulate import tabulate

import aqcfa
from aqcfa.inference.item_bias import constraint_table

SCHOOLS, PUPILS, STRATA, BETWEEN = 100, 30, 5, 0.2
LOADINGS, CUTS, MEAN = np.array([1.0, 1.2, 0.8, 1.0, 1.4]), [-1.0, 0.0, 1.0], 0.3
MODEL = "F =~ y0 + y1 + y2 + y3 + y4"
DESIGN = {"weights": "w", "cluster": "school", "strata": "stratum"}
LEVELS = {  # metric, and scalar
    "aq": ("loadings", "loadings,thresholds"),
    "dwls": ("thresholds,loadings", "thresholds,loadings,intercepts"),
}


def draw(seed):
    generator, school = np.random.default_rng(seed), np.arange(SCHOOLS).repeat(PUPILS)
    group, size = generator.integers(2, size=len(school)), 1 + len(LOADINGS)
    # Half of what lies between schools is common to both groups.
    shared, apart = (generator.normal(size=(SCHOOLS, k, size)) for k in (1, 2))
    normal = np.sqrt(BETWEEN / 2) * (shared + apart)[school, group]
    normal += np.sqrt(1 - BETWEEN) * generator.normal(size=normal.shape)
    factor, errors = normal[:, 0] + MEAN * group, normal[:, 1:]
    chance = 0.15 + 0.7 * expit(-normal[:, 0] * (1 + group) - errors[:, 0])
    frame = pd.DataFrame(np.searchsorted(CUTS, np.outer(factor, LOADINGS) + errors))
    frame = frame.add_prefix("y").assign(g=group, school=school, stratum=school % STRATA)
    return frame.assign(w=1 / chance)[generator.random(len(frame)) < chance]


def outcomes(frame, estimator, design):
    options = {"estimator": estimator, "group": "g", "group_label": [0, 1], **design}
    metric, scalar = (aqcfa.fit(MODEL, frame, group_equal=e, **options) for e in LEVELS[estimator])
    table, tests = scalar.table(), constraint_table(scalar)
    loadings = table.query("op == '=~' and group == '0'")
    mean = table.query("lhs == 'F' and op == '~1' and group == '1'").iloc[0]
    truth = LOADINGS / np.sqrt(1 + LOADINGS**2)
    covered = (loadings["std_ci_lower"] < truth) & (truth < loadings["std_ci_upper"])
    fit_test = scalar.measures.get("pvalue.scaled", np.nan)
    return {
        "loadings covered": covered.mean(),
        "mean covered": mean["ci_lower"] < MEAN < mean["ci_upper"],
        "difference test": aqcfa.likelihood_ratio_test(metric, scalar).pvalue < 0.05,
        "score tests": (tests["pvalue"] < 0.05).mean(),
        "any, by Holm": tests["pvalue_holm"].min() < 0.05,
        "test of fit": np.heaviside(0.05 - fit_test, 0),
    }


def simulate(replications, estimator, design):
    results = [outcomes(draw([15, seed]), estimator, design) for seed in range(replications)]
    return pd.DataFrame(results).mean()


def main(replications="500"):
    rows = [
        {"estimator": estimator, "design": name, **simulate(int(replications), estimator, design)}
        for estimator in LEVELS
        for name, design in {"declared": DESIGN, "ignored": {}}.items()
    ]
    print(tabulate(rows, "keys", "pipe", floatfmt=".3f"))
    error = (0.05 * 0.95 / int(replications)) ** 0.5
    print(f"\nThe tests are at .05 and the intervals at .95; the Monte Carlo SE is {error:.3f}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
