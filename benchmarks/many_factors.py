"""Time the default fit, with standard errors, on real questionnaires. It uses one core.

    python benchmarks/many_factors.py DATA RSCRIPT EARLIER_PYTHON

DATA is a folder with spi.csv, spi_model.txt and pisa2018_tur.csv. The peers are lavaan's WLSMV,
and the aqcfa that another environment's Python imports. The report is Markdown.
"""

import peers  # isort: skip

import os
import re
import subprocess
import sys
from itertools import combinations
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from tabulate import tabulate

import aqcfa

EARLIER = """
import sys, time, aqcfa, pandas
frame = pandas.read_csv(sys.argv[1])
aqcfa.fit(sys.argv[2], frame[:300], quadrature=2)
started = time.process_time()
aqcfa.fit(sys.argv[2], frame).parameters
print(time.process_time() - started)
"""


def cases(folder):
    """Yield each name, text and data, and whether lavaan and the earlier version fit it."""
    spi, pisa = (pd.read_csv(folder / name) for name in ("spi.csv", "pisa2018_tur.csv"))
    scales = [line for line in (folder / "spi_model.txt").read_text().splitlines() if "=~" in line]
    pisa = pisa.filter(regex="^ST21").dropna()
    by_scale = pd.Series(pisa.columns).groupby(pisa.columns.str[:5]).agg(" + ".join)
    three = "\n".join(f"F{name} =~ {items}" for name, items in by_scale.items())
    yield "PISA, 3 factors", three, pisa, True, True
    copied = pisa.iloc[:, 0].where(np.arange(len(pisa)) % 200 > 0, pisa.iloc[:, 1])
    yield "the same with a near copy", three, pisa.assign(**{pisa.columns[1]: copied}), False, False
    for count in (5, 10, 27):
        yield f"SPI, {count} scales", "\n".join(scales[:count]), spi, True, count == 5
    five = "\n".join(scales[:5])
    more = pd.concat([spi] * 10, ignore_index=True)
    # Fresh gaps keep the copies from being one pattern.
    more = more.mask(np.random.default_rng(0).random(more.shape) < 0.1)
    yield "SPI, 5 scales, ten times the rows", five, more, False, False
    names, items = zip(*(line.split("=~") for line in scales[:4]), strict=True)
    zeros = [f"{f} ~~ 0*{g}" for f, g in combinations(["G", *names], 2)]
    bifactor = "\n".join([f"G =~ {' + '.join(items)}", *scales[:4], *zeros])
    yield "SPI, bifactor on 4 scales", bifactor, spi, False, True


def fit_afresh(text, frame, number):
    fit = aqcfa.fit(f"{text}\n# {number}", frame)  # a text that it has not checked before
    return fit, fit.parameters


def by_earlier(python, text, frame):
    with TemporaryDirectory() as folder:
        frame.to_csv(path := f"{folder}/data.csv", index=False)
        clean = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        return float(subprocess.check_output([python, "-c", EARLIER, path, text], env=clean))


def main(folder, rscript, earlier):
    rows = []
    for name, text, frame, with_lavaan, with_earlier in cases(Path(folder)):
        frame = frame[[column for column in frame if column in re.findall(r"[\w.]+", text)]]
        fit_afresh(text, frame[:1000] if frame.shape[1] < 30 else frame[:1500], "first")
        repeats = 1 if frame.shape[1] > 100 else 3
        runs = [peers.timed(fit_afresh, text, frame, number) for number in range(repeats)]
        ours, fit = median(seconds for seconds, _ in runs), runs[0][1][0]
        lavaan = old = None
        if with_lavaan:
            lavaan = peers.in_r(rscript, [(frame, text, "WLSMV", repeats)])[0][0]["seconds"]
        if with_earlier:
            old = by_earlier(earlier, text, frame)
        ratios = [lavaan, lavaan and lavaan / ours, old, old and old / ours]
        rows.append([name, fit.n, fit.status, fit.integration.method, ours, *ratios])
    headers = ["model", "N", "status", "method", "aqcfa (s)", "lavaan (s)", "ratio"]
    formats = ("", ",", "", "", ".3f", ".2f", ".1f", ".1f", ".0f")
    print(tabulate(rows, [*headers, "0.1.0 (s)", "ratio"], "pipe", floatfmt=formats))


if __name__ == "__main__":
    main(*sys.argv[1:])
