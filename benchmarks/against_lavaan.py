"""Time `aqcfa.fit` against lavaan's `cfa`, both with standard errors and the test, on one core.

    python benchmarks/against_lavaan.py [path to Rscript]

R needs lavaan, mirt and jsonlite. Times are median CPU seconds. Ours include the parameter table
and every fit measure. aqcfa remembers a model that it has checked, so "new model" times a text
that it has not seen. The report is Markdown.
"""

import peers  # isort: skip

import sys
from itertools import count
from statistics import median
from time import process_time
from timeit import repeat

import numpy as np
import pandas as pd
from tabulate import tabulate

import aqcfa

CONDITIONS = [
    "f2_r0.4_c3_normal_n500",
    "f2_r0.7_c5_negative_n200",
    "f3_r0.4_c3_positive_n1000",
    "f3_r0.7_c5_normal_n1000",
]
METHODS = {
    "WLSMV": {"estimator": "dwls"},
    "ULSMV": {"estimator": "uls"},
    "WLS": {"estimator": "wls"},
    "ML": {"estimator": "ml"},
    "MLM": {"estimator": "ml", "robust": True},
}
REPEATS = 9
NEW_TEXTS = count()


def time_ours(model, frame, options):
    """Return the fit, and the times for a known model and for a new one."""

    def run(text):
        fit = aqcfa.fit(text, frame, **options)
        assert fit.parameters["se"].notna().all(), fit
        assert fit.measures["chisq"] > 0, fit
        return fit

    fit, runs = run(model), [lambda: run(model), lambda: run(f"{model} # {next(NEW_TEXTS)}")]
    return fit, *(median(repeat(run, timer=process_time, repeat=REPEATS, number=1)) for run in runs)


def main(rscript="Rscript"):
    jobs, ours = [], []
    for name in CONDITIONS:
        condition = peers.STUDY.conditions[name]
        frame = peers.draw(condition)
        for method, options in METHODS.items():
            try:
                ours.append((name, method, *time_ours(condition.model, frame, options)))
            except aqcfa.DataError as error:
                print(f"Left out {method} on {name}. {error}\n")
                continue
            jobs.append((frame, condition.model, method, REPEATS))
    theirs, versions = peers.in_r(rscript, jobs)

    rows = []
    for (name, method, fit, known, new), peer in zip(ours, theirs, strict=True):
        chisq = fit.measures.get("chisq.scaled", fit.measures["chisq"])
        tables = fit.parameters, pd.DataFrame(peer["parameters"])
        gap = np.abs(np.subtract(*(table.query("op == '=~'")["est"] for table in tables))).max()
        times = [1000 * seconds for seconds in (peer["seconds"], known, new)]
        ratios = [peer["seconds"] / seconds for seconds in (known, new)]
        rows.append([name, method, *times, *ratios, gap, abs(chisq / peer["chisq"] - 1)])
    headers = ["condition", "estimator", "lavaan (ms)", "aqcfa (ms)", "new model (ms)", "ratio"]
    headers += ["ratio, new model", "loadings differ by", "chi-square, relatively"]
    formats = ("", "", ".0f", ".1f", ".1f", ".0f", ".0f", ".0e", ".0e")
    print(tabulate(rows, headers, "pipe", floatfmt=formats))
    print(f"\n{peers.machine('numpy')}, {versions}")


if __name__ == "__main__":
    main(*sys.argv[1:])
