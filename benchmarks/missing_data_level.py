"""Simulate the Type I error rates of the tests of fit at .05, by mechanism of missingness.

    python benchmarks/missing_data_level.py [replications]

The population has two correlated factors, eight five-category items and 1,000 respondents. A rate
is among the tests that are reported. The output is Markdown.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit
from tabulate import tabulate

import aqcfa
from aqcfa.inference.margins.c2 import needs_completion

MODEL = "F1 =~ y1 + y2 + y3 + y4; F2 =~ y5 + y6 + y7 + y8"
RESPONDENT_COUNT = 1000
SEED = 22
ALPHA = 0.05
CRITICAL_INDEX = 3.841
IS_SECOND_SCALE = np.arange(8) >= 4
IS_NOT_FIRST_ITEM = np.arange(8) > 0
# Each returns the probabilities that the responses y [respondent, item] are missing.
MECHANISMS = {
    "complete": lambda y: 0.0,
    "MCAR, 20%": lambda y: 0.2,
    "skip logic": lambda y: (y[:, [0]] <= 2) * IS_SECOND_SCALE,
    "MAR on y1, 20%": lambda y: expit(0.7 * (y[:, [0]] - 3) - 1.6) * IS_NOT_FIRST_ITEM,
    "MAR on y1, weak, 20%": lambda y: expit(0.25 * (y[:, [0]] - 3) - 1.4) * IS_NOT_FIRST_ITEM,
    "MAR on y1, 3%": lambda y: expit(0.4 * (y[:, [0]] - 3) - 3.6) * IS_NOT_FIRST_ITEM,
}
# A mechanism, and a residual correlation that the model omits.
TRUE_CASES = [(name, 0.0) for name in MECHANISMS]
MISSPECIFIED_CASES = [("complete", 0.2), ("skip logic", 0.2)]
DELETION_METHODS = {
    "dwls": {"estimator": "dwls"},
    "ml": {"estimator": "ml", "robust": True},
    "aq listwise": {"missing": "listwise"},
}


def simulate_responses(generator, mechanism, residual_correlation=0.0):
    """The residual correlation is that of y2 and y6."""
    loadings = np.kron(np.eye(2), np.linspace(1.4, 0.8, 4)[:, None])
    covariances = loadings @ [[1, 0.5], [0.5, 1]] @ loadings.T + np.eye(8)
    covariances[[1, 5], [5, 1]] += residual_correlation
    latent = generator.multivariate_normal(np.zeros(8), covariances, RESPONDENT_COUNT)
    responses = np.digitize(latent, [-1.6, -0.5, 0.5, 1.6]) + 1
    is_missing = generator.random(responses.shape) < mechanism(responses)
    return pd.DataFrame(responses, columns=range(1, 9)).add_prefix("y").mask(is_missing)


def compute_rejection_rate(p_values):
    p_values = pd.Series(p_values).dropna()
    return (p_values < ALPHA).mean()


def evaluate_full_information(frame):
    fit = aqcfa.fit(MODEL, frame)
    items = fit.item_fit()
    return {
        "completed": needs_completion(fit),
        "C2": compute_rejection_rate(fit.measures["pvalue"]),
        "items": compute_rejection_rate(items["pvalue"]),
        "pairs": compute_rejection_rate(fit.local_dependence()["pvalue"]),
        "loadings": (fit.modification_indices()["mi"] > CRITICAL_INDEX).mean(),
        "SRMSR": fit.measures["crmr_nomean"],
        "S-X2 withheld": items["s_x2"].isna().mean(),
        "S-X2": compute_rejection_rate(items["s_x2_pvalue"]),
    }


def evaluate_deletion(frame):
    results = {}
    for name, options in DELETION_METHODS.items():
        measures = aqcfa.fit(MODEL, frame, **options).measures
        p_value = measures.get("pvalue.scaled", measures["pvalue"])
        results[f"{name} withheld"] = np.isnan(p_value)
        results[name] = compute_rejection_rate(p_value)
    return results


def print_rates(evaluate, cases, replications):
    rows = {}
    for index, (name, residual_correlation) in enumerate(cases):
        generator = np.random.default_rng([SEED, index])
        results = [
            evaluate(simulate_responses(generator, MECHANISMS[name], residual_correlation))
            for _ in range(replications)
        ]
        rows[name + ", misspecified" * bool(residual_correlation)] = pd.DataFrame(results).mean()
    print(tabulate(pd.DataFrame(rows).T, "keys", "pipe", floatfmt=".3f"), end="\n\n", flush=True)


def main(replications=150):
    print_rates(evaluate_full_information, TRUE_CASES + MISSPECIFIED_CASES, replications)
    print_rates(evaluate_deletion, TRUE_CASES, replications)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
