"""Time C2 against R mirt's `M2(type = "C2")`, with the baseline and the indices, on one core.

    python benchmarks/c2_against_mirt.py [path to Rscript]

Times are CPU seconds, without the fits. mirt takes its default grid, or its quasi-Monte Carlo
points above three factors, and is given our estimates. It takes minutes for several factors. The
report is Markdown.
"""

import peers  # isort: skip

import json
import subprocess
import sys
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from tabulate import tabulate

import aqcfa

SIZES = [(1, 10), (1, 20), (1, 40), (2, 10), (3, 5), (5, 5)]  # factors, and items of each
IN_R = """
suppressMessages(library(mirt))
folder <- commandArgs(TRUE)
data <- read.csv(file.path(folder, "data.csv"))
given <- jsonlite::fromJSON(file.path(folder, "fit.json"))
factors <- ncol(given$slopes)
values <- mirt(data, factors, "graded", pars = "values")
for (f in seq_len(factors)) {
  values$value[values$name == paste0("a", f)] <- given$slopes[, f]
  values$est[values$name == paste0("a", f)] <- given$slopes[, f] != 0
}
values$value[grepl("^d[0-9]", values$name)] <- -given$thresholds
fit <- mirt(data, factors, "graded", pars = values, TOL = NaN, verbose = FALSE,
            method = if (factors > 3) "QMCEM" else "EM")
time <- system.time(test <- M2(fit, type = "C2", QMC = factors > 3))
cat(time[["user.self"]] + time[["sys.self"]], test$M2)
"""


def draw(factors, items):
    generator = np.random.default_rng(peers.SEED)
    loadings = np.kron(np.eye(factors), np.linspace(1.2, 2.2, items)[:, None])
    latent = generator.normal(size=(1000, factors)) @ loadings.T
    answers = np.digitize(latent + generator.logistic(size=latent.shape), [-2.5, -0.8, 0.8, 2.5])
    frame = pd.DataFrame(answers + 1).add_prefix("y")
    lines = [f"F{f} =~ {' + '.join(frame.columns[loadings[:, f] > 0])}" for f in range(factors)]
    return "\n".join(lines), frame


def time_mirt(rscript, fit, frame):
    given = {"slopes": fit.model.loadings, "thresholds": fit.model.thresholds}
    with TemporaryDirectory() as folder:
        frame.to_csv(f"{folder}/data.csv", index=False)
        with open(f"{folder}/fit.json", "w") as file:  # noqa: PTH123
            json.dump({name: part.at(fit.estimates).tolist() for name, part in given.items()}, file)
        return map(float, subprocess.check_output([rscript, "-e", IN_R, folder]).split())


def main(rscript="Rscript", sizes=SIZES):
    rows = []
    for factors, items in sizes:
        model, frame = draw(factors, items)
        fit = aqcfa.fit(model, frame, link="logit", orthogonal=True)
        ours = median(peers.timed(lambda f: f.measures, aqcfa.Fit.of(fit))[0] for _ in range(5))
        theirs, statistic = time_mirt(rscript, fit, frame)
        rows.append([factors, frame.shape[1], ours, theirs, theirs / ours])
        rows[-1] += [fit.measures["chisq"], statistic]
    headers = ["factors", "items", "aqcfa", "mirt", "ratio", "our C2", "mirt's"]
    print(peers.machine("aqcfa", "numpy"), tabulate(rows, headers, "pipe", ".3f"), sep="\n\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
