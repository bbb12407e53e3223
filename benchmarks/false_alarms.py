"""Count how often the check for stray codes refuses true scales, and finds planted codes.

    python benchmarks/false_alarms.py [REPLICATIONS]

The data are those of the paper's study and of its further studies. The report is Markdown.
"""

import sys
from collections import Counter

import numpy as np
import pandas as pd
import yaml
from tabulate import tabulate

from aqcfa import DataError
from aqcfa.data.frames import responses_from_frame
from aqcfa.data.missing_codes import find_distant_codes
from aqcfa.study.design.config import default_config, default_files, validate
from aqcfa.study.design.crossing import cross
from aqcfa.study.simulation.drawing import simulate

STUDIES = ["config", "skewness", "true-links"]
PLANTED = 0.03  # the share of answers that a code for no answer replaces
UNSURE_RESPONDENTS = 0.08
UNSURE_ITEMS = 0.6
COVARIATE_SIZES = [100, 500, 5000]


def conditions():
    folder = next(path.parent for path in default_files() if path.name == "config.yaml")
    for study in STUDIES:
        changes = yaml.safe_load((folder / f"{study}.yaml").read_text(encoding="utf-8"))
        config = validate(default_config() | changes)
        for condition in cross(config)[0]:
            yield study, config.seed, condition


def codings(answers, top, generator):
    skipped = generator.random(answers.shape) < PLANTED
    is_unsure = generator.random((len(answers), 1)) < UNSURE_RESPONDENTS
    unsure = is_unsure & (generator.random(answers.shape) < UNSURE_ITEMS)
    turned = np.arange(answers.shape[1]) % 2 == 1
    return {
        "True, from 1": answers,
        "True, from 0": answers - 1,
        "True, from 0, every other item reversed": np.where(turned, top - answers, answers - 1),
        "True, around 0": answers - (top + 1) // 2,
        "Planted 0": np.where(skipped, 0, answers),
        "Planted -1": np.where(skipped, -1, answers),
        "Planted above the highest response": np.where(skipped, top + 1, answers),
        "The same, in 60% of the items of 8% of respondents": np.where(unsure, top + 1, answers),
    }


def is_refused(answers, items):
    try:
        responses_from_frame(pd.DataFrame(answers, columns=items), items)
    except DataError:
        return True
    return False


def count_refused_covariates(replications):
    """Print how often a covariate of integers without any missing code is refused."""
    generator = np.random.default_rng(2)
    draws = {
        "age, 18 to 90": lambda n: generator.integers(18, 91, n),
        "score, mean 65, SD 12": lambda n: generator.normal(65, 12, n).round(),
        "centred, SD 3": lambda n: generator.normal(0, 3, n).round(),
        "count, Poisson 2": lambda n: generator.poisson(2, n),
        "count, geometric with mean 1": lambda n: generator.geometric(0.5, n) - 1,
        "lognormal, median 20": lambda n: generator.lognormal(3, 0.6, n).round(),
    }
    rows = [
        [name]
        + [
            sum(bool(find_distant_codes(1.0 * draw(n))) for _ in range(replications))
            for n in COVARIATE_SIZES
        ]
        for name, draw in draws.items()
    ]
    headers = [f"Covariates refused, of {replications:,}", *(f"N = {n}" for n in COVARIATE_SIZES)]
    print(tabulate(rows, headers, "pipe"))


def main(replications):
    generator, refused, drawn = np.random.default_rng(1), {}, Counter()
    for study, seed, condition in conditions():
        top = max(condition.population.category_counts)
        for replication in range(1, replications + 1):
            drawn[study] += 1
            answers = simulate(condition, seed, replication)
            for name, coded in codings(answers, top, generator).items():
                refused.setdefault(name, Counter())[study] += is_refused(coded, condition.items)
    rows = [
        [name, *(f"{counts[study]:,} of {drawn[study]:,}" for study in STUDIES)]
        for name, counts in refused.items()
    ]
    print(tabulate(rows, ["Data sets refused", *(f"{study}.yaml" for study in STUDIES)], "pipe"))
    print()
    count_refused_covariates(100 * replications)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
